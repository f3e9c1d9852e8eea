//! A cloud and fogs with publishers and subscribers.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Stdio};

use fogline::topics::status::HubStatus;
use rustix::process::Signal;

use crate::support::cluster::{Cluster, endpoint, free_port, wait_for};
use crate::support::command::{assert_succeeds, fogline};
use crate::support::{python, shared};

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
const DIRECT: &str = "--advertise tcp://127.0.0.1:0";

/// Publishers attach to `fog-1` and subscribers to `fog-2`. `fog-3` only brokers.
struct Site {
    cluster: Cluster,
    publish: String,
    subscribe: String,
    clients: Vec<Child>,
}

impl Site {
    /// In flags, `NAME` stands for each node's name.
    fn start(mut cluster: Cluster, job: &str, flags: &str, fog_flags: [&str; 3]) -> Site {
        let (publish, subscribe) = (endpoint(free_port()), endpoint(free_port()));
        fs::write(cluster.path("topics.toml"), TOPICS).unwrap();
        fs::write(cluster.path("job.sql"), job).unwrap();
        cluster.cloud(
            &cluster.path("job.sql"),
            &format!("--topics topics.toml --link-timeout 60s {flags}").replace("NAME", "cloud"),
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

    fn wait_until(&self, what: &str, holds: impl Fn(&HubStatus) -> bool) -> HubStatus {
        self.cluster
            .wait_for_status(what, |status| holds(&status.topics))
            .topics
    }

    fn move_to(&self, topic: &str, fog: &str) {
        self.cluster.command(&format!("topics pin {topic} {fog}"));
        self.wait_until("the topic has moved", |status| {
            status
                .topics
                .iter()
                .any(|its| its.name == topic && its.broker.as_deref() == Some(fog) && !its.moving)
        });
    }

    fn client(&mut self, name: &str, words: &str) -> &mut Child {
        let file = |ending| File::create(self.cluster.path(&format!("{name}.{ending}"))).unwrap();
        let mut command = fogline(&self.cluster.path(""), words);
        command
            .stdin(Stdio::piped())
            .stdout(file("out"))
            .stderr(file("log"));
        self.clients.push(command.spawn().unwrap());
        self.clients.last_mut().unwrap()
    }

    fn publish(&mut self, words: &str) {
        assert!(
            self.client("pub", &format!("pub --to {} {words}", self.publish))
                .wait()
                .unwrap()
                .success()
        );
    }

    /// Runs `fogline sub`, and knocks on a topic under its prefix until that reaches it.
    fn subscribe(&mut self, prefix: &str, knock: &str, flags: &str) {
        self.client(
            "sub",
            &format!("sub {prefix} --from {} {flags}", self.subscribe),
        );
        wait_for("the subscription has spread", || {
            self.publish(&format!("{knock} {flags}"));
            (!self.output().is_empty()).then_some(())
        });
    }

    fn output(&self) -> String {
        fs::read_to_string(self.cluster.path("sub.out")).unwrap()
    }

    fn wait_for_lines(&self, count: usize, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        self.cluster.wait_for("the subscriber has them all", || {
            let output = self.output();
            let lines: Vec<String> = output
                .lines()
                .filter(|line| is_wanted(line))
                .map(str::to_owned)
                .collect();
            (lines.len() >= count && output.ends_with('\n')).then_some(lines)
        })
    }

    fn run_pyzmq(&self, flags: &str) -> Option<String> {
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

#[test]
fn a_subscriber_sees_every_message_once_and_in_order_across_fifty_moves() {
    let mut site = Site::start(Cluster::new(), "", "", [DIRECT, "", ""]);
    site.move_to("trips/queens", "fog-3");
    site.subscribe("trips/", "trips/queens knock", "");
    let words = format!("pub trips/queens --rate 2000 --to {}", site.publish);
    let mut input = site.client("pub", &words).stdin.take().unwrap();
    let before = site.wait_until("it answers", |_| true).moves;
    for round in 0..50 {
        input
            .write_all(
                (0..200)
                    .map(|number| format!("{}\n", round * 200 + number))
                    .collect::<String>()
                    .as_bytes(),
            )
            .unwrap();
        site.move_to("trips/queens", ["fog-1", "fog-2", "fog-3"][round % 3]);
    }
    let lines = site.wait_for_lines(10_000, |line| line != "knock");
    assert!(
        lines
            .into_iter()
            .eq((0..10_000).map(|number| number.to_string()))
    );
    assert!(
        !site.cluster.log("sub").contains("WARN"),
        "{}",
        site.cluster.log("sub")
    );

    let status = site.wait_until("it answers", |_| true);
    assert!(status.moves >= before + 50 && status.restarts == 0 && status.relayed_bytes > 0);
    let measured = site.cluster.metric(
        "fog-2",
        "fogline_topic_latency_seconds_count{topic=\"trips/queens\"}",
    );
    assert!(measured >= Some(10_000.0));
    assert!(site.cluster.command("topics status").contains("pinned"));
}

#[test]
fn a_topic_outlives_its_broker_stopping_the_cloud_dying_and_its_broker_dying() {
    let mut site = Site::start(Cluster::new(), "", "", [DIRECT; 3]);
    site.move_to("fares", "fog-3");
    site.subscribe("fares", r#"fares {"fare":1}"#, "");
    let pass = |site: &mut Site, fare: u32| {
        let expected = format!("{{\"doubled\":{}}}", 2 * fare);
        wait_for("a message gets through", || {
            site.publish(&format!("fares {{\"fare\":0}} {{\"fare\":{fare}}}"));
            site.output().contains(&expected).then_some(())
        });
    };
    site.cluster.signal("fog-3", Signal::TERM);
    site.cluster.wait_for_success("fog-3");
    pass(&mut site, 2);
    site.wait_until("it has left", |status| status.brokers.len() == 2);
    site.cluster.restart("fog-3");
    site.wait_until("all are linked", |status| {
        status
            .brokers
            .iter()
            .filter(|broker| broker.direct.len() == 2)
            .count()
            == 3
    });
    site.move_to("fares", "fog-3");

    site.cluster.kill("cloud");
    pass(&mut site, 3);
    site.cluster.restart("cloud");
    site.wait_until("the table is back", |status| {
        status.topics[1].broker.as_deref() == Some("fog-3")
    });
    assert!(
        !site.cluster.log("sub").contains("WARN"),
        "{}",
        site.cluster.log("sub")
    );

    site.cluster.kill("fog-3");
    site.wait_until("it is placed again", |status| status.restarts > 0);
    pass(&mut site, 4);
    assert!(site.cluster.log("sub").contains("numbered anew") && !site.output().contains(":0}"));
}

#[test]
fn three_hundred_pyzmq_subscribers_hear_a_publisher_on_another_fog() {
    let site = Site::start(Cluster::new(), "", "", [DIRECT, "", ""]);
    site.move_to("trips/queens", "fog-3");
    if let Some(report) = site.run_pyzmq("--subscribers 300 --messages 5") {
        assert!(report.starts_with("1500 deliveries"), "{report}");
    }
}

#[test]
fn with_keys_only_their_holders_reach_topics() {
    let cluster = Cluster::new();
    assert_succeeds(
        &cluster.path(""),
        "init site --topics --fog fog-1,fog-2,fog-3",
    );
    let mut site = Site::start(cluster, "", "--keys site/NAME/keys", [DIRECT; 3]);
    site.wait_until("all are linked", |status| {
        status.brokers.iter().all(|broker| broker.direct.len() == 2)
    });
    site.client(
        "stranger",
        &format!("pub trips/queens forged --to {}", site.publish),
    );
    site.cluster.wait_for("the stranger is refused", || {
        site.cluster
            .log("stranger")
            .contains("--keys")
            .then_some(())
    });
    site.subscribe("trips/", "trips/queens knock", "--keys site/replay/keys");
    if let Some(report) = site.run_pyzmq(
        "--curve site/replay/keys/replay.key site/fog-1/keys/fog-1.pub site/fog-2/keys/fog-2.pub",
    ) {
        assert!(report.starts_with("20 deliveries"), "{report}");
    }
    assert!(!site.output().contains("forged"));
    fs::remove_file(site.cluster.path("site/fog-2/keys/accept/replay.pub")).unwrap();
    site.cluster.wait_for("the subscriber is cut off", || {
        site.cluster.log("sub").contains("lost").then_some(())
    });
}

#[test]
fn replayed_trips_feed_a_job_whose_results_go_to_a_topic() {
    let Some(shared) = shared::dir() else { return };
    let job = "CREATE TABLE trips (pickup_zone INT, total DOUBLE) WITH (preset = 'tlc');
        CREATE TABLE dear (pickup_zone INT, total DOUBLE) WITH (connector = 'topic', topic = 'alerts/dear');
        INSERT INTO dear SELECT pickup_zone, total FROM trips WHERE total > 100;";
    let mut site = Site::start(Cluster::new(), job, "", [""; 3]);
    let input = format!("trips={}/zones/", site.subscribe.replace("tcp", "topic"));
    site.cluster.edge("edge-1", &["fog-3"], &[input], "");
    site.subscribe("alerts/", r#"zones/0 {"pickup_zone":0,"total":101}"#, "");

    let trips = shared.join("data/yellow_2025-02_sample5k.parquet");
    let mut replay = fogline(
        &shared,
        &format!(
            "replay --to {} --topic zones/{{pickup_zone}} --publishers 20",
            site.publish
        ),
    );
    assert!(replay.arg(&trips).output().unwrap().status.success());
    let run = fogline(&site.cluster.path(""), "run job.sql --input")
        .arg(format!("trips={}", trips.display()))
        .output()
        .unwrap();
    let rows = String::from_utf8(run.stdout).unwrap();
    let object = |(zone, total)| format!("{{\"pickup_zone\":{zone},\"total\":{total}}}");
    let mut expected: Vec<String> = rows
        .lines()
        .skip(1)
        .filter_map(|row| row.split_once(','))
        .map(object)
        .collect();
    let mut lines = site.wait_for_lines(expected.len(), |line| !line.contains(":0,"));
    expected.sort();
    lines.sort();
    assert!(expected.len() > 20 && lines == expected, "{lines:?}");
    assert!(!site.cluster.path("out/dear.csv").exists());
}
