//! The CSV file of measured runs.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use super::{Load, Outcome, Planned, Trial};

pub const HEADER: &str =
    "run,study,subscribers,publishers,background,seconds,stolen,k,work_ms,rate,samples,p90_ms";

#[derive(Clone, Debug, PartialEq)]
pub struct Measured {
    pub run: Planned,
    pub length: Duration,
    /// The share of the broker's core that the hypervisor kept from it.
    pub stolen: f64,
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
                "{id},{study},{subscribers},{publishers},{background},{seconds},{:.3},{k},",
                self.stolen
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
        stolen,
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
        stolen: number(stolen)?,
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
    use crate::profile::{Scale, plan};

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
                stolen: 0.125,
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
