//! A checkpoint whose checksum is right and whose body is anything is refused, or runs.
#![no_main]

use fogline::node::cloud::stored::Stored;
use fogline_base::encoding::decode;
use fogline_protocol::message::FogToCloud;
use fogline_store::Contents;
use fogline_fuzz::{JOB, golden_cloud, is_large};

const UPLINK: &[u8] = include_bytes!("../../tests/golden/cloud/uplink");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let body = bytes.to_vec();
    let stored = decode(bytes).or_else(|_| Stored::migrate(&Contents { version: 1, body }));
    let Ok(Stored { checkpoint, .. }) = stored else {
        return;
    };
    let mut batches = checkpoint
        .operators
        .iter()
        .flat_map(|operator| &operator.batches);
    if batches.any(|batch| is_large(batch)) {
        return;
    }
    let uplink: Vec<FogToCloud> = decode(UPLINK).unwrap();
    if let Ok(next) = golden_cloud::run(&JOB, Some(checkpoint), &uplink) {
        golden_cloud::run(&JOB, Some(next), &[]).unwrap();
    }
});
