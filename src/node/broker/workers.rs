//! A thread for each topic that is processed here, all within one CPU budget.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;
use tracing::warn;

use super::query::Query;
use crate::node::host::thread_cpu;
use fogline_topics::broker::Processed;
use fogline_topics::{Block, Processing, StreamId};

/// How far ahead of its budget a broker may run.
const BURST: Duration = Duration::from_millis(10);

pub enum Outcome {
    Processed(StreamId, Processed),
    /// With the state for the next processor.
    Stopped(StreamId, Bytes),
}

struct Budget {
    cores: f64,
    /// When the CPU time used so far will have been earned.
    earned: Mutex<Instant>,
}

impl Budget {
    fn charge(&self, cpu: Duration, since: Instant) {
        let mut earned = self.earned.lock().unwrap_or_else(PoisonError::into_inner);
        *earned = since.max(*earned) + cpu.div_f64(self.cores);
        let debt = earned.saturating_duration_since(Instant::now() + BURST);
        drop(earned);
        thread::sleep(debt);
    }
}

pub struct Workers {
    inboxes: BTreeMap<StreamId, mpsc::Sender<Block>>,
    outcomes: UnboundedSender<Outcome>,
    budget: Option<Arc<Budget>>,
}

impl Workers {
    pub fn new(cpu_budget: Option<f64>, outcomes: UnboundedSender<Outcome>) -> Self {
        let budget = cpu_budget.map(|cores| {
            Arc::new(Budget {
                cores,
                earned: Mutex::new(Instant::now()),
            })
        });
        Workers {
            inboxes: BTreeMap::new(),
            outcomes,
            budget,
        }
    }

    pub fn start(
        &mut self,
        stream: StreamId,
        processing: Processing,
        state: Bytes,
    ) -> std::io::Result<()> {
        let (inbox, blocks) = mpsc::channel();
        let (outcomes, budget) = (self.outcomes.clone(), self.budget.clone());
        thread::Builder::new().name("topic".into()).spawn(move || {
            let mut processor = Processor::new(processing, &state);
            for block in blocks {
                let (since, cpu) = (Instant::now(), thread_cpu());
                let mut processed = processor.process(block);
                processed.cpu = thread_cpu().saturating_sub(cpu);
                if let Some(budget) = &budget {
                    budget.charge(processed.cpu, since);
                }
                drop(outcomes.send(Outcome::Processed(stream, processed)));
            }
            drop(outcomes.send(Outcome::Stopped(stream, processor.into_state())));
        })?;
        self.inboxes.insert(stream, inbox);
        Ok(())
    }

    pub fn process(&self, stream: StreamId, block: Block) {
        if let Some(inbox) = self.inboxes.get(&stream) {
            drop(inbox.send(block));
        }
    }

    pub fn stop(&mut self, stream: StreamId) {
        self.inboxes.remove(&stream);
    }
}

enum Processor {
    Work(Duration),
    Sql(Box<Query>),
    /// The cloud accepted SQL that this release cannot run.
    Broken,
}

impl Processor {
    fn new(processing: Processing, state: &[u8]) -> Self {
        match processing {
            Processing::None => Processor::Work(Duration::ZERO),
            Processing::Work(work) => Processor::Work(work),
            Processing::Sql(sql) => match Query::resume(&sql, state) {
                Ok(query) => Processor::Sql(Box::new(query)),
                Err(error) => {
                    warn!("cannot run a topic's SQL, so its messages are rejected: {error:#}");
                    Processor::Broken
                }
            },
        }
    }

    fn process(&mut self, block: Block) -> Processed {
        let all_rejected = Processed {
            rejected: block.count(),
            ..Processed::default()
        };
        match self {
            Processor::Work(work) => {
                spin(work.saturating_mul(block.count() as u32));
                Processed {
                    output: vec![block],
                    ..Processed::default()
                }
            }
            Processor::Sql(query) => query.process(&block).unwrap_or(all_rejected),
            Processor::Broken => all_rejected,
        }
    }

    fn into_state(self) -> Bytes {
        let Processor::Sql(query) = self else {
            return Bytes::new();
        };
        query.suspend().unwrap_or_else(|error| {
            warn!("a topic moves without its open windows: {error:#}");
            Bytes::new()
        })
    }
}

/// Uses that much CPU time, however long others keep this thread waiting.
pub fn spin(work: Duration) {
    let (until, mut rng) = (
        thread_cpu().saturating_add(work),
        fastrand::Rng::with_seed(1),
    );
    while thread_cpu() < until {
        black_box((0..1_000).fold(0, |sum, _| sum ^ rng.u64(..)));
    }
}
