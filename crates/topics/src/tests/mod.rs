//! Brokers and the cloud together, through moves, losses and crashes.

mod backpressure;
mod fog;
mod headroom;
mod scale;
mod world;

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::time::Duration;

use self::fog::Fog;
use self::world::{STEP, World};

fn topic(name: &str, rate: u32, more: &str) -> String {
    format!("[[topic]]\nname = '{name}'\nrate = {rate}\np90 = '250ms'\n{more}\n")
}

/// Stops the publishers, and checks that a fog got each one's messages once, in order and numbered in turn.
fn assert_complete(world: &mut World, fog: usize, seed: u64) {
    world
        .publishers
        .values_mut()
        .for_each(|(rate, _)| *rate = 0.0);
    // After many moves on a lossy network, the backlog takes a while.
    let published: u64 = world.publishers.values().map(|(_, count)| count).sum();
    for _ in 0..30 {
        let received = world.fogs[fog].received.iter();
        if received.map(|its| its.block.count()).sum::<u64>() < published {
            world.run(1.0);
        }
    }
    world.run(2.0);
    let (mut counts, mut numbers) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
    for delivery in &world.fogs[fog].received {
        let number = numbers.entry(delivery.stream).or_default();
        assert_eq!(
            std::mem::replace(number, *number + delivery.block.count()),
            delivery.first,
            "seed {seed}"
        );
        for message in delivery.block.messages() {
            let mut words = str::from_utf8(message).unwrap().split(' ');
            let (origin, count) = (words.next().unwrap(), words.next().unwrap());
            let due = counts
                .entry((
                    origin.parse::<usize>().unwrap(),
                    str::from_utf8(&delivery.topic).unwrap(),
                ))
                .or_default();
            assert_eq!(count, due.to_string(), "seed {seed}");
            *due += 1;
        }
    }
    assert_eq!(
        counts,
        world
            .publishers
            .iter()
            .map(|(&key, &(_, count))| (key, count))
            .collect(),
        "seed {seed}"
    );
}

#[test]
fn moves_on_a_lossy_uneven_network_leave_no_gap_duplicate_or_reordering() {
    for seed in 0..16 {
        let direct = [seed & 1 == 0, seed & 2 == 0, seed & 4 == 0];
        let mut world = World::new(
            seed,
            &(topic("plain", 1, "") + &topic("worked", 1, "work = '4ms'")),
            &direct,
        );
        for fog in 0..3 {
            world.fogs[fog].delay = STEP * world.rng.u32(1..30);
            world.subscribe(fog, "");
        }
        world.run(2.0);
        for (fog, topic) in
            (0..3).flat_map(|fog| ["plain", "worked", "unlisted"].map(|topic| (fog, topic)))
        {
            world.set_rate(fog, topic, 60.0);
        }
        world.loss = 10;
        for _ in 0..120 {
            let (topic, fog, pause) = (
                ["plain", "worked"][world.rng.usize(..2)],
                world.rng.usize(..3),
                world.rng.f64() / 4.0,
            );
            world.pin(topic, Some(fog));
            world.run(pause);
        }
        assert!(
            world.moves() > 15 && world.lost > 0,
            "seed {seed}: {} moves",
            world.moves()
        );
        (0..3).for_each(|fog| assert_complete(&mut world, fog, seed));
    }
}

#[test]
fn direct_brokers_serve_while_the_cloud_is_down_and_it_resumes_their_table() {
    for seed in 0..10 {
        let mut world = World::new(seed, &topic("a", 50, "work = '2ms'"), &[true, false, true]);
        world.subscribe(2, "a");
        world.run(2.0);
        world.set_rate(1, "a", 50.0);
        world.pin("a", Some(2));
        world.run(1.0);
        // The cloud goes while this move is under way.
        world.pin("a", Some(0));
        world.run(0.002);
        world.controller = None;
        let before = world.fogs[2].received.len();
        world.run(20.0);
        assert!(world.fogs[2].received.len() > before + 800, "seed {seed}");
        // With its data directory, and without.
        world.snapshot.take_if(|_| seed % 2 == 0);
        world.start_cloud();
        world.run(3.0);
        assert_eq!(world.home(0), 0, "seed {seed}");
        world.pin("a", Some(1));
        world.run(1.0);
        assert_complete(&mut world, 2, seed);
    }
}

