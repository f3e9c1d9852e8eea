//! The results that a node's HTTP port serves as metrics.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex, Weak};

use fogline_base::lock::lock;

/// Clones share one page: the port renders it, and sinks add to it.
#[derive(Clone, Default)]
pub struct Gauges(Arc<Mutex<Vec<Weak<dyn Collector>>>>);

/// Values by the metric's name, and then by its labels as they are written.
pub(crate) type Samples = BTreeMap<String, BTreeMap<String, f64>>;

pub(crate) trait Collector: Send + Sync {
    fn collect(&self, samples: &mut Samples);
}

impl Gauges {
    /// Its series are on the page until it is dropped.
    pub(crate) fn register(&self, collector: Weak<dyn Collector>) {
        let mut all = lock(&self.0);
        all.retain(|own| own.strong_count() > 0);
        all.push(collector);
    }

    /// In the text exposition format. Two queries can spell one series, which is then given once.
    pub fn render(&self) -> String {
        let all = lock(&self.0).clone();
        let (mut samples, mut page) = (Samples::new(), String::new());
        (all.iter().filter_map(Weak::upgrade)).for_each(|own| own.collect(&mut samples));
        for (name, series) in samples {
            writeln!(page, "# TYPE {name} gauge").ok();
            for (labels, value) in series {
                match value {
                    f64::INFINITY => writeln!(page, "{name}{labels} +Inf"),
                    f64::NEG_INFINITY => writeln!(page, "{name}{labels} -Inf"),
                    _ => writeln!(page, "{name}{labels} {value:?}"),
                }
                .ok();
            }
        }
        page
    }
}
