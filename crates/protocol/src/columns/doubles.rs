//! Doubles as the nearest points of a grid, and each one's distance from there.
//!
//! The distance is a difference of bit patterns. It is 0 for a price, a few units for a sum of
//! prices, and whatever it takes for NaN or negative zero, so no grid can lose anything.

use super::bits::{Reader, Writer, bit_length, fold};
use super::integers::{self, History};
use super::sample::positions;
use fogline_base::encoding::DecodeError;

const GRID_BITS: u32 = 5;
const MAX_PLACES: u32 = 18;
const SINGLE: u64 = 30;
const DOUBLE: u64 = 31;

/// A distance of this many bits is rounding noise, which more places would not remove.
const NOISE_BITS: u32 = 8;

/// Adding this leaves the nearest integer in the low bits, much faster than a cast. Beyond 2^51 it
/// gives a poor point, which the distance makes up for.
const ROUNDER: f64 = (3_u64 << 51) as f64;

#[derive(Clone, Copy)]
enum Grid {
    /// Whole multiples of `1 / scale`.
    Decimal {
        scale: f64,
    },
    /// The values of `f32`, which many sensors and older trip files hold.
    Single,
    Double,
}

impl Grid {
    fn from_tag(tag: u64) -> Option<Grid> {
        match tag {
            SINGLE => Some(Grid::Single),
            DOUBLE => Some(Grid::Double),
            _ if tag > MAX_PLACES.into() => None,
            places => Some(Grid::Decimal {
                scale: 10_u64.pow(places as u32) as f64,
            }),
        }
    }

    #[inline]
    fn point(self, value: f64) -> i64 {
        match self {
            Grid::Decimal { scale } => (value * scale + ROUNDER)
                .to_bits()
                .wrapping_sub(ROUNDER.to_bits()) as i64,
            Grid::Single if value.is_nan() => 0,
            Grid::Single => (value as f32).to_bits().into(),
            Grid::Double => value.to_bits() as i64,
        }
    }

    /// The bit pattern of the double at `point`.
    #[inline]
    fn pattern(self, point: i64) -> i64 {
        match self {
            Grid::Decimal { scale } => (point as f64 / scale).to_bits() as i64,
            Grid::Single => match f32::from_bits(point as u32) {
                // Processors differ in how they widen a NaN.
                single if single.is_nan() => 0,
                single => f64::from(single).to_bits() as i64,
            },
            Grid::Double => point,
        }
    }

    #[inline]
    fn distance(self, value: f64, point: i64) -> i64 {
        (value.to_bits() as i64).wrapping_sub(self.pattern(point))
    }

    /// Roughly the bits that `sample` takes, and the length of its greatest distance.
    fn judge(self, sample: &[f64]) -> (u32, u32) {
        let (mut bits, mut worst, mut previous) = (0, 0, 0_i64);
        for &value in sample {
            let point = self.point(value);
            let distance = bit_length(fold(self.distance(value, point)));
            bits += bit_length(previous.abs_diff(point)) + 2 * distance;
            (worst, previous) = (worst.max(distance), point);
        }
        (bits, worst)
    }
}

/// The grid that suits `values`, and its tag.
fn choose(values: &[f64]) -> (u64, Grid) {
    let sample: Vec<f64> = positions(values.len()).map(|row| values[row]).collect();
    let (mut least, mut best) = (u32::MAX, (DOUBLE, Grid::Double));
    let tags = [DOUBLE, SINGLE].into_iter().chain(0..=MAX_PLACES.into());
    for (tag, grid) in tags.filter_map(|tag| Some((tag, Grid::from_tag(tag)?))) {
        let (bits, worst) = grid.judge(&sample);
        if bits <= least {
            (least, best) = (bits, (tag, grid));
        }
        if matches!(grid, Grid::Decimal { .. }) && worst <= NOISE_BITS {
            break;
        }
    }
    best
}

pub fn write(out: &mut Writer, values: &[f64], history: &mut History) {
    let (tag, grid) = choose(values);
    let points: Vec<i64> = values.iter().map(|&value| grid.point(value)).collect();
    let pairs = values.iter().zip(&points);
    let distances: Vec<i64> = pairs
        .map(|(&value, &point)| grid.distance(value, point))
        .collect();
    out.bits(tag, GRID_BITS);
    history.write(out, points.into());
    integers::write(out, &distances);
}

pub fn read(
    input: &mut Reader,
    count: usize,
    history: &mut History,
) -> Result<Vec<f64>, DecodeError> {
    let grid = Grid::from_tag(input.bits(GRID_BITS))
        .ok_or_else(|| DecodeError::malformed("unknown grid of doubles"))?;
    let points = history.read(input, count)?;
    let pairs = integers::read(input, count)?.into_iter().zip(points.iter());
    let patterns = pairs.map(|(distance, &point)| grid.pattern(point).wrapping_add(distance));
    Ok(patterns
        .map(|pattern| f64::from_bits(pattern as u64))
        .collect())
}
