//! The table that a query's rows need: making it, and finding how one that exists differs.

use fogline_base::spelling;
use fogline_operators::{Column, Schema, Type};
use tokio_postgres::{Client, Error, Row};

pub const WINDOW: &str = "_window";
pub const WRITER: &str = "_writer";
const REVISION: &str = "_revision";
const CHANGE: &str = "_change";
/// Has a row for each writer, which changes in the same transaction as its table.
pub const POSITIONS: &str = "_fogline_positions";

/// PostgreSQL would cut a longer name short, and two could then meet.
const MAX_NAME_BYTES: usize = 63;
/// Several edges may find a table missing at once, and `IF NOT EXISTS` does not settle that race.
const CREATION_LOCK: i64 = i64::from_be_bytes(*b"fogline!");

#[derive(Clone, PartialEq)]
pub struct Table {
    pub name: String,
    /// With those that Fogline adds.
    pub columns: Vec<Column>,
    /// Whether the last two are [`WINDOW`] and [`WRITER`], which are not in a piece's schema.
    pub replaces_rows: bool,
}

/// Names have no case in a job. In lower case they need no quotes in PostgreSQL.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.to_ascii_lowercase().replace('"', "\"\""))
}

pub fn check_name(name: &str) -> Result<(), String> {
    if [WINDOW, WRITER, REVISION, CHANGE, POSITIONS].contains(&name.to_ascii_lowercase().as_str()) {
        return Err(format!(
            "this connector uses the name `{name}` itself; choose another"
        ));
    }
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
        return Err(format!(
            "PostgreSQL cannot have the name `{name}`: it takes up to {MAX_NAME_BYTES} bytes, and no NUL"
        ));
    }
    Ok(())
}

impl Table {
    /// For a query's own columns.
    pub fn of_query(name: &str, schema: &Schema, replaces_rows: bool) -> Self {
        let mut schema = schema.clone();
        if !replaces_rows {
            let marks = [
                (WINDOW, Type::Timestamp),
                (REVISION, Type::BIGINT),
                (CHANGE, Type::Text),
            ];
            (schema.columns).extend(marks.map(|(name, ty)| Column::new(name, ty)));
        }
        Table::of_rows(name, &schema)
    }

    /// For the columns of queued rows, which end with the marks if corrections are appended.
    pub fn of_rows(name: &str, schema: &Schema) -> Self {
        let mut columns = schema.columns.clone();
        let replaces_rows = columns.last().is_none_or(|last| last.name != CHANGE);
        if replaces_rows {
            columns.extend([
                Column::new(WINDOW, Type::Timestamp),
                Column::new(WRITER, Type::BIGINT),
            ]);
        }
        Table {
            name: name.into(),
            columns,
            replaces_rows,
        }
    }

    /// Makes it and the table of positions. It needs no right to create those that exist.
    pub async fn create(&self, client: &mut Client) -> Result<(), Error> {
        let (name, transaction) = (quote(&self.name), client.build_transaction());
        let transaction = transaction
            .isolation_level(tokio_postgres::IsolationLevel::ReadCommitted)
            .start()
            .await?;
        let declared =
            |column: &Column| format!("{} {}", quote(&column.name), type_name(column.ty));
        let columns = Vec::from_iter(self.columns.iter().map(declared)).join(", ");
        let mut own = format!("CREATE TABLE {name} ({columns});");
        if self.replaces_rows {
            own +=
                &format!("CREATE INDEX ON {name} ({WRITER}, {WINDOW}) WHERE {WINDOW} IS NOT NULL");
        }
        let positions = format!(
            "CREATE TABLE {POSITIONS} (writer bigint, table_name text, term bigint NOT NULL, \
             position bigint NOT NULL, updated timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (writer, table_name))"
        );
        // Unlike a look-up by name, a query of the catalogue sees what was made during the wait for the lock.
        let find = "SELECT FROM pg_class WHERE relname::text = $1 AND relnamespace IN \
                    (SELECT oid FROM pg_namespace WHERE nspname = ANY (current_schemas(false)))";
        for (name, statements) in [
            (self.name.to_ascii_lowercase(), own),
            (POSITIONS.into(), positions),
        ] {
            if !transaction.query(find, &[&name]).await?.is_empty() {
                continue;
            }
            // A writer that freezes here must not keep the others waiting for ever.
            let lock = format!(
                "SET LOCAL idle_in_transaction_session_timeout = '20s'; SELECT pg_advisory_xact_lock({CREATION_LOCK})"
            );
            transaction.batch_execute(&lock).await?;
            if transaction.query(find, &[&name]).await?.is_empty() {
                transaction.batch_execute(&statements).await?;
            }
        }
        transaction.commit().await
    }

