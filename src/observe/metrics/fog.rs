//! A fog's metrics.

use prometheus::Result;

use super::{Page, Report};
use fogline_protocol::status::FogStatus;

impl Report for FogStatus {
    const ROLE: &'static str = "fog";

    fn export(&self, page: &Page) -> Result<()> {
        let counters = &self.counters;
        let help = "Operators that run on this fog.";
        page.gauge("operators", help, self.operators as f64)?;
        page.gauge("attached_edges", "Edges attached.", self.edges as f64)?;
        let help = "Bytes for the cloud that are queued or on their way.";
        page.gauge("backlog_bytes", help, self.backlog_bytes as f64)?;
        page.counter("input_rows_total", "Rows from edges.", counters.input_rows)?;
        page.counter(
            "input_bytes_total",
            "Bytes from edges.",
            counters.input_bytes,
        )?;
        page.counter("flushes_total", "Flushes of partials.", counters.flushes)?;
        let help = "What a carrier would bill for the uplink: both ways, headers included.";
        page.counter("billed_bytes_total", help, counters.billed_bytes)?;
        if let Some(quota) = &self.quota {
            super::quota::own(page, quota)?;
        }

        if let Some(edge) = &self.edge {
            super::edge::inputs(edge, page)?;
        }
        page.operators(
            self.state_bytes,
            counters.unusable_batches,
            counters.expression_failures,
            counters.refusals,
        )?;
        super::operators::export(page, &self.operator_totals)?;
        super::topics::broker(page, &self.broker)?;
        page.upstream(self.connected, counters.sent_bytes)?;
        page.link_resets(counters.link_resets)
    }
}
