//! When windows close, and what the global part does with late, forged and outdated state.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, TimestampMicrosecondArray};
use fogline_operators::{Batch, LazyBatch};
use fogline_plan::engine::{
    Change, EngineError, Global, Local, Lookups, Newcomers, Replica, Retention,
};
use fogline_plan::graph::Job;

use super::{compile, rows};

const SECOND: i64 = 1_000_000;
const TABLE: &str = "CREATE TABLE t (ts TIMESTAMP) WITH (event_time = 'ts');";

fn counts(name: &str, seconds: u32) -> String {
    format!(
        "INSERT INTO {name} SELECT count(*) FROM TUMBLE(t, ts, INTERVAL {seconds} SECOND) GROUP BY window_start;"
    )
}

fn start() -> (Arc<Job>, Global) {
    let job = compile(&format!("{TABLE} {}", counts("tens", 10)));
    (job.clone(), Global::new(job, &Lookups::new()).unwrap())
}

fn times(micros: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(micros))
}

/// Partial states, each the second at which a pane starts and its row count.
fn states(panes: &[(i64, i64)]) -> Batch {
    let counts = Int64Array::from_iter_values(panes.iter().map(|pane| pane.1));
    let starts = times(panes.iter().map(|pane| pane.0.saturating_mul(SECOND)));
    Batch::new(vec![starts, Arc::new(counts)], panes.len())
}

fn advance(job: &Job, global: &mut Global, watermark: i64) -> Vec<String> {
    global.advance(&vec![watermark; job.lanes().len()]).unwrap();
    rows::by_query(job, &global.take_results()).concat()
}

#[test]
fn a_window_closes_at_its_end_and_stays_closed() {
    let (job, mut global) = start();
    global.push(0, &states(&[(10, 5), (0, 2)])).unwrap();
    assert!(advance(&job, &mut global, 10 * SECOND - 1).is_empty());
    assert_eq!(advance(&job, &mut global, 10 * SECOND), ["2"]);
    assert!(advance(&job, &mut global, 0).is_empty());

    let mut global = Global::inherit(job.clone(), &Lookups::new(), global.snapshot(), 0).unwrap();
    global.push(0, &states(&[(0, 3), (10, 1)])).unwrap();
    assert_eq!(global.progress(0).set_aside_rows, 3);
    assert_eq!(advance(&job, &mut global, i64::MAX), ["6"]);
}

#[test]
fn a_snapshot_that_is_read_late_has_the_state_of_when_it_was_taken() {
    let job = start().0;
    let mut global = Global::with_journal(job.clone(), &Lookups::new()).unwrap();
    global
        .push(0, &states(&[(0, 1), (10, 2), (20, 3)]))
        .unwrap();
    let then = global.snapshot().operators;
    let eager = Retention {
        snapshot_bytes: 1,
        ..Retention::FOREVER
    };
    let saving = global.save(eager, 0);

    // One pane closes, one changes and one is left alone.
    global.push(0, &states(&[(10, 40), (30, 5)])).unwrap();
    assert_eq!(advance(&job, &mut global, 20 * SECOND), ["1", "42"]);
    let saved = saving.snapshots[0].1[0].batches.iter();
    assert_eq!(Vec::from_iter(saved.map(LazyBatch::get)), then[0].batches);
}

#[test]
fn the_end_of_input_shows_open_windows_and_leaves_them_open() {
    let job = start().0;
    let mut global = Global::with_journal(job.clone(), &Lookups::new()).unwrap();
    global.push(0, &states(&[(10, 1), (20, 8)])).unwrap();
    assert_eq!(advance(&job, &mut global, i64::MAX), ["1", "8"]);
    global.push(0, &states(&[(10, 2)])).unwrap();
    global.push(0, &states(&[(30, 4)])).unwrap();
    global.advance(&[40 * SECOND]).unwrap();
    let changes = global.take_changes().into_iter().map(|(_, change)| {
        let counts = change
            .rows()
            .iter()
            .flat_map(|rows| rows.integers(1).to_vec());
        (matches!(change, Change::Replace(..)), counts.collect())
    });
    assert_eq!(Vec::from_iter(changes), [(true, vec![3]), (false, vec![4])]);
    assert_eq!(global.progress(0).late_rows, 0);
}

#[test]
fn an_added_query_skips_the_windows_that_it_saw_only_part_of() {
    let (_, mut global) = start();
    global.push(0, &states(&[(0, 1)])).unwrap();
    let edited = compile(&format!(
        "{TABLE} {} {}",
        counts("fives", 5),
        counts("tens", 10)
    ));
    let newcomers = Newcomers {
        fresh: &[],
        renamed: &[],
        seen: &|_| 0,
    };
    let mut global = (global.successor(edited.clone(), &Lookups::new(), newcomers)).unwrap();
    global.push(0, &states(&[(0, 20), (5, 30)])).unwrap();
    global.push(1, &states(&[(0, 50)])).unwrap();
    assert_eq!(advance(&edited, &mut global, i64::MAX), ["30", "51"]);
}

#[test]
fn a_local_run_emits_as_the_watermark_passes() {
    let (job, _) = start();
    let mut local = Local::new(job.clone(), &Lookups::new()).unwrap();
    let batch = Batch::new(vec![times([0, 9 * SECOND, 10 * SECOND])], 3);
    local
        .push(job.tables()[0].key, &batch, 10 * SECOND)
        .unwrap();
    assert_eq!(rows::by_query(&job, &local.take_results()), [["2"]]);
}

#[test]
fn absurd_states_do_no_harm() {
    let (job, mut global) = start();
    global
        .push(
            0,
            &states(&[(i64::MIN, -1), (i64::MAX, 1), (3, i64::MAX), (4, i64::MAX)]),
        )
        .unwrap();
    assert_eq!(
        advance(&job, &mut global, i64::MAX),
        ["-1", &i64::MAX.to_string(), "1"]
    );
}

#[test]
fn what_does_not_fit_the_job_is_an_error() {
    let (job, mut global) = start();
    let wrong = Batch::new(Vec::new(), 1);
    assert!(matches!(
        global.push(0, &wrong),
        Err(EngineError::WrongColumns(_))
    ));
    assert!(matches!(
        global.push(1, &states(&[])),
        Err(EngineError::NoSuchLane(1))
    ));

    let mut replica = Replica::new(job.clone(), &Lookups::new()).unwrap();
    assert!(matches!(
        replica.start(0, &wrong),
        Err(EngineError::WrongColumns(_))
    ));
    assert!(matches!(
        replica.start(2, &wrong),
        Err(EngineError::NoSuchOperator(2))
    ));

    let mut state = global.snapshot();
    state.operators[0].batches.push(wrong);
    let error = Global::inherit(job, &Lookups::new(), state, 0)
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "merge 10s windows: the saved state does not fit the operator"
    );
}

#[test]
fn a_sum_that_overflows_is_null_and_counted() {
    let job = compile(
        "CREATE TABLE t (ts TIMESTAMP, m DECIMAL(38, 0)) WITH (event_time = 'ts');
         INSERT INTO q SELECT sum(m) FROM TUMBLE(t, ts, INTERVAL 1 DAY) GROUP BY window_start",
    );
    let input = rows::read(&job.tables()[0].schema, &["2020-01-01|9e37"; 4]);
    assert_eq!(
        rows::run(&job, &[input]),
        (vec![vec!["NULL".to_owned()]], 1)
    );
}
