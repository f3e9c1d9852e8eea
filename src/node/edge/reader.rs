//! Reads an edge's inputs on a thread of their own, so that a slow file never delays a heartbeat.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use tokio::sync::mpsc;

use super::newest;
use crate::connectors::{Accepted, InputError, Intake, IntakeOptions, Next, Receipt, WallClock};
use crate::graph::Job;
use crate::protocol::columns;
use crate::protocol::message::{MAX_STEP_BYTES, Moment, Record, Stamp};

/// Batches that may wait for the spool. When they are all taken, the source is pushed back.
const QUEUE: usize = 2;

/// A batch that is ready for the spool.
pub struct Parcel {
    pub table: String,
    pub record: Record,
    pub resume: Vec<u8>,
    pub late: u64,
    pub rejected: u64,
    pub receipt: Receipt,
}

pub enum Reading {
    Parcel(Parcel),
    /// Every input was a file, and has been read.
    Ended,
    Failed(InputError),
    /// The thread has gone, and its inputs are closed.
    Stopped,
}

pub struct Reader {
    readings: mpsc::Receiver<Reading>,
    stop: Arc<AtomicBool>,
}

impl Reader {
    pub fn start(
        job: Arc<Job>,
        options: IntakeOptions,
        resume: Option<Vec<u8>>,
        wall: WallClock,
    ) -> std::io::Result<Self> {
        let (sender, readings) = mpsc::channel(QUEUE);
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        std::thread::Builder::new()
            .name("intake".into())
            .spawn(move || {
                let read = || {
                    let mut intake = Intake::open(&job, &options, resume.as_deref(), wall.clone())?;
                    while !stopped.load(Ordering::Relaxed) || intake.wind_down() {
                        let parcel = match intake.next()? {
                            Next::Rows(accepted) => pack(&job, accepted, wall.now())?,
                            Next::Idle => continue,
                            Next::Done => return Ok(Reading::Ended),
                        };
                        if sender.blocking_send(Reading::Parcel(parcel)).is_err() {
                            break;
                        }
                    }
                    Ok(Reading::Stopped)
                };
                // Nobody is listening only if the node is exiting.
                sender
                    .blocking_send(read().unwrap_or_else(Reading::Failed))
                    .ok();
            })?;
        Ok(Reader { readings, stop })
    }

    /// What has been read still arrives, and then [`Reading::Stopped`].
    pub fn ask_to_stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    pub async fn recv(&mut self) -> Reading {
        let crashed = || Reading::Failed(InputError::Failed("the input thread crashed".into()));
        self.readings.recv().await.unwrap_or_else(crashed)
    }

    pub fn try_recv(&mut self) -> Option<Reading> {
        self.readings.try_recv().ok()
    }
}

fn pack(job: &Job, accepted: Accepted, wall: Option<i64>) -> Result<Parcel, InputError> {
    let trusted = accepted.watermark();
    let Accepted {
        table,
        batch,
        watermarks,
        resume,
        late,
        rejected,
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
    // No link could carry it, so spooling it would block every later batch.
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
    Ok(Parcel {
        table: name,
        record,
        resume,
        late,
        rejected,
        receipt,
    })
}
