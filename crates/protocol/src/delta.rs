//! Compresses each of a series of similar documents against the one before.

use bytes::Bytes;
use zstd::bulk::{Compressor, Decompressor};

use crate::frame::Reason;

/// The most that a node's status may take: room for a broker with a few thousand busy topics.
pub const MAX_STATUS_BYTES: usize = 4_000_000;

/// The same once compressed.
const MAX_DELTA_BYTES: usize = 500_000;

/// One end of a series. Both ends must see every document, in order.
#[derive(Default)]
pub struct Deltas {
    last: Bytes,
}

impl Deltas {
    /// A document that is too large arrives as an empty one.
    pub fn encode(&mut self, document: Bytes) -> Bytes {
        let compress = |mut compressor: Compressor| compressor.compress(&document);
        let delta = (document.len() <= MAX_STATUS_BYTES)
            .then(|| Compressor::with_dictionary(0, &self.last).and_then(compress));
        match delta {
            Some(Ok(delta)) if delta.len() <= MAX_DELTA_BYTES => {
                self.last = document;
                delta.into()
            }
            _ => Bytes::new(),
        }
    }

    pub fn decode(&mut self, delta: &[u8]) -> Result<Bytes, Reason> {
        if delta.is_empty() {
            return Ok(Bytes::new());
        }
        let document = Decompressor::with_dictionary(&self.last)
            .and_then(|mut decompressor| decompressor.decompress(delta, MAX_STATUS_BYTES))
            .map_err(|error| Reason::Violation(format!("a status cannot be read: {error}")))?;
        // A copy, since the buffer may have room for the largest.
        self.last = Bytes::copy_from_slice(&document);
        Ok(self.last.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_change_costs_little_and_too_much_arrives_as_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let first: Vec<u8> = (0..3_000).map(|_| rng.alphanumeric() as u8).collect();
        let second = [&first[..1_000], b"changed", &first[1_007..]].concat();
        let (mut sender, mut receiver) = (Deltas::default(), Deltas::default());
        let mut carry = |document: &[u8]| {
            let delta = sender.encode(Bytes::copy_from_slice(document));
            (delta.len(), receiver.decode(&delta).unwrap())
        };
        assert_eq!(carry(&first).1, first);
        assert_eq!(carry(&vec![0; MAX_STATUS_BYTES + 1]), (0, Bytes::new()));
        let (bytes, document) = carry(&second);
        assert!(bytes < 50 && document == second, "{bytes}");
    }

    #[test]
    fn noise_and_bombs_are_errors() {
        let bomb = zstd::bulk::compress(&vec![0; MAX_STATUS_BYTES + 1], 0).unwrap();
        for delta in [&b"noise"[..], &bomb] {
            assert!(Deltas::default().decode(delta).is_err());
        }
    }
}
