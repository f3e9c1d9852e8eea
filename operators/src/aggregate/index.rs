//! Finds the number of an item that is stored elsewhere, by its hash.

use hashbrown::HashTable;

/// Each number is kept with part of its hash, so that growing the table reads no item.
#[derive(Default)]
pub(super) struct HashIndex(HashTable<(u32, u32)>);

/// The table wants both high and low bits.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl HashIndex {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.allocation_size()
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u64, is_it: impl Fn(usize) -> bool) -> Option<usize> {
        let matches = |&(number, own): &(u32, u32)| own == hash as u32 && is_it(number as usize);
        Some(self.0.find(widen(hash as u32), matches)?.0 as usize)
    }

    /// Gives the next number to an item that it does not have.
    #[inline]
    pub(super) fn add(&mut self, hash: u64) -> usize {
        // The items alone would take 64 GB before the numbers ran out.
        let entry = (self.len() as u32, hash as u32);
        (self.0).insert_unique(widen(entry.1), entry, |&(_, hash)| widen(hash));
        entry.0 as usize
    }
}
