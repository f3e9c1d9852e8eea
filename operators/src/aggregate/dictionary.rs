//! Numbers distinct texts, so that a text key is as wide as any other.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::index::HashIndex;

#[derive(Default)]
pub(super) struct Dictionary {
    texts: String,
    /// Where each number's text lies in `texts`.
    spans: Vec<(usize, usize)>,
    index: HashIndex,
    hasher: RandomState,
}

impl Dictionary {
    #[inline]
    pub(super) fn number(&mut self, text: &str) -> usize {
        let hash = self.hasher.hash_one(text);
        self.probe(hash, text).unwrap_or_else(|| {
            let start = self.texts.len();
            self.spans.push((start, start + text.len()));
            self.texts.push_str(text);
            self.index.add(hash)
        })
    }

    pub(super) fn find(&self, text: &str) -> Option<usize> {
        self.probe(self.hasher.hash_one(text), text)
    }

    #[inline]
    fn probe(&self, hash: u64, text: &str) -> Option<usize> {
        self.index.find(hash, |number| {
            let (start, end) = self.spans[number];
            self.texts.as_bytes()[start..end] == *text.as_bytes()
        })
    }

    pub(super) fn text(&self, number: usize) -> &str {
        let (start, end) = self.spans[number];
        &self.texts[start..end]
    }

    pub(super) fn bytes(&self) -> usize {
        self.texts.len() + size_of_val(&self.spans[..]) + self.index.bytes()
    }
}
