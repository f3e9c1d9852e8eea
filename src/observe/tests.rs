//! The HTTP port on loopback, in front of a stand-in for the node.

use std::net::SocketAddr;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use super::*;
use fogline_base::units::ByteRate;
use fogline_protocol::status::{
    CloudCounters, CloudStatus, Command, CommandError, EdgeStatus, FogStatus, Moves, TableRows,
};
use fogline_scheduler::{Outlook, Pin, Policy};
use fogline_topics::status::TopicsStatus;

fn cloud_status() -> CloudStatus {
    let moves = Moves {
        replicate: 2,
        withdraw: 1,
        adjust: 0,
    };
    serde_json::from_value(json!({
        "job": "0", "policy": "rcs", "hard_cap": false, "uplink_min": 550.0, "uplink_max": 1000.0,
        "outlook": Outlook::default(), "topics": TopicsStatus::default(), "operators": ["source", "filter"], "expected_edges": 3,
        "fogs": [{
            "name": "fog-1", "connected": true, "pin": "auto", "cut": [0, 1], "uplink_bytes": 70,
            "input_bytes": 900, "input_rows": 30, "backlog_bytes": 0
        }],
        "edges": [{ "name": "edge-1", "state": "disconnected", "incarnation": 1, "late_rows": 4, "rejected_rows": 6 }],
        "queries": [{
            "name": "a\"b", "rows": 5, "late_rows": 3, "watermark_lag_seconds": 1.5, "set_aside_rows": 1,
            "corrections": 2, "awaits_correction": true, "complete_through": 90_000_000, "owed": ["edge-1"]
        }],
        "moves": moves, "decisions": [], "counters": CloudCounters::default(),
        "state_bytes": 0, "journal_bytes": 800, "done": false
    }))
    .unwrap()
}

fn options(token: Option<&str>) -> Options {
    Options {
        address: Some(([127, 0, 0, 1], 0).into()),
        token: token.map(|token| token.parse().unwrap()),
        ..Options::default()
    }
}

/// A cloud that knows no edge called `nobody`, and hands back the commands that it accepts.
async fn cloud(token: Option<&str>) -> (SocketAddr, mpsc::UnboundedReceiver<Command>) {
    let (requests, mut asked) = mpsc::channel(1);
    let (accept, accepted) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(request) = asked.recv().await {
            match request {
                Request::Status(reply) => drop(reply.send(cloud_status())),
                Request::PinTopic(_, reply) => drop(reply.send(Ok(()))),
                Request::Command(Command::Forget { edge }, reply) if edge == "nobody" => {
                    drop(reply.send(Err(CommandError::Unknown("no such edge".into()))));
                }
                Request::Command(command, reply) => {
                    accept.send(command).unwrap();
                    drop(reply.send(Ok(())));
                }
                Request::Job(_)
                | Request::Change(..)
                | Request::View(_)
                | Request::Files(..)
                | Request::TopicHistory(_) => {
                    unreachable!("no test here has a job")
                }
                Request::Scrape(..) => unreachable!("no test here has other nodes"),
            }
        }
    });
    (
        serve_cloud(options(token), requests, Standby::default())
            .await
            .unwrap(),
        accepted,
    )
}

/// The status code and the whole answer. `Host` is `localhost` unless `headers` gives one.
async fn call(to: SocketAddr, line: &str, headers: &str, body: &str) -> (u16, String) {
    let host = if headers.contains("Host:") {
        ""
    } else {
        "Host: localhost\r\n"
    };
    let length = body.len();
    let request =
        format!("{line} HTTP/1.1\r\n{host}{headers}Content-Length: {length}\r\n\r\n{body}");
    let mut stream = TcpStream::connect(to).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    (answer[9..12].parse().unwrap(), answer)
}

fn assert_has_lines(text: &str, expected: &[&str]) {
    for line in expected {
        assert!(text.lines().any(|l| l == *line), "no `{line}` in\n{text}");
    }
}

const JSON: &str = "Content-Type: application/json\r\n";

#[tokio::test]
async fn the_client_and_the_server_agree() {
    let (address, mut accepted) = cloud(Some("secret")).await;
    let commands = [
        Command::Pin {
            fog: "fog-1".into(),
            pin: Pin::Fog,
        },
        Command::Forget {
            edge: "edge-1".into(),
        },
        Command::Budget {
            max: ByteRate(123_456.5),
            min: Some(ByteRate(7.0)),
        },
        Command::Policy(Policy::Soo),
    ];
    let to_send = commands.clone();
    let talk = move || {
        let client = Client::new(&address.to_string(), "secret".parse().ok()).unwrap();
        assert_eq!(client.status().unwrap().fogs[0].uplink_bytes, 70);
        to_send.into_iter().for_each(|c| client.order(c).unwrap());
        let refusal = client
            .order(Command::Forget {
                edge: "nobody".into(),
            })
            .unwrap_err();
        assert!(refusal.is_usage());
        assert_eq!(refusal.to_string(), "no such edge");
    };
    tokio::task::spawn_blocking(talk).await.unwrap();
    for command in commands {
        assert_eq!(accepted.try_recv(), Ok(command));
    }
}

#[test]
fn a_port_without_a_host_is_no_address() {
    for wrong in ["7480", "http://7480/", ":7480", ""] {
        assert!(Client::new(wrong, None).is_err(), "{wrong}");
    }
    assert!(Client::new("[::1]:7480", None).is_ok());
}

