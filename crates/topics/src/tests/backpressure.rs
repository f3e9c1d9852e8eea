//! Publishers that send as fast as they are let.

use super::world::World;
use super::{assert_complete, topic};
use crate::broker::{Limits, MAX_STATE_BYTES};

const FLOOD: f64 = 500.0;

/// Returns the most that each broker has held.
fn run(world: &mut World, seconds: u32) -> Vec<usize> {
    let mut most = vec![0; world.fogs.len()];
    for _ in 0..10 * seconds {
        world.run(0.1);
        for (most, fog) in most.iter_mut().zip(&world.fogs) {
            *most = fog.broker.memory_bytes().max(*most);
        }
    }
    most
}

fn published(world: &World) -> u64 {
    world.publishers.values().map(|(_, count)| count).sum()
}

#[test]
fn a_slow_topic_holds_back_its_own_publishers_on_every_fog_through_moves_and_losses() {
    for seed in 0..4 {
        let topics = topic("slow", 1, "work = '40ms'") + &topic("quick", 1, "");
        let mut world = World::new(seed, &topics, &[seed & 1 == 0, seed & 2 == 0, false]);
        world.subscribe(2, "");
        world.run(2.0);
        (world.padding, world.loss) = (50_000, 2);
        (0..3).for_each(|fog| world.set_rate(fog, "slow", FLOOD));
        world.set_rate(0, "quick", 10.0);
        for round in 0..6 {
            world.pin("slow", Some(round % 3));
            let most = run(&mut world, 4);
            assert!(most.iter().all(|&bytes| bytes < 12_000_000), "{most:?}");
        }
        let counts = [(0, "quick"), (0, "slow"), (1, "slow"), (2, "slow")];
        let counts = counts.map(|key| world.publishers[&key].1);
        assert!(
            counts.iter().all(|&count| count > 80),
            "seed {seed}: {counts:?}"
        );
        assert!(
            world.moves() >= 5 && published(&world) < 1_200,
            "seed {seed}"
        );
        assert_complete(&mut world, 2, seed);
    }
}

#[test]
fn a_slow_path_to_a_subscriber_holds_back_the_publisher_wherever_it_is() {
    for (name, from) in [("listed", 0), ("listed", 1), ("unlisted", 0)] {
        let mut world = World::new(1, &topic("listed", 1, ""), &[false; 3]);
        world.subscribe(2, "");
        world.run(1.0);
        world.pin("listed", Some(0));
        world.run(1.0);
        (world.padding, world.fogs[0].relay_rate) = (100_000, 2e6);
        world.set_rate(from, name, FLOOD);
        let most = run(&mut world, 20);
        assert!(
            (3_500_000..11_000_000).contains(&most[0]),
            "{name}: {most:?}"
        );
        assert!((350..550).contains(&published(&world)), "{name}");
        assert_complete(&mut world, 2, 1);
    }
}

#[test]
fn a_subscribers_fog_that_has_died_holds_nobody_back_for_long() {
    let mut world = World::new(1, &topic("a", 1, ""), &[false; 2]);
    (0..2).for_each(|fog| world.subscribe(fog, ""));
    world.run(1.0);
    world.pin("a", Some(0));
    world.run(1.0);
    (world.padding, world.fogs[1].is_up) = (20_000, false);
    world.set_rate(0, "a", FLOOD);
    let most = run(&mut world, 10);
    assert!(
        most[0] < 17_000_000 && published(&world) > 2_000,
        "{most:?}"
    );
    assert!(world.fogs[0].broker.status().counters.dropped_in_transit > 1_000);
    assert_complete(&mut world, 0, 1);
}

#[test]
fn many_slow_topics_share_one_bound() {
    let names = Vec::from_iter((0..30).map(|number| &*format!("t{number}").leak()));
    let topics = names.iter().map(|name| topic(name, 1, "work = '10ms'"));
    let mut world = World::new(1, &topics.collect::<String>(), &[true; 2]);
    let (queues, transit) = (2_000_000, 2_000_000);
    world.fogs[0].broker.limits = Limits { queues, transit };
    world.subscribe(0, "");
    world.run(1.0);
    names.iter().for_each(|name| world.pin(name, Some(0)));
    world.run(1.0);
    world.padding = 10_000;
    for (index, name) in names.iter().enumerate() {
        world.set_rate(index % 2, name, FLOOD);
    }
    let most = run(&mut world, 10);
    assert!((queues..3 * queues).contains(&most[0]), "{most:?}");
    assert_complete(&mut world, 0, 1);
}

#[test]
fn the_largest_state_moves_once_with_a_full_queue() {
    let mut world = World::new(1, &topic("a", 1, "work = '10ms'"), &[true; 2]);
    world.subscribe(1, "");
    world.run(1.0);
    world.pin("a", Some(0));
    world.run(1.0);
    world.padding = 50_000;
    world.set_rate(0, "a", FLOOD);
    assert!(run(&mut world, 1)[0] > 4_000_000);
    world.fogs[0].state = vec![7; MAX_STATE_BYTES].into();
    world.pin("a", Some(1));
    world.run(3.0);
    assert!(world.fogs[1].state == world.fogs[0].state && !world.topics()[0].moving);
    assert_complete(&mut world, 1, 1);
    assert_eq!(world.fogs[0].broker.memory_bytes(), 0);
}
