//! Messages from a broker, and the acknowledgements that are owed for them.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::MqttAccess;
use super::broker::Broker;
use super::subscription::{Ack, Claim, Subscription};
use crate::connectors::InputError;
use crate::connectors::background::Background;
use crate::connectors::gather::{Inbox, Message};
use crate::graph::MqttUrl;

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

pub struct MqttInbox {
    messages: mpsc::Receiver<Result<(Message, Claim), InputError>>,
    subscription: Arc<Background>,
    /// Of the message that is being read.
    current: Option<Claim>,
    owed: Vec<Ack>,
}

impl MqttInbox {
    /// With a `session` name, the broker keeps what is published while this inbox is closed.
    pub fn subscribe(
        url: &MqttUrl,
        access: &MqttAccess,
        session: Option<&str>,
    ) -> Result<Self, InputError> {
        let (sender, messages) = mpsc::channel();
        let subscription = Subscription::new(Broker::new(url, access, session)?, sender);
        let subscription = Background::spawn("mqtt", |dismissal| subscription.run(dismissal))
            .map_err(|cause| InputError::reading(&url.to_string(), cause))?;
        Ok(MqttInbox {
            messages,
            subscription: Arc::new(subscription),
            current: None,
            owed: Vec::new(),
        })
    }
}

impl Inbox for MqttInbox {
    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError> {
        let (message, claim) = match self.messages.recv_timeout(patience) {
            Ok(received) => received?,
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(InputError::Failed("the MQTT thread crashed".into()));
            }
        };
        self.current = Some(claim);
        Ok(Some(message))
    }

    fn finish_message(&mut self) {
        self.owed
            .extend(self.current.take().and_then(|claim| claim.ack));
    }

    fn take_receipt(&mut self) -> Receipt {
        Receipt {
            _subscription: (!self.owed.is_empty()).then(|| self.subscription.clone()),
            acks: std::mem::take(&mut self.owed),
        }
    }
}
