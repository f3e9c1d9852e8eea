//! Aggregates a share of the stream into mergeable state per pane and key.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};

use crate::aggregate::{Aggregation, Groups};
use crate::arrays::{Native, check_piece, text_bytes};
use crate::expr::evaluate_piece;
use crate::{Batch, OperatorError, Type};

/// The most that one row adds to one column of a flush, apart from its text.
const MAX_CELL_BYTES: usize = 32;

/// So many rows show which groups are in use.
const TELLING_ROWS: usize = 1000;

/// The keys and arguments of some rows, which no partial has taken yet.
pub struct PartialInput {
    /// The pane comes first.
    keys: Vec<ArrayRef>,
    arguments: Vec<Vec<ArrayRef>>,
    rows: usize,
    max_bytes: usize,
}

impl PartialInput {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The most that these rows can add to a flush.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }
}

/// Not an [`Operator`](crate::Operator): its output waits for a flush, not for the watermark, and
/// its state is never checkpointed.
pub struct Partial {
    aggregation: Arc<Aggregation>,
    // The pane is one more key, because a flush takes all panes at once.
    groups: Groups,
    /// With the arguments too, since some aggregates pack several into one column.
    state_columns: usize,
    oldest_pane: Option<i64>,
    rows: usize,
    has_moved_on: bool,
}

impl Partial {
    pub fn new(aggregation: Arc<Aggregation>) -> Self {
        let groups = aggregation.groups(1);
        Partial {
            state_columns: aggregation.state_types().count() + aggregation.exprs().count(),
            aggregation,
            groups,
            oldest_pane: None,
            rows: 0,
            has_moved_on: false,
        }
    }

    /// The first half of taking a batch. It changes nothing, so the caller may still think again.
    pub fn evaluate(
        &self,
        batch: &Batch,
        failures: &mut u64,
    ) -> Result<PartialInput, OperatorError> {
        let (aggregation, rows, mut failed) = (&*self.aggregation, batch.rows(), 0);
        let arrays = evaluate_piece(aggregation.exprs(), batch, &mut failed)?;
        // Each aggregate may keep its own copy of a column that they share.
        let text = arrays.iter().map(text_bytes).sum();
        check_piece(text, rows)?;
        *failures += failed;

        let mut arrays = arrays.into_iter();
        let mut take = |count| arrays.by_ref().take(count).collect::<Vec<_>>();
        let (mut keys, pane) = (take(1 + aggregation.keys.len()), aggregation.window.pane());
        keys[0] = panes_of(&keys[0], pane);
        let calls = aggregation.calls.iter();
        Ok(PartialInput {
            keys,
            arguments: calls.map(|call| take(call.args.len())).collect(),
            rows,
            max_bytes: text + rows * self.state_columns * MAX_CELL_BYTES,
        })
    }

    /// Takes what a partial of the same aggregation has evaluated.
    pub fn add(&mut self, input: &PartialInput) -> Result<(), OperatorError> {
        let before = self.groups();
        let groups = (self.groups).update(&input.keys, &input.arguments, input.rows)?;
        self.note_panes(before);
        let is_newer = |&group: &usize| group > before / 2;
        self.rows = self.rows.saturating_add(input.rows);
        // Keys that take turns look alike, but have had few rows each at first, and later none is new.
        let is_growing =
            self.rows / 3 >= self.groups() && self.groups() > before + input.rows / 100;
        self.has_moved_on = input.rows >= TELLING_ROWS && is_growing && groups.iter().all(is_newer);
        Ok(())
    }

    /// Whether the last rows were many, and all of its newer groups. The older ones then only take room.
    pub fn has_moved_on(&self) -> bool {
        self.has_moved_on
    }

    /// Takes the flush of a partial of the same aggregation.
    pub fn merge(&mut self, states: &Batch) -> Result<(), OperatorError> {
        let before = self.groups();
        let merged = self.groups.merge(states.columns(), states.rows());
        self.note_panes(before);
        merged
    }

