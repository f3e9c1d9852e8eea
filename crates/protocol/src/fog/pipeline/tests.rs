use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use fogline_operators::Batch;

use super::*;
use crate::columns;
use crate::message::MAX_STEP_BYTES;
use crate::progress::Position;
use fogline_plan::engine::Lookups;

/// With one edge, and every operator in its cut.
fn offloaded(sql: &str, lookups: Lookups, cores: Cores) -> Pipeline {
    let job = Arc::new(fogline_sql::compile(sql).unwrap());
    let stopwatch = Stopwatch {
        cpu_time: || Duration::ZERO,
        speed: 1.0,
    };
    let (cut, lanes) = (job.replicable().full_cut(), job.lanes().len());
    let loaded = LoadedJob { job, lookups };
    let mut pipeline = Pipeline::new(Duration::ZERO, &loaded, stopwatch, cores).unwrap();
    pipeline.attach(0, Progress(vec![Position::START; lanes]));
    pipeline.set_cut(cut, &mut FogCounters::default());
    pipeline.tick(Duration::MAX, &mut FogCounters::default());
    pipeline.take_messages();
    pipeline
}

fn record(pipeline: &Pipeline, columns: Vec<ArrayRef>, watermark: i64) -> Record {
    let (table, rows) = (pipeline.job().tables()[0].key, columns[0].len());
    Record {
        table,
        rows: rows as u32,
        columns: columns::encode(&Batch::new(columns, rows)).into(),
        watermarks: vec![(table, watermark)],
        stamp: Default::default(),
    }
}

#[test]
fn a_batch_that_grows_past_the_message_limit_is_forwarded_raw() {
    let sql = "CREATE TABLE t (s VARCHAR); INSERT INTO wide SELECT s AS a, s AS b, s AS c FROM t;";
    let mut pipeline = offloaded(sql, Lookups::new(), Cores::ONE);
    let text = StringArray::from(vec!["x".repeat(MAX_STEP_BYTES / 20); 10]);
    let record = record(&pipeline, vec![Arc::new(text)], 0);
    let raw = BatchOutput {
        slot: 0,
        seq: 1,
        watermarks: record.watermarks.clone(),
        stamp: Default::default(),
        outputs: vec![(0, record.columns.clone())],
    };
    let counters = &mut FogCounters::default();
    pipeline.push(0, 1, record, counters);
    pipeline.settle(counters);

    let expected = [
        FogToCloud::Cut(OpSet::new()),
        FogToCloud::BatchOutput(raw),
        FogToCloud::Cut(pipeline.job().replicable().full_cut()),
    ];
    assert_eq!(pipeline.take_messages(), expected);
}

#[test]
fn a_join_that_makes_more_than_a_message_is_still_aggregated_on_the_fog() {
    const JOB: &str = "
        CREATE TABLE t (ts TIMESTAMP) WITH (event_time = 'ts');
        CREATE TABLE l (label VARCHAR) WITH (kind = 'lookup');
        INSERT INTO q SELECT count(*), max(label)
        FROM TUMBLE(t, ts, INTERVAL '1' SECOND) CROSS JOIN l GROUP BY window_start;";
    let labels = StringArray::new_repeated("x".repeat(MAX_STEP_BYTES / 100), 3);
    let lookups = [("l".into(), Batch::new(vec![Arc::new(labels)], 3))].into();
    let mut pipeline = offloaded(JOB, lookups, Cores::ONE);
    let counters = &mut FogCounters::default();
    for (seq, rows) in [(1, 1), (2, 100)] {
        let times = TimestampMicrosecondArray::from(vec![0; rows]);
        pipeline.push(
            0,
            seq,
            record(&pipeline, vec![Arc::new(times)], i64::MIN),
            counters,
        );
    }
    pipeline.flush_all(counters);

    let messages = pipeline.take_messages();
    let [
        FogToCloud::BatchOutput(step),
        FogToCloud::Flush { state, .. },
    ] = &messages[..]
    else {
        panic!("the batch was left to the cloud");
    };
    assert_eq!((step.seq, step.outputs.len()), (2, 0));
    let state = columns::decode_any(state.as_ref().unwrap()).unwrap();
    let counts: ArrayRef = Arc::new(Int64Array::from(vec![303]));
    assert_eq!(&state.columns()[1], &counts);
}

#[test]
#[expect(
    clippy::disallowed_methods,
    reason = "the test plays the driver, which lends threads"
)]
fn several_cores_send_and_count_what_one_does() {
    const JOB: &str = "
        CREATE TABLE t (ts TIMESTAMP, n BIGINT) WITH (event_time = 'ts');
        CREATE TABLE odd (n BIGINT) WITH (kind = 'lookup');
        INSERT INTO small SELECT CAST(n AS TINYINT) AS n FROM t WHERE n % 3 = 0;
        INSERT INTO sums SELECT window_start, sum(t.n) AS n
        FROM TUMBLE(t, ts, INTERVAL '1' SECOND) AS t JOIN odd ON t.n = odd.n GROUP BY window_start;";
    let run = |cores| {
        let odd = Int64Array::from_iter_values((1..200).step_by(2));
        let lookups = [("odd".into(), Batch::new(vec![Arc::new(odd)], 100))].into();
        let mut pipeline = offloaded(JOB, lookups, cores);
        let (mut counters, mut rng) = (FogCounters::default(), fastrand::Rng::with_seed(1));
        for seq in 1..=45 {
            let time = seq as i64 * 300_000;
            let columns: Vec<ArrayRef> = vec![
                Arc::new(TimestampMicrosecondArray::from(vec![time; 50])),
                Arc::new(Int64Array::from_iter_values(
                    (0..50).map(|_| rng.i64(0..300)),
                )),
            ];
            pipeline.push(0, seq, record(&pipeline, columns, time), &mut counters);
        }
        pipeline.flush_all(&mut counters);
        let sample = pipeline.take_sample(Duration::from_secs(1), u64::MAX);
        let rows: Vec<_> = sample
            .ops
            .iter()
            .map(|op| (op.rows_in, op.rows_out))
            .collect();
        (pipeline.take_messages(), counters, rows)
    };
    let alone = run(Cores::ONE);
    assert!(alone.1.flushes > 10 && alone.1.expression_failures > 0);
    let three = Cores {
        count: 3,
        least_bytes: 0,
        run: |tasks| {
            assert_eq!(tasks.len(), 3);
            std::thread::scope(|scope| tasks.into_iter().for_each(|task| drop(scope.spawn(task))));
        },
    };
    assert_eq!(run(three), alone);
}
