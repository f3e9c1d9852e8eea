//! Months of real trips, from edges that the cloud was not told to wait for.

use std::fs;

use fogline_protocol::status::CloudStatus;

use crate::support::answers;
use crate::support::case::{Case, EDGES};
use crate::support::cluster::Cluster;
use crate::support::duckdb::DuckDb;

fn start(case: &Case, cloud_flags: &str) -> Cluster {
    let mut cluster = Cluster::new();
    cluster.cloud(&case.job, cloud_flags);
    cluster.fog("fog", "");
    cluster
}

fn start_third(cluster: &mut Cluster, third: usize, input: &str) {
    let flags = format!("--shard {}/3", third + 1);
    cluster.edge(EDGES[third], &["fog"], &[input.into()], &flags);
}

fn wait_until_done(cluster: &Cluster) -> CloudStatus {
    cluster.wait_for_status("all is written", |status| status.done)
}

#[test]
fn three_edges_replay_a_month_one_after_another() {
    for name in ["zone_revenue", "zone_balance"] {
        let Some(case) = Case::named(name) else {
            return;
        };
        let mut cluster = start(&case, "");
        for third in 0..3 {
            start_third(&mut cluster, third, &case.inputs[0]);
            cluster.wait_for_status("its rows close windows", |status| {
                status.edges.len() > third && status.queries[0].rows > 0
            });
        }
        (EDGES[..3].iter()).for_each(|edge| cluster.wait_for_success(edge));
        let query = &wait_until_done(&cluster).queries[0];
        assert!(query.late_rows > 0 && query.corrections > 0, "{query:?}");
        case.assert_answer(&cluster.path("out"));
    }
}

#[test]
fn the_next_month_goes_into_the_same_cloud() {
    let (Some(case), Some(duckdb)) = (Case::named("zone_revenue"), DuckDb::find()) else {
        return;
    };
    let mut clusters = ["", "--expect-edges 3"].map(|flags| start(&case, flags));
    // January's trips again, 31 days on. Like the published files, each has trips of other months.
    let (january, dir) = (&case.inputs[0], clusters[0].path(""));
    let load = format!(
        "CREATE VIEW january AS FROM '{}';
         COPY (SELECT * REPLACE (lpep_dropoff_datetime + INTERVAL 31 DAY AS lpep_dropoff_datetime)
               FROM january) TO 'february.parquet';
         INSERT INTO trips
         SELECT lpep_dropoff_datetime, PULocationID, passenger_count, trip_distance, fare_amount, total_amount
         FROM (FROM january UNION ALL FROM 'february.parquet')",
        january.trim_start_matches("trips=")
    );
    let job = fs::read_to_string(&case.job).unwrap();
    let answer = duckdb.answer(&dir, &job, &load, &["revenue"]);
    let february = format!("trips={}", dir.join("february.parquet").display());

    for month in [january, &february] {
        for cluster in &mut clusters {
            (0..3).for_each(|third| start_third(cluster, third, month));
        }
        for cluster in &mut clusters {
            (EDGES[..3].iter()).for_each(|edge| cluster.wait_for_success(edge));
            wait_until_done(cluster);
        }
    }
    for cluster in &clusters {
        answers::assert_same(&cluster.path("out/revenue.csv"), &answer.path("revenue"));
    }
}
