use super::*;
use crate::message::{FogHello, Hello};

const TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(120);
const STEP: Duration = Duration::from_millis(10);

/// A dialler and a listener, with nothing between them.
struct Pair {
    ends: [Link; 2],
    now: Duration,
    /// What each has sent.
    frames: [Vec<Bytes>; 2],
    is_cut: bool,
}

impl Pair {
    fn new() -> Self {
        let end = |is_dialler| Link::new(1, Duration::ZERO, TIMEOUT, |_| 35, is_dialler);
        let mut pair = Pair {
            ends: [end(true), end(false)],
            now: Duration::ZERO,
            frames: Default::default(),
            is_cut: false,
        };
        pair.ends[1].is_probing = true;
        pair.run(STEP);
        pair.ends[0].set_keepalive(pair.now, KEEPALIVE);
        pair.run(TIMEOUT);
        pair
    }

    fn step(&mut self) -> Result<(), Reason> {
        self.now += STEP;
        for from in 0..2 {
            let mut frames = Vec::new();
            self.ends[from].transmit(self.now, |frame| frames.push(frame));
            for frame in frames.iter().filter(|_| !self.is_cut) {
                self.ends[1 - from].receive(self.now, Frame::decode(frame).unwrap())?;
            }
            self.frames[from].extend(frames);
        }
        match self.ends.iter().any(|end| end.liveness.is_silent(self.now)) {
            true => Err(Reason::Silent),
            false => Ok(()),
        }
    }

    /// Gives what each end sends meanwhile.
    fn run(&mut self, time: Duration) -> [Vec<Bytes>; 2] {
        (0..time.div_duration_f64(STEP) as u32).for_each(|_| self.step().unwrap());
        std::mem::take(&mut self.frames)
    }

    /// How long it takes to fail, and why.
    fn fail(&mut self) -> (Duration, Reason) {
        let start = self.now;
        let reason = (0..100_000).find_map(|_| self.step().err()).unwrap();
        (self.now - start, reason)
    }

    fn arrived(&mut self) -> Vec<(Stream, usize)> {
        let messages = std::iter::from_fn(|| self.ends[1].next_message());
        messages
            .map(|(stream, bytes)| (stream, bytes.len()))
            .collect()
    }
}

fn filler(bytes: usize) -> Bytes {
    vec![7; bytes].into()
}

#[test]
fn an_idle_link_sends_one_heartbeat_each_keepalive_and_its_death_shows_then() {
    let mut pair = Pair::new();
    assert_eq!(
        pair.run(10 * KEEPALIVE).map(|frames| frames.len()),
        [10, 10]
    );
    pair.is_cut = true;
    let (time, reason) = pair.fail();
    assert!(reason == Reason::Silent && time < KEEPALIVE + TIMEOUT);
}

#[test]
fn a_link_with_a_message_in_flight_or_waiting_for_credit_fails_within_its_timeout() {
    for is_blocked in [false, true] {
        let mut pair = Pair::new();
        if is_blocked {
            pair.ends[1].is_accepting = false;
            pair.ends[0].send(Stream::Rows, &filler(50_000));
            pair.run(3 * KEEPALIVE);
        }
        pair.is_cut = true;
        pair.ends[0].send(Stream::Rows, &filler(1));
        assert!(pair.fail().0 <= TIMEOUT + 2 * STEP, "{is_blocked}");
    }
}

#[test]
fn a_listener_misses_a_busy_peer_within_the_timeout_and_asks_an_idle_one_once() {
    for is_dead in [false, true] {
        let mut pair = Pair::new();
        for _ in 0..5 {
            pair.run(TIMEOUT / 5);
            pair.ends[0].send_by(Stream::Control, &filler(1), pair.now);
        }
        pair.run(STEP);
        pair.is_cut = is_dead;
        match is_dead {
            true => assert!(pair.fail().0 <= TIMEOUT + STEP),
            false => assert_eq!(pair.run(KEEPALIVE / 2).map(|frames| frames.len()), [1, 1]),
        }
    }
}

#[test]
fn what_can_wait_rides_on_the_next_frame_or_leaves_when_it_is_due() {
    let mut pair = Pair::new();
    pair.ends[0].send_by(Stream::Scrapes, &filler(9), WHENEVER);
    assert!(pair.run(KEEPALIVE / 2)[0].is_empty());
    pair.ends[0].send(Stream::Rows, &filler(19));
    pair.ends[1].send_by(Stream::Rows, &filler(1), WHENEVER);
    assert_eq!(pair.run(TIMEOUT).map(|frames| frames.len()), [1, 1]);
    assert_eq!(pair.arrived().len(), 2);
    assert!(pair.ends[0].next_message().is_some());

    pair.ends[0].send_by(Stream::Control, &filler(9), pair.now + TIMEOUT);
    assert_eq!(pair.run(2 * TIMEOUT).map(|frames| frames.len()), [1, 0]);
}

