use fastrand::Rng;

use super::*;
use crate::{Document, MemoryDisk};
use fogline_base::encoding::{decode, encode};

const FILE: &str = "fares.csv";

fn text(disk: &MemoryDisk) -> String {
    String::from_utf8(disk.clone().read(FILE, 0, usize::MAX).unwrap()).unwrap()
}

fn open(disk: &MemoryDisk, state: OutboxState) -> Result<Outbox<MemoryDisk>, StoreError> {
    Outbox::open(disk.clone(), disk.clone(), disk.clone(), state)
}

/// From the checkpoint, if there is one, with the row that comes next.
fn resume(disk: &mut MemoryDisk) -> Result<(u8, Outbox<MemoryDisk>), StoreError> {
    let saved = Document::load(disk, Document::Checkpoint)?;
    let (next, state) = saved.map_or_else(Default::default, |file| decode(&file.body).unwrap());
    Ok((next, open(disk, state)?))
}

fn save(
    disk: &mut MemoryDisk,
    next: u8,
    outbox: &mut Outbox<MemoryDisk>,
) -> Result<(), StoreError> {
    Document::save(disk, Document::Checkpoint, &encode(&(next, outbox.state())))?;
    outbox.commit()
}

/// Writes the rows 0 to 5, one a checkpoint.
fn run(disk: &mut MemoryDisk) -> Result<(), StoreError> {
    let (next, mut outbox) = resume(disk)?;
    outbox.begin(FILE, b"n\n")?;
    for row in next..6 {
        outbox.stage(FILE, format!("{row}\n").as_bytes());
        save(disk, row + 1, &mut outbox)?;
    }
    Ok(())
}

/// On a disk that has an earlier file, and fails after the `first` steps. Also counts the lost bytes.
fn run_through_crashes(
    run: fn(&mut MemoryDisk) -> Result<(), StoreError>,
    (file, text): (&str, &str),
    seed: u64,
    first: u64,
) -> (MemoryDisk, u64) {
    let (mut disk, mut rng, mut lost) = (MemoryDisk::new(), Rng::with_seed(seed * 1000 + first), 0);
    disk.write(file, 0, text.as_bytes()).unwrap();
    disk.sync(file).and(disk.sync_directory()).unwrap();
    disk.fail_after(first);
    while run(&mut disk).is_err() {
        if rng.bool() {
            lost += disk.cut_power(&mut rng);
        }
        disk.fail_after(rng.u64(..60));
    }
    disk.cut_power(&mut rng);
    (disk, lost)
}

/// An outbox that has committed two rows, and the state that it saved for the second.
fn started() -> (MemoryDisk, Outbox<MemoryDisk>, OutboxState) {
    let disk = MemoryDisk::new();
    let mut outbox = open(&disk, OutboxState::default()).unwrap();
    outbox.begin(FILE, b"n\n").unwrap();
    append(&mut outbox, "1000\n");
    let state = append(&mut outbox, "2\n");
    (disk, outbox, state)
}

fn append(outbox: &mut Outbox<MemoryDisk>, rows: &str) -> OutboxState {
    outbox.stage(FILE, rows.as_bytes());
    let state = outbox.state();
    outbox.commit().unwrap();
    state
}

#[test]
fn each_row_appears_once_through_crashes_at_any_step() {
    let mut lost = 0;
    for (seed, first) in (0..10).flat_map(|seed| (0..75).map(move |steps| (seed, steps))) {
        let earlier = (FILE, "a longer file from an earlier run\n");
        let (mut disk, bytes) = run_through_crashes(run, earlier, seed, first);
        lost += bytes;
        assert_eq!(
            text(&disk),
            "n\n0\n1\n2\n3\n4\n5\n",
            "seed {seed}, {first} steps"
        );
        let aside = disk.read("fares.csv.1", 0, usize::MAX).unwrap();
        assert_eq!(aside, earlier.1.as_bytes());
        assert_eq!(disk.size("fares.csv.2").unwrap(), None);
    }
    assert!(lost > 0);
}

