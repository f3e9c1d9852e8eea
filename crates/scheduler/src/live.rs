//! The scheduler that the cloud runs: a planner, fed from measurements.

use std::collections::BTreeMap;
use std::time::Duration;

use super::estimate::{Estimator, LONG_BACKLOG};
use super::link::{Bottleneck, Limit, Traffic};
use super::pace::Overrun;
use super::{Decision, FogSample, HalfSample, Outlook, Pin, Planner, Settings, UplinkSample, pace};
use fogline_base::units::ByteRate;
use fogline_plan::graph::{OpSet, Replicable};

/// Everything measured about one fog.
struct Meters {
    estimator: Estimator,
    traffic: Traffic,
    link: Bottleneck,
    backlog: u64,
    topics_fall_behind: bool,
    observed_at: Option<Duration>,
    /// Its share of the budget, while that is enforced.
    pace: Option<f64>,
}

/// A long backlog is worth a new link only if it takes this long to leave.
const LONG_BACKLOG_SECONDS: f64 = 10.0;

/// Of a fog's quota, the part that is left for what it sends once the answers are paid for.
const UPWARD_PART: f64 = 0.5;

pub struct Scheduler {
    planner: Planner,
    /// Has the same fogs as the planner.
    meters: BTreeMap<String, Meters>,
    /// The fogs that are away, with their cuts and whatever was known of their streams.
    absent: BTreeMap<String, (OpSet, Option<Estimator>)>,
    shared_link: Bottleneck,
    overrun: Overrun,
    /// Whether the last round showed beyond doubt that no placement fits.
    is_infeasible: bool,
}

