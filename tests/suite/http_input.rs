//! `--input TABLE=http://...`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::cluster::{Cluster, free_port, wait_for};
use crate::support::command::assert_refused;

const JOB: &str = "CREATE TABLE t (time TIMESTAMP, n INT); INSERT INTO q SELECT * FROM t;";

/// One connection, which stays open.
struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(port: u16) -> Client {
        let stream = wait_for("the port opens", || {
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        Client(BufReader::new(stream))
    }

    /// `head` is a method, a path, and any headers on further lines.
    fn send(&mut self, head: &str, body: &[u8]) {
        let (line, headers) = head.split_once('\n').unwrap_or((head, "Accept: */*"));
        let length = match headers.contains("Content-Length") {
            true => String::new(),
            false => format!("Content-Length: {}\n", body.len()),
        };
        let head = format!("{line} HTTP/1.1\nHost: 127.0.0.1\n{headers}\n{length}\n");
        let request = [head.replace('\n', "\r\n").as_bytes(), body].concat();
        self.0.get_mut().write_all(&request).unwrap();
    }

    fn status(&mut self) -> u16 {
        let lines = (&mut self.0).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).unwrap();
        head[0][9..12].parse().unwrap()
    }

    fn ask(&mut self, head: &str, body: impl AsRef<[u8]>) -> u16 {
        self.send(head, body.as_ref());
        self.status()
    }
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn run(job: &str, flags: &str) -> (Cluster, u16) {
    let (mut cluster, port) = (Cluster::new(), free_port());
    cluster.write("job.sql", job);
    cluster.write("token", "secret\n");
    let flags = flags.replace("URL", &format!("http://127.0.0.1:{port}"));
    cluster.background("run", &format!("run job.sql --out out {flags}"));
    cluster.wait_for_log("run", " at http://", flags.matches("http://").count());
    (cluster, port)
}

#[test]
fn one_connection_takes_each_format_and_influxdbs_calls() {
    let (cluster, port) = run(JOB, "--input t=URL");
    let mut client = Client::connect(port);
    let form = "POST /query\nContent-Type: application/x-www-form-urlencoded";
    assert_eq!(client.ask(form, "q=CREATE+DATABASE+%22telegraf%22"), 200);
    let requests = [
        ("POST /", r#"[{"n":1},{"n":"x"}]"#.into()),
        (
            "PUT /telegraf\nContent-Type: text/csv; charset=utf-8",
            "N,time\n2,\n".into(),
        ),
        ("POST /write?db=telegraf&precision=m", "m n=3i 1".into()),
        (
            "POST /api/v2/write?org=a&precision=ms\nContent-Encoding: gzip",
            gzip(b"m n=4i 1000"),
        ),
        ("POST /", Vec::new()),
    ];
    for (head, body) in requests {
        assert_eq!(client.ask(head, body), 204, "{head}");
    }
    assert_eq!(client.ask("GET /ping", ""), 204);
    assert_eq!(
        cluster.read("out/q.csv"),
        "time,n\n,1\n,2\n1970-01-01 00:01:00,3\n1970-01-01 00:00:01,4\n"
    );
    assert!(
        cluster
            .read("out/_rejected.csv")
            .contains("`x` is not a number")
    );
}

#[test]
fn bad_requests_are_refused_and_add_no_row() {
    let (cluster, port) = run(JOB, "--input t=URL/t --token-file token");
    let (row, token) = (|| br#"{"n":1}"#.to_vec(), "Authorization: Bearer secret");
    let requests = [
        (401, "POST /t".into(), row()),
        (401, "POST /t?p=secrets".into(), row()),
        (
            401,
            "POST /t\nAuthorization: Basic c2VjcmV0Ong=".into(),
            row(),
        ),
        (
            403,
            format!("POST /t\n{token}\nOrigin: http://page.invalid"),
            row(),
        ),
        (404, format!("POST /tt\n{token}"), row()),
        (405, format!("GET /t\n{token}"), Vec::new()),
        (400, format!("GET /t/query?q=SELECT+1\n{token}"), Vec::new()),
        (400, format!("POST /t/write?precision=days\n{token}"), row()),
        (
            400,
            format!("POST /t\n{token}\nContent-Encoding: gzip"),
            row(),
        ),
        (
            415,
            format!("POST /t\n{token}\nContent-Encoding: br"),
            row(),
        ),
        (
            413,
            format!("POST /t\n{token}\nContent-Length: 9000000"),
            Vec::new(),
        ),
        (
            413,
            format!("POST /t\n{token}\nContent-Encoding: gzip"),
            gzip(&vec![b' '; 9_000_000]),
        ),
    ];
    for (status, head, body) in requests {
        assert_eq!(Client::connect(port).ask(&head, body), status, "{head}");
    }
    let forms = ["Bearer secret", "Token secret", "Basic YW55OnNlY3JldA=="];
    let heads = forms.map(|form| format!("POST /t\nAuthorization: {form}"));
    for head in heads
        .iter()
        .map(String::as_str)
        .chain(["POST /t?u=any&p=secret"])
    {
        assert_eq!(Client::connect(port).ask(head, r#"{"n":2}"#), 204, "{head}");
    }
    assert_eq!(
        cluster.read("out/q.csv"),
        format!("time,n\n{}", ",2\n".repeat(4))
    );
}

#[test]
fn an_address_beyond_loopback_needs_a_token() {
    let dir = tempfile::tempdir().unwrap();
    let line =
        "edge --check --name e --data-dir d --fog tcp://127.0.0.1:1 --input t=http://0.0.0.0:7510";
    assert_refused(dir.path(), line, "needs --token-file");
}

#[test]
fn tables_share_a_port_by_path_and_a_sender_need_not_wait() {
    let job = format!(
        "{JOB} CREATE TABLE u (_topic VARCHAR, _payload DOUBLE); INSERT INTO r SELECT * FROM u;"
    );
    let (cluster, port) = run(&job, "--input t=URL u=URL/rooms");
    Client::connect(port).send("POST /rooms/1", b"21.5");
    Client::connect(port).send("POST /roomsy", br#"{"n":1}"#);
    cluster.wait_for_text("out/r.csv", "_topic,_payload\nrooms/1,21.5\n");
    cluster.wait_for_text("out/q.csv", "time,n\n,1\n");
}

#[test]
fn an_answered_row_outlasts_a_kill_whatever_the_sync_interval() {
    let (mut cluster, port) = (Cluster::new(), free_port());
    let input = format!("t=http://127.0.0.1:{port}");
    cluster.edge("edge", &["fog"], &[input], "--sync-interval 1h");
    let post_and_kill = |cluster: &mut Cluster, numbers: std::ops::Range<u32>| {
        let mut client = Client::connect(port);
        for n in numbers {
            assert_eq!(client.ask("POST /write", format!("m n={n}")), 204);
        }
        cluster.kill("edge");
        cluster.restart("edge");
    };
    // These come before there is a job.
    post_and_kill(&mut cluster, 0..5);
    cluster.cloud(
        &cluster.write("job.sql", JOB),
        "--checkpoint-interval 100ms",
    );
    cluster.fog("fog", "");
    cluster.wait_for_log("edge", "takes JSON at", 1);
    post_and_kill(&mut cluster, 5..20);
    let rows: String = (0..20).map(|n| format!(",{n}\n")).collect();
    cluster.wait_for_text("out/q.csv", &format!("time,n\n{rows}"));
}
