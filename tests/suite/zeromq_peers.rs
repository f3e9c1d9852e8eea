//! The SUB source and the PUB and PUSH sinks, against another implementation of ZeroMQ.

use std::time::Duration;

use tokio::time::timeout;
use zeromq::{PubSocket, PullSocket, Socket, SocketRecv, SocketSend, SubSocket, ZmqMessage};

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::examples;
use crate::support::workspace::Workspace;

const PATIENCE: Duration = Duration::from_secs(60);

fn job(push: u16, publish: u16) -> String {
    examples::file("feeds.sql")
        .replace(":7601", &format!(":{push}"))
        .replace(":7602", &format!(":{publish}"))
}

fn frames(message: ZmqMessage) -> Vec<String> {
    let text = |frame: &bytes::Bytes| String::from_utf8(frame.to_vec()).unwrap();
    message.iter().map(text).collect()
}

#[tokio::test]
async fn rows_come_in_by_sub_and_leave_by_pub_and_push() {
    let (source, push, publish) = (free_port(), free_port(), free_port());
    let (mut sensor, mut worker, mut reader) =
        (PubSocket::new(), PullSocket::new(), SubSocket::new());
    sensor.bind(&endpoint(source)).await.unwrap();
    worker.bind(&endpoint(push)).await.unwrap();
    let mut cluster = Cluster::new();
    cluster.cloud(&cluster.write("job.sql", &job(push, publish)), "");
    cluster.fog("fog-1", "");
    let input = format!("readings=sub://127.0.0.1:{source}/heat");
    cluster.edge("edge-1", &["fog-1"], &[input], "");
    cluster.wait_for_status("the cloud is up", |_| true);
    reader.connect(&endpoint(publish)).await.unwrap();
    reader.subscribe("news").await.unwrap();

    // PUB drops what it sends before a subscription has reached it.
    let repeat = async {
        loop {
            let mut in_two_frames = ZmqMessage::from("heat");
            in_two_frames.push_back(r#"{"celsius":2.5}"#.into());
            sensor.send(r#"cold {"celsius":0.5}"#.into()).await.unwrap();
            sensor.send(r#"heat {"celsius":1.5}"#.into()).await.unwrap();
            sensor.send(in_two_frames).await.unwrap();
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let receive = async {
        let mut rows = std::collections::BTreeSet::new();
        for _ in 0..40 {
            rows.extend(frames(worker.recv().await.unwrap()));
        }
        (rows, frames(reader.recv().await.unwrap()))
    };
    let (rows, news) = tokio::select! {
        () = repeat => unreachable!(),
        received = timeout(PATIENCE, receive) => received.unwrap(),
    };
    assert!(
        rows.iter().eq([r#"{"celsius":1.5}"#, r#"{"celsius":2.5}"#]),
        "{rows:?}"
    );
    assert!(news[0] == "news" && rows.contains(&news[1]), "{news:?}");
}

#[tokio::test]
async fn run_delivers_every_row_to_a_receiver_that_starts_late() {
    let push = free_port();
    let workspace = Workspace::new(&job(push, free_port()));
    let rows: String = (0..5000).map(|n| format!("{n}.5\n")).collect();
    workspace.write("in.csv", format!("celsius\n{rows}"));
    let run = std::thread::spawn(move || workspace.printed("readings=in.csv", &[]));
    let mut worker = PullSocket::new();
    worker.bind(&endpoint(push)).await.unwrap();
    for n in 0..5000 {
        let message = timeout(PATIENCE, worker.recv()).await.unwrap().unwrap();
        assert_eq!(frames(message), [format!(r#"{{"celsius":{n}.5}}"#)]);
    }
    assert_eq!(run.join().unwrap(), "");
}
