//! Saves checkpoints and runs repairs, each on a thread of their own, so that neither a slow disk
//! nor a long replay ever delays a heartbeat.

use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};

use anyhow::anyhow;
use tokio::sync::mpsc;

use super::checkpoint_store::{CheckpointStore, PendingCheckpoint};
use super::result_files::Staged;
use crate::node::journal::{ReplayError, replay};
use crate::observe::CommitLock;
use fogline_connectors::{FlushBarrier, room};
use fogline_plan::engine::{Repair, Repaired};
use fogline_store::{FileDisk, JournalReader, StoreError, waiting_for_room};

/// A checkpoint is on disk, with its results.
pub struct Saved {
    pub staged: Staged,
    pub journal: JournalReader<FileDisk>,
    /// What is free of the journal's disk.
    pub room: u64,
}

/// An error comes after the number of its repair.
pub type RepairOutput = Result<Repaired, (u64, ReplayError)>;

pub struct Writer {
    pub commits: CommitLock,
    work: Sender<(PendingCheckpoint, FlushBarrier)>,
    done: mpsc::UnboundedReceiver<Result<Saved, StoreError>>,
}

impl Writer {
    /// Also gives what the repairs make. They wait while that is not taken.
    pub fn start(
        mut store: CheckpointStore<FileDisk>,
        data_dir: PathBuf,
    ) -> std::io::Result<(Self, mpsc::Receiver<RepairOutput>)> {
        let (work, checkpoints) = channel::<(PendingCheckpoint, FlushBarrier)>();
        let (report, done) = mpsc::unbounded_channel();
        let (repairer, repaired) = start_repairer()?;
        let commits = store.commits.clone();
        let mut save = move |mut pending: PendingCheckpoint, mut barrier: FlushBarrier| {
            let repairs = std::mem::take(&mut pending.due.repairs);
            let mut staged = store.stage(pending)?;
            for (query, schema, rows) in staged.messages.drain(..) {
                barrier.correct(&query, &schema, &rows);
            }
            (staged.earlier_tables.iter()).for_each(|query| barrier.extend(query));
            // The queues go first: once the checkpoint is saved, nothing would make their rows again.
            waiting_for_room(|| barrier.persist())?;
            // Meanwhile nothing is acknowledged, so the edges keep their rows.
            waiting_for_room(|| store.finish())?;
            barrier.release(std::mem::take(&mut staged.table_changes));
            let journal = store.reader()?;
            for repair in repairs {
                repairer.send((repair, journal.clone())).ok();
            }
            Ok(Saved {
                staged,
                journal,
                room: room(&data_dir),
            })
        };
        std::thread::Builder::new()
            .name("checkpoints".into())
            .spawn(move || {
                let mut checkpoints = checkpoints.into_iter();
                checkpoints
                    .try_for_each(|(pending, barrier)| report.send(save(pending, barrier)).ok())
            })?;
        Ok((
            Writer {
                commits,
                work,
                done,
            },
            repaired,
        ))
    }

    /// The `barrier` is for the rows in the checkpoint that go to network sinks.
    pub fn save(&self, pending: PendingCheckpoint, barrier: FlushBarrier) {
        // If the thread has gone, `saved` says so.
        self.work.send((pending, barrier)).ok();
    }

    /// Cancelling the wait loses nothing.
    pub async fn saved(&mut self) -> anyhow::Result<Saved> {
        let crashed = || anyhow!("the checkpoint thread crashed");
        Ok(self.done.recv().await.ok_or_else(crashed)??)
    }
}

type Repairer = Sender<(Repair, JournalReader<FileDisk>)>;

fn start_repairer() -> std::io::Result<(Repairer, mpsc::Receiver<RepairOutput>)> {
    let (repairer, repairs): (Repairer, _) = channel();
    let (report, repaired) = mpsc::channel(1);
    std::thread::Builder::new()
        .name("repairs".into())
        .spawn(move || {
            for (repair, mut journal) in repairs {
                let number = repair.number();
                let gone = |_| ReplayError::Other(anyhow!("the cloud has stopped"));
                let hand_over = |piece| report.blocking_send(Ok(piece)).map_err(gone);
                if let Err(error) = replay(repair, &mut journal, hand_over) {
                    report.blocking_send(Err((number, error))).ok();
                }
            }
        })?;
    Ok((repairer, repaired))
}
