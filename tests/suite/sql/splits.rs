//! Any split of a stream, flushed and checkpointed at any moments, gives the same answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use fastrand::Rng;
use fogline_operators::Batch;
use fogline_plan::engine::{Global, Lookups, Replica};
use fogline_plan::graph::{Job, Lane, Table};

use super::{compile, rows};

pub struct Outcome {
    pub answers: Vec<Vec<String>>,
    /// The restores that had an open window to carry over.
    restores: usize,
}

/// Several replicas that feed one global part.
struct Cluster {
    job: Arc<Job>,
    lookups: Lookups,
    replicas: Vec<Replica>,
    global: Global,
    results: Vec<(usize, Batch)>,
}

impl Cluster {
    fn push(&mut self, replica: usize, table: &Table, batch: Batch) {
        let Some(source) = self.job.source(table.key) else {
            return;
        };
        let replica = &mut self.replicas[replica];
        replica.feed(source, &batch, &mut self.global).unwrap();
    }

    fn flush(&mut self, replica: usize) {
        for (index, lane) in self.job.lanes().iter().enumerate() {
            if let Some(states) = self.replicas[replica].flush(lane.from) {
                self.global.push(index, &states).unwrap();
            }
        }
    }

    fn advance(&mut self, watermark: impl Fn(&Lane) -> i64) {
        (0..self.replicas.len()).for_each(|replica| self.flush(replica));
        let watermarks: Vec<_> = self.job.lanes().iter().map(watermark).collect();
        self.global.advance(&watermarks).unwrap();
        self.results.extend(self.global.take_results());
    }

    /// Says whether any window was open.
    fn restart(&mut self) -> bool {
        self.results.extend(self.global.take_results());
        let state = self.global.snapshot();
        let open = state
            .operators
            .iter()
            .any(|operator| !operator.batches.is_empty());
        self.global = Global::inherit(self.job.clone(), &self.lookups, state, i64::MAX).unwrap();
        open
    }
}

/// The earliest event time in `rest`: the highest watermark that makes none of it late.
fn earliest(table: &Table, rest: &Batch) -> i64 {
    let times = table
        .event_time
        .map(|time| rest.columns()[time].as_primitive::<TimestampMicrosecondType>());
    times
        .and_then(|times| times.iter().flatten().min())
        .unwrap_or(i64::MIN)
}

/// Runs `job` on one batch for each table, split as `seed` decides.
pub fn run(job: &Arc<Job>, inputs: &[Batch], seed: u64) -> Outcome {
    let mut rng = Rng::with_seed(seed);
    let lookups = rows::lookups(job, inputs);
    let replicas = (0..rng.usize(1..=4)).map(|_| Replica::new(job.clone(), &lookups).unwrap());
    let global = Global::new(job.clone(), &lookups).unwrap();
    let mut cluster = Cluster {
        job: job.clone(),
        replicas: replicas.collect(),
        global,
        lookups: lookups.clone(),
        results: Vec::new(),
    };
    let mut restores = 0;
    for (table, input) in job.tables().iter().zip(inputs) {
        let mut rest = input.clone();
        while !rest.is_empty() {
            let rows = rng.usize(1..=input.rows().div_ceil(6)).min(rest.rows());
            let replica = rng.usize(..cluster.replicas.len());
            cluster.push(replica, table, rest.slice(0, rows));
            rest = rest.slice(rows, rest.rows() - rows);
            match rng.u8(..4) {
                0 => cluster.flush(replica),
                1 => cluster.advance(|lane| {
                    if lane.tables == [table.key] {
                        earliest(table, &rest)
                    } else {
                        i64::MIN
                    }
                }),
                2 => restores += usize::from(cluster.restart()),
                _ => {}
            }
        }
    }
    // The end of input only shows what is open, so the windows are closed first.
    // A watermark that far would also fill the gaps after the last row.
    let fills = job.sql().contains("fill =>");
    for watermark in [i64::MAX - 1, i64::MAX].into_iter().skip(fills.into()) {
        cluster.advance(|_| watermark);
    }
    let remembers = fills
        || job.sql().contains("ASOF")
        || job.queries().iter().any(|query| query.refresh.is_some())
        || (job.nodes()).any(|node| matches!(node.step.kind(), "over" | "lookup"));
    assert!(
        remembers || cluster.global.state_bytes() == 0,
        "seed {seed}"
    );
    Outcome {
        answers: rows::sorted(rows::by_query(job, &cluster.results)),
        restores,
    }
}

const JOB: &str = "
    CREATE TABLE t (ts TIMESTAMP, k VARCHAR, n BIGINT, x DOUBLE, odd DOUBLE, m DECIMAL(30, 2))
    WITH (event_time = 'ts');
    INSERT INTO counts SELECT window_start, k, count(*) FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY ALL;
    INSERT INTO by_text
    SELECT window_end, k, count(n), sum(n), avg(n), sum(x), avg(x), sum(odd), min(odd), max(odd), sum(m), max(m)
    FROM TUMBLE(t, ts, INTERVAL '7' MINUTE) GROUP BY ALL;
    INSERT INTO by_numbers SELECT window_start, odd, m, n > 0, min(k), max(k), min(ts)
    FROM TUMBLE(t, ts, INTERVAL '10' MINUTE) GROUP BY ALL HAVING count(*) > 1;";

/// Rows that are a few minutes out of order, with awkward values.
fn random_rows(rng: &mut Rng) -> Vec<String> {
    let columns: [&[&str]; 5] = [
        &["NULL", "", "a", "ab", "ü"],
        &[
            "NULL",
            "0",
            "-1",
            "9223372036854775807",
            "-9223372036854775808",
        ],
        // Plain addition gives a different sum of these for nearly every order.
        &["NULL", "1e16", "-1e16", "1", "0.25", "-3"],
        &["NULL", "nan", "inf", "-inf", "0.0", "-0.0"],
        &["NULL", "0.01", "-1000000000000000000000000.99"],
    ];
    let rows = (0..rng.usize(1..200)).map(|row| {
        let time = format!("2020-01-01 00:{:02}:00", row / 5 + rng.usize(..4));
        columns.iter().fold(time, |line, values| {
            format!("{line}|{}", rng.choice(*values).unwrap())
        })
    });
    rows.collect()
}

#[test]
fn any_split_gives_the_same_aggregates() {
    let job = compile(JOB);
    let mut restores = 0;
    for seed in 0..100 {
        let lines = random_rows(&mut Rng::with_seed(seed));
        let inputs = [rows::read(&job.tables()[0].schema, &lines)];
        let outcome = run(&job, &inputs, seed);
        assert_eq!(
            outcome.answers,
            rows::sorted(rows::run(&job, &inputs).0),
            "seed {seed}"
        );
        restores += outcome.restores;

        // Both runs share the engine, so one query is also worked out without it.
        let mut counts = BTreeMap::new();
        for line in &lines {
            *counts
                .entry(line.split('|').take(2).collect::<Vec<_>>().join("|"))
                .or_insert(0) += 1;
        }
        let counted = counts
            .iter()
            .map(|(key, count)| format!("{key}|{count}"))
            .collect();
        assert_eq!(
            outcome.answers[..1],
            rows::sorted(vec![counted]),
            "seed {seed}"
        );
    }
    assert!(restores > 0, "no restore carried a window over");
}
