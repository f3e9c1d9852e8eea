//! A document loads only if it is exactly what was saved, and any outbox state can be recovered.
#![no_main]

use fogline_base::encoding::decode;
use fogline_store::{Disk, Document, MemoryDisk, Outbox};
use fogline_fuzz::seal;

const ENVELOPE_BYTES: usize = 22;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut disk = MemoryDisk::new();
    disk.write("checkpoint", 0, bytes).unwrap();
    if let Ok(Some(file)) = Document::load(&mut disk, Document::Checkpoint)
        && file.version == 1
    {
        let sealed = seal(b"FOGLCKPT", &file.body);
        assert!(bytes.starts_with(&sealed));
    }

    if let Some(Ok(state)) = bytes.get(ENVELOPE_BYTES..).map(decode) {
        disk.write("fares.csv", 0, b"zone,fare\nHarb").unwrap();
        let outbox = Outbox::open(disk, MemoryDisk::new(), MemoryDisk::new(), state);
        assert_eq!(outbox.unwrap().staged_bytes(), 0);
    }
});
