//! The job of docs/recipes.md, as its owner would run it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::influxdb::InfluxDb;
use crate::support::mosquitto::{Mosquitto, Peer};
use crate::support::postgres::Postgres;
use crate::support::prometheus::{self, Prometheus};
use crate::support::readings::{HOUR, MINUTE, now};
use crate::targets::http::Receiver;

const JOB: &str = include_str!("../../configs/jobs/cold_rooms.sql");
const ROOMS: [&str; 3] = ["room-1", "room-2", "room-3"];

#[test]
fn the_page_shows_the_job_that_is_shipped() {
    let blocks = include_str!("../../docs/recipes.md")
        .split("```sql\n")
        .skip(1);
    let shown = blocks.flat_map(|rest| rest.split("```").next().unwrap().lines());
    let is_sql = |line: &&str| !line.is_empty() && !line.starts_with("--");
    assert_eq!(
        Vec::from_iter(shown.filter(is_sql)),
        Vec::from_iter(JOB.lines().filter(is_sql))
    );
}

fn next(peer: &mut Peer, key: &str) -> Value {
    serde_json::from_str::<Value>(&peer.receive()).unwrap()[key].take()
}

/// The readings carry times, so that hours need not pass. The last of each sensor has none.
#[test]
fn three_rooms_run_from_one_job_against_real_servers() {
    let (Some(broker), Some(postgres), Some(influx), true) = (
        Mosquitto::start(),
        Postgres::start(),
        InfluxDb::start(),
        prometheus::is_installed(),
    ) else {
        return;
    };
    let (mut cluster, chat) = (Cluster::new(), Receiver::new());
    let (mqtt, chat_url) = (
        format!("mqtt://127.0.0.1:{}", broker.port),
        format!("http://127.0.0.1:{}", chat.1),
    );
    let job = JOB
        .replace("mqtt://localhost:1883", &mqtt)
        .replace("https://chat.example", &chat_url)
        .replace("postgres://fogline@localhost:5432/rooms", &postgres.url())
        .replace("http://localhost:8086/write?db=rooms", &influx.url());
    let secrets = format!(
        "{}[\"{chat_url}\"]\nurl-secret = \"hush\"\n",
        postgres.secrets()
    );
    cluster.write("secrets.toml", &secrets);
    cluster.write("token", "sesame");
    cluster.cloud(
        &cluster.write("job.sql", &job),
        "--secrets secrets.toml --token-file token --max-wait 1s",
    );
    let server = Prometheus::watch(&cluster);
    for (index, room) in ROOMS.iter().enumerate() {
        cluster.site(
            room,
            &format!("--input readings={mqtt}/zigbee2mqtt/probe-{}", index + 1),
        );
        cluster.wait_for_log(room, "subscribed", 1);
        cluster.wait_for_log(room, "running on this edge: alarms, changes", 1);
    }
    let [mut sensors, mut siren, mut changes] = [(); 3].map(|()| broker.client());
    siren.subscribe("alarms/#");
    changes.subscribe("changes/probe-1");
    let start = (now() / HOUR - 3) * HOUR;
    let mut send = |probe: usize, readings: &[f64], is_current: bool| {
        for (minute, celsius) in (0..).zip(readings) {
            let mut reading = json!({"temperature": celsius, "linkquality": 61});
            if !is_current {
                reading["ts"] = (start + minute * MINUTE).into();
            }
            sensors.publish(&format!("zigbee2mqtt/probe-{probe}"), &reading.to_string());
        }
    };

    // The first room is warm for two minutes and later for seven, with the cloud dead.
    cluster.kill("cloud");
    cluster.signal(ROOMS[2], Signal::TERM);
    cluster.wait_for_success(ROOMS[2]);
    let warm = [
        4.0, 9.0, 9.0, 4.25, 4.0, 9.0, 9.0, 9.0, 9.0, 9.0, 9.0, 9.25, 4.0, 4.0,
    ];
    send(1, &warm, false);
    send(2, &[2.0, 4.0], false);
    send(3, &[5.0, 6.0, 7.0], false);
    send(1, &[3.5], true);
    assert_eq!([(); 2].map(|()| next(&mut siren, "is_on")), [true, false]);
    assert_eq!(
        [(); 5].map(|()| next(&mut changes, "celsius")),
        [4.0, 9.0, 4.25, 9.0, 4.0]
    );

    cluster.restart("cloud");
    send(2, &[2.5], true);
    let hours = format!(
        "SELECT room, readings, highest FROM hourly WHERE extract(epoch FROM hour) = {start} ORDER BY 1"
    );
    let wait_for_hours = |cluster: &Cluster, expected: &str| {
        let is_right = |rows: &String| rows.lines().skip(1).eq(expected.lines());
        cluster.wait_for(expected, || {
            postgres.try_query(&hours).ok().filter(is_right)
        });
    };
    wait_for_hours(&cluster, "room-1,14,9.25\nroom-2,2,4");
    let mut silent = [(); 2].map(|()| chat.answer("204 No Content").body);
    silent.sort();
    assert!(
        silent[0].contains("probe-1 in room-1 has been silent since") && silent[0].contains(":13")
    );
    assert!(silent[1].contains("probe-2 in room-2"), "{silent:?}");

    cluster.restart(ROOMS[2]);
    send(3, &[6.5], true);
    wait_for_hours(&cluster, "room-1,14,9.25\nroom-2,2,4\nroom-3,3,7");
    let point = format!("SELECT celsius FROM history WHERE room = 'room-3' AND time = {start}s");
    cluster.wait_for("InfluxDB has it", || {
        (influx.query(&point)["values"][0][1] == 6).then_some(())
    });
    cluster.wait_for("Prometheus has each room's value", || {
        let series = server.query("sort(current_celsius)");
        (series.iter().map(|own| own.1))
            .eq([2.5, 3.5, 6.5])
            .then_some(())
    });

    // Nothing else has sounded meanwhile.
    broker.client().publish("alarms/end", r#"{"is_on": "end"}"#);
    assert_eq!(next(&mut siren, "is_on"), "end");
}

#[test]
fn sites_share_one_table_exactly_once_and_each_serves_its_own_gauges() {
    let (Some(broker), Some(postgres)) = (Mosquitto::start(), Postgres::start()) else {
        return;
    };
    let job = format!(
        "CREATE TABLE readings (ts TIMESTAMP DEFAULT now(), _edge VARCHAR, _payload INT) WITH (event_time = 'ts');
         CREATE TABLE kept (room VARCHAR, n INT) WITH (at = 'edge', connector = 'postgres', url = '{}');
         CREATE TABLE last (n INT) WITH (at = 'edge', connector = 'prometheus');
         INSERT INTO kept SELECT _edge, _payload FROM readings;
         INSERT INTO last SELECT _payload FROM readings;",
        postgres.url()
    );
    let (mut cluster, mut sensor) = (Cluster::new(), broker.client());
    cluster.write("job.sql", &job);
    cluster.write("secrets.toml", &postgres.secrets());
    for room in &ROOMS[..2] {
        let input = format!("readings=mqtt://127.0.0.1:{}/in", broker.port);
        cluster.site(
            room,
            &format!("--job job.sql --secrets secrets.toml --input {input}"),
        );
        cluster.wait_for_log(room, "subscribed", 1);
    }
    let has = |cluster: &Cluster, rows: usize| {
        let count = || {
            postgres
                .try_query("SELECT count(*) FROM kept")
                .ok()?
                .lines()
                .last()?
                .parse()
                .ok()
        };
        cluster.wait_for("the rows are in", || {
            count().filter(|&count: &usize| count >= rows)
        });
    };
    for n in 1..=200 {
        sensor.publish("in", &n.to_string());
        if n % 40 == 20 {
            has(&cluster, 2 * (n - 19));
            cluster.kill(ROOMS[n / 40 % 2]);
            cluster.restart(ROOMS[n / 40 % 2]);
        }
    }
    has(&cluster, 400);
    let counts =
        postgres.query("SELECT count(*) + count(DISTINCT n) AS both FROM kept GROUP BY room");
    assert_eq!(counts.trim(), "both\n400\n400");
    assert!(
        cluster
            .get(ROOMS[0], "/metrics/results")
            .unwrap()
            .contains("last_n 200")
    );
}
