use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::MemoryDisk;
use crate::envelope::{self, Format};

const BOOT_1: u64 = 1 << 32;

type TestSpool = Spool<MemoryDisk>;

fn payload(seq: u64) -> Vec<u8> {
    format!("{seq:x};").repeat(seq as usize % 4).into_bytes()
}

fn resume(seq: u64) -> Vec<u8> {
    seq.to_le_bytes().to_vec()
}

fn append(spool: &mut TestSpool) -> Result<u64, StoreError> {
    spool.append(&payload(spool.next_seq()), &resume(spool.next_seq()))
}

fn open(disk: &MemoryDisk, limit: u64) -> (TestSpool, Recovery) {
    Spool::open(disk.clone(), limit, 7).unwrap()
}

/// The seqs that can be read, each checked against its payload.
fn readable(spool: &mut TestSpool) -> Result<Vec<u64>, StoreError> {
    let mut seqs = Vec::new();
    while let Some((seq, bytes)) = spool.read_after(seqs.last().copied().unwrap_or(0))? {
        assert_eq!(bytes, payload(seq));
        seqs.push(seq);
    }
    Ok(seqs)
}

/// Twelve synced records from two boots, in several segments.
fn filled() -> (MemoryDisk, TestSpool, Vec<u64>) {
    let disk = MemoryDisk::new();
    let mut seqs = Vec::new();
    let [_, spool] = [(); 2].map(|()| {
        let (mut spool, _) = open(&disk, 0);
        for _ in 0..3 {
            seqs.extend([append(&mut spool).unwrap(), append(&mut spool).unwrap()]);
            spool.sync().unwrap();
        }
        spool
    });
    (disk, spool, seqs)
}

fn files(disk: &MemoryDisk) -> BTreeMap<String, Vec<u8>> {
    let read = |name: String| {
        (
            name.clone(),
            disk.clone().read(&name, 0, usize::MAX).unwrap(),
        )
    };
    disk.clone().list().unwrap().into_iter().map(read).collect()
}

/// The length of a file of [`filled`], without preallocated zeros.
fn used_length(name: &str, bytes: &[u8]) -> usize {
    let segment = (filled().1.segments.into_iter()).find(|segment| segment.name() == name);
    segment.map_or(bytes.len(), |segment| segment.size as usize)
}

/// Checks that `damage` names exactly the records that cannot be read, and gives their number.
fn assert_accounted(all: &[u64], kept: &[u64], damage: &[Damage]) -> usize {
    for seq in all {
        let reports = damage
            .iter()
            .filter(|range| range.after < *seq && *seq <= range.through);
        assert_eq!(
            reports.count(),
            usize::from(!kept.contains(seq)),
            "{seq:x} in {damage:x?}"
        );
    }
    all.len() - kept.len()
}

/// Opens a harmed copy of [`filled`], checks that it goes on working, and gives the records lost.
fn lost_after(harm: impl FnOnce(&mut MemoryDisk) -> Result<(), StoreError>) -> usize {
    let (mut disk, _, all) = filled();
    harm(&mut disk).unwrap();
    let (mut spool, recovery) = Spool::open(disk, 0, 99).unwrap();
    let mut kept = readable(&mut spool).unwrap();
    let lost = assert_accounted(&all, &kept, &recovery.damage);
    assert_eq!(
        (spool.id(), recovery.resume),
        (7, kept.last().copied().map(resume))
    );

    kept.push(append(&mut spool).unwrap());
    spool.sync().unwrap();
    assert_eq!(spool.synced(), 3 << 32 | 1);
    assert_eq!(
        (readable(&mut spool).unwrap(), spool.take_damage()),
        (kept, vec![])
    );
    lost
}

/// What a spool's owner knows, whatever happens to the disk.
#[derive(Default)]
struct Owner {
    limit: u64,
    appended: Vec<u64>,
    synced: u64,
    acknowledged: u64,
}

impl Owner {
    fn new(limit: u64) -> Self {
        Owner {
            limit,
            ..Owner::default()
        }
    }

