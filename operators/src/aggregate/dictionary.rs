//! Numbers distinct texts, so that a text key is as wide as any other.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[derive(Default)]
pub(super) struct Dictionary {
    texts: String,
    /// Where each number's text lies in `texts`.
    spans: Vec<(usize, usize)>,
    index: HashTable<usize>,
    hasher: RandomState,
}

impl Dictionary {
    pub(super) fn number(&mut self, text: &str) -> usize {
        if let Some(number) = self.find(text) {
            return number;
        }
        let Dictionary {
            texts,
            spans,
            index,
            hasher,
        } = self;
        let number = spans.len();
        spans.push((texts.len(), texts.len() + text.len()));
        texts.push_str(text);
        index.insert_unique(hasher.hash_one(text), number, |&other| {
            hasher.hash_one(&texts[spans[other].0..spans[other].1])
        });
        number
    }

    pub(super) fn find(&self, text: &str) -> Option<usize> {
        let hash = self.hasher.hash_one(text);
        self.index
            .find(hash, |&number| self.text(number) == text)
            .copied()
    }

    pub(super) fn text(&self, number: usize) -> &str {
        let (start, end) = self.spans[number];
        &self.texts[start..end]
    }

    pub(super) fn bytes(&self) -> usize {
        self.texts.len() + size_of_val(&self.spans[..]) + self.index.allocation_size()
    }
}
