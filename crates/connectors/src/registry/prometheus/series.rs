//! One query's latest row for each set of labels, within a bound.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Unless windows are so far apart that a series would expire between them.
const DEFAULT_EXPIRY: Duration = Duration::from_secs(15 * 60);
/// With the bound on series, this bounds the memory.
const MAX_LABEL_BYTES: usize = 1024;
/// A full table is searched for stale rows no more often than this.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Limits {
    pub max_series: usize,
    pub expiry: Option<Duration>,
}

pub struct Update {
    pub labels: String,
    /// Its due time, in microseconds.
    pub window: Option<i64>,
    /// Without one, its own time, if it has any.
    pub time: Option<i64>,
    pub is_correction: bool,
    /// One for each gauge.
    pub values: Vec<Option<f64>>,
}

struct Latest {
    window: Option<i64>,
    time: Option<i64>,
    values: Vec<Option<f64>>,
    updated: Instant,
}

pub struct Series {
    rows: BTreeMap<String, Latest>,
    max_rows: usize,
    expiry: Option<Duration>,
    newest_window: Option<i64>,
    /// The least time from one window to the next.
    slide: Option<Duration>,
    swept: Option<Instant>,
    /// The rows that there was no room for.
    pub dropped: u64,
}

impl Series {
    /// Each row makes a series for each of the `gauges`.
    pub fn new(limits: Limits, gauges: usize) -> Self {
        Series {
            rows: BTreeMap::new(),
            max_rows: (limits.max_series / gauges).max(1),
            expiry: limits.expiry,
            newest_window: None,
            slide: None,
            swept: None,
            dropped: 0,
        }
    }

    fn expiry(&self) -> Duration {
        let two_windows = self.slide.unwrap_or_default().saturating_mul(2);
        self.expiry.unwrap_or(DEFAULT_EXPIRY.max(two_windows))
    }

    pub fn expire(&mut self, now: Instant) {
        let expiry = self.expiry();
        self.rows
            .retain(|_, row| now.duration_since(row.updated) < expiry);
        self.swept = Some(now);
    }

    pub fn update(&mut self, now: Instant, update: Update) {
        let Update {
            labels,
            window,
            time,
            is_correction,
            values,
        } = update;
        let apart = window.zip(self.newest_window);
        let apart = apart.map(|(own, newest)| Duration::from_micros(own.abs_diff(newest)));
        if !is_correction && window > self.newest_window {
            self.slide = self.slide.into_iter().chain(apart).min();
            self.newest_window = window;
        }
        if let Some(row) = self.rows.get_mut(&labels) {
            let is_older = time.zip(row.time).is_some_and(|(own, last)| own < last);
            if !is_older && (!is_correction || window >= row.window) {
                *row = Latest {
                    window,
                    time,
                    values,
                    updated: now,
                };
            }
            return;
        }
        // It would bring back a series that has expired, or pass for current after a restart.
        if is_correction && apart.is_none_or(|apart| apart >= self.expiry()) {
            return;
        }
        if self.rows.len() >= self.max_rows
            && self.swept.is_none_or(|swept| now >= swept + SWEEP_INTERVAL)
        {
            self.expire(now);
        }
        if self.rows.len() >= self.max_rows || labels.len() > MAX_LABEL_BYTES {
            self.dropped += 1;
        } else {
            self.rows.insert(
                labels,
                Latest {
                    window,
                    time,
                    values,
                    updated: now,
                },
            );
        }
    }

    pub fn remove(&mut self, labels: &str) {
        self.rows.remove(labels);
    }

    /// Those of the `gauge`-th gauge, each after its labels.
    pub fn values(&self, gauge: usize) -> impl Iterator<Item = (&str, f64)> {
        let rows = self.rows.iter();
        rows.filter_map(move |(labels, row)| Some((labels.as_str(), row.values[gauge]?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn series(max_series: usize) -> Series {
        Series::new(
            Limits {
                max_series,
                expiry: None,
            },
            1,
        )
    }

    fn update(labels: &str, minute: i64, is_correction: bool, value: f64) -> Update {
        Update {
            labels: labels.into(),
            window: Some(minute * 60_000_000),
            time: None,
            is_correction,
            values: vec![Some(value)],
        }
    }

    #[test]
    fn a_correction_changes_only_the_latest_window() {
        let (mut series, now) = (series(10), Instant::now());
        for (labels, minute, is_correction, value) in [
            ("unknown", 1, true, 1.0),
            ("a", 100, false, 2.0),
            ("b", 100, false, 3.0),
            ("a", 99, true, 4.0),
            ("b", 100, true, 5.0),
            ("recent", 99, true, 6.0),
            ("stale", 50, true, 7.0),
        ] {
            series.update(now, update(labels, minute, is_correction, value));
        }
        assert_eq!(
            Vec::from_iter(series.values(0)),
            [("a", 2.0), ("b", 5.0), ("recent", 6.0)]
        );
    }

    #[test]
    fn an_upload_of_old_readings_changes_no_value() {
        let mut series = series(10);
        for (time, value) in [(5, 1.0), (7, 2.0), (6, 3.0)] {
            let (window, time) = (None, Some(time));
            series.update(
                Instant::now(),
                Update {
                    window,
                    time,
                    ..update("a", 0, false, value)
                },
            );
        }
        assert_eq!(Vec::from_iter(series.values(0)), [("a", 2.0)]);
    }

    #[test]
    fn a_new_series_waits_for_a_stale_one_to_expire_which_takes_two_windows() {
        let (mut series, start) = (series(1), Instant::now());
        series.update(start, update("a", 0, false, 1.0));
        series.update(start, update("a", 60, false, 2.0));
        series.update(start + 119 * MINUTE, update("b", 120, false, 3.0));
        assert_eq!(
            (Vec::from_iter(series.values(0)), series.dropped),
            (vec![("a", 2.0)], 1)
        );
        series.update(start + 121 * MINUTE, update("b", 180, false, 4.0));
        assert_eq!(Vec::from_iter(series.values(0)), [("b", 4.0)]);
    }
}
