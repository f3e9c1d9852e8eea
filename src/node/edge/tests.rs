//! An edge's spool across changes of its tables, as a fog gets it.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use fastrand::Rng;

use super::store::{EdgeError, EdgeStore};
use crate::node::process::wall_time;
use fogline_base::encoding::{decode, encode};
use fogline_operators::expr::{Expr, to_text};
use fogline_operators::{Batch, Type};
use fogline_plan::graph::Table;
use fogline_protocol::columns;
use fogline_protocol::edge::{Edge, EdgeConfig};
use fogline_protocol::frame::{Body, Chunk, Data, Frame, Stream};
use fogline_protocol::link::DialEffect;
use fogline_protocol::message::{EdgeToFog, FogToEdge, JobText, Moment, Record, Stamp};
use fogline_store::{Disk, Document, MemoryDisk, Spool};

type Store = EdgeStore<MemoryDisk>;

const TIME: &str = "2020-01-01 00:00:00";

fn job(columns: &str) -> String {
    format!("CREATE TABLE t ({columns}) WITH (event_time = 'ts')")
}

fn table(job: &str) -> Table {
    fogline_sql::compile(job).unwrap().tables()[0].clone()
}

fn open(disk: &MemoryDisk) -> Store {
    EdgeStore::open(disk.clone(), 1 << 20, 1).unwrap()
}

/// One row, with `value` in every column that is no time.
fn record(job: &str, value: &str) -> Record {
    let table = table(job);
    let cell = |ty| {
        let text = if ty == Type::Timestamp { TIME } else { value };
        let text = Batch::new(vec![Arc::new(StringArray::from(vec![text]))], 1);
        let cast = Expr::column(0, Type::Text).cast(ty).unwrap();
        cast.evaluate(&text, &mut 0).unwrap()
    };
    let batch = Batch::new(table.schema.types().into_iter().map(cell).collect(), 1);
    Record {
        table: table.key,
        rows: 1,
        columns: columns::encode(&batch).into(),
        watermarks: vec![(table.key, 7)],
        stamp: Stamp {
            newest_row: Some(8),
            read_at: None,
        },
    }
}

/// Such as `1|NULL`. It must be a row of `job`'s table.
fn line(job: &str, record: &Record) -> String {
    let table = table(job);
    assert_eq!([record.table, record.watermarks[0].0], [table.key; 2]);
    let batch = columns::decode(&record.columns, &table.schema).unwrap();
    let cell = |(array, ty): (&ArrayRef, Type)| {
        let text = to_text(array, ty);
        let text = text.as_string::<i32>().iter().next().flatten();
        text.unwrap_or("NULL").to_owned()
    };
    let cells = batch.columns().iter().zip(table.schema.types()).map(cell);
    cells.collect::<Vec<_>>().join("|")
}

/// What a new link carries to a fog that runs `job`, and has checkpointed through `durable`.
fn attach(store: &mut Store, job: &str, durable: u64) -> Result<Vec<Record>, EdgeError> {
    let config = EdgeConfig {
        name: "edge-1".into(),
        fogs: 1,
        link_timeout: Duration::from_secs(5),
        process: 1,
    };
    let (mut edge, now) = (Edge::new(config, store.spool().id()), Duration::ZERO);
    let sent = |edge: &mut Edge| {
        let effects = edge.poll_effects(now).into_iter();
        effects.filter_map(|effect| match effect {
            DialEffect::Send(frame) => Some(Frame::decode(&frame).unwrap()),
            _ => None,
        })
    };
    store.step(&mut edge, now)?;
    let link = sent(&mut edge).next().unwrap().link;
    let start = FogToEdge::Start {
        job: JobText {
            sql: job.to_owned(),
            lookups: Vec::new(),
        },
        after: durable,
        durable,
    };
    let chunks = vec![
        Chunk::Credit(Stream::Rows, 1 << 20),
        Chunk::Last(Stream::Rows, encode(&start).into()),
    ];
    let body = Body::Data(Data {
        chunks,
        ..Data::default()
    });
    let counter = 0;
    edge.handle_frame(
        now,
        &Frame {
            link,
            counter,
            body,
        }
        .encode(),
    );
    store.step(&mut edge, now)?;
    let chunks = sent(&mut edge).flat_map(|frame| match frame.body {
        Body::Data(data) => data.chunks,
        _ => Vec::new(),
    });
    let records = chunks.filter_map(|chunk| match chunk {
        Chunk::Last(Stream::Rows, message) => match decode(&message).unwrap() {
            EdgeToFog::Batch { record, .. } => Some(decode(&record).unwrap()),
            _ => None,
        },
        _ => None,
    });
    Ok(records.collect())
}

