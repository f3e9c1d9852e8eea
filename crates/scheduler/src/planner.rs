//! Holds the placement, and lets the policy change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::catalogue::{Catalogue, Choice};
use super::cost::CostModel;
use super::link::Limit;
use super::policy::{Round, Site, adaptive, backlog, fixed, quota, rcs, soo};
use super::{Decision, FogOutlook, Outlook, Pin, Policy, Profile, Program, Settings};
use fogline_base::units::ByteRate;
use fogline_plan::graph::{OpId, OpSet, Replicable};

/// Works on profiles alone, so a live cluster, a trace and a scenario all drive the same code.
pub struct Planner {
    catalogue: Catalogue,
    settings: Settings,
    sites: BTreeMap<String, Site>,
    pins: BTreeMap<String, Pin>,
    total_limit: Option<Limit>,
    history: adaptive::History,
    /// The least B that any placement reached in the last round.
    least_bytes: f64,
    proven: bool,
}

impl Planner {
    pub fn new(replicable: Replicable, settings: Settings) -> Self {
        Planner {
            catalogue: Catalogue::new(replicable),
            settings,
            sites: BTreeMap::new(),
            pins: BTreeMap::new(),
            total_limit: None,
            history: adaptive::History::default(),
            least_bytes: 0.0,
            proven: false,
        }
    }

