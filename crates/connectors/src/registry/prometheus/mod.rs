//! `connector = 'prometheus'`: each series' latest value, as gauges on the node's own HTTP port.

mod names;
mod series;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use fogline_base::lock::lock;
use fogline_base::units::parse_duration;
use fogline_operators::Type;
use fogline_plan::graph::{TargetOptions, TargetRules};
use tracing::warn;

use self::names::Names;
use self::series::{Limits, Series, Update};
use crate::connector::{Connector, SinkKind};
use crate::format::values::Cells;
use crate::gauges::{Collector, Samples};
use crate::{InputError, Outgoing, Sink};

const MAX_SERIES: &str = "max_series";
const EXPIRE_AFTER: &str = "expire_after";
const DEFAULT_MAX_SERIES: usize = 10_000;

pub const CONNECTOR: Connector = Connector {
    sources: &[],
    sinks: &[SinkKind {
        rules: TargetRules {
            connector: "prometheus",
            options: &[MAX_SERIES, EXPIRE_AFTER],
            formats: &[],
            is_table: false,
            is_in_memory: true,
            check: |options, schema| limits(options).and(Names::new("", schema)).map(drop),
        },
        check: |_, _| Ok(None),
        open: |query, access| {
            let Some(gauges) = &access.gauges else {
                warn!(
                    "`run` serves no metrics, so the rows of `{}` are written like a file's",
                    query.name
                );
                return Ok(None);
            };
            let names = Names::new(&query.name, &query.schema).map_err(InputError::Usage)?;
            let mut limits = limits(&query.options).map_err(InputError::Usage)?;
            // A row of a live table stands until it is deleted.
            limits.expiry = limits
                .expiry
                .or(query.is_live_table.then_some(Duration::MAX));
            let exported = Arc::new(Exported {
                query: query.name.clone(),
                is_live_table: query.is_live_table,
                series: Mutex::new(Series::new(limits, names.gauges.len())),
                names,
            });
            gauges.register(Arc::<Exported>::downgrade(&exported));
            Ok(Some(Box::new(GaugeSink(exported))))
        },
    }],
    secrets: None,
};

fn limits(options: &TargetOptions) -> Result<Limits, String> {
    let most = options
        .get(MAX_SERIES)
        .map_or(Ok(DEFAULT_MAX_SERIES), |text| text.parse());
    let most = most.ok().filter(|&most| most > 0);
    let expiry = options.get(EXPIRE_AFTER).map(|text| parse_duration(text));
    let expiry = expiry
        .transpose()
        .map_err(|error| format!("`{EXPIRE_AFTER}`: {error}"))?;
    if expiry == Some(Duration::ZERO) {
        return Err(format!("`{EXPIRE_AFTER}` must be more than zero"));
    }
    Ok(Limits {
        max_series: most
            .ok_or_else(|| format!("`{MAX_SERIES}` must be a whole number above zero"))?,
        expiry,
    })
}

struct Exported {
    query: String,
    is_live_table: bool,
    names: Names,
    series: Mutex<Series>,
}

impl Exported {
    fn series(&self) -> MutexGuard<'_, Series> {
        lock(&self.series)
    }
}

impl Collector for Exported {
    fn collect(&self, samples: &mut Samples) {
        let mut series = self.series();
        series.expire(Instant::now());
        for (index, (_, name)) in self.names.gauges.iter().enumerate() {
            let values = series
                .values(index)
                .map(|(labels, value)| (labels.to_owned(), value));
            samples.entry(name.clone()).or_default().extend(values);
        }
        let dropped = samples
            .entry("fogline_result_rows_dropped".into())
            .or_default();
        let labels = names::labels([("query", self.query.as_bytes())].into_iter());
        dropped.insert(labels, series.dropped as f64);
    }
}

struct GaugeSink(Arc<Exported>);

#[async_trait(?Send)]
impl Sink for GaugeSink {
    fn name(&self) -> String {
        "/metrics/results".into()
    }

    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        let Exported {
            query,
            is_live_table,
            names,
            ..
        } = &*self.0;
        if rows.own_schema() != names.schema {
            (rows.unsettled())
                .for_each(|_| rows.refused("it is from before a reset, and has other columns"));
            return Ok(());
        }
        let cells = Cells::of_batch(rows.schema(), rows.batch());
        let (mut series, now) = (self.0.series(), Instant::now());
        let time = (names.schema.columns.iter()).position(|column| column.ty == Type::Timestamp);
        let time = time.filter(|_| !is_live_table);
        let had_dropped = series.dropped > 0;
        for row in rows.unsettled() {
            let change = cells.last().filter(|_| rows.is_correction());
            let labels = names.labels.iter();
            let labels =
                labels.filter_map(|(column, name)| Some((name.as_str(), cells[*column].get(row)?)));
            let values = names
                .gauges
                .iter()
                .map(|(column, _)| number(cells[*column].get(row)?));
            let is_deleted = change.is_some_and(|change| change.get(row) == Some(b"delete"));
            let update = Update {
                labels: names::labels(labels),
                window: rows.window(row),
                time: (time
                    .filter(|&time| rows.window(row).is_none() && cells[time].get(row).is_some()))
                .map(|time| rows.batch().integers(time)[row]),
                is_correction: rows.is_correction() && !is_live_table,
                values: values.map(|value| value.filter(|_| !is_deleted)).collect(),
            };
            match is_deleted && *is_live_table {
                true => series.remove(&update.labels),
                false => series.update(now, update),
            }
        }
        if !had_dropped && series.dropped > 0 {
            warn!(%query, "rows of `{query}` are left out of its gauges: they exceed `{MAX_SERIES}`, or their labels are too long");
        }
        rows.taken(rows.unsettled().len());
        Ok(())
    }
}

fn number(text: &[u8]) -> Option<f64> {
    match text {
        b"true" => Some(1.0),
        b"false" => Some(0.0),
        _ => fast_float2::parse(text).ok(),
    }
}