    fn reopen(&mut self, disk: &MemoryDisk) -> Result<TestSpool, StoreError> {
        let (mut spool, recovery) = Spool::open(disk.clone(), self.limit, 7)?;
        assert!(self.appended.iter().all(|&seq| seq < spool.next_seq()));
        assert!(spool.synced() >= self.synced && spool.trimmed() <= self.acknowledged);
        self.synced = spool.synced();
        self.appended.retain(|&seq| seq <= self.synced);
        assert_eq!(
            recovery,
            Recovery {
                damage: vec![],
                resume: self.appended.last().copied().map(resume)
            }
        );
        self.check(&mut spool).map(|()| spool)
    }

    fn check(&self, spool: &mut TestSpool) -> Result<(), StoreError> {
        let held = spool.trimmed() + 1..=spool.synced();
        let expected = self
            .appended
            .iter()
            .copied()
            .filter(|seq| held.contains(seq));
        assert_eq!(readable(spool)?, expected.collect::<Vec<_>>());
        assert_eq!(spool.take_damage(), []);
        Ok(())
    }

    fn step(&mut self, spool: &mut TestSpool, rng: &mut Rng) -> Result<(), StoreError> {
        match rng.u8(..10) {
            0..6 => self.appended.push(append(spool)?),
            6 | 7 => spool.sync()?,
            8 => {
                let through = self.synced.saturating_sub(rng.u64(..3));
                self.acknowledged = self.acknowledged.max(through);
                spool.trim(through)?;
            }
            _ => self.check(spool)?,
        }
        self.synced = spool.synced();
        Ok(())
    }
}

#[test]
fn no_synced_record_is_lost_to_a_crash_at_any_operation() {
    let mut lost = 0;
    for (seed, first) in (0..8).flat_map(|seed| (0..150).map(move |steps| (seed, steps))) {
        println!("seed {seed}, {first} operations");
        let (disk, mut owner) = (MemoryDisk::new(), Owner::new(2000));
        let (mut work, mut fate) = (Rng::with_seed(seed), Rng::with_seed(seed << 16 | first));
        for operations in [first, fate.u64(..30), fate.u64(..120)] {
            disk.fail_after(operations);
            if let Ok(mut spool) = owner.reopen(&disk) {
                while owner.step(&mut spool, &mut work).is_ok() {}
            }
            // Otherwise only the process dies, and what it wrote is still at risk from the next cut.
            if fate.u8(..3) > 0 {
                lost += disk.cut_power(&mut fate);
            }
        }
        disk.heal();
        owner.reopen(&disk).unwrap();
    }
    assert!(lost > 0);
}

#[test]
fn passing_errors_and_a_full_disk_lose_nothing() {
    let (mut failures, mut fills) = (0, 0);
    for seed in 0..100 {
        println!("seed {seed}");
        let (disk, mut owner, mut rng) =
            (MemoryDisk::new(), Owner::new(2000), Rng::with_seed(seed));
        let mut spool = owner.reopen(&disk).unwrap();
        disk.set_capacity(disk.used() + 600);
        for _ in 0..150 {
            disk.fail_after(rng.u64(..20));
            if let Err(error) = owner.step(&mut spool, &mut rng) {
                *(if error.is_full() {
                    &mut fills
                } else {
                    &mut failures
                }) += 1;
            }
        }
        disk.cut_power(&mut rng);
        owner.reopen(&disk).unwrap();
    }
    assert!(failures > 0 && fills > 0);
}

#[test]
fn a_cut_at_any_offset_is_reported() {
    for (name, bytes) in files(&filled().0) {
        let used = used_length(&name, &bytes);
        for offset in 0..bytes.len() {
            let lost = lost_after(|disk| disk.truncate(&name, offset as u64));
            let in_records = name.ends_with(".segment") && offset < used;
            assert_eq!(lost > 0, in_records, "{name} at {offset}");
        }
        assert_eq!(
            lost_after(|disk| disk.remove(&name)) > 0,
            name.ends_with(".segment")
        );
    }
}

#[test]
fn any_flipped_byte_costs_at_most_its_own_record() {
    for (name, bytes) in files(&filled().0) {
        let records = envelope::HEADER_BYTES..used_length(&name, &bytes);
        for (offset, byte) in bytes.into_iter().enumerate() {
            let lost = lost_after(|disk| disk.write(&name, offset as u64, &[!byte]));
            let in_record = name.ends_with(".segment") && records.contains(&offset);
            assert_eq!(lost, usize::from(in_record), "{name} at {offset}");
        }
    }
}

