//! Runs `tests/sql/*.case`, whose answers `tests/sql/answers.py` takes from DuckDB.
//!
//! A case is a job, then sections:
//!
//! - `==== input TABLE`: its rows, in event-time order. One for each table, in the job's order.
//! - `==== output QUERY`: the header, then the sorted rows.
//! - `==== expressions TABLE`: lines of `expression => its value for each row`.

use std::fs;
use std::path::Path;

use fogline_operators::Batch;

use super::{compile, data_dir, rows, shuffled, splits};

/// Whether two lines are the same, but for the last digits of doubles.
fn agree(actual: &str, expected: &str) -> bool {
    let close = |(a, b): (&str, &str)| {
        let number = |text: &str| {
            text.parse::<f64>()
                .ok()
                .filter(|_| text.contains(['.', 'e']))
        };
        // A sum that should cancel may leave a residue, which no relative bound allows.
        a == b
            || number(a)
                .zip(number(b))
                .is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * b.abs().max(1e-3))
    };
    let (actual, expected) = (actual.split('|'), expected.split('|'));
    actual.clone().count() == expected.clone().count() && actual.zip(expected).all(close)
}

fn compare(actual: &[String], expected: &[&str]) -> Option<String> {
    let unequal = actual
        .iter()
        .zip(expected)
        .find(|(actual, expected)| !agree(actual, expected));
    match unequal {
        Some((actual, expected)) => Some(format!("\n  gives {actual}\n  not   {expected}")),
        None => (actual.len() != expected.len())
            .then(|| format!("gives {} rows, not {}", actual.len(), expected.len())),
    }
}

/// What differs from the expected answers.
fn check(text: &str, split_seeds: u64) -> Vec<String> {
    let mut sections = text.split("\n==== ");
    let sql = sections.next().unwrap();
    let job = compile(sql);
    let (mut inputs, mut answers, mut differences) = (Vec::new(), Vec::new(), Vec::new());
    for section in sections {
        let (heading, body) = section.split_once('\n').unwrap();
        let lines: Vec<_> = body.lines().collect();
        match heading.split_once(' ').unwrap() {
            ("input", _) => inputs.push(rows::read(&job.tables()[inputs.len()].schema, &lines)),
            ("output", _) => {
                let names = job.queries()[answers.len()]
                    .schema
                    .columns
                    .iter()
                    .map(|column| &*column.name);
                assert_eq!(names.collect::<Vec<_>>().join("|"), lines[0], "{heading}");
                answers.push(lines[1..].to_vec());
            }
            ("expressions", table) => {
                let tables = sql.split("INSERT INTO").next().unwrap();
                let lines = lines.iter().filter(|line| !line.starts_with("--"));
                differences.extend(
                    lines.filter_map(|line| check_expression(tables, table, &inputs, line)),
                );
            }
            _ => panic!("unknown section {heading}"),
        }
    }
    assert_eq!(job.queries().len(), answers.len());
    let whole = (
        "in one process".to_owned(),
        rows::sorted(rows::run(&job, &inputs).0),
    );
    let split = (0..split_seeds).map(|seed| {
        (
            format!("split by seed {seed}"),
            splits::run(&job, &inputs, seed).answers,
        )
    });
    let shuffled = (0..split_seeds.min(6)).map(|seed| {
        (
            format!("shuffled by seed {seed}"),
            shuffled::run(&job, &inputs, seed),
        )
    });
    let runs: Vec<_> = [whole].into_iter().chain(split).chain(shuffled).collect();
    for (index, query) in job.queries().iter().enumerate() {
        differences.extend(runs.iter().find_map(|(how, actual)| {
            Some(format!(
                "{} {how} {}",
                query.name,
                compare(&actual[index], &answers[index])?
            ))
        }));
    }
    differences
}

