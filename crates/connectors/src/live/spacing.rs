//! Keeps a busy input's batches apart, unless that holds up its sender.

use std::time::{Duration, Instant};

/// A sender that has fallen silent in so many batches in a row is waiting for acknowledgements.
const TELLING_STALLS: u32 = 3;
/// For how long its batches then go at once.
const RESPITE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Spacing {
    last_batch: Option<Instant>,
    stalls: u32,
    suspended_until: Option<Instant>,
}

impl Spacing {
    /// When the batch was given from which the next is to keep its distance, if there is one.
    pub fn follows(&self) -> Option<Instant> {
        (self.last_batch).filter(|&last| self.suspended_until.is_none_or(|end| last >= end))
    }

    /// A batch is given. Its sender wants an acknowledgement by `due`.
    pub fn note_batch(&mut self, now: Instant, due: Option<Instant>) {
        let has_stalled = self.follows().is_some() && due.is_some_and(|due| due <= now);
        self.stalls = if has_stalled { self.stalls + 1 } else { 0 };
        if self.stalls == TELLING_STALLS {
            self.suspended_until = Some(now + RESPITE);
        }
        self.last_batch = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 3,000 batches, one a millisecond, are spaced if the sender stalls in each `nth`.
    fn spaced(nth: u64) -> usize {
        let (mut spacing, start) = (Spacing::default(), Instant::now());
        let is_spaced = |batch: &u64| {
            let now = start + Duration::from_millis(*batch);
            spacing.note_batch(now, batch.is_multiple_of(nth).then_some(now));
            spacing.follows().is_some()
        };
        (0..3_000).filter(is_spaced).count()
    }

    #[test]
    fn only_a_sender_that_keeps_stalling_is_spared_the_wait() {
        assert_eq!([spaced(1), spaced(2)], [9, 3_000]);
    }
}
