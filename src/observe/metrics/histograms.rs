//! Histograms. The library's own takes observations one at a time, and ours are already counted.

use prometheus::Result;
use prometheus::core::{Collector, Desc};
use prometheus::proto::{self, Bucket, LabelPair, Metric, MetricFamily, MetricType};

use super::Page;
use fogline_base::histogram::Histogram;

struct Counted {
    desc: Desc,
    family: MetricFamily,
}

impl Page {
    pub(super) fn histograms<'a>(
        &self,
        name: &str,
        help: &str,
        label: &str,
        series: impl Iterator<Item = (&'a String, &'a Histogram)>,
    ) -> Result<()> {
        let desc = Desc::new(
            name.into(),
            help.into(),
            vec![label.into()],
            Default::default(),
        )?;
        let mut family = MetricFamily::default();
        family.set_name(name.into());
        family.set_help(help.into());
        family.set_field_type(MetricType::HISTOGRAM);
        family.set_metric(
            series
                .map(|(value, counts)| metric(label, value, counts))
                .collect(),
        );
        self.0.register(Box::new(Counted { desc, family }))
    }
}

fn metric(label: &str, value: &str, counts: &Histogram) -> Metric {
    let buckets = counts.cumulative().map(|(bound, count)| {
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(count);
        bucket
    });
    let mut histogram = proto::Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(counts.count());
    histogram.set_sample_sum(counts.sum_seconds());
    let mut pair = LabelPair::default();
    pair.set_name(label.into());
    pair.set_value(value.into());
    let mut metric = Metric::from_label(vec![pair]);
    metric.set_histogram(histogram);
    metric
}

impl Collector for Counted {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.desc]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        vec![self.family.clone()]
    }
}
