//! Properties of the heuristics on random problems, with the shipped model, which is not monotone.

use super::*;
use crate::profile::Scale;

fn problem(model: &Model, seed: u64) -> Problem<'_> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (count, lightness) = (rng.usize(..14), [1.0, 0.5, 0.2][rng.usize(..3)]);
    let demand = |_| {
        let load = Scale(10.0).draw(&mut rng);
        let target = [0.003, 0.02, 0.1, 0.1, 1.0][rng.usize(..5)];
        let rate = load.rate * lightness;
        Demand::planned(Load { rate, ..load }, target)
    };
    Problem {
        topics: (0..count).map(demand).collect(),
        sites: vec![Site::standard(model); count],
        k: rng.usize(1..=6),
    }
}

fn assert_sound(problem: &Problem, placement: &Placement, seed: u64) {
    for (site, set) in problem.sites.iter().zip(&placement.sets) {
        assert!(set.len() <= problem.k, "seed {seed}");
        for (p90, &topic) in problem.predict(site, set).zip(set) {
            assert!(p90 <= MARGIN * problem.topics[topic].target, "seed {seed}");
        }
    }
    let mut all = [placement.sets.concat(), placement.unmet.clone()].concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..problem.topics.len()), "seed {seed}");
}

#[test]
fn the_hybrid_is_ffd_at_one_end_and_lfs_at_the_other() {
    let (model, mut differences) = (Model::shipped(), 0);
    for seed in 0..300 {
        let problem = problem(&model, seed);
        let place = |heuristic| problem.place(heuristic, Search::Exhaustive);
        assert_eq!(
            place(Heuristic::Hybrid(1)),
            place(Heuristic::Ffd),
            "seed {seed}"
        );
        assert_eq!(
            place(Heuristic::Hybrid(problem.k)),
            place(Heuristic::Lfs),
            "seed {seed}"
        );
        differences += usize::from(place(Heuristic::Ffd) != place(Heuristic::Lfs));
    }
    assert!(
        differences > 5,
        "the ends differed only {differences} times"
    );
}

