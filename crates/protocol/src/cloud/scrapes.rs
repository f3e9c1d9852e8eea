//! Fetches the statuses of fogs and edges over their links, so that nodes behind NAT can be scraped.
//!
//! The answers travel on the uplink and count in B, so they are rationed.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::Cloud;
use super::edge_registry::Presence;
use crate::link::PeerId;
use crate::message::{CloudToFog, MAX_STATUS_BYTES, Slot};
use crate::status::Target;
use fogline_base::spelling;

/// The least time between two answers of one node.
const LEAST_INTERVAL: Duration = Duration::from_secs(2);

/// The part of `--uplink-max` that all nodes' answers together may take.
const SHARE_OF_BUDGET: f64 = 0.05;

/// More than the frame around an answer, and the credit that the question brings back.
const OVERHEAD_BYTES: usize = 48;

/// How long a scrape waits for a fresh answer before it makes do with the last.
const PATIENCE: Duration = Duration::from_secs(2);

/// One link's latest answers, for the fog itself and by slot for its edges.
#[derive(Default)]
pub struct Answers(BTreeMap<Option<Slot>, Exchange>);

#[derive(Default)]
struct Exchange {
    /// Set until it is answered. A link loses nothing, so one question is enough.
    asked_at: Option<Duration>,
    /// With the time of its arrival.
    answer: Option<(Bytes, Duration)>,
}

/// A node's status, as that node packed it.
#[derive(Debug, PartialEq)]
pub struct Scraped {
    pub status: Bytes,
    pub age: Duration,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ScrapeError {
    #[error("no {0} has joined{1}")]
    Unknown(Target, String),
    #[error("{0} is not connected")]
    Away(Target),
    #[error("{0} has not answered yet; its link may be full")]
    Silent(Target),
}

impl Answers {
    /// Keeps only what was asked for.
    pub fn hear(&mut self, now: Duration, slot: Option<Slot>, status: Bytes) {
        if let Some(exchange) = self.0.get_mut(&slot)
            && exchange.asked_at.take().is_some()
            && status.len() <= MAX_STATUS_BYTES
        {
            exchange.answer = Some((status, now));
        }
    }

    pub fn forget(&mut self, slot: Slot) {
        self.0.remove(&Some(slot));
    }
}

impl Cloud {
    /// Asks the node if its ration allows. `None` means: call again, an answer is on its way.
    pub fn scrape(
        &mut self,
        now: Duration,
        target: &Target,
    ) -> Result<Option<Scraped>, ScrapeError> {
        let (peer, slot) = self.route_to(target)?;
        let nodes: usize = self
            .sessions
            .values()
            .map(|session| 1 + session.copy.feeds.len())
            .sum();
        let ration =
            SHARE_OF_BUDGET * self.placement.scheduler.settings().uplink_max.0 / nodes as f64;
        let framing = self.config.framing;
        let session = self.sessions.get_mut(&peer);
        let session = session.ok_or_else(|| ScrapeError::Away(target.clone()))?;
        let exchange = session.answers.0.entry(slot).or_default();
        let last = exchange.answer.as_ref().map(|(status, at)| Scraped {
            status: status.clone(),
            age: now.saturating_sub(*at),
        });
        let is_recent = |Scraped { status, age }: &Scraped| {
            let cost = (status.len() + OVERHEAD_BYTES) as u64 + framing(status.len());
            *age < LEAST_INTERVAL || age.as_secs_f64() * ration < cost as f64
        };
        if last.as_ref().is_some_and(is_recent) {
            return Ok(last);
        }
        let asked_at = *exchange.asked_at.get_or_insert_with(|| {
            self.listening.send(peer, &CloudToFog::Scrape(slot));
            now
        });
        if now.saturating_sub(asked_at) < PATIENCE {
            return Ok(None);
        }
        last.map(Some)
            .ok_or_else(|| ScrapeError::Silent(target.clone()))
    }

    fn route_to(&self, target: &Target) -> Result<(PeerId, Option<Slot>), ScrapeError> {
        let unknown = |hint| ScrapeError::Unknown(target.clone(), hint);
        let route = match target {
            Target::Fog(name) if !self.fog_totals.contains_key(name) => {
                return Err(unknown(spelling::hint(name, self.fog_totals.keys())));
            }
            Target::Fog(name) => self.session_of(name).map(|(peer, _)| (peer, None)),
            Target::Edge(name) => {
                let members = &self.ledger.edge_registry.members;
                let member = members.get(name);
                match member
                    .ok_or_else(|| unknown(spelling::hint(name, members.keys())))?
                    .presence
                {
                    Presence::Attached { peer, slot, .. } => Some((peer, Some(slot))),
                    Presence::Away { .. } => None,
                }
            }
        };
        route.ok_or_else(|| ScrapeError::Away(target.clone()))
    }
}
