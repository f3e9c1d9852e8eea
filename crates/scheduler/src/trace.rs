//! A trace: what the scheduler knew in each round, as one JSON value to a line.
//!
//! Profiles describe every operator wherever it ran, so any policy can be tried on a trace,
//! whichever policy it was recorded under.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Planner, Profile, Settings};
use fogline_plan::graph::{Replicable, ReplicableOp};

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TraceEntry {
    Version(u32),
    /// The replicable part. Every fog starts again from the empty cut.
    Graph(Vec<ReplicableOp>),
    Settings(Settings),
    Round {
        seconds: f64,
        fogs: BTreeMap<String, Profile>,
    },
}

/// Writes a trace, repeating the graph and the settings only when they change.
#[derive(Default)]
pub struct Recorder {
    graph: Option<Vec<ReplicableOp>>,
    settings: Option<Settings>,
}

impl Recorder {
    /// The lines to append for the round that `planner` has just run.
    pub fn record(&mut self, now: Duration, planner: &Planner) -> String {
        let mut records = Vec::new();
        if self.graph.is_none() {
            records.push(TraceEntry::Version(VERSION));
        }
        let (ops, settings) = (planner.replicable().ops(), *planner.settings());
        if self.graph.as_deref() != Some(ops) {
            self.graph = Some(ops.to_vec());
            records.push(TraceEntry::Graph(ops.to_vec()));
        }
        if self.settings.replace(settings) != Some(settings) {
            records.push(TraceEntry::Settings(settings));
        }
        records.push(TraceEntry::Round {
            seconds: now.as_millis() as f64 / 1e3,
            fogs: (planner.profiles())
                .map(|(fog, profile)| (fog.to_owned(), profile.clone()))
                .collect(),
        });
        let line = |record| serde_json::to_string(record).expect("every map has text keys") + "\n";
        records.iter().map(line).collect()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct TraceError {
    line: usize,
    problem: String,
}

/// Reads and checks a trace. A last line that was cut short, as by a crash, is left out.
pub fn read(text: &str) -> Result<Vec<TraceEntry>, TraceError> {
    let mut records = Vec::new();
    let (mut replicable, mut has_settings) = (None, false);
    for (text, line) in text.split_inclusive('\n').zip(1..) {
        let checked = match serde_json::from_str(text) {
            Ok(TraceEntry::Version(VERSION)) => continue,
            Ok(TraceEntry::Version(other)) => Err(format!(
                "this trace has version {other}, and only version {VERSION} can be read"
            )),
            _ if line == 1 => Err("this is not a trace from `fogline cloud --record`".into()),
            Ok(record) => check(&record, &mut replicable, &mut has_settings).map(|()| record),
            Err(_) if !text.ends_with('\n') => break,
            Err(error) => Err(error.to_string()),
        };
        records.push(checked.map_err(|problem| TraceError { line, problem })?);
    }
    Ok(records)
}

fn check(
    record: &TraceEntry,
    replicable: &mut Option<Replicable>,
    has_settings: &mut bool,
) -> Result<(), String> {
    match record {
        TraceEntry::Version(_) => Ok(()),
        TraceEntry::Settings(settings) => {
            *has_settings = true;
            settings.check()
        }
        TraceEntry::Graph(ops) => {
            let is_ordered =
                |(id, op): (usize, &ReplicableOp)| op.inputs.iter().all(|&input| input < id);
            if !ops.iter().enumerate().all(is_ordered) {
                return Err("an operator comes before its input".into());
            }
            *replicable = Some(Replicable::new(ops.clone()));
            Ok(())
        }
        TraceEntry::Round { .. } if !*has_settings => {
            Err("a round comes before the settings".into())
        }
        TraceEntry::Round { fogs, .. } => {
            let replicable = replicable
                .as_ref()
                .ok_or("a round comes before the graph")?;
            match fogs.iter().find(|(_, profile)| !profile.suits(replicable)) {
                Some((fog, _)) => Err(format!("the figures for `{fog}` do not suit the graph")),
                None => Ok(()),
            }
        }
    }
}
