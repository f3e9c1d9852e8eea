//! Where a query's rows go.

use std::collections::BTreeMap;
use std::fmt;

use super::MqttUrl;
use super::options::{CONNECTOR, Connector, FORMAT, Format, SPREADSHEET_SAFE};
use crate::topics::MAX_NAME_BYTES;

#[derive(Clone, Debug, PartialEq)]
pub enum Sink {
    /// Named after the query, in the folder for results.
    File(FileFormat),
    Network(Destination),
    /// The topic of our own brokers that the cloud publishes them to.
    Topic(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileFormat {
    Csv { spreadsheet_safe: bool },
    JsonLines,
    Parquet,
}

/// A receiver of one JSON message for each row.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Mqtt(MqttUrl),
    /// Where to bind a ZeroMQ PUB socket.
    Pub(String),
    /// The ZeroMQ PULL socket to connect to.
    Push(String),
}

impl Default for FileFormat {
    fn default() -> Self {
        FileFormat::Csv {
            spreadsheet_safe: false,
        }
    }
}

impl Default for Sink {
    fn default() -> Self {
        Sink::File(FileFormat::default())
    }
}

impl Sink {
    /// From a target's name and its options, each of which is known to be valid on its own.
    pub fn of(name: &str, options: &BTreeMap<String, String>) -> Result<Sink, String> {
        let connector = CONNECTOR.read(options).unwrap_or(Connector::File);
        let format = match (connector, FORMAT.read(options)) {
            (Connector::File, format) => format.unwrap_or(Format::Csv),
            (_, None | Some(Format::Json)) => Format::Json,
            _ => return Err("this connector sends only `format = 'json'`".into()),
        };
        let spreadsheet_safe = SPREADSHEET_SAFE.read(options).unwrap_or(false);
        if spreadsheet_safe && format != Format::Csv {
            return Err("`spreadsheet_safe` is for CSV files".into());
        }
        let topic = options.get("topic");
        if topic.is_some() && !matches!(connector, Connector::Topic) {
            return Err("`topic` needs `connector = 'topic'`".into());
        }
        let destination = match (connector, options.get("url")) {
            (Connector::Topic, None) if topic.is_some_and(|topic| topic.len() > MAX_NAME_BYTES) => {
                return Err(format!("a topic is at most {MAX_NAME_BYTES} bytes"));
            }
            (Connector::Topic, None) => {
                return Ok(Sink::Topic(topic.map_or(name, String::as_str).into()));
            }
            (Connector::File, None) => {
                return Ok(Sink::File(match format {
                    Format::Csv => FileFormat::Csv { spreadsheet_safe },
                    Format::Json => FileFormat::JsonLines,
                    Format::Parquet => FileFormat::Parquet,
                }));
            }
            (Connector::File | Connector::Topic, Some(_)) => {
                return Err("`url` needs an MQTT or ZeroMQ `connector`".into());
            }
            (_, None) => return Err("this connector needs a `url`".into()),
            (Connector::Mqtt, Some(url)) => Destination::Mqtt(mqtt_target(url)?),
            (Connector::ZeromqPub, Some(url)) => Destination::Pub(url.clone()),
            (Connector::ZeromqPush, Some(url)) => Destination::Push(url.clone()),
        };
        Ok(Sink::Network(destination))
    }
}

fn mqtt_target(url: &str) -> Result<MqttUrl, String> {
    let url: MqttUrl = url.parse()?;
    if url.password.is_some() {
        return Err("a job is sent to every node, so it must hold no password; \
                    use --mqtt-password-file"
            .into());
    }
    if url.topic.contains(['+', '#']) {
        return Err("results cannot be published to a topic with a wildcard".into());
    }
    Ok(url)
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Destination::Mqtt(url) => url.fmt(f),
            Destination::Pub(endpoint) | Destination::Push(endpoint) => f.write_str(endpoint),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn options_that_do_not_go_together_are_refused() {
        for (options, expected) in [
            ("connector = 'mqtt'", "needs a `url`"),
            ("topic = 'a'", "needs `connector = 'topic'`"),
            ("url = 'mqtt://broker/a'", "needs an MQTT or ZeroMQ"),
            (
                "connector = 'mqtt', url = 'mqtt://me:pw@broker/a'",
                "no password",
            ),
            ("connector = 'mqtt', url = 'mqtt://broker/a/#'", "wildcard"),
            (
                "connector = 'zeromq_pub', format = 'csv'",
                "only `format = 'json'`",
            ),
            ("format = 'parquet', spreadsheet_safe = true", "for CSV"),
        ] {
            let job = format!(
                "CREATE TABLE t (a INT); CREATE TABLE q (a INT) WITH ({options});
                 INSERT INTO q SELECT a FROM t"
            );
            let error = crate::sql::compile(&job).unwrap_err();
            assert!(error.message.contains(expected), "{error}");
        }
    }
}
