//! The parts that every row or round passes through, one at a time. `make bench-parts` runs this.

use std::hint::black_box;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, TimestampMicrosecondArray};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use fogline_operators::Batch;
use fogline_plan::engine::Local;
use fogline_protocol::columns;
use fogline_scheduler::Policy;
use fogline_scheduler::simulate::{self, Overrides, Scenario};
use fogline_store::{FileDisk, Spool};

const TABLE: &str = "CREATE TABLE trips (time TIMESTAMP, zone INT, fare DOUBLE, total DOUBLE)
    WITH (event_time = 'time');";
const HOURS: &str = "FROM TUMBLE(trips, time, INTERVAL '1' HOUR) GROUP BY window_start, zone";
const ROWS: usize = 8192;

/// Shaped like trips: four a second, in 260 zones, with prices in whole cents.
fn trips(rows: usize) -> Batch {
    let mut rng = Rng::with_seed(1);
    let times = (0..rows as i64).map(|row| (1_700_000_000 + row / 4) * 1_000_000);
    let zones: Int64Array = (0..rows).map(|_| Some(rng.i64(0..260))).collect();
    let cents: Vec<i32> = (0..rows).map(|_| 50 * rng.i32(0..120)).collect();
    let fares = cents.iter().map(|&cents| f64::from(cents) / 100.0);
    let totals = cents
        .iter()
        .map(|&cents| f64::from(cents + rng.i32(0..900)) / 100.0);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(TimestampMicrosecondArray::from_iter_values(times)),
        Arc::new(zones),
        Arc::new(Float64Array::from_iter_values(fares)),
        Arc::new(Float64Array::from_iter_values(totals)),
    ];
    Batch::new(columns, rows)
}

fn kernels(criterion: &mut Criterion) {
    let (mut group, batch) = (criterion.benchmark_group("kernels"), trips(ROWS));
    group.throughput(Throughput::Elements(ROWS as u64));
    for (name, query) in [
        (
            "filter",
            "SELECT * FROM trips WHERE fare > 10 AND zone < 200".into(),
        ),
        (
            "arithmetic",
            "SELECT CAST(floor((total - fare) / 0.25) AS INT) AS n FROM trips".into(),
        ),
        (
            "text",
            "SELECT upper('zone ' || zone) AS name FROM trips".into(),
        ),
        (
            "sums",
            format!("SELECT sum(total) AS s, avg(fare) AS a, max(fare) AS m {HOURS}"),
        ),
        ("variance", format!("SELECT stddev(total) AS s {HOURS}")),
        (
            "distinct",
            format!("SELECT approx_count_distinct(total) AS n {HOURS}"),
        ),
    ] {
        let job =
            Arc::new(fogline_sql::compile(&format!("{TABLE} INSERT INTO q {query};")).unwrap());
        let mut engine = Local::new(job.clone(), &Default::default()).unwrap();
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                engine
                    .push(job.tables()[0].key, black_box(&batch), i64::MIN)
                    .unwrap();
                engine.take_results()
            })
        });
    }
}

fn codec(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("codec");
    for rows in [1, 100, ROWS] {
        let batch = trips(rows);
        let bytes = columns::encode(&batch);
        group.throughput(Throughput::Elements(rows as u64));
        group.bench_function(format!("encode {rows}"), |bencher| {
            bencher.iter(|| columns::encode(black_box(&batch)))
        });
        group.bench_function(format!("decode {rows}"), |bencher| {
            bencher.iter(|| columns::decode_any(black_box(&bytes)).unwrap())
        });
    }
}

/// A batch's whole life on an edge, on the disk that holds the build.
fn spool(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("spool");
    let payload = columns::encode(&trips(100));
    for batches in [1, 64] {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (mut spool, _) = Spool::open(FileDisk::open(&dir).unwrap(), 1 << 30, 1).unwrap();
        group.throughput(Throughput::Elements(batches));
        group.bench_function(format!("{batches} batches to a sync"), |bencher| {
            bencher.iter(|| {
                let mut sent = spool.synced();
                for _ in 0..batches {
                    spool.append(&payload, b"position").unwrap();
                }
                spool.sync().unwrap();
                while let Some((seq, _)) = spool.read_after(sent).unwrap() {
                    sent = seq;
                }
                spool.trim(sent).unwrap();
            })
        });
    }
}

/// The 135 rounds of the paper's experiment. `make bench-scheduler` has the large instances.
fn schedulers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("schedulers");
    let records = Scenario::read(include_str!("../configs/paper-cheap.toml")).unwrap();
    for policy in [Policy::Rcs, Policy::Soo, Policy::Adaptive] {
        group.bench_function(policy.to_string(), |bencher| {
            bencher.iter(|| simulate::run(&records, policy, &Overrides::default(), None).unwrap())
        });
    }
}

criterion_group!(parts, kernels, codec, spool, schedulers);
criterion_main!(parts);
