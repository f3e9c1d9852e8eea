//! Whatever decodes is within the limit, and survives being encoded again.
#![no_main]

use fogline_protocol::columns::{decode_within, decoded_size, encode};

/// Small, so that runs are quick and the limit is often met.
const LIMIT: usize = 1 << 16;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(batch) = decode_within(bytes, LIMIT) {
        assert!(decoded_size(&batch) <= LIMIT);
        assert_eq!(decode_within(&encode(&batch), LIMIT), Ok(batch));
    }
});
