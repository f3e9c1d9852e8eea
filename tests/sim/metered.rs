//! What a site's uplink carries, with headers and in both directions.

use std::time::Duration;

use fogline_base::units::ByteRate;
use fogline_protocol::fog::{QuotaRule, Usage};
use fogline_protocol::job_change::{JobChange, Submission};
use fogline_protocol::status::{Command, Target};
use fogline_scheduler::Policy;

use crate::network::Node;
use crate::site::{MINUTE, Site, TIMEOUT};
use crate::world::World;

const SECOND: Duration = Duration::from_secs(1);

fn state_budget(site: &mut Site, rate: f64) {
    let settings = &mut site.world.cloud.config.settings;
    (settings.uplink_max, settings.uplink_min) = (ByteRate(rate), ByteRate(0.0));
    settings.is_budget_stated = true;
}

/// Megabytes a day, once it has settled.
fn daily(mut site: Site, is_scraped: bool) -> f64 {
    site.world.heal();
    let targets = [Target::Fog("fog-0".into()), Target::Edge("edge-0".into())];
    let mut quarter_minute = |_| {
        let bytes = site.run_for(MINUTE / 4);
        let cloud = &mut site.world.cloud.running.as_mut().unwrap().cloud;
        for target in targets.iter().filter(|_| is_scraped) {
            let scraped = cloud.scrape(site.world.now, target).unwrap();
            assert!(scraped.is_none_or(|scraped| scraped.age < 3 * MINUTE));
        }
        bytes[0] + bytes[1]
    };
    (0..12).for_each(|turn| _ = quarter_minute(turn));
    let bytes: u64 = (0..24).map(quarter_minute).sum();
    assert!(site.is_offloaded() && site.lag() < MINUTE + 10 * SECOND);
    assert!(site.world.status().moves.total() <= 2);
    site.world.finish();
    bytes as f64 * 240.0 / 1e6
}

#[test]
fn a_quiet_site_takes_under_two_megabytes_a_day_and_scrapes_under_one_more() {
    let [plain, scraped] = [false, true].map(|scrapes| daily(Site::quiet(10 * MINUTE), scrapes));
    assert!(plain < 2.0 && scraped - plain < 1.0, "{plain} {scraped}");
    assert!(scraped > plain);

    let mut capped = Site::quiet(10 * MINUTE);
    state_budget(&mut capped, 190.0);
    capped.world.cloud.config.settings.hard_cap = true;
    assert!(daily(capped, true) < 3.0);
}

/// 50 sensors and 500 rows a second, in windows of an hour.
fn busy() -> Site {
    Site::new(50, 100, SECOND / 5, "1 HOUR", 3 * MINUTE)
}

#[test]
fn neither_a_stall_of_the_cloud_nor_a_change_of_job_sends_the_open_window_again() {
    for policy in [Policy::Adaptive, Policy::Cloud] {
        let mut site = busy();
        site.world.cloud.config.settings.policy = policy;
        site.world.heal();
        site.run_for(MINUTE);
        let usual = site.run_for(15 * SECOND)[0];
        let open_window = site.world.status().fogs[0].input_bytes;
        assert!(open_window > 50_000);

        site.world.frozen.insert(Node::Cloud);
        let stalled = site.run_for(7 * SECOND)[0];
        site.world.heal();
        let stalled = stalled + site.run_for(8 * SECOND)[0];

        let sql = "INSERT INTO peaks SELECT window_end, max(value) AS peak
            FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY ALL"
            .to_owned();
        let change = JobChange::Submit(Submission {
            sql,
            ..Submission::default()
        });
        site.world.change_job(&change);
        let changed = site.run_for(15 * SECOND)[0];
        assert_eq!(site.world.status().queries.len(), 3);
        assert_eq!(site.is_offloaded(), policy == Policy::Adaptive);
        // Raw rows that were in flight at the stall do go again.
        for bytes in [stalled, changed] {
            assert!(
                bytes < usual * 3 / 2 + 3_000,
                "{policy}: {bytes} after {usual}"
            );
        }
        site.world.finish();
    }
}

#[test]
fn after_an_outage_a_fog_keeps_its_cut_and_a_stated_budget() {
    for (policy, budget) in [(Policy::Adaptive, 1_500.0), (Policy::Cloud, 4_000.0)] {
        let mut site = Site::new(50, 100, SECOND / 5, "5 SECOND", 3 * MINUTE);
        state_budget(&mut site, budget);
        site.world.cloud.config.settings.policy = policy;
        site.world.heal();
        site.run_for(MINUTE / 2);
        let moves = site.world.status().moves;

        site.world.network.partitioned.insert(Node::Fog(0));
        site.run_for(MINUTE);
        let (fog, _) = site.world.fogs[0].running.as_ref().unwrap();
        assert!(!fog.status(site.world.now).connected);
        site.world.heal();
        let busiest = site.busiest_second(70) as f64;
        assert!(busiest < budget + 700.0, "{policy}: {busiest}");
        assert!(site.lag() < 10 * SECOND, "{policy}: {:?}", site.lag());
        assert_eq!(site.world.status().moves, moves);
        site.world.finish();
    }
}

#[test]
fn when_nothing_fits_only_the_hard_cap_holds_rows_back_and_the_true_rate_shows() {
    for hard_cap in [false, true] {
        let mut site = Site::new(1 << 30, 2_000, SECOND / 5, "5 SECOND", MINUTE);
        state_budget(&mut site, 3_000.0);
        site.world.cloud.config.settings.hard_cap = hard_cap;
        site.world.heal();
        site.run_for(40 * SECOND);
        let rate = site.run_for(10 * SECOND)[0] / 10;
        assert_eq!(rate <= 3_100, hard_cap, "{rate}");
        assert_eq!(site.lag() > 20 * SECOND, hard_cap);
        let least = site.world.status().outlook.least_budget.unwrap();
        assert!(least.0 > 12_000.0, "{least}");
    }
}

