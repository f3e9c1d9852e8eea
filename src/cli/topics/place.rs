//! `fogline topics place`: plans a placement, with nothing running.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;

use super::seconds;
use crate::cli::Usage;
use crate::cli::table::Table;
use crate::node::broker::hardware;
use crate::observe::API_VERSION;
use fogline_topics::place::{Delay, Demand, Heuristic, Placement, Problem, Search, Site};
use fogline_topics::{BrokerSpec, Config};

/// About a minute's search.
const MAX_EXHAUSTIVE_SETS: f64 = 1e9;

/// Pack a file's topics onto as few brokers as will meet every target
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "TOPICS.toml")]
    file: PathBuf,
    #[arg(long, value_name = "best-fit|ffd|lfs|hybrid-N", default_value_t)]
    heuristic: Heuristic,
    /// In LFS and the hybrid, skip supersets of infeasible sets: faster, and exact only for a monotone model
    #[arg(long)]
    prune: bool,
    /// From `fogline topics train` [default: the file's, else the shipped one if it fits this machine]
    #[arg(long, value_name = "FILE.json")]
    model: Option<PathBuf>,
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Placed<'a> {
    name: &'a str,
    broker: &'a str,
    predicted_seconds: f64,
    target_seconds: f64,
}

#[derive(Serialize)]
struct Unmet<'a> {
    name: &'a str,
    reason: String,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (mut config, models) = super::load(&args.file, args.model.as_deref())?;
    if config.topics.is_empty() {
        return Err(Usage(format!("{} lists no [[topic]]", args.file.display())).into());
    }
    let model = models.on(&hardware());
    if config.brokers.is_empty() {
        let standard = |number| BrokerSpec {
            name: format!("broker-{number}"),
            cores: 1.0,
            delay: Duration::ZERO,
        };
        config.brokers = (1..=config.topics.len()).map(standard).collect();
    }
    let search = choose_search(&args, &config)?;
    let demands = (config.topics.iter())
        .map(|topic| Demand::planned(topic.load(), topic.target.as_secs_f64()));
    let sites = config.brokers.iter().map(|broker| Site {
        cores: broker.cores,
        delay: Delay::Uniform(broker.delay.as_secs_f64()),
        ..Site::standard(model)
    });
    let problem = Problem {
        topics: demands.collect(),
        sites: sites.collect(),
        k: config.k,
    };
    let start = Instant::now();
    let placement = problem.place(args.heuristic, search);
    let took = start.elapsed().as_secs_f64();

    let (placed, unmet) = describe(&config, &problem, &placement);
    let lower_bound = problem.lower_bound(&placement.sets.concat());
    if args.json {
        let body = json!({
            "version": API_VERSION, "heuristic": args.heuristic.to_string(), "model": model.describe(),
            "brokers": placement.brokers(), "lower_bound": lower_bound,
            "placement_seconds": took, "topics": placed, "unmet": unmet,
        });
        return super::print([format!("{body:#}")]);
    }
    let mut table = Table::new(["broker", "topic", "predicted p90", "target"]);
    for topic in &placed {
        table.push([
            topic.broker.into(),
            topic.name.into(),
            seconds(topic.predicted_seconds),
            seconds(topic.target_seconds),
        ]);
    }
    let summary = format!(
        "{} placed {} of {} topics on {} brokers in {}, using {}. They need at least {lower_bound}.",
        args.heuristic,
        placed.len(),
        config.topics.len(),
        placement.brokers(),
        seconds(took),
        model.describe()
    );
    let unmet = unmet
        .iter()
        .map(|Unmet { name, reason }| format!("Cannot meet `{name}`: {reason}."));
    super::print(table.lines().into_iter().chain([summary]).chain(unmet))
}

fn choose_search(args: &Args, config: &Config) -> Result<Search, Usage> {
    let size = match args.heuristic {
        _ if args.prune => return Ok(Search::Pruned),
        Heuristic::Lfs => config.k,
        Heuristic::Hybrid(size) => size.min(config.k),
        Heuristic::BestFit | Heuristic::Ffd => 0,
    };
    let count = config.topics.len();
    let sets: f64 = (0..size.min(count / 2))
        .map(|taken| (count - taken) as f64 / (taken + 1) as f64)
        .product();
    if sets > MAX_EXHAUSTIVE_SETS {
        return Err(Usage(format!(
            "{} would try up to {sets:.1e} sets of these {count} topics; add --prune, or use the default",
            args.heuristic
        )));
    }
    Ok(Search::Exhaustive)
}

fn describe<'a>(
    config: &'a Config,
    problem: &Problem,
    placement: &Placement,
) -> (Vec<Placed<'a>>, Vec<Unmet<'a>>) {
    let (mut placed, mut unmet) = (Vec::new(), Vec::new());
    for ((broker, site), set) in config
        .brokers
        .iter()
        .zip(&problem.sites)
        .zip(&placement.sets)
    {
        for (&topic, predicted_seconds) in set.iter().zip(problem.predict(site, set)) {
            let (name, target_seconds) = (&config.topics[topic].name, problem.topics[topic].target);
            placed.push(Placed {
                name,
                broker: &broker.name,
                predicted_seconds,
                target_seconds,
            });
            if predicted_seconds > target_seconds {
                unmet.push(Unmet {
                    name,
                    reason: format!(
                        "this heuristic ignores the size and delay of {}",
                        broker.name
                    ),
                });
            }
        }
    }
    let mut kinds = Vec::from_iter(&problem.sites);
    kinds.dedup_by(|a, b| a.is_like(b));
    for &topic in &placement.unmet {
        let alone = kinds
            .iter()
            .map(|site| problem.predict(site, &[topic]).sum())
            .fold(f64::INFINITY, f64::min);
        let reason = if kinds.iter().any(|site| problem.is_feasible(site, &[topic])) {
            "no broker that could meet it has room".to_owned()
        } else if alone.is_finite() {
            format!(
                "even alone its p90 is {}, over 90% of its target of {}",
                seconds(alone),
                seconds(problem.topics[topic].target)
            )
        } else {
            "even alone its messages come faster than they can be processed in order".to_owned()
        };
        unmet.push(Unmet {
            name: &config.topics[topic].name,
            reason,
        });
    }
    (placed, unmet)
}