#[tokio::test]
async fn only_the_health_check_and_the_dashboards_files_are_open_without_the_token() {
    let (address, mut accepted) = cloud(Some("secret")).await;
    for line in ["GET /healthz", "GET /", "GET /js/main.js"] {
        assert_eq!(call(address, line, "", "").await.0, 200, "{line}");
    }
    let foreign = "Origin: https://page.invalid\r\n";
    assert_eq!(call(address, "GET /", foreign, "").await.0, 403);
    for line in [
        "GET /api/v1/job/graph",
        "GET /api/v1/history/2m",
        "GET /api/v1/queries/q/results",
        "GET /metrics",
        "GET /api/v1/status",
        "POST /api/v1/edges/e/forget",
    ] {
        assert_eq!(call(address, line, "", "").await.0, 401, "{line}");
    }
    assert!(accepted.try_recv().is_err());
}

#[tokio::test]
async fn a_page_of_another_origin_changes_nothing() {
    let (address, mut accepted) = cloud(None).await;
    let forget = "POST /api/v1/edges/edge-1/forget";
    for headers in [
        "Origin: https://page.invalid\r\n",
        "Host: page.invalid:7480\r\nOrigin: http://page.invalid:7480\r\n",
    ] {
        for line in [
            forget,
            "GET /",
            "GET /api/v1/status",
            "OPTIONS /api/v1/policy",
        ] {
            let (status, answer) = call(address, line, headers, "").await;
            assert_eq!(status, 403, "{line} {headers}");
            assert!(!answer.to_lowercase().contains("access-control"));
        }
    }
    // An image tag sends a GET with no `Origin`.
    assert_eq!(
        call(address, &forget.replace("POST", "GET"), "", "")
            .await
            .0,
        405
    );
    assert!(accepted.try_recv().is_err());
    assert_eq!(call(address, forget, "", "").await.0, 200);
}

#[tokio::test]
async fn a_bad_body_is_explained() {
    let (address, mut accepted) = cloud(None).await;
    for (headers, body, status, reason) in [
        (JSON, r#"{"max": "fast"}"#, 422, "is not a rate"),
        (JSON, r#"{"most": "1MB/s"}"#, 422, "unknown field"),
        (JSON, "{", 400, "EOF"),
        ("", r#"{"max": "1MB/s"}"#, 415, "application/json"),
    ] {
        let (actual, answer) = call(address, "POST /api/v1/budget", headers, body).await;
        assert_eq!(actual, status, "{answer}");
        assert!(answer.contains(reason), "{answer}");
    }
    assert!(accepted.try_recv().is_err());
}

#[tokio::test]
async fn a_node_that_has_stopped_is_not_healthy() {
    let (requests, _) = mpsc::channel(1);
    let address = serve_node::<FogStatus>(options(None), requests).await;
    assert_eq!(call(address.unwrap(), "GET /healthz", "", "").await.0, 503);
}

#[tokio::test]
async fn the_cloud_exports_the_promised_metrics() {
    let (address, _) = cloud(None).await;
    let (_, text) = call(address, "GET /metrics", "", "").await;
    let expected = [
        "# TYPE fogline_uplink_bytes_total counter",
        r#"fogline_uplink_bytes_total{fog="fog-1"} 70"#,
        r#"fogline_uplink_budget_bytes_per_second{bound="min"} 550"#,
        r#"fogline_moves_total{direction="replicate"} 2"#,
        r#"fogline_moves_total{direction="adjust"} 0"#,
        r#"fogline_fog_operators{fog="fog-1"} 2"#,
        r#"fogline_cloud_late_rows_total{query="a\"b"} 3"#,
        r#"fogline_watermark_lag_seconds{query="a\"b"} 1.5"#,
        r#"fogline_set_aside_rows_total{query="a\"b"} 1"#,
        r#"fogline_corrections_total{query="a\"b"} 2"#,
        r#"fogline_correction_pending{query="a\"b"} 1"#,
        r#"fogline_complete_through_seconds{query="a\"b"} 90"#,
        r#"fogline_owed_edges{query="a\"b"} 3"#,
        r#"fogline_edge_late_rows_total{edge="edge-1"} 4"#,
        r#"fogline_edge_rejected_rows_total{edge="edge-1"} 6"#,
        "fogline_journal_bytes 800",
        r#"fogline_cost{term="ru"} 0"#,
        r#"fogline_edges{state="disconnected"} 1"#,
    ];
    assert_has_lines(&text, &expected);
}

#[test]
fn fogs_and_edges_export_theirs() {
    let rows = TableRows {
        table: "trips".into(),
        accepted: 9,
        late: 2,
        ..TableRows::default()
    };
    let edge = EdgeStatus {
        tables: vec![rows],
        spool_bytes: 40,
        ..EdgeStatus::default()
    };
    let expected = [
        r#"fogline_rows_total{outcome="accepted",table="trips"} 9"#,
        r#"fogline_rows_total{outcome="late",table="trips"} 2"#,
        r#"fogline_rows_total{outcome="shed",table="trips"} 0"#,
        "fogline_spool_bytes 40",
    ];
    assert_has_lines(
        &metrics::render(&edge, &Default::default(), None).unwrap(),
        &expected,
    );

    let fog = FogStatus {
        connected: true,
        operators: 3,
        ..FogStatus::default()
    };
    let expected = ["fogline_connected 1", "fogline_operators 3"];
    assert_has_lines(
        &metrics::render(&fog, &Default::default(), None).unwrap(),
        &expected,
    );
}