fn spooled(disk: &MemoryDisk, job: &str, records: &[Record]) -> Store {
    let mut store = open(disk);
    attach(&mut store, job, 0).unwrap();
    store.write_changes().unwrap();
    for record in records {
        assert!(store.append(record, &[]).unwrap());
    }
    store.sync().unwrap();
    store
}

#[test]
fn columns_are_matched_by_name_and_cast() {
    let old = job("ts TIMESTAMP, gone INT, n INT, text VARCHAR, date INT");
    let new = job("added INT, date DATE, text TINYINT, N DOUBLE, ts TIMESTAMP");
    let records = ["5", "300"].map(|value| record(&old, value));
    let mut store = spooled(&MemoryDisk::new(), &old, &records);
    for _ in 0..2 {
        let sent = attach(&mut store, &new, 0).unwrap();
        assert_eq!(line(&new, &sent[0]), format!("NULL|NULL|5|5.0|{TIME}"));
        assert_eq!(line(&new, &sent[1]), format!("NULL|NULL|NULL|300.0|{TIME}"));
        assert_eq!(
            (sent[0].watermarks[0].1, sent[0].stamp),
            (7, records[0].stamp)
        );
        assert_eq!(store.conversion_failures(), 3);
    }
    assert_eq!(attach(&mut store, &old, 0).unwrap(), records);
}

#[test]
fn a_column_that_a_batch_lacks_takes_its_default() {
    let old = "CREATE TABLE t (n INT)";
    let new = job("n INT DEFAULT 1, unit VARCHAR DEFAULT 'C', ts TIMESTAMP DEFAULT now()");
    let read_at = (wall_time() / 1000 - 3_600_000) * 1000;
    let mut record = record(old, "5");
    record.stamp.read_at = Some(Moment::at(read_at));
    let mut store = spooled(&MemoryDisk::new(), old, &[record]);
    let sent = attach(&mut store, &new, 0).unwrap();
    assert!(line(&new, &sent[0]).starts_with("5|C|"));
    let batch = columns::decode(&sent[0].columns, &table(&new).schema).unwrap();
    assert_eq!(batch.integers(2), [read_at]);
    assert_eq!(store.conversion_failures(), 0);
    assert_eq!(
        table(old).key,
        table("CREATE TABLE t (n INT DEFAULT 1)").key
    );
}

#[test]
fn another_event_time_voids_watermarks_but_not_the_end() {
    let old = job("ts TIMESTAMP, other TIMESTAMP");
    let end = Record {
        table: 0,
        rows: 0,
        columns: Default::default(),
        watermarks: vec![(0, 3), (table(&old).key, i64::MAX)],
        stamp: Stamp::default(),
    };
    let mut store = spooled(&MemoryDisk::new(), &old, &[record(&old, ""), end]);
    let new = old.replace("'ts'", "'other'");
    let (sent, key) = (attach(&mut store, &new, 0).unwrap(), table(&new).key);
    assert_eq!(line(&new, &sent[0]), format!("{TIME}|{TIME}"));
    assert_eq!(sent[0].stamp.newest_row, None);
    assert_eq!(sent[0].watermarks, [(key, i64::MIN)]);
    assert_eq!(sent[1].watermarks, [(0, 3), (key, i64::MAX)]);
}

