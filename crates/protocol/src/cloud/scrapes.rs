//! Fetches the statuses of fogs and edges over their links, so that nodes behind NAT can be scraped.
//!
//! The answers travel on the uplink and count in B, so they are rationed. On a quiet link the
//! question and the answer both wait for frames that leave anyway.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::Cloud;
use super::edge_registry::Presence;
use crate::delta::Deltas;
use crate::frame::{Reason, Stream};
use crate::link::{PeerId, WHENEVER};
use crate::message::{Scrape, Slot, Status};
use crate::status::Target;
use fogline_base::spelling;

/// The least time between two answers of one node.
const LEAST_INTERVAL: Duration = Duration::from_secs(2);

/// The part of `--uplink-max` that all nodes' answers together may take, and the part of a link's
/// traffic that its own may.
const SHARE: f64 = 0.05;

/// What they may take of any link besides, in bytes a second, and how much of both can be saved up.
const TRICKLE: f64 = 5.0;
const MAX_SAVED_BYTES: f64 = 64_000.0;

/// What a question and its answer cost in packets of their own.
const PACKET_BYTES: f64 = 320.0;

/// How long a scrape waits for a fresh answer before it makes do with the last.
const PATIENCE: Duration = Duration::from_secs(2);

/// One link's latest answers, for the fog itself and by slot for its edges.
pub struct Answers {
    exchanges: BTreeMap<Option<Slot>, Exchange>,
    /// The bytes that scrapes may take, as of a time.
    allowance: (f64, Duration),
}

#[derive(Default)]
struct Exchange {
    /// Set until it is answered. A link loses nothing, so one question is enough.
    asked: Option<Question>,
    /// Whether it has been scraped since its last answer, and so will be again.
    is_scraped: bool,
    deltas: Deltas,
    answer: Option<Answer>,
}

#[derive(Clone, Copy, PartialEq)]
enum Question {
    Riding,
    Urgent(Duration),
}

struct Answer {
    status: Bytes,
    came: Duration,
    /// What it took on the link.
    bytes: f64,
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
    pub fn new(now: Duration) -> Self {
        Answers {
            exchanges: BTreeMap::new(),
            allowance: (0.0, now),
        }
    }

    /// The link has carried so many more bytes.
    pub fn earn(&mut self, bytes: u64) {
        self.allowance.0 += SHARE * bytes as f64;
    }

    fn allowance(&mut self, now: Duration) -> f64 {
        let (bytes, then) = self.allowance;
        let earned = TRICKLE * now.saturating_sub(then).as_secs_f64();
        self.allowance = ((bytes + earned).min(MAX_SAVED_BYTES), now);
        self.allowance.0
    }

    pub fn forget(&mut self, slot: Slot) {
        self.exchanges.remove(&Some(slot));
    }

    pub fn forget_edges(&mut self) {
        self.exchanges.retain(|slot, _| slot.is_none());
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
        let session = self.sessions.get_mut(&peer);
        let session = session.ok_or_else(|| ScrapeError::Away(target.clone()))?;
        let exchange = session.answers.exchanges.entry(slot).or_default();
        exchange.is_scraped = true;
        let last = exchange.answer.as_ref().map(|answer| Scraped {
            status: answer.status.clone(),
            age: now.saturating_sub(answer.came),
        });
        match self.ask(now, peer, slot) {
            Some(Question::Urgent(since)) if now.saturating_sub(since) < PATIENCE => Ok(None),
            _ => last
                .map(Some)
                .ok_or_else(|| ScrapeError::Silent(target.clone())),
        }
    }

    /// Asks as promptly as the rations allow, and gives the question that is then open.
    fn ask(&mut self, now: Duration, peer: PeerId, slot: Option<Slot>) -> Option<Question> {
        let nodes = self.sessions.len() + self.ledger.edge_registry.members.len();
        let ration = SHARE * self.placement.scheduler.settings().uplink_max.0 / nodes as f64;
        let answers = &mut self.sessions.get_mut(&peer)?.answers;
        let allowance = answers.allowance(now);
        let exchange = answers.exchanges.get_mut(&slot)?;
        let is_urgent = match &exchange.answer {
            _ if matches!(exchange.asked, Some(Question::Urgent(_))) => return exchange.asked,
            None => true,
            Some(last) => {
                let age = now.saturating_sub(last.came);
                let can_pay = |cost: f64| allowance >= cost && age.as_secs_f64() * ration >= cost;
                let is_urgent = age >= LEAST_INTERVAL && can_pay(last.bytes + PACKET_BYTES);
                // An answer rides only if frames are rare, so it will be older by then.
                let is_quiet = allowance < last.bytes + PACKET_BYTES;
                let may_ride = is_quiet && allowance >= last.bytes && exchange.asked.is_none();
                if !is_urgent && !may_ride {
                    return exchange.asked;
                }
                answers.allowance.0 -= if is_urgent { PACKET_BYTES } else { 0.0 };
                is_urgent
            }
        };
        let (link, scrape) = (self.listening.link_mut(peer)?, Scrape { slot, is_urgent });
        let (question, due) = match is_urgent {
            true => (Question::Urgent(now), now),
            false => (Question::Riding, WHENEVER),
        };
        link.send_by(Stream::Scrapes, &scrape, due);
        exchange.asked = Some(question);
        exchange.asked
    }

    /// Keeps only what was asked for.
    pub(super) fn take_status(
        &mut self,
        now: Duration,
        peer: PeerId,
        Status { slot, delta }: Status,
    ) -> Result<(), Reason> {
        let Some(answers) = self.sessions.get_mut(&peer).map(|own| &mut own.answers) else {
            return Ok(());
        };
        let Some(exchange) = answers.exchanges.get_mut(&slot) else {
            return Ok(());
        };
        let answer = Answer {
            status: exchange.deltas.decode(&delta)?,
            came: now,
            bytes: delta.len() as f64,
        };
        // The first is whole, and says little of what the others will cost.
        let is_first = exchange.answer.is_none();
        let answer = exchange.answer.insert(answer);
        match is_first {
            true => answer.bytes /= 4.0,
            false => answers.allowance.0 -= answer.bytes,
        }
        let has_ridden = exchange.asked.take() == Some(Question::Riding);
        // The next question can ride on the answer to this frame.
        if std::mem::take(&mut exchange.is_scraped) && has_ridden {
            self.ask(now, peer, slot);
        }
        Ok(())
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