#[test]
fn a_commit_that_filled_the_disk_is_retried_without_later_rows() {
    let (disk, mut outbox, _) = started();
    disk.set_capacity(disk.used() + 2);
    outbox.stage(FILE, b"3333\n");
    outbox.state();
    assert!(outbox.commit().unwrap_err().is_full());

    disk.set_capacity(u64::MAX);
    outbox.stage(FILE, b"4\n");
    outbox.commit().unwrap();
    assert_eq!(
        (text(&disk).as_str(), outbox.staged_bytes()),
        ("n\n1000\n2\n3333\n", 2)
    );
}

#[test]
fn rows_follow_whatever_a_user_has_left() {
    type Edit = fn(&mut MemoryDisk) -> Result<(), StoreError>;
    let cases: [(Edit, &str); 4] = [
        (|disk| disk.remove(FILE), "n\n3\n"),
        (|disk| disk.truncate(FILE, 0), "n\n3\n"),
        (|disk| disk.truncate(FILE, 3), "n\n1\n3\n"),
        (
            |disk| disk.write(FILE, 9, b"note\n"),
            "n\n1000\n2\nnote\n3\n",
        ),
    ];
    for ((edit, expected), restarts) in cases.into_iter().flat_map(|case| [(case, 0), (case, 2)]) {
        let (mut disk, mut outbox, state) = started();
        edit(&mut disk).unwrap();
        for _ in 0..restarts {
            outbox = open(&disk, state.clone()).unwrap();
        }
        let state = append(&mut outbox, "3\n");
        assert_eq!(text(&disk), expected);
        open(&disk, state).unwrap();
        assert_eq!(text(&disk), expected);
    }
}

#[test]
fn a_forgotten_file_stays_until_it_is_begun_again_and_is_then_moved_aside() {
    let (mut disk, mut outbox, _) = started();
    let changes = disk.changes();
    outbox.begin(FILE, b"m\n").unwrap();
    append(&mut outbox, "");
    outbox.forget(FILE);
    assert_eq!((outbox.files().count(), disk.changes()), (0, changes));

    outbox.begin(FILE, b"m\n").unwrap();
    append(&mut outbox, "");
    assert_eq!(text(&disk), "m\n");
    assert_eq!(disk.read("fares.csv.1", 0, 99).unwrap(), b"n\n1000\n2\n");
}

#[test]
fn a_file_that_is_set_aside_gets_its_last_rows_through_a_power_cut_at_any_step() {
    let mut interrupted = 0;
    for steps in 0..20 {
        let (mut disk, mut outbox, _) = started();
        outbox.stage(FILE, b"3\n");
        outbox.set_aside(&[FILE.into()]).unwrap();
        outbox.begin(FILE, b"m\n").unwrap();
        let state = outbox.state();
        disk.fail_after(steps);
        interrupted += u32::from(outbox.commit().is_err());
        disk.cut_power(&mut Rng::with_seed(steps));
        disk.fail_after(u64::MAX);
        open(&disk, state).unwrap();
        assert_eq!(text(&disk), "m\n", "{steps} steps");
        assert_eq!(disk.read("fares.csv.1", 0, 99).unwrap(), b"n\n1000\n2\n3\n");
    }
    assert!((5..20).contains(&interrupted));
}

#[test]
fn a_corrected_end_replaces_the_old_through_a_power_cut_at_any_step() {
    let mut interrupted = 0;
    for (steps, new) in (0..16).flat_map(|steps| ["", "7\n", "777777\n"].map(|new| (steps, new))) {
        let (disk, mut outbox, _) = started();
        assert_eq!(outbox.intact(FILE), 0..7);
        let pieces = [Piece::Old(5..7), Piece::New(new.as_bytes())];
        assert!(outbox.rewrite(FILE, 0, &pieces).unwrap());
        let state = outbox.state();
        disk.fail_after(steps);
        interrupted += u32::from(outbox.commit().is_err());
        disk.cut_power(&mut Rng::with_seed(steps));
        append(&mut open(&disk, state).unwrap(), "3\n");
        assert_eq!(text(&disk), format!("n\n2\n{new}3\n"), "{steps} steps");
    }
    assert!((15..48).contains(&interrupted));
}

