//! Reads a topics file, and the model that goes with it.

use std::path::Path;

use crate::cli::{Usage, text_file};
use crate::node::broker::Query;
use fogline_topics::model::{Model, Models};
use fogline_topics::{Config, Processing};

const MAX_BYTES: u64 = 8_000_000;

/// `model` overrides the one that the file names.
pub fn load(path: &Path, model: Option<&Path>) -> Result<(Config, Models), Usage> {
    let refusal = |reason: String| Usage(format!("{}: {reason}", path.display()));
    let config = Config::parse(&text_file::read(path, MAX_BYTES)?)
        .map_err(|error| refusal(error.to_string()))?;
    for topic in &config.topics {
        if let Processing::Sql(sql) = &topic.processing {
            Query::resume(sql, &[])
                .map_err(|error| refusal(format!("topic `{}`: {error:#}", topic.name)))?;
        }
    }
    let named = config
        .model
        .as_ref()
        .map(|model| path.parent().unwrap_or(path).join(model));
    let models = load_models(model.or(named.as_deref()))?;
    Ok((config, models))
}

pub fn load_models(path: Option<&Path>) -> Result<Models, Usage> {
    let read = |path: &Path| {
        Model::parse(&text_file::read(path, MAX_BYTES)?)
            .map_err(|reason| Usage(format!("cannot use {}: {reason}", path.display())))
    };
    Ok(Models::new(path.map(read).transpose()?))
}
