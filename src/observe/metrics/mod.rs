//! Turns a role's status into Prometheus text.

mod cloud;
mod edge;
mod fog;
mod histograms;
mod operators;
mod process;
mod quota;
mod topics;

use std::time::Duration;

use prometheus::{Gauge, GaugeVec, IntCounter, IntCounterVec, Opts, Registry, Result, TextEncoder};
use serde::Serialize;

use super::process::ProcessStatus;

/// A role's status, as its HTTP port shows it.
pub trait Report: Serialize + Send + 'static {
    const ROLE: &'static str;

    fn export(&self, page: &Page) -> Result<()>;
}

/// `age` is set for a page that the cloud writes for another node.
pub(super) fn render<S: Report>(
    status: &S,
    process: &ProcessStatus,
    age: Option<Duration>,
) -> Result<String> {
    let page = Page(Registry::new_custom(Some("fogline".to_owned()), None)?);
    status.export(&page)?;
    let help = "Always 1. The label tells the release.";
    page.gauges("build_info", help, "version", [(&process.release, 1.0)])?;
    if let Some(age) = age {
        let help = "How long ago the cloud had these figures from the node.";
        page.gauge("relay_age_seconds", help, age.as_secs_f64())?;
    }
    let standard = Page(Registry::new());
    process::export(&standard, process)?;
    TextEncoder::new().encode_to_string(&[page.0.gather(), standard.0.gather()].concat())
}

/// The metrics of one scrape.
pub struct Page(Registry);

impl Page {
    fn counter(&self, name: &str, help: &str, value: u64) -> Result<()> {
        let counter = IntCounter::new(name, help)?;
        counter.inc_by(value);
        self.0.register(Box::new(counter))
    }

    fn gauge(&self, name: &str, help: &str, value: f64) -> Result<()> {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value);
        self.0.register(Box::new(gauge))
    }

    fn counters<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        series: impl IntoIterator<Item = ([impl AsRef<str> + std::fmt::Debug; N], u64)>,
    ) -> Result<()> {
        let family = IntCounterVec::new(Opts::new(name, help), &labels)?;
        for (values, count) in series {
            family.get_metric_with_label_values(&values)?.inc_by(count);
        }
        self.0.register(Box::new(family))
    }

    fn gauges(
        &self,
        name: &str,
        help: &str,
        label: &str,
        series: impl IntoIterator<Item = (impl AsRef<str>, f64)>,
    ) -> Result<()> {
        let family = GaugeVec::new(Opts::new(name, help), &[label])?;
        for (key, value) in series {
            family
                .get_metric_with_label_values(&[key.as_ref()])?
                .set(value);
        }
        self.0.register(Box::new(family))
    }

    pub(super) fn leader(&self, leads: bool) -> Result<()> {
        self.gauge(
            "leader",
            "Whether this cloud leads, rather than stands by.",
            leads.into(),
        )
    }

    /// What every role counts of its links.
    fn link_resets(&self, resets: u64) -> Result<()> {
        self.counter("link_resets_total", "Links that were reset.", resets)
    }

    /// What both roles that dial report.
    fn upstream(&self, is_connected: bool, sent_bytes: u64) -> Result<()> {
        let help = "Whether the link upstream is up.";
        self.gauge("connected", help, is_connected.into())?;
        self.counter("sent_bytes_total", "Bytes sent upstream.", sent_bytes)
    }

    /// What both roles that listen and run operators report.
    fn operators(
        &self,
        state_bytes: u64,
        unusable: u64,
        failures: u64,
        refusals: u64,
    ) -> Result<()> {
        self.gauge(
            "state_bytes",
            "Operator state in memory.",
            state_bytes as f64,
        )?;
        let help = "Batches that could not be decoded or processed.";
        self.counter("unusable_batches_total", help, unusable)?;
        let help = "Values that became NULL because their expression failed.";
        self.counter("expression_failures_total", help, failures)?;
        let help = "Connected peers and messages that were turned away.";
        self.counter("refusals_total", help, refusals)
    }
}
