//! `connector = 'mqtt'`: publishes each row until the broker has acknowledged or refused it.

use std::collections::VecDeque;

use async_trait::async_trait;

use super::broker::Broker;
use super::connection::{Connection, Failure};
use super::packet::{self, Reply, Request, Version, explain};
use super::template::Template;
use super::url::MqttUrl;
use crate::connector::{SinkKind, URL, target_url};
use crate::{Access, InputError, Outgoing, Sink};
use fogline_plan::graph::{Query, TargetOptions, TargetRules};

/// The most messages that are on their way, and so the most that a lost connection repeats.
const WINDOW: u16 = 100;
/// A broker that has no reason codes refuses a large message by hanging up. This many times in a row
/// are not chance.
const HANG_UPS: u32 = 3;
/// Until a row has been taken, only one over this size is blamed for that.
const SMALL_BYTES: usize = 1000;

const RETAIN: &str = "retain";

pub(crate) const KIND: SinkKind = SinkKind {
    rules: TargetRules {
        connector: "mqtt",
        options: &[URL, RETAIN],
        formats: &["json"],
        is_table: false,
        is_in_memory: false,
        check: |options, schema| {
            retain(options)?;
            Template::parse(&url(options)?.topic).check(schema)
        },
    },
    check: |query, access| broker(query, access).map(|_| None),
    open: |query, access| {
        let broker = broker(query, access)?;
        Ok(Some(Box::new(MqttSink {
            topic: Template::parse(&broker.url.topic).keeping_unknown(&query.schema),
            retain: retain(&query.options).map_err(InputError::Usage)?,
            broker,
            connection: None,
            last_id: 0,
            largest_taken: 0,
            hang_ups: 0,
        })))
    },
};

fn url(options: &TargetOptions) -> Result<MqttUrl, String> {
    let url: MqttUrl = target_url(options)?.parse()?;
    if url.password.is_some() {
        return Err(
            "a job is sent to every node, so it must hold no password; use --secrets".into(),
        );
    }
    if url.topic.contains(['+', '#']) {
        return Err("results cannot be published to a topic with a wildcard".into());
    }
    Ok(url)
}

fn retain(options: &TargetOptions) -> Result<bool, String> {
    let word = options.get(RETAIN).map(|word| word.to_ascii_lowercase());
    (word.map_or(Ok(false), |word| word.parse()))
        .map_err(|_| format!("`{RETAIN}` is 'true' or 'false'"))
}

fn broker(query: &Query, access: &Access) -> Result<Broker, InputError> {
    Broker::new(
        &url(&query.options).map_err(InputError::Usage)?,
        access,
        None,
        0,
    )
}

struct MqttSink {
    broker: Broker,
    topic: Template,
    retain: bool,
    /// While nothing is on its way.
    connection: Option<Connection>,
    last_id: u16,
    /// A larger row travels alone, so that if the broker hangs up on it, it is known which it was.
    largest_taken: usize,
    /// On the first pending row.
    hang_ups: u32,
}

/// A row's packet id, and the broker's reason code once it has answered.
type InFlight = VecDeque<(u16, Option<u8>)>;

#[async_trait(?Send)]
impl Sink for MqttSink {
    fn name(&self) -> String {
        self.broker.url.to_string()
    }

    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        let topics = match self.topic.fill(rows) {
            Ok(topics) => topics,
            Err(reason) => {
                rows.unsettled().for_each(|_| rows.refused(&reason));
                return Ok(());
            }
        };
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => (self.broker.connect().await).map_err(|failure| self.describe(&failure))?,
        };
        if connection.welcome.max_qos == Some(0) {
            return Err("the broker takes no messages at QoS 1".into());
        }
        let mut in_flight = InFlight::new();
        let Err(failure) = self
            .publish(&mut connection, rows, &topics, &mut in_flight)
            .await
        else {
            self.connection = Some(connection);
            return Ok(());
        };
        let reason = self.blame(
            &failure,
            connection.version,
            Self::size(rows, &topics, 0),
            in_flight.len(),
        );
        rows.refused(reason.ok_or_else(|| self.describe(&failure))?);
        Ok(())
    }

    async fn idle(&mut self) {
        if let Some(connection) = &mut self.connection {
            while connection.receive().await.is_ok() {}
            self.connection = None;
        }
        std::future::pending().await
    }

    async fn close(self: Box<Self>) {
        if let Some(connection) = self.connection {
            connection.close(false).await;
        }
    }
}

