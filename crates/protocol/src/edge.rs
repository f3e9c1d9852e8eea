//! The edge's side of the protocol: which spooled batch to send, and what may be trimmed.

use std::time::Duration;

use bytes::Bytes;
use tracing::{debug, info, warn};

use super::frame::Reason;
use super::link::{DialEffect, Dialing};
use super::message::{EdgeHello, EdgeToFog, FogToEdge, Hello, RowTotals};
use fogline_base::encoding;
use fogline_base::timer::{IdleTimer, TICK};

/// A holder of this name that is still there after so many link timeouts is alive.
const RIVAL_TIMEOUTS: u32 = 3;

/// The least time between two messages with the row totals.
const TOTALS_INTERVAL: Duration = Duration::from_secs(3);

pub struct EdgeConfig {
    pub name: String,
    /// How many fogs it may dial.
    pub fogs: usize,
    pub link_timeout: Duration,
    /// Random for each process.
    pub process: u64,
}

/// What the spool's owner must do.
#[derive(Debug, PartialEq)]
pub enum EdgeEvent {
    /// This is the cloud's job.
    Job(String),
    /// The cloud has checkpointed every batch through this seq.
    Trim(u64),
    /// The cloud's clock, in microseconds since 1970.
    Time(i64),
    /// Retrying cannot help.
    Refused(Reason),
}

/// How far this link has come through the spool.
struct Cursor {
    sent: u64,
    durable: u64,
    checkpoint_asked: u64,
    said_goodbye: bool,
    scraped: bool,
    /// `None` at first, since the cloud may have none, or those of an earlier process.
    totals_sent: Option<RowTotals>,
    next_totals: Duration,
}

pub struct Edge {
    config: EdgeConfig,
    spool: u64,
    dialing: Dialing,
    cursor: Option<Cursor>,
    rival_since: Option<Duration>,
    last_trouble: Option<Reason>,
    leaving_since: Option<Duration>,
    confirmed: bool,
    link_resets: u64,
    totals: RowTotals,
    events: Vec<EdgeEvent>,
    idle: IdleTimer,
}

impl Edge {
    pub fn new(config: EdgeConfig, spool: u64) -> Self {
        Edge {
            dialing: Dialing::new(config.fogs, config.link_timeout, config.process),
            idle: IdleTimer::new(config.link_timeout),
            config,
            spool,
            cursor: None,
            rival_since: None,
            last_trouble: None,
            leaving_since: None,
            confirmed: false,
            link_resets: 0,
            totals: RowTotals::default(),
            events: Vec::new(),
        }
    }

    pub fn handle_timeout(&mut self, now: Duration, next_seq: u64) {
        self.idle.note_timeout(now);
        let EdgeConfig { name, process, .. } = &self.config;
        let (process, spool) = (*process, self.spool);
        let hello = || {
            Hello::Edge(EdgeHello {
                name: name.clone(),
                process,
                spool,
                next_seq,
            })
        };
        if let Err(reason) = self.dialing.keep_up(now, hello) {
            self.handle_close(now, reason);
        }
        if self.totals_due().is_some_and(|due| due <= now) {
            self.send_totals(now);
        }
    }

    /// They are sent by a later [`handle_timeout`](Self::handle_timeout), if they have changed.
    pub fn set_totals(&mut self, totals: RowTotals) {
        self.totals = totals;
    }

    /// `None` if the cloud has the totals, or there is no link to send them on.
    fn totals_due(&self) -> Option<Duration> {
        let cursor = self.cursor.as_ref()?;
        (cursor.totals_sent != Some(self.totals)).then_some(cursor.next_totals)
    }

