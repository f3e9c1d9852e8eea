//! `--check` on every role, with the fleet in configs/.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use tempfile::TempDir;

use crate::support::cluster::{Cluster, endpoint};
use crate::support::command::{assert_refused, assert_succeeds, fogline};

const CONFIGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/configs");
const CLOUD: &str = "cloud --check --config site/cloud/cloud.toml";
const FOG: &str = "fog --check --config site/depot/fog.toml";
const EDGE: &str = "edge --check --config site/cab-1/edge.toml";

/// Set up by the commands in the fleet's own first comment.
fn fleet() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(CONFIGS, dir.path().join("configs")).unwrap();
    let config = fs::read_to_string(format!("{CONFIGS}/fleet/cloud/cloud.toml")).unwrap();
    for line in config.lines() {
        if let Some(words) = line.strip_prefix("#   fogline ") {
            assert_succeeds(dir.path(), words);
        } else if let Some(words) = line.strip_prefix("#   cp ") {
            let mut copy = Command::new("cp");
            copy.args(words.split(' ')).current_dir(&dir);
            assert!(copy.status().unwrap().success(), "{line}");
        }
    }
    dir
}

fn modified(dir: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let paths = glob::glob(&format!("{}/**/*", dir.display()))
        .unwrap()
        .flatten();
    let with_time = |path: PathBuf| (path.clone(), path.metadata().unwrap().modified().unwrap());
    paths.map(with_time).collect()
}

#[test]
fn the_fleet_passes_and_nothing_is_written() {
    let dir = fleet();
    let before = modified(dir.path());
    let configs = glob::glob(&format!("{CONFIGS}/fleet/*/*.toml")).unwrap();
    let configs: Vec<_> = configs.flatten().collect();
    assert_eq!(configs.len(), 5);
    for config in configs {
        let role = config.file_stem().unwrap().to_str().unwrap();
        let config = config.strip_prefix(format!("{CONFIGS}/fleet")).unwrap();
        let mut line = format!("{role} --check --config site/{}", config.display());
        if role == "edge" {
            line += " --against site/cloud/job.sql";
        }
        let output = fogline(dir.path(), &line).output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
        assert!(output.stdout.starts_with(b"ok: "), "{output:?}");
    }
    assert_eq!(modified(dir.path()), before);
}

