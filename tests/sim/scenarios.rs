//! One fault at a time, each with what must be seen while it lasts.

use std::time::Duration;

use fogline_base::units::ByteRate;
use fogline_protocol::frame::Reason;
use fogline_protocol::status::{Command, CommandError, EdgeState};
use fogline_scheduler::{Pin, Policy};
use fogline_store::MemoryDisk;

use crate::network::Node;
use crate::nodes::LINK_TIMEOUT;
use crate::workload::{JOB, Script};
use crate::world::World;

const A_WHILE: Duration = Duration::from_secs(10);

/// A cluster in mid-stream, with some windows written.
fn under_way(mut world: World) -> World {
    world.heal();
    world.run_until("a window is written", |world| world.rows("by_zone") > 0);
    world
}

fn state(world: &World, edge: usize) -> EdgeState {
    world.status().edges[edge].state
}

#[test]
fn moves_reset_no_link_and_replay_no_batch() {
    let mut world = under_way(World::new(1, 2, 3, 400));
    for turn in 0..200 {
        world
            .pin(turn % 2, [Pin::Cloud, Pin::Fog][turn / 2 % 2])
            .unwrap();
        world.run_for(Duration::from_millis(60));
    }
    assert!(
        world.edges.iter().all(|edge| !edge.exited),
        "the moves must fall in mid-stream"
    );
    world.finish();
    let status = world.status();
    assert!(status.moves.total() >= 200);
    assert_eq!(
        (
            status.counters.link_resets,
            status.counters.replayed_batches
        ),
        (0, 0)
    );
}

#[test]
fn a_fog_whose_budget_shrinks_is_adjusted_to_a_smaller_cut() {
    let mut world = World::new(2, 1, 1, 400);
    let settings = &mut world.cloud.config.settings;
    (settings.policy, settings.uplink_max, settings.uplink_min) =
        (Policy::Rcs, ByteRate(10.0), ByteRate(1.0));
    let mut world = under_way(world);
    // `rcs` never deepens a cut, and its first may be from too few rows to show what a partial saves.
    world.pin(0, Pin::Fog).unwrap();
    let runs_a_partial = |world: &World| {
        let cut = &world.status().fogs[0].cut;
        JOB.job
            .lanes()
            .iter()
            .any(|lane| lane.pane.is_some() && cut.contains(&lane.from))
    };
    world.run_until("a partial is replicated", runs_a_partial);
    world.pin(0, Pin::Auto).unwrap();
    let before = world.status();
    world.fogs[0].memory_bytes = 1;
    world.run_until("the cut is smaller", |world| {
        world.status().fogs[0].cut.len() < before.fogs[0].cut.len()
    });
    assert!(world.status().moves.adjust > before.moves.adjust);
    world.finish();
}

#[test]
fn an_uplink_that_swallows_bytes_is_noticed_and_redialled() {
    let mut world = under_way(World::new(3, 1, 1, 200));
    world.network.swallow(Node::Fog(0));
    world.finish();
    assert!(world.network.swallowed > 0);
    assert_eq!(
        world.fogs[0]
            .running
            .as_ref()
            .unwrap()
            .0
            .status(world.now)
            .counters
            .link_resets,
        1
    );
}

#[test]
fn a_full_spool_pushes_back_and_resumes_after_reconnecting() {
    let mut world = World::new(4, 1, 1, 200);
    world.edges[0].spool_limit = 2_000;
    let mut world = under_way(world);
    world.network.partitioned.insert(Node::Edge(0));
    world.run_for(A_WHILE);
    let held_at = world.edges[0].position();
    world.run_for(A_WHILE);
    assert!(world.edges[0].running.as_ref().unwrap().1.spool().is_full());
    assert_eq!(world.edges[0].position(), held_at);
    world.finish();
}

#[test]
fn a_full_disk_pushes_back_and_resumes_unaided() {
    let world = World::new(5, 1, 1, 600);
    world.edges[0].disk.set_capacity(30_000);
    let mut world = under_way(world);
    world.network.partitioned.insert(Node::Edge(0));
    world.run_until("the disk is full", |world| world.edges[0].pushed_back > 20);
    world.finish();
}

#[test]
fn an_edge_boots_and_spools_with_no_uplink() {
    let mut world = under_way(World::new(6, 1, 1, 100));
    world.cut_power(Node::Fog(0));
    world.cut_power(Node::Edge(0));
    world.boot(Node::Edge(0));
    assert!(world.edges[0].position() < 100);
    world.run_until("all input is spooled", |world| {
        world.edges[0].position() > 100
    });
    world.finish();
}

