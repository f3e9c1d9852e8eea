use super::*;

const TIMEOUT: Duration = Duration::from_secs(5);

fn pair() -> (Link, Link) {
    (
        Link::new(1, Duration::ZERO, TIMEOUT),
        Link::new(1, Duration::ZERO, TIMEOUT),
    )
}

fn frames(link: &mut Link, now: Duration, accepting: bool) -> Vec<Bytes> {
    let mut frames = Vec::new();
    link.transmit(now, accepting, |frame| frames.push(frame));
    frames
}

fn deliver(to: &mut Link, now: Duration, frames: &[Bytes]) -> Result<Vec<Vec<u8>>, Reason> {
    let messages = frames
        .iter()
        .map(|frame| to.receive(now, Frame::decode(frame).unwrap()));
    messages
        .filter_map(Result::transpose)
        .map(|bytes| Ok(encoding::decode(&bytes?)?))
        .collect()
}

#[test]
fn a_message_larger_than_the_credit_waits_for_more_and_arrives_whole() {
    let (mut sender, mut receiver) = pair();
    let (now, large) = (Duration::ZERO, vec![7_u8; 50_000]);
    sender.send(&large);
    assert_eq!(
        deliver(&mut receiver, now, &frames(&mut sender, now, true)),
        Ok(vec![])
    );

    deliver(&mut sender, now, &frames(&mut receiver, now, false)).unwrap();
    assert!(frames(&mut sender, now, true).is_empty());

    deliver(&mut sender, now, &frames(&mut receiver, now, true)).unwrap();
    assert_eq!(
        deliver(&mut receiver, now, &frames(&mut sender, now, true)),
        Ok(vec![large])
    );
}

#[test]
fn a_lost_last_frame_shows_at_the_next_heartbeat() {
    let (mut sender, mut receiver) = pair();
    sender.send(&vec![1_u8]);
    assert_eq!(frames(&mut sender, Duration::ZERO, true).len(), 1);
    let later = TIMEOUT / HEARTBEATS;
    assert_eq!(
        deliver(&mut receiver, later, &frames(&mut sender, later, true)),
        Err(Reason::Hole)
    );
}

#[test]
fn a_peer_that_ignores_its_credit_is_refused() {
    let (mut sender, mut receiver) = pair();
    sender.send_limit = u64::MAX;
    sender.send(&vec![0_u8; 100_000]);
    let outcome = deliver(
        &mut receiver,
        Duration::ZERO,
        &frames(&mut sender, Duration::ZERO, true),
    );
    assert_eq!(
        outcome,
        Err(Reason::violation("more bytes arrived than were granted"))
    );
}

#[test]
fn a_message_without_end_is_refused_at_the_limit() {
    let (mut sender, mut receiver) = pair();
    let piece = Bytes::from(vec![0; PIECE_BYTES]);
    let mut send = |_| {
        frames(&mut receiver, Duration::ZERO, true);
        let frame = sender.frame(Duration::ZERO, Body::Part(piece.clone()));
        deliver(&mut receiver, Duration::ZERO, &[frame]).is_err()
    };
    assert_eq!(
        (0..2 * MAX_MESSAGE_BYTES / PIECE_BYTES).find(|&count| send(count)),
        Some(MAX_MESSAGE_BYTES / PIECE_BYTES)
    );
}

#[test]
fn a_paced_link_keeps_every_second_within_five_percent() {
    for rate in [8_000.0, 120_000.0] {
        let (mut sender, mut receiver) = pair();
        sender.set_pace(Some(rate), |_| 35);
        sender.send(&vec![0_u8; 2_000_000]);
        let ticks: Vec<usize> = (0..1000)
            .map(|tick| {
                let now = Duration::from_millis(10 * tick);
                let sent = frames(&mut sender, now, true);
                deliver(&mut receiver, now, &sent).unwrap();
                deliver(&mut sender, now, &frames(&mut receiver, now, true)).unwrap();
                sent.iter().map(|frame| frame.len() + 35).sum()
            })
            .collect();
        for second in ticks.windows(100) {
            let share = second.iter().sum::<usize>() as f64 / rate;
            assert!((0.95..=1.05).contains(&share), "{share} of {rate}");
        }
    }
}

#[test]
fn a_newer_protocol_is_refused_by_name() {
    let mut frame = Frame::close(1, Reason::Reset).to_vec();
    frame[0] = 9;
    let arrival = Listening::new(TIMEOUT).receive(Duration::ZERO, 0, None, &frame);
    let Some(Arrival::Refused(reason)) = arrival else {
        panic!("it was not refused")
    };
    assert_eq!(
        reason.to_string(),
        "the peer speaks protocol version 9, and this release speaks version 2"
    );
}
