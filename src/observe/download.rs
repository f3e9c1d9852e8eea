//! Copies a query's result files from the cloud, as they were between two commits.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use ureq::http::Method;

use super::result_files::{BLOCK_BYTES, ListedFile, MAX_BYTES, Range};
use super::{Client, ClientError};

/// Each after the first fetches only what has changed.
const MAX_LISTINGS: usize = 20;
/// It keeps a request within the port's limit on bodies.
const MAX_REQUEST_BYTES: usize = 40_000;
/// What a range takes in a request besides its name, at most.
const RANGE_BYTES: usize = 80;

struct LocalCopy {
    /// Numbered, so that no name from the cloud becomes a path here.
    path: PathBuf,
    /// By each block's offset.
    checksums: BTreeMap<u64, u32>,
}

struct Download<'a> {
    client: &'a Client,
    route: String,
    folder: &'a Path,
    copies: BTreeMap<String, LocalCopy>,
    /// How much to ask for at once. It falls if the link is too slow for the port's time limit.
    request_bytes: u64,
}

impl Client {
    /// Gives each file's name on the cloud, with the path of its copy in `folder`.
    pub fn download(
        &self,
        query: &str,
        folder: &Path,
        is_stopped: &dyn Fn() -> bool,
    ) -> anyhow::Result<BTreeMap<String, PathBuf>> {
        let encoded = String::from_iter(query.bytes().map(|byte| format!("%{byte:02X}")));
        let mut download = Download {
            client: self,
            route: format!("queries/{encoded}/files"),
            folder,
            copies: BTreeMap::new(),
            request_bytes: MAX_BYTES,
        };
        for _ in 0..MAX_LISTINGS {
            let files = download.list()?;
            let mut stale = download.stale_blocks(&files);
            while !stale.is_empty() {
                ensure!(!is_stopped(), "stopped while fetching `{query}`");
                download.fetch_some(&mut stale)?;
            }
            if download.stale_blocks(&files).is_empty() {
                return files
                    .into_iter()
                    .map(|file| download.finish(file))
                    .collect();
            }
        }
        bail!(
            "the results of `{query}` change faster than they can be fetched; give it a longer \
             `refresh`, or ask on the cloud's machine"
        )
    }
}

impl Download<'_> {
    fn list(&self) -> anyhow::Result<Vec<ListedFile>> {
        let mut body = self.client.call(Method::GET, &self.route, String::new())?;
        serde_json::from_value(body["files"].take()).context("the cloud's list of files is damaged")
    }

    /// The ends of files come first, since a correction is likeliest to change those.
    fn stale_blocks(&self, files: &[ListedFile]) -> VecDeque<Range> {
        let mut blocks = Vec::new();
        for file in files {
            let copy = self.copies.get(&file.name);
            let offsets = (0..file.bytes).step_by(BLOCK_BYTES as usize);
            for (offset, checksum) in offsets.zip(&file.checksums) {
                if copy.and_then(|copy| copy.checksums.get(&offset)) != Some(checksum) {
                    let range = Range {
                        name: file.name.clone(),
                        offset,
                        bytes: BLOCK_BYTES.min(file.bytes - offset),
                    };
                    blocks.push((file.bytes - offset, range));
                }
            }
        }
        blocks.sort_by_key(|&(from_end, _)| from_end);
        blocks.into_iter().map(|(_, range)| range).collect()
    }

    fn fetch_some(&mut self, stale: &mut VecDeque<Range>) -> anyhow::Result<()> {
        let (mut bytes, mut text) = (0, 0);
        let fitting = stale.iter().take_while(|range| {
            (bytes, text) = (bytes + range.bytes, text + range.name.len() + RANGE_BYTES);
            bytes <= self.request_bytes && text <= MAX_REQUEST_BYTES
        });
        let count = fitting.count().max(1);
        let body = json!({ "ranges": Vec::from_iter(stale.range(..count)) }).to_string();
        let route = format!("{}/read", self.route);
        let answer = match self.client.call(Method::POST, &route, body) {
            Err(ClientError::Unreachable { .. }) if self.request_bytes > BLOCK_BYTES => {
                self.request_bytes /= 2;
                return Ok(());
            }
            answer => answer?,
        };
        for (index, range) in stale.drain(..count).enumerate() {
            let data = answer["data"][index].as_str();
            let data = data.and_then(|data| BASE64_STANDARD.decode(data).ok());
            let data = data.context("the cloud has sent a damaged block")?;
            let (copy, file) = self.open(range.name)?;
            file.write_all_at(&data, range.offset)
                .with_context(|| format!("cannot write to {}", copy.path.display()))?;
            copy.checksums.insert(range.offset, crc32fast::hash(&data));
        }
        Ok(())
    }

    fn open(&mut self, name: String) -> anyhow::Result<(&mut LocalCopy, File)> {
        let path = self.folder.join(self.copies.len().to_string());
        let checksums = BTreeMap::new();
        let copy = (self.copies.entry(name)).or_insert(LocalCopy { path, checksums });
        let mut options = File::options();
        let file = (options.write(true).create(true).truncate(false)).open(&copy.path)?;
        Ok((copy, file))
    }

    fn finish(&mut self, listed: ListedFile) -> anyhow::Result<(String, PathBuf)> {
        let (copy, file) = self.open(listed.name.clone())?;
        file.set_len(listed.bytes)?;
        Ok((listed.name, copy.path.clone()))
    }
}
