//! Which of a query's results a row can change.
//!
//! Every result has a *due time*: the lowest watermark at which it is emitted. That is the end of
//! its window for most, and the end of time for a live table's. So a set of results is a span of due times, whatever the operators.

use fogline_base::spans::Span;
use fogline_operators::expr::WindowBound;
use fogline_operators::join::Scope;
use fogline_operators::{Clock, Timed, Window};

use super::{Job, LaneTime, OpId, Step};

/// When an operator with state emits.
#[derive(Clone, Debug)]
pub enum Emission {
    /// At the end of each window on this clock.
    Windows {
        clock: Clock,
        window: Window,
        /// Whether a window's rows depend on earlier windows.
        remembers: bool,
    },
    /// Once the watermark has passed a row's time on all these inputs.
    Rows {
        inputs: Vec<Timed>,
        /// Whether it remembers the rows that it has emitted.
        remembers: bool,
    },
}

impl Emission {
    pub fn of(step: &Step) -> Option<Emission> {
        Some(match step {
            Step::Merge(aggregation) | Step::Aggregate(aggregation) => Emission::Windows {
                clock: aggregation.clock.clone(),
                window: aggregation.window,
                remembers: matches!(aggregation.window, Window::Session { .. })
                    || aggregation.fill.is_some(),
            },
            Step::Join(pairing) => Emission::Rows {
                inputs: pairing.sides.to_vec(),
                remembers: !matches!(pairing.scope, Scope::Window),
            },
            Step::Over(ordered) => Emission::Rows {
                inputs: vec![ordered.input.clone()],
                remembers: !ordered.windowed,
            },
            _ => return None,
        })
    }

    /// The due time of an output with this window end, or this time.
    pub fn due(&self, value: i64) -> i64 {
        match self {
            Emission::Windows { clock, .. } => clock.reached_at(value),
            Emission::Rows { inputs, .. } => {
                let times = inputs.iter().map(|input| input.released_at(value));
                times.fold(i64::MIN, i64::max)
            }
        }
    }

    /// The clock of the values that [`due`](Self::due) takes, for each input.
    fn clocks(&self) -> Vec<Clock> {
        match self {
            Emission::Windows { clock, window, .. } => {
                Vec::from_iter(clock.bound(*window, WindowBound::End))
            }
            Emission::Rows { inputs, .. } => {
                inputs.iter().map(|input| input.clock.clone()).collect()
            }
        }
    }

    /// The clock at whose ticks it emits.
    fn cadence(&self) -> Vec<Clock> {
        match self {
            Emission::Windows {
                clock,
                window: Window::INSTANT,
                ..
            } => vec![clock.clone()],
            _ => self.clocks(),
        }
    }

    fn is_bounded(&self) -> bool {
        let (Emission::Windows { remembers, .. } | Emission::Rows { remembers, .. }) = self;
        !remembers && !self.clocks().iter().any(Clock::is_at_end)
    }
}

#[derive(Debug)]
struct Stage {
    emission: Emission,
    clocks: Vec<Clock>,
    /// The inputs on which the lane's rows come with no other state before them.
    entries: Vec<usize>,
}

/// From one lane to one query's results.
#[derive(Debug)]
pub struct Reach {
    /// The operators with state on the way, in order.
    stages: Vec<Stage>,
    is_bounded: bool,
}

impl Reach {
    /// `ops` are the query's, in order. `None` if no state lies between the lane and its results.
    pub fn new(job: &Job, ops: &[OpId], lane: usize, time: &LaneTime) -> Option<Reach> {
        let fed = job.downstream(job.lanes()[lane].to);
        let stage = |&op: &OpId| {
            let emission = Emission::of(&job.node(op).step).filter(|_| fed.contains(&op))?;
            let entries = time.entries.iter().filter(|(entry, _)| *entry == op);
            Some(Stage {
                clocks: emission.clocks(),
                emission,
                entries: entries.map(|&(_, input)| input).collect(),
            })
        };
        let stages: Vec<_> = ops.iter().filter_map(stage).collect();
        (!stages.is_empty()).then(|| Reach {
            is_bounded: stages.iter().all(|stage| stage.emission.is_bounded()),
            stages,
        })
    }

    /// Whether a row changes results only within some distance of its time.
    pub fn is_bounded(&self) -> bool {
        self.is_bounded
    }

    /// The watermark from which on a row with this event time is late.
    pub fn first(&self, time: i64) -> i64 {
        let entries = self.stages.iter().flat_map(|stage| {
            let due = move |&input: &usize| stage.emission.due(stage.clocks[input].earliest(time));
            stage.entries.iter().map(due)
        });
        entries.fold(i64::MAX, i64::min)
    }

    /// The latest due time of a result that such a row can change.
    pub fn last(&self, mut time: i64) -> i64 {
        if !self.is_bounded {
            return i64::MAX;
        }
        let mut last = i64::MIN;
        for Stage {
            emission, clocks, ..
        } in &self.stages
        {
            let dues = clocks.iter().map(|clock| emission.due(clock.latest(time)));
            last = dues.fold(last, i64::max);
            // A join of different windows gives the row a part in the other side's later ones.
            if clocks.iter().any(|clock| *clock != clocks[0]) {
                time = time.max(last.saturating_sub(1));
            }
        }
        last
    }

    /// The due times of the results that rows with these `times` can change.
    pub fn of(&self, times: Span) -> Span {
        match times.is_empty() {
            true => times,
            false => Span::new(self.first(times.first), self.last(times.last)),
        }
    }

    /// The times of the rows that the results with these due times are made of.
    pub fn sources(&self, due: Span) -> Span {
        let (mut low, mut high) = (i64::MIN, i64::MAX);
        while low < high {
            let middle = low.midpoint(high).min(high - 1);
            match self.last(middle) >= due.first {
                true => high = middle,
                false => low = middle + 1,
            }
        }
        // At the far end of time a row is due at its own time.
        Span::new(
            low,
            due.last - i64::from(due.last != i64::MAX && due.last != i64::MIN),
        )
    }

    /// Whether all its operators emit a window together. None then holds what a late row should
    /// have changed, so only the results that are out need a repair.
    pub fn keeps_open_windows_right(&self) -> bool {
        let cadences = self.stages.iter().map(|stage| stage.emission.cadence());
        let cadences: Vec<_> = cadences.collect();
        self.is_bounded
            && cadences.iter().all(|own| {
                let is_even = own.iter().all(|clock| *clock == own[0]);
                is_even && own[0].ticks_with(&cadences[0][0])
            })
    }
}
