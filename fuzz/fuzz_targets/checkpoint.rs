//! A checkpoint whose checksum is right and whose body is anything is refused, or runs.
#![no_main]

use fogline::node::cloud::checkpoint_store::Disks;
use fogline_base::encoding::decode;
use fogline_fuzz::{JOB, golden_cloud, seal};
use fogline_protocol::message::FogToCloud;
use fogline_store::{Disk, Document, MemoryDisk};

const UPLINK: &[u8] = include_bytes!("../../tests/golden/cloud/uplink");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let uplink: Vec<FogToCloud> = decode(UPLINK).unwrap();
    let (mut released, mut latest) = <(Disks<MemoryDisk>, Disks<MemoryDisk>)>::default();
    (released.data.write("checkpoint", 0, &seal(b"FOGLCKPT", bytes))).unwrap();
    // This gives the body a journal to refer to.
    golden_cloud::run(&JOB, &latest, &uplink).unwrap();
    Document::save(&mut latest.data, Document::Checkpoint, bytes).unwrap();
    for disks in [released, latest] {
        if golden_cloud::run(&JOB, &disks, &uplink).is_ok() {
            golden_cloud::run(&JOB, &disks, &[]).unwrap();
        }
    }
});
