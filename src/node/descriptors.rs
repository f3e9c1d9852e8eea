//! The process's limit on open files, of which each peer takes one.

use rustix::process::{Resource, getrlimit, setrlimit};
use tracing::warn;

use fogline_transport::SPARE_DESCRIPTORS;

/// For the cloud's files, sinks and HTTP port.
const OWN_DESCRIPTORS: usize = 256;

/// Raises the soft limit to the hard one, and gives the limit that then holds. The usual 1,024 is
/// for the sake of `select`, which nothing here calls.
pub fn raise_limit() -> usize {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // If this is refused, the old limit stands.
    let _ = setrlimit(Resource::Nofile, limit);
    let limit = getrlimit(Resource::Nofile).current;
    limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX))
}

/// How many of the `wanted` fogs the cloud can take and still open its checkpoint.
pub fn make_room_for_fogs(wanted: usize) -> usize {
    let (limit, others) = (raise_limit(), SPARE_DESCRIPTORS + OWN_DESCRIPTORS);
    let room = limit.saturating_sub(others).max(1);
    if room < wanted {
        warn!(
            "taking at most {room} fogs, since this process may open only {limit} files; for {wanted}, raise `ulimit -Hn` or systemd's LimitNOFILE to {}",
            wanted + others
        );
    }
    room.min(wanted)
}
