//! What `topics profile` measures, and the table that it writes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use super::DEFAULT_K;
use super::model::Load;

pub const HEADER: &str =
    "run,study,subscribers,publishers,background,seconds,k,work_ms,rate,samples,p90_ms";
/// The runs that models learn from.
pub const COLOCATION: &str = "colocation";
/// Earlier runs again with other arrivals, which shows the noise.
pub const REPEAT: &str = "repeat";

/// The paper's processing times in seconds, each with its highest rate.
const PAPER_LOADS: [(f64, f64); 4] = [(0.010, 72.0), (0.020, 31.0), (0.030, 18.0), (0.040, 14.0)];
const PAPER_TARGET: f64 = 1.0;

/// The paper's workload, with times divided and rates multiplied by this.
#[derive(Clone, Copy, Debug)]
pub struct Scale(pub f64);

impl Scale {
    pub fn target(self) -> f64 {
        PAPER_TARGET / self.0
    }

    pub fn draw(self, rng: &mut fastrand::Rng) -> Load {
        let (work, most) = PAPER_LOADS[rng.usize(..PAPER_LOADS.len())];
        self.load(work, 1.0 + rng.f64() * (most - 1.0))
    }

    fn load(self, work: f64, rate: f64) -> Load {
        Load {
            work: work / self.0,
            rate: (rate * self.0 * 10.0).round() / 10.0,
        }
    }
}

/// One broker's topics and surroundings.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    pub topics: Vec<Load>,
    /// Each takes every topic.
    pub subscribers: usize,
    /// They take turns.
    pub publishers: usize,
    /// The share of the broker's core that another program uses.
    pub background: f64,
}

impl Trial {
    pub fn new(topics: Vec<Load>) -> Self {
        Trial {
            topics,
            subscribers: 1,
            publishers: 1,
            background: 0.0,
        }
    }
}

/// What a run measured of one topic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    pub samples: usize,
    /// In seconds, and zero without samples.
    pub p90: f64,
}

