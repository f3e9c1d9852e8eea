//! Parquet files as other programs write them.

use std::fs;
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{
    ArrayRef, Date32Array, Date64Array, Decimal128Array, Decimal256Array, FixedSizeBinaryArray,
    RecordBatch, StringArray, Time32MillisecondArray, Time32SecondArray, Time64NanosecondArray,
    TimestampMicrosecondArray, TimestampMillisecondArray, TimestampSecondArray,
};
use arrow_buffer::i256;
use parquet::arrow::ArrowWriter;

use crate::support::command::assert_refused;
use crate::support::workspace::Workspace;

fn fixture(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/inputs");
    fs::read(format!("{folder}/{name}.parquet")).unwrap()
}

/// A file whose only column is `v`.
fn file_of(values: ArrayRef) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("v", values)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// `file` with the first `old` bytes overwritten.
fn patched(mut file: Vec<u8>, old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = memchr::memmem::find(&file, old).unwrap();
    file[at..at + new.len()].copy_from_slice(new);
    file
}

fn copying(table: &str, file: &[u8]) -> Workspace {
    let job = format!("CREATE TABLE t {table}; INSERT INTO q SELECT * FROM t;");
    let workspace = Workspace::new(&job);
    workspace.write("t.parquet", file);
    workspace
}

/// The rows, and then the number of each one that was rejected, with the reason.
fn read(table: &str, file: &[u8]) -> Vec<String> {
    let workspace = copying(table, file);
    let output = workspace.run("t=t.parquet", &["--out", "out"]);
    assert_eq!(
        output.status.success(),
        !workspace.rows("out/q.csv").is_empty(),
        "{output:?}"
    );
    let rows = workspace.rows("out/q.csv").into_iter();
    let rejected = workspace.rows("out/_rejected.csv").into_iter();
    (rows.map(|row| row.join(",")))
        .chain(rejected.map(|row| row[1..3].join(": ")))
        .collect()
}

#[test]
fn int96_holds_instants_of_any_year() {
    assert_eq!(
        read("(valid_to DATE)", &fixture("int96")),
        ["2024-01-01", "9999-12-31", "0001-01-01"]
    );
    let zoned = "(valid_to TIMESTAMP) WITH (timezone = 'Etc/GMT-2')";
    assert_eq!(
        read(zoned, &fixture("int96")),
        [
            "2024-01-01 02:00:00",
            "9999-12-31 02:00:00",
            "0001-01-01 02:00:00"
        ]
    );
}

#[test]
fn a_time_outside_the_calendar_rejects_its_row() {
    let reason = "the time is outside the years 1 to 9999";
    assert_eq!(
        read("(valid_to DATE)", &fixture("int96_overflow")),
        [format!("1: valid_to (DATE): {reason}")]
    );

    let arrays: [ArrayRef; 5] = [
        Arc::new(TimestampSecondArray::from(vec![i64::MAX, 1 << 38])),
        Arc::new(TimestampMillisecondArray::from(vec![i64::MAX, -1 << 46])),
        Arc::new(TimestampMicrosecondArray::from(vec![i64::MAX, i64::MIN]).with_timezone("UTC")),
        Arc::new(Date32Array::from(vec![i32::MAX, -800_000])),
        Arc::new(Date64Array::from(vec![i64::MAX, i64::MIN])),
    ];
    for file in arrays.map(file_of) {
        for ty in ["TIMESTAMP", "VARCHAR"] {
            let expected = [1, 2].map(|row| format!("{row}: v ({ty}): {reason}"));
            assert_eq!(read(&format!("(v {ty})"), &file), expected);
        }
    }
}

#[test]
fn the_row_groups_tell_how_many_rows_there_are() {
    let ids: Vec<_> = (0..37).map(|id| id.to_string()).collect();
    assert_eq!(read("(id INT)", &fixture("zero_total")), ids);
}

#[test]
fn brotli_is_read() {
    assert_eq!(read("(id INT)", &fixture("brotli")), ["1", "2", "3"]);
}

