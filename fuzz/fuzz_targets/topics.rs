//! Whatever brokers and the cloud say to one another, or a file of topics holds, nothing panics.
#![no_main]

use fogline_topics::Config;
use fogline_topics::model::{Load, Model};
use fogline_topics::profile::parse_table;
use fogline_fuzz::golden_topics;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    golden_topics::hear(bytes);

    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    drop((Config::parse(text), parse_table(text)));
    if let Ok(model) = Model::parse(text) {
        let load = Load {
            work: 0.002,
            rate: 100.0,
        };
        for loads in [&[load][..], &[load; 2]] {
            assert!(model.p90s(loads, 1.0).iter().all(|p90| p90.is_finite()));
        }
    }
});
