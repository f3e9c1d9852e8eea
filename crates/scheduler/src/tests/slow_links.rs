use super::rig::{DAY_PEAK, ROOMY, Rig, day_rate, thrifty};

#[test]
fn a_slow_link_is_found_relieved_and_forgotten() {
    for slow_fogs in [4, 1] {
        let mut rig = Rig::new(thrifty(300e3), ROOMY, 0);
        rig.hold(200e3, 40);
        assert_eq!(rig.depths(), [0; 4]);
        for (fog, link) in rig
            .fogs
            .iter_mut()
            .zip([40e3, 30e3, 20e3, 10e3])
            .take(slow_fogs)
        {
            fog.link = link;
        }
        rig.hold(200e3, 7);
        let outlook = rig.scheduler.outlook();
        let found = [outlook.link_capacity, outlook.fogs[0].link_capacity];
        let expected = if slow_fogs == 4 {
            [Some(100e3), None]
        } else {
            [None, Some(40e3)]
        };
        assert_eq!(found.map(|rate| rate.map(|rate| rate.0)), expected);

        rig.hold(200e3, 30);
        assert!(rig.fogs[0].backlog < 4096.0, "{}", rig.fogs[0].backlog);
        rig.fogs.iter_mut().for_each(|fog| fog.link = f64::MAX);
        rig.hold(200e3, 300);
        assert_eq!(rig.depths(), [0; 4]);
    }
}

#[test]
fn a_link_throttled_at_noon_drains_and_settles() {
    for seed in 0..20 {
        let budget = DAY_PEAK * 1.2;
        let mut rig = Rig::new(thrifty(budget), ROOMY, seed);
        rig.jitter = 0.15;
        let mut worst: f64 = 0.0;
        for round in 0..120 {
            if round == 35 {
                rig.decisions.clear();
                rig.shared_link = budget / 2.0;
            }
            rig.step(day_rate(round));
            // Six seconds after the throttle, and all through the evening's peak.
            if round >= 60 {
                worst = worst.max(rig.backlog() / rig.shared_link);
            }
        }
        // These include the withdrawals at night.
        let moves = rig.decisions.len();
        assert!(worst < 0.5, "seed {seed}: {worst} seconds of backlog");
        assert!((1..=18).contains(&moves), "seed {seed}: {moves} moves");
    }
}

#[test]
fn a_link_that_stays_slow_is_tried_ever_less_often() {
    for seed in 0..3 {
        let mut rig = Rig::new(thrifty(300e3), ROOMY, seed);
        (rig.jitter, rig.shared_link) = (0.1, 150e3);
        rig.hold(200e3, 1000);
        let early = std::mem::take(&mut rig.decisions).len();
        rig.hold(200e3, 1000);
        let late = rig.decisions.len();
        assert!(
            early <= 40 && late <= 8,
            "seed {seed}: {early} moves, then {late}"
        );
    }
}

#[test]
fn a_fog_at_the_limit_of_its_own_link_does_not_flap() {
    for seed in 0..10 {
        let mut rig = Rig::new(thrifty(600e3), ROOMY, seed);
        rig.jitter = 0.15;
        // After the filter it sends 40KB/s, which is just what it may plan for.
        rig.fogs[0].link = 44e3;
        rig.hold(200e3, 60);
        let moves = rig.decisions.len();
        assert!((1..=3).contains(&moves), "seed {seed}: {moves} moves");
    }
}

#[test]
fn a_stall_is_soon_forgotten() {
    let mut rig = Rig::new(thrifty(300e3), ROOMY, 0);
    rig.hold(200e3, 40);
    rig.shared_link = 0.0;
    rig.hold(200e3, 8);
    assert_eq!(rig.depths(), [2; 4]);
    rig.shared_link = f64::MAX;
    rig.hold(200e3, 20);
    assert_eq!(rig.scheduler.outlook().link_capacity, None);
}
