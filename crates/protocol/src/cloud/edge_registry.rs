//! The edges that the cloud knows, and how far each lane has come through their batches.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::warn;

use crate::checkpoint::SavedEdge;
use crate::frame::Reason;
use crate::link::PeerId;
use crate::message::{EdgeHello, RowTotals, Slot};
use crate::progress::{Position, Progress};
use crate::status::EdgeState;
use fogline_plan::graph::{Job, TableKey};

/// The most edge names that one cloud keeps.
pub(crate) const MAX_EDGES: usize = 10_000;

/// How many of an edge's earlier spools are remembered and refused.
const MAX_RETIRED: usize = 16;

/// An edge is attached through one fog at most, which is why no batch can be counted twice.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Attached {
        peer: PeerId,
        slot: Slot,
        process: u64,
    },
    Away {
        since: Duration,
    },
}

pub struct Member {
    spool: u64,
    pub incarnation: u32,
    retired: Vec<u64>,
    /// What the global part has been given.
    pub applied: Progress,
    /// The highest seq that the cloud has heard of. No lane is past it.
    pub highest: u64,
    /// Whether that batch was the end of the edge's input.
    pub ended: bool,
    pub forgotten: bool,
    /// Every lane's progress through this seq is in a saved checkpoint.
    pub durable: u64,
    /// It may be waiting to hear that of this one.
    pub awaited_seq: u64,
    pub presence: Presence,
    /// The one that it is or was last attached through.
    pub fog: Option<String>,
    pub said_goodbye: bool,
    /// As the edge last told them. They are not checkpointed: it tells them whenever it attaches.
    pub totals: RowTotals,
    /// By lane, the last watermark heard that was a time.
    pub reached: Vec<Option<i64>>,
    /// By table, the watermark of its last step, and the one that the step's newest row would give.
    pub newest: BTreeMap<TableKey, (Option<i64>, i64)>,
}

impl Member {
    /// The seq through which every lane has the edge's batches.
    pub fn complete(&self) -> u64 {
        self.applied
            .0
            .iter()
            .map(|position| position.seq)
            .min()
            .unwrap_or(self.highest)
    }

    /// How far it has come on all of these lanes. A partial reports only when it enters a pane, and
    /// has nothing due before that pane's end, so until then it holds back no other lane.
    pub fn watermark(&self, job: &Job, lanes: impl Iterator<Item = usize>) -> i64 {
        let (mut lowest, mut furthest) = (i64::MAX, None);
        for lane in lanes {
            let watermark = self.applied.0[lane].watermark;
            let rest = |pane: i64| pane - 1 - watermark.rem_euclid(pane);
            let rest = job.lanes()[lane]
                .pane
                .filter(|_| watermark > i64::MIN)
                .map_or(0, rest);
            lowest = lowest.min(watermark.saturating_add(rest));
            furthest = furthest.max((watermark < i64::MAX).then_some(watermark));
        }
        furthest.map_or(lowest, |furthest| lowest.min(furthest))
    }

    pub fn is_finished(&self) -> bool {
        self.ended && self.durable == self.highest
    }
}

pub struct EdgeRegistry {
    pub members: BTreeMap<String, Member>,
    pub expected: usize,
    pub max_wait: Option<Duration>,
    /// When the wait for edges that have never joined began: at the first that did.
    first_joined: Option<Duration>,
    lanes: usize,
}

impl EdgeRegistry {
    pub fn new(
        now: Duration,
        job: &Job,
        saved: Vec<SavedEdge>,
        expected: usize,
        max_wait: Option<Duration>,
    ) -> Self {
        let first_joined = (!saved.is_empty()).then_some(now);
        let members = saved
            .into_iter()
            .map(|edge| restore(now, job, edge))
            .collect();
        EdgeRegistry {
            members,
            expected,
            max_wait,
            first_joined,
            lanes: job.lanes().len(),
        }
    }

    /// After a change of job, nobody is waited for longer than they would have been without it.
    pub(crate) fn keep_waits_of(&mut self, old: &EdgeRegistry) {
        self.first_joined = old.first_joined;
        for (name, member) in &mut self.members {
            let Some(old) = old.members.get(name) else {
                continue;
            };
            (member.said_goodbye, member.forgotten) = (old.said_goodbye, old.forgotten);
            member.newest.clone_from(&old.newest);
            (member.totals, member.fog) = (old.totals.clone(), old.fog.clone());
            if let Presence::Away { .. } = old.presence {
                member.presence = old.presence;
            }
        }
    }

    pub fn save(&self, job: &Job) -> Vec<SavedEdge> {
        let save = |(name, member): (&String, &Member)| SavedEdge {
            name: name.clone(),
            spool: member.spool,
            incarnation: member.incarnation,
            retired: member.retired.clone(),
            highest: member.highest,
            ended: member.ended,
            forgotten: member.forgotten,
            lanes: job
                .lanes()
                .iter()
                .map(|lane| lane.id)
                .zip(member.applied.0.clone())
                .collect(),
        };
        self.members.iter().map(save).collect()
    }

