//! A cloud with keys and little memory, whose port is tried by peers that do not belong.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::case::Case;
use crate::support::cluster::Cluster;
use crate::support::command::assert_succeeds;

const MEMORY_CAP: u64 = 100_000_000;

fn assert_hung_up_on(port: u16, bytes: &[u8]) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream.write_all(bytes).unwrap();
    let end = stream
        .read_to_end(&mut Vec::new())
        .map(drop)
        .map_err(|error| error.kind());
    assert!(
        matches!(end, Ok(()) | Err(ErrorKind::ConnectionReset)),
        "{end:?}"
    );
}

/// A ZMTP 3.1 greeting for CURVE, then the header of a command of a terabyte.
fn terabyte_header() -> Vec<u8> {
    let mut bytes = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x01CURVE".to_vec();
    bytes.resize(64, 0);
    bytes.push(0x06);
    bytes.extend(1_000_000_000_000_u64.to_be_bytes());
    bytes
}

#[test]
fn strangers_are_turned_away_while_good_peers_carry_on() {
    let Some(case) = Case::named("zone_revenue") else {
        return;
    };
    let mut cluster = Cluster::new();
    assert_succeeds(&cluster.path("."), "init site");
    assert_succeeds(&cluster.path("."), "init other --fog wrong");
    let copy = |from: &str, to: &str| std::fs::copy(cluster.path(from), cluster.path(to)).unwrap();
    copy(
        "site/cloud/keys/cloud.pub",
        "other/wrong/keys/upstream/cloud.pub",
    );
    copy("site/fog-1/keys/fog-1.key", "site/fog-1/keys/impostor.key");

    cluster.cloud(&case.job, "--keys site/cloud/keys");
    let cap = Rlimit {
        current: Some(MEMORY_CAP),
        maximum: Some(MEMORY_CAP),
    };
    prlimit(
        Pid::from_raw(cluster.pid("cloud") as i32),
        Resource::Data,
        cap,
    )
    .unwrap();
    cluster.fog("fog-1", "--keys site/fog-1/keys");
    cluster.edge(
        "edge-1",
        &["fog-1"],
        &case.inputs,
        "--keys site/edge-1/keys --speed 20000",
    );
    cluster.wait_for_status("rows flow", |status| {
        status.fogs.iter().any(|fog| fog.input_rows > 0)
    });

    for (name, flags, complaint) in [
        ("wrong", "--keys other/wrong/keys", "cannot connect"),
        ("keyless", "", "cannot connect"),
        (
            "impostor",
            "--keys site/fog-1/keys",
            "belongs to another name",
        ),
    ] {
        cluster.fog(name, flags);
        cluster.wait_for(complaint, || {
            cluster.log(name).contains(complaint).then_some(())
        });
    }
    // Padded, because a ZMTP greeting is judged only once it is whole.
    assert_hung_up_on(
        cluster.cloud_port,
        format!(
            "GET /{} HTTP/1.1\r\nHost: localhost\r\n\r\n",
            "a".repeat(64)
        )
        .as_bytes(),
    );
    assert_hung_up_on(cluster.cloud_port, &terabyte_header());

    cluster.hurry("edge-1");
    let status = cluster.wait_for_status("all is written", |status| status.done);
    case.assert_answer(&cluster.path("out"));
    assert_eq!(
        status.fogs.iter().map(|fog| &fog.name).collect::<Vec<_>>(),
        ["fog-1"]
    );
    assert_eq!(status.counters.link_resets, 0);
    assert!(cluster.memory("cloud", "VmHWM") * 1024 < MEMORY_CAP);
}
