//! A job's graph, the replicable part, lanes and possible cuts as plain data, for text, Graphviz
//! and JSON.

mod dot;
mod text;

use serde::Serialize;

use super::{Job, Lane, OpId, TableKey, cuts};

const JSON_VERSION: u32 = 1;
/// Their number grows exponentially with the number of branches.
const MOST_CUTS: usize = 256;

#[derive(Serialize)]
pub struct Explanation {
    version: u32,
    /// In hexadecimal, as are other hashes: many JSON readers round 64-bit numbers.
    fingerprint: String,
    queries: Vec<String>,
    operators: Vec<Operator>,
    #[serde(rename = "grep")]
    replicable: Vec<OpId>,
    lanes: Vec<NamedLane>,
    /// `None` if there are too many to list.
    cuts: Option<Vec<Cut>>,
    /// The queries with `at = 'edge'`. All their operators run there.
    #[serde(skip_serializing_if = "Option::is_none")]
    at_edge: Option<Box<Explanation>>,
}

#[derive(Serialize)]
struct Operator {
    id: OpId,
    kind: &'static str,
    label: String,
    inputs: Vec<OpId>,
    columns: Vec<Column>,
}

#[derive(Serialize)]
struct Column {
    name: String,
    #[serde(rename = "type")]
    ty: String,
}

#[derive(Serialize)]
struct NamedLane {
    id: String,
    from: OpId,
    to: OpId,
    tables: Vec<String>,
    queries: Vec<String>,
    pane_microseconds: Option<i64>,
}

#[derive(Serialize)]
struct Cut {
    /// The operators on the fog.
    fog: Vec<OpId>,
    /// The operators whose output crosses the uplink.
    uplink: Vec<OpId>,
}

impl Explanation {
    pub fn of(job: &Job) -> Explanation {
        let replicable = job.replicable();
        let cuts = cuts(replicable, MOST_CUTS).map(|cuts| {
            let cuts = cuts.iter().map(|cut| Cut {
                fog: cut.iter().collect(),
                uplink: replicable.crossing(cut).iter().collect(),
            });
            cuts.collect()
        });
        Explanation {
            version: JSON_VERSION,
            fingerprint: format!("{:016x}", job.fingerprint()),
            queries: job
                .queries()
                .iter()
                .map(|query| query.name.clone())
                .collect(),
            operators: (0..job.nodes().len()).map(|op| operator(job, op)).collect(),
            replicable: (0..replicable.ops().len()).collect(),
            lanes: job
                .lanes()
                .iter()
                .map(|lane| named_lane(job, lane))
                .collect(),
            cuts,
            at_edge: job.edge_part().map(|part| Box::new(Explanation::of(part))),
        }
    }

    /// The operators of the replicable part, and those of the global part.
    fn parts(&self) -> (&[Operator], &[Operator]) {
        self.operators.split_at(self.replicable.len())
    }
}

fn operator(job: &Job, id: OpId) -> Operator {
    let node = job.node(id);
    let columns = node.schema.columns.iter().map(|column| Column {
        name: column.name.clone(),
        ty: column.ty.to_string(),
    });
    Operator {
        id,
        kind: node.step.kind(),
        label: job.describe(id),
        inputs: node.inputs.clone(),
        columns: columns.collect(),
    }
}

fn named_lane(job: &Job, lane: &Lane) -> NamedLane {
    let feeds = |key: &TableKey| lane.tables.contains(key);
    NamedLane {
        id: format!("{:016x}", lane.id),
        from: lane.from,
        to: lane.to,
        tables: job
            .tables()
            .iter()
            .filter(|table| feeds(&table.key))
            .map(|table| table.name.clone())
            .collect(),
        queries: lane
            .queries
            .iter()
            .map(|&query| job.queries()[query].name.clone())
            .collect(),
        pane_microseconds: lane.pane,
    }
}
