//! An input's files in a form that can be read twice: once for their types, and once for their rows.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use fogline_connectors::{InputError, InputSpec, Location};
use tempfile::NamedTempFile;

const STDIN: &str = "/dev/stdin";
const POLL: Duration = Duration::from_millis(100);

pub struct Rereadable {
    pub paths: Vec<PathBuf>,
    /// Each after the pipe that it was read from.
    copies: Vec<(PathBuf, NamedTempFile)>,
}

/// How much of a pipe has been read.
#[derive(Default)]
pub struct Progress {
    pub bytes: u64,
    /// Zero unless it is plain text.
    pub lines: usize,
}

/// Takes `-` for the standard input.
pub fn with_stdin(mut input: InputSpec) -> InputSpec {
    if input.location == Location::Path("-".into()) {
        input.location = Location::Path(STDIN.into());
    }
    input
}

impl Rereadable {
    /// A pipe is copied to a temporary file, to its end or until that `is_enough`.
    pub fn of(
        inputs: &[&InputSpec],
        is_enough: &mut dyn FnMut(&Progress) -> bool,
    ) -> anyhow::Result<Self> {
        let (mut paths, mut copies) = (Vec::new(), Vec::new());
        for input in inputs {
            for path in input.files()? {
                if path.is_file() {
                    paths.push(path);
                    continue;
                }
                let copy = copy(&path, is_enough);
                let copy = copy.with_context(|| format!("cannot read {}", path.display()))?;
                paths.push(copy.path().into());
                copies.push((path, copy));
            }
        }
        Ok(Rereadable { paths, copies })
    }

    pub fn bytes(&self) -> u64 {
        let sizes = self.paths.iter().flat_map(|path| path.metadata());
        sizes.map(|file| file.len()).sum()
    }

    /// Makes an error speak of the pipes, and not of their copies.
    pub fn explain(&self, mut error: InputError) -> InputError {
        if let InputError::Usage(text) | InputError::Failed(text) | InputError::Rejected(text) =
            &mut error
        {
            self.name_pipes(text);
        }
        error
    }

    pub fn name_pipes(&self, text: &mut String) {
        for (pipe, copy) in &self.copies {
            *text = text.replace(&*copy.path().to_string_lossy(), &pipe.to_string_lossy());
        }
    }
}

fn copy(pipe: &Path, is_enough: &mut dyn FnMut(&Progress) -> bool) -> io::Result<NamedTempFile> {
    let (pieces, mut copy) = (
        read_ahead(pipe.into()),
        NamedTempFile::with_prefix("fogline-")?,
    );
    let (mut progress, mut is_text, mut last_line_end) = (Progress::default(), true, 0);
    while !is_enough(&progress) {
        let piece = match pieces.recv_timeout(POLL) {
            Ok(piece) => piece?,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return Ok(copy),
        };
        copy.write_all(&piece)?;
        is_text &= !piece.contains(&0);
        if let Some(at) = memchr::memrchr(b'\n', &piece) {
            last_line_end = progress.bytes + at as u64 + 1;
        }
        progress.bytes += piece.len() as u64;
        progress.lines = match is_text {
            true => progress.lines + memchr::memchr_iter(b'\n', &piece).count(),
            false => 0,
        };
    }
    if progress.lines > 0 {
        copy.as_file().set_len(last_line_end)?;
    }
    Ok(copy)
}

/// On a thread of its own, since even opening a pipe can block for ever.
fn read_ahead(pipe: PathBuf) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::sync_channel(2);
    thread::spawn(move || {
        let pass_on = || {
            let (mut file, mut buffer) = (File::open(pipe)?, vec![0; 1 << 16]);
            loop {
                let bytes = file.read(&mut buffer)?;
                if bytes == 0 || sender.send(Ok(buffer[..bytes].to_vec())).is_err() {
                    return Ok(());
                }
            }
        };
        pass_on().map_err(|error| sender.send(Err(error))).ok()
    });
    pieces
}
