//! The SUB source and the PUB and PUSH sinks, against other implementations of ZeroMQ.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use fogline_transport::{PubOutlet, Pull, PushOutlet, Security, Sub, keys};
use tokio::time::timeout;
use zeromq::{PubSocket, PullSocket, Socket, SocketRecv, SocketSend, SubSocket, ZmqMessage};

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::workspace::Workspace;
use crate::support::{examples, python};

const ANY_PORT: &str = "tcp://127.0.0.1:0";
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

/// Makes `s`, a socket with heartbeats, which is given CURVE keys if there is a `secret`.
const PRELUDE: &str = r#"
import sys, zmq
kind, endpoint, secret, server = sys.argv[1:]
context = zmq.Context()
s = context.socket(getattr(zmq, kind))
s.rcvtimeo = s.sndtimeo = s.linger = s.heartbeat_timeout = 60_000
s.heartbeat_ivl = 20
if secret:
    s.curve_secretkey = secret.encode()
    if server:
        s.curve_publickey = zmq.curve_public(secret.encode())
        s.curve_serverkey = server.encode()
    else:
        s.curve_server = True
"#;

/// A script that uses libzmq, and tells how it is getting on by printing lines.
struct Libzmq {
    child: Child,
    lines: tokio::sync::mpsc::UnboundedReceiver<String>,
}

impl Libzmq {
    /// It connects to `endpoint`, or else binds a port and prints that.
    fn start(kind: &str, endpoint: Option<&str>, keys: &Keys, script: &str) -> Option<Self> {
        let (open, server) = match endpoint {
            Some(_) => ("s.connect(endpoint)", &keys.our_public[..]),
            None => ("s.bind(endpoint); print(s.last_endpoint.decode())", ""),
        };
        let mut child = python::with("zmq")?
            .args(["-u", "-c", &format!("{PRELUDE}{open}\n{script}"), kind])
            .args([endpoint.unwrap_or(ANY_PORT), &keys.their_secret, server])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let printed = BufReader::new(child.stdout.take().unwrap()).lines();
        let (tell, lines) = tokio::sync::mpsc::unbounded_channel();
        std::thread::spawn(move || printed.map_while(Result::ok).try_for_each(|l| tell.send(l)));
        Some(Libzmq { child, lines })
    }

    async fn line(&mut self) -> String {
        let line = timeout(PATIENCE, self.lines.recv()).await.unwrap();
        line.expect("the script failed")
    }
}

impl Drop for Libzmq {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[derive(Default)]
struct Keys {
    ours: Security,
    our_public: String,
    their_secret: String,
    _dir: Option<tempfile::TempDir>,
}

fn without_and_with_keys() -> [Keys; 2] {
    let dir = tempfile::tempdir().unwrap();
    let (ours, theirs) = (keys::generate(), keys::generate());
    fs::write(dir.path().join("node.key"), ours.secret).unwrap();
    for folder in [keys::ACCEPT_DIR, keys::UPSTREAM_DIR].map(|name| dir.path().join(name)) {
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("peer.pub"), &theirs.public).unwrap();
    }
    let keys = Keys {
        ours: Security::load(Some(dir.path()), "node", false).unwrap(),
        our_public: ours.public,
        their_secret: theirs.secret,
        _dir: Some(dir),
    };
    [Keys::default(), keys]
}

fn numbers(count: u32) -> Vec<Vec<u8>> {
    (0..count).map(|n| format!("{n:100}").into()).collect()
}

#[tokio::test]
async fn libzmq_pulls_every_message_in_order() {
    for keys in without_and_with_keys() {
        let script = "print(all(int(s.recv()) == n for n in range(50_000)))";
        let Some(mut receiver) = Libzmq::start("PULL", None, &keys, script) else {
            return;
        };
        let mut outlet = PushOutlet::new(&receiver.line().await, &keys.ours).unwrap();
        // On a task, since a sink's futures must be able to move between threads.
        let send = tokio::spawn(async move {
            for messages in numbers(50_000).chunks(500) {
                outlet.send(messages).await.unwrap();
            }
            outlet.idle().await;
        });
        assert_eq!(receiver.line().await, "True");
        send.abort();
    }
}

#[tokio::test]
async fn a_libzmq_subscriber_gets_a_whole_burst_beside_one_that_has_stalled() {
    const JOIN: &str = "s.subscribe(''); s.recv_multipart(); print('joined')\n";
    const STALL: &str = "import signal; signal.pause()";
    const READ: &str = "\
rows = (row for topic, row in iter(s.recv_multipart, None) if topic == b'news')
print(all(int(next(rows)) == n for n in range(200_000)))";
    for keys in without_and_with_keys() {
        let outlet = PubOutlet::bind(ANY_PORT, &keys.ours).unwrap();
        let start = |then| {
            let script = format!("{JOIN}{then}");
            Libzmq::start("SUB", Some(outlet.endpoint()), &keys, &script)
        };
        let Some((mut stalled, mut healthy)) = start(STALL).zip(start(READ)) else {
            return;
        };
        for subscriber in [&mut stalled, &mut healthy] {
            let poll = Duration::from_millis(20);
            let join = async {
                while timeout(poll, subscriber.line()).await.is_err() {
                    outlet.send("probe", &numbers(1)).await;
                }
            };
            timeout(PATIENCE, join).await.unwrap();
        }
        let send = tokio::spawn(async move {
            outlet.send("news", &numbers(200_000)).await;
            outlet
        });
        assert_eq!(healthy.line().await, "True");
        send.await.unwrap();
    }
}

#[tokio::test]
async fn every_message_arrives_from_a_libzmq_publisher_that_closes() {
    const SEND: &str = "\
for n in range(500): s.send(b'%d' % n)
context.destroy()
print('closed')";
    let expect = |receive: &mut dyn FnMut() -> Option<bytes::Bytes>| {
        (0..500).for_each(|n| assert_eq!(receive(), Some(n.to_string().into())));
    };
    for keys in without_and_with_keys() {
        let script = format!("s.recv()\n{SEND}");
        let Some(mut publisher) = Libzmq::start("XPUB", None, &keys, &script) else {
            return;
        };
        let mut sub = Sub::connect(&publisher.line().await, "", &keys.ours).unwrap();
        assert_eq!(publisher.line().await, "closed");
        expect(&mut || sub.recv_timeout(PATIENCE));

        let pull = Pull::bind(ANY_PORT, &keys.ours).unwrap();
        let mut publisher = Libzmq::start("PUSH", Some(&pull.endpoint()), &keys, SEND).unwrap();
        assert_eq!(publisher.line().await, "closed");
        expect(&mut || pull.recv_timeout(PATIENCE));
    }
}
