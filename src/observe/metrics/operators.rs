//! The metrics of each operator. Every node reports what it ran, so sums count nothing twice.

use prometheus::{CounterVec, GaugeVec, Opts, Result};

use super::Page;
use fogline_plan::engine::OperatorTotals;

const LABELS: [&str; 2] = ["operator", "kind"];

pub(super) fn export(page: &Page, operators: &[OperatorTotals]) -> Result<()> {
    let labels = |op: &OperatorTotals| [op.id.to_string(), op.kind.clone()];
    let counter = |name, help, value: fn(&OperatorTotals) -> f64| {
        let family = CounterVec::new(Opts::new(name, help), &LABELS)?;
        for op in operators {
            // The library insists, and the figure may be another node's.
            family
                .get_metric_with_label_values(&labels(op))?
                .inc_by(value(op).max(0.0));
        }
        page.0.register(Box::new(family))
    };
    counter(
        "operator_input_rows_total",
        "Rows that an operator took.",
        |op| op.rows_in as f64,
    )?;
    counter(
        "operator_output_rows_total",
        "Rows that an operator gave.",
        |op| op.rows_out as f64,
    )?;
    counter(
        "operator_output_bytes_total",
        "The size of those rows.",
        |op| op.bytes_out as f64,
    )?;
    counter(
        "operator_cpu_seconds_total",
        "An operator's CPU time.",
        |op| op.cpu_seconds,
    )?;

    let state = GaugeVec::new(
        Opts::new("operator_state_bytes", "An operator's state."),
        &LABELS,
    )?;
    for op in operators {
        state
            .get_metric_with_label_values(&labels(op))?
            .set(op.state_bytes as f64);
    }
    page.0.register(Box::new(state))
}
