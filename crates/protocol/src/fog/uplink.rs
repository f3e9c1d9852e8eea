//! What a fog does for the cloud.

use std::time::Duration;

use tracing::{debug, info, warn};

use super::Fog;
use super::edges::Stage;
use super::pipeline::Pipeline;
use super::scrapes::Scrapes;
use crate::frame::Reason;
use crate::loaded_job::LoadedJob;
use crate::message::{CloudToFog, FogToCloud, FogToEdge, JobText, Slot};
use crate::progress::Progress;
use crate::status::FogCounters;
use fogline_base::encoding;
use fogline_scheduler::{Capacity, FogSample};

/// For so many link timeouts a fog refuses an earlier term. Not for ever, because terms start again
/// with a new data directory.
const TERM_TIMEOUTS: u32 = 10;

/// The state that lasts as long as one link to the cloud.
pub struct Uplink {
    pub pipeline: Pipeline,
    pub next_slot: Slot,
    pub replayed_bytes: u64,
    pub scrapes: Scrapes,
    period: Duration,
    next_report: Duration,
    /// The counters at the last report.
    reported: FogCounters,
    /// The cloud's time, and when it was heard.
    clock: Option<(i64, Duration)>,
}

impl Fog {
    pub fn handle_cloud_frame(&mut self, now: Duration, frame: &[u8]) {
        self.idle.note_event(now);
        let outcome = self
            .dialing
            .receive(now, frame)
            .and_then(|message| match message {
                Some(bytes) => self.handle_cloud(now, encoding::decode(&bytes)?),
                None => Ok(()),
            });
        if let Err(reason) = outcome {
            self.handle_cloud_close(now, reason);
        }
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
        let Some(uplink) = &mut self.uplink else {
            return match message {
                CloudToFog::Welcome { job, fingerprint } => self.welcome(now, &job, fingerprint),
                CloudToFog::Term(term) => self.hear_term(now, term),
                _ => Err(Reason::violation("the cloud spoke before its welcome")),
            };
        };
        match message {
            CloudToFog::Welcome { .. } | CloudToFog::Term(_) => {
                return Err(Reason::violation("a second welcome"));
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
                if let Some((time, heard)) = uplink.clock {
                    let since = now.saturating_sub(heard).as_micros() as i64;
                    self.listening
                        .send(peer, &FogToEdge::Time(time.saturating_add(since)));
                }
                let sql = uplink.pipeline.job().sql().to_owned();
                self.listening.send(
                    peer,
                    &FogToEdge::Start {
                        sql,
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
            CloudToFog::Cut(cut) => {
                if !uplink.pipeline.job().replicable().is_cut(&cut) {
                    return Err(Reason::violation("a cut that the job does not have"));
                }
                info!("now running {} operators", cut.len());
                uplink.pipeline.set_cut(cut, &mut self.counters);
            }
            CloudToFog::Pace {
                period_micros,
                limit,
            } => {
                uplink.period = Duration::from_micros(period_micros);
                self.limit = limit;
                if let Some(link) = self.dialing.link_mut() {
                    link.set_pace(limit, self.config.framing);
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
            CloudToFog::Scrape(slot) => self.hear_scrape(slot),
            CloudToFog::Time(time) => {
                uplink.clock = Some((time, now));
                for &peer in self.edges.keys() {
                    self.listening.send(peer, &FogToEdge::Time(time));
                }
            }
        }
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

    fn welcome(&mut self, now: Duration, text: &JobText, fingerprint: u64) -> Result<(), Reason> {
        let unusable =
            |why: String| Reason::Violation(format!("the fog cannot run the job: {why}"));
        let loaded = LoadedJob::from_text(text).map_err(unusable)?;
        if loaded.job.fingerprint() != fingerprint {
            return Err(unusable(
                "it plans it differently; run one release on every node".into(),
            ));
        }
        let pipeline = Pipeline::new(now, &loaded, self.config.stopwatch, self.config.cores);
        self.uplink = Some(Uplink {
            pipeline: pipeline.map_err(|error| unusable(error.to_string()))?,
            next_slot: 0,
            replayed_bytes: 0,
            scrapes: Scrapes::default(),
            period: Duration::from_secs(1),
            next_report: now,
            reported: self.counters,
            clock: None,
        });
        self.meters.follow(&loaded.job);
        self.last_trouble = None;
        info!("connected to the cloud");
        self.attach_waiting_edges();
        Ok(())
    }

    fn forward(&mut self, slot: Slot, message: &FogToEdge) {
        if let Some(peer) = self.attached_peer(slot) {
            self.listening.send(peer, message);
        }
    }

    /// `None` without an uplink.
    pub fn next_report(&self) -> Option<Duration> {
        self.uplink.as_ref().map(|uplink| uplink.next_report)
    }

    /// A report overtakes queued data, since a backlog is when the scheduler needs it most.
    pub(super) fn report(&mut self, now: Duration, capacity: impl FnOnce() -> Capacity) {
        let (Some(uplink), Some(link)) = (&mut self.uplink, self.dialing.link_mut()) else {
            return;
        };
        if now < uplink.next_report || link.has_urgent() {
            return;
        }
        uplink.next_report = uplink
            .next_report
            .saturating_add(uplink.period)
            .max(now + uplink.period / 2);
        let capacity = capacity();
        let sample = FogSample {
            half: uplink.pipeline.take_sample(now, capacity.memory_bytes),
            capacity,
            backlog_bytes: link.backlog_bytes(),
            replayed_bytes: std::mem::take(&mut uplink.replayed_bytes),
        };
        self.meters.add_samples([&sample.half], capacity.speed);
        let before = std::mem::replace(&mut uplink.reported, self.counters);
        link.send_urgent(&FogToCloud::Report {
            sample,
            unusable_batches: self.counters.unusable_batches - before.unusable_batches,
            expression_failures: self.counters.expression_failures - before.expression_failures,
        });
    }
}
