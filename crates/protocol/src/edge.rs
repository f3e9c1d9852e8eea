//! The edge's side of the protocol: which spooled batch to send, and what may be trimmed.

use std::time::Duration;

use bytes::Bytes;
use tracing::{debug, info, warn};

use super::delta::Deltas;
use super::frame::{Reason, Stream};
use super::link::{DialEffect, Dialing, Link, answer_delay};
use super::message::{
    EdgeHello, EdgeToFog, FogToEdge, Hello, JobText, RowTotals, Scrape, Spooled, Status,
};
use super::sample::{Sample, SampleRequest};
use fogline_base::encoding;
use fogline_base::timer::{IdleTimer, TICK};

/// A holder of this name that is still there after so many link timeouts is alive.
const RIVAL_TIMEOUTS: u32 = 3;

/// The least time between two messages with the row totals.
const TOTALS_INTERVAL: Duration = Duration::from_secs(3);

pub struct EdgeConfig {
    pub name: String,
    /// How many fogs it may dial. None for the edge of a site, which shares its fog's log.
    pub fogs: usize,
    pub link_timeout: Duration,
    /// Random for each process.
    pub process: u64,
}

/// What the spool's owner must do.
#[derive(Debug, PartialEq)]
pub enum EdgeEvent {
    /// This is the cloud's job.
    Job(JobText),
    /// The cloud has checkpointed every batch through this seq.
    Trim(u64),
    /// The cloud's clock, in microseconds since 1970.
    Time(i64),
    /// To be answered with [`Edge::send_sample`].
    Sample(SampleRequest),
    /// Retrying cannot help.
    Refused(Reason),
}

/// How far this link has come through the spool.
struct Cursor {
    sent: u64,
    durable: u64,
    checkpoint_asked: u64,
    said_goodbye: bool,
    /// How far the fog has been told that the spool has come, and when it may be told again.
    spooled: (u64, Duration),
    /// `None` at first, since the cloud may have none, or those of an earlier process.
    totals_sent: Option<RowTotals>,
    next_totals: Duration,
}