    fn note_panes(&mut self, groups_before: usize) {
        let added = self.groups.first_keys(groups_before).flatten();
        self.oldest_pane = added.chain(self.oldest_pane).min();
    }

    /// The start of the oldest pane that it holds. That is a value of the aggregation's time column,
    /// which need not be event time itself.
    pub fn oldest_pane(&self) -> Option<i64> {
        self.oldest_pane
    }

    /// Whether it holds a row of a window that is closed at this watermark of the sources.
    pub fn holds_rows_before(&self, watermark: i64) -> bool {
        let Aggregation { window, clock, .. } = &*self.aggregation;
        self.oldest_pane
            .is_some_and(|pane| window.end(window.first_start(pane)) <= clock.earliest(watermark))
    }

    /// The state of every open pane: the pane, the keys, then each aggregate's state columns.
    pub fn peek(&self) -> Option<Batch> {
        (self.groups() > 0).then(|| Batch::new(self.groups.state(), self.groups()))
    }

    /// As [`peek`](Self::peek), but starts afresh.
    pub fn flush(&mut self) -> Option<Batch> {
        let state = self.peek()?;
        *self = Partial::new(self.aggregation.clone());
        Some(state)
    }

    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    pub fn state_bytes(&self) -> usize {
        self.groups.bytes()
    }
}

/// Neighbouring rows mostly share their pane. For the others, a multiplication stands in for a division.
fn panes_of(times: &ArrayRef, pane: i64) -> ArrayRef {
    let (mut last, reciprocal) = (0..pane, u128::from(u64::MAX / pane as u64));
    let remainder = |time: i64| match u128::try_from(time) {
        Ok(wide) => {
            // The quotient may be one too small.
            let rest = time - ((wide * reciprocal) >> 64) as i64 * pane;
            rest - if rest >= pane { pane } else { 0 }
        }
        Err(_) => time.rem_euclid(pane),
    };
    let starts = i64::values(times).iter().map(|time| {
        // One comparison, since either of two would be mispredicted for times in no order.
        if time.wrapping_sub(last.start) as u64 >= (last.end - last.start) as u64 {
            // The pane at the start of time is cut short.
            let into = remainder(*time);
            last = time.saturating_sub(into)..time.saturating_add(pane - into);
        }
        last.start
    });
    i64::array(Type::Timestamp, starts.collect(), times.nulls().cloned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::Expr;
    use crate::window::align;
    use crate::{Clock, Window};

    #[test]
    fn it_moves_on_from_keys_that_have_had_their_rows_but_not_from_keys_that_take_turns() {
        let has_moved_on = |key: fn(i64) -> i64| {
            let mut partial = Partial::new(Arc::new(Aggregation {
                window: Window::Fixed { slide: 1, size: 1 },
                time: Expr::no_time(),
                clock: Clock::default(),
                keys: vec![Expr::column(0, Type::BIGINT)],
                calls: Vec::new(),
                fill: None,
            }));
            let keys = Batch::of_integers(Type::BIGINT, (0..20_000).map(key).collect());
            for rows in keys.chunks(2_000) {
                partial
                    .add(&partial.evaluate(&rows, &mut 0).unwrap())
                    .unwrap();
            }
            partial.has_moved_on()
        };
        assert!(has_moved_on(|row| row / 10));
        assert!(!has_moved_on(|row| row) && !has_moved_on(|row| row % 5_000));
    }

    #[test]
    fn each_time_is_in_the_pane_that_a_division_gives() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let mut any = || rng.i64(..) >> rng.u32(..64);
            let pane = any().saturating_abs().max(1);
            let whole = align(any(), pane);
            let times = vec![
                any(),
                whole,
                i64::MAX,
                whole.saturating_sub(1),
                i64::MIN,
                any(),
                0,
            ];
            let starts = Vec::from_iter(times.iter().map(|&time| align(time, pane)));
            let found = panes_of(&i64::array(Type::Timestamp, times, None), pane);
            assert_eq!(i64::values(&found), starts, "{pane}");
        }
    }
}