#[test]
fn homes_and_pins_outlive_a_power_cut_whichever_fog_comes_back_first() {
    let topics = ["a", "b", "c"].map(|name| topic(name, 1, "")).concat();
    let mut world = World::new(1, &topics, &[false; 3]);
    world.run(1.0);
    for (name, fog) in [("a", 2), ("b", 1), ("c", 0)] {
        world.pin(name, Some(fog));
    }
    world.run(1.0);
    ["b", "c"]
        .into_iter()
        .for_each(|name| world.pin(name, None));
    world.run(0.1);

    world.fogs.iter_mut().for_each(|fog| fog.is_up = false);
    world.start_cloud();
    world.run(30.0);
    for index in [1, 2, 0] {
        world.fogs[index] = Fog::new(index, false, &mut world.rng);
        world.run(1.0);
    }
    assert_eq!([0, 1, 2].map(|topic| world.home(topic)), [2, 1, 0]);
    let pins: Vec<bool> = world.topics().iter().map(|topic| topic.pinned).collect();
    assert_eq!((pins, world.moves()), (vec![true, false, false], 0));
    world.subscribe(0, "");
    world.run(1.0);
    world.set_rate(1, "a", 50.0);
    world.run(1.0);
    assert_complete(&mut world, 0, 1);
}

#[test]
fn a_topic_that_ran_on_keeps_its_numbers_although_a_new_fog_reaches_the_cloud_first() {
    let mut world = World::new(1, &topic("a", 50, ""), &[false; 2]);
    world.subscribe(0, "a");
    world.run(1.0);
    world.pin("a", Some(0));
    world.set_rate(0, "a", 50.0);
    world.run(1.0);

    world.fogs.iter_mut().for_each(|fog| fog.is_up = false);
    world.set_rate(0, "a", 0.0);
    world.start_cloud();
    world.run(70.0);
    world.fogs[1] = Fog::new(1, false, &mut world.rng);
    world.run(1.0);
    world.fogs[0].is_up = true;
    world.set_rate(0, "a", 50.0);
    world.run(3.0);
    let received = &world.fogs[0].received;
    assert!(received.iter().all(|its| its.stream == received[0].stream));
    assert_complete(&mut world, 0, 1);
}

#[test]
fn a_slow_uplink_holds_relayed_traffic_back_evenly_and_loses_none() {
    let mut world = World::new(1, &topic("a", 400, ""), &[false; 3]);
    (1..3).for_each(|fog| world.subscribe(fog, "a"));
    world.run(1.0);
    world.pin("a", Some(0));
    world.run(1.0);
    world.fogs[0].relay_rate = 8_000.0;
    world.set_rate(0, "a", 400.0);
    world.run(40.0);
    let (given, carried) = world.fogs[0].relayed;
    assert!(given < carried as u64 + 150_000);
    let [one, other] = [1, 2].map(|fog| world.fogs[fog].received.len());
    assert!(
        one < 8_000 && one.abs_diff(other) < one / 10,
        "{one}, {other}"
    );
    world.fogs[0].relay_rate = 1e9;
    world.run(20.0);
    (1..3).for_each(|fog| assert_complete(&mut world, fog, 1));
}

#[test]
fn a_silent_brokers_topic_is_placed_again_and_the_broker_can_come_back() {
    let mut world = World::new(1, &topic("a", 50, ""), &[false; 3]);
    world.run(1.0);
    let lost = world.home(0);
    let other = (lost + 1) % 3;
    world.subscribe(other, "a");
    world.subscribe(lost, "a");
    world.set_rate(other, "a", 50.0);
    world.run(1.0);
    world.fogs[lost].is_up = false;
    world.run(6.0);
    assert_ne!(world.home(0), lost);
    world.fogs[lost].is_up = true;
    world.run(3.0);
    let last = world.fogs[other].received.last().unwrap().stream;
    assert_ne!(world.fogs[other].received[0].stream, last);
    assert_eq!(world.fogs[lost].received.last().unwrap().stream, last);
}

fn assert_met(world: &World, seed: u64) {
    for topic in world.topics() {
        assert!(
            topic
                .p90_seconds
                .is_some_and(|p90| p90 <= topic.target_seconds),
            "seed {seed}: {topic:?}"
        );
    }
}

