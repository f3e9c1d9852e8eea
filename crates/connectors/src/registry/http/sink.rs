//! `connector = 'http'`: a POST for each row as JSON, or for each batch in line protocol.

use std::time::Duration;

use async_trait::async_trait;
use fogline_operators::Schema;
use fogline_operators::Zone;
use fogline_plan::graph::options::{DELETES, FORMAT, Format};
use fogline_plan::graph::{Query, TargetOptions, TargetRules};

use super::client::Client;
use super::target::{Target, Url};
use crate::connector::{SinkKind, URL, target_url};
use crate::format::influx_writer;
use crate::sink::RETRY_AFTER;
use crate::{Access, InputError, Outgoing, Sink};

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// So that one wrong header cannot stop a sink for good.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub const KIND: SinkKind = SinkKind {
    rules: TargetRules {
        connector: "http",
        options: &[URL],
        formats: &["json", "influx"],
        is_table: false,
        is_in_memory: false,
        check,
    },
    check: |query, access| target(query, access).map(|_| None),
    open: |query, access| {
        Ok(Some(Box::new(HttpSink {
            client: Client::new(target(query, access)?),
            measurement: is_influx(&query.options).then(|| query.name.clone()),
            zone: query.zone,
            failures: 0,
            asked_wait: None,
            most_lines: usize::MAX,
        })))
    },
};

fn is_influx(options: &TargetOptions) -> bool {
    FORMAT.read(options) == Some(Format::Influx)
}

fn check(options: &TargetOptions, schema: &Schema) -> Result<(), String> {
    let url = Url::parse(target_url(options)?)?;
    if !is_influx(options) {
        return Ok(());
    }
    let is_coarse = |(key, unit)| key == "precision" && !matches!(unit, "n" | "ns" | "nanosecond");
    if url.parameters().any(is_coarse) {
        return Err("times are sent in nanoseconds, so leave `precision` out of the URL".into());
    }
    if DELETES.read(options) == Some(true) {
        return Err(
            "line protocol cannot delete a point, so `deletes` needs `format = 'json'`".into(),
        );
    }
    influx_writer::time_column(schema).map(drop)
}

fn target(query: &Query, access: &Access) -> Result<Target, InputError> {
    let url = target_url(&query.options).and_then(Url::parse);
    Target::new(url.map_err(InputError::Usage)?, access)
}

struct HttpSink {
    client: Client,
    /// Set for line protocol.
    measurement: Option<String>,
    zone: Zone,
    /// In a row.
    failures: u32,
    /// By the last answer.
    asked_wait: Option<Duration>,
    /// Halved when a batch is refused, until the line that is to blame goes alone.
    most_lines: usize,
}

enum Verdict {
    Taken,
    /// With the reason.
    Refused(String),
}

#[async_trait(?Send)]
impl Sink for HttpSink {
    fn name(&self) -> String {
        self.client.target.url.shown()
    }

    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        let sent = match self.measurement.clone() {
            Some(measurement) => self.send_lines(&measurement, rows).await,
            None => self.send_row(rows).await,
        };
        self.failures = sent
            .as_ref()
            .map_or(self.failures.saturating_add(1), |()| 0);
        sent
    }

    fn retry_after(&self) -> Duration {
        let doubled = RETRY_AFTER.saturating_mul(1 << self.failures.saturating_sub(1).min(16));
        // Sites that lost the receiver together must not come back in step.
        let backoff = doubled
            .min(LONGEST_BACKOFF)
            .mul_f64(1.0 - fastrand::f64() / 4.0);
        backoff.max(self.asked_wait.unwrap_or_default().min(LONGEST_RETRY_AFTER))
    }

    fn needs_keys(&self) -> bool {
        self.measurement.is_none()
    }
}

impl HttpSink {
    /// Only one, so that a stop need not wait for a whole batch of requests.
    async fn send_row(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        let Some(row) = rows.pending().first().cloned() else {
            return Ok(());
        };
        match self
            .post("application/json", rows.key(rows.unsettled().start), row)
            .await?
        {
            Verdict::Taken => rows.taken(1),
            Verdict::Refused(reason) => rows.refused(reason),
        }
        Ok(())
    }

    /// A point that is written twice overwrites itself, so part of a refused batch may go again.
    async fn send_lines(&mut self, measurement: &str, rows: &mut Outgoing) -> Result<(), String> {
        let lines = influx_writer::lines(measurement, self.zone, &rows.own_schema(), rows.batch());
        while let rest @ [first, ..] = &lines[rows.unsettled()] {
            if let Err(reason) = first {
                rows.refused(reason);
                continue;
            }
            let sound = rest.iter().map_while(|line| line.as_deref().ok());
            let batch = Vec::from_iter(sound.take(self.most_lines));
            match self
                .post("text/plain; charset=utf-8", None, batch.concat())
                .await?
            {
                Verdict::Taken => {
                    rows.taken(batch.len());
                    self.most_lines = self.most_lines.saturating_mul(2);
                }
                Verdict::Refused(reason) if batch.len() == 1 => rows.refused(reason),
                Verdict::Refused(_) => self.most_lines = batch.len() / 2,
            }
        }
        Ok(())
    }

    async fn post(
        &mut self,
        content_type: &str,
        key: Option<u128>,
        body: Vec<u8>,
    ) -> Result<Verdict, String> {
        self.asked_wait = None;
        let answer = self.client.post(content_type, key, body).await?;
        self.asked_wait = answer.retry_after;
        let said = match answer.excerpt.as_str() {
            "" => format!("it answers {}", answer.status),
            excerpt => format!("it answers {}: {excerpt}", answer.status),
        };
        match answer.status.as_u16() {
            200..300 => Ok(Verdict::Taken),
            300..400 => Err(format!(
                "it answers {}, and no redirect is followed; correct the `url`",
                answer.status
            )),
            // These are about the login, the address or the moment. Any other row would fare the same.
            401 | 403 | 407 => {
                let origin = self.client.target.url.origin();
                Err(format!(
                    "{said}; check the token or password under [\"{origin}\"] in --secrets"
                ))
            }
            404 | 405 | 408 | 410 | 421 | 425 | 429 => Err(said),
            400..500 => Ok(Verdict::Refused(said)),
            _ => Err(said),
        }
    }
}
