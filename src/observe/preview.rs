//! Runs a draft's queries on a sample, in an engine of their own that has no targets.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::bail;
use fogline_base::units::ByteSize;
use fogline_operators::Batch;
use fogline_plan::engine::{Change, Global, Interrupt, Local, Lookups, Overrun};
use fogline_plan::graph::{Job, Table, TableKind};
use fogline_protocol::cloud::TableSample;
use fogline_protocol::columns;
use serde::Serialize;
use tracing::subscriber::{NoSubscriber, with_default};

use super::editor::Problem;
use super::rows::{Rows, most_rows, text_rows};

/// A join can make a great deal of even a thousand rows.
const STATE_LIMIT: ByteSize = ByteSize(64_000_000);
const TIME_LIMIT: Duration = Duration::from_secs(3);
/// All operators' state together is looked at after so many rows.
const STEP_ROWS: usize = 25;

pub(super) struct Trial {
    job: Arc<Job>,
    lookups: Lookups,
}

#[derive(Serialize)]
pub(super) struct Preview {
    samples: Vec<SampleSummary>,
    queries: Vec<QueryPreview>,
    /// Values that became NULL because their expression failed.
    failures: u64,
}

#[derive(Serialize)]
struct SampleSummary {
    table: String,
    rows: usize,
    /// What the rows took on the uplink.
    bytes: usize,
    edges: Vec<String>,
    /// How many more edges were asked, and have not answered.
    unanswered: usize,
    age_seconds: f64,
}

#[derive(Serialize)]
struct QueryPreview {
    name: String,
    /// How many rows it gave. Only the first are listed.
    total: usize,
    #[serde(flatten)]
    first: Rows,
}

impl Trial {
    /// `job` has only the queries to be tried.
    pub fn new(running: &Job, job: Job, lookups: Lookups) -> Result<Self, Problem> {
        let trial = Trial {
            job: Arc::new(job),
            lookups,
        };
        if trial.job.queries().is_empty() {
            return Err(Problem::new("there is no query to preview"));
        }
        let is_read = |table: &&Table| running.tables().iter().any(|own| own.key == table.key);
        if let Some(Table { name, .. }) = trial.streams().find(|table| !is_read(table)) {
            let problem = Problem::new(format!("no edge reads `{name}` with these columns yet"));
            return Err(
                problem.help("submit its `CREATE TABLE` by itself, and then preview the query")
            );
        }
        Ok(trial)
    }

    pub fn streams(&self) -> impl Iterator<Item = &Table> {
        let tables = self.job.tables().iter();
        tables
            .filter(|table| table.kind == TableKind::Stream && self.job.source(table.key).is_some())
    }

    /// There is a sample for each of its streams.
    pub fn run(&self, samples: Vec<TableSample>) -> Result<Preview, Problem> {
        let (finished, finish) = mpsc::channel::<()>();
        let interrupt = Arc::new(Interrupt::new(STATE_LIMIT));
        let alarm = interrupt.clone();
        let watch = move || {
            if finish.recv_timeout(TIME_LIMIT).is_err() {
                alarm.raise(Overrun::Time);
            }
        };
        let watcher = std::thread::Builder::new().name("preview".into());
        watcher.spawn(watch).map_err(Problem::new)?;
        // What the engine logs of a draft would pass for news of the running query with its name.
        let outcome = with_default(NoSubscriber::new(), || self.try_run(samples, &interrupt));
        finished.send(()).ok();
        let reason = match (interrupt.cause(), outcome) {
            (Some(Overrun::Time), _) => format!("it took over {TIME_LIMIT:?}"),
            (Some(Overrun::State), _) => format!("it held over {STATE_LIMIT}"),
            (None, Err(error)) => format!("{error:#}"),
            (None, Ok(preview)) => return Ok(preview),
        };
        Err(Problem::new(format!(
            "the preview has been given up: {reason}"
        )))
    }

    fn try_run(
        &self,
        samples: Vec<TableSample>,
        interrupt: &Arc<Interrupt>,
    ) -> anyhow::Result<Preview> {
        let job = &self.job;
        let mut global = Global::new(job.clone(), &self.lookups)?;
        global.limit_state(STATE_LIMIT);
        let mut engine = Local::around(global, &self.lookups)?;
        engine.interrupt_on(interrupt);
        let queries = job.queries().iter().map(|query| QueryPreview {
            name: query.name.clone(),
            total: 0,
            first: Rows::of(query),
        });
        let (mut queries, mut summaries) = (Vec::from_iter(queries), Vec::new());
        let mut take = |changes: Vec<(usize, Change)>| {
            for (index, change) in changes {
                let (own, schema) = (&mut queries[index], &job.queries()[index].schema);
                for rows in change.rows() {
                    let room = most_rows(schema.columns.len()) - own.first.rows.len();
                    let first = rows.slice(0, rows.rows().min(room)).columns_from(1);
                    own.first.rows.extend(text_rows(schema, &first));
                    own.total += rows.rows();
                }
            }
            anyhow::Ok(())
        };
        for (table, sample) in self.streams().zip(samples) {
            let decode = |(_, bytes): &(_, bytes::Bytes)| columns::decode(bytes, &table.schema);
            let batches: Vec<Batch> = sample
                .answers
                .iter()
                .map(decode)
                .collect::<Result<_, _>>()?;
            // No window closes before the end, so no row is late.
            for rows in batches.iter().flat_map(|rows| rows.chunks(STEP_ROWS)) {
                engine.push_to(table.key, &rows, i64::MIN, &mut take)?;
                if engine.state_bytes() as u64 > STATE_LIMIT.0 {
                    interrupt.raise(Overrun::State);
                }
                if interrupt.cause().is_some() {
                    bail!("it was interrupted");
                }
            }
            summaries.push(SampleSummary {
                table: table.name.clone(),
                rows: batches.iter().map(Batch::rows).sum(),
                bytes: sample.answers.iter().map(|(_, bytes)| bytes.len()).sum(),
                edges: sample.answers.into_iter().map(|(edge, _)| edge).collect(),
                unanswered: sample.unanswered,
                age_seconds: sample.age.as_secs_f64(),
            });
        }
        engine.finish_to(&mut take)?;
        take(engine.global().take_changes())?;
        Ok(Preview {
            samples: summaries,
            queries,
            failures: engine.take_failures(),
        })
    }
}
