//! What the cloud can tell of the other nodes, and of its own results.

use std::time::Duration;

use fogline_base::units::ByteRate;
use fogline_protocol::cloud::{ScrapeError, Scraped};
use fogline_protocol::message::Moment;
use fogline_protocol::status::{Command, Target};
use fogline_scheduler::Pin;

use crate::network::Node;
use crate::nodes::STATUS_BYTES;
use crate::world::World;

/// Two fogs, whose two edges are attached and have yet to read anything.
fn idle() -> World {
    let mut world = World::new(1, 2, 2, 40);
    world.edges.iter_mut().for_each(|edge| edge.until = 0);
    world.heal();
    world.run_for(Duration::from_secs(2));
    world
}

fn try_scrape(world: &mut World, target: &Target) -> Result<Option<Scraped>, ScrapeError> {
    world
        .cloud
        .running
        .as_mut()
        .unwrap()
        .cloud
        .scrape(world.now, target)
}

fn scrape(world: &mut World, target: &Target) -> Result<Scraped, ScrapeError> {
    loop {
        match try_scrape(world, target).transpose() {
            Some(outcome) => return outcome,
            None => world.step(),
        }
    }
}

fn targets() -> [Target; 4] {
    let (fog, edge) = (
        |name: &str| Target::Fog(name.into()),
        |name: &str| Target::Edge(name.into()),
    );
    [fog("fog-0"), fog("fog-1"), edge("edge-0"), edge("edge-1")]
}

#[test]
fn each_scrape_reaches_its_own_node_or_says_why_not() {
    let mut world = idle();
    for target in targets() {
        let (Target::Fog(name) | Target::Edge(name)) = &target;
        assert!(
            scrape(&mut world, &target)
                .unwrap()
                .status
                .starts_with(name.as_bytes())
        );
    }
    let stranger = scrape(&mut world, &Target::Fog("fog-7".into())).unwrap_err();
    assert!(
        stranger
            .to_string()
            .starts_with("no fog `fog-7` has joined")
    );

    let edge = Target::Edge("edge-1".into());
    world.kill(Node::Edge(1));
    world.run_for(Duration::from_secs(2));
    assert_eq!(
        scrape(&mut world, &edge),
        Err(ScrapeError::Away(edge.clone()))
    );
    world.heal();
    world.run_for(Duration::from_secs(3));
    assert_eq!(scrape(&mut world, &edge).unwrap().age, Duration::ZERO);
    world.finish();
}

#[test]
fn scrapes_count_in_b_and_take_a_twentieth_of_a_links_traffic_however_often_they_come() {
    const SECONDS: u32 = 30;
    let (budget, mut world) = (ByteRate(8_000.0), idle());
    world
        .command(Command::Budget {
            max: budget,
            min: None,
        })
        .unwrap();
    // From then on each frame's counter has the same length.
    world.run_for(Duration::from_secs(SECONDS.into()));
    let total = |world: &World| {
        world
            .status()
            .fogs
            .iter()
            .map(|fog| fog.uplink_bytes)
            .sum::<u64>()
    };
    let [without, with] = [&[][..], &targets()].map(|targets| {
        let (before, end) = (
            total(&world),
            world.now + Duration::from_secs(SECONDS.into()),
        );
        while world.now < end {
            targets
                .iter()
                .for_each(|target| drop(try_scrape(&mut world, target).unwrap()));
            world.step();
        }
        (total(&world) - before) as f64
    });
    let (trickle, first_round) = (2.0 * 5.0 * f64::from(SECONDS), 4.0 * STATUS_BYTES as f64);
    let spent = with - without;
    assert!(
        500.0 < spent && spent < 0.05 * 2.0 * with + trickle + first_round,
        "{spent} of {with}"
    );
}

#[test]
fn result_latency_runs_from_the_read_under_either_cut() {
    for pin in [Pin::Cloud, Pin::Fog] {
        let mut world = idle();
        (0..2).for_each(|fog| world.pin(fog, pin).unwrap());
        // As if all had been spooled now, behind a link that then stayed down.
        let read_at = Some(Moment::at(world.cloud.clock + world.now.as_micros() as i64));
        let records = world.edges.iter_mut().flat_map(|edge| &mut edge.script.0);
        records.for_each(|record| record.stamp.read_at = read_at);
        let (start, outage) = (world.now, Duration::from_secs(20));
        world.run_for(outage);
        let waits = world
            .status()
            .queries
            .into_iter()
            .filter_map(|query| query.watermark_wait_seconds);
        assert_eq!(waits.reduce(f64::min), Some(world.now.as_secs_f64()));
        world.finish();

        let mut queries = world.status().queries;
        queries.retain(|query| query.rows > 0);
        assert!(queries.len() > 2);
        for query in queries {
            assert_eq!(query.latency.count(), query.rows, "{query:?}");
            let mean = Duration::from_secs_f64(query.latency.sum_seconds() / query.rows as f64);
            assert!(outage < mean && mean < world.now - start, "{mean:?}");
        }
    }
}

#[test]
fn a_fog_that_has_gone_can_be_forgotten_with_its_pin() {
    let mut world = idle();
    let forget = || Command::ForgetFog {
        fog: "fog-1".into(),
    };
    world.pin(1, Pin::Cloud).unwrap();
    assert!(world.command(forget()).is_err());
    world.kill(Node::Fog(1));
    world.run_for(Duration::from_secs(2));
    world.command(forget()).unwrap();
    world.run_for(Duration::from_secs(1));
    assert_eq!(world.status().fogs.len(), 1);
    world.cut_power(Node::Cloud);
    world.boot(Node::Cloud);
    let known = Vec::from_iter(world.status().fogs.into_iter().map(|fog| fog.name));
    assert_eq!(known, ["fog-0"]);
    world.finish();
}
