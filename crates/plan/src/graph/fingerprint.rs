//! The hashes by which nodes check that they read a job in the same way.

use std::collections::BTreeMap;

use fogline_operators::Schema;

use super::node::list;
use super::{ColumnDefault, Node, Preset, Query, Table, TableKey, TableKind, stable_hash};

/// The key of a table with this layout.
pub fn table_key(name: &str, schema: &Schema, event_time: Option<usize>) -> TableKey {
    let time = event_time
        .map(|column| column.to_string())
        .unwrap_or_default();
    let hash = stable_hash(format!("{name} ({}) {time}", columns(schema)).to_lowercase());
    (hash ^ (hash >> 32)) as TableKey
}

pub(super) fn fingerprint(tables: &[Table], queries: &[Query], nodes: &[Node]) -> u64 {
    let tables = list(tables, |table| {
        let delay = table.max_delay.as_micros();
        let idle = table
            .idle_timeout
            .map(|idle| idle.as_micros().to_string())
            .unwrap_or_default();
        let (tlc, lookup) = (
            table.preset == Some(Preset::Tlc),
            table.kind == TableKind::Lookup,
        );
        format!(
            "{} {delay} {idle} {} {tlc} {lookup} {}{}",
            table.key,
            table.timezone.name(),
            options(&table.options),
            defaults(&table.defaults)
        )
    });
    let queries = list(queries, |query| {
        format!(
            "{} ({}) {}",
            query.name,
            columns(&query.schema),
            options(&query.options)
        )
    });
    let nodes = list(nodes, |node| {
        format!(
            "{} of {}",
            node.step.signature(),
            list(&node.inputs, usize::to_string)
        )
    });
    stable_hash(format!("{tables}\n{queries}\n{nodes}"))
}

fn columns(schema: &Schema) -> String {
    list(&schema.columns, |column| {
        format!("{} {}", column.name, column.ty)
    })
}

fn defaults(defaults: &BTreeMap<usize, ColumnDefault>) -> String {
    let entry = |(column, default): (&usize, &ColumnDefault)| match default {
        ColumnDefault::Now => format!("{column}=now;"),
        ColumnDefault::Null => format!("{column}=null;"),
        ColumnDefault::Constant(text) => format!("{column}='{text}';"),
    };
    defaults.iter().map(entry).collect()
}

fn options(options: &BTreeMap<String, String>) -> String {
    options
        .iter()
        .map(|(key, value)| format!("{key}={value};"))
        .collect()
}
