//! Random faults of every kind, after which the answer must be the single-process one.

use std::collections::BTreeMap;
use std::time::Duration;

use fogline_base::units::{ByteRate, ByteSize};
use fogline_plan::graph::OpSet;
use fogline_protocol::job_change::{JobChange, Submission};
use fogline_protocol::status::{Command, QuerySummary};
use fogline_scheduler::{Pin, Policy};

use crate::cpu;
use crate::network::Node;
use crate::topics::TOPICS;
use crate::workload::{LARGER_JOB, START, Script, WIDER_TABLES};
use crate::world::World;

/// How often each kind of fault took effect.
#[derive(Debug, Default)]
struct Happened(BTreeMap<&'static str, u64>);

const KINDS: [&str; 28] = [
    "move",
    "cut that splits Grep",
    "union split by the cut",
    "lost message",
    "swallowed message",
    "edge crash",
    "fog crash",
    "cloud crash",
    "crash in mid-write",
    "unsynced byte lost",
    "freeze",
    "failover",
    "wipe",
    "clock step",
    "full spool",
    "replayed batch",
    "link reset",
    "fog out of time",
    "cloud out of time",
    "late row",
    "correction",
    "crash in mid-repair",
    "edge that was not waited for",
    "change of job",
    "change of a table",
    "query past the state limit",
    "move of a topic",
    "message on a topic",
];

impl Happened {
    fn count(&mut self, kind: &'static str, times: u64) {
        assert!(KINDS.contains(&kind));
        *self.0.entry(kind).or_default() += times;
    }
}

fn random_world(seed: u64) -> World {
    let mut world = World::new(seed, 1 + seed as usize % 3, 1 + seed as usize / 3 % 4, 0);
    world.cloud.job = LARGER_JOB.clone();
    let rng = &mut world.rng;
    let disorder = [0, 30, 300][rng.usize(..3)];
    let config = &mut world.cloud.config;
    config.expected_edges = rng.usize(1..=config.expected_edges);
    config.max_wait = [None, Some(0), Some(900)][rng.usize(..3)].map(Duration::from_millis);
    config.state_limit = ByteSize([u64::MAX, u64::MAX, 30_000][rng.usize(..3)]);
    config.retention.snapshot_bytes = [1, 3_000, 8_000_000][rng.usize(..3)];
    for edge in &mut world.edges {
        let tables: &[usize] = [&[0, 1][..], &[0, 1], &[0], &[1]][rng.usize(..4)];
        let batches = rng.usize(0..90);
        edge.script = Script::with_disorder(rng, tables, batches, 0..100, disorder);
        edge.spool_limit = [600, 5_000, 1 << 30][rng.usize(..3)];
    }
    let settings = &mut world.cloud.config.settings;
    settings.policy = Policy::ALL[rng.usize(..Policy::ALL.len())];
    settings.hard_cap = rng.u8(..4) == 0;
    settings.uplink_max = ByteRate(if settings.hard_cap { 30_000.0 } else { 3_000.0 });
    settings.uplink_min = ByteRate(2_000.0);
    settings.is_budget_stated = rng.bool();
    // The others' links are quiet.
    if rng.u8(..3) > 0 {
        world.add_topics();
    }
    for edge in 0..world.edges.len() {
        let delay = [0, 0, world.rng.u64(..20_000)][world.rng.usize(..3)];
        world.edges[edge].absent_until = Duration::from_millis(delay);
    }
    world.heal();
    world
}

/// Widens the tables, or adds or cancels a query that shares state with the others.
fn change_job(world: &mut World, happened: &mut Happened) {
    const EXTRAS: [&str; 4] = [
        "SELECT name FROM trend WHERE amounts > 2",
        "SELECT middle, n FROM trend JOIN tens USING (window_end)",
        "SELECT lag(n) OVER (ORDER BY window_end) AS before FROM tens",
        "SELECT count(*) FROM SESSION(paid, ts, INTERVAL '4' SECOND) GROUP BY window_end",
    ];
    let has_extra = world
        .status()
        .queries
        .iter()
        .any(|query| query.name == "extra");
    let submit = |sql: String| {
        JobChange::Submit(Submission {
            sql,
            ..Submission::default()
        })
    };
    let (kind, change) = match world.rng.usize(..=EXTRAS.len()) {
        0 => ("change of a table", submit(WIDER_TABLES.into())),
        _ if has_extra => (
            "change of job",
            JobChange::Cancel {
                query: "extra".into(),
            },
        ),
        extra => (
            "change of job",
            submit(format!("INSERT INTO extra {}", EXTRAS[extra - 1])),
        ),
    };
    let running = world.cloud.running.as_mut().unwrap();
    if running.cloud.can_change_job() {
        running.change_job(world.now, &change);
        happened.count(kind, 1);
    }
}

fn strike(world: &mut World, happened: &mut Happened) {
    let nodes = world.nodes();
    let node = nodes[world.rng.usize(..nodes.len())];
    let fog = world.rng.usize(..world.fogs.len());
    let (is_up, cloud_is_up) = (
        !world.down.contains(&node),
        !world.down.contains(&Node::Cloud),
    );
    // A wiped spool loses its rows by definition, so only one without any is wiped. That is too
    // rare to be left to the draw below.
    let drained = (0..world.edges.len()).find(|&edge| {
        world.is_drained(edge) && world.edges[edge].position() < world.edges[edge].script.0.len()
    });
    if let Some(edge) = drained.filter(|_| world.rng.bool()) {
        happened.count("wipe", 1);
        return world.wipe(edge);
    }
    match world.rng.u8(..26) {
        0..=1 if is_up => {
            let kind = match node {
                Node::Cloud => "cloud crash",
                Node::Fog(_) => "fog crash",
                Node::Edge(_) => "edge crash",
            };
            happened.count(kind, 1);
            let is_repairing = world
                .cloud
                .running
                .iter()
                .any(|running| running.is_repairing());
            happened.count(
                "crash in mid-repair",
                u64::from(node == Node::Cloud && is_repairing),
            );
            if world.rng.bool() {
                world.kill(node)
            } else {
                world.cut_power(node)
            }
        }
        2 => {
            if let Some(disk) = world.rng.choice(world.disks(node)) {
                disk.fail_after(world.rng.u64(..12));
                world.failing.insert(node);
            }
        }
        3 => world.network.loss = 0.03,
        4 => drop(world.network.partitioned.insert(node)),
        5 => world.network.swallow(node),
        6 if is_up => happened.count("freeze", u64::from(world.frozen.insert(node))),
        10 => {
            happened.count("clock step", 1);
            world.cloud.clock = world.rng.i64(0..2_000_000_000_000_000);
        }
        11 => world.cloud.disk_stalled = true,
        12 => world.fogs[fog].memory_bytes = [0, 300, 3_000, 1 << 30][world.rng.usize(..4)],
        13..=16 if cloud_is_up => {
            // Refused if the fog has not joined since the cloud started.
            let pin = [Pin::Cloud, Pin::Fog, Pin::Auto][world.rng.usize(..3)];
            world.pin(fog, pin).ok();
        }
        17 if cloud_is_up => {
            let policy = Policy::ALL[world.rng.usize(..Policy::ALL.len())];
            world.command(Command::Policy(policy)).unwrap();
        }
        18 if cloud_is_up && !world.frozen.contains(&Node::Cloud) => change_job(world, happened),
        19 => world.cloud.clock = START - world.now.as_micros() as i64,
        7 => {
            let topic = TOPICS[world.rng.usize(..2)];
            happened.count("move of a topic", world.move_topic(topic, fog).into());
        }
        _ => world.heal(),
    }
}

fn run(seed: u64, happened: &mut Happened) {
    // With slow operators, time slices end in the middle of batches, and faults fall there.
    let is_slow = seed % 4 == 3;
    cpu::set_cost(Duration::from_millis(if is_slow { 4 } else { 0 }));
    let mut world = random_world(seed);
    let mut homes = BTreeMap::new();
    let mut cuts = BTreeMap::new();
    let calm = world.rng.u8(3..25);
    for step in 0..500 {
        if world.rng.u8(..calm) == 0 {
            strike(&mut world, happened);
        }
        if world.cloud.lists_topics && world.rng.u8(..4) == 0 {
            let (fog, topic) = (world.rng.usize(..world.fogs.len()), world.rng.usize(..3));
            let bytes = world.rng.usize(..100);
            world.publish(fog, TOPICS[topic], bytes);
        }
        world.step();
        if step % 8 != 0 || world.down.contains(&Node::Cloud) {
            continue;
        }
        let fogs = world.fogs.iter().flat_map(|host| &host.running);
        happened.count(
            "fog out of time",
            fogs.filter(|(fog, _)| fog.is_behind()).count() as u64,
        );
        let cloud = world.cloud.running.iter();
        let behind = cloud.filter(|running| running.cloud.is_behind());
        happened.count("cloud out of time", behind.count() as u64);
        let status = world.status();
        let count = |has: fn(&QuerySummary) -> bool| {
            status.queries.iter().filter(|query| has(query)).count() as u64
        };
        happened.count(
            "edge that was not waited for",
            count(|query| !query.owed.is_empty()),
        );
        happened.count(
            "query past the state limit",
            count(|query| query.stopped.is_some()),
        );
        for (edge, fog) in status
            .edges
            .into_iter()
            .filter_map(|edge| Some((edge.name, edge.fog?)))
        {
            happened.count(
                "failover",
                u64::from(
                    homes
                        .insert(edge, fog.clone())
                        .is_some_and(|old| old != fog),
                ),
            );
        }
        for fog in status.fogs.into_iter().filter(|fog| fog.connected) {
            let cut: OpSet = fog.cut.into_iter().collect();
            happened.count(
                "cut that splits Grep",
                u64::from(!cut.is_empty() && cut != LARGER_JOB.job.replicable().full_cut()),
            );
            let unions = LARGER_JOB
                .job
                .nodes()
                .enumerate()
                .filter(|(_, node)| node.step.kind() == "union");
            let split = unions.filter(|(_, union)| {
                let on_fog = union.inputs.iter().filter(|&&input| cut.contains(input));
                (1..union.inputs.len()).contains(&on_fog.count())
            });
            happened.count("union split by the cut", split.count() as u64);
            happened.count(
                "move",
                u64::from(
                    cuts.insert(fog.name, cut.clone())
                        .is_some_and(|old| old != cut),
                ),
            );
        }
    }
    // Stopped queries catch up when the cloud is started with room for them.
    if std::mem::replace(&mut world.cloud.config.state_limit, ByteSize(u64::MAX)).0 < u64::MAX {
        world.kill(Node::Cloud);
    }
    world.finish();
    if world.cloud.lists_topics {
        let brokers = world.fogs.iter().flat_map(|fog| &fog.running);
        let received = brokers.map(|(_, broker)| broker.received.len() as u64);
        happened.count("message on a topic", received.sum());
        world.assert_topics_recover();
    }
    let status = world.status();
    assert!(
        world.edges.iter().all(|edge| edge.refused.is_none()),
        "seed {seed}: an edge was refused"
    );
    for query in status.queries.iter().filter(|query| query.name != "extra") {
        assert_eq!(query.set_aside_rows, 0, "seed {seed}: {}", query.name);
        happened.count("late row", query.late_rows);
        happened.count("correction", query.corrections);
    }
    assert_eq!(status.counters.unusable_batches, 0, "seed {seed}");
    happened.count("lost message", world.network.lost);
    happened.count("swallowed message", world.network.swallowed);
    happened.count("crash in mid-write", world.crashes_in_mid_write);
    happened.count("unsynced byte lost", world.unsynced_bytes_lost);
    happened.count(
        "full spool",
        world.edges.iter().map(|edge| edge.pushed_back).sum(),
    );
    happened.count("replayed batch", status.counters.replayed_batches);
    happened.count("link reset", status.counters.link_resets);
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable)
        .ok()
        .map(|text| text.parse().expect(variable))
}

#[test]
fn any_faults_leave_the_single_process_answer() {
    let mut happened = Happened::default();
    if let Some(seed) = number("FOGLINE_SIM_SEED") {
        tracing_subscriber::fmt()
            .without_time()
            .with_test_writer()
            .init();
        return run(seed, &mut happened);
    }
    let seeds = number("FOGLINE_SIM_SEEDS").unwrap_or(60);
    let first = number("FOGLINE_SIM_FIRST_SEED").unwrap_or(0);
    for seed in first..first + seeds {
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(seed, &mut happened)));
        assert!(outcome.is_ok(), "replay with FOGLINE_SIM_SEED={seed}");
    }
    println!("{seeds} seeds gave the single-process answer through {happened:#?}");
    for kind in KINDS {
        assert!(
            happened.0.get(kind).is_some_and(|&times| times > 0),
            "no seed had a {kind}"
        );
    }
}
