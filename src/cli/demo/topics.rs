//! `fogline demo --topics`: three topics share a broker until one surges, and the cloud moves one.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::Folders;
use super::children::Children;
use super::cluster::{Flags, endpoint, free_ports};
use super::view::say;
use crate::cli::stop::Stop;
use crate::cli::topics::status::topics as table;
use crate::observe::Client;
use fogline_connectors::{Replay, ReplayOptions};
use fogline_topics::status::TopicsStatus;
use fogline_topics::{Block, Continuity, Sequences};
use fogline_transport::Security;
use fogline_transport::topic::{Publisher, Subscriber};

/// Three services that each look at trips. The first one surges.
const TOPICS: [&str; 3] = ["trips/pricing", "trips/dispatch", "trips/fraud"];
const RATE: f64 = 40.0;
const SURGE: f64 = 3.0;
const WORK: &str = "2ms";
const TARGET: &str = "100ms";
/// Room for the three at rest, but not with the surge.
const CORES: &str = "0.35";
const SAMPLE_TRIPS: usize = 10_000;
/// How long every target must be met before the surge, and again before the end.
const STEADY: Duration = Duration::from_secs(4);
/// The least that the calm and the surge each last, which leaves time to open the dashboard and to read it.
const PHASE: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(120);

struct Site {
    children: Children,
    api: Client,
    publisher: Publisher,
    subscriber: Subscriber,
}

pub fn perform(data: &Path, folders: &Folders, stop: &Stop, stays: bool) -> anyhow::Result<()> {
    let (mut replay, mut trips) = (Replay::open(data, &ReplayOptions::default())?, Vec::new());
    while trips.len() < SAMPLE_TRIPS
        && let Some(rows) = replay.next_rows()?
    {
        trips.extend(rows.into_iter().map(|row| Block::from_iter([row])));
    }
    ensure!(!trips.is_empty(), "{} has no rows", data.display());
    let mut site = Site::start(folders)?;
    say(&format!(
        "Two fogs of {CORES} cores broker three topics, each {RATE} trips a second with {WORK} of work and a p90 target of {TARGET}.\n\
         One of them surges after {PHASE:?}."
    ));
    let mut traffic = Traffic {
        trips,
        due: [0.0; 3],
        start: Instant::now(),
        sent: 0,
        received: 0,
        gaps: 0,
        sequences: Sequences::default(),
    };
    let calm = traffic.run_until(&mut site, stop, 1.0, |_| true)?;
    say(&format!(
        "\nSurge: {} rises to {} trips a second.",
        TOPICS[0],
        RATE * SURGE
    ));
    let has_surged = |status: &TopicsStatus| {
        status
            .topics
            .iter()
            .any(|topic| topic.rate > RATE * SURGE * 0.9)
    };
    let last = traffic.run_until(&mut site, stop, SURGE, has_surged)?;
    ensure!(
        traffic.gaps == 0,
        "the subscriber saw {} gaps or repeats",
        traffic.gaps
    );
    println!(
        "Every target is met again after {} moves, and {} trips were delivered with no gap or repeat.",
        last.moves - calm.moves,
        traffic.received
    );
    if !stays {
        return Ok(());
    }
    let begun = Instant::now();
    super::stay(stop, || {
        let is_calm = (begun.elapsed().as_secs() / (2 * PHASE.as_secs())).is_multiple_of(2);
        let surge = if is_calm { 1.0 } else { SURGE };
        traffic.run_for_a_second(&mut site, [RATE * surge, RATE, RATE]);
        site.children.has_finished("cloud").map(drop)
    })
}

