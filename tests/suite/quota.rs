//! A fog's monthly quota, with real processes and a relay that counts the uplink.

use std::fs;

use fogline_base::encoding;
use fogline_protocol::fog::Usage;
use fogline_store::{Disk, Document, MemoryDisk};

use crate::formats::golden;
use crate::support::cluster::Cluster;
use crate::support::command::assert_succeeds;
use crate::support::relay::Relay;

const QUOTA: usize = 100_000;
const ROWS: u64 = 60_000;

fn start_fog(cluster: &mut Cluster, quota: usize) {
    // A month that ended during the test would give the bytes back.
    let today = crate::support::readings::now();
    let today = chrono::DateTime::from_timestamp(today, 0).unwrap();
    let day = if chrono::Datelike::day(&today) / 10 == 1 {
        1
    } else {
        15
    };
    let flags = format!("--uplink-quota {quota}B --quota-day {day} --data-dir fog-1");
    cluster.fog("fog-1", &format!("--keys site/fog-1/keys {flags}"));
}

#[test]
fn a_quota_holds_through_a_crash_and_the_rows_wait_for_a_larger_one() {
    let mut cluster = Cluster::new();
    let relay = Relay::to(cluster.cloud_port);
    cluster.uplink_port = relay.port;
    assert_succeeds(&cluster.path("."), "init site");
    let mut random = fastrand::Rng::with_seed(1);
    let rows: String = (0..ROWS).map(|_| format!("{}\n", random.i64(..))).collect();
    let rows = format!("n\n{rows}");
    cluster.write("t.csv", &rows);
    let job = "CREATE TABLE t (n BIGINT); INSERT INTO copy SELECT n FROM t;";
    cluster.cloud(&cluster.write("job.sql", job), "--keys site/cloud/keys");
    cluster.wait_for_log("cloud", "listening on", 1);
    start_fog(&mut cluster, QUOTA);
    cluster.edge(
        "edge-1",
        &["fog-1"],
        &["t=t.csv".into()],
        "--keys site/edge-1/keys",
    );

    cluster.wait_for_status("the fog has hung up", |status| {
        let fog = status.fogs.first();
        fog.is_some_and(|fog| !fog.connected && fog.quota.is_some_and(|quota| quota.is_used_up))
    });
    let printed = cluster.command("status");
    assert!(
        printed.contains("fog-1 has used up its quota of 100KB"),
        "{printed}"
    );
    assert_eq!(
        cluster.metric("cloud", "fogline_fog_quota_used_up"),
        Some(1.0)
    );
    let used = |cluster: &Cluster| {
        cluster.wait_for("the fog answers", || {
            cluster.metric("fog-1", "fogline_quota_used_bytes")
        })
    };
    let before = used(&cluster);
    cluster.wait_for("the count is saved", || {
        let mut disk = MemoryDisk::new();
        disk.write("quota", 0, &fs::read(cluster.path("fog-1/quota")).ok()?)
            .unwrap();
        (load(&mut disk).bytes as f64 >= before).then_some(())
    });

    cluster.kill("fog-1");
    cluster.restart("fog-1");
    assert!(used(&cluster) >= before);
    cluster.wait_for_log("edge-1", "used up its monthly quota", 1);
    assert_eq!(cluster.metric("fog-1", "fogline_quota_used_up"), Some(1.0));
    assert!(cluster.metric("edge-1", "fogline_spool_bytes").unwrap() > QUOTA as f64);
    let billed = relay.billed();
    println!(
        "the relay counted {billed} bytes, and the fog {}",
        used(&cluster)
    );
    assert!((QUOTA * 3 / 4..=QUOTA).contains(&billed), "{billed}");

    cluster.kill("fog-1");
    start_fog(&mut cluster, 1_000_000 * QUOTA);
    cluster.wait_for_success("edge-1");
    cluster.wait_for_text("out/copy.csv", &rows);
    assert!(used(&cluster) >= relay.billed() as f64);
}

fn load(disk: &mut MemoryDisk) -> Usage {
    let file = Document::load(disk, Document::Quota).unwrap().unwrap();
    encoding::decode(&file.body).unwrap()
}

#[test]
fn the_file_of_version_1() {
    let usage = Usage {
        time: Some(1_744_243_200_000_000),
        bytes: 123_456_789,
        recent_bytes: 2_000_000.5,
        recent_seconds: 86_400.0,
    };
    let mut disk = MemoryDisk::new();
    Document::save(&mut disk, Document::Quota, &encoding::encode(&usage)).unwrap();
    assert_eq!(
        disk.read("quota", 0, usize::MAX).unwrap(),
        golden("quota/quota")
    );
    assert_eq!(load(&mut disk), usage);
}

#[test]
fn a_damaged_file_stops_the_fog_and_says_what_to_do() {
    let whole = golden("quota/quota");
    let flipped = [&whole[..30], &[!whole[30]], &whole[31..]].concat();
    for damaged in [&flipped[..], &whole[..25], &[]] {
        let mut cluster = Cluster::new();
        fs::create_dir(cluster.path("count")).unwrap();
        fs::write(cluster.path("count/quota"), damaged).unwrap();
        cluster.fog("fog-1", "--uplink-quota 1GB --data-dir count");
        assert_eq!(cluster.wait("fog-1").code(), Some(1));
        let log = cluster.log("fog-1");
        assert!(
            log.contains("count/quota to count this month from nothing"),
            "{log}"
        );
        assert!(log.contains("damaged"), "{log}");
    }
}
