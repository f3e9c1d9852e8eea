//! Rows in the text format of `COPY`, which the server reads as each column's own type.

use std::ops::Range;

use chrono::{DateTime, Datelike};

use super::table::Table;
use crate::Outgoing;
use crate::format::values::Cells;

const NULL: &[u8] = br"\N";

pub fn encode(table: &Table, writer: i64, rows: &Outgoing, range: Range<usize>) -> Vec<u8> {
    let cells = Cells::of_batch(rows.schema(), &rows.batch().slice(range.start, range.len()));
    let (mut text, writer) = (Vec::new(), format!("\t{writer}\n"));
    // Rows of one window come together.
    let mut window = (None, NULL.to_vec());
    for (index, row) in range.enumerate() {
        for column in &cells {
            match column.get(index) {
                Some(value) => escape(value, &mut text),
                None => text.extend_from_slice(NULL),
            }
            text.push(b'\t');
        }
        if !table.replaces_rows {
            text.pop();
            text.push(b'\n');
            continue;
        }
        let due = rows.window(row);
        if due != window.0 {
            window = (
                due,
                due.map_or(NULL.to_vec(), |due| timestamp(due).into_bytes()),
            );
        }
        text.extend_from_slice(&window.1);
        text.extend_from_slice(writer.as_bytes());
    }
    text
}

fn escape(value: &[u8], text: &mut Vec<u8>) {
    for &byte in value {
        match byte {
            b'\\' => text.extend_from_slice(br"\\"),
            b'\t' => text.extend_from_slice(br"\t"),
            b'\n' => text.extend_from_slice(br"\n"),
            b'\r' => text.extend_from_slice(br"\r"),
            // So that the server refuses the value, and cannot take it for the end of one.
            0 => text.extend_from_slice(br"\000"),
            _ => text.push(byte),
        }
    }
}

/// For any due time, since a span of them can be open at either end.
pub fn timestamp(microseconds: i64) -> String {
    match DateTime::from_timestamp_micros(microseconds).filter(|time| time.year() > 0) {
        Some(time) => format!("{:04}-{}", time.year(), time.format("%m-%d %H:%M:%S%.6f")),
        None if microseconds < 0 => "-infinity".into(),
        None => "infinity".into(),
    }
}
