//! Macros, and functions in WebAssembly.

mod calls;
mod forest;
mod limits;
mod macros;
mod nodes;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int64Array};
use fogline_operators::Batch;
use fogline_operators::expr::to_text;
use fogline_plan::engine::{Local, Lookups};
use fogline_plan::graph::Job;
use fogline_sql::SqlError;

const TABLE: &str = "CREATE TABLE t (n BIGINT);";
const UNARY: &str = "f(BIGINT) RETURNS BIGINT";

/// A module with these fields, in the text format.
fn module(fields: &str) -> Vec<u8> {
    wat::parse_str(format!("(module {fields})")).unwrap()
}

/// The field that exports `f`, a function of the integer `$n`.
fn unary(body: &str) -> String {
    format!(r#"(func $f (export "f") (param $n i64) (result i64) {body})"#)
}

/// `statements` after [`TABLE`] and a function whose module has these `fields`.
fn compile(declaration: &str, fields: &str, statements: &str) -> Result<Job, SqlError> {
    let text = format!("{TABLE} CREATE FUNCTION {declaration} LANGUAGE wasm AS 'm'; {statements}");
    fogline_sql::compile(&fogline_sql::attach_modules(&text, &|_| {
        Ok(module(fields))
    })?)
}

fn numbers(range: std::ops::Range<i64>) -> Batch {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(range.clone()));
    Batch::new(vec![column], range.count())
}

#[derive(Debug, PartialEq)]
struct Outcome {
    /// Of the first query, with `|` between the columns.
    rows: Vec<String>,
    failures: u64,
}

/// Feeds `t` the numbers from 0 to `count`, so many `at_once`.
fn run(job: Job, count: i64, at_once: usize) -> Outcome {
    let job = Arc::new(job);
    let mut local = Local::new(job.clone(), &Lookups::new()).unwrap();
    for batch in numbers(0..count).chunks(at_once) {
        local.push(job.tables()[0].key, &batch, i64::MIN).unwrap();
    }
    local.finish().unwrap();
    let (mut rows, types) = (Vec::new(), job.queries()[0].schema.types());
    for (_, batch) in local.take_results() {
        let columns = batch.columns().iter().zip(&types);
        let columns = Vec::from_iter(columns.map(|(column, &ty)| to_text(column, ty)));
        let mut cells = Vec::from_iter(columns.iter().map(|own| own.as_string::<i32>().iter()));
        rows.extend((0..batch.rows()).map(|_| {
            let cells = cells.iter_mut().map(|own| own.next().flatten());
            Vec::from_iter(cells.map(|cell| cell.unwrap_or("NULL"))).join("|")
        }));
    }
    Outcome {
        rows,
        failures: local.take_failures(),
    }
}

/// What `SELECT columns FROM t` gives for `count` numbers, which must not depend on their batches.
fn select(declaration: &str, fields: &str, columns: &str, count: i64) -> Outcome {
    let query = format!("INSERT INTO q SELECT {columns} FROM t");
    let [whole, threes, single] = [usize::MAX, 3, 1].map(|at_once| {
        run(
            compile(declaration, fields, &query).unwrap(),
            count,
            at_once,
        )
    });
    assert_eq!((&whole, &whole), (&threes, &single), "{fields}");
    whole
}

/// Exports `f_batch`, which runs `body` for each row with `$in` and `$out` at its cells.
fn batched(arguments: usize, body: &str) -> String {
    format!(
        r#"(memory (export "memory") 2)
        (func (export "buffer") (param i32) (result i32) (i32.const 1024))
        (func (export "f_batch") (param $rows i32) (param $in i32) (param $out i32)
          (loop $next
            {body}
            (local.set $in (i32.add (local.get $in) (i32.const {})))
            (local.set $out (i32.add (local.get $out) (i32.const 8)))
            (br_if $next (local.tee $rows (i32.sub (local.get $rows) (i32.const 1))))))"#,
        8 * arguments
    )
}

/// The fields of two modules that compute the same, one for each convention.
fn both_conventions(fields: &str, body: &str) -> [String; 2] {
    let plain = format!("{fields} {}", unary(body));
    let each = "(i64.store (local.get $out) (call $f (i64.load (local.get $in))))";
    let batch = format!("{plain} {}", batched(1, each));
    [format!("{plain} (memory 1)"), batch]
}

/// Runs about five instructions `$n` times, and gives 0.
const COUNT_DOWN: &str = "(loop $again
    (br_if $again (i64.gt_s (local.tee $n (i64.sub (local.get $n) (i64.const 1))) (i64.const 0))))
    (i64.const 0)";

const SPIN: &str = "(loop $again (br $again))";
