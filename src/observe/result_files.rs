//! The routes that serve a query's result files while checkpoints change them.
//!
//! A listing has the checksum of every block, as of one moment between two commits. Blocks are then
//! fetched a few at a time, with no lock and no state here. A client whose blocks match the listing
//! has the files as they were at that moment.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::api::ask;
use super::refusal::Refusal;
use super::{API_VERSION, Request};

pub(super) const BLOCK_BYTES: u64 = 256 << 10;
/// In one answer.
pub(super) const MAX_BYTES: u64 = 8 * BLOCK_BYTES;
/// It leaves time to answer before the connection ends, and bounds a checkpoint's wait.
const LISTING_TIME: Duration = Duration::from_secs(7);
const POLL: Duration = Duration::from_millis(2);

/// Keeps a listing and a commit of result files apart. It holds whether the last commit broke off.
#[derive(Clone, Default)]
pub struct CommitLock(Arc<RwLock<bool>>);

impl CommitLock {
    pub fn commit<E>(&self, write: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        let mut is_torn = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let outcome = write();
        *is_torn = outcome.is_err();
        outcome
    }
}

/// Where one query's files are.
pub struct QueryFiles {
    /// The folder of results.
    pub root: PathBuf,
    /// The one in it that holds the query's partitions, if it has any.
    pub partitions: Option<String>,
    /// Whether a file with this path from the root would be the query's.
    pub is_own: Box<dyn Fn(&str) -> bool + Send>,
    pub commits: CommitLock,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListedFile {
    pub name: String,
    pub bytes: u64,
    /// The CRC-32 of each block.
    pub checksums: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Range {
    pub name: String,
    pub offset: u64,
    pub bytes: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadBody {
    ranges: Vec<Range>,
}

type Cloud = State<mpsc::Sender<Request>>;

pub(super) fn routes() -> Router<mpsc::Sender<Request>> {
    let list = async |cloud: Cloud, Path(query): Path<String>| {
        let deadline = Instant::now() + LISTING_TIME;
        answer(
            cloud,
            query,
            "files",
            Box::new(move |own| own.list(deadline)),
        )
        .await
    };
    let read = async |cloud: Cloud,
                      Path(query): Path<String>,
                      body: Result<Json<ReadBody>, JsonRejection>| {
        let ranges = body?.0.ranges;
        answer(cloud, query, "data", Box::new(move |own| own.read(&ranges))).await
    };
    Router::new()
        .route("/api/v1/queries/{query}/files", get(list))
        .route("/api/v1/queries/{query}/files/read", post(read))
}

type Work = Box<dyn FnOnce(&QueryFiles) -> Result<Value, Refusal> + Send>;

/// The port shares its thread with the cloud's main loop, so the `work` gets another.
async fn answer(
    cloud: Cloud,
    query: String,
    key: &'static str,
    work: Work,
) -> Result<Response, Refusal> {
    let files = ask(&cloud, |reply| Request::Files(query, reply)).await?;
    let files = files.map_err(|why| Refusal::new(StatusCode::NOT_FOUND, why))?;
    let respond = move || {
        let body = json!({ "version": API_VERSION, key: work(&files)? });
        Ok(Json(body).into_response())
    };
    (tokio::task::spawn_blocking(respond).await).map_err(io::Error::other)?
}

impl QueryFiles {
    fn list(&self, deadline: Instant) -> Result<Value, Refusal> {
        let _between_commits = loop {
            match self.commits.0.try_read() {
                Ok(is_torn) if !*is_torn => break is_torn,
                _ if Instant::now() < deadline => {}
                _ => {
                    let why =
                        "the results are half written, because the cloud's disk is slow or full";
                    return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why));
                }
            }
            std::thread::sleep(POLL);
        };
        let (mut files, mut block) = (Vec::new(), Vec::new());
        for name in self.names(deadline)? {
            let Some(mut file) = self.open(&name)? else {
                continue;
            };
            let (mut bytes, mut checksums) = (0, Vec::new());
            while file.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)? > 0 {
                check_time(deadline)?;
                bytes += block.len() as u64;
                checksums.push(crc32fast::hash(&block));
                block.clear();
            }
            files.push(ListedFile {
                name,
                bytes,
                checksums,
            });
        }
        Ok(json!(files))
    }

    fn names(&self, deadline: Instant) -> Result<Vec<String>, Refusal> {
        let mut names = Vec::new();
        let mut folders = vec![self.partitions.clone().unwrap_or_default()];
        while let Some(folder) = folders.pop() {
            for entry in if_found(fs::read_dir(self.root.join(&folder)))?
                .into_iter()
                .flatten()
            {
                check_time(deadline)?;
                let entry = entry?;
                let name = folder.clone() + &entry.file_name().to_string_lossy();
                if (self.is_own)(&name) {
                    names.push(name);
                } else if self.partitions.is_some() && name.contains('=') && entry.path().is_dir() {
                    self.resolve(&name)?;
                    folders.push(name + "/");
                }
            }
        }
        names.sort();
        Ok(names)
    }

    /// What a file no longer has is left out.
    fn read(&self, ranges: &[Range]) -> Result<Value, Refusal> {
        if (ranges.iter()).fold(0, |sum: u64, range| sum.saturating_add(range.bytes)) > MAX_BYTES {
            let why = format!("ask for at most {MAX_BYTES} bytes at a time");
            return Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, why));
        }
        let read = |range: &Range| {
            let mut bytes = Vec::new();
            if let Some(mut file) = self.open(&range.name)? {
                file.seek(SeekFrom::Start(range.offset.min(file.metadata()?.len())))?;
                file.take(range.bytes).read_to_end(&mut bytes)?;
            }
            Ok(BASE64_STANDARD.encode(bytes))
        };
        ranges.iter().map(read).collect()
    }

    /// `None` if it has gone.
    fn open(&self, name: &str) -> Result<Option<File>, Refusal> {
        if !(self.is_own)(name) {
            let why = format!("the query has no file `{}`", name.escape_debug());
            return Err(Refusal::new(StatusCode::NOT_FOUND, why));
        }
        let path = self.resolve(name)?.filter(|path| path.is_file());
        Ok(path.map_or(Ok(None), |path| if_found(File::open(path)))?)
    }

    fn resolve(&self, name: &str) -> Result<Option<PathBuf>, Refusal> {
        match if_found(self.root.join(name).canonicalize())? {
            Some(path) if !path.starts_with(self.root.canonicalize()?) => {
                let why = format!("`{name}` is a link that leads out of the folder of results");
                Err(Refusal::new(StatusCode::CONFLICT, why))
            }
            path => Ok(path),
        }
    }
}

fn check_time(deadline: Instant) -> Result<(), Refusal> {
    let why = "the query's files are too many or too large to list in time; try again, or read \
               them on the cloud's machine with --input";
    match Instant::now() < deadline {
        true => Ok(()),
        false => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why)),
    }
}

/// Users may move results away at any time.
fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        let why = format!("the cloud cannot read its results: {error}");
        Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, why)
    }
}
