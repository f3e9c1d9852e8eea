//! The files in `tests/golden/` were written by each version of each format, and are never rewritten.
//! If one of these tests fails, the change needs a new format version.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use fogline_base::encoding;
use fogline_operators::Batch;
use fogline_protocol::columns;
use fogline_store::{Disk, Document, MemoryDisk, Outbox, OutboxStateV1, OutboxStateV2, Spool};

pub fn golden(name: &str) -> Vec<u8> {
    fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/golden")
            .join(name),
    )
    .expect(name)
}

/// Checks that `written` holds `count` files, each equal to its namesake in the golden `directory`.
fn assert_golden(mut written: MemoryDisk, directory: &str, count: usize) {
    let names = written.list().unwrap();
    assert_eq!(names.len(), count, "{names:?}");
    for name in names {
        let bytes = written.read(&name, 0, usize::MAX).unwrap();
        assert_eq!(bytes, golden(&format!("{directory}/{name}")), "{name}");
    }
}

/// Invented rows that call for every type, grid, method and code.
fn every_method() -> Batch {
    let rows = || 0..120_i64;
    let noise = |row: i64| (row * row * 7919 + row * 104_729) % 1009;
    let start = |row| (1_700_000_000 + row * 600 + noise(row) % 7) * 1_000_000;
    let integers =
        |value: &dyn Fn(i64) -> i64| Arc::new(Int64Array::from_iter_values(rows().map(value)));
    let doubles =
        |value: &dyn Fn(i64) -> f64| Arc::new(Float64Array::from_iter_values(rows().map(value)));
    let odd = [
        -0.0,
        f64::INFINITY,
        f64::from_bits(0xfff8_0000_0000_0bad),
        5e-324,
    ];
    let zones = [
        Some("Harbour"),
        Some(""),
        None,
        Some("Île"),
        Some("Harbour"),
    ];
    let decimals = rows().map(|row| i128::from(noise(row) - 500) << (row / 100 * 90));

    let columns: Vec<ArrayRef> = vec![
        Arc::new(TimestampMicrosecondArray::from_iter_values(
            rows().map(start),
        )),
        integers(&|row| noise(row) * noise(row + 1)),
        integers(&|row| noise(row) * noise(row + 1) + row % 3),
        integers(&|row| row / 40 * 900),
        integers(&|row| [i64::MIN, 7, 1 << 50][noise(row) as usize % 3]),
        integers(&|row| 1009 / (noise(row) + 1)),
        integers(&|row| if row == 50 { -1 << 40 } else { noise(row) }),
        doubles(&|row| noise(row) as f64 * 0.01 + 0.1),
        doubles(&|row| (noise(row) as f32 / 7.0).into()),
        doubles(&|row| 1e300 / (noise(row) + 1) as f64),
        doubles(&|row| odd.get(row as usize).copied().unwrap_or(2.5)),
        Arc::new(BooleanArray::from_iter(
            rows().map(|row| (row % 7 > 0).then_some(noise(row) < 500)),
        )),
        Arc::new(StringArray::from_iter(
            rows().map(|row| zones[noise(row) as usize % 5]),
        )),
        Arc::new(BinaryArray::from_iter_values(
            rows().map(|row| format!("\0reading number {row}")),
        )),
        Arc::new(
            Decimal128Array::from_iter_values(decimals)
                .with_precision_and_scale(38, 2)
                .unwrap(),
        ),
        Arc::new(Int64Array::new_null(120)),
    ];
    Batch::new(columns, 120)
}

/// Only reading is pinned, so that the encoder's choices can improve.
#[test]
fn batches() {
    let whole = every_method();
    let cases = [
        ("one-row", whole.slice(2, 1)),
        ("no-rows", whole.slice(0, 0)),
        ("every-method", whole),
    ];
    for (name, batch) in cases {
        assert_eq!(
            columns::decode_any(&golden(&format!("columns/{name}"))),
            Ok(batch),
            "{name}"
        );
    }
}

