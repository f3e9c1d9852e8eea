//! Flink's tables for one lane.
//!
//! Flink reads a folder's files in no order, so a watermark taken straight from one file would make
//! the rows of an earlier one late. Instead the script counts the segments that it has read. When it
//! has all up to some number, it writes their watermark to the lane's `clock` folder, and takes the
//! watermark from there. That file shows only after a checkpoint, by when those segments' rows have
//! reached their windows.

use std::path::Path;

use super::{ROLLING, declarations, folder, quoted};
use crate::graph::lane_layout::{self, SEGMENT, WATERMARK};
use crate::graph::{Job, Lane};

/// The lane without its bookkeeping records. A lane of states also has `_time`, the pane as event time.
pub(crate) fn rows_view(job: &Job, lane: &Lane) -> String {
    format!("_{}_rows", lane_layout::name(job, lane))
}

/// The statements that declare it, and for a lane of states the `INSERT` that keeps its clock.
pub fn declare(job: &Job, lane: &Lane, root: &Path) -> (Vec<String>, Option<String>) {
    let (name, schema) = (
        lane_layout::name(job, lane),
        lane_layout::columns(job, lane),
    );
    let (path, mut columns) = (root.join(&name), declarations(&schema));
    columns.push(format!("{SEGMENT} BIGINT"));
    let mut is_row = format!("{SEGMENT} IS NULL");
    let (mut statements, mut insert) = (Vec::new(), None);
    if let Some(pane) = schema.columns.first().filter(|_| lane.pane.is_some()) {
        let pane = quoted(&pane.name);
        is_row = format!("{pane} IS NOT NULL");
        columns.extend([
            format!("{WATERMARK} TIMESTAMP(3)"),
            "_clock TIMESTAMP(3)".into(),
            "_now AS PROCTIME()".into(),
            format!(
                "_time AS CAST(COALESCE({pane}, TIMESTAMP '1970-01-01 00:00:00') AS TIMESTAMP(3))"
            ),
            "WATERMARK FOR _time AS _clock - INTERVAL '0.001' SECOND".into(),
        ]);
        statements.push(format!(
            "CREATE TEMPORARY TABLE _{name}_clock (_clock TIMESTAMP(3)) WITH (\n  {},\n  'format' = 'json',\n  {ROLLING}\n);",
            folder(&path.join("clock")),
        ));
        insert = Some(format!(
            "INSERT INTO _{name}_clock
SELECT closed FROM (
  SELECT COUNT(*) OVER so_far AS seen, MAX({SEGMENT}) OVER so_far AS highest,
         MAX({WATERMARK}) OVER so_far AS closed
  FROM _{name} WHERE {SEGMENT} IS NOT NULL
  WINDOW so_far AS (ORDER BY _now ROWS UNBOUNDED PRECEDING)
) WHERE seen = highest AND closed IS NOT NULL;"
        ));
    }
    statements.push(format!(
        "CREATE TEMPORARY TABLE _{name} (\n  {}\n) WITH (\n  {},\n  'format' = 'json',\n  'source.monitor-interval' = '1 s'\n);",
        columns.join(",\n  "),
        folder(&path),
    ));
    let rows = rows_view(job, lane);
    statements.push(format!(
        "CREATE TEMPORARY VIEW {rows} AS\nSELECT * FROM _{name} WHERE {is_row};"
    ));
    (statements, insert)
}
