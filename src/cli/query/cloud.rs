//! A running cloud's queries as tables. Each that is read becomes one temporary Parquet file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use fogline_connectors::{InputSpec, Location, ParquetWriter, ResultReader};
use fogline_operators::{Batch, Schema};
use fogline_plan::graph::{ColumnDefault, Corrections, FileFormat, Query, Table};
use fogline_sql::AdHocQuery;
use fogline_store::hive;
use tempfile::TempDir;

use super::compile;
use super::revisions::Revisions;
use crate::cli::Usage;
use crate::cli::api::ApiArgs;
use crate::cli::grid::tell;
use crate::cli::stop::Stop;
use crate::node::cloud::served_files::file_format;
use crate::node::results::revisions;
use crate::observe::ClientError;

/// The inputs last as long as the folder. `declared` are the tables that `text` declares itself.
pub fn prepare(
    api: &ApiArgs,
    text: &str,
    declared: &[String],
    stop: &Stop,
) -> anyhow::Result<(AdHocQuery, Vec<InputSpec>, TempDir)> {
    if let Some(name) = declared.first() {
        bail!(Usage(format!(
            "table `{name}` has no input; add --input {name}=FILE"
        )));
    }
    let client = api.client()?;
    let sql = client.job().map_err(|error| match error {
        ClientError::Unreachable { .. } => {
            anyhow!("{error}\nhelp: to query files instead, add --input TABLE=FILE")
        }
        other => other.into(),
    })?;
    let job = fogline_sql::compile(&sql).context("cannot read the cloud's job; is it newer?")?;
    let tables = job
        .all_queries()
        .map(|own| Table::new(&own.name, own.schema.clone()));
    let tables = Vec::from_iter(tables);
    let ad_hoc = compile(text, &tables).map_err(|Usage(mistake)| {
        let is_named = |input: &&Table| {
            mistake.starts_with(&format!("there is no table or view `{}`", input.name))
        };
        Usage(match job.tables().iter().find(is_named) {
            Some(input) => format!(
                "{mistake}\nnote: `{}` is an input of the job, and the cloud keeps only results",
                input.name
            ),
            None => mistake,
        })
    })?;

    let folder = TempDir::with_prefix("fogline-").context("cannot create a temporary folder")?;
    let mut inputs = Vec::new();
    for (index, (query, table)) in job.all_queries().zip(ad_hoc.job.tables()).enumerate() {
        if ad_hoc.job.source(table.key).is_none() {
            continue;
        }
        let format = file_format(query).map_err(Usage)?;
        let copies = TempDir::new_in(&folder)?;
        let files = client.download(&query.name, copies.path(), &|| stop.is_requested())?;
        let results = Results {
            query,
            format,
            files,
            stop,
        };
        let path = folder.path().join(format!("{index}.parquet"));
        // The cloud's own queries come first, and only they have files.
        results.save(job.row_key(index), &path)?;
        inputs.push(InputSpec {
            table: query.name.clone(),
            location: Location::Path(path),
        });
    }
    ensure!(
        client.job()? == sql,
        "the cloud's job changed meanwhile; ask again"
    );
    Ok((ad_hoc, inputs, folder))
}

struct Results<'a> {
    query: &'a Query,
    format: FileFormat,
    /// The copy of each, by its name on the cloud.
    files: BTreeMap<String, PathBuf>,
    stop: &'a Stop,
}

impl Results<'_> {
    /// Writes the rows that stand. `key` has the columns that tell them apart within a window.
    fn save(&self, key: Option<Vec<usize>>, path: &Path) -> anyhow::Result<()> {
        let (name, own) = (&self.query.name, &self.query.schema);
        let unwritable = || format!("cannot write to {}", path.display());
        let mut writer = ParquetWriter::new(File::create(path).with_context(unwritable)?, own)?;
        let mut write = |rows: &Batch| writer.write(rows).with_context(unwritable);
        if self.query.corrections() == Corrections::Append {
            let (schema, mut log) = (revisions::schema(own), Revisions::new(self.query, key));
            self.read(&schema, &mut |rows| log.note(rows))?;
            if log.may_keep_removed_rows() {
                tell(&format!(
                    "note: `{name}` has no `deletes = 'true'`, so any row that a correction has removed still counts"
                ));
            }
            self.read(&schema, &mut |rows| write(&log.standing(rows)?))?;
        } else {
            self.read(own, &mut write)?;
        }
        writer.finish().map(drop).with_context(unwritable)
    }

    fn read(
        &self,
        schema: &Schema,
        take: &mut dyn FnMut(&Batch) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for (name, copy) in &self.files {
            if name.rsplit('/').next() == Some(hive::VALUE_FILE) || copy.metadata()?.len() == 0 {
                continue;
            }
            let unreadable = || format!("cannot read the cloud's {}", name.escape_debug());
            let partition = self.partition(name).with_context(unreadable)?;
            let file = ResultReader::open(copy, self.format, schema, partition);
            let mut file = file.with_context(unreadable)?;
            while let Some(rows) = file.read().with_context(unreadable)? {
                ensure!(
                    !self.stop.is_requested(),
                    "stopped while reading `{}`",
                    self.query.name
                );
                take(&rows)?;
            }
        }
        Ok(())
    }

    /// The values that the folders of the file `name` stand for.
    fn partition(&self, name: &str) -> anyhow::Result<BTreeMap<usize, ColumnDefault>> {
        let keys = self.query.partition_columns().map_err(Usage)?;
        let (levels, mut values) = (Vec::from_iter(name.split('/')), BTreeMap::new());
        for (depth, key) in (1..levels.len() - 1).zip(keys) {
            let value = if hive::is_cut(levels[depth]) {
                let file = format!("{}/{}", levels[..=depth].join("/"), hive::VALUE_FILE);
                let copy = self.files.get(&file).context("its `_value` has gone")?;
                Some(fs::read_to_string(copy)?)
            } else {
                hive::value(levels[depth])
            };
            values.insert(
                key,
                value.map_or(ColumnDefault::Null, ColumnDefault::Constant),
            );
        }
        Ok(values)
    }
}
