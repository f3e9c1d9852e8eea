//! Where a query's rows go.

use std::collections::BTreeMap;

use super::options::{FORMAT, Format, SPREADSHEET_SAFE};

/// The option that names a target's connector.
pub const CONNECTOR: &str = "connector";
/// Its value for result files, which are part of the checkpoint and need no connector.
pub const FILE: &str = "file";

/// A target's `WITH` options, with their keys in lower case.
pub type TargetOptions = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// Named after the query, in the folder for results.
    File(FileFormat),
    /// Another system, through the connector of this name.
    Connector(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileFormat {
    Csv(Escape),
    JsonLines,
    Parquet,
}

/// Which text in a CSV file is marked so that a spreadsheet does not evaluate it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Escape {
    Nothing,
    /// Formulas, calls and links, but not `-5` or `+44 20 7946 0000`.
    #[default]
    Formulas,
    /// All that starts as a formula can.
    AllSigns,
}

/// What the planner must know of a connector to check a target that names it.
#[derive(Clone, Copy)]
pub struct TargetRules {
    pub connector: &'static str,
    /// Its keys, besides `connector` and `format`.
    pub options: &'static [&'static str],
    pub check: fn(&TargetOptions) -> Result<(), String>,
}

impl Default for FileFormat {
    fn default() -> Self {
        FileFormat::Csv(Escape::default())
    }
}

impl Default for Target {
    fn default() -> Self {
        Target::File(FileFormat::default())
    }
}

impl Target {
    /// Each of the `options` is known to be valid on its own.
    pub fn of(options: &TargetOptions) -> Result<Target, &'static str> {
        let connector = options.get(CONNECTOR).filter(|name| *name != FILE);
        let escape = SPREADSHEET_SAFE.read(options);
        let target = match (connector, FORMAT.read(options)) {
            (None, None | Some(Format::Csv)) => {
                return Ok(Target::File(FileFormat::Csv(escape.unwrap_or_default())));
            }
            (None, Some(Format::Json)) => Target::File(FileFormat::JsonLines),
            (None, Some(Format::Parquet)) => Target::File(FileFormat::Parquet),
            (Some(name), None | Some(Format::Json)) => Target::Connector(name.clone()),
            (Some(_), Some(_)) => return Err("this connector sends only `format = 'json'`"),
        };
        match escape {
            Some(Escape::AllSigns) => Err("`spreadsheet_safe` is for CSV files"),
            _ => Ok(target),
        }
    }
}
