use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::*;
use crate::format::chunk::{BATCH_BYTES, BATCH_ROWS, Chunk};
use crate::format::layout::Layout;
use crate::{Cells, WallClock};
use fogline_protocol::columns::decoded_size;
use fogline_protocol::message::MAX_STEP_BYTES;
use fogline_sql as sql;

/// Gives its messages in turn, where `None` is a moment with nothing waiting.
#[derive(Clone, Default)]
struct Script {
    messages: VecDeque<Option<String>>,
    /// What each `receive` was allowed.
    waits: Arc<Mutex<Vec<Duration>>>,
    confirmed: Arc<AtomicU64>,
    /// Whose sync ends, and whose next starts, once the messages have run out.
    spool: Option<Pace>,
}

impl Script {
    fn of(messages: &[Option<&str>]) -> Self {
        Script {
            messages: messages.iter().map(|text| text.map(String::from)).collect(),
            ..Script::default()
        }
    }

    fn input(&self) -> LiveInput {
        LiveInput::of(Box::new(self.clone()))
    }
}

impl Source for Script {
    fn name(&self) -> String {
        "script".into()
    }

    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError> {
        self.waits.lock().unwrap().push(patience);
        if let (true, Some(spool)) = (self.messages.is_empty(), &self.spool) {
            spool.while_syncing(|| ());
        }
        Ok(self.messages.pop_front().flatten().map(|payload| Message {
            may_be_repeat: true,
            ..Message::of(payload.into())
        }))
    }

    fn receipt(&mut self, count: u64) -> Option<Receipt> {
        let confirmed = self.confirmed.clone();
        Some(Receipt::new(move || {
            confirmed.store(count, Ordering::Relaxed)
        }))
    }
}

fn gather(input: &mut LiveInput, columns: usize, pace: &Pace) -> Gathered {
    let columns: Vec<_> = (0..columns).map(|n| format!("c{n} BIGINT")).collect();
    let job = sql::compile(&format!("CREATE TABLE t ({})", columns.join(","))).unwrap();
    let layout = Layout::of(&job.tables()[0]).unwrap();
    Gatherer::new(input, 0, &layout, pace, &WallClock::local())
        .read(false)
        .unwrap()
}

const TRICKLE: [Option<&str>; 5] = [Some("{}"), Some("{}"), None, None, Some("{}")];

#[test]
fn rows_go_on_as_soon_as_nothing_more_is_waiting() {
    let script = Script::of(&TRICKLE);
    assert_eq!(
        gather(&mut script.input(), 1, &Pace::default())
            .chunk
            .rows
            .len(),
        2
    );
    assert_eq!(script.waits.lock().unwrap()[1..], [Duration::ZERO; 2]);
}

#[test]
fn rows_for_aggregates_wait_only_if_a_batch_has_just_gone() {
    let job = sql::compile("CREATE TABLE t (n BIGINT)").unwrap();
    let layout = Layout::of(&job.tables()[0]).unwrap();
    let script = Script::of(&[Some("{}"), None, Some("{}"), None]);
    let mut input = script.input();
    let mut gatherer = Gatherer::new(
        &mut input,
        0,
        &layout,
        &Pace::default(),
        &WallClock::local(),
    );
    gatherer.may_batch = true;
    let start = Instant::now();
    (0..2).for_each(|_| assert_eq!(gatherer.read(false).unwrap().chunk.rows.len(), 1));
    let (waits, spacing) = (script.waits.lock().unwrap(), Pace::default().spacing(false));
    assert_eq!(waits[1], Duration::ZERO);
    assert!((spacing.saturating_sub(start.elapsed())..=spacing).contains(&waits[3]));
}

#[test]
fn a_batch_grows_until_the_sync_that_it_met_has_ended() {
    let (pace, mut script) = (Pace::default(), Script::of(&TRICKLE));
    script.spool = Some(pace.clone());
    let gathered = pace.while_syncing(|| gather(&mut script.input(), 1, &pace));
    assert_eq!(gathered.chunk.rows.len(), 3);
}

#[test]
fn a_large_message_is_read_once_a_chunk_at_a_time_through_restarts_and_acknowledged_last() {
    const ROWS: usize = 20_000;
    let array = format!("[{}{{}}]", "{},".repeat(ROWS - 1));
    let cases = [
        (1, "x\n".repeat(ROWS)),
        (1, array),
        (100, "{}\n".repeat(ROWS)),
    ];
    for ((columns, message), restarts) in
        cases.iter().flat_map(|case| [(case, false), (case, true)])
    {
        let script = Script::of(&[Some(message)]);
        let (mut input, mut seen) = (script.input(), 0);
        loop {
            let Gathered {
                chunk: Chunk { rows, rejected },
                position,
                receipt,
                ..
            } = gather(&mut input, *columns, &Pace::default());
            let count = rows.len() + rejected.len();
            assert!((1..=BATCH_ROWS).contains(&count));
            assert!(count * columns * size_of::<i64>() <= BATCH_BYTES);
            seen += count;
            assert_eq!(receipt.is_some(), seen >= ROWS);
            if receipt.is_some() {
                break;
            }
            if restarts {
                input = LiveInput {
                    left: position.unfinished,
                    ..script.input()
                };
            }
        }
        assert_eq!(seen, ROWS);
    }
}