impl Scheduler {
    pub fn new(replicable: Replicable, settings: Settings) -> Self {
        Scheduler {
            planner: Planner::new(replicable, settings),
            meters: BTreeMap::new(),
            absent: BTreeMap::new(),
            shared_link: Bottleneck::default(),
            overrun: Overrun::default(),
            is_infeasible: false,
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

    /// Starts `fog` at the cut that it had when it left, which is no move, or else at the empty one.
    pub fn join(&mut self, fog: &str) {
        let (cut, estimator) = self.absent.remove(fog).unwrap_or_default();
        self.planner.join(fog);
        self.planner.resume(fog, cut);
        let meters = Meters {
            estimator: estimator.unwrap_or_else(|| Estimator::new(self.planner.replicable())),
            traffic: Traffic::default(),
            link: Bottleneck::default(),
            backlog: 0,
            topics_fall_behind: false,
            observed_at: None,
            pace: None,
        };
        self.meters.insert(fog.to_owned(), meters);
    }

    /// Gives a fog that has yet to join the cut that it had under an earlier scheduler.
    pub fn resume(&mut self, fog: &str, cut: OpSet) {
        self.absent.insert(fog.to_owned(), (cut, None));
    }

    pub fn leave(&mut self, fog: &str) {
        let cut = self.cut(fog).cloned();
        if let Some((cut, mut meters)) = cut.zip(self.meters.remove(fog)) {
            meters.estimator.restart();
            (self.absent).insert(fog.to_owned(), (cut, Some(meters.estimator)));
        }
        self.planner.leave(fog);
    }

    /// For a fog that is away and will not return.
    pub fn forget(&mut self, fog: &str) {
        self.absent.remove(fog);
    }

    /// Of the fogs that are there, and then of those that are away.
    pub fn cuts(&self) -> impl Iterator<Item = (&str, &OpSet)> {
        let present = self.meters.keys();
        let present = present.filter_map(|fog| Some((fog.as_str(), self.cut(fog)?)));
        present.chain(
            self.absent
                .iter()
                .map(|(fog, (cut, _))| (fog.as_str(), cut)),
        )
    }

    /// `rate` is the bytes a second, both ways, at which the fog's quota lasts the month.
    pub fn set_quota(&mut self, fog: &str, rate: Option<f64>) {
        let room = rate.map(|rate| rate.max(0.0) * UPWARD_PART);
        self.planner.set_quota(fog, room);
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
            meters.backlog = (sample.backlog_bytes).saturating_add(sample.topic_backlog_bytes);
            meters.topics_fall_behind = sample.topics_fall_behind;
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
        self.is_infeasible = self.planner.least_budget().is_some() && !self.may_yet_fit();
        let is_over = self.planner.predicted() > self.settings().uplink_max.0;
        // The true rate of topics shows only while they are not held back.
        let holds_topics = |meters: &Meters| meters.topics_fall_behind && meters.pace.is_some();
        (self.overrun).note(is_over || self.meters.values().any(holds_topics));
        self.set_paces();
        decisions
    }

    /// Applies pins and the fixed policies at once, even with no figures yet.
    pub fn enforce(&mut self) -> Vec<Decision> {
        self.refresh_profiles();
        let decisions = self.planner.enforce();
        self.set_paces();
        decisions
    }

    /// Whether `fog` has so many rows waiting for its pace that a deeper cut should take them too.
    pub fn has_long_backlog(&self, fog: &str) -> bool {
        self.meters.get(fog).is_some_and(|meters| {
            let is_long = |pace: f64| meters.backlog as f64 > pace * LONG_BACKLOG_SECONDS;
            meters.backlog > LONG_BACKLOG && meters.pace.is_some_and(is_long)
        })
    }

    /// The most bytes a second that `fog` may send, if there is a limit.
    pub fn pace(&self, fog: &str) -> Option<f64> {
        self.meters.get(fog)?.pace
    }

    pub fn outlook(&self) -> Outlook {
        let mut outlook = self.planner.outlook();
        let capacity = |link: &Bottleneck| link.limit().map(|limit| ByteRate(limit.capacity));
        for (fog, meters) in outlook.fogs.iter_mut().zip(self.meters.values()) {
            fog.measured = ByteRate(meters.traffic.rate());
            fog.backlog_bytes = meters.backlog;
            fog.link_capacity = capacity(&meters.link);
            fog.pace = meters.pace.map(ByteRate);
            outlook.measured.0 += fog.measured.0;
        }
        outlook.least_budget = outlook.least_budget.filter(|_| self.is_infeasible);
        outlook.link_capacity = capacity(&self.shared_link);
        outlook
    }

    fn refresh_profiles(&mut self) {
        for (fog, meters) in &self.meters {
            let profile = meters.estimator.profile(self.planner.replicable());
            self.planner.set_profile(fog, profile);
        }
    }

    /// Until a partial has flushed, its figure is only an upper bound, and at first a loose one.
    fn may_yet_fit(&self) -> bool {
        let least = |(fog, meters): (&String, &Meters)| {
            (self.planner).least_bytes_without(fog, meters.estimator.unflushed())
        };
        self.meters.iter().map(least).sum::<f64>() <= self.planner.available()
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
        // What waits for the budget gets through only if the placement leaves some of it.
        let catching_up = traffic().any(Traffic::is_held_back).then_some(Limit {
            capacity: budget,
            draining: true,
        });
        self.shared_link.update(shared, delivered, budget);
        self.planner
            .limit_total(self.shared_link.limit().or(catching_up));
        for (fog, meters) in &mut self.meters {
            let own = !shared && meters.traffic.is_congested();
            meters.link.update(own, meters.traffic.rate(), budget);
            let has_backlog = meters.backlog > LONG_BACKLOG;
            (self.planner).limit_fog(fog, meters.link.limit(), has_backlog);
        }
    }

    /// A budget is enforced under the hard cap, and one that the user stated while the placement fits it.
    fn set_paces(&mut self) {
        let settings = *self.settings();
        if !(settings.hard_cap || settings.is_budget_stated && !self.overrun.is_lasting()) {
            return (self.meters.values_mut()).for_each(|meters| meters.pace = None);
        }
        let (period, budget) = (settings.period, settings.uplink_max.0);
        let demands: Vec<f64> = (self.planner.forecasts().zip(self.meters.values()))
            .map(|(forecast, meters)| pace::demand(forecast, meters.backlog, period, budget))
            .collect();
        let present = self.meters.values().map(|own| own.pace.unwrap_or(0.0));
        let mut shares = Vec::from_iter(present);
        pace::rebalance(&mut shares, &demands, period, budget);
        for (meters, share) in self.meters.values_mut().zip(shares) {
            meters.pace = Some(share);
        }
    }
}
