//! Lets clouds take turns with one data directory, and fences off whichever had it before.
//!
//! A lock would not do, because a frozen process keeps it. Instead each leader keeps its files in a
//! folder of its own, and the next moves them out and removes that folder. A save then either
//! came first and is carried over, or fails. None of this relies on the election being right.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::file_disk::{Fence, if_found};
use super::{Disk, Document, FileDisk, JOURNAL, StoreError};

const PREFIX: &str = ".term-";
/// The folder of the sinks' queues. It passes on whole, so that an earlier leader can add to none.
pub const QUEUES: &str = "sinks";
const ID_FILE: &str = ".id";

/// One leader's hold on the data directory and on the folder of results.
#[derive(Clone)]
pub struct Term {
    pub number: u64,
    pub data: FileDisk,
    pub out: FileDisk,
    /// Shared with the other clouds. It keeps out a cloud that runs alone, which would not be fenced.
    lock: FileDisk,
}

/// The number, then something random that breaks a tie and keeps a folder's name from coming back.
type Rank = (u64, u64);

impl Term {
    /// `None` if another cloud has begun a later term meanwhile.
    pub fn begin(data_dir: &Path, out_dir: &Path, random: u64) -> Result<Option<Term>, StoreError> {
        let shared_lock = FileDisk::shared(data_dir)?;
        let last = folders(data_dir)?
            .first()
            .map_or(0, |((number, _), _)| *number);
        let rank = (last.saturating_add(1), random);
        let own = create(data_dir, rank)?;
        let take_over = || {
            let all = folders(data_dir)?;
            if all.first().is_none_or(|(latest, _)| *latest != rank) {
                return Ok(None);
            }
            let data = FileDisk::existing(&own)?;
            for (_, earlier) in &all[1..] {
                drain(earlier, &own)?;
            }
            carry(data_dir, &own)?;
            data.clone().sync_directory()?;
            shared_lock.clone().sync_directory()?;

            let out = FileDisk::public(out_dir)?;
            let bin = create(&out_dir.join(".terms"), rank)?;
            for (_, earlier) in folders(&out_dir.join(".terms"))?
                .iter()
                .filter(|(other, _)| *other < rank)
            {
                let removed = if_found(fs::remove_dir_all(earlier));
                removed.map_err(|cause| StoreError::io("remove", earlier.clone(), cause))?;
            }
            Ok(Some((
                data,
                out.fenced(Fence {
                    term: own.clone(),
                    bin,
                }),
            )))
        };
        match take_over() {
            Err(_) if !own.exists() => Ok(None),
            taken => Ok(taken?.map(|(data, out)| Term {
                number: rank.0,
                data,
                out,
                lock: shared_lock,
            })),
        }
    }

    /// False once another cloud has begun to take over. No file's safety rests on asking.
    pub fn is_current(&self) -> bool {
        let own = self.data.path("");
        !matches!(Term::latest_folder(&self.lock.path("")), Ok(latest) if latest != own)
    }

    /// A mark that is the same for all who reach this directory, under any path. `fresh` becomes
    /// it if there is none.
    pub fn directory_id(data_dir: &Path, fresh: u64) -> Result<String, StoreError> {
        let path = data_dir.join(ID_FILE);
        FileDisk::unlocked(data_dir)?.create_whole(ID_FILE, format!("{fresh:016x}").as_bytes())?;
        fs::read_to_string(&path).map_err(|cause| StoreError::io("read", path, cause))
    }

    /// Where the cloud's files are now.
    pub fn latest_folder(data_dir: &Path) -> Result<PathBuf, StoreError> {
        let latest = folders(data_dir)?.into_iter().next();
        Ok(latest.map_or_else(|| data_dir.into(), |(_, folder)| folder))
    }

    /// Hands the last leader's files to a cloud that runs alone, and has locked the directory.
    pub fn end_all(disk: &mut FileDisk) -> Result<(), StoreError> {
        let data_dir = disk.path("");
        for (_, earlier) in folders(&data_dir)? {
            drain(&earlier, &data_dir)?;
            disk.sync_directory()?;
        }
        Ok(())
    }
}

/// Latest first. That is the order in which to drain them: if an earlier one still has a file, its
/// leader saved it after the later one had begun, and the later one never got as far as saving.
fn folders(parent: &Path) -> Result<Vec<(Rank, PathBuf)>, StoreError> {
    let folder = |name: String| {
        let (number, random) = name.strip_prefix(PREFIX)?.split_once('-')?;
        Some((
            (number.parse().ok()?, u64::from_str_radix(random, 16).ok()?),
            parent.join(name),
        ))
    };
    let mut all: Vec<_> = FileDisk::existing(parent)?
        .list()?
        .into_iter()
        .filter_map(folder)
        .collect();
    all.sort_by(|a, b| b.cmp(a));
    Ok(all)
}

