//! `string_agg` and `mode`, from each value and its place in an order.

use std::cmp::Reverse;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};

use super::directions::Directions;
use super::records::{self, Record};
use super::{Accumulator, growth, sort_key};
use crate::Type;
use crate::arrays::{binaries, for_each_valid};
use crate::value::{Value, ValueRef, Values};

/// Repeats are folded when a group has doubled and has also grown by this much.
const SLACK_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Summary {
    /// The most frequent value. Of a tie, the one that came first.
    Mode,
    /// The texts, with the second argument between them. That is a constant of so many bytes.
    Joined { separator: usize, distinct: bool },
}

#[derive(Default)]
struct Group {
    records: Vec<u8>,
    bytes_after_fold: usize,
}

/// Its arguments are the value, any separator, then the keys of the order.
pub(super) struct Sequence {
    summary: Summary,
    directions: Directions,
    ty: Type,
    groups: Vec<Group>,
    record_bytes: usize,
}

impl Sequence {
    pub(super) fn new(summary: Summary, directions: Directions, ty: Type) -> Self {
        Sequence {
            summary,
            directions,
            ty,
            groups: Vec::new(),
            record_bytes: 0,
        }
    }

    fn keeps_repeats(&self) -> bool {
        matches!(
            self.summary,
            Summary::Joined {
                distinct: false,
                ..
            }
        )
    }

    fn add(&mut self, group: usize, record: Record) {
        let folds = !self.keeps_repeats();
        let group = &mut self.groups[group];
        self.record_bytes -= group.records.len();
        record.put(&mut group.records);
        if folds && group.records.len() > 2 * group.bytes_after_fold + SLACK_BYTES {
            group.records = fold(&group.records);
            group.bytes_after_fold = group.records.len();
        }
        self.record_bytes += group.records.len();
    }

    fn mode(&self, records: &[u8]) -> Option<Value> {
        let best = records::folded(records).min_by_key(|&record| (Reverse(record.times), record));
        Some(Value::from(match self.ty.held() {
            Type::Text => ValueRef::Text(str::from_utf8(best?.value).ok()?),
            ty => ValueRef::of_ordinal(sort_key::ordinal(best?.value)?, ty),
        }))
    }
}

fn fold(records: &[u8]) -> Vec<u8> {
    let mut folded = Vec::with_capacity(records.len());
    records::folded(records).for_each(|record| record.put(&mut folded));
    folded
}

fn join(records: &[u8], separator: usize) -> Option<Value> {
    let mut values = records::by_place(records).map(|record| record.value);
    let mut text = values.next()?.get(separator..)?.to_vec();
    values.for_each(|value| text.extend_from_slice(value));
    Some(Value::Text(String::from_utf8(text).ok()?.into()))
}

impl Accumulator for Sequence {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.groups, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let (own, keys) = args.split_at(args.len() - self.directions.iter().count());
        let own: Vec<_> = own.iter().map(Values::of).collect();
        let keys: Vec<_> = keys.iter().map(|key| (key, Values::of(key))).collect();
        let (mut place, mut value) = (Vec::new(), Vec::new());
        for_each_valid(&args[0], |row| {
            place.clear();
            for ((key, values), direction) in keys.iter().zip(self.directions.iter()) {
                let key = key.is_valid(row).then(|| values.get(row));
                sort_key::put_key(&mut place, key, direction);
            }
            // Each text is kept after its separator, so that the state's size bounds the result's.
            value.clear();
            for part in own.iter().rev() {
                match part.get(row).ordinal() {
                    Ok(ordinal) => sort_key::put_ordinal(&mut value, ordinal),
                    Err(text) => value.extend_from_slice(text.as_bytes()),
                }
            }
            let record = Record {
                place: &place,
                value: &value,
                times: 1,
            };
            self.add(groups[row], record);
        });
    }

    fn state(&self) -> Vec<ArrayRef> {
        let keeps_repeats = self.keeps_repeats();
        vec![binaries(&self.groups, |out, group| match keeps_repeats {
            true => out.extend_from_slice(&group.records),
            false => records::folded(&group.records).for_each(|record| record.put(out)),
        })]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        let packed = state[0].as_binary::<i32>();
        for_each_valid(&state[0], |row| {
            let mut bytes = packed.value(row);
            while let Some(record) = Record::take(&mut bytes) {
                self.add(groups[row], record);
            }
        });
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        let value = |Group { records, .. }: &Group| match self.summary {
            Summary::Mode => self.mode(records),
            Summary::Joined { separator, .. } if self.keeps_repeats() => join(records, separator),
            Summary::Joined { separator, .. } => join(&fold(records), separator),
        };
        let values: Vec<_> = self.groups.iter().map(value).collect();
        Value::array(self.ty, values.iter().map(Option::as_ref))
    }

    fn bytes(&self) -> usize {
        // With the vectors' spare room.
        size_of_val(&self.groups[..]) + self.record_bytes * 3 / 2
    }
}