#[test]
fn spool() {
    let open = |disk: &MemoryDisk| Spool::open(disk.clone(), 4096, 0x0123_4567_89ab_cdef).unwrap();
    let disk = MemoryDisk::new();
    let (mut spool, _) = open(&disk);
    let first = spool.append(b"first", b"line 1").unwrap();
    let second = spool.append(b"second", b"line 2").unwrap();
    spool.sync().and_then(|()| spool.trim(first)).unwrap();
    let (mut spool, recovery) = open(&disk);
    spool
        .append(b"third", b"line 3")
        .and_then(|_| spool.sync())
        .unwrap();

    assert_eq!(recovery.resume.unwrap(), b"line 2");
    assert_eq!(
        spool.read_after(0).unwrap(),
        Some((second, "second".into()))
    );
    assert_golden(disk, "spool-2", 3);
}

#[test]
fn a_spool_of_each_version_opens_whole_and_goes_on() {
    let names = [
        "spool-0000000100000001.segment",
        "spool-a.ledger",
        "spool-b.ledger",
    ];
    for directory in ["spool", "spool-2"] {
        let disk = golden_disk(directory, &names);
        let (mut spool, recovery) = Spool::open(disk.clone(), 1 << 20, 0).unwrap();
        assert_eq!(recovery.damage, []);
        assert_eq!(recovery.resume.unwrap(), b"line 3");
        spool.append(b"fourth", b"line 4").unwrap();
        spool.sync().unwrap();

        let (mut spool, recovery) = Spool::open(disk, 1 << 20, 0).unwrap();
        assert_eq!(recovery.damage, []);
        let mut seq = 0;
        for expected in ["second", "third", "fourth"] {
            let payload;
            (seq, payload) = spool.read_after(seq).unwrap().unwrap();
            assert_eq!(payload, expected, "{directory}");
        }
    }
}

fn golden_disk(directory: &str, names: &[&str]) -> MemoryDisk {
    let mut disk = MemoryDisk::new();
    for name in names {
        disk.write(name, 0, &golden(&format!("{directory}/{name}")))
            .unwrap();
    }
    disk
}

#[test]
fn documents_and_the_outbox_of_version_1() {
    let mut disk = golden_disk("documents", &["checkpoint", "checkpoint.expected", "job"]);
    let job = Document::load(&mut disk, Document::Job).unwrap().unwrap();
    assert_eq!(job.body, b"SELECT fare FROM trips");
    let file = Document::load(&mut disk, Document::Checkpoint)
        .unwrap()
        .unwrap();
    let state: OutboxStateV1 = encoding::decode(&file.body).unwrap();

    let mut out = MemoryDisk::new();
    out.write("fares.csv", 0, b"zone,fare\n").unwrap();
    Outbox::open(out.clone(), disk.clone(), disk, state.into()).unwrap();
    assert_eq!(file.version, 1);
    assert_eq!(
        out.read("fares.csv", 0, 99).unwrap(),
        b"zone,fare\nHarbour,12.5\n"
    );
    assert_eq!(out.read("tips.csv", 0, 99).unwrap(), b"tip\n");
}

#[test]
fn documents_and_the_outbox_of_version_2() {
    let mut disk = golden_disk("documents-2", &["checkpoint", "committed"]);
    let file = Document::load(&mut disk, Document::Checkpoint).unwrap();
    let state: OutboxStateV2 = encoding::decode(&file.unwrap().body).unwrap();
    let mut out = MemoryDisk::new();
    out.write("fares.csv", 0, b"zone,fare\n").unwrap();
    out.write("tips.csv", 0, b"earlier\n").unwrap();
    Outbox::open(out.clone(), disk.clone(), disk, state.into()).unwrap();
    assert_eq!(
        out.read("fares.csv", 0, 99).unwrap(),
        b"zone,fare\nHarbour,12.5\n"
    );
    assert_eq!(out.read("tips.csv.1", 0, 99).unwrap(), b"earlier\n");

    let mut disk = MemoryDisk::new();
    let mut outbox = Outbox::open(out, disk.clone(), disk.clone(), Default::default()).unwrap();
    outbox.begin("new.csv", b"n\n").unwrap();
    outbox.state();
    outbox.commit().unwrap();
    Document::save(&mut disk, Document::Job, b"SELECT fare FROM trips").unwrap();
    Document::save(
        &mut disk,
        Document::Session,
        &encoding::encode(&(0x0123_abcd_u32, true)),
    )
    .unwrap();
    assert_golden(disk, "documents-2", 3);
}