    /// Whether this name belongs to another spool, whose edge went away less than `grace` ago.
    pub(crate) fn may_return(&self, now: Duration, hello: &EdgeHello, grace: Duration) -> bool {
        self.members.get(&hello.name).is_some_and(|member| {
            let is_new = member.spool != hello.spool && !member.retired.contains(&hello.spool);
            let just_left = matches!(member.presence, Presence::Away { since } if now.saturating_sub(since) < grace);
            is_new && just_left && !member.is_finished() && !member.forgotten
        })
    }

    /// Attaches an edge that is not attached. A new spool under a known name is a new incarnation.
    pub fn admit(
        &mut self,
        now: Duration,
        hello: &EdgeHello,
        presence: Presence,
    ) -> Result<&mut Member, Reason> {
        let fresh = |incarnation, retired| Member {
            spool: hello.spool,
            incarnation,
            retired,
            applied: Progress(vec![Position::START; self.lanes]),
            highest: 0,
            ended: false,
            forgotten: false,
            durable: 0,
            awaited_seq: 0,
            presence,
            fog: None,
            said_goodbye: false,
            totals: RowTotals::default(),
            reached: vec![None; self.lanes],
            newest: BTreeMap::new(),
        };
        if self.members.len() >= MAX_EDGES && !self.members.contains_key(&hello.name) {
            return Err(Reason::TooManyNames);
        }
        let member = self
            .members
            .entry(hello.name.clone())
            .or_insert_with(|| fresh(1, Vec::new()));
        if member.retired.contains(&hello.spool) {
            return Err(Reason::Retired);
        }
        if member.spool != hello.spool {
            warn!(
                edge = %hello.name,
                "edge {} has a new spool, which retires its old one",
                hello.name
            );
            let mut retired = vec![member.spool];
            retired.extend(member.retired.iter().take(MAX_RETIRED - 1));
            *member = fresh(member.incarnation.saturating_add(1), retired);
        }
        if member.highest >= hello.next_seq {
            return Err(Reason::StaleSpool);
        }
        (member.presence, member.forgotten) = (presence, false);
        member.totals = RowTotals::default();
        self.first_joined.get_or_insert(now);
        Ok(member)
    }

    pub fn state(&self, now: Duration, member: &Member) -> EdgeState {
        match member.presence {
            _ if member.is_finished() => EdgeState::Finished,
            _ if member.forgotten => EdgeState::Forgotten,
            Presence::Attached { .. } => EdgeState::Connected,
            Presence::Away { since } if self.is_overdue(now, since) => EdgeState::Overdue,
            Presence::Away { .. } => EdgeState::Disconnected,
        }
    }

    fn is_overdue(&self, now: Duration, since: Duration) -> bool {
        self.max_wait
            .is_some_and(|wait| now.saturating_sub(since) > wait)
    }

    /// The edges that windows wait for. One that is away is not idle: it may be spooling.
    pub fn awaited(&self, now: Duration) -> impl Iterator<Item = (&String, &Member)> {
        self.members.iter().filter(move |(_, member)| {
            matches!(
                self.state(now, member),
                EdgeState::Connected | EdgeState::Disconnected
            )
        })
    }

    /// Whether the wait for edges that have never joined is over.
    pub fn are_newcomers_overdue(&self, now: Duration) -> bool {
        (self.first_joined).is_some_and(|since| self.is_overdue(now, since))
    }

    pub(crate) fn all_finished(&self) -> bool {
        self.members.len() >= self.expected.max(1)
            && self
                .members
                .values()
                .all(|member| member.is_finished() || member.forgotten)
    }

    pub(crate) fn all_said_goodbye(&self) -> bool {
        self.members
            .values()
            .all(|member| member.said_goodbye || member.forgotten)
    }
}

/// A lane that the checkpoint lacks starts after all that the edge has sent.
fn restore(now: Duration, job: &Job, edge: SavedEdge) -> (String, Member) {
    let new = Position {
        seq: edge.highest,
        watermark: if edge.ended { i64::MAX } else { i64::MIN },
    };
    let position = |id| {
        edge.lanes
            .iter()
            .find(|(lane, _)| *lane == id)
            .map_or(new, |&(_, saved)| saved)
    };
    let mut member = Member {
        applied: Progress(job.lanes().iter().map(|lane| position(lane.id)).collect()),
        spool: edge.spool,
        incarnation: edge.incarnation,
        retired: edge.retired,
        highest: edge.highest,
        ended: edge.ended,
        forgotten: edge.forgotten,
        durable: 0,
        awaited_seq: 0,
        presence: Presence::Away { since: now },
        fog: None,
        said_goodbye: false,
        totals: RowTotals::default(),
        reached: vec![None; job.lanes().len()],
        newest: BTreeMap::new(),
    };
    member.durable = member.complete();
    (edge.name, member)
}