impl Outcome {
    pub fn of(mut latencies: Vec<f64>) -> Self {
        latencies.sort_by(f64::total_cmp);
        let rank = (latencies.len() * 9).div_ceil(10).saturating_sub(1);
        Outcome {
            samples: latencies.len(),
            p90: latencies.get(rank).copied().unwrap_or(0.0),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    /// Such as `k3-17`. A repeat's is that of its original, with a `+`.
    pub id: String,
    pub study: String,
    pub trial: Trial,
}

/// The sensitivity study, then `per_k` co-location runs for each k, every tenth of them twice.
/// A larger `per_k` only adds runs, and they take the ks in turn, so any part of it is usable.
pub fn plan(scale: Scale, per_k: usize) -> Vec<Planned> {
    let mut runs = Vec::new();
    let mut add = |id: String, study: &str, trial| {
        runs.push(Planned {
            id,
            study: study.to_owned(),
            trial,
        })
    };
    let one = |work, rate| Trial::new(vec![scale.load(work, rate)]);
    for subscribers in [1, 10, 100, 300] {
        add(
            format!("subscribers-{subscribers}"),
            "subscribers",
            Trial {
                subscribers,
                ..one(0.010, 5.0)
            },
        );
    }
    for publishers in [1, 10, 100] {
        add(
            format!("publishers-{publishers}"),
            "publishers",
            Trial {
                publishers,
                ..one(0.010, 50.0)
            },
        );
    }
    for rate in [10.0, 40.0, 70.0, 90.0, 110.0] {
        add(format!("rate-{rate}"), "rate", one(0.010, rate));
    }
    for millis in [10.0, 20.0, 30.0, 40.0] {
        add(format!("work-{millis}"), "work", one(millis / 1e3, 20.0));
    }
    for background in [0.2, 0.4, 0.6] {
        add(
            format!("background-{background}"),
            "background",
            Trial {
                background,
                ..one(0.010, 50.0)
            },
        );
    }
    for index in 0..per_k {
        for k in 1..=DEFAULT_K {
            let trial = colocated(
                scale,
                k,
                &mut fastrand::Rng::with_seed((index * DEFAULT_K + k) as u64),
            );
            add(format!("k{k}-{index}"), COLOCATION, trial.clone());
            if index % 10 == 0 {
                add(format!("k{k}-{index}+"), REPEAT, trial);
            }
        }
    }
    runs
}

/// Six of the paper's topics nearly always swamp a core, and would teach nothing about where the
/// limit lies. So their rates are scaled to a total load between light and a little too much.
fn colocated(scale: Scale, k: usize, rng: &mut fastrand::Rng) -> Trial {
    let mut topics: Vec<Load> = (0..k).map(|_| scale.draw(rng)).collect();
    let wanted = 0.1 + rng.f64().sqrt();
    let drawn: f64 = topics.iter().map(Load::share).sum();
    topics
        .iter_mut()
        .for_each(|load| load.rate = (load.rate * wanted / drawn).max(scale.0).round());
    Trial::new(topics)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Measured {
    pub run: Planned,
    pub length: Duration,
    pub outcomes: Vec<Outcome>,
}

impl Measured {
    /// A line for each topic.
    pub fn to_csv(&self) -> String {
        let Planned { id, study, trial } = &self.run;
        let Trial {
            topics,
            subscribers,
            publishers,
            background,
        } = trial;
        let (seconds, k, mut text) = (self.length.as_secs_f64(), topics.len(), String::new());
        for (load, outcome) in topics.iter().zip(&self.outcomes) {
            let _ = write!(
                text,
                "{id},{study},{subscribers},{publishers},{background},{seconds},{k},"
            );
            let _ = writeln!(
                text,
                "{:.3},{},{},{:.3}",
                load.work * 1e3,
                load.rate,
                outcome.samples,
                outcome.p90 * 1e3
            );
        }
        text
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: expected {HEADER}")]
pub struct TableError {
    line: usize,
}

/// Leaves out a run that was cut short while it was being written.
pub fn parse_table(text: &str) -> Result<Vec<Measured>, TableError> {
    let whole = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
    let mut lines = whole
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty());
    if lines.next().is_none_or(|(first, _)| first != HEADER) {
        return Err(TableError { line: 1 });
    }
    let (mut runs, mut places) = (Vec::<(usize, Measured)>::new(), BTreeMap::new());
    for (text, line) in lines {
        let (k, row) = parse_row(text).ok_or(TableError { line })?;
        match places
            .get(&row.run.id)
            .and_then(|&place| runs.get_mut::<usize>(place))
        {
            Some((_, run)) => {
                run.run.trial.topics.extend(row.run.trial.topics);
                run.outcomes.extend(row.outcomes);
            }
            None => {
                places.insert(row.run.id.clone(), runs.len());
                runs.push((k, row));
            }
        }
    }
    Ok(runs
        .into_iter()
        .filter(|(k, run)| run.outcomes.len() == *k)
        .map(|(_, run)| run)
        .collect())
}

fn parse_row(line: &str) -> Option<(usize, Measured)> {
    let fields: Vec<&str> = line.split(',').map(str::trim).collect();
    let [
        id,
        study,
        subscribers,
        publishers,
        background,
        seconds,
        k,
        work,
        rate,
        samples,
        p90,
    ] = fields[..]
    else {
        return None;
    };
    let number = |text: &str| {
        text.parse()
            .ok()
            .filter(|number: &f64| (0.0..1e9).contains(number))
    };
    let trial = Trial {
        topics: vec![Load {
            work: number(work)? / 1e3,
            rate: number(rate)?,
        }],
        subscribers: subscribers.parse().ok()?,
        publishers: publishers.parse().ok()?,
        background: number(background)?,
    };
    let measured = Measured {
        run: Planned {
            id: id.into(),
            study: study.into(),
            trial,
        },
        length: Duration::from_secs_f64(number(seconds)?),
        outcomes: vec![Outcome {
            samples: samples.parse().ok()?,
            p90: number(p90)? / 1e3,
        }],
    };
    Some((k.parse().ok()?, measured))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_plan_begins_with_the_shorter_one() {
        assert!(plan(Scale(10.0), 12).starts_with(&plan(Scale(10.0), 5)));
    }

    #[test]
    fn a_table_is_read_back_without_its_torn_run() {
        let measure = |run: Planned| {
            let outcomes = vec![
                Outcome {
                    samples: 7,
                    p90: 0.25
                };
                run.trial.topics.len()
            ];
            Measured {
                run,
                length: Duration::from_secs(2),
                outcomes,
            }
        };
        let runs: Vec<Measured> = plan(Scale(10.0), 2).into_iter().map(measure).collect();
        let text = format!(
            "{HEADER}\n{}",
            runs.iter().map(Measured::to_csv).collect::<String>()
        );
        assert_eq!(parse_table(&text).unwrap(), runs);
        assert_eq!(
            parse_table(&text[..text.len() - 3]).unwrap(),
            runs[..runs.len() - 1]
        );
        assert!(
            parse_table(&text.replace("250.000", "NaN"))
                .unwrap_err()
                .to_string()
                .starts_with("line 2")
        );
    }
}
