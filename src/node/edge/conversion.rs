//! Turns a batch that was spooled under an earlier declaration of its table into one of the
//! present job's, by the names of its columns.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, TimestampMicrosecondArray, new_null_array};
use bytes::Bytes;
use tracing::{error, warn};

use super::declarations::{Declaration, Declarations, streams};
use fogline_base::encoding;
use fogline_connectors::WallClock;
use fogline_operators::expr::Expr;
use fogline_operators::{Batch, Column, OperatorError, Zone};
use fogline_plan::engine::for_windows;
use fogline_plan::graph::{ColumnDefault, Job, TableKey};
use fogline_protocol::columns;
use fogline_protocol::message::Record;

#[derive(Default)]
pub struct Converter {
    /// By the earlier key.
    conversions: BTreeMap<TableKey, Conversion>,
    failures: u64,
    /// The last batch in `failures`. One that is sent again is not counted again.
    counted: u64,
    has_warned: bool,
}

struct Conversion {
    from: Declaration,
    to: Declaration,
    key: TableKey,
    defaults: BTreeMap<usize, ColumnDefault>,
    timezone: Zone,
}

impl Converter {
    /// From now on, batches are converted for `job`.
    pub fn follow(&mut self, job: &Job, declarations: &Declarations) {
        let conversions = declarations.iter().filter_map(|(old_key, from)| {
            let table = streams(job).find(|table| table.name.eq_ignore_ascii_case(&from.name))?;
            let (from, to, key) = (from.clone(), Declaration::of(table), table.key);
            let (defaults, timezone) = (table.defaults.clone(), table.timezone);
            (key != old_key).then_some((
                old_key,
                Conversion {
                    from,
                    to,
                    key,
                    defaults,
                    timezone,
                },
            ))
        });
        self.conversions = conversions.collect();
        self.has_warned = false;
    }

    /// The values that have become NULL because they do not fit their table any more.
    pub fn failures(&self) -> u64 {
        self.failures
    }

    /// Takes and gives an encoded [`Record`]. One that cannot be converted goes on as it is, since
    /// it must still be acknowledged.
    pub fn convert(&mut self, seq: u64, spooled: Bytes) -> Bytes {
        if self.conversions.is_empty() {
            return spooled;
        }
        let mut failures = 0;
        match self.converted(&spooled, &mut failures) {
            Ok(None) => spooled,
            Ok(Some(record)) => {
                self.count(seq, failures);
                encoding::encode(&record).into()
            }
            Err(why) => {
                error!("a spooled batch cannot be read under its changed table: {why}");
                spooled
            }
        }
    }

    /// `None` if it has nothing to do with any table that has changed.
    fn converted(
        &self,
        spooled: &[u8],
        failures: &mut u64,
    ) -> Result<Option<Record>, Box<dyn Error>> {
        let mut record: Record = encoding::decode(spooled)?;
        let mut has_changed = false;
        for (table, watermark) in &mut record.watermarks {
            if let Some(conversion) = self.conversions.get(table) {
                (*table, *watermark) = (conversion.key, conversion.watermark(*watermark));
                has_changed = true;
            }
        }
        let Some(conversion) = self.conversions.get(&record.table) else {
            return Ok(has_changed.then_some(record));
        };
        record.table = conversion.key;
        if !conversion.keeps_time() {
            record.stamp.newest_row = None;
        }
        if record.rows > 0 {
            let rows = columns::decode(&record.columns, &conversion.from.schema)?;
            let read_at = (record.stamp.read_at.zip(WallClock::default().estimate()))
                .map(|(read_at, now)| read_at.near(now));
            record.columns = columns::encode(&conversion.rows(&rows, read_at, failures)?).into();
        }
        Ok(Some(record))
    }

    fn count(&mut self, seq: u64, failures: u64) {
        if failures == 0 || seq <= self.counted {
            return;
        }
        self.counted = seq;
        self.failures += failures;
        if !std::mem::replace(&mut self.has_warned, true) {
            warn!("some spooled values do not fit their changed table, and are sent as NULL");
        }
    }
}

impl Conversion {
    fn keeps_time(&self) -> bool {
        let name = |table: &Declaration| Some(table.time_column()?.name.to_ascii_lowercase());
        name(&self.from) == name(&self.to)
    }

    /// A time in one column says nothing of another, but an input that has ended stays so.
    fn watermark(&self, watermark: i64) -> i64 {
        match self.keeps_time() || for_windows(watermark) == i64::MAX {
            true => watermark,
            false => i64::MIN,
        }
    }

    fn rows(
        &self,
        rows: &Batch,
        read_at: Option<i64>,
        failures: &mut u64,
    ) -> Result<Batch, OperatorError> {
        let columns = self.to.schema.columns.iter().enumerate();
        let columns = columns.map(|(index, column)| {
            self.column(column, self.defaults.get(&index), rows, read_at, failures)
        });
        Ok(Batch::new(columns.collect::<Result<_, _>>()?, rows.rows()))
    }

    fn column(
        &self,
        wanted: &Column,
        default: Option<&ColumnDefault>,
        rows: &Batch,
        read_at: Option<i64>,
        failures: &mut u64,
    ) -> Result<ArrayRef, OperatorError> {
        let nulls = || new_null_array(&wanted.ty.arrow(), rows.rows());
        let mut spooled = self.from.schema.columns.iter().enumerate();
        let Some((index, old)) =
            spooled.find(|(_, old)| old.name.eq_ignore_ascii_case(&wanted.name))
        else {
            match (default, read_at.and_then(|time| self.timezone.local(time))) {
                (Some(ColumnDefault::Now), Some(time)) => {
                    return Ok(Arc::new(TimestampMicrosecondArray::from_value(
                        time,
                        rows.rows(),
                    )));
                }
                (Some(ColumnDefault::Constant(text)), _) => {
                    if let Ok(value) = Expr::text(text).cast(wanted.ty) {
                        return value.evaluate(rows, failures);
                    }
                }
                _ => {}
            }
            // A row without a time is in no window, which must not go unnoticed.
            if self.to.time_column() == Some(wanted) {
                *failures += rows.rows() as u64;
            }
            return Ok(nulls());
        };
        match Expr::column(index, old.ty).cast(wanted.ty) {
            Ok(cast) => cast.evaluate(rows, failures),
            Err(_) => {
                *failures += (rows.rows() - rows.columns()[index].null_count()) as u64;
                Ok(nulls())
            }
        }
    }
}
