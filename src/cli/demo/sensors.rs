//! `fogline demo --sensors`: three cold rooms. One loses its uplink and still sounds its alarm. When
//! it is back, the fleet's averages are corrected.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::Folders;
use super::children::Children;
use super::cluster::{Flags, endpoint, free_ports};
use super::uplink::Uplink;
use super::view::say;
use crate::cli::status::event_time;
use crate::cli::stop::Stop;
use crate::node::wall_time;
use crate::observe::Client;
use fogline_protocol::status::EdgeState;
use fogline_transport::{Pull, Push, Security};

const ROOMS: [&str; 3] = ["room-1", "room-2", "room-3"];
/// The one that has the bad day.
const UNLUCKY: usize = 1;
const WINDOW_SECONDS: i64 = 4;
const READING_INTERVAL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(120);

fn job(siren: &str) -> String {
    format!(
        "CREATE TABLE readings (ts TIMESTAMP, _edge VARCHAR, celsius DOUBLE)
WITH (event_time = 'ts', idle_timeout = '1 second');

CREATE TABLE alarms (room VARCHAR, celsius DOUBLE)
WITH (at = 'edge', connector = 'zeromq_push', url = '{siren}');

INSERT INTO alarms SELECT _edge, celsius FROM readings WHERE celsius > 8;

INSERT INTO averages
SELECT window_start, count(*) AS readings, avg(celsius) AS celsius
FROM TUMBLE(readings, ts, INTERVAL '{WINDOW_SECONDS}' SECOND) GROUP BY window_start;
"
    )
}

#[derive(Deserialize)]
struct Alarm {
    room: String,
    celsius: f64,
}

/// By each window's start, its count of readings and their mean.
type Averages = BTreeMap<String, (u64, f64)>;

struct Fleet<'a> {
    folders: &'a Folders,
    stop: &'a Stop,
    api: Client,
    uplink: Uplink,
    sensors: Vec<Push>,
    siren: Pull,
    /// Dropped after the sockets, which would warn of their end.
    children: Children,
    /// What the unlucky room's open door adds.
    warmth: f64,
    is_sending: bool,
    last_reading: Instant,
    sent: Averages,
    shown: Averages,
    /// How long each alarm took.
    alarms: Vec<Duration>,
    corrections: usize,
    rng: fastrand::Rng,
}

pub fn perform(folders: &Folders, stop: &Stop, stays: bool) -> anyhow::Result<()> {
    let (mut fleet, unlucky) = (Fleet::start(folders, stop)?, ROOMS[UNLUCKY]);
    fleet.run_until("every site has joined", |fleet| {
        let edges = fleet
            .api
            .status()
            .map(|status| status.edges)
            .unwrap_or_default();
        edges
            .iter()
            .filter(|edge| edge.state == EdgeState::Connected)
            .count()
            == ROOMS.len()
    })?;
    fleet.is_sending = true;
    fleet.run_until("two windows have closed", |fleet| fleet.shown.len() >= 2)?;

    say(&format!(
        "\n{unlucky} loses its uplink. The averages go on without it."
    ));
    fleet.uplink.set_up(false);
    fleet.run_until("another has closed", |fleet| fleet.shown.len() >= 3)?;
    say(&format!("\nSomebody leaves the door of {unlucky} open."));
    fleet.warmth = 6.0;
    fleet.run_until("the alarm sounds", |fleet| fleet.alarms.len() >= 3)?;
    say("The door is shut.\n");
    fleet.warmth = 0.0;
    fleet.run_until("two more have closed", |fleet| fleet.shown.len() >= 5)?;

    say(&format!(
        "\n{unlucky} has its uplink back, and delivers its spool."
    ));
    fleet.uplink.set_up(true);
    fleet.run_until("a window is corrected", |fleet| fleet.corrections > 0)?;
    fleet.is_sending = false;
    fleet.run_until("the averages have every reading", |fleet| {
        let mut pairs = fleet.sent.iter().zip(&fleet.shown);
        fleet.sent.len() == fleet.shown.len()
            && pairs.all(|((a, sent), (b, shown))| {
                a == b && sent.0 == shown.0 && (sent.1 - shown.1).abs() < 1e-9
            })
    })?;
    let slowest = fleet.alarms.iter().max().copied().unwrap_or_default();
    let readings: u64 = fleet.sent.values().map(|(count, _)| count).sum();
    writeln!(
        io::stdout(),
        "\nAlarms:   {} sounded with the uplink down, the slowest after {} ms\n\
         Averages: {} corrections, and all {} windows now equal those of the {readings} readings",
        fleet.alarms.len(),
        slowest.as_millis(),
        fleet.corrections,
        fleet.shown.len(),
    )?;
    fleet.is_sending = true;
    match stays {
        true => super::stay(stop, || fleet.step()),
        false => Ok(()),
    }
}

