//! `approx_count_distinct`: HyperLogLog with 4,096 registers, for a standard error of 1.6%.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use super::packing::put_value;
use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, binaries, for_each_valid};
use crate::value::Values;

const INDEX_BITS: u32 = 12;
const REGISTERS: u16 = 1 << INDEX_BITS;
const MAX_RANK: u8 = 65 - INDEX_BITS as u8;

/// A register in a tree, with the tree's spare room.
const REGISTER_BYTES: usize = 8;

/// Only the registers that are set, since most groups are small.
type Sketch = BTreeMap<u16, u8>;

#[derive(Default)]
pub(super) struct HyperLogLog {
    sketches: Vec<Sketch>,
    registers: usize,
}

impl HyperLogLog {
    fn raise(&mut self, group: usize, register: u16, rank: u8) {
        let held = self.sketches[group]
            .entry(register % REGISTERS)
            .or_insert_with(|| {
                self.registers += 1;
                1
            });
        *held = rank.min(MAX_RANK).max(*held);
    }
}

/// FNV-1a, then MurmurHash3's finaliser. It must be the same on every node and in every version.
fn hash(bytes: &[u8]) -> u64 {
    let folded = bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash: u64, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
    let mixed = [0xff51_afd7_ed55_8ccd, 0xc4ce_b9fe_1a85_ec53]
        .into_iter()
        .fold(folded, |hash, factor| {
            (hash ^ hash >> 33).wrapping_mul(factor)
        });
    mixed ^ mixed >> 33
}

/// Ertl's estimator (2017), which needs no switch of method for small counts.
fn estimate(sketch: &Sketch) -> i64 {
    if sketch.is_empty() {
        return 0;
    }
    let registers = f64::from(REGISTERS);
    let mut power = 1.0 - sketch.len() as f64 / registers;
    let (mut sigma, mut weight) = (power, 1.0);
    while power > 0.0 {
        power *= power;
        sigma += power * weight;
        weight *= 2.0;
    }
    let set: f64 = sketch.values().map(|&rank| 0.5f64.powi(rank.into())).sum();
    (registers * registers / (2.0 * std::f64::consts::LN_2) / (registers * sigma + set)).round()
        as i64
}

impl Accumulator for HyperLogLog {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.sketches, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let (values, mut bytes) = (Values::of(&args[0]), Vec::new());
        for_each_valid(&args[0], |row| {
            bytes.clear();
            put_value(&mut bytes, values.get(row));
            let hash = hash(&bytes);
            self.raise(groups[row], hash as u16, hash.leading_zeros() as u8 + 1);
        });
    }

    fn state(&self) -> Vec<ArrayRef> {
        vec![binaries(&self.sketches, |out, sketch| {
            for (register, &rank) in sketch {
                out.extend(register.to_le_bytes());
                out.push(rank);
            }
        })]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        let packed = state[0].as_binary::<i32>();
        for_each_valid(&state[0], |row| {
            for &[low, high, rank] in packed.value(row).as_chunks().0 {
                self.raise(groups[row], u16::from_le_bytes([low, high]), rank);
            }
        });
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        i64::array(
            Type::BIGINT,
            self.sketches.iter().map(estimate).collect(),
            None,
        )
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.sketches[..]) + self.registers * REGISTER_BYTES
    }
}
