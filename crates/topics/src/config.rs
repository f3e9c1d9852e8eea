//! The topics file.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::MAX_NAME_BYTES;
use super::model::Load;
use fogline_base::spelling;
use fogline_base::units::parse_duration;

pub const MAX_TOPICS: usize = 10_000;
/// The paper's bound on the topics of one broker.
pub const DEFAULT_K: usize = 6;
/// A move waits for the message in hand.
const MAX_WORK: Duration = Duration::from_secs(5);
const MAX_RATE: f64 = 1e9;
/// A first guess at a SQL topic's CPU time for each message.
const SQL_WORK: Duration = Duration::from_micros(20);

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub k: usize,
    /// A trained model, relative to the topics file.
    pub model: Option<PathBuf>,
    pub topics: Vec<TopicSpec>,
    /// For planning only: live brokers report their own size and delay.
    pub brokers: Vec<BrokerSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicSpec {
    pub name: String,
    /// Messages a second, until it has been measured.
    pub rate: f64,
    pub target: Duration,
    pub processing: Processing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Processing {
    None,
    /// CPU time to spend on each message.
    Work(Duration),
    /// A job with one table and one query.
    Sql(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct BrokerSpec {
    pub name: String,
    pub cores: f64,
    /// From publishers to the broker and on to subscribers.
    pub delay: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    k: Option<usize>,
    model: Option<PathBuf>,
    #[serde(default)]
    topic: Vec<TopicEntry>,
    #[serde(default)]
    broker: Vec<BrokerEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TopicEntry {
    name: String,
    rate: Option<f64>,
    p90: String,
    work: Option<String>,
    sql: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BrokerEntry {
    name: String,
    cores: Option<f64>,
    delay: Option<String>,
}

impl TopicSpec {
    /// What to expect of it before it has been measured.
    pub fn load(&self) -> Load {
        let work = match self.processing {
            Processing::None => Duration::ZERO,
            Processing::Work(work) => work,
            Processing::Sql(_) => SQL_WORK,
        };
        Load {
            work: work.as_secs_f64(),
            rate: self.rate,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Config {
            k: DEFAULT_K,
            model: None,
            topics: Vec::new(),
            brokers: Vec::new(),
        }
    }
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let file: File = toml::from_str(text).map_err(|error| ConfigError(explain(&error)))?;
        if file.k == Some(0) {
            return Err(ConfigError(
                "`k` is the most topics on one broker, so at least 1".into(),
            ));
        }
        if file.topic.len() > MAX_TOPICS {
            return Err(ConfigError(format!(
                "there are more than {MAX_TOPICS} topics"
            )));
        }
        Ok(Config {
            k: file.k.unwrap_or(DEFAULT_K),
            model: file.model,
            topics: check_each("topic", &file.topic, |entry| &entry.name, TopicEntry::check)?,
            brokers: check_each(
                "broker",
                &file.broker,
                |entry| &entry.name,
                BrokerEntry::check,
            )?,
        })
    }
}

/// Serde speaks of Rust's types, and this adds what to write instead.
fn explain(error: &toml::de::Error) -> String {
    let message = error.message();
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = quoted
        .next()
        .filter(|_| message.starts_with("unknown field"));
    let hint = match (unknown, message.rsplit(", expected ").next()) {
        (Some("k" | "model"), _) => "; it belongs at the top of the file".into(),
        (Some("target" | "latency"), _) => "; the target is `p90`".into(),
        (Some(key), _) => spelling::hint(key, quoted),
        (_, Some("a sequence")) => "; each entry begins with [[topic]] or [[broker]]".into(),
        (_, Some("a string")) => "; write it in quotes, and a time with its unit: \"100ms\"".into(),
        (_, Some("f64" | "usize")) => "; write a positive number, with no quotes or unit".into(),
        _ => String::new(),
    };
    format!("{}{hint}", error.to_string().trim_end())
}

fn check_each<E, S>(
    kind: &str,
    entries: &[E],
    name: fn(&E) -> &String,
    check: fn(&E) -> Result<S, String>,
) -> Result<Vec<S>, ConfigError> {
    let mut names = BTreeSet::new();
    let checked = entries.iter().map(|entry| {
        let name = name(entry);
        let spec =
            if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
                Err(format!(
                    "a name is 1 to {MAX_NAME_BYTES} bytes, with no control characters"
                ))
            } else if names.insert(name) {
                check(entry)
            } else {
                Err("it is listed twice".to_owned())
            };
        spec.map_err(|reason| ConfigError(format!("{kind} `{}`: {reason}", name.escape_debug())))
    });
    checked.collect()
}

fn duration(key: &str, text: &str) -> Result<Duration, String> {
    parse_duration(text).map_err(|error| format!("`{key}`: {error}"))
}

impl TopicEntry {
    fn check(&self) -> Result<TopicSpec, String> {
        let rate = self.rate.unwrap_or(1.0);
        if !(0.0..=MAX_RATE).contains(&rate) {
            return Err("`rate` is messages a second, from 0 to a billion".into());
        }
        let target = duration("p90", &self.p90)?;
        if target.is_zero() {
            return Err("`p90` must be more than zero".into());
        }
        let processing = match (&self.work, &self.sql) {
            (None, None) => Processing::None,
            (Some(work), None) => match duration("work", work)? {
                work if work > MAX_WORK => return Err(format!("`work` is at most {MAX_WORK:?}")),
                work => Processing::Work(work),
            },
            (None, Some(sql)) => Processing::Sql(sql.clone()),
            (Some(_), Some(_)) => return Err("give `work` or `sql`, not both".into()),
        };
        Ok(TopicSpec {
            name: self.name.clone(),
            rate,
            target,
            processing,
        })
    }
}

impl BrokerEntry {
    fn check(&self) -> Result<BrokerSpec, String> {
        let cores = self.cores.unwrap_or(1.0);
        if !(cores > 0.0 && cores.is_finite()) {
            return Err("`cores` must be more than zero".into());
        }
        let delay = self
            .delay
            .as_deref()
            .map_or(Ok(Duration::ZERO), |text| duration("delay", text))?;
        Ok(BrokerSpec {
            name: self.name.clone(),
            cores,
            delay,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOPIC: &str = "[[topic]]\nname = 'a'\np90 = '100ms'\n";

    #[test]
    fn a_topic_needs_only_a_name_and_a_target() {
        let config = Config::parse(&format!("{TOPIC}rate = 1000\nwork = '2ms'")).unwrap();
        let (target, processing) = (
            Duration::from_millis(100),
            Processing::Work(Duration::from_millis(2)),
        );
        assert_eq!(
            config.topics,
            [TopicSpec {
                name: "a".into(),
                rate: 1000.0,
                target,
                processing
            }]
        );
        assert_eq!(
            Config::parse(TOPIC).unwrap().topics[0].processing,
            Processing::None
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (more, expected) in [
            ("rat = 1", "did you mean `rate`"),
            ("rate = '1000/s'", "no quotes or unit"),
            ("work = 20", "with its unit"),
            ("k = 3", "at the top"),
            ("target = '1s'", "the target is `p90`"),
            ("[broker]\nname = 'b'", "[[broker]]"),
            ("rate = nan", "topic `a`: `rate`"),
            ("work = '20'", "topic `a`: `work`"),
            ("work = '1h'", "at most 5s"),
            ("work = '1ms'\nsql = ''", "not both"),
            (TOPIC, "listed twice"),
            ("[[topic]]\nname = 'b'", "missing field `p90`"),
            ("[[broker]]\nname = 'b'\ncores = 0", "broker `b`: `cores`"),
        ] {
            let message = Config::parse(&format!("{TOPIC}{more}"))
                .unwrap_err()
                .to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
