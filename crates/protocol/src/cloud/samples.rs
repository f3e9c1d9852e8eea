//! Fetches a few of the edges' latest rows, for previews.
//!
//! They travel among the rows, so they are paced, and count in the budget and in quotas. Each sample is kept
//! until the budget has paid for it many times over.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use fogline_plan::graph::TableKey;

use super::Cloud;
use super::edge_registry::Presence;
use crate::link::PeerId;
use crate::message::{CloudToFog, Slot};
use crate::sample::{MAX_BYTES, MAX_ROWS, Sample, SampleRequest};

/// A sample takes so many seconds of the budget, but each edge that is asked gets at least these bytes.
const BUDGET_SECONDS: f64 = 1.0;
const LEAST_BYTES: usize = 1_000;
const MAX_EDGES: usize = 8;

/// The part of the budget that a table's samples may take in the long run.
const SHARE: f64 = 0.1;
/// What a question and its answer cost besides the rows.
const PACKET_BYTES: usize = 320;

/// The least that a sample is kept, so that edits to a query are tried on the same rows.
const LEAST_LIFE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(3);
/// Rows that came too late for one preview wait so long for the next. Otherwise a busy link would allow none.
const UNUSED_LIFE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Samples {
    tables: BTreeMap<TableKey, Sampling>,
    /// How many edges have been asked, so that they take turns.
    turn: usize,
}

struct Sampling {
    asked: Duration,
    awaited: BTreeSet<(PeerId, Slot)>,
    answers: Vec<(String, Bytes)>,
    /// How many of those a preview has had.
    used: usize,
    /// What it has taken on the uplink, and the most that one more answer can.
    bytes: usize,
    each: usize,
}

pub struct TableSample {
    /// Encoded rows, each batch after the name of its edge.
    pub answers: Vec<(String, Bytes)>,
    /// How many edges were asked and have not answered.
    pub unanswered: usize,
    pub age: Duration,
}

impl Cloud {
    /// Asks the edges, unless the last sample must still do. `None` means: call again, answers are on their way.
    pub fn sample(&mut self, now: Duration, table: TableKey) -> Option<TableSample> {
        let budget = self.placement.scheduler.settings().uplink_max.0;
        let declared = self.ledger.job.tables();
        (self.samples.tables)
            .retain(|key, _| *key == table || declared.iter().any(|own| own.key == *key));
        let is_kept = |last: &Sampling| last.is_kept(now, budget);
        if !self.samples.tables.get(&table).is_some_and(is_kept) {
            let sampling = self.ask_for_sample(now, table, budget);
            self.samples.tables.insert(table, sampling);
        }
        self.samples.tables.get_mut(&table)?.read(now)
    }

    fn ask_for_sample(&mut self, now: Duration, table: TableKey, budget: f64) -> Sampling {
        let members = self.ledger.edge_registry.members.values();
        let attached = members.filter_map(|member| match member.presence {
            Presence::Attached { peer, slot, .. } => {
                Some((member.newest.contains_key(&table), (peer, slot)))
            }
            Presence::Away { .. } => None,
        });
        let mut edges = Vec::from_iter(attached);
        if edges.iter().any(|&(feeds_it, _)| feeds_it) {
            edges.retain(|&(feeds_it, _)| feeds_it);
        }
        let bytes = ((budget * BUDGET_SECONDS) as usize).clamp(LEAST_BYTES, MAX_BYTES);
        let count = edges.len().min(MAX_EDGES).min(bytes / LEAST_BYTES);
        let in_turn = edges
            .iter()
            .cycle()
            .skip(self.samples.turn % edges.len().max(1));
        let awaited = BTreeSet::from_iter(in_turn.take(count).map(|&(_, route)| route));
        self.samples.turn += count;
        let each = bytes / count.max(1);
        for &(peer, slot) in &awaited {
            let (rows, bytes) = ((MAX_ROWS / count) as u32, each as u32);
            let request = SampleRequest { table, rows, bytes };
            self.listening
                .send(peer, &CloudToFog::Sample(slot, request));
        }
        Sampling {
            asked: now,
            awaited,
            answers: Vec::new(),
            used: 0,
            bytes: count * PACKET_BYTES,
            each,
        }
    }
}

impl Sampling {
    fn is_kept(&self, now: Duration, budget: f64) -> bool {
        let age = now.saturating_sub(self.asked);
        let life = match self.answers.len() {
            0 => PATIENCE * 3 / 2,
            count if count > self.used => UNUSED_LIFE,
            _ => LEAST_LIFE,
        };
        let bytes = self.bytes + self.awaited.len() * self.each;
        age < life || age.as_secs_f64() * SHARE * budget < bytes as f64
    }

    fn read(&mut self, now: Duration) -> Option<TableSample> {
        let age = now.saturating_sub(self.asked);
        if !self.awaited.is_empty() && age < PATIENCE {
            return None;
        }
        self.used = self.answers.len();
        Some(TableSample {
            answers: self.answers.clone(),
            unanswered: self.awaited.len(),
            age,
        })
    }
}

impl Samples {
    /// Keeps only what was asked for.
    pub fn take(&mut self, route: (PeerId, Slot), edge: &str, Sample { table, columns }: Sample) {
        if let Some(own) = self.tables.get_mut(&table)
            && own.awaited.remove(&route)
            && (1..=MAX_BYTES).contains(&columns.len())
        {
            own.bytes += columns.len();
            own.answers.push((edge.to_owned(), columns));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_come_late_serve_the_next_preview() {
        let (at, budget) = (Duration::from_secs, 1_000.0);
        let mut sampling = Sampling {
            asked: at(0),
            awaited: BTreeSet::new(),
            answers: Vec::new(),
            used: 0,
            bytes: 1_000,
            each: 1_000,
        };
        assert!(
            sampling
                .read(at(3))
                .is_some_and(|own| own.answers.is_empty())
        );
        assert!(sampling.is_kept(at(9), budget) && !sampling.is_kept(at(60), budget));
        sampling.answers.push(("edge".into(), "rows".into()));
        assert!(sampling.is_kept(at(60), budget));
        assert!(
            sampling
                .read(at(60))
                .is_some_and(|own| own.answers.len() == 1)
        );
        assert!(!sampling.is_kept(at(61), budget));
    }
}