impl<'a> Fleet<'a> {
    fn start(folders: &'a Folders, stop: &'a Stop) -> anyhow::Result<Self> {
        let security = Security::default();
        let siren = Pull::bind("tcp://127.0.0.1:0", &security)?;
        let job_file = folders.logs.join("job.sql");
        fs::write(&job_file, job(&siren.endpoint()))
            .with_context(|| format!("cannot write {}", job_file.display()))?;
        let ports = free_ports(2 + 2 * ROOMS.len()).context("cannot find free ports")?;
        let (cloud, api) = (ports[0], ports[1]);
        let flags = Flags::new("cloud", api)
            .with("job", &job_file)
            .with("listen", endpoint(cloud))
            .with("data-dir", folders.scratch.join("cloud"))
            .with("out", &folders.results)
            .with("max-wait", "2s")
            .with("expect-edges", ROOMS.len().to_string());
        let mut children = Children::new(&folders.logs);
        children.start("cloud", &flags.0)?;
        let (uplink, mut sensors) = (Uplink::to(cloud)?, Vec::new());
        for (index, (room, ports)) in ROOMS.iter().zip(ports[2..].chunks(2)).enumerate() {
            let (input, way) = (
                endpoint(ports[1]),
                if index == UNLUCKY {
                    uplink.address
                } else {
                    cloud
                },
            );
            let flags = Flags::new("fog", ports[0])
                .with("name", room)
                .with("cloud", endpoint(way))
                .with("data-dir", folders.scratch.join(room))
                .with("input", format!("readings={input}"));
            children.start(room, &flags.0)?;
            sensors.push(Push::connect(&input, &security)?);
        }
        say(&format!(
            "A cloud, and three cold rooms of one process each. Their readings are made up.\n\
             Each room sounds its own alarm over 8 °C. The cloud averages all three every {WINDOW_SECONDS} seconds.\n\
             Dashboard: http://{api}/\n"
        ));
        Ok(Fleet {
            api: Client::new(&api.to_string(), None)?,
            folders,
            stop,
            children,
            uplink,
            sensors,
            siren,
            warmth: 0.0,
            is_sending: false,
            last_reading: Instant::now(),
            sent: Averages::new(),
            shown: Averages::new(),
            alarms: Vec::new(),
            corrections: 0,
            rng: fastrand::Rng::with_seed(1),
        })
    }

    fn run_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> anyhow::Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !is_done(self) {
            ensure!(!self.stop.is_requested(), "stopped");
            ensure!(Instant::now() < deadline, "gave up waiting until {what}");
            self.step()?;
            self.show_averages();
        }
        Ok(())
    }

    fn step(&mut self) -> anyhow::Result<()> {
        self.children.has_finished("cloud")?;
        if self.is_sending && self.last_reading.elapsed() >= READING_INTERVAL {
            self.send_readings()?;
        }
        if let Some(message) = self.siren.recv_timeout(READING_INTERVAL / 10) {
            let (Alarm { room, celsius }, took) = (
                serde_json::from_slice(&message)?,
                self.last_reading.elapsed(),
            );
            say(&format!(
                "  ALARM in {room}: {celsius:.1} °C, {} ms after the reading",
                took.as_millis()
            ));
            self.alarms.push(took);
        }
        Ok(())
    }

    fn send_readings(&mut self) -> anyhow::Result<()> {
        self.last_reading = Instant::now();
        let (now, window) = (wall_time(), WINDOW_SECONDS * 1_000_000);
        let (count, mean) = self
            .sent
            .entry(event_time(Some(now - now % window)))
            .or_default();
        for (index, sensor) in self.sensors.iter().enumerate() {
            let warmth = if index == UNLUCKY { self.warmth } else { 0.0 };
            let celsius = f64::from(self.rng.u8(30..50)) / 10.0 + warmth;
            sensor.send(format!(r#"{{"ts": {now}, "celsius": {celsius}}}"#).into())?;
            *count += 1;
            *mean += (celsius - *mean) / *count as f64;
        }
        Ok(())
    }

    /// The file may be in the middle of a correction, so a line counts only when it is whole.
    fn show_averages(&mut self) {
        let text =
            fs::read_to_string(self.folders.results.join("averages.csv")).unwrap_or_default();
        let parse = |line: &str| {
            let mut fields = line.strip_suffix('\n')?.split(',');
            let start = fields.next()?.to_owned();
            Some((
                start,
                (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?),
            ))
        };
        for (start, (count, mean)) in text.split_inclusive('\n').filter_map(parse) {
            let line = format!("  {start}  {mean:.2} °C from {count} readings");
            match self.shown.insert(start, (count, mean)) {
                None => say(&line),
                Some((before, _)) if before == count => {}
                Some((before, old)) => {
                    self.corrections += 1;
                    say(&format!("{line}, corrected from {old:.2} °C and {before}"));
                }
            }
        }
    }
}
