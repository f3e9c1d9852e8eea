//! `fogline status`: what a running cloud sees.

use std::io::Write;

use chrono::DateTime;

use super::api::ApiArgs;
use super::table::Table;
use fogline_base::units::{ByteRate, ByteSize};
use fogline_protocol::status::{CloudStatus, DecisionSummary, EdgeState, FogSummary};

const DECISIONS_SHOWN: usize = 5;
const NAMES_SHOWN: usize = 3;
const NOTHING: &str = "-";

/// Show the fogs, edges, queries and latest moves of a running cloud
#[derive(clap::Args)]
pub struct Args {
    /// Print everything as JSON. This also works on a fog or an edge
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.api.client()?;
    let text = if args.json {
        format!("{:#}", client.status_json()?)
    } else {
        describe(&client.status()?)
    };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

fn describe(status: &CloudStatus) -> String {
    let sections = [
        vec![uplink(status), storage(status)],
        warnings(status),
        fogs(status),
        quotas(status),
        edges(status),
        queries(status),
        latest_decisions(status, DECISIONS_SHOWN),
    ];
    let filled = sections.iter().filter(|lines| !lines.is_empty());
    let paragraphs: Vec<_> = filled.map(|lines| lines.join("\n")).collect();
    paragraphs.join("\n\n")
}

fn uplink(status: &CloudStatus) -> String {
    format!(
        "policy {}{}, B {} (min {}, max {}), {} moves{}",
        status.policy,
        if status.hard_cap {
            " with a hard cap"
        } else {
            ""
        },
        status.outlook.measured,
        ByteRate(status.uplink_min),
        ByteRate(status.uplink_max),
        status.moves.total(),
        if status.done { ", done" } else { "" },
    )
}

fn storage(status: &CloudStatus) -> String {
    let (state, journal) = (ByteSize(status.state_bytes), ByteSize(status.journal_bytes));
    format!("state {state}, journal {journal}")
}

/// What someone who wonders why nothing is happening needs to see first.
fn warnings(status: &CloudStatus) -> Vec<String> {
    let mut lines = Vec::new();
    let (joined, expected) = (status.edges.len(), status.expected_edges);
    if joined < expected {
        lines.push(format!(
            "{joined} of {expected} expected edges have joined; windows wait up to --max-wait for the others."
        ));
    }
    lines.extend(status.fogs.iter().filter_map(quota_warning));
    if let Some(error) = &status.full_disk {
        lines.push(format!(
            "The cloud's disk is full, so rows wait on the edges: {error}."
        ));
    }
    for edge in &status.edges {
        let name = &edge.name;
        if edge.is_disk_full {
            lines.push(format!(
                "The disk of {name} is full, so its input is held back."
            ));
        }
        match (edge.state, &edge.cut_off_by) {
            (_, Some(fog)) if fog != name => lines.push(format!(
                "{name} is cut off, because {fog} is down; its rows count when that is back."
            )),
            (EdgeState::Disconnected, _) => lines.push(format!(
                "{name} is disconnected; windows wait for it until --max-wait has passed, or `fogline forget {name}`."
            )),
            (EdgeState::Overdue, _) => lines.push(format!(
                "{name} is overdue, so windows close without its rows; if it is not coming back, `fogline forget {name}`."
            )),
            (EdgeState::Connected | EdgeState::Forgotten | EdgeState::Finished, _) => {}
        }
    }
    for query in &status.queries {
        let (name, count) = (&query.name, query.set_aside_rows);
        if count > 0 {
            lines.push(format!(
                "{count} late rows could not be counted in {name}; they are in _late.csv."
            ));
        }
    }
    for sink in &status.sinks {
        let (query, target) = (&sink.query, &sink.target);
        let (queued, limit) = (ByteSize(sink.queued_bytes), ByteSize(sink.limit_bytes));
        if let Some(why) = &sink.stalled {
            lines.push(format!(
                "{target} takes no rows of {query} ({why}); {queued} wait in its queue."
            ));
        }
        if sink.queued_bytes >= sink.limit_bytes {
            lines.push(format!(
                "The queue of {query} is full, which holds back every query; bring {target} back, or `fogline cancel {query}`."
            ));
        } else if sink.is_filling() {
            lines.push(format!(
                "The queue of {query} holds {queued}; at {limit} it holds back every query."
            ));
        }
        if sink.dead_letters > 0 {
            let count = sink.dead_letters;
            lines.push(format!(
                "{count} rows of {query} could not go to {target}; they are in _{query}.dead.csv."
            ));
        }
    }
    if let Some(capacity) = status.outlook.link_capacity {
        lines.push(format!(
            "The uplink carries only about {capacity}, less than the budget."
        ));
    }
    if let Some(least) = status.outlook.least_budget {
        lines.push(format!(
            "No placement fits the budget; the least that would do is {least}."
        ));
    }
    lines
}

fn quota_warning(fog: &FogSummary) -> Option<String> {
    let (name, quota) = (&fog.name, fog.quota?);
    let (limit, projected) = (ByteSize(quota.limit_bytes), ByteSize(quota.projected_bytes));
    let end = event_time(Some(quota.month_end));
    if quota.is_used_up {
        return Some(format!(
            "{name} has used up its quota of {limit}; rows wait on its edges until {end} UTC, or until it has a larger --uplink-quota."
        ));
    }
    quota.is_heading_over().then(|| {
        format!("{name} is heading for {projected} by {end} UTC, over its quota of {limit}.")
    })
}

fn quotas(status: &CloudStatus) -> Vec<String> {
    let mut table = Table::new(["FOG", "QUOTA", "USED", "PROJECTED", "MONTH ENDS (UTC)"]);
    for (name, quota) in status
        .fogs
        .iter()
        .filter_map(|fog| Some((&fog.name, fog.quota?)))
    {
        table.push([
            name.clone(),
            ByteSize(quota.limit_bytes).to_string(),
            ByteSize(quota.used_bytes).to_string(),
            ByteSize(quota.projected_bytes).to_string(),
            event_time(Some(quota.month_end)),
        ]);
    }
    table.lines()
}

fn fogs(status: &CloudStatus) -> Vec<String> {
    let mut table = Table::new([
        "FOG",
        "LINK",
        "PIN",
        "INPUT",
        "UPLINK",
        "PREDICTED",
        "BACKLOG",
        "CUT",
    ]);
    for fog in &status.fogs {
        let outlook = status.outlook.fog(&fog.name).cloned().unwrap_or_default();
        table.push([
            fog.name.clone(),
            if fog.connected { "up" } else { "down" }.to_owned(),
            fog.pin.to_string(),
            outlook.input.to_string(),
            outlook.measured.to_string(),
            outlook.predicted.to_string(),
            ByteSize(fog.backlog_bytes).to_string(),
            cut(status, &fog.cut),
        ]);
    }
    table.lines()
}

fn edges(status: &CloudStatus) -> Vec<String> {
    let mut table = Table::new(["EDGE", "STATE", "FOG", "WATERMARK", "LATE", "REJECTED"]);
    for edge in &status.edges {
        table.push([
            edge.name.clone(),
            edge.state.to_string(),
            edge.fog.as_deref().unwrap_or(NOTHING).to_owned(),
            event_time(edge.watermark),
            edge.late_rows.to_string(),
            edge.rejected_rows.to_string(),
        ]);
    }
    table.lines()
}

fn queries(status: &CloudStatus) -> Vec<String> {
    let mut table = Table::new([
        "QUERY",
        "ROWS",
        "LATE",
        "SET ASIDE",
        "CORRECTIONS",
        "WATERMARK",
        "HELD BY",
        "COMPLETE THROUGH",
        "OWED",
    ]);
    for query in &status.queries {
        let place = if query.at_edge { " (at edge)" } else { "" };
        let due = if query.awaits_correction {
            " (one due)"
        } else {
            ""
        };
        table.push([
            format!("{}{place}", query.name),
            query.rows.to_string(),
            query.late_rows.to_string(),
            query.set_aside_rows.to_string(),
            format!("{}{due}", query.corrections),
            event_time(query.watermark),
            query.held_by.as_deref().unwrap_or(NOTHING).to_owned(),
            event_time(query.complete_through),
            some_names(&query.owed),
        ]);
    }
    let stopped = status.queries.iter().filter_map(|query| {
        Some(format!(
            "{} is stopped: {}",
            query.name,
            query.stopped.as_ref()?
        ))
    });
    table.lines().into_iter().chain(stopped).collect()
}

fn some_names(names: &[String]) -> String {
    match names.split_at(names.len().min(NAMES_SHOWN)) {
        ([], _) => NOTHING.to_owned(),
        (all, []) => all.join(", "),
        (first, rest) => format!("{} and {} more", first.join(", "), rest.len()),
    }
}

pub(super) fn latest_decisions(status: &CloudStatus, count: usize) -> Vec<String> {
    let older = status.decisions.len().saturating_sub(count);
    status.decisions[older..].iter().map(decision).collect()
}

pub(super) fn decision(decision: &DecisionSummary) -> String {
    let DecisionSummary {
        at_seconds,
        direction,
        fog,
        reason,
        ..
    } = decision;
    format!("{at_seconds:6.1}s {direction} {fog}: {reason}")
}

/// The kinds of the operators that a fog runs; `explain` has their details.
pub(super) fn cut(status: &CloudStatus, operators: &[usize]) -> String {
    let labels = operators.iter().filter_map(|op| status.operators.get(*op));
    let kinds: Vec<_> = labels.filter_map(|label| label.split(' ').next()).collect();
    if kinds.is_empty() {
        return "none".to_owned();
    }
    kinds.join(", ")
}

pub(super) fn event_time(micros: Option<i64>) -> String {
    let time = micros.and_then(|micros| DateTime::from_timestamp(micros.div_euclid(1_000_000), 0));
    time.map_or_else(|| NOTHING.to_owned(), |time| time.naive_utc().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_of_edges_is_cut_short() {
        let names = ["a", "b", "c", "d", "e"].map(String::from);
        assert_eq!(some_names(&[]), "-");
        assert_eq!(some_names(&names[..3]), "a, b, c");
        assert_eq!(some_names(&names), "a, b, c and 2 more");
    }
}
