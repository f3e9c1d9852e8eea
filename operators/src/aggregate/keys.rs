//! Numbers distinct keys in the order in which they first appear.
//!
//! Keys are laid out, a column at a time, as rows of 64-bit words: the values, then one bit for
//! each NULL. The loop that hashes and probes is then the same for all types.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StringArray};
use foldhash::fast::RandomState;

use super::dictionary::Dictionary;
use super::growth;
use super::index::HashIndex;
use crate::Type;
use crate::arrays::{Native, collect, for_each_valid};
use crate::expr::SqlOrd;

pub(crate) struct Keys {
    /// Each key column's type and first word.
    columns: Vec<(Type, usize)>,
    first_null_word: usize,
    width: usize,
    /// `width` words for each group.
    words: Vec<u64>,
    index: HashIndex,
    // Seeded at random against crafted keys. Output follows `words`, so it is still deterministic.
    hasher: RandomState,
    dictionary: Dictionary,
    /// The text in all groups' keys, counting every repeat.
    text_bytes: usize,
}

impl Keys {
    pub(crate) fn new(types: impl Iterator<Item = Type>) -> Self {
        let (mut columns, mut next) = (Vec::new(), 0);
        for ty in types {
            columns.push((ty, next));
            next += if matches!(ty, Type::Decimal { .. }) {
                2
            } else {
                1
            };
        }
        Keys {
            first_null_word: next,
            // Never 0, so that the empty key needs no path of its own.
            width: next + columns.len() / 64 + 1,
            columns,
            words: Vec::new(),
            index: HashIndex::default(),
            hasher: RandomState::default(),
            dictionary: Dictionary::default(),
            text_bytes: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    pub(crate) fn column_count(&self) -> usize {
        self.columns.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
            + self.index.bytes()
            + self.dictionary.bytes()
            + self.text_bytes
    }

    /// The group of each row, adding groups for new keys.
    pub(crate) fn assign(&mut self, arrays: &[ArrayRef], rows: usize) -> Vec<usize> {
        let known = self.len();
        let mut dictionary = std::mem::take(&mut self.dictionary);
        let encoded = self.encode(arrays, rows, |text| dictionary.number(text));
        self.dictionary = dictionary;
        // With a width that the compiler knows, hashing and comparing need no loop.
        let groups = match self.width {
            2 => self.groups_of(&encoded, 2),
            3 => self.groups_of(&encoded, 3),
            4 => self.groups_of(&encoded, 4),
            width => self.groups_of(&encoded, width),
        };
        for (column, &(ty, _)) in self.columns.iter().enumerate() {
            if ty.held() == Type::Text {
                let added = self.cells(column, known).flatten();
                let bytes: usize = added
                    .map(|cell| self.dictionary.text(cell[0] as usize).len())
                    .sum();
                self.text_bytes += bytes;
            }
        }
        groups
    }

    /// The group of each row, if its key has one.
    pub(crate) fn find(&self, arrays: &[ArrayRef], rows: usize) -> Vec<Option<usize>> {
        let encoded = self.encode(arrays, rows, |text| {
            self.dictionary.find(text).unwrap_or(usize::MAX)
        });
        let find = |key| self.probe(hash_words(&self.hasher, key), key);
        match self.width {
            2 => Vec::from_iter(encoded.as_chunks::<2>().0.iter().map(|key| find(key))),
            width => encoded.chunks_exact(width).map(find).collect(),
        }
    }

    #[inline(always)]
    fn probe(&self, hash: u64, key: &[u64]) -> Option<usize> {
        // Keys are a few words long, where a loop beats a call to `memcmp`.
        self.index.find(hash, |group| {
            let words = &self.words[group * key.len()..][..key.len()];
            key.iter().zip(words).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
        })
    }

    #[inline(always)]
    fn groups_of(&mut self, encoded: &[u64], width: usize) -> Vec<usize> {
        let mut groups = vec![0; encoded.len() / width];
        for (group, key) in groups.iter_mut().zip(encoded.chunks_exact(width)) {
            let hash = hash_words(&self.hasher, key);
            *group = match self.probe(hash, key) {
                Some(group) => group,
                None => self.add_group(hash, key),
            };
        }
        groups
    }

    #[inline(never)]
    fn add_group(&mut self, hash: u64, key: &[u64]) -> usize {
        let length = self.words.len() + key.len();
        growth::make_room(&mut self.words, length);
        self.words.extend_from_slice(key);
        self.index.add(hash)
    }

    fn encode(
        &self,
        arrays: &[ArrayRef],
        rows: usize,
        mut number: impl FnMut(&str) -> usize,
    ) -> Vec<u64> {
        let width = self.width;
        let mut words = vec![0; rows * width];
        for (column, (array, &(ty, first))) in arrays.iter().zip(&self.columns).enumerate() {
            let at = |row: usize| row * width + first;
            match ty.held() {
                Type::Boolean => {
                    let values = array.as_boolean();
                    for_each_valid(array, |row| words[at(row)] = values.value(row).into());
                }
                Type::Double => {
                    let values = f64::values(array);
                    for_each_valid(array, |row| {
                        words[at(row)] = values[row].canonical().to_bits()
                    });
                }
                Type::Decimal { .. } => {
                    let values = i128::values(array);
                    for_each_valid(array, |row| {
                        words[at(row)] = values[row] as u64;
                        words[at(row) + 1] = (values[row] >> 64) as u64;
                    });
                }
                Type::Text => {
                    let values = array.as_string::<i32>();
                    for_each_valid(array, |row| {
                        words[at(row)] = number(values.value(row)) as u64
                    });
                }
                _ => {
                    let values = i64::values(array);
                    for_each_valid(array, |row| words[at(row)] = values[row] as u64);
                }
            }
            if let Some(nulls) = array.nulls() {
                let (word, bit) = self.null_bit(column);
                for row in (!nulls.inner()).set_indices() {
                    words[row * width + word] |= bit;
                }
            }
        }
        words
    }

    fn null_bit(&self, column: usize) -> (usize, u64) {
        (self.first_null_word + column / 64, 1 << (column % 64))
    }

    /// For each group after the `skipped`, its words from `column` on, or `None` where that column is NULL.
    fn cells(
        &self,
        column: usize,
        skipped: usize,
    ) -> impl ExactSizeIterator<Item = Option<&[u64]>> {
        let (word, bit) = self.null_bit(column);
        let first = self.columns[column].1;
        self.words[skipped * self.width..]
            .chunks_exact(self.width)
            .map(move |key| (key[word] & bit == 0).then(|| &key[first..]))
    }

    /// The key columns, one row to a group.
    pub(crate) fn arrays(&self) -> Vec<ArrayRef> {
        (0..self.columns.len())
            .map(|column| self.decode(column))
            .collect()
    }

    fn decode(&self, column: usize) -> ArrayRef {
        let (ty, cells) = (self.columns[column].0, self.cells(column, 0));
        match ty.held() {
            Type::Boolean => Arc::new(BooleanArray::from_iter(
                cells.map(|cell| Some(cell?[0] == 1)),
            )),
            Type::Double => collect(ty, cells.map(|cell| Some(f64::from_bits(cell?[0]))), None),
            Type::Decimal { .. } => {
                let join = |cell: &[u64]| i128::from(cell[1] as i64) << 64 | i128::from(cell[0]);
                collect(ty, cells.map(|cell| cell.map(join)), None)
            }
            Type::Text => {
                let texts = cells.map(|cell| Some(self.dictionary.text(cell?[0] as usize)));
                Arc::new(StringArray::from_iter(texts))
            }
            _ => collect(ty, cells.map(|cell| Some(cell?[0] as i64)), None),
        }
    }
}

#[inline(always)]
fn hash_words(state: &RandomState, words: &[u64]) -> u64 {
    let mut hasher = state.build_hasher();
    words.iter().for_each(|&word| hasher.write_u64(word));
    hasher.finish()
}
