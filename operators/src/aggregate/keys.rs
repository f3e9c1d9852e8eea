//! Numbers distinct keys in the order in which they first appear.
//!
//! A key is a row of 64-bit words: the values, then one bit for each NULL. The loop that hashes and
//! probes is then the same for all types.

use std::array::from_fn;
use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, StringArray};
use foldhash::fast::RandomState;

use super::dictionary::Dictionary;
use super::growth;
use super::index::HashIndex;
use crate::Type;
use crate::arrays::{collect, for_each_valid};
use crate::expr::SqlOrd;
use crate::value::Values;

pub(crate) struct Keys {
    /// Each key column's type and first word.
    columns: Vec<(Type, usize)>,
    first_null_word: usize,
    width: usize,
    /// `width` words for each group.
    words: Vec<i64>,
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
        let groups = map_keys(
            &encoded,
            rows,
            #[inline(always)]
            |key| {
                let hash = hash_words(&self.hasher, key);
                self.probe(hash, key)
                    .unwrap_or_else(|| self.add_group(hash, key))
            },
        );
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
        map_keys(
            &encoded,
            rows,
            #[inline(always)]
            |key| self.probe(hash_words(&self.hasher, key), key),
        )
    }

    #[inline(always)]
    fn probe(&self, hash: u64, key: &[i64]) -> Option<usize> {
        // Keys are a few words long, where a loop beats a call to `memcmp`.
        self.index.find(hash, |group| {
            let words = &self.words[group * key.len()..][..key.len()];
            key.iter().zip(words).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
        })
    }

    #[inline(never)]
    fn add_group(&mut self, hash: u64, key: &[i64]) -> usize {
        let length = self.words.len() + key.len();
        growth::make_room(&mut self.words, length);
        self.words.extend_from_slice(key);
        self.index.add(hash)
    }

    /// Each word of the rows' keys. Those of a NULL are zero.
    fn encode<'a>(
        &self,
        arrays: &'a [ArrayRef],
        rows: usize,
        mut number: impl FnMut(&str) -> usize,
    ) -> Vec<Cow<'a, [i64]>> {
        fn each<'a>(array: &ArrayRef, mut word: impl FnMut(usize) -> i64) -> Cow<'a, [i64]> {
            let mut words = vec![0; array.len()];
            for_each_valid(array, |row| words[row] = word(row));
            words.into()
        }
        let mut words = Vec::with_capacity(self.width);
        for array in &arrays[..self.columns.len()] {
            match Values::of(array) {
                Values::Integers(values) if array.null_count() == 0 => words.push(values.into()),
                Values::Integers(values) => words.push(each(array, |row| values[row])),
                Values::Booleans(values) => words.push(each(array, |row| values.value(row).into())),
                Values::Doubles(values) => {
                    words.push(each(array, |row| values[row].canonical().to_bits() as i64))
                }
                Values::Decimals(values) => words
                    .extend([0, 64].map(|shift| each(array, |row| (values[row] >> shift) as i64))),
                Values::Texts(values) => {
                    words.push(each(array, |row| number(values.value(row)) as i64))
                }
            }
        }
        words.resize_with(self.width, || vec![0; rows].into());
        for (column, array) in arrays.iter().enumerate().take(self.columns.len()) {
            if let Some(nulls) = array.nulls() {
                let (word, bit) = self.null_bit(column);
                let bits = words[word].to_mut();
                (!nulls.inner())
                    .set_indices()
                    .for_each(|row| bits[row] |= bit);
            }
        }
        words
    }

    fn null_bit(&self, column: usize) -> (usize, i64) {
        (self.first_null_word + column / 64, 1 << (column % 64))
    }

    /// For each group after the `skipped`, its words from `column` on, or `None` where that column is NULL.
    pub(super) fn cells(
        &self,
        column: usize,
        skipped: usize,
    ) -> impl ExactSizeIterator<Item = Option<&[i64]>> {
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
            Type::Double => collect(
                ty,
                cells.map(|cell| Some(f64::from_bits(cell?[0] as u64))),
                None,
            ),
            Type::Decimal { .. } => {
                let join = |cell: &[i64]| i128::from(cell[1]) << 64 | i128::from(cell[0] as u64);
                collect(ty, cells.map(|cell| cell.map(join)), None)
            }
            Type::Text => {
                let texts = cells.map(|cell| Some(self.dictionary.text(cell?[0] as usize)));
                Arc::new(StringArray::from_iter(texts))
            }
            _ => collect(ty, cells.map(|cell| Some(cell?[0])), None),
        }
    }
}

/// What `f` makes of each row's key.
#[inline(always)]
fn map_keys<T: Copy>(words: &[Cow<[i64]>], rows: usize, mut f: impl FnMut(&[i64]) -> T) -> Vec<T> {
    // With a width that the compiler knows, hashing and comparing need no loop.
    #[inline(always)]
    fn of_width<const WIDTH: usize, T>(
        words: &[Cow<[i64]>],
        rows: usize,
        mut f: impl FnMut(&[i64]) -> T,
    ) -> Vec<T> {
        let (words, mut results): ([_; WIDTH], _) = (
            from_fn(|word| &words[word][..rows]),
            Vec::with_capacity(rows),
        );
        for key in (0..rows).map(|row| from_fn::<_, WIDTH, _>(|word| words[word][row])) {
            results.push(f(&key));
        }
        results
    }
    match words.len() {
        // With no columns, all rows have one key.
        1 if rows > 0 => vec![f(&[0]); rows],
        2 => of_width::<2, T>(words, rows, f),
        3 => of_width::<3, T>(words, rows, f),
        4 => of_width::<4, T>(words, rows, f),
        width => {
            let mut key = vec![0; width];
            Vec::from_iter((0..rows).map(|row| {
                (key.iter_mut().zip(words)).for_each(|(word, column)| *word = column[row]);
                f(&key)
            }))
        }
    }
}

#[inline(always)]
fn hash_words(state: &RandomState, words: &[i64]) -> u64 {
    let mut hasher = state.build_hasher();
    words.iter().for_each(|&word| hasher.write_u64(word as u64));
    hasher.finish()
}
