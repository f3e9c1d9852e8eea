//! The examples in the pages on SQL, and in `configs/jobs`.

use std::fs;
use std::path::Path;

use fogline_operators::aggregate::AggregateFunction;
use fogline_operators::expr::ScalarFunction;
use fogline_operators::over::OverFunction;

use super::{compile, rows};

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn manual() -> String {
    let pages = [
        "sql",
        "aggregates",
        "functions",
        "json",
        "user-functions",
        "planning",
    ];
    pages.map(|page| read(&format!("docs/{page}.md"))).concat()
}

/// The lines of a block of aligned columns, without its header, as `a|b`.
fn table(block: &str) -> Vec<String> {
    let cells = |line: &str| line.split('|').map(str::trim).collect::<Vec<_>>().join("|");
    block.lines().skip(1).map(cells).collect()
}

/// The first `sql` block declares the tables, and the `input` blocks fill them. Each `output` block
/// holds the answer of the `sql` block before it.
#[test]
fn every_example_gives_the_rows_that_the_manual_shows() {
    let manual = manual();
    let blocks = manual.split("```").skip(1).step_by(2);
    let mut blocks = blocks.map(|block| block.split_once('\n').unwrap());
    let (_, tables) = blocks.next().unwrap();
    let (mut inputs, mut checked) = (Vec::new(), 0);
    while let Some((kind, block)) = blocks.next() {
        match kind {
            "input" => inputs.push(rows::read(
                &compile(tables).tables()[inputs.len()].schema,
                &table(block),
            )),
            "sql" => {
                let job = compile(&format!("{tables}{block}"));
                let (kind, shown) = blocks.next().unwrap();
                let actual = match kind {
                    "output" => rows::sorted(rows::run(&job, &inputs).0).concat(),
                    _ => vec![fogline_plan::graph::Explanation::of(&job).to_string()],
                };
                let expected = if kind == "output" {
                    table(shown)
                } else {
                    vec![shown.to_owned()]
                };
                assert_eq!(actual, expected, "{block}");
                checked += 1;
            }
            _ => {}
        }
    }
    assert!(checked >= 10);
}

#[test]
fn the_manual_names_every_function() {
    let manual = manual();
    let scalars = ScalarFunction::all().iter().map(|function| function.name);
    let aggregates = AggregateFunction::all()
        .iter()
        .flat_map(|function| function.names.iter().copied());
    for name in scalars
        .chain(aggregates)
        .chain(OverFunction::NAMES.map(|(name, ..)| name))
    {
        assert!(
            manual.contains(&format!("`{name}`")) || manual.contains(&format!("`{name}(")),
            "{name}"
        );
    }
}

#[test]
fn every_debs_job_gives_results() {
    let cell = |column: &str, row: usize| match column {
        "pickup_time" => format!("2013-01-01 00:{:02}:00", row / 2),
        "dropoff_time" => format!("2013-01-01 00:{:02}:00", row / 2 + 10),
        _ if column.ends_with("_lon") => "-73.98".to_owned(),
        _ if column.ends_with("_lat") => "40.75".to_owned(),
        "payment" => "1".to_owned(),
        _ => (5 + row % 17).to_string(),
    };
    for name in ["debs_routes", "debs_profit"] {
        let job = compile(&read(&format!("configs/jobs/{name}.sql")));
        let schema = &job.tables()[0].schema;
        let line = |row| {
            schema
                .columns
                .iter()
                .map(|column| cell(&column.name, row))
                .collect::<Vec<_>>()
                .join("|")
        };
        let (answers, failures) = rows::run(
            &job,
            &[rows::read(schema, &(0..90).map(line).collect::<Vec<_>>())],
        );
        assert!(
            answers.iter().all(|lines| !lines.is_empty()) && failures == 0,
            "{name}"
        );
    }
}
