//! Dividing a file among several readers, which need not talk to each other.

use std::fmt;
use std::str::FromStr;

use crate::format::rows::{Origin, Rows};
use crate::format::values::Cells;

/// `K/N`: the Kth of N parts, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// Lines are dealt out in turn, so a row's shard does not depend on order or batching.
    pub(crate) fn owns_line(self, origin: Origin) -> bool {
        self.owns(origin.line())
    }

    /// Which rows are ours: by line, or by the value in the `key` column.
    pub(crate) fn select(self, rows: &Rows, key: Option<usize>) -> Vec<bool> {
        let Some(key) = key else {
            return rows
                .origins()
                .map(|origin| self.owns_line(origin))
                .collect();
        };
        let cells = Cells::untyped(rows.column(key));
        let owns_row = |row| {
            let text = cells.get(row).unwrap_or_default();
            // A CRC is linear, so similar keys share its low bits until they are mixed.
            let mixed = u64::from(crc32fast::hash(text)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            self.owns(mixed >> 32)
        };
        (0..rows.len()).map(owns_row).collect()
    }

    fn owns(self, number: u64) -> bool {
        number % u64::from(self.count) == u64::from(self.index - 1)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('/')
            .and_then(|(index, count)| {
                Some(Shard {
                    index: index.parse().ok()?,
                    count: count.parse().ok()?,
                })
            })
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or("expected K/N with K from 1 to N, such as 1/4")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
