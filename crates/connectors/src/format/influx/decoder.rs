//! Picks a table's columns out of points.

use fogline_plan::graph::options::INFLUX_TIME;

use super::point::{Point, Value, is_ignored};
use crate::format::json::KeyWatch;
use crate::format::layout::{Layout, TOPIC_COLUMN, same_name};
use crate::format::rows::Origin;
use crate::format::values::{EpochUnit, RowsBuilder, evident_unit};

pub const MEASUREMENT_COLUMN: &str = "_measurement";

#[derive(Default)]
pub struct Decoder {
    watch: KeyWatch,
    /// The nanoseconds in a unit of the timestamps from now on, if their sender has said.
    pub precision: Option<i64>,
}

impl Decoder {
    pub(super) fn for_file(layout: &Layout) -> Self {
        Decoder {
            watch: KeyWatch::for_file(layout),
            precision: None,
        }
    }

    pub(super) fn end_file(&mut self) {
        self.watch.end_file();
    }

    /// Adds the row that one point holds, or rejects it. A blank line or a comment is neither.
    pub fn push_text(&mut self, text: &[u8], origin: Origin, rows: &mut RowsBuilder) {
        if is_ignored(text) {
            return;
        }
        let point = match Point::parse(text) {
            Ok(point) => point,
            Err(mistake) => {
                return rows.reject(origin, format!("not line protocol: {mistake}"), text);
            }
        };
        let (layout, row) = (rows.layout(), rows.add_row(origin));
        self.watch.begin_object(layout);
        for (index, column) in layout.schema.columns.iter().enumerate() {
            let is = |name| column.name.eq_ignore_ascii_case(name);
            let stands_for_time =
                || layout.event_time == Some(index) && find(&point, &column.name).is_none();
            if is(MEASUREMENT_COLUMN) {
                rows.push(row, index, Some(&point.measurement), || text);
            } else if let Some(time) = point.time.filter(|_| is(INFLUX_TIME) || stands_for_time()) {
                let mut digits = itoa::Buffer::new();
                let unit = self.unit_of(time, layout);
                rows.push_epoch(row, index, digits.format(time).as_bytes(), unit, text);
            } else {
                match find(&point, &column.name).filter(|_| !layout.is_reserved(index)) {
                    Some(Value::Text(value)) => rows.push(row, index, Some(value), || text),
                    Some(Value::Typed(value)) => rows.push_typed(row, index, Some(value), || text),
                    None => {
                        rows.push_absent(row, index, || text);
                        if !is(TOPIC_COLUMN) {
                            self.watch.lacked(index);
                        }
                        continue;
                    }
                }
            }
            self.watch.found(index);
        }
        self.watch
            .end_point(point.values.into_iter().map(|(key, _)| key));
    }

    /// The protocol says nanoseconds, but a message has nowhere to say otherwise, and a device that
    /// counts seconds does not mean the first moments of 1970.
    fn unit_of(&self, time: i64, layout: &Layout) -> i64 {
        match (self.precision, layout.notation.epoch_unit) {
            (Some(unit), _) | (None, Some(EpochUnit::Nanoseconds(unit))) => unit,
            _ => evident_unit(time).unwrap_or(1),
        }
    }
}

/// As it is spelt, or else in another letter case. The last wins, so a field hides a tag.
fn find<'p, 'a>(point: &'p Point<'a>, name: &str) -> Option<&'p Value<'a>> {
    let values = || point.values.iter().rev();
    let is_like = |key: &[u8]| match name.is_ascii() {
        true => key.eq_ignore_ascii_case(name.as_bytes()),
        false => str::from_utf8(key).is_ok_and(|key| same_name(key, name)),
    };
    let exact = values().find(|(key, _)| **key == *name.as_bytes());
    let found = exact.or_else(|| values().find(|(key, _)| is_like(key)));
    found.map(|(_, value)| value)
}
