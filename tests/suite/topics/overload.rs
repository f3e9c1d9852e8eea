//! Clients that send too much, or read too little.

use std::io::{BufWriter, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use super::site::{DIRECT, Site};
use crate::support::cluster::Cluster;
use crate::support::python;

const TOPICS: &str = "
[[topic]]
name = 'plain'
p90 = '100s'

[[topic]]
name = 'slow'
p90 = '100s'
work = '500us'

[[topic]]
name = 'counts'
p90 = '100s'
sql = '''CREATE TABLE m (t TIMESTAMP, k VARCHAR) WITH (event_time = 't');
INSERT INTO o SELECT k, count(*) AS n FROM TUMBLE(m, t, INTERVAL '1' DAY) GROUP BY window_start, k'''
";
const FOGS: [&str; 3] = ["fog-1", "fog-2", "fog-3"];
const BUDGET: u64 = 128_000_000;

/// Nobody waits for a subscriber, and a flood fills a usual queue in a tenth of a second. So that a busy
/// machine cannot lose messages by pausing one, its fog has room for a whole flood.
const ROOMY: &str = "--memory-budget 2GB --subscriber-queue 200MB";

fn start(subscribers_fog: Option<&str>) -> Site {
    let fog = format!("{DIRECT} --memory-budget {BUDGET}B");
    let own = subscribers_fog.map_or(fog.clone(), |flags| format!("{DIRECT} {flags}"));
    Site::with_topics(Cluster::new(), TOPICS, "", "", ["", &fog, &own, &fog])
}

fn assert_within_budget(site: &Site, fogs: &[&str]) {
    for fog in fogs {
        let peak = 1_024 * site.cluster.memory(fog, "VmHWM");
        println!("{fog} took {peak} bytes");
        assert!(peak < BUDGET);
    }
}

fn dropped(site: &Site) -> f64 {
    let counts = FOGS.map(|fog| site.cluster.metric(fog, "fogline_topic_dropped_total"));
    counts.into_iter().map(Option::unwrap).sum()
}

fn publish(site: &mut Site, topic: &str, lines: impl Iterator<Item = String>) {
    let words = format!("pub {topic} --to {}", site.publish);
    let publisher = site.client("pub", &words);
    let mut input = BufWriter::new(publisher.stdin.take().unwrap());
    lines.for_each(|line| writeln!(input, "{line}").unwrap());
    drop(input);
    assert!(publisher.wait().unwrap().success());
}

fn padded(count: usize, bytes: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |number| format!("{number:<8}") + &" ".repeat(bytes - 8))
}

fn assert_all_came(site: &Site, count: usize) {
    let lines = site.wait_for_lines(count, |line| line != "knock");
    let numbers = lines.iter().map(|line| line[..8].trim_end().parse());
    assert!(numbers.eq((0..count).map(Ok::<usize, _>)));
    assert_eq!(dropped(site), 0.0);
}

#[test]
fn a_flood_crosses_fogs_whole_wherever_its_topic_lives() {
    for (topic, home, count, bytes) in [
        ("plain", Some("fog-1"), 120, 1_000_000),
        ("plain", Some("fog-3"), 200_000, 200),
        ("slow", Some("fog-3"), 4_000, 20_000),
        ("unlisted", None, 120, 1_000_000),
    ] {
        let mut site = start(Some(ROOMY));
        home.inspect(|home| site.move_to(topic, home));
        site.subscribe(topic, &format!("{topic} knock"), "");
        publish(&mut site, topic, padded(count, bytes));
        assert_all_came(&site, count);
        assert_within_budget(&site, &["fog-1", "fog-3"]);
    }
}

/// A plain ZeroMQ subscriber that never reads past the greeting.
fn stall(endpoint: &str, prefix: &str) -> TcpStream {
    let mut stream = TcpStream::connect(endpoint.replace("tcp://", "")).unwrap();
    let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL".to_vec();
    greeting.resize(64, 0);
    let ready = b"\x04\x19\x05READY\x0bSocket-Type\0\0\0\x03SUB";
    let subscription = [&[0, prefix.len() as u8 + 1, 1], prefix.as_bytes()].concat();
    (stream.write_all(&[&greeting, &ready[..], &subscription].concat())).unwrap();
    stream.read_exact(&mut [0; 64]).unwrap();
    stream
}

#[test]
fn sixty_stalled_subscribers_fit_the_budget_and_cost_another_nothing() {
    let mut site = start(None);
    let topics = Vec::from_iter((10..70).map(|number| format!("stalled/{number}")));
    let _stalled = Vec::from_iter(topics.iter().map(|topic| stall(&site.subscribe, topic)));
    site.subscribe("plain", "plain knock", "");
    for topic in &topics {
        publish(&mut site, topic, padded(90, 100_000));
    }
    let before = dropped(&site);
    publish(&mut site, "plain", padded(1_000, 5_000));
    site.wait_for_lines(1_000, |line| line != "knock");
    assert!(before > 1_000.0, "{before}");
    assert_within_budget(&site, &FOGS);
}

#[test]
fn libzmq_loses_nothing_while_it_is_held_back() {
    const COUNT: usize = 16_000;
    // Without heartbeats it closes while the kernels still hold its last messages.
    for (heartbeat, settle) in [(1_000, 2), (0, 0)] {
        let Some(mut python) = python::with("zmq") else {
            return;
        };
        let mut site = start(Some(ROOMY));
        site.move_to("slow", "fog-1");
        site.subscribe("slow", "slow knock", "");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/topics/flood.py");
        python.args([script, &site.publish]).stdin(Stdio::piped());
        python.args([COUNT, heartbeat, settle].map(|number| number.to_string()));
        let mut publisher = python.spawn().unwrap();
        assert_all_came(&site, COUNT);
        assert!(publisher.wait().unwrap().success());
    }
}

#[test]
fn sql_that_holds_too_much_stops_alone_and_starts_again_when_it_moves() {
    let mut site = start(None);
    site.move_to("counts", "fog-3");
    site.move_to("plain", "fog-3");
    let row = |day, key| format!(r#"{{"t": "2025-03-0{day} 08:00:00", "k": "{key:0>1000}"}}"#);
    publish(&mut site, "counts", (0..40_000).map(|key| row(1, key)));
    site.wait_until("it is stopped", |status| status.topics[2].stopped);
    assert!(site.cluster.log("fog-3").contains("--memory-budget"));
    assert!(
        site.cluster
            .command("topics status")
            .contains("too much state")
    );
    site.subscribe("plain", "plain knock", "");
    assert_within_budget(&site, &FOGS);

    site.move_to("counts", "fog-2");
    site.wait_until("it runs", |status| !status.topics[2].stopped);
    publish(&mut site, "counts", (0..3).map(|key| row(2, key)));
    let stage = |name| format!("fogline_topic_messages_total{{stage=\"{name}\",topic=\"counts\"");
    let count = |name| site.cluster.metric("fog-2", &stage(name));
    (site.cluster).wait_for("they are processed", || {
        count("processed").filter(|&n| n >= 3.0)
    });
    assert_eq!(count("rejected"), Some(0.0));
}
