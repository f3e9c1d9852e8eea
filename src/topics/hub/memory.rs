//! What the cloud keeps of topics in its data directory.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Hub;
use crate::topics::message::{Entry, Member, Seat, Session, Table};
use crate::topics::model::{Model, Models};
use crate::topics::{Config, TopicSpec};

/// The listed topics, where each lives, and the pins. Measurements are soon made again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    k: usize,
    /// The one that the topics file named, as JSON, which has a version of its own.
    model: Option<String>,
    members: BTreeMap<Session, Member>,
    topics: Vec<Remembered>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Remembered {
    spec: TopicSpec,
    seat: Option<Seat>,
    pin: Option<String>,
}

impl Memory {
    /// What the topics file said when it was last given.
    pub fn listing(&self) -> Result<(Config, Models), String> {
        let config = Config {
            k: self.k,
            topics: self.topics.iter().map(|topic| topic.spec.clone()).collect(),
            ..Config::default()
        };
        let model = self.model.as_deref().map(Model::parse).transpose()?;
        Ok((config, Models::new(model)))
    }
}

impl Hub {
    /// Gives the topics that are still listed their seats and pins.
    pub fn recall(&mut self, memory: Memory) {
        let (mut entries, mut pins) = (Vec::new(), BTreeMap::new());
        for Remembered { spec, seat, pin } in memory.topics {
            pins.extend(pin.map(|fog| (spec.name.clone(), fog)));
            entries.extend(seat.map(|seat| Entry {
                name: spec.name,
                processing: spec.processing,
                seat,
            }));
        }
        for topic in &mut self.topics {
            topic.pin = pins.remove(&topic.spec.name);
        }
        let table = Table {
            members: memory.members,
            topics: entries,
        };
        self.adopt(Duration::ZERO, table);
    }

    /// What to save, if it may have changed. Save it before [`Hub::take_frames`], so that no
    /// broker acts on a table that a restarted cloud would not know.
    pub fn memory(&self) -> Option<Memory> {
        let topics = self.topics.iter().map(|topic| Remembered {
            spec: topic.spec.clone(),
            seat: topic.seat,
            pin: topic.pin.clone(),
        });
        self.is_stale.then(|| Memory {
            k: self.k,
            model: self.models.chosen().map(Model::to_json),
            // With no topic to seat, fogs that come and go need not cost a write.
            members: match self.topics.is_empty() {
                true => BTreeMap::new(),
                false => self.members(),
            },
            topics: topics.collect(),
        })
    }
}
