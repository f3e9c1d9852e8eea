//! A table's files as one source. A file's contents tell its format, whatever its name.

pub mod lookups;
mod pacer;
pub mod partitions;
pub mod replay;
pub mod results;
pub mod shard;
mod sort;
pub mod timeline;

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use fogline_plan::graph::options::InputFormat;

use crate::format::chunk::{Chunk, ChunkReader};
use crate::format::csv::{self, CsvReader};
use crate::format::influx::{self, InfluxReader};
use crate::format::json::{self, ArrayItems, JsonReader, Shape};
use crate::format::layout::Layout;
use crate::format::parquet::ParquetReader;
use crate::format::text_blocks::TextBlocks;
use crate::{InputError, Location};

/// Reads files one after another, with only one open at a time.
pub struct Files {
    paths: Vec<PathBuf>,
    layout: Layout,
    current: usize,
    reader: Option<Reader>,
}

impl Files {
    /// Checks every file now, so that a wrong one is not found an hour into a job.
    pub fn open(paths: &[PathBuf], layout: &Layout) -> Result<Self, InputError> {
        // A pipe would not give its header a second time.
        for path in paths.iter().skip(1).filter(|path| path.is_file()) {
            Reader::open(path, 0, layout)?;
        }
        let reader = paths
            .first()
            .map(|path| Reader::open(path, 0, layout))
            .transpose()?;
        Ok(Files {
            paths: paths.to_vec(),
            layout: layout.clone(),
            current: 0,
            reader,
        })
    }
}

impl ChunkReader for Files {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let Some(reader) = &mut self.reader else {
            return Ok(None);
        };
        if let Some(chunk) = reader.source().read()? {
            return Ok(Some(chunk));
        }
        self.current += 1;
        let next = self.paths.get(self.current);
        self.reader = next
            .map(|path| Reader::open(path, self.current, &self.layout))
            .transpose()?;
        Ok(Some(Chunk::default()))
    }
}

/// The files at `locations`, in order. A folder or a pattern stands for its visible files, by name.
pub fn list(table: &str, locations: &[&Location]) -> Result<Vec<PathBuf>, InputError> {
    let mut files = Vec::new();
    for location in locations {
        match location {
            Location::Path(path) => files.extend(expand(path)?),
            endpoint => {
                return Err(InputError::Usage(format!(
                    "table `{table}` cannot read {endpoint}: a lookup table takes only files"
                )));
            }
        }
    }
    Ok(files)
}

/// The files at `path`, for reading them.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    let (files, empty) = survey(path)?;
    for file in empty {
        tracing::warn!("skipping {}, which is empty", file.display());
    }
    Ok(files)
}

/// The files to read at `path`, and the empty ones, which an export of a period with no rows leaves.
pub fn survey(path: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>), InputError> {
    let found = match path.to_str() {
        Some(pattern) if pattern.contains(['*', '?', '[']) && !path.exists() => matches(pattern),
        _ => files_at(path),
    }?;
    let (files, empty): (Vec<_>, _) = found
        .into_iter()
        .partition(|file| file == path || !fs::metadata(file).is_ok_and(|file| file.len() == 0));
    if files.is_empty() {
        return Err(InputError::Usage(format!(
            "every file of {} is empty",
            path.display()
        )));
    }
    Ok((files, empty))
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>, InputError> {
    let wrong = |why: String| InputError::Usage(format!("the pattern {pattern} {why}"));
    let paths = glob::glob(pattern).map_err(|error| wrong(format!("is wrong: {}", error.msg)))?;
    let mut files = Vec::new();
    for path in paths {
        let path = path.map_err(|error| wrong(format!("cannot be followed: {error}")))?;
        files.extend(is_visible_file(&path).then_some(path));
    }
    if files.is_empty() {
        return Err(wrong("matches no file".into()));
    }
    Ok(files)
}

/// Spark and Hadoop leave `_SUCCESS` beside their data, and we leave `_late.csv`.
fn is_visible_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    !matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]) && path.is_file()
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    let failed = |cause| InputError::opening(path, cause);
    if !fs::metadata(path).map_err(failed)?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = files_in(path).map_err(failed)?;
    files.sort();
    if files.is_empty() {
        return Err(InputError::Usage(format!(
            "the folder {} has no files",
            path.display()
        )));
    }
    Ok(files)
}

/// Those of its partitions, if it has none of its own.
fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut inner) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if is_visible_file(&path) {
            files.push(path);
        } else if entry.file_type()?.is_dir() && partitions::column(&path).is_some() {
            inner.push(path);
        }
    }
    if files.is_empty() {
        for folder in inner {
            files.extend(files_in(&folder)?);
        }
    }
    Ok(files)
}

