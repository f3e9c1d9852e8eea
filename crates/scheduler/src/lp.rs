//! SOO's integer program in the LP file format, which CPLEX, HiGHS, CBC and GLPK read.

use std::fmt;

use super::catalogue::{Catalogue, Choice};
use super::cost::CostModel;
use super::knapsack::{self, Effort, Item};
use super::{Profile, Settings};

/// The paper's equations 15 to 18, with a variable for each fog and each cut that fits it.
pub struct Program {
    budget: f64,
    complete: bool,
    fogs: Vec<(String, Vec<(Choice, f64)>)>,
}

impl Program {
    pub(super) fn new(
        catalogue: &Catalogue,
        settings: &Settings,
        fogs: &[(&str, &Profile)],
    ) -> Self {
        let model = CostModel::new(settings, fogs.len());
        let variables = |profile: &Profile| {
            let with_cost = |choice| {
                let cost = model.of(profile, &choice).ru;
                (choice, cost)
            };
            catalogue
                .fitting(profile, None)
                .into_iter()
                .map(with_cost)
                .collect()
        };
        Program {
            budget: settings.uplink_max.0,
            complete: catalogue.is_complete(),
            fogs: (fogs.iter())
                .map(|&(name, profile)| (name.to_owned(), variables(profile)))
                .collect(),
        }
    }

    /// The optimum of the linear relaxation, which no placement can beat. `None` if infeasible.
    pub fn lower_bound(&self) -> Option<f64> {
        let item = |(choice, cost): &(Choice, f64)| Item {
            weight: choice.bytes,
            cost: *cost,
        };
        let groups: Vec<Vec<Item>> = (self.fogs.iter())
            .map(|(_, cuts)| cuts.iter().map(item).collect())
            .collect();
        knapsack::solve(&groups, self.budget, Effort::QUICK).map(|solution| solution.lower_bound)
    }

    fn variables(&self) -> impl Iterator<Item = (String, &Choice, f64)> {
        self.fogs.iter().enumerate().flat_map(|(fog, (_, cuts))| {
            let named = move |(cut, (choice, cost)): (usize, _)| (variable(fog, cut), choice, cost);
            cuts.iter()
                .map(|(choice, cost)| (choice, *cost))
                .enumerate()
                .map(named)
        })
    }
}

fn variable(fog: usize, cut: usize) -> String {
    format!("x_{}_{cut}", fog + 1)
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "\\ x_J_K is 1 if fog J runs its cut K. Cuts that overload a fog are left out."
        )?;
        if !self.complete {
            writeln!(
                f,
                "\\ The graph has too many cuts to list: these are the ones found by search."
            )?;
        }
        writeln!(f, "Minimize\n RU:")?;
        for (name, choice, cost) in self.variables() {
            writeln!(f, "  + {cost:e} {name} \\ operators {:?}", choice.cut)?;
        }
        writeln!(f, "Subject To\n uplink:")?;
        for (name, choice, _) in self.variables() {
            writeln!(f, "  + {:e} {name}", choice.bytes)?;
        }
        writeln!(f, "  <= {:e}", self.budget)?;
        for (fog, (name, cuts)) in self.fogs.iter().enumerate() {
            writeln!(f, " one_cut_{}: \\ {name:?}", fog + 1)?;
            for cut in 0..cuts.len() {
                writeln!(f, "  + {}", variable(fog, cut))?;
            }
            writeln!(f, "  = 1")?;
        }
        writeln!(f, "Binary")?;
        for (name, ..) in self.variables() {
            writeln!(f, " {name}")?;
        }
        writeln!(f, "End")
    }
}
