//! The cloud's metrics.

use prometheus::Result;

use super::{Page, Report};
use fogline_protocol::status::{
    CloudStatus, EdgeState, EdgeSummary, FogSummary, QuerySummary, SinkSummary,
};

impl Report for CloudStatus {
    const ROLE: &'static str = "cloud";

    fn export(&self, page: &Page) -> Result<()> {
        page.leader(true)?;
        placement(self, page)?;
        fogs(&self.fogs, page)?;
        super::quota::of_fogs(page, &self.fogs)?;
        progress(self, page)?;
        watermarks(self, page)?;
        corrections(self, page)?;
        edges(&self.edges, page)?;
        super::operators::export(page, &self.operator_totals)?;
        let counters = &self.counters;
        page.operators(
            self.state_bytes,
            counters.unusable_batches,
            counters.expression_failures,
            counters.refusals,
        )?;
        super::topics::controller(page, &self.topics)?;
        page.link_resets(counters.link_resets)
    }
}

fn placement(status: &CloudStatus, page: &Page) -> Result<()> {
    let bounds = [("min", status.uplink_min), ("max", status.uplink_max)];
    let help = "The bounds on B.";
    page.gauges("uplink_budget_bytes_per_second", help, "bound", bounds)?;

    let moves = [
        (["replicate"], status.moves.replicate),
        (["withdraw"], status.moves.withdraw),
        (["adjust"], status.moves.adjust),
    ];
    page.counters("moves_total", "Changes of a cut.", ["direction"], moves)?;

    let least = status.outlook.least_budget.map_or(0.0, |least| least.0);
    let help = "The least budget that a placement would fit, or 0 while one fits the present one.";
    page.gauge("uplink_least_budget_bytes_per_second", help, least)?;

    let predicted = status
        .outlook
        .fogs
        .iter()
        .map(|fog| (&fog.name, fog.predicted.0));
    let help = "What the scheduler expects a fog to send.";
    page.gauges("uplink_predicted_bytes_per_second", help, "fog", predicted)?;

    let capacity = status.outlook.link_capacity.map_or(0.0, |rate| rate.0);
    let help = "What the shared link was seen to carry, or 0 while it carries the budget.";
    page.gauge("uplink_capacity_bytes_per_second", help, capacity)?;

    let cost = &status.outlook.cost;
    let terms = [("cru", cost.cru), ("nru", cost.nru), ("ru", cost.ru)];
    let help = "Compute, network and total resource usage of the placement.";
    page.gauges("cost", help, "term", terms)
}

fn fogs(fogs: &[FogSummary], page: &Page) -> Result<()> {
    let counter = |name, help, value: fn(&FogSummary) -> u64| {
        let series = fogs.iter().map(|fog| ([&fog.name], value(fog)));
        page.counters(name, help, ["fog"], series)
    };
    let gauge = |name, help, value: fn(&FogSummary) -> f64| {
        let series = fogs.iter().map(|fog| (&fog.name, value(fog)));
        page.gauges(name, help, "fog", series)
    };
    let help = "Bytes received from a fog, framing included.";
    counter("uplink_bytes_total", help, |fog| fog.uplink_bytes)?;
    let help = "Bytes that a fog has received from its edges.";
    counter("fog_input_bytes_total", help, |fog| fog.input_bytes)?;
    let help = "Operators that run on a fog.";
    gauge("fog_operators", help, |fog| fog.cut.len() as f64)?;
    let help = "Bytes that a fog has queued for the cloud, or on their way.";
    gauge("fog_backlog_bytes", help, |fog| fog.backlog_bytes as f64)?;
    let help = "Whether a fog's link is up.";
    gauge("fog_connected", help, |fog| fog.connected.into())
}

fn progress(status: &CloudStatus, page: &Page) -> Result<()> {
    let counter = |name, help, value: fn(&QuerySummary) -> u64| {
        let series = status.queries.iter().map(|q| ([&q.name], value(q)));
        page.counters(name, help, ["query"], series)
    };
    counter("result_rows_total", "Rows of results.", |query| query.rows)?;
    let help = "Rows that reached a window after it had closed. They count, unless set aside.";
    counter("cloud_late_rows_total", help, |query| query.late_rows)?;
    let help = "Late rows that could not be counted, and are listed in _late.csv.";
    counter("set_aside_rows_total", help, |query| query.set_aside_rows)?;
    let help = "Checkpoints that changed a query's earlier results.";
    counter("corrections_total", help, |query| query.corrections)?;

    let stopped = status
        .queries
        .iter()
        .map(|query| (&query.name, f64::from(query.stopped.is_some())));
    let help = "Whether a query has been stopped, as by the state limit.";
    page.gauges("query_stopped", help, "query", stopped)?;

    let latencies = status
        .queries
        .iter()
        .map(|query| (&query.name, &query.latency));
    let help =
        "From an edge's reading of the batch that made a result final until the cloud had it.";
    page.histograms("result_latency_seconds", help, "query", latencies)?;

    sinks(status, page)?;

    let counters = &status.counters;
    let help = "Batches that arrived again after some lane had them.";
    page.counter("replayed_batches_total", help, counters.replayed_batches)?;
    page.counter(
        "checkpoints_total",
        "Checkpoints saved.",
        counters.checkpoints,
    )
}

