//! When windows close without an edge, and what wrong clocks and damage do to the results.

use std::time::Duration;

use fogline_protocol::job_change::{JobChange, Submission};
use fogline_protocol::status::QuerySummary;
use fogline_scheduler::Pin;
use fogline_store::Disk;

use crate::network::Node;
use crate::workload::{START, Script};
use crate::world::World;

const MAX_WAIT: Duration = Duration::from_secs(30);
const MINUTE: i64 = 60_000_000;
const HOUR: i64 = 60 * MINUTE;

/// Each edge has a batch of both tables at each of its `times`, in minutes from the start.
fn world_of(edges: &[&[i64]]) -> World {
    let mut world = World::new(1, 1, edges.len(), 0);
    world.cloud.config.max_wait = Some(MAX_WAIT);
    for (edge, times) in world.edges.iter_mut().zip(edges) {
        let times = times.iter().map(|minute| START + minute * MINUTE);
        (edge.script, edge.until) = (Script::at(&mut world.rng, times), 0);
    }
    world.heal();
    world.run_for(Duration::from_secs(1));
    world
}

/// Lets an edge read up to its `count`-th time.
fn read(world: &mut World, edge: usize, count: usize) {
    world.edges[edge].until = 2 * count;
    world.run_until("it has read", |world| {
        world.edges[edge].position() == 2 * count
    });
}

fn by_zone(world: &World) -> QuerySummary {
    world.status().queries.swap_remove(0)
}

#[test]
fn a_stuck_edge_on_the_same_fog_delays_the_others_by_the_longest_wait_and_no_more() {
    for pin in [Pin::Cloud, Pin::Fog] {
        let mut world = world_of(&[&[0, 1, 2], &[0, 0, 0]]);
        world.pin(0, pin).unwrap();
        read(&mut world, 1, 1);
        read(&mut world, 0, 3);
        let passed = world.now;
        world.run_until("a window is written", |world| world.rows("by_zone") > 0);
        let waited = world.now - passed;
        assert!(
            MAX_WAIT <= waited && waited < MAX_WAIT + Duration::from_secs(7),
            "{waited:?}"
        );
        let query = by_zone(&world);
        assert_eq!(query.owed, ["edge-1"]);
        assert!(query.complete_through < Some(START) && query.watermark > Some(START));

        // Its own watermark does not move, so only the cloud knows that these rows are late.
        world.run_for(Duration::from_secs(2));
        let (before, sent) = (by_zone(&world).corrections, world.now);
        read(&mut world, 1, 3);
        world.run_until("a window is corrected", |world| {
            by_zone(world).corrections > before
        });
        assert!(world.now - sent < Duration::from_secs(3));
        world.finish();
    }
}

#[test]
fn an_edge_with_a_fast_clock_closes_no_window_that_has_yet_to_end() {
    let mut world = world_of(&[&[120, 121, 122], &[0, 1, 2]]);
    world.cloud.clock = START - world.now.as_micros() as i64;
    read(&mut world, 0, 3);
    read(&mut world, 1, 1);
    world.run_for(2 * MAX_WAIT);
    let watermark = by_zone(&world).watermark.unwrap();
    assert!(
        START < watermark && watermark < START + MINUTE,
        "{watermark}"
    );

    // Nor does a new query wait for the fast clock's time.
    let sql = "INSERT INTO extra SELECT count(*) FROM TUMBLE(meters, ts, INTERVAL '5' SECOND) GROUP BY window_end";
    world.run_until("the cloud is not saving", |world| {
        world.cloud.running.as_ref().unwrap().cloud.can_change_job()
    });
    let change = JobChange::Submit(Submission {
        sql: sql.into(),
        ..Submission::default()
    });
    world
        .cloud
        .running
        .as_mut()
        .unwrap()
        .change_job(world.now, &change);
    world.finish();
    let extra = world.cloud.out.read("extra.csv", 0, 999).unwrap();
    assert!(String::from_utf8(extra).unwrap().lines().count() > 1);
}

#[test]
fn windows_open_again_when_the_only_edge_takes_back_a_wrong_time() {
    let mut world = world_of(&[&[0, 120, 1, 2, 3]]);
    world.cloud.clock = START - world.now.as_micros() as i64;
    read(&mut world, 0, 2);
    world.run_until("it has run ahead", |world| {
        by_zone(world).watermark > Some(START + HOUR)
    });
    read(&mut world, 0, 3);
    world.run_until("it has fallen back", |world| {
        by_zone(world).watermark < Some(START + HOUR)
    });
    world.run_for(Duration::from_secs(2));
    let late = by_zone(&world).late_rows;
    world.cut_power(Node::Cloud);
    world.finish();
    assert_eq!(by_zone(&world).late_rows, late);
}

#[test]
fn a_damaged_segment_costs_the_corrections_that_need_it_and_nothing_else() {
    let mut world = world_of(&[&[0, 100, 200, 0, 300]]);
    world.cloud.config.retention.snapshot_bytes = 1;
    world.kill(Node::Cloud);
    world.heal();
    read(&mut world, 0, 3);
    world.run_until("windows are written", |world| {
        by_zone(world).watermark > Some(START + 3 * HOUR)
    });
    world.run_for(Duration::from_secs(1));
    let before = world.answer()["by_zone"].clone();
    for name in world
        .cloud
        .journal
        .list()
        .unwrap()
        .iter()
        .filter(|name| name.ends_with(".rows"))
    {
        world.cloud.journal.write(name, 40, b"damage").unwrap();
    }
    world.edges[0].until = usize::MAX;
    world.run_to_end();
    let after = &world.answer()["by_zone"];
    assert!(after.len() > before.len() && before.iter().all(|line| after.contains(line)));
    assert!(by_zone(&world).late_rows > 0);
}

#[test]
fn the_last_windows_of_an_edge_that_has_ended_wait_no_longer_than_others() {
    for is_other_connected in [true, false] {
        let mut world = world_of(&[&[5], &[0, 6]]);
        // As of a file that is too short for its time to be trusted.
        for record in &mut world.edges[0].script.0[..2] {
            record.stamp.newest_row =
                Some(std::mem::replace(&mut record.watermarks[0].1, i64::MIN));
            record.watermarks[1].1 = i64::MIN;
        }
        read(&mut world, 1, 1);
        if !is_other_connected {
            world.kill(Node::Edge(1));
        }
        world.edges[0].until = usize::MAX;
        world.run_for(MAX_WAIT + Duration::from_secs(3));
        let has_last = |line: &String| line.starts_with("2023-11-14 22:18");
        assert!(world.answer()["by_zone"].iter().any(has_last));
        world.finish();
    }
}
