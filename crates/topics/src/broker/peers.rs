//! The other brokers: a channel to each, the way to reach it, and what its subscribers want.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;

use super::{CONGESTED_BYTES, Effect, PATIENCE, QUEUE_BYTES};
use crate::Client;
use crate::channel::{Body, Channel, Packet};
use crate::message::{Member, PeerMessage, Session};
use crate::prefixes::Prefixes;
use fogline_base::encoding::DecodeError;

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A direct connection that has been silent for this long gives way to the relay.
const DIRECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_PREFIXES: usize = 1_000_000;
const MAX_DEPARTED: usize = 100_000;

/// The connection that a packet takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Cloud,
    Dialed(Session),
    Accepted(u64),
}

struct Peer {
    member: Member,
    channel: Channel,
    /// The direct connection in use, and when it was last heard from.
    direct: Option<(Path, Duration)>,
    probed: Option<Duration>,
    /// For blocks that it is not known to have, their ends in the channel and their messages.
    unconfirmed: VecDeque<(u64, u64)>,
    /// Whether the channel has been given a message since the last probe.
    has_heard: bool,
    /// How much it has acknowledged, and when it last took more or had all.
    progress: Option<(u64, Duration)>,
    has_stalled: bool,
}

#[derive(Default)]
pub(super) struct Peers {
    peers: BTreeMap<Session, Peer>,
    pub interest: Prefixes<Session>,
    /// The peers that have left the table, each with the incarnation that it gets if it returns.
    departed: BTreeMap<Session, u32>,
    /// The peer that last had a frame relayed.
    turn: Session,
}

impl Peers {
    /// Newcomers are told the prefixes that are subscribed to here.
    pub fn update(&mut self, members: BTreeMap<Session, Member>, prefixes: &[Bytes]) -> Effect {
        if self.departed.len() > MAX_DEPARTED {
            self.departed.clear();
        }
        for (session, peer) in self
            .peers
            .extract_if(.., |session, _| !members.contains_key(session))
        {
            self.interest.remove_holder(session);
            (self.departed).insert(session, peer.channel.incarnation().saturating_add(1));
        }
        for (session, member) in members {
            self.peers.entry(session).or_insert_with(|| {
                let channel =
                    open_channel(self.departed.remove(&session).unwrap_or(0), prefixes.iter());
                Peer {
                    member,
                    channel,
                    direct: None,
                    probed: None,
                    unconfirmed: VecDeque::new(),
                    has_heard: false,
                    progress: None,
                    has_stalled: false,
                }
            });
        }
        let peers = self.peers.iter();
        Effect::Dial(
            peers
                .filter_map(|(&session, peer)| Some((session, peer.member.advertise.clone()?)))
                .collect(),
        )
    }

    /// `clients` are those of this broker.
    pub fn receive(
        &mut self,
        now: Duration,
        path: Path,
        key_name: Option<&str>,
        packet: Packet,
        clients: &Prefixes<Client>,
    ) {
        let Some(peer) = self.peers.get_mut(&packet.from) else {
            return;
        };
        if key_name.is_some_and(|name| name != peer.member.name) {
            return;
        }
        // Two brokers that dial each other keep to one connection, or packets would overtake.
        if path != Path::Cloud
            && peer
                .direct
                .is_none_or(|(used, _)| used == path || matches!(path, Path::Dialed(_)))
        {
            peer.direct = Some((path, now));
        } else if let (Path::Accepted(_), Some((_, heard))) = (path, &mut peer.direct) {
            *heard = now;
        }
        if peer.channel.is_outdated_by(&packet) {
            self.interest.remove_holder(packet.from);
            peer.unconfirmed.clear();
            peer.channel = open_channel(peer.channel.incarnation(), clients.prefixes());
        }
        peer.channel.receive(now, packet);
        peer.watch_progress(now);
        let is_confirmed = |(mark, _): &mut (u64, u64)| peer.channel.has_reached(*mark);
        while peer.unconfirmed.pop_front_if(is_confirmed).is_some() {}
    }

    /// The next message from a peer, with its moments on our clock. Subscriptions end here.
    pub fn next_message(&mut self, from: Session) -> Option<Result<PeerMessage, DecodeError>> {
        let peer = self.peers.get_mut(&from)?;
        loop {
            let mut message = match peer.channel.next_message()? {
                Ok(message) => message,
                refusal => return Some(refusal),
            };
            peer.has_heard = true;
            let translate = |born: &mut _| *born = peer.channel.skew.ours(*born);
            match &mut message {
                PeerMessage::Subscribe(prefix) => {
                    if self.interest.prefixes().len() < MAX_PREFIXES {
                        self.interest.insert(prefix.clone(), from);
                    }
                    continue;
                }
                PeerMessage::Cancel(prefix) => {
                    self.interest.remove(prefix, from);
                    continue;
                }
                PeerMessage::Credit { .. } => {}
                PeerMessage::Publish(publish) => translate(&mut publish.born),
                PeerMessage::Deliver { born, .. } => translate(born),
                PeerMessage::Handoff(handoff) => handoff
                    .queue
                    .iter_mut()
                    .for_each(|(born, _)| translate(born)),
            }
            return Some(Ok(message));
        }
    }

    pub(crate) fn path_gone(&mut self, path: Path) {
        for peer in self.peers.values_mut() {
            peer.direct.take_if(|(used, _)| *used == path);
        }
    }

    pub fn send(&mut self, to: Session, message: &PeerMessage) {
        if let Some(peer) = self.peers.get_mut(&to) {
            peer.channel.send(message);
            let count = match message {
                PeerMessage::Publish(publish) => publish.block.count(),
                PeerMessage::Deliver { delivery, .. } => delivery.block.count(),
                _ => return,
            };
            peer.unconfirmed.push_back((peer.channel.mark(), count));
        }
    }

