//! JSON messages from a broker, as rows.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::MqttAccess;
use super::broker::Broker;
use super::subscription::{Ack, Message, Subscription};
use crate::connectors::InputError;
use crate::connectors::background::Background;
use crate::connectors::json::Decoder;
use crate::connectors::layout::Layout;
use crate::connectors::rows::Origin;
use crate::connectors::source::{BATCH_BYTES, BATCH_ROWS, Chunk, GATHER, Source};
use crate::connectors::values::RowsBuilder;
use crate::graph::MqttUrl;
use crate::transport::MAX_INPUT_BYTES;

/// A broker sends only a few messages ahead of their acknowledgements, so once one is owed, a
/// longer wait for more would only slow it down.
const LULL: Duration = Duration::from_millis(1);

/// The acknowledgements that some rows' sender waits for. Dropping it leaves them with the sender.
#[derive(Debug, Default)]
pub struct Receipt {
    acks: Vec<Ack>,
    /// The connection outlives its source until the last rows are confirmed.
    _subscription: Option<Arc<Background>>,
}

impl Receipt {
    pub fn is_empty(&self) -> bool {
        self.acks.is_empty()
    }

    /// Lets the sender discard its copy. Receipts are confirmed in the order of their rows.
    pub fn confirm(self) {
        self.acks.into_iter().for_each(Ack::send);
    }
}

pub struct MqttSource {
    messages: mpsc::Receiver<Result<Message, InputError>>,
    subscription: Arc<Background>,
    owed: Vec<Ack>,
    layout: Layout,
    decoder: Decoder,
    lines_read: u64,
}

impl MqttSource {
    /// With a `session` name, the broker keeps what is published while this source is closed.
    pub fn subscribe(
        url: &MqttUrl,
        access: &MqttAccess,
        session: Option<&str>,
        layout: &Layout,
    ) -> Result<Self, InputError> {
        let (sender, messages) = mpsc::channel();
        let subscription = Subscription::new(Broker::new(url, access, session)?, sender);
        let subscription = Background::spawn("mqtt", |dismissal| subscription.run(dismissal))
            .map_err(|cause| InputError::reading(&url.to_string(), cause))?;
        Ok(MqttSource {
            messages,
            subscription: Arc::new(subscription),
            owed: Vec::new(),
            layout: layout.clone(),
            decoder: Decoder::default(),
            lines_read: 0,
        })
    }
}

impl Source for MqttSource {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let mut rows = RowsBuilder::new(&self.layout, 0);
        let mut next_origin = || {
            self.lines_read += 1;
            Origin::new(0, self.lines_read)
        };
        let (start, mut bytes) = (Instant::now(), 0);
        while rows.seen() < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(left) = GATHER.checked_sub(start.elapsed())
        {
            let patience = if self.owed.is_empty() { left } else { LULL };
            let message = match self.messages.recv_timeout(patience) {
                Ok(message) => message?,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(InputError::Failed("the MQTT thread crashed".into()));
                }
            };
            self.owed.extend(message.ack);
            let Some(payload) = message.payload else {
                let reason = format!("the message has more than {MAX_INPUT_BYTES} bytes");
                rows.reject(next_origin(), reason, message.topic.as_bytes());
                continue;
            };
            bytes += payload.len();
            self.decoder.topic = Some(message.topic);
            self.decoder
                .push_message(&payload, &mut next_origin, &mut rows);
        }
        Ok(Some(rows.finish()))
    }

    fn take_receipt(&mut self) -> Receipt {
        Receipt {
            _subscription: (!self.owed.is_empty()).then(|| self.subscription.clone()),
            acks: std::mem::take(&mut self.owed),
        }
    }
}
