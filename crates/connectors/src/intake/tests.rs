use std::fmt::Write;
use std::fs;

use tempfile::TempDir;

use crate::format::csv;
use fogline_sql as sql;

use super::*;

const ROWS: usize = 20_000;

struct Fixture {
    dir: TempDir,
    job: Job,
    options: IntakeOptions,
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    rows: Vec<String>,
    late: u64,
    rejected: u64,
}

impl Fixture {
    /// Two files of rows that are roughly in order, some of them bad.
    fn new(order: Order) -> Self {
        let job = "CREATE TABLE t (time TIMESTAMP, id INT) WITH (event_time = 'time', max_delay = '1 minute');
                   INSERT INTO copy SELECT * FROM t;";
        let dir = tempfile::tempdir().unwrap();
        let mut options = IntakeOptions {
            order,
            side_dir: Some(dir.path().into()),
            ..IntakeOptions::default()
        };
        let mut rng = fastrand::Rng::with_seed(1);
        for half in 0..2 {
            let mut text = String::from("time,id,device\n");
            for id in half * ROWS / 2..(half + 1) * ROWS / 2 {
                let time = 1_500_000_000 + id - rng.usize(..70);
                let spoiler = if id % 100 == 0 { "x" } else { "" };
                writeln!(text, "{time},{id}{spoiler},d{}", id % 30).unwrap();
            }
            let path = dir.path().join(format!("{half}.csv"));
            fs::write(&path, text).unwrap();
            options
                .inputs
                .push(format!("t={}", path.display()).parse().unwrap());
        }
        Fixture {
            dir,
            job: sql::compile(job).unwrap(),
            options,
        }
    }

    fn open(&self, resume: Option<&[u8]>) -> Result<Intake, InputError> {
        Intake::open(&self.job, &self.options, resume, WallClock::default())
    }

    /// Reads to the end, and returns each point from which one could have resumed.
    fn read(&self, restart_each_batch: bool) -> (Outcome, Vec<Vec<u8>>) {
        let (mut outcome, mut resumes, mut watermark) = (Outcome::default(), Vec::new(), i64::MIN);
        let mut intake = self.open(None).unwrap();
        loop {
            let accepted = match intake.next().unwrap() {
                Next::Rows(accepted) => accepted,
                Next::Idle => continue,
                Next::Done => break,
            };
            assert!(accepted.watermark() >= watermark);
            watermark = accepted.watermark();
            let mut text = Vec::new();
            csv::write_rows(&self.job.tables()[0].schema, &accepted.batch, &mut text);
            outcome
                .rows
                .extend(String::from_utf8(text).unwrap().lines().map(String::from));
            outcome.late += accepted.late;
            outcome.rejected += accepted.rejected;
            if restart_each_batch {
                intake = self.open(Some(&accepted.resume)).unwrap();
            }
            resumes.push(accepted.resume);
        }
        assert_eq!(watermark, i64::MAX);
        (outcome, resumes)
    }
}

#[test]
fn restarts_neither_repeat_nor_skip_a_row() {
    for order in [Order::EventTime, Order::File] {
        let fixture = Fixture::new(order);
        let (whole, resumes) = fixture.read(false);
        assert!(resumes.len() > 4);
        assert_eq!(whole.late > 0, order == Order::File);
        assert_eq!(whole.rows.len() as u64 + whole.rejected, ROWS as u64);

        assert!(!fixture.dir.path().join("_late.csv").exists());
        assert!(fixture.read(true).0 == whole, "{order}");
        let rejected = fs::read_to_string(fixture.dir.path().join("_rejected.csv")).unwrap();
        assert_eq!(rejected.lines().count(), 1 + ROWS / 100);
    }
}

#[test]
fn other_files_may_follow_only_finished_ones() {
    let mut fixture = Fixture::new(Order::File);
    let (_, resumes) = fixture.read(false);
    let (midway, finished) = (&resumes[1], &resumes[resumes.len() - 1]);
    let second = fixture.options.inputs.pop().unwrap();
    assert!(
        fixture
            .open(Some(finished))
            .is_err_and(|error| error.is_usage())
    );
    fixture.options.inputs = vec![second];
    assert!(
        fixture
            .open(Some(midway))
            .is_err_and(|error| error.is_usage())
    );
    assert!(matches!(
        fixture.open(Some(finished)).unwrap().next(),
        Ok(Next::Rows(_))
    ));
}

#[test]
fn shards_divide_the_rows_and_make_none_late() {
    let mut fixture = Fixture::new(Order::File);
    let (mut whole, _) = fixture.read(false);
    whole.rows.sort();
    for shard_by in [None, Some("device".to_owned())] {
        let mut sum = Outcome::default();
        let mut devices = 0;
        for shard in ["1/3", "2/3", "3/3"] {
            fixture.options.shard = Some(shard.parse().unwrap());
            fixture.options.shard_by = shard_by.clone();
            let (part, _) = fixture.read(false);
            assert!(part.rows.len() > ROWS / 10);
            let device = |row: &String| row.split_once(',').unwrap().1.parse::<u32>().unwrap() % 30;
            devices += part
                .rows
                .iter()
                .map(device)
                .collect::<std::collections::BTreeSet<_>>()
                .len();
            sum.rows.extend(part.rows);
            sum.late += part.late;
            sum.rejected += part.rejected;
        }
        sum.rows.sort();
        assert!(sum == whole, "{shard_by:?}");
        assert_eq!(devices == 30, shard_by.is_some());
    }
}

#[test]
fn a_capped_side_file_keeps_the_latest_rows() {
    let mut fixture = Fixture::new(Order::File);
    fixture.options.side_cap = Some(2000);
    fixture.read(false);
    let read = |name| fs::read_to_string(fixture.dir.path().join(name)).unwrap();
    let (latest, older) = (read("_rejected.csv"), read("_rejected.old.csv"));
    assert!(latest.len() + older.len() <= 2000);
    assert!(latest.starts_with("source,line,reason") && latest.contains("19900x"));
}

#[test]
fn rows_that_take_the_time_of_reading_are_neither_repeated_nor_skipped() {
    for order in [Order::EventTime, Order::File] {
        let mut fixture = Fixture::new(order);
        fixture.job = sql::compile(
            &fixture
                .job
                .sql()
                .replace("TIMESTAMP", "TIMESTAMP DEFAULT now()"),
        )
        .unwrap();
        let ids: String = (0..ROWS / 2).map(|id| format!("{id}\n")).collect();
        fs::write(fixture.dir.path().join("0.csv"), format!("id\n{ids}")).unwrap();
        let (outcome, resumes) = fixture.read(true);
        assert!(resumes.len() > 4);
        assert_eq!(outcome.rows.len() as u64 + outcome.rejected, ROWS as u64);
        let is_stamped = |row: &&String| ("2025".."3000").contains(&row.as_str());
        let stamped = outcome.rows.iter().filter(is_stamped);
        let stamped: String = stamped
            .flat_map(|row| [row.split_once(',').unwrap().1, "\n"])
            .collect();
        assert!(stamped == ids, "{order}");
    }
}
