use arrow_array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use fogline_operators::Batch;

use super::*;
use crate::columns;
use crate::message::MAX_STEP_BYTES;
use crate::progress::Position;
use fogline_plan::engine::Lookups;

fn take(pipeline: &mut Pipeline) -> Vec<FogToCloud> {
    pipeline.take_messages(Duration::ZERO, &mut FogCounters::default())
}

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
    take(&mut pipeline);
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
    assert_eq!(take(&mut pipeline), expected);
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

    let messages = take(&mut pipeline);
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
        (take(&mut pipeline), counters, rows)
    };
    let alone = run(Cores::ONE);
    assert!(alone.1.flushes > 0 && alone.1.expression_failures > 0);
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

const SECOND: i64 = 1_000_000;
const MINUTES: &str =
    "SELECT count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start";

/// An offloaded query on a clock of whole seconds.
struct Timed {
    pipeline: Pipeline,
    counters: FogCounters,
    now: Duration,
    seq: u64,
    sent: Vec<FogToCloud>,
}

impl Timed {
    fn new(query: &str, edges: Slot) -> Self {
        let table = "CREATE TABLE t (ts TIMESTAMP) WITH (event_time = 'ts')";
        let sql = format!("{table}; INSERT INTO q {query};");
        let mut pipeline = offloaded(&sql, Lookups::new(), Cores::ONE);
        (1..edges).for_each(|slot| pipeline.attach(slot, Progress(vec![Position::START])));
        Timed {
            pipeline,
            counters: FogCounters::default(),
            now: Duration::ZERO,
            seq: 0,
            sent: Vec::new(),
        }
    }

    fn row(&mut self, slot: Slot, time: i64, watermark: i64) {
        let times = Arc::new(TimestampMicrosecondArray::from(vec![time * SECOND]));
        let watermark = watermark.saturating_mul(SECOND);
        let record = record(&self.pipeline, vec![times], watermark);
        self.seq += 1;
        self.pipeline
            .push(slot, self.seq, record, &mut self.counters);
        self.pipeline.settle(&mut self.counters);
        self.turn();
    }

    fn turn(&mut self) {
        self.pipeline.set_timers(self.now);
        (self.sent).extend(self.pipeline.take_messages(self.now, &mut self.counters));
    }

    /// Gives the flushes since the last call.
    fn wait(&mut self, seconds: u64) -> u64 {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            self.turn();
        }
        std::mem::take(&mut self.counters.flushes)
    }
}

#[test]
fn rows_in_order_are_flushed_once_a_pane() {
    let hops = "SELECT count(*) AS n FROM HOP(t, ts, INTERVAL '1' MINUTE, INTERVAL '5' MINUTE)
        GROUP BY window_start";
    for query in [MINUTES, hops] {
        let (mut fog, mut flushes) = (Timed::new(query, 2), 0);
        for second in 3..600 {
            fog.row(0, second, second);
            fog.row(1, second - 3, second - 3);
            flushes += fog.wait(1);
        }
        assert_eq!(flushes + fog.wait(100), 10);
        assert_eq!(fog.pipeline.next_flush(), None);
    }
}

#[test]
fn a_stuck_edge_hides_its_neighbours_progress_for_five_seconds() {
    let mut fog = Timed::new(MINUTES, 2);
    for minute in 0..3 {
        fog.row(0, minute * 60, minute * 60);
        assert_eq!(
            fog.pipeline.next_flush(),
            Some(fog.now + Duration::from_secs(5))
        );
        assert_eq!([fog.wait(4), fog.wait(1), fog.wait(55)], [0, 1, 0]);
        let messages = std::mem::take(&mut fog.sent);
        let [FogToCloud::BatchOutput(step), FogToCloud::Flush { .. }] = &messages[..] else {
            panic!("{messages:?}");
        };
        assert_eq!(step.watermarks[0].1, minute * 60 * SECOND);
    }
}

#[test]
fn rows_of_a_closed_window_share_a_flush_within_a_second() {
    let mut fog = Timed::new(MINUTES, 1);
    fog.row(0, 130, 130);
    assert_eq!(fog.wait(0), 1);
    fog.row(0, 120, 130);
    assert_eq!(fog.wait(60), 0, "its window is open");
    fog.row(0, 119, 130);
    fog.row(0, 5, 130);
    assert_eq!([fog.wait(0), fog.wait(1), fog.wait(60)], [0, 1, 0]);

    // The cloud does not reopen a window when a watermark falls.
    fog.row(0, 10, 10);
    assert_eq!(fog.wait(0), 1);
    fog.row(0, 11, 11);
    assert_eq!(fog.wait(1), 1);
}

#[test]
fn a_window_that_closed_before_this_link_is_flushed_too() {
    let (mut fog, watermark) = (Timed::new(MINUTES, 1), 130 * SECOND);
    (fog.pipeline).attach(0, Progress(vec![Position { seq: 0, watermark }]));
    fog.row(0, 64, 130);
    assert_eq!([fog.wait(0), fog.wait(1)], [0, 1]);
}

#[test]
fn a_window_that_the_cloud_has_closed_is_flushed_whatever_its_column() {
    let of_ends =
        "SELECT count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_end";
    let of_windows = "SELECT count(*) AS n
        FROM TUMBLE((SELECT window_end AS minute FROM TUMBLE(t, ts, INTERVAL '1' MINUTE)),
            minute, INTERVAL '2' MINUTE)
        GROUP BY window_start";
    for query in [MINUTES, of_ends, of_windows] {
        let mut fog = Timed::new(query, 1);
        fog.row(0, 10, 10);
        assert_eq!(fog.wait(0), 1);
        fog.row(0, 11, 11);
        fog.pipeline.note_closed(&[59 * SECOND]);
        assert_eq!(fog.wait(60), 0, "{query}");
        fog.pipeline.note_closed(&[60 * SECOND]);
        assert_eq!(fog.wait(2), 1, "{query}");
    }
}

#[test]
fn the_end_of_input_follows_the_last_real_watermark_and_makes_no_later_row_late() {
    let mut fog = Timed::new(MINUTES, 1);
    fog.row(0, 10, 10);
    fog.sent.clear();
    fog.row(0, 20, 20);
    fog.row(0, 30, 30);
    fog.row(0, 40, i64::MAX);
    let watermark = |message: FogToCloud| match message {
        FogToCloud::BatchOutput(step) => Some(step.watermarks[0].1),
        _ => None,
    };
    let told = fog.sent.drain(..).filter_map(watermark);
    assert_eq!(told.collect::<Vec<_>>(), [30 * SECOND, i64::MAX]);

    fog.pipeline.attach(1, Progress(vec![Position::START]));
    fog.row(1, 600, 600);
    fog.wait(0);
    fog.row(1, 601, 601);
    assert_eq!(fog.wait(60), 0);
}
