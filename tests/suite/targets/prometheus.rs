//! Gauges that a real Prometheus scrapes with the shipped config.

use super::{AWKWARD, READINGS, cloud, feed, sums_job};
use crate::support::cluster::Cluster;
use crate::support::prometheus::{self, Prometheus};

#[test]
fn each_series_has_its_latest_window_and_its_label_as_it_was() {
    if !prometheus::is_installed() {
        return;
    }
    let cluster = Cluster::new();
    cluster.write("token", "sesame");
    let job = sums_job("connector = 'prometheus', max_series = '2'");
    let mut cluster = cloud(cluster, &job, "--token-file token");
    let server = Prometheus::watch(&cluster);
    let awkward =
        |csv: &str| csv.replace(",b,", &format!(",\"{}\",", AWKWARD.replace('"', "\"\"")));
    feed(
        &mut cluster,
        "edge-1",
        &awkward(&format!("{}1600000081,third,5\n", READINGS[0])),
    );
    cluster.wait_for_success("edge-1");
    feed(&mut cluster, "edge-2", &awkward(READINGS[1]));
    let series = cluster.wait_for("Prometheus has the correction", || {
        Some(server.query("sort(sums_total)"))
            .filter(|series| series.iter().any(|own| own.1 == 22.0))
    });
    let series = series
        .iter()
        .map(|(labels, value)| (labels["room"].as_str().unwrap(), *value));
    assert_eq!(Vec::from_iter(series), [("a", 3.0), (AWKWARD, 22.0)]);
    assert_eq!(server.query("fogline_result_rows_dropped")[0].1, 1.0);

    cluster.command("cancel sums --token-file token");
    cluster.wait_for("the series have gone", || {
        cluster
            .get("cloud", "/metrics/results")
            .filter(String::is_empty)
    });
}
