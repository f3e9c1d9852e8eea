//! The messages that reach an edge before its first job, kept on disk until they can be read as rows.

use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tracing::{error, warn};

use super::{LiveInput, PATIENCE, Task, side_by_side};
use crate::format::chunk::BATCH_BYTES;
use crate::{InputError, Message, Receipt};
use fogline_base::encoding;
use fogline_store::{FileDisk, Spool, StoreError};

/// How far a backlog has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BacklogPosition {
    spool: u64,
    /// The last record that has been read whole, and how many messages of the next.
    seq: u64,
    messages: usize,
}

/// Each record holds some messages, and the source's position after them.
pub struct Backlog {
    dir: PathBuf,
    limit: u64,
    /// From its first message until it has been read.
    spool: Option<Spool<FileDisk>>,
    position: Option<BacklogPosition>,
    /// The record that is being read.
    record: Option<(u64, Vec<Message>)>,
    /// Once reading has begun, later messages do not pass through here.
    is_being_read: bool,
    removal: Arc<Once>,
}

impl Backlog {
    /// Also gives the source's position after the last message, if that is later than the edge's own.
    pub fn open(
        dir: PathBuf,
        limit: u64,
        saved: Option<BacklogPosition>,
    ) -> Result<(Backlog, Option<Bytes>), InputError> {
        let mut backlog = Backlog {
            dir,
            limit,
            spool: None,
            position: None,
            record: None,
            is_being_read: false,
            removal: Arc::new(Once::new()),
        };
        if !backlog.dir.exists() {
            return Ok((backlog, None));
        }
        let resume = backlog.open_spool(saved)?;
        if backlog.load()?.is_none() {
            remove(&backlog.dir)?;
            (backlog.spool, backlog.position) = (None, None);
            return Ok((backlog, None));
        }
        Ok((backlog, resume.map(Bytes::from)))
    }

    fn open_spool(
        &mut self,
        saved: Option<BacklogPosition>,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        let (spool, recovery) = Spool::open(
            FileDisk::unlocked(&self.dir)?,
            self.limit,
            fastrand::u64(..),
        )?;
        let start = BacklogPosition {
            spool: spool.id(),
            ..BacklogPosition::default()
        };
        self.position = Some(
            saved
                .filter(|saved| saved.spool == spool.id())
                .unwrap_or(start),
        );
        self.spool = Some(spool);
        Ok(recovery.resume)
    }

    /// After an error nothing has been added.
    fn append(&mut self, messages: &[Message], position: Vec<u8>) -> Result<(), StoreError> {
        if self.spool.is_none() {
            self.open_spool(None)?;
            warn!(
                "messages are kept in {} until the cloud sends a job",
                self.dir.display()
            );
        }
        let append = |spool: &mut Spool<_>| spool.append(&encoding::encode(messages), &position);
        self.spool.as_mut().map(append).transpose().map(drop)
    }

    /// The record that holds the next message, and that message's place in it.
    fn load(&mut self) -> Result<Option<&Message>, InputError> {
        let (Some(spool), Some(position)) = (&mut self.spool, &mut self.position) else {
            return Ok(None);
        };
        spool.sync()?;
        loop {
            match &self.record {
                Some((_, messages)) if position.messages < messages.len() => break,
                Some((seq, _)) => (position.seq, position.messages) = (*seq, 0),
                None => {}
            }
            let next = spool.read_after(position.seq)?;
            for range in spool.take_damage() {
                error!("{} is damaged: {range}", self.dir.display());
            }
            let decode = |(seq, record): (_, Bytes)| {
                encoding::decode(&record).map(|messages| (seq, messages))
            };
            let unreadable = |error| InputError::reading(&self.dir.display().to_string(), error);
            self.record = next.map(decode).transpose().map_err(unreadable)?;
            if self.record.is_none() {
                break;
            }
        }
        Ok((self.record.as_ref()).map(|(_, messages)| &messages[position.messages]))
    }

    /// The next message, until [`advance`](Self::advance).
    pub fn peek(&mut self) -> Result<Option<Message>, InputError> {
        self.is_being_read = true;
        let message = self.load()?.cloned();
        self.spool.take_if(|_| message.is_none());
        Ok(message.map(|message| Message {
            may_be_repeat: true,
            ..message
        }))
    }

