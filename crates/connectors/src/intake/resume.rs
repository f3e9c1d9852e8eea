//! Where each table has got to, so that a restart neither repeats nor skips a row.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::format::chunk::{Chunk, ChunkReader};
use crate::format::rows::{Origin, Rows};
use crate::live::Positions;
use crate::{InputError, Order};
use fogline_base::encoding;
use fogline_plan::engine::ClockState;
use fogline_plan::graph::Table;

use super::IntakeOptions;

const VERSION: u8 = 2;
/// How much of a file goes into its identity.
const OPENING_BYTES: u64 = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    /// By table name, which outlasts an edit of the table's columns.
    pub tables: BTreeMap<String, Progress>,
    pub live: Positions,
    /// For a clock that is not set after a restart.
    pub time: Option<i64>,
}

impl Saved {
    pub fn encode(&self) -> Vec<u8> {
        [vec![VERSION], encoding::encode(self)].concat()
    }

    pub fn decode(bytes: Option<&[u8]>) -> Result<Saved, InputError> {
        let what = "the saved position of the inputs";
        let saved = match bytes {
            None => Ok(Saved::default()),
            Some([VERSION, saved @ ..]) => encoding::decode(saved),
            Some([1, tables @ ..]) => encoding::decode(tables).map(|tables| Saved {
                tables,
                ..Saved::default()
            }),
            Some(_) => {
                let why = "it was written by a newer version of Fogline";
                return Err(InputError::reading(what, why));
            }
        };
        saved.map_err(|error| InputError::reading(what, error))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    pub clock: ClockState,
    pub bookmark: Option<Bookmark>,
}

impl Progress {
    /// Where to go on in `paths`. New files may follow finished ones, but a position in one file
    /// means nothing in another.
    pub(crate) fn continue_in(
        self,
        table: &Table,
        paths: &[PathBuf],
        options: &IntakeOptions,
    ) -> Result<(Bookmark, ClockState), InputError> {
        let fresh = Bookmark::start(table, paths, options)?;
        match self.bookmark {
            Some(saved) if saved.identity == fresh.identity => Ok((saved, self.clock)),
            Some(saved)
                if !saved.ended || paths.iter().any(|path| saved.first_file.begins(path)) =>
            {
                Err(InputError::Usage(format!(
                    "the files of table `{}`, or their order or shard, are not those that were being read; \
                 restore them to resume, or use a new data directory to start again",
                    table.name
                )))
            }
            _ => Ok((fresh, ClockState::default())),
        }
    }
}

/// A place in a table's files. It names a row and does not count them, since an edited job may
/// reject other rows than before.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bookmark {
    /// A checksum of the files, whatever their paths, and of how they are ordered and divided.
    identity: u32,
    first_file: Opening,
    sorted: bool,
    last_row: Option<(i64, Origin)>,
    last_rejected: Option<Origin>,
    pub ended: bool,
}

impl Bookmark {
    fn start(
        table: &Table,
        paths: &[PathBuf],
        options: &IntakeOptions,
    ) -> Result<Self, InputError> {
        let sort_column = table
            .event_time
            .filter(|_| options.order == Order::EventTime);
        let sort_name = sort_column.map(|column| &table.schema.columns[column].name);
        let mut files = Vec::new();
        for path in paths {
            let describe = || Ok((path.metadata()?.len(), Opening::of(path, OPENING_BYTES)?));
            files.push(describe().map_err(|cause| InputError::opening(path, cause))?);
        }
        let shard = options
            .shard
            .map(|shard| (shard.to_string(), &options.shard_by));
        Ok(Bookmark {
            identity: crc32fast::hash(&encoding::encode(&(&files, sort_name, shard))),
            first_file: files
                .first()
                .map(|&(_, opening)| opening)
                .unwrap_or_default(),
            sorted: sort_column.is_some(),
            last_row: None,
            last_rejected: None,
            ended: false,
        })
    }

    /// Moves past `chunk`.
    pub fn pass(&mut self, chunk: &Chunk, time_column: Option<usize>) {
        if let Some(last) = chunk.rows.len().checked_sub(1) {
            self.last_row = Some(self.key(&chunk.rows, last, time_column));
        }
        if let Some(last) = chunk.rejected.last() {
            self.last_rejected = Some(last.origin);
        }
    }

    /// `source` from this place on.
    pub fn skip(
        &self,
        source: Box<dyn ChunkReader>,
        time_column: Option<usize>,
    ) -> Box<dyn ChunkReader> {
        Box::new(Skipping {
            source,
            bookmark: self.clone(),
            time_column,
        })
    }

    /// Rises from row to row in the order of the replay.
    fn key(&self, rows: &Rows, row: usize, time_column: Option<usize>) -> (i64, Origin) {
        let time = time_column
            .filter(|_| self.sorted)
            .map_or(0, |column| rows.times(column)[row]);
        (time, rows.origin(row))
    }
}

/// The first bytes of a file, by which it is known again after it has grown.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Opening {
    length: u64,
    checksum: u32,
}

impl Opening {
    fn of(path: &Path, limit: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        // Reading a pipe would take its rows away.
        if path.is_file() {
            File::open(path)?.take(limit).read_to_end(&mut bytes)?;
        }
        Ok(Opening {
            length: bytes.len() as u64,
            checksum: crc32fast::hash(&bytes),
        })
    }

    fn begins(self, path: &Path) -> bool {
        Opening::of(path, self.length.min(OPENING_BYTES)).is_ok_and(|opening| opening == self)
    }
}

struct Skipping {
    source: Box<dyn ChunkReader>,
    bookmark: Bookmark,
    time_column: Option<usize>,
}

impl ChunkReader for Skipping {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let Some(mut chunk) = self.source.read()? else {
            return Ok(None);
        };
        let mark = &self.bookmark;
        chunk
            .rejected
            .retain(|row| Some(row.origin) > mark.last_rejected);
        let is_old =
            |&row: &usize| Some(mark.key(&chunk.rows, row, self.time_column)) <= mark.last_row;
        let old = (0..chunk.rows.len()).take_while(is_old).count();
        chunk.rows.take_front(old);
        Ok(Some(chunk))
    }
}
