//! A made-up day of taxi trips. Only the number of trips in each hour is real.

use std::io::{self, Write};

use chrono::{NaiveDate, TimeDelta};
use fastrand::Rng;

/// New York's yellow cabs on 1 December 2015, from midnight, as the TLC published them.
const TRIPS_PER_HOUR: [usize; 24] = [
    6494, 4985, 3116, 2065, 2092, 3498, 9578, 17480, 21219, 21215, 18786, 18179, 18574, 18417,
    19387, 19378, 15261, 16850, 22176, 24639, 24377, 24355, 21864, 17014,
];
/// The day starts and ends quiet, so it shows operators moving out and coming back.
const FIRST_HOUR: usize = 5;
const SEED: u64 = 2015;

/// Longitude, latitude and spread in degrees. Midtown is listed often because it is busy.
const STANDS: [(f64, f64, f64); 8] = [
    (-73.984, 40.755, 0.009),
    (-73.984, 40.755, 0.009),
    (-73.975, 40.762, 0.008),
    (-73.958, 40.775, 0.007),
    (-73.976, 40.785, 0.006),
    (-73.995, 40.735, 0.009),
    (-74.008, 40.714, 0.006),
    (-73.872, 40.774, 0.002),
];

/// Writes the day as CSV, in the columns of the TLC's 2015 layout that jobs commonly read.
pub fn write(out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        "tpep_pickup_datetime,tpep_dropoff_datetime,passenger_count,trip_distance,\
         pickup_longitude,pickup_latitude,dropoff_longitude,dropoff_latitude,\
         fare_amount,tip_amount,total_amount"
    )?;
    let mut rng = Rng::with_seed(SEED);
    let midnight = NaiveDate::from_ymd_opt(2015, 12, 1).and_then(|day| day.and_hms_opt(0, 0, 0));
    let midnight = midnight.expect("a valid date");
    for hour in FIRST_HOUR..FIRST_HOUR + 24 {
        let trips = TRIPS_PER_HOUR[hour % 24];
        let mut seconds: Vec<_> = (0..trips).map(|_| rng.i64(0..3_600)).collect();
        seconds.sort_unstable();
        for second in seconds {
            let dropoff = midnight + TimeDelta::seconds(hour as i64 * 3_600 + second);
            let (from, to) = (place(&mut rng), place(&mut rng));
            let miles = (from.0 - to.0).abs() * 52.0 + (from.1 - to.1).abs() * 69.0;
            let pickup = dropoff - TimeDelta::seconds(120 + (miles * 240.0) as i64);
            let passengers = [1, 1, 1, 1, 2, 2, 3, 5][rng.usize(..8)];
            let out_of_town = if rng.u32(..10_000) == 0 { 200.0 } else { 0.0 };
            let fare = 2.5 + (miles * 7.0).round() / 2.0 + out_of_town;
            let tip = (fare * [0.0, 15.0, 20.0, 25.0][rng.usize(..4)]).round() / 100.0;
            let total = fare + tip + 0.8;
            writeln!(
                out,
                "{pickup},{dropoff},{passengers},{miles:.2},{:.6},{:.6},{:.6},{:.6},\
                 {fare},{tip},{total:.2}",
                from.0, from.1, to.0, to.1
            )?;
        }
    }
    out.flush()
}

fn place(rng: &mut Rng) -> (f64, f64) {
    let (lon, lat, spread) = STANDS[rng.usize(..STANDS.len())];
    // The sum of three uniform numbers is nearly normal.
    let mut offset = || (rng.f64() + rng.f64() + rng.f64() - 1.5) * 2.0 * spread;
    (lon + offset(), lat + offset())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_day_runs_from_five_to_five_in_the_real_shape() {
        let mut csv = Vec::new();
        write(&mut csv).unwrap();
        let csv = String::from_utf8(csv).unwrap();
        let rows = csv.lines().skip(1);
        let dropoffs: Vec<_> = rows.map(|row| row.split(',').nth(1).unwrap()).collect();
        let in_hour = |hour: &str| dropoffs.iter().filter(|t| t.starts_with(hour)).count();
        assert!(dropoffs.is_sorted());
        assert_eq!(dropoffs.len(), 370_999);
        assert_eq!(in_hour("2015-12-01 04"), 0);
        assert_eq!(in_hour("2015-12-01 19"), 24_639);
        assert_eq!(in_hour("2015-12-02 04"), 2_092);
    }
}
