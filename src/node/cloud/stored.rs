//! The body of the checkpoint file, in each of its versions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::hand_off::LanesState;
use super::released_ids;
use fogline_base::encoding::{self, DecodeError};
use fogline_protocol::checkpoint::Checkpoint;
use fogline_store::{Contents, Disk, OutboxState, OutboxStateV1, StoreError};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub checkpoint: Checkpoint,
    pub outbox: OutboxState,
    /// The text of `--job` when it was last applied, which tells whether it has been edited.
    pub job_file: Option<String>,
    pub lanes: LanesState,
    /// The number of each Parquet query's last part.
    pub last_parts: BTreeMap<String, u64>,
}

type StoredV1 = (Checkpoint, OutboxStateV1, Option<String>, LanesState);

impl Stored {
    pub fn decode(disk: &impl Disk, file: Option<Contents>) -> Result<Option<Self>, StoreError> {
        let stored = file.as_ref().map(Stored::migrate).transpose();
        stored.map_err(|error| StoreError::Damaged {
            path: disk.path("checkpoint"),
            reason: error.to_string(),
        })
    }

    pub fn migrate(file: &Contents) -> Result<Self, DecodeError> {
        let mut stored = Stored::in_layout_of(file)?;
        if file.version < 3 {
            let Checkpoint {
                job,
                operators,
                edges,
                ..
            } = &mut stored.checkpoint;
            released_ids::migrate(&job.sql, operators, edges)?;
        }
        Ok(stored)
    }

    fn in_layout_of(file: &Contents) -> Result<Self, DecodeError> {
        if file.version > 1 {
            return encoding::decode(&file.body);
        }
        let (checkpoint, outbox, job_file, lanes): StoredV1 = encoding::decode(&file.body)?;
        Ok(Stored {
            checkpoint,
            outbox: outbox.into(),
            job_file,
            lanes,
            last_parts: BTreeMap::new(),
        })
    }
}
