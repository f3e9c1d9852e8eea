//! No receiver holds up another query, and each gets its rows when it comes back.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use fogline_topics::Block;
use fogline_transport::topic::Subscriber;
use fogline_transport::{Pull, Security};
use rustix::process::Signal;

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::numbers::Numbers;

fn push_to(receiver: &str) -> String {
    format!(
        "CREATE TABLE work (n INT) WITH (connector = 'zeromq_push', url = '{receiver}');
         INSERT INTO work SELECT n FROM t;"
    )
}

/// Until all numbers below `count` have come. Gives how many messages that took.
fn collect(cluster: &Cluster, count: u32, mut receive: impl FnMut() -> Option<Bytes>) -> usize {
    let mut missing: BTreeSet<_> = (0..count)
        .map(|n| format!("{{\"n\":{n}}}").into_bytes())
        .collect();
    let mut messages = 0;
    cluster.wait_for("every row has come", || {
        while let Some(row) = receive() {
            missing.remove(&row[..]);
            messages += 1;
        }
        missing.is_empty().then_some(())
    });
    messages
}

fn pull(cluster: &Cluster, at: &str, count: u32) -> usize {
    let receiver = Pull::bind(at, &Security::default()).unwrap();
    collect(cluster, count, || receiver.recv_timeout(Duration::ZERO))
}

#[test]
fn an_absent_receiver_holds_up_no_query_and_gets_every_row_across_a_kill_of_the_cloud() {
    let receiver = endpoint(free_port());
    let mut fleet = Numbers::start(&push_to(&receiver), "");
    fleet.send(0..5000);
    fleet.wait_for_numbers("copy.csv", 0..5000);
    fleet.wait_for_checkpoint();
    let status = fleet.wait_for_status("the sink is stalled", |status| {
        status.stalled_sink.is_some()
    });
    assert_eq!(status.stalled_sink.unwrap(), receiver);
    assert!(fleet.command("status").contains("takes no rows of work"));

    fleet.write("more.sql", "INSERT INTO more SELECT n FROM t;");
    fleet.command("submit more.sql");
    fleet.kill("cloud");
    fleet.restart("cloud");
    fleet.send(5000..6000);
    fleet.wait_for_numbers("copy.csv", 0..6000);
    assert_eq!(pull(&fleet, &receiver, 6000), 6000);
    fleet.wait_for_status("the queue is empty", |status| {
        status.stalled_sink.is_none() && status.sinks[0].queued_bytes == 0
    });
}

#[test]
fn a_full_queue_has_said_so_and_pushes_back_and_loses_nothing() {
    let receiver = endpoint(free_port());
    let fleet = Numbers::start(&push_to(&receiver), "--sink-queue 300B");
    let mut sent = 0;
    while fleet.metric("cloud", "fogline_sink_queue_bytes") < Some(300.0) {
        fleet.send(sent..sent + 1);
        sent += 1;
        fleet.wait_for_numbers("copy.csv", 0..sent);
    }
    fleet.wait_for_log("cloud", "over half full", 1);
    assert!(
        fleet
            .command("status")
            .contains("The queue of work is full")
    );

    // Far more than the credit that is left, and in no order, so that it does not pack well.
    let mut numbers: Vec<_> = (sent..500_000)
        .map(|n| format!("{{\"n\":{n}}}\n"))
        .collect();
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    numbers
        .chunks(10_000)
        .for_each(|lines| fleet.send_text(&lines.concat()));
    fleet.wait_for("the edge has read all", || {
        fleet
            .metric("edge-1", "fogline_rows_total")
            .filter(|&rows| rows == 500_000.0)
    });
    fleet.wait_for("the fog is held back", || {
        fleet
            .metric("fog-1", "fogline_backlog_bytes")
            .filter(|&bytes| bytes > 200_000.0)
    });
    let status = fleet.wait_for_status("the cloud answers", |_| true);
    assert!(status.queries[0].rows < 500_000);
    assert_eq!(pull(&fleet, &receiver, 500_000), 500_000);
}

#[test]
fn the_rows_that_wait_follow_a_reset_to_its_new_receiver_or_a_cancel_to_the_dead_letters() {
    let [wrong, right] = [(); 2].map(|()| endpoint(free_port()));
    let fleet = Numbers::start(&push_to(&wrong), "");
    fleet.send(0..10);
    fleet.wait_for_numbers("copy.csv", 0..10);
    fleet.write("right.sql", &push_to(&right));
    fleet.command("submit right.sql --reset work");
    assert_eq!(pull(&fleet, &right, 10), 10);

    fleet.write("wrong.sql", &push_to(&wrong));
    fleet.command("submit wrong.sql --reset work");
    fleet.send(10..12);
    fleet.wait_for_numbers("copy.csv", 0..12);
    fleet.command("cancel work");
    fleet.wait_for_status("the queue has gone", |status| status.sinks.is_empty());
    let dead = fleet.read("out/_work.dead.csv");
    let rows: Vec<_> = dead
        .lines()
        .map(|line| line.rsplit(',').next().unwrap())
        .collect();
    assert_eq!(rows, ["row", r#""{""n"":10}""#, r#""{""n"":11}""#]);
    assert!(!fleet.path("cloud/sinks/work").exists());
}

#[test]
fn rows_for_a_topic_outlive_the_broker_that_they_were_sent_to_and_a_kill_of_the_cloud() {
    let job = "CREATE TABLE t (n INT); CREATE TABLE news (n INT) WITH (connector = 'topic');
               INSERT INTO news SELECT n FROM t;";
    let mut cluster = Cluster::new();
    cluster.cloud(&cluster.write("job.sql", job), "--link-timeout 1h");
    let join = |cluster: &mut Cluster, site: u32, rows: String| {
        let (fog, edge, port) = (
            format!("fog-{site}"),
            format!("edge-{site}"),
            endpoint(free_port()),
        );
        cluster.fog(&fog, &format!("--subscribe-listen {port}"));
        let patience = Duration::from_millis(20);
        let mut subscriber =
            Subscriber::new(&port, &Security::default(), "news".into(), patience).unwrap();
        cluster.wait_for("the fog has the subscription", || subscriber.recv());
        let input = cluster.write(&format!("{site}.csv"), &format!("n\n{rows}"));
        cluster.edge(&edge, &[&fog], &[format!("t={}", input.display())], "");
        cluster.wait_for_success(&edge);
        let mut block = Block::default();
        move || {
            if block.is_empty() {
                block = subscriber.recv()?.block;
            }
            block.pop_message()
        }
    };
    // The cloud keeps to the broker that it has used.
    let first = join(&mut cluster, 1, "0\n".into());
    collect(&cluster, 1, first);
    cluster.signal("fog-1", Signal::STOP);
    let second = join(
        &mut cluster,
        2,
        (0..100).map(|n| format!("{n}\n")).collect(),
    );
    cluster.kill("cloud");
    cluster.kill("fog-1");
    cluster.restart("cloud");
    collect(&cluster, 100, second);
}
