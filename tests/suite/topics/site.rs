//! A cloud and three fogs, and the clients of their topics.

use std::fs::{self, File};
use std::process::{Child, Stdio};

use fogline_topics::status::TopicsStatus;

use crate::support::cluster::{Cluster, endpoint, free_port, wait_for};
use crate::support::command::fogline;
use crate::support::python;

const TOPICS: &str = "
[[topic]]
name = 'trips/queens'
p90 = '10s'
work = '100us'

[[topic]]
name = 'fares'
p90 = '10s'
sql = 'CREATE TABLE m (fare INT); INSERT INTO o SELECT fare * 2 AS doubled FROM m WHERE fare > 0'
";
pub const DIRECT: &str = "--advertise tcp://127.0.0.1:0";

/// Publishers attach to `fog-1` and subscribers to `fog-2`. `fog-3` only brokers.
pub struct Site {
    pub cluster: Cluster,
    pub publish: String,
    pub subscribe: String,
    clients: Vec<Child>,
}

impl Site {
    /// `own` has the flags of the cloud and of each fog. In those for all, `NAME` is the node's name.
    pub fn start(cluster: Cluster, job: &str, flags: &str, own: [&str; 4]) -> Site {
        Site::with_topics(cluster, TOPICS, job, flags, own)
    }

    pub fn with_topics(
        mut cluster: Cluster,
        topics: &str,
        job: &str,
        flags: &str,
        own: [&str; 4],
    ) -> Site {
        let [cloud_flags, fog_flags @ ..] = own;
        let (publish, subscribe) = (endpoint(free_port()), endpoint(free_port()));
        fs::write(cluster.path("topics.toml"), topics).unwrap();
        fs::write(cluster.path("job.sql"), job).unwrap();
        cluster.cloud(
            &cluster.path("job.sql"),
            &format!("--topics topics.toml --link-timeout 60s {cloud_flags} {flags}")
                .replace("NAME", "cloud"),
        );
        let ports = [
            format!("--publish-listen {publish}"),
            format!("--subscribe-listen {subscribe}"),
            String::new(),
        ];
        for ((name, port), own) in ["fog-1", "fog-2", "fog-3"]
            .into_iter()
            .zip(ports)
            .zip(fog_flags)
        {
            cluster.fog(name, &format!("{port} {own} {flags}").replace("NAME", name));
        }
        let site = Site {
            cluster,
            publish,
            subscribe,
            clients: Vec::new(),
        };
        site.wait_until("three brokers have joined", |status| {
            status.brokers.len() == 3
        });
        site
    }

    pub fn wait_until(&self, what: &str, holds: impl Fn(&TopicsStatus) -> bool) -> TopicsStatus {
        self.cluster
            .wait_for_status(what, |status| holds(&status.topics))
            .topics
    }

    pub fn move_to(&self, topic: &str, fog: &str) {
        self.cluster.command(&format!("topics pin {topic} {fog}"));
        self.wait_until("the topic has moved", |status| {
            status
                .topics
                .iter()
                .any(|its| its.name == topic && its.broker.as_deref() == Some(fog) && !its.moving)
        });
    }

    pub fn client(&mut self, name: &str, words: &str) -> &mut Child {
        let file = |ending| File::create(self.cluster.path(&format!("{name}.{ending}"))).unwrap();
        let mut command = fogline(&self.cluster.path(""), words);
        command
            .stdin(Stdio::piped())
            .stdout(file("out"))
            .stderr(file("log"));
        self.clients.push(command.spawn().unwrap());
        self.clients.last_mut().unwrap()
    }

    pub fn publish(&mut self, words: &str) {
        assert!(
            self.client("pub", &format!("pub --to {} {words}", self.publish))
                .wait()
                .unwrap()
                .success()
        );
    }

    /// Runs `fogline sub`, and knocks on a topic under its prefix until that reaches it.
    pub fn subscribe(&mut self, prefix: &str, knock: &str, flags: &str) {
        self.client(
            "sub",
            &format!("sub {prefix} --from {} {flags}", self.subscribe),
        );
        wait_for("the subscription has spread", || {
            self.publish(&format!("{knock} {flags}"));
            (!self.output().is_empty()).then_some(())
        });
    }

    pub fn output(&self) -> String {
        fs::read_to_string(self.cluster.path("sub.out")).unwrap()
    }

    pub fn wait_for_lines(&self, count: usize, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        self.cluster.wait_for("the subscriber has them all", || {
            let log = self.cluster.log("sub");
            assert!(!log.contains(" messages of `"), "{log}");
            let output = self.output();
            let lines: Vec<String> = output
                .lines()
                .filter(|line| is_wanted(line))
                .map(str::to_owned)
                .collect();
            (lines.len() >= count && output.ends_with('\n')).then_some(lines)
        })
    }

    pub fn run_pyzmq(&self, flags: &str) -> Option<String> {
        let mut command = python::with("zmq")?;
        command.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/examples/topics.py"),
            &self.publish,
            &self.subscribe,
        ]);
        let output = command
            .args(flags.split_whitespace())
            .current_dir(self.cluster.path(""))
            .output()
            .unwrap();
        Some(String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for client in &mut self.clients {
            client.kill().and_then(|()| client.wait()).ok();
        }
    }
}
