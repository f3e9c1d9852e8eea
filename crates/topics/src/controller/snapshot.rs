//! What the cloud keeps of topics in its data directory.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::TopicController;
use crate::message::{Assignment, Entry, Member, Session, Table};
use crate::model::{Model, Models};
use crate::{Config, TopicSpec};

/// The listed topics, where each lives, and the pins. Measurements are soon made again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlacementSnapshot {
    k: usize,
    /// The one that the topics file named, as JSON, which has a version of its own.
    model: Option<String>,
    members: BTreeMap<Session, Member>,
    topics: Vec<SavedTopic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SavedTopic {
    spec: TopicSpec,
    assignment: Option<Assignment>,
    pin: Option<String>,
}

impl PlacementSnapshot {
    /// What the topics file said when it was last given.
    pub fn listing(&self) -> Result<(Config, Models), String> {
        if self.k == 0 {
            return Err("`k` is 0".into());
        }
        let config = Config {
            k: self.k,
            topics: self.topics.iter().map(|topic| topic.spec.clone()).collect(),
            ..Config::default()
        };
        let model = self.model.as_deref().map(Model::parse).transpose()?;
        Ok((config, Models::new(model)))
    }
}

impl TopicController {
    /// Gives the topics that are still listed their assignments and pins.
    pub fn restore(&mut self, snapshot: PlacementSnapshot) {
        let (mut entries, mut pins) = (Vec::new(), BTreeMap::new());
        for SavedTopic {
            spec,
            assignment,
            pin,
        } in snapshot.topics
        {
            pins.extend(pin.map(|fog| (spec.name.clone(), fog)));
            entries.extend(assignment.map(|assignment| Entry {
                name: spec.name,
                processing: spec.processing,
                target: spec.target,
                assignment,
            }));
        }
        for topic in &mut self.topics {
            topic.pin = pins.remove(&topic.spec.name);
        }
        let table = Table {
            members: snapshot.members,
            topics: entries,
        };
        self.adopt(Duration::ZERO, table);
    }

    /// What to save, if it may have changed. Save it before [`TopicController::poll_effects`], so
    /// that no broker acts on a table that a restarted cloud would not know.
    pub fn snapshot(&self) -> Option<PlacementSnapshot> {
        let topics = self.topics.iter().map(|topic| SavedTopic {
            spec: topic.spec.clone(),
            assignment: topic.assignment,
            pin: topic.pin.clone(),
        });
        self.is_stale.then(|| PlacementSnapshot {
            k: self.k,
            model: self.models.chosen().map(Model::to_json),
            // With no topic to assign, fogs that come and go need not cost a write.
            members: match self.topics.is_empty() {
                true => BTreeMap::new(),
                false => self.members(),
            },
            topics: topics.collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_of_zeros_is_refused() {
        let snapshot: PlacementSnapshot = fogline_base::encoding::decode(&[0; 4]).unwrap();
        assert!(snapshot.listing().is_err());
    }
}
