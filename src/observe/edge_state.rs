//! How the state of an edge is spelt in metrics and in `status`.

use crate::protocol::status::EdgeState;

impl EdgeState {
    pub const ALL: [Self; 5] = [
        Self::Connected,
        Self::Disconnected,
        Self::Overdue,
        Self::Forgotten,
        Self::Finished,
    ];
}

impl std::fmt::Display for EdgeState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Connected => "connected",
            Self::Disconnected => "disconnected",
            Self::Overdue => "overdue",
            Self::Forgotten => "forgotten",
            Self::Finished => "finished",
        })
    }
}
