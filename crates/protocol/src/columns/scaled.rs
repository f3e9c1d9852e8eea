//! Integers as `base + step * code`. Every other method ends in this one, or in a constant.

use super::bits::{Reader, Writer, bit_length, fold, golomb_cost, unfold};
use super::divisor::Divisor;
use fogline_base::encoding::DecodeError;

#[derive(Clone, Copy)]
enum Code {
    /// For values that are spread evenly.
    Fixed { width: u32 },
    /// For values that crowd above the least.
    Rising { order: u32 },
    /// For values that crowd around `centre` steps above the least, which may be an outlier.
    Centred { order: u32, centre: u64 },
}

pub struct Scaled {
    least: i64,
    step: Divisor,
    code: Code,
    /// An estimate, for all the values.
    pub bits: u64,
}

impl Scaled {
    /// With codes of one width, which are the quickest. `values` are not all equal.
    pub fn fixed(values: &[i64]) -> Scaled {
        let (least, greatest) = (values.iter())
            .fold((i64::MAX, i64::MIN), |(low, high), &value| {
                (low.min(value), high.max(value))
            });
        let step = Divisor::common(values.iter().map(|value| value.abs_diff(least)));
        let width = bit_length(step.divide(greatest.abs_diff(least)));
        Scaled {
            least,
            step,
            code: Code::Fixed { width },
            bits: u64::from(width) * values.len() as u64,
        }
    }

    /// With the shortest codes for `sample`, which is some of the `values`, sorted.
    pub fn plan(values: &[i64], sample: &[i64]) -> Scaled {
        let Scaled {
            least,
            step,
            code,
            bits,
        } = Scaled::fixed(values);
        let steps = |value: &i64| step.divide(value.abs_diff(least));
        let width = (bits / values.len() as u64) as u32;
        let rising: Vec<u64> = sample.iter().map(steps).collect();
        let centre = rising[rising.len() / 2];
        let centred: Vec<u64> = rising.iter().map(|&code| around(centre, code)).collect();
        let (rising, centred) = (best_order(&rising), best_order(&centred));
        let choices = [
            (code, width * sample.len() as u32),
            (Code::Rising { order: rising.0 }, rising.1),
            (
                Code::Centred {
                    order: centred.0,
                    centre,
                },
                centred.1,
            ),
        ];
        let cheaper =
            |best: (Code, u32), next: (Code, u32)| if next.1 < best.1 { next } else { best };
        let (code, bits) = choices.into_iter().fold(choices[0], cheaper);
        let bits = u64::from(bits) * values.len() as u64 / sample.len() as u64;
        Scaled {
            least,
            step,
            code,
            bits,
        }
    }

    /// Inlined into its caller, the loop would find no free registers.
    #[inline(never)]
    pub fn write(&self, out: &mut Writer, values: &[i64]) {
        let (kind, parameter, centre) = match self.code {
            Code::Fixed { width } => (0, width - 1, 0),
            Code::Rising { order } => (1, order, 0),
            Code::Centred { order, centre } => (2, order, centre),
        };
        out.bits(kind, 2);
        out.bits(parameter.into(), 6);
        out.signed(self.least.wrapping_add_unsigned(centre * self.step.value));
        out.number(self.step.value - 1);

        let Scaled { least, step, .. } = *self;
        let codes = values
            .iter()
            .map(|value| step.divide(value.wrapping_sub(least) as u64));
        match self.code {
            Code::Fixed { width } => codes.for_each(|code| out.bits(code, width)),
            Code::Rising { order } => codes.for_each(|code| out.golomb(code, order)),
            Code::Centred { order, centre } => {
                codes.for_each(|code| out.golomb(around(centre, code), order));
            }
        }
    }
}

#[inline(never)]
pub fn read(input: &mut Reader, count: usize) -> Result<Vec<i64>, DecodeError> {
    let (kind, parameter) = (input.bits(2), input.bits(6) as u32);
    let base = input.signed()?;
    let step = input.number()?.wrapping_add(1) as i64;
    let value = |code: i64| base.wrapping_add(step.wrapping_mul(code));
    let each = 0..count;
    let values = match kind {
        0 => each
            .map(|_| value(input.bits(parameter + 1) as i64))
            .collect(),
        1 => each
            .map(|_| value(input.golomb(parameter) as i64))
            .collect(),
        2 => each
            .map(|_| value(unfold(input.golomb(parameter))))
            .collect(),
        _ => return Err(DecodeError::malformed("unknown integer code")),
    };
    input.check().map(|()| values)
}

fn around(centre: u64, code: u64) -> u64 {
    fold(code.wrapping_sub(centre) as i64)
}

/// The Golomb order that suits `codes`, and the bits that they then take.
fn best_order(codes: &[u64]) -> (u32, u32) {
    let mut lengths = [0_u32; 65];
    for &code in codes {
        lengths[bit_length(code) as usize] += 1;
    }
    // One order more costs a bit for each code of at most `order` bits, and saves one for each
    // of at least `order + 2`.
    let mut short = 0;
    let order = (0..63).find(|&order| {
        short += lengths[order as usize];
        short >= codes.len() as u32 - short - lengths[order as usize + 1]
    });
    let order = order.unwrap_or(63);
    (
        order,
        codes.iter().map(|&code| golomb_cost(code, order)).sum(),
    )
}
