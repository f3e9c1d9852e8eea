//! A real Prometheus server on loopback, and its `promtool`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::cluster::{Cluster, free_port};

pub struct Prometheus {
    child: Child,
    url: String,
}

/// False if the test must be skipped.
pub fn is_installed() -> bool {
    let runs = |tool| Command::new(tool).arg("--version").output().is_ok();
    let is_installed = runs("prometheus") && runs("promtool");
    if !is_installed {
        super::skip("prometheus and promtool are not installed");
    }
    is_installed
}

/// `words` are split at spaces.
pub fn assert_promtool_accepts(dir: &Path, words: &str, input: &str) {
    let mut command = Command::new("promtool");
    command.args(words.split(' ')).current_dir(dir);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "promtool {words}: {said}");
}

impl Prometheus {
    /// Runs on the shipped config with its token lines enabled, at a test's pace. The token is in
    /// the cluster's file `token`.
    pub fn watch(cluster: &Cluster) -> Self {
        let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join("configs/prometheus");
        fs::copy(shipped.join("alerts.yml"), cluster.path("alerts.yml")).unwrap();
        let config = fs::read_to_string(shipped.join("prometheus.yml"))
            .unwrap()
            .replace("127.0.0.1:7480", &cluster.url("cloud")["http://".len()..])
            .replace("# authorization", "authorization")
            .replace("15s", "1s");
        cluster.write("prometheus.yml", &config);
        let address = format!("127.0.0.1:{}", free_port());
        let child = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"])
            .args(["--web.listen-address", &address])
            .current_dir(cluster.path("."))
            .stderr(File::create(cluster.path("prometheus.log")).unwrap())
            .spawn()
            .unwrap();
        Prometheus {
            child,
            url: format!("http://{address}/api/v1/query"),
        }
    }

    /// Each series' labels and value, leaving out NaN. Empty while the server starts.
    pub fn query(&self, expression: &str) -> Vec<(Value, f64)> {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let mut answer = match agent.get(&self.url).query("query", expression).call() {
            Err(ureq::Error::StatusCode(400 | 422)) => panic!("Prometheus refuses `{expression}`"),
            Err(_) => return Vec::new(),
            Ok(answer) => answer,
        };
        let answer: Value = serde_json::from_reader(answer.body_mut().as_reader()).unwrap();
        let series = answer["data"]["result"].as_array().unwrap().iter();
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse::<f64>().unwrap();
        let series = series.map(|series| (series["metric"].clone(), value(series)));
        series.filter(|(_, value)| !value.is_nan()).collect()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
