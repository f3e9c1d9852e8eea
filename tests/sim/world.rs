//! A cluster in virtual time, and the things that can be done to it.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use fogline_plan::engine::Retention;
use fogline_protocol::cloud::CloudConfig;
use fogline_protocol::job_change::JobChange;
use fogline_protocol::status::{CloudStatus, Command, CommandError};
use fogline_scheduler::{Pin, Policy, Settings};
use fogline_store::{Disk, MemoryDisk};

use crate::cloud::CloudHost;
use crate::network::{Network, Node};
use crate::nodes::{EdgeHost, FRAMING, FogHost, LINK_TIMEOUT, STOPWATCH, Turn};
use crate::workload::{Answer, JOB, START, Script, single_process_answer, table};

const TICK: Duration = Duration::from_millis(20);

/// Longer than any healthy run takes, even with a cut that expands the rows pinned under a tight budget.
const PATIENCE: Duration = Duration::from_secs(1_200);

pub struct World {
    pub seed: u64,
    pub rng: Rng,
    pub now: Duration,
    pub network: Network,
    pub cloud: CloudHost,
    pub fogs: Vec<FogHost>,
    pub edges: Vec<EdgeHost>,
    /// Nodes that are not running.
    pub down: BTreeSet<Node>,
    /// Nodes that are running but get no CPU.
    pub frozen: BTreeSet<Node>,
    /// Nodes whose disk has been told to fail, as it does when the power goes in mid-write.
    pub failing: BTreeSet<Node>,
    /// Messages on topics.
    pub published: u64,
    pub crashes_in_mid_write: u64,
    pub unsynced_bytes_lost: u64,
}

impl World {
    /// Every node is down. Edge `n` prefers fog `n`, and has `batches` batches of both tables.
    pub fn new(seed: u64, fogs: usize, edges: usize, batches: usize) -> World {
        let mut rng = Rng::with_seed(seed);
        let settings = Settings {
            policy: Policy::Fog,
            period: Duration::from_millis(100),
            ..Settings::default()
        };
        let config = CloudConfig {
            settings,
            expected_edges: edges,
            max_wait: None,
            retention: Retention::FOREVER,
            link_timeout: LINK_TIMEOUT,
            checkpoint_interval: Duration::from_millis(300),
            state_limit: fogline_base::units::ByteSize(u64::MAX),
            stopwatch: STOPWATCH,
            hands_off: false,
            term: None,
            cores: crate::nodes::CORES,
            framing: FRAMING,
            max_fogs: usize::MAX,
        };
        let edge = |index: usize| EdgeHost {
            name: format!("edge-{index}"),
            disk: MemoryDisk::new(),
            spool_limit: 1 << 30,
            fogs: (0..fogs).map(|step| (index + step) % fogs).collect(),
            script: Script::random(&mut rng, &[0, 1], batches, 0..100),
            from: 0,
            until: usize::MAX,
            absent_until: Duration::ZERO,
            running: None,
            exited: false,
            refused: None,
            pushed_back: 0,
            cloud_time: None,
        };
        let mut world = World {
            seed,
            edges: (0..edges).map(edge).collect(),
            fogs: (0..fogs)
                .map(|index| FogHost {
                    name: format!("fog-{index}"),
                    running: None,
                    memory_bytes: 1 << 30,
                    has_clients: false,
                    keepalive: 4 * LINK_TIMEOUT,
                    quota: None,
                })
                .collect(),
            cloud: CloudHost {
                job: JOB.clone(),
                config,
                disk: MemoryDisk::new(),
                journal: MemoryDisk::new(),
                out: MemoryDisk::new(),
                running: None,
                clock: START + fogline_operators::DAY,
                disk_stalled: false,
                lists_topics: false,
                placement: None,
            },
            network: Network::new(rng.fork()),
            rng,
            now: Duration::ZERO,
            down: BTreeSet::new(),
            frozen: BTreeSet::new(),
            failing: BTreeSet::new(),
            published: 0,
            crashes_in_mid_write: 0,
            unsynced_bytes_lost: 0,
        };
        world.down = world.nodes().into_iter().collect();
        world
    }

    pub fn nodes(&self) -> Vec<Node> {
        let fogs = (0..self.fogs.len()).map(Node::Fog);
        fogs.chain((0..self.edges.len()).map(Node::Edge))
            .chain([Node::Cloud])
            .collect()
    }

    pub fn disks(&self, node: Node) -> Vec<MemoryDisk> {
        match node {
            Node::Cloud => Vec::from(
                [&self.cloud.disk, &self.cloud.journal, &self.cloud.out].map(MemoryDisk::clone),
            ),
            Node::Fog(_) => Vec::new(),
            Node::Edge(edge) => vec![self.edges[edge].disk.clone()],
        }
    }

    pub fn boot(&mut self, node: Node) {
        if !self.down.remove(&node) {
            return;
        }
        // Nothing sent to a machine that was off is waiting for it.
        self.network.accept(Duration::MAX, node);
        let link_timeout = self.cloud.config.link_timeout;
        let booted = match node {
            Node::Cloud => self.cloud.boot(self.now, self.rng.u64(..)),
            Node::Edge(edge) => self.edges[edge].boot(&mut self.rng, link_timeout),
            Node::Fog(fog) => {
                self.fogs[fog].boot(&mut self.rng, link_timeout);
                Ok(())
            }
        };
        self.settle(node, booted);
    }

    /// `kill -9`: the kernel closes the sockets and keeps what was written.
    pub fn kill(&mut self, node: Node) {
        self.stop(node, true);
    }

