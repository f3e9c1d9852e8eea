//! Keeps the placement of topics in the data directory.

use std::time::Duration;

use anyhow::anyhow;
use tracing::{info, warn};

use crate::node::process;
use fogline_base::encoding;
use fogline_store::{Contents, Disk, Document, FileDisk, StoreError};
use fogline_topics::Config;
use fogline_topics::controller::{PlacementSnapshot, TopicController};
use fogline_topics::model::Models;

/// What a topics file says.
pub type Listing = (Config, Models);

pub struct PlacementStore {
    disk: FileDisk,
    /// The latest, and whether the disk refused it.
    snapshot: Option<PlacementSnapshot>,
    is_unsaved: bool,
}

pub fn decode(
    disk: &impl Disk,
    file: Option<Contents>,
) -> Result<Option<PlacementSnapshot>, StoreError> {
    let snapshot = file.map(|file| encoding::decode(&file.body)).transpose();
    snapshot.map_err(|error| StoreError::Damaged {
        path: disk.path("topics"),
        reason: error.to_string(),
    })
}

/// Without `--topics`, those that were last given stand.
pub fn choose_listing(
    given: Option<Listing>,
    saved: Option<&PlacementSnapshot>,
) -> anyhow::Result<Listing> {
    let (None, Some(saved)) = (&given, saved) else {
        return Ok(given.unwrap_or_else(|| (Config::default(), Models::new(None))));
    };
    let (config, models) = saved.listing().map_err(|reason| {
        anyhow!("cannot use the topics or the latency model in the data directory: {reason}; give --topics")
    })?;
    info!(
        "using the {} topics that were last given",
        config.topics.len()
    );
    Ok((config, models))
}

impl PlacementStore {
    pub fn open(
        mut disk: FileDisk,
        given: Option<Listing>,
        link_timeout: Duration,
    ) -> anyhow::Result<(TopicController, Self)> {
        let body = Document::load(&mut disk, Document::Topics)?;
        let mut snapshot = decode(&disk, body)?;
        let is_given = given.is_some();
        let (config, models) = choose_listing(given, snapshot.as_ref())?;
        let mut controller = TopicController::new(config, models, link_timeout, process::random()?);
        match &snapshot {
            Some(saved) => controller.restore(saved.clone()),
            // A cloud that has never had topics needs no file.
            None if !is_given => snapshot = controller.snapshot(),
            None => {}
        }
        let placement_store = PlacementStore {
            disk,
            snapshot,
            is_unsaved: false,
        };
        Ok((controller, placement_store))
    }

    pub fn keep(&mut self, controller: &TopicController) {
        let changed = controller
            .snapshot()
            .filter(|new| Some(new) != self.snapshot.as_ref());
        if changed.is_some() {
            self.snapshot = changed;
            self.save();
        }
    }

    pub fn retry(&mut self) {
        if self.is_unsaved {
            self.save();
        }
    }

    /// A full disk must not keep a lost broker's topics from being placed again.
    fn save(&mut self) {
        let Some(snapshot) = &self.snapshot else {
            return;
        };
        let outcome = Document::save(
            &mut self.disk,
            Document::Topics,
            &encoding::encode(snapshot),
        );
        if let (Err(error), false) = (&outcome, self.is_unsaved) {
            warn!("a restart would forget the latest moves and pins of topics: {error}");
        }
        self.is_unsaved = outcome.is_err();
    }
}
