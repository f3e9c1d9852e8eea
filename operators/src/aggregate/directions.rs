//! The directions of the keys by which an aggregate orders its rows.

use std::fmt;

use crate::Direction;

/// A bit for each key, so that a function with `OVER` stays `Copy`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Directions {
    count: u32,
    descending: u32,
    nulls_first: u32,
}

impl Directions {
    pub(super) const MAX: usize = u32::BITS as usize;

    /// Of at most [`MAX`](Self::MAX) keys.
    pub(super) fn new(directions: impl Iterator<Item = Direction>) -> Self {
        directions.fold(Directions::default(), |all, direction| Directions {
            count: all.count + 1,
            descending: all.descending | u32::from(direction.descending) << all.count,
            nulls_first: all.nulls_first | u32::from(direction.nulls_first) << all.count,
        })
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Direction> {
        (0..self.count).map(move |key| Direction {
            descending: self.descending >> key & 1 == 1,
            nulls_first: self.nulls_first >> key & 1 == 1,
        })
    }
}

/// Stored state is found again by its hash, so it must not change.
impl fmt::Display for Directions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.iter().map(|direction| {
            let way = if direction.descending { "desc" } else { "asc" };
            let nulls = if direction.nulls_first {
                " nulls first"
            } else {
                ""
            };
            format!("{way}{nulls}")
        });
        write!(f, "[{}]", words.collect::<Vec<_>>().join(", "))
    }
}