fn create(parent: &Path, (number, random): Rank) -> Result<PathBuf, StoreError> {
    let path = parent.join(format!("{PREFIX}{number}-{random:x}"));
    FileDisk::unlocked(&path).map(|_| path)
}

fn carried() -> impl Iterator<Item = &'static str> {
    [QUEUES, JOURNAL].into_iter().chain(Document::CLOUD_FILES)
}

fn carry(from: &Path, to: &Path) -> Result<(), StoreError> {
    for name in carried() {
        let moved = match fs::rename(from.join(name), to.join(name)) {
            // A leader that had been overtaken has made this one anew, and has saved nothing since.
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                if_found(fs::remove_dir_all(from.join(name))).map(drop)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => File::open(to).map(drop),
            moved => moved,
        };
        moved.map_err(|cause| StoreError::io("take over", from.join(name), cause))?;
    }
    Ok(())
}

/// Only an empty folder can be removed, so a save that lands meanwhile is met on the next round.
fn drain(earlier: &Path, to: &Path) -> Result<(), StoreError> {
    let remove_rest = || -> io::Result<()> {
        for entry in fs::read_dir(earlier)? {
            let entry = entry?;
            if !carried().any(|name| entry.file_name() == name) {
                if_found(fs::remove_file(entry.path()))?;
            }
        }
        fs::remove_dir(earlier)
    };
    loop {
        carry(earlier, to)?;
        match if_found(remove_rest()) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
            removed => {
                return removed
                    .map(drop)
                    .map_err(|cause| StoreError::io("remove", earlier.into(), cause));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::mpsc;

    use super::*;
    use crate::{Journal, JournalState, Label, Log, Outbox, OutboxState, Piece};
    use fogline_base::spans::Span;

    fn begin(root: &Path) -> Term {
        Term::begin(root, &root.join("out"), fastrand::u64(..))
            .unwrap()
            .unwrap()
    }

    fn save(disk: &mut FileDisk, count: u64) -> Result<(), StoreError> {
        Document::save(disk, Document::Checkpoint, &count.to_le_bytes())
    }

    fn load(disk: &mut FileDisk) -> u64 {
        let body = Document::load(disk, Document::Checkpoint).unwrap().unwrap();
        u64::from_le_bytes(body.body.try_into().unwrap())
    }

    #[test]
    fn a_checkpoint_passes_from_a_lone_cloud_through_two_terms_and_back() {
        let root = tempfile::tempdir().unwrap();
        let mut alone = FileDisk::open(&root).unwrap();
        save(&mut alone, 1).unwrap();
        assert!(matches!(
            Term::begin(root.path(), root.path(), 0),
            Err(StoreError::Locked(_))
        ));
        drop(alone);

        let mut first = begin(root.path());
        assert_eq!((first.number, load(&mut first.data)), (1, 1));
        save(&mut first.data, 2).unwrap();
        let mut second = begin(root.path());
        assert!(second.is_current() && !first.is_current() && save(&mut first.data, 3).is_err());
        assert_eq!((second.number, load(&mut second.data)), (2, 2));
        assert!(matches!(FileDisk::open(&root), Err(StoreError::Locked(_))));
        drop((first, second));

        let mut alone = FileDisk::open(&root).unwrap();
        Term::end_all(&mut alone).unwrap();
        assert_eq!(load(&mut alone), 2);
    }

    #[test]
    fn every_save_that_succeeds_during_a_takeover_is_carried_over() {
        let root = tempfile::tempdir().unwrap();
        let (mut term, mut count) = (begin(root.path()), 0);
        for _ in 0..30 {
            let ((started, saving), mut disk) = (mpsc::channel(), term.data.clone());
            let old = std::thread::spawn(move || {
                let saved = (count + 1..).take_while(|&count| save(&mut disk, count).is_ok());
                saved.inspect(|_| started.send(()).unwrap()).last().unwrap()
            });
            saving.recv().unwrap();
            term = begin(root.path());
            count = load(&mut term.data);
            let acknowledged = old.join().unwrap();
            assert!((acknowledged..=acknowledged + 1).contains(&count));
            assert_eq!(load(&mut term.data), count);
        }
    }

    #[test]
    fn a_leader_that_wakes_between_its_checkpoint_and_its_results_changes_no_file() {
        let root = tempfile::tempdir().unwrap();
        let mut frozen = begin(root.path());
        let mut stale = Outbox::open(
            frozen.out.clone(),
            frozen.data.clone(),
            frozen.data.clone(),
            Default::default(),
        )
        .unwrap();
        stale.begin("a.csv", b"n\n").unwrap();
        stale.stage("a.csv", b"1\n");

        let Term { out, data, .. } = begin(root.path());
        let mut next = Outbox::open(out, data.clone(), data, stale.state()).unwrap();
        next.stage("a.csv", b"2\n");
        next.state();
        next.commit().unwrap();

        assert!(stale.commit().is_err() && frozen.out.remove("a.csv").is_err());
        assert!(frozen.out.write("a.csv", 6, b"1\n").is_err());
        assert_eq!(
            fs::read(root.path().join("out/a.csv")).unwrap(),
            b"n\n1\n2\n"
        );
    }

    #[test]
    fn a_leader_that_wakes_changes_no_partition_and_moves_no_folder() {
        let root = tempfile::tempdir().unwrap();
        let lead = |state| {
            let Term { out, data, .. } = begin(root.path());
            (
                Outbox::open(out.clone(), data.clone(), data, state).unwrap(),
                out,
            )
        };
        let (mut stale, mut out) = lead(OutboxState::default());
        stale.begin_folder("q/").unwrap();
        stale.resume("q/k=1/q.csv", b"n\n").unwrap();
        stale.stage("q/k=1/q.csv", b"1\n");
        stale.put("q/k=2/q.csv", "n\n2\n".into());
        let saved = stale.state();
        out.write("q/k=1/q.csv", 0, b"n").unwrap();
        let mut held = File::options()
            .append(true)
            .open(out.path("q/k=1/q.csv"))
            .unwrap();

        lead(saved);
        held.write_all(b"stale\n").unwrap();
        assert!(stale.commit().is_err() && out.rename_folder("q", "q.1").is_err());
        let texts = ["q/k=1/q.csv", "q/k=2/q.csv"].map(|file| out.read(file, 0, 99).unwrap());
        assert_eq!(texts, [b"n\n1\n", b"n\n2\n"]);
    }

    /// It has checked its term and opened its files, and is frozen just before it writes.
    #[test]
    fn a_leader_that_wakes_with_its_files_open_damages_no_journal_and_no_corrected_file() {
        let root = tempfile::tempdir().unwrap();
        let label = Label {
            stream: 1,
            position: 1,
            place: 0,
            times: Span::new(0, 0),
        };
        let lead = |outbox: OutboxState, journal: JournalState| {
            let Term { out, data, .. } = begin(root.path());
            let folder = data.subdirectory(JOURNAL).unwrap();
            let journal = Journal::open(folder.clone(), journal, 0, |_| false).unwrap();
            (
                Outbox::open(out, data, folder.clone(), outbox).unwrap(),
                journal,
                folder,
            )
        };
        let (mut outbox, mut journal, folder) = lead(Default::default(), Default::default());
        outbox.begin("a.csv", b"n\n").unwrap();
        outbox.stage("a.csv", b"1\n");
        journal
            .append(Log::Rows, label, &Default::default(), b"first", 0)
            .unwrap();
        let saved = (outbox.state(), journal.sync().unwrap());
        outbox.commit().unwrap();
        let (result, segment) = (
            root.path().join("out/a.csv"),
            folder.path(&Log::Rows.file(0)),
        );
        let held = [&result, &segment].map(|path| File::options().append(true).open(path).unwrap());

        let (mut next, mut next_journal, _) = lead(saved.0, saved.1);
        assert!(next.rewrite("a.csv", 0, &[Piece::New(b"2\n")]).unwrap());
        next_journal
            .append(Log::Rows, label, &Default::default(), b"second", 0)
            .unwrap();
        next.state();
        next.commit().unwrap();
        let mut reader = next_journal.reader().unwrap();
        held.iter()
            .for_each(|mut file| file.write_all(b"stale\n").unwrap());

        journal
            .append(Log::Rows, label, &Default::default(), b"stale", 0)
            .unwrap();
        assert!(journal.sync().is_err());
        assert_eq!(fs::read(result).unwrap(), b"n\n2\n");
        let mut bodies = Vec::new();
        for segment in reader.segments.clone() {
            let keep = |_, _, body: &[u8]| {
                bodies.push(body.to_vec());
                Ok(())
            };
            reader.scan(&segment, Log::Rows, keep).unwrap();
        }
        assert_eq!(bodies, [&b"first"[..], b"second"]);
    }
}
