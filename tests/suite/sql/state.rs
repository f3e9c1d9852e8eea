//! How much state queries hold, how accurate it is, and what happens past the limit.

use std::sync::Arc;

use arrow_array::{Float64Array, Int64Array, TimestampMicrosecondArray};
use fogline_base::units::ByteSize;
use fogline_operators::{Batch, DAY};
use fogline_plan::engine::{Global, Local, Lookups};

use super::{compile, rows, splits};

const SECOND: i64 = 1_000_000;
const TABLE: &str =
    "CREATE TABLE t (ts TIMESTAMP, device BIGINT, x DOUBLE) WITH (event_time = 'ts');";

/// One row for each of `seconds`.
fn readings(seconds: std::ops::Range<i64>, devices: i64, x: impl Fn(i64) -> f64) -> Batch {
    let times =
        TimestampMicrosecondArray::from_iter_values(seconds.clone().map(|second| second * SECOND));
    let devices = Int64Array::from_iter_values(seconds.clone().map(|second| second % devices));
    let values = Float64Array::from_iter_values(seconds.clone().map(x));
    Batch::new(
        vec![Arc::new(times), Arc::new(devices), Arc::new(values)],
        seconds.count(),
    )
}

/// The state after each hour of a day with a row a second.
fn hourly_state(query: &str) -> Vec<usize> {
    let job = compile(&format!("{TABLE} INSERT INTO q {query}"));
    let mut local = Local::new(job.clone(), &Lookups::new()).unwrap();
    let hours = (0..24).map(|hour| {
        let batch = readings(hour * 3600..(hour + 1) * 3600, 10, |second| second as f64);
        local
            .push(
                job.tables()[0].key,
                &batch,
                ((hour + 1) * 3600 - 1) * SECOND,
            )
            .unwrap();
        local.state_bytes()
    });
    hours.collect()
}

#[test]
fn a_day_long_average_holds_memory_for_its_keys_and_not_its_rows() {
    for window in ["TUMBLE", "SESSION"] {
        let bytes = hourly_state(&format!(
            "SELECT device, avg(x) FROM {window}(t, ts, INTERVAL 24 HOUR) GROUP BY window_end, device"
        ));
        // A session's rows are folded together now and then; unfolded they would take 5 MB.
        let most = if window == "TUMBLE" { 2_000 } else { 300_000 };
        assert!(
            bytes.iter().all(|bytes| (1..most).contains(bytes)),
            "{window}: {bytes:?}"
        );
    }
}

#[test]
fn joins_by_time_and_top_rows_hold_only_what_can_still_matter() {
    let join = |on: &str| format!("SELECT a.x, b.x AS y FROM t a {on}");
    let bounded = [
        join("JOIN t b ON a.x = b.x + 5 AND b.ts BETWEEN a.ts - INTERVAL 1 MINUTE AND a.ts"),
        join("FULL JOIN t b ON a.x = b.x + 5 AND abs(epoch(b.ts - a.ts)) < 60"),
        join(
            ", t b WHERE a.device = b.device AND b.ts - a.ts BETWEEN INTERVAL 0 SECOND AND INTERVAL 9 SECOND",
        ),
        join("ASOF JOIN t b ON a.device = b.device AND a.ts > b.ts"),
        "SELECT DISTINCT ON (device) x FROM t ORDER BY device, ts DESC".into(),
        "SELECT ts FROM (SELECT *, rank() OVER (ORDER BY x DESC) AS place FROM t) WHERE place < 9"
            .into(),
        "SELECT ts FROM t ORDER BY x DESC LIMIT 5".into(),
        "SELECT device, avg(x) FROM t GROUP BY device".into(),
    ];
    let most = |query: &str| hourly_state(query).into_iter().max().unwrap();
    for query in bounded {
        assert!(most(&query) < 2_500_000, "{query}: {}", most(&query));
    }
    assert!(most(&join("JOIN t b ON a.x = b.x + 5")) > 10_000_000);
}

#[test]
fn a_time_bucket_of_the_event_time_is_a_window() {
    for size in ["7 MINUTE", "1 HOUR"] {
        let query = format!("SELECT time_bucket(INTERVAL {size}, ts), x FROM t GROUP BY ALL");
        let bytes = hourly_state(&query);
        assert!(bytes[23] < 2 * bytes[0], "{size}: {bytes:?}");
    }
}

/// With a look at every open session for each that closes, this would take minutes.
#[test]
fn sessions_close_one_by_one_among_many_and_give_their_memory_back() {
    const OPEN: i64 = 10_000;
    let job = compile(&format!(
        "{TABLE} INSERT INTO q SELECT device FROM SESSION(t, ts, INTERVAL 1 DAY) GROUP BY window_end, device"
    ));
    let mut local = Local::new(job.clone(), &Lookups::new()).unwrap();
    let (table, input) = (job.tables()[0].key, readings(0..OPEN, OPEN, |_| 0.0));
    local.push(table, &input, 0).unwrap();
    for device in 0..OPEN {
        local
            .push(table, &input.slice(0, 0), DAY + device * SECOND)
            .unwrap();
        assert_eq!(
            rows::by_query(&job, &local.take_results()),
            [[device.to_string()]]
        );
    }
    assert_eq!(local.state_bytes(), 0);
}

