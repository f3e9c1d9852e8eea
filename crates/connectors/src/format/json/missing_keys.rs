//! Warns of a declared key that no object has had. It reads as NULL, which would hide a misspelling.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use serde_json::value::RawValue;

use super::decoder::Object;
use super::path;
use crate::format::layout::Layout;
use crate::format::path::PathSegment;
use fogline_base::lock::lock;
use fogline_base::spelling;

/// How long a live input has to show a key, from the first message that lacks it.
const GRACE: Duration = Duration::from_secs(10);

/// Keys to suggest come from this many objects, and as many again that change their keys.
const SAMPLES: usize = 64;
const MAX_KEYS: usize = 1000;
const MAX_KEY_BYTES: usize = 200;
const MAX_DEPTH: usize = 8;
const MAX_ITEMS: usize = 4;

/// The tables and columns that have had their warning, since a file may be read more than once.
static WARNED: Mutex<BTreeSet<(String, String)>> = Mutex::new(BTreeSet::new());

/// A column only ever moves down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Presence {
    Unknown,
    Lacked,
    Found,
}

/// What is known of one table's input. It warns when the last of its readers drops it.
#[derive(Default)]
struct KeyLog {
    table: String,
    columns: Vec<(String, Presence)>,
    keys: BTreeSet<String>,
    /// Whether a file has been begun and not finished, so that its rest may have any key.
    is_mid_file: bool,
    is_of_points: bool,
    /// Keeps a live input's timer waiting.
    timer: Option<mpsc::Sender<()>>,
}

/// Hands the log from one file's reader to the next, which is opened before the first is dropped.
#[derive(Clone, Debug, Default)]
pub struct SharedKeyLog(Arc<Mutex<Weak<Mutex<KeyLog>>>>);

/// One decoder's view of the log, which takes the lock only when it has news.
#[derive(Default)]
pub struct KeyWatch {
    log: Arc<Mutex<KeyLog>>,
    is_file: bool,
    columns: Vec<Presence>,
    objects: usize,
    key_changes: usize,
}

impl KeyWatch {
    pub(crate) fn for_file(layout: &Layout) -> Self {
        let mut shared = lock(&layout.key_log.0);
        let log = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&log);
        KeyWatch {
            log,
            is_file: true,
            ..KeyWatch::default()
        }
    }

    pub(crate) fn end_file(&mut self) {
        lock(&self.log).is_mid_file = false;
    }

    #[inline]
    pub(crate) fn begin_object(&mut self, layout: &Layout) {
        if self.columns.len() != layout.schema.columns.len() {
            let mut log = lock(&self.log);
            log.declare(layout);
            log.is_mid_file = self.is_file;
            self.columns = log.columns.iter().map(|column| column.1).collect();
        }
    }

    #[inline]
    pub fn found(&mut self, column: usize) {
        if self.columns[column] < Presence::Found {
            self.record(column, Presence::Found);
        }
    }

    #[inline]
    pub(crate) fn lacked(&mut self, column: usize) {
        if self.columns[column] < Presence::Lacked {
            self.record(column, Presence::Lacked);
        }
    }

    /// Whether it would look at the keys of an object that has those of the last.
    #[inline]
    pub(crate) fn wants_sample(&self) -> bool {
        self.objects < SAMPLES && self.columns.contains(&Presence::Lacked)
    }

    #[inline]
    pub(crate) fn end_object(&mut self, object: &Object, has_new_keys: bool) {
        let samples = if has_new_keys {
            &mut self.key_changes
        } else {
            &mut self.objects
        };
        if *samples < SAMPLES && self.columns.contains(&Presence::Lacked) {
            *samples += 1;
            lock(&self.log).add_members("", object, 0);
        }
    }

    /// As [`KeyWatch::end_object`], for a point of line protocol.
    pub(crate) fn end_point<'a>(&mut self, keys: impl Iterator<Item = Cow<'a, [u8]>>) {
        if self.objects < SAMPLES && self.columns.contains(&Presence::Lacked) {
            self.objects += 1;
            let mut log = lock(&self.log);
            log.is_of_points = true;
            let room = MAX_KEYS.saturating_sub(log.keys.len());
            let keys = keys.filter(|key| key.len() <= MAX_KEY_BYTES).take(room);
            log.keys
                .extend(keys.map(|key| String::from_utf8_lossy(&key).into_owned()));
        }
    }

    #[cold]
    fn record(&mut self, column: usize, presence: Presence) {
        self.columns[column] = presence;
        let mut log = lock(&self.log);
        if let Some((_, known)) = log.columns.get_mut(column) {
            *known = presence.max(*known);
        }
        if presence == Presence::Lacked && !self.is_file && log.timer.is_none() {
            log.timer = Some(start_timer(Arc::downgrade(&self.log)));
        }
    }
}

