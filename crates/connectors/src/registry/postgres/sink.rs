//! Settles a table's changes in order, and finds the rows that the server will never take.

use std::time::Duration;

use async_trait::async_trait;
use fogline_operators::Zone;
use fogline_plan::graph::options::CORRECTIONS;
use fogline_plan::graph::{Corrections, Query, TargetRules};
use tokio::time::timeout;
use tracing::warn;

use super::commit::{Outcome, commit};
use super::server::{Connection, Server, explain};
use super::table::{Table, check_name};
use super::url::PostgresUrl;
use crate::connector::{SinkKind, URL, target_url};
use crate::{Access, InputError, Outgoing, Sink};

/// For one transaction, of at most a megabyte, on a slow uplink.
const ATTEMPT_TIME: Duration = Duration::from_secs(300);

pub const KIND: SinkKind = SinkKind {
    rules: TargetRules {
        connector: "postgres",
        options: &[URL],
        formats: &[],
        is_table: true,
        is_in_memory: false,
        check: |options, schema| {
            target_url(options)?.parse::<PostgresUrl>()?;
            (schema.columns.iter()).try_for_each(|column| check_name(&column.name))
        },
    },
    check: |query, access| server(query, access).map(|_| None),
    open: |query, access| {
        let replaces_rows = CORRECTIONS.read(&query.options) != Some(Corrections::Append);
        Ok(Some(Box::new(PostgresSink {
            server: server(query, access)?,
            table: Table::of_query(&query.name, &query.schema, replaces_rows),
            zone: query.zone,
            connection: None,
            is_tried: false,
            most_rows: usize::MAX,
        })))
    },
};

fn server(query: &Query, access: &Access) -> Result<Server, InputError> {
    let url = check_name(&query.name).and_then(|()| Ok(target_url(&query.options)?.parse()?));
    Server::new(url.map_err(InputError::Usage)?, access)
}

struct PostgresSink {
    server: Server,
    table: Table,
    /// In which a `timestamptz` column reads its values.
    zone: Zone,
    /// While it is in no transaction. The table matched when it was made.
    connection: Option<Connection>,
    /// Whether it has had a chance to make the table ahead of the first row.
    is_tried: bool,
    /// Halved when a transaction is refused, until the row that is to blame goes alone.
    most_rows: usize,
}

#[async_trait(?Send)]
impl Sink for PostgresSink {
    fn name(&self) -> String {
        self.server.url.to_string()
    }

    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        self.is_tried = true;
        let silent = || {
            Err(format!(
                "it has not answered in {} seconds",
                ATTEMPT_TIME.as_secs()
            ))
        };
        (timeout(ATTEMPT_TIME, self.attempt(rows)).await).unwrap_or_else(|_| silent())
    }

    /// A wrong password or column is better named now than when the first window closes.
    async fn idle(&mut self) {
        if !self.is_tried {
            match self.connect().await {
                Ok(connection) => self.connection = Some(connection),
                Err(trouble) => warn!(
                    "the rows of `{}` will wait for {}: {trouble}",
                    self.table.name,
                    self.name()
                ),
            }
            self.is_tried = true;
        }
        std::future::pending().await
    }
}

impl PostgresSink {
    async fn connect(&self) -> Result<Connection, String> {
        let (mut connection, failed) = (self.server.connect().await?, |error| explain(&error));
        self.table
            .create(&mut connection.client)
            .await
            .map_err(failed)?;
        let mismatch = self
            .table
            .mismatch(&connection.client)
            .await
            .map_err(failed)?;
        mismatch.map_or(Ok(connection), Err)
    }

    /// It returns at the first row that it refuses, which must be in the dead-letter file before the
    /// position passes it.
    async fn attempt(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        let Some(change) = rows.table_change().cloned() else {
            (rows.unsettled()).for_each(|_| {
                rows.refused("it is from before a reset, and was meant as a message")
            });
            return Ok(());
        };
        let connection = match self.connection.take() {
            Some(connection) if !connection.client.is_closed() => connection,
            _ => self.connect().await?,
        };
        let (client, table) = (
            &connection.client,
            Table::of_rows(&self.table.name, rows.schema()),
        );
        // The table cannot be expected to fit both these and the query as it is now.
        if table != self.table
            && let Some(mismatch) = table
                .mismatch(client)
                .await
                .map_err(|error| explain(&error))?
        {
            (rows.unsettled())
                .for_each(|_| rows.refused(format!("it is from before a reset, and {mismatch}")));
            self.connection = Some(connection);
            return Ok(());
        }
        let unsettled = rows.unsettled();
        let mut count = unsettled.len().min(self.most_rows);
        loop {
            let range = unsettled.start..unsettled.start + count;
            match commit(client, (&table, self.zone), &change, rows, range).await? {
                Outcome::Committed => {
                    self.most_rows = self.most_rows.saturating_mul(2);
                    break rows.taken(count);
                }
                Outcome::Refused(_) if count > 1 => {
                    count /= 2;
                    self.most_rows = count;
                }
                Outcome::Refused(reason) => {
                    // The rows that it was to replace are wrong all the same.
                    if !change.replaced.is_empty() {
                        commit(
                            client,
                            (&table, self.zone),
                            &change,
                            rows,
                            unsettled.start..unsettled.start,
                        )
                        .await?;
                    }
                    break rows.refused(format!("PostgreSQL refuses it: {reason}"));
                }
            }
        }
        self.connection = Some(connection);
        Ok(())
    }
}
