//! A site that is away while the others go on.

use crate::support::duckdb::DuckDb;
use crate::support::fleet::Fleet;
use crate::support::readings::{HOUR, MINUTE, Readings, START};

/// Both sites have sent a minute of rows. Then site 1 has gone offline, and both have read an hour more.
pub fn an_hour_into_an_outage(duckdb: &DuckDb) -> Fleet {
    let mut fleet = Fleet::start(Readings::new(duckdb, MINUTE, ""), 2, "");
    for site in 0..2 {
        fleet.send(site, site as i64, START..START + MINUTE);
    }
    fleet.pass(START + MINUTE);
    fleet.wait_for_watermark(START + MINUTE);
    fleet.take_offline(1);
    for site in 0..2 {
        let times = (START + MINUTE..START + HOUR).step_by(20);
        fleet.send(site, site as i64, times);
    }
    fleet.pass(START + 2 * HOUR);
    fleet.wait_for_accepted(1, fleet.readings.count() / 2);
    fleet
}

#[test]
fn a_forgotten_site_returns_with_its_spool() {
    let Some(duckdb) = DuckDb::find() else { return };
    let mut fleet = an_hour_into_an_outage(&duckdb);
    fleet.command("forget edge-1");
    fleet.wait_for_watermark(START + HOUR);
    fleet.restart("fog-1");
    assert!(fleet.wait_for_answer().queries[0].late_rows > 0);
}

#[test]
fn an_unused_column_is_added_while_a_site_is_offline() {
    let Some(duckdb) = DuckDb::find() else { return };
    let mut fleet = an_hour_into_an_outage(&duckdb);
    let wider = (fleet.readings.job).replace("(ts TIMESTAMP,", "(unit VARCHAR, ts TIMESTAMP,");
    fleet.write("wider.sql", &wider);
    let said = fleet.command("submit wider.sql");
    assert!(!said.contains("reset"), "{said}");
    fleet.restart("fog-1");
    assert_eq!(fleet.wait_for_answer().counters.unusable_batches, 0);
    assert!(!fleet.path("out/sums.csv.1").exists());
}

/// A day of either site's rows is more state than the limit allows.
#[test]
fn a_site_stays_offline_for_a_day() {
    let Some(duckdb) = DuckDb::find() else { return };
    let mut fleet = Fleet::start(Readings::new(&duckdb, MINUTE, ""), 2, "--state-limit 3MB");
    fleet.pass(START);
    fleet.wait_for_watermark(START);
    fleet.take_offline(1);
    for hour in (0..24).map(|hour| START + hour * HOUR) {
        for site in 0..2 {
            let row = |time| fleet.readings.rows(site as i64 + time % 16 * 2, [time]);
            fleet.send_text(site, (hour..hour + HOUR).map(row).collect());
        }
    }
    fleet.pass(START + 25 * HOUR);
    fleet.wait_for_watermark(START + 12 * HOUR);
    fleet.wait_for_accepted(1, fleet.readings.count() / 2);
    fleet.restart("fog-1");
    for query in fleet.wait_for_answer().queries {
        assert!(query.late_rows > 40_000, "{query:?}");
    }
}
