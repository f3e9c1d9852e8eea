//! Any frames from a stranger, through reassembly, and any bytes as each kind of message.
#![no_main]

use std::time::Duration;

use fogline_base::encoding::{decode, encode};
use fogline_protocol::frame::Frame;
use fogline_protocol::link::Listening;
use fogline_protocol::message::{CloudToFog, EdgeToFog, FogToCloud, FogToEdge, Hello, Record, Report};

/// Compares bytes, not values, because a NaN differs from itself.
macro_rules! assert_stable {
    ($bytes:expr, $($message:ty),*) => {$(
        if let Ok(messages) = decode::<Vec<$message>>($bytes) {
            let again = encode(&messages);
            assert_eq!(encode(&decode::<Vec<$message>>(&again).unwrap()), again);
        }
    )*};
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_stable!(
        bytes, Hello, Record, EdgeToFog, FogToEdge, FogToCloud, CloudToFog, Report
    );

    let frames: Vec<Vec<u8>> = decode(bytes).unwrap_or_default();
    let mut listening = Listening::new(Duration::from_secs(5), |_| 0);
    for (second, frame) in (0..).zip(frames) {
        let now = Duration::from_secs(second);
        listening.receive(now, 1, None, &frame);
        while listening.next_message(1).is_some() {}
        listening.send(1, &frame);
        for (_, answer) in listening.take_frames(now, true) {
            assert!(Frame::decode(&answer).is_ok());
        }
    }
});
