//! A polynomial of degree four in `p` and `p·r`, fitted by ridge regression.

use serde::{Deserialize, Serialize};

use super::Features;
use super::train::Example;

const DEGREE: i32 = 4;
const TERMS: usize = 15;
/// Keeps a fit to a few dozen noisy runs from swinging between them.
const RIDGE: f64 = 0.3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Polynomial([f64; TERMS]);

/// The load serves better than the rate, whose useful range differs with each `p`.
fn terms(&[x, _, y, ..]: &Features) -> impl Iterator<Item = f64> {
    (0..=DEGREE).flat_map(move |i| (0..=DEGREE - i).map(move |j| x.powi(i) * y.powi(j)))
}

impl Polynomial {
    pub fn at(&self, inputs: &Features) -> f64 {
        terms(inputs)
            .zip(self.0)
            .map(|(term, weight)| term * weight)
            .sum()
    }

    pub fn fit(examples: &[Example]) -> Self {
        // The normal equations, each with its right-hand side last.
        let mut rows = [[0.0; TERMS + 1]; TERMS];
        for (index, row) in rows.iter_mut().enumerate() {
            row[index] = RIDGE;
        }
        for Example { inputs, shift } in examples {
            let values: Vec<f64> = terms(inputs).chain([*shift]).collect();
            for (row, term) in rows.iter_mut().zip(&values) {
                row.iter_mut()
                    .zip(&values)
                    .for_each(|(sum, value)| *sum += term * value);
            }
        }
        // The ridge makes them positive definite, so elimination needs no pivoting.
        for index in 0..TERMS {
            let pivot = rows[index].map(|value| value / rows[index][index]);
            for row in &mut rows {
                let factor = row[index];
                row.iter_mut()
                    .zip(pivot)
                    .for_each(|(value, part)| *value -= factor * part);
            }
            rows[index] = pivot;
        }
        Polynomial(rows.map(|row| row[TERMS]))
    }
}
