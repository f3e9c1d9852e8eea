//! Inputs that never end: any connector's source, with its messages read as rows.

mod backlog;
mod gather;
mod pace;
mod spacing;
mod stamper;
#[cfg(test)]
mod tests;
mod threads;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use self::backlog::{Backlog, BacklogPosition};
pub use self::gather::{Gathered, Gatherer};
pub use self::pace::{PATIENCE, Pace};
pub use self::threads::{Task, side_by_side};
use super::connector::{Listens, Session, SourceKind};
use super::{Access, InputError, InputSpec, Location, Message, Receipt, Source, registry};

/// Where each live input has got to, by its key.
pub type Positions = BTreeMap<String, Position>;

/// Stored with each batch, so that a restart neither repeats nor skips a message's rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    source: Bytes,
    backlog: Option<BacklogPosition>,
    unfinished: Option<Unfinished>,
}

/// A message whose rows take several batches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Unfinished {
    checksum: u32,
    records_read: usize,
}

/// What lets an edge's inputs go on where they stopped.
#[derive(Clone, Copy)]
pub struct Durability<'a> {
    /// Unique to the edge.
    pub session: &'a str,
    /// For a data directory that is older than such names, the one that it has used.
    pub former_session: Option<&'a str>,
    pub positions: &'a Positions,
    /// Where messages wait until there is a job, and the most that they may take.
    pub backlog_dir: &'a Path,
    pub backlog_limit: u64,
}

pub struct LiveInput {
    pub table: String,
    pub key: String,
    source: Box<dyn Source>,
    /// How many of the source's messages have been read to their end.
    finished: u64,
    /// Whether a message has been finished since the last receipt.
    has_news: bool,
    acknowledge_by: Option<Instant>,
    backlog: Option<Backlog>,
    /// Received for the backlog, and not in it yet.
    unstored: VecDeque<Message>,
    current: Option<Current>,
    /// What an earlier process left unfinished.
    left: Option<Unfinished>,
}

struct Current {
    message: Message,
    records_read: usize,
}

/// One table's URLs that one source reads.
struct Group<'a> {
    table: &'a str,
    connection: &'a str,
    /// How many groups of its table and kind come before it.
    rank: usize,
    kind: &'static SourceKind,
    urls: Vec<&'a str>,
}

impl Group<'_> {
    /// It has nothing of the URLs, so that a session and a backlog outlast an edit of those.
    fn key(&self) -> String {
        format!(
            "{}-{}{}",
            self.table.to_lowercase(),
            self.kind.schemes[0],
            self.rank
        )
    }
}

fn groups(inputs: &[InputSpec]) -> Result<Vec<Group<'_>>, InputError> {
    let mut groups: Vec<Group> = Vec::new();
    for input in inputs {
        let Location::Live(place) = &input.location else {
            continue;
        };
        let is_own_file =
            |other: &InputSpec| !other.is_live() && other.table.eq_ignore_ascii_case(&input.table);
        if inputs.iter().any(is_own_file) {
            return Err(InputError::Usage(format!(
                "table `{}` cannot read both files and {place}",
                input.table
            )));
        }
        let kind = registry::source(place.scheme()).expect("it has been parsed");
        let is_sibling = |group: &Group| {
            group.table.eq_ignore_ascii_case(&input.table) && group.kind.schemes == kind.schemes
        };
        let rank = groups.iter().filter(|group| is_sibling(group)).count();
        let connection = &place.address.connection;
        match (groups.iter_mut()).find(|group| is_sibling(group) && group.connection == connection)
        {
            Some(group) if group.urls.contains(&place.url()) => {}
            Some(group) => group.urls.push(place.url()),
            None => groups.push(Group {
                table: &input.table,
                connection,
                rank,
                kind,
                urls: vec![place.url()],
            }),
        }
    }
    Ok(groups)
}

impl LiveInput {
    /// Finds what would keep the live ones among `inputs` from opening, without a socket.
    pub fn check_all(inputs: &[InputSpec], access: &Access) -> Result<Vec<Listens>, InputError> {
        let check = |group: &Group| (group.kind.check)(&group.urls, access);
        groups(inputs)?.iter().map(check).collect()
    }

