//! How often each value occurred, in a vector that is sorted only when it is full or read.
//!
//! Unlike a tree or a hash table it goes through memory in order, so a value costs about the same
//! once the set has outgrown the processor's caches. A read sorts only what is new, as a run of its
//! own, so a large set can be read often.

use std::hint::select_unpredictable;
use std::iter::once;

/// A run is merged into the one before it unless that is this many times as long.
const RUN_RATIO: usize = 8;

/// The least room for new values after a sort.
const MIN_ROOM: usize = 4;

#[derive(Default)]
pub(super) struct Multiset<T> {
    /// Sorted runs, where a value has the running total of its run, then new values with their counts.
    entries: Vec<(T, u64)>,
    /// Where each run but the first starts.
    starts: Vec<usize>,
    /// Where the last run ends.
    sorted: usize,
}

impl<T: Copy + Ord> Multiset<T> {
    pub(super) fn of(counts: impl Iterator<Item = (T, u64)>) -> Self {
        Multiset {
            entries: counts.collect(),
            starts: Vec::new(),
            sorted: 0,
        }
    }

    /// Reading does not change it.
    pub(super) fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<(T, u64)>()
    }

    pub(super) fn is_full(&self) -> bool {
        self.entries.len() == self.entries.capacity()
    }

    /// Drops repeats, and leaves room for as many values again, which pays for the next sort.
    pub(super) fn make_room(&mut self) {
        self.merge_runs(usize::MAX);
        self.entries.reserve_exact(self.entries.len().max(MIN_ROOM));
    }

    /// Makes room for so many values at once, if it has none yet.
    pub(super) fn expect(&mut self, values: usize) {
        if self.entries.capacity() == 0 {
            self.entries.reserve_exact(values);
        }
    }

    pub(super) fn add(&mut self, value: T, times: u64) {
        self.entries.push((value, times));
    }

    /// Each distinct value in order, with how often it occurred.
    pub(super) fn counts(&mut self) -> impl Iterator<Item = (T, u64)> {
        self.merge_runs(usize::MAX);
        self.entries.iter().scan(0, |before, &(value, total)| {
            Some((value, total - std::mem::replace(before, total)))
        })
    }

    /// The number of distinct values. It keeps a value out of a second run by forgetting counts, so
    /// it must not be mixed with [`ranks`](Self::ranks).
    pub(super) fn distinct(&mut self) -> usize {
        if self.sorted <= RUN_RATIO * (self.entries.len() - self.sorted) {
            self.merge_runs(usize::MAX);
        } else {
            let mut added = self.entries.split_off(self.sorted);
            sort(&mut added);
            self.runs().for_each(|run| remove_known(&mut added, run));
            self.entries.extend(added);
            self.merge_runs(RUN_RATIO);
        }
        self.entries.len()
    }

    pub(super) fn ranks(&mut self) -> Ranks<'_, T> {
        self.merge_runs(RUN_RATIO);
        Ranks(self)
    }

    fn runs(&self) -> impl Iterator<Item = &[(T, u64)]> {
        let ends = self.starts.iter().chain([&self.sorted]);
        let starts = once(&0).chain(&self.starts);
        starts
            .zip(ends)
            .map(|(&start, &end)| &self.entries[start..end])
    }

    /// Makes one run of the new values, and of each run up to `ratio` times as long as what follows it.
    fn merge_runs(&mut self, ratio: usize) {
        let (mut start, length) = (self.sorted, self.entries.len());
        if start == length && (self.starts.is_empty() || ratio < usize::MAX) {
            return;
        }
        while start > 0 {
            let earlier = self.starts.last().copied().unwrap_or(0);
            if start - earlier > ratio.saturating_mul((length - start).max(1)) {
                self.starts.push(start);
                break;
            }
            let mut before = 0;
            for (_, total) in &mut self.entries[earlier..start] {
                *total -= std::mem::replace(&mut before, *total);
            }
            self.starts.pop();
            start = earlier;
        }
        sort(&mut self.entries[self.sorted..]);
        if start < self.sorted {
            // The stable sort finds the runs, and only merges them.
            self.entries[start..].sort_by_key(|&(value, _)| value);
        }
        let (mut end, mut total) = (start, 0u64);
        for index in start..length {
            let (value, times) = self.entries[index];
            total = total.saturating_add(times);
            end += usize::from(end == start || self.entries[end - 1].0 != value);
            self.entries[end - 1] = (value, total);
        }
        self.entries.truncate(end);
        self.sorted = end;
    }
}

