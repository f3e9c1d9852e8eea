//! What the cloud is told of an edge's rejected rows, besides their count.

use std::time::Duration;

use fogline_protocol::message::{MAX_REASON_CHARS, Rejection};

/// Reasons quote values, so each row's may be new. They are told ever less often, to spare a metered link.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Rejections {
    told: Rejection,
    /// When rows were last rejected, until that can be put in the cloud's time.
    undated: Option<Duration>,
    untold_reason: Option<String>,
    wait: Duration,
    next_reason: Duration,
}

impl Rejections {
    pub fn note(&mut self, now: Duration, table: &str, reason: &str) {
        let reason = format!("in `{table}`, {reason}");
        self.untold_reason = Some(reason.chars().take(MAX_REASON_CHARS).collect());
        self.undated = Some(now);
    }

    /// `wall` is the cloud's clock, once that has been heard.
    pub fn latest(&mut self, now: Duration, wall: Option<i64>) -> Rejection {
        if let Some(wall) = wall
            && let Some(at) = self.undated.take()
        {
            let age = now.saturating_sub(at).as_micros() as i64;
            self.told.at = Some(wall.saturating_sub(age));
        }
        if now >= self.next_reason && self.untold_reason.is_some() {
            let is_after_lull = now >= self.next_reason + LONGEST_WAIT;
            self.wait = match is_after_lull {
                true => FIRST_WAIT,
                false => (2 * self.wait).clamp(FIRST_WAIT, LONGEST_WAIT),
            };
            (self.told.reason, self.next_reason) = (self.untold_reason.take(), now + self.wait);
        }
        self.told.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_flood_of_reasons_is_rationed_and_the_last_is_told_in_the_end() {
        let (mut rejections, mut told) = (Rejections::default(), BTreeSet::new());
        for second in 0..3_600 {
            let now = Duration::from_secs(second);
            rejections.note(now, "t", &format!("bad {second}"));
            told.insert(rejections.latest(now, None).reason);
        }
        assert!((10..25).contains(&told.len()), "{told:?}");
        let last = rejections.latest(Duration::from_secs(3_899), Some(1_000_000_000));
        assert_eq!(last.reason.as_deref(), Some("in `t`, bad 3599"));
        assert_eq!(last.at, Some(700_000_000));
    }
}
