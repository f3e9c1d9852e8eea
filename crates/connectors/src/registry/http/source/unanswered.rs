//! The requests whose rows wait for a sync, and when to ask for one.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::answer::{AnswerSlot, no_content};
use super::listener::MAX_CONNECTIONS;

/// How long a request waits for others to share a sync with. Telegraf and Arduino's client give up
/// after five seconds, and a slow card needs some of those.
const SHARING_TIME: Duration = Duration::from_secs(2);
/// A host that posts this soon after an answer was waiting for it, and probably has more.
const REACTION_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Unanswered {
    /// The count of those that have been answered.
    confirmed: u64,
    waiting: VecDeque<(AnswerSlot, IpAddr, Instant)>,
    /// Who got the last answers, and when.
    answered: Option<(Vec<IpAddr>, Instant)>,
}

impl Unanswered {
    /// Takes a request that has `waited` to be read. Tells when the next sync is due.
    pub fn add(
        &mut self,
        answer: AnswerSlot,
        peer: IpAddr,
        waited: Duration,
        now: Instant,
    ) -> Instant {
        let is_held_up = self.answered.as_ref().is_some_and(|(peers, at)| {
            now.saturating_duration_since(*at) < REACTION_TIME + waited && peers.contains(&peer)
        });
        // Each holds a connection, and others need one.
        let is_crowded = self.waiting.len() >= MAX_CONNECTIONS / 2;
        let due = match is_held_up || is_crowded {
            true => now,
            false => now + SHARING_TIME.saturating_sub(waited),
        };
        // A later request must not put off an earlier one's sync.
        let due = self
            .waiting
            .back()
            .map_or(due, |&(.., earlier)| earlier.min(due));
        self.waiting.push_back((answer, peer, due));
        due
    }

    /// Answers all of the first `count` requests that there have ever been.
    pub fn confirm(&mut self, count: u64, now: Instant) {
        let new = (count.saturating_sub(self.confirmed) as usize).min(self.waiting.len());
        self.confirmed += new as u64;
        let answer =
            |(answer, peer, _): (AnswerSlot, _, _)| answer.send(no_content()).ok().map(|()| peer);
        self.answered = Some((self.waiting.drain(..new).filter_map(answer).collect(), now));
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[test]
    fn requests_share_a_sync_unless_their_sender_is_held_up() {
        let (mut unanswered, start) = (Unanswered::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        let mut answers = Vec::new();
        let mut add = |unanswered: &mut Unanswered, host, millis| {
            let (slot, answer) = oneshot::channel();
            answers.push(answer);
            unanswered.add(slot, [127, 0, 0, host].into(), Duration::ZERO, at(millis))
        };
        assert_eq!(add(&mut unanswered, 1, 0), at(2000));
        assert_eq!(add(&mut unanswered, 2, 1500), at(2000));
        unanswered.confirm(2, at(2000));
        assert_eq!(add(&mut unanswered, 3, 2010), at(4010));
        assert_eq!(add(&mut unanswered, 1, 2020), at(2020));
        unanswered.confirm(3, at(2030));
        let answered = answers.iter_mut().map(|answer| answer.try_recv().is_ok());
        assert_eq!(Vec::from_iter(answered), [true, true, true, false]);
    }
}
