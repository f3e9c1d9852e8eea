//! The Nexmark jobs as they are written, against DuckDB's answers to their batch queries.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::cluster::Cluster;
use crate::support::command::fogline;
use crate::support::duckdb::{Answer, DuckDb};
use crate::support::{answers, python};

const QUERIES: std::ops::RangeInclusive<usize> = 0..=22;
/// It files its rows in folders.
const PARTITIONED: usize = 10;
/// It goes by the time of arrival, so only its totals have an answer, and it declares `bid` in its own way.
const BY_ARRIVAL: usize = 12;

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("benches/nexmark")
        .join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(file(name)).unwrap()
}

struct Nexmark {
    duckdb: DuckDb,
    cluster: Cluster,
    answer: Answer,
}

impl Nexmark {
    /// The inputs span ten minutes, and midnight.
    fn generate() -> Option<Nexmark> {
        let (duckdb, cluster) = (DuckDb::find()?, Cluster::new());
        let mut generate = python::with("duckdb")?;
        generate
            .arg(file("events.py"))
            .arg("12000")
            .arg(cluster.path(""));
        assert!(generate.args(["--rate", "20"]).status().unwrap().success());
        let tables = ["person", "auction", "bid", "side"];
        let tables = tables.map(|name| format!("CREATE TABLE {name} AS FROM '{name}.csv';"));
        let queries =
            QUERIES.map(|n| format!("INSERT INTO q{n}\n{}", text(&format!("q{n}.duck.sql"))));
        let names = Vec::from_iter(QUERIES.map(|n| format!("q{n}")));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let job = tables.concat() + &String::from_iter(queries);
        Some(Nexmark {
            answer: duckdb.answer(&cluster.path(""), &job, "", &names),
            duckdb,
            cluster,
        })
    }

    /// DuckDB reads the results and its own, so that both are spelt alike.
    fn assert_answer(&self, query: usize) {
        let (name, mut ours) = (format!("q{query}"), format!("* FROM 'out/q{query}.csv'"));
        if query == PARTITIONED {
            ours = "* FROM read_csv('out/q10/**/*.csv', hive_partitioning = true, hive_types_autocast = false)".into();
        } else if query == BY_ARRIVAL {
            ours = "bidder, sum(bids) AS bids FROM 'out/q12.csv' GROUP BY ALL".into();
        }
        let mut both = format!("INSERT INTO ours SELECT {ours}; INSERT INTO theirs SELECT * FROM ");
        both += &match query {
            PARTITIONED => format!(
                "read_csv({:?}, types = {{minute: 'VARCHAR'}})",
                self.answer.path(&name)
            ),
            _ => format!("{:?}", self.answer.path(&name)),
        };
        let read = (self.duckdb).answer(&self.cluster.path(""), &both, "", &["ours", "theirs"]);
        println!("{name} has {} lines", read.lines("theirs").len());
        answers::assert_same(&read.path("ours"), &read.path("theirs"));
    }

    /// Two sites replay half of every stream each, while their fogs' cuts move and nodes crash.
    fn run_on_three_tiers(&mut self, queries: &[usize], streams: &[&str], pace: &str) {
        let cluster = &mut self.cluster;
        cluster.cloud(
            &file(&format!("q{}.sql", queries[0])),
            "--expect-edges 2 --period 250ms",
        );
        cluster.wait_for_status("the cloud is up", |_| true);
        for query in &queries[1..] {
            let job = file(&format!("q{query}.sql"));
            let lookup = if *query == 13 {
                "--input side=side.csv"
            } else {
                ""
            };
            cluster.command(&format!("submit {} {lookup}", job.display()));
        }
        let inputs = Vec::from_iter(streams.iter().map(|name| format!("{name}={name}.csv")));
        for site in 1..=2 {
            let fog = format!("fog-{site}");
            cluster.fog(&fog, "");
            cluster.edge(
                &format!("edge-{site}"),
                &[&fog],
                &inputs,
                &format!("--shard {site}/2 {pace}"),
            );
        }
        for (pin, victim) in [("fog", "cloud"), ("cloud", "fog-1"), ("fog", "fog-2")] {
            cluster.wait_for_status("both fogs are there", |status| {
                status.fogs.iter().filter(|fog| fog.connected).count() == 2
            });
            cluster.command(&format!("pin fog-1 {pin}"));
            let moved = cluster.wait_for_status("the cut has moved", |status| {
                status.fogs[0].cut.is_empty() == (pin == "cloud")
            });
            cluster.wait_for_status("more rows have come", |status| {
                pace.is_empty() || status.fogs[0].input_rows > moved.fogs[0].input_rows
            });
            cluster.kill(victim);
            cluster.restart(victim);
        }
        for edge in ["edge-1", "edge-2"] {
            if !pace.is_empty() {
                cluster.hurry(edge);
            }
            cluster.wait_for_success(edge);
        }
        cluster.wait_for_status("all is written", |status| status.done);
        queries.iter().for_each(|&query| self.assert_answer(query));
    }
}

#[test]
fn every_job_gives_duckdbs_answer_in_one_process() {
    let Some(nexmark) = Nexmark::generate() else {
        return;
    };
    for query in QUERIES {
        let job = format!("q{query}.sql");
        let mut run = fogline(&nexmark.cluster.path(""), "run --out out");
        for table in ["person", "auction", "bid", "side"] {
            if text(&job).contains(&format!("CREATE TABLE {table} ")) {
                run.arg(format!("--input={table}={table}.csv"));
            }
        }
        let output = run.arg(file(&job)).output().unwrap();
        assert!(output.status.success(), "{job}: {output:?}");
        nexmark.assert_answer(query);
    }
}

#[test]
fn every_job_gives_duckdbs_answer_across_three_tiers_with_moves_and_crashes() {
    let others = Vec::from_iter(QUERIES.filter(|&query| query != BY_ARRIVAL));
    let runs = [
        (&others[..], &["person", "auction", "bid"][..], "--speed 10"),
        (&[BY_ARRIVAL], &["bid"], ""),
    ];
    for (queries, streams, pace) in runs {
        if let Some(mut nexmark) = Nexmark::generate() {
            nexmark.run_on_three_tiers(queries, streams, pace);
        }
    }
}
