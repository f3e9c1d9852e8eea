//! As many topics as a file may list, and a fog that shares its cores with a job.

use std::time::Duration;

use super::topic;
use super::world::World;
use crate::{Block, MAX_TOPICS};

/// Publishes one message to each of them, spread over a second.
fn run_a_second(world: &mut World, late: Option<usize>) {
    for tenth in 0..10 {
        let fog = &mut world.fogs[0];
        let now = world.now + fog.clock;
        for number in (tenth..MAX_TOPICS).step_by(10) {
            let wait = Duration::from_secs((late == Some(number)).into());
            let (name, block) = (format!("t{number}"), Block::from_iter(["m"]));
            (fog.broker).publish_since(now, now - wait, name.into(), block);
        }
        world.run(0.1);
    }
    world.fogs[1].received.clear();
}

#[test]
fn ten_thousand_topics_are_reported_in_few_bytes_and_a_miss_is_still_seen_at_once() {
    let topics = (0..MAX_TOPICS).map(|number| topic(&format!("t{number}"), 1, ""));
    let mut world = World::new(1, &topics.collect::<String>(), &[true; 3]);
    world.subscribe(1, "");
    world.run(2.0);
    assert!(
        world
            .topics()
            .iter()
            .all(|own| own.broker.is_some() && !own.moving)
    );
    let shares = world.controller.as_ref().unwrap().status().brokers;
    assert!(shares.iter().all(|own| own.topics.abs_diff(3_333) < 10));
    run_a_second(&mut world, None);
    let before = world.control_bytes;
    (0..4).for_each(|_| run_a_second(&mut world, None));
    let rate = (world.control_bytes - before) / 4;
    assert!((2_000..8_000).contains(&rate), "{rate}");

    (0..7).for_each(|_| run_a_second(&mut world, Some(7_777)));
    assert!(world.topics()[7_777].p90_seconds > Some(0.9));
    let status = world.fogs[1].broker.status();
    let delivered = status.topics.values().map(|own| own.delivered);
    assert!(status.topics.len() == 501 && delivered.sum::<u64>() > 115_000);
    let measured = world
        .topics()
        .into_iter()
        .filter(|own| own.p90_seconds.is_some());
    assert!(measured.count() > 500);

    let lost = world.home(0);
    world.fogs[lost].is_up = false;
    world.run(5.5);
    let (topics, name) = (world.topics(), Some(format!("fog-{lost}")));
    assert!(topics.iter().all(|own| own.broker != name && !own.moving));
}

#[test]
fn topics_leave_a_fog_whose_job_takes_its_cores() {
    let mut world = World::new(1, &topic("a", 50, "work = '10ms'"), &[true; 2]);
    world.run(1.0);
    let busy = world.home(0);
    world.fogs[busy].broker.job_cores = 0.7;
    world.run(10.0);
    assert_eq!((world.home(0), world.moves()), (1 - busy, 1));
}
