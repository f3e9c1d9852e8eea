//! The event time of the rows on a lane, for the operators that hold rows back.

use fogline_operators::expr::Expr;
use fogline_operators::{Batch, Clock, Timed, Type};

use super::{Job, OpId, Step};

/// Of a lane that leads to an operator with state.
#[derive(Clone, Debug)]
pub struct LaneTime {
    /// On the journal's columns.
    time: Expr,
    clock: Clock,
    /// The columns that the journal keeps. Other queries add none, and do not reorder them.
    pub columns: Vec<usize>,
    /// The operators with state that the rows reach first, each with its input.
    pub(crate) entries: Vec<(OpId, usize)>,
    /// The journal's column that counts the rows behind a partial's state.
    pub row_count: Option<usize>,
}

impl LaneTime {
    /// One for each lane of `job`.
    pub fn of_lanes(job: &Job) -> Vec<Option<LaneTime>> {
        let mut lanes = vec![None; job.lanes().len()];
        for (op, node) in job.nodes().enumerate() {
            for (input, (time, clock)) in held_by(&node.step).into_iter().enumerate() {
                for (lane, time) in trace(job, op, input, time) {
                    let found = LaneTime::new(job, lane, time, clock.clone());
                    let known: &mut LaneTime = lanes[lane].get_or_insert_with(|| found.clone());
                    let distance = |clock: &Clock| (clock.is_at_end(), clock.depth());
                    if distance(&found.clock) < distance(&known.clock) {
                        (known.time, known.clock) = (found.time, found.clock);
                    }
                    known.entries.push((op, input));
                }
            }
        }
        lanes
    }

    fn new(job: &Job, lane: usize, time: Expr, clock: Clock) -> LaneTime {
        let lane = &job.lanes()[lane];
        let (mut columns, mut row_count) = (Vec::new(), None);
        match &job.node(lane.to).step {
            Step::Aggregate(aggregation) => {
                for column in aggregation.exprs().flat_map(Expr::columns) {
                    if !columns.contains(&column) {
                        columns.push(column);
                    }
                }
            }
            step => {
                columns.extend(0..job.schema(lane.from).columns.len());
                if let Step::Merge(aggregation) = step {
                    row_count = Some(aggregation.row_count_column());
                }
            }
        }
        let place = |column| columns.iter().position(|&kept| kept == column);
        LaneTime {
            time: time.renumber(|column| place(column).expect("the time is read")),
            clock,
            columns,
            entries: Vec::new(),
            row_count,
        }
    }

    /// One column with each row's event time, or the start of its pane. `rows` have the journal's columns.
    pub fn times(&self, rows: &Batch) -> Batch {
        let values = self.time.evaluate(rows, &mut 0);
        let values = Batch::new(vec![values.expect("a time holds no text")], rows.rows());
        if self.clock.is_event_time() {
            return values;
        }
        let times = values.integers(0).iter();
        let times = times.map(|&value| self.clock.reached_at(value));
        Batch::of_integers(Type::Timestamp, times.collect())
    }

    /// How many input rows stand behind the `row`-th of `rows`.
    pub fn weight(&self, rows: &Batch, row: usize) -> u64 {
        let count = |column| u64::try_from(rows.integers(column)[row]).unwrap_or(0);
        self.row_count.map_or(1, count)
    }
}

/// For each input of a step with state, the time by which it holds rows back.
fn held_by(step: &Step) -> Vec<(Expr, Clock)> {
    let column = |column| Expr::column(column, Type::Timestamp);
    let timed = |side: &Timed| {
        (
            side.column.map_or_else(Expr::no_time, column),
            side.clock.clone(),
        )
    };
    match step {
        Step::Merge(aggregation) => vec![(column(0), aggregation.clock.clone())],
        Step::Aggregate(aggregation) => vec![(aggregation.time.clone(), aggregation.clock.clone())],
        Step::Join(pairing) => pairing.sides.iter().map(timed).collect(),
        Step::Over(ordered) => vec![timed(&ordered.input)],
        _ => Vec::new(),
    }
}

/// The lanes that reach an input of `op` through no other state, each with `time` on its columns.
fn trace(job: &Job, op: OpId, input: usize, time: Expr) -> Vec<(usize, Expr)> {
    let (mut found, mut pending) = (Vec::new(), vec![(op, input, time)]);
    while let Some((op, input, time)) = pending.pop() {
        let mut lanes = job.lanes().iter();
        if let Some(lane) = lanes.position(|lane| (lane.to, lane.input) == (op, input)) {
            found.push((lane, time));
            continue;
        }
        let from = job.node(op).inputs[input];
        let through = |keep: &[usize]| time.renumber(|column| keep[column]);
        match &job.node(from).step {
            Step::Filter(filter) => pending.push((from, 0, through(&filter.keep))),
            Step::Lookup(lookup) => pending.push((from, 0, through(&lookup.keep))),
            Step::Unnest(unnest) => pending.push((from, 0, through(&unnest.keep))),
            Step::Project(project) => {
                let mut source = |part: &Expr| Some(project.columns[part.as_column()?].clone());
                pending.push((from, 0, time.rewrite(&mut source)));
            }
            Step::Union(union) => {
                let sides = union.columns.iter().enumerate();
                pending.extend(sides.map(|(side, keep)| (from, side, through(keep))));
            }
            _ => {}
        }
    }
    found
}
