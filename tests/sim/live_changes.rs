//! Queries come and go in mid-stream, and the others' answers stay exact.

use std::time::Duration;

use fogline_protocol::job_change::{JobChange, Submission};
use fogline_scheduler::Pin;
use fogline_store::Disk;

use crate::network::Node;
use crate::nodes::LINK_TIMEOUT;
use crate::workload::sorted_lines;
use crate::world::World;

/// The windows of `metered`, from operators of its own.
const TWIN: &str = "INSERT INTO twin
    SELECT window_start, count(*) AS readings, sum(amount) AS total
    FROM TUMBLE(meters, ts, INTERVAL '30' SECOND) WHERE amount >= 0 GROUP BY window_start";

fn submit() -> JobChange {
    JobChange::Submit(Submission {
        sql: TWIN.into(),
        ..Submission::default()
    })
}

fn cancel() -> JobChange {
    JobChange::Cancel {
        query: "twin".into(),
    }
}

fn settle(world: &mut World) {
    world.run_until("the cloud is not saving", |world| {
        world.cloud.running.as_ref().unwrap().cloud.can_change_job()
    });
}

fn has_twin(world: &World) -> bool {
    let queries = world.status().queries;
    queries.iter().any(|query| query.name == "twin")
}

fn under_way(seed: u64) -> World {
    let mut world = World::new(seed, 2, 2, 300);
    world.edges.iter_mut().for_each(|edge| edge.until = 250);
    world.heal();
    world.run_until("a window is written", |world| world.rows("by_zone") > 0);
    world
}

#[test]
fn a_query_that_comes_and_goes_writes_only_whole_windows() {
    let mut changes_lost = 0;
    for seed in 0..20 {
        let mut world = under_way(seed);
        for _ in 0..6 {
            let had_twin = has_twin(&world);
            world.change_job(&if had_twin { cancel() } else { submit() });
            if world.rng.u8(..3) == 0 {
                let delay = Duration::from_millis(world.rng.u64(..80));
                world.run_for(delay);
                world.cut_power(Node::Cloud);
                world.heal();
                changes_lost += u64::from(has_twin(&world) == had_twin);
            }
            let pause = Duration::from_millis(world.rng.u64(..1500));
            world.run_for(pause);
            settle(&mut world);
        }
        if !has_twin(&world) {
            world.change_job(&submit());
        }
        world.finish();

        let twin = sorted_lines(&world.cloud.out.read("twin.csv", 0, 1 << 20).unwrap());
        let metered = &world.answer()["metered"];
        assert!(2 < twin.len() && twin.len() < metered.len(), "seed {seed}");
        assert!(metered.ends_with(&twin), "seed {seed}: {twin:?}");
    }
    assert!(changes_lost > 0, "no crash came ahead of its checkpoint");
}

#[test]
fn a_change_keeps_pins_and_counters_and_resets_no_link() {
    let mut world = under_way(1);
    world.pin(0, Pin::Cloud).unwrap();
    let before = world.status();
    world.change_job(&submit());
    settle(&mut world);
    world.run_until("the fogs are back", |world| {
        world.status().fogs.iter().all(|fog| fog.connected)
    });
    world.change_job(&submit());
    let after = world.status();
    assert_eq!(after.counters.link_resets, before.counters.link_resets);
    assert_eq!(after.fogs[0].pin, Pin::Cloud);
    assert!(after.fogs[0].uplink_bytes > before.fogs[0].uplink_bytes);
    assert!(after.queries[0].rows >= before.queries[0].rows);
    world.finish();
}

#[test]
fn a_change_that_the_disk_holds_up_cuts_no_link_and_takes_effect_once_it_is_saved() {
    let mut world = under_way(2);
    let resets = world.status().counters.link_resets;
    world.change_job(&submit());
    world.cloud.disk_stalled = true;
    world.run_for(LINK_TIMEOUT * 10);
    let status = world.status();
    assert!(status.fogs.iter().all(|fog| fog.connected) && !has_twin(&world));
    assert_eq!(status.counters.link_resets, resets);

    world.cloud.disk_stalled = false;
    settle(&mut world);
    assert!(has_twin(&world));
    world.finish();
}
