//! `CREATE TABLE` for the target of an `INSERT`.

use std::time::Duration;

use sqlparser::ast::{CreateTable, CreateTableOptions, SqlOption};
use sqlparser::tokenizer::Location;

use super::names::{simple, start};
use super::options::{Known, Options, known};
use super::{Result, SqlError, create_table};
use fogline_base::units::parse_duration;
use fogline_operators::Schema;
use fogline_plan::graph::options::{
    AT, CORRECTIONS, DELETES, FORMAT, PARTITION_BY, REFRESH, SPREADSHEET_SAFE,
};
use fogline_plan::graph::target::{CONNECTOR, FILE};
use fogline_plan::graph::{Query, Target, TargetOptions, TargetRules};

/// Without `connectors`, any connector and any option of one will do.
pub(super) fn declare(
    create: &CreateTable,
    connectors: Option<&[TargetRules]>,
    at: Location,
) -> Result<Query> {
    let name = simple(&create.name)?.value.clone();
    let schema = create_table::schema(create, at)?;
    let options = read_options(&create.table_options, &schema, connectors, at)?;
    let query = Query {
        is_live_table: false,
        refresh: refresh(&options, at)?,
        target: Target::of(&options).map_err(|mistake| SqlError::new(mistake, at))?,
        name,
        schema,
        options,
        zone: Default::default(),
    };
    (query.partition_columns()).map_err(|mistake| SqlError::new(mistake, at))?;
    Ok(query)
}

fn refresh(options: &TargetOptions, at: Location) -> Result<Option<Duration>> {
    let read = |text: &String| {
        parse_duration(text)
            .ok()
            .filter(|length| !length.is_zero())
            .ok_or_else(|| {
                SqlError::new(
                    format!("`{REFRESH} = '{text}'` is not a length of time above zero"),
                    at,
                )
                .help("write it as `'5 seconds'`")
            })
    };
    options.get(REFRESH).map(read).transpose()
}

fn read_options(
    written: &CreateTableOptions,
    schema: &Schema,
    connectors: Option<&[TargetRules]>,
    at: Location,
) -> Result<TargetOptions> {
    let rules = connectors.unwrap_or_default();
    let (names, mut keys): (Vec<_>, Vec<_>) = match connectors {
        Some(all) => {
            let names = all.iter().map(|rules| rules.connector);
            let keys = all.iter().flat_map(|rules| rules.options);
            let keys = keys.map(|key| key.to_string());
            ([FILE].into_iter().chain(names).collect(), keys.collect())
        }
        None => (Vec::new(), written_keys(written)),
    };
    keys.sort();
    keys.dedup();
    let mut all: Vec<Known> = vec![
        (CONNECTOR, &names),
        known(AT),
        known(FORMAT),
        known(SPREADSHEET_SAFE),
        known(CORRECTIONS),
        known(DELETES),
        (REFRESH, &[]),
        (PARTITION_BY, &[]),
    ];
    keys.retain(|key| all.iter().all(|(common, _)| common != key));
    all.extend(keys.iter().map(|key| (key.as_str(), &[][..])));

    let options = Options::read(written, &all, at)?;
    let mut texts = options.texts(&all)?;
    let connector = texts.get_mut(CONNECTOR).map(|name| {
        name.make_ascii_lowercase();
        name.clone()
    });
    let own = (rules.iter()).find(|rules| Some(rules.connector) == connector.as_deref());
    for key in &keys {
        let takes = |rules: &&TargetRules| rules.options.contains(&key.as_str());
        let owners = rules.iter().filter(takes);
        let owners: Vec<_> = owners
            .map(|rules| format!("'{}'", rules.connector))
            .collect();
        if let Some(value) = options.get(key)
            && !owners.is_empty()
            && own.filter(takes).is_none()
        {
            let mistake = format!("`{key}` needs `connector = {}`", owners.join(" or "));
            return Err(SqlError::new(mistake, start(value)));
        }
    }
    let checked = own.map_or(Ok(()), |rules| rules.validate(&texts, schema));
    checked.map_err(|mistake| SqlError::new(mistake, at))?;
    Ok(texts)
}

fn written_keys(written: &CreateTableOptions) -> Vec<String> {
    let CreateTableOptions::With(options) = written else {
        return Vec::new();
    };
    let key = |option: &SqlOption| match option {
        SqlOption::KeyValue { key, .. } => Some(simple(key).ok()?.value.to_ascii_lowercase()),
        _ => None,
    };
    options.iter().filter_map(key).collect()
}