#[test]
fn a_surge_causes_a_move_and_a_lull_consolidates() {
    for seed in 0..5 {
        let topics = ["a", "b", "c"]
            .map(|name| topic(name, 22, "work = '10ms'"))
            .concat();
        let mut world = World::new(seed, &topics, &[true, true]);
        world.subscribe(1, "");
        world.run(1.0);
        ["a", "b", "c"]
            .into_iter()
            .for_each(|name| world.set_rate(0, name, 22.0));
        world.run(20.0);
        assert_eq!(world.moves(), 0, "seed {seed}");
        world.set_rate(0, "a", 66.0);
        world.run(20.0);
        assert!(
            (1..=2).contains(&world.moves()),
            "seed {seed}: {} moves",
            world.moves()
        );
        assert_met(&world, seed);
        world.set_rate(0, "a", 10.0);
        world.run(40.0);
        assert_eq!(
            [world.home(1), world.home(2)],
            [world.home(0); 2],
            "seed {seed}"
        );
        assert_complete(&mut world, 1, seed);
    }
}

#[test]
fn a_miss_that_the_model_cannot_explain_is_still_mended() {
    for seed in 0..5 {
        let mut world = World::new(seed, &topic("a", 30, "work = '10ms'"), &[true, true]);
        world.run(1.0);
        let slow = world.home(0);
        world.fogs[slow].speed = 0.28;
        world.set_rate(0, "a", 30.0);
        world.run(40.0);
        assert_eq!((world.moves(), world.home(0)), (1, 1 - slow), "seed {seed}");
        assert_met(&world, seed);
    }
}

#[test]
fn the_relay_counts_in_latency_although_no_clocks_agree() {
    let mut world = World::new(1, &topic("a", 50, ""), &[false, false]);
    world
        .fogs
        .iter_mut()
        .for_each(|fog| fog.delay = Duration::from_millis(20));
    world.subscribe(0, "a");
    world.run(1.0);
    world.pin("a", Some(1));
    world.set_rate(0, "a", 50.0);
    world.run(15.0);
    // Up to the cloud and down, there and back.
    let topic = &world.topics()[0];
    for seconds in [topic.p90_seconds, topic.predicted_seconds] {
        assert!((0.072..0.092).contains(&seconds.unwrap()), "{topic:?}");
    }
    assert!(world.controller.unwrap().status().relayed_bytes > 50_000);
}

#[test]
fn brokers_find_each_other_again_when_only_one_had_dropped_the_other() {
    let mut world = World::new(1, &topic("a", 50, ""), &[false; 2]);
    (0..2).for_each(|fog| world.subscribe(fog, "unlisted"));
    (0..2).for_each(|fog| world.set_rate(fog, "unlisted", 50.0));
    world.run(2.0);
    // The first to return brings the cloud a table that still has both.
    for (fog, is_up) in [(0, false), (1, false), (0, true), (1, true)] {
        world.fogs[fog].is_up = is_up;
        world.run(if is_up { 1.0 } else { 75.0 });
    }
    world.run(10.0);
    world.fogs.iter_mut().for_each(|fog| fog.received.clear());
    world.run(2.0);
    for fog in &world.fogs {
        let streams = BTreeSet::from_iter(fog.received.iter().map(|delivery| delivery.stream));
        assert_eq!(streams.len(), 2);
    }
}

#[test]
fn a_break_of_a_clients_uplink_loses_nothing_and_a_long_one_is_counted() {
    for (seconds, is_whole) in [(20.0, true), (80.0, false)] {
        let mut world = World::new(1, &topic("a", 5, ""), &[false; 3]);
        world.subscribe(1, "a");
        world.run(1.0);
        world.pin("a", Some(2));
        world.set_rate(0, "a", 5.0);
        world.run(2.0);
        world.fogs[0].is_up = false;
        world.run(seconds);
        world.fogs[0].is_up = true;
        world.run(10.0);
        world.set_rate(0, "a", 0.0);
        world.run(5.0);
        let dropped = world.fogs[0].broker.status().counters.dropped_in_transit;
        let (_, published) = world.publishers[&(0, "a")];
        assert_eq!(world.fogs[1].received.len() as u64 + dropped, published);
        assert_eq!(dropped == 0, is_whole);
    }
}
