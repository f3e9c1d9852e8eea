//! JSON messages from a ZeroMQ PULL socket.

use std::time::{Duration, Instant};

use crate::transport::{Pull, Security, TransportError};

use super::InputError;
use super::json::Decoder;
use super::layout::Layout;
use super::rows::Origin;
use super::source::{BATCH_ROWS, Chunk, Source};
use super::values::RowsBuilder;

/// How long messages are gathered into one chunk: each chunk costs a disk sync downstream.
const GATHER: Duration = Duration::from_millis(25);
const GATHER_BYTES: usize = 4 << 20;

pub struct PullSource {
    socket: Pull,
    layout: Layout,
    decoder: Decoder,
    lines_read: u64,
}

impl PullSource {
    pub fn bind(endpoint: &str, security: &Security, layout: &Layout) -> Result<Self, InputError> {
        let socket = Pull::bind(endpoint, security)?;
        Ok(PullSource {
            socket,
            layout: layout.clone(),
            decoder: Decoder::default(),
            lines_read: 0,
        })
    }

    /// With the port that the system chose, if it was given port 0.
    pub fn endpoint(&self) -> String {
        self.socket.endpoint()
    }
}

impl Source for PullSource {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, 0);
        let mut next_origin = || {
            self.lines_read += 1;
            Origin::new(0, self.lines_read)
        };
        let (start, mut bytes) = (Instant::now(), 0);
        while rows.seen() < BATCH_ROWS
            && bytes < GATHER_BYTES
            && let Some(patience) = GATHER.checked_sub(start.elapsed())
            && let Some(message) = self.socket.recv_timeout(patience)
        {
            bytes += message.len();
            self.decoder
                .push_message(&message, &mut next_origin, &mut rows);
        }
        Ok(Some(rows.finish()))
    }
}

impl From<TransportError> for InputError {
    fn from(error: TransportError) -> Self {
        if error.is_usage() {
            InputError::Usage(error.to_string())
        } else {
            InputError::Failed(error.to_string())
        }
    }
}
