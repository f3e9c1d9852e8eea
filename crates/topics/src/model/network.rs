//! A neural network with one hidden layer, trained by Adam on the whole table at once.

use serde::{Deserialize, Serialize};

use super::train::Example;
use super::{FEATURES, Features};

const UNITS: usize = 8;
const STEPS: i32 = 600;
const STEP_SIZE: f64 = 0.02;
/// Against the summed loss, so that a larger table is held back less.
const WEIGHT_DECAY: f64 = 0.3;
/// A larger error pulls no harder, since one stall of the machine can multiply a run's p90.
const HUBER: f64 = 0.5;

/// A unit's weight for each input, its bias, and its weight in the output.
type Unit = [f64; FEATURES + 2];
const BIAS: usize = FEATURES;
const OUTPUT: usize = FEATURES + 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Network {
    units: [Unit; UNITS],
    bias: f64,
}

fn activation(unit: &Unit, inputs: &Features) -> f64 {
    (unit[BIAS]
        + inputs
            .iter()
            .zip(unit)
            .map(|(input, weight)| input * weight)
            .sum::<f64>())
    .tanh()
}

impl Network {
    pub fn at(&self, inputs: &Features) -> f64 {
        self.bias
            + self
                .units
                .iter()
                .map(|unit| unit[OUTPUT] * activation(unit, inputs))
                .sum::<f64>()
    }

    fn weights(&mut self) -> impl Iterator<Item = &mut f64> {
        self.units
            .as_flattened_mut()
            .iter_mut()
            .chain([&mut self.bias])
    }

    pub fn fit(examples: &[Example]) -> Self {
        let (mut network, mut rng) = (Network::default(), fastrand::Rng::with_seed(1));
        network
            .weights()
            .for_each(|weight| *weight = rng.f64() - 0.5);
        let mut moments = vec![(0.0, 0.0); network.weights().count()];
        for step in 1..=STEPS {
            let mut gradient = network.gradient(examples);
            for ((weight, slope), (mean, square)) in
                network.weights().zip(gradient.weights()).zip(&mut moments)
            {
                *mean = 0.9 * *mean + 0.1 * *slope;
                *square = 0.999 * *square + 0.001 * slope.powi(2);
                let spread = (*square / (1.0 - 0.999_f64.powi(step))).sqrt() + 1e-8;
                *weight -= STEP_SIZE * *mean / (1.0 - 0.9_f64.powi(step)) / spread;
            }
        }
        network
    }

    fn gradient(&self, examples: &[Example]) -> Network {
        let mut gradient = Network {
            units: self
                .units
                .map(|unit| unit.map(|weight| WEIGHT_DECAY * weight)),
            bias: 0.0,
        };
        for Example { inputs, shift } in examples {
            let error = (self.at(inputs) - shift).clamp(-HUBER, HUBER);
            gradient.bias += error;
            for (unit, slopes) in self.units.iter().zip(&mut gradient.units) {
                let active = activation(unit, inputs);
                let inner = error * unit[OUTPUT] * (1.0 - active * active);
                slopes
                    .iter_mut()
                    .zip(inputs)
                    .for_each(|(slope, input)| *slope += inner * input);
                slopes[BIAS] += inner;
                slopes[OUTPUT] += error * active;
            }
        }
        gradient
    }
}
