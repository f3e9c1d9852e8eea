//! Tells rows apart by their values, without comparing them.

use std::hash::{DefaultHasher, Hash, Hasher};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use crate::Batch;
use crate::arrays::Native;
use crate::expr::SqlOrd;

/// The low bits of a double, which depend on the order in which a sum was taken.
const NOISE_BITS: u32 = 12;

impl Batch {
    /// A hash of each row. Doubles that agree to about twelve digits mostly hash alike.
    pub fn digests(&self) -> Vec<u64> {
        let digest = |row| {
            let mut hasher = DefaultHasher::new();
            for array in self.columns() {
                hash_cell(array, row, &mut hasher);
            }
            hasher.finish()
        };
        (0..self.rows()).map(digest).collect()
    }
}

fn hash_cell(array: &ArrayRef, row: usize, hasher: &mut impl Hasher) {
    array.is_valid(row).hash(hasher);
    match array.data_type() {
        _ if array.is_null(row) => {}
        DataType::Boolean => array.as_boolean().value(row).hash(hasher),
        DataType::Float64 => {
            let bits = f64::values(array)[row].canonical().to_bits();
            (bits.wrapping_add(1 << (NOISE_BITS - 1)) >> NOISE_BITS).hash(hasher)
        }
        DataType::Decimal128(..) => i128::values(array)[row].hash(hasher),
        DataType::Utf8 => array.as_string::<i32>().value(row).hash(hasher),
        DataType::Binary => array.as_binary::<i32>().value(row).hash(hasher),
        _ => i64::values(array)[row].hash(hasher),
    }
}
