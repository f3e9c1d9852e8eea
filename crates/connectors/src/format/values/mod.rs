//! Values as text: every format that is not typed reads and writes them through here.

mod cells;
mod column;
mod epoch;
mod nested;
mod number;
mod numeral;
mod rows;
mod timestamp;

use fogline_operators::{Type, Zone};

pub use cells::Cells;
pub use column::{ColumnBuilder, is_missing};
pub use epoch::evident_unit;
pub use fogline_plan::graph::options::{DateOrder, EpochUnit};
pub use number::{double, fits};
pub use numeral::{decimal_mark, is_number, plain as plain_numeral, thousands_evidence};
pub use rows::RowsBuilder;
pub use timestamp::{
    PlainTimestamps, TIMESTAMPS, calendar_time, date_order_evidence, in_zone, is_calendar_time,
};

/// How an input writes numbers and dates, where the text alone cannot tell.
#[derive(Clone, Copy, Debug, Default)]
pub struct Notation {
    /// The zone that times with an offset are converted to.
    pub timezone: Zone,
    pub date_order: Option<DateOrder>,
    pub epoch_unit: Option<EpochUnit>,
    pub decimal_comma: Option<bool>,
    /// The point or comma that sets off thousands in `1,234`.
    pub thousands: Option<u8>,
}

/// Why some text is not a value. Each message completes a sentence that starts with the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("is not a number")]
    NotNumber,
    #[error("is not a number; for decimal commas set decimal_separator = ','")]
    DecimalComma,
    #[error(
        "may have a point between thousands, as the input has decimal commas; set thousands_separator = '.' or decimal_separator = '.'"
    )]
    ThousandsPoint,
    #[error(
        "may have a comma between thousands; set thousands_separator = ',' or decimal_separator = ','"
    )]
    ThousandsComma,
    #[error("is not a whole number")]
    NotWhole,
    #[error("is out of range")]
    OutOfRange,
    #[error("is neither true nor false")]
    NotBoolean,
    #[error("is not UTF-8")]
    NotUtf8,
    #[error("is not JSON")]
    NotJson,
    #[error("has over 32 MB of JSON")]
    TooLong,
    #[error("has a value that cannot be read as {0}")]
    Misfit(Type),
    #[error("is not a date or time")]
    NotTime,
    #[error("could have the day or the month first; set date_order = 'dmy' or 'mdy'")]
    DayOrMonth,
    #[error("has a year of two digits; if the year is last, set date_order = 'dmy' or 'mdy'")]
    ShortYear,
    #[error("has no evident unit; set epoch_unit = 's', 'ms', 'us', 'ns' or 'spreadsheet'")]
    EpochUnit,
}

#[cfg(test)]
mod tests;
