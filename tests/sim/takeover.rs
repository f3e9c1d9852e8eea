//! What the next cloud finds, and what becomes of the last.

use std::time::Duration;

use fogline_base::units::ByteRate;
use fogline_protocol::status::Command;
use fogline_scheduler::Policy;

use crate::network::Node;
use crate::nodes::LINK_TIMEOUT;
use crate::world::World;

fn restart(world: &mut World, time: Duration) {
    world.kill(Node::Cloud);
    world.heal();
    world.run_for(time);
}

fn under_way() -> World {
    let mut world = World::new(1, 2, 2, 20);
    world.edges.iter_mut().for_each(|edge| edge.until = 10);
    world.heal();
    world.run_for(Duration::from_secs(1));
    world
}

#[test]
fn cuts_and_commands_outlast_a_restart_unless_the_flags_are_edited() {
    let (mut world, second) = (under_way(), Duration::from_secs(1));
    // Between these bounds `rcs` neither makes a cut nor withdraws one.
    let (max, min) = (ByteRate(1e9), Some(ByteRate(0.0)));
    world.command(Command::Budget { max, min }).unwrap();
    world.command(Command::Policy(Policy::Rcs)).unwrap();
    world.run_for(second);
    let before = world.status();
    restart(&mut world, 2 * second);
    let after = world.status();
    assert_eq!(
        (after.policy, after.uplink_max, after.moves.total()),
        (Policy::Rcs, max.0, 0)
    );
    for (before, after) in before.fogs.iter().zip(&after.fogs) {
        assert!(!after.cut.is_empty() && after.cut == before.cut);
    }

    world.cloud.config.settings.policy = Policy::Cloud;
    restart(&mut world, 2 * second);
    assert!(
        world
            .status()
            .fogs
            .iter()
            .all(|fog| fog.connected && fog.cut.is_empty())
    );
    world.finish();
}

#[test]
fn fogs_turn_an_earlier_term_away_for_a_while() {
    let mut world = under_way();
    let attached = |world: &World| {
        world
            .fogs
            .iter()
            .filter(|host| host.running.as_ref().unwrap().0.status(world.now).connected)
            .count()
    };
    for (term, fogs) in [(5, 2), (4, 0)] {
        world.cloud.config.term = Some(term);
        restart(&mut world, 5 * LINK_TIMEOUT);
        assert_eq!(attached(&world), fogs, "term {term}");
    }
    world.finish();
}

#[test]
fn a_cut_outlasts_a_restart_though_its_fogs_first_link_ends_at_once() {
    let (mut world, second) = (under_way(), Duration::from_secs(1));
    let (max, min) = (ByteRate(1e9), Some(ByteRate(0.0)));
    world.command(Command::Budget { max, min }).unwrap();
    world.command(Command::Policy(Policy::Rcs)).unwrap();
    world.run_for(second);
    let cut = world.status().fogs[0].cut.clone();
    restart(&mut world, Duration::ZERO);
    world.run_until("the fog has dialled", |world| {
        world.status().fogs.first().is_some_and(|fog| fog.connected)
    });
    world.kill(Node::Fog(0));
    world.heal();
    world.run_for(3 * LINK_TIMEOUT);
    assert!(!cut.is_empty());
    assert_eq!(world.status().fogs[0].cut, cut);
    world.finish();
}
