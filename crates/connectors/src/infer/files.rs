//! The table that fits some files.

use std::path::{Path, PathBuf};

use fogline_operators::Type;
use fogline_plan::graph::ColumnDefault;
use fogline_plan::graph::options::{HEADER, INFLUX_TIME, INPUT_FORMAT, InputFormat};
use serde::de::IgnoredAny;

use super::survey::{Records, Survey};
use super::{Inferred, Sample, names};
use crate::InputError;
use crate::files::{Contents, Files, partitions};
use crate::format::chunk::{Chunk, ChunkReader};
use crate::format::layout::Layout;
use crate::format::parquet::StoredColumns;
use crate::format::text_blocks::TextBlocks;
use crate::format::{csv, influx, json};

/// A sample is held in memory, so it ends early if it has this many bytes.
const MAX_SAMPLE_BYTES: usize = 64_000_000;

/// Goes by every row, so that none can turn out not to fit. The table has no event time.
pub fn infer_files(
    name: &str,
    paths: &[PathBuf],
    is_stopped: &dyn Fn() -> bool,
) -> Result<Inferred, InputError> {
    infer(name, paths, usize::MAX, is_stopped).map(|(inferred, _)| inferred)
}

/// Goes by about so many `rows`, from the start of each file.
pub fn sample_files(name: &str, paths: &[PathBuf], rows: usize) -> Result<Sample, InputError> {
    let share = rows.div_ceil(paths.len().max(1));
    let (inferred, ends) = infer(name, paths, share, &|| false)?;
    let (layout, mut bytes) = (Layout::of(&inferred.table)?, 0);
    let mut sample = Sample::new(inferred);
    if ends.iter().any(Option::is_some) {
        let note = "the types go by the first rows, and a later row may not fit them";
        sample.inferred.notes.push(note.into());
    }
    for (path, end) in paths.iter().zip(ends) {
        read(path, &layout, share, &mut |mut chunk| {
            (chunk.rejected).retain(|row| end.is_none_or(|end| row.origin.line() <= end));
            bytes += chunk.rows.bytes();
            sample.add(chunk, path.display());
            Ok(bytes < MAX_SAMPLE_BYTES)
        })?;
    }
    let columns = &sample.inferred.table.schema.columns;
    let times = (0..columns.len())
        .filter(|&index| columns[index].ty == Type::Timestamp && !sample.has_nulls(index));
    let time = times.min_by_key(|&index| !names::is_plain_time(&columns[index].name));
    sample.inferred.table.set_event_time(time);
    Ok(sample)
}

/// Also gives the last line that it has seen of each text file which goes on.
fn infer(
    name: &str,
    paths: &[PathBuf],
    rows: usize,
    is_stopped: &dyn Fn() -> bool,
) -> Result<(Inferred, Vec<Option<u64>>), InputError> {
    let (mut survey, mut ends, mut has_headers) = (Survey::default(), Vec::new(), false);
    for path in paths {
        let place = path.display().to_string();
        survey.add_partition(&partitions::values(path));
        let records = match Contents::open(path)? {
            Contents::Text(blocks) => begin_text(&mut survey, blocks, &place)?,
            Contents::Parquet(file) => {
                let columns =
                    StoredColumns::read(&file, &place, &|name| starts_as_text(path, name))?;
                for name in &columns.unreadable {
                    survey.note(format!("`{name}` is left out: its type cannot be read"));
                }
                survey.has_headers = true;
                (survey.fields).add_stored(&columns.readable, &mut columns.leaf_types(), 0);
                ends.push(None);
                continue;
            }
        };
        has_headers |= !records.layout.headerless;
        if has_headers && HEADER.read(&survey.options) == Some(false) {
            return Err(InputError::Usage(format!(
                "of {place} and the files before it, only some seem to have a header"
            )));
        }
        ends.push(read(path, &records.layout, rows, &mut |chunk| {
            survey.add(&records, &chunk, &place);
            match is_stopped() {
                true => Err(InputError::Failed(format!("stopped while reading {place}"))),
                false => Ok(true),
            }
        })?);
    }
    let first = paths.first().map(|path| path.display().to_string());
    let mut inferred = survey.finish(name, &first.unwrap_or_default(), false)?;
    let table = &mut inferred.table;
    if INPUT_FORMAT.read(&table.options) == Some(InputFormat::Influx) {
        let mut columns = table.schema.columns.iter();
        let time = columns.position(|column| column.name == INFLUX_TIME);
        (table.defaults).extend(time.map(|time| (time, ColumnDefault::Now)));
    }
    Ok((inferred, ends))
}

fn starts_as_text(path: &Path, column: &str) -> bool {
    let mut layout = Layout::default();
    layout.include(column);
    let first = Files::open(&[path.into()], &layout).and_then(|mut file| file.read());
    !first.is_ok_and(|chunk| chunk.is_some_and(|chunk| !chunk.rejected.is_empty()))
}

fn begin_text(
    survey: &mut Survey,
    mut blocks: TextBlocks,
    place: &str,
) -> Result<Records, InputError> {
    let (text, line_end) = (blocks.unread(), blocks.line_end());
    if json::has_leading_value(text) {
        return Ok(survey.begin_records(InputFormat::Json, true));
    }
    if influx::starts_with_point(text) {
        return Ok(survey.begin_records(InputFormat::Influx, false));
    }
    if json::sniff(text, line_end, &Layout::default()).is_some() {
        return Ok(survey.begin_records(InputFormat::Json, false));
    }
    if starts_with_array(text, line_end) {
        let mistake = format!("{place} has a JSON array with no objects, so it has no columns");
        return Err(InputError::Usage(mistake));
    }
    let sample = csv::first_block(&mut blocks, place, &Layout::default())?;
    let guess = csv::guess(sample, line_end);
    Ok(survey.begin_csv(guess.ok_or_else(|| csv::empty(place))?))
}

/// The array may go on past the first line, and past `text`.
fn starts_with_array(text: &[u8], line_end: u8) -> bool {
    let mut lines = text.trim_ascii_start().split(|&byte| byte == line_end);
    lines.next().is_some_and(|line| {
        let mistake = serde_json::from_slice::<IgnoredAny>(line).err();
        line.starts_with(b"[") && mistake.is_none_or(|mistake| mistake.is_eof())
    })
}

/// Until so many `rows` have been taken, or `take` says no more. Gives the last line, unless the file has ended.
fn read(
    path: &Path,
    layout: &Layout,
    rows: usize,
    take: &mut dyn FnMut(Chunk) -> Result<bool, InputError>,
) -> Result<Option<u64>, InputError> {
    let (mut file, mut seen, mut line) = (Files::open(&[path.into()], layout)?, 0, 0);
    while let Some(chunk) = file.read()? {
        if seen >= rows && !chunk.is_empty() {
            return Ok(Some(line));
        }
        seen += chunk.rows.len() + chunk.rejected.len();
        line = (chunk.rows.origins().last()).map_or(line, |origin| origin.line());
        if !take(chunk)? {
            return Ok(Some(line));
        }
    }
    Ok(None)
}
