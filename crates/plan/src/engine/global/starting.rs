//! Starts a global part: afresh, from a checkpoint, or from the state that an earlier release left.

use std::collections::BTreeMap;
use std::sync::Arc;

use fogline_base::spans::{Span, Spans};

use super::history::{Birth, Covers, LaneHistory, QueryHistory, Snapshot, UnitHistory};
use super::{Global, History, Live};
use crate::engine::instance::Instance;
use crate::engine::stage::check_lookups;
use crate::engine::{EngineError, GlobalState, Lookups};
use crate::graph::{Job, OpSet, Units};

impl Global {
    pub fn with_journal(job: Arc<Job>, lookups: &Lookups) -> Result<Global, EngineError> {
        let mut global = Global::blank(job, lookups)?;
        global.begin_history(History::default(), &|_| i64::MIN);
        global.expect_live_tables();
        Ok(global)
    }

    /// For the job that `history` is of. Its state is empty until [`start_recovery`](Self::start_recovery).
    pub fn open(job: Arc<Job>, lookups: &Lookups, history: History) -> Result<Global, EngineError> {
        let mut global = Global::with_journal(job, lookups)?;
        let shape = |history: &History| {
            let lanes = history.lanes.iter().map(|lane| lane.id);
            let units = history
                .units
                .iter()
                .map(|unit| Vec::from_iter(unit.births.keys().copied()));
            (
                Vec::from_iter(lanes),
                history.queries.len(),
                Vec::from_iter(units),
            )
        };
        if shape(&history) != shape(&global.history) {
            return Err(EngineError::WrongHistory);
        }
        global.history = history;
        global.resume_history();
        Ok(global)
    }

    /// Goes on from `state`, which was saved without a journal when rows had come up to the time
    /// `seen`. An operator that has none emits only the windows that start after that.
    pub fn inherit(
        job: Arc<Job>,
        lookups: &Lookups,
        state: GlobalState,
        seen: i64,
    ) -> Result<Global, EngineError> {
        let mut global = Global::blank(job, lookups)?;
        global.begin_history(History::default(), &|_| seen);
        let number = global.history.new_number();
        for (unit, plan) in global.units.all.iter().enumerate() {
            let (own, instance) = (
                &mut global.history.units[unit],
                &mut global.live[unit].instance,
            );
            instance.restore(state.operators.clone(), |_| seen)?;
            let origin = plan.is_bounded.then_some(number);
            own.births
                .values_mut()
                .for_each(|birth| birth.origin = origin);
            let closed: BTreeMap<_, _> = instance
                .operators()
                .map(|(op, own)| (op, own.closed()))
                .collect();
            let mut floors = Vec::new();
            for &lane in &plan.lanes {
                let entries = global.units.times[lane]
                    .iter()
                    .flat_map(|time| &time.entries);
                let floor = entries.filter_map(|(op, _)| closed.get(op)).max();
                let own = &mut global.history.lanes[lane];
                own.floor = floor.map_or(own.floor, |&floor| floor.max(own.floor));
                own.inherited = Span::through(seen).into();
                own.covered = own.inherited.clone();
                floors.extend(floor.copied());
            }
            own.watermark = floors.into_iter().min().unwrap_or(i64::MIN);
            (own.goal, instance.watermark) = (own.watermark, own.watermark);
            for start in &mut own.snapshots {
                (start.number, start.watermark) = (Some(number), own.watermark);
            }
        }
        global
            .history
            .queries
            .iter_mut()
            .for_each(|own| own.start = i64::MIN);
        global.unsaved.snapshots.push((number, state.into()));
        Ok(global)
    }

    pub(super) fn blank(job: Arc<Job>, lookups: &Lookups) -> Result<Global, EngineError> {
        check_lookups(&job, lookups)?;
        let units = Arc::new(Units::new(&job));
        let live = units.all.iter();
        let live = live.map(|unit| Live::new(Instance::new(&job, unit, lookups)?));
        Ok(Global {
            live: live.collect::<Result<_, _>>()?,
            job,
            units,
            history: History::default(),
            has_journal: true,
            unsaved: Default::default(),
            output: Default::default(),
            set_aside: Vec::new(),
            state_limit: None,
            output_pause: u64::MAX,
            unneeded: OpSet::new(),
            damaged: None,
        })
    }

    /// Makes every lane, query and unit new to the journal that `history` is of.
    pub(super) fn begin_history(&mut self, mut history: History, seen: &dyn Fn(&[usize]) -> i64) {
        let (job, units) = (&self.job, &self.units);
        let lanes = job.lanes().iter().zip(&units.times).map(|(lane, time)| {
            let columns = time.iter().flat_map(|time| &time.columns);
            let types = columns.map(|&column| job.schema(lane.from).columns[column].ty.to_string());
            LaneHistory {
                id: lane.id,
                stream: history.new_number(),
                layout: Vec::from_iter(types).join(" "),
                floor: i64::MIN,
                covered: Spans::default(),
                inherited: Spans::default(),
                lost: Spans::default(),
            }
        });
        history.lanes = lanes.collect();
        let seen: Vec<_> = units.all.iter().map(|unit| seen(&unit.lanes)).collect();
        let queries = job.queries().iter().zip(&units.of_query);
        let queries = queries
            .map(|(query, &unit)| QueryHistory::new(&query.name, history.new_number(), seen[unit]));
        history.queries = queries.collect();
        let units = units.all.iter().zip(seen).map(|(unit, seen)| {
            let ids = unit.queries.iter().flat_map(|&query| job.state_ids(query));
            UnitHistory {
                births: ids.map(|id| (id, Birth { seen, origin: None })).collect(),
                watermark: i64::MIN,
                goal: i64::MIN,
                is_shown: false,
                snapshots: vec![Snapshot {
                    number: None,
                    watermark: i64::MIN,
                    covers: Covers::default().and(history.position, i64::MAX),
                    taken: i64::MIN,
                    volume: 0,
                }],
                volume: 0,
            }
        });
        history.units = units.collect();
        self.history = history;
    }

    /// No repair outlives its process or its job.
    fn resume_history(&mut self) {
        self.call_off_repairs();
        for (query, own) in self.history.queries.iter().enumerate() {
            if let Some(stop) = &own.stop {
                let live = &mut self.live[self.units.of_query[query]];
                live.instance.stop_query(query, &stop.reason);
            }
        }
        self.find_unneeded();
    }
}
