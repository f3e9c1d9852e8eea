//! Corrects the model by what is measured.

/// The model may be found optimistic by a great deal, but is never relaxed by much.
const RANGE: (f64, f64) = (0.5, 30.0);

/// A factor on the model's predictions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Correction(f64);

impl Default for Correction {
    fn default() -> Self {
        Correction(1.0)
    }
}

impl Correction {
    pub fn factor(self) -> f64 {
        self.0
    }

    /// Closes the share `weight` of the gap, on the log scale. `predicted` includes this factor.
    pub fn learn(&mut self, measured: f64, predicted: f64, weight: f64) {
        let ratio = measured / predicted;
        if ratio > 0.0 && ratio.is_finite() {
            self.0 = (self.0 * ratio.powf(weight)).clamp(RANGE.0, RANGE.1);
        }
    }

    pub(crate) fn fade(&mut self, weight: f64) {
        self.0 = self.0.powf(1.0 - weight);
    }
}
