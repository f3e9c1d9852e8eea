//! A site as a user sets it up: `init`, three roles, outside publishers, and the API's commands.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, endpoint, free_port, wait_for};
use crate::support::command::{assert_refused, assert_succeeds};
use crate::support::python;

#[path = "../../examples/push_trips.rs"]
#[expect(dead_code, reason = "the example's `main` only reads its argument")]
mod example;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
const TOKEN: &str = "--token-file site/cloud/token";

/// One node of each role, with the edge taking rows on a socket.
struct Site {
    cluster: Cluster,
    input: String,
}

impl Site {
    fn start(mut cluster: Cluster, [cloud, fog, edge]: [&str; 3]) -> Self {
        let input = endpoint(free_port());
        cluster.cloud(&Path::new(REPOSITORY).join("configs/jobs/zones.sql"), cloud);
        cluster.fog("fog-1", fog);
        cluster.edge("edge-1", &["fog-1"], &[format!("trips={input}")], edge);
        let site = Self { cluster, input };
        site.await_log("edge-1", &format!("takes JSON at {}", site.input));
        site
    }

    /// The cluster's own flags put each node on a free port, whatever its config says.
    fn with_keys() -> Self {
        let cluster = Cluster::new();
        assert_succeeds(&cluster.path("."), "init site");
        let configs = [
            "--config site/cloud/cloud.toml",
            "--config site/fog-1/fog.toml",
            "--config site/edge-1/edge.toml",
        ];
        Self::start(cluster, configs)
    }

    fn command(&self, words: &str) -> String {
        self.cluster.command(&format!("{words} {TOKEN}"))
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.command("status --json")).unwrap()
    }

    fn await_status(&self, pointer: &str, value: Value) {
        let holds = || self.status().pointer(pointer) == Some(&value);
        wait_for(&format!("{pointer} is {value}"), || holds().then_some(()));
    }

    fn await_log(&self, node: &str, text: &str) {
        let is_logged = || self.cluster.log(node).contains(text);
        wait_for(&format!("{node} logs `{text}`"), || {
            is_logged().then_some(())
        });
    }

    fn await_the_expensive_trip(&self) {
        let written = || fs::read_to_string(self.cluster.path("out/expensive.csv")).ok();
        let rows = wait_for("a trip is written", || {
            written().filter(|csv| csv.matches('\n').count() > 1)
        });
        assert_eq!(rows, "dropoff_time,total\n2025-03-01 08:20:00,208.25\n");
    }
}

#[tokio::test]
async fn the_zeromq_crate_publishes_on_loopback() {
    let site = Site::start(Cluster::new(), [""; 3]);
    example::push_trips(&site.input).await.unwrap();
    site.await_the_expensive_trip();
}

#[test]
fn pyzmq_publishes_with_the_keys_from_init() {
    let Some(mut python) = python::with("zmq") else {
        return;
    };
    let site = Site::with_keys();
    python.current_dir(site.cluster.path("site/replay/keys"));
    python.arg(Path::new(REPOSITORY).join("examples/push_trips.py"));
    python.args([&site.input, "--curve", "replay.key", "upstream/edge-1.pub"]);
    assert!(python.status().unwrap().success());
    site.await_the_expensive_trip();
}

#[test]
fn the_commands_steer_a_running_cloud() {
    let site = Site::with_keys();
    site.await_status("/edges/0/state", json!("connected"));
    for command in [
        "budget 2Mbit/s --min 1KB/s",
        "policy cloud",
        "pin fog-1 fog",
    ] {
        site.command(command);
    }
    let is_running = || site.status()["fogs"][0]["cut"][0].as_u64();
    wait_for("the fog runs operators", is_running);
    let status = site.status();
    let settings = ["version", "policy", "uplink_min", "uplink_max"].map(|key| &status[key]);
    assert_eq!(json!(settings), json!([1, "cloud", 1e3, 250e3]));

    let (dir, api) = (site.cluster.path("."), site.cluster.url("cloud"));
    assert_refused(&dir, &format!("pin fog-2 fog --api {api} {TOKEN}"), "fog-2");
    assert_refused(&dir, &format!("budget 0B/s --api {api} {TOKEN}"), "zero");
    assert_refused(&dir, &format!("status --api {api}"), "token");
}

#[test]
fn a_revoked_edge_is_cut_off_named_and_can_be_forgotten() {
    let site = Site::with_keys();
    site.await_status("/edges/0/state", json!("connected"));
    fs::remove_file(site.cluster.path("site/fog-1/keys/accept/edge-1.pub")).unwrap();
    site.await_status("/edges/0/state", json!("disconnected"));
    assert!(site.command("status").contains("fogline forget edge-1"));
    site.command("forget edge-1");
    assert_eq!(site.status()["edges"][0]["state"], "forgotten");
}

#[test]
fn a_key_is_refused_under_another_name() {
    let mut site = Site::with_keys();
    for (owner, impostor) in [("fog-1", "fog-2"), ("edge-1", "edge-2")] {
        let keys = site.cluster.path(&format!("site/{owner}/keys"));
        fs::copy(
            keys.join(format!("{owner}.key")),
            keys.join(format!("{impostor}.key")),
        )
        .unwrap();
    }
    site.cluster.fog("fog-2", "--keys site/fog-1/keys");
    let input = format!("trips={}", endpoint(free_port()));
    site.cluster
        .edge("edge-2", &["fog-1"], &[input], "--keys site/edge-1/keys");
    site.await_log("fog-2", "belongs to another name");
    site.await_log("edge-2", "belongs to another name");
    site.await_status("/edges/0/state", json!("connected"));
    let status = site.command("status");
    assert!(
        !status.contains("fog-2") && !status.contains("edge-2"),
        "{status}"
    );
}

#[test]
fn init_keeps_secrets_private_and_adds_nodes_without_undoing_a_revocation() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    let read = |file: &str| fs::read_to_string(dir.join(file)).unwrap();
    assert_succeeds(dir, "init . --cloud cloud.invalid --fog a,b --edge x,y");
    for secret in ["cloud/token", "cloud/keys/cloud.key", "x/keys/x.key"] {
        let file = fs::metadata(dir.join(secret)).unwrap();
        assert_eq!(file.permissions().mode() & 0o777, 0o600, "{secret}");
    }
    assert!(read("b/fog.toml").contains("tcp://cloud.invalid:7400"));
    assert!(!dir.join("cloud/keys/accept/x.pub").exists());

    let key = read("x/keys/x.key");
    fs::remove_file(dir.join("a/keys/accept/x.pub")).unwrap();
    assert_refused(dir, "init .", "already set up");
    assert_refused(dir, "init . --edge z,x", "never overwritten");
    assert_refused(dir, "init . --edge z/z", "a name is");
    assert_succeeds(dir, "init . --edge z");
    assert_eq!(read("x/keys/x.key"), key);
    assert!(!dir.join("a/keys/accept/x.pub").exists());
    assert!(dir.join("a/keys/accept/z.pub").exists());
    assert!(read("z/edge.toml").contains("tcp://127.0.0.1:7402"));
}