    pub fn open_all(
        inputs: &[InputSpec],
        access: &Access,
        durability: Option<Durability>,
    ) -> Result<Vec<LiveInput>, InputError> {
        let groups = groups(inputs)?;
        let share = durability.map(|edge| Durability {
            backlog_limit: edge.backlog_limit / groups.len().max(1) as u64,
            ..edge
        });
        groups
            .iter()
            .map(|group| LiveInput::open(group, access, share))
            .collect()
    }

    fn open(
        group: &Group,
        access: &Access,
        durability: Option<Durability>,
    ) -> Result<LiveInput, InputError> {
        let (key, mut position, mut backlog) = (group.key(), Position::default(), None);
        if let Some(edge) = durability {
            position = edge.positions.get(&key).cloned().unwrap_or_default();
            let dir = format!("backlog-{:08x}", crc32fast::hash(key.as_bytes()));
            let (opened, later) = Backlog::open(
                edge.backlog_dir.join(dir),
                edge.backlog_limit,
                position.backlog,
            )?;
            position.source = later.unwrap_or(position.source);
            backlog = Some(opened);
        }
        let name = durability.map(|edge| format!("{}-{key}", edge.session));
        let former = durability
            .and_then(|edge| edge.former_session)
            .filter(|_| group.rank == 0);
        let former = former.map(|edge| format!("{edge}-{}", group.table));
        let session = name.as_deref().map(|name| Session {
            name,
            former_name: former.as_deref(),
            position: &position.source,
        });
        let source = (group.kind.open)(&group.urls, access, session)?;
        tracing::info!("opened {}", source.name());
        Ok(LiveInput {
            table: group.table.into(),
            key,
            backlog,
            left: position.unfinished,
            ..LiveInput::of(source)
        })
    }

    fn of(source: Box<dyn Source>) -> Self {
        LiveInput {
            table: String::new(),
            key: String::new(),
            source,
            finished: 0,
            has_news: false,
            acknowledge_by: None,
            backlog: None,
            unstored: VecDeque::new(),
            current: None,
            left: None,
        }
    }

    pub fn name(&self) -> String {
        self.source.name()
    }

    /// Makes a message current, unless one is. False if none comes in time.
    fn begin_message(&mut self, patience: Duration) -> Result<bool, InputError> {
        if self.current.is_some() {
            return Ok(true);
        }
        let stored = self.backlog.as_mut().map(Backlog::peek).transpose()?;
        let message = match stored.flatten().or_else(|| self.unstored.pop_front()) {
            None => self.source.receive(patience)?,
            stored => stored,
        };
        let Some(message) = message else {
            return Ok(false);
        };
        self.acknowledge_by = message.acknowledge_by;
        let is_same =
            |left: &Unfinished| message.may_be_repeat && left.checksum == checksum(&message);
        let skipped = self
            .left
            .take()
            .filter(is_same)
            .map_or(0, |left| left.records_read);
        self.current = Some(Current {
            records_read: skipped,
            message,
        });
        Ok(true)
    }

    fn finish_message(&mut self) {
        (self.current, self.has_news) = (None, true);
        if !self.backlog.as_mut().is_some_and(Backlog::advance) {
            self.finished += 1;
        }
    }

    fn position(&self) -> Position {
        let unfinished = self.current.as_ref().map(|current| Unfinished {
            checksum: checksum(&current.message),
            records_read: current.records_read,
        });
        Position {
            source: self.source.position(self.finished).into(),
            backlog: self.backlog.as_ref().and_then(Backlog::position),
            unfinished: unfinished.or(self.left),
        }
    }

    /// For all that has been finished, unless nobody waits to hear of it or has heard already.
    fn take_receipt(&mut self) -> Option<Receipt> {
        if !std::mem::take(&mut self.has_news) {
            return None;
        }
        let own = self.source.receipt(self.finished);
        let mut receipt = match self.backlog.as_ref().and_then(Backlog::removal) {
            Some(removal) => {
                Receipt::new(|| own.into_iter().chain([removal]).for_each(Receipt::confirm))
            }
            None => own?,
        };
        receipt.due = self.acknowledge_by;
        Some(receipt)
    }
}

fn checksum(message: &Message) -> u32 {
    crc32fast::hash(message.payload.as_deref().unwrap_or_default())
}
