//! The `WITH` options that take one of a few words. The planner checks the words, and the
//! connectors act on their meanings.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Corrections, Escape};

pub struct Choice<T: 'static> {
    pub key: &'static str,
    pub words: &'static [&'static str],
    /// One for each word.
    meanings: &'static [T],
}

impl<T: Copy> Choice<T> {
    const fn new<const N: usize>(
        key: &'static str,
        words: &'static [&'static str; N],
        meanings: &'static [T; N],
    ) -> Self {
        Choice {
            key,
            words,
            meanings,
        }
    }

    /// The meaning of this option among a table's, if it is given.
    pub fn read(&self, options: &BTreeMap<String, String>) -> Option<T> {
        self.meaning(options.get(self.key)?)
    }

    /// The first word for `meaning`, which must have one.
    pub fn word(&self, meaning: T) -> &'static str
    where
        T: PartialEq,
    {
        let index = self.meanings.iter().position(|known| *known == meaning);
        self.words[index.expect("it is one of the meanings")]
    }

    fn meaning(&self, word: &str) -> Option<T> {
        let index = self.words.iter().position(|known| *known == word)?;
        Some(self.meanings[index])
    }
}

/// How to read `03/04/2017`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || format!("expected `{}`", DATE_ORDER.words.join("` or `"));
        DATE_ORDER.meaning(text).ok_or_else(expected)
    }
}

/// How an input's text is written, where that is not left to be found out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InputFormat {
    Csv,
    Json,
    /// InfluxDB's line protocol.
    Influx,
}

/// The column that holds the timestamp of a point of line protocol.
pub const INFLUX_TIME: &str = "time";

/// What a time that is a plain number counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochUnit {
    /// So many at a time, since 1970.
    Nanoseconds(i64),
    /// Days since 1899-12-30, in no time zone.
    Spreadsheet,
}

/// Where a query's results are made and delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tier {
    #[default]
    Cloud,
    /// On each edge, over that edge's rows.
    Edge,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Csv,
    Json,
    Parquet,
    Influx,
}

pub const DATE_ORDER: Choice<DateOrder> = Choice::new(
    "date_order",
    &["dmy", "mdy"],
    &[DateOrder::DayFirst, DateOrder::MonthFirst],
);
pub const DECIMAL_COMMA: Choice<bool> =
    Choice::new("decimal_separator", &[".", ","], &[false, true]);
pub const DELIMITER: Choice<u8> =
    Choice::new("delimiter", &[",", ";", "|", "tab", "\\t"], b",;|\t\t");
pub const EPOCH_UNIT: Choice<EpochUnit> = Choice::new(
    "epoch_unit",
    &["s", "ms", "us", "ns", "spreadsheet"],
    &[
        EpochUnit::Nanoseconds(1_000_000_000),
        EpochUnit::Nanoseconds(1_000_000),
        EpochUnit::Nanoseconds(1_000),
        EpochUnit::Nanoseconds(1),
        EpochUnit::Spreadsheet,
    ],
);
pub const INPUT_FORMAT: Choice<InputFormat> = Choice::new(
    "format",
    &["csv", "influx", "json", "jsonl"],
    &[
        InputFormat::Csv,
        InputFormat::Influx,
        InputFormat::Json,
        InputFormat::Json,
    ],
);
/// Its value names the column for what stands ahead of each JSON object, before a comma.
pub const LEADING_COLUMN: &str = "leading_column";
pub const THOUSANDS: Choice<u8> = Choice::new("thousands_separator", &[",", "."], b",.");
pub const HEADER: Choice<bool> = Choice::new("header", &["true", "false"], &[true, false]);

pub const FORMAT: Choice<Format> = Choice::new(
    "format",
    &["csv", "json", "jsonl", "parquet", "influx"],
    &[
        Format::Csv,
        Format::Json,
        Format::Json,
        Format::Parquet,
        Format::Influx,
    ],
);
pub const SPREADSHEET_SAFE: Choice<Escape> = Choice::new(
    "spreadsheet_safe",
    &["true", "false"],
    &[Escape::AllSigns, Escape::Nothing],
);
pub const CORRECTIONS: Choice<Corrections> = Choice::new(
    "corrections",
    &["replace", "append"],
    &[Corrections::Replace, Corrections::Append],
);
pub const DELETES: Choice<bool> = Choice::new("deletes", &["true", "false"], &[true, false]);
/// Its value is a length of time.
pub const REFRESH: &str = "refresh";
/// Its value lists columns.
pub const PARTITION_BY: &str = "partition_by";
pub const AT: Choice<Tier> = Choice::new("at", &["cloud", "edge"], &[Tier::Cloud, Tier::Edge]);
