//! A node's keys directory. Each file holds one CURVE key as 40 characters of Z85, and a peer's may go on with a [`Grant`].
//!
//! ```text
//! NAME.key            this node's secret key
//! NAME.pub            its public key, to hand to others
//! accept/PEER.pub     who may connect to this node, and under which name
//! upstream/PEER.pub   whom this node may connect to
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use fogline_base::lock::lock;
use fogline_base::text::as_utf8;
use omq_tokio::{CurveKeypair, CurvePublicKey, CurveSecretKey};

use super::{Grant, TransportError};

pub const ACCEPT_DIR: &str = "accept";
pub const UPSTREAM_DIR: &str = "upstream";
pub const SECRET_EXTENSION: &str = "key";
pub const PUBLIC_EXTENSION: &str = "pub";

pub(super) type PublicKey = [u8; 32];

/// A key pair as it is written in files.
pub struct KeyText {
    pub public: String,
    pub secret: String,
}

pub fn generate() -> KeyText {
    let pair = CurveKeypair::generate();
    KeyText {
        public: pair.public.to_z85(),
        secret: pair.secret.to_z85(),
    }
}

pub(super) fn read_own(dir: &Path, name: &str) -> Result<CurveKeypair, TransportError> {
    let path = dir.join(format!("{name}.{SECRET_EXTENSION}"));
    let (secret, _) =
        read_key(&path, CurveSecretKey::from_z85).map_err(|e| TransportError::key(&path, e))?;
    if fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
        tracing::warn!("other users can read {}; chmod it to 600", path.display());
    }
    let public = secret.derive_public();
    Ok(CurveKeypair { public, secret })
}

fn read_key<K>(path: &Path, decode: fn(&str) -> omq_tokio::Result<K>) -> io::Result<(K, Grant)> {
    const KEY_CHARS: usize = 40;
    const MAX_BYTES: u64 = 64_000;
    let not_a_key = || io::Error::other("it is not a key of 40 Z85 characters");
    // Opening a named pipe would wait for ever.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(not_a_key());
    }
    let mut text = String::new();
    as_utf8(File::open(path)?.take(MAX_BYTES)).read_to_string(&mut text)?;
    let (key, rest) = text.trim().split_once('\n').unwrap_or((&text, ""));
    let key = Some(key.trim()).filter(|key| key.len() == KEY_CHARS);
    let key = key.and_then(|key| decode(key).ok()).ok_or_else(not_a_key)?;
    Ok((key, Grant::parse(rest).map_err(io::Error::other)?))
}

/// Whose a public key is.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Holder {
    pub name: Arc<str>,
    pub grant: Arc<Grant>,
}

/// The public keys in one directory, as of the last [`KeyRing::refresh`].
pub(super) struct KeyRing {
    dir: PathBuf,
    listing: Mutex<Listing>,
}

#[derive(Default)]
struct Listing {
    holders: BTreeMap<PublicKey, Holder>,
    /// Kept so that each is logged once.
    complaints: Vec<String>,
    /// When the directory had last changed, unless that was too recent to tell from a later change.
    changed: Option<SystemTime>,
    /// How many refreshes have found it unchanged, and so read nothing.
    skipped: usize,
}

/// A file that is overwritten leaves its directory unchanged. So all are read now and then: on
/// average, about this many for each refresh.
const KEYS_PER_REFRESH: usize = 8;

/// The coarsest tick of a file system's clock.
const TIME_GRAIN: Duration = Duration::from_secs(2);

impl Listing {
    fn may_skip(&mut self, changed: Option<SystemTime>) -> bool {
        self.skipped += 1;
        changed.is_some()
            && changed == self.changed
            && self.skipped * KEYS_PER_REFRESH < self.holders.len()
    }
}

