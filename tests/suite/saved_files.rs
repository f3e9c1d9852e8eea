//! Files as spreadsheets and editors save them.

use std::fs;

use crate::support::command::assert_refused;
use crate::support::workspace::Workspace;

const RUN: &str = "run job.sql --input t=t.csv";

fn copying(options: &str, data: impl AsRef<[u8]>) -> Workspace {
    let workspace = Workspace::new(&format!(
        "CREATE TABLE t (ts TIMESTAMP, x DOUBLE) {options}; INSERT INTO q SELECT * FROM t;"
    ));
    workspace.write("t.csv", data);
    workspace
}

fn copied(workspace: &Workspace, column: usize) -> Vec<String> {
    workspace.printed("t=t.csv", &["--out", "out"]);
    let rows = workspace.rows("out/q.csv");
    rows.iter().map(|row| row[column].clone()).collect()
}

#[test]
fn a_point_between_thousands_is_rejected_among_decimal_commas() {
    let data = |other| format!("ts;x\n2024-01-13;1.234\n2024-01-13;{other}\n");
    for (options, other) in [("", "2,5"), ("WITH (decimal_separator = ',')", "2.5")] {
        let workspace = copying(options, data(other));
        assert_eq!(copied(&workspace, 1), ["2.5"]);
        let rejected = workspace.rows("out/_rejected.csv").concat().concat();
        assert!(rejected.contains("decimal_separator"), "{rejected}");
    }
    assert_eq!(copied(&copying("", data("2.5")), 1), ["1.234", "2.5"]);
}

#[test]
fn a_year_of_two_digits_needs_a_known_order() {
    let proved = copying("", "ts,x\n1/2/24 10:00,1\n1/13/24 10:00,1\n");
    assert_eq!(
        copied(&proved, 0),
        ["2024-01-02 10:00:00", "2024-01-13 10:00:00"]
    );
    let data = "ts,x\n31/12/99,1\n13-Jan-24,1\n";
    let told = copying("WITH (date_order = 'dmy')", data);
    assert_eq!(
        copied(&told, 0),
        ["1999-12-31 00:00:00", "2024-01-13 00:00:00"]
    );
    assert_refused(copying("", data).0.path(), RUN, "set date_order");
}

#[test]
fn an_empty_file_among_others_is_skipped_with_a_warning() {
    let workspace = copying("", "");
    fs::create_dir(workspace.0.path().join("days")).unwrap();
    workspace.write("days/1.csv", "");
    assert_refused(workspace.0.path(), "run job.sql --input t=days", "is empty");
    workspace.write("days/2.csv", "ts,x\n2024-01-13,7.5\n");
    for input in ["t=days", "t=days/*.csv"] {
        let output = workspace.run(input, &[]);
        let log = String::from_utf8_lossy(&output.stderr);
        assert_eq!(log.matches("1.csv, which is empty").count(), 1, "{log}");
        assert!(String::from_utf8_lossy(&output.stdout).contains("7.5"));
    }
}

#[test]
fn thousands_are_read_once_the_file_or_an_option_proves_them() {
    let cases = [
        ("", "ts,x\n,\"12,000\"\n,\"1,234.5\"\n"),
        ("", "ts;x\n;12,000\n;1,234.5\n"),
        ("", "ts;x\n;12.000\n;1.234,5\n"),
        ("", "ts;x\n;12 000\n;1 234,5\n"),
        (
            "WITH (thousands_separator = ',')",
            "ts;x\n;12,000\n;1234.5\n",
        ),
        (
            "WITH (thousands_separator = '.')",
            "{\"x\": \"12.000\"}\n{\"x\": \"1234,5\"}\n",
        ),
    ];
    for (options, data) in cases {
        assert_eq!(
            copied(&copying(options, data), 1),
            ["12000.0", "1234.5"],
            "{data}"
        );
    }
    let doubtful = copying("", "ts,x\n,\"12,000\"\n,\"1,234.5\"\n,\"2,5\"\n");
    assert_eq!(copied(&doubtful, 1), ["1234.5"]);
    let rejected = doubtful.rows("out/_rejected.csv").concat().concat();
    assert!(
        rejected.contains("set thousands_separator = ','"),
        "{rejected}"
    );
}

#[test]
fn a_space_after_every_delimiter_is_no_part_of_a_text() {
    let workspace =
        Workspace::new("CREATE TABLE t (a VARCHAR, b VARCHAR); INSERT INTO q SELECT * FROM t;");
    let cases = [
        ("a, b\n1, x\n2, \" y\"\n3, \n", "a,b\n1,x\n2, y\n3,\n"),
        ("a, b\n1, x\n2,y\n", "a,b\n1, x\n2,y\n"),
    ];
    for (data, expected) in cases {
        workspace.write("t.csv", data);
        assert_eq!(workspace.printed("t=t.csv", &[]), expected);
    }
}

#[test]
fn json_from_python_may_hold_nan_and_infinity() {
    let workspace =
        Workspace::new("CREATE TABLE t (x DOUBLE, note VARCHAR); INSERT INTO q SELECT * FROM t;");
    let lines = [
        r#"{"x": NaN, "note": "\" NaN"}"#,
        r#"{"note": "open"#,
        r#"{"x": -Infinity, "other": [Infinity]}"#,
    ];
    workspace.write("t.jsonl", lines.join("\n"));
    assert_eq!(
        workspace.printed("t=t.jsonl", &[]),
        "x,note\nnan,\"\"\" NaN\"\n-inf,\n"
    );
}

#[test]
fn utf16_is_read_and_another_encoding_is_a_usage_error() {
    let job = "CREATE TABLE t (größe DOUBLE); INSERT INTO q SELECT * FROM t;";
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16 =
            |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(order));
        let workspace = copying("", utf16("ts\tgröße\r\n1\t2.5\r\n"));
        workspace.write("job.sql", utf16(job));
        assert_eq!(workspace.printed("t=t.csv", &[]), "größe\n2.5\n");
    }
    let workspace = copying("", "");
    workspace.write("job.sql", b"-- Readings\n-- in \xb0C\n");
    assert_refused(workspace.0.path(), RUN, "line 2 is not UTF-8 text; save");
}

#[test]
fn a_nul_does_not_make_a_file_binary() {
    let job = |options| {
        format!("CREATE TABLE t (id INT, note VARCHAR) {options}; INSERT INTO q SELECT * FROM t;")
    };
    let cases: [(_, &[u8]); 4] = [
        ("", include_bytes!("../inputs/nul.csv")),
        ("", b"id\0\0,note\0\n1,padded\0\n2,ok\n"),
        ("", b"\0\0\0\0\nid,note\n1,padded\0\n2,ok\n"),
        ("WITH (header = 'false')", b"1,padded\0\n2,ok\n"),
    ];
    for (options, data) in cases {
        let workspace = Workspace::new(&job(options));
        workspace.write("t.csv", data);
        assert_eq!(
            workspace.printed("t=t.csv", &[]),
            "id,note\n1,padded\0\n2,ok\n"
        );
        for binary in [&b"PK\x03\x04\x14\0\0\0\nid"[..], b"i\0d\0,\0n\0\n\0"] {
            workspace.write("t.csv", binary);
            assert_refused(workspace.0.path(), RUN, "is not CSV");
        }
    }
}