    pub fn replicable(&self) -> &Replicable {
        self.catalogue.replicable()
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn set_settings(&mut self, settings: Settings) {
        self.settings = settings;
    }

    pub fn join(&mut self, fog: &str) {
        let site = Site::new(Profile::idle(self.replicable()));
        self.sites.insert(fog.to_owned(), site);
    }

    pub fn resume(&mut self, fog: &str, cut: OpSet) {
        if let Some(site) = self.sites.get_mut(fog) {
            site.cut = Arc::new(cut);
        }
    }

    pub fn leave(&mut self, fog: &str) {
        self.sites.remove(fog);
    }

    pub fn cut(&self, fog: &str) -> Option<&OpSet> {
        self.sites.get(fog).map(|site| &*site.cut)
    }

    pub fn pin(&mut self, fog: &str, pin: Pin) {
        match pin {
            Pin::Auto => self.pins.remove(fog),
            Pin::Cloud | Pin::Fog => self.pins.insert(fog.to_owned(), pin),
        };
    }

    pub fn pins(&self) -> &BTreeMap<String, Pin> {
        &self.pins
    }

    /// `profile` must [suit](Profile::suits) the graph.
    pub(crate) fn set_profile(&mut self, fog: &str, profile: Profile) {
        debug_assert!(profile.suits(self.replicable()), "{profile:?}");
        if let Some(site) = self.sites.get_mut(fog) {
            site.profile = profile;
        }
    }

    pub fn profiles(&self) -> impl Iterator<Item = (&str, &Profile)> {
        self.sites
            .iter()
            .map(|(fog, site)| (fog.as_str(), &site.profile))
    }

    pub fn round(&mut self) -> Vec<Decision> {
        let mut history = self.history;
        let mut round = self.begin();
        fixed::hold(&mut round, fixed::ROOM_TO_GROW);
        round.list_candidates();
        quota::narrow(&mut round);
        let mut proven = false;
        match round.settings.policy {
            Policy::Cloud | Policy::Fog => {}
            Policy::Rcs => rcs::plan(&mut round),
            Policy::Soo => proven = soo::plan(&mut round),
            Policy::Adaptive => adaptive::plan(&mut round, &mut history),
        }
        backlog::hold(&mut round);
        quota::enforce(&mut round);
        let least_bytes = round.least_bytes();
        let decisions = round.finish();
        (self.history, self.least_bytes, self.proven) = (history, least_bytes, proven);
        decisions
    }

    /// Applies only the pins and the fixed policies.
    pub fn enforce(&mut self) -> Vec<Decision> {
        let mut round = self.begin();
        fixed::hold(&mut round, 1.0);
        round.finish()
    }

    /// Whether the last round was `soo`'s and ended with a proof that nothing is better.
    pub(crate) fn is_proven_optimal(&self) -> bool {
        self.proven
    }

    /// The integer program that `soo` would solve now, pins aside.
    pub fn program(&self) -> Program {
        let fogs: Vec<(&str, &Profile)> = self.profiles().collect();
        Program::new(&self.catalogue, &self.settings, &fogs)
    }

    /// All that follows from the profiles. Measurements are the caller's to add.
    pub fn outlook(&self) -> Outlook {
        let model = CostModel::new(&self.settings, self.sites.len());
        let mut outlook = Outlook::default();
        let mut costs = Vec::with_capacity(self.sites.len());
        for (name, site) in &self.sites {
            let (choice, usage) = (self.value(site), site.profile.usage(&site.cut));
            costs.push(model.of(&site.profile, &choice));
            outlook.predicted.0 += choice.bytes;
            let (input, crossing) = (
                site.profile.input(self.replicable()),
                self.replicable().crossing(&site.cut),
            );
            let output: f64 = crossing.iter().map(|op| site.profile.loads[op].bytes).sum();
            outlook.fogs.push(FogOutlook {
                name: name.clone(),
                input: ByteRate(input),
                saved: if site.cut.is_empty() {
                    0.0
                } else {
                    input - output
                },
                predicted: ByteRate(choice.bytes),
                cpu_share: usage.cpu,
                memory_share: usage.memory,
                pin: self.pins.get(name).copied().unwrap_or_default(),
                ..FogOutlook::default()
            });
        }
        outlook.cost = costs.into_iter().sum();
        outlook.least_budget = self.least_budget();
        outlook
    }

    /// The budget, or what the shared link carries if that is less.
    pub(super) fn available(&self) -> f64 {
        let budget = self.settings.uplink_max.0;
        (self.total_limit).map_or(budget, |limit| limit.capacity.min(budget))
    }

    pub(super) fn least_budget(&self) -> Option<ByteRate> {
        (self.least_bytes > self.available()).then_some(ByteRate(self.least_bytes))
    }

    /// The least that `fog` could send if the `silent` operators put out nothing.
    pub(super) fn least_bytes_without(&self, fog: &str, silent: impl Iterator<Item = OpId>) -> f64 {
        let Some(site) = self.sites.get(fog) else {
            return 0.0;
        };
        let mut profile = site.profile.clone();
        silent.for_each(|op| profile.loads[op].bytes = 0.0);
        let choices = match self.pins.contains_key(fog) {
            true => vec![self.catalogue.value(&profile, Arc::clone(&site.cut))],
            false => self.catalogue.fitting(&profile, None),
        };
        (choices.iter()).fold(f64::INFINITY, |least, choice| least.min(choice.bytes))
    }

    /// Tells `adaptive` that the shared link carries only so many bytes a second.
    pub(super) fn limit_total(&mut self, limit: Option<Limit>) {
        self.total_limit = limit;
    }

    /// Likewise for one fog's own link. Every policy hears whether many rows wait for that.
    pub(super) fn limit_fog(&mut self, fog: &str, limit: Option<Limit>, has_backlog: bool) {
        if let Some(site) = self.sites.get_mut(fog) {
            (site.limit, site.has_backlog) = (limit, has_backlog);
        }
    }

    /// Tells every policy that the fog's quota lasts only if it sends at most `room` bytes a second.
    pub(super) fn set_quota(&mut self, fog: &str, room: Option<f64>) {
        if let Some(site) = self.sites.get_mut(fog) {
            site.quota = room;
        }
    }

    /// B for the present placement.
    pub(super) fn predicted(&self) -> f64 {
        self.sites.values().map(|site| self.value(site).bytes).sum()
    }

    pub(super) fn streams(&self, fog: &str) -> bool {
        self.cut(fog).is_none_or(|cut| self.catalogue.streams(cut))
    }

    /// What each fog is about to send, in the order of their names.
    pub(super) fn forecasts(&self) -> impl Iterator<Item = f64> {
        let forecast = |site: &Site| self.value(site).bytes * (1.0 + site.profile.trend);
        self.sites.values().map(forecast)
    }

    fn value(&self, site: &Site) -> Choice {
        self.catalogue.value(&site.profile, Arc::clone(&site.cut))
    }

    fn begin(&mut self) -> Round<'_> {
        let (sites, pins) = (&mut self.sites, &self.pins);
        Round::new(
            &self.catalogue,
            &self.settings,
            self.total_limit,
            sites,
            pins,
        )
    }
}
