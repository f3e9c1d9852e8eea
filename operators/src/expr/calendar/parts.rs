//! The parts of a time that a query can name.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::{Length, SECOND};
use crate::DAY;

pub(super) struct Part {
    pub names: &'static [&'static str],
    pub read: fn(NaiveDateTime) -> i64,
    /// `None` if it is no unit of time.
    pub length: Option<Length>,
}

const fn part(
    names: &'static [&'static str],
    length: Option<Length>,
    read: fn(NaiveDateTime) -> i64,
) -> Part {
    Part {
        names,
        read,
        length,
    }
}

const fn fixed(microseconds: i64) -> Option<Length> {
    Some(Length::Microseconds(microseconds))
}

fn micros_of_minute(time: NaiveDateTime) -> i64 {
    i64::from(time.second()) * SECOND + i64::from(time.nanosecond() / 1000)
}

/// The number of the span of so many years. There is no span 0.
fn span_of(time: NaiveDateTime, years: i64) -> i64 {
    match i64::from(time.year()) {
        year @ 1.. => (year - 1) / years + 1,
        year => year / years - 1,
    }
}

pub(super) static PARTS: &[Part] = &[
    part(
        &["millennium", "millennia"],
        Some(Length::Months(12_000)),
        |time| span_of(time, 1000),
    ),
    part(
        &["century", "centuries"],
        Some(Length::Months(1200)),
        |time| span_of(time, 100),
    ),
    part(&["decade"], Some(Length::Months(120)), |time| {
        (time.year() / 10).into()
    }),
    part(&["year", "yr", "y"], Some(Length::Months(12)), |time| {
        time.year().into()
    }),
    part(&["quarter"], Some(Length::Months(3)), |time| {
        time.quarter().into()
    }),
    part(&["month", "mon"], Some(Length::Months(1)), |time| {
        time.month().into()
    }),
    part(&["week", "weekofyear", "w"], fixed(7 * DAY), |time| {
        time.iso_week().week().into()
    }),
    part(&["day", "dayofmonth", "d"], fixed(DAY), |time| {
        time.day().into()
    }),
    part(&["hour", "hr", "h"], fixed(3600 * SECOND), |time| {
        time.hour().into()
    }),
    part(&["minute", "min", "m"], fixed(60 * SECOND), |time| {
        time.minute().into()
    }),
    part(&["second", "sec", "s"], fixed(SECOND), |time| {
        time.second().into()
    }),
    part(&["millisecond", "msec", "ms"], fixed(1000), |time| {
        micros_of_minute(time) / 1000
    }),
    part(&["microsecond", "usec", "us"], fixed(1), micros_of_minute),
    part(&["dow", "dayofweek", "weekday"], None, |time| {
        time.weekday().num_days_from_sunday().into()
    }),
    part(&["isodow"], None, |time| {
        time.weekday().number_from_monday().into()
    }),
    part(&["doy", "dayofyear"], None, |time| time.ordinal().into()),
    part(&["nanosecond"], None, |time| micros_of_minute(time) * 1000),
    part(&["isoyear"], None, |time| time.iso_week().year().into()),
    part(&["yearweek"], None, |time| {
        let (year, week) = (
            i64::from(time.iso_week().year()),
            i64::from(time.iso_week().week()),
        );
        year * 100 + if year > 0 { week } else { -week }
    }),
    part(&["era"], None, |time| (time.year() > 0).into()),
    part(&["days_in_month"], None, |time| {
        time.num_days_in_month().into()
    }),
];

pub(super) fn find(name: &str) -> Option<&'static Part> {
    let name = name.to_ascii_lowercase();
    let named = |name| PARTS.iter().find(|part| part.names.contains(&name));
    named(&*name).or_else(|| named(name.strip_suffix('s')?))
}
