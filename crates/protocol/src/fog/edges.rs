//! What a fog does for the edges that dial it.

use std::time::Duration;

use tracing::{debug, warn};

use super::Fog;
use crate::delta::Deltas;
use crate::frame::{Reason, Stream};
use crate::link::{Arrival, PeerId};
use crate::message::{EdgeHello, EdgeToFog, FogToCloud, Hello, Record, Slot, Spooled, Status};
use fogline_base::encoding;

/// How many may have a link to one fog at once.
pub const MAX_EDGES: usize = 512;

/// An edge that has a link to this fog.
pub struct LinkedEdge {
    pub hello: EdgeHello,
    pub stage: Stage,
    /// The last batch that its spool is known to have.
    spooled: u64,
    statuses: Deltas,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The fog has no uplink, or no job.
    Waiting {
        since: Duration,
    },
    Attaching(Slot),
    Attached {
        slot: Slot,
        last_seq: u64,
    },
}

impl LinkedEdge {
    /// Gives how many batches that makes since the last call. A process numbers its own in a row.
    fn note_spooled(&mut self, seq: u64) -> u64 {
        let more = seq.saturating_sub(self.spooled);
        self.spooled += more;
        more.min(1 << 20)
    }

    pub fn slot(&self) -> Option<Slot> {
        match self.stage {
            Stage::Waiting { .. } => None,
            Stage::Attaching(slot) | Stage::Attached { slot, .. } => Some(slot),
        }
    }
}

impl Fog {
    pub fn handle_edge_frame(
        &mut self,
        now: Duration,
        peer: PeerId,
        key_name: Option<&str>,
        frame: &[u8],
    ) {
        self.idle.note_event(now);
        let outcome = match self.listening.receive(now, peer, key_name, frame) {
            None => Ok(()),
            Some(Arrival::Opened(hello)) => self.admit(now, peer, hello),
            Some(Arrival::Data) => self.receive_from_edge(now, peer),
            Some(Arrival::Closed(reason)) => Err(reason),
            Some(Arrival::Refused) => {
                self.counters.refusals += 1;
                Ok(())
            }
        };
        if let Err(reason) = outcome {
            self.counters.refusals += u64::from(matches!(reason, Reason::Violation(_)));
            self.handle_edge_close(now, peer, reason);
        }
    }

    fn admit(&mut self, now: Duration, peer: PeerId, hello: Hello) -> Result<(), Reason> {
        self.release(peer);
        let Hello::Edge(hello) = hello else {
            return Err(Reason::violation(
                "a fog dialled a fog; --cloud must name the cloud",
            ));
        };
        if self.is_stopping {
            return Err(Reason::Leaving);
        }
        if self.edges.len() >= MAX_EDGES {
            let who = format!("edge {}", hello.name);
            self.listening.log_refusal(now, &who, &Reason::FogFull);
            self.counters.refusals += 1;
            return Err(Reason::FogFull);
        }
        self.edges.insert(
            peer,
            LinkedEdge {
                spooled: hello.next_seq.saturating_sub(1),
                statuses: Deltas::default(),
                hello,
                stage: Stage::Waiting { since: now },
            },
        );
        self.attach_waiting_edges();
        Ok(())
    }

    pub(super) fn attach_waiting_edges(&mut self) {
        // A cloud without tables would acknowledge spooled rows that nothing has read.
        let has_job = |uplink: &&mut super::Uplink| !uplink.pipeline.job().tables().is_empty();
        let Some(uplink) = self.uplink.as_mut().filter(has_job) else {
            return;
        };
        for edge in self.edges.values_mut().filter(|edge| edge.slot().is_none()) {
            let slot = self.next_slot;
            self.next_slot += 1;
            uplink.pipeline.send(FogToCloud::Attach {
                slot,
                edge: edge.hello.clone(),
            });
            edge.stage = Stage::Attaching(slot);
        }
    }

    fn receive_from_edge(&mut self, now: Duration, peer: PeerId) -> Result<(), Reason> {
        while let Some((stream, bytes)) = self.listening.next_message(peer) {
            self.handle_edge(now, peer, stream, &bytes)?;
        }
        Ok(())
    }

