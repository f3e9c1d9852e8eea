//! A job on real data with DuckDB's answers, and the nine processes that run it.

use std::fs;
use std::path::{Path, PathBuf};

use super::cluster::Cluster;
use super::{answers, shared};

pub const FOGS: [&str; 4] = ["fog-1", "fog-2", "fog-3", "fog-4"];
pub const EDGES: [&str; 4] = ["edge-1", "edge-2", "edge-3", "edge-4"];

pub struct Case {
    shared: PathBuf,
    name: String,
    pub job: PathBuf,
    /// `TABLE=FILE`: the stream first, then any lookup tables.
    pub inputs: Vec<String>,
}

impl Case {
    /// `None` if the test must be skipped.
    pub fn named(name: &str) -> Option<Case> {
        let shared = shared::dir()?;
        let job = shared.join(format!("cases/{name}.sql"));
        let text = fs::read_to_string(&job).unwrap();
        let bindings = text
            .lines()
            .next()
            .unwrap()
            .split_whitespace()
            .filter_map(|word| word.split_once('='));
        let inputs = bindings
            .map(|(table, file)| format!("{table}={}", shared.join("data").join(file).display()))
            .collect();
        Some(Case {
            shared,
            name: name.to_owned(),
            job,
            inputs,
        })
    }

    /// Starts a cloud, four fogs and four edges. Each edge takes a quarter, and knows two fogs.
    pub fn start(
        &self,
        cluster: &mut Cluster,
        cloud_flags: &str,
        fog_flags: &str,
        edge_flags: &str,
    ) {
        let lookups: String = self.inputs[1..]
            .iter()
            .map(|input| format!(" --input {input}"))
            .collect();
        // Edges first, since nodes must start in any order.
        for (index, edge) in EDGES.iter().enumerate() {
            let fogs = [FOGS[index], FOGS[(index + 1) % FOGS.len()]];
            cluster.edge(
                edge,
                &fogs,
                &self.inputs[..1],
                &format!("--shard {}/4 {edge_flags}", index + 1),
            );
        }
        FOGS.iter().for_each(|fog| cluster.fog(fog, fog_flags));
        cluster.cloud(
            &self.job,
            &format!("--expect-edges 4 {cloud_flags}{lookups}"),
        );
    }

    /// DuckDB's answer.
    pub fn expected(&self, query: &str) -> PathBuf {
        self.shared
            .join(format!("cases/expected/{}.{query}.csv.gz", self.name))
    }

    /// Compares every result file in `out` with DuckDB's.
    pub fn assert_answer(&self, out: &Path) {
        let mut compared = 0;
        for expected in fs::read_dir(self.shared.join("cases/expected"))
            .unwrap()
            .map(Result::unwrap)
        {
            let file = expected.file_name().into_string().unwrap();
            if let Some(target) = file
                .strip_prefix(&format!("{}.", self.name))
                .and_then(|rest| rest.strip_suffix(".gz"))
            {
                answers::assert_same(&out.join(target), &expected.path());
                compared += 1;
            }
        }
        assert!(compared > 0, "{} has no expected answers", self.name);
    }
}
