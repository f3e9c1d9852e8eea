//! Who has subscribed to what.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

pub struct Prefixes<T> {
    holders: BTreeMap<Bytes, BTreeSet<T>>,
    /// How many prefixes have each length. A lookup tries only those lengths.
    lengths: BTreeMap<usize, usize>,
}

impl<T> Default for Prefixes<T> {
    fn default() -> Self {
        Self {
            holders: BTreeMap::new(),
            lengths: BTreeMap::new(),
        }
    }
}

impl<T: Copy + Ord> Prefixes<T> {
    /// Returns whether nobody held the prefix before.
    pub fn insert(&mut self, prefix: Bytes, holder: T) -> bool {
        let length = prefix.len();
        let holders = self.holders.entry(prefix).or_default();
        let is_new = holders.is_empty();
        holders.insert(holder);
        *self.lengths.entry(length).or_default() += usize::from(is_new);
        is_new
    }

    /// Returns whether that was the prefix's last holder.
    pub fn remove(&mut self, prefix: &[u8], holder: T) -> bool {
        let holders = self.holders.get_mut(prefix);
        let was_last = holders.is_some_and(|holders| holders.remove(&holder) && holders.is_empty());
        if was_last {
            self.holders.remove(prefix);
            self.lengths
                .entry(prefix.len())
                .and_modify(|count| *count -= 1);
            self.lengths.retain(|_, count| *count > 0);
        }
        was_last
    }

    pub(crate) fn remove_holder(&mut self, holder: T) {
        for prefix in self.prefixes().cloned().collect::<Vec<_>>() {
            self.remove(&prefix, holder);
        }
    }

    pub fn prefixes(&self) -> impl ExactSizeIterator<Item = &Bytes> {
        self.holders.keys()
    }

    /// Each holder once, however many of its prefixes match.
    pub fn matching(&self, topic: &[u8]) -> Vec<T> {
        let prefixes = self.lengths.keys().map_while(|&length| topic.get(..length));
        let mut found: Vec<T> = prefixes
            .filter_map(|prefix| self.holders.get(prefix))
            .flatten()
            .copied()
            .collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_matches_as_a_search_of_every_subscription_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        let word = |rng: &mut fastrand::Rng| -> Bytes {
            (0..rng.usize(..4)).map(|_| rng.u8(..2)).collect()
        };
        let (mut prefixes, mut all) = (Prefixes::default(), BTreeSet::new());
        for _ in 0..2_000 {
            let (holder, prefix, topic) = (rng.u8(..4), word(&mut rng), word(&mut rng));
            if rng.u8(..3) == 0 {
                prefixes.insert(prefix.clone(), holder);
                all.insert((holder, prefix));
            } else {
                prefixes.remove(&prefix, holder);
                all.remove(&(holder, prefix));
            }
            let matches = all.iter().filter(|(_, prefix)| topic.starts_with(prefix));
            let expected: BTreeSet<u8> = matches.map(|(holder, _)| *holder).collect();
            assert_eq!(prefixes.matching(&topic), Vec::from_iter(expected));
        }
    }
}
