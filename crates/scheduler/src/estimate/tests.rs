use super::*;
use crate::OpSample;
use crate::tests::rig::{ONE_BATCH, PERIOD, ROOMY};
use fogline_plan::graph::shapes;

fn half(ops: [OpSample; 2]) -> HalfSample {
    HalfSample {
        span_micros: PERIOD.as_micros() as u64,
        ops: ops.into(),
    }
}

/// A report from a fog whose source got `rows` rows of 10 bytes.
fn report(rows: u64, partial: OpSample) -> FogSample {
    let source = OpSample {
        rows_out: rows,
        bytes_out: rows * 10,
        ..OpSample::default()
    };
    FogSample {
        half: half([source, partial]),
        capacity: ROOMY,
        backlog_bytes: 0,
        topic_backlog_bytes: 0,
        topics_fall_behind: false,
        arrivals: ONE_BATCH,
        frame_bytes: 0,
    }
}

fn feed(estimator: &mut Estimator, sample: &FogSample) -> Profile {
    estimator.report(sample, PERIOD);
    estimator.profile(&shapes::chain(1))
}

fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual / expected - 1.0).abs() <= tolerance,
        "{actual} is not {expected}"
    );
}

#[test]
fn a_partial_is_valued_over_whole_cycles_and_before_the_first() {
    let mut estimator = Estimator::new(&shapes::chain(1));
    for round in 1..=100 {
        // Every key turns up at once, and the 800 bytes of state leave every five seconds.
        let flushes = u64::from(round % 20 == 0);
        let partial = OpSample {
            rows_in: 100,
            flushes,
            bytes_out: 800 * flushes,
            pending_bytes: 800 * (1 - flushes),
            ..OpSample::default()
        };
        let bytes = feed(&mut estimator, &report(100, partial)).loads[1].bytes;
        let seconds = f64::from(round.min(20)) / 4.0;
        assert_near(bytes, 800.0 / seconds, 0.04);
    }
}

#[test]
fn either_half_can_measure_an_operator() {
    let replicable = shapes::chain(1);
    let partial = OpSample {
        rows_in: 100,
        bytes_out: 50,
        flushes: 1,
        cpu_micros: 25_000,
        state_bytes: 1 << 28,
        ..OpSample::default()
    };
    let on_fog = feed(&mut Estimator::new(&replicable), &report(100, partial));
    assert_near(on_fog.loads[1].cpu, 0.1, 1e-9);
    assert_near(on_fog.loads[1].memory, 0.25, 1e-9);

    let mut estimator = Estimator::new(&replicable);
    let unmeasured = feed(&mut estimator, &report(100, OpSample::default()));
    assert_eq!(unmeasured.loads[1].bytes, unmeasured.loads[0].bytes);
    let cloud_half = half([OpSample::default(), partial]);
    estimator.observe(&cloud_half, UplinkSample::default(), 0.25, true);
    assert_eq!(estimator.profile(&replicable), on_fog);
}

#[test]
fn a_slow_core_takes_a_larger_share() {
    let partial = OpSample {
        rows_in: 100,
        cpu_micros: 25_000,
        ..OpSample::default()
    };
    let mut sample = report(100, partial);
    sample.capacity.speed = 0.25;
    let profile = feed(&mut Estimator::new(&shapes::chain(1)), &sample);
    assert_near(profile.loads[1].cpu, 0.4, 1e-9);
}

#[test]
fn a_replay_is_not_traffic() {
    let mut estimator = Estimator::new(&shapes::chain(1));
    feed(&mut estimator, &report(100, OpSample::default()));
    let mut replay = report(50_000, OpSample::default());
    replay.arrivals.received = 500;
    for _ in 0..10 {
        assert_near(feed(&mut estimator, &replay).loads[0].bytes, 4000.0, 1e-9);
    }
}

