//! `fogline peek`: its tables read their inputs, and it leaves those as they were.

use std::io::Write;
use std::process::{Output, Stdio};

use fogline_transport::{Push, Security};
use rustix::process::Signal;

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::command::assert_refused;
use crate::support::mosquitto::Mosquitto;
use crate::support::workspace::Workspace;

/// A file, the declaration of its table `t`, and the rows that `run` then reads.
const FILES: &[[&str; 3]] = &[
    [
        "zip,n,x,ok,day,Due At,order,iccid\n01234,1,2,true,2025-03-09,2025-03-09 08:00:00,+442079460000,89440000000000000001\n\
         90210,N/A,2.5,FALSE,2025-03-10,2025-03-10,7,1\n",
        "(zip VARCHAR, n BIGINT, x DOUBLE, ok BOOLEAN, day DATE, \"Due At\" TIMESTAMP, \"order\" VARCHAR, \
         iccid DECIMAL(38, 0)) WITH (event_time = 'Due At')",
        "01234,1,2.0,true,2025-03-09,2025-03-09 08:00:00,+442079460000,89440000000000000001\n\
         90210,,2.5,false,2025-03-10,2025-03-10 00:00:00,7,1\n",
    ],
    [
        "Readings, April;;\nTag;2024;°C\n03.04.2017;a;21,5\n13.04.2017;b;1.234,5\n",
        "(Tag DATE, \"2024\" VARCHAR, \"°C\" DOUBLE) \
         WITH (date_order = 'dmy', decimal_separator = ',', thousands_separator = '.')",
        "2017-04-03,a,21.5\n2017-04-13,b,1234.5\n",
    ],
    [
        ",name,day\n0,ann,03/04/2017\n1,bob,04/04/2017\n",
        "(column0 BIGINT, name VARCHAR, day VARCHAR)",
        "0,ann,03/04/2017\n1,bob,04/04/2017\n",
    ],
    [
        "v,v,V_1,,column3,,\n1,2,3,4,5,6,\n",
        "(v BIGINT, v_2 BIGINT, V_1 BIGINT, column3_1 BIGINT, column3 BIGINT, column5 BIGINT)",
        "1,2,3,4,5,6\n",
    ],
    [
        "ann,N/A\nbob,2\n",
        "(column0 VARCHAR, column1 BIGINT) WITH (delimiter = ',', header = 'false')",
        "ann,\nbob,2\n",
    ],
    [
        "# Logger 7, version 2\n# Dairy\nroom,n\na,1\n",
        "(room VARCHAR, n BIGINT)",
        "a,1\n",
    ],
    ["#,room\n1,a\n", "(\"#\" BIGINT, room VARCHAR)", "1,a\n"],
    [
        "firmware,day\n1.2.30,13.1.2024\n1.13.10,14.1.2024\n",
        "(firmware VARCHAR, day DATE) WITH (date_order = 'dmy')",
        "1.2.30,2024-01-13\n1.13.10,2024-01-14\n",
    ],
    [
        "at\n09/03/2025 08:00:00\n19/03/2025 09:10:00\n",
        "(at TIMESTAMP) WITH (event_time = 'at', date_order = 'dmy')",
        "2025-03-09 08:00:00\n2025-03-19 09:10:00\n",
    ],
    [
        "a\t1\nb\t2\n",
        "(column0 VARCHAR, column1 BIGINT) WITH (delimiter = 'tab', header = 'false')",
        "a,1\nb,2\n",
    ],
    [
        r#"[{"ts": 1700000000000, "gps": {"lat": 40}, "e": [{"v": 1}], "v": "1.10", "any": 1},
            {"ts": 1700000000500, "gps": {"lat": NaN}, "e": [], "any": {}}]"#,
        "(ts TIMESTAMP, \"gps.lat\" DOUBLE, e STRUCT(v BIGINT)[], v VARCHAR, any JSON) \
         WITH (event_time = 'ts', epoch_unit = 'ms')",
        "2023-11-14 22:13:20,40.0,\"[{\"\"v\"\":1}]\",1.10,1\n2023-11-14 22:13:20.5,nan,[],,{}\n",
    ],
    [
        "# Points\ncold,room=101 celsius=4.5,door=f 1700000000000000000\n",
        "(time TIMESTAMP DEFAULT now(), _measurement VARCHAR, room VARCHAR, celsius DOUBLE, door BOOLEAN) \
         WITH (event_time = 'time', format = 'influx')",
        "2023-11-14 22:13:20,cold,101,4.5,false\n",
    ],
    [
        "{\"_payload\": \"x\", \"n\": 1}\n",
        "(_payload VARCHAR, n BIGINT)",
        "x,1\n",
    ],
    [
        "1358101800000,{\"n\": 1}\n",
        "(n BIGINT, ts TIMESTAMP) WITH (event_time = 'ts', epoch_unit = 'ms', leading_column = 'ts')",
        "1,2013-01-13 18:30:00\n",
    ],
];

