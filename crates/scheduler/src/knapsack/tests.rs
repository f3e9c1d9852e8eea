use super::*;

fn brute_force(groups: &[Vec<Item>], room: f64) -> Option<f64> {
    let Some((items, rest)) = groups.split_first() else {
        return (room >= 0.0).then_some(0.0);
    };
    let with = |item: &Item| Some(item.cost + brute_force(rest, room - item.weight)?);
    items.iter().filter_map(with).min_by(f64::total_cmp)
}

#[test]
fn equals_brute_force() {
    let (mut infeasible, mut beyond_greedy) = (0, 0);
    for seed in 0..4000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // A narrow range of whole numbers makes ties and exact fits common.
        let range = if seed % 2 == 0 { 8 } else { 1000 };
        let mut groups = vec![Vec::new(); rng.usize(1..=5)];
        for items in &mut groups {
            items.extend((0..rng.usize(1..=5)).map(|_| Item {
                weight: rng.u32(..range).into(),
                cost: rng.u32(..range).into(),
            }));
        }
        let capacity = f64::from(rng.u32(..range * groups.len() as u32));

        let best = brute_force(&groups, capacity);
        let exact = solve(&groups, capacity, Effort::EXACT);
        assert_eq!(exact.as_ref().map(|found| found.cost), best, "seed {seed}");
        let Some(exact) = exact else {
            infeasible += 1;
            continue;
        };
        assert!(
            exact.proven && exact.lower_bound <= exact.cost + 1e-9,
            "seed {seed}"
        );
        assert!(
            total(&groups, &exact.picks).weight <= capacity,
            "seed {seed}"
        );
        let quick = solve(&groups, capacity, Effort::QUICK).unwrap();
        assert!(quick.cost <= exact.cost * 1.0011, "seed {seed}");
        let relaxed = relaxation::relax(&groups, capacity).unwrap();
        beyond_greedy += usize::from(total(&groups, &relaxed.picks).cost > exact.cost);
    }
    assert!(
        infeasible > 100 && beyond_greedy > 100,
        "{infeasible}, {beyond_greedy}"
    );
}

#[test]
fn a_subset_sum_ends_unproven_but_feasible_and_close() {
    let mut rng = fastrand::Rng::with_seed(1);
    let either = |size: f64| {
        let item = |weight, cost| Item { weight, cost };
        vec![item(size, 0.0), item(0.0, size)]
    };
    let groups: Vec<Vec<Item>> = (0..60).map(|_| either(1.0 + rng.f64())).collect();
    let effort = Effort {
        tolerance: 0.0,
        ..Effort::QUICK
    };
    let found = solve(&groups, 40.0, effort).unwrap();
    assert!(!found.proven);
    assert!(total(&groups, &found.picks).weight <= 40.0);
    assert!(found.cost < found.lower_bound * 1.001);
}
