//! Batches that grow past what a message or an operator holds, under both ends of the range of cuts.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use fogline_operators::Batch;
use fogline_protocol::columns;
use fogline_protocol::job_change::{JobChange, Submission};
use fogline_protocol::message::Record;
use fogline_scheduler::Policy;
use fogline_store::Disk;

use crate::cpu;
use crate::network::Node;
use crate::workload::{JOB, Script, sorted_lines};
use crate::world::World;

/// The `hour`-th batch of `meters`, whose rows differ in their amounts. It closes its own windows.
fn record(hour: i64, rows: usize, kind: &str) -> Record {
    const HOUR: i64 = 3_600_000_000;
    let columns: Vec<ArrayRef> = vec![
        Arc::new(TimestampMicrosecondArray::from(vec![hour * HOUR; rows])),
        Arc::new(Int64Array::from(vec![1; rows])),
        Arc::new(Int64Array::from_iter_values(-(rows as i64)..0)),
        Arc::new(StringArray::new_repeated(kind, rows)),
    ];
    let table = JOB.job.tables()[1].key;
    Record {
        table,
        rows: rows as u32,
        columns: columns::encode(&Batch::new(columns, rows)).into(),
        watermarks: vec![(table, (hour + 1) * HOUR)],
        stamp: Default::default(),
    }
}

/// A running cluster whose job also has `query`, and whose edge holds `large` between small batches.
fn world_with(query: &str, policy: Policy, large: Record) -> World {
    // So that time slices end while the batch is going through.
    cpu::set_cost(Duration::from_millis(10));
    let mut world = World::new(1, 1, 1, 0);
    world.cloud.config.settings.policy = policy;
    let end = world.edges[0].script.0.remove(0);
    world.edges[0].script = Script(vec![record(1, 3, "a"), large, record(3, 5, "a"), end]);
    world.boot(Node::Cloud);
    let change = JobChange::Submit(Submission {
        sql: format!("INSERT INTO extra {query}"),
        ..Submission::default()
    });
    let running = world.cloud.running.as_mut().unwrap();
    running.change_job(world.now, &change);
    world.boot(Node::Fog(0));
    world.run_until("the fog has its cut", |world| {
        let mut fogs = world.status().fogs.into_iter();
        fogs.any(|fog| fog.cut.is_empty() == (policy == Policy::Cloud))
    });
    world
}

fn extra(world: &mut World) -> Vec<String> {
    let size = world.cloud.out.size("extra.csv").unwrap().unwrap();
    sorted_lines(&world.cloud.out.read("extra.csv", 0, size as usize).unwrap())
}

/// Its partial keeps 80 KB for each row of [`wide_keys`].
fn by_wide_keys() -> String {
    format!(
        "SELECT count(*) AS keys, sum(n) AS n FROM (
             SELECT window_start, count(*) AS n FROM TUMBLE(meters, ts, INTERVAL 1 MINUTE)
             GROUP BY window_start, amount, {}) GROUP BY window_start",
        vec!["kind"; 20].join(" || ")
    )
}

fn wide_keys() -> Record {
    record(2, 900, &"x".repeat(4000))
}

const EACH_ROW_ONCE: [&str; 4] = ["3,3", "5,5", "900,900", "keys,n"];

#[test]
fn a_partial_that_one_batch_grows_past_a_message_counts_each_row_once() {
    for policy in [Policy::Cloud, Policy::Fog] {
        let mut world = world_with(&by_wide_keys(), policy, wide_keys());
        world.finish();
        assert_eq!(extra(&mut world), EACH_ROW_ONCE, "{policy:?}");
        assert_eq!(world.status().counters.replayed_batches, 0, "{policy:?}");
    }
}

#[test]
fn a_batch_that_was_flushed_in_parts_is_not_counted_again_when_it_is_replayed() {
    // It closes no pane, so only the partial that overflows has flushed it when the cloud dies.
    let large = Record {
        watermarks: record(1, 0, "").watermarks,
        ..wide_keys()
    };
    let mut world = world_with(&by_wide_keys(), Policy::Cloud, large);
    world.edges[0].until = 2;
    world.boot(Node::Edge(0));
    world.run_until("the merge has some of the batch", |world| {
        let mut totals = world.status().operator_totals.into_iter();
        totals.any(|op| op.kind == "merge" && op.rows_in > 100)
    });
    world.run_for(Duration::from_secs(1));
    world.kill(Node::Cloud);
    world.finish();
    assert!(world.status().counters.replayed_batches > 0);
    assert_eq!(extra(&mut world), EACH_ROW_ONCE);
}

#[test]
fn an_operator_that_cannot_take_a_row_stops_its_own_query_and_no_other() {
    let calls: Vec<_> = (0..520)
        .map(|n| format!("arg_max(kind, {n}) AS a{n}"))
        .collect();
    let query = format!(
        "SELECT {} FROM TUMBLE(meters, ts, INTERVAL 1 MINUTE) GROUP BY window_start",
        calls.join(", ")
    );
    for policy in [Policy::Cloud, Policy::Fog] {
        let mut world = world_with(&query, policy, record(2, 1, &"x".repeat(4 << 20)));
        world.finish();
        let queries = world.status().queries.into_iter();
        let stopped: Vec<_> = queries
            .filter_map(|query| Some((query.name, query.stopped?.contains("2 GB"))))
            .collect();
        assert_eq!(stopped, [("extra".to_owned(), true)], "{policy:?}");
    }
}

#[test]
fn a_backlog_that_arrives_at_once_closes_its_windows_on_the_way() {
    const HOURS: i64 = 24;
    let query = "SELECT amount, kind FROM TUMBLE(meters, ts, INTERVAL 1 HOUR) GROUP BY window_start, amount, kind";
    // Each takes 4.4 MB, and very little on the wire.
    let hour = |hour| record(hour, 1100, &"x".repeat(4000));
    let mut world = world_with(query, Policy::Cloud, hour(0));
    cpu::set_cost(Duration::ZERO);
    let edge = &mut world.edges[0];
    edge.script.0.splice(..3, (0..HOURS).map(hour));
    edge.until = 0;
    world.boot(Node::Edge(0));
    world.run_until("the edge joins", |world| !world.status().edges.is_empty());
    world.frozen.insert(Node::Cloud);
    world.edges[0].until = HOURS as usize;
    world.run_until("all is spooled", |world| {
        world.edges[0].position() == HOURS as usize
    });
    world.heal();

    let peak = Cell::new(0);
    world.run_until("every window is closed", |world| {
        let status = world.status();
        peak.set(peak.get().max(status.state_bytes));
        peak.get() > 4_000_000 && status.state_bytes < 4_000_000
    });
    assert!(peak.get() < 15_000_000, "{} bytes", peak.get());
}