    fn send_totals(&mut self, now: Duration) {
        if let (Some(cursor), Some(link)) = (&mut self.cursor, self.dialing.link_mut())
            && cursor.totals_sent.replace(self.totals) != Some(self.totals)
        {
            cursor.next_totals = now + TOTALS_INTERVAL;
            link.send(&EdgeToFog::Totals(self.totals));
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_timeout(&self, now: Duration) -> Duration {
        if self.is_attached() && self.leaving_since.is_none() {
            let due = self.totals_due().unwrap_or(Duration::MAX);
            self.idle.deadline(now, due)
        } else {
            now + TICK
        }
    }

    pub fn handle_frame(&mut self, now: Duration, frame: &[u8]) {
        self.idle.note_event(now);
        let message = self
            .dialing
            .receive(now, frame)
            .and_then(|message| Ok(message.map(|bytes| encoding::decode(&bytes)).transpose()?));
        match message {
            Ok(Some(message)) => self.handle(message),
            Ok(None) => {}
            Err(reason) => self.handle_close(now, reason),
        }
    }

    fn handle(&mut self, message: FogToEdge) {
        match message {
            FogToEdge::Start {
                sql,
                after,
                durable,
            } => {
                info!("attached to the cloud");
                self.cursor = Some(Cursor {
                    sent: after,
                    durable,
                    checkpoint_asked: 0,
                    said_goodbye: false,
                    scraped: false,
                    totals_sent: Some(RowTotals::default()),
                    next_totals: Duration::ZERO,
                });
                (self.rival_since, self.last_trouble) = (None, None);
                self.events
                    .extend([EdgeEvent::Job(sql), EdgeEvent::Trim(durable)]);
            }
            FogToEdge::Durable(seq) => {
                if let Some(cursor) = &mut self.cursor {
                    cursor.durable = seq.min(cursor.sent);
                    self.events.push(EdgeEvent::Trim(cursor.durable));
                }
            }
            FogToEdge::Time(micros) => self.events.push(EdgeEvent::Time(micros)),
            FogToEdge::Farewell => self.confirmed = true,
            FogToEdge::Scrape => {
                if let Some(cursor) = &mut self.cursor {
                    cursor.scraped = true;
                }
            }
        }
    }

    /// Ends the link, if there is one. Another is opened shortly.
    pub fn handle_close(&mut self, now: Duration, reason: Reason) {
        if self.dialing.link().is_none() {
            return;
        }
        self.dialing.close(now, &reason);
        let was_attached = self.cursor.take().is_some();
        self.link_resets += u64::from(was_attached);
        let rival_since = self.rival_since.take();
        let hopeless = match reason {
            Reason::Retired | Reason::StaleSpool | Reason::WrongName | Reason::BadName => true,
            Reason::NameInUse => {
                let since = *self.rival_since.insert(rival_since.unwrap_or(now));
                now.saturating_sub(since) > self.config.link_timeout * RIVAL_TIMEOUTS
            }
            Reason::NameInDoubt if rival_since.is_some() => return self.rival_since = rival_since,
            _ => false,
        };
        if hopeless {
            self.events.push(EdgeEvent::Refused(reason));
        } else if self.leaving_since.is_some() || self.last_trouble.as_ref() == Some(&reason) {
            debug!("no link to a fog: {reason}");
        } else if reason == Reason::Reset {
            info!("the link to the fog starts again");
            self.last_trouble = Some(reason);
        } else {
            warn!("no link to a fog, so rows wait in the spool: {reason}");
            self.last_trouble = Some(reason);
        }
    }

    /// The seq after which the next batch is wanted, if there is credit for one.
    pub fn wants_batch_after(&self) -> Option<u64> {
        self.dialing.link().filter(|link| link.has_credit())?;
        self.cursor.as_ref().map(|cursor| cursor.sent)
    }

    /// Sends a batch that the spool has synced.
    pub fn send_batch(&mut self, seq: u64, record: Bytes) {
        if let (Some(cursor), Some(link)) = (&mut self.cursor, self.dialing.link_mut()) {
            cursor.sent = seq;
            link.send(&EdgeToFog::Batch { seq, record });
        }
    }

    /// Whether the cloud has checkpointed every batch that was sent.
    pub fn is_checkpointed(&self) -> bool {
        self.cursor
            .as_ref()
            .is_some_and(|cursor| cursor.durable >= cursor.sent)
    }

    /// Asks for what has been sent to be checkpointed, unless an earlier request is still open.
    /// Otherwise a long window could hold back the trimming that a full spool waits for.
    pub fn ask_for_checkpoint(&mut self) {
        if let (Some(cursor), Some(link)) = (&mut self.cursor, self.dialing.link_mut())
            && cursor.checkpoint_asked <= cursor.durable
        {
            cursor.checkpoint_asked = cursor.sent;
            link.send(&EdgeToFog::Checkpoint);
        }
    }

    /// To be called once all input is checkpointed, and until it says that the edge may exit.
    pub fn say_goodbye(&mut self, now: Duration) -> bool {
        self.send_totals(now);
        if let (Some(cursor), Some(link)) = (&mut self.cursor, self.dialing.link_mut())
            && !std::mem::replace(&mut cursor.said_goodbye, true)
        {
            link.send(&EdgeToFog::Goodbye);
        }
        let since = *self.leaving_since.get_or_insert(now);
        self.confirmed || now.saturating_sub(since) > self.config.link_timeout
    }

    /// Whether the cloud waits for [`send_status`](Self::send_status).
    pub fn is_scraped(&self) -> bool {
        let is_clear = self.dialing.link().is_some_and(|link| !link.has_urgent());
        is_clear && self.cursor.as_ref().is_some_and(|cursor| cursor.scraped)
    }

    pub fn send_status(&mut self, status: Bytes) {
        if let (Some(cursor), Some(link)) = (&mut self.cursor, self.dialing.link_mut()) {
            cursor.scraped = false;
            link.send_urgent(&EdgeToFog::Status(status));
        }
    }

    /// Tells the fog that this process is stopping.
    pub fn leave(&mut self, now: Duration) {
        self.dialing.close(now, &Reason::Leaving);
        self.cursor = None;
    }

    pub fn is_attached(&self) -> bool {
        self.cursor.is_some()
    }

    pub fn link_resets(&self) -> u64 {
        self.link_resets
    }

    pub fn poll_events(&mut self) -> Vec<EdgeEvent> {
        std::mem::take(&mut self.events)
    }

    pub fn poll_effects(&mut self, now: Duration) -> Vec<DialEffect> {
        self.dialing.take_effects(now)
    }
}
