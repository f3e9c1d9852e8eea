//! Reads an edge's inputs on threads of their own, so that a slow one never delays a heartbeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;

use super::newest;
use super::queries::{Feed, SyncNotice};
use fogline_connectors::{
    Accepted, End, InputError, Intake, IntakeOptions, LiveInput, Receipt, WallClock,
};
use fogline_plan::graph::Job;
use fogline_protocol::columns;
use fogline_protocol::message::{MAX_STEP_BYTES, Moment, Record, Stamp};

/// Batches that may wait for the spool. When they are all taken, the source is pushed back.
const QUEUE: usize = 2;
/// The same while the edge has queries of its own, which a slow sync must not hold up, and about
/// the most that those batches may take.
const LONG_QUEUE: usize = 256;
const LONG_QUEUE_BYTES: usize = 2_000_000;

const HELD_POLL: Duration = Duration::from_millis(10);

/// A batch that is ready for the spool.
pub struct EncodedBatch {
    pub table: String,
    pub record: Record,
    pub resume: Vec<u8>,
    pub late: u64,
    pub rejected: u64,
    pub rejection_reason: Option<String>,
    /// With the index of its live input.
    pub receipt: Option<(usize, Receipt)>,
    /// Set if the edge's own queries have had it.
    pub notice: Option<SyncNotice>,
}

pub enum Reading {
    Batch(EncodedBatch),
    /// The threads have gone. The live inputs are still open.
    Over(Result<End, InputError>, Vec<LiveInput>),
}

pub struct Reader {
    readings: mpsc::Receiver<Reading>,
    stop: Arc<AtomicBool>,
}

type IsStopped<'a> = &'a (dyn Fn() -> bool + Sync);

impl Reader {
    pub fn start(
        job: Arc<Job>,
        options: IntakeOptions,
        live: Vec<LiveInput>,
        resume: Option<Vec<u8>>,
        wall: WallClock,
        feed: Feed,
    ) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Handle::current();
        Reader::spawn(live, move |live, is_stopped, sender| {
            let intake = Intake::open(&job, &options, resume.as_deref(), wall.clone())?;
            intake.read_all(live, is_stopped, |accepted| {
                let mut batch = pack(&job, accepted, wall.now())?;
                while feed.is_held() && !is_stopped() && !sender.is_closed() {
                    std::thread::sleep(HELD_POLL);
                }
                batch.notice = feed.send(&batch.record);
                let most = match batch.notice {
                    Some(_) => LONG_QUEUE_BYTES / batch.record.columns.len().max(1),
                    None => QUEUE,
                };
                // It waits until fewer than that are ahead of it.
                let free = LONG_QUEUE + 1 - most.clamp(QUEUE, LONG_QUEUE);
                let place = runtime.block_on(sender.reserve_many(free));
                let place = place.ok().and_then(|mut places| places.next());
                Ok(place
                    .map(|place| place.send(Reading::Batch(batch)))
                    .is_some())
            })
        })
    }

    /// For an edge that has no job to read them by.
    pub fn keep_unread(live: Vec<LiveInput>, sync_interval: Duration) -> std::io::Result<Self> {
        Reader::spawn(live, move |live, is_stopped, _| {
            LiveInput::keep_all_unread(live, sync_interval, is_stopped).map(|()| End::Stopped)
        })
    }

    fn spawn(
        mut live: Vec<LiveInput>,
        read: impl FnOnce(
            &mut [LiveInput],
            IsStopped,
            &mpsc::Sender<Reading>,
        ) -> Result<End, InputError>
        + Send
        + 'static,
    ) -> std::io::Result<Self> {
        let (sender, readings) = mpsc::channel(LONG_QUEUE);
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        std::thread::Builder::new()
            .name("intake".into())
            .spawn(move || {
                let end = read(&mut live, &|| stopped.load(Ordering::Relaxed), &sender);
                // Nobody is listening only if the node is exiting.
                sender.blocking_send(Reading::Over(end, live)).ok();
            })?;
        Ok(Reader { readings, stop })
    }

    /// What has been read still arrives, and then [`Reading::Over`].
    pub fn ask_to_stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    pub async fn recv(&mut self) -> Reading {
        let crashed = || Err(InputError::Failed("the input thread crashed".into()));
        (self.readings.recv().await).unwrap_or_else(|| Reading::Over(crashed(), Vec::new()))
    }

    pub fn try_recv(&mut self) -> Option<Reading> {
        self.readings.try_recv().ok()
    }
}

fn pack(job: &Job, accepted: Accepted, wall: Option<i64>) -> Result<EncodedBatch, InputError> {
    let trusted = accepted.watermark();
    let Accepted {
        table,
        batch,
        watermarks,
        resume,
        late,
        rejected,
        rejection_reason,
        receipt,
    } = accepted;
    let declared = job.tables().iter().find(|declared| declared.key == table);
    let name = declared
        .map(|declared| declared.name.clone())
        .unwrap_or_default();
    let stamp = Stamp {
        newest_row: declared.and_then(|table| newest::watermark(table, &batch, trusted, wall)),
        read_at: wall.map(Moment::at),
    };
    // The intake makes none so large. If it did, spooling it would block every later batch.
    if columns::decoded_size(&batch) > MAX_STEP_BYTES {
        let rows = batch.rows();
        return Err(InputError::Failed(format!(
            "{rows} rows of `{name}` take over {MAX_STEP_BYTES} bytes"
        )));
    }
    let columns = if batch.is_empty() {
        Bytes::new()
    } else {
        columns::encode(&batch).into()
    };
    let record = Record {
        table,
        rows: batch.rows() as u32,
        columns,
        watermarks,
        stamp,
    };
    Ok(EncodedBatch {
        table: name,
        record,
        resume,
        late,
        rejected,
        rejection_reason,
        receipt,
        notice: None,
    })
}
