//! Exact division by multiplying. Dividing 64-bit timestamps would cost more than coding them.

#[derive(Clone, Copy)]
pub struct Divisor {
    pub value: u64,
    twos: u32,
    /// Of the odd part, modulo 2^64.
    inverse: u64,
    greatest_quotient: u64,
}

impl Divisor {
    fn new(value: u64) -> Divisor {
        let twos = value.trailing_zeros();
        let odd = value >> twos;
        // Newton's method: `odd` is its own inverse to three bits, and each round doubles that.
        let refine =
            |guess: u64, _| guess.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(guess)));
        Divisor {
            value,
            twos,
            inverse: (0..5).fold(odd, refine),
            greatest_quotient: u64::MAX / value,
        }
    }

    /// The greatest common divisor, or 1 if all are zero.
    pub fn common(mut values: impl Iterator<Item = u64>) -> Divisor {
        let mut divisor = Divisor::new(values.find(|&value| value != 0).unwrap_or(1));
        while divisor.value > 1
            && let Some(value) =
                values.find(|&value| divisor.divide(value) > divisor.greatest_quotient)
        {
            divisor = Divisor::new(euclid(value, divisor.value));
        }
        divisor
    }

    /// The quotient of a multiple. Any other number gives more than the greatest quotient.
    #[inline]
    pub fn divide(self, multiple: u64) -> u64 {
        multiple.wrapping_mul(self.inverse).rotate_right(self.twos)
    }
}

fn euclid(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { euclid(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_division() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let step = (rng.u64(..) >> rng.u32(..64)).max(1);
            let values = [(); 4].map(|()| rng.u64(..=u64::MAX / step) * step);
            let divisor = Divisor::common(values.into_iter());
            assert_eq!(divisor.value, values.into_iter().fold(0, euclid).max(1));
            assert_eq!(
                values.map(|value| divisor.divide(value)),
                values.map(|value| value / divisor.value)
            );
        }
    }
}