/// On one line, without `CREATE TABLE`.
fn compact(declaration: &str) -> String {
    let text = declaration.replace("(\n    ", "(").replace(",\n    ", ", ");
    let text = text.replace("\n)", ")");
    let text = text.strip_prefix("CREATE TABLE ").unwrap();
    text.strip_suffix(";\n").unwrap().into()
}

fn texts(output: Output) -> (String, String) {
    assert!(output.status.success(), "{output:?}");
    let [printed, log] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (printed, log)
}

fn peek(workspace: &Workspace, args: &[&str]) -> (String, String) {
    texts(workspace.fogline(&["peek"]).args(args).output().unwrap())
}

/// Gives the declaration, and the rows that `run` reads with it.
fn peek_and_run(workspace: &Workspace, place: &str) -> (String, String) {
    let (declaration, _) = peek(workspace, &[place, "--table", "t"]);
    workspace.write(
        "job.sql",
        format!("{declaration}INSERT INTO q SELECT * FROM t;"),
    );
    let (rows, log) = texts(workspace.run(&format!("t={place}"), &[]));
    assert!(log.contains(" 0 rejected"), "{place}: {log}");
    (
        compact(&declaration),
        rows.split_once('\n').unwrap().1.into(),
    )
}

#[test]
fn the_table_for_a_file_reads_it() {
    let workspace = Workspace::new("");
    for [text, declaration, rows] in FILES {
        let expected = (format!("t {declaration}"), rows.to_string());
        workspace.write("plain", text);
        assert_eq!(peek_and_run(&workspace, "plain"), expected);
        workspace.write("packed", zstd::encode_all(text.as_bytes(), 1).unwrap());
        assert_eq!(peek_and_run(&workspace, "packed"), expected);
    }
}

