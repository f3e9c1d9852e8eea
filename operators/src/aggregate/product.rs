//! `product`.
//!
//! The exponent is kept apart. Otherwise large and small factors that cancel in the end would
//! overflow on the way in one order and not in another.

use arrow_array::ArrayRef;

use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, collect, for_each_valid};

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const BIAS: i64 = f64::MAX_EXP as i64 - 1;

/// `mantissa` times two to the power `exponent`.
#[derive(Clone, Copy)]
struct Scaled {
    /// From 1 to 2 in size, unless it is 0, infinite or NaN.
    mantissa: f64,
    exponent: i64,
}

/// Of an exponent that a normal double can have.
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + BIAS) as u64) << FRACTION_BITS)
}

impl Scaled {
    fn new(value: f64, exponent: i64) -> Scaled {
        if value.is_subnormal() {
            return Scaled::new(value * power_of_two(64), exponent.saturating_sub(64));
        }
        if !value.is_normal() {
            return Scaled {
                mantissa: value,
                exponent: 0,
            };
        }
        let own = (value.abs().to_bits() >> FRACTION_BITS) as i64 - BIAS;
        Scaled {
            mantissa: value / power_of_two(own),
            exponent: exponent.saturating_add(own),
        }
    }

    fn times(self, other: Scaled) -> Scaled {
        let exponent = self.exponent.saturating_add(other.exponent);
        Scaled::new(self.mantissa * other.mantissa, exponent)
    }

    fn value(self) -> f64 {
        // In two steps, which reach both infinity and the subnormal numbers.
        let exponent = self.exponent.clamp(2 * (1 - BIAS), 2 * BIAS);
        self.mantissa * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2)
    }
}

#[derive(Default)]
pub(super) struct Product {
    products: Vec<Option<Scaled>>,
}

impl Product {
    fn multiply(&mut self, groups: &[usize], factors: &ArrayRef, exponent: impl Fn(usize) -> i64) {
        let values = f64::values(factors);
        for_each_valid(factors, |row| {
            let factor = Scaled::new(values[row], exponent(row));
            let product = &mut self.products[groups[row]];
            *product = Some(product.map_or(factor, |product| product.times(factor)));
        });
    }

    fn column<T: Native>(&self, ty: Type, part: fn(Scaled) -> T) -> ArrayRef {
        collect(
            ty,
            self.products.iter().map(|product| product.map(part)),
            None,
        )
    }
}

impl Accumulator for Product {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.products, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        self.multiply(groups, &args[0], |_| 0);
    }

    fn state(&self) -> Vec<ArrayRef> {
        vec![
            self.column(Type::Double, |product| product.mantissa),
            self.column(Type::BIGINT, |product| product.exponent),
        ]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        let exponents = i64::values(&state[1]);
        self.multiply(groups, &state[0], |row| exponents[row]);
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        self.column(Type::Double, Scaled::value)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.products[..])
    }
}
