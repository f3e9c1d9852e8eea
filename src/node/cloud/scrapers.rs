//! The HTTP requests that wait for a fog's or an edge's status.

use std::time::Duration;

use tokio::sync::oneshot;

use fogline_protocol::cloud::{Cloud, ScrapeError, Scraped};
use fogline_protocol::status::Target;

type Reply = oneshot::Sender<Result<Scraped, ScrapeError>>;

/// The HTTP port's limit on connections bounds them.
#[derive(Default)]
pub struct Scrapers(Vec<(Target, Reply)>);

impl Scrapers {
    pub fn add(&mut self, target: Target, reply: Reply) {
        self.0.push((target, reply));
    }

    /// Answers those that can be answered by now.
    pub fn serve(&mut self, now: Duration, cloud: &mut Cloud) {
        for (target, reply) in std::mem::take(&mut self.0) {
            match cloud.scrape(now, &target).transpose() {
                Some(outcome) => drop(reply.send(outcome)),
                None => self.add(target, reply),
            }
        }
    }
}
