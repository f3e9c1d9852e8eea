//! The two ports on loopback, with the `zeromq` crate as a plain client.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use zeromq::{PubSocket, Socket, SocketRecv, SocketSend, SubSocket, ZmqMessage};

use super::*;
use crate::Security;
use crate::tests::{PATIENCE, PING, handshake_of, read_frame, shake_hands_as, soon};
use crate::zmtp::write_unencrypted;
use fogline_topics::{Block, Client, Delivery};

const ANY_PORT: &str = "tcp://127.0.0.1:0";

async fn bind(each: usize, total: usize) -> SubscribePort {
    let (limits, security) = (QueueLimits { each, total }, Security::default());
    let port = SubscribePort::bind(ANY_PORT, &security, limits).await;
    port.unwrap()
}

async fn subscribe(port: &mut SubscribePort) -> (SubSocket, Client) {
    let mut socket = SubSocket::new();
    socket.connect(port.endpoint()).await.unwrap();
    socket.subscribe("t").await.unwrap();
    loop {
        if let [Subscription::Begun(client, prefix)] = &port.recv().await.unwrap()[..] {
            assert_eq!(prefix, "t");
            return (socket, *client);
        }
    }
}

#[tokio::test]
async fn a_stalled_subscriber_misses_messages_and_delays_nobody() {
    let mut port = bind(1_000_000, usize::MAX).await;
    let (stalled, stalled_client) = subscribe(&mut port).await;
    let (mut reader, reader_client) = subscribe(&mut port).await;
    for first in 0..400 {
        let payload = vec![first as u8; 100_000];
        port.deliver(
            &[stalled_client, reader_client],
            &Delivery {
                topic: "topic".into(),
                stream: 1,
                first,
                block: Block::from_iter([&payload]),
            },
        );
        assert!(reader.recv().await.unwrap().into_vec() == [Bytes::from("topic"), payload.into()]);
    }
    let counters = port.counters();
    assert!(
        counters.dropped_slow > 0 && counters.dropped_slow + counters.deliveries == 800,
        "{counters:?}"
    );
    drop(stalled);
    assert_eq!(
        port.recv().await.unwrap(),
        [Subscription::Ended(stalled_client, "t".into())]
    );
}

#[tokio::test]
async fn stalled_subscribers_share_one_bound_and_cost_a_reader_nothing() {
    const TOTAL: usize = 4_000_000;
    // The larger messages fill it with those that have been begun.
    for (size, rounds) in [(20_000, 800), (400_000, 40)] {
        let mut port = bind(usize::MAX, TOTAL).await;
        let mut stalled = Vec::new();
        for _ in 0..12 {
            stalled.push(subscribe(&mut port).await);
        }
        let (mut reader, reader_client) = subscribe(&mut port).await;
        let mut missed = 0;
        for (first, (_, client)) in (0..12 * rounds).zip(stalled.iter().cycle()) {
            let delivery = Delivery {
                topic: "topic".into(),
                stream: 1,
                first,
                block: Block::from_iter([vec![7; size]]),
            };
            port.deliver(&[*client], &delivery);
            let before = port.counters().deliveries;
            port.deliver(&[reader_client], &delivery);
            assert!(port.memory_bytes() < TOTAL + 5 * size, "{size}");
            if port.counters().deliveries > before {
                soon(reader.recv()).await.unwrap();
            } else {
                missed += 1;
                tokio::time::sleep(Duration::from_millis(300)).await;
            }
        }
        assert!(
            port.counters().dropped_slow > missed,
            "{size}: {:?}",
            port.counters()
        );
        assert!(missed <= if size < 100_000 { 0 } else { 3 }, "{missed}");
    }
}

#[tokio::test]
async fn a_message_that_is_not_a_topic_and_a_payload_is_counted() {
    let mut port = PublishPort::bind(ANY_PORT, &Security::default(), 0)
        .await
        .unwrap();
    let mut socket = PubSocket::new();
    socket.connect(port.endpoint()).await.unwrap();
    let long = "t".repeat(256);
    let (mut malformed, mut blocks) = (0, Vec::new());
    // A PUB socket drops what it is given until the subscription has come.
    while malformed < 4 || blocks.is_empty() {
        for frames in [
            &["t"][..],
            &["t", "a", "b"],
            &[&long, "a"],
            &["\0fl1:t", "torn"],
            &["t", "good"],
        ] {
            let frames: Vec<Bytes> = frames
                .iter()
                .map(|frame| frame.to_string().into())
                .collect();
            socket
                .send(ZmqMessage::try_from(frames).unwrap())
                .await
                .unwrap();
        }
        if let Ok(Some(post)) = tokio::time::timeout(Duration::from_millis(20), port.recv()).await {
            malformed += post.malformed;
            blocks.extend(post.blocks);
        }
    }
    assert!(
        blocks.iter().all(
            |(topic, block)| topic == "t" && block.messages().all(|message| message == b"good")
        )
    );
}