#[test]
fn a_corrected_end_is_appended_to_a_file_that_has_been_rotated_away() {
    let (mut disk, mut outbox, _) = started();
    assert!(outbox.rewrite(FILE, 5, &[Piece::New(b"9\n")]).unwrap());
    outbox.state();
    disk.remove(FILE).unwrap();
    outbox.commit().unwrap();
    assert_eq!(
        (text(&disk).as_str(), outbox.intact(FILE)),
        ("n\n9\n", 5..7)
    );
    assert_eq!(outbox.read(FILE, 5..7).unwrap(), b"9\n");
}

/// As [`run`], with each row in a partition by its remainder. The fifth also takes out the first.
fn run_partitioned(disk: &mut MemoryDisk) -> Result<(), StoreError> {
    let (next, mut outbox) = resume(disk)?;
    outbox.begin_folder("q/")?;
    for row in next..6 {
        let file = format!("q/odd={}/q.csv", row % 2);
        outbox.resume(&file, b"n\n")?;
        if row == 4 {
            assert!(outbox.rewrite(&file, 0, &[Piece::Old(2..4)])?);
        }
        outbox.stage(&file, format!("{row}\n").as_bytes());
        outbox.put(&format!("q/last={row}/q.csv"), "n\n".into());
        outbox.remove(&format!("q/last={}/q.csv", row.wrapping_sub(1)));
        save(disk, row + 1, &mut outbox)?;
        assert!(outbox.files().eq(["q/"]));
    }
    Ok(())
}

#[test]
fn partitions_get_each_row_once_through_crashes_at_any_step() {
    let mut lost = 0;
    for (seed, first) in (0..5).flat_map(|seed| (0..200).map(move |steps| (seed, steps))) {
        let earlier = ("q/odd=0/q.csv", "n\nearlier\n");
        let (mut disk, bytes) = run_through_crashes(run_partitioned, earlier, seed, first);
        lost += bytes;
        let expected = [
            ("q/odd=0/q.csv", "n\n2\n4\n"),
            ("q/odd=1/q.csv", "n\n1\n3\n5\n"),
            ("q/last=4/q.csv", ""),
            ("q/last=5/q.csv", "n\n"),
            ("q.1/odd=0/q.csv", earlier.1),
        ];
        for (file, text) in expected {
            let found = disk.read(file, 0, usize::MAX).unwrap();
            assert_eq!(found, text.as_bytes(), "{file}: seed {seed}, {first} steps");
        }
        assert!(!disk.list().unwrap().contains(&"q.2".into()));
    }
    assert!(lost > 0);
}

#[test]
fn a_folder_that_is_set_aside_gets_its_last_rows_through_a_power_cut_at_any_step() {
    let mut interrupted = 0;
    for steps in 0..40 {
        let mut disk = MemoryDisk::new();
        run_partitioned(&mut disk).unwrap();
        let (_, mut outbox) = resume(&mut disk).unwrap();
        outbox.resume("q/odd=0/q.csv", b"n\n").unwrap();
        outbox.stage("q/odd=0/q.csv", b"6\n");
        outbox.put("q/last=6/q.csv", "n\n".into());
        outbox.set_aside(&["q/".into()]).unwrap();
        outbox.begin_folder("q/").unwrap();
        let state = outbox.state();
        disk.fail_after(steps);
        interrupted += u32::from(outbox.commit().is_err());
        disk.cut_power(&mut Rng::with_seed(steps));
        open(&disk, state).unwrap();
        let texts =
            ["q.1/odd=0/q.csv", "q.1/last=6/q.csv"].map(|file| disk.read(file, 0, 99).unwrap());
        assert_eq!(texts, [&b"n\n2\n4\n6\n"[..], b"n\n"], "{steps} steps");
        assert!(!disk.list().unwrap().contains(&"q".into()));
    }
    assert!((10..40).contains(&interrupted));
}