/// A file's own columns, followed by those that the `tlc` preset adds to them.
pub fn column_names(path: &Path) -> Result<Vec<String>, InputError> {
    let mut names = match Reader::open(path, 0, &Layout::undeclared())? {
        Reader::Csv(reader) => reader.names(),
        Reader::Influx(_) => Vec::new(),
        Reader::Json(reader) => reader.names(),
        Reader::Parquet(reader) => reader.names().to_vec(),
    };
    let added: Vec<_> = crate::format::tlc::added_names(&names)
        .map(String::from)
        .collect();
    names.extend(added);
    Ok(names)
}

enum Reader {
    Csv(CsvReader),
    Influx(InfluxReader),
    Json(JsonReader),
    Parquet(ParquetReader),
}

/// A file, with any compression undone.
pub enum Contents {
    Parquet(File),
    Text(TextBlocks),
}

impl Contents {
    pub fn open(path: &Path) -> Result<Self, InputError> {
        let name = &path.display().to_string();
        let failed = |cause: io::Error| InputError::reading(name, cause);
        let mut file = File::open(path).map_err(|cause| InputError::opening(path, cause))?;
        let mut magic = Vec::new();
        file.by_ref()
            .take(4)
            .read_to_end(&mut magic)
            .map_err(failed)?;
        if magic == b"PAR1" {
            file.rewind().map_err(failed)?;
            return Ok(Contents::Parquet(file));
        }

        let bytes = Cursor::new(magic.clone()).chain(file);
        let text: Box<dyn Read + Send> = match magic[..] {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(bytes)),
            [0x28, 0xb5, 0x2f, 0xfd] => Box::new(zstd::Decoder::new(bytes).map_err(failed)?),
            _ => Box::new(bytes),
        };
        Ok(Contents::Text(TextBlocks::open(text).map_err(failed)?))
    }
}

impl Reader {
    fn open(path: &Path, input: usize, layout: &Layout) -> Result<Self, InputError> {
        let name = &path.display().to_string();
        let layout = &partitions::layout_of(path, layout);
        let blocks = match Contents::open(path)? {
            Contents::Text(blocks) => blocks,
            Contents::Parquet(file) => {
                return ParquetReader::open(file, name, input, layout).map(Reader::Parquet);
            }
        };
        let (format, blocks) = match layout.format {
            Some(format @ (InputFormat::Csv | InputFormat::Influx)) => (format, blocks),
            _ if layout.leading.is_some() => (InputFormat::Json, blocks),
            _ => sniff(blocks, name, layout)?,
        };
        Ok(match format {
            InputFormat::Csv => Reader::Csv(CsvReader::open(blocks, name, input, layout)?),
            InputFormat::Influx => Reader::Influx(InfluxReader::new(blocks, name, input, layout)),
            InputFormat::Json => Reader::Json(JsonReader::open(blocks, name, input, layout)),
        })
    }

    fn source(&mut self) -> &mut dyn ChunkReader {
        match self {
            Reader::Csv(reader) => reader,
            Reader::Influx(reader) => reader,
            Reader::Json(reader) => reader,
            Reader::Parquet(reader) => reader,
        }
    }
}

/// Tells JSON from CSV, and takes an array of objects apart.
fn sniff(
    blocks: TextBlocks,
    name: &str,
    layout: &Layout,
) -> Result<(InputFormat, TextBlocks), InputError> {
    let (text, line_end) = (blocks.unread(), blocks.line_end());
    let has_bare_values = || {
        layout.payload.is_some()
            && !csv::has_columns(&[text, &[line_end]].concat(), line_end, layout)
    };
    let format = match json::sniff(text, line_end, layout) {
        Some(Shape::Objects) => InputFormat::Json,
        Some(Shape::Array) if layout.payload.is_some() && layout.fields().next().is_none() => {
            InputFormat::Json
        }
        Some(Shape::Array) => {
            let items = TextBlocks::open(Box::new(ArrayItems::new(blocks.into_rest())));
            let items = items.map_err(|cause| InputError::reading(name, cause))?;
            return Ok((InputFormat::Json, items));
        }
        None if layout.format == Some(InputFormat::Json) || has_bare_values() => InputFormat::Json,
        None if !layout.headerless && influx::is_point(text) => {
            return Err(InputError::Usage(format!(
                "{name} looks like line protocol; declare its table WITH (format = 'influx')"
            )));
        }
        None => InputFormat::Csv,
    };
    Ok((format, blocks))
}