#[test]
fn what_would_surprise_gets_one_note() {
    let workspace = Workspace::new("");
    for (texts, note) in [
        (["time,celsius\ns,C\n1,2\n"; 2], "`celsius` is VARCHAR"),
        ([r#"{"celsius": "4.5"}"#; 2], "in quotes"),
        ([r#"{"a.b": 1, "a": {"b": 2}}"#; 2], "columns named `a.b`"),
        (["May\na,b\n1,2\n", "June\na,b\n1,2\n"], "above the header"),
    ] {
        workspace.write("1.txt", texts[0]);
        workspace.write("2.txt", texts[1]);
        let (_, log) = peek(&workspace, &["*.txt"]);
        assert_eq!(log.matches(note).count(), 1, "{log}");
    }
}

#[test]
fn parquet_keeps_its_types_and_a_column_of_some_files_gets_a_default() {
    let workspace = Workspace::new("");
    let declared = |name: &str| {
        let place = format!("{}/tests/inputs/{name}", env!("CARGO_MANIFEST_DIR"));
        peek_and_run(&workspace, &place).0
    };
    for (name, column) in [
        ("struct.parquet", "\"gps.lat\" DOUBLE"),
        ("int96.parquet", "valid_to TIMESTAMP"),
        ("nested.parquet", "[]"),
        ("bytes.parquet", "(name VARCHAR, n BIGINT)"),
        ("time_uuid.parquet", "VARCHAR"),
        (
            "new_column/*.csv",
            "fee DOUBLE, cbd_congestion_fee DOUBLE DEFAULT NULL",
        ),
    ] {
        let declaration = declared(name);
        assert!(declaration.contains(column), "{declaration}");
    }
}

#[test]
fn rows_are_shown_without_control_characters_and_the_next_command_works() {
    let workspace = Workspace::new("");
    workspace.write(
        "it's here.csv",
        "n,note,\x1b[2Jname\n1,\x1b[31mred\x07,x\n2,b,y\n",
    );
    let (printed, log) = peek(&workspace, &["it's here.csv", "--rows", "1"]);
    assert!(!(printed + &log).contains(['\x1b', '\x07']), "{log}");
    assert!(
        log.contains("1  \\u{1b}[31mred\\u{7}\n(1 of 2 rows"),
        "{log}"
    );

    let next = log.lines().last().unwrap().replacen("fogline", "\"$0\"", 1);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &next, env!("CARGO_BIN_EXE_fogline")]);
    let (answer, _) = texts(shell.current_dir(&workspace.0).output().unwrap());
    assert!(answer.ends_with("\n2,b\n"), "{answer}");
}

#[test]
fn an_input_that_makes_no_table_is_refused_with_the_cause() {
    let workspace = Workspace::new("");
    let numbers = "1,".repeat(1 << 20);
    for (text, cause) in [
        ("[1, 2]\n[3, 4]\n", "with no objects"),
        (&format!("[{numbers}1]"), "with no objects"),
        (&format!("{{\"data\": [{numbers}1]}}"), "t, line 1: "),
        ("", "t is empty"),
    ] {
        workspace.write("t", text);
        assert_refused(workspace.0.path(), "peek t", cause);
    }
    assert_refused(workspace.0.path(), "peek localhost:1", "mqtt://localhost:1");
}

#[test]
fn a_pipe_that_stays_open_is_read_as_far_as_its_last_whole_line() {
    let workspace = Workspace::new("");
    let mut command = workspace.fogline(&["peek", "-", "--rows", "1"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(b"a,b\n1,2\n3,-x").unwrap();
    let (printed, _) = texts(child.wait_with_output().unwrap());
    assert_eq!(compact(&printed), "readings (a BIGINT, b BIGINT)");
}

#[test]
fn live_messages_get_a_time_and_room_for_fractions() {
    const ARRIVAL: &str = "ts TIMESTAMP DEFAULT now()";
    for (messages, columns, options) in [
        (
            &[r#"{"celsius": 21, "sensorId": 7}"#][..],
            format!("{ARRIVAL}, celsius DOUBLE, sensorId BIGINT"),
            "",
        ),
        (
            &["21", "unavailable"],
            format!("{ARRIVAL}, _payload DOUBLE"),
            "",
        ),
        (
            &[r#"[{"ts": 1700000000}, {"ts": 1700000001}]"#],
            "ts TIMESTAMP".into(),
            ", epoch_unit = 's'",
        ),
        (
            &[r#"{"ts": "2025-03-09 08:00:00"}"#, "online"],
            format!("{ARRIVAL}, _payload VARCHAR"),
            "",
        ),
        (
            &["room,celsius\na,4\nb,5"],
            format!("{ARRIVAL}, room VARCHAR, celsius DOUBLE"),
            ", format = 'csv'",
        ),
        (
            &["1;2", "1;2;3"],
            format!("column0 DOUBLE, column1 DOUBLE, column2 DOUBLE DEFAULT NULL, {ARRIVAL}"),
            ", decimal_separator = ',', delimiter = ';', format = 'csv', header = 'false'",
        ),
    ] {
        let (mut cluster, place) = (Cluster::new(), endpoint(free_port()));
        cluster.background("peek", &format!("peek {place} --rows {}", messages.len()));
        let sensor = Push::connect(&place, &Security::default()).unwrap();
        (messages.iter()).for_each(|&message| sensor.send(message.into()).unwrap());
        cluster.wait_for_success("peek");
        let expected = format!("readings ({columns}) WITH (event_time = 'ts'{options})");
        assert_eq!(compact(&cluster.read("peek.out")), expected);
        assert!(!cluster.log("peek").contains("reject"));
    }
}

#[test]
fn silence_ends_with_the_wait_and_a_signal_with_what_has_come() {
    let (mut cluster, place) = (Cluster::new(), format!("http://127.0.0.1:{}", free_port()));
    cluster.background("silent", &format!("peek {place} --wait 100ms"));
    assert_eq!(cluster.wait("silent").code(), Some(1));
    assert!(cluster.log("silent").contains("no message has come"));

    cluster.background("peek", &format!("peek {place} --wait 1h"));
    cluster.wait_for_log("peek", "waiting up to", 1);
    let post = ureq::post(format!("{place}/write")).send("cold,room=a celsius=4i");
    assert!(
        matches!(post, Err(ureq::Error::StatusCode(503))),
        "{post:?}"
    );
    cluster.signal("peek", Signal::INT);
    cluster.wait_for_success("peek");
    let declaration = compact(&cluster.read("peek.out"));
    assert!(declaration.ends_with("celsius DOUBLE) WITH (event_time = 'time', format = 'influx')"));
}

#[test]
fn a_brokers_address_leads_to_a_running_query() {
    let Some(broker) = Mosquitto::start() else {
        return;
    };
    let mut sensor = broker.client();
    for (topic, message) in [
        ("rooms/bridge/state", "online"),
        ("rooms/dairy", r#"{"celsius": 4}"#),
        ("rooms/meat", r#"{"celsius": -2}"#),
    ] {
        sensor.publish_as(topic, message, true);
    }
    let (mut cluster, address) = (Cluster::new(), format!("mqtt://127.0.0.1:{}", broker.port));
    cluster.background("peek", &format!("peek {address}"));
    cluster.wait_for_success("peek");
    let log = cluster.log("peek");
    assert!(
        log.contains("rooms/bridge/state  1         online"),
        "{log}"
    );

    let next = Vec::from_iter(log.lines().rev().map(str::trim));
    let insert = next[1].split('\'').nth(1).unwrap();
    cluster.write("job.sql", &(cluster.read("peek.out") + insert));
    assert_eq!(
        next[0],
        format!("fogline run job.sql --input rooms={address}/rooms/+")
    );
    cluster.background("run", next[0].strip_prefix("fogline").unwrap());
    let wait_for_row =
        |row: &str| cluster.wait_for(row, || cluster.read("run.out").contains(row).then_some(()));
    wait_for_row(",rooms/meat,-2.0\n");
    sensor.publish("rooms/dairy", r#"{"celsius": 4.5}"#);
    wait_for_row(",rooms/dairy,4.5\n");
}

#[test]
fn peeking_takes_nothing_from_a_shared_subscription_and_leaves_no_session() {
    let Some(broker) = Mosquitto::with("sys_interval 1", "") else {
        return;
    };
    let (mut sensor, mut member) = (broker.client(), broker.client());
    member.subscribe("$share/edges/rooms");
    let mut cluster = Cluster::new();
    let place = format!("mqtt://127.0.0.1:{}/$share/edges/rooms", broker.port);
    cluster.background("peek", &format!("peek {place} --rows 1000 --wait 1h"));
    cluster.wait_for_log("peek", "subscribed", 1);
    for number in 0..4 {
        sensor.publish("rooms", &number.to_string());
        assert_eq!(member.receive(), number.to_string());
    }
    // The broker counts sessions, whether or not they are connected.
    sensor.subscribe("$SYS/broker/clients/total");
    while sensor.receive() != "3" {}
    cluster.kill("peek");
    assert_eq!(sensor.receive(), "2");
}
