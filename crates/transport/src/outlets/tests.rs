//! The outlets on loopback, with peers that read, stall and hang up.

use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use omq_tokio::{Options, Socket, SocketType};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::*;
use crate::tests::{
    ANY_PORT, PATIENCE, PING, Site, accept_as, allow_many_descriptors, raw_listener, read_frame,
    shake_hands_as, soon,
};
use crate::{MAX_PEERS, Pull, Security, keys};

const POLL: Duration = Duration::from_millis(10);

fn numbered(numbers: Range<u32>, width: usize) -> Vec<Vec<u8>> {
    let message = |number: u32| {
        let mut message = number.to_le_bytes().to_vec();
        message.resize(width, 0);
        message
    };
    numbers.map(message).collect()
}

/// Sends one message over a new connection, and gives the receiver's end of that.
async fn connect(outlet: &mut PushOutlet, listener: &TcpListener) -> TcpStream {
    let first = [b"first".to_vec()];
    let (sent, mut receiver) = tokio::join!(soon(outlet.send(&first)), accept_as(listener, "PULL"));
    sent.unwrap();
    assert_eq!(read_frame(&mut receiver).await.unwrap(), b"first");
    receiver
}

async fn push() -> (PushOutlet, TcpListener, TcpStream) {
    let (listener, endpoint) = raw_listener().await;
    let mut outlet = PushOutlet::new(&endpoint, &Security::default()).unwrap();
    let receiver = connect(&mut outlet, &listener).await;
    (outlet, listener, receiver)
}

#[tokio::test]
async fn push_keeps_its_connection_and_answers_heartbeats_between_sends() {
    let (mut outlet, _listener, mut receiver) = push().await;
    for message in numbered(0..3, 10) {
        receiver.write_all(PING).await.unwrap();
        tokio::select! {
            () = outlet.idle() => unreachable!(),
            answer = read_frame(&mut receiver) => assert_eq!(answer.unwrap(), b"\x04PONG"),
        }
        let sent = outlet.send(std::slice::from_ref(&message));
        soon(sent).await.unwrap();
        assert_eq!(read_frame(&mut receiver).await, Some(message));
    }
}

#[tokio::test]
async fn push_writes_nothing_to_a_receiver_that_has_hung_up() {
    let (mut outlet, listener, receiver) = push().await;
    // With no wait in between, the runtime has not heard of it.
    drop(receiver);
    let receiver = connect(&mut outlet, &listener).await;
    drop((receiver, listener));
    let reason = outlet.send(&numbered(0..1, 10)).await.unwrap_err();
    assert!(reason.contains("refused"), "{reason}");
}

#[tokio::test]
async fn push_fails_if_the_connection_breaks_midway() {
    let (mut outlet, listener, mut receiver) = push().await;
    let too_much = numbered(0..64, 1_000_000);
    let hang_up = async move { read_frame(&mut receiver).await };
    assert!(
        tokio::join!(soon(outlet.send(&too_much)), hang_up)
            .0
            .is_err()
    );
    connect(&mut outlet, &listener).await;
}

#[tokio::test]
async fn a_cancelled_push_leaves_whole_messages_and_connects_anew() {
    let (mut outlet, listener, mut receiver) = push().await;
    let too_much = numbered(0..64, 1_000_000);
    let mut first_byte = [0];
    tokio::select! {
        _ = outlet.send(&too_much) => panic!("it did not wait for the receiver"),
        _ = receiver.peek(&mut first_byte) => {}
    }
    connect(&mut outlet, &listener).await;
    let mut expected = too_much.iter();
    while let Some(message) = read_frame(&mut receiver).await {
        assert!(Some(&message) == expected.next());
    }
    assert!(expected.next().is_some());
}

#[tokio::test]
async fn an_unread_heartbeat_does_not_reset_away_what_push_wrote() {
    for is_closed in [true, false] {
        let (mut outlet, _listener, mut receiver) = push().await;
        // More than the receiver's kernel takes, so some is still in the sender's.
        let messages = numbered(0..400, 1_000);
        soon(outlet.send(&messages)).await.unwrap();
        receiver.write_all(PING).await.unwrap();
        if is_closed {
            soon(outlet.close()).await;
        } else {
            drop(outlet);
        }
        for message in messages {
            assert!(read_frame(&mut receiver).await == Some(message));
        }
    }
}

#[tokio::test]
async fn push_finds_its_receivers_key_and_stops_once_that_is_removed() {
    let site = Site::new();
    for other in 0..3 {
        let path = site.path(&format!("good/upstream/other-{other}.pub"));
        fs::write(path, keys::generate().public).unwrap();
    }
    let pull = Pull::bind(ANY_PORT, &site.security("server")).unwrap();
    let outlet = |name| PushOutlet::new(&pull.endpoint(), &site.security(name)).unwrap();
    let messages = numbered(0..1, 10);
    let refusal = outlet("stranger").send(&messages).await.unwrap_err();
    assert!(refusal.contains("--keys"), "{refusal}");

    let mut good = outlet("good");
    good.send(&messages).await.unwrap();
    assert_eq!(pull.recv_timeout(PATIENCE).unwrap(), messages[0]);
    fs::remove_file(site.path("good/upstream/server.pub")).unwrap();
    soon(async {
        while good.send(&[]).await.is_ok() {
            assert!(timeout(POLL, good.idle()).await.is_err());
        }
    })
    .await;
}

/// Returns once the subscription is in force, which the answer to a later heartbeat proves.
async fn subscribe(outlet: &PubOutlet, prefix: &str) -> BufReader<TcpStream> {
    let stream = TcpStream::connect(outlet.endpoint().replace("tcp://", "")).await;
    let mut stream = BufReader::new(shake_hands_as(stream.unwrap(), "SUB").await);
    say(&mut stream, 1, prefix).await;
    stream
}

