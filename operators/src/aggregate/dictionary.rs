//! Numbers distinct texts, so that a text key is as wide as any other.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[derive(Default)]
pub(super) struct Dictionary {
    texts: String,
    /// Where each number's text lies in `texts`.
    spans: Vec<(usize, usize)>,
    /// Each number with part of its hash, so that growing the table reads no text.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
}

/// The table wants both high and low bits.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Dictionary {
    pub(super) fn number(&mut self, text: &str) -> usize {
        let hash = self.hasher.hash_one(text) as u32;
        self.probe(hash, text).unwrap_or_else(|| {
            let (number, start) = (self.spans.len(), self.texts.len());
            self.spans.push((start, start + text.len()));
            self.texts.push_str(text);
            // The spans alone would take 64 GB before the numbers ran out.
            let entry = (number as u32, hash);
            self.index
                .insert_unique(widen(hash), entry, |&(_, hash)| widen(hash));
            number
        })
    }

    pub(super) fn find(&self, text: &str) -> Option<usize> {
        self.probe(self.hasher.hash_one(text) as u32, text)
    }

    fn probe(&self, hash: u32, text: &str) -> Option<usize> {
        let matches =
            |&(number, own): &(u32, u32)| own == hash && self.text(number as usize) == text;
        Some(self.index.find(widen(hash), matches)?.0 as usize)
    }

    pub(super) fn text(&self, number: usize) -> &str {
        let (start, end) = self.spans[number];
        &self.texts[start..end]
    }

    pub(super) fn bytes(&self) -> usize {
        self.texts.len() + size_of_val(&self.spans[..]) + self.index.allocation_size()
    }
}