#[test]
fn a_renamed_segment_does_not_hide_new_records() {
    let [old, new] = [filled().1.segments.last().unwrap().first, 9 << 32]
        .map(|first| Segment { first, size: 0 }.name());
    assert!(lost_after(|disk| disk.rename(&old, &new)) > 0);
}

#[test]
fn damage_while_running_is_reported_once_and_does_not_block_trimming() {
    for seed in 0..300 {
        let (mut rng, (mut disk, mut spool, all)) = (Rng::with_seed(seed), filled());
        spool.reader = Cursor::new(7);
        for segment in spool
            .segments
            .iter()
            .filter(|_| rng.bool())
            .collect::<Vec<_>>()
        {
            let noise: Vec<u8> = (0..rng.usize(..90)).map(|_| rng.u8(..)).collect();
            disk.write(&segment.name(), rng.u64(..segment.size), &noise)
                .unwrap();
        }
        let kept = readable(&mut spool).unwrap();
        assert_eq!(readable(&mut spool).unwrap(), kept, "seed {seed}");
        assert_accounted(&all, &kept, &spool.take_damage());
        spool.trim(kept.last().copied().unwrap_or(0)).unwrap();
        assert_eq!(spool.bytes(), 0, "seed {seed}");
    }
}

#[test]
fn a_later_record_proves_a_sync_that_the_ledger_missed() {
    let mut disk = MemoryDisk::new();
    let (mut spool, _) = open(&disk, 1 << 20);
    let stale = files(&disk);
    for _ in 0..3 {
        append(&mut spool).and_then(|_| spool.sync()).unwrap();
    }
    stale
        .iter()
        .for_each(|(name, bytes)| disk.write(name, 0, bytes).unwrap());
    disk.write(&spool.segments[0].name(), 30, b"noise").unwrap();

    let (mut spool, recovery) = open(&disk, 1 << 20);
    assert_eq!(recovery.damage[0].to_string(), "lost batch 1 of boot 1");
    assert_eq!(readable(&mut spool).unwrap(), [BOOT_1 + 2, BOOT_1 + 3]);
}

#[test]
fn a_full_spool_or_disk_resumes_once_trimmed() {
    for (limit, room) in [(1, 9000), (3000, 9000), (1 << 30, 1000)] {
        let disk = MemoryDisk::new();
        let (mut spool, _) = open(&disk, limit);
        disk.set_capacity(disk.used() + room);
        for _ in 0..20 {
            let before = spool.synced();
            while !spool.is_full()
                && append(&mut spool)
                    .inspect_err(|error| assert!(error.is_full()))
                    .is_ok()
            {}
            spool.sync().unwrap();
            assert!(spool.is_filling() && spool.synced() > before && spool.bytes() < limit + 100);
            spool.trim(u64::MAX).unwrap();
            assert!(!spool.is_full() && !spool.is_filling() && spool.bytes() == 0);
        }
        assert_eq!(open(&disk, limit).1.resume, Some(resume(spool.synced())));
    }
}

#[test]
fn a_group_costs_one_sync_and_an_idle_spool_nothing() {
    let disk = MemoryDisk::new();
    let (mut spool, _) = open(&disk, 1 << 20);
    append(&mut spool)
        .and_then(|_| spool.sync())
        .and_then(|()| spool.trim(u64::MAX))
        .unwrap();

    let before = disk.changes();
    spool.sync().and_then(|()| spool.trim(u64::MAX)).unwrap();
    assert_eq!(
        (spool.read_after(0).unwrap(), disk.changes()),
        (None, before)
    );

    (0..10)
        .try_for_each(|_| append(&mut spool).map(drop))
        .unwrap();
    assert_eq!(spool.read_after(0).unwrap(), None);
    spool.sync().unwrap();
    assert_eq!(
        disk.changes() - before,
        12,
        "ten writes, a sync and a note in the ledger"
    );
}

