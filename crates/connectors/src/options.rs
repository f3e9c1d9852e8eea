//! The values of `--input`, `--order` and `--speed`.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use fogline_base::spelling;
use fogline_plan::graph::{Job, Table, TableKind};

use super::connector::SourceAddress;
use super::{InputError, files, registry};

/// `TABLE=FILE` or `TABLE=ENDPOINT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputSpec {
    pub table: String,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// A file, a folder of files, or a pattern such as `2023-*.csv`.
    Path(PathBuf),
    Live(LivePlace),
}

/// A URL that a connector reads.
#[derive(Clone, PartialEq, Eq)]
pub struct LivePlace {
    /// It may hold a password, so neither `Display` nor `Debug` shows it.
    url: String,
    pub(super) address: SourceAddress,
}

impl LivePlace {
    pub fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn scheme(&self) -> &str {
        self.url.split_once("://").map_or("", |(scheme, _)| scheme)
    }
}

impl InputSpec {
    pub fn is_live(&self) -> bool {
        !matches!(self.location, Location::Path(_))
    }

    pub fn url(&self) -> Option<&str> {
        match &self.location {
            Location::Live(place) => Some(place.url()),
            Location::Path(_) => None,
        }
    }

    /// None for a live input.
    pub fn files(&self) -> Result<Vec<PathBuf>, InputError> {
        match &self.location {
            Location::Path(path) => files::survey(path).map(|(files, _)| files),
            _ => Ok(Vec::new()),
        }
    }

    pub fn check_exists(&self) -> Result<(), InputError> {
        self.files().map(drop)
    }

    /// Fails if an input names a table that `job` lacks.
    pub fn check_tables(job: &Job, inputs: &[InputSpec]) -> Result<(), InputError> {
        let tables = job.tables();
        if let Some(stray) = inputs
            .iter()
            .find(|input| !tables.iter().any(|table| input.feeds(table)))
        {
            let names = tables.iter().map(|table| table.name.as_str());
            return Err(InputError::Usage(format!(
                "--input {stray}: the job has no table `{}`{}",
                stray.table,
                spelling::hint(&stray.table, names)
            )));
        }
        Ok(())
    }

    /// False for sockets and pipes.
    pub fn can_be_read_twice(&self) -> bool {
        let are_plain = |files: Vec<PathBuf>| files.iter().all(|path| path.is_file());
        !self.is_live() && self.files().is_ok_and(are_plain)
    }

    pub fn feeds(&self, table: &Table) -> bool {
        self.table.eq_ignore_ascii_case(&table.name)
    }
}

/// Each table of one kind that has inputs, with their locations in the order given.
pub(super) fn by_table<'a>(
    job: &'a Job,
    kind: TableKind,
    inputs: &'a [InputSpec],
) -> Result<Vec<(&'a Table, Vec<&'a Location>)>, InputError> {
    InputSpec::check_tables(job, inputs)?;
    let with_locations = job
        .tables()
        .iter()
        .filter(|table| table.kind == kind)
        .map(|table| {
            let own = inputs.iter().filter(|input| input.feeds(table));
            (table, own.map(|input| &input.location).collect::<Vec<_>>())
        });
    Ok(with_locations
        .filter(|(_, locations)| !locations.is_empty())
        .collect())
}

impl FromStr for InputSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (table, place) = text
            .split_once('=')
            .filter(|(table, place)| !table.trim().is_empty() && !place.is_empty())
            .ok_or("expected TABLE=FILE or TABLE=ENDPOINT, such as trips=trips.csv")?;
        let location = match place.split_once("://") {
            None => Location::Path(place.into()),
            Some((scheme, _)) => {
                let unknown =
                    || format!("`{scheme}://` inputs are not supported; give {}", places());
                let kind = registry::source(scheme).ok_or_else(unknown)?;
                Location::Live(LivePlace {
                    address: (kind.parse)(place)?,
                    url: place.into(),
                })
            }
        };
        Ok(InputSpec {
            table: table.trim().into(),
            location,
        })
    }
}

impl fmt::Display for InputSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.table, self.location)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Path(path) => path.display().fmt(f),
            Location::Live(place) => place.fmt(f),
        }
    }
}

impl fmt::Display for LivePlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address.shown)
    }
}

impl fmt::Debug for LivePlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// All that an input can be, for messages.
pub fn places() -> String {
    let schemes: Vec<_> = registry::schemes()
        .map(|scheme| format!("{scheme}://"))
        .collect();
    format!("files, or one of {}", schemes.join(", "))
}

/// The order in which a file's rows are replayed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    EventTime,
    File,
}

impl FromStr for Order {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "event-time" => Ok(Order::EventTime),
            "file" => Ok(Order::File),
            _ => Err("expected `event-time` or `file`"),
        }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Order::EventTime => "event-time",
            Order::File => "file",
        })
    }
}

/// How fast event time runs against the clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Speed {
    #[default]
    Max,
    /// Positive and finite.
    Times(f64),
}

impl FromStr for Speed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<f64>() {
            Ok(factor) if factor > 0.0 && factor.is_finite() => Ok(Speed::Times(factor)),
            _ if text == "max" => Ok(Speed::Max),
            _ => Err("expected `max` or a number above zero, such as 60 for a minute each second"),
        }
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Speed::Max => f.write_str("max"),
            Speed::Times(factor) => factor.fmt(f),
        }
    }
}
