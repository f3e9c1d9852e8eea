//! The cloud as the simulator drives it: the counterpart of its tokio driver and that one's threads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fogline::node::cloud::checkpoint_store::{CheckpointStore, Disks, PendingCheckpoint};
use fogline::node::cloud::resume::resume;
use fogline::node::journal::{ReplayError, replay};
use fogline::node::results::Results;
use fogline_plan::engine::{Repair, Repaired};
use fogline_plan::graph::Job;
use fogline_protocol::cloud::{Cloud, CloudConfig, DueCheckpoint, Finalized};
use fogline_protocol::frame::Reason;
use fogline_protocol::job_change::{JobChange, Revision};
use fogline_protocol::loaded_job::LoadedJob;
use fogline_store::{JournalReader, MemoryDisk, StoreError};
use fogline_topics::controller::PlacementSnapshot;

use crate::network::Node;
use crate::nodes::Turn;
use crate::topics::ControllerHost;

pub struct RunningCloud {
    pub cloud: Cloud,
    pub topics: ControllerHost,
    checkpoints: CheckpointStore<MemoryDisk>,
    results: Results,
    /// The checkpoint that has yet to be written, and its repairs.
    saving: Option<(Option<PendingCheckpoint>, Vec<Repair>)>,
    repairs: VecDeque<(Repair, JournalReader<MemoryDisk>)>,
    repaired: VecDeque<Repaired>,
}

impl RunningCloud {
    pub fn change_job(&mut self, now: Duration, change: &JobChange) {
        let revision = change.revise(self.cloud.loaded_job(), &[]).unwrap();
        self.cloud.flush_own_halves();
        self.collect(now);
        if let Some(due) = self.cloud.change_job(now, &revision).unwrap() {
            self.results.start_afresh(revision.fresh);
            self.save(revision.loaded.job, due);
        }
    }

    pub fn is_repairing(&self) -> bool {
        !(self.repairs.is_empty() && self.repaired.is_empty())
    }

    fn collect(&mut self, now: Duration) {
        let Finalized::Changes(changes, global) = self.cloud.poll_results(now, true) else {
            panic!("the simulator hands nothing off");
        };
        for (query, change) in changes {
            self.results.add(global, query, change);
        }
        self.results.add_set_aside(global);
    }

    fn save(&mut self, job: Arc<Job>, mut due: DueCheckpoint) {
        let (repairs, results) = (
            std::mem::take(&mut due.repairs),
            std::mem::take(&mut self.results),
        );
        self.saving = Some((Some(PendingCheckpoint { job, due, results }), repairs));
    }

    /// Saving takes two steps, between which the cloud goes on.
    fn write(&mut self, now: Duration) -> Result<(), StoreError> {
        if let Some(pending) = self.saving.as_mut().and_then(|(pending, _)| pending.take()) {
            let staged = self.checkpoints.stage(pending)?;
            self.cloud
                .count_corrections(&staged.corrected, &staged.set_aside);
        } else if let Some((_, repairs)) = self.saving.take() {
            self.checkpoints.finish()?;
            let journal = self.checkpoints.reader()?;
            self.repairs
                .extend(repairs.into_iter().map(|repair| (repair, journal.clone())));
            self.cloud
                .handle_checkpoint_saved(now, journal.segments, u64::MAX);
        }
        Ok(())
    }

    /// So does a repair.
    fn repair(&mut self, now: Duration) -> Result<(), StoreError> {
        if let Some(piece) = self.repaired.pop_front() {
            self.cloud.handle_repaired(now, piece);
        } else if let Some((repair, mut journal)) = self.repairs.pop_front() {
            let is_awaited = self.cloud.awaits_repair(repair.number());
            let outcome = replay(repair, &mut journal, |piece| {
                self.repaired.push_back(piece);
                Ok(())
            });
            match outcome {
                _ if !is_awaited => {}
                Err(ReplayError::Segment(number, StoreError::Damaged { .. })) => {
                    self.cloud.handle_damaged_segment(number)
                }
                outcome => outcome.map_err(of_the_disk)?,
            }
        }
        Ok(())
    }
}

fn of_the_disk(error: ReplayError) -> StoreError {
    match error {
        ReplayError::Segment(_, error) | ReplayError::Snapshot(error) => error,
        other => panic!("{other}"),
    }
}

pub struct CloudHost {
    /// What it starts with.
    pub job: LoadedJob,
    pub config: CloudConfig,
    pub disk: MemoryDisk,
    pub journal: MemoryDisk,
    pub out: MemoryDisk,
    pub running: Option<RunningCloud>,
    /// The wall clock minus virtual time, in microseconds.
    pub clock: i64,
    pub disk_stalled: bool,
    pub lists_topics: bool,
    /// What its disk holds of topics.
    pub placement: Option<PlacementSnapshot>,
}

impl CloudHost {
    pub fn boot(&mut self, now: Duration, seed: u64) -> Result<(), StoreError> {
        let (mut checkpoints, resumed) = CheckpointStore::open(Disks {
            data: self.disk.clone(),
            journal: self.journal.clone(),
            out: self.out.clone(),
        })?;
        let saved = resumed.as_ref().map(|resumed| &resumed.checkpoint.job);
        let revision = Revision {
            loaded: saved.map_or_else(
                || self.job.clone(),
                |job| LoadedJob::from_text(job).unwrap(),
            ),
            fresh: Vec::new(),
            renamed: Vec::new(),
        };
        let (config, journal) = (self.config.clone(), Some(checkpoints.reader()?));
        let cloud = resume(now, config, &revision.loaded, &revision, resumed, journal);
        self.running = Some(RunningCloud {
            cloud: cloud.map_err(of_the_disk)?,
            topics: ControllerHost::new(self.lists_topics, self.placement.as_ref(), seed),
            checkpoints,
            results: Results::default(),
            saving: None,
            repairs: VecDeque::new(),
            repaired: VecDeque::new(),
        });
        Ok(())
    }

    pub fn turn(&mut self, turn: Turn) -> Result<(), StoreError> {
        let (Some(running), now) = (&mut self.running, turn.now) else {
            return Ok(());
        };
        for (peer, packet) in turn.network.accept(now, Node::Cloud) {
            match packet {
                Some(frame) => running.cloud.handle_frame(now, peer, None, &frame),
                None => running.cloud.handle_close(now, peer, Reason::Disconnected),
            }
        }
        if !self.disk_stalled && turn.rng.u8(..4) > 0 {
            running.write(now)?;
        }
        if !self.disk_stalled && turn.rng.u8(..3) == 0 {
            running.repair(now)?;
        }
        running
            .cloud
            .handle_timeout(now, self.clock + now.as_micros() as i64);
        running.collect(now);
        (running.topics).turn(now, &mut running.cloud, &mut self.placement);
        if let Some(due) = running.cloud.poll_checkpoint(now) {
            running.save(running.cloud.loaded_job().job.clone(), due);
        }
        for (peer, frame) in running.cloud.poll_effects(now, !self.disk_stalled) {
            turn.network.send(now, peer, Node::Cloud, Some(frame));
        }
        Ok(())
    }
}
