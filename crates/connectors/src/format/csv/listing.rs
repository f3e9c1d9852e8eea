//! The CSV files that list rows which were set aside. People open these in spreadsheets.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::{escaped, write_line};
use fogline_plan::graph::Escape;

pub fn write_texts<const N: usize>(fields: [&str; N], out: &mut Vec<u8>) {
    let fields = fields.map(|field| escaped(field, Escape::Formulas));
    write_line(fields.iter().map(|field| Some(field.as_bytes())), out);
}

/// Adds all of `lines` or none, after the `header` if the file is new or has been emptied.
pub fn append(path: &Path, header: &[u8], lines: &[u8]) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = File::options().create(true).append(true).open(path)?;
    let length = file.metadata()?.len();
    let header = if length == 0 { header } else { &[] };
    if let Err(error) = file.write_all(header).and_then(|()| file.write_all(lines)) {
        file.set_len(length).ok();
        return Err(error);
    }
    Ok(file)
}