    /// Moves past the message that [`peek`](Self::peek) gave. False if it gave none.
    pub fn advance(&mut self) -> bool {
        let position = self.position.as_mut().filter(|_| self.spool.is_some());
        position.map(|position| position.messages += 1).is_some()
    }

    pub fn position(&self) -> Option<BacklogPosition> {
        self.position
    }

    /// Once it has been read, what frees its space when the rows are safe.
    pub fn removal(&self) -> Option<Receipt> {
        let is_spent =
            self.position.is_some() && self.spool.is_none() && !self.removal.is_completed();
        is_spent.then(|| {
            let (dir, removal) = (self.dir.clone(), self.removal.clone());
            // If this fails, the next start tries again.
            Receipt::new(move || removal.call_once(|| drop(remove(&dir))))
        })
    }
}

fn remove(dir: &std::path::Path) -> Result<(), StoreError> {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    FileDisk::existing(dir.parent().unwrap_or(dir))?.remove_subdirectory(&name)
}

impl LiveInput {
    /// Keeps every input's messages on disk, unread, until `is_stopped`.
    pub fn keep_all_unread(
        inputs: &mut [LiveInput],
        sync_interval: Duration,
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), InputError> {
        let tasks = inputs.iter_mut().map(|input| -> Task {
            Box::new(move |has_failed| {
                input.keep_unread(sync_interval, || is_stopped() || has_failed())
            })
        });
        side_by_side(tasks.collect())
    }

    /// It returns early if the backlog can take no more, which pushes back on the source.
    pub(super) fn keep_unread(
        &mut self,
        sync_interval: Duration,
        is_stopped: impl Fn() -> bool,
    ) -> Result<(), InputError> {
        let mut next_sync = Instant::now();
        while let Some(backlog) = self
            .backlog
            .as_ref()
            .filter(|backlog| !backlog.is_being_read)
        {
            if backlog.spool.as_ref().is_some_and(Spool::is_full) {
                warn!("{} is full, so input is held back", backlog.dir.display());
                break;
            }
            let is_due = self.receive_until(next_sync)?;
            // What has come last is either read as rows next, or stored by `store_unread`.
            if is_stopped() {
                break;
            }
            if is_due && !self.unstored.is_empty() {
                match self.store_unread() {
                    Err(error) if error.is_full() => std::thread::sleep(PATIENCE),
                    stored => stored?,
                }
                next_sync = Instant::now() + sync_interval;
            }
        }
        Ok(())
    }

    /// Takes the messages that are waiting, or waits a moment for one. Tells whether it is time to
    /// store them.
    fn receive_until(&mut self, next_sync: Instant) -> Result<bool, InputError> {
        let due = |input: &Self| {
            input
                .acknowledge_by
                .map_or(next_sync, |due| due.min(next_sync))
        };
        let mut patience = match self.unstored.is_empty() {
            true => PATIENCE,
            false => due(self)
                .saturating_duration_since(Instant::now())
                .min(PATIENCE),
        };
        let size = |message: &Message| message.bytes() + size_of::<Message>();
        let mut bytes: usize = self.unstored.iter().map(size).sum();
        while bytes < BATCH_BYTES
            && let Some(message) = self.source.receive(std::mem::take(&mut patience))?
        {
            (self.acknowledge_by, bytes) = (message.acknowledge_by, bytes + size(&message));
            self.unstored.push_back(message);
        }
        Ok(bytes >= BATCH_BYTES || Instant::now() >= due(self))
    }

    /// Puts the messages that have been received for the backlog in it.
    pub fn store_unread(&mut self) -> Result<(), StoreError> {
        let is_open = |backlog: &&mut Backlog| !backlog.is_being_read && !self.unstored.is_empty();
        let Some(backlog) = self.backlog.as_mut().filter(is_open) else {
            return Ok(());
        };
        let count = self.finished + self.unstored.len() as u64;
        (self.unstored.iter_mut()).for_each(|message| message.arrival.record_date());
        backlog.append(self.unstored.make_contiguous(), self.source.position(count))?;
        self.unstored.clear();
        (self.finished, self.has_news) = (count, true);
        backlog.spool.as_mut().map(Spool::sync).transpose()?;
        self.take_receipt().into_iter().for_each(Receipt::confirm);
        Ok(())
    }
}
