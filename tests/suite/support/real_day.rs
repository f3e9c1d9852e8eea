//! The real day of trips, replayed from 05:00 to 05:00 in 30 seconds behind a counting relay.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use fogline_protocol::status::CloudStatus;

use super::answers;
use super::case::{Case, EDGES, FOGS};
use super::cluster::Cluster;
use super::relay::Relay;

/// Which fog each of ten trips in a row goes to: 4 : 3 : 2 : 1.
const SPLIT: [usize; 10] = [0, 1, 2, 0, 1, 3, 0, 2, 1, 0];

const ANSWERS: [&str; 2] = ["revenue.csv", "expensive.csv"];

pub struct RealDay {
    case: Case,
    files: [String; 4],
}

pub struct Replay {
    pub cluster: Cluster,
    pub relay: Relay,
    pub started: Instant,
}

pub struct Outcome {
    /// Bytes that the relay passed to the cloud in each second.
    pub seconds: Vec<usize>,
    pub status: CloudStatus,
    pub cluster: Cluster,
}

/// Runs `trial` with the day and its busiest second under `--policy cloud`, and compares the answers.
pub fn with_the_day(trial: impl FnOnce(&RealDay, usize) -> Outcome) {
    static PEAK: OnceLock<usize> = OnceLock::new();
    let Some(day) = RealDay::load() else { return };
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let peak = *PEAK.get_or_init(|| {
        let all_cloud = day.start("--policy cloud").finish();
        println!("all in the cloud: {:?}", all_cloud.seconds);
        for file in ANSWERS {
            fs::copy(all_cloud.cluster.path("out").join(file), kept.join(file)).unwrap();
        }
        all_cloud.peak()
    });
    let outcome = trial(&day, peak);
    for file in ANSWERS {
        answers::assert_same(&outcome.cluster.path("out").join(file), &kept.join(file));
    }
}

impl RealDay {
    /// `None` if the test must be skipped.
    fn load() -> Option<RealDay> {
        let case = Case::named("cell_revenue")?;
        let rows = answers::read(case.inputs[0].split_once('=').unwrap().1.as_ref());
        let dropoff = rows[0]
            .iter()
            .position(|name| name.contains("dropoff_datetime"))
            .unwrap();
        let mut files = [(); 4].map(|()| rows[0].join(",") + "\n");
        for (row, fog) in rows[1..].iter().zip(SPLIT.iter().cycle()) {
            let mut line = row.join(",") + "\n";
            if row[dropoff].as_str() < "2015-12-01 05" {
                line = line
                    .replace("2015-12-01", "2015-12-02")
                    .replace("2015-11-30", "2015-12-01");
            }
            files[*fog] += &line;
        }
        Some(RealDay { case, files })
    }

    /// Returns when the first rows are flowing.
    pub fn start(&self, cloud_flags: &str) -> Replay {
        let mut cluster = Cluster::new();
        let relay = Relay::to(cluster.cloud_port);
        cluster.uplink_port = relay.port;
        for ((edge, fog), text) in EDGES.iter().zip(FOGS).zip(&self.files) {
            fs::write(cluster.path(&format!("{edge}.csv")), text).unwrap();
            cluster.fog(fog, "");
        }
        cluster.cloud(
            &self.case.job,
            &format!("--expect-edges 4 --period 250ms {cloud_flags}"),
        );
        cluster.wait_for_status("the fogs have joined", |status| status.fogs.len() == 4);
        for (edge, fog) in EDGES.iter().zip(FOGS) {
            cluster.edge(edge, &[fog], &[format!("trips={edge}.csv")], "--speed 2880");
        }
        cluster.wait_for_status("rows flow", |status| {
            status.fogs.iter().any(|fog| fog.input_rows > 0)
        });
        Replay {
            cluster,
            relay,
            started: Instant::now(),
        }
    }
}

impl Replay {
    pub fn wait_for_noon(&self) -> CloudStatus {
        self.cluster.wait_for_status("it is noon", |status| {
            status.fogs.iter().map(|fog| fog.input_rows).sum::<u64>() > 110_000
        })
    }

    pub fn finish(mut self) -> Outcome {
        EDGES
            .iter()
            .for_each(|edge| self.cluster.wait_for_success(edge));
        let seconds = self.relay.each_second(self.started, Instant::now());
        let status = self
            .cluster
            .wait_for_status("all is written", |status| status.done);
        Outcome {
            seconds,
            status,
            cluster: self.cluster,
        }
    }
}

impl Outcome {
    pub fn peak(&self) -> usize {
        self.seconds.iter().copied().max().unwrap()
    }

    /// The share of seconds with no more than `bytes`.
    pub fn within(&self, bytes: usize) -> f64 {
        self.seconds
            .iter()
            .filter(|&&second| second <= bytes)
            .count() as f64
            / self.seconds.len() as f64
    }

    pub fn describe(&self, budget: usize) {
        println!(
            "budget {budget} B/s, kept in {:.0}% of seconds, peak {:.1}% of it, {:?}\n{:?}",
            self.within(budget) * 100.0,
            self.peak() as f64 / budget as f64 * 100.0,
            self.status.moves,
            self.seconds,
        );
    }
}
