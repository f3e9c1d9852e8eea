//! `_late.csv`: the rows that came for closed windows and could not be counted.

use fogline_connectors::{Cells, csv};
use fogline_operators::{Batch, Type};
use fogline_plan::engine::Global;
use fogline_plan::graph::{Job, LaneTime};

pub const FILE: &str = "_late.csv";
pub const HEADER: &[u8] = b"query,time,rows,reason,row\n";

const TOO_OLD: &str = "late: the journal no longer has the other rows of its window";

/// For the rows that `global` has set aside since the last call.
pub fn take_lines(global: &mut Global) -> Vec<u8> {
    let mut text = Vec::new();
    for late in global.take_set_aside() {
        let (job, time) = (global.job(), global.units().times[late.lane].as_ref());
        let time = time.expect("only rows for windows are late");
        let query = &job.queries()[late.query].name;
        write_lines(
            job,
            late.lane,
            time,
            &late.rows,
            [query, TOO_OLD],
            &mut text,
        );
    }
    text
}

/// `rows` have the journal's columns of `lane`. A partial's state shows as its pane, count and keys.
pub fn write_lines(
    job: &Job,
    lane: usize,
    time: &LaneTime,
    rows: &Batch,
    [query, reason]: [&str; 2],
    out: &mut Vec<u8>,
) {
    let schema = job.schema(job.lanes()[lane].from);
    let shown = time
        .row_count
        .map_or(0..time.columns.len(), |count| 1..count);
    let cells = |column: usize| {
        Cells::new(
            &rows.columns()[column],
            schema.columns[time.columns[column]].ty,
        )
    };
    let cells: Vec<_> = shown.map(cells).collect();
    let times = Cells::new(&time.times(rows).columns()[0], Type::Timestamp);
    for row in 0..rows.rows() {
        let texts = [
            times.get(row).unwrap_or_default(),
            &csv::row_text(&cells, row),
        ];
        let [time_text, values] = texts.map(|text| String::from_utf8_lossy(text).into_owned());
        let count = time.weight(rows, row).to_string();
        csv::write_texts([query, &time_text, &count, reason, &values], out);
    }
}