impl KeyRing {
    pub fn open(dir: PathBuf) -> Self {
        let listing = Mutex::default();
        let ring = Self { dir, listing };
        ring.refresh();
        ring
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn holder_of(&self, key: &PublicKey) -> Option<Holder> {
        self.listing().holders.get(key).cloned()
    }

    pub(crate) fn keys_where(&self, holds: impl Fn(&PublicKey, &Holder) -> bool) -> Vec<PublicKey> {
        let listing = self.listing();
        let found = listing.holders.iter().filter(|(key, own)| holds(key, own));
        found.map(|(key, _)| *key).collect()
    }

    pub fn check(&self) -> Result<(), TransportError> {
        match self.listing().complaints.first() {
            Some(complaint) => Err(TransportError::key(&self.dir, complaint)),
            None => Ok(()),
        }
    }

    pub fn refresh(&self) {
        let changed = fs::metadata(&self.dir).and_then(|dir| dir.modified()).ok();
        if self.listing().may_skip(changed) {
            return;
        }
        let changed = changed.filter(|time| time.elapsed().is_ok_and(|age| age > TIME_GRAIN));
        let fresh = match list(&self.dir) {
            Ok(listing) => listing,
            // A flood of connections can use up the descriptors, and must not evict good peers.
            Err(error) if is_out_of_descriptors(&error) => return,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Listing::default(),
            Err(error) => Listing {
                complaints: vec![format!("cannot read {}: {error}", self.dir.display())],
                ..Listing::default()
            },
        };
        let mut listing = self.listing();
        for complaint in &fresh.complaints {
            if !listing.complaints.contains(complaint) {
                tracing::warn!("{complaint}");
            }
        }
        *listing = Listing { changed, ..fresh };
    }

    fn listing(&self) -> MutexGuard<'_, Listing> {
        lock(&self.listing)
    }
}

fn list(dir: &Path) -> io::Result<Listing> {
    let mut complaints = Vec::new();
    let mut claims = BTreeMap::<PublicKey, Vec<Holder>>::new();
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        let name = path.file_stem().and_then(|stem| stem.to_str());
        let Some(name) = name.filter(|_| path.extension() == Some(PUBLIC_EXTENSION.as_ref()))
        else {
            continue;
        };
        match read_key(&path, CurvePublicKey::from_z85) {
            Ok((key, grant)) => claims.entry(key.0).or_default().push(Holder {
                name: name.into(),
                grant: grant.into(),
            }),
            Err(error) if is_out_of_descriptors(&error) => return Err(error),
            Err(error) => complaints.push(format!("ignoring {}: {error}", path.display())),
        }
    }
    let mut holders = BTreeMap::new();
    for (key, claims) in claims {
        if let [holder] = claims.as_slice() {
            holders.insert(key, holder.clone());
        } else {
            let mut names = Vec::from_iter(claims.into_iter().map(|holder| holder.name));
            names.sort();
            complaints.push(format!(
                "ignoring {} in {}: one key cannot have several names",
                names.join(" and "),
                dir.display()
            ));
        }
    }
    Ok(Listing {
        holders,
        complaints,
        ..Listing::default()
    })
}

fn is_out_of_descriptors(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_ring_sees_a_removal_at_once_and_an_overwritten_file_in_the_end() {
        let dir = tempfile::tempdir().unwrap();
        let file = |number: usize| dir.path().join(format!("{number}.pub"));
        for number in 0..3 * KEYS_PER_REFRESH {
            fs::write(file(number), CurvePublicKey([number as u8; 32]).to_z85()).unwrap();
        }
        let long_ago = SystemTime::UNIX_EPOCH;
        File::open(&dir).unwrap().set_modified(long_ago).unwrap();
        let ring = KeyRing::open(dir.path().into());
        let knows = |number| {
            ring.refresh();
            ring.holder_of(&[number; 32]).is_some()
        };
        fs::write(file(0), CurvePublicKey([99; 32]).to_z85()).unwrap();
        assert_eq!([99; 3].map(knows), [false, false, true]);
        fs::remove_file(file(1)).unwrap();
        assert!(!knows(1));
    }
}
