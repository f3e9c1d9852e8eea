//! The rows of one side of an interval join that later rows of the other can still pair with.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::join::store::{Place, Store};
use crate::{Batch, OperatorError};

/// With so many rows, a batch's own overhead hardly counts.
const FULL_BATCH_ROWS: usize = 256;

/// The number of a row's key, unless that has a NULL.
pub(super) type Key = Option<u32>;

/// A row is known by its number among the side's. A join without a range of time keeps every row,
/// so little is kept about each. The rows would take 70 GB before the numbers ran out.
pub(super) struct Side {
    pub store: Store,
    /// Each row's batch, and each batch's first row.
    batches: Vec<u32>,
    first_rows: Vec<usize>,
    expiries: Expiries,
    /// Whether an outer join has yet to find the row a partner.
    pub is_alone: Vec<bool>,
    /// By key, the rows that have had their turn. Those that have expired go when they are next met.
    waiting: Vec<Vec<u32>>,
    /// The rows that may end without a partner, by their expiries.
    pub alone: BinaryHeap<Reverse<(i64, usize)>>,
    first_expiry: i64,
    pub last_expiry: i64,
}

/// For each row, the time after which no row of the other side pairs with it. Those past the end never expire.
#[derive(Default)]
struct Expiries(Vec<i64>);

impl Expiries {
    fn lasts_until(&self, row: usize, time: i64) -> bool {
        self.0.get(row).is_none_or(|&expiry| expiry >= time)
    }
}

impl Side {
    pub fn new(store: Store) -> Self {
        Side {
            store,
            batches: Vec::new(),
            first_rows: Vec::new(),
            expiries: Expiries::default(),
            is_alone: Vec::new(),
            waiting: Vec::new(),
            alone: BinaryHeap::new(),
            first_expiry: i64::MAX,
            last_expiry: i64::MIN,
        }
    }

    fn len(&self) -> usize {
        self.batches.len()
    }

    /// Gives the number of the first row.
    pub fn add(&mut self, rows: Batch, expiries: &[i64], is_alone: bool) -> usize {
        let (first, end) = (self.len(), self.len() + rows.rows());
        self.batches.resize(end, self.store.add(rows) as u32);
        self.first_rows.push(first);
        self.is_alone.resize(end, is_alone);
        if is_alone {
            (self.alone).extend(expiries.iter().copied().zip(first..).map(Reverse));
        }
        for &expiry in expiries {
            self.first_expiry = self.first_expiry.min(expiry);
            self.last_expiry = self.last_expiry.max(expiry);
        }
        if self.first_expiry < i64::MAX {
            self.expiries.0.resize(first, i64::MAX);
            self.expiries.0.extend(expiries);
        }
        first
    }

    /// From now on the other side's rows meet this one, unless it has expired by `next`.
    pub fn wait(&mut self, row: usize, key: Key, next: i64) {
        if let Some(key) = key.filter(|_| self.expiries.lasts_until(row, next)) {
            let key = key as usize;
            if self.waiting.len() <= key {
                self.waiting.resize_with(key + 1, Vec::new);
            }
            self.waiting[key].push(row as u32);
        }
    }

    /// The rows with this key that wait and have not expired by `time`.
    pub fn partners(&mut self, key: Key, time: i64) -> &[u32] {
        let Some(rows) = key.and_then(|key| self.waiting.get_mut(key as usize)) else {
            return &[];
        };
        if self.first_expiry < time {
            rows.retain(|&row| self.expiries.lasts_until(row as usize, time));
        }
        rows
    }

    fn place(&self, row: usize) -> Place {
        let batch = self.batches[row] as usize;
        (batch, row - self.first_rows[batch])
    }

    pub fn gather(&self, rows: &[usize]) -> Result<Batch, OperatorError> {
        self.gather_columns(rows, &self.store.columns())
    }

    pub fn gather_columns(
        &self,
        rows: &[usize],
        columns: &[usize],
    ) -> Result<Batch, OperatorError> {
        let places = rows.iter().map(|&row| self.place(row));
        self.store.gather(places.collect(), columns)
    }

    /// Whether a copy of its [live](Self::live) rows would be much the same as what it has.
    pub fn is_compact(&self, time: i64) -> bool {
        self.first_expiry >= time && self.store.batch_count() * FULL_BATCH_ROWS <= self.len()
    }

    /// The rows that have not expired by `time`: those with a partner or no need of one, and the others.
    pub fn live(&self, time: i64) -> [Vec<Batch>; 2] {
        [false, true].map(|is_alone| {
            let rows = (0..self.len()).filter(|&row| {
                self.is_alone[row] == is_alone && self.expiries.lasts_until(row, time)
            });
            self.store
                .copies(&Vec::from_iter(rows.map(|row| self.place(row))))
        })
    }

    pub fn bytes(&self) -> usize {
        // Its batch, its mark and its place among those that wait, with room to grow.
        let for_each_row = 3 * size_of::<u32>() + size_of::<bool>();
        let lists = size_of_val(&self.expiries.0[..]) + size_of_val(&self.waiting[..]);
        self.store.bytes() + self.len() * for_each_row + lists + size_of_val(self.alone.as_slice())
    }
}
