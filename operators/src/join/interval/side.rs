//! The rows of one side of an interval join that later rows of the other can still pair with.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZeroU32;

use arrow_array::ArrayRef;

use crate::arrays::nulls_of;
use crate::join::store::{Place, Store};
use crate::{Batch, OperatorError};

/// With so many rows, a batch's own overhead hardly counts.
const FULL_BATCH_ROWS: usize = 256;

/// A row, which is known by its number among the side's.
pub(super) struct Row {
    /// A join without a range of time keeps every row, so these are narrow. The rows alone would take
    /// 96 GB before the numbers ran out.
    place: (u32, u32),
    key: Option<NonZeroU32>,
    /// No later row of the other side pairs with it.
    pub expiry: i64,
    /// Whether an outer join has yet to find it a partner.
    pub is_alone: bool,
}

impl Row {
    fn place(&self) -> Place {
        (self.place.0 as usize, self.place.1 as usize)
    }

    /// `None` if it has a NULL.
    pub fn key(&self) -> Option<usize> {
        self.key.map(|key| key.get() as usize - 1)
    }
}

pub(super) struct Side {
    pub store: Store,
    pub rows: Vec<Row>,
    /// By key, the rows that have had their turn. Those that have expired go when they are next met.
    pub waiting: Vec<Vec<usize>>,
    /// The rows that may end without a partner, by their expiries.
    pub alone: BinaryHeap<Reverse<(i64, usize)>>,
    pub first_expiry: i64,
    pub last_expiry: i64,
}

impl Side {
    pub fn new(store: Store) -> Self {
        Side {
            store,
            rows: Vec::new(),
            waiting: Vec::new(),
            alone: BinaryHeap::new(),
            first_expiry: i64::MAX,
            last_expiry: i64::MIN,
        }
    }

    /// Takes rows with their key columns, the numbers of those keys and their expiries, and gives the first's number.
    pub fn add(
        &mut self,
        rows: Batch,
        (columns, keys): (&[ArrayRef], &[usize]),
        expiries: &[i64],
        is_alone: bool,
    ) -> usize {
        let (first, batch) = (self.rows.len(), self.store.add(rows));
        let nulls = nulls_of(columns);
        for (row, (&key, &expiry)) in keys.iter().zip(expiries).enumerate() {
            if is_alone {
                self.alone.push(Reverse((expiry, first + row)));
            }
            self.first_expiry = self.first_expiry.min(expiry);
            self.last_expiry = self.last_expiry.max(expiry);
            self.rows.push(Row {
                place: (batch as u32, row as u32),
                expiry,
                key: NonZeroU32::new(key as u32 + 1)
                    .filter(|_| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))),
                is_alone,
            });
        }
        first
    }

    /// From now on the other side's rows meet this one, unless it has expired by `next`.
    pub fn wait(&mut self, row: usize, next: i64) {
        if let Some(key) = self.rows[row]
            .key()
            .filter(|_| self.rows[row].expiry >= next)
        {
            if self.waiting.len() <= key {
                self.waiting.resize_with(key + 1, Vec::new);
            }
            self.waiting[key].push(row);
        }
    }

    pub fn gather(&self, rows: &[usize]) -> Result<Batch, OperatorError> {
        self.gather_columns(rows, &self.store.columns())
    }

    pub fn gather_columns(
        &self,
        rows: &[usize],
        columns: &[usize],
    ) -> Result<Batch, OperatorError> {
        let places = rows.iter().map(|&row| self.rows[row].place());
        self.store.gather(places.collect(), columns)
    }

    /// Whether a copy of its [live](Self::live) rows would be much the same as what it has.
    pub fn is_compact(&self, time: i64) -> bool {
        self.first_expiry >= time && self.store.batch_count() * FULL_BATCH_ROWS <= self.rows.len()
    }

    /// The rows that have not expired by `time`: those with a partner or no need of one, and the others.
    pub fn live(&self, time: i64) -> [Vec<Batch>; 2] {
        [false, true].map(|is_alone| {
            let rows = self.rows.iter();
            let rows = rows.filter(|row| row.expiry >= time && row.is_alone == is_alone);
            self.store.copies(&Vec::from_iter(rows.map(Row::place)))
        })
    }

    pub fn bytes(&self) -> usize {
        let for_each_row = size_of::<Row>() + 2 * size_of::<usize>();
        self.store.bytes() + self.rows.len() * for_each_row + size_of_val(&self.waiting[..])
    }
}
