//! Values with their places in an order, packed one after another. They are a stored format.

use super::packing::{put_bytes, put_number, take_bytes, take_number};

/// `place` and then `value` compare as the rows that they come from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Record<'a> {
    pub place: &'a [u8],
    pub value: &'a [u8],
    pub times: u64,
}

impl<'a> Record<'a> {
    pub(super) fn put(self, out: &mut Vec<u8>) {
        put_bytes(out, self.place);
        put_bytes(out, self.value);
        put_number(out, self.times.into());
    }

    pub(super) fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        Some(Record {
            place: take_bytes(bytes)?,
            value: take_bytes(bytes)?,
            times: take_number(bytes)? as u64,
        })
    }
}

/// The records in the order of `key`.
fn sorted<'a>(
    packed: &'a [u8],
    key: impl Fn(Record<'a>) -> [&'a [u8]; 2],
) -> impl Iterator<Item = Record<'a>> {
    // The first bytes of a key settle most comparisons, with no visit to its record.
    let (mut heads, mut rest, mut start) = (Vec::new(), packed, 0);
    while let Some(record) = Record::take(&mut rest) {
        let mut head = [0; size_of::<u128>()];
        (head.iter_mut().zip(key(record)[0])).for_each(|(to, from)| *to = *from);
        let head = u128::from_be_bytes(head);
        heads.push((((head >> 64) as u64, head as u64), start));
        start = packed.len() - rest.len();
    }
    let at = move |start: usize| Record::take(&mut &packed[start..]);
    heads.sort_by_key(|&(head, _)| head);
    for ties in heads.chunk_by_mut(|a, b| a.0 == b.0) {
        ties.sort_by_key(|&(_, start)| at(start).map(&key));
    }
    heads.into_iter().filter_map(move |(_, start)| at(start))
}

pub(super) fn by_place(packed: &[u8]) -> impl Iterator<Item = Record<'_>> {
    sorted(packed, |record| match record.place {
        // All of a group's places are empty, if one is.
        [] => [record.value, &[]],
        place => [place, record.value],
    })
}

/// One record for each distinct value, with its first place and the sum of its counts.
pub(super) fn folded(packed: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let mut records = sorted(packed, |record| [record.value, &[]]).peekable();
    std::iter::from_fn(move || {
        let mut total = records.next()?;
        while let Some(same) = records.next_if(|next| next.value == total.value) {
            total.place = total.place.min(same.place);
            total.times = total.times.saturating_add(same.times);
        }
        Some(total)
    })
}
