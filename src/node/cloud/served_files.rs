//! Which files in the folder of results are a query's, for the HTTP port to serve.

use std::path::Path;

use fogline_base::spelling;
use fogline_connectors::file_name;
use fogline_plan::graph::options::{AT, Tier};
use fogline_plan::graph::{FileFormat, Query, Target};
use fogline_store::hive;

use super::Driver;
use crate::node::results::{layout, parts};
use crate::observe::QueryFiles;

impl Driver {
    /// The error says why the cloud has none.
    pub(super) fn files_of(&self, name: &str, out: &Path) -> Result<QueryFiles, String> {
        let queries = || self.cloud.loaded_job().job.all_queries();
        let query = queries().find(|query| query.name.eq_ignore_ascii_case(name));
        let query = query.cloned().ok_or_else(|| {
            let hint = spelling::hint(name, queries().map(|query| &query.name));
            format!("no query named `{name}` is running{hint}")
        })?;
        let format = file_format(&query)?;
        if self.hands_off {
            return Err(format!(
                "this cloud hands off to Flink, which writes the results of `{name}`"
            ));
        }
        Ok(QueryFiles {
            root: out.into(),
            partitions: query.is_partitioned().then(|| layout::folder(&query)),
            commits: self.targets.writer.commits.clone(),
            is_own: Box::new(move |path| is_own(&query, format, path)),
        })
    }
}

/// That of the files which the cloud writes for `query`. The error says where its results go instead.
pub fn file_format(query: &Query) -> Result<FileFormat, String> {
    let is_at_edge = AT.read(&query.options) == Some(Tier::Edge);
    let place = match &query.target {
        &Target::File(format) if !is_at_edge => return Ok(format),
        Target::File(_) => "stay on each edge, in its --out folder".into(),
        Target::Connector(connector) => {
            let sender = if is_at_edge { "from each edge" } else { "only" };
            format!("go {sender} to {connector}{}", destination(query))
        }
    };
    Err(format!(
        "the results of `{}` {place}, and the cloud keeps no copy; for one, submit its SELECT \
         again with a plain target",
        query.name
    ))
}

/// Without a user or parameters, which may be secret.
fn destination(query: &Query) -> String {
    let place = ["url", "topic"]
        .iter()
        .find_map(|key| query.options.get(*key));
    let place = place.map(|place| {
        let address = place.split_once("://").map_or(&**place, |(_, rest)| rest);
        let address = address.rsplit('@').next().unwrap_or_default();
        format!(" at {}", address.split('?').next().unwrap_or_default())
    });
    place.unwrap_or_default()
}

fn is_own(query: &Query, format: FileFormat, path: &str) -> bool {
    let mut folders = Vec::from_iter(path.split('/'));
    let file = folders.pop().unwrap_or_default();
    let is_result = match format {
        FileFormat::Parquet => {
            parts::number(&query.name, file).is_some()
                || query.is_partitioned() && file == file_name(&query.name, format)
        }
        _ => file == file_name(&query.name, format),
    };
    let keys = query.partition_columns().unwrap_or_default();
    let Some((top, levels)) = folders.split_first() else {
        return is_result && keys.is_empty();
    };
    let is_of_key = |(level, &key): (&&str, &usize)| {
        level.starts_with(&hive::folder_name(
            &query.schema.columns[key].name,
            Some(b""),
        ))
    };
    *top == query.name
        && (1..=keys.len()).contains(&levels.len())
        && levels.iter().zip(&keys).all(is_of_key)
        && (is_result && levels.len() == keys.len() || file == hive::VALUE_FILE)
}
