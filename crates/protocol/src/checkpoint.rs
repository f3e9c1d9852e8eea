//! The cloud's durable state, beside the global part's history. It is saved whole or not at all.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::columns;
use super::message::JobText;
use super::progress::Position;
use fogline_base::encoding::{self, DecodeError};
use fogline_base::units::ByteRate;
use fogline_plan::engine::{GlobalState, LazyState, OperatorState};
use fogline_plan::graph::{LaneId, OpSet};
use fogline_scheduler::{Pin, Policy, Settings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// It seldom changes, and so is stored apart.
    #[serde(skip)]
    pub job: JobText,
    /// Likewise.
    #[serde(skip)]
    pub fogs: Roster,
    pub edges: Vec<SavedEdge>,
    /// By each table's name in lower case, the time up to which its rows have come.
    pub progress: BTreeMap<String, i64>,
    pub pins: Vec<(String, Pin)>,
    /// The cuts that are not empty, by fog.
    pub cuts: Vec<(String, OpSet)>,
    /// What the flags said, and what commands have made of that, if they have changed it.
    pub live_settings: Option<(LiveSettings, LiveSettings)>,
    /// Whether another engine has the global part, and so its state.
    pub hands_off: bool,
}

/// Each fog that has joined, with the edges that it served last.
pub type Roster = Vec<(String, Vec<String>)>;

/// The settings that commands can change. Rates are bytes a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveSettings {
    pub policy: Policy,
    pub uplink_min: f64,
    pub uplink_max: f64,
}

impl LiveSettings {
    pub fn of(settings: &Settings) -> Self {
        LiveSettings {
            policy: settings.policy,
            uplink_min: settings.uplink_min.0,
            uplink_max: settings.uplink_max.0,
        }
    }
}

impl Checkpoint {
    /// Commands outlast a restart, unless the flags for what they set have been edited since.
    pub fn settings(&self, flags: Settings) -> Settings {
        let steered = self
            .live_settings
            .filter(|(then, _)| *then == LiveSettings::of(&flags));
        let steered = steered.map(|(_, now)| Settings {
            policy: now.policy,
            uplink_min: ByteRate(now.uplink_min),
            uplink_max: ByteRate(now.uplink_max),
            is_budget_stated: flags.is_budget_stated || now.uplink_max != flags.uplink_max.0,
            ..flags
        });
        steered
            .filter(|settings| settings.check().is_ok())
            .unwrap_or(flags)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedEdge {
    pub name: String,
    pub spool: u64,
    pub incarnation: u32,
    pub retired: Vec<u64>,
    pub highest: u64,
    pub ended: bool,
    pub forgotten: bool,
    /// By id, so that they outlive a change of job.
    pub lanes: Vec<(LaneId, Position)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedOperator {
    pub id: u64,
    pub numbers: Vec<i64>,
    pub batches: Vec<Bytes>,
}

/// The encoding of a list of [`SavedOperator`]. It is made in one buffer, from one batch at a time,
/// so that the state is never in memory twice.
pub fn encode_operators(state: LazyState) -> Vec<u8> {
    let mut body = encoding::encode(&state.len());
    for operator in state {
        let (start, mut count) = (body.len(), 0_usize);
        for batch in operator.batches {
            for piece in columns::split(&batch.get(), columns::MAX_BATCH_BYTES) {
                body.extend(encoding::encode(&Bytes::from(columns::encode(&piece))));
                count += 1;
            }
        }
        let head = encoding::encode(&(operator.id, operator.numbers, count));
        body.splice(start..start, head);
    }
    body
}

pub fn load_operators(saved: Vec<SavedOperator>) -> Result<GlobalState, DecodeError> {
    let load = |operator: SavedOperator| {
        let batches = operator
            .batches
            .iter()
            .map(|bytes| columns::decode_any(bytes));
        let batches = batches.collect::<Result<_, _>>()?;
        Ok(OperatorState {
            id: operator.id,
            numbers: operator.numbers,
            batches,
        })
    };
    Ok(GlobalState {
        operators: saved
            .into_iter()
            .map(load)
            .collect::<Result<_, DecodeError>>()?,
    })
}
