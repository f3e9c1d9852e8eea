//! The name under which other systems keep an edge's messages while it is away.

use std::fs;

use super::Options;
use crate::store::{Document, FileDisk, Spool, StoreError};

/// It is chosen once for a data directory. Two fleets may both have an `edge-1`, so it also depends on
/// the machine and the directory. It is not random, so that a wiped edge gets what has waited for it.
pub fn name(disk: &mut FileDisk, options: &Options) -> Result<String, StoreError> {
    let suffix = match Document::load(disk, Document::Session)? {
        Some(file) => String::from_utf8_lossy(&file.body).into_owned(),
        None => {
            // A spool that is older than this file has its messages waiting under the bare name.
            let suffix = match Spool::exists(disk)? {
                true => String::new(),
                false => format!("-{:08x}", fingerprint(options)),
            };
            Document::save(disk, Document::Session, suffix.as_bytes())?;
            suffix
        }
    };
    Ok(format!("{}{suffix}", options.name))
}

/// Machines that were cloned from one image have the same id, but not the same network cards.
fn fingerprint(options: &Options) -> u32 {
    let cards = glob::glob("/sys/class/net/*/device")
        .into_iter()
        .flatten()
        .flatten();
    let files = cards.map(|device| device.with_file_name("address"));
    let files = files.chain(["/etc/machine-id", "/proc/sys/kernel/hostname"].map(Into::into));
    let mut hasher = crc32fast::Hasher::new();
    files
        .flat_map(fs::read)
        .for_each(|bytes| hasher.update(&bytes));
    let dir = std::path::absolute(&options.data_dir).unwrap_or_default();
    hasher.update(dir.as_os_str().as_encoded_bytes());
    hasher.update(options.fogs.concat().as_bytes());
    hasher.finalize()
}
