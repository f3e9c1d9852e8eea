//! Idempotency keys for rows that leave before their checkpoint.
//!
//! A crash makes such rows again, but maybe in another order, so a key cannot be a row's number. It
//! is a hash of the row and its window, and a count that tells equal rows apart.

use std::collections::BTreeMap;

use fogline_operators::Batch;
use serde::{Deserialize, Serialize};

use super::piece::integers;

/// Rows with no window can repeat for ever, so they share this many counts. If two rows of one count
/// change places after a crash, they get new keys: the receiver sees a repeat, and loses nothing.
const COUNTS: u64 = 1024;
/// Beyond this many rows, the windows that have passed are forgotten.
const REMEMBERED: usize = 4096;

/// One query's. A checkpoint holds it as it was after that checkpoint's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowKeys {
    /// Sets this query apart from the same on another node, or before a reset.
    seed: u64,
    counts: BTreeMap<u16, u64>,
    /// By due time and hash. A window closes within one checkpoint, so this need not outlast a crash.
    #[serde(skip)]
    in_windows: BTreeMap<(i64, u64), u64>,
}

/// Nodes with no clock can seed a plain generator alike.
pub(super) fn random() -> u64 {
    getrandom::u64().unwrap_or_else(|_| fastrand::u64(..))
}

impl RowKeys {
    pub(super) fn new() -> Self {
        RowKeys {
            seed: random(),
            counts: BTreeMap::new(),
            in_windows: BTreeMap::new(),
        }
    }

    pub(super) fn snapshot(&self) -> Self {
        RowKeys {
            seed: self.seed,
            counts: self.counts.clone(),
            in_windows: BTreeMap::new(),
        }
    }

    /// Adds two columns to rows whose last one has their due times.
    pub(super) fn add_to(&mut self, rows: &Batch) -> Batch {
        let (digests, due) = (rows.digests(), rows.integers(rows.columns().len() - 1));
        let earliest = due.iter().filter(|&&due| due != i64::MIN).min();
        if let Some(&earliest) = earliest.filter(|_| self.in_windows.len() > REMEMBERED) {
            self.in_windows = self.in_windows.split_off(&(earliest, 0));
        }
        let counts = digests.iter().zip(due).map(|(&digest, &due)| {
            let count = match due {
                i64::MIN => self.counts.entry((digest % COUNTS) as u16).or_default(),
                _ => self.in_windows.entry((due, digest)).or_default(),
            };
            *count = count.wrapping_add(1);
            self.seed.wrapping_add(*count) as i64
        });
        let counts = integers(counts.collect());
        let digests = integers(digests.into_iter().map(|digest| digest as i64).collect());
        rows.beside(&digests).beside(&counts)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn keys(of: &mut RowKeys, due: i64, values: &[i64]) -> BTreeSet<(i64, i64)> {
        let rows = integers(values.to_vec()).beside(&integers(vec![due; values.len()]));
        let rows = of.add_to(&rows);
        let halves = rows.integers(2).iter().zip(rows.integers(3));
        halves.map(|(high, low)| (*high, *low)).collect()
    }

    #[test]
    fn equal_rows_differ_and_a_replay_in_another_order_repeats_the_keys() {
        for due in [i64::MIN, 60] {
            let mut live = RowKeys::new();
            let earlier = keys(&mut live, due.saturating_sub(60), &[7]);
            let mut restarted = live.snapshot();
            let sent = keys(&mut live, due, &[7, 8, 7]);
            assert!(sent.len() == 3 && sent.is_disjoint(&earlier));
            let mut again = keys(&mut restarted, due, &[8, 7]);
            again.extend(keys(&mut restarted, due, &[7]));
            assert_eq!(again, sent);
            assert!(keys(&mut RowKeys::new(), due, &[7, 8, 7]).is_disjoint(&sent));
        }
    }
}