    pub(crate) fn broadcast(&mut self, message: &PeerMessage) {
        self.peers
            .values_mut()
            .for_each(|peer| peer.channel.send(message));
    }

    fn backlog(&self, to: Session) -> usize {
        self.peers.get(&to).map_or(0, |peer| peer.channel.backlog())
    }

    pub fn len(&self) -> usize {
        self.peers.len()
    }

    pub fn total_backlog(&self) -> usize {
        self.peers.values().map(|peer| peer.channel.backlog()).sum()
    }

    /// Whether those who send to it should wait. `total` is the limit for all peers.
    pub fn is_full(&self, to: Session, total: usize) -> bool {
        self.exceeds(to, CONGESTED_BYTES, total)
    }

    pub fn is_overfull(&self, to: Session, total: usize) -> bool {
        self.exceeds(to, QUEUE_BYTES, total)
    }

    fn exceeds(&self, to: Session, each: usize, total: usize) -> bool {
        let own = self.backlog(to);
        own > each || own > total / self.len().max(1) && self.total_backlog() > total
    }

    /// It has taken nothing for so long that nobody waits for it.
    pub fn has_stalled(&self, to: Session) -> bool {
        self.peers.get(&to).is_some_and(|peer| peer.has_stalled)
    }

    pub fn relayed_backlog(&self) -> usize {
        let relayed = self.peers.values().filter(|peer| peer.direct.is_none());
        relayed.map(|peer| peer.channel.backlog()).sum()
    }

    /// The messages that no peer is known to have.
    pub fn unconfirmed(&self) -> u64 {
        let blocks = self.peers.values().flat_map(|peer| &peer.unconfirmed);
        blocks.map(|(_, count)| count).sum()
    }

    pub(crate) fn are_drained(&self) -> bool {
        self.peers.values().all(|peer| peer.channel.backlog() == 0)
    }

    /// Marks after everything sent so far.
    pub fn marks(&self) -> BTreeMap<Session, u64> {
        self.peers
            .iter()
            .map(|(&session, peer)| (session, peer.channel.mark()))
            .collect()
    }

    pub(crate) fn have_reached(&self, marks: &BTreeMap<Session, u64>) -> bool {
        marks.iter().all(|(session, &mark)| {
            self.peers
                .get(session)
                .is_none_or(|peer| peer.channel.has_reached(mark))
        })
    }

    pub fn direct_delays(&self) -> Vec<(Session, Duration)> {
        let direct = self.peers.iter().filter(|(_, peer)| peer.direct.is_some());
        direct
            .map(|(&session, peer)| (session, peer.channel.skew.delay()))
            .collect()
    }

    /// Finds direct connections, and times the round trip to peers whose moments we translate.
    pub fn probe(&mut self, now: Duration, me: Session) -> Vec<(Path, Bytes)> {
        let mut frames = Vec::new();
        for (&to, peer) in &mut self.peers {
            peer.watch_progress(now);
            peer.direct
                .take_if(|(_, heard)| now - *heard > DIRECT_TIMEOUT);
            if peer
                .probed
                .is_some_and(|probed| now - probed < PROBE_INTERVAL)
            {
                continue;
            }
            let has_heard = std::mem::take(&mut peer.has_heard);
            let dialed = peer.member.advertise.is_some().then_some(Path::Dialed(to));
            let in_use = has_heard
                .then(|| peer.path())
                .filter(|&path| Some(path) != dialed);
            for path in dialed.into_iter().chain(in_use) {
                peer.probed = Some(now);
                frames.push((path, peer.channel.frame(now, me, to, Body::Poll)));
            }
        }
        frames
    }

    /// Peers behind the relay take turns at its `room`, so that on a slow uplink none starves another.
    pub fn transmit(&mut self, now: Duration, me: Session, mut room: usize) -> Vec<(Path, Bytes)> {
        let (mut frames, mut relayed) = (Vec::new(), VecDeque::new());
        for (&to, peer) in &mut self.peers {
            match peer.direct {
                Some((path, _)) => {
                    let own = std::iter::from_fn(|| peer.channel.next_frame(now, me, to));
                    frames.extend(own.map(|frame| (path, frame)));
                }
                None => relayed.push_back((to, &mut peer.channel)),
            }
        }
        relayed.rotate_left(relayed.partition_point(|(to, _)| *to <= self.turn));
        while room > 0
            && let Some((to, channel)) = relayed.pop_front()
        {
            if let Some(frame) = channel.next_frame(now, me, to) {
                room = room.saturating_sub(frame.len());
                frames.push((Path::Cloud, frame));
                self.turn = to;
                relayed.push_back((to, channel));
            }
        }
        frames
    }
}

fn open_channel<'a>(incarnation: u32, prefixes: impl Iterator<Item = &'a Bytes>) -> Channel {
    let mut channel = Channel::new(incarnation);
    // It cancels nothing, but shows the peer that the channel is new.
    if incarnation > 0 {
        channel.send(&PeerMessage::Cancel(Bytes::new()));
    }
    prefixes.for_each(|prefix| channel.send(&PeerMessage::Subscribe(prefix.clone())));
    channel
}

impl Peer {
    fn watch_progress(&mut self, now: Duration) {
        let taken = self.channel.acknowledged();
        (self.progress).take_if(|(before, _)| *before != taken || self.channel.backlog() == 0);
        self.has_stalled = now - self.progress.get_or_insert((taken, now)).1 > PATIENCE;
    }

    fn path(&self) -> Path {
        self.direct.map_or(Path::Cloud, |(path, _)| path)
    }
}
