use super::super::EventClock;
use super::*;

const SECOND: i64 = 1_000_000;
const HOUR: i64 = 3600;
/// In seconds, as all times here are.
const TODAY: i64 = 1_800_000_000;
/// Where the wall clock is no help.
const LAST_YEAR: i64 = TODAY - 365 * 24 * HOUR;

/// A source with no `max_delay`, whose sound devices started at `origin`.
struct Site {
    clock: EventClock,
    origin: i64,
    elapsed: i64,
    /// What the wall clock showed at the start.
    wall: Option<i64>,
}

impl Site {
    fn new(origin: i64) -> Self {
        Site {
            clock: EventClock::live(Duration::ZERO, None, ClockState::default(), Duration::ZERO),
            origin,
            elapsed: 0,
            wall: Some(TODAY),
        }
    }

    /// One that has had a sound row every second for a minute.
    fn busy(origin: i64) -> Self {
        let mut site = Site::new(origin);
        site.every(1, 60, 0);
        site
    }

    fn now(&self) -> Now {
        Now {
            monotonic: Duration::from_secs(self.elapsed as u64),
            wall: self.wall.map(|wall| (wall + self.elapsed) * SECOND),
        }
    }

    /// A row from a device that is `skew` fast. Tells whether it is on time.
    fn row(&mut self, skew: i64) -> bool {
        let time = (self.origin + self.elapsed + skew) * SECOND;
        self.clock.admit(time, self.now())
    }

    fn wait(&mut self, seconds: i64) {
        for _ in 0..seconds {
            self.elapsed += 1;
            self.clock.idle(self.now());
        }
    }

    /// Gives how many of the rows were late.
    fn every(&mut self, gap: i64, rows: usize, skew: i64) -> usize {
        let is_late = |_: &usize| {
            self.wait(gap);
            !self.row(skew)
        };
        (0..rows).filter(is_late).count()
    }

    /// How far the watermark is ahead of the sound devices.
    fn skew(&self) -> i64 {
        self.clock.watermark() / SECOND - self.origin - self.elapsed
    }

    fn restart(&mut self, downtime: i64) {
        self.elapsed += downtime;
        let (state, now) = (self.clock.state().clone(), self.now().monotonic);
        self.clock = EventClock::live(Duration::ZERO, None, state, now);
    }
}

#[test]
fn a_sparse_source_is_followed_from_its_first_row_and_never_lags() {
    for (origin, gap) in [(TODAY, 30), (TODAY, 600), (LAST_YEAR, 30), (LAST_YEAR, 600)] {
        let (mut site, mut rng) = (Site::new(origin), fastrand::Rng::with_seed(1));
        for _ in 0..30 {
            let latency = rng.i64(0..=3);
            assert!(site.row(-latency));
            assert_eq!(site.skew(), -latency);
            for _ in 0..gap {
                site.wait(1);
                assert!((-13..0).contains(&site.skew()), "{}", site.skew());
            }
        }
    }
}

#[test]
fn a_device_whose_clock_drifts_is_never_late() {
    let mut site = Site::new(TODAY);
    assert!((0..400).all(|row| site.every(60, 1, -row) == 0));
}

#[test]
fn one_stray_row_moves_nothing() {
    for origin in [TODAY, LAST_YEAR] {
        for skew in [60, 2 * HOUR, TODAY - LAST_YEAR, 600_000 * HOUR] {
            let mut site = Site::busy(origin);
            site.row(skew);
            assert_eq!(site.skew(), 0);
            site.wait(600);
            assert_eq!(site.skew(), -5);
            assert_eq!(site.every(1, 20, 0), 0);
        }
    }
}

#[test]
fn a_stray_first_row_is_outvoted_at_once() {
    for (origin, skew) in [(TODAY, 2 * HOUR), (TODAY, 48 * HOUR), (LAST_YEAR, HOUR)] {
        let mut site = Site::new(origin);
        site.row(skew);
        site.every(0, 3, 0);
        assert_eq!(site.skew(), 0);
    }
}

#[test]
fn no_single_row_is_believed_until_the_wall_clock_is_known() {
    let mut site = Site::new(TODAY);
    site.wall = None;
    site.row(600_000 * HOUR);
    site.row(0);
    site.wait(60);
    assert_eq!(site.clock.watermark(), i64::MIN);
    site.wall = Some(TODAY);
    site.wait(1);
    assert_eq!(site.skew(), -5);
}

#[test]
fn time_falls_back_after_a_device_was_two_hours_fast() {
    for (origin, gap) in [(TODAY, 1), (TODAY, 600), (LAST_YEAR, 1), (LAST_YEAR, 30)] {
        let mut site = Site::busy(origin);
        site.every(0, 12, 2 * HOUR);
        assert_eq!(site.skew(), 2 * HOUR, "the rows did not drag time");
        assert!(site.every(gap, 40, 0) <= if gap == 1 { 11 } else { 3 });
        assert_eq!(site.skew(), 0);
    }
}

#[test]
fn time_follows_the_clocks_when_they_change() {
    for (gap, change) in [(1, -HOUR), (600, -HOUR), (1, HOUR), (600, HOUR)] {
        for origin in [TODAY, LAST_YEAR] {
            let mut site = Site::new(origin);
            site.every(gap, 20, 0);
            site.wall = Some(TODAY + change);
            site.every(gap, if gap == 1 { 11 } else { 3 }, change);
            assert_eq!(site.skew(), change, "{origin} {gap}");
        }
    }
}

