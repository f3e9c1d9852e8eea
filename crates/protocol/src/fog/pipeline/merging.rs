//! Merges the small steps that have waited together. Their headers would outweigh their rows, and
//! columns compress only when they have some length.

use std::collections::BTreeMap;

use fogline_operators::Batch;

use super::{Pending, ends_input};
use crate::columns;
use crate::message::{BatchOutput, FogToCloud, Slot};
use fogline_plan::graph::{Job, OpId};

/// A larger step is not worth decoding.
const SMALL_BYTES: usize = 512;
const MAX_STEPS: usize = 512;
const MAX_DECODED_BYTES: usize = 4_000_000;

enum Group {
    /// Of one edge, in order.
    Steps(Vec<BatchOutput>),
    Other(FogToCloud),
}

/// Only an edge's own steps have an order among them, and every other message keeps its place.
pub fn merge(job: &Job, pending: Vec<Pending>) -> Vec<FogToCloud> {
    let (mut groups, mut open) = (Vec::new(), BTreeMap::<Slot, usize>::new());
    for Pending { message, is_new } in pending {
        let FogToCloud::BatchOutput(step) = message else {
            open.clear();
            groups.push(Group::Other(message));
            continue;
        };
        let is_small = is_new && step.bytes() <= SMALL_BYTES;
        match open.get(&step.slot).map(|&index| &mut groups[index]) {
            Some(Group::Steps(steps))
                if is_small
                    && steps.len() < MAX_STEPS
                    && steps.last().is_some_and(|last| !ends_input(last, &step)) =>
            {
                steps.push(step)
            }
            _ => {
                open.remove(&step.slot);
                open.extend(is_small.then_some((step.slot, groups.len())));
                groups.push(Group::Steps(vec![step]));
            }
        }
    }
    let mut messages = Vec::new();
    for group in groups {
        match group {
            Group::Other(message) => messages.push(message),
            Group::Steps(steps) => {
                let steps = joined(job, &steps).map_or(steps, |step| vec![step]);
                messages.extend(steps.into_iter().map(FogToCloud::BatchOutput));
            }
        }
    }
    messages
}

/// `None` leaves the steps as they are. What cannot be read is the cloud's to report.
fn joined(job: &Job, steps: &[BatchOutput]) -> Option<BatchOutput> {
    let [first, .., last] = steps else {
        return None;
    };
    let (mut batches, mut decoded) = (BTreeMap::<OpId, Vec<Batch>>::new(), 0);
    for (op, bytes) in steps.iter().flat_map(|step| &step.outputs) {
        let batch = columns::decode(bytes, job.schema(*op)).ok()?;
        decoded += columns::decoded_size(&batch);
        if decoded > MAX_DECODED_BYTES {
            return None;
        }
        batches.entry(*op).or_default().push(batch);
    }
    let encode = |(op, batches): (OpId, Vec<Batch>)| {
        Some((op, columns::encode(&Batch::concat(&batches).ok()??).into()))
    };
    let mut step = BatchOutput {
        outputs: batches.into_iter().map(encode).collect::<Option<_>>()?,
        ..last.clone()
    };
    step.stamp.read_at = first.stamp.read_at;
    Some(step)
}
