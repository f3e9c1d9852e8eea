//! What live control does with brokers that are nearly full.

use super::world::World;

/// Topics of 10 ms with a target of two seconds, which start on these fogs of two.
fn world(topics: &[(&'static str, f64, usize)]) -> World {
    let listed = topics.iter().map(|(name, rate, _)| {
        format!("[[topic]]\nname = '{name}'\nrate = {rate}\np90 = '2s'\nwork = '10ms'\n")
    });
    let mut world = World::new(1, &listed.collect::<String>(), &[true; 2]);
    world.run(1.0);
    (topics.iter()).for_each(|&(name, _, fog)| world.pin(name, Some(fog)));
    world.run(1.0);
    for &(name, rate, fog) in topics {
        world.pin(name, None);
        world.set_rate(fog, name, rate);
    }
    world
}

fn headroom(world: &World) -> f64 {
    world.controller.as_ref().unwrap().status().headroom
}

#[test]
fn an_overload_is_mended_although_no_broker_has_headroom_to_spare() {
    let mut world = world(&[("a", 90.0, 0), ("b", 14.0, 0), ("c", 72.0, 1)]);
    world.run(40.0);
    assert_eq!([0, 1, 2].map(|topic| world.home(topic)), [0, 1, 1]);
    assert!(headroom(&world) > 0.25);
}

#[test]
fn steady_topics_come_to_share_a_broker_and_one_leaves_before_it_misses() {
    let mut world = world(&[("a", 43.0, 0), ("b", 43.0, 1)]);
    world.run(20.0);
    assert_ne!(world.home(0), world.home(1));
    world.run(500.0);
    assert!(world.home(0) == world.home(1) && headroom(&world) < 0.16);
    for step in 1..=16 {
        world.set_rate(0, "a", 43.0 + f64::from(step));
        world.run(20.0);
    }
    let status = world.controller.as_ref().unwrap().status();
    assert_ne!(world.home(0), world.home(1));
    assert_eq!(
        status.decisions.last().unwrap().reason,
        "its broker is almost full"
    );
}
