//! A site with sensors that report in real time, under default timers.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, Int64Array, TimestampMicrosecondArray};
use fogline_operators::Batch;
use fogline_protocol::columns;
use fogline_protocol::loaded_job::LoadedJob;
use fogline_protocol::message::Record;
use fogline_scheduler::Settings;

use crate::network::Node;
use crate::workload::{START, Script};
use crate::world::World;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// Its one fog has one edge, whose script goes by the clock.
pub struct Site {
    pub world: World,
    /// Between two batches.
    interval: Duration,
}

impl Site {
    /// `sensors` take turns, `rows` to a batch, for `length`. Their means over `window` are wanted,
    /// and any reading that is impossible.
    pub fn new(
        sensors: i64,
        rows: i64,
        interval: Duration,
        window: &str,
        length: Duration,
    ) -> Site {
        let sql = format!(
            "CREATE TABLE t (ts TIMESTAMP, sensor INT, value BIGINT) WITH (event_time = 'ts');
            INSERT INTO means SELECT window_end, sensor, avg(value) AS mean
            FROM TUMBLE(t, ts, INTERVAL {window}) GROUP BY ALL;
            INSERT INTO alarms SELECT * FROM t WHERE value > 5000;"
        );
        let job = Arc::new(fogline_sql::compile(&sql).unwrap());
        let (mut world, table) = (World::new(1, 1, 1, 0), job.tables()[0].key);
        let records = (0..length.div_duration_f64(interval) as i64).map(|batch| {
            let time = START + batch * interval.as_micros() as i64;
            let numbers = batch * rows..(batch + 1) * rows;
            let values = numbers.clone().map(|_| world.rng.i64(0..5000));
            let arrays: [ArrayRef; 3] = [
                Arc::new(TimestampMicrosecondArray::from(vec![time; rows as usize])),
                Arc::new(Int64Array::from_iter_values(
                    numbers.clone().map(|row| row % sensors),
                )),
                Arc::new(Int64Array::from_iter_values(values)),
            ];
            Record {
                table,
                rows: rows as u32,
                columns: columns::encode(&Batch::new(arrays.into(), rows as usize)).into(),
                watermarks: vec![(table, time)],
                stamp: Default::default(),
            }
        });
        world.edges[0].script = Script::ended(records.collect(), &[table]);
        let (lookups, config) = (Default::default(), &mut world.cloud.config);
        world.cloud.job = LoadedJob { job, lookups };
        (config.settings, config.link_timeout) = (Settings::default(), TIMEOUT);
        config.checkpoint_interval = Duration::from_secs(1);
        world.fogs[0].keepalive = 2 * MINUTE;
        Site { world, interval }
    }

    /// 17 readings a minute, averaged by sensor and minute.
    pub fn quiet(length: Duration) -> Site {
        Site::new(17, 1, MINUTE / 17, "1 MINUTE", length)
    }

    /// Gives the bytes up and down meanwhile.
    pub fn run_for(&mut self, time: Duration) -> [u64; 2] {
        let (end, before) = (self.world.now + time, self.bytes());
        while self.world.now < end {
            self.world.edges[0].until = self.world.now.div_duration_f64(self.interval) as usize;
            self.world.step();
        }
        [0, 1].map(|way| self.bytes()[way] - before[way])
    }

    pub fn bytes(&self) -> [u64; 2] {
        let bytes = self.world.network.bytes.get(&Node::Fog(0));
        bytes.copied().unwrap_or_default()
    }

    /// The most that goes up in any of so many seconds.
    pub fn busiest_second(&mut self, seconds: u32) -> u64 {
        let each = (0..seconds).map(|_| self.run_for(Duration::from_secs(1))[0]);
        each.max().unwrap()
    }

    pub fn is_offloaded(&self) -> bool {
        let status = self.world.status();
        status.fogs[0].cut.len() + 1 == status.operators.len()
    }

    /// How far the closed windows are behind the sensors.
    pub fn lag(&self) -> Duration {
        let watermark = self.world.status().queries[0].watermark.unwrap_or(START);
        self.world.now - Duration::from_micros((watermark - START) as u64)
    }
}