#[test]
fn rows_without_credit_hold_up_no_other_stream_and_then_arrive_whole() {
    let mut pair = Pair::new();
    pair.ends[1].is_accepting = false;
    for stream in [Stream::Rows, Stream::Relay] {
        pair.ends[0].send(stream, &filler(50_000));
    }
    pair.run(TIMEOUT);
    assert_eq!(pair.arrived(), [(Stream::Relay, 50_003)]);
    pair.ends[1].is_accepting = true;
    pair.run(TIMEOUT);
    assert_eq!(pair.arrived(), [(Stream::Rows, 50_003)]);
}

#[test]
fn a_paced_link_keeps_every_second_near_its_rate_and_shares_it_evenly() {
    for rate in [20_000.0, 120_000.0] {
        let mut pair = Pair::new();
        pair.ends[0].set_pace(Some(rate));
        for stream in [Stream::Rows, Stream::Relay] {
            pair.ends[0].send(stream, &filler(2_000_000));
        }
        let bytes = |frame: &Bytes| Packets::of(frame.len(), |_| 35).bytes();
        let steps =
            Vec::from_iter((0..1000).map(|_| pair.run(STEP)[0].iter().map(bytes).sum::<u64>()));
        // The first pays for the handshake.
        for second in steps[100..].windows(100) {
            let share = second.iter().sum::<u64>() as f64 / rate;
            assert!((0.95..=1.05).contains(&share), "{share} of {rate}");
        }
        let [rows, relayed] = [Stream::Rows, Stream::Relay].map(|own| pair.ends[0].sent_bytes(own));
        assert!(rows.abs_diff(relayed) < 2 * FRAME_BYTES as u64);
    }
}

#[test]
fn a_lost_last_frame_shows_at_the_next_heartbeat() {
    let mut pair = Pair::new();
    pair.ends[0].send_by(Stream::Control, &filler(1), pair.now);
    pair.is_cut = true;
    pair.run(STEP);
    pair.is_cut = false;
    assert_eq!(pair.fail().1, Reason::Hole);
}

#[test]
fn a_peer_that_ignores_its_credit_is_refused() {
    let mut pair = Pair::new();
    pair.ends[0].outgoing[Stream::Rows as usize].limit = u64::MAX;
    pair.ends[0].send(Stream::Rows, &filler(100_000));
    assert_eq!(
        pair.fail().1,
        Reason::violation("more arrived than was granted")
    );
}

#[test]
fn a_message_without_end_is_refused_at_the_limit() {
    let mut pair = Pair::new();
    pair.ends[0].send(Stream::Rows, &filler(MAX_MESSAGE_BYTES));
    assert!(pair.fail().1.to_string().contains("a message is over"));
}

#[test]
fn another_version_is_refused_and_its_sender_is_known_by_name() {
    // As the last release opens a link.
    let open = b"\x02\x4d\x00\x00\x08\x01\x05fog-1\x02";
    assert_eq!(Frame::sender(open).unwrap(), "fog-1");
    let mut listening = Listening::new(TIMEOUT, |_| 0);
    let arrival = listening.receive(Duration::ZERO, 0, None, open);
    assert!(matches!(arrival, Some(Arrival::Refused)));
    let [(_, answer)] = &listening.take_frames(Duration::ZERO, true)[..] else {
        panic!("it was not told");
    };
    assert_eq!(
        Frame::decode(answer).unwrap().body,
        Body::Close(Reason::Version(2))
    );
}

#[test]
fn a_dialler_backs_off_from_silence_and_further_from_refusals() {
    let attempts = |reason: Reason| {
        let mut dialing = Dialing::new(1, TIMEOUT, KEEPALIVE / 4, |_| 0, 1);
        let hello = Hello::Fog(FogHello {
            name: "fog-1".into(),
            process: 1,
            parts: Vec::new(),
        });
        let has_dialled = |tick: &u32| {
            dialing
                .keep_up(*tick * 10 * STEP, || Some(hello.clone()))
                .unwrap();
            let has_dialled = dialing.link().is_some();
            dialing.close(*tick * 10 * STEP, &reason);
            has_dialled
        };
        (0..36_000).filter(has_dialled).count()
    };
    let (unanswered, refused) = (attempts(Reason::Disconnected), attempts(Reason::Full));
    assert!(
        (150..300).contains(&unanswered) && refused < 30,
        "{unanswered} {refused}"
    );
    assert!(attempts(Reason::Handshake) < 90);
}
