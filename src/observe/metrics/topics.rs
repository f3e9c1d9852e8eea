//! The metrics of topics. Only listed topics get a label, so the series are bounded.

use prometheus::Result;
use prometheus::core::{Collector, Desc};
use prometheus::proto::{Bucket, Histogram, LabelPair, Metric, MetricFamily, MetricType};

use super::Page;
use crate::topics::message::Tally;
use crate::topics::status::{BrokerStatus, HubStatus, TopicSummary};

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
    ];
    page.counters(
        "topic_dropped_total",
        "Messages dropped.",
        ["reason"],
        drops,
    )?;
    let stages = status.topics.iter().flat_map(|(topic, tally)| {
        let counts = [
            ("published", tally.published),
            ("processed", tally.processed),
            ("rejected", tally.rejected),
            ("delivered", tally.delivered),
        ];
        counts.map(|(stage, count)| ([topic.as_str(), stage], count))
    });
    page.counters(
        "topic_messages_total",
        "Messages of listed topics.",
        ["topic", "stage"],
        stages,
    )?;
    page.0.register(Box::new(Latencies::new(status)?))
}

pub(super) fn hub(page: &Page, status: &HubStatus) -> Result<()> {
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
    )?;
    page.counter(
        "topic_dropped_results_total",
        "Result rows that no broker could take.",
        status.dropped_results,
    )
}

/// The library's own histogram takes observations one at a time, and ours are already counted.
struct Latencies {
    desc: Desc,
    family: MetricFamily,
}

impl Latencies {
    fn new(status: &BrokerStatus) -> Result<Self> {
        let help = "From a message's arrival at a fog to its delivery here.";
        let desc = Desc::new(
            "topic_latency_seconds".into(),
            help.into(),
            vec!["topic".into()],
            Default::default(),
        )?;
        let mut family = MetricFamily::default();
        family.set_name(desc.fq_name.clone());
        family.set_help(desc.help.clone());
        family.set_field_type(MetricType::HISTOGRAM);
        family.set_metric(
            status
                .topics
                .iter()
                .map(|(topic, tally)| series(topic, tally))
                .collect(),
        );
        Ok(Latencies { desc, family })
    }
}

fn series(topic: &str, Tally { latency, .. }: &Tally) -> Metric {
    let buckets = latency.cumulative().map(|(bound, count)| {
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(count);
        bucket
    });
    let mut histogram = Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(latency.count());
    histogram.set_sample_sum(latency.sum_seconds());
    let mut label = LabelPair::default();
    label.set_name("topic".into());
    label.set_value(topic.into());
    let mut metric = Metric::from_label(vec![label]);
    metric.set_histogram(histogram);
    metric
}

impl Collector for Latencies {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.desc]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        vec![self.family.clone()]
    }
}
