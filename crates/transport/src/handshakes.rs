//! Counts a port's unfinished handshakes, so that strangers cannot take every place on it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use super::limits::{MAX_PENDING_FROM_HOST, MAX_PENDING_HANDSHAKES};

/// A handshake counts as unfinished until this is dropped.
pub type Permit = Arc<()>;

#[derive(Default)]
pub struct Handshakes(BTreeMap<IpAddr, std::sync::Weak<()>>);

impl Handshakes {
    pub fn is_full(&self) -> bool {
        let pending = self.0.values().map(|host| host.strong_count());
        pending.sum::<usize>() >= MAX_PENDING_HANDSHAKES
    }

    /// `None` if a remote host has too many already.
    pub fn begin(&mut self, host: IpAddr) -> Option<Permit> {
        let host = host.to_canonical();
        self.0.retain(|_, pending| pending.strong_count() > 0);
        let pending = self.0.entry(host).or_default();
        if !host.is_loopback() && pending.strong_count() >= MAX_PENDING_FROM_HOST {
            return None;
        }
        let permit = pending.upgrade().unwrap_or_default();
        *pending = Arc::downgrade(&permit);
        Some(permit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_host_has_a_share_and_loopback_has_all() {
        let mut handshakes = Handshakes::default();
        let [remote, local] = ["192.0.2.1", "127.0.0.1"].map(|host| host.parse().unwrap());
        let mut permits: Vec<_> = (0..100).filter_map(|_| handshakes.begin(remote)).collect();
        assert_eq!(permits.len(), MAX_PENDING_FROM_HOST);
        while !handshakes.is_full() {
            permits.push(handshakes.begin(local).unwrap());
        }
        assert_eq!(permits.len(), MAX_PENDING_HANDSHAKES);
        permits.remove(0);
        assert!(!handshakes.is_full() && handshakes.begin(remote).is_some());
    }
}
