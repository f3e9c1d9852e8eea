//! A job together with its lookup tables: all that a node needs to run operators.

use std::sync::Arc;

use bytes::Bytes;

use super::columns;
use super::message::JobText;
use fogline_plan::engine::Lookups;
use fogline_plan::graph::{Job, TableKind};
use fogline_sql as sql;

#[derive(Clone)]
pub struct LoadedJob {
    pub job: Arc<Job>,
    pub lookups: Lookups,
}

impl LoadedJob {
    pub fn to_text(&self) -> JobText {
        JobText {
            sql: self.job.sql().to_owned(),
            lookups: encode_lookups(&self.lookups),
        }
    }

    pub fn from_text(text: &JobText) -> Result<Self, String> {
        let job =
            sql::compile(&text.sql).map_err(|error| format!("its SQL is refused: {error}"))?;
        Ok(LoadedJob {
            lookups: decode_lookups(&job, &text.lookups)?,
            job: Arc::new(job),
        })
    }
}

pub fn encode_lookups(lookups: &Lookups) -> Vec<(String, Bytes)> {
    let encode = |(name, rows): (&String, _)| (name.clone(), columns::encode(rows).into());
    lookups.iter().map(encode).collect()
}

pub fn decode_lookups(job: &Job, encoded: &[(String, Bytes)]) -> Result<Lookups, String> {
    let decode = |(name, bytes): &(String, Bytes)| {
        let mut tables = job.tables().iter();
        let table = tables.find(|table| &table.name == name && table.kind == TableKind::Lookup);
        let table = table.ok_or_else(|| format!("it has no lookup table `{name}`"))?;
        let rows = columns::decode(bytes, &table.schema)
            .map_err(|error| format!("its table `{name}` is damaged: {error}"))?;
        Ok((name.clone(), rows))
    };
    encoded.iter().map(decode).collect()
}