/// Syncs and trims `groups` records of `size` one by one. Gives the syncs that a file system would
/// journal, and the bytes written for each byte of a record.
fn cost_of(groups: u64, size: usize) -> (u64, f64) {
    let disk = MemoryDisk::new();
    let (mut spool, _) = open(&disk, 1 << 30);
    let before = (disk.resizing_syncs(), disk.bytes_written());
    for _ in 0..groups {
        let seq = spool.append(&vec![1; size - record::HEADER_BYTES], &[]);
        spool.sync().and_then(|()| spool.trim(seq?)).unwrap();
    }
    // These go to one page, which is never synced for them.
    let ledger_notes = groups * 2 * 512;
    let written = disk.bytes_written() - before.1 - ledger_notes;
    (
        disk.resizing_syncs() - before.0,
        written as f64 / (groups as f64 * size as f64),
    )
}

#[test]
fn small_groups_seldom_grow_their_file_and_large_ones_are_written_once() {
    let (resizing, amplification) = cost_of(1000, 256);
    assert_eq!(resizing, 4);
    assert!(amplification < 2.1, "{amplification}");
    assert!(cost_of(20, 2 * MAX_SMALL_GROUP_BYTES).1 < 1.001);
}

#[test]
fn a_disk_without_room_to_preallocate_is_filled_with_records() {
    let disk = MemoryDisk::new();
    let (mut spool, _) = open(&disk, 1 << 30);
    let ledgers = disk.used();
    disk.set_capacity(ledgers + 2000);
    while append(&mut spool).is_ok() {
        spool.sync().unwrap();
        assert_eq!(disk.used(), ledgers + spool.bytes());
    }
    assert!(spool.bytes() > 1900);
    assert!(disk.bytes_written() < 40_000, "it tried at every sync");
}

#[test]
fn a_record_is_found_after_any_run_of_zeros() {
    // Its first seven bytes are zeros too.
    let links = Links {
        seq: 1 << 56,
        previous: 0,
        after_sync: true,
    };
    for zeros in (0..80).chain(32_700..32_800) {
        let mut bytes = segment::FORMAT.header(&[]);
        bytes.resize(bytes.len() + zeros, 0);
        record::write(&mut bytes, 7, links, b"row", &[]);
        let (mut disk, size) = (MemoryDisk::new(), bytes.len() as u64);
        let segment = Segment { first: 1, size };
        disk.write(&segment.name(), 0, &bytes).unwrap();
        let found = Cursor::new(7).seek(&mut disk, &[segment], 0).unwrap();
        assert!(found.is_some(), "{zeros} zeros");
    }
}

#[test]
fn power_cuts_among_preallocated_zeros_lose_nothing_synced() {
    let mut lost = 0;
    for seed in 0..20 {
        println!("seed {seed}");
        let (disk, mut rng) = (MemoryDisk::new(), Rng::with_seed(seed));
        let mut owner = Owner::new(1 << 30);
        for _ in 0..4 {
            let mut spool = owner.reopen(&disk).unwrap();
            disk.fail_after(rng.u64(..40));
            while owner.step(&mut spool, &mut rng).is_ok() {}
            lost += disk.cut_power(&mut rng);
        }
        owner.reopen(&disk).unwrap();
    }
    assert!(lost > PREALLOCATED_BYTES / 2, "no preallocation was torn");
}

#[test]
fn a_boot_that_runs_out_of_numbers_begins_the_next() {
    let disk = MemoryDisk::new();
    let (mut spool, _) = open(&disk, 0);
    spool.next_seq = 2 * BOOT_1 - 1;
    assert_eq!(append(&mut spool).unwrap(), 2 * BOOT_1 + 1);
    assert_eq!(open(&disk, 0).0.next_seq(), 3 * BOOT_1 + 1);
}

#[test]
fn newer_files_and_a_lost_ledger_are_refused() {
    let complaint = |disk| Spool::open(disk, 0, 7).err().unwrap().to_string();
    let first = Segment {
        first: BOOT_1 + 1,
        size: 0,
    }
    .name();
    for (name, format) in [
        (ledger::COPIES[1], ledger::FORMAT),
        (&first, segment::FORMAT),
    ] {
        let (mut disk, expected) = (filled().0, format!("{} format version 9", format.name));
        let newer = Format {
            version: 9,
            ..format
        };
        disk.write(name, 0, &newer.seal(&[])).unwrap();
        assert!(complaint(disk).contains(&expected));
    }
    let mut disk = filled().0;
    ledger::COPIES
        .iter()
        .for_each(|name| disk.remove(name).unwrap());
    assert!(complaint(disk).starts_with("spool-a.ledger is missing"));
}
