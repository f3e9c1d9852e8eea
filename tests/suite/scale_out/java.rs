//! Java servers that end when the test does.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::support::cluster::{Cluster, free_port};
use crate::support::skip;

/// Where Debian's package puts it. Its manifest names the other jars.
const ZOOKEEPER_JAR: &str = "/usr/share/java/zookeeper.jar";

pub struct Java {
    child: Child,
    log: PathBuf,
}

impl Java {
    fn start(cluster: &Cluster, name: &str, words: &[&str]) -> Java {
        let log = cluster.path(&format!("{name}.log"));
        let file = File::create(&log).unwrap();
        let mut command = Command::new("java");
        // Without its second compiler Java starts in half the CPU time.
        command
            .arg("-XX:TieredStopAtLevel=1")
            .args(words)
            .current_dir(cluster.path("."));
        let child = command
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        Java { child, log }
    }

    pub fn assert_running(&mut self) {
        let has_ended = self.child.try_wait().unwrap().is_some();
        assert!(!has_ended, "{}", fs::read_to_string(&self.log).unwrap());
    }
}

impl Drop for Java {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub struct ZooKeeper {
    pub address: String,
}

impl ZooKeeper {
    /// `None` if the test must be skipped.
    pub fn configure(cluster: &Cluster) -> Option<Self> {
        if !Path::new(ZOOKEEPER_JAR).exists() {
            skip("ZooKeeper is not installed");
            return None;
        }
        let port = free_port();
        let config = format!(
            "dataDir=zookeeper\ntickTime=500\nclientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\n"
        );
        cluster.write("zoo.cfg", &config);
        Some(ZooKeeper {
            address: format!("127.0.0.1:{port}"),
        })
    }

    pub fn start(&self, cluster: &Cluster) -> Java {
        let main = "org.apache.zookeeper.server.ZooKeeperServerMain";
        Java::start(
            cluster,
            "zookeeper",
            &["-cp", ZOOKEEPER_JAR, main, "zoo.cfg"],
        )
    }
}

pub struct Flink {
    jars: String,
}

impl Flink {
    /// `None` if the test must be skipped.
    pub fn find() -> Option<Self> {
        let lib =
            Path::new(&std::env::var_os("FOGLINE_FLINK").unwrap_or_default()).join("pyflink/lib");
        if !lib.is_dir() {
            skip("FOGLINE_FLINK does not name the folder of Flink's wheel");
            return None;
        }
        Some(Flink {
            jars: format!("{}/*", lib.display()),
        })
    }

    /// At parallelism 2.
    pub fn run(&self, cluster: &Cluster, script: &str) -> Java {
        cluster.write("flink.sql", script);
        let runner = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/RunSql.java");
        Java::start(
            cluster,
            "flink",
            &["-cp", &self.jars, runner, "flink.sql", "2"],
        )
    }
}
