//! Sites at real speed, where rows are few and packets and moves weigh as much as they do.
//!
//! The job is a filter that drops a column, and a partial with a quarter-hour pane.

use std::collections::BTreeSet;
use std::time::Duration;

use super::rig::ROOMY;
use crate::*;
use fogline_base::units::ByteRate;
use fogline_plan::graph::shapes;

const PANE_SECONDS: u64 = 900;
const FRAME_BYTES: u32 = 74;
const ROW_BYTES: u64 = 20;

struct Site {
    name: String,
    /// Rows that its edge has yet to send.
    waiting: u64,
    groups: BTreeSet<u64>,
}

struct Fleet {
    scheduler: Scheduler,
    sites: Vec<Site>,
    decisions: Vec<Decision>,
    /// Each site's mean.
    rows_a_second: u64,
    /// The seconds between an edge's batches.
    gap: u64,
    /// What is left of a row after the filter.
    filtered_bytes: u64,
    keys: u64,
    group_bytes: u64,
    backlog_bytes: u64,
    seconds: u64,
    rng: fastrand::Rng,
}

impl Fleet {
    /// A taxi rush hour on three fogs.
    fn new(settings: Settings, seed: u64) -> Self {
        let mut scheduler = Scheduler::new(shapes::chain(2), settings);
        let sites = ["a", "b", "c"].map(|name| {
            scheduler.join(name);
            Site {
                name: name.into(),
                waiting: 0,
                groups: BTreeSet::new(),
            }
        });
        Fleet {
            scheduler,
            sites: sites.into(),
            decisions: Vec::new(),
            rows_a_second: 2,
            gap: 1,
            filtered_bytes: 12,
            keys: 60,
            group_bytes: 14,
            backlog_bytes: 0,
            seconds: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.seconds += 1;
            (0..self.sites.len()).for_each(|site| self.sample(site));
            self.decisions.extend(self.scheduler.round());
        }
    }

    fn sample(&mut self, site: usize) {
        let (site, rng) = (&mut self.sites[site], &mut self.rng);
        site.waiting += (0..4 * self.rows_a_second)
            .filter(|_| rng.u8(..4) == 0)
            .count() as u64;
        let rows = match self.seconds % self.gap {
            0 => std::mem::take(&mut site.waiting),
            _ => 0,
        };
        let batches = u64::from(rows > 0);
        site.groups.extend((0..rows).map(|_| rng.u64(..self.keys)));
        let state = site.groups.len() as u64 * self.group_bytes;
        let flushes = u64::from(self.seconds.is_multiple_of(PANE_SECONDS));
        site.groups.retain(|_| flushes == 0);
        let passing = |row_bytes| OpSample {
            rows_out: rows,
            batches_out: batches,
            bytes_out: rows * row_bytes,
            ..OpSample::default()
        };
        // Waking up takes most of the time, and that varies widely.
        let filter = OpSample {
            rows_in: rows,
            cpu_micros: batches * rng.u64(50..800),
            ..passing(self.filtered_bytes)
        };
        let partial = OpSample {
            rows_in: rows,
            cpu_micros: batches * rng.u64(50..800),
            flushes,
            bytes_out: state * flushes,
            pending_bytes: state * (1 - flushes),
            ..OpSample::default()
        };
        let depth = self.scheduler.cut(&site.name).unwrap().len();
        let ops = [passing(ROW_BYTES), filter, partial];
        let [on_fog, in_cloud] = [true, false].map(|is_fog| HalfSample {
            span_micros: 1_000_000,
            ops: Vec::from_iter((0..3).map(|op| match (op <= depth) == is_fog {
                true => ops[op],
                false => OpSample::default(),
            })),
        });
        let report = FogSample {
            half: on_fog,
            capacity: ROOMY,
            backlog_bytes: self.backlog_bytes,
            topic_backlog_bytes: 0,
            topics_fall_behind: false,
            arrivals: Arrivals {
                received: batches,
                spooled: batches,
                bursts: batches,
            },
            frame_bytes: FRAME_BYTES,
        };
        self.scheduler.report(&site.name, report);
        let now = Duration::from_secs(self.seconds);
        (self.scheduler).observe(now, &site.name, in_cloud, UplinkSample::default());
    }
}

#[test]
fn a_rush_hour_takes_one_move_for_each_fog() {
    for seed in 0..20 {
        let mut fleet = Fleet::new(Settings::default(), seed);
        fleet.run(25 * 60);
        let depths = Vec::from_iter(fleet.decisions.iter().map(|made| made.cut.len()));
        assert_eq!(depths, [2; 3], "seed {seed}: {:#?}", fleet.decisions);
    }
}

#[test]
fn a_small_saving_waits_until_it_would_have_paid_for_the_move() {
    // Only the filter saves anything: 8 bytes a second, against the 468 of a move.
    let mut fleet = Fleet::new(Settings::default(), 0);
    (fleet.filtered_bytes, fleet.keys, fleet.group_bytes) = (16, u64::MAX, 200);
    fleet.run(60);
    assert_eq!(fleet.decisions, []);
    fleet.run(25 * 60);
    assert_eq!(fleet.decisions.len(), 3, "{:#?}", fleet.decisions);
}

#[test]
fn no_policy_withdraws_while_the_rows_of_an_ended_input_still_wait() {
    for policy in [Policy::Rcs, Policy::Soo, Policy::Adaptive] {
        let settings = Settings {
            policy,
            uplink_max: ByteRate(5e3),
            uplink_min: ByteRate(2e3),
            ..Settings::default()
        };
        let mut fleet = Fleet::new(settings, 0);
        fleet.rows_a_second = 1_000;
        fleet.run(30);
        assert!(!std::mem::take(&mut fleet.decisions).is_empty());
        (fleet.rows_a_second, fleet.backlog_bytes) = (0, 100_000);
        fleet.run(120);
        assert_eq!(fleet.decisions, [], "{policy}");
    }
}

#[test]
fn the_bursts_of_an_sd_card_are_a_steady_rate() {
    for policy in [Policy::Adaptive, Policy::Rcs] {
        // Forwarding takes two thirds of the budget, and the fogs are too dear to use unforced.
        let mut settings = Settings {
            policy,
            uplink_max: ByteRate(90e3),
            uplink_min: ByteRate(50e3),
            ..Settings::default()
        };
        settings.weights.network = 0.0;
        let mut fleet = Fleet::new(settings, 0);
        (fleet.rows_a_second, fleet.gap) = (1_000, 5);
        // The first burst is taken for a second's rows.
        fleet.run(120);
        fleet.decisions.clear();
        for _ in 0..120 {
            fleet.run(1);
            let input = fleet.scheduler.outlook().fogs[0].input.0;
            assert!((19e3..21e3).contains(&input), "{policy}: {input}");
        }
        assert_eq!(fleet.decisions, [], "{policy}");
    }
}

#[test]
fn no_placement_fits_only_once_the_partials_have_shown_it() {
    // The three flushes take about 3 bytes a second.
    for (budget, fits) in [(10.0, true), (2.0, false)] {
        let settings = Settings {
            policy: Policy::Cloud,
            uplink_max: ByteRate(budget),
            ..Settings::default()
        };
        let mut fleet = Fleet::new(settings, 0);
        fleet.rows_a_second = 200;
        for second in 1..2 * PANE_SECONDS {
            fleet.run(1);
            let least = fleet.scheduler.outlook().least_budget;
            assert_eq!(least.is_none(), fits || second < PANE_SECONDS, "{second} s");
        }
    }
}