#[test]
fn overlapping_columns_make_no_batch_that_a_link_cannot_carry() {
    const DEPTH: usize = 40;
    let columns = (1..=DEPTH).map(|depth| format!("\"{}\" VARCHAR", vec!["a"; depth].join(".")));
    let table = format!("CREATE TABLE t ({})", Vec::from_iter(columns).join(","));
    let layout = Layout::of(&sql::compile(&table).unwrap().tables()[0]).unwrap();
    let object = |bytes: usize| {
        let (open, close) = (r#"{"a":"#.repeat(DEPTH), "}".repeat(DEPTH));
        format!("{open}\"{}\"{close}\n", "x".repeat(bytes / DEPTH))
    };
    let sizes = [3_900_000, 15_900_000, 6_000_000, 16_100_000, 0];
    let mut input = Script::of(&[Some(&sizes.map(object).concat())]).input();
    let mut gatherer = Gatherer::new(
        &mut input,
        0,
        &layout,
        &Pace::default(),
        &WallClock::local(),
    );

    let (mut accepted, mut rejected) = (0, Vec::new());
    while accepted + rejected.len() < sizes.len() {
        let chunk = gatherer.read(false).unwrap().chunk;
        assert!(!chunk.is_empty());
        assert!(decoded_size(&chunk.rows.batch(DEPTH)) <= MAX_STEP_BYTES);
        accepted += chunk.rows.len();
        rejected.extend(chunk.rejected.iter().map(|row| row.origin.line()));
    }
    assert_eq!(rejected, [4]);
}

#[test]
fn messages_from_before_the_job_are_read_once_through_restarts_and_then_removed() {
    let root = tempfile::tempdir().unwrap();
    let dir = root.path().join("backlog");
    let open = |script: &Script, position| LiveInput {
        backlog: Some(Backlog::open(dir.clone(), 1 << 30, position).unwrap().0),
        ..script.input()
    };
    let early = Script::of(&[Some("{}"); BATCH_ROWS + 5]);
    let mut input = open(&early, None);
    input.keep_unread(Duration::ZERO, || true).unwrap();
    input.store_unread().unwrap();
    assert_eq!(
        early.confirmed.load(Ordering::Relaxed),
        BATCH_ROWS as u64 + 5
    );

    let later = Script::of(&[Some("{}")]);
    let first = gather(&mut open(&later, None), 1, &Pace::default());
    let second = gather(
        &mut open(&later, first.position.backlog),
        1,
        &Pace::default(),
    );
    assert_eq!(
        [first.chunk.rows.len(), second.chunk.rows.len()],
        [BATCH_ROWS, 6]
    );
    assert!(dir.exists());
    second.receipt.unwrap().confirm();
    assert!(!dir.exists());
    assert_eq!(later.confirmed.load(Ordering::Relaxed), 1);
}

#[test]
fn an_object_with_a_flood_of_keys_is_rejected() {
    let message = format!("{{{}\"c0\": 1}}", "\"\": 0,".repeat(100_000));
    let chunk = gather(
        &mut Script::of(&[Some(&message)]).input(),
        1,
        &Pace::default(),
    )
    .chunk;
    assert!(chunk.rejected[0].reason.contains("more than 100000 keys"));
}

fn stamped() -> Layout {
    let job = sql::compile("CREATE TABLE t (ts TIMESTAMP DEFAULT now())").unwrap();
    Layout::of(&job.tables()[0]).unwrap()
}

#[test]
fn messages_wait_for_a_clock_that_is_set_and_keep_their_time_of_arrival() {
    const LATER: i64 = 4_000_000_000_000_000;
    let root = tempfile::tempdir().unwrap();
    let backlog = Backlog::open(root.path().join("backlog"), 1 << 30, None)
        .unwrap()
        .0;
    let mut input = LiveInput {
        backlog: Some(backlog),
        ..Script::of(&[Some("{}"), None, Some("{}")]).input()
    };
    input.keep_unread(Duration::ZERO, || true).unwrap();
    input.store_unread().unwrap();

    let clock = WallClock::default();
    clock.set(5_000_000);
    let mut gatherer = Gatherer::new(&mut input, 0, &stamped(), &Pace::default(), &clock);
    let held = gatherer.read(false).unwrap();
    assert!(held.chunk.is_empty() && !held.is_connected);

    clock.set(LATER);
    let rows = gatherer.read(false).unwrap().chunk.rows;
    let &[early, late] = rows.times(0) else {
        panic!("{rows:?}");
    };
    let patience = PATIENCE.as_micros() as i64;
    assert!((LATER - 60_000_000..LATER - patience / 2).contains(&early));
    assert!(late - early > patience / 2);
}

#[test]
fn a_large_message_in_any_format_goes_on_under_a_changed_table() {
    const ROWS: usize = BATCH_ROWS + 7;
    for (format, header, start) in [("csv", "n\n", ""), ("influx", "", "m n=")] {
        let rows: String = (0..ROWS).map(|n| format!("{start}{n}\n")).collect();
        let mut input = Script::of(&[Some(&format!("{header}{rows}"))]).input();
        let chunks = ["INT", "VARCHAR"].map(|ty| {
            let table = format!("CREATE TABLE t (n {ty}) WITH (format = '{format}')");
            let layout = Layout::of(&sql::compile(&table).unwrap().tables()[0]).unwrap();
            let mut gatherer = Gatherer::new(
                &mut input,
                0,
                &layout,
                &Pace::default(),
                &WallClock::local(),
            );
            gatherer.read(false).unwrap().chunk.rows
        });
        assert_eq!(chunks.each_ref().map(|rows| rows.len()), [BATCH_ROWS, 7]);
        assert_eq!(
            Cells::untyped(chunks[1].column(0)).get(0),
            Some(&b"8192"[..])
        );
    }
}
