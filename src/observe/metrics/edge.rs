//! An edge's metrics.

use prometheus::Result;

use super::{Page, Report};
use fogline_protocol::status::EdgeStatus;

impl Report for EdgeStatus {
    const ROLE: &'static str = "edge";

    fn export(&self, page: &Page) -> Result<()> {
        inputs(self, page)?;
        page.upstream(self.connected, self.sent_bytes)?;
        page.link_resets(self.link_resets)
    }
}

/// All but its link, so that a site can show these beside its fog's.
pub(super) fn inputs(status: &EdgeStatus, page: &Page) -> Result<()> {
    let rows = status.tables.iter().flat_map(|rows| {
        let outcomes = [
            ("accepted", rows.accepted),
            ("late", rows.late),
            ("rejected", rows.rejected),
            ("shed", rows.shed),
        ];
        outcomes.map(|(outcome, count)| ([rows.table.as_str(), outcome], count))
    });
    let help = "Input rows, by what became of them. Late rows are among the accepted.";
    page.counters("rows_total", help, ["table", "outcome"], rows)?;

    let help = "Bytes in the spool.";
    page.gauge("spool_bytes", help, status.spool_bytes as f64)?;
    let help = "The most that the spool may hold.";
    page.gauge("spool_limit_bytes", help, status.spool_limit_bytes as f64)?;
    let help = "Synced batches that the spool could not read back.";
    page.counter("spool_damaged_batches_total", help, status.damaged_batches)?;
    let help = "Spooled values that did not fit their changed table, and became NULL.";
    page.counter(
        "spool_conversion_failures_total",
        help,
        status.conversion_failures,
    )?;

    if status.queries.is_empty() {
        return Ok(());
    }
    let help = "The state of the queries that run on this edge.";
    page.gauge("edge_query_state_bytes", help, status.state_bytes as f64)?;
    let rows = status.queries.iter().map(|own| ([&own.name], own.rows));
    let help = "Rows of results on this edge.";
    page.counters("edge_result_rows_total", help, ["query"], rows)?;
    let stopped = (status.queries.iter()).map(|own| (&own.name, f64::from(own.stopped.is_some())));
    let help = "Whether a query has been stopped on this edge.";
    page.gauges("edge_query_stopped", help, "query", stopped)?;
    let queues = (status.queries.iter())
        .filter_map(|own| Some((&own.name, own.sink.as_ref()?.queued_bytes as f64)));
    let help = "Results that wait on this edge's disk for a receiver.";
    page.gauges("edge_sink_queue_bytes", help, "query", queues)
}