#[test]
fn an_aggregate_along_time_holds_its_frame_and_no_more() {
    let frames = [
        ("", 4_000),
        ("ROWS 5 PRECEDING", 12_000),
        ("RANGE INTERVAL 1 MINUTE PRECEDING", 12_000),
    ];
    for (frame, most) in frames {
        let bytes = hourly_state(&format!(
            "SELECT max(x) OVER (PARTITION BY device ORDER BY ts {frame}) FROM t"
        ));
        assert!(
            bytes.iter().all(|bytes| (1..most).contains(bytes)),
            "{frame}: {bytes:?}"
        );
    }
}

#[test]
fn a_top_n_drops_its_losers_before_the_window_closes() {
    let query = "SELECT ts, x FROM TUMBLE(t, ts, INTERVAL 1 DAY) QUALIFY row_number() OVER (PARTITION BY window_end ORDER BY x) <= 2";
    assert!(hourly_state(query).iter().all(|&bytes| bytes < 1_200_000));
    let job = compile(&format!("{TABLE} INSERT INTO q {query}"));
    let (answers, _) = rows::run(&job, &[readings(0..86_400, 1, |second| second as f64)]);
    assert_eq!(
        answers,
        [["1970-01-01 00:00:00|0.0", "1970-01-01 00:00:01|1.0"]]
    );
}

#[test]
fn a_top_n_of_many_keys_is_right_whether_their_rows_come_together_or_apart() {
    const KEYS: i64 = 60_000;
    let query = "SELECT DISTINCT ON (x) ts FROM t ORDER BY x, ts DESC";
    let job = compile(&format!("{TABLE} INSERT INTO q {query}"));
    let together = (
        (|second| second / 5) as fn(i64) -> i64,
        Vec::from_iter((0..KEYS).map(|key| 5 * key + 4)),
    );
    let apart = (
        (|second| second % KEYS) as fn(i64) -> i64,
        Vec::from_iter(4 * KEYS..5 * KEYS),
    );
    for (key, latest) in [together, apart] {
        let mut local = Local::new(job.clone(), &Lookups::new()).unwrap();
        for start in (0..5 * KEYS).step_by(5_000) {
            let batch = readings(start..start + 5_000, 1, |second| key(second) as f64);
            local.push(job.tables()[0].key, &batch, i64::MIN).unwrap();
        }
        local.finish().unwrap();
        let results = local.take_results();
        let times = results.iter().flat_map(|(_, rows)| rows.integers(0));
        assert!(times.map(|time| time / SECOND).eq(latest));
    }
}

#[test]
fn sketches_and_variance_keep_their_bounds_under_any_split() {
    let job = compile(&format!(
        "{TABLE} INSERT INTO q SELECT approx_count_distinct(x), approx_quantile(x - 1e12, 0.9), var_pop(x)
         FROM TUMBLE(t, ts, INTERVAL 1 DAY) GROUP BY window_end"
    ));
    for count in [10, 1000, 30_000] {
        let input = readings(0..count, 1, |second| 1e12 + second as f64);
        let line = &splits::run(&job, &[input], count as u64).answers[0][0];
        let count = count as f64;
        let bounds = [
            (count, 0.05),
            (0.9 * count - 1.0, 0.008),
            ((count * count - 1.0) / 12.0, 1e-12),
        ];
        for (cell, (exact, bound)) in line.split('|').zip(bounds) {
            assert!(
                (cell.parse::<f64>().unwrap() / exact - 1.0).abs() <= bound,
                "{line}"
            );
        }
    }
}

#[test]
fn past_the_limit_the_largest_query_stops_and_the_others_go_on() {
    let job = compile(&format!(
        "{TABLE} INSERT INTO greedy SELECT lag(x) OVER (PARTITION BY device ORDER BY ts), device FROM t;
         INSERT INTO modest SELECT count(x), max(device) FROM SESSION(t, ts, INTERVAL 1 DAY) GROUP BY window_end"
    ));
    let mut global = Global::new(job.clone(), &Lookups::new()).unwrap();
    global.limit_state(ByteSize(2_000_000));
    let mut replica = fogline_plan::engine::Replica::new(job.clone(), &Lookups::new()).unwrap();
    for start in (0..50_000).step_by(1000) {
        let batch = readings(start..start + 1000, i64::MAX, |_| 1.0);
        replica.feed(0, &batch, &mut global).unwrap();
        global.advance(&[start * SECOND; 2]).unwrap();
        assert!(global.state_bytes() <= 2_000_000);
    }
    let reason = global.stopped(0).unwrap();
    assert!(
        reason.contains("lag") && reason.contains("--state-limit"),
        "{reason}"
    );
    assert_eq!(
        (global.stopped(1), global.snapshot().operators.len()),
        (None, 1)
    );
    global.take_results();
    global.advance(&[i64::MAX; 2]).unwrap();
    assert_eq!(
        rows::by_query(&job, &global.take_results()),
        [vec![], vec!["50000|49999"]]
    );
}
