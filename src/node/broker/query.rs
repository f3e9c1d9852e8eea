//! SQL over a topic's messages, on the engine that runs jobs.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{anyhow, ensure};
use bytes::Bytes;

use crate::node::process::wall_time;
use fogline_base::encoding;
use fogline_connectors::{MessageReader, MessageWriter};
use fogline_plan::engine::{ClockState, EventClock, Local, Lookups, Now};
use fogline_plan::graph::{Job, TableKind};
use fogline_protocol::checkpoint::{SavedOperator, load_operators, save_operators};
use fogline_sql as sql;
use fogline_topics::Block;
use fogline_topics::broker::Processed;

/// Messages are rows of the job's one table, and the rows of its one query are delivered.
pub struct Query {
    job: Arc<Job>,
    engine: Local,
    reader: MessageReader,
    writer: MessageWriter,
    clock: EventClock,
    start: Instant,
}

impl Query {
    /// `state` is empty, or from [`Query::suspend`] on another broker.
    pub fn resume(text: &str, state: &[u8]) -> anyhow::Result<Self> {
        let job = Arc::new(sql::compile(text).map_err(|error| anyhow!(error.render("sql", text)))?);
        let ([table], [query]) = (job.tables(), job.queries()) else {
            anyhow::bail!(
                "`sql` needs one CREATE TABLE, for the messages, and one INSERT INTO, for what is delivered"
            );
        };
        ensure!(
            table.kind == TableKind::Stream,
            "`sql` cannot read a lookup table"
        );
        ensure!(
            table.idle_timeout.is_none(),
            "`sql` cannot have an idle_timeout: only messages close its windows"
        );
        let (clock, engine) = if state.is_empty() {
            (
                ClockState::default(),
                Local::new(job.clone(), &Lookups::new())?,
            )
        } else {
            let (clock, operators): (ClockState, Vec<SavedOperator>) = encoding::decode(state)?;
            (
                clock,
                Local::resume(job.clone(), &Lookups::new(), load_operators(operators)?)?,
            )
        };
        Ok(Query {
            engine,
            reader: MessageReader::new(table)?,
            writer: MessageWriter::new(&query.schema),
            clock: EventClock::live(table.max_delay, None, clock, Default::default()),
            start: Instant::now(),
            job,
        })
    }

    pub fn process(&mut self, block: &Block) -> anyhow::Result<Processed> {
        let now = Now {
            monotonic: self.start.elapsed(),
            wall: Some(wall_time()),
        };
        let (batch, rejected) = self.reader.read(block, |time| self.clock.admit(time, now));
        self.engine
            .push(self.job.tables()[0].key, &batch, self.clock.watermark())?;
        let results = self.engine.take_results();
        let output = results
            .iter()
            .flat_map(|(_, rows)| self.writer.write(rows))
            .collect();
        Ok(Processed {
            output,
            rejected,
            ..Processed::default()
        })
    }

    pub fn suspend(self) -> anyhow::Result<Bytes> {
        Ok(encoding::encode(&(self.clock.state(), save_operators(self.engine.suspend()?))).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SQL: &str = "CREATE TABLE m (at_time TIMESTAMP, zone VARCHAR) WITH (event_time = 'at_time', max_delay = '1 minute');
        INSERT INTO counts SELECT zone, count(*) AS n FROM TUMBLE(m, at_time, INTERVAL '10' MINUTE) GROUP BY window_start, zone;";

    #[test]
    fn open_windows_survive_a_move_after_every_message() {
        let (mut query, mut output) = (Query::resume(SQL, &[]).unwrap(), Vec::new());
        for minute in 0..45 {
            let message = format!(r#"{{"at_time": "2020-01-01 00:{minute:02}:00", "zone": "7"}}"#);
            let processed = query
                .process(&Block::from_iter([message.as_str(), "not JSON"]))
                .unwrap();
            assert_eq!(processed.rejected, 1);
            output.extend(
                processed
                    .output
                    .iter()
                    .flat_map(Block::messages)
                    .map(<[u8]>::to_vec),
            );
            query = Query::resume(SQL, &query.suspend().unwrap()).unwrap();
        }
        assert_eq!(output, [br#"{"zone":"7","n":10}"#; 4]);
    }
}
