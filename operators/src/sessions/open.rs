//! The open sessions, by key for the rows that join them, and by end for the watermark.

use std::collections::{BTreeMap, BTreeSet};

/// Where a span is: the index of its batch, and its row there.
pub(super) type Place = (usize, usize);

/// Both trees' entries for one session, with their spare room.
const SESSION_BYTES: usize = 160;

pub(super) struct Session {
    pub start: i64,
    pub end: i64,
    pub spans: Vec<Place>,
}

#[derive(Default)]
pub(super) struct OpenSessions {
    /// By key and start. Those of one key never overlap.
    by_key: BTreeMap<(usize, i64), Session>,
    /// The end, the key and the start of each.
    by_end: BTreeSet<(i64, usize, i64)>,
    spans: usize,
}

impl OpenSessions {
    /// Adds a span, which makes one session of all those of `key` that it overlaps.
    pub(super) fn add(&mut self, key: usize, start: i64, end: i64, place: Place) {
        let mut joined = Session {
            start,
            end,
            spans: Vec::new(),
        };
        // Damaged state may have spans of no length, which must not displace each other.
        let last = start.max(end.saturating_sub(1));
        while let Some((&found, other)) =
            self.by_key.range((key, i64::MIN)..=(key, last)).next_back()
            && (other.end > start || other.start == start)
            && let Some(mut other) = self.by_key.remove(&found)
        {
            self.by_end.remove(&(other.end, key, other.start));
            (joined.start, joined.end) = (joined.start.min(other.start), joined.end.max(other.end));
            if other.spans.len() > joined.spans.len() {
                std::mem::swap(&mut other.spans, &mut joined.spans);
            }
            joined.spans.extend(other.spans);
        }
        joined.spans.push(place);
        self.spans += 1;
        self.by_end.insert((joined.end, key, joined.start));
        self.by_key.insert((key, joined.start), joined);
    }

    /// Takes out the sessions that have ended by `time`, in the order of their ends.
    pub(super) fn take_ended(&mut self, time: i64) -> Vec<Session> {
        let mut ended = Vec::new();
        while let Some(&(end, key, start)) = self.by_end.first()
            && end <= time
        {
            self.by_end.pop_first();
            ended.extend(self.by_key.remove(&(key, start)));
        }
        self.spans -= ended
            .iter()
            .map(|session| session.spans.len())
            .sum::<usize>();
        ended
    }

    pub(super) fn first_end(&self) -> Option<i64> {
        self.by_end.first().map(|&(end, ..)| end)
    }

    pub(super) fn places(&self) -> impl Iterator<Item = Place> {
        self.by_key
            .values()
            .flat_map(|session| session.spans.iter().copied())
    }

    pub(super) fn spans(&self) -> usize {
        self.spans
    }

    pub(super) fn bytes(&self) -> usize {
        self.by_key.len() * SESSION_BYTES + self.spans * size_of::<Place>()
    }
}
