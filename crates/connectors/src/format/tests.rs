//! Messages in each format.

use bytes::Bytes;

use super::csv;
use super::layout::Layout;
use super::message::{Hints, MessageDecoder};
use super::rows::Origin;
use super::values::RowsBuilder;

/// 2026-01-01 00:00:00 UTC.
const ARRIVAL: i64 = 1_767_225_600_000_000;

fn layout(table: &str) -> Layout {
    let job = fogline_sql::compile(&format!("CREATE TABLE t {table}")).unwrap();
    Layout::on_edge(&job.tables()[0], "pi")
        .unwrap()
        .for_messages()
}

/// The rows as CSV, and the reasons for those that are rejected.
fn decode(layout: &Layout, message: &[u8]) -> (String, Vec<String>) {
    let (mut decoder, mut rows) = (MessageDecoder::default(), RowsBuilder::new(layout, 0));
    rows.set_arrival(ARRIVAL);
    rows.set_topic(&Some("a/b".into()));
    decoder.begin(&Bytes::copy_from_slice(message), Hints::default(), layout);
    while !decoder.is_finished() {
        decoder.read(Some((Origin::default(), &mut rows)));
    }
    let (chunk, mut text) = (rows.finish(), Vec::new());
    csv::write_rows(
        &layout.schema,
        &chunk.rows.batch(layout.schema.columns.len()),
        &mut text,
    );
    let reasons = chunk.rejected.into_iter().map(|row| row.reason);
    (
        String::from_utf8(text).unwrap().trim_end().into(),
        reasons.collect(),
    )
}

/// Each message, its rows, and a part of the reason if one is rejected.
fn check(table: &str, cases: &[(&str, &str, &str)]) {
    let layout = layout(table);
    for (message, expected, reason) in cases {
        let (rows, reasons) = decode(&layout, message.as_bytes());
        assert_eq!(rows, *expected, "{message}: {reasons:?}");
        assert_eq!(
            reasons.len(),
            usize::from(!reason.is_empty()),
            "{message}: {reasons:?}"
        );
        assert!(reasons.concat().contains(reason), "{message}: {reasons:?}");
    }
}

#[test]
fn nan_is_repaired_alike_on_one_line_on_several_and_inside_an_object_of_several() {
    let row = r#"1,"{""n"":1,""v"":[""NaN""]}""#;
    let line = r#"{"n":1,"v":[NaN]}"#;
    let (lines, rows) = ([line; 3].join("\n"), [row; 3].join("\n"));
    check(
        "(n INT, _payload VARCHAR)",
        &[(line, row, ""), (&lines, &rows, "")],
    );
    check(
        "(n INT)",
        &[("{\"n\":1,\"r\":[\n{\"v\":NaN},\n{\"v\":2}]}", "1", "")],
    );
}

