//! What a fog does for the edges that dial it.

use std::time::Duration;

use tracing::{debug, warn};

use super::Fog;
use crate::frame::Reason;
use crate::link::{Arrival, PeerId};
use crate::message::{EdgeHello, EdgeToFog, FogToCloud, Hello, Record, Slot};
use fogline_base::encoding;

/// An edge that has a link to this fog.
pub struct LinkedEdge {
    pub hello: EdgeHello,
    pub stage: Stage,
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
            Some(Arrival::Message(bytes)) => self.handle_edge(peer, &bytes),
            Some(Arrival::Closed(reason)) => Err(reason),
            Some(Arrival::Refused(reason)) => {
                warn!("turned a peer away: {reason}");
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
        self.edges.insert(
            peer,
            LinkedEdge {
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
            let slot = uplink.next_slot;
            uplink.next_slot += 1;
            uplink.pipeline.send(FogToCloud::Attach {
                slot,
                edge: edge.hello.clone(),
            });
            edge.stage = Stage::Attaching(slot);
        }
    }

    fn handle_edge(&mut self, peer: PeerId, bytes: &[u8]) -> Result<(), Reason> {
        let (
            Some(uplink),
            Some(LinkedEdge {
                hello,
                stage: Stage::Attached { slot, last_seq },
            }),
        ) = (&mut self.uplink, self.edges.get_mut(&peer))
        else {
            return Err(Reason::violation("an edge spoke before it was attached"));
        };
        match encoding::decode(bytes)? {
            EdgeToFog::Batch { seq, record } => {
                if seq <= std::mem::replace(last_seq, seq) {
                    return Err(Reason::violation("batches arrived out of order"));
                }
                let record: Record = encoding::decode(&record)?;
                let size = record.columns.len() as u64;
                self.counters.input_rows += u64::from(record.rows);
                self.counters.input_bytes += size;
                if seq < hello.next_seq {
                    uplink.replayed_bytes += size;
                }
                uplink.pipeline.push(*slot, seq, record, &mut self.counters);
            }
            EdgeToFog::Checkpoint => {
                uplink.pipeline.flush_all(&mut self.counters);
                uplink.pipeline.send(FogToCloud::Checkpoint);
            }
            EdgeToFog::Goodbye => {
                uplink.pipeline.settle(&mut self.counters);
                uplink.pipeline.send(FogToCloud::Goodbye(*slot));
            }
            EdgeToFog::Totals(totals) => uplink.pipeline.send(FogToCloud::Totals(*slot, totals)),
            EdgeToFog::Status(status) => {
                let slot = *slot;
                return self.pass_status_on(slot, status);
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
        if let (Some(uplink), Some(slot)) = (&mut self.uplink, edge.slot()) {
            uplink.pipeline.detach(slot, &mut self.counters);
            uplink.scrapes.forget(slot);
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
        self.close_edges_where(now, &Reason::NoUplink, overdue);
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
