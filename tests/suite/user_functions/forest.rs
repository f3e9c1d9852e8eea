//! `examples/forest`.

use std::fs;
use std::path::Path;

use fogline_protocol::status::CloudStatus;

use crate::support::cluster::Cluster;
use crate::support::command::assert_succeeds;
use crate::support::{answers, python};

#[test]
fn it_finds_the_dear_fares_and_adaptive_runs_it_on_the_strong_fog_alone() {
    let Some(mut python) = python::with("csv") else {
        return;
    };
    let mut cluster = Cluster::new();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/forest");
    let training = python.arg(example.join("train.py")).arg("--out");
    let output = training.arg(cluster.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    fs::copy(example.join("job.sql"), cluster.path("job.sql")).unwrap();

    assert_succeeds(
        &cluster.path(""),
        "run job.sql --input trips=trips.csv --out alone",
    );
    let hours = answers::read(&cluster.path("alone/overcharging.csv")).split_off(1);
    let suspects: u32 = hours
        .iter()
        .map(|hour| hour[2].parse::<u32>().unwrap())
        .sum();
    // The script overcharges 200 trips, and trains on those too.
    assert!((190..=200).contains(&suspects), "{suspects}");

    cluster.cloud(
        &cluster.path("job.sql"),
        "--period 250ms --bandwidth 5KB/s --expect-edges 2",
    );
    for (shard, fog, flags) in [(1, "weak", "--cpu-budget 0.0001"), (2, "strong", "")] {
        cluster.fog(fog, flags);
        let flags = format!("--shard {shard}/2 --speed 600");
        cluster.edge(
            &format!("{fog}-edge"),
            &[fog],
            &["trips=trips.csv".into()],
            &flags,
        );
    }
    let scores = |status: &CloudStatus, cut: &[usize]| {
        (cut.iter()).any(|&op| status.operators[op].contains("expected"))
    };
    let status = cluster.wait_for_status("the strong fog scores", |status| {
        (status.fogs.iter()).any(|fog| fog.name == "strong" && scores(status, &fog.cut))
    });
    cluster.hurry("weak-edge");
    cluster.hurry("strong-edge");
    cluster.wait_for_text(
        "out/overcharging.csv",
        &cluster.read("alone/overcharging.csv"),
    );
    let mut moves = status.decisions.iter();
    assert!(!moves.any(|own| own.fog == "weak" && scores(&status, &own.cut)));
}
