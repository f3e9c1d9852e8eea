//! Real `fogline` processes on loopback, which end when the test does.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use fogline_protocol::status::CloudStatus;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Only bounds a test that has gone wrong.
const PATIENCE: Duration = Duration::from_secs(150);

/// A free port below the kernel's own range, so that it stays free while its node restarts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate =
        || 10_000 + (std::process::id() % 40 * 500 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000;
    let mut ports = std::iter::repeat_with(candidate).map(|port| port as u16);
    ports
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

pub fn endpoint(port: u16) -> String {
    format!("tcp://127.0.0.1:{port}")
}

/// Polls until `probe` gives something.
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

struct Node {
    args: Vec<String>,
    http: u16,
    child: RefCell<Child>,
    /// Whether the test has asked how it ends.
    awaited: bool,
}

pub struct Cluster {
    dir: TempDir,
    nodes: BTreeMap<String, Node>,
    pub cloud_port: u16,
    /// Where fogs dial: the cloud, or a relay to it.
    pub uplink_port: u16,
    fog_ports: BTreeMap<String, u16>,
    /// The arguments of a `ulimit` for the nodes that are started from now on.
    pub ulimit: Option<&'static str>,
}

impl Cluster {
    pub fn new() -> Cluster {
        let port = free_port();
        let dir = TempDir::new().unwrap();
        Cluster {
            dir,
            nodes: BTreeMap::new(),
            cloud_port: port,
            uplink_port: port,
            fog_ports: BTreeMap::new(),
            ulimit: None,
        }
    }

    /// A path in the cluster's own temporary folder. Each node's data directory has its name.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// `flags` are split at spaces, here and below. Results go to `out`.
    pub fn cloud(&mut self, job: &Path, flags: &str) {
        let fixed = [
            "cloud",
            "--job",
            job.to_str().unwrap(),
            "--listen",
            &endpoint(self.cloud_port),
            "--data-dir",
            "cloud",
            "--out",
            "out",
        ];
        self.start("cloud", &fixed, flags);
    }

    pub fn fog(&mut self, name: &str, flags: &str) {
        let listen = endpoint(self.fog_port(name));
        self.start(
            name,
            &[
                "fog",
                "--name",
                name,
                "--cloud",
                &endpoint(self.uplink_port),
                "--listen",
                &listen,
            ],
            flags,
        );
    }

    /// A fog with inputs of its own, which are among the `flags`.
    pub fn site(&mut self, name: &str, flags: &str) {
        let cloud = endpoint(self.uplink_port);
        let fixed = ["fog", "--name", name, "--cloud", &cloud, "--data-dir", name];
        self.start(name, &fixed, flags);
    }

    pub fn fog_port(&mut self, name: &str) -> u16 {
        *self
            .fog_ports
            .entry(name.to_owned())
            .or_insert_with(free_port)
    }

    /// Each of `inputs` is `TABLE=FILE` or `TABLE=ENDPOINT`.
    pub fn edge(&mut self, name: &str, fogs: &[&str], inputs: &[String], flags: &str) {
        let fogs = fogs
            .iter()
            .map(|fog| endpoint(self.fog_port(fog)))
            .collect::<Vec<_>>()
            .join(",");
        let mut fixed = vec!["edge", "--name", name, "--fog", &fogs];
        if !flags.contains("--data-dir") {
            fixed.extend(["--data-dir", name]);
        }
        fixed.extend(inputs.iter().flat_map(|input| ["--input", input]));
        self.start(name, &fixed, flags);
    }

    pub fn start(&mut self, name: &str, fixed: &[&str], flags: &str) {
        let http = free_port();
        let address = format!("--http=127.0.0.1:{http}");
        let args = fixed
            .iter()
            .copied()
            .chain(flags.split_whitespace())
            .chain([address.as_str()]);
        self.add(name, args.map(str::to_owned).collect(), http);
    }

    /// Starts a command that is no node, such as `run`. What it prints goes to `NAME.out`.
    pub fn background(&mut self, name: &str, words: &str) {
        self.add(
            name,
            words.split_whitespace().map(str::to_owned).collect(),
            0,
        );
    }

    fn add(&mut self, name: &str, args: Vec<String>, http: u16) {
        let child = RefCell::new(self.spawn(name, &args));
        let node = Node {
            args,
            http,
            child,
            awaited: false,
        };
        if let Some(old) = self.nodes.insert(name.to_owned(), node) {
            assert!(
                old.child.into_inner().try_wait().unwrap().is_some(),
                "{name} was still running"
            );
        }
    }

    fn spawn(&self, name: &str, args: &[String]) -> Child {
        let [printed, log] = ["out", "log"].map(|ending| {
            let path = self.path(&format!("{name}.{ending}"));
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .unwrap()
        });
        let mut command = Command::new(env!("CARGO_BIN_EXE_fogline"));
        if let Some(limit) = self.ulimit {
            command = Command::new("sh");
            let line = format!("ulimit {limit} && exec \"$0\" \"$@\"");
            command.args(["-c", &line, env!("CARGO_BIN_EXE_fogline")]);
        }
        command
            .args(args)
            .current_dir(self.dir.path())
            .stdin(Stdio::null())
            .stdout(printed)
            .stderr(log)
            .spawn()
            .unwrap()
    }

    fn child(&mut self, name: &str) -> &mut Child {
        self.nodes.get_mut(name).unwrap().child.get_mut()
    }

    /// A figure in kilobytes from the node's `/proc/PID/status`, such as `RssAnon`.
    pub fn memory(&self, name: &str, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid(name))).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn pid(&self, name: &str) -> u32 {
        self.nodes[name].child.borrow().id()
    }

    pub fn is_running(&mut self, name: &str) -> bool {
        self.child(name).try_wait().unwrap().is_none()
    }

    /// `kill -9`.
    pub fn kill(&mut self, name: &str) {
        self.child(name).kill().unwrap();
        self.child(name).wait().unwrap();
    }

    pub fn signal(&mut self, name: &str, signal: Signal) {
        assert!(self.is_running(name), "{name} has exited");
        kill_process(Pid::from_child(self.child(name)), signal).unwrap();
    }

    /// Starts a node that has ended again, with the same flags.
    pub fn restart(&mut self, name: &str) {
        assert!(!self.is_running(name));
        *self.child(name) = self.spawn(name, &self.nodes[name].args);
    }

    /// Stops a paced edge, and lets it read the rest of its input as fast as it can.
    pub fn hurry(&mut self, edge: &str) {
        // Until it serves, it may not be listening for the signal either.
        self.wait_for("the edge is up", || self.get(edge, "/healthz"));
        self.signal(edge, Signal::TERM);
        assert!(
            self.wait_for("the edge stops", || self.nodes[edge]
                .child
                .borrow_mut()
                .try_wait()
                .unwrap())
                .success()
        );
        let args = &mut self.nodes.get_mut(edge).unwrap().args;
        let speed = args.iter().position(|arg| arg == "--speed").unwrap();
        args[speed + 1] = "max".into();
        self.restart(edge);
    }

    pub fn wait(&mut self, name: &str) -> ExitStatus {
        self.nodes.get_mut(name).unwrap().awaited = true;
        let child = &self.nodes[name].child;
        self.wait_for(&format!("{name} exits"), || {
            child.borrow_mut().try_wait().unwrap()
        })
    }

    /// Polls until `probe` gives something, and gives up at once if a node fails meanwhile.
    pub fn wait_for<T>(&self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        wait_for(what, || {
            for (name, node) in self.nodes.iter().filter(|(_, node)| !node.awaited) {
                let code = node
                    .child
                    .borrow_mut()
                    .try_wait()
                    .unwrap()
                    .and_then(|status| status.code());
                assert!(
                    code.is_none_or(|code| code == 0),
                    "{name} failed before {what}"
                );
            }
            probe()
        })
    }

    pub fn wait_for_success(&mut self, name: &str) {
        let status = self.wait(name);
        assert!(status.success(), "{name} ended with {status}");
    }

    /// Gives the file's path.
    pub fn write(&self, name: &str, contents: &str) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// Waits until a file has exactly this text.
    pub fn wait_for_text(&self, name: &str, expected: &str) {
        self.wait_for(&format!("{name} is {expected:?}"), || {
            let text = self.read(name);
            assert!(text.len() <= expected.len(), "{name} is {text:?}");
            (text == expected).then_some(())
        });
    }

    pub fn wait_for_log(&self, name: &str, text: &str, count: usize) {
        self.wait_for(&format!("{name} logs `{text}` {count} times"), || {
            (self.log(name).matches(text).count() >= count).then_some(())
        });
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn log(&self, name: &str) -> String {
        self.read(&format!("{name}.log"))
    }

    pub fn url(&self, name: &str) -> String {
        format!("http://127.0.0.1:{}", self.nodes[name].http)
    }

    /// `None` while the node is not serving. It sends the token in the file `token`, if there is one.
    pub fn get(&self, name: &str, path: &str) -> Option<String> {
        let token = fs::read_to_string(self.path("token")).unwrap_or_default();
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        agent
            .get(self.url(name) + path)
            .header("Authorization", format!("Bearer {}", token.trim()))
            .call()
            .ok()?
            .body_mut()
            .read_to_string()
            .ok()
    }

    /// The sum of the series whose lines start with `prefix`.
    pub fn metric(&self, name: &str, prefix: &str) -> Option<f64> {
        let page = self.get(name, "/metrics")?;
        let lines = page.lines().filter(|line| line.starts_with(prefix));
        lines
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    pub fn status(&self) -> Option<CloudStatus> {
        Some(serde_json::from_str(&self.get("cloud", "/api/v1/status")?).unwrap())
    }

    pub fn wait_for_status(&self, what: &str, holds: impl Fn(&CloudStatus) -> bool) -> CloudStatus {
        self.wait_for(what, || self.status().filter(&holds))
    }

    /// Runs a command that talks to the cloud, such as `pin fog-1 fog`, and gives its output.
    pub fn command(&self, words: &str) -> String {
        let output = self.try_command(words);
        assert!(
            output.status.success(),
            "{words}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// As `command`, but it may fail.
    pub fn try_command(&self, words: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fogline"));
        command
            .args(words.split_whitespace())
            .args(["--api", &self.url("cloud")])
            .current_dir(self.dir.path());
        command.output().unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for node in self.nodes.values_mut() {
            node.child.get_mut().kill().ok();
            node.child.get_mut().wait().ok();
        }
        for name in self.nodes.keys().filter(|_| std::thread::panicking()) {
            let log = self.log(name);
            let last: Vec<&str> = log.lines().rev().take(15).collect();
            eprintln!(
                "--- {name}\n{}",
                last.into_iter().rev().collect::<Vec<_>>().join("\n")
            );
        }
    }
}
