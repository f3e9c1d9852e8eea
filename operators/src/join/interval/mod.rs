//! Joins two streams whose rows pair up at different times.
//!
//! The watermark releases both sides' rows, and each in the order of time meets the earlier rows of
//! the other side that have its key and have not expired.

mod side;

use std::cmp::Reverse;

use self::side::{Key, Side};
use super::Pairing;
use super::store::Store;
use crate::aggregate::Keys;
use crate::arrays::{nulls_of, rows_that_are};
use crate::expr::{Expr, evaluate_all};
use crate::held::Held;
use crate::{Batch, Operator, OperatorError, Output, State};

/// The parts of a snapshot: each side's rows that are held, and then each side's [live](Side::live) ones.
const FIRST_LIVE_PART: usize = 2;

/// A row that has yet to meet the other side.
struct Turn {
    time: i64,
    side: usize,
    row: usize,
    key: Key,
}

pub(super) struct IntervalJoin {
    plan: Pairing,
    held: [Held; 2],
    keys: Keys,
    sides: [Side; 2],
    /// The next is last.
    turns: Vec<Turn>,
    /// How many rows the next turn has met.
    met: usize,
    /// Times under this have been released.
    frontier: i64,
}

impl IntervalJoin {
    pub(super) fn new(plan: Pairing) -> Self {
        IntervalJoin {
            held: plan.sides.clone().map(Held::new),
            keys: Keys::new(plan.condition.left_keys.iter().map(Expr::ty)),
            sides: (plan.sides.clone()).map(|side| Side::new(Store::new(side.types))),
            turns: Vec::new(),
            met: 0,
            frontier: i64::MIN,
            plan,
        }
    }

    /// Gives each row's number and key.
    fn add(
        &mut self,
        side: usize,
        rows: Batch,
        is_alone: bool,
        failures: &mut u64,
    ) -> Result<impl Iterator<Item = (usize, Key)> + use<>, OperatorError> {
        let condition = &self.plan.condition;
        let exprs = [&condition.left_keys, &condition.right_keys][side];
        let columns = evaluate_all(exprs, &rows, failures)?;
        let keys = self.keys.assign(&columns, rows.rows());
        let expiries = self.plan.expiries(side, &rows);
        let (first, nulls) = (
            self.sides[side].add(rows, &expiries, is_alone),
            nulls_of(&columns),
        );
        Ok(keys.into_iter().enumerate().map(move |(row, key)| {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            (first + row, is_valid.then_some(key as u32))
        }))
    }

    /// The left and right rows of the next pairs whose keys are equal.
    fn next_candidates(&mut self) -> [Vec<usize>; 2] {
        let [left, right] = self.sides.each_ref().map(|side| side.store.piece_rows());
        let (most, mut pairs) = (left.min(right), [Vec::new(), Vec::new()]);
        while let Some(&Turn {
            time,
            side,
            row,
            key,
        }) = self.turns.last()
        {
            // Those that have expired went at the start of the turn.
            let since = if self.met == 0 { time } else { i64::MIN };
            let partners = &self.sides[1 - side].partners(key, since)[self.met..];
            let count = partners.len().min(most - pairs[0].len());
            pairs[1 - side].extend(partners[..count].iter().map(|&row| row as usize));
            pairs[side].resize(pairs[1 - side].len(), row);
            self.met += count;
            if count < partners.len() {
                break;
            }
            self.sides[side].wait(row, key, time);
            self.turns.pop();
            self.met = 0;
        }
        pairs
    }

    fn emit_pairs(&mut self, out: &mut Output) -> Result<(), OperatorError> {
        let mut pairs = self.next_candidates();
        let width = self.plan.sides[0].types.len();
        if let Some((read, rest)) = self.plan.condition.narrowed_rest(width) {
            let [left, right] =
                [0, 1].map(|side| self.sides[side].gather_columns(&pairs[side], &read[side]));
            let verdicts = rest.evaluate(&left?.beside(&right?), &mut out.failures)?;
            let passing = rows_that_are(true, &verdicts);
            pairs = pairs.map(|rows| passing.set_indices().map(|pair| rows[pair]).collect());
        }
        for (side, rows) in self.sides.iter_mut().zip(&pairs) {
            rows.iter().for_each(|&row| side.is_alone[row] = false);
        }
        let [left, right] = [0, 1].map(|side| self.sides[side].gather(&pairs[side]));
        out.emit(left?.beside(&right?));
        Ok(())
    }

