//! Latencies in buckets 9% apart, which merge and travel cheaply.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const BUCKETS_PER_DOUBLING: f64 = 8.0;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    counts: BTreeMap<u8, u64>,
    sum_micros: u64,
}

/// In seconds.
fn upper_edge(bucket: f64) -> f64 {
    (bucket / BUCKETS_PER_DOUBLING).exp2() / 1e6
}

fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

impl Histogram {
    pub fn record(&mut self, micros: u64, count: u64) {
        let bucket = ((micros as f64).log2() * BUCKETS_PER_DOUBLING).ceil() as u8;
        add(self.counts.entry(bucket).or_default(), count);
        add(&mut self.sum_micros, micros.saturating_mul(count));
    }

    pub fn merge(&mut self, other: &Histogram) {
        for (&bucket, &count) in &other.counts {
            add(self.counts.entry(bucket).or_default(), count);
        }
        add(&mut self.sum_micros, other.sum_micros);
    }

    pub fn count(&self) -> u64 {
        self.count_within(u8::MAX)
    }

    fn count_within(&self, bucket: u8) -> u64 {
        self.counts
            .range(..=bucket)
            .fold(0, |sum, (_, &count)| sum.saturating_add(count))
    }

    pub fn sum_seconds(&self) -> f64 {
        self.sum_micros as f64 / 1e6
    }

    /// In seconds.
    pub fn p90(&self) -> Option<f64> {
        let mut left = 0.9 * self.count() as f64;
        for (&bucket, &count) in self.counts.iter().filter(|(_, count)| **count > 0) {
            left -= count as f64;
            if left <= 0.0 {
                return Some(upper_edge(f64::from(bucket) + left / count as f64));
            }
        }
        None
    }

    /// Bounds in seconds that double from 64 µs to 36 minutes, each with the count at or under it.
    pub fn cumulative(&self) -> impl Iterator<Item = (f64, u64)> {
        let buckets = (6..=31).map(|doublings| doublings * BUCKETS_PER_DOUBLING as u8);
        buckets.map(|bucket| (upper_edge(bucket.into()), self.count_within(bucket)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_p90_of_merged_halves_is_close_to_the_true_one() {
        let (mut low, mut high) = (Histogram::default(), Histogram::default());
        assert_eq!(low.p90(), None);
        (0..5_000).for_each(|micros| low.record(micros, 2));
        (5_000..10_000).for_each(|micros| high.record(micros, 2));
        low.merge(&high);
        assert!((low.p90().unwrap() / 0.009 - 1.0).abs() < 0.01);
        assert_eq!(low.cumulative().next(), Some((0.000_064, 130)));
    }
}
