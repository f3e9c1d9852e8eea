//! The metrics of topics. Only listed topics get a label, so the series are bounded.

use prometheus::Result;

use super::Page;
use fogline_topics::status::{BrokerStatus, TopicSummary, TopicsStatus};

pub(super) fn broker(page: &Page, status: &BrokerStatus) -> Result<()> {
    let (counters, clients) = (&status.counters, &status.clients);
    page.gauge(
        "topics",
        "Topics that live on this fog.",
        status.homed as f64,
    )?;
    page.gauge(
        "topic_subscribers",
        "Subscribers attached.",
        clients.subscribers as f64,
    )?;
    page.counter(
        "topic_published_total",
        "Messages published to this fog.",
        counters.published,
    )?;
    page.counter(
        "topic_deliveries_total",
        "Messages queued for subscribers, once for each.",
        clients.deliveries,
    )?;
    page.counter(
        "topic_refusals_total",
        "Packets from other nodes that made no sense.",
        counters.refusals,
    )?;
    let drops = [
        (["slow_subscriber"], clients.dropped_slow),
        (["topic_queue"], counters.dropped_at_home),
        (["transit"], counters.dropped_in_transit),
        (["malformed"], clients.malformed),
        (["forbidden"], clients.forbidden),
    ];
    page.counters(
        "topic_dropped_total",
        "Messages dropped.",
        ["reason"],
        drops,
    )?;
    let stages = status.topics.iter().flat_map(|(topic, totals)| {
        let counts = [
            ("published", totals.published),
            ("processed", totals.processed),
            ("rejected", totals.rejected),
            ("delivered", totals.delivered),
        ];
        counts.map(|(stage, count)| ([topic.as_str(), stage], count))
    });
    page.counters(
        "topic_messages_total",
        "Messages of listed topics.",
        ["topic", "stage"],
        stages,
    )?;
    let help = "From a message's arrival at a fog to its delivery here.";
    let latencies = status
        .topics
        .iter()
        .map(|(topic, totals)| (topic, &totals.latency));
    page.histograms("topic_latency_seconds", help, "topic", latencies)
}

pub(super) fn controller(page: &Page, status: &TopicsStatus) -> Result<()> {
    let each = |name, help, value: fn(&TopicSummary) -> Option<f64>| {
        page.gauges(
            name,
            help,
            "topic",
            status
                .topics
                .iter()
                .filter_map(|topic| Some((&topic.name, value(topic)?))),
        )
    };
    each(
        "topic_p90_seconds",
        "Measured p90, at the fog where it is worst.",
        |topic| topic.p90_seconds,
    )?;
    each("topic_target_seconds", "The target for the p90.", |topic| {
        Some(topic.target_seconds)
    })?;
    each("topic_messages_per_second", "Measured rate.", |topic| {
        Some(topic.rate)
    })?;
    let in_use = status
        .brokers
        .iter()
        .filter(|broker| broker.topics > 0)
        .count();
    page.gauge("topic_brokers", "Brokers that have a topic.", in_use as f64)?;
    page.counter("topic_moves_total", "Topics moved.", status.moves)?;
    page.counter(
        "topic_restarts_total",
        "Topics started afresh after losing their broker.",
        status.restarts,
    )?;
    page.counter(
        "topic_relayed_bytes_total",
        "Bytes relayed between brokers.",
        status.relayed_bytes,
    )
}