    /// Emits a piece of a side's rows that have expired without a partner, and says whether there was one.
    fn emit_alone(&mut self, side: usize, out: &mut Output) -> Result<bool, OperatorError> {
        let (own, mut rows) = (&mut self.sides[side], Vec::new());
        while rows.len() < own.store.piece_rows()
            && let Some(&Reverse((expiry, row))) = own.alone.peek()
            && (expiry < self.frontier || self.frontier == i64::MAX)
        {
            own.alone.pop();
            rows.extend(std::mem::take(&mut own.is_alone[row]).then_some(row));
        }
        let mut halves = [
            own.gather(&rows)?,
            Batch::of_nulls(&self.plan.sides[1 - side].types, rows.len()),
        ];
        halves.swap(0, side);
        out.emit(halves[0].beside(&halves[1]));
        Ok(!rows.is_empty())
    }

    fn live(&self) -> Vec<Vec<Batch>> {
        self.sides
            .iter()
            .flat_map(|side| side.live(self.frontier))
            .collect()
    }

    /// Starts again from these [live](Self::live) rows, which frees all others and their keys.
    fn rebuild(&mut self, live: Vec<Vec<Batch>>) -> Result<(), OperatorError> {
        let IntervalJoin { keys, sides, .. } = IntervalJoin::new(self.plan.clone());
        (self.keys, self.sides) = (keys, sides);
        for (part, batches) in live.into_iter().enumerate() {
            for rows in batches {
                for (row, key) in self.add(part / 2, rows, part % 2 == 1, &mut 0)? {
                    self.sides[part / 2].wait(row, key, self.frontier);
                }
            }
        }
        self.sides
            .iter_mut()
            .for_each(|side| side.store.note_built());
        Ok(())
    }

    fn free_expired(&mut self) -> Result<(), OperatorError> {
        let has_expired =
            |side: &Side| side.last_expiry < self.frontier || self.frontier == i64::MAX;
        if self.sides.iter().all(has_expired) {
            return self.rebuild(Vec::new());
        }
        let stores = self.sides.each_ref().map(|side| &side.store);
        let is_compact = self.sides.iter().all(|side| side.is_compact(self.frontier));
        match !is_compact && Store::are_due_to_be_rebuilt(&stores) {
            true => self.rebuild(self.live()),
            false => Ok(()),
        }
    }
}

impl Operator for IntervalJoin {
    fn push(&mut self, input: usize, batch: &Batch, _: &mut Output) -> Result<(), OperatorError> {
        self.held[input].push(batch)
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        let frontier = self.plan.frontier(watermark);
        if frontier <= self.frontier {
            return Ok(());
        }
        self.frontier = frontier;
        let keeps = [
            self.plan.condition.keeps_left,
            self.plan.condition.keeps_right,
        ];
        for (side, is_kept) in keeps.into_iter().enumerate() {
            for rows in self.held[side].release(frontier)? {
                let added = self.add(side, rows.clone(), is_kept, &mut out.failures)?;
                let times = self.plan.sides[side].times(&rows);
                let turn = |((row, key), &time)| Turn {
                    time,
                    side,
                    row,
                    key,
                };
                self.turns.extend(added.zip(&*times).map(turn));
            }
        }
        // Stable, so rows of one time go by their sides and numbers.
        self.turns.sort_by_key(|turn| turn.time);
        self.turns.reverse();
        self.resume(out)
    }

    fn resume(&mut self, out: &mut Output) -> Result<(), OperatorError> {
        out.has_more = true;
        if !self.turns.is_empty() {
            return self.emit_pairs(out);
        }
        if self.emit_alone(0, out)? || self.emit_alone(1, out)? {
            return Ok(());
        }
        out.has_more = false;
        self.free_expired()
    }

    fn snapshot(&self) -> Option<State> {
        let mut state = State::default();
        (0..2).for_each(|side| self.held[side].save(side, &mut state));
        for (part, batches) in (FIRST_LIVE_PART..).zip(self.live()) {
            batches.iter().for_each(|rows| state.add_part(part, rows));
        }
        Some(state)
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        (0..2).try_for_each(|side| self.held[side].load(side, &state))?;
        self.frontier = self.held[0].frontier();
        let part =
            |part: usize| state.part(FIRST_LIVE_PART + part, &self.plan.sides[part / 2].types);
        self.rebuild((0..4).map(part).collect::<Result<_, _>>()?)
    }

    fn start_after(&mut self, seen: i64) {
        self.held.iter_mut().for_each(|side| side.start_after(seen));
    }

    fn closed(&self) -> i64 {
        self.held[0].closed().max(self.held[1].closed())
    }

    fn next_due(&self) -> i64 {
        let dues = (0..2).flat_map(|side| {
            let alone = self.sides[side].alone.peek();
            let alone =
                alone.map(|&Reverse((expiry, _))| self.plan.sides[side].released_at(expiry));
            alone.into_iter().chain([self.held[side].next_due()])
        });
        dues.fold(i64::MAX, i64::min)
    }

    fn state_bytes(&self) -> usize {
        let sides = (0..2).map(|side| self.held[side].bytes() + self.sides[side].bytes());
        self.keys.bytes() + sides.sum::<usize>()
    }
}
