//! `fogline topics status`: where each topic lives, and how it is doing.

use std::collections::BTreeSet;

use serde_json::json;

use super::seconds;
use crate::cli::api::ApiArgs;
use crate::cli::table::Table;
use crate::observe::API_VERSION;
use fogline_topics::status::{MoveSummary, TopicSummary, TopicsStatus};

const SHOWN_DECISIONS: usize = 5;

/// Show a running cloud's brokers and topics
#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    api: ApiArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let status = args.api.client()?.status()?.topics;
    if args.json {
        let mut body = json!(status);
        body["version"] = API_VERSION.into();
        return super::print([format!("{body:#}")]);
    }
    let models: BTreeSet<_> = status
        .brokers
        .iter()
        .map(|broker| format!("Predictions come from {}.", broker.model))
        .collect();
    let mut last = vec![format!(
        "{} moves, {} restarts after a lost broker. Brokers are packed for rates {:.0}% higher than these.",
        status.moves,
        status.restarts,
        status.headroom * 100.0
    )];
    last.extend(
        status
            .decisions
            .iter()
            .skip(status.decisions.len().saturating_sub(SHOWN_DECISIONS))
            .map(MoveSummary::to_string),
    );
    last.extend(models);
    let listed = if status.topics.is_empty() {
        vec!["No topics are listed: see --topics.".to_owned()]
    } else {
        topics(&status)
    };
    let sections = [brokers(&status), listed, last].map(|lines| lines.join("\n"));
    super::print([sections.join("\n\n").trim_start().to_owned()])
}

fn brokers(status: &TopicsStatus) -> Vec<String> {
    let mut table = Table::new([
        "broker",
        "state",
        "topics",
        "load",
        "job",
        "cores",
        "direct to",
    ]);
    for broker in &status.brokers {
        table.push([
            broker.name.escape_debug().to_string(),
            if broker.connected { "up" } else { "away" }.into(),
            broker.topics.to_string(),
            format!("{:.2}", broker.load),
            format!("{:.2}", broker.job_cores),
            broker.cores.to_string(),
            broker.direct.join(", ").escape_debug().to_string(),
        ]);
    }
    table.lines()
}

pub fn topics(status: &TopicsStatus) -> Vec<String> {
    let mut table = Table::new([
        "topic",
        "broker",
        "rate",
        "work",
        "p90",
        "predicted",
        "target",
        "state",
    ]);
    for topic in &status.topics {
        table.push([
            topic.name.clone(),
            topic
                .broker
                .as_deref()
                .unwrap_or("-")
                .escape_debug()
                .to_string(),
            format!("{:.0}/s", topic.rate),
            seconds(topic.work_seconds),
            topic.p90_seconds.map_or("-".into(), seconds),
            if topic.broker.is_some() {
                seconds(topic.predicted_seconds.unwrap_or(f64::INFINITY))
            } else {
                "-".into()
            },
            seconds(topic.target_seconds),
            format!(
                "{}{}",
                state(topic),
                match &topic.pinned_to {
                    None => String::new(),
                    pin if *pin == topic.broker => ", pinned".into(),
                    Some(fog) => format!(", pinned to {}", fog.escape_debug()),
                }
            ),
        ]);
    }
    table.lines()
}

fn state(topic: &TopicSummary) -> &'static str {
    match topic.p90_seconds {
        _ if topic.broker.is_none() => "no broker",
        _ if topic.moving => "moving",
        _ if topic.stopped => "stopped: too much state",
        None => "quiet",
        Some(p90) if p90 > topic.target_seconds => "missed",
        Some(_) => "met",
    }
}