#[test]
fn what_cannot_be_converted_goes_as_it_is_and_nothing_goes_to_an_unreadable_job() {
    let old = job("ts TIMESTAMP");
    let garbled = Record {
        columns: vec![0xff; 9].into(),
        ..record(&old, "")
    };
    let records = [garbled, record(&old, "")];
    let mut store = spooled(&MemoryDisk::new(), &old, &records);
    let sent = attach(&mut store, &job("ts TIMESTAMP, n INT"), 0).unwrap();
    assert_eq!(sent[0], records[0]);
    let sent = attach(&mut store, "CREATE TABLE other (n INT)", 0).unwrap();
    assert_eq!(sent, records);
    let outcome = attach(&mut store, "CREATE WHAT", 0);
    assert!(matches!(outcome, Err(EdgeError::Job(_))));
}

#[test]
fn a_power_cut_at_any_step_of_several_changes_strands_no_batch() {
    let version = |n: usize| job(&format!("c{n} INT, n INT, ts TIMESTAMP"));
    let (mut cut_short, mut lost) = (0, 0);
    for (seed, steps) in (0..4).flat_map(|seed| (0..90).map(move |steps| (seed, steps))) {
        // As the last release leaves it, with only its job to tell what the spool holds.
        let mut disk = MemoryDisk::new();
        let (mut spool, _) = Spool::open(disk.clone(), 1 << 20, 1).unwrap();
        spool
            .append(&encode(&record(&version(0), "0")), &[])
            .unwrap();
        spool.sync().unwrap();
        Document::save(&mut disk, Document::Job, version(0).as_bytes()).unwrap();

        let (mut store, mut synced) = (open(&disk), 1);
        disk.fail_after(steps);
        let outcome = (1..4).try_for_each(|n| {
            attach(&mut store, &version(n), 0)?;
            // A reader may still hand over a batch of the old job, or be ahead of the new one's saving.
            if seed % 2 == 0 {
                store.write_changes()?;
            }
            for own in [n - 1, n] {
                store.append(&record(&version(own), &synced.to_string()), &[])?;
                store.sync()?;
                synced += 1;
            }
            Ok::<_, EdgeError>(store.write_changes()?)
        });
        cut_short += u32::from(outcome.is_err());
        lost += disk.cut_power(&mut Rng::with_seed(seed));

        let sent = attach(&mut open(&disk), &version(9), 0).unwrap();
        assert!(sent.len() >= synced, "seed {seed}, {steps} steps");
        for (n, record) in sent.iter().enumerate() {
            assert_eq!(line(&version(9), record), format!("NULL|{n}|{TIME}"));
        }
    }
    assert!(lost > 0 && (1..360).contains(&cut_short), "{cut_short}");
}

#[test]
fn declarations_go_once_their_batches_have() {
    let [old, new, newer] =
        ["a", "b", "c"].map(|name| job(&format!("ts TIMESTAMP, only_{name} INT")));
    let mut disk = MemoryDisk::new();
    spooled(&disk, &old, &[record(&old, "1")]);
    spooled(&disk, &new, &[]);
    let mut store = spooled(&disk, &new, &[record(&new, "2")]);
    let mut has_old = || {
        let file = disk.read("tables", 0, 999).unwrap();
        String::from_utf8_lossy(&file).contains("only_a")
    };
    assert!(has_old());
    let all = store.spool().synced();
    for job in [&new, &newer] {
        attach(&mut store, job, all).unwrap();
        store.write_changes().unwrap();
    }
    assert!(!has_old());
}

#[test]
fn version_1_of_the_declarations_is_written_and_read_as_it_was() {
    let golden = include_bytes!("../../../tests/golden/documents-2/tables");
    let old = job("ts TIMESTAMP, n INT, price DECIMAL(9, 2), note VARCHAR");
    let mut disk = MemoryDisk::new();
    spooled(&disk, &old, &[record(&old, "1")]);
    assert_eq!(disk.read("tables", 0, 999).unwrap(), golden[..]);
    disk.remove("job").unwrap();
    let new = job("price DOUBLE, ts TIMESTAMP");
    let sent = attach(&mut open(&disk), &new, 0).unwrap();
    assert_eq!(line(&new, &sent[0]), format!("1.0|{TIME}"));
}