fn corrections(status: &CloudStatus, page: &Page) -> Result<()> {
    let gauge = |name, help, value: &dyn Fn(&QuerySummary) -> f64| {
        let series = status.queries.iter().map(|q| (&q.name, value(q)));
        page.gauges(name, help, "query", series)
    };
    let help = "The event time through which a query's results have every edge's rows.";
    gauge("complete_through_seconds", help, &|query| {
        query
            .complete_through
            .map_or(f64::NAN, |micros| micros as f64 / 1e6)
    })?;
    // These have no names to be listed by. Until one edge has joined, no query has gone on.
    let unseen = match status.edges.len() {
        0 => 0,
        joined => status.expected_edges.saturating_sub(joined),
    };
    let help = "Edges that a query has gone on without, and expected ones that have not joined.";
    gauge("owed_edges", help, &|query| {
        (query.owed.len() + unseen) as f64
    })?;
    let help = "Whether late rows have come that a query's results do not show yet.";
    gauge("correction_pending", help, &|query| {
        query.awaits_correction.into()
    })?;
    let help = "The size of the journal's segments on disk.";
    page.gauge("journal_bytes", help, status.journal_bytes as f64)
}

fn edges(edges: &[EdgeSummary], page: &Page) -> Result<()> {
    let states = EdgeState::ALL.map(|state| {
        let count = edges.iter().filter(|edge| edge.state == state).count();
        (state.to_string(), count as f64)
    });
    page.gauges("edges", "Edges in each state.", "state", states)?;

    let counter = |name, help, value: fn(&EdgeSummary) -> u64| {
        let series = edges.iter().map(|edge| ([&edge.name], value(edge)));
        page.counters(name, help, ["edge"], series)
    };
    let help = "Rows that an edge accepted behind its watermark, as it last reported.";
    counter("edge_late_rows_total", help, |edge| edge.late_rows)?;
    let help = "Rows that an edge could not read, as it last reported.";
    counter("edge_rejected_rows_total", help, |edge| edge.rejected_rows)
}

fn sinks(status: &CloudStatus, page: &Page) -> Result<()> {
    let help = "Whether any network sink has rows that its receiver does not take.";
    page.gauge("sink_stalled", help, status.stalled_sink.is_some().into())?;
    let gauge = |name, help, value: fn(&SinkSummary) -> u64| {
        let series = status
            .sinks
            .iter()
            .map(|sink| (&sink.query, value(sink) as f64));
        page.gauges(name, help, "query", series)
    };
    gauge(
        "sink_queue_bytes",
        "Results that wait on disk for a receiver.",
        |sink| sink.queued_bytes,
    )?;
    gauge(
        "sink_queue_limit_bytes",
        "The size at which a sink's queue pushes back.",
        |sink| sink.limit_bytes,
    )?;
    let dead = status
        .sinks
        .iter()
        .map(|sink| ([&sink.query], sink.dead_letters));
    page.counters(
        "sink_dead_letters_total",
        "Rows that a receiver will never take.",
        ["query"],
        dead,
    )
}

fn watermarks(status: &CloudStatus, page: &Page) -> Result<()> {
    let without_watermark = if status.done { 0.0 } else { f64::NAN };
    let lags = status.queries.iter().map(|query| {
        let lag = query.watermark_lag_seconds.unwrap_or(without_watermark);
        (&query.name, lag)
    });
    let help = "The cloud's clock minus a query's watermark.";
    page.gauges("watermark_lag_seconds", help, "query", lags)?;

    let gauge = |name, help, value: fn(&QuerySummary) -> f64| {
        let series = status
            .queries
            .iter()
            .map(|query| (&query.name, value(query)));
        page.gauges(name, help, "query", series)
    };
    let help = "How long a query has waited for its watermark to rise; 0 if it waits for none.";
    gauge("watermark_wait_seconds", help, |query| {
        query.watermark_wait_seconds.unwrap_or(0.0)
    })?;
    let help = "The longest step in which a query's watermark moves.";
    gauge("watermark_step_seconds", help, |query| {
        query.watermark_step_seconds
    })
}
