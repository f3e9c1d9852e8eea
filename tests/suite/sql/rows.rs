//! Batches to and from lines such as `2020-01-01 00:00:00|7|NULL`.

use std::sync::Arc;

use arrow_array::StringArray;
use arrow_array::cast::AsArray;
use fogline_operators::expr::Expr;
use fogline_operators::{Batch, Schema, Type};
use fogline_plan::engine::{Local, Lookups};
use fogline_plan::graph::{Job, TableKind};

pub fn read(schema: &Schema, lines: &[impl AsRef<str>]) -> Batch {
    let columns = schema.columns.iter().enumerate().map(|(index, column)| {
        let cells = lines.iter().map(|line| {
            line.as_ref()
                .split('|')
                .nth(index)
                .filter(|&cell| cell != "NULL")
        });
        let texts = Batch::new(vec![Arc::new(StringArray::from_iter(cells))], lines.len());
        let mut failures = 0;
        let array = Expr::column(0, Type::Text)
            .cast(column.ty)
            .unwrap()
            .evaluate(&texts, &mut failures);
        assert_eq!(failures, 0, "column {} is misspelt", column.name);
        array.unwrap()
    });
    Batch::new(columns.collect(), lines.len())
}

fn write(schema: &Schema, batch: &Batch) -> Vec<String> {
    assert!(schema.describes(batch));
    let texts = schema.columns.iter().enumerate().map(|(index, column)| {
        Expr::column(index, column.ty)
            .cast(Type::Text)
            .unwrap()
            .evaluate(batch, &mut 0)
            .unwrap()
    });
    let texts: Vec<_> = texts.collect();
    let mut columns: Vec<_> = texts
        .iter()
        .map(|array| array.as_string::<i32>().iter())
        .collect();
    let mut line = || {
        let cells = columns
            .iter_mut()
            .map(|cells| cells.next().flatten().unwrap_or("NULL"));
        cells.collect::<Vec<_>>().join("|")
    };
    (0..batch.rows()).map(|_| line()).collect()
}

/// The lines of each query, in the order of their emission.
pub fn by_query(job: &Job, results: &[(usize, Batch)]) -> Vec<Vec<String>> {
    let mut lines = vec![Vec::new(); job.queries().len()];
    for (query, batch) in results {
        lines[*query].extend(write(&job.queries()[*query].schema, batch));
    }
    lines
}

pub fn sorted(mut answers: Vec<Vec<String>>) -> Vec<Vec<String>> {
    answers.iter_mut().for_each(|lines| lines.sort());
    answers
}

/// Those of `inputs`, one for each table, that are lookup tables.
pub fn lookups(job: &Job, inputs: &[Batch]) -> Lookups {
    let tables = job
        .tables()
        .iter()
        .zip(inputs)
        .filter(|(table, _)| table.kind == TableKind::Lookup);
    tables
        .map(|(table, rows)| (table.name.clone(), rows.clone()))
        .collect()
}

/// Each query's lines and the number of failures, given one batch for each table.
pub fn run(job: &Arc<Job>, inputs: &[Batch]) -> (Vec<Vec<String>>, u64) {
    let mut local = Local::new(job.clone(), &lookups(job, inputs)).unwrap();
    for (table, batch) in job.tables().iter().zip(inputs) {
        local.push(table.key, batch, i64::MIN).unwrap();
    }
    local.finish().unwrap();
    (by_query(job, &local.take_results()), local.take_failures())
}