#[test]
fn an_upload_of_old_readings_does_not_drag_time_back() {
    for (origin, gap) in [(TODAY, 1), (TODAY, 600), (LAST_YEAR, 1), (LAST_YEAR, 600)] {
        let mut site = Site::new(origin);
        site.every(gap, 3, 0);
        site.wait(gap / 2);
        for minute in 0..60 {
            assert!(!site.row(minute * 60 - 2 * HOUR));
            site.wait(i64::from(minute % 10 == 0));
            assert!(site.skew() >= -10);
        }
    }
}

#[test]
fn a_busy_device_that_is_always_slow_does_not_drag_time_back() {
    for origin in [TODAY, LAST_YEAR] {
        for skew in [-120, -2 * HOUR, -origin] {
            let mut site = Site::new(origin);
            site.every(300, 2, 0);
            for second in 1..3000 {
                site.every(1, 1, if second % 300 == 0 { 0 } else { skew });
                assert!((-10..=0).contains(&site.skew()), "{origin} {skew}");
            }
        }
    }
}

#[test]
fn a_slow_device_that_spoke_first_gives_way_to_the_present() {
    for (origin, skew) in [(TODAY, -2 * HOUR), (TODAY, -TODAY), (LAST_YEAR, -LAST_YEAR)] {
        let mut site = Site::new(origin);
        for _ in 0..2 {
            site.every(1, 30, skew);
            site.row(0);
        }
        site.every(1, 600, skew);
        assert_eq!(site.skew(), -5, "{origin} {skew}");
    }
}

#[test]
fn a_device_that_is_always_fast_is_not_followed() {
    for (origin, gap) in [(TODAY, 1), (TODAY, 600), (LAST_YEAR, 1), (LAST_YEAR, 600)] {
        let mut site = Site::new(origin);
        site.every(gap, 2, 0);
        for _ in 0..10 {
            site.every(0, 3, 2 * HOUR);
            assert_eq!(site.every(gap, 2, 0), 0);
            assert_eq!(site.skew(), 0);
        }
    }
}

#[test]
fn a_fast_replay_is_followed_to_its_last_row_but_not_to_a_stray() {
    for (rows, has_stray) in [(5, false), (100, false), (5, true), (100, true)] {
        let mut site = Site::new(LAST_YEAR);
        assert!((0..rows).all(|minute| site.row(minute * 60)));
        if has_stray {
            site.row(100 * HOUR);
        }
        site.wait(10);
        assert_eq!(site.skew(), (rows - 1) * 60 - 5);
    }
}

#[test]
fn silence_counts_after_the_idle_timeout_and_only_while_it_can_be_heard() {
    let mut site = Site::new(LAST_YEAR);
    let timeout = Some(Duration::from_secs(60));
    site.clock = EventClock::live(
        Duration::ZERO,
        timeout,
        ClockState::default(),
        Duration::ZERO,
    );
    site.row(0);
    site.wait(59);
    assert_eq!(site.skew(), -59);
    site.wait(1);
    assert_eq!(site.skew(), -5);

    site.elapsed += HOUR;
    site.clock.resume(site.now());
    site.wait(20);
    assert_eq!(site.skew(), -HOUR - 5);
    assert!(site.row(-HOUR) && site.row(0));
    assert_eq!(site.skew(), 0);
}

#[test]
fn a_source_without_a_row_stands_aside_until_its_first() {
    let mut site = Site::new(TODAY);
    site.wait(9);
    assert!(!site.clock.is_never_heard());
    site.wait(1);
    assert!(site.clock.is_never_heard());
    assert!(site.row(0) && !site.clock.is_never_heard());
    assert_eq!(site.skew(), 0);
}

#[test]
fn after_a_restart_time_goes_on_from_where_it_was() {
    let mut site = Site::busy(TODAY);
    site.wait(100);
    site.restart(HOUR);
    site.wait(100);
    assert_eq!(site.skew(), -HOUR - 10);
    site.row(0);
    assert_eq!(site.skew(), 0);
}

#[test]
fn no_rows_and_no_stored_state_take_time_past_the_horizon() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let any = |rng: &mut fastrand::Rng| {
            let near = (TODAY + rng.i64(-30 * HOUR..30 * HOUR)) * SECOND;
            [i64::MIN, i64::MAX, rng.i64(..), near, near][rng.usize(..5)]
        };
        let mut site = Site::new(TODAY);
        let state = ClockState {
            trusted: any(&mut rng).min(site.now().horizon()),
            recent: std::array::from_fn(|_| any(&mut rng)),
            rows: [0, 3, u64::MAX][rng.usize(..3)],
            ahead: rng.u16(..),
        };
        let span = [Duration::ZERO, Duration::from_secs(60), Duration::MAX][rng.usize(..3)];
        site.clock = EventClock::live(span, rng.bool().then_some(span), state, Duration::ZERO);
        for _ in 0..100 {
            site.clock.admit(any(&mut rng), site.now());
            site.wait(rng.i64(0..8));
            assert!(
                site.clock.watermark() <= site.now().horizon(),
                "seed {seed}"
            );
        }
    }
}
