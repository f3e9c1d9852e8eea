//! Bytes a trip, beside the best plain encoding that we know: narrow integers under zstd.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, UInt32Array};
use arrow_schema::DataType;
use fogline_operators::Batch;
use fogline_protocol::columns;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::support::shared;

/// Each column, and its width in bytes in the plain encoding.
const COLUMNS: [(&str, usize); 9] = [
    ("lpep_pickup_datetime", 4),
    ("lpep_dropoff_datetime", 4),
    ("PULocationID", 2),
    ("DOLocationID", 2),
    ("passenger_count", 1),
    ("trip_distance", 4),
    ("fare_amount", 4),
    ("tip_amount", 4),
    ("total_amount", 4),
];

fn trips_by_dropoff(path: &Path) -> Batch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    let month = reader
        .with_batch_size(1 << 20)
        .build()
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let dropoffs = month[COLUMNS[1].0].as_primitive::<TimestampMicrosecondType>();
    let mut order: Vec<u32> = (0..month.num_rows() as u32).collect();
    order.sort_by_key(|&row| dropoffs.value(row as usize));
    let order = UInt32Array::from(order);
    let columns = COLUMNS.map(|(name, _)| -> ArrayRef {
        let sorted = arrow_select::take::take(&month[name], &order, None).unwrap();
        match sorted.as_primitive_opt::<Int32Type>() {
            Some(narrow) => Arc::new(narrow.unary::<_, Int64Type>(i64::from)),
            None => sorted,
        }
    });
    Batch::new(columns.into(), month.num_rows())
}

/// Seconds and hundredths, by rows or by columns, whichever compresses better.
fn plain_size(batch: &Batch) -> usize {
    let field = |row: usize, column: usize| {
        let array = &batch.columns()[column];
        let whole = match array.data_type() {
            DataType::Int64 => array.as_primitive::<Int64Type>().value(row),
            DataType::Float64 => {
                (array.as_primitive::<Float64Type>().value(row) * 100.0).round() as i64
            }
            _ => array.as_primitive::<TimestampMicrosecondType>().value(row) / 1_000_000,
        };
        whole.to_le_bytes().into_iter().take(COLUMNS[column].1)
    };
    let (rows, columns) = (batch.rows(), COLUMNS.len());
    let by_rows = (0..rows * columns).flat_map(|n| field(n / columns, n % columns));
    let by_columns = (0..rows * columns).flat_map(|n| field(n % rows, n / rows));
    let size = |bytes: Vec<u8>| zstd::bulk::compress(&bytes, 3).unwrap().len();
    size(by_rows.collect()).min(size(by_columns.collect()))
}

#[test]
fn real_trips_take_fewer_bytes_than_narrow_integers_under_zstd() {
    let Some(shared) = shared::dir() else { return };
    let trips = trips_by_dropoff(&shared.join("data/green_tripdata_2025-03.parquet"));
    for rows in [10, 100, 1000] {
        let (count, mut ours, mut plain) = (trips.rows() / rows, 0, 0);
        for batch in (0..count).map(|index| trips.slice(index * rows, rows)) {
            let bytes = columns::encode(&batch);
            ours += bytes.len();
            plain += plain_size(&batch);
            assert_eq!(columns::decode_any(&bytes), Ok(batch));
        }
        let [ours, plain] = [ours, plain].map(|bytes| bytes as f64 / (count * rows) as f64);
        println!("batches of {rows}: {ours:.1} bytes a trip, against {plain:.1}");
        assert!(ours < plain * 0.75);
    }
}
