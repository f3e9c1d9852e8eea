//! What several topics need.

pub mod answers;
pub mod case;
pub mod certificate;
pub mod cluster;
pub mod command;
pub mod crowd;
pub mod duckdb;
pub mod examples;
pub mod fleet;
pub mod golden_cloud;
pub mod golden_topics;
pub mod influxdb;
pub mod mosquitto;
pub mod numbers;
pub mod postgres;
pub mod prometheus;
pub mod python;
pub mod readings;
pub mod real_day;
pub mod relay;
pub mod shared;
pub mod workspace;

/// Says why a test cannot run here. In CI that is a failure.
pub fn skip(missing: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{missing}");
    // Straight to the stream, because the test harness swallows what `eprintln!` writes.
    let line = format!("skipped: {missing}\n");
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}
