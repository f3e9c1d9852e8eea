//! Feeds a repair from the journal.

use std::collections::BTreeMap;

use fogline_base::encoding;
use fogline_plan::engine::{EngineError, Global, Repair, Repaired};
use fogline_protocol::checkpoint::load_operators;
use fogline_store::{Disk, JournalReader, Log, StoreError};

use super::{decode, snapshot_file};

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    /// With the number of the segment that could not be read.
    #[error("{1}")]
    Segment(u64, StoreError),
    #[error(transparent)]
    Snapshot(#[from] StoreError),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Other(anyhow::Error),
}

/// Gives a global part that has just been opened its state.
pub fn recover<D: Disk>(
    global: &mut Global,
    reader: &mut JournalReader<D>,
) -> Result<(), ReplayError> {
    for repair in global.start_recovery()? {
        replay(repair, reader, |piece| Ok(global.take_repaired(piece, 0)?))?;
    }
    Ok(())
}

/// The records go in the order of their times, so windows close on the way and the state stays small.
pub fn replay<D: Disk>(
    mut repair: Repair,
    reader: &mut JournalReader<D>,
    mut hand_over: impl FnMut(Repaired) -> Result<(), ReplayError>,
) -> Result<(), ReplayError> {
    let mut records = Vec::new();
    for segment in reader
        .segments
        .clone()
        .iter()
        .filter(|segment| repair.reads(segment))
    {
        let scanned = reader.scan(segment, Log::Rows, |label, address, _| {
            if repair.wants(label.stream, label.position, label.times) {
                records.push((label.stream, label.times, address));
            }
            Ok(())
        });
        scanned.map_err(|error| ReplayError::Segment(segment.number, error))?;
    }
    records.sort_by_key(|(_, times, _)| times.first);
    loop {
        let mut snapshots = BTreeMap::new();
        for number in repair.snapshots() {
            let name = snapshot_file(number);
            let state = encoding::decode(&reader.read_blob(&name)?).and_then(load_operators);
            snapshots.insert(number, state.map_err(|_| reader.damaged(&name))?);
        }
        repair.begin(snapshots)?;
        for &(stream, times, address) in &records {
            let body = reader.read(Log::Rows, address);
            let rows = body.and_then(|body| decode(reader, Log::Rows, address.segment, &body));
            let rows = rows.map_err(|error| ReplayError::Segment(address.segment, error))?;
            repair.push(stream, times, rows, &mut hand_over)?;
        }
        if !repair.end(&mut hand_over)? {
            return Ok(());
        }
    }
}