#[test]
fn an_edge_fails_over_from_a_fog_that_has_lost_the_cloud() {
    let mut world = under_way(World::new(7, 2, 1, 200));
    world.network.partitioned.insert(Node::Fog(0));
    world.run_until("the edge finishes through the other fog", |world| {
        world.edges[0].exited
    });
    world.finish();
}

#[test]
fn a_wiped_edge_has_its_new_rows_accepted_and_its_old_spool_refused() {
    let mut world = World::new(8, 1, 1, 200);
    (world.edges[0].until, world.edges[0].spool_limit) = (60, 1);
    world.heal();
    world.run_until("the spool is empty", |world| {
        world.edges[0].position() == 60 && world.is_drained(0)
    });
    let old_disk = world.edges[0].disk.clone();
    world.wipe(0);
    world.finish();
    assert_eq!(world.status().edges[0].incarnation, 2);

    world.edges[0].disk = old_disk;
    world.boot(Node::Edge(0));
    world.run_for(A_WHILE);
    assert_eq!(world.edges[0].refused, Some(Reason::Retired));
}

#[test]
fn a_second_edge_with_a_running_edges_name_is_refused() {
    let mut world = World::new(9, 2, 2, 300);
    world.cloud.config.expected_edges = 1;
    world.edges[1].name = world.edges[0].name.clone();
    [Node::Cloud, Node::Fog(0), Node::Fog(1), Node::Edge(0)]
        .into_iter()
        .for_each(|node| world.boot(node));
    world.run_until("the first has attached", |world| {
        !world.status().edges.is_empty()
    });
    world.boot(Node::Edge(1));
    // Each restart leaves the name unattached for a moment.
    while !world.edges[1].exited {
        world.run_for(LINK_TIMEOUT / 2);
        world.kill(Node::Edge(0));
        world.run_for(LINK_TIMEOUT / 4);
        world.boot(Node::Edge(0));
    }
    world.finish();
    assert_eq!(world.edges[1].refused, Some(Reason::NameInUse));
    assert_eq!(world.status().edges[0].incarnation, 1);
}

#[test]
fn a_second_fog_with_a_running_fogs_name_is_refused() {
    let mut world = World::new(10, 2, 2, 100);
    world.fogs[1].name = world.fogs[0].name.clone();
    world.heal();
    world.finish();
    let connected = world
        .fogs
        .iter()
        .filter(|host| host.running.as_ref().unwrap().0.status(world.now).connected);
    assert_eq!(connected.count(), 1);
    assert!(world.status().counters.refusals > 0);
    assert_eq!(world.status().counters.link_resets, 0);
}

/// Edge 1 is cut off, and edge 0 has finished.
fn one_edge_away(seed: u64, max_wait: Option<Duration>) -> World {
    let mut world = World::new(seed, 1, 2, 200);
    world.cloud.config.max_wait = max_wait;
    let mut world = under_way(world);
    world.network.partitioned.insert(Node::Edge(1));
    world.run_until("the other edge is done", |world| world.edges[0].exited);
    world
}

#[test]
fn a_disconnected_edge_is_not_idle_but_holds_windows_open_and_is_named() {
    let mut world = one_edge_away(11, None);
    let rows = world.rows("by_zone");
    world.run_for(A_WHILE * 10);
    assert_eq!((world.rows("by_zone"), world.rows("by_kind")), (rows, 0));
    assert_eq!(state(&world, 1), EdgeState::Disconnected);
    assert_eq!(world.status().queries[0].held_by.as_deref(), Some("edge-1"));
    world.finish();
}

#[test]
fn after_max_wait_windows_close_and_the_returning_rows_are_counted() {
    let mut world = one_edge_away(12, Some(A_WHILE * 6));
    assert_eq!(world.rows("by_kind"), 0);
    world.run_for(A_WHILE * 6);
    assert_eq!(state(&world, 1), EdgeState::Overdue);
    assert!(world.rows("by_kind") > 0);
    assert_eq!(world.status().queries[1].owed, ["edge-1"]);
    world.finish();
    let query = &world.status().queries[1];
    assert!(query.corrections > 0 && query.owed.is_empty());
}

#[test]
fn forgetting_an_edge_closes_its_windows_and_survives_a_restart() {
    let mut world = one_edge_away(13, None);
    let forget = |edge: &str| Command::Forget { edge: edge.into() };
    assert!(
        matches!(world.command(forget("egde-1")), Err(CommandError::Unknown(text)) if text.contains("edge-1"))
    );
    world.command(forget("edge-1")).unwrap();
    world.run_until("all is written", |world| world.status().done);
    assert!(world.rows("by_kind") > 0);
    world.cut_power(Node::Cloud);
    world.boot(Node::Cloud);
    assert_eq!(state(&world, 1), EdgeState::Forgotten);
}

