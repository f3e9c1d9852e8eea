//! What the broker holds for this client, as far as that must be known after a restart.

use serde::{Deserialize, Serialize};

use super::redelivery::{Run, Unconfirmed};
use crate::connector::Session;
use fogline_base::encoding;

#[derive(Default)]
pub struct SessionState {
    /// The client id from before ids were unique, while its session is the one in use.
    pub former_id: Option<String>,
    /// Those that the session is known to have.
    pub filters: Vec<String>,
    pub unconfirmed: Unconfirmed,
}

#[derive(Serialize, Deserialize)]
struct Position {
    former_id: Option<String>,
    filters: Vec<String>,
    unconfirmed: Vec<Run>,
}

impl SessionState {
    pub fn restore(session: Session, first_filter: &str) -> Self {
        if let Ok(stored) = encoding::decode::<Position>(session.position) {
            return SessionState {
                former_id: stored.former_id,
                filters: stored.filters,
                unconfirmed: Unconfirmed::restore(stored.unconfirmed),
            };
        }
        // Such a session has one filter, and is named after it.
        let former = |name| SessionState {
            former_id: Some(format!(
                "{name}-{:08x}",
                crc32fast::hash(first_filter.as_bytes())
            )),
            filters: vec![first_filter.into()],
            ..SessionState::default()
        };
        session.former_name.map(former).unwrap_or_default()
    }

    /// After the first `count` messages.
    pub fn position(&self, count: u64) -> Vec<u8> {
        encoding::encode(&Position {
            former_id: self.former_id.clone(),
            filters: self.filters.clone(),
            unconfirmed: self.unconfirmed.runs(count),
        })
    }
}
