//! Skewness and kurtosis, from sums of powers of deviations that are merged by Pébay's formulas.

use arrow_array::ArrayRef;

use super::comoment::Mean;
use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, collect, for_each_valid};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Measure {
    Skewness,
    /// The excess over that of a normal distribution, as is the next.
    Kurtosis,
    PopulationKurtosis,
}

#[derive(Clone, Copy, Default)]
struct Powers {
    count: f64,
    mean: Mean,
    squares: f64,
    cubes: f64,
    fourths: f64,
}

impl Powers {
    fn add(&mut self, other: Powers) {
        if self.count == 0.0 {
            *self = other;
        } else if other.count > 0.0 {
            let count = self.count + other.count;
            let (a, b) = (self.count / count, other.count / count);
            let distance = self.mean.approach(other.mean, b);
            let square = distance * distance;
            let between = square * self.count * b;
            self.fourths += other.fourths
                + between * square * (a * a - a * b + b * b)
                + 6.0 * square * (a * a * other.squares + b * b * self.squares)
                + 4.0 * distance * (a * other.cubes - b * self.cubes);
            self.cubes += other.cubes
                + between * distance * (a - b)
                + 3.0 * distance * (a * other.squares - b * self.squares);
            self.squares += other.squares + between;
            self.count = count;
        }
    }

    fn measure(&self, measure: Measure) -> Option<f64> {
        let (n, variance) = (self.count, self.squares / self.count);
        let kurtosis = self.fourths / n / (variance * variance);
        let (fewest, value) = match measure {
            Measure::Skewness => {
                let skewness = self.cubes / n / (variance * variance.sqrt());
                (3.0, skewness * (n * (n - 1.0)).sqrt() / (n - 2.0))
            }
            Measure::Kurtosis => {
                let excess = (n + 1.0) * kurtosis - 3.0 * (n - 1.0);
                (4.0, excess * (n - 1.0) / ((n - 2.0) * (n - 3.0)))
            }
            Measure::PopulationKurtosis => (2.0, kurtosis - 3.0),
        };
        (n >= fewest && variance != 0.0).then_some(value)
    }
}

pub(super) struct Shape {
    measure: Measure,
    groups: Vec<Powers>,
}

impl Shape {
    pub(super) const STATE: [&str; 6] = [
        ".count", ".origin", ".offset", ".squares", ".cubes", ".fourths",
    ];

    pub(super) fn new(measure: Measure) -> Self {
        let groups = Vec::new();
        Shape { measure, groups }
    }
}

impl Accumulator for Shape {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.groups, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let values = f64::values(&args[0]);
        for_each_valid(&args[0], |row| {
            let origin = values[row];
            self.groups[groups[row]].add(Powers {
                count: 1.0,
                mean: Mean {
                    origin,
                    offset: 0.0,
                },
                // NaN for good, as in a comoment.
                squares: if origin.is_finite() { 0.0 } else { f64::NAN },
                ..Powers::default()
            });
        });
    }

    fn state(&self) -> Vec<ArrayRef> {
        let fields: [fn(&Powers) -> f64; 6] = [
            |group| group.count,
            |group| group.mean.origin,
            |group| group.mean.offset,
            |group| group.squares,
            |group| group.cubes,
            |group| group.fourths,
        ];
        let values = fields.map(|field| self.groups.iter().map(field).collect());
        values
            .map(|values| f64::array(Type::Double, values, None))
            .into()
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        let fields: [_; 6] = std::array::from_fn(|field| f64::values(&state[field]));
        for (row, &group) in groups.iter().enumerate() {
            let [count, origin, offset, squares, cubes, fourths] = fields.map(|field| field[row]);
            self.groups[group].add(Powers {
                count,
                mean: Mean { origin, offset },
                squares,
                cubes,
                fourths,
            });
        }
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        let values = self.groups.iter().map(|group| group.measure(self.measure));
        collect(Type::Double, values, None)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.groups[..])
    }
}
