//! A real PostgreSQL server on loopback, with TLS for those who ask. Fogline's user needs a password.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::certificate;
use super::cluster::{free_port, wait_for};

const PASSWORD: &str = "open-sesame";
/// `nobody`, since the server refuses to run as root.
const UNPRIVILEGED: u32 = 65_534;

pub struct Postgres {
    dir: TempDir,
    programs: PathBuf,
    child: Option<Child>,
    pub port: u16,
}

impl Postgres {
    /// `None` if the test must be skipped.
    pub fn start() -> Option<Self> {
        // Debian keeps them off the path.
        let installed = glob::glob("/usr/lib/postgresql/*/bin/initdb")
            .unwrap()
            .flatten();
        let Some(initdb) = installed.last() else {
            super::skip("postgresql is not installed");
            return None;
        };
        let mut server = Postgres {
            dir: TempDir::new().unwrap(),
            programs: initdb.parent().unwrap().into(),
            child: None,
            port: free_port(),
        };
        certificate::issue(server.dir.path()).then_some(())?;
        for name in [".", "server.key"].iter().filter(|_| geteuid().is_root()) {
            chown(server.path(name), Some(UNPRIVILEGED), Some(UNPRIVILEGED)).unwrap();
        }
        let flags = "-D data -U tester -E UTF8 --no-locale --no-sync --wal-segsize=1 -A trust";
        let output = server
            .program("initdb")
            .args(flags.split(' '))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let rules = "host all tester 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
        fs::write(server.path("data/pg_hba.conf"), rules).unwrap();
        server.resume();
        server.query(&format!(
            "CREATE USER fogline PASSWORD '{PASSWORD}'; GRANT ALL ON SCHEMA public TO fogline"
        ));
        Some(server)
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.current_dir(&self.dir);
        if geteuid().is_root() {
            command.uid(UNPRIVILEGED).gid(UNPRIVILEGED);
        }
        command
    }

    /// `ca.pem` is what its certificate is signed with.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// For a target.
    pub fn url(&self) -> String {
        format!("postgres://fogline@127.0.0.1:{}/postgres", self.port)
    }

    /// Its section of a file for `--secrets`.
    pub fn secrets(&self) -> String {
        format!(
            "[\"postgres://127.0.0.1:{}\"]\npassword = \"{PASSWORD}\"\n",
            self.port
        )
    }

    /// Starts it on the data that it has. No test cuts the power, so it need not sync.
    pub fn resume(&mut self) {
        let settings = "listen_addresses=127.0.0.1 unix_socket_directories= fsync=off shared_buffers=16MB \
                        dynamic_shared_memory_type=mmap ssl=on ssl_cert_file=../server.pem ssl_key_file=../server.key";
        let mut command = self.program("postgres");
        command.args(["-D", "data", "-p", &self.port.to_string()]);
        command.args(settings.split(' ').flat_map(|setting| ["-c", setting]));
        command.stderr(File::create(self.path("log")).unwrap());
        wait_for("PostgreSQL answers", || {
            // It will not start while a process of the one that was killed is still ending.
            if (self.child.as_mut()).is_none_or(|child| child.try_wait().unwrap().is_some()) {
                self.child = Some(command.spawn().unwrap());
            }
            self.try_query("SELECT 1").ok()
        });
    }

    /// `kill -9`, of the server and of each process that it has started.
    pub fn kill(&mut self) {
        let Some(mut child) = self.child.take() else {
            return;
        };
        kill_process(Pid::from_child(&child), Signal::STOP).ok();
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id()));
        for pid in children.unwrap_or_default().split_whitespace() {
            kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).ok();
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }

    /// The answer as CSV with a header, or else the error. It runs as the superuser.
    pub fn try_query(&self, sql: &str) -> Result<String, String> {
        let mut command = self.program("psql");
        let server = format!(
            "postgres://tester@127.0.0.1:{}/postgres?sslmode=disable",
            self.port
        );
        command.args(["-X", "-q", "--csv", "-c", sql, &server]);
        let output = command.env("PGCLIENTENCODING", "UTF8").output().unwrap();
        let [answer, error] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        output.status.success().then_some(answer).ok_or(error)
    }

    pub fn query(&self, sql: &str) -> String {
        self.try_query(sql).unwrap()
    }
}

impl Drop for Postgres {
    /// In a way that lets it give back its shared memory.
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            kill_process(Pid::from_child(&child), Signal::QUIT).ok();
            child.wait().ok();
        }
    }
}