#[tokio::test]
async fn a_publisher_learns_of_messages_that_the_fog_did_not_take() {
    let mut port = PublishPort::bind(ANY_PORT, &Security::default(), 0)
        .await
        .unwrap();
    let mut publisher = Publisher::new(port.endpoint(), &Security::default()).unwrap();
    let in_doubt = std::thread::spawn(move || {
        publisher.send([
            (&[b't'; 256][..], &Block::from_iter(["a", "b"])),
            (b"t", &Block::from_iter(["c"])),
        ]);
        publisher.finish()
    });
    while !in_doubt.is_finished() {
        drop(tokio::time::timeout(Duration::from_millis(20), port.recv()).await);
    }
    assert_eq!(in_doubt.join().unwrap(), 2);
}

#[tokio::test]
async fn the_last_messages_of_a_publisher_that_has_gone_are_taken() {
    let mut port = PublishPort::bind(ANY_PORT, &Security::default(), 0)
        .await
        .unwrap();
    let mut bytes = handshake_of("PUB");
    (0..2_000).for_each(|_| write_unencrypted(&[b"t", b"row"], &mut bytes));
    // Without a wait, so it has gone before the port can answer.
    let publisher = std::net::TcpStream::connect(port.endpoint().replace("tcp://", ""));
    publisher.unwrap().write_all(&bytes).unwrap();
    let mut taken = 0;
    while taken < 2_000 {
        let blocks = soon(port.recv()).await.unwrap().blocks;
        taken += blocks.iter().map(|(_, block)| block.count()).sum::<u64>();
    }
    assert_eq!(taken, 2_000);
}

#[tokio::test]
async fn a_publisher_that_is_held_back_gets_pongs_although_its_first_ping_is_behind_a_flood() {
    let security = Security::default();
    let mut port = PublishPort::bind(ANY_PORT, &security, 20_000_000)
        .await
        .unwrap();
    let stream = tokio::net::TcpStream::connect(port.endpoint().replace("tcp://", "")).await;
    let mut publisher = shake_hands_as(stream.unwrap(), "PUB").await;
    let mut bytes = Vec::new();
    (0..8_000).for_each(|_| write_unencrypted(&[b"t", &[7; 1_000]], &mut bytes));
    bytes.extend(PING);
    soon(AsyncWriteExt::write_all(&mut publisher, &bytes))
        .await
        .unwrap();
    let _held = port.recv().await.unwrap();
    let mut pongs = 0;
    while pongs < 3 {
        pongs += usize::from(
            soon(read_frame(&mut publisher))
                .await
                .unwrap()
                .ends_with(b"PONG"),
        );
    }
}

#[tokio::test]
async fn a_subscriber_that_is_behind_gets_all_that_a_closed_port_had_sent() {
    let security = Security::default();
    let mut port = bind(usize::MAX, usize::MAX).await;
    let mut subscriber = Subscriber::new(port.endpoint(), &security, "t".into(), PATIENCE).unwrap();
    let subscribed = tokio::task::spawn_blocking(|| subscriber.recv().map(|_| subscriber));
    let client = loop {
        if let [Subscription::Begun(client, _)] = &port.recv().await.unwrap()[..] {
            break *client;
        }
    };
    let mut subscriber = subscribed.await.unwrap().unwrap();
    let delivery = |first| Delivery {
        topic: "t".into(),
        stream: 1,
        first,
        block: Block::from_iter([[7; 200]]),
    };
    (0..1_000).for_each(|first| port.deliver(&[client], &delivery(first)));
    while !port.is_drained() {
        tokio::task::yield_now().await;
    }
    drop(port);
    let rest = tokio::task::spawn_blocking(move || {
        Vec::from_iter(std::iter::from_fn(|| subscriber.recv()))
    });
    assert!(rest.await.unwrap().into_iter().eq((0..1_000).map(delivery)));
}
