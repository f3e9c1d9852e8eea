use fastrand::Rng;
use fogline_base::spans::Span;

use super::*;
use crate::{Document, MemoryDisk};

fn label(number: u8) -> Label {
    Label {
        stream: 1,
        position: number.into(),
        place: 0,
        times: Span::new(number.into(), number.into()),
    }
}

fn bodies(journal: &mut Journal<MemoryDisk>) -> Result<Vec<u8>, StoreError> {
    let (mut reader, mut all) = (journal.reader()?, Vec::new());
    for segment in reader.segments.clone() {
        reader.scan(&segment, Log::Rows, |_, _, body| {
            all.extend(body);
            Ok(())
        })?;
    }
    Ok(all)
}

/// Resumes from the checkpoint, and adds the records 0 to 7, with only the last blob kept.
fn run(disk: &mut MemoryDisk) -> Result<Journal<MemoryDisk>, StoreError> {
    let saved = Document::load(disk, Document::Checkpoint)?;
    let (next, state): (u8, JournalState) = saved.map_or_else(Default::default, |file| {
        encoding::decode(&file.body).unwrap()
    });
    let is_foreign = |name: &str| name.starts_with("checkpoint");
    let mut journal = Journal::open(disk.clone(), state, 0, is_foreign)?;
    for number in next..8 {
        let blob = format!("blob-{number}");
        journal.close_segment_at(150, i64::MIN)?;
        journal.append(Log::Rows, label(number), &Spans::default(), &[number], 0)?;
        journal.write_blob(&blob, &[number])?;
        journal.keep_blobs(|name| name == blob);
        let state = encoding::encode(&(number + 1, journal.sync()?));
        Document::save(disk, Document::Checkpoint, &state)?;
        journal.remove_obsolete()?;
    }
    Ok(journal)
}

#[test]
fn each_record_is_there_once_through_crashes_at_any_step() {
    let mut lost = 0;
    for seed in 0..600 {
        let (mut disk, mut rng) = (MemoryDisk::new(), Rng::with_seed(seed));
        disk.fail_after(seed % 150);
        while run(&mut disk).is_err() {
            lost += if rng.bool() {
                disk.cut_power(&mut rng)
            } else {
                0
            };
            disk.fail_after(rng.u64(..120));
        }
        disk.cut_power(&mut rng);
        let mut journal = run(&mut disk).unwrap();
        assert_eq!(
            bodies(&mut journal).unwrap(),
            Vec::from_iter(0..8),
            "seed {seed}"
        );
        assert_eq!(journal.reader().unwrap().read_blob("blob-7").unwrap(), [7]);
        assert_eq!(disk.size("blob-6").unwrap(), None);
    }
    assert!(lost > 0);
}

#[test]
fn a_flipped_byte_or_a_lost_file_is_an_error() {
    let name = Log::Rows.file(0);
    let length = {
        let mut disk = MemoryDisk::new();
        run(&mut disk).unwrap();
        disk.size(&name).unwrap().unwrap()
    };
    for offset in crate::envelope::HEADER_BYTES as u64..=length {
        let mut disk = MemoryDisk::new();
        let mut journal = run(&mut disk).unwrap();
        match disk.read(&name, offset, 1).unwrap()[..] {
            [byte] => disk.write(&name, offset, &[!byte]).unwrap(),
            _ => disk.remove(&name).unwrap(),
        }
        let error = bodies(&mut journal).unwrap_err().to_string();
        assert!(error.starts_with("000000000000.rows is damaged"), "{error}");
    }
}

#[test]
fn trimmed_segments_go_only_after_the_checkpoint() {
    let mut disk = MemoryDisk::new();
    let mut journal = run(&mut disk).unwrap();
    journal.drop_before(1).unwrap();
    assert_eq!(bodies(&mut journal).unwrap(), [3, 4, 5, 6, 7]);
    assert!(disk.size(&Log::Rows.file(0)).unwrap().is_some());
    journal.remove_obsolete().unwrap();
    assert_eq!(disk.size(&Log::Rows.file(0)).unwrap(), None);
}