#[test]
fn a_constant_fills_a_missing_key_and_now_any_missing_time() {
    check(
        r#"(ts TIMESTAMP DEFAULT now(), "a.b" DOUBLE DEFAULT -1.5 * 2, s VARCHAR DEFAULT 'null', _edge VARCHAR)
           WITH (event_time = 'ts', timezone = 'Europe/Berlin', decimal_separator = ',')"#,
        &[
            ("{}", "2026-01-01 01:00:00,-3.0,null,pi", ""),
            (
                r#"{"ts":null,"a":{"b":null},"s":null}"#,
                "2026-01-01 01:00:00,,,pi",
                "",
            ),
            (
                r#"{"ts":"","a":7,"_edge":"other"}"#,
                "2026-01-01 01:00:00,-3.0,null,pi",
                "",
            ),
            (
                r#"{"ts":"2020-02-02","a":{"b":1},"s":"x"}"#,
                "2020-02-02 00:00:00,1.0,x,pi",
                "",
            ),
            (r#"{"ts":"soon"}"#, "", "`soon` is not a date"),
            ("21.5", "", "declare a column _payload"),
            ("cpu load=1", "", "set format = 'influx'"),
        ],
    );
}

#[test]
fn a_payload_is_the_whole_message_as_its_type() {
    check(
        "(_topic VARCHAR, _payload DOUBLE)",
        &[
            ("21.5", "a/b,21.5", ""),
            ("\u{feff} \"21.5\"\r\n\0", "a/b,21.5", ""),
            ("unavailable", "a/b,", ""),
            ("", "", ""),
            ("warm", "", "`warm` is not a number"),
        ],
    );
    check(
        "(_payload BOOLEAN)",
        &[
            ("ON", "true", ""),
            ("Offline", "false", ""),
            ("ajar", "", "neither"),
        ],
    );
    check(
        "(_payload VARCHAR)",
        &[
            (r#""a\u0062""#, "ab", ""),
            ("nan bread\nand more", "\"nan bread\nand more\"", ""),
            ("[{}, {}]", "\"[{}, {}]\"", ""),
            ("{oops", "{oops", ""),
        ],
    );
    check(
        "(n INT, _payload VARCHAR)",
        &[
            (r#"{"n":1}"#, r#"1,"{""n"":1}""#, ""),
            (r#"[{"n":1},{}]"#, "1,\"{\"\"n\"\":1}\"\n,{}", ""),
            ("[1]", ",[1]", ""),
            ("online", ",online", ""),
            (r#"{"n":1"#, "", "not a JSON object"),
        ],
    );
}

#[test]
fn line_protocol_is_read_as_influxdb_reads_it() {
    check(
        r#"(_measurement VARCHAR, "a tag" VARCHAR, n BIGINT, ok BOOLEAN, s VARCHAR) WITH (format = 'influx')"#,
        &[
            (
                r#"m\ \,,a\ tag=x\=\,\ \y n=-9007199254740993i,OK=T"#,
                r#""m ,","x=, \y",-9007199254740993,true,"#,
                "",
            ),
            (
                "# a \"note\n\n  m n=7u,ok=FALSE  5 \r\nm n=1e3\0",
                "m,,7,false,\nm,,1000,,",
                "",
            ),
            (
                "m s=\"a, \\\"b\\\"\n=c\\\\\",n=1",
                "m,,1,,\"a, \"\"b\"\"\n=c\\\"",
                "",
            ),
            ("m,n=1 n=2\rm s=\"x\"\rm n=3", "m,,2,,\nm,,,,x\nm,,3,,", ""),
            (
                "m s=\"cut\nm s=\"a\nb\"",
                "m,,,,\"a\nb\"",
                "not line protocol",
            ),
            ("m s=\"cut", "", "not closed"),
            ("m,a=b", "", "no fields"),
            ("m s=word", "", "text needs double quotes"),
            ("m n=1.5i", "", "`1.5i` is not a number"),
            ("m n=18446744073709551615u", "", "out of range"),
            ("m,a=b c n=1", "", "`c` is not key=value"),
            ("m n=1 today", "", "`today` is not a timestamp"),
            ("m n=1 5 6", "", "`6` is left over"),
        ],
    );
    check(
        "(time TIMESTAMP) WITH (format = 'influx')",
        &[
            ("m n=1", "2026-01-01 00:00:00", ""),
            (
                "m n=1 1700000000123456789",
                "2023-11-14 22:13:20.123456",
                "",
            ),
            ("m n=1 1700000000", "2023-11-14 22:13:20", ""),
            ("m n=1 -1000", "1969-12-31 23:59:59.999999", ""),
        ],
    );
    check(
        "(time TIMESTAMP) WITH (format = 'influx', epoch_unit = 's')",
        &[
            ("m n=1 60", "1970-01-01 00:01:00", ""),
            ("m n=1 9223372036854775807", "", "out of range"),
        ],
    );
}

#[test]
fn a_message_of_csv_is_read_as_a_file_is() {
    check(
        "(x DOUBLE, s VARCHAR DEFAULT 'none', _topic VARCHAR) WITH (format = 'csv')",
        &[
            (
                "s;X\r\n\"a\nb\";1,5\r\n\r\nc;2",
                "1.5,\"a\nb\",a/b\n2.0,c,a/b",
                "",
            ),
            ("x\n1\n\"2\n3", "1.0,none,a/b\n3.0,none,a/b", "not closed"),
            ("x", "", ""),
            ("y\n1", "", "has no column `x`"),
        ],
    );
    check(
        "(ts TIMESTAMP DEFAULT now(), _edge VARCHAR, a INT, b INT) WITH (format = 'csv', header = 'false')",
        &[
            ("1,2", "2026-01-01 00:00:00,pi,1,2", ""),
            ("2020-02-02,1,2", "2020-02-02 00:00:00,pi,1,2", ""),
            ("1", "", "expected 2 fields"),
        ],
    );
}

#[test]
fn no_message_makes_a_decoder_panic_or_spin() {
    let pieces = [
        "m", " ", ",", "=", "\"", "\\", "\n", "\r", "\0", "1", "i", "n", "{", "}", "[", "]", ":",
        "nan", "#", "é",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for format in ["csv", "influx", "json"] {
        let layout = layout(&format!(
            "(n INT, time TIMESTAMP DEFAULT now(), _payload VARCHAR) WITH (format = '{format}')"
        ));
        let (mut accepted, mut rejected) = (0, 0);
        for _ in 0..5000 {
            let start = ["", "n\n", "m n=1", "m s=\"", "{\"n\":"][rng.usize(..5)];
            let rest: String = (0..rng.usize(..12))
                .map(|_| pieces[rng.usize(..pieces.len())])
                .collect();
            let (rows, reasons) = decode(&layout, format!("{start}{rest}").as_bytes());
            (accepted, rejected) = (accepted + rows.len(), rejected + reasons.len());
        }
        assert!(accepted > 0 && rejected > 0, "{format}");
    }
}