#[test]
fn a_connected_edge_cannot_be_forgotten() {
    let mut world = under_way(World::new(14, 1, 1, 200));
    let refused = world.command(Command::Forget {
        edge: "edge-0".into(),
    });
    assert!(matches!(refused, Err(CommandError::Refused(_))));
}

#[test]
fn a_filter_on_the_fog_that_rejects_everything_still_lets_windows_close() {
    let mut world = World::new(15, 2, 2, 200);
    world.edges[1].script = Script::random(&mut world.rng, &[0], 200, 0..5);
    world.edges.iter_mut().for_each(|edge| edge.until = 150);
    let mut world = under_way(world);
    assert_eq!(
        world.status().fogs[1].cut.len(),
        JOB.job.replicable().full_cut().len()
    );
    world.run_until("every watermark is set", |world| {
        world
            .status()
            .queries
            .iter()
            .all(|query| query.watermark.is_some())
    });
    world.finish();
}

#[test]
fn a_stalled_disk_drops_no_link_and_loses_nothing() {
    let mut world = under_way(World::new(16, 1, 2, 1500));
    world.cloud.disk_stalled = true;
    world.run_until("the fog has a backlog", |world| {
        world.fogs[0]
            .running
            .as_ref()
            .unwrap()
            .0
            .status(world.now)
            .backlog_bytes
            > 1_000
    });
    world.run_for(A_WHILE);
    world.finish();
    assert_eq!(world.status().counters.link_resets, 0);
}

#[test]
fn one_stalled_fog_does_not_stop_the_others() {
    let mut world = World::new(17, 2, 2, 200);
    world.edges[0].fogs.truncate(1);
    let mut world = under_way(world);
    world.frozen.insert(Node::Fog(0));
    world.run_until("the other fog's edge is done", |world| {
        world.edges[1].exited
    });
    assert_eq!(state(&world, 0), EdgeState::Disconnected);
    world.finish();
}

#[test]
fn a_flapping_edge_does_not_reset_its_fogs_uplink() {
    let mut world = under_way(World::new(18, 1, 2, 200));
    while !world.edges[1].exited {
        world.kill(Node::Edge(0));
        world.boot(Node::Edge(0));
        world.run_for(LINK_TIMEOUT / 2);
    }
    world.finish();
    assert_eq!(world.status().counters.link_resets, 0);
}

#[test]
fn a_clock_that_jumps_from_1970_and_back_an_hour_drops_no_link() {
    let mut world = under_way(World::new(19, 1, 1, 200));
    for clock in [1_800_000_000_000_000, 1_800_000_000_000_000 - 3_600_000_000] {
        world.cloud.clock = clock;
        let has_heard =
            |world: &World| world.edges[0].cloud_time.unwrap().abs_diff(clock) < 60_000_000;
        world.run_until("the edge hears the time", has_heard);
    }
    assert_eq!(world.edges[0].running.as_ref().unwrap().0.link_resets(), 0);
    world.finish();
    assert_eq!(world.status().counters.link_resets, 0);
}

#[test]
fn an_idle_cluster_writes_nothing() {
    let mut world = World::new(20, 1, 1, 200);
    world.edges[0].until = 50;
    let mut world = under_way(world);
    world.run_for(A_WHILE);
    let changes = |world: &World| -> Vec<u64> {
        world
            .nodes()
            .into_iter()
            .flat_map(|node| world.disks(node))
            .map(|disk| MemoryDisk::changes(&disk))
            .collect()
    };
    let before = changes(&world);
    world.run_for(A_WHILE);
    assert_eq!(changes(&world), before);
}

#[test]
fn a_finished_edge_ends_its_input_on_a_cloud_that_never_saw_it() {
    let mut world = World::new(21, 1, 1, 20);
    world.finish();
    world.kill(Node::Cloud);
    (world.cloud.disk, world.edges[0].exited) = (MemoryDisk::new(), false);
    world.run_to_end();
    assert_eq!(state(&world, 0), EdgeState::Finished);
}

#[test]
fn an_edge_gets_away_from_a_dead_fog_however_quiet_its_link() {
    let mut world = World::new(1, 2, 1, 20);
    world.fogs[0].keepalive = Duration::from_secs(3_600);
    world.edges[0].until = 0;
    world.heal();
    world.run_for(10 * LINK_TIMEOUT);
    world.cut_power(Node::Fog(0));
    world.run_for(4 * LINK_TIMEOUT);
    assert_eq!(world.status().edges[0].fog.as_deref(), Some("fog-1"));
    world.finish();
}
