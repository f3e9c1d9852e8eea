//! Chooses how some files are brought into order.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use super::narrow::{narrow, widen};
use super::survey::Survey;
use super::{RUN_BYTES, Sorter};
use crate::files::Files;
use crate::format::chunk::ChunkReader;
use crate::format::layout::Layout;

/// `files` has been opened from `paths` with `layout`.
pub fn in_order(
    files: Box<dyn ChunkReader>,
    paths: &[PathBuf],
    layout: &Layout,
    time_column: usize,
    scratch_dir: &Path,
) -> Box<dyn ChunkReader> {
    let size = |path: &PathBuf| Some(path.metadata().ok().filter(Metadata::is_file)?.len());
    // A pipe cannot be read twice, and a small input sorts in memory.
    let bytes: Option<u64> = paths.iter().map(size).sum();
    if bytes.is_none_or(|bytes| bytes < RUN_BYTES as u64 / 8) {
        return sort(files, layout, time_column, scratch_dir);
    }
    let (paths, layout, scratch_dir) = (paths.to_vec(), layout.clone(), scratch_dir.to_owned());
    let reopen = move |is_in_order| {
        let files: Box<dyn ChunkReader> = Box::new(Files::open(&paths, &layout)?);
        Ok(match is_in_order {
            true => files,
            false => sort(files, &layout, time_column, &scratch_dir),
        })
    };
    Box::new(Survey::new(files, time_column, Box::new(reopen)))
}

fn sort(
    files: Box<dyn ChunkReader>,
    layout: &Layout,
    time_column: usize,
    scratch_dir: &Path,
) -> Box<dyn ChunkReader> {
    let is_kept = |index: &usize| !layout.is_unread(*index);
    let kept: Vec<usize> = (0..layout.schema.columns.len()).filter(is_kept).collect();
    let time_place = kept.partition_point(|&index| index < time_column);
    let sorter = Sorter::new(
        narrow(files, kept.clone()),
        time_place,
        scratch_dir,
        RUN_BYTES,
    );
    widen(Box::new(sorter), kept, layout.schema.clone())
}