impl MqttSink {
    async fn publish(
        &mut self,
        connection: &mut Connection,
        rows: &mut Outgoing,
        topics: &[String],
        in_flight: &mut InFlight,
    ) -> Result<(), Failure> {
        while !rows.pending().is_empty() {
            self.fill(connection, rows, topics, in_flight)?;
            let Some((_, Some(reason))) = in_flight.pop_front_if(|(_, reason)| reason.is_some())
            else {
                if let Reply::PubAck { id, reason } = connection.receive().await?
                    && let Some(row) = in_flight.iter_mut().find(|row| **row == (id, None))
                {
                    row.1 = Some(reason);
                }
                continue;
            };
            self.hang_ups = 0;
            if reason < packet::FAILURE {
                self.largest_taken = self.largest_taken.max(Self::size(rows, topics, 0));
                rows.taken(1);
            } else if is_final(reason) {
                rows.refused(refusal(reason));
            } else {
                return Err(Failure::Protocol(refusal(reason)));
            }
        }
        Ok(())
    }

    fn fill(
        &mut self,
        connection: &mut Connection,
        rows: &Outgoing,
        topics: &[String],
        in_flight: &mut InFlight,
    ) -> Result<(), Failure> {
        let window = connection
            .welcome
            .receive_maximum
            .unwrap_or(WINDOW)
            .clamp(1, WINDOW);
        // A correction may be of a window long past, and must not become the topic's current value.
        let (pending, retain) = (rows.pending(), self.retain && !rows.is_correction());
        let messages = pending.iter().zip(&topics[rows.unsettled()]).enumerate();
        for (index, (payload, topic)) in messages.take(window.into()).skip(in_flight.len()) {
            let is_untried = |index| Self::size(rows, topics, index) > self.largest_taken;
            if !in_flight.is_empty() && (is_untried(index) || is_untried(0)) {
                break;
            }
            self.last_id = self.last_id % u16::MAX + 1;
            let id = self.last_id;
            if u16::try_from(topic.len()).is_err() {
                in_flight.push_back((id, Some(packet::BAD_TOPIC)));
                continue;
            }
            let fits = connection.send_if_it_fits(Request::Publish {
                id,
                topic,
                payload,
                retain,
            })?;
            in_flight.push_back((id, (!fits).then_some(packet::TOO_LARGE)));
        }
        Ok(())
    }

    /// Of the `index`-th pending row, with its topic, which a broker's limit counts too.
    fn size(rows: &Outgoing, topics: &[String], index: usize) -> usize {
        rows.pending()[index].len() + topics[rows.unsettled().start + index].len()
    }

    /// Why the broker will never take a row of so many `bytes`, if that is what has ended the connection.
    fn blame(
        &mut self,
        failure: &Failure,
        version: Version,
        bytes: usize,
        in_flight: usize,
    ) -> Option<String> {
        let smallest_suspect = Some(self.largest_taken)
            .filter(|&bytes| bytes > 0)
            .unwrap_or(SMALL_BYTES);
        let reason = match failure {
            Failure::Ended(reason) if is_final(*reason) && in_flight == 1 => refusal(*reason),
            Failure::Protocol(_) | Failure::Silent => return None,
            _ if version == Version::V3 && in_flight == 1 && bytes > smallest_suspect => {
                self.hang_ups += 1;
                let reason = format!("the broker hangs up on a message of {bytes} bytes");
                (self.hang_ups >= HANG_UPS).then_some(reason)?
            }
            _ => {
                // The broker may have come back with a lower limit.
                self.largest_taken = 0;
                return None;
            }
        };
        self.hang_ups = 0;
        Some(reason)
    }

    fn describe(&self, failure: &Failure) -> String {
        match self.broker.help(failure) {
            Some(help) => format!("{failure}; {help}"),
            None => failure.to_string(),
        }
    }
}

/// Whether sending the row again would get the same answer.
fn is_final(reason: u8) -> bool {
    matches!(
        reason,
        packet::NOT_AUTHORIZED | packet::BAD_TOPIC | packet::TOO_LARGE | packet::BAD_PAYLOAD
    )
}

fn refusal(reason: u8) -> String {
    format!("the broker refuses it: {}", explain(reason))
}