#[test]
fn single_rows_that_have_waited_are_merged() {
    let mut site = Site::new(17, 1, SECOND / 10, "1 HOUR", 4 * MINUTE);
    site.world.cloud.config.settings.policy = Policy::Cloud;
    site.world.heal();
    let live = site.run_for(MINUTE)[0];
    site.world.network.partitioned.insert(Node::Fog(0));
    site.run_for(MINUTE);
    let before = site.bytes()[0];
    site.world.heal();
    let caught_up = |world: &World| world.status().fogs[0].input_rows >= 1_190;
    site.world.run_until("the fog has caught up", caught_up);
    let replayed = site.bytes()[0] - before;
    assert!(replayed < live / 10, "{replayed} for what took {live}");
    site.world.finish();
}

#[test]
fn a_dead_link_is_noticed_within_the_timeout_while_rows_are_in_flight() {
    let mut site = busy();
    site.world.cloud.config.settings.policy = Policy::Cloud;
    site.world.heal();
    site.run_for(MINUTE / 2);
    site.world.network.swallow(Node::Fog(0));
    site.run_for(TIMEOUT + SECOND / 4);
    let (fog, _) = site.world.fogs[0].running.as_ref().unwrap();
    assert_eq!(fog.status(site.world.now).counters.link_resets, 1);
    assert_eq!(site.world.status().counters.link_resets, 1);
    site.world.finish();
}

/// The cloud's clock shows the 15th, so a month that starts on the 16th has under two hours to go.
fn with_quota(mut site: Site, bytes: u64) -> Site {
    site.world.fogs[0].quota = Some((QuotaRule { bytes, day: 16 }, Usage::default()));
    site
}

#[test]
fn a_quota_makes_a_fog_offload_and_then_batch() {
    let rates = [10_000_000, 150_000, 55_000].map(|bytes| {
        let mut site = with_quota(Site::quiet(14 * MINUTE), bytes);
        // Only the quota is a reason to use the fog.
        site.world.cloud.config.settings.weights.network = 0.0;
        site.world.heal();
        site.run_for(3 * MINUTE);
        let rate = site.run_for(10 * MINUTE).iter().sum::<u64>() / 10;
        assert_eq!(site.is_offloaded(), bytes < 10_000_000);
        assert!(site.lag() < 3 * MINUTE + 10 * SECOND);
        site.world.finish();
        rate
    });
    assert!(
        rates[0] > 3 * rates[1] && rates[1] > 500 && rates[2] < 450,
        "{rates:?}"
    );
}

#[test]
fn at_its_quota_a_fog_stops_through_restarts_and_the_next_month_loses_no_row() {
    const QUOTA: u64 = 60_000;
    let mut site = with_quota(
        Site::new(50, 1_000, SECOND / 5, "1 HOUR", 2 * MINUTE),
        QUOTA,
    );
    site.world.cloud.config.settings.policy = Policy::Cloud;
    for _ in 0..5 {
        site.world.heal();
        site.run_for(MINUTE / 3);
        site.world.cut_power(Node::Fog(0));
    }
    let used = site.bytes().iter().sum::<u64>();
    assert!((QUOTA / 2..=QUOTA).contains(&used), "{used}");
    assert!(site.world.status().fogs[0].quota.unwrap().is_used_up);

    let month_end = site.world.status().fogs[0].quota.unwrap().month_end;
    let (_, usage) = site.world.fogs[0].quota.as_mut().unwrap();
    // As if it had been running all along.
    usage.time = Some(month_end - 5_000_000);
    site.world.cloud.clock = month_end - site.world.now.as_micros() as i64;
    site.world.command(Command::Policy(Policy::Fog)).unwrap();
    site.world.finish();
}

#[test]
fn a_burst_before_any_figures_does_not_cross_a_small_budget_raw() {
    let mut site = Site::new(10, 1, SECOND / 10, "5 SECOND", MINUTE);
    let burst = Site::new(10, 100_000, SECOND, "5 SECOND", SECOND)
        .world
        .edges
        .remove(0);
    site.world.edges[0].script.0[0] = burst.script.0[0].clone();
    state_budget(&mut site, 1_000.0);
    site.world.heal();
    let [sent, _] = site.run_for(MINUTE / 2);
    assert!(
        site.is_offloaded() && site.lag() < 10 * SECOND,
        "{:?}",
        site.world.status().decisions
    );
    assert!(sent < 15_000, "{sent}");
    site.world.finish();
}

#[test]
fn a_job_that_is_larger_than_the_quota_is_not_downloaded_past_it() {
    const QUOTA: u64 = 100_000;
    let mut site = with_quota(Site::quiet(MINUTE), QUOTA);
    let padding: String = (0..200_000)
        .map(|_| site.world.rng.alphanumeric())
        .collect();
    let sql = format!("{} -- {padding}", site.world.cloud.job.job.sql());
    site.world.cloud.job.job = fogline_sql::compile(&sql).unwrap().into();
    for _ in 0..3 {
        site.world.heal();
        site.run_for(10 * SECOND);
        site.world.kill(Node::Fog(0));
    }
    let used = site.bytes().iter().sum::<u64>();
    assert!((QUOTA / 2..=QUOTA).contains(&used), "{used}");
}
