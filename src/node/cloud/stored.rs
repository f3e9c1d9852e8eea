//! The body of the checkpoint file, in each of its versions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::hand_off::LanesState;
use super::released_ids;
use crate::node::results::tables::Tables;
use fogline_base::encoding::{self, DecodeError};
use fogline_connectors::RowKeys;
use fogline_plan::engine::{EngineError, Global, GlobalState, History};
use fogline_plan::graph::OpSet;
use fogline_protocol::checkpoint::{
    Checkpoint, LiveSettings, SavedEdge, SavedOperator, load_operators,
};
use fogline_protocol::loaded_job::LoadedJob;
use fogline_protocol::message::JobText;
use fogline_scheduler::Pin;
use fogline_store::{
    Contents, Disk, JournalState, OutboxState, OutboxStateV1, OutboxStateV2, StoreError, peek_blob,
};

pub const JOB_PREFIX: &str = "job-";
pub const ROSTER_PREFIX: &str = "fogs-";

/// The job, and the text of `--job` when it was last applied, which tells whether it has been edited.
pub type StoredJob = (JobText, Option<String>);

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub checkpoint: Checkpoint,
    /// The number of the job's file in the journal's folder.
    pub job: u64,
    pub history: History,
    pub journal: JournalState,
    pub outbox: OutboxState,
    pub lanes: LanesState,
    /// The number of each Parquet query's last part.
    pub last_parts: BTreeMap<String, u64>,
    pub revisions: BTreeMap<String, u64>,
    /// It follows the rest, and only if there is any.
    #[serde(skip)]
    pub sinks: StoredSinks,
}

/// What lets a receiver tell a repeat from a new row.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredSinks {
    pub keys: BTreeMap<String, RowKeys>,
    pub tables: Tables,
}

impl Stored {
    pub fn encode(&self) -> Vec<u8> {
        match self.sinks.keys.is_empty() && self.sinks.tables.is_empty() {
            true => encoding::encode(self),
            false => encoding::encode(&(self, &self.sinks)),
        }
    }

    fn decode(body: &[u8]) -> Result<Stored, DecodeError> {
        match encoding::decode(body) {
            Ok((stored, sinks)) => Ok(Stored { sinks, ..stored }),
            // Bytes that are left over are an error, so this drops no damaged ending.
            Err(_) => encoding::decode(body),
        }
    }
}

/// What a cloud goes on from.
pub struct Resumed {
    pub checkpoint: Checkpoint,
    pub job_file: Option<String>,
    pub global: SavedGlobal,
}

pub enum SavedGlobal {
    History(History),
    /// From before version 3, with the time up to which rows had come.
    State(GlobalState, i64),
}

impl SavedGlobal {
    /// With a history, it has yet to be [recovered](crate::node::journal::recover).
    pub fn open(self, LoadedJob { job, lookups }: &LoadedJob) -> Result<Global, EngineError> {
        match self {
            SavedGlobal::History(history) => Global::open(job.clone(), lookups, history),
            SavedGlobal::State(state, seen) => Global::inherit(job.clone(), lookups, state, seen),
        }
    }
}

/// `file` is the checkpoint in `data`, if there is one.
pub fn read<D: Disk>(
    data: &D,
    journal: &mut D,
    file: Option<Contents>,
) -> Result<Option<(Stored, Resumed)>, StoreError> {
    let damaged = |error: DecodeError| StoreError::Damaged {
        path: data.path("checkpoint"),
        reason: error.to_string(),
    };
    let Some(file) = file else { return Ok(None) };
    if file.version < 3 {
        return migrate(&file).map(Some).map_err(damaged);
    }
    let stored = Stored::decode(&file.body).map_err(damaged)?;
    let job = peek_blob(journal, &format!("{JOB_PREFIX}{}", stored.job))?;
    let (job, job_file): StoredJob = encoding::decode(&job).map_err(damaged)?;
    let fogs = match stored.journal.numbered_blobs(ROSTER_PREFIX).last() {
        Some(number) => encoding::decode(&peek_blob(journal, &format!("{ROSTER_PREFIX}{number}"))?)
            .map_err(damaged)?,
        None => Vec::new(),
    };
    let resumed = Resumed {
        checkpoint: Checkpoint {
            job,
            fogs,
            ..stored.checkpoint.clone()
        },
        job_file,
        global: SavedGlobal::History(stored.history.clone()),
    };
    Ok(Some((stored, resumed)))
}

/// As versions 1 and 2 have it, with all the state inside.
#[derive(Deserialize)]
struct WholeCheckpoint {
    job: JobText,
    edges: Vec<SavedEdge>,
    latest_watermark: i64,
    operators: Vec<SavedOperator>,
    pins: Vec<(String, Pin)>,
    cuts: Vec<(String, OpSet)>,
    live_settings: Option<(LiveSettings, LiveSettings)>,
    hands_off: bool,
}

fn migrate(file: &Contents) -> Result<(Stored, Resumed), DecodeError> {
    let (mut old, outbox, job_file, lanes, last_parts): (WholeCheckpoint, _, _, _, _);
    if file.version == 1 {
        let files: OutboxStateV1;
        (old, files, job_file, lanes) = encoding::decode(&file.body)?;
        (outbox, last_parts) = (files.into(), BTreeMap::new());
    } else {
        let files: OutboxStateV2;
        (old, files, job_file, lanes, last_parts) = encoding::decode(&file.body)?;
        outbox = files.into();
    }
    released_ids::migrate(&old.job.sql, &mut old.operators, &mut old.edges)?;
    let job = fogline_sql::compile(&old.job.sql).ok();
    let tables = || job.iter().flat_map(|job| job.tables());
    let delay = tables()
        .map(|table| table.max_delay)
        .max()
        .unwrap_or_default();
    let seen = match old.latest_watermark {
        i64::MIN => i64::MIN,
        watermark => watermark.saturating_add(delay.as_micros().try_into().unwrap_or(i64::MAX)),
    };
    let resumed = Resumed {
        checkpoint: Checkpoint {
            progress: tables()
                .map(|table| (table.name.to_ascii_lowercase(), seen))
                .collect(),
            job: old.job,
            fogs: Vec::new(),
            edges: old.edges,
            pins: old.pins,
            cuts: old.cuts,
            live_settings: old.live_settings,
            hands_off: old.hands_off,
        },
        job_file,
        global: SavedGlobal::State(load_operators(old.operators)?, seen),
    };
    let stored = Stored {
        outbox,
        lanes,
        last_parts,
        ..Stored::default()
    };
    Ok((stored, resumed))
}
