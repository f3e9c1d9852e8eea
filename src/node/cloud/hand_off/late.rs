//! The other engine cannot correct a window, so rows for one that it may have closed are listed.

use std::collections::BTreeMap;

use fogline_operators::Batch;
use fogline_plan::graph::{Job, Units};

use crate::node::results::late;

const REASON: &str = "late: its window had been handed off";

/// The rows of `batch` that are not late at the watermark `promised`. The others are added to the
/// list, and counted by query.
pub fn withhold(
    job: &Job,
    units: &Units,
    lane: usize,
    batch: &Batch,
    promised: i64,
    (list, counts): (&mut Vec<u8>, &mut BTreeMap<String, u64>),
) -> Batch {
    let Some(time) = &units.times[lane] else {
        return batch.clone();
    };
    let rows = batch.select(&time.columns);
    let times = time.times(&rows);
    let queries = job.lanes()[lane].queries.iter();
    let reaches: Vec<_> = queries
        .filter_map(|&query| Some((query, units.reaches[query].get(&lane)?)))
        .collect();
    let is_late = |row: usize| {
        reaches
            .iter()
            .any(|(_, reach)| reach.first(times.integers(0)[row]) <= promised)
    };
    let late = rows.keep(is_late);
    if late.is_empty() {
        return batch.clone();
    }
    let weights = (0..late.rows()).map(|row| time.weight(&late, row));
    let count = weights.fold(0, u64::saturating_add);
    for &(query, _) in &reaches {
        let name = &job.queries()[query].name;
        late::write_lines(job, lane, time, &late, [name, REASON], list);
        let total = counts.entry(name.clone()).or_default();
        *total = count.saturating_add(*total);
    }
    batch.keep(|row| !is_late(row))
}
