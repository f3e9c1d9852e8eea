//! What a fog does for the cloud.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::{debug, info, warn};

use super::Fog;
use super::edges::Stage;
use super::pipeline::Pipeline;
use super::reports::Reports;
use crate::frame::{Reason, Stream};
use crate::link::Link;
use crate::loaded_job::LoadedJob;
use crate::message::{CloudToFog, FogToCloud, FogToEdge, RowTotals, Slot};
use crate::progress::Progress;
use crate::shipped_job::ShippedJob;
use fogline_base::encoding;
use fogline_plan::graph::OpSet;
use fogline_scheduler::Arrivals;
use fogline_topics::message::TopicFrame;

/// For so many link timeouts a fog refuses an earlier term. Not for ever, because terms start again
/// with a new data directory.
const TERM_TIMEOUTS: u32 = 10;

/// The state that lasts as long as one job on one link to the cloud.
pub struct Uplink {
    /// On this link so far.
    pub welcomes: u32,
    pub pipeline: Pipeline,
    pub reports: Reports,
    /// Since the last report.
    pub arrivals: Arrivals,
    /// Since the last timeout.
    pub has_new_rows: bool,
    /// The edges' totals that the cloud lacks, and when they are to leave even without a ride.
    pub totals: BTreeMap<Slot, RowTotals>,
    pub totals_due: Option<Duration>,
    /// It doubles each time, since a device that is wrong once is wrong all day.
    pub totals_wait: Duration,
}

impl Fog {
    pub fn handle_cloud_frame(&mut self, now: Duration, frame: &[u8]) {
        self.idle.note_event(now);
        if let Err(reason) = self.receive_from_cloud(now, frame) {
            self.handle_cloud_close(now, reason);
        }
    }

    fn receive_from_cloud(&mut self, now: Duration, frame: &[u8]) -> Result<(), Reason> {
        self.dialing.receive(now, frame)?;
        if let Some(time) = self.dialing.link_mut().and_then(Link::take_time) {
            self.listening.set_time(now, time);
            self.count_quota(now);
            (self.quota.iter_mut()).for_each(|quota| quota.set_time(time));
        }
        while let Some((stream, bytes)) = self.dialing.next_message() {
            match stream {
                Stream::Rows => self.handle_cloud(now, encoding::decode(&bytes)?)?,
                _ if self.uplink.is_none() && stream != Stream::Scrapes => {
                    return Err(Reason::violation("the cloud spoke before its welcome"));
                }
                Stream::Scrapes => self.hear_scrape(now, encoding::decode(&bytes)?),
                Stream::Topics => self.broker.hear(now, TopicFrame::Control(bytes)),
                Stream::Relay => self.broker.hear(now, TopicFrame::Relayed(bytes)),
                Stream::Control => return Err(Reason::violation("a report from the cloud")),
            }
        }
        Ok(())
    }

    /// Something listens at the cloud's endpoint, but `count` handshakes with it have failed.
    pub fn handle_failed_handshakes(&mut self, now: Duration, count: u32) {
        self.dialing.bill_handshakes(count);
        self.handle_cloud_close(now, Reason::Handshake);
    }

    /// Drops all soft state. The edges attach again and replay what the cloud lacks.
    pub fn handle_cloud_close(&mut self, now: Duration, reason: Reason) {
        if self.dialing.link().is_none() {
            return;
        }
        self.dialing.close(now, &reason);
        if self.uplink.take().is_some() {
            self.counters.link_resets += 1;
            self.term.1 = now;
        }
        self.scrapes = Default::default();
        self.broker.close();
        self.close_edges_where(now, &Reason::Reset, |edge| edge.slot().is_some());
        if self.last_trouble.as_ref() == Some(&reason) {
            debug!("no link to the cloud: {reason}");
        } else if reason == Reason::Reset {
            info!("the link to the cloud starts again");
        } else {
            warn!("no link to the cloud: {reason}");
            self.last_trouble = Some(reason);
        }
    }

