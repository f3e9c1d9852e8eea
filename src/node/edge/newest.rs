//! Tells the cloud of rows that are ahead of trusted time, so that a query added later knows which
//! windows it has missed a part of.

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use fogline_operators::{Batch, DAY};

use fogline_plan::graph::Table;

/// The watermark that `table` would have if its newest plausible row were trusted, if that is higher.
///
/// A stray row far ahead is left out, or it would keep every new query waiting for its date.
pub fn watermark(table: &Table, batch: &Batch, trusted: i64, wall: Option<i64>) -> Option<i64> {
    let times =
        batch.columns()[table.event_time?].as_primitive_opt::<TimestampMicrosecondType>()?;
    let by_stream = (trusted != i64::MIN).then(|| trusted.saturating_add(30 * DAY));
    let by_clock = wall.map(|wall| wall.saturating_add(DAY));
    let horizon = by_stream.into_iter().chain(by_clock).min()?;
    let newest = times
        .iter()
        .flatten()
        .filter(|&time| time <= horizon)
        .max()?;
    let delay = i64::try_from(table.max_delay.as_micros()).ok()?;
    Some(newest.saturating_sub(delay)).filter(|&watermark| watermark > trusted)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::TimestampMicrosecondArray;

    use super::*;

    #[test]
    fn rows_ahead_of_trusted_time_count_but_strays_do_not() {
        let sql = "CREATE TABLE t (ts TIMESTAMP) WITH (event_time = 'ts', max_delay = '1 second');";
        let job = fogline_sql::compile(sql).unwrap();
        let times = TimestampMicrosecondArray::from(vec![9_000_000, 5_000_000, 400 * DAY]);
        let batch = Batch::new(vec![Arc::new(times)], 3);
        let newest = |trusted, wall| watermark(&job.tables()[0], &batch, trusted, wall);
        assert_eq!(newest(0, None), Some(8_000_000));
        assert_eq!(newest(i64::MIN, Some(0)), Some(8_000_000));
        assert_eq!(newest(8_000_000, None), None);
    }
}