    /// Why the table that exists cannot take these columns, if it cannot.
    pub async fn mismatch(&self, client: &Client) -> Result<Option<String>, Error> {
        let describe = "SELECT attname::text, format_type(atttypid, atttypmod), typcategory::text, \
                        format_type(coalesce(nullif(typbasetype, 0), atttypid), NULL), \
                        attnotnull AND NOT atthasdef AND attidentity = '' \
                        FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid \
                        WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped";
        let found = client.query(describe, &[&quote(&self.name)]).await?;
        let found: Vec<_> = found.iter().map(Found::read).collect::<Result<_, _>>()?;
        let (table, lower) = (&self.name, |column: &Column| {
            column.name.to_ascii_lowercase()
        });
        let is_spare = |other: &&Found| self.columns.iter().all(|own| lower(own) != other.name);
        for column in &self.columns {
            let (name, wanted) = (lower(column), type_name(column.ty));
            let Some(other) = found.iter().find(|other| other.name == name) else {
                let spare = found.iter().filter(is_spare).map(|other| &other.name);
                let near =
                    spelling::nearest(&name, spare).map(|near| format!(", though it has `{near}`"));
                return Ok(Some(format!(
                    "the table `{table}` has no column `{name}`{}; to add it: ALTER TABLE {} ADD {} {wanted}",
                    near.unwrap_or_default(),
                    quote(table),
                    quote(&name)
                )));
            };
            if !other.takes(column) {
                return Ok(Some(format!(
                    "the column `{name}` of the table `{table}` is {}, but its values are {wanted}",
                    other.declared
                )));
            }
        }
        let unfilled = found
            .iter()
            .filter(is_spare)
            .find(|other| other.needs_value);
        Ok(unfilled.map(|Found { name, .. }| {
            format!("the column `{name}` of the table `{table}` is NOT NULL with no default, and the query has no such column")
        }))
    }
}

struct Found {
    name: String,
    declared: String,
    /// A letter of `pg_type.typcategory`.
    category: String,
    /// Without a length, and through a domain.
    base: String,
    needs_value: bool,
}

impl Found {
    fn read(row: &Row) -> Result<Self, Error> {
        Ok(Found {
            name: row.try_get(0)?,
            declared: row.try_get(1)?,
            category: row.try_get(2)?,
            base: row.try_get(3)?,
            needs_value: row.try_get(4)?,
        })
    }

    /// Whether most of the column's values would go in. One that does not is a dead letter.
    fn takes(&self, column: &Column) -> bool {
        let (category, base) = (self.category.as_str(), self.base.as_str());
        match column.ty {
            // A correction compares these.
            _ if column.name == WRITER => base == "bigint",
            _ if column.name == WINDOW => base.starts_with("timestamp"),
            _ if category == "S" => true,
            Type::Boolean => category == "B",
            Type::Integer { .. } | Type::Decimal { scale: 0, .. } => category == "N",
            Type::Double | Type::Decimal { .. } => {
                matches!(base, "real" | "double precision" | "numeric")
            }
            Type::Date => base == "date" || base.starts_with("timestamp"),
            Type::Timestamp => base.starts_with("timestamp"),
            // Such as an enum, `uuid`, `jsonb` or `inet`.
            Type::Text | Type::Bytes | Type::Json | Type::Nested(_) => {
                !matches!(category, "B" | "N" | "D")
            }
        }
    }
}

fn type_name(ty: Type) -> String {
    match ty {
        Type::Boolean => "boolean".into(),
        Type::Integer { bits: ..=16 } => "smallint".into(),
        Type::Integer { bits: ..=32 } => "integer".into(),
        Type::Integer { .. } => "bigint".into(),
        Type::Double => "double precision".into(),
        Type::Decimal { precision, scale } => format!("numeric({precision}, {scale})"),
        Type::Text | Type::Bytes | Type::Json | Type::Nested(_) => "text".into(),
        Type::Date => "date".into(),
        Type::Timestamp => "timestamp".into(),
    }
}
