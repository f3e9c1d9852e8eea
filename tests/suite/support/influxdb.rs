//! A real InfluxDB 1 on loopback, with a database called `fogline`.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::Value;
use tempfile::TempDir;

use super::certificate;
use super::cluster::{free_port, wait_for};

pub struct InfluxDb {
    dir: TempDir,
    child: Option<Child>,
    pub port: u16,
}

impl InfluxDb {
    /// `None` if the test must be skipped.
    pub fn start() -> Option<Self> {
        if Command::new("influxd").arg("version").output().is_err() {
            super::skip("influxdb is not installed");
            return None;
        }
        let mut server = InfluxDb {
            dir: TempDir::new().unwrap(),
            child: None,
            port: free_port(),
        };
        certificate::issue(server.dir.path()).then_some(())?;
        server.serve(false);
        server.query("CREATE DATABASE fogline");
        Some(server)
    }

    /// `ca.pem` is what its certificate is signed with.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// For a target with `format = 'influx'`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/write?db=fogline", self.port)
    }

    /// Starts it again on the data that it has. With TLS it also wants a user, and takes no [`query`](Self::query).
    pub fn serve(&mut self, has_tls: bool) {
        self.kill();
        // Debian's build spells the switch for usage reports the other way round.
        let config = format!(
            "reporting-disabled = true\nreporting-enabled = false\nbind-address = '127.0.0.1:{}'\n\
             [meta]\ndir = 'meta'\n[data]\ndir = 'data'\nwal-dir = 'wal'\n[monitor]\nstore-enabled = false\n\
             [http]\nbind-address = '127.0.0.1:{}'\nauth-enabled = {has_tls}\nhttps-enabled = {has_tls}\n\
             https-certificate = 'server.pem'\nhttps-private-key = 'server.key'\n",
            free_port(),
            self.port
        );
        fs::write(self.path("influxdb.conf"), config).unwrap();
        let mut command = Command::new("influxd");
        command
            .args(["-config", "influxdb.conf"])
            .current_dir(&self.dir);
        command.stderr(File::create(self.path("log")).unwrap());
        self.child = Some(command.stdout(std::process::Stdio::null()).spawn().unwrap());
        wait_for("InfluxDB listens", || {
            std::net::TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// The first series of the answer, with its `columns` and `values`, or null. Times are in seconds.
    pub fn query(&self, influxql: &str) -> Value {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let request = agent.post(format!(
            "http://127.0.0.1:{}/query?db=fogline&epoch=s",
            self.port
        ));
        let mut answer = request.query("q", influxql).send_empty().unwrap();
        let answer: Value = serde_json::from_reader(answer.body_mut().as_reader()).unwrap();
        assert_eq!(answer["results"][0]["error"], Value::Null);
        answer["results"][0]["series"][0].clone()
    }
}

impl Drop for InfluxDb {
    fn drop(&mut self) {
        self.kill();
    }
}
