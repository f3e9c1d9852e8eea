//! Writes rows in InfluxDB's line protocol: text as tags, one timestamp as the time, the rest as fields.

use std::io::Write;

use fogline_operators::{Batch, Schema, Type, Zone};

use super::values::Cells;

const TIME: &str = "time";

/// The column called `time`, or else the first timestamp. An error says why no row could be written.
pub fn time_column(schema: &Schema) -> Result<usize, String> {
    let columns = || schema.columns.iter();
    let is_time = |ty| matches!(ty, Type::Timestamp | Type::Date);
    let named = columns().position(|column| column.name.eq_ignore_ascii_case(TIME));
    let first = |ty| columns().position(|column| column.ty == ty);
    let time = named.or(first(Type::Timestamp)).or(first(Type::Date));
    // The receiver's own clock would give one time to a whole batch, and keep one row of each series.
    let time = time.ok_or("`format = 'influx'` needs a TIMESTAMP column for each point's time")?;
    if !is_time(schema.columns[time].ty) {
        return Err(format!(
            "with `format = 'influx'`, `{TIME}` must be a TIMESTAMP"
        ));
    }
    if columns()
        .filter(|column| column.ty.held() != Type::Text)
        .count()
        < 2
    {
        return Err("`format = 'influx'` needs a column that is not text, for a field".into());
    }
    Ok(time)
}

/// For each row its line, or why it has none.
pub fn lines(
    measurement: &str,
    zone: Zone,
    schema: &Schema,
    batch: &Batch,
) -> Vec<Result<Vec<u8>, String>> {
    let time = match time_column(schema) {
        Ok(time) => time,
        Err(reason) => return vec![Err(reason); batch.rows()],
    };
    let cells = Cells::of_batch(schema, batch);
    let columns = (0..cells.len()).filter(|&column| column != time);
    let (mut tags, fields): (Vec<_>, Vec<_>) =
        columns.partition(|&column| schema.columns[column].ty.held() == Type::Text);
    // The receiver would otherwise sort them for each line.
    tags.sort_by_key(|&column| &schema.columns[column].name);
    let line = |row| {
        let mut line = Vec::new();
        if let Some(rest) = measurement.strip_prefix('#') {
            line.extend_from_slice(b"%23");
            escape(rest.as_bytes(), b", ", &mut line);
        } else {
            escape(measurement.as_bytes(), b", ", &mut line);
        }
        let key = |separator, column: usize, line: &mut Vec<u8>| {
            line.push(separator);
            escape(schema.columns[column].name.as_bytes(), b",= ", line);
            line.push(b'=');
        };
        for &tag in &tags {
            if let Some(value) = cells[tag].get(row).filter(|value| !value.is_empty()) {
                key(b',', tag, &mut line);
                escape(value, b",= ", &mut line);
            }
        }
        let mut separator = b' ';
        for &field in &fields {
            let (before, after): (&[u8], &[u8]) = match schema.columns[field].ty {
                Type::Integer { .. } => (b"", b"i"),
                Type::Timestamp | Type::Date => (b"\"", b"\""),
                _ => (b"", b""),
            };
            let is_finite = |value: &&[u8]| !matches!(*value, b"nan" | b"-nan" | b"inf" | b"-inf");
            if let Some(value) = cells[field].get(row).filter(is_finite) {
                key(std::mem::replace(&mut separator, b','), field, &mut line);
                line.extend([before, value, after].into_iter().flatten());
            }
        }
        if separator == b' ' {
            return Err("a point needs a field, and all of its own are NULL or not finite".into());
        }
        cells[time].get(row).ok_or("its time is NULL")?;
        let nanoseconds = zone
            .earliest_utc(batch.integers(time)[row])
            .and_then(|micros| micros.checked_mul(1000));
        let nanoseconds = nanoseconds.ok_or("its time is not between 1678 and 2262")?;
        writeln!(line, " {nanoseconds}").expect("writing to memory cannot fail");
        Ok(line)
    };
    (0..batch.rows()).map(line).collect()
}

/// The protocol has no escape for a line end, and its readers disagree on a backslash. So those are
/// percent-encoded, as is a `%` that would otherwise read as such an encoding.
fn escape(text: &[u8], special: &[u8], line: &mut Vec<u8>) {
    for (index, &byte) in text.iter().enumerate() {
        let is_hex = |next: &[u8]| next.iter().all(u8::is_ascii_hexdigit);
        let is_ambiguous = byte == b'%' && text.get(index + 1..index + 3).is_some_and(is_hex);
        if byte == b'\\' || byte.is_ascii_control() || is_ambiguous {
            write!(line, "%{byte:02X}").expect("writing to memory cannot fail");
        } else if special.contains(&byte) {
            line.extend([b'\\', byte]);
        } else {
            line.push(byte);
        }
    }
}
