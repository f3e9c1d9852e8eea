//! The scheduler that the cloud runs: a planner, fed from measurements.

use std::collections::BTreeMap;
use std::time::Duration;

use super::estimate::Estimator;
use super::link::{Bottleneck, Traffic};
use super::{Decision, FogSample, HalfSample, Outlook, Pin, Planner, Settings, UplinkSample, pace};
use fogline_base::units::ByteRate;
use fogline_plan::graph::{OpSet, Replicable};

/// Everything measured about one fog.
struct Meters {
    estimator: Estimator,
    traffic: Traffic,
    link: Bottleneck,
    backlog: u64,
    observed_at: Option<Duration>,
    /// Its share of the hard cap since the last round.
    pace: Option<f64>,
}

pub struct Scheduler {
    planner: Planner,
    /// Has the same fogs as the planner.
    meters: BTreeMap<String, Meters>,
    shared_link: Bottleneck,
}

impl Scheduler {
    pub fn new(replicable: Replicable, settings: Settings) -> Self {
        Scheduler {
            planner: Planner::new(replicable, settings),
            meters: BTreeMap::new(),
            shared_link: Bottleneck::default(),
        }
    }

    pub fn planner(&self) -> &Planner {
        &self.planner
    }

    pub fn settings(&self) -> &Settings {
        self.planner.settings()
    }

    pub fn set_settings(&mut self, settings: Settings) {
        self.planner.set_settings(settings);
    }

    /// Starts `fog` afresh, at the empty cut.
    pub fn join(&mut self, fog: &str) {
        self.planner.join(fog);
        let meters = Meters {
            estimator: Estimator::new(self.planner.replicable()),
            traffic: Traffic::default(),
            link: Bottleneck::default(),
            backlog: 0,
            observed_at: None,
            pace: None,
        };
        self.meters.insert(fog.to_owned(), meters);
    }

    /// Takes a fog that has just joined to be at the cut that it had before. That is no move.
    pub fn resume(&mut self, fog: &str, cut: OpSet) {
        self.planner.resume(fog, cut);
    }

    pub fn leave(&mut self, fog: &str) {
        self.planner.leave(fog);
        self.meters.remove(fog);
    }

    pub fn cut(&self, fog: &str) -> Option<&OpSet> {
        self.planner.cut(fog)
    }

    /// A pin is kept by name, whether or not the fog is there.
    pub fn pin(&mut self, fog: &str, pin: Pin) {
        self.planner.pin(fog, pin);
    }

    pub fn pins(&self) -> &BTreeMap<String, Pin> {
        self.planner.pins()
    }

    /// Takes a fog's report, whose figures may be anything.
    pub fn report(&mut self, fog: &str, sample: FogSample) {
        if let Some(meters) = self.meters.get_mut(fog) {
            meters
                .estimator
                .report(&sample, self.planner.settings().period);
            meters.backlog = sample.backlog_bytes;
        }
    }

    /// Takes what the cloud saw of `fog` since the last round. Call it just before each round.
    pub fn observe(&mut self, now: Duration, fog: &str, half: HalfSample, uplink: UplinkSample) {
        let Some(meters) = self.meters.get_mut(fog) else {
            return;
        };
        let period = self.planner.settings().period;
        let span = meters
            .observed_at
            .replace(now)
            .map_or(period, |then| now.saturating_sub(then));
        let seconds = span.as_secs_f64().max(1e-3);
        meters
            .estimator
            .observe(&half, uplink, seconds, self.planner.streams(fog));
        meters
            .traffic
            .add(uplink.bytes, seconds, meters.backlog, meters.pace);
    }

    /// Runs the policy. Call it once a period.
    pub fn round(&mut self) -> Vec<Decision> {
        self.judge_links();
        self.refresh_profiles();
        let decisions = self.planner.round();
        let paces = self.paces();
        for (index, meters) in self.meters.values_mut().enumerate() {
            meters.pace = paces.get(index).copied();
        }
        decisions
    }

    /// Applies pins and the fixed policies at once, even with no figures yet.
    pub fn enforce(&mut self) -> Vec<Decision> {
        self.refresh_profiles();
        self.planner.enforce()
    }

    pub fn outlook(&self) -> Outlook {
        let mut outlook = self.planner.outlook();
        let paces = self.paces();
        let capacity = |link: &Bottleneck| link.limit().map(|limit| ByteRate(limit.capacity));
        for (index, (fog, meters)) in outlook
            .fogs
            .iter_mut()
            .zip(self.meters.values())
            .enumerate()
        {
            fog.measured = ByteRate(meters.traffic.rate());
            fog.backlog_bytes = meters.backlog;
            fog.link_capacity = capacity(&meters.link);
            fog.pace = paces.get(index).copied().map(ByteRate);
            outlook.measured.0 += fog.measured.0;
        }
        outlook.link_capacity = capacity(&self.shared_link);
        outlook
    }

    fn refresh_profiles(&mut self) {
        for (fog, meters) in &self.meters {
            let profile = meters.estimator.profile(self.planner.replicable());
            self.planner.set_profile(fog, profile);
        }
    }

    /// A full link that fogs share holds back its heaviest senders and lets the light ones through.
    /// So it is blamed if those with a backlog are most of the fogs, or several that send most of
    /// the bytes. Otherwise their own links are.
    fn judge_links(&mut self) {
        let budget = self.settings().uplink_max.0;
        let traffic = || self.meters.values().map(|meters| &meters.traffic);
        let congested = || traffic().filter(|traffic| traffic.is_congested());
        let (count, theirs) = (congested().count(), congested().map(Traffic::rate));
        let delivered: f64 = traffic().map(Traffic::rate).sum();
        let shared =
            2 * count > self.meters.len() || (count > 1 && 2.0 * theirs.sum::<f64>() > delivered);
        self.shared_link.update(shared, delivered, budget);
        self.planner.limit_total(self.shared_link.limit());
        for (fog, meters) in &mut self.meters {
            let own = !shared && meters.traffic.is_congested();
            meters.link.update(own, meters.traffic.rate(), budget);
            self.planner.limit_fog(fog, meters.link.limit());
        }
    }

    /// Each fog's share of the hard cap, or nothing without one.
    fn paces(&self) -> Vec<f64> {
        let settings = self.settings();
        if !settings.hard_cap {
            return Vec::new();
        }
        let (period, budget) = (settings.period, settings.uplink_max.0);
        let demands: Vec<f64> = (self.planner.forecasts().zip(self.meters.values()))
            .map(|(forecast, meters)| pace::demand(forecast, meters.backlog, period, budget))
            .collect();
        pace::shares(&demands, period, budget)
    }
}
