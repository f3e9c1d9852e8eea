//! The metrics of a monthly quota, which a fog and the cloud both export.

use prometheus::Result;

use super::Page;
use fogline_protocol::status::{FogSummary, QuotaStatus};

/// A name, its help and its value.
type Gauge = (&'static str, &'static str, fn(&QuotaStatus) -> f64);

const GAUGES: [Gauge; 5] = [
    (
        "quota_limit_bytes",
        "What a fog's uplink may carry in a month.",
        |quota| quota.limit_bytes as f64,
    ),
    (
        "quota_used_bytes",
        "What it has carried this month, both ways, headers included.",
        |quota| quota.used_bytes as f64,
    ),
    (
        "quota_projected_bytes",
        "What it would carry by the month's end, at the last day's rate.",
        |quota| quota.projected_bytes as f64,
    ),
    (
        "quota_used_up",
        "Whether the fog has stopped sending until the month ends.",
        |quota| quota.is_used_up.into(),
    ),
    (
        "quota_month_end_seconds",
        "When the quota's month ends, since 1970.",
        |quota| quota.month_end as f64 / 1e6,
    ),
];

pub(super) fn own(page: &Page, quota: &QuotaStatus) -> Result<()> {
    (GAUGES.iter()).try_for_each(|(name, help, value)| page.gauge(name, help, value(quota)))
}

/// Alerts read these, since a fog that has used up its quota cannot be scraped.
pub(super) fn of_fogs(page: &Page, fogs: &[FogSummary]) -> Result<()> {
    GAUGES.iter().try_for_each(|(name, help, value)| {
        let series = (fogs.iter()).filter_map(|fog| Some((&fog.name, value(&fog.quota?))));
        page.gauges(&format!("fog_{name}"), help, "fog", series)
    })
}
