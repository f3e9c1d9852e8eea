//! What to write here for the functions of other systems.

use sqlparser::ast::Ident;

use crate::SqlError;
use crate::parse::WINDOW_SPELLING;

const ADVICE: &[(&[&str], &str)] = &[
    (
        &[
            "hop",
            "hop_end",
            "hop_start",
            "hoppingwindow",
            "session",
            "session_end",
            "session_start",
            "sessionwindow",
            "tumble",
            "tumble_end",
            "tumble_start",
            "tumblingwindow",
            "window",
        ],
        WINDOW_SPELLING,
    ),
    (
        &["countwindow"],
        "write `avg(x) OVER (ORDER BY time_column ROWS 9 PRECEDING)`",
    ),
    (
        &["slidingwindow"],
        "write `avg(x) OVER (ORDER BY time_column RANGE INTERVAL '5' MINUTE PRECEDING)`, or use `HOP`",
    ),
    (&["latest"], "write `last(x)`, which goes by event time"),
    (
        &[
            "current_date",
            "current_time",
            "current_timestamp",
            "localtime",
            "localtimestamp",
            "now",
            "proctime",
            "today",
        ],
        "a replayed row must give the same answer; for its time of arrival, declare a column `TIMESTAMP DEFAULT now()`",
    ),
    (
        &["random", "uuid"],
        "a replayed row must give the same answer, so only its own columns and its event time can be read",
    ),
    (
        &["changed_col", "had_changed"],
        "write `x IS DISTINCT FROM lag(x) OVER (PARTITION BY key ORDER BY time_column)`",
    ),
    (&["json_path_query"], "write `json_extract(json, '$.path')`"),
    (
        &["meta"],
        "declare a column `_topic VARCHAR` for a message's topic",
    ),
    (
        &["percentile", "percentile_cont"],
        "write `quantile_cont(x, 0.9)`",
    ),
    (&["percentile_disc"], "write `quantile_disc(x, 0.9)`"),
    (&["timestampdiff"], "write `date_diff('minute', from, to)`"),
    (
        &[
            "timestampadd",
            "to_days",
            "to_hours",
            "to_microseconds",
            "to_milliseconds",
            "to_minutes",
            "to_months",
            "to_quarters",
            "to_seconds",
            "to_weeks",
            "to_years",
        ],
        "a length of time can only move a time, as in `time + to_seconds(n)`",
    ),
    (
        &["date_format", "format_time"],
        "write `strftime(time, '%Y-%m-%d')`",
    ),
    (
        &["from_unixtime", "to_timestamp_ltz"],
        "write `to_timestamp(seconds)` or `epoch_ms(milliseconds)`",
    ),
    (&["unix_timestamp"], "write `epoch(time)`"),
    (
        &["convert_tz"],
        "write `local_time(time, 'America/New_York')`",
    ),
    (&["nvl"], "write `coalesce`"),
];

pub(super) fn advice(function: &str) -> Option<&'static str> {
    let found = ADVICE.iter().find(|(names, _)| names.contains(&function));
    found.map(|(_, advice)| *advice)
}

/// The refusal of a name that is no column, if it is a function that SQL calls without parentheses.
pub(super) fn bare_call(name: &Ident) -> Option<SqlError> {
    let function = name.value.to_ascii_lowercase();
    let advice = advice(&function)
        .filter(|_| function.starts_with("current_") || function.starts_with("local"))?;
    Some(SqlError::unsupported(format!("`{name}`"), name.span.start).help(advice))
}
