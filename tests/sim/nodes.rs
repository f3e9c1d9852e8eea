//! Edges and fogs as the simulator drives them: the counterpart of the tokio drivers.

use std::time::Duration;

use fastrand::Rng;
use fogline::node::edge::store::{EdgeError, EdgeStore};
use fogline_protocol::cores::Cores;
use fogline_protocol::edge::{Edge, EdgeConfig};
use fogline_protocol::fog::{Fog, FogConfig, Quota, QuotaRule, Usage};
use fogline_protocol::frame::Reason;
use fogline_protocol::half::Stopwatch;
use fogline_protocol::link::DialEffect;
use fogline_scheduler::Capacity;
use fogline_store::{MemoryDisk, StoreError};

use crate::network::{Network, Node};
use crate::topics::BrokerHost;
use crate::workload::{Script, as_declared};

pub const LINK_TIMEOUT: Duration = Duration::from_millis(600);
pub const STOPWATCH: Stopwatch = Stopwatch {
    cpu_time: crate::cpu::time,
    speed: 1.0,
};
/// The tasks of several cores may end in any order.
pub const CORES: Cores = Cores {
    count: 3,
    least_bytes: 0,
    run: |tasks| tasks.into_iter().rev().for_each(|task| task()),
};
/// As with keys.
pub const FRAMING: fn(usize) -> u64 = |_| 35;

pub const STATUS_BYTES: usize = 500;

/// Stands for a node's answer to a scrape, of which a part keeps changing.
fn status_of(name: &str, now: Duration) -> bytes::Bytes {
    let mut rng = Rng::with_seed(now.as_micros() as u64);
    let figures: String = (0..150).map(|_| rng.alphanumeric()).collect();
    format!("{:STATUS_BYTES$}", format!("{name} {figures}")).into()
}

/// What a node needs for one turn.
pub struct Turn<'a> {
    pub now: Duration,
    pub network: &'a mut Network,
    pub rng: &'a mut Rng,
}

impl Turn<'_> {
    fn dial(&mut self, me: Node, effects: Vec<DialEffect>, endpoint: impl Fn(usize) -> Node) {
        for effect in effects {
            match effect {
                DialEffect::Dial(index) => self.network.dial(self.now, me, endpoint(index)),
                DialEffect::Send(frame) => self.network.send_up(self.now, me, frame),
                DialEffect::HangUp => self.network.hang_up(self.now, me),
            }
        }
    }
}

pub struct EdgeHost {
    pub name: String,
    pub disk: MemoryDisk,
    pub spool_limit: u64,
    pub fogs: Vec<usize>,
    pub script: Script,
    /// Where a blank disk starts in the script, and where the source pauses.
    pub from: usize,
    pub until: usize,
    /// It does nothing before this time.
    pub absent_until: Duration,
    pub running: Option<(Edge, EdgeStore<MemoryDisk>)>,
    pub exited: bool,
    pub refused: Option<Reason>,
    pub pushed_back: u64,
    pub cloud_time: Option<i64>,
}

impl EdgeHost {
    /// How many of the script's batches the spool has taken.
    pub fn position(&self) -> usize {
        let resume = self.running.as_ref().and_then(|(_, store)| store.resume());
        resume.map_or(self.from, |bytes| {
            usize::from_le_bytes(bytes.try_into().unwrap())
        })
    }

    pub fn boot(&mut self, rng: &mut Rng, link_timeout: Duration) -> Result<(), StoreError> {
        let config = EdgeConfig {
            name: self.name.clone(),
            fogs: self.fogs.len(),
            link_timeout,
            process: rng.u64(..),
        };
        let store = EdgeStore::open(self.disk.clone(), self.spool_limit, rng.u64(..))?;
        self.running = Some((Edge::new(config, store.spool().id()), store));
        Ok(())
    }

