//! Where a query's rows go.

use std::collections::BTreeMap;

use fogline_base::spelling::hint;
use fogline_operators::Schema;

use super::Query;
use super::options::{CORRECTIONS, DELETES, FORMAT, Format, PARTITION_BY, SPREADSHEET_SAFE};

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

/// What a target sees when a late row changes results that it has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Corrections {
    Replace,
    /// Each changed row comes again, with its window, a revision and the kind of change.
    Append,
}

impl Query {
    /// For a connector that keeps a table, the default is up to [`TargetRules::is_table`].
    pub fn corrections(&self) -> Corrections {
        let default = match self.target {
            Target::File(_) => Corrections::Replace,
            Target::Connector(_) => Corrections::Append,
        };
        CORRECTIONS.read(&self.options).unwrap_or(default)
    }

    /// Whether a row that has gone is sent as a deletion.
    pub fn deletes(&self) -> bool {
        DELETES.read(&self.options) == Some(true)
    }

    /// Whether its files go in a folder for each value of some columns.
    pub fn is_partitioned(&self) -> bool {
        self.options.contains_key(PARTITION_BY)
    }

    /// Those columns, from the outermost folder on.
    pub fn partition_columns(&self) -> Result<Vec<usize>, String> {
        // These keep a folder's name, and a whole path, within what file systems take.
        const MAX_COLUMNS: usize = 8;
        const MAX_NAME_BYTES: usize = 64;
        let Some(list) = self.options.get(PARTITION_BY) else {
            return Ok(Vec::new());
        };
        let refuse = |why: &str| Err(format!("`{PARTITION_BY}` {why}"));
        if !matches!(self.target, Target::File(_)) {
            return refuse("is for result files");
        }
        let names = || self.schema.columns.iter().map(|column| &column.name);
        let mut columns = Vec::new();
        for name in list.split(',').map(|name| name.trim().trim_matches('"')) {
            match names().position(|own| own.eq_ignore_ascii_case(name)) {
                None if name.is_empty() => {
                    return refuse("needs the names of columns, with commas between them");
                }
                None => {
                    let hint = hint(name, names());
                    return refuse(&format!(
                        "has `{name}`, but the target has no such column{hint}"
                    ));
                }
                Some(column) if columns.contains(&column) => {
                    return refuse(&format!("has `{name}` twice"));
                }
                Some(_) if columns.len() == MAX_COLUMNS || name.len() > MAX_NAME_BYTES => {
                    return refuse(&format!(
                        "takes up to {MAX_COLUMNS} columns, with names of up to {MAX_NAME_BYTES} bytes"
                    ));
                }
                Some(column) => columns.push(column),
            }
        }
        match columns.len() < self.schema.columns.len() {
            true => Ok(columns),
            false => refuse("has every column, which leaves none for the files"),
        }
    }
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
    /// The words that its `format` may be.
    pub formats: &'static [&'static str],
    /// Whether it keeps a table, whose rows a correction replaces by default. Others send messages.
    pub is_table: bool,
    /// Whether it keeps the rows that stand in memory. It then hears of those that go, whatever `deletes`
    /// says, and gets all of a live table again after a restart.
    pub is_in_memory: bool,
    pub check: fn(&TargetOptions, &Schema) -> Result<(), String>,
}

impl TargetRules {
    /// Each of the `options` is known to be valid on its own.
    pub fn validate(&self, options: &TargetOptions, schema: &Schema) -> Result<(), String> {
        match (
            self.is_table,
            CORRECTIONS.read(options),
            DELETES.read(options),
        ) {
            (false, Some(Corrections::Replace), _) => {
                return Err(
                    "a message cannot be taken back, so this connector needs `corrections = 'append'`"
                        .into(),
                );
            }
            (true, None | Some(Corrections::Replace), Some(true)) => return Err(NO_DELETES.into()),
            _ => {}
        }
        let format = match FORMAT.read(options) {
            Some(Format::Json) => Some("json"),
            _ => options.get(FORMAT.key).map(String::as_str),
        };
        if format.is_some_and(|format| !self.formats.contains(&format)) {
            return Err(match self.formats.join("' or '").as_str() {
                "" => "this connector takes no `format`".into(),
                words => format!("this connector sends only `format = '{words}'`"),
            });
        }
        (self.check)(options, schema)
    }
}

const NO_DELETES: &str = "`deletes` needs `corrections = 'append'`";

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
        let is_replaced = CORRECTIONS.read(options) != Some(Corrections::Append);
        if connector.is_none() && is_replaced && DELETES.read(options) == Some(true) {
            return Err(NO_DELETES);
        }
        let target = match (connector, FORMAT.read(options)) {
            (None, None | Some(Format::Csv)) => {
                return Ok(Target::File(FileFormat::Csv(escape.unwrap_or_default())));
            }
            (None, Some(Format::Json)) => Target::File(FileFormat::JsonLines),
            (None, Some(Format::Parquet)) => Target::File(FileFormat::Parquet),
            (None, Some(Format::Influx)) => {
                return Err("a result file cannot have `format = 'influx'`");
            }
            (Some(name), _) => Target::Connector(name.clone()),
        };
        match escape {
            Some(Escape::AllSigns) => Err("`spreadsheet_safe` is for CSV files"),
            _ => Ok(target),
        }
    }
}
