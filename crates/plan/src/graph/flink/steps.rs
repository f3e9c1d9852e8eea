//! One operator of the global part as a Flink `SELECT`. An error names what stands in the way.

use fogline_operators::aggregate::{AggregateCall, Aggregation};
use fogline_operators::{Schema, Type, Window};

use super::expressions::translate;
use super::{input_of, quoted};
use crate::graph::node::call_name;
use crate::graph::{Job, OpId, Step, lane_layout};

pub fn select(job: &Job, op: OpId) -> Result<String, String> {
    let node = job.node(op);
    let (from, input) = input_of(job, op, 0);
    let output = lane_layout::with_plain_names(&node.schema);
    let list = |values: Vec<String>| {
        let named = values
            .iter()
            .zip(names(&output))
            .map(|(value, name)| match *value == name {
                true => name,
                false => format!("{value} AS {name}"),
            });
        // A query such as `SELECT 1 FROM t` needs rows but none of their columns.
        let named: Vec<_> = named
            .chain(values.is_empty().then(|| "1 AS _row".into()))
            .collect();
        format!("SELECT {}", named.join(",\n       "))
    };
    Ok(match &node.step {
        Step::Sink { .. } => format!("SELECT {} FROM {from}", names(&input).join(", ")),
        Step::Filter(filter) => {
            let condition = translate(&filter.predicate, &names(&input))?;
            format!(
                "{}\nFROM {from} WHERE {condition}",
                list(pick(&input, &filter.keep))
            )
        }
        Step::Project(project) => {
            let values = project
                .columns
                .iter()
                .map(|value| translate(value, &names(&input)));
            format!("{}\nFROM {from}", list(values.collect::<Result<_, _>>()?))
        }
        Step::Union(union) => {
            let branches = union.columns.iter().enumerate().map(|(index, columns)| {
                let (from, input) = input_of(job, op, index);
                format!("{}\nFROM {from}", list(pick(&input, columns)))
            });
            branches.collect::<Vec<_>>().join("\nUNION ALL\n")
        }
        Step::Merge(_) => {
            // Only the partial's calls are numbered by the columns that reach it.
            let partial = job.node(node.inputs[0]);
            let Step::Partial(aggregation) = &partial.step else {
                return Err(format!("`{}`", job.describe(op)));
            };
            let rows = job.schema(partial.inputs[0]);
            let columns = names(&input);
            let (keys, mut states) = columns[1..].split_at(aggregation.keys.len());
            let groups = [&["window_start".into(), "window_end".into()], keys].concat();
            let mut values = groups.clone();
            for call in &aggregation.calls {
                let own;
                (own, states) = states.split_at(call.state_columns().len());
                let refusal = || {
                    format!(
                        "`{}`, whose state Flink cannot merge",
                        call_name(call, rows)
                    )
                };
                values.push(merge(call, own).ok_or_else(refusal)?);
            }
            let windows =
                windows(aggregation, &from).ok_or_else(|| format!("`{}`", job.describe(op)))?;
            format!(
                "{}\nFROM {windows}\nGROUP BY {}",
                list(values),
                groups.join(", ")
            )
        }
        _ => return Err(format!("`{}`", job.describe(op))),
    })
}

fn names(schema: &Schema) -> Vec<String> {
    schema
        .columns
        .iter()
        .map(|column| quoted(&column.name))
        .collect()
}

fn pick(schema: &Schema, columns: &[usize]) -> Vec<String> {
    columns
        .iter()
        .map(|&index| quoted(&schema.columns[index].name))
        .collect()
}

/// `state` names the call's state columns.
fn merge(call: &AggregateCall, state: &[String]) -> Option<String> {
    Some(match (call.name().as_str(), call.ty(), state) {
        ("count", _, [count]) => format!("SUM({count})"),
        ("sum", Type::Double, [sum, error]) => format!("SUM({sum}) + SUM({error})"),
        ("sum", _, [sum, overflowed]) => {
            format!("CASE WHEN NOT MAX({overflowed}) THEN SUM({sum}) END")
        }
        ("min", _, [least]) => format!("MIN({least})"),
        ("max", _, [greatest]) => format!("MAX({greatest})"),
        _ => return None,
    })
}

fn windows(aggregation: &Aggregation, from: &str) -> Option<String> {
    let Window::Fixed { slide, size } = aggregation.window else {
        return None;
    };
    // Flink's hopping windows are whole numbers of slides.
    if !aggregation.clock.is_event_time() || size % slide != 0 {
        return None;
    }
    let table = format!("TABLE {from}, DESCRIPTOR(_time)");
    Some(match slide == size {
        true => format!("TUMBLE({table}, {})", interval(size)?),
        false => format!("HOP({table}, {}, {})", interval(slide)?, interval(size)?),
    })
}

/// Flink counts whole milliseconds, and writes at most three digits of days.
fn interval(micros: i64) -> Option<String> {
    let millis = micros / 1000;
    let (seconds, minutes, hours) = (millis / 1000, millis / 60_000, millis / 3_600_000);
    let time = format!(
        "{:02}:{:02}:{:02}.{:03}",
        hours % 24,
        minutes % 60,
        seconds % 60,
        millis % 1000
    );
    let days = hours / 24;
    (micros % 1000 == 0 && days < 1000)
        .then(|| format!("INTERVAL '{days} {time}' DAY(3) TO SECOND(3)"))
}
