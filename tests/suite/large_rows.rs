//! Input that is far larger once read than any message between nodes.

use std::fs;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::support::cluster::Cluster;
use crate::support::command::assert_succeeds;

/// Gives the results and the rejected rows, which must be the same from `run` and from three tiers.
fn read_both_ways(job: &str, name: &str, contents: &[u8]) -> (String, String) {
    let mut cluster = Cluster::new();
    fs::write(cluster.path(name), contents).unwrap();
    cluster.cloud(&cluster.write("job.sql", job), "");
    cluster.fog("fog-1", "");
    cluster.edge("edge-1", &["fog-1"], &[format!("t={name}")], "");
    let run = format!("run job.sql --input t={name} --out alone");
    assert_succeeds(&cluster.path(""), &run);
    cluster.wait_for_success("edge-1");
    cluster.wait_for_status("all is written", |status| status.done);

    let read = |name| fs::read_to_string(cluster.path(name)).unwrap_or_default();
    let alone = (read("alone/q.csv"), read("alone/_rejected.csv"));
    assert_eq!(alone, (read("out/q.csv"), read("edge-1/_rejected.csv")));
    alone
}

#[test]
fn a_row_that_no_link_can_carry_is_rejected_and_its_neighbours_are_not() {
    let huge = "x".repeat(25_000_000);
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["before", &huge, "after"]));
    let rows = RecordBatch::try_from_iter([("s", texts)]).unwrap();
    let plain = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_compression(Compression::UNCOMPRESSED);
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(plain.build())).unwrap();
    writer.write(&rows).unwrap();

    let job = "CREATE TABLE t (s VARCHAR); INSERT INTO q SELECT left(s, 9) AS s FROM t;";
    let (results, rejected) = read_both_ways(job, "t.parquet", &writer.into_inner().unwrap());
    assert_eq!(results, "s\nbefore\nafter\n");
    let reason = "the row has 25000000 bytes of text, and the limit is 16000000";
    assert!(rejected.contains(reason), "{rejected}");
}