/// On a thread, because a decoder is not called while its input is silent.
fn start_timer(log: Weak<Mutex<KeyLog>>) -> mpsc::Sender<()> {
    let (keep_waiting, dropped) = mpsc::channel();
    let wait = move || {
        if dropped.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout)
            && let Some(log) = log.upgrade()
        {
            let mut log = lock(&log);
            log.timer = None;
            log.warn();
        }
    };
    // Without a thread, the warning still comes when the input stops.
    thread::Builder::new()
        .name("missing-keys".into())
        .spawn(wait)
        .ok();
    keep_waiting
}

impl KeyLog {
    fn declare(&mut self, layout: &Layout) {
        if self.columns.len() == layout.schema.columns.len() {
            return;
        }
        let columns = layout.schema.columns.iter().enumerate();
        let columns = columns.map(|(index, column)| {
            // No result depends on a column that is not read.
            let matters = !layout.is_unread(index);
            let presence = if matters && !layout.is_optional(index) {
                Presence::Unknown
            } else {
                Presence::Found
            };
            (column.name.clone(), presence)
        });
        self.columns = columns.collect();
        self.table.clone_from(&layout.table);
    }

    fn add_members(&mut self, prefix: &str, object: &Object, depth: usize) {
        for (key, value) in object.members() {
            self.add(format!("{prefix}{key}"), value, depth);
        }
    }

    fn add(&mut self, name: String, value: &RawValue, depth: usize) {
        if self.keys.len() >= MAX_KEYS || name.len() > MAX_KEY_BYTES || depth > MAX_DEPTH {
            return;
        }
        if let Ok(object) = Object::parse(value.get().as_bytes()) {
            self.add_members(&format!("{name}."), &object, depth + 1);
        }
        let items =
            (0..MAX_ITEMS).map_while(|index| path::inside(value.get(), &PathSegment::Index(index)));
        for (index, item) in items.enumerate() {
            self.add(format!("{name}[{index}]"), item, depth + 1);
        }
        self.keys.insert(name);
    }

    fn warn(&self) {
        let lacked = (self.columns.iter()).filter(|(_, presence)| *presence == Presence::Lacked);
        for (column, _) in lacked {
            if !lock(&WARNED).insert((self.table.clone(), column.clone())) {
                continue;
            }
            let table = match self.table.as_str() {
                "" => String::new(),
                table => format!("table `{table}`: "),
            };
            let hint = self.nearest(column).map_or(String::new(), |key| {
                format!(
                    "; the nearest key is `{}`",
                    key.replace(char::is_control, " ")
                )
            });
            let record = if self.is_of_points {
                "point"
            } else {
                "JSON object"
            };
            tracing::warn!("{table}no {record} has had `{column}`, so that column is NULL{hint}");
        }
    }

    /// Failing a slip of the pen, the key may be abbreviated, or nested where the column is not.
    fn nearest(&self, column: &str) -> Option<&String> {
        let wanted = column.to_lowercase();
        let likeness = |key: &String| {
            let key = key.to_lowercase();
            let innermost = key.rsplit('.').next().unwrap_or_default();
            strsim::jaro_winkler(&wanted, &key).max(strsim::jaro_winkler(&wanted, innermost))
        };
        let most_like = || (self.keys.iter()).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let is_undeclared = |key: &&String| !self.columns.iter().any(|(name, _)| name == *key);
        spelling::nearest(column, self.keys.iter().filter(is_undeclared)).or_else(most_like)
    }
}

impl Drop for KeyLog {
    fn drop(&mut self) {
        if !self.is_mid_file {
            self.warn();
        }
    }
}
