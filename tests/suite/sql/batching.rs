//! Answers and limits do not depend on how rows were batched, and one query costs no other its rows.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Int64Array, StringArray, TimestampMicrosecondArray};
use fogline_base::units::ByteSize;
use fogline_operators::Batch;
use fogline_plan::engine::{EngineError, Global, Local, Replica};

use super::{compile, rows};

const TABLES: &str = "
    CREATE TABLE t (ts TIMESTAMP, n BIGINT, s VARCHAR) WITH (event_time = 'ts');
    CREATE TABLE l (at_time TIMESTAMP, m BIGINT, label VARCHAR) WITH (kind = 'lookup');
    CREATE VIEW w AS SELECT * FROM TUMBLE(t, ts, INTERVAL 1 DAY);";

const PLAIN: &str = "INSERT INTO plain SELECT count(*) FROM w GROUP BY window_start;";

/// A row each second, numbered by it.
fn table(numbers: Range<i64>, text: &str) -> Batch {
    let rows = numbers.clone().count();
    let times = TimestampMicrosecondArray::from_iter_values(numbers.clone().map(|n| n * 1_000_000));
    Batch::new(
        vec![
            Arc::new(times),
            Arc::new(Int64Array::from_iter_values(numbers)),
            Arc::new(StringArray::new_repeated(text, rows)),
        ],
        rows,
    )
}

/// The lines of `query` on one batch, and its failures. A count beside it must have every row.
fn answer(query: &str, stream: Batch, lookup: Batch) -> (Vec<String>, u64) {
    let job = compile(&format!("{TABLES} {PLAIN} INSERT INTO q {query}"));
    let count = stream.rows().to_string();
    let (answers, failures) = rows::run(&job, &[stream, lookup]);
    let mut answers = rows::sorted(answers);
    assert_eq!(answers[0], [count]);
    (answers.remove(1), failures)
}

#[test]
fn chained_joins_make_over_ten_million_rows_of_one_batch() {
    let query = "SELECT count(*) FROM w CROSS JOIN l a CROSS JOIN l b GROUP BY window_start";
    let (lines, _) = answer(query, table(0..1001, ""), table(0..100, ""));
    assert_eq!(lines, ["10010000"]);
}

#[test]
fn an_outer_join_in_pieces_keeps_each_unpaired_row_once() {
    let query = "SELECT count(*), count(m), sum(n) FILTER (WHERE m IS NULL)
                 FROM w LEFT JOIN l ON n % 3 > 0 AND m < n GROUP BY window_start";
    let (lines, _) = answer(query, table(0..300, ""), table(0..300, ""));
    assert_eq!(lines, ["30100|30000|14850"]);
}

#[test]
fn a_join_repeats_more_text_than_one_array_holds() {
    let label = "x".repeat(1 << 20);
    let query = "SELECT count_if(starts_with(label, s)) FROM w CROSS JOIN l GROUP BY window_start";
    let (lines, _) = answer(query, table(0..2100, "x"), table(0..1, &label));
    assert_eq!(lines, ["2100"]);
}

#[test]
fn an_expression_makes_more_text_than_one_array_holds() {
    let long = format!("replace(s, 'x', '{}')", "y".repeat(4096));
    let query = format!("SELECT count({long}), count(1 // n) FROM w GROUP BY window_start");
    let stream = table(0..4200, &"x".repeat(128));
    let (lines, failures) = answer(&query, stream, table(0..0, ""));
    assert_eq!((lines, failures), (vec!["4200|4199".to_owned()], 1));
}

#[test]
fn a_window_join_makes_over_ten_million_rows_of_windows_that_close_together() {
    let query = "WITH v AS (SELECT window_start FROM TUMBLE(t, ts, INTERVAL 1001 SECOND)),
                 pairs AS (SELECT a.window_start AS start FROM v a JOIN v b USING (window_start))
                 SELECT count(*) FROM pairs GROUP BY start";
    let (lines, _) = answer(query, table(0..10_010, ""), table(0..0, ""));
    assert_eq!(lines, ["1002001"; 10]);
}

#[test]
fn a_function_with_over_repeats_a_long_text_for_each_of_its_rows() {
    let query = "SELECT n FROM w
        QUALIFY starts_with(first_value(s) OVER (PARTITION BY window_start, n % 2 ORDER BY n), 'x')";
    let stream = Batch::concat(&[table(0..1, &"x".repeat(1 << 20)), table(1..200, "")]);
    let (lines, _) = answer(query, stream.unwrap().unwrap(), table(0..0, ""));
    let even = (0..200).step_by(2).map(|n| n.to_string()).collect();
    assert_eq!(vec![lines], rows::sorted(vec![even]));
}

#[test]
fn results_that_pile_up_stop_their_query_before_they_exhaust_the_cloud() {
    let job = compile(&format!(
        "{TABLES} INSERT INTO wide SELECT * FROM t; INSERT INTO narrow SELECT n FROM t"
    ));
    let mut global = Global::new(job.clone(), &Default::default()).unwrap();
    global.limit_state(ByteSize(1));
    let mut replica = Replica::new(job.clone(), &Default::default()).unwrap();
    let batch = table(0..1, &"x".repeat(10_000_000));
    for pushed in 0..100 {
        assert_eq!(global.stopped(0), None, "after {pushed} batches");
        replica.feed(0, &batch, &mut global).unwrap();
    }
    assert!(global.stopped(0).unwrap().contains("results waited"));
    let results = rows::by_query(&job, &global.take_results());
    assert_eq!(results, [vec![], vec!["0"; 100]]);
}

#[test]
fn a_row_that_is_too_large_stops_only_the_query_that_cannot_take_it() {
    let calls: Vec<_> = (0..110).map(|n| format!("arg_max(s, n + {n})")).collect();
    let job = compile(&format!(
        "{TABLES} {PLAIN} INSERT INTO greedy SELECT {} FROM w GROUP BY window_start;
         INSERT INTO numbers SELECT n FROM t",
        calls.join(", ")
    ));
    let mut local = Local::new(job.clone(), &Default::default()).unwrap();
    let huge = table(1..2, &"x".repeat(20 << 20));
    let first = Batch::concat(&[table(0..1, ""), huge, table(2..3, "")]).unwrap();
    for batch in [first.unwrap(), table(3..4, "")] {
        local.push(job.tables()[0].key, &batch, 0).unwrap();
    }
    let Err(EngineError::Stopped { query, reason }) = local.finish() else {
        panic!("no query was stopped");
    };
    assert!(query == "greedy" && reason.contains("2 GB"), "{reason}");
    assert_eq!(
        rows::by_query(&job, &local.take_results()),
        [vec!["4"], vec![], vec!["0", "1", "2", "3"]]
    );
}
