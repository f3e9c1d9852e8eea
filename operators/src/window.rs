//! Spans of event time.

use chrono::{DateTime, Datelike, Months, NaiveDate};

use crate::expr::Expr;
use crate::{Type, Zone};

/// In microseconds, as all times are.
pub const DAY: i64 = 86_400_000_000;

/// Every zone's offset from UTC has been a multiple of this since 1972.
const QUARTER_HOUR: i64 = 900_000_000;

/// How event time is divided. Lengths are in microseconds, and positive.
///
/// Partials know only of panes, the spans that no window boundary divides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// A window starts at every multiple of `slide`, which is at most `size`.
    Fixed { slide: i64, size: i64 },
    /// Consecutive windows, of which one starts at `offset`. That is above 0 and under `size`.
    Shifted { size: i64, offset: i64 },
    /// So many calendar months in a zone, counted from January 2000, for times in UTC.
    Months { count: u32, zone: Zone },
    /// From midnight to midnight in a zone, for times in UTC.
    Days(Zone),
    /// From a row to `gap` after the last row of its key that follows within `gap`.
    Session { gap: i64 },
}

/// The highest multiple of `step` that is not above `time`.
pub(crate) fn align(time: i64, step: i64) -> i64 {
    time.saturating_sub(time.rem_euclid(step))
}

impl Window {
    /// One window for each value, to group by a column that already holds a window's bound.
    pub const INSTANT: Window = Window::Fixed { slide: 1, size: 1 };

    /// Consecutive windows, of which one starts at `origin`.
    pub fn tumbling(size: i64, origin: i64) -> Window {
        match origin.rem_euclid(size) {
            0 => Window::Fixed { slide: size, size },
            offset => Window::Shifted { size, offset },
        }
    }

    /// Whether a row's time alone gives its one window.
    pub fn is_tumbling(self) -> bool {
        match self {
            Window::Fixed { slide, size } => slide == size,
            Window::Shifted { .. } | Window::Months { .. } | Window::Days(_) => true,
            Window::Session { .. } => false,
        }
    }

    pub fn pane(self) -> i64 {
        match self {
            Window::Fixed { slide: part, size } | Window::Shifted { size, offset: part } => {
                let (mut divisor, mut rest) = (size, part);
                while rest > 0 {
                    (divisor, rest) = (rest, divisor % rest);
                }
                divisor
            }
            Window::Months { zone, .. } if zone == Zone::default() => DAY,
            Window::Months { .. } | Window::Days(_) => QUARTER_HOUR,
            Window::Session { .. } => 1,
        }
    }

    /// The start of the earliest window that ends after `time`.
    pub(crate) fn first_start(self, time: i64) -> i64 {
        match self {
            Window::Fixed { slide, size } => align(time.saturating_sub(size - slide), slide),
            Window::Session { .. } => i64::MIN,
            _ => self.last_start(time),
        }
    }

    /// The start of the latest window that can hold `time`.
    pub(crate) fn last_start(self, time: i64) -> i64 {
        match self {
            Window::Fixed { slide, .. } => align(time, slide),
            Window::Shifted { size, offset } => {
                time.saturating_sub((time.rem_euclid(size) - offset).rem_euclid(size))
            }
            Window::Months { count, zone } => date(zone, time)
                .and_then(|date| midnight(zone, first_of_months(date, count)?))
                .unwrap_or(time),
            Window::Days(zone) => date(zone, time)
                .and_then(|date| midnight(zone, date))
                .unwrap_or(time),
            Window::Session { .. } => time,
        }
    }

    /// The first instant after the window that begins at `start`, or after a session's last row.
    pub(crate) fn end(self, start: i64) -> i64 {
        match self {
            Window::Fixed { size: length, .. }
            | Window::Shifted { size: length, .. }
            | Window::Session { gap: length } => start.saturating_add(length),
            Window::Months { count, zone } => date(zone, start)
                .and_then(|date| midnight(zone, date.checked_add_months(Months::new(count))?))
                .unwrap_or(start)
                .max(start.saturating_add(1)),
            Window::Days(zone) => date(zone, start)
                .and_then(|date| midnight(zone, date.succ_opt()?))
                .unwrap_or(start)
                .max(start.saturating_add(1)),
        }
    }

    /// Text that is equal only for equal windows. Stored state is found again by its hash.
    pub fn signature(self) -> String {
        match self {
            Window::Fixed { slide, size } if slide == size => size.to_string(),
            Window::Fixed { slide, size } => format!("{size} every {slide}"),
            Window::Shifted { size, offset } => format!("{size} from {offset}"),
            Window::Months { count, zone } => format!("{count} months in {}", zone.name()),
            Window::Days(zone) => format!("days in {}", zone.name()),
            Window::Session { gap } => format!("gap {gap}"),
        }
    }
}

impl Expr {
    /// The time of every row, for an operator that waits for the end of input.
    pub fn no_time() -> Expr {
        Expr::native(0_i64, Type::Timestamp)
    }
}

/// `None` at the far ends of time, where the calendar gives out.
pub(crate) fn local(zone: Zone, time: i64) -> Option<chrono::NaiveDateTime> {
    Some(DateTime::from_timestamp_micros(zone.local(time)?)?.naive_utc())
}

fn date(zone: Zone, time: i64) -> Option<NaiveDate> {
    local(zone, time).map(|local| local.date())
}

/// The first day of the span of `count` months that holds `date`.
fn first_of_months(date: NaiveDate, count: u32) -> Option<NaiveDate> {
    let months = (i64::from(date.year()) - 2000) * 12 + i64::from(date.month0());
    let into = months.rem_euclid(count.into()) as u32;
    date.with_day(1)?.checked_sub_months(Months::new(into))
}

/// The first instant of `date`. Some zones skip midnight itself, and Samoa once skipped a day.
fn midnight(zone: Zone, date: NaiveDate) -> Option<i64> {
    let start = date.and_hms_opt(0, 0, 0)?.and_utc().timestamp_micros();
    (0..=96).find_map(|quarters| zone.earliest_utc(start + quarters * QUARTER_HOUR))
}