    pub fn cut_power(&mut self, node: Node) {
        self.stop(node, false);
        self.failing.remove(&node);
        for disk in self.disks(node) {
            self.unsynced_bytes_lost += disk.cut_power(&mut self.rng);
        }
    }

    fn stop(&mut self, node: Node, closes: bool) {
        match node {
            Node::Cloud => self.cloud.running = None,
            Node::Fog(fog) => self.fogs[fog].running = None,
            Node::Edge(edge) => self.edges[edge].running = None,
        }
        self.network.remove(self.now, node, closes);
        self.down.insert(node);
        self.frozen.remove(&node);
    }

    /// Replaces an edge's disk with a blank one. Its source goes on from where it was.
    pub fn wipe(&mut self, edge: usize) {
        self.edges[edge].from = self.edges[edge].position();
        self.cut_power(Node::Edge(edge));
        self.edges[edge].disk = MemoryDisk::new();
    }

    /// Whether the cloud has checkpointed some batches of this edge, and all that it has taken.
    pub fn is_drained(&self, edge: usize) -> bool {
        let drained = |(_, store): &(_, fogline::node::edge::store::EdgeStore<_>)| {
            store.resume().is_some() && !store.has_unsynced() && store.spool().bytes() == 0
        };
        self.edges[edge].running.as_ref().is_some_and(drained)
    }

    fn settle(&mut self, node: Node, outcome: Result<(), fogline_store::StoreError>) {
        if let Err(error) = outcome {
            assert!(
                self.failing.contains(&node),
                "seed {}: {node:?}: {error}",
                self.seed
            );
            self.crashes_in_mid_write += 1;
            self.cut_power(node);
        }
    }

    pub fn step(&mut self) {
        self.now += TICK;
        let mut nodes = self.nodes();
        nodes.retain(|node| !self.down.contains(node) && !self.frozen.contains(node));
        self.rng.shuffle(&mut nodes);
        for node in nodes {
            let turn = Turn {
                now: self.now,
                network: &mut self.network,
                rng: &mut self.rng,
            };
            let outcome = match node {
                Node::Cloud => self.cloud.turn(turn),
                Node::Edge(edge) => self.edges[edge].turn(node, turn),
                Node::Fog(fog) => {
                    self.fogs[fog].turn(node, turn);
                    Ok(())
                }
            };
            self.settle(node, outcome);
            if matches!(node, Node::Edge(edge) if self.edges[edge].exited) {
                self.kill(node);
            }
        }
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        self.run_until("time passes", |world| world.now >= end);
    }

    pub fn run_until(&mut self, what: &str, done: impl Fn(&World) -> bool) {
        let deadline = self.now + PATIENCE;
        while !done(self) {
            assert!(
                self.now < deadline,
                "seed {}: gave up waiting until {what}: {:#?}",
                self.seed,
                self.status()
            );
            self.step();
        }
    }

    /// Ends every fault, and starts every node that has work left.
    pub fn heal(&mut self) {
        self.network.loss = 0.0;
        self.network.partitioned.clear();
        self.frozen.clear();
        self.cloud.disk_stalled = false;
        for node in self.nodes() {
            if self.failing.remove(&node) {
                self.disks(node).iter().for_each(MemoryDisk::heal);
            }
            if !matches!(node, Node::Edge(edge) if self.edges[edge].exited) {
                self.boot(node);
            }
        }
    }

    /// Heals, runs to the end, and checks the answer against one process's.
    pub fn finish(&mut self) {
        self.edges
            .iter_mut()
            .for_each(|edge| edge.until = usize::MAX);
        self.run_to_end();
        let accepted = self.edges.iter().filter(|edge| edge.refused.is_none());
        let expected = single_process_answer(&self.cloud.job, accepted.map(|edge| &edge.script));
        for (query, rows) in self.answer() {
            assert_eq!(rows, expected[&query], "seed {}: {query}", self.seed);
        }
    }

    pub fn run_to_end(&mut self) {
        self.heal();
        self.run_until("every node is done", |world| {
            world.edges.iter().all(|edge| edge.exited)
                && world
                    .cloud
                    .running
                    .as_ref()
                    .is_some_and(|running| running.cloud.may_exit(world.now))
        });
    }

    pub fn answer(&self) -> Answer {
        let read = |name: &String| {
            let (mut out, file) = (self.cloud.out.clone(), format!("{name}.csv"));
            let bytes = out
                .size(&file)
                .unwrap()
                .map(|size| out.read(&file, 0, size as usize).unwrap());
            (name.clone(), table(&bytes.unwrap_or_default()))
        };
        (self.cloud.job.job)
            .queries()
            .iter()
            .map(|query| read(&query.name))
            .collect()
    }

    /// How many rows a result file has.
    pub fn rows(&self, query: &str) -> usize {
        self.answer()[query].len().saturating_sub(1)
    }

    pub fn status(&self) -> CloudStatus {
        self.cloud
            .running
            .as_ref()
            .expect("the cloud is down")
            .cloud
            .status(self.now)
    }

    pub fn command(&mut self, command: Command) -> Result<(), CommandError> {
        self.cloud
            .running
            .as_mut()
            .expect("the cloud is down")
            .cloud
            .handle_command(self.now, command)
    }

    /// Waits until the cloud can take it.
    pub fn change_job(&mut self, change: &JobChange) {
        self.run_until("the cloud is not saving", |world| {
            world.cloud.running.as_ref().unwrap().cloud.can_change_job()
        });
        let running = self.cloud.running.as_mut().unwrap();
        running.change_job(self.now, change);
    }

    pub fn pin(&mut self, fog: usize, pin: Pin) -> Result<(), CommandError> {
        self.command(Command::Pin {
            fog: self.fogs[fog].name.clone(),
            pin,
        })
    }
}