    fn handle_edge(
        &mut self,
        now: Duration,
        peer: PeerId,
        stream: Stream,
        bytes: &[u8],
    ) -> Result<(), Reason> {
        let (Some(uplink), Some(edge)) = (&mut self.uplink, self.edges.get_mut(&peer)) else {
            return Err(Reason::violation("an edge spoke before it was attached"));
        };
        let Stage::Attached { slot, last_seq } = edge.stage else {
            return Err(Reason::violation("an edge spoke before it was attached"));
        };
        let message = match stream {
            Stream::Rows => encoding::decode(bytes)?,
            Stream::Control => {
                let Spooled(seq) = encoding::decode(bytes)?;
                uplink.arrivals.spooled += edge.note_spooled(seq);
                return Ok(());
            }
            Stream::Scrapes => {
                let Status { delta, .. } = encoding::decode(bytes)?;
                let status = edge.statuses.decode(&delta)?;
                self.scrapes.take_status(Some(slot), status);
                return Ok(());
            }
            Stream::Topics | Stream::Relay => return Err(Reason::violation("topics from an edge")),
        };
        match message {
            EdgeToFog::Batch { seq, record } => {
                if seq <= last_seq {
                    return Err(Reason::violation("batches arrived out of order"));
                }
                edge.stage = Stage::Attached {
                    slot,
                    last_seq: seq,
                };
                let record: Record = encoding::decode(&record)?;
                self.counters.input_rows += u64::from(record.rows);
                self.counters.input_bytes += record.columns.len() as u64;
                uplink.arrivals.received += 1;
                uplink.arrivals.spooled += edge.note_spooled(seq);
                uplink.has_new_rows |= record.rows > 0;
                uplink.pipeline.push(slot, seq, record, &mut self.counters);
            }
            EdgeToFog::Checkpoint => {
                uplink.pipeline.flush_all(&mut self.counters);
                uplink.pipeline.send(FogToCloud::Checkpoint);
                uplink.reports.is_wanted = true;
            }
            EdgeToFog::Goodbye => {
                uplink.pipeline.settle(&mut self.counters);
                uplink.pipeline.send(FogToCloud::Goodbye(slot));
                uplink.reports.is_wanted = true;
            }
            EdgeToFog::Sample(sample) => uplink.pipeline.send(FogToCloud::Sample(slot, sample)),
            EdgeToFog::Totals(totals) => {
                uplink.totals.entry(slot).or_default().update(totals);
                (uplink.totals_due).get_or_insert(now + uplink.totals_wait);
            }
        }
        Ok(())
    }

    pub(super) fn attached_peer(&self, wanted: Slot) -> Option<PeerId> {
        let is_it = |edge: &LinkedEdge| matches!(edge.stage, Stage::Attached { slot, .. } if slot == wanted);
        let found = self.edges.iter().find(|(_, edge)| is_it(edge));
        found.map(|(&peer, _)| peer)
    }

    /// Ends one edge's link. The uplink goes on, so a flapping edge cannot starve its neighbours.
    pub fn handle_edge_close(&mut self, now: Duration, peer: PeerId, reason: Reason) {
        if let Some(name) = self.release(peer) {
            match reason {
                Reason::Silent | Reason::Hole | Reason::Violation(_) => {
                    warn!(edge = %name, "lost edge {name}: {reason}")
                }
                _ => debug!("edge {name} left: {reason}"),
            }
        }
        self.listening.close(now, peer, reason);
    }

    fn release(&mut self, peer: PeerId) -> Option<String> {
        let edge = self.edges.remove(&peer)?;
        if let Some(slot) = edge.slot() {
            self.scrapes.forget(slot);
            (self.uplink.iter_mut()).for_each(|up| up.pipeline.detach(slot, &mut self.counters));
        }
        Some(edge.hello.name)
    }

    /// An edge that has waited too long is sent away, so that it tries its next fog.
    pub(super) fn drop_stale_edges(&mut self, now: Duration) {
        for peer in self.listening.stalled(now) {
            self.handle_edge_close(now, peer, Reason::Silent);
        }
        let timeout = self.config.link_timeout;
        let overdue = |edge: &LinkedEdge| matches!(edge.stage, Stage::Waiting { since } if now.saturating_sub(since) > timeout);
        let reason = match self.count_quota(now) {
            Some(0) => Reason::OverQuota,
            _ => Reason::NoUplink,
        };
        self.close_edges_where(now, &reason, overdue);
    }

    pub(super) fn close_edges_where(
        &mut self,
        now: Duration,
        reason: &Reason,
        chosen: impl Fn(&LinkedEdge) -> bool,
    ) {
        let peers = self.edges.iter().filter(|(_, edge)| chosen(edge));
        for peer in peers.map(|(&peer, _)| peer).collect::<Vec<_>>() {
            self.handle_edge_close(now, peer, reason.clone());
        }
    }
}
