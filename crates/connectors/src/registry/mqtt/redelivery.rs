//! Tells a message that the broker sends again from a new one that is alike.
//!
//! A broker sends a message again, marked as a duplicate and under the same packet id, until it has
//! the acknowledgement. So each is remembered until the broker has answered a ping that followed
//! that. The stored ones are also in the source's position, which carries them through a crash.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::packet::Publish;

/// Guards against a broker that has given the id to another message. It is short because each
/// batch stores one for every unconfirmed message.
type Digest = [u8; 2];

/// Consecutive packet ids, from the first, as most brokers give them out.
pub type Run = (u16, Vec<Digest>);

struct Entry {
    /// The count of messages that includes it, or 0 if an earlier process stored it.
    count: u64,
    id: u16,
    digest: Digest,
}

#[derive(Default)]
pub struct Unconfirmed {
    /// In the order of their arrival.
    entries: BTreeMap<u64, Entry>,
    by_id: HashMap<u16, u64>,
    next_key: u64,
    /// The messages that have been passed on.
    count: u64,
    /// What this connection must acknowledge, in order: the count that must be safe, the id, the key.
    owed: VecDeque<(u64, u16, u64)>,
    /// The count of pongs by which the broker has the acknowledgements up to a key.
    fences: VecDeque<(u64, u64)>,
}

impl Unconfirmed {
    pub fn restore(runs: Vec<Run>) -> Self {
        let mut unconfirmed = Unconfirmed::default();
        for (first, digests) in runs {
            for (offset, digest) in digests.into_iter().enumerate() {
                unconfirmed.remember(first.wrapping_add(offset as u16), digest);
            }
        }
        unconfirmed
    }

    /// After the first `count` messages.
    pub fn runs(&self, count: u64) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for entry in self
            .entries
            .values()
            .take_while(|entry| entry.count <= count)
        {
            match runs.last_mut() {
                Some((first, run)) if first.wrapping_add(run.len() as u16) == entry.id => {
                    run.push(entry.digest)
                }
                _ => runs.push((entry.id, vec![entry.digest])),
            }
        }
        runs
    }

    pub fn connected(&mut self, has_session: bool) {
        self.owed.clear();
        self.fences.clear();
        if !has_session {
            self.entries.clear();
            self.by_id.clear();
        }
    }

    /// Whether the message is new, and so is to be passed on. One that is not `wanted` is only acknowledged.
    pub fn admit(&mut self, message: &Publish, wanted: bool) -> bool {
        let Some(id) = message.id else {
            self.count += u64::from(wanted);
            return wanted;
        };
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(message.topic.as_bytes());
        hasher.update(&message.payload);
        let digest = (hasher.finalize() as u16).to_le_bytes();

        let known = self.by_id.get(&id).copied();
        let original =
            known.filter(|key| message.is_duplicate && self.entries[key].digest == digest);
        let is_new = wanted && original.is_none();
        self.count += u64::from(is_new);
        let key = original.unwrap_or_else(|| self.remember(id, digest));
        self.owed.push_back((self.entries[&key].count, id, key));
        is_new
    }

    fn remember(&mut self, id: u16, digest: Digest) -> u64 {
        let (key, count) = (self.next_key, self.count);
        self.next_key += 1;
        if let Some(earlier) = self.by_id.insert(id, key) {
            self.entries.remove(&earlier);
        }
        self.entries.insert(key, Entry { count, id, digest });
        key
    }

    pub fn has_messages(&self) -> bool {
        self.count > 0
    }

    /// How many messages the broker has sent on this connection ahead of their acknowledgements.
    pub fn owed(&self) -> usize {
        self.owed.len()
    }

    /// The ids to acknowledge, now that the first `safe` messages are stored. `ping` is the count of
    /// pongs that will show that the broker has them.
    pub(crate) fn take_acks(&mut self, safe: u64, ping: u64) -> Vec<u16> {
        let due = std::iter::from_fn(|| self.owed.pop_front_if(|(count, ..)| *count <= safe));
        let (ids, keys): (Vec<_>, Vec<_>) = due.map(|(_, id, key)| (id, key)).unzip();
        self.fences
            .extend(keys.into_iter().max().map(|key| (ping, key)));
        ids
    }

    pub fn answered(&mut self, pongs: u64) {
        while let Some((_, last)) = self.fences.pop_front_if(|(ping, _)| *ping <= pongs) {
            // Earlier ones that were not sent again had been acknowledged on an earlier connection.
            while let Some(entry) = self
                .entries
                .first_entry()
                .filter(|entry| *entry.key() <= last)
            {
                self.by_id.remove(&entry.remove().id);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(id: u16, is_duplicate: bool, payload: &'static str) -> Publish {
        Publish {
            id: Some(id),
            is_duplicate,
            is_retained: false,
            topic: "t".into(),
            payload: payload.into(),
        }
    }

    #[test]
    fn a_redelivery_is_acknowledged_only_when_its_original_is_stored() {
        let mut seen = Unconfirmed::default();
        assert!((1..=3).all(|id| seen.admit(&message(id, false, "alike"), true)));
        seen.connected(true);
        let again = [1, 2, 3, 4].map(|id| seen.admit(&message(id, true, "alike"), true));
        assert_eq!(again, [false, false, false, true]);
        assert_eq!(
            (seen.take_acks(2, 1), seen.take_acks(4, 2)),
            (vec![1, 2], vec![3, 4])
        );
    }

    #[test]
    fn a_restart_leaves_out_exactly_the_stored_messages() {
        let (mut seen, ids) = (Unconfirmed::default(), [65_534, 65_535, 1, 2]);
        assert!(
            ids.iter()
                .all(|&id| seen.admit(&message(id, false, "alike"), true))
        );
        let mut seen = Unconfirmed::restore(seen.runs(3));
        seen.connected(true);
        assert_eq!(
            ids.map(|id| seen.admit(&message(id, true, "alike"), true)),
            [false, false, false, true]
        );
        assert_eq!(seen.take_acks(0, 1), ids[..3]);
    }

    #[test]
    fn an_id_that_is_used_again_is_a_new_message() {
        let after = |then: fn(&mut Unconfirmed), next| {
            let mut seen = Unconfirmed::default();
            seen.admit(&message(1, false, "a"), true);
            seen.take_acks(1, 1);
            then(&mut seen);
            seen.connected(true);
            seen.admit(&next, true)
        };
        assert!(!after(|_| {}, message(1, true, "a")));
        assert!(after(|_| {}, message(1, false, "a")));
        assert!(after(|_| {}, message(1, true, "b")));
        assert!(after(|seen| seen.answered(1), message(1, true, "a")));
        assert!(after(|seen| seen.connected(false), message(1, true, "a")));
    }
}