fn check_expression(tables: &str, table: &str, inputs: &[Batch], line: &str) -> Option<String> {
    let (expr, expected) = line.split_once(" => ").unwrap();
    let actual = match fogline_sql::compile(&format!(
        "{tables} INSERT INTO q SELECT {expr} FROM {table}"
    )) {
        Ok(job) => rows::run(&job.into(), inputs).0[0].join("|"),
        Err(error) => error.to_string(),
    };
    (!agree(&actual, expected)).then(|| format!("{expr}\n  gives {actual}\n  not   {expected}"))
}

pub fn check_all(directory: &Path, split_seeds: u64) {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let cases: Vec<_> = paths
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "case")
        })
        .collect();
    assert!(!cases.is_empty());
    let mut differences = Vec::new();
    for path in cases {
        println!("{}", path.display());
        let found = check(&fs::read_to_string(&path).unwrap(), split_seeds);
        differences.extend(
            found
                .iter()
                .map(|difference| format!("{}: {difference}", path.display())),
        );
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn every_case_equals_duckdb() {
    check_all(&data_dir(), 20);
}

#[test]
fn only_unguarded_failures_are_counted() {
    let expectations = [
        ("6 // n", 2),
        ("6 // n + 1", 2),
        ("CAST('x' AS INT)", 4),
        ("TRY_CAST('x' AS INT)", 0),
        ("strptime(n::VARCHAR, '%m')", 2),
        ("try_strptime(n::VARCHAR, '%m')", 0),
        ("CASE WHEN n <> 0 THEN 6 // n END", 0),
        ("n <> 0 AND 6 % n = 0", 0),
        ("n = 0 OR 6 % n = 0", 0),
        ("coalesce(n, 1 // 0)", 1),
    ];
    for (expr, failures) in expectations {
        let job = compile(&format!(
            "CREATE TABLE t (n INT); INSERT INTO q SELECT {expr} FROM t"
        ));
        let input = rows::read(&job.tables()[0].schema, &["0", "3", "NULL", "0"]);
        assert_eq!(rows::run(&job, &[input]).1, failures, "{expr}");
    }
}

#[test]
fn a_declared_target_names_and_converts_the_columns() {
    let job = compile(
        "CREATE TABLE t (x DOUBLE);
         CREATE TABLE q (whole INT) WITH (format = 'CSV');
         INSERT INTO q SELECT x FROM t",
    );
    assert_eq!(job.tables().len(), 1);
    assert_eq!(job.queries()[0].schema.columns[0].name, "whole");
    assert_eq!(job.queries()[0].options["format"], "csv");
    let input = rows::read(&job.tables()[0].schema, &["2.75"]);
    assert_eq!(rows::run(&job, &[input]).0, [["3"]]);
}

#[test]
fn a_path_needs_no_quotes_and_a_window_takes_a_subquery() {
    let job = compile(
        r#"CREATE TABLE t (ts TIMESTAMP, "gps.fix.lat" INT, "t.ts" INT) WITH (event_time = 'ts');
           INSERT INTO q SELECT gps.fix.lat, t.ts FROM t;
           INSERT INTO r SELECT max(gps.fix.lat) AS north
           FROM TUMBLE((SELECT * FROM t WHERE "t.ts" > 0), ts, INTERVAL 1 HOUR) GROUP BY window_end;
           INSERT INTO s SELECT window_end FROM TUMBLE(t, t.ts, INTERVAL 1 HOUR) WHERE "t.ts" = 0"#,
    );
    assert_eq!(job.queries()[0].schema.columns[0].name, "gps.fix.lat");
    let lines = ["2020-01-01 00:00:00|40|1", "2020-01-01 00:01:00|50|0"];
    let (answers, _) = rows::run(&job, &[rows::read(&job.tables()[0].schema, &lines)]);
    assert_eq!(answers[0][0], "40|2020-01-01 00:00:00");
    assert_eq!(answers[1..], [["40"], ["2020-01-01 01:00:00"]]);
}