    fn handle_cloud(&mut self, now: Duration, message: CloudToFog) -> Result<(), Reason> {
        if let CloudToFog::Welcome {
            job,
            fingerprint,
            cut,
        } = message
        {
            return self.welcome(now, job, fingerprint, cut);
        }
        let Some(uplink) = &mut self.uplink else {
            return match message {
                CloudToFog::Term(term) => self.hear_term(now, term),
                _ => Err(Reason::violation("the cloud spoke before its welcome")),
            };
        };
        match message {
            CloudToFog::Welcome { .. } | CloudToFog::Term(_) => {
                return Err(Reason::violation("a term after the welcome"));
            }
            CloudToFog::Attached {
                slot,
                lanes,
                after,
                durable,
            } => {
                if lanes.len() != uplink.pipeline.job().lanes().len() {
                    return Err(Reason::violation("progress for other lanes than the job's"));
                }
                // The edge may have left while the cloud was answering.
                let asked = self
                    .edges
                    .iter_mut()
                    .find(|(_, edge)| edge.stage == Stage::Attaching(slot));
                let Some((&peer, edge)) = asked else {
                    return Ok(());
                };
                edge.stage = Stage::Attached {
                    slot,
                    last_seq: after,
                };
                uplink.pipeline.attach(slot, Progress(lanes));
                let (mut job, part) = (self.job.text.clone(), uplink.pipeline.job().edge_part());
                (job.lookups).retain(|(name, _)| part.is_some_and(|part| part.looks_up(name)));
                self.listening.send(
                    peer,
                    &FogToEdge::Start {
                        job,
                        after,
                        durable,
                    },
                );
            }
            CloudToFog::Evict { slot, reason } => {
                self.close_edges_where(now, &reason, |edge| edge.slot() == Some(slot));
            }
            CloudToFog::Durable { slot, seq } => self.forward(slot, &FogToEdge::Durable(seq)),
            CloudToFog::Farewell(slot) => self.forward(slot, &FogToEdge::Farewell),
            CloudToFog::Sample(slot, request) => self.forward(slot, &FogToEdge::Sample(request)),
            CloudToFog::Cut(cut) => self.move_to(cut)?,
            CloudToFog::Pace {
                period_micros,
                limit,
            } => {
                uplink.reports.period = Duration::from_micros(period_micros);
                if let Some(link) = self.dialing.link_mut() {
                    // The new pace earns nothing for the time before it.
                    link.advance(now);
                    link.set_pace(limit);
                }
            }
            CloudToFog::Closed(watermarks) => {
                if watermarks.len() != uplink.pipeline.job().lanes().len() {
                    return Err(Reason::violation(
                        "watermarks for other lanes than the job's",
                    ));
                }
                uplink.pipeline.note_closed(&watermarks);
            }
            CloudToFog::Probe(slot) => {
                if self.edges.values().any(|edge| edge.slot() == Some(slot)) {
                    uplink.pipeline.send(FogToCloud::Present(slot));
                }
            }
        }
        Ok(())
    }

    fn move_to(&mut self, cut: OpSet) -> Result<(), Reason> {
        let Some(Uplink { pipeline, .. }) = &mut self.uplink else {
            return Ok(());
        };
        if !pipeline.job().replicable().is_cut(&cut) {
            return Err(Reason::violation("a cut that the job does not have"));
        }
        info!("now running {} operators", cut.len());
        pipeline.set_cut(cut, &mut self.counters);
        Ok(())
    }

    fn hear_term(&mut self, now: Duration, term: u64) -> Result<(), Reason> {
        let (latest, heard) = self.term;
        if term < latest && now.saturating_sub(heard) < self.config.link_timeout * TERM_TIMEOUTS {
            return Err(Reason::Deposed);
        }
        self.term = (term, now);
        Ok(())
    }

    /// Starts the stream of rows, or starts it again for another job. The other streams go on.
    fn welcome(
        &mut self,
        now: Duration,
        job: ShippedJob,
        fingerprint: u64,
        cut: OpSet,
    ) -> Result<(), Reason> {
        let unusable =
            |why: String| Reason::Violation(format!("the fog cannot run the job: {why}"));
        let job = self.job.complete(job);
        self.job = job.ok_or_else(|| unusable("a part of it is missing".into()))?;
        let loaded = LoadedJob::from_text(&self.job.text).map_err(unusable)?;
        if loaded.job.fingerprint() != fingerprint {
            return Err(unusable(
                "it plans it differently; run one release on every node".into(),
            ));
        }
        let pipeline = Pipeline::new(now, &loaded, self.config.stopwatch, self.config.cores);
        let mut pipeline = pipeline.map_err(|error| unusable(error.to_string()))?;
        let old = self.uplink.take();
        let welcomes = old.as_ref().map_or(0, |old| old.welcomes).wrapping_add(1);
        pipeline.send(FogToCloud::Ready(welcomes));
        self.close_edges_where(now, &Reason::Reset, |edge| edge.slot().is_some());
        let mut reports = Reports::new(now, self.counters);
        reports.period = old
            .as_ref()
            .map_or(reports.period, |old| old.reports.period);
        self.uplink = Some(Uplink {
            welcomes,
            pipeline,
            reports,
            arrivals: Arrivals::default(),
            has_new_rows: false,
            totals: BTreeMap::new(),
            totals_due: None,
            totals_wait: self.config.link_timeout / 50,
        });
        if let Some(link) = self.dialing.link_mut() {
            link.clear(Stream::Rows);
            self.broker.open(link.id());
        }
        self.meters.follow(&loaded.job);
        match old {
            Some(_) => info!("the job has changed"),
            None if self.count_quota(now) == Some(0) => return Ok(()),
            None => info!("connected to the cloud"),
        }
        self.last_trouble = None;
        if !cut.is_empty() {
            self.move_to(cut)?;
        }
        self.attach_waiting_edges();
        Ok(())
    }

    fn forward(&mut self, slot: Slot, message: &FogToEdge) {
        if let Some(peer) = self.attached_peer(slot) {
            self.listening.send(peer, message);
        }
    }
}
