//! PULL and SUB on loopback, with publishers that leave before their messages have been read.

use std::fs;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_blocking;

use super::*;
use crate::tests::{
    ANY_PORT, PATIENCE, PING, Site, accept_as, handshake_of, raw_listener, read_frame,
    shake_hands_as, soon,
};
use crate::zmtp::write_unencrypted;
use crate::{MAX_INPUT_BYTES, Push, Security};

/// Messages that count from zero, each followed by `then`.
fn numbered(count: usize, then: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for number in 0..count {
        write_unencrypted(&[number.to_string().as_bytes()], &mut bytes);
        bytes.extend(then);
    }
    bytes
}

/// Waits for the first message, and for each of the others as long as `patience`.
async fn expect(
    count: usize,
    patience: Duration,
    mut receive: impl FnMut(Duration) -> Option<Bytes> + Send + 'static,
) {
    let check = move || {
        for number in 0..count {
            let message = receive(if number == 0 { PATIENCE } else { patience });
            assert_eq!(message, Some(number.to_string().into()), "of {count}");
        }
    };
    spawn_blocking(check).await.unwrap();
}

async fn sub(prefix: &str) -> (Sub, TcpListener, TcpStream) {
    let (listener, endpoint) = raw_listener().await;
    let sub = Sub::connect(&endpoint, prefix, &Security::default()).unwrap();
    let mut publisher = accept_as(&listener, "PUB").await;
    let subscription = read_frame(&mut publisher).await.unwrap();
    assert!(subscription.ends_with(prefix.as_bytes()));
    (sub, listener, publisher)
}

async fn pull() -> (Pull, TcpStream) {
    let pull = Pull::bind(ANY_PORT, &Security::default()).unwrap();
    let stream = TcpStream::connect(pull.endpoint().replace("tcp://", "")).await;
    let mut publisher = shake_hands_as(stream.unwrap(), "PUSH").await;
    // The answer proves that the handshake is over on both sides.
    publisher.write_all(PING).await.unwrap();
    read_frame(&mut publisher).await.unwrap();
    (pull, publisher)
}

#[tokio::test]
async fn sub_keeps_the_last_messages_of_a_publisher_that_has_closed() {
    let (mut sub, listener, mut publisher) = sub("").await;
    publisher.write_all(&numbered(50, b"")).await.unwrap();
    drop(publisher);
    // So it has seen the end, and nothing has been read yet.
    let _again = accept_as(&listener, "PUB").await;
    expect(50, Duration::ZERO, move |wait| sub.recv_timeout(wait)).await;
}

#[tokio::test]
async fn a_reader_that_is_far_behind_at_the_close_misses_nothing() {
    const COUNT: usize = 100_000;
    let publish = async |mut to: TcpStream| {
        soon(to.write_all(&numbered(COUNT, b""))).await.unwrap();
    };
    let (mut sub, _listener, publisher) = sub("").await;
    publish(publisher).await;
    expect(COUNT, PATIENCE, move |wait| sub.recv_timeout(wait)).await;
    let (pull, publisher) = pull().await;
    publish(publisher).await;
    expect(COUNT, PATIENCE, move |wait| pull.recv_timeout(wait)).await;
}

#[tokio::test]
async fn pull_keeps_the_messages_of_a_publisher_that_cannot_be_answered() {
    let (pull, mut publisher) = pull().await;
    publisher.write_all(&numbered(2_000, PING)).await.unwrap();
    publisher.set_zero_linger().unwrap();
    drop(publisher);
    expect(2_000, PATIENCE, move |wait| pull.recv_timeout(wait)).await;

    let pull = Pull::bind(ANY_PORT, &Security::default()).unwrap();
    let publisher = TcpStream::connect(pull.endpoint().replace("tcp://", "")).await;
    let all_at_once = [handshake_of("PUSH"), numbered(2_000, PING)].concat();
    let mut publisher = publisher.unwrap();
    publisher.write_all(&all_at_once).await.unwrap();
    drop(publisher);
    expect(2_000, PATIENCE, move |wait| pull.recv_timeout(wait)).await;
}

#[tokio::test]
async fn all_that_has_been_read_from_a_socket_comes_without_waiting() {
    // Few enough bytes to arrive, and be read, in one piece.
    let messages = numbered(2_000, b"");
    let (pull, mut publisher) = pull().await;
    publisher.write_all(&messages).await.unwrap();
    expect(2_000, Duration::ZERO, move |wait| pull.recv_timeout(wait)).await;
    let (mut sub, _listener, mut publisher) = sub("").await;
    publisher.write_all(&messages).await.unwrap();
    expect(2_000, Duration::ZERO, move |wait| sub.recv_timeout(wait)).await;
}

#[tokio::test]
async fn sub_gives_the_last_frame_of_what_has_its_prefix() {
    let (mut sub, _listener, mut publisher) = sub("heat").await;
    let mut bytes = Vec::new();
    write_unencrypted(&[b"cold", b"heat"], &mut bytes);
    write_unencrypted(&[b"heater", b"0"], &mut bytes);
    publisher.write_all(&bytes).await.unwrap();
    expect(1, PATIENCE, move |wait| sub.recv_timeout(wait)).await;
}

#[tokio::test]
async fn pull_takes_the_largest_message_and_hangs_up_at_a_larger_one() {
    let (pull, mut publisher) = pull().await;
    let mut bytes = Vec::new();
    write_unencrypted(&[&vec![7; MAX_INPUT_BYTES]], &mut bytes);
    write_unencrypted(&[b"two", b"frames"], &mut bytes);
    bytes.push(2);
    bytes.extend((MAX_INPUT_BYTES as u64 + 1_000).to_be_bytes());
    let receive = spawn_blocking(move || ([(); 2].map(|()| pull.recv_timeout(PATIENCE)), pull));
    soon(publisher.write_all(&bytes)).await.unwrap();
    let ([largest, joined], _pull) = receive.await.unwrap();
    assert_eq!(largest.unwrap().len(), MAX_INPUT_BYTES);
    assert_eq!(joined.unwrap(), "two\nframes");
    assert_eq!(soon(publisher.read(&mut [0])).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn pull_holds_back_a_publisher_while_it_is_not_read() {
    let (pull, publisher) = pull().await;
    let chunk = [&[0, 200][..], &[7; 200]].concat().repeat(300);
    let mut written = 0;
    let poll = Duration::from_millis(200);
    while tokio::time::timeout(poll, publisher.writable())
        .await
        .is_ok()
    {
        written += (publisher.try_write(&chunk[written % chunk.len()..])).unwrap_or(0);
        assert!(written < 100_000_000, "never held back");
    }
    let count = move || (0..written / 202).all(|_| pull.recv_timeout(PATIENCE).is_some());
    assert!(spawn_blocking(count).await.unwrap());
}

#[test]
fn pull_drops_a_publisher_whose_key_is_removed() {
    let site = Site::new();
    let pull = Pull::bind(ANY_PORT, &site.security("server")).unwrap();
    let push = Push::connect(&pull.endpoint(), &site.security("good")).unwrap();
    let passes = |patience| {
        push.send("row".into()).unwrap();
        pull.recv_timeout(patience).is_some()
    };
    assert!(passes(PATIENCE));
    fs::remove_file(site.path("server/accept/good.pub")).unwrap();
    let start = std::time::Instant::now();
    while passes(Duration::from_millis(500)) {
        assert!(start.elapsed() < PATIENCE, "it is still let in");
    }
}
