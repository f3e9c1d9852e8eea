//! Where results go: the formats of files, and the senders to other systems.

mod network;
mod outlet;

pub use super::format::lines::Lines;
pub use super::format::parquet::ParquetWriter;
pub use network::{Licence, NetworkSinks, SinkAccess, SinkError, Ticket};
pub use outlet::check;

use crate::graph::FileFormat;

/// The name of the file for the results of `query`.
pub fn file_name(query: &str, format: FileFormat) -> String {
    let extension = match format {
        FileFormat::Csv { .. } => "csv",
        FileFormat::JsonLines => "jsonl",
        FileFormat::Parquet => "parquet",
    };
    format!("{query}.{extension}")
}
