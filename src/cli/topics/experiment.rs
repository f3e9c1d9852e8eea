//! `fogline topics experiment`: the paper's comparison of heuristics, measured on this machine.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::file::load_models;
use super::profile::{Journal, RunArgs, progress_bar};
use super::seconds;
use crate::cli::Usage;
use crate::cli::stop::Stop;
use crate::cli::table::Table;
use crate::node::broker::hardware;
use crate::node::host::thread_cpu;
use fogline_base::units::format_duration;
use fogline_topics::experiment::{Instance, Score, means, methods, plots};
use fogline_topics::profile::Planned;

/// Place random topics with every heuristic, and measure each broker's set in turn. It can resume
#[derive(clap::Args)]
pub struct Args {
    /// Where the runs, the table and the plots go
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The numbers of topics
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "10,20,30,40,50", value_parser = clap::value_parser!(u8).range(1..=80))]
    sizes: Vec<u8>,
    /// Random instances of each size
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    instances: u8,
    /// From `fogline topics train` [default: the shipped one if it fits this machine]
    #[arg(long, value_name = "FILE.json")]
    model: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let models = load_models(args.model.as_deref())?;
    let model = models.on(&hardware());
    tracing::info!("predictions come from {}", model.describe());
    fs::create_dir_all(&args.out)
        .with_context(|| format!("cannot create {}", args.out.display()))?;
    let mut journal = Journal::open(&args.out.join("runs.csv"))?;
    let (lab, stop, bar) = (
        args.run.lab(),
        Stop::on_signals()?,
        progress_bar(args.sizes.len() * usize::from(args.instances))?,
    );
    let mut measure = |run: Planned| {
        if let Some(done) = journal.find(&run)? {
            if done.length.abs_diff(args.run.length) > Duration::from_micros(1) {
                let length = format_duration(done.length);
                let advice = "give that --length, or another --out";
                return Err(Usage(format!("the run {} took {length}; {advice}", run.id)).into());
            }
            return Ok(done.outcomes.clone());
        }
        ensure!(!stop.is_requested(), "stopped");
        bar.set_message(run.id.clone());
        let measured = lab.measure(run, args.run.length)?;
        let outcomes = measured.outcomes.clone();
        journal.add(measured)?;
        Ok(outcomes)
    };
    let mut scores = Vec::new();
    for (number, &size) in
        (1..=args.instances).flat_map(|number| args.sizes.iter().map(move |size| (number, size)))
    {
        match Instance::new(
            model,
            args.run.scale(),
            size.into(),
            number.into(),
            &mut measure,
        )
        .run(thread_cpu)
        {
            Err(_) if stop.is_requested() => return Ok(()),
            scored => scores.extend(scored?),
        }
        bar.inc(1);
    }
    bar.finish_and_clear();

    let lines = table(&scores);
    let files = plots(&scores).map(|(name, plot)| (format!("{name}.svg"), plot.to_string()));
    for (name, text) in files
        .into_iter()
        .chain([("table.txt".to_owned(), lines.join("\n") + "\n")])
    {
        let path = args.out.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    super::print(lines)
}

/// Means over instances, but misses in total.
fn table(scores: &[Score]) -> Vec<String> {
    let mut table = Table::new([
        "method",
        "topics",
        "brokers",
        "lower bound",
        "mean p90",
        "missed",
        "time to place",
    ]);
    for method in methods() {
        let mean = |value| means(scores, &method, value);
        let (bound, p90, time) = (
            mean(|score| score.lower_bound as f64),
            mean(|score| score.mean_p90),
            mean(|score| score.placing.as_secs_f64()),
        );
        for (topics, brokers) in mean(|score| score.brokers as f64) {
            let own = scores
                .iter()
                .filter(|score| score.method == method && score.topics == topics);
            let missed = format!(
                "{} of {}",
                own.clone().map(|score| score.missed).sum::<usize>(),
                own.count() * topics
            );
            table.push([
                method.clone(),
                topics.to_string(),
                format!("{brokers:.1}"),
                format!("{:.1}", bound[&topics]),
                seconds(p90[&topics]),
                missed,
                seconds(time[&topics]),
            ]);
        }
    }
    table.lines()
}
