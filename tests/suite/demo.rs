//! `fogline demo`, faster than anyone would watch it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use rustix::process::{Signal, kill_process};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::support::cluster::wait_for;
use crate::support::command::{assert_refused, fogline};
use crate::support::{answers, shared};

/// Runs it to the end, and returns its summary.
fn demo(dir: &Path, flags: &str, paths: &[(&str, &Path)]) -> String {
    let mut command = fogline(dir, &format!("demo --out out {flags}"));
    for (flag, path) in paths {
        command.arg(flag).arg(path);
    }
    let output = command.output().unwrap();
    let (summary, log) = (
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    );
    assert!(output.status.success(), "{summary}{log}");
    assert!(
        summary.contains("equals the single-process answer"),
        "{summary}"
    );
    assert!(!log.contains('\x1b'), "escape codes went to a pipe");
    assert!(log.contains("Dashboard: http://127.0.0.1:"), "{log}");
    assert_eq!(log.contains("synthetic"), paths.is_empty(), "{log}");
    summary
}

#[test]
fn the_synthetic_day_moves_operators_and_saves_bytes() {
    let dir = tempfile::tempdir().unwrap();
    // The budget is one that even a starved machine exceeds.
    let summary = demo(dir.path(), "--speed 6000 --uplink-max 5KB/s", &[]);
    assert!(!summary.contains(" 0 replicate"), "{summary}");
    assert!(summary.contains("saved ("), "{summary}");
}

/// Runs it with `--stay`, asks its cloud once it has ended, and returns its summary and its log.
fn stay(flags: &str) -> (String, String) {
    let dir = tempfile::tempdir().unwrap();
    let mut command = fogline(dir.path(), &format!("demo --stay {flags}"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut demo = command.spawn().unwrap();
    let (mut stderr, mut log) = (BufReader::new(demo.stderr.take().unwrap()), String::new());
    while !log.contains("keep running") {
        assert_ne!(stderr.read_line(&mut log).unwrap(), 0, "{log}");
    }
    let address = log.split_once("Dashboard: http://").expect(&log).1;
    let address = address.split_once('/').unwrap().0;
    let status = fogline(dir.path(), &format!("status --api {address}")).output();
    kill_process(rustix::process::Pid::from_child(&demo), Signal::INT).unwrap();
    let (status, output) = (status.unwrap(), demo.wait_with_output().unwrap());
    assert!(status.status.success(), "{status:?}");
    assert!(output.status.success(), "{log}");
    (String::from_utf8(output.stdout).unwrap(), log)
}

#[test]
fn the_taxis_stay_once_their_answer_is_checked() {
    let (summary, _) = stay("--speed max");
    assert!(summary.contains("equals the single-process"), "{summary}");
}

#[test]
#[ignore = "takes a minute on a quiet machine; run `make trials`"]
fn a_topic_surges_late_enough_to_be_watched_and_is_moved() {
    let begun = Instant::now();
    let (summary, log) = stay("--topics");
    assert!(figure(&summary, " moves") > 0, "{summary}{log}");
    assert!(begun.elapsed().as_secs() >= 60);
}

#[test]
fn a_cold_room_sounds_its_alarm_through_an_outage_and_the_averages_are_corrected() {
    let (summary, log) = stay("--sensors");
    let places = [
        "loses its uplink",
        "ALARM in room-2",
        "uplink back",
        "corrected from",
    ];
    assert!(
        places.map(|text| log.find(text).expect(text)).is_sorted(),
        "{log}"
    );
    assert!(summary.contains("windows now equal"), "{summary}");
}

#[test]
fn it_picks_a_job_for_a_real_day_and_a_real_month() {
    let Some(shared) = shared::dir() else { return };
    for (file, speed, key) in [
        ("yellow_2015-12-01_day.csv.gz", "20000", "km_east"),
        ("green_tripdata_2023-01.parquet", "500000", "pickup_zone"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let data = shared.join("data").join(file);
        demo(
            dir.path(),
            &format!("--speed {speed}"),
            &[("--data", &data)],
        );
        let revenue = answers::read(&dir.path().join("out/revenue.csv"));
        assert_eq!(revenue[0][1], key);
        assert!(revenue.len() > 1_000, "{file}");
    }
}

/// The number before `word` in a summary.
fn figure(summary: &str, word: &str) -> u32 {
    let before = summary.split_once(word).expect(summary).0;
    let digits = before.rsplit(|c: char| !c.is_ascii_digit()).next();
    digits.unwrap().parse().expect(summary)
}

#[test]
fn a_real_month_takes_few_moves_and_saves_most_bytes_at_any_speed() {
    let Some(shared) = shared::dir() else { return };
    let data = shared.join("data/green_tripdata_2025-03.parquet");
    for flags in ["--speed 200000", "--speed max"] {
        let dir = tempfile::tempdir().unwrap();
        let summary = demo(dir.path(), flags, &[("--data", &data)]);
        let moves = [" replicate", " withdraw", " adjust"].map(|kind| figure(&summary, kind));
        assert!((4..=12).contains(&moves.iter().sum::<u32>()), "{summary}");
        assert!(figure(&summary, "%)") >= 50, "{summary}");
    }
}

#[test]
fn a_file_that_is_not_trips_is_a_usage_error() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("pets.csv"), "name,legs\ncat,4\n").unwrap();
    assert_refused(dir.path(), "demo --data pets.csv", "legs");
    assert_refused(dir.path(), "demo --data absent.csv", "absent.csv");
}

/// Each process that has not ended, with its parent.
fn processes() -> Vec<(Pid, Option<Pid>)> {
    let mut system = System::new();
    let kind = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, kind);
    let alive = system
        .processes()
        .values()
        .filter(|p| p.status() != ProcessStatus::Zombie);
    alive
        .map(|process| (process.pid(), process.parent()))
        .collect()
}

#[test]
fn no_process_is_left_behind_however_it_ends() {
    let trips = (0..60).map(|minute| format!("2025-03-01 08:{minute:02}:00,7\n"));
    let trips = format!("pickup_time,pickup_zone\n{}", trips.collect::<String>());
    for signal in [Signal::INT, Signal::KILL] {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("trips.csv"), &trips).unwrap();
        let mut command = fogline(dir.path(), "demo --data trips.csv --speed 1");
        command.env("TMPDIR", dir.path()).stderr(Stdio::null());
        let mut demo = command.spawn().unwrap();
        let parent = Some(Pid::from_u32(demo.id()));
        let children = wait_for("nine nodes have started", || {
            let children = processes().into_iter().filter(|(_, of)| *of == parent);
            Some(children.map(|(pid, _)| pid).collect::<Vec<_>>()).filter(|pids| pids.len() == 9)
        });

        kill_process(rustix::process::Pid::from_child(&demo), signal).unwrap();
        let status = demo.wait().unwrap();
        let are_gone = || processes().iter().all(|(pid, _)| !children.contains(pid));
        if signal == Signal::INT {
            assert!(status.success() && are_gone());
            assert_eq!(
                fs::read_dir(dir.path()).unwrap().count(),
                1,
                "files were left"
            );
        }
        wait_for("the nodes have ended", || are_gone().then_some(()));
    }
}
