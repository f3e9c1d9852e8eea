//! Each topic's counters since the broker started, for its metrics.

use std::collections::BTreeMap;

use crate::message::TopicCounters;

/// A topic has 32 series, so this keeps a scrape to about a megabyte.
const MAX_NAMED: usize = 500;

/// The first topics to have traffic are counted by name, and the rest together under an empty one.
#[derive(Clone, Default)]
pub(super) struct Totals(pub BTreeMap<String, TopicCounters>);

impl Totals {
    pub fn add(&mut self, name: &[u8], counters: &TopicCounters) {
        if *counters == TopicCounters::default() {
            return;
        }
        let name = String::from_utf8_lossy(name);
        let is_named = self.0.len() < MAX_NAMED || self.0.contains_key(&*name);
        let key = if is_named { name.into() } else { String::new() };
        self.0.entry(key).or_default().merge(counters);
    }
}
