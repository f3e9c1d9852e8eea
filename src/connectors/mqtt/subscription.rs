//! Stays subscribed to a broker, and acknowledges only what it is told to.

use std::sync::{Arc, mpsc};

use bytes::Bytes;
use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, Packet, Publish, QoS,
    SubscribeReasonCode, TlsError,
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::broker::{Broker, Connection};
use crate::connectors::InputError;
use crate::connectors::background::Dismissal;
use crate::connectors::gather::Message;
use crate::transport::MAX_INPUT_BYTES;

/// Once messages of this size are waiting, the socket is not read.
const WAITING_BYTES: usize = 2 * MAX_INPUT_BYTES;
/// What a waiting message takes besides its topic and payload, roughly.
const OVERHEAD_BYTES: usize = 256;

/// What a message holds until all its rows have been read.
pub struct Claim {
    /// `None` at QoS 0.
    pub ack: Option<Ack>,
    _room: OwnedSemaphorePermit,
}

/// Does nothing once its connection has gone: the broker then sends the message again.
#[derive(Debug)]
pub struct Ack {
    packet_id: u16,
    connection: UnboundedSender<u16>,
}

impl Ack {
    pub fn send(self) {
        self.connection.send(self.packet_id).ok();
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error("the broker refuses the subscription")]
    Refused,
}

pub struct Subscription {
    broker: Broker,
    messages: mpsc::Sender<Result<(Message, Claim), InputError>>,
    room: Arc<Semaphore>,
    has_subscribed: bool,
}

impl Subscription {
    pub fn new(
        broker: Broker,
        messages: mpsc::Sender<Result<(Message, Claim), InputError>>,
    ) -> Self {
        Subscription {
            broker,
            messages,
            room: Arc::new(Semaphore::new(WAITING_BYTES)),
            has_subscribed: false,
        }
    }

    pub async fn run(mut self, mut dismissal: Dismissal) {
        loop {
            let mut connection = self.broker.connection();
            let (acks, mut due) = unbounded_channel();
            let Connection { client, events } = &mut connection;
            let failure = tokio::select! {
                Err(failure) = self.receive(client, events, &acks) => failure,
                () = acknowledge(client, &mut due, &mut dismissal) => {
                    return connection.close().await;
                }
            };
            // Settings that have worked are not at fault, and the broker may yet be put right.
            if let Some(help) = failure.help().filter(|_| !self.has_subscribed) {
                let error = format!("cannot read {}: {failure}; {help}", self.broker.url);
                self.messages.send(Err(InputError::Failed(error))).ok();
                return;
            }
            tokio::select! {
                () = self.broker.failed(failure) => {}
                _ = &mut dismissal => return,
            }
        }
    }

    /// Ends only with the connection.
    async fn receive(
        &mut self,
        client: &AsyncClient,
        events: &mut EventLoop,
        acks: &UnboundedSender<u16>,
    ) -> Result<(), Failure> {
        let mut has_seen_retained = false;
        loop {
            match events.poll().await? {
                Event::Incoming(Packet::ConnAck(answer)) => {
                    has_seen_retained = answer.session_present || self.has_subscribed;
                    // A broker that has restarted may have forgotten the subscription.
                    let asked = client.try_subscribe(&self.broker.url.topic, QoS::AtLeastOnce);
                    asked.or(Err(Failure::Refused))?;
                }
                Event::Incoming(Packet::SubAck(answer)) => {
                    if answer.return_codes.contains(&SubscribeReasonCode::Failure) {
                        return Err(Failure::Refused);
                    }
                    self.has_subscribed = true;
                    self.broker.reached();
                    tracing::info!("subscribed to {}", self.broker.url);
                }
                Event::Incoming(Packet::Publish(mut publish)) => {
                    // Each subscription brings these again. They still need acknowledging in turn.
                    if publish.retain && has_seen_retained && !publish.dup {
                        publish.payload.clear();
                    }
                    self.pass_on(publish, acks).await;
                }
                _ => {}
            }
        }
    }

    async fn pass_on(&self, publish: Publish, acks: &UnboundedSender<u16>) {
        let payload = Some(publish.payload).filter(|payload| payload.len() <= MAX_INPUT_BYTES);
        let bytes = OVERHEAD_BYTES + publish.topic.len() + payload.as_ref().map_or(0, Bytes::len);
        let room = self.room.clone().acquire_many_owned(bytes as u32).await;
        let message = Message {
            topic: Some(publish.topic),
            payload,
        };
        let claim = Claim {
            ack: (publish.qos != QoS::AtMostOnce).then(|| Ack {
                packet_id: publish.pkid,
                connection: acks.clone(),
            }),
            _room: room.expect("the semaphore is never closed"),
        };
        // A source that has closed leaves the message with the broker.
        self.messages.send(Ok((message, claim))).ok();
    }
}

/// Ends at the `dismissal`, once all that was due has been queued ahead of the goodbye.
async fn acknowledge(
    client: &AsyncClient,
    due: &mut UnboundedReceiver<u16>,
    dismissal: &mut Dismissal,
) {
    loop {
        let mut publish = Publish::new("", QoS::AtLeastOnce, []);
        publish.pkid = tokio::select! {
            biased;
            Some(packet_id) = due.recv() => packet_id,
            _ = &mut *dismissal => return,
        };
        client.try_ack(&publish).ok();
    }
}

impl Failure {
    /// What to change, if waiting will not help.
    fn help(&self) -> Option<&'static str> {
        match self {
            Failure::Refused => Some("check what the broker lets this user read"),
            Failure::Connection(ConnectionError::ConnectionRefused(
                ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized,
            )) => Some("check the user and --mqtt-password-file"),
            Failure::Connection(ConnectionError::Tls(TlsError::Io(error)))
                if error.kind() == std::io::ErrorKind::InvalidData =>
            {
                Some("check the host's name, the port and --mqtt-ca-file")
            }
            Failure::Connection(_) => None,
        }
    }
}
