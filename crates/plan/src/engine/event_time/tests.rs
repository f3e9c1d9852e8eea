use super::*;

const SECOND: i64 = 1_000_000;
const MINUTE: Duration = Duration::from_secs(60);
const FAR: i64 = 40_000 * DAY;

fn at(seconds: u64) -> Now {
    Now {
        monotonic: Duration::from_secs(seconds),
        wall: None,
    }
}

fn stored() -> EventClock {
    EventClock::stored(MINUTE, ClockState::default())
}

#[test]
fn a_row_from_the_far_future_costs_no_good_row_wherever_it_comes() {
    for place in 0..40 {
        let mut times: Vec<i64> = (0..40).map(|row| row * SECOND).collect();
        times.insert(place, FAR);
        let mut clock = stored();
        assert!(times.iter().all(|&time| clock.admit(time, at(0))));
        assert_eq!(clock.watermark(), (39 - 60) * SECOND);
    }
}

#[test]
fn a_row_at_the_watermark_is_on_time_and_an_older_one_is_late() {
    let mut clock = stored();
    assert!((0..16).all(|_| clock.admit(1000 * SECOND, at(0))));
    assert!(clock.admit(940 * SECOND, at(0)));
    assert!(!clock.admit(940 * SECOND - 1, at(0)));
}

#[test]
fn no_row_of_a_sorted_file_is_behind_the_watermark() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let max_delay = Duration::from_secs(rng.u64(0..3));
        let (mut clock, mut time) = (EventClock::stored(max_delay, ClockState::default()), 0);
        for _ in 0..300 {
            time += rng.i64(0..3) << rng.u32(0..40);
            assert!(clock.admit(time, at(0)), "seed {seed}");
        }
    }
}

#[test]
fn stored_rows_follow_the_stated_rule_across_restarts() {
    let delay = 60 * SECOND;
    let now = Now {
        wall: Some(0),
        ..at(0)
    };
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut clock, mut trusted, mut times) = (stored(), None::<i64>, Vec::new());
        let (mut base, wild) = (0, rng.u8(0..10));
        for _ in 0..300 {
            base += rng.i64(0..100) * SECOND;
            let time = if rng.u8(0..10) < wild {
                FAR
            } else {
                base - rng.i64(0..200) * SECOND
            };
            let on_time = trusted.is_none_or(|trusted| time >= trusted - delay);
            times.push(time);
            let step = trusted.and_then(|trusted| (time <= trusted + delay).then_some(time));
            let jump = times.last_chunk::<16>().copied().map(|mut last| {
                last.sort_unstable();
                last[4]
            });
            trusted = [trusted, step, jump]
                .into_iter()
                .flatten()
                .filter(|&time| time <= DAY)
                .max();

            assert_eq!(clock.admit(time, now), on_time, "seed {seed}");
            assert_eq!(
                clock.watermark(),
                trusted.map_or(i64::MIN, |time| time - delay),
                "seed {seed}"
            );
            clock = EventClock::stored(MINUTE, clock.state().clone());
        }
    }
}

#[test]
fn rows_in_batches_move_the_clock_as_they_do_one_by_one() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let single =
            EventClock::stored(Duration::from_micros(rng.u64(0..4)), ClockState::default());
        let (mut batched, mut single, mut time) = (single.clone(), single, 0);
        for _ in 0..40 {
            let times = Vec::from_iter((0..rng.usize(..50)).map(|_| {
                time += rng.i64(0..3) << rng.u32(0..3);
                time + if rng.u8(..100) == 0 {
                    rng.i64(-99..99)
                } else {
                    0
                }
            }));
            let late = times.iter().filter(|&&time| !single.admit(time, at(0)));
            assert_eq!(
                batched.admit_all(&times, at(0)),
                late.count() as u64,
                "seed {seed}"
            );
            assert_eq!(batched.state(), single.state(), "seed {seed}");
        }
    }
}