#[test]
fn no_heuristic_breaks_k_or_feasibility_or_gives_up_on_a_topic_that_fits_alone() {
    let model = Model::shipped();
    for seed in 0..300 {
        let problem = problem(&model, seed);
        let hopeless: Vec<usize> = (0..problem.topics.len())
            .filter(|&topic| !problem.is_feasible(&problem.sites[0], &[topic]))
            .collect();
        for heuristic in [
            Heuristic::BestFit,
            Heuristic::Ffd,
            Heuristic::Lfs,
            Heuristic::Hybrid(2),
            Heuristic::Hybrid(4),
        ] {
            let placement = problem.place(
                heuristic,
                if seed % 2 == 0 {
                    Search::Exhaustive
                } else {
                    Search::Pruned
                },
            );
            assert_sound(&problem, &placement, seed);
            assert!(
                placement.unmet.iter().all(|topic| hopeless.contains(topic)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn the_default_respects_each_brokers_size_and_delay() {
    let model = Model::shipped();
    for seed in 0..300 {
        let (mut problem, mut rng) = (problem(&model, seed), fastrand::Rng::with_seed(seed));
        problem.sites.truncate(4);
        for site in &mut problem.sites {
            (site.cores, site.delay) = (
                [0.25, 1.0, 4.0][rng.usize(..3)],
                Delay::Uniform(rng.f64() * 0.05),
            );
        }
        let mut placement = problem.place(Heuristic::BestFit, Search::default());
        assert_sound(&problem, &placement, seed);
        problem
            .topics
            .iter_mut()
            .for_each(|topic| topic.load.rate /= 4.0);
        let (before, moves) = (
            placement.brokers(),
            problem.consolidate(&placement.sets, |_| true),
        );
        moves
            .iter()
            .for_each(|step| step.apply(&mut placement.sets));
        assert_eq!(
            placement.brokers() + usize::from(!moves.is_empty()),
            before,
            "seed {seed}"
        );
        assert!(
            moves
                .iter()
                .all(|step| problem.is_feasible(&problem.sites[step.to], &placement.sets[step.to])),
            "seed {seed}"
        );
    }
}

#[test]
fn a_large_broker_takes_what_needs_three_small_ones_unless_it_is_too_far() {
    let model = Model::default();
    let (work, rate) = (0.002, 300.0);
    let topic = Demand::planned(Load { work, rate }, 0.1);
    let mut problem = Problem {
        topics: vec![topic; 3],
        sites: vec![Site::standard(&model); 4],
        k: 6,
    };
    problem.sites[3].cores = 4.0;
    assert_eq!(
        problem.place(Heuristic::BestFit, Search::default()).sets[3],
        [0, 1, 2]
    );
    problem.sites[3].delay = Delay::Uniform(0.095);
    assert_eq!(
        problem.place(Heuristic::BestFit, Search::default()).sets,
        [vec![0], vec![1], vec![2], vec![]]
    );
}

#[test]
fn pruning_changes_nothing_for_the_monotone_estimate() {
    let model = Model::default();
    for seed in 0..100 {
        let problem = problem(&model, seed);
        assert_eq!(
            problem.place(Heuristic::Lfs, Search::Pruned),
            problem.place(Heuristic::Lfs, Search::Exhaustive),
            "seed {seed}"
        );
    }
}

fn as_in_the_paper(model: &Model, count: usize, seed: u64) -> Problem<'_> {
    let (scale, mut rng) = (Scale(20.0), fastrand::Rng::with_seed(seed));
    let demand = |_| Demand::planned(scale.draw(&mut rng), scale.target());
    Problem {
        topics: (0..count).map(demand).collect(),
        sites: vec![Site::standard(model); count],
        k: 6,
    }
}

#[test]
fn with_the_same_headroom_the_default_needs_fewer_brokers_than_first_fit() {
    let (model, mut totals) = (Model::shipped(), [0; 3]);
    for seed in 0..8 {
        let problem = as_in_the_paper(&model, 30, seed);
        let ours = problem.place(Heuristic::BestFit, Search::default());
        let raised = problem.with_headroom(LEAST_HEADROOM);
        let ffd = raised.place(Heuristic::Ffd, Search::default());
        assert_sound(&raised, &ours, seed);
        let bound = problem.lower_bound(&ours.sets.concat());
        assert!(bound <= ours.brokers().min(ffd.brokers()), "seed {seed}");
        let counts = [bound, ours.brokers(), ffd.brokers()];
        totals = std::array::from_fn(|index| totals[index] + counts[index]);
    }
    let [bound, ours, ffd] = totals;
    assert!(ours < ffd && 100 * ours < 120 * bound, "{totals:?}");
}

#[test]
fn an_exchange_frees_a_broker_that_no_move_could() {
    let model = Model::default();
    let topic = |rate| Demand::planned(Load { work: 0.01, rate }, 100.0);
    let problem = Problem {
        topics: [45.0, 30.0, 40.0, 25.0, 50.0].map(topic).to_vec(),
        sites: vec![Site::standard(&model); 3],
        k: 6,
    };
    let before = [vec![0, 1], vec![2, 3], vec![4]];
    let mut sets = before.clone();
    let moves = problem.consolidate(&sets, |_| true);
    moves.iter().for_each(|step| step.apply(&mut sets));
    assert_eq!(sets, [vec![], vec![2, 3, 1], vec![4, 0]]);
    assert_eq!(problem.consolidate(&before, |topic| topic > 2), []);
}

#[test]
fn the_default_packs_many_topics_tightly_too() {
    let model = Model::shipped();
    let problem = as_in_the_paper(&model, 10_000, 1);
    let placement = problem.place(Heuristic::BestFit, Search::default());
    assert_sound(&problem, &placement, 1);
    let (brokers, bound) = (
        placement.brokers(),
        problem.lower_bound(&placement.sets.concat()),
    );
    assert!(100 * brokers < 115 * bound, "{brokers}, {bound}");
}

#[test]
fn thousands_of_light_topics_gather_on_the_brokers_that_k_allows() {
    let model = Model::default();
    let topic = Demand::planned(
        Load {
            work: 0.0,
            rate: 1.0,
        },
        0.1,
    );
    for (k, spread, least) in [(10_000, 4, 1), (3_400, 4, 3), (6, 1_700, 1_667)] {
        let problem = Problem {
            topics: vec![topic; 10_000],
            sites: vec![Site::standard(&model); spread],
            k,
        };
        let placement = problem.place(Heuristic::BestFit, Search::default());
        assert_eq!((placement.brokers(), placement.unmet.len()), (least, 0));
        let even = (0..spread).map(|site| (site..10_000).step_by(spread).collect());
        let (sets, unmet) = (even.collect(), Vec::new());
        let mut even = Placement { sets, unmet };
        let moves = problem.consolidate(&even.sets, |_| true);
        moves.iter().for_each(|step| step.apply(&mut even.sets));
        assert_eq!(even.brokers(), spread - 1, "k = {k}");
    }
}
