//! The name under which other systems keep an edge's messages while it is away.

use std::fs;

use tracing::warn;

use super::Options;
use fogline_base::encoding;
use fogline_store::{Document, FileDisk, Spool, StoreError};

/// Gives that name, and for a spool that is older than such names, the bare one that it has used.
///
/// Two fleets may both have an `edge-1`, so a mark follows the edge's name. It is chosen once for a data
/// directory. It is not random, so that a wiped edge gets what has waited for it.
pub fn names(
    disk: &mut FileDisk,
    options: &Options,
) -> Result<(String, Option<String>), StoreError> {
    let file = match Document::load(disk, Document::Session) {
        Err(StoreError::Damaged { path, reason }) => {
            warn!("{} is made again, because {reason}", path.display());
            None
        }
        file => file?,
    };
    let (mark, is_upgraded): (u32, bool) =
        match file.and_then(|file| encoding::decode(&file.body).ok()) {
            Some(stored) => stored,
            None => {
                let chosen = (fingerprint(options), Spool::exists(disk)?);
                Document::save(disk, Document::Session, &encoding::encode(&chosen))?;
                chosen
            }
        };
    let name = &options.name;
    Ok((
        format!("{name}-{mark:08x}"),
        is_upgraded.then(|| name.clone()),
    ))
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