pub struct Edge {
    config: EdgeConfig,
    spool: u64,
    dialing: Dialing,
    cursor: Option<Cursor>,
    /// These two last as long as a link.
    is_scraped: bool,
    statuses: Deltas,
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
            dialing: Dialing::new(
                config.fogs,
                config.link_timeout,
                answer_delay(config.link_timeout),
                |_| 0,
                config.process,
            ),
            idle: IdleTimer::new(config.link_timeout),
            config,
            spool,
            cursor: None,
            is_scraped: false,
            statuses: Deltas::default(),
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
            Some(Hello::Edge(EdgeHello {
                name: name.clone(),
                process,
                spool,
                next_seq,
            }))
        };
        if let Err(reason) = self.dialing.keep_up(now, hello) {
            self.handle_close(now, reason);
        }
        if self.totals_due().is_some_and(|due| due <= now) {
            self.send_totals(now);
        }
        self.tell_spooled(now, next_seq.saturating_sub(1));
    }

    /// Otherwise push-back would hide the true rate of input from the scheduler.
    fn tell_spooled(&mut self, now: Duration, seq: u64) {
        if let (Some(cursor), Some(link)) = (&mut self.cursor, self.dialing.link_mut())
            && !link.has_credit(Stream::Rows)
            && seq > cursor.spooled.0.max(cursor.sent)
            && now >= cursor.spooled.1
        {
            cursor.spooled = (seq, now + TICK);
            link.send_by(Stream::Control, &Spooled(seq), now);
        }
    }

    /// They are sent by a later [`handle_timeout`](Self::handle_timeout), if they have changed.
    pub fn set_totals(&mut self, totals: RowTotals) {
        self.totals = totals;
    }

    /// `None` if the cloud has the totals, or there is no link to send them on.
    fn totals_due(&self) -> Option<Duration> {
        let cursor = self.cursor.as_ref()?;
        (cursor.totals_sent.as_ref() != Some(&self.totals)).then_some(cursor.next_totals)
    }

    fn send_totals(&mut self, now: Duration) {
        if let (Some(cursor), Some(link)) = (&mut self.cursor, self.dialing.link_mut())
            && cursor.totals_sent.as_ref() != Some(&self.totals)
        {
            let mut totals = self.totals.clone();
            let before = cursor.totals_sent.replace(totals.clone());
            if before.is_some_and(|before| before.rejection.reason == totals.rejection.reason) {
                totals.rejection.reason = None;
            }
            cursor.next_totals = now + TOTALS_INTERVAL;
            link.send(Stream::Rows, &EdgeToFog::Totals(totals));
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_timeout(&self, now: Duration) -> Duration {
        if self.leaving_since.is_some() {
            return now + TICK;
        }
        let due = self.totals_due().unwrap_or(self.dialing.next_step(now));
        self.idle.deadline(now, due)
    }

    pub fn handle_frame(&mut self, now: Duration, frame: &[u8]) {
        self.idle.note_event(now);
        if let Err(reason) = self.receive(now, frame) {
            self.handle_close(now, reason);
        }
    }

    fn receive(&mut self, now: Duration, frame: &[u8]) -> Result<(), Reason> {
        self.dialing.receive(now, frame)?;
        let time = self.dialing.link_mut().and_then(Link::take_time);
        self.events.extend(time.map(EdgeEvent::Time));
        while let Some((stream, bytes)) = self.dialing.next_message() {
            match stream {
                Stream::Rows => self.handle(encoding::decode(&bytes)?),
                Stream::Scrapes => {
                    self.is_scraped = encoding::decode::<Scrape>(&bytes).map(|_| true)?
                }
                _ => return Err(Reason::violation("a stream that edges do not have")),
            }
        }
        Ok(())
    }

    fn handle(&mut self, message: FogToEdge) {
        match message {
            FogToEdge::Start {
                job,
                after,
                durable,
            } => {
                info!("attached to the cloud");
                self.cursor = Some(Cursor {
                    sent: after,
                    durable,
                    checkpoint_asked: 0,
                    said_goodbye: false,
                    spooled: Default::default(),
                    totals_sent: Some(RowTotals::default()),
                    next_totals: Duration::ZERO,
                });
                (self.rival_since, self.last_trouble) = (None, None);
                self.events
                    .extend([EdgeEvent::Job(job), EdgeEvent::Trim(durable)]);
            }
            FogToEdge::Durable(seq) => {
                if let Some(cursor) = &mut self.cursor {
                    cursor.durable = seq.min(cursor.sent);
                    self.events.push(EdgeEvent::Trim(cursor.durable));
                }
            }
            FogToEdge::Farewell => self.confirmed = true,
            FogToEdge::Sample(request) => self.events.push(EdgeEvent::Sample(request)),
        }
    }

    /// Ends the link, if there is one. Another is opened shortly.
    pub fn handle_close(&mut self, now: Duration, reason: Reason) {
        if self.dialing.link().is_none() {
            return;
        }
        self.dialing.close(now, &reason);
        (self.is_scraped, self.statuses) = Default::default();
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
        let is_logged_by_fog = self.config.fogs == 0
            && matches!(reason, Reason::NoUplink | Reason::Leaving | Reason::Reset);
        if hopeless {
            self.events.push(EdgeEvent::Refused(reason));
        } else if is_logged_by_fog
            || self.leaving_since.is_some()
            || self.last_trouble.as_ref() == Some(&reason)
        {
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
        self.dialing
            .link()
            .filter(|link| link.has_credit(Stream::Rows))?;
        self.cursor.as_ref().map(|cursor| cursor.sent)
    }

    /// Sends a batch that the spool has synced.
    pub fn send_batch(&mut self, seq: u64, record: Bytes) {
        if let (Some(cursor), Some(link)) = (&mut self.cursor, self.dialing.link_mut()) {
            cursor.sent = seq;
            link.send(Stream::Rows, &EdgeToFog::Batch { seq, record });
        }
    }

    pub fn send_sample(&mut self, sample: Sample) {
        if let (Some(_), Some(link)) = (&self.cursor, self.dialing.link_mut()) {
            link.send(Stream::Rows, &EdgeToFog::Sample(sample));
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
            link.send(Stream::Rows, &EdgeToFog::Checkpoint);
        }
    }

    /// To be called once all input is checkpointed, and until it says that the edge may exit.
    pub fn say_goodbye(&mut self, now: Duration) -> bool {
        self.send_totals(now);
        if let (Some(cursor), Some(link)) = (&mut self.cursor, self.dialing.link_mut())
            && !std::mem::replace(&mut cursor.said_goodbye, true)
        {
            link.send(Stream::Rows, &EdgeToFog::Goodbye);
        }
        let since = *self.leaving_since.get_or_insert(now);
        self.confirmed || now.saturating_sub(since) > self.config.link_timeout
    }

    /// Whether the cloud waits for [`send_status`](Self::send_status).
    pub fn is_scraped(&self) -> bool {
        let is_clear = |link: &Link| link.queued_bytes(Stream::Scrapes) == 0;
        self.is_scraped && self.dialing.link().is_some_and(is_clear)
    }

    pub fn send_status(&mut self, status: Bytes) {
        if let Some(link) = self.dialing.link_mut() {
            self.is_scraped = false;
            let (slot, delta) = (None, self.statuses.encode(status));
            link.send(Stream::Scrapes, &Status { slot, delta });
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
