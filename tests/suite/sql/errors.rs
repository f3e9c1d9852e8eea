//! Runs `tests/sql/errors/*.txt`. Each line is a job and its error. The job follows [`TABLES`], on a
//! line of its own.

use std::fs;

use fogline_connectors::target_rules;
use fogline_sql::{compile, compile_checked};

use super::data_dir;

const TABLES: &str = "CREATE TABLE trips (ts TIMESTAMP, other TIMESTAMP, zone INT, fare DOUBLE, note VARCHAR) \
    WITH (event_time = 'ts'); CREATE TABLE plain (ts TIMESTAMP);";

#[test]
fn each_mistake_gets_its_error() {
    let files = fs::read_dir(data_dir().join("errors")).unwrap();
    let text: String =
        (files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap())).collect();
    let mut differences = Vec::new();
    for line in text.lines().filter(|line| !line.starts_with("--")) {
        let (job, expected) = line.split_once(" => column ").unwrap();
        let outcome = compile_checked(&format!("{TABLES}\n{job}"), &target_rules());
        let error = outcome.map_or_else(|error| error.to_string(), |_| "no error".into());
        if error.strip_prefix("line 2, column ") != Some(expected) {
            differences.push(format!("{job} => {error}"));
        }
    }
    assert!(differences.is_empty(), "\n{}", differences.join("\n"));
}

#[test]
fn an_error_marks_its_place() {
    let sql = format!("\u{feff}{TABLES}\r\nINSERT INTO q\r\n\tSELECT 'é', fair FROM trips\r\n");
    let expected = [
        "table `trips` has no column `fair`",
        " --> job.sql:3:14",
        "  |  SELECT 'é', fair FROM trips",
        "  |              ^",
        "help: did you mean `fare`?",
    ];
    assert_eq!(
        compile(&sql).unwrap_err().render("job.sql", &sql),
        expected.join("\n")
    );
}

#[test]
fn a_mangled_job_compiles_or_gets_an_error() {
    let jobs = ["groups.case", "views.case"]
        .map(|name| fs::read_to_string(data_dir().join(name)).unwrap());
    let (mut compiled, mut refused) = (0, 0);
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let job = rng.choice(&jobs).unwrap().split("====").next().unwrap();
        let mut words: Vec<_> = job.split_inclusive([' ', '(', ')', ',']).collect();
        let (from, to) = (rng.usize(..words.len()), rng.usize(..words.len()));
        words[to] = if rng.bool() { words[from] } else { "" };
        let sql = words.concat();
        match compile(&sql) {
            Ok(_) => compiled += 1,
            Err(error) => {
                assert!(
                    error.render("job.sql", &sql).contains('^'),
                    "seed {seed}: {error}"
                );
                refused += 1;
            }
        }
    }
    assert!(compiled > 0 && refused > 0);
}
