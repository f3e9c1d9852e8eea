//! Operator numbers and sets of them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An operator's place in its job's topological order. The replicable part's operators come first.
pub type OpId = usize;

/// A set of operators, such as a cut.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub struct OpSet {
    // Never ends in a zero word, so equal sets compare equal.
    words: Vec<u64>,
}

impl OpSet {
    pub fn new() -> Self {
        OpSet::default()
    }

    pub fn contains(&self, op: OpId) -> bool {
        self.words
            .get(op / 64)
            .is_some_and(|word| word >> (op % 64) & 1 == 1)
    }

    pub fn insert(&mut self, op: OpId) {
        if self.words.len() <= op / 64 {
            self.words.resize(op / 64 + 1, 0);
        }
        self.words[op / 64] |= 1 << (op % 64);
    }

    pub fn remove(&mut self, op: OpId) {
        if let Some(word) = self.words.get_mut(op / 64) {
            *word &= !(1 << (op % 64));
        }
        self.trim();
    }

    pub fn len(&self) -> usize {
        self.words
            .iter()
            .map(|word| word.count_ones() as usize)
            .sum()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The members in rising, and so topological, order.
    pub fn iter(&self) -> impl Iterator<Item = OpId> + '_ {
        self.words.iter().enumerate().flat_map(|(index, &word)| {
            std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
                .take_while(|&rest| rest != 0)
                .map(move |rest| index * 64 + rest.trailing_zeros() as usize)
        })
    }

    pub fn is_subset(&self, other: &OpSet) -> bool {
        self.iter().all(|op| other.contains(op))
    }

    /// The members that `other` lacks.
    pub fn without(&self, other: &OpSet) -> OpSet {
        self.iter().filter(|&op| !other.contains(op)).collect()
    }

    fn trim(&mut self) {
        while self.words.last() == Some(&0) {
            self.words.pop();
        }
    }
}

impl FromIterator<OpId> for OpSet {
    fn from_iter<I: IntoIterator<Item = OpId>>(ops: I) -> Self {
        let mut set = OpSet::new();
        ops.into_iter().for_each(|op| set.insert(op));
        set
    }
}

impl From<Vec<u64>> for OpSet {
    fn from(words: Vec<u64>) -> Self {
        let mut set = OpSet { words };
        set.trim();
        set
    }
}

impl From<OpSet> for Vec<u64> {
    fn from(set: OpSet) -> Self {
        set.words
    }
}

impl fmt::Debug for OpSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
