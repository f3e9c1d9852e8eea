//! Brings the operators and lanes of a checkpoint of version 1 or 2 up to date.
//!
//! Those versions know each by the id of its [`Origin`], which depends on every column's position.
//! Their joins and `OVER`s hold columns that nothing reads.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use bytes::Bytes;

use fogline_base::encoding::DecodeError;
use fogline_plan::graph::{Job, Origin};
use fogline_protocol::checkpoint::{SavedEdge, SavedOperator};
use fogline_protocol::columns;

/// `sql` is the checkpoint's job.
pub fn migrate(
    sql: &str,
    operators: &mut Vec<SavedOperator>,
    edges: &mut [SavedEdge],
) -> Result<(), DecodeError> {
    // The cloud will not start with such a job, and has a better error for it than "damaged".
    let Ok(job) = fogline_sql::compile(sql) else {
        return Ok(());
    };
    *operators = migrate_operators(&job, operators)?;
    for edge in edges {
        let saved: BTreeMap<_, _> = edge.lanes.drain(..).collect();
        let lanes = job.lanes().iter();
        let lanes = lanes.filter_map(|lane| Some((lane.id, *saved.get(&lane.origin_id)?)));
        edge.lanes.extend(lanes);
    }
    Ok(())
}

/// A join that several queries shared may now be several, each with its own columns of the state.
fn migrate_operators(
    job: &Job,
    saved: &[SavedOperator],
) -> Result<Vec<SavedOperator>, DecodeError> {
    let mut operators = Vec::new();
    for node in job.nodes().filter(|node| node.step.is_checkpointed()) {
        let Some(old) = saved.iter().find(|old| old.id == node.origin.id) else {
            continue;
        };
        let batches = (old.batches.iter()).map(|batch| keep_held_columns(&node.origin, batch));
        operators.push(SavedOperator {
            id: node.id,
            numbers: old.numbers.clone(),
            batches: batches.collect::<Result<_, _>>()?,
        });
    }
    Ok(operators)
}

/// The last column of a join's or an `OVER`'s batch numbers the part of the state that it belongs
/// to. The first parts are the rows of each input, and any others stay as they are.
fn keep_held_columns(origin: &Origin, encoded: &Bytes) -> Result<Bytes, DecodeError> {
    if origin.held.is_empty() {
        return Ok(encoded.clone());
    }
    let misfit = || DecodeError::Malformed("the saved state does not fit its operator".into());
    let batch = columns::decode_any(encoded)?;
    let (parts, values) = batch.columns().split_last().ok_or_else(misfit)?;
    let parts = parts.as_primitive_opt::<Int64Type>().ok_or_else(misfit)?;
    let input = (parts.values().first()).and_then(|&part| usize::try_from(part).ok());
    let Some(held) = input.and_then(|input| origin.held.get(input)) else {
        return Ok(encoded.clone());
    };
    if held.iter().any(|&column| column >= values.len()) {
        return Err(misfit());
    }
    let kept = [&held[..], &[values.len()]].concat();
    Ok(columns::encode(&batch.select(&kept)).into())
}
