//! Any mixture of records and noise either is refused or gives a spool that works.
#![no_main]

use fogline_base::encoding::encode;
use fogline_store::{Disk, MemoryDisk, Spool};
use fogline_fuzz::{checksum, seal};

const ID: u64 = 7;

/// A seq, the one before, whether that was synced, the payload, and noise to follow.
type RecordRecipe<'a> = (u8, u8, bool, &'a [u8], &'a [u8]);
/// The boot, the last seq synced and the last trimmed.
type Ledger = (u8, u8, u8);

/// Few seqs, so that they often collide.
fn seq(byte: u8) -> u64 {
    match byte {
        u8::MAX => u64::MAX,
        _ => u64::from(byte >> 4) << 32 | u64::from(byte & 15),
    }
}

fn record(&(this, previous, after_sync, payload, noise): &RecordRecipe) -> Vec<u8> {
    let id = ID.to_le_bytes();
    let header = [
        &seq(this).to_le_bytes()[..],
        &seq(previous).to_le_bytes(),
        &[after_sync.into()],
        &(payload.len() as u32).to_le_bytes(),
        &[0; 4],
        &checksum(&[&id, payload]),
    ]
    .concat();
    [&header[..], &checksum(&[&id, &header]), payload, noise].concat()
}

libfuzzer_sys::fuzz_target!(|input: (Ledger, u8, Vec<(u8, Vec<RecordRecipe>)>)| {
    let ((boot, synced, trimmed), trim, segments) = input;
    let mut disk = MemoryDisk::new();
    let ledger = encode(&(
        1_u64,
        ID,
        u32::from(boot),
        seq(synced),
        seq(trimmed),
        None::<u8>,
    ));
    disk.write("spool-a.ledger", 0, &seal(b"FOGLLEDG", &ledger))
        .unwrap();
    for (first, records) in segments {
        let mut bytes = seal(b"FOGLSEGM", &[]);
        bytes.extend(records.iter().flat_map(record));
        disk.write(&format!("spool-{:016x}.segment", seq(first)), 0, &bytes)
            .unwrap();
    }

    let Ok((mut spool, recovery)) = Spool::open(disk, 1000, 0) else {
        return;
    };
    spool.trim(seq(trim)).unwrap();
    let appended = spool.append(b"new", b"").unwrap();
    spool.sync().unwrap();
    let mut last = 0;
    while let Some((next, _)) = spool.read_after(last).unwrap() {
        assert!(next > last);
        last = next;
    }
    assert_eq!(last, appended);
    for damage in recovery.damage.into_iter().chain(spool.take_damage()) {
        assert!(damage.after < damage.through, "{damage}");
        assert!(damage.to_string().starts_with("lost"));
    }
    spool.trim(last).unwrap();
    assert_eq!(spool.bytes(), 0);
});
