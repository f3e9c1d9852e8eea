use std::collections::VecDeque;

use super::*;
use crate::sql;

/// Gives its messages in turn, where `None` is a moment with nothing waiting.
#[derive(Default)]
struct Script {
    messages: VecDeque<Option<String>>,
    /// What each `receive` was allowed.
    waits: Vec<Duration>,
    finished: usize,
    /// Whose sync ends, and whose next starts, once the messages have run out.
    spool: Option<Pace>,
}

impl Inbox for Script {
    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError> {
        self.waits.push(patience);
        if let (true, Some(spool)) = (self.messages.is_empty(), &self.spool) {
            spool.while_syncing(|| ());
        }
        Ok(self.messages.pop_front().flatten().map(|payload| Message {
            payload: Some(payload.into()),
            topic: None,
        }))
    }

    fn finish_message(&mut self) {
        self.finished += 1;
    }
}

fn gatherer(columns: usize, messages: &[Option<&str>], pace: &Pace) -> Gatherer<Script> {
    let columns: Vec<_> = (0..columns).map(|n| format!("c{n} BIGINT")).collect();
    let job = sql::compile(&format!("CREATE TABLE t ({})", columns.join(","))).unwrap();
    let script = Script {
        messages: messages.iter().map(|text| text.map(String::from)).collect(),
        ..Script::default()
    };
    Gatherer::new(script, &Layout::of(&job.tables()[0]).unwrap(), pace)
}

fn read(source: &mut Gatherer<Script>) -> Chunk {
    source.read().unwrap().unwrap()
}

const TRICKLE: [Option<&str>; 5] = [Some("{}"), Some("{}"), None, None, Some("{}")];

#[test]
fn rows_go_on_as_soon_as_nothing_more_is_waiting() {
    let mut source = gatherer(1, &TRICKLE, &Pace::default());
    assert_eq!(read(&mut source).rows.len(), 2);
    assert_eq!(source.inbox.waits[1..], [Duration::ZERO; 2]);
}

#[test]
fn a_batch_grows_until_the_sync_that_it_met_has_ended() {
    let pace = Pace::default();
    let mut source = gatherer(1, &TRICKLE, &pace);
    source.inbox.spool = Some(pace.clone());
    assert_eq!(pace.while_syncing(|| read(&mut source)).rows.len(), 3);
}

#[test]
fn a_large_message_is_decoded_a_chunk_at_a_time_and_finished_last() {
    const ROWS: usize = 20_000;
    let array = format!("[{}{{}}]", "{},".repeat(ROWS - 1));
    for (columns, message) in [
        (1, "x\n".repeat(ROWS)),
        (1, array),
        (100, "{}\n".repeat(ROWS)),
    ] {
        let mut source = gatherer(columns, &[Some(&message)], &Pace::default());
        let mut seen = 0;
        while seen < ROWS {
            assert_eq!(source.inbox.finished, 0);
            let Chunk { rows, rejected } = read(&mut source);
            let count = rows.len() + rejected.len();
            assert!((1..=BATCH_ROWS).contains(&count));
            assert!(count * columns * size_of::<i64>() <= BATCH_BYTES);
            seen += count;
        }
        assert_eq!((seen, source.inbox.finished), (ROWS, 1));
    }
}

#[test]
fn an_object_with_a_flood_of_keys_is_rejected() {
    let message = format!("{{{}\"c0\": 1}}", "\"\": 0,".repeat(100_000));
    let chunk = read(&mut gatherer(1, &[Some(&message)], &Pace::default()));
    assert!(chunk.rejected[0].reason.contains("more than 100000 keys"));
}
