//! The few values from which the encoder chooses a method, so that choosing costs little.

use super::bits::bit_length;
use super::divisor::Divisor;

/// Rising positions spread over `0..length`.
pub fn positions(length: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
    let count = (length / 16).clamp(16, 64).min(length);
    let stride = length / count.max(1);
    // An even stride would see only one of several sensors that take turns.
    let jitter = move |index: usize| ((index * 159 % 256) * stride) >> 8;
    (0..count).map(move |index| index * stride + jitter(index))
}

/// Roughly the bits that `sample` needs in all, once its base and common divisor are taken out.
pub fn spread(sample: &[i64]) -> u32 {
    // Values far apart are compared, because neighbours in a rising column are close.
    let (front, back) = sample.split_at(sample.len() / 3);
    let pairs = sample.iter().zip(back.iter().chain(front));
    let gaps = pairs.map(|(a, b)| a.abs_diff(*b));
    let shared = bit_length(Divisor::common(gaps.clone()).value) - 1;
    gaps.map(|gap| bit_length(gap >> shared)).sum()
}