    pub fn turn(&mut self, me: Node, mut turn: Turn) -> Result<(), StoreError> {
        let position = self.position();
        let Some((edge, store)) = self
            .running
            .as_mut()
            .filter(|_| turn.now >= self.absent_until)
        else {
            return Ok(());
        };
        for packet in turn.network.receive(turn.now, me) {
            match packet {
                Some(frame) => edge.handle_frame(turn.now, &frame),
                None => edge.handle_close(turn.now, Reason::Disconnected),
            }
        }
        store.set_input_ended(position == self.script.0.len());
        let next = self
            .script
            .0
            .get(position)
            .filter(|_| position < self.until && store.job().is_some());
        if let Some((record, job)) = next.filter(|_| turn.rng.u8(..3) == 0).zip(store.job()) {
            let record = as_declared(record, job);
            self.pushed_back += u64::from(!store.append(&record, &(position + 1).to_le_bytes())?);
        }
        if turn.rng.u8(..3) == 0 {
            store.sync()?;
        }
        match store.step(edge, turn.now) {
            Ok(done) => self.exited = done,
            Err(EdgeError::Refused(reason)) => (self.exited, self.refused) = (true, Some(reason)),
            Err(EdgeError::Store(error)) => return Err(error),
            Err(error @ EdgeError::Job(_)) => panic!("{error}"),
        }
        store.write_changes()?;
        self.cloud_time = store.take_cloud_time().or(self.cloud_time);
        if edge.is_scraped() {
            edge.send_status(status_of(&self.name, turn.now));
        }
        if self.exited {
            edge.leave(turn.now);
        }
        turn.dial(me, edge.poll_effects(turn.now), |index| {
            Node::Fog(self.fogs[index])
        });
        Ok(())
    }
}

pub struct FogHost {
    pub name: String,
    pub running: Option<(Fog, BrokerHost)>,
    pub memory_bytes: u64,
    pub has_clients: bool,
    pub keepalive: Duration,
    /// With what its disk holds.
    pub quota: Option<(QuotaRule, Usage)>,
}

impl FogHost {
    pub fn boot(&mut self, rng: &mut Rng, link_timeout: Duration) {
        let config = FogConfig {
            name: self.name.clone(),
            clouds: 1,
            link_timeout,
            keepalive: self.keepalive,
            process: rng.u64(..),
            stopwatch: STOPWATCH,
            cores: CORES,
            framing: FRAMING,
        };
        let quota = self.quota.map(|(rule, usage)| Quota::new(rule, usage, 0));
        let broker = BrokerHost::new(&self.name, self.has_clients, rng.u64(..));
        self.running = Some((Fog::new(config, quota), broker));
    }

    pub fn turn(&mut self, me: Node, mut turn: Turn) {
        let (Some((fog, broker)), now) = (&mut self.running, turn.now) else {
            return;
        };
        for packet in turn.network.receive(now, me) {
            match packet {
                Some(frame) => fog.handle_cloud_frame(now, &frame),
                None => fog.handle_cloud_close(now, Reason::Disconnected),
            }
        }
        for (peer, packet) in turn.network.accept(now, me) {
            match packet {
                Some(frame) => fog.handle_edge_frame(now, peer, None, &frame),
                None => fog.handle_edge_close(now, peer, Reason::Disconnected),
            }
        }
        fog.handle_timeout(now, || Capacity {
            cores: 1.0,
            memory_bytes: self.memory_bytes,
            speed: 1.0,
        });
        if fog.poll_scrape() {
            fog.handle_status(status_of(&self.name, now));
        }
        broker.turn(now, fog);
        let effects = fog.poll_effects(now);
        if let (Some(quota), Some((_, saved))) = (&mut fog.quota, &mut self.quota) {
            *saved = quota.poll_save(now).unwrap_or(*saved);
        }
        turn.dial(me, effects.to_cloud, |_| Node::Cloud);
        for (peer, frame) in effects.to_edges {
            turn.network.send(now, peer, me, Some(frame));
        }
    }
}
