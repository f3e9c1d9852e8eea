//! Sequences of integers, to which every column is reduced.
//!
//! A sequence is a method and its operands, some of which are sequences again. Its length is never
//! stored, since the reader knows it. All arithmetic wraps, so no value is a special case.

use std::collections::VecDeque;

use arrow_buffer::ScalarBuffer;

use super::bits::{Reader, Writer, bit_length};
use super::dictionary::{self, Dictionary};
use super::sample::{positions, spread};
use super::scaled::{self, Scaled};
use fogline_base::encoding::DecodeError;

const METHOD_BITS: u32 = 3;
const CONSTANT: u64 = 0;
const SCALED: u64 = 1;
const RUNS: u64 = 2;
const DICTIONARY: u64 = 3;
const DELTA: u64 = 4;
const DIFFERENCE: u64 = 5;

/// How deep methods nest, which bounds the decoder's time and memory.
const MAX_DEPTH: u32 = 3;

const HISTORY_BITS: u32 = 3;

/// The integers of the last few numeric columns, latest first. A column may be stored as its
/// difference from one: a dropoff from its pickup, a total from its fare.
#[derive(Default)]
pub struct History {
    columns: VecDeque<ScalarBuffer<i64>>,
    is_fixed_width: bool,
}

impl History {
    /// One that writes each column in codes of one width.
    pub(crate) fn fixed_width() -> Self {
        History {
            is_fixed_width: true,
            ..History::default()
        }
    }

    /// Writes a column's integers, and remembers them.
    pub fn write(&mut self, out: &mut Writer, values: ScalarBuffer<i64>) {
        write_nested(out, &values, self, MAX_DEPTH);
        self.push(values);
    }

    pub fn read(
        &mut self,
        input: &mut Reader,
        count: usize,
    ) -> Result<ScalarBuffer<i64>, DecodeError> {
        let values = ScalarBuffer::from(read_nested(input, count, self, MAX_DEPTH)?);
        self.push(values.clone());
        Ok(values)
    }

    fn push(&mut self, values: ScalarBuffer<i64>) {
        self.columns.truncate((1 << HISTORY_BITS) - 1);
        self.columns.push_front(values);
    }
}

/// Writes a sequence that stands alone.
pub fn write(out: &mut Writer, values: &[i64]) {
    write_nested(out, values, &History::default(), MAX_DEPTH);
}

pub fn read(input: &mut Reader, count: usize) -> Result<Vec<i64>, DecodeError> {
    read_nested(input, count, &History::default(), MAX_DEPTH)
}

fn write_nested(out: &mut Writer, values: &[i64], history: &History, depth: u32) {
    let Some(&first) = values.first() else { return };
    if values.iter().all(|&value| value == first) {
        out.bits(CONSTANT, METHOD_BITS);
        return out.signed(first);
    }
    if history.is_fixed_width {
        out.bits(SCALED, METHOD_BITS);
        return Scaled::fixed(values).write(out, values);
    }
    let mut sample: Vec<i64> = positions(values.len()).map(|row| values[row]).collect();
    let operand = |out: &mut Writer, values: &[i64]| {
        write_nested(out, values, &History::default(), depth - 1);
    };

    if depth > 0 && has_long_runs(values) {
        let runs = values.chunk_by(|a, b| a == b);
        let (heads, repeats): (Vec<_>, Vec<_>) = runs.map(|run| (run[0], run.len() as i64)).unzip();
        out.bits(RUNS, METHOD_BITS);
        out.number(heads.len() as u64);
        operand(out, &heads);
        return operand(out, &repeats);
    }
    match (depth > 0)
        .then(|| predict(values, &sample, history))
        .flatten()
    {
        Some(Predictor::Previous) => {
            out.bits(DELTA, METHOD_BITS);
            out.signed(first);
            operand(out, &subtract(&values[1..], values));
        }
        Some(Predictor::Column(age)) => {
            out.bits(DIFFERENCE, METHOD_BITS);
            out.bits(age as u64, HISTORY_BITS);
            operand(out, &subtract(values, &history.columns[age]));
        }
        None => {
            sample.sort_unstable();
            let scaled = Scaled::plan(values, &sample);
            if depth == 0 || !try_dictionary(out, values, &sample, scaled.bits) {
                out.bits(SCALED, METHOD_BITS);
                scaled.write(out, values);
            }
        }
    }
}

fn has_long_runs(values: &[i64]) -> bool {
    // The sample rules most columns out without a pass over them.
    let sampled = positions(values.len() - 1);
    let changes = sampled
        .clone()
        .filter(|&row| values[row] != values[row + 1]);
    changes.count() * 2 <= sampled.len()
        && (values.windows(2).filter(|pair| pair[0] != pair[1]).count() + 2) * 5 <= values.len()
}