/// A multiset with no unsorted values, in which a value is found by its rank.
pub(super) struct Ranks<'a, T>(&'a Multiset<T>);

impl<T: Copy + Ord> Ranks<'_, T> {
    /// The number of values, with repeats.
    pub(super) fn total(&self) -> f64 {
        self.0.runs().map(total).sum()
    }

    /// The value at `position`, counted from 0, among all the values in order.
    pub(super) fn nth(&self, position: f64) -> Option<T> {
        if self.0.starts.is_empty() {
            let run = &self.0.entries;
            return Some(
                run.get(run.partition_point(|entry| entry.1 as f64 <= position))?
                    .0,
            );
        }
        let up_to = |value: T| -> f64 {
            let runs = self.0.runs();
            runs.map(|run| total(&run[..run.partition_point(|entry| entry.0 <= value)]))
                .sum()
        };
        let first_past = |run: &[(T, u64)]| {
            let index = run.partition_point(|entry| up_to(entry.0) <= position);
            Some(run.get(index)?.0)
        };
        self.0.runs().filter_map(first_past).min()
    }
}

fn sort<T: Copy + Ord>(entries: &mut [(T, u64)]) {
    entries.sort_unstable_by_key(|&(value, _)| value);
}

/// Takes the values that `run` has out of `added`.
fn remove_known<T: Copy + Ord>(added: &mut Vec<(T, u64)>, run: &[(T, u64)]) {
    // All the binary searches take each step together, so that their waits for memory overlap.
    let (mut places, mut width) = (vec![0; added.len()], run.len());
    while width > 1 {
        let half = width / 2;
        for (place, (value, _)) in places.iter_mut().zip(added.iter()) {
            *place = select_unpredictable(run[*place + half].0 <= *value, *place + half, *place);
        }
        width -= half;
    }
    let mut found = places.into_iter().map(|place| Some(run.get(place)?.0));
    added.retain(|&(value, _)| found.next().flatten() != Some(value));
}

fn total<T>(run: &[(T, u64)]) -> f64 {
    run.last().map_or(0.0, |&(_, total)| total as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_a_sorted_list_however_often_it_is_read() {
        let mut most_runs = 0;
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let [mut ranked, mut counted] = [(); 2].map(|()| Multiset::default());
            let (mut all, spread) = (Vec::new(), 1 << rng.u32(1..14));
            for _ in 0..3000 {
                let value = rng.i64(0..spread);
                all.insert(all.partition_point(|&other| other < value), value);
                for set in [&mut ranked, &mut counted] {
                    if set.is_full() {
                        set.make_room();
                    }
                    set.add(value, 1);
                }
                if rng.u8(..8) == 0 {
                    let (position, bytes) = (rng.usize(..all.len()), ranked.bytes());
                    let found = ranked.ranks().nth(position as f64);
                    assert_eq!(found, Some(all[position]), "seed {seed}");
                    let distinct = all.chunk_by(i64::eq).count();
                    assert_eq!(counted.distinct(), distinct, "seed {seed}");
                    assert_eq!(ranked.bytes(), bytes, "seed {seed}");
                    most_runs = most_runs.max(ranked.runs().count());
                }
            }
            let counts = all
                .chunk_by(i64::eq)
                .map(|same| (same[0], same.len() as u64));
            assert!(ranked.counts().eq(counts), "seed {seed}");
        }
        assert!((3..=5).contains(&most_runs), "{most_runs}");
    }
}
