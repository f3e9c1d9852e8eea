//! Replaces repeated values by their rank in frequency, so that common ones get short codes.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};

use fogline_base::encoding::DecodeError;

pub struct Dictionary<T> {
    pub entries: Vec<T>,
    pub ranks: Vec<i64>,
}

impl<T: Copy + Eq + Hash> Dictionary<T> {
    /// `None` if the values repeat too little.
    pub fn build(values: &[T]) -> Option<Self> {
        let mut ids = HashMap::with_capacity(values.len().min(64));
        let mut seen: Vec<(T, usize)> = Vec::new();
        let mut ranks = Vec::with_capacity(values.len());
        for &value in values {
            let id = *ids.entry(value).or_insert(seen.len());
            if id == seen.len() {
                if id >= values.len() / 3 * 2 {
                    return None;
                }
                seen.push((value, 0));
            }
            seen[id].1 += 1;
            ranks.push(id as i64);
        }

        // Ties go by first appearance, so the hasher's keys never reach the output.
        let mut order: Vec<usize> = (0..seen.len()).collect();
        order.sort_by_key(|&id| Reverse(seen[id].1));
        let mut rank_of = vec![0; seen.len()];
        for (rank, &id) in order.iter().enumerate() {
            rank_of[id] = rank as i64;
        }
        for id in &mut ranks {
            *id = rank_of[*id as usize];
        }
        let entries = order.iter().map(|&id| seen[id].0).collect();
        Some(Dictionary { entries, ranks })
    }
}

pub(crate) fn look_up<T: Copy>(entries: &[T], ranks: Vec<i64>) -> Result<Vec<T>, DecodeError> {
    if ranks
        .iter()
        .any(|&rank| rank as u64 >= entries.len() as u64)
    {
        return Err(DecodeError::malformed("a rank is outside its dictionary"));
    }
    Ok(ranks
        .into_iter()
        .map(|rank| entries[rank as usize])
        .collect())
}