enum Predictor {
    Previous,
    Column(usize),
}

/// What to subtract from `values` to make them smaller, if anything does.
fn predict(values: &[i64], sample: &[i64], history: &History) -> Option<Predictor> {
    // A gain of under a bit a value may be the sample's luck, and would hide repeats.
    let mut least = spread(sample).checked_sub(sample.len() as u32 + 8)?;
    let mut best = None;
    let mut residuals = Vec::with_capacity(sample.len());
    let mut consider = |predictor, values: &[i64], guesses: &[i64]| {
        residuals.clear();
        residuals.extend(positions(values.len()).map(|row| values[row].wrapping_sub(guesses[row])));
        let bits = spread(&residuals);
        if bits < least {
            (least, best) = (bits, Some(predictor));
        }
    };
    if values.len() > 3 {
        consider(Predictor::Previous, &values[1..], values);
    }
    for (age, earlier) in history.columns.iter().enumerate() {
        if earlier.len() == values.len() {
            consider(Predictor::Column(age), values, earlier);
        }
    }
    best
}

fn subtract(values: &[i64], guesses: &[i64]) -> Vec<i64> {
    let pairs = values.iter().zip(guesses);
    pairs
        .map(|(value, guess)| value.wrapping_sub(*guess))
        .collect()
}

/// Writes a dictionary if that takes under `limit` bits.
fn try_dictionary(out: &mut Writer, values: &[i64], sorted_sample: &[i64], limit: u64) -> bool {
    // Hashing is the dearest pass of all, so the sample must promise a real gain.
    let distinct = sorted_sample.chunk_by(|a, b| a == b).count();
    let hoped = u64::from(bit_length(distinct as u64) + 2) * values.len() as u64;
    if distinct * 4 > sorted_sample.len() * 3 || hoped > limit {
        return false;
    }
    Dictionary::build(values).is_some_and(|dictionary| {
        out.attempt(limit, |out| {
            out.bits(DICTIONARY, METHOD_BITS);
            out.number(dictionary.entries.len() as u64);
            write_nested(out, &dictionary.entries, &History::default(), 0);
            write_nested(out, &dictionary.ranks, &History::default(), 0);
        })
    })
}

fn read_nested(
    input: &mut Reader,
    count: usize,
    history: &History,
    depth: u32,
) -> Result<Vec<i64>, DecodeError> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let operand = |input: &mut Reader, count| match depth {
        0 => Err(DecodeError::malformed("integer methods nest too deep")),
        _ => read_nested(input, count, &History::default(), depth - 1),
    };
    match input.bits(METHOD_BITS) {
        CONSTANT => Ok(vec![input.signed()?; count]),
        SCALED => scaled::read(input, count),
        RUNS => {
            let runs = input.count(count)?;
            expand_runs(&operand(input, runs)?, &operand(input, runs)?, count)
        }
        DICTIONARY => {
            let entries = input.count(count)?;
            dictionary::look_up(&operand(input, entries)?, operand(input, count)?)
        }
        DELTA => {
            let mut sum = input.signed()?;
            let mut values = Vec::with_capacity(count);
            values.push(sum);
            values.extend(operand(input, count - 1)?.iter().map(|&delta| {
                sum = sum.wrapping_add(delta);
                sum
            }));
            Ok(values)
        }
        DIFFERENCE => {
            let earlier = (history.columns.get(input.bits(HISTORY_BITS) as usize))
                .filter(|earlier| earlier.len() == count)
                .ok_or_else(|| DecodeError::malformed("a difference from no such column"))?;
            let mut values = operand(input, count)?;
            for (value, guess) in values.iter_mut().zip(earlier.iter()) {
                *value = value.wrapping_add(*guess);
            }
            Ok(values)
        }
        _ => Err(DecodeError::malformed("unknown integer method")),
    }
}

fn expand_runs(heads: &[i64], repeats: &[i64], count: usize) -> Result<Vec<i64>, DecodeError> {
    if total(repeats) != Some(count) {
        return Err(DecodeError::malformed("runs do not add up to the rows"));
    }
    let mut values = Vec::with_capacity(count);
    for (&head, &repeat) in heads.iter().zip(repeats) {
        values.resize(values.len() + repeat as usize, head);
    }
    Ok(values)
}

/// The sum of some decoded lengths, unless one is negative or they overflow.
pub fn total(lengths: &[i64]) -> Option<usize> {
    (lengths.iter()).try_fold(0_usize, |sum, &length| {
        sum.checked_add(length.try_into().ok()?)
    })
}
