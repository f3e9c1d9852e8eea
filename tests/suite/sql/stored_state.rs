//! Version 1 of every operator's state. An aggregate's is also what a fog sends, so a failure here
//! means that old checkpoints and old fogs no longer fit: the change needs a new format version.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::Int64Array;
use fogline::node::cloud::released_ids;
use fogline_base::encoding::decode;
use fogline_operators::Batch;
use fogline_operators::aggregate::AggregateFunction;
use fogline_operators::over::OverFunction;
use fogline_plan::engine::{Global, GlobalState, Local, Lookups};
use fogline_plan::graph::Job;
use fogline_protocol::checkpoint::{SavedOperator, load_operators};
use fogline_protocol::columns;

use super::{compile, rows};
use crate::formats::golden;

const JOB: &str = include_str!("../../golden/state/job.sql");
const MORE_FUNCTIONS: &str = include_str!("../../golden/state/more_functions.sql");
const MINUTE: i64 = 60_000_000;
/// The golden state was saved after the rows of this many minutes, one for each.
const SAVED_AFTER: i64 = 23;

/// The watermark trails the rows, so that some are held and others remembered.
fn feed(local: &mut Local, job: &Job, minutes: Range<i64>) {
    let line = |minute: i64| {
        let key = ["a", "", "NULL", "ü", "a"][minute as usize % 5];
        let flag = ["true", "NULL", "false"][minute as usize % 3];
        let noise = minute * minute * 7919 % 1009 - 500;
        format!(
            "1970-01-01 00:{minute:02}:00|{key}|{noise}|{}.25|{}.1|{flag}",
            noise % 37,
            noise % 11
        )
    };
    let (table, watermark) = (&job.tables()[0], (minutes.end - 3) * MINUTE);
    let batch = rows::read(&table.schema, &minutes.map(line).collect::<Vec<_>>());
    local.push(table.key, &batch, watermark).unwrap();
}

fn first_part(job: &Arc<Job>) -> Local {
    let mut local = Local::new(job.clone(), &Lookups::new()).unwrap();
    feed(&mut local, job, 0..SAVED_AFTER);
    local.take_results();
    local
}

/// Each golden job with its state.
fn saved() -> [(Arc<Job>, GlobalState); 2] {
    let mut released = decode(&golden("state/operators")).unwrap();
    released_ids::migrate(JOB, &mut released, &mut []).unwrap();
    let more = decode(&golden("state/more_functions")).unwrap();
    [(JOB, released), (MORE_FUNCTIONS, more)]
        .map(|(sql, operators)| (compile(sql), load_operators(operators).unwrap()))
}

/// Each operator's numbers and rows, however those are ordered and cut into batches.
fn contents(state: GlobalState) -> BTreeMap<u64, (Vec<i64>, Vec<String>)> {
    let operators = state.operators.into_iter().map(|operator| {
        let rows = operator.batches.iter().flat_map(|batch| batch.chunks(1));
        let mut rows: Vec<_> = rows.map(|row| format!("{row:?}")).collect();
        rows.sort();
        (operator.id, (operator.numbers, rows))
    });
    operators.collect()
}

#[test]
fn state_is_written_as_it_was() {
    for (job, state) in saved() {
        let mut local = first_part(&job);
        local.flush().unwrap();
        assert_eq!(contents(local.global().snapshot()), contents(state));
    }
}

#[test]
fn saved_state_carries_on_to_the_same_answers() {
    for (job, state) in saved() {
        let global = Global::inherit(job.clone(), &Lookups::new(), state, i64::MIN).unwrap();
        let resumed = Local::around(global, &Lookups::new()).unwrap();
        let [resumed, unbroken] = [resumed, first_part(&job)].map(|mut local| {
            feed(&mut local, &job, SAVED_AFTER..40);
            local.finish().unwrap();
            rows::sorted(rows::by_query(&job, &local.take_results()))
        });
        assert!(unbroken.iter().all(|lines| !lines.is_empty()));
        assert_eq!(resumed, unbroken);
    }
}

#[test]
fn a_saved_join_that_does_not_fit_its_job_is_an_error() {
    let mut operators: Vec<SavedOperator> = decode(&golden("state/operators")).unwrap();
    let narrow = Batch::new(vec![Arc::new(Int64Array::from(vec![0]))], 1);
    for operator in &mut operators {
        operator.batches = vec![columns::encode(&narrow).into()];
    }
    assert!(released_ids::migrate(JOB, &mut operators, &mut []).is_err());
}

/// The migration gives whatever ids the planner does, so the golden state cannot pin them.
#[test]
fn the_ids_of_version_3_are_pinned() {
    let job = compile(&format!(
        "{JOB} CREATE TABLE names (k VARCHAR, name VARCHAR) WITH (kind = 'lookup');
         INSERT INTO named SELECT name FROM t JOIN names USING (k) WHERE p UNION ALL SELECT k FROM counts"
    ));
    let states = job.nodes().filter(|node| node.step.is_checkpointed());
    let ids = (states.map(|node| node.id)).chain(job.lanes().iter().map(|lane| lane.id));
    assert_eq!(
        format!("{:x}", ids.fold(0, u64::wrapping_add)),
        "d2df5c54b1aefdc6"
    );
}

#[test]
fn the_golden_jobs_have_every_function_with_state() {
    let aggregates = AggregateFunction::all()
        .iter()
        .map(|function| function.names[0]);
    for name in aggregates.chain(OverFunction::NAMES.map(|(name, ..)| name)) {
        let call = format!("{name}(");
        assert!(
            JOB.contains(&call) || MORE_FUNCTIONS.contains(&call),
            "{name}"
        );
    }
}