#[test]
fn a_replay_of_larger_batches_adds_no_rows() {
    let sample = |rows, bytes, received| {
        let partial = OpSample {
            rows_in: rows,
            cpu_micros: rows * 100,
            ..OpSample::default()
        };
        let mut sample = report(rows, partial);
        (sample.half.ops[0].bytes_out, sample.arrivals.received) = (bytes, received);
        sample
    };
    let mut estimator = Estimator::new(&shapes::chain(1));
    let before = feed(&mut estimator, &sample(1, 150, 1)).loads;
    let after = feed(&mut estimator, &sample(20_000, 60_000, 40)).loads;
    assert_near(after[0].bytes, before[0].bytes, 1e-9);
    assert_near(after[1].cpu, before[1].cpu, 1e-9);

    // Nor do large batches that came live, once the rate has settled.
    feed(&mut estimator, &sample(20_000, 60_000, 1));
    let settled = (0..60).map(|_| feed(&mut estimator, &sample(1, 150, 1)));
    assert_near(settled.last().unwrap().loads[1].cpu, before[1].cpu, 0.01);
}

#[test]
fn a_reset_forgets_nothing_of_a_long_window() {
    let partial = OpSample {
        rows_in: 1_000,
        pending_bytes: 100,
        ..OpSample::default()
    };
    let mut estimator = Estimator::new(&shapes::chain(1));
    let before = feed(&mut estimator, &report(1_000, partial)).loads;
    estimator.restart();
    assert_eq!(estimator.profile(&shapes::chain(1)).loads, before);
}

#[test]
fn push_back_hides_no_traffic() {
    let mut estimator = Estimator::new(&shapes::chain(1));
    feed(&mut estimator, &report(100, OpSample::default()));
    let mut held_back = report(0, OpSample::default());
    held_back.arrivals.received = 0;
    for _ in 0..10 {
        assert_near(
            feed(&mut estimator, &held_back).loads[0].bytes,
            4000.0,
            1e-9,
        );
    }
}

#[test]
fn a_partial_that_saves_no_row_still_saves_a_sparse_streams_packets() {
    let partial = OpSample {
        rows_in: 17,
        bytes_out: 400,
        flushes: 1,
        ..OpSample::default()
    };
    let mut sample = report(17, partial);
    (sample.half.ops[0].batches_out, sample.frame_bytes) = (17, 100);
    let loads = feed(&mut Estimator::new(&shapes::chain(1)), &sample).loads;
    assert_near(loads[1].bytes / loads[0].bytes, 530.0 / 2380.0, 1e-9);
}

#[test]
fn a_doubling_is_followed_within_a_second() {
    let mut estimator = Estimator::new(&shapes::chain(1));
    let mut at = |rows| feed(&mut estimator, &report(rows, OpSample::default()));
    let profiles = [100, 100, 100, 125, 150, 175, 200].map(&mut at);
    assert_near(profiles[6].loads[0].bytes, 8000.0, 0.1);
    assert!(profiles[6].trend > 0.1);
    let settled = (0..40)
        .map(|_| at(200))
        .fold(Profile::default(), |_, last| last);
    assert_near(settled.loads[0].bytes, 8000.0, 0.001);
    assert!(settled.trend + settled.noise < 0.01);
}

#[test]
fn swings_are_noise_and_a_fall_is_not() {
    let noise_after = |rows: [u64; 6]| {
        let mut estimator = Estimator::new(&shapes::chain(1));
        let mut at = |rows| feed(&mut estimator, &report(rows, OpSample::default())).noise;
        (0..40).for_each(|_| _ = at(1000));
        rows.map(at)[5]
    };
    assert!(noise_after([700, 1300, 700, 1300, 700, 1300]) > 0.15);
    assert!(noise_after([900, 800, 700, 600, 500, 400]) < 0.01);
}

#[test]
fn overhead_is_kept_apart_for_cuts_that_only_flush() {
    let replicable = shapes::chain(1);
    let mut estimator = Estimator::new(&replicable);
    let uplink = |overhead: u64| UplinkSample {
        bytes: 1000 + overhead,
        row_bytes: 1000,
    };
    estimator.observe(&HalfSample::default(), uplink(500), 0.25, true);
    assert_eq!(estimator.profile(&replicable).overhead.flushing, 2000.0);
    estimator.observe(&HalfSample::default(), uplink(100), 0.25, false);
    let Overhead {
        streaming,
        flushing,
    } = estimator.profile(&replicable).overhead;
    assert_eq!((streaming, flushing), (2000.0, 400.0));
}