async fn say(stream: &mut BufReader<TcpStream>, kind: u8, prefix: &str) {
    let message = [&[0, 1 + prefix.len() as u8, kind], prefix.as_bytes(), PING].concat();
    stream.write_all(&message).await.unwrap();
    assert_eq!(read_frame(stream).await.unwrap(), b"\x04PONG");
}

async fn expect(stream: &mut BufReader<TcpStream>, topic: &str, messages: &[Vec<u8>]) {
    for message in messages {
        assert_eq!(read_frame(stream).await.unwrap(), topic.as_bytes());
        assert!(read_frame(stream).await.as_ref() == Some(message));
    }
}

fn publisher() -> PubOutlet {
    PubOutlet::bind(ANY_PORT, &Security::default()).unwrap()
}

#[tokio::test]
async fn pub_sends_by_prefix_until_that_is_cancelled() {
    let (outlet, messages) = (publisher(), numbered(0..2, 10));
    let mut subscriber = subscribe(&outlet, "ne").await;
    for topic in ["n", "old", "news"] {
        outlet.send(topic, &messages).await;
    }
    expect(&mut subscriber, "news", &messages).await;
    say(&mut subscriber, 0, "ne").await;
    outlet.send("news", &messages).await;
    drop(outlet);
    assert_eq!(read_frame(&mut subscriber).await, None);
}

#[tokio::test]
async fn a_stalled_subscriber_misses_a_burst_that_a_healthy_one_gets_whole() {
    let outlet = publisher();
    let mut stalled = subscribe(&outlet, "").await;
    let mut healthy = subscribe(&outlet, "news").await;
    let burst = numbered(0..300_000, 100);
    tokio::join!(
        soon(outlet.send("news", &burst)),
        expect(&mut healthy, "news", &burst)
    );

    // Once it has caught up, it is waited for again.
    let mut kept = 0;
    let catch_up = async {
        while read_frame(&mut stalled).await.unwrap() != b"probe" {
            assert!(read_frame(&mut stalled).await.as_ref() == burst.get(kept));
            kept += 1;
        }
    };
    let probe = async {
        let mut ticks = tokio::time::interval(POLL);
        loop {
            ticks.tick().await;
            outlet.send("probe", &[b"probe".to_vec()]).await;
        }
    };
    tokio::select! {
        () = catch_up => {}
        _ = probe => {}
    }
    assert!(0 < kept && kept < burst.len() / 2, "{kept}");
    stalled.write_all(PING).await.unwrap();
    while read_frame(&mut stalled).await.unwrap() != b"\x04PONG" {}
    let burst = numbered(0..300, 100_000);
    tokio::join!(
        soon(outlet.send("again", &burst)),
        expect(&mut stalled, "again", &burst)
    );
}

#[tokio::test]
async fn threads_share_a_pub_whose_drop_delivers_the_rest_and_frees_the_port() {
    let outlet = Arc::new(publisher());
    let endpoint = outlet.endpoint().to_owned();
    assert!(PubOutlet::bind(&endpoint, &Security::default()).is_err());
    let _stalled = subscribe(&outlet, "").await;
    let mut healthy = subscribe(&outlet, "").await;
    let threads = [outlet.clone(), outlet].map(|outlet| {
        std::thread::spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_time().build().unwrap();
            runtime.block_on(outlet.send("t", &numbered(0..40_000, 200)));
        })
    });
    let mut received = Vec::new();
    soon(healthy.read_to_end(&mut received)).await.unwrap();
    assert_eq!(received.len(), 80_000 * (2 + 1 + 2 + 200));
    threads
        .into_iter()
        .for_each(|thread| thread.join().unwrap());
    PubOutlet::bind(&endpoint, &Security::default()).unwrap();
}

#[tokio::test]
async fn pub_encrypts_and_drops_a_subscriber_whose_key_is_removed() {
    let site = Site::new();
    let outlet = PubOutlet::bind(ANY_PORT, &site.security("server")).unwrap();
    let good = site.security("good");
    let options = good.client(Options::default(), good.server_keys()[0]);
    let socket = Socket::new(SocketType::Sub, options);
    let mut monitor = socket.monitor();
    socket.connect(outlet.endpoint()).await.unwrap();
    socket.subscribe("").await.unwrap();
    let messages = numbered(0..1, 10);
    let received = soon(async {
        loop {
            outlet.send("news", &messages).await;
            if let Ok(message) = timeout(POLL, socket.recv()).await {
                return message.unwrap();
            }
        }
    });
    assert!(received.await.iter().eq([&b"news"[..], &messages[0]]));
    fs::remove_file(site.path("server/accept/good.pub")).unwrap();
    use omq_tokio::MonitorEvent::Disconnected;
    while !matches!(soon(monitor.recv()).await.unwrap(), Disconnected { .. }) {}
}

#[tokio::test]
async fn one_subscriber_too_many_is_turned_away() {
    allow_many_descriptors();
    let (outlet, mut crowd) = (publisher(), Vec::new());
    for _ in 0..MAX_PEERS {
        crowd.push(subscribe(&outlet, "").await);
    }
    let late = TcpStream::connect(outlet.endpoint().replace("tcp://", "")).await;
    assert_eq!(read_frame(&mut late.unwrap()).await, None);
    let messages = numbered(0..1, 10);
    outlet.send("news", &messages).await;
    for subscriber in &mut crowd {
        expect(subscriber, "news", &messages).await;
    }
}
