//! JSON to a receiver that the test plays.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

use super::{cloud, feed};
use crate::support::cluster::{Cluster, free_port, wait_for};

pub struct Receiver(TcpListener, pub u16);

pub struct Request {
    head: String,
    key: String,
    pub body: String,
}

impl Receiver {
    pub fn new() -> Self {
        let port = free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Receiver(listener, port)
    }

    fn job(&self, path: &str) -> String {
        format!(
            "CREATE TABLE t (n INT);
             CREATE TABLE sent (n INT) WITH (connector = 'http', url = 'http://127.0.0.1:{}/{path}');
             INSERT INTO sent SELECT * FROM t;",
            self.1
        )
    }

    /// Answers the next request with a status and any headers, and repeats the request as the body.
    pub fn answer(&self, status: &str) -> Request {
        let (mut stream, _) = wait_for("a request comes", || self.0.accept().ok());
        let (mut reader, mut head) = (BufReader::new(&stream), String::new());
        while reader.read_line(&mut head).unwrap() > 2 {}
        let header = |name| {
            head.lines()
                .find_map(|line| line.strip_prefix(name))
                .unwrap()
        };
        let mut body = vec![0; header("content-length: ").parse().unwrap()];
        reader.read_exact(&mut body).unwrap();
        write!(
            stream,
            "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{head}"
        )
        .unwrap();
        Request {
            key: header("idempotency-key: ").into(),
            body: String::from_utf8(body).unwrap(),
            head,
        }
    }
}

#[test]
fn a_row_is_retried_under_one_key_unless_the_answer_blames_the_row() {
    let (receiver, elsewhere, mut cluster) = (Receiver::new(), Receiver::new(), Cluster::new());
    cluster.write("job.sql", &receiver.job("hooks/{secret}"));
    cluster.write("t.csv", "n\n1\n1\n2\n3\n");
    let secrets = format!(
        "[\"http://127.0.0.1:{}\"]\ntoken = 'sesame'\nurl-secret = 'T0/hidden'",
        receiver.1
    );
    cluster.write("secrets.toml", &secrets);
    cluster.background(
        "run",
        "run job.sql --input t=t.csv --out . --secrets secrets.toml",
    );

    let first = receiver.answer("401 Unauthorized");
    assert!(first.head.starts_with("POST /hooks/T0/hidden HTTP/1.1"));
    assert!(first.head.contains("authorization: Bearer sesame"));
    let moved = format!("307 Moved\r\nLocation: http://127.0.0.1:{}/", elsewhere.1);
    assert_eq!(receiver.answer(&moved).key, first.key);
    assert_eq!(receiver.answer("204 Done").key, first.key);

    let asked = Instant::now();
    let second = receiver.answer("429 Wait\r\nRetry-After: 2");
    assert!(second.body == first.body && second.key != first.key);
    assert_eq!(receiver.answer("200 OK").key, second.key);
    assert!(asked.elapsed() >= Duration::from_secs(2));

    assert_eq!(receiver.answer("422 No").body, r#"{"n":2}"#);
    assert_eq!(receiver.answer("200 OK").body, r#"{"n":3}"#);
    assert_eq!(cluster.wait("run").code(), Some(1));
    let dead = cluster.read("_sent.dead.csv");
    assert!(
        dead.lines().count() == 2 && dead.contains("answers 422"),
        "{dead}"
    );
    let shown = dead + &cluster.log("run");
    assert!(
        !shown.contains("sesame") && !shown.contains("hidden"),
        "{shown}"
    );
    assert!(elsewhere.0.accept().is_err());
}

#[test]
fn keys_outlive_a_crash_whether_their_rows_are_queued_or_made_again() {
    let receiver = Receiver::new();
    let mut cluster = cloud(
        Cluster::new(),
        &receiver.job("rows"),
        "--checkpoint-interval 1h",
    );
    feed(&mut cluster, "edge-1", "n\n7\n");
    let queued = receiver.answer("503 Later\r\nRetry-After: 3000");
    cluster.wait_for_success("edge-1");
    cluster.kill("cloud");
    cluster.restart("cloud");
    assert_eq!(receiver.answer("200 OK").key, queued.key);

    // A live input does not end, so nothing asks for a checkpoint.
    let input = crate::support::cluster::endpoint(free_port());
    cluster.edge("edge-2", &["fog-1"], &[format!("t={input}")], "");
    cluster.wait_for_log("edge-2", "attached to the cloud", 1);
    let sensor = fogline_transport::Push::connect(&input, &Default::default()).unwrap();
    sensor.send("{\"n\":7}\n{\"n\":7}".into()).unwrap();
    let keys = || [(); 2].map(|()| receiver.answer("200 OK").key);
    let sent = keys();
    assert!(sent[0] != sent[1] && !sent.contains(&queued.key));
    cluster.kill("cloud");
    cluster.restart("cloud");
    let mut again =
        std::iter::repeat_with(|| receiver.answer("200 OK").key).filter(|key| *key != queued.key);
    assert_eq!([again.next().unwrap(), again.next().unwrap()], sent);
}
