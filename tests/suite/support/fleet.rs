//! A cloud and its sites, each a fog and an edge with a live input. No flag is set unless the test sets it.

use std::ops::{Deref, DerefMut};

use fogline_protocol::status::{CloudStatus, EdgeState};
use fogline_transport::{Push, Security};

use super::cluster::{Cluster, endpoint, free_port};
use super::readings::Readings;

pub struct Fleet {
    cluster: Cluster,
    pub readings: Readings,
    /// The `n`-th goes to `edge-n`, which has `fog-n`.
    inputs: Vec<(String, Push)>,
}

impl Fleet {
    pub fn start(readings: Readings, sites: usize, cloud_flags: &str) -> Fleet {
        Fleet::with_targets(readings, "", sites, cloud_flags)
    }

    /// `targets` are statements that DuckDB is not shown.
    pub fn with_targets(readings: Readings, targets: &str, sites: usize, flags: &str) -> Fleet {
        let mut cluster = Cluster::new();
        let job = cluster.write("job.sql", &format!("{targets}{}", readings.job));
        cluster.cloud(&job, flags);
        let inputs = (0..sites).map(|site| {
            let (fog, input) = (format!("fog-{site}"), endpoint(free_port()));
            cluster.fog(&fog, "");
            let inputs = [format!("readings={input}")];
            cluster.edge(&format!("edge-{site}"), &[&fog], &inputs, "");
            input
        });
        let inputs = Vec::from_iter(inputs);
        for site in 0..sites {
            cluster.wait_for_log(&format!("edge-{site}"), "attached to the cloud", 1);
        }
        Fleet {
            cluster,
            readings,
            inputs: inputs.into_iter().map(connect).collect(),
        }
    }

    /// For an edge that has restarted.
    pub fn reconnect(&mut self, site: usize) {
        self.inputs[site] = connect(self.inputs[site].0.clone());
    }

    /// One message, with a row for each time.
    pub fn send(&self, site: usize, sensor: i64, times: impl IntoIterator<Item = i64>) {
        self.send_text(site, self.readings.rows(sensor, times));
    }

    pub fn send_text(&self, site: usize, message: String) {
        self.inputs[site].1.send(message.into()).unwrap();
    }

    /// Takes every site's time there, with rows that no query counts.
    pub fn pass(&self, time: i64) {
        for site in 0..self.inputs.len() {
            self.send_text(site, self.readings.heartbeats(time));
        }
    }

    /// Until the site's edge has accepted so many rows since it started.
    pub fn wait_for_accepted(&self, site: usize, rows: usize) {
        let accepted = r#"fogline_rows_total{outcome="accepted""#;
        self.wait_for("the edge has the rows", || {
            (self.metric(&format!("edge-{site}"), accepted)? >= rows as f64).then_some(())
        });
    }

    /// Until every query's windows have closed through `time`.
    pub fn wait_for_watermark(&self, time: i64) -> CloudStatus {
        self.wait_for_status("the windows close", |status| {
            let mut queries = status.queries.iter();
            queries.all(|query| query.watermark >= Some(time * 1_000_000))
        })
    }

    /// Kills the site's fog, so that its edge can only spool.
    pub fn take_offline(&mut self, site: usize) {
        self.kill(&format!("fog-{site}"));
        self.wait_for_status("the edge is missed", |status| {
            status.edges[site].state != EdgeState::Connected
        });
    }

    /// Until the results are DuckDB's over every row, and no correction is still to come.
    pub fn wait_for_answer(&self) -> CloudStatus {
        self.readings.wait_for_answer(self);
        let status = self.wait_for_status("all is corrected", |status| {
            status.queries.iter().all(|query| !query.awaits_correction)
        });
        for query in &status.queries {
            assert_eq!((query.set_aside_rows, &query.stopped), (0, &None));
        }
        assert_eq!(self.read("out/_late.csv"), "");
        status
    }
}

fn connect(input: String) -> (String, Push) {
    let push = Push::connect(&input, &Security::default()).unwrap();
    (input, push)
}

impl Deref for Fleet {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Fleet {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}
