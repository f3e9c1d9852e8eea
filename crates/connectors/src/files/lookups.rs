//! Loads lookup tables.

use std::collections::BTreeMap;

use arrow_select::concat::concat;
use fogline_operators::Batch;

use fogline_plan::graph::{Job, Table, TableKind};

use crate::files::{self, Files};
use crate::format::chunk::ChunkReader;
use crate::format::layout::Layout;
use crate::{InputError, InputSpec, Location, options};

/// Every lookup table among `inputs`, whole. Inputs of stream tables are left alone.
pub fn read_lookups(
    job: &Job,
    inputs: &[InputSpec],
) -> Result<BTreeMap<String, Batch>, InputError> {
    let tables = options::by_table(job, TableKind::Lookup, inputs)?;
    tables
        .into_iter()
        .map(|(table, locations)| Ok((table.name.clone(), read(table, &locations)?)))
        .collect()
}

/// For a role that takes no other inputs.
pub fn read_only_lookups(
    job: &Job,
    inputs: &[InputSpec],
) -> Result<BTreeMap<String, Batch>, InputError> {
    match options::by_table(job, TableKind::Stream, inputs)?.first() {
        Some((stream, _)) => Err(InputError::Usage(format!(
            "table `{}` is a stream: give its --input to an edge",
            stream.name
        ))),
        None => read_lookups(job, inputs),
    }
}

fn read(table: &Table, locations: &[&Location]) -> Result<Batch, InputError> {
    let paths = files::list(&table.name, locations)?;
    let mut source = Files::open(&paths, &Layout::of(table)?)?;
    let width = table.schema.columns.len();
    let mut batches = vec![Batch::empty(&table.schema)];
    while let Some(chunk) = source.read()? {
        // Setting the row aside would silently change the answer for every row that joins it.
        if let Some(bad) = chunk.rejected.first() {
            let (path, line) = (paths[bad.origin.input()].display(), bad.origin.line());
            return Err(InputError::Usage(format!(
                "lookup table `{}`: {path}, line {line}: {}",
                table.name, bad.reason
            )));
        }
        if !chunk.rows.is_empty() {
            batches.push(chunk.rows.batch(width));
        }
    }
    let column = |index: usize| {
        concat(
            &batches
                .iter()
                .map(|batch| batch.columns()[index].as_ref())
                .collect::<Vec<_>>(),
        )
    };
    let columns = (0..width).map(column).collect::<Result<_, _>>();
    let columns = columns.map_err(|error| InputError::reading(&table.name, error))?;
    Ok(Batch::new(columns, batches.iter().map(Batch::rows).sum()))
}
