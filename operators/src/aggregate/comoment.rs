//! The sum of products of deviations from the mean, behind variance, covariance and regression.
//!
//! It is merged by Chan's formula, never from raw sums of squares, which cancel.

use arrow_array::{Array, ArrayRef};

use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, collect};

/// A first value and the way from there, so a small spread around a large mean keeps its digits.
#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    pub origin: f64,
    pub offset: f64,
}

impl Mean {
    /// Moves by `share` of the distance to `other`, and gives that distance.
    pub(super) fn approach(&mut self, other: Mean, share: f64) -> f64 {
        let distance = (other.origin - self.origin) + (other.offset - self.offset);
        self.offset += distance * share;
        distance
    }
}

#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    products: f64,
    means: [Mean; 2],
}

impl Moments {
    fn add(&mut self, other: Moments) {
        if self.count == 0.0 {
            *self = other;
        } else if other.count > 0.0 {
            let share = other.count / (self.count + other.count);
            let [x, y] = [0, 1].map(|side| self.means[side].approach(other.means[side], share));
            self.products += other.products + x * y * self.count * share;
            self.count += other.count;
        }
    }
}

/// Of two arguments, or of one with itself.
pub(super) struct Comoment {
    arity: usize,
    groups: Vec<Moments>,
}

impl Comoment {
    pub(super) fn new(arity: usize) -> Self {
        Comoment {
            arity,
            groups: Vec::new(),
        }
    }

    pub(super) fn state_columns(arity: usize) -> Vec<(&'static str, Type)> {
        let names = ["", ".count", ".origin", ".offset", ".origin2", ".offset2"];
        names[..2 + 2 * arity]
            .iter()
            .map(|&name| (name, Type::Double))
            .collect()
    }
}

impl Accumulator for Comoment {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.groups, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let sides = [&args[0], &args[self.arity - 1]];
        let values = sides.map(f64::values);
        for (row, &group) in groups.iter().enumerate() {
            if sides.iter().all(|side| side.is_valid(row)) {
                let means = values.map(|values| Mean {
                    origin: values[row],
                    offset: 0.0,
                });
                // NaN for good, so that the answer does not depend on where an infinity fell.
                let finite = means.iter().all(|mean| mean.origin.is_finite());
                let products = if finite { 0.0 } else { f64::NAN };
                self.groups[group].add(Moments {
                    count: 1.0,
                    products,
                    means,
                });
            }
        }
    }

    fn state(&self) -> Vec<ArrayRef> {
        let fields: [fn(&Moments) -> f64; 6] = [
            |group| group.products,
            |group| group.count,
            |group| group.means[0].origin,
            |group| group.means[0].offset,
            |group| group.means[1].origin,
            |group| group.means[1].offset,
        ];
        let column =
            |field| f64::array(Type::Double, self.groups.iter().map(field).collect(), None);
        fields[..2 + 2 * self.arity].iter().map(column).collect()
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        let fields: Vec<_> = state.iter().map(f64::values).collect();
        for (row, &group) in groups.iter().enumerate() {
            let mean = |first: usize| Mean {
                origin: fields[first][row],
                offset: fields[first + 1][row],
            };
            self.groups[group].add(Moments {
                products: fields[0][row],
                count: fields[1][row],
                means: [2, 2 * self.arity].map(mean),
            });
        }
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        let products = self
            .groups
            .iter()
            .map(|group| (group.count > 0.0).then_some(group.products));
        collect(Type::Double, products, None)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.groups[..])
    }
}