#[test]
fn each_kind_of_mistake_is_named() {
    let dir = fleet();
    let dir = dir.path();
    for (name, text) in [
        ("t.csv", "n\n1\n"),
        (
            "plain.sql",
            "CREATE TABLE t (n INT); INSERT INTO o SELECT n FROM t;",
        ),
        ("fake.parquet", "PAR1 is all that it has"),
        (
            "topics.toml",
            "[[topic]]\nname = 't'\nrate = 1\np90 = 'soon'",
        ),
        (
            "typo.sql",
            "CREATE TABLE t (n INT); INSERT INTO o SELECT m FROM t;",
        ),
        (
            "join.sql",
            "CREATE TABLE t (n INT); CREATE TABLE l (n INT) WITH (kind = 'lookup'); INSERT INTO o SELECT t.n FROM t JOIN l ON t.n = l.n;",
        ),
        (
            "sink.sql",
            "CREATE TABLE t (n INT); CREATE TABLE o (n INT) WITH (connector = 'mqtt', url = 'mqtt://me@localhost/o'); INSERT INTO o SELECT n FROM t;",
        ),
    ] {
        fs::write(dir.join(name), text).unwrap();
    }
    fs::create_dir_all(dir.join("taken/o.csv")).unwrap();
    for (role, flags, reason) in [
        (CLOUD, "--job typo.sql", "no column `m`"),
        (CLOUD, "--job join.sql", "`l`"),
        (CLOUD, "--job join.sql --input l=absent.csv", "absent.csv"),
        (
            CLOUD,
            "--job sink.sql --mqtt-password-file absent",
            "absent",
        ),
        (CLOUD, "--topics topics.toml", "soon"),
        (CLOUD, "--uplink-min 1MB/s", "uplink minimum"),
        (CLOUD, "--listen 7400", "is not an endpoint"),
        (CLOUD, "--http 127.0.0.1:7400", "its own port"),
        (
            CLOUD,
            "--listen tcp://localhost:7400 --http 127.0.0.1:7400",
            "its own port",
        ),
        (
            CLOUD,
            "--job plain.sql --out taken",
            "o.csv: it is a directory",
        ),
        (CLOUD, "--out t.csv/out", "is not a directory"),
        (CLOUD, "--record absent/trace", "does not exist"),
        (CLOUD, "--token-file absent", "absent"),
        (FOG, "--name other", "other.key"),
        (FOG, "--cloud tcp://*:7400", "name one host"),
        (FOG, "--publish-listen tcp://127.0.0.1:7401", "its own port"),
        (FOG, "--advertise tcp://*:0", "name one host"),
        (EDGE, "--data-dir t.csv", "is not a directory"),
        (EDGE, "--fog depot:7401", "is not an endpoint"),
        (EDGE, "--input trips=absent.csv", "absent.csv"),
        (EDGE, "--input trips=fake.parquet", "fake.parquet"),
        (
            EDGE,
            "--input trips=t.csv trips=tcp://127.0.0.1:1",
            "both files and",
        ),
        (
            EDGE,
            "--input trips=mqtts://localhost/t --mqtt-ca-file t.csv",
            "no certificate",
        ),
        (
            EDGE,
            "--input trip=t.csv --against site/cloud/job.sql",
            "did you mean `trips`",
        ),
        (
            EDGE,
            "--input trips=t.csv --against site/cloud/job.sql",
            "pickup_time",
        ),
        (
            "cloud --check --data-dir data",
            "--listen tcp://0.0.0.0:7400",
            "needs --keys",
        ),
    ] {
        assert_refused(dir, &format!("{role} {flags}"), reason);
    }

    let accepted = dir.join("site/cloud/keys/accept");
    fs::write(accepted.join("depot.pub"), "cut short").unwrap();
    assert_refused(dir, CLOUD, "depot.pub: it is not a key");
    fs::remove_dir_all(accepted).unwrap();
    assert_refused(dir, CLOUD, "nobody could connect");
}

#[test]
fn a_flag_may_find_what_it_requires_in_another_layer() {
    let dir = fleet();
    let status = fogline(
        dir.path(),
        &format!("{FOG} --broker-listen tcp://0.0.0.0:7402"),
    )
    .env("FOGLINE_FOG_ADVERTISE", "tcp://depot.local:7402")
    .status();
    assert!(status.unwrap().success());
}

#[test]
fn an_edited_job_is_checked_beside_the_running_cloud() {
    let mut cluster = Cluster::new();
    let job = |aggregate| {
        format!(
            "CREATE TABLE t (ts TIMESTAMP, n INT) WITH (event_time = 'ts');
            INSERT INTO o SELECT {aggregate}(n) FROM TUMBLE(t, ts, INTERVAL '1' HOUR) GROUP BY window_start;"
        )
    };
    let running = cluster.write("job.sql", &job("sum"));
    cluster.write("edited.sql", &job("max"));
    cluster.cloud(&running, "");
    let is_saved = || cluster.path("cloud/checkpoint.expected").exists();
    cluster.wait_for("there is a checkpoint", || is_saved().then_some(()));

    let (dir, listen) = (cluster.path("."), endpoint(cluster.cloud_port));
    let check = format!("cloud --check --data-dir cloud --listen {listen}");
    assert_succeeds(&dir, &format!("{check} --job job.sql"));
    assert_refused(&dir, &format!("{check} --job edited.sql"), "--reset o");
    assert_succeeds(&dir, &format!("{check} --job edited.sql --reset o"));

    cluster.kill("cloud");
    cluster.write("cloud/checkpoint", "noise");
    assert_refused(&dir, &check, "checkpoint is damaged");
}