impl Site {
    /// Publishers attach to one fog and the subscriber to the other.
    fn start(folders: &Folders) -> anyhow::Result<Self> {
        let file = folders.logs.join("topics.toml");
        let entries = TOPICS.map(|name| format!("[[topic]]\nname = \"{name}\"\nrate = {RATE}\np90 = \"{TARGET}\"\nwork = \"{WORK}\"\n"));
        fs::write(&file, entries.join("\n"))
            .with_context(|| format!("cannot write {}", file.display()))?;
        let ports = free_ports(6).context("cannot find free ports")?;
        let (cloud, publish, subscribe, any) = (
            endpoint(ports[0]),
            endpoint(ports[1]),
            endpoint(ports[2]),
            "tcp://127.0.0.1:0",
        );
        let mut children = Children::new(&folders.logs);
        let flags = Flags::new("cloud", ports[3])
            .with("topics", &file)
            .with("listen", &cloud)
            .with("data-dir", folders.scratch.join("cloud"));
        children.start("cloud", &flags.0)?;
        for (name, http, flag, port) in [
            ("fog-1", ports[4], "publish-listen", &publish),
            ("fog-2", ports[5], "subscribe-listen", &subscribe),
        ] {
            let flags = Flags::new("fog", http)
                .with("name", name)
                .with("cloud", &cloud)
                .with("listen", any)
                .with("advertise", any);
            children.start(name, &flags.with("cpu-budget", CORES).with(flag, port).0)?;
        }
        say(&format!(
            "Meanwhile, try `fogline topics status --api {api}` or `fogline sub trips/ --from {subscribe}`.\n\
             Dashboard: http://{api}/",
            api = ports[3]
        ));
        Ok(Site {
            children,
            api: Client::new(&ports[3].to_string(), None)?,
            publisher: Publisher::new(&publish, &Security::default())?,
            subscriber: Subscriber::new(
                &subscribe,
                &Security::default(),
                "trips/".into(),
                Duration::from_millis(1),
            )?,
        })
    }
}

struct Traffic {
    trips: Vec<Block>,
    /// When each topic's next trip is to be sent, in seconds from the start.
    due: [f64; 3],
    start: Instant,
    sent: usize,
    received: u64,
    gaps: u64,
    sequences: Sequences,
}

impl Traffic {
    /// Until `is_ready` holds and every target has been met for a while.
    fn run_until(
        &mut self,
        site: &mut Site,
        stop: &Stop,
        surge: f64,
        is_ready: impl Fn(&TopicsStatus) -> bool,
    ) -> anyhow::Result<TopicsStatus> {
        let (begun, mut troubled, mut shown) = (Instant::now(), Instant::now(), None);
        loop {
            site.children.has_finished("cloud")?;
            ensure!(!stop.is_requested(), "stopped");
            ensure!(
                begun.elapsed() < PATIENCE,
                "the targets were not met within {PATIENCE:?}; is this machine busy?"
            );
            let Some(status) = site
                .api
                .status()
                .ok()
                .map(|status| status.topics)
                .filter(|status| status.brokers.len() == 2)
            else {
                thread::sleep(Duration::from_millis(50));
                self.start = Instant::now();
                self.due = [0.0; 3];
                continue;
            };
            let seen = *shown.get_or_insert(status.moves + status.restarts);
            status
                .decisions
                .iter()
                .filter(|decision| decision.number > seen)
                .for_each(|decision| say(&format!("  {decision}")));
            shown = Some(status.moves + status.restarts);
            let p90s = status.topics.iter().map(|topic| {
                format!(
                    "{} {:>7}",
                    topic.name,
                    topic
                        .p90_seconds
                        .map_or("-".into(), crate::cli::topics::seconds)
                )
            });
            say(&format!(
                "{:3.0}s  p90: {}",
                self.start.elapsed().as_secs_f64(),
                Vec::from_iter(p90s).join("   ")
            ));
            if !(is_ready(&status)
                && status.topics.iter().all(|topic| {
                    topic
                        .p90_seconds
                        .is_some_and(|p90| p90 <= topic.target_seconds)
                }))
            {
                troubled = Instant::now();
            } else if troubled.elapsed() >= STEADY && begun.elapsed() >= PHASE {
                say(&format!("\n{}", table(&status).join("\n")));
                return Ok(status);
            }
            self.run_for_a_second(site, [RATE * surge, RATE, RATE]);
        }
    }

    fn run_for_a_second(&mut self, site: &mut Site, rates: [f64; 3]) {
        let begun = Instant::now();
        while begun.elapsed() < Duration::from_secs(1) {
            for ((topic, due), rate) in TOPICS.iter().zip(&mut self.due).zip(rates) {
                while *due <= self.start.elapsed().as_secs_f64() {
                    site.publisher
                        .send([(topic.as_bytes(), &self.trips[self.sent % self.trips.len()])]);
                    (self.sent, *due) = (self.sent + 1, *due + 1.0 / rate);
                }
            }
            if let Some(delivery) = site
                .subscriber
                .recv()
                .filter(|delivery| !delivery.block.is_empty())
            {
                self.received += delivery.block.count();
                self.gaps += u64::from(!matches!(
                    self.sequences.follow(&delivery),
                    Continuity::First | Continuity::Next
                ));
            }
        }
    }
}