#[test]
fn a_damaged_page_is_an_error() {
    let file = fixture("checksums");
    assert_eq!(read("(id INT)", &file), ["1000", "1001", "1002"]);
    let value = patched(
        file.clone(),
        &1001_i32.to_le_bytes(),
        &937_i32.to_le_bytes(),
    );
    // The checksum leaves out the page's header, in which this is the count of values.
    let count = patched(file, &[0x4c, 0x15, 6], &[0x4c, 0x15, 4]);
    for (file, why) in [(value, "checksum"), (count, "it has 2 rows, but lists 3")] {
        let output = copying("(id INT)", &file).run("t=t.parquet", &[]);
        let log = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{log}");
        assert!(log.contains("t.parquet") && log.contains(why), "{log}");
    }
}

#[test]
fn paths_reach_into_structs_lists_and_maps() {
    let simple = r#"(id INT, "gps.lat" DOUBLE)"#;
    assert_eq!(read(simple, &fixture("struct")), ["1,40.7", "2,1.5"]);
    let deep = r#"("gps.alt" INT, "GPS.fix.Lat" DOUBLE, "gps.fix.sats" INT, "probes[1].c" INT,
                   "probes[0].id" VARCHAR, "tags.unit" VARCHAR)"#;
    assert_eq!(
        read(deep, &fixture("nested")),
        ["10,40.7,7,21,x,C", "20,,,,,", "30,,,,z,F", "40,,4,,,"]
    );
    for (column, help) in [
        ("gps.fix.lot", "did you mean `gps.fix.lat`?"),
        ("probes", r#"such as "probes[0].id""#),
    ] {
        let workspace = copying(&format!(r#"("{column}" VARCHAR)"#), &fixture("nested"));
        assert_refused(workspace.0.path(), "run job.sql --input t=t.parquet", help);
    }
}

#[test]
fn logical_types_keep_their_meaning() {
    assert_eq!(read("(id INT)", &fixture("float16")), ["1", "2"]);
    assert_eq!(
        read("(t VARCHAR, u VARCHAR)", &fixture("time_uuid")),
        ["08:30:00,30313233-3435-3637-3839-fffe63646566"]
    );
    let wide = Decimal256Array::from(vec![i256::from(-1250)]).with_precision_and_scale(50, 2);
    let fixed = FixedSizeBinaryArray::try_from_iter([b"JFK"].into_iter());
    let zoned = "TIMESTAMP) WITH (timezone = 'Asia/Tokyo'";
    let cases: [(ArrayRef, _, _); 8] = [
        (
            Arc::new(Time32SecondArray::from(vec![86_400])),
            "VARCHAR",
            "24:00:00",
        ),
        (
            Arc::new(Time32MillisecondArray::from(vec![10_500])),
            "VARCHAR",
            "00:00:10.5",
        ),
        (
            Arc::new(Time64NanosecondArray::from(vec![1])),
            "VARCHAR",
            "00:00:00.000000001",
        ),
        (
            Arc::new(Date32Array::from(vec![1])),
            "VARCHAR",
            "1970-01-02",
        ),
        (
            Arc::new(Date64Array::from(vec![172_800_000])),
            "DATE",
            "1970-01-03",
        ),
        (
            Arc::new(TimestampSecondArray::from(vec![1_704_067_200])),
            zoned,
            "2024-01-01 00:00:00",
        ),
        (Arc::new(wide.unwrap()), "DECIMAL(6, 3)", "-12.500"),
        (Arc::new(fixed.unwrap()), "VARCHAR", "JFK"),
    ];
    for (values, ty, expected) in cases {
        assert_eq!(read(&format!("(v {ty})"), &file_of(values)), [expected]);
    }
}

#[test]
fn separators_apply_to_text_and_not_to_numbers() {
    let table = "(v DOUBLE) WITH (thousands_separator = '.')";
    let number = Decimal128Array::from(vec![1234]).with_precision_and_scale(9, 3);
    assert_eq!(read(table, &file_of(Arc::new(number.unwrap()))), ["1.234"]);
    let text = StringArray::from(vec!["1.234"]);
    assert_eq!(read(table, &file_of(Arc::new(text))), ["1234.0"]);
}

#[test]
fn a_list_that_is_too_long_is_rejected_and_not_cut_short() {
    let mut lists = ListBuilder::new(StringBuilder::new());
    let padded = format!("1{}", " ".repeat(1 << 20));
    lists.append_value([Some(&padded); 40]);
    lists.append_value([Some("2")]);
    let rows = read("(v INT[])", &file_of(Arc::new(lists.finish())));
    assert_eq!(rows[0], "[2]");
    assert!(rows[1].ends_with("has over 32 MB of JSON"), "{}", rows[1]);
}
