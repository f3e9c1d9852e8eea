//! How far the end of input closes time.
//!
//! It emits everything, but another edge may yet bring later rows, so it closes only what it emitted.
//! Even that stops at a long gap: one row dated 2088 must not make every row until then late.

use crate::DAY;

const LONGEST_GAP: i64 = 30 * DAY;

/// Where `closed` goes when the spans, each a start and an end, are emitted at the end of input.
pub(crate) fn close(closed: i64, mut spans: Vec<(i64, i64)>) -> i64 {
    spans.sort_unstable();
    spans.into_iter().fold(closed, |closed, (start, end)| {
        let is_near = closed == i64::MIN || start.saturating_sub(closed) <= LONGEST_GAP;
        if is_near { closed.max(end) } else { closed }
    })
}
