//! A job together with its lookup tables: all that a node needs to run operators.

use std::sync::Arc;

use super::columns;
use super::message::JobText;
use crate::engine::Lookups;
use crate::graph::Job;
use crate::sql;

#[derive(Clone)]
pub struct LoadedJob {
    pub job: Arc<Job>,
    pub lookups: Lookups,
}

impl LoadedJob {
    pub fn to_text(&self) -> JobText {
        let encode = |(name, rows): (&String, _)| (name.clone(), columns::encode(rows).into());
        JobText {
            sql: self.job.sql().to_owned(),
            lookups: self.lookups.iter().map(encode).collect(),
        }
    }

    pub fn from_text(text: &JobText) -> Result<Self, String> {
        let job =
            sql::compile(&text.sql).map_err(|error| format!("its SQL is refused: {error}"))?;
        let mut lookups = Lookups::new();
        for (name, bytes) in &text.lookups {
            let table = job.tables().iter().find(|table| &table.name == name);
            let table = table.ok_or_else(|| format!("it has no table `{name}`"))?;
            let rows = columns::decode(bytes, &table.schema)
                .map_err(|error| format!("its table `{name}` is damaged: {error}"))?;
            lookups.insert(name.clone(), rows);
        }
        Ok(LoadedJob {
            job: Arc::new(job),
            lookups,
        })
    }
}
