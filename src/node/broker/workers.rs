//! The threads that process topics, all within the CPU that the job leaves.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;
use tracing::warn;

use super::processor::{Processor, StatePool};
use crate::node::budget::Budget;
use crate::node::host::thread_cpu;
use fogline_base::lock::lock;
use fogline_topics::broker::Processed;
use fogline_topics::{Block, Processing, StreamId, cores_for_topics};

/// Even a fog that is given no CPU must finish a message in the end.
pub const LEAST_CORES: f64 = 0.01;
/// How far ahead of its budget a broker may run.
const BURST: Duration = Duration::from_millis(10);
/// Each topic has a thread to itself, up to this many.
const MAX_THREADS: usize = 64;
const STACK_BYTES: usize = 2 << 20;

pub enum Outcome {
    Processed(StreamId, Processed),
    /// With the state for the next processor.
    Stopped(StreamId, Bytes),
}

enum Order {
    Start(Processing, Bytes),
    Process(Block),
    Stop,
}

struct Shared {
    budget: Arc<Budget>,
    pool: Arc<StatePool>,
    outcomes: UnboundedSender<Outcome>,
    /// When the CPU time used so far will have been earned.
    earned: Mutex<Instant>,
}

impl Shared {
    fn work(&self, orders: mpsc::Receiver<(StreamId, Order)>) {
        let (mut processors, mut counted) = (BTreeMap::new(), thread_cpu());
        let mut count_cpu = || {
            let before = std::mem::replace(&mut counted, thread_cpu());
            self.budget.add_topic_cpu(counted.saturating_sub(before));
            counted
        };
        for (stream, order) in orders {
            let (since, before) = (Instant::now(), thread_cpu());
            let mut outcome = match order {
                Order::Start(processing, state) => {
                    processors.insert(stream, Processor::new(processing, &state, &self.pool));
                    None
                }
                Order::Process(block) => (processors.get_mut(&stream))
                    .map(|own| Outcome::Processed(stream, own.process(block, || _ = count_cpu()))),
                Order::Stop => (processors.remove(&stream))
                    .map(|own| Outcome::Stopped(stream, own.into_state())),
            };
            let after = count_cpu();
            if let Some(Outcome::Processed(_, processed)) = &mut outcome {
                processed.cpu = after.saturating_sub(before);
                self.pay(processed.cpu, since);
            }
            drop(outcome.map(|outcome| self.outcomes.send(outcome)));
        }
    }

    fn pay(&self, cpu: Duration, since: Instant) {
        let Some(cores) = self.budget.cores else {
            return;
        };
        let cores = cores_for_topics(cores, self.budget.job_cores()).max(LEAST_CORES);
        let mut earned = lock(&self.earned);
        *earned = since.max(*earned) + cpu.div_f64(cores);
        let debt = earned.saturating_duration_since(Instant::now() + BURST);
        drop(earned);
        thread::sleep(debt);
    }
}

struct Thread {
    orders: mpsc::Sender<(StreamId, Order)>,
    topics: usize,
}

pub struct Workers {
    shared: Arc<Shared>,
    /// At least one.
    threads: Vec<Thread>,
    max_threads: usize,
    stack_bytes: usize,
    /// The index of each topic's thread.
    topics: BTreeMap<StreamId, usize>,
}

impl Workers {
    pub fn new(
        budget: Arc<Budget>,
        state_limit: usize,
        outcomes: UnboundedSender<Outcome>,
    ) -> io::Result<Self> {
        let shared = Shared {
            pool: StatePool::new(budget.clone(), state_limit),
            budget,
            outcomes,
            earned: Mutex::new(Instant::now()),
        };
        let mut workers = Workers {
            shared: Arc::new(shared),
            threads: Vec::new(),
            max_threads: MAX_THREADS,
            stack_bytes: STACK_BYTES,
            topics: BTreeMap::new(),
        };
        workers.add_thread().map(|()| workers)
    }

    fn add_thread(&mut self) -> io::Result<()> {
        let ((orders, inbox), shared) = (mpsc::channel(), self.shared.clone());
        let builder = thread::Builder::new().stack_size(self.stack_bytes);
        (builder.name("topic".into())).spawn(move || shared.work(inbox))?;
        self.threads.push(Thread { orders, topics: 0 });
        Ok(())
    }

    pub fn start(&mut self, stream: StreamId, processing: Processing, state: Bytes) {
        if self.threads.len() < self.max_threads
            && self.threads.iter().all(|thread| thread.topics > 0)
            && let Err(error) = self.add_thread()
        {
            self.max_threads = self.threads.len();
            warn!(
                "topics share {} threads, as no more can start: {error}",
                self.max_threads
            );
        }
        let index = (0..self.threads.len()).min_by_key(|&index| self.threads[index].topics);
        let index = index.expect("there is one from the start");
        self.threads[index].topics += 1;
        self.topics.insert(stream, index);
        self.order(stream, Order::Start(processing, state));
    }

    pub fn process(&self, stream: StreamId, block: Block) {
        self.order(stream, Order::Process(block));
    }

    pub fn stop(&mut self, stream: StreamId) {
        self.order(stream, Order::Stop);
        if let Some(index) = self.topics.remove(&stream) {
            self.threads[index].topics -= 1;
        }
    }

    fn order(&self, stream: StreamId, order: Order) {
        if let Some(&index) = self.topics.get(&stream) {
            drop(self.threads[index].orders.send((stream, order)));
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    #[test]
    fn topics_share_the_threads_that_can_start() {
        for (stack_bytes, threads) in [(STACK_BYTES, MAX_THREADS), (1 << 60, 1)] {
            let (report, mut outcomes) = unbounded_channel();
            let mut workers = Workers::new(Arc::default(), 0, report).unwrap();
            workers.stack_bytes = stack_bytes;
            (0..200).for_each(|stream| workers.start(stream, Processing::None, Bytes::new()));
            assert_eq!(workers.threads.len(), threads);
            for stream in 0..200 {
                workers.process(stream, Block::from_iter(["one"]));
                workers.stop(stream);
                let mut next = || outcomes.blocking_recv().unwrap();
                assert!(
                    matches!(next(), Outcome::Processed(own, done) if own == stream && done.output.len() == 1)
                );
                assert!(matches!(next(), Outcome::Stopped(own, _) if own == stream));
            }
        }
    }

    #[test]
    fn topics_are_held_to_the_cpu_that_the_job_leaves() {
        let budget = Arc::new(Budget::new(Some(1.0), None));
        budget.set_job_cores(0.75);
        let workers = Workers::new(budget, 0, unbounded_channel().0).unwrap();
        let since = Instant::now();
        workers.shared.pay(Duration::from_millis(1), since);
        let earned = *workers.shared.earned.lock().unwrap();
        assert_eq!(earned - since, Duration::from_millis(4));
    }
}
