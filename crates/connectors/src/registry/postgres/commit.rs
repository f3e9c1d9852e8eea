//! One transaction: part of a change to a table, and the position that it brings its writer to.

use std::ops::Range;
use std::pin::pin;

use bytes::Bytes;
use fogline_operators::Zone;
use futures_util::SinkExt;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error};

use super::copy;
use super::server::explain;
use super::table::{POSITIONS, Table, WINDOW, WRITER, quote};
use crate::{Outgoing, TableChange};

/// Rows leave the queue when this returns, so a commit must be on the server's disk by then. A
/// deferred constraint must fail while the row is still known.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; \
     SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";

pub enum Outcome {
    /// The table has the rows, from this transaction or an earlier one.
    Committed,
    /// It will never take one of them, for this reason. Nothing has changed.
    Refused(String),
}

/// Writes what the table lacks of the change's deletion and of `range`. The rows before that are settled.
/// After an error the connection must be dropped.
pub async fn commit(
    client: &Client,
    (table, zone): (&Table, Zone),
    change: &TableChange,
    rows: &Outgoing,
    range: Range<usize>,
) -> Result<Outcome, String> {
    let failed = |error| explain(&error);
    // The name is from the built-in list, and never a user's text.
    let begin = format!("{BEGIN}; SET LOCAL TimeZone = '{}'", zone.name());
    client.batch_execute(&begin).await.map_err(failed)?;
    if !lock(client, change.start.writer).await.map_err(failed)? {
        return Err("an earlier connection of this query was still in a transaction".into());
    }
    match write(client, table, change, rows, range)
        .await
        .map_err(failed)?
    {
        Outcome::Committed => client
            .batch_execute("COMMIT")
            .await
            .map(|()| Outcome::Committed),
        refused => client.batch_execute("ROLLBACK").await.map(|()| refused),
    }
    .map_err(failed)
}

/// Whoever else has the writer's lock is a frozen leader, or a connection that this process has lost.
/// The server might wait hours for either, so it is ended. That only ever rolls a transaction back.
async fn lock(client: &Client, writer: i64) -> Result<bool, Error> {
    let writer = [(&writer as _, Type::INT8)];
    let locked = client
        .query_typed_one("SELECT pg_try_advisory_xact_lock($1)", &writer)
        .await?;
    if locked.try_get(0)? {
        return Ok(true);
    }
    let end = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND granted \
               AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1 \
               AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    client.query_typed(end, &writer).await.map(|_| false)
}

async fn write(
    client: &Client,
    table: &Table,
    change: &TableChange,
    rows: &Outgoing,
    range: Range<usize>,
) -> Result<Outcome, Error> {
    let (start, name) = (change.start, table.name.to_ascii_lowercase());
    let own = [(&start.writer as _, Type::INT8), (&name as _, Type::TEXT)];
    let read =
        format!("SELECT term, position FROM {POSITIONS} WHERE writer = $1 AND table_name = $2");
    let stored: Option<(i64, i64)> = match client.query_typed_opt(&read, &own).await? {
        Some(row) => Some((row.try_get(0)?, row.try_get(1)?)),
        None => None,
    };
    let is_new = |step| stored <= Some((start.term, step));
    let deletes = !change.replaced.is_empty() && is_new(start.steps);
    let first = range.clone().find(|&row| is_new(change.step_of(row)));
    if deletes {
        delete(client, table, change).await?;
    }
    if let Some(first) = first {
        let text = copy::encode(table, start.writer, rows, first..range.end);
        match insert(client, table, text).await {
            Err(error) if blames_row(&error) => return Ok(Outcome::Refused(explain(&error))),
            inserted => inserted?,
        }
    }
    if deletes || first.is_some() {
        let set = format!(
            "INSERT INTO {POSITIONS} (writer, table_name, term, position) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (writer, table_name) DO UPDATE SET term = $3, position = $4, updated = now()"
        );
        let end = change.step_of(range.end);
        let values = [
            own,
            [(&start.term as _, Type::INT8), (&end as _, Type::INT8)],
        ];
        client.execute_typed(&set, values.as_flattened()).await?;
    }
    Ok(Outcome::Committed)
}

async fn delete(client: &Client, table: &Table, change: &TableChange) -> Result<(), Error> {
    let ends =
        |span: fogline_base::spans::Span| (copy::timestamp(span.first), copy::timestamp(span.last));
    let (firsts, lasts): (Vec<_>, Vec<_>) = change.replaced.iter().map(ends).unzip();
    let statement = format!(
        "DELETE FROM {} AS _old USING unnest($2::timestamp[], $3::timestamp[]) AS _span (first, last) \
         WHERE _old.{WRITER} = $1 AND _old.{WINDOW} BETWEEN _span.first AND _span.last",
        quote(&table.name)
    );
    let values = [
        (&change.start.writer as _, Type::INT8),
        (&firsts as _, Type::TEXT_ARRAY),
        (&lasts as _, Type::TEXT_ARRAY),
    ];
    client.execute_typed(&statement, &values).await.map(drop)
}

async fn insert(client: &Client, table: &Table, text: Vec<u8>) -> Result<(), Error> {
    let columns = Vec::from_iter(table.columns.iter().map(|column| quote(&column.name)));
    let statement = format!(
        "COPY {} ({}) FROM STDIN",
        quote(&table.name),
        columns.join(", ")
    );
    let mut input = pin!(client.copy_in(&statement).await?);
    input.send(Bytes::from(text)).await?;
    input.finish().await.map(drop)
}

/// A bad value, a broken constraint, a row over a limit, or a trigger's `RAISE`.
fn blames_row(error: &Error) -> bool {
    let code = error.code().map_or("", |code| code.code());
    ["22", "23", "54000", "P0001"]
        .iter()
        .any(|class| code.starts_with(class))
}
