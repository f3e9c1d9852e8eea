//! A join of two streams: what its condition says of time decides how long it holds their rows.

use fogline_operators::expr::{Comparison, Expr};
use fogline_operators::join::{Condition, Expiry, Pairing, Scope};
use fogline_operators::{Clock, Timed, Type};

use super::Written;
use crate::Result;
use crate::planner::Planner;
use crate::relation::Relation;
use crate::window::refuse_ungrouped;

/// How a join holds its sides, and for each side the columns that still tell time after it.
type Holding = ([Timed; 2], Scope, [Vec<(usize, Clock)>; 2]);

impl Planner {
    pub(super) fn stream_join(
        &mut self,
        sides: [Relation; 2],
        written: Written,
    ) -> Result<Relation> {
        (sides.iter()).try_for_each(|side| refuse_ungrouped(side, written.at))?;
        let sides = sides.map(|side| side.with_plain_fields(&mut self.plan));
        // A window join's state is identified by its condition as written.
        let (mut rows, mut condition) = self.pair(
            sides.clone(),
            0,
            Written {
                hints: &[],
                ..written
            },
        )?;
        if self.in_windows(&sides, &condition).is_none() {
            (rows, condition) = self.pair(sides.clone(), 0, written)?;
        }
        let holding = match condition.nearest {
            Some(_) => self.as_of(&sides, &condition),
            None => (self.in_windows(&sides, &condition))
                .or_else(|| self.in_intervals(&sides, &condition)),
        };
        let (timed, scope, clocks) = holding.unwrap_or_else(|| self.to_the_end(sides.clone()));

        // A column that may be made up of NULLs tells no time.
        let [left, right] = clocks;
        let right = right
            .into_iter()
            .map(|(column, clock)| (timed[0].types.len() + column, clock));
        rows.clocks = (left.into_iter().filter(|_| !condition.keeps_right))
            .chain(right.filter(|_| !condition.keeps_left))
            .collect();
        let pairing = Pairing {
            sides: timed,
            condition,
            scope,
        };
        rows.op = self.plan.join(sides.map(|side| side.op), pairing);
        Ok(rows)
    }

    fn timed_keys(
        &self,
        sides: &[Relation; 2],
        condition: &Condition,
        key: usize,
    ) -> Option<[Timed; 2]> {
        Some([
            sides[0].timed(&self.plan, &condition.left_keys[key])?,
            sides[1].timed(&self.plan, &condition.right_keys[key])?,
        ])
    }

    fn in_windows(&self, sides: &[Relation; 2], condition: &Condition) -> Option<Holding> {
        let timed =
            (0..condition.left_keys.len()).filter_map(|key| self.timed_keys(sides, condition, key));
        let timed = timed.min_by_key(|[own, other]| own.clock != other.clock)?;
        let clocks =
            [0, 1].map(|side| clocks_in_step(&sides[side], &timed[side], &timed[1 - side]));
        Some((timed, Scope::Window, clocks))
    }

    fn as_of(&self, sides: &[Relation; 2], condition: &Condition) -> Option<Holding> {
        let looks_back = matches!(
            condition.nearest,
            Some(Comparison::Greater | Comparison::GreaterOrEqual)
        );
        let timed = self.timed_keys(sides, condition, condition.left_keys.len() - 1);
        let timed = timed.filter(|_| looks_back)?;
        let clocks = [clocks_in_step(&sides[0], &timed[0], &timed[1]), Vec::new()];
        Some((timed, Scope::AsOf, clocks))
    }

    /// `None` if a side tells no time, or an outer join could never tell that a row has no partner.
    fn in_intervals(&self, sides: &[Relation; 2], condition: &Condition) -> Option<Holding> {
        let [lefts, rights] = sides.each_ref().map(|side| {
            let columns = side
                .clocks
                .iter()
                .map(|&(column, _)| Expr::column(column, Type::Timestamp));
            Vec::from_iter(columns.filter_map(|column| side.timed(&self.plan, &column)))
        });
        let choices = (lefts.iter()).flat_map(|left| {
            rights
                .iter()
                .map(move |right| [left.clone(), right.clone()])
        });
        let (expiries, timed) = choices
            .map(|timed| (condition.expiries(&timed), timed))
            .filter(|([left, right], _)| {
                (left.is_some() || !condition.keeps_left)
                    && (right.is_some() || !condition.keeps_right)
            })
            .min_by_key(|(expiries, _)| expiries.iter().filter(|own| own.is_none()).count())?;
        let clocks = [0, 1].map(|side| {
            let Timed { column, clock, .. } = &timed[side];
            let lag = expiries[side].as_ref().and_then(|expiry| expiry.lag);
            let lagging = lag.and_then(|lag| clock.lagging(lag));
            Vec::from_iter(
                column
                    .zip(lagging)
                    .filter(|_| *clock == timed[1 - side].clock),
            )
        });
        let expiries = expiries.map(|expiry| expiry.map(|Expiry { time, .. }| time));
        Some((timed, Scope::Interval(expiries), clocks))
    }

    fn to_the_end(&self, sides: [Relation; 2]) -> Holding {
        let timed = sides
            .each_ref()
            .map(|side| Timed::at_end(self.plan.schema(side.op).types()));
        let clocks = sides.map(|mut side| {
            side.stop_clocks();
            side.clocks
        });
        (timed, Scope::Window, clocks)
    }
}

/// Those of a side that is held by `own`, unless it has to wait for the `other`.
fn clocks_in_step(rows: &Relation, own: &Timed, other: &Timed) -> Vec<(usize, Clock)> {
    let clocks = rows
        .clocks
        .iter()
        .filter(|(_, clock)| clock.follows(&own.clock));
    clocks
        .filter(|_| own.clock.is_never_ahead_of(&other.clock))
        .cloned()
        .collect()
}
