//! What a public key is good for, as the lines after it in its file say.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Fog,
    Edge,
    Client,
}

/// Whatever is left out is not limited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub role: Option<Role>,
    /// Prefixes of topics.
    pub publish: Option<Vec<String>>,
    pub subscribe: Option<Vec<String>>,
}

impl Grant {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        toml::from_str(text).map_err(|error| format!("after its key: {}", error.message()))
    }

    pub fn to_text(&self) -> String {
        toml::to_string(self).expect("it has only text")
    }

    /// Such a key is good for a broker's clients' ports, and for nothing else.
    pub fn is_for_some_topics(&self) -> bool {
        self.publish.is_some() || self.subscribe.is_some()
    }

    pub(crate) fn may_publish(&self, topic: &[u8]) -> bool {
        self.publish.as_ref().is_none_or(|all| covers(all, topic))
    }

    /// The prefixes of those topics under `prefix` that it may receive.
    pub(crate) fn narrow(&self, prefix: &Bytes) -> Vec<Bytes> {
        match &self.subscribe {
            Some(all) if !covers(all, prefix) => {
                let longer = all.iter().filter(|own| own.as_bytes().starts_with(prefix));
                longer.map(|own| own.clone().into()).collect()
            }
            _ => vec![prefix.clone()],
        }
    }
}

fn covers(prefixes: &[String], name: &[u8]) -> bool {
    prefixes.iter().any(|own| name.starts_with(own.as_bytes()))
}
