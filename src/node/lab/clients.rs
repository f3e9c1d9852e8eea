//! The publishers and subscribers of one measured run.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::node::broker::spin;
use fogline_topics::Block;
use fogline_topics::profile::{Trial, WARM_UP};
use fogline_transport::Security;
use fogline_transport::topic::{Publisher, Subscriber};

const MESSAGE_BYTES: usize = 4_000;
const BACKGROUND_SLICE: Duration = Duration::from_millis(10);
/// Clients that take longer to connect, or to be sent their backlog, have failed.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Run<'a> {
    trial: &'a Trial,
    length: Duration,
    start: Instant,
    /// The subscribers that listen, and the topics whose publishers have connected.
    connected: AtomicUsize,
    /// When all had, from which arrivals are timed.
    begin: OnceLock<Duration>,
    pub is_over: AtomicBool,
}

impl<'a> Run<'a> {
    pub fn new(trial: &'a Trial, length: Duration) -> Self {
        Run {
            trial,
            length,
            start: Instant::now(),
            connected: AtomicUsize::new(0),
            begin: OnceLock::new(),
            is_over: AtomicBool::new(false),
        }
    }

    /// Each topic has its own thread and connections, so one that is held back delays no other.
    ///
    /// A payload begins with when it was due, or zero while warming up. So a publisher that is
    /// held back adds to the latency, rather than hiding it.
    pub fn publish(
        &self,
        endpoint: &str,
        topic: usize,
        arrivals: &[Duration],
    ) -> anyhow::Result<()> {
        let trial = self.trial;
        let publishers =
            (0..trial.publishers).map(|_| Publisher::new(endpoint, &Security::default()));
        let mut publishers = publishers.collect::<Result<Vec<_>, _>>()?;
        publishers.iter_mut().for_each(Publisher::connect);
        self.connected.fetch_add(1, Ordering::Relaxed);
        let goes_on = || !self.is_over.load(Ordering::Relaxed);
        let all = trial.subscribers + trial.topics.len();
        while self.connected.load(Ordering::Relaxed) < all && goes_on() {
            ensure!(
                self.start.elapsed() < PATIENCE,
                "the clients did not connect"
            );
            thread::sleep(Duration::from_millis(1));
        }
        let begin = *self.begin.get_or_init(|| self.start.elapsed());
        let (name, mut payload) = (topic.to_string(), [0; MESSAGE_BYTES]);
        for (index, &due) in arrivals.iter().enumerate().take_while(|_| goes_on()) {
            thread::sleep((begin + due).saturating_sub(self.start.elapsed()));
            let stamp = if due < self.length.mul_f64(WARM_UP) {
                0.0
            } else {
                (begin + due).as_secs_f64()
            };
            payload[..8].copy_from_slice(&stamp.to_le_bytes());
            publishers[index % trial.publishers]
                .send([(name.as_bytes(), &Block::from_iter([&payload]))]);
        }
        let lost: u64 = publishers.into_iter().map(Publisher::finish).sum();
        ensure!(lost == 0, "the broker did not take {lost} messages");
        Ok(())
    }

    /// The topic and the latency of each message after the warm-up.
    pub fn listen(&self, endpoint: &str, mut expected: usize) -> anyhow::Result<Vec<(usize, f64)>> {
        let mut subscriber = Subscriber::new(
            endpoint,
            &Security::default(),
            "".into(),
            Duration::from_millis(20),
        )?;
        let (mut latencies, mut is_listening) = (Vec::new(), false);
        while (expected > 0 || !is_listening) && !self.is_over.load(Ordering::Relaxed) {
            let delivery = subscriber.recv();
            let now = self.start.elapsed();
            ensure!(
                now < PATIENCE + 4 * self.length,
                "a subscriber still lacks {expected} messages"
            );
            let Some(delivery) = delivery else { continue };
            if !std::mem::replace(&mut is_listening, true) {
                self.connected.fetch_add(1, Ordering::Relaxed);
            }
            expected = expected.saturating_sub(delivery.block.count() as usize);
            let stamps = delivery
                .block
                .messages()
                .filter_map(|payload| payload.first_chunk().copied().map(f64::from_le_bytes));
            latencies.extend(
                stamps
                    .filter(|&due| due > 0.0)
                    .map(|due| (delivery.stream as usize, now.as_secs_f64() - due)),
            );
        }
        Ok(latencies)
    }

    /// Stands for another program on the broker's core.
    pub fn load_core(&self) {
        while self.trial.background > 0.0 && !self.is_over.load(Ordering::Relaxed) {
            let slice = Instant::now();
            spin(BACKGROUND_SLICE.mul_f64(self.trial.background));
            thread::sleep(BACKGROUND_SLICE.saturating_sub(slice.elapsed()));
        }
    }
}
