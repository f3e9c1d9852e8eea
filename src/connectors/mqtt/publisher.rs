//! Publishes messages until the broker has acknowledged them.

use rumqttc::{ConnectionError, Event, Packet, QoS};
use tokio::time::Instant;

use super::MqttAccess;
use super::broker::{Broker, Connection, KEEP_ALIVE};
use crate::connectors::InputError;
use crate::graph::MqttUrl;

/// The most messages that are on their way, and so the most that a lost connection repeats.
const WINDOW: usize = 100;

pub struct Publisher {
    broker: Broker,
    /// With the time of its last use.
    connection: Option<(Connection, Instant)>,
}

impl Publisher {
    pub fn new(url: &MqttUrl, access: &MqttAccess) -> Result<Self, InputError> {
        Ok(Publisher {
            broker: Broker::new(url, access, None)?,
            connection: None,
        })
    }

    /// Waits for as long as the broker is away.
    pub async fn publish(&mut self, mut messages: &[Vec<u8>]) {
        while !messages.is_empty() {
            let mut connection = match self.connection.take() {
                // Nothing pings between results, so the broker will have dropped an older one.
                Some((connection, used)) if used.elapsed() < KEEP_ALIVE => connection,
                _ => self.broker.connection(),
            };
            match self.publish_on(&mut connection, &mut messages).await {
                Ok(()) => self.connection = Some((connection, Instant::now())),
                Err(error) => self.broker.failed(error).await,
            }
        }
    }

    /// Leaves in `messages` those that have not been acknowledged. A broker does that in order.
    async fn publish_on(
        &mut self,
        Connection { client, events }: &mut Connection,
        messages: &mut &[Vec<u8>],
    ) -> Result<(), ConnectionError> {
        let mut on_their_way = 0;
        while !messages.is_empty() {
            for message in messages.iter().take(WINDOW).skip(on_their_way) {
                let topic = &self.broker.url.topic;
                let queued = client.try_publish(topic, QoS::AtLeastOnce, false, message.clone());
                queued.or(Err(ConnectionError::RequestsDone))?;
                on_their_way += 1;
            }
            if let Event::Incoming(Packet::PubAck(_)) = events.poll().await? {
                self.broker.reached();
                *messages = &messages[1..];
                on_their_way -= 1;
            }
        }
        Ok(())
    }

    pub async fn close(self) {
        if let Some((connection, _)) = self.connection {
            connection.close().await;
        }
    }
}
