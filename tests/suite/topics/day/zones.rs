//! The real day as topics: while a trip lasts, its taxi reports to the topic of the zone where it began.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;

use fogline_topics::model::Load;
use fogline_topics::profile::PAPER_LOADS;

pub const DAY_SECONDS: usize = 86_400;
const REPORTS_A_SECOND: f64 = 0.1;
/// A longer trip is a meter that was left running.
const LONGEST_TRIP: usize = 3 * 3_600;
/// The degrees of longitude and of latitude in a kilometre, in New York.
const ZONE: (f64, f64) = (0.011_86, 0.008_99);
const QUARTER_SECONDS: usize = 15 * 60;
pub const QUARTERS: usize = DAY_SECONDS / QUARTER_SECONDS;

pub struct Zone {
    /// For each second of the day, the trips that are under way.
    trips: Vec<u16>,
    /// The longest of the paper's processing times that allows the rate of its busiest quarter of an hour.
    work: f64,
}

impl Zone {
    pub fn load(&self, quarter: usize) -> Load {
        let seconds = quarter * QUARTER_SECONDS..(quarter + 1) * QUARTER_SECONDS;
        let rate = seconds.map(|second| self.rate(second)).sum::<f64>() / QUARTER_SECONDS as f64;
        let work = self.work;
        Load { work, rate }
    }

    pub fn peak(&self) -> Load {
        let loads = (0..QUARTERS).map(|quarter| self.load(quarter));
        loads.max_by(|a, b| a.rate.total_cmp(&b.rate)).unwrap()
    }

    pub fn rate(&self, second: usize) -> f64 {
        f64::from(self.trips[second]) * REPORTS_A_SECOND
    }
}

fn second_of(time: &str) -> usize {
    let parts = time[11..].split(':').map(|part| part.parse::<usize>());
    parts.fold(0, |sum, part| sum * 60 + part.unwrap())
}

/// The busiest zones. What began before midnight stands in for what would end after the next.
pub fn read(file: &Path, count: usize) -> Vec<Zone> {
    let text = flate2::read::MultiGzDecoder::new(std::fs::File::open(file).unwrap());
    let mut zones = BTreeMap::<(i64, i64), Vec<(usize, usize)>>::new();
    for line in BufReader::new(text).lines().skip(1).map(Result::unwrap) {
        let fields = Vec::from_iter(line.split(','));
        let (pickup, dropoff) = (second_of(fields[1]), second_of(fields[2]));
        let length = (dropoff + DAY_SECONDS - pickup) % DAY_SECONDS;
        let [x, y] = [5, 6].map(|index| fields[index].parse::<f64>().unwrap());
        if length <= LONGEST_TRIP && x != 0.0 {
            let zone = ((x / ZONE.0).floor() as i64, (y / ZONE.1).floor() as i64);
            zones.entry(zone).or_default().push((pickup, length));
        }
    }
    let mut zones = Vec::from_iter(zones.into_values());
    zones.sort_by_key(|trips| std::cmp::Reverse(trips.len()));
    let zone = |own: Vec<(usize, usize)>| {
        let mut trips = vec![0; DAY_SECONDS];
        for (pickup, length) in own {
            (pickup..pickup + length).for_each(|second| trips[second % DAY_SECONDS] += 1);
        }
        let mut zone = Zone { trips, work: 0.0 };
        let rate = zone.peak().rate;
        zone.work = PAPER_LOADS.iter().rfind(|own| rate <= own.1).unwrap().0;
        zone
    };
    zones.into_iter().take(count).map(zone).collect()
}
