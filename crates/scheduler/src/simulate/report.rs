//! Sets several policies' runs side by side, as a table and as CSV.

use std::fmt;

use super::{RoundOutcome, Run};
use crate::Policy;
use fogline_base::units::ByteRate;

/// With more different input rates than this, as in a trace, rows are bands of rates.
const MOST_ROWS: usize = 20;
const BANDS: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Ru,
    Cru,
    Nru,
}

impl Term {
    pub const ALL: [Term; 3] = [Term::Ru, Term::Cru, Term::Nru];

    pub fn name(self) -> &'static str {
        match self {
            Term::Ru => "RU",
            Term::Cru => "CRU",
            Term::Nru => "NRU",
        }
    }

    pub fn of(self, step: &RoundOutcome) -> f64 {
        match self {
            Term::Ru => step.cost.ru,
            Term::Cru => step.cost.cru,
            Term::Nru => step.cost.nru,
        }
    }
}

/// Displays as the table.
pub struct Report {
    runs: Vec<Run>,
    /// The steps of each row, by rising input rate.
    rows: Vec<Vec<usize>>,
}

impl Report {
    /// `runs` must all be of the same records.
    pub fn new(runs: Vec<Run>) -> Self {
        let steps = runs.first().map_or(&[][..], |run| &run.steps);
        let input = |&step: &usize| steps[step].input.0;
        let mut order: Vec<usize> = (0..steps.len()).collect();
        order.sort_by(|a, b| input(a).total_cmp(&input(b)));
        let group = |same: &dyn Fn(f64, f64) -> bool| -> Vec<Vec<usize>> {
            order
                .chunk_by(|a, b| same(input(a), input(b)))
                .map(<[_]>::to_vec)
                .collect()
        };
        let mut rows = group(&|low, high| high - low <= 1e-9 * high);
        if rows.len() > MOST_ROWS {
            let peak = order.last().map_or(1.0, input);
            let band = |rate: f64| (rate / peak * BANDS).ceil();
            rows = group(&|low, high| band(low) == band(high));
        }
        Report { runs, rows }
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn run(&self, policy: Policy) -> Option<&Run> {
        self.runs.iter().find(|run| run.policy == policy)
    }

    /// The mean of `figure` in each row.
    pub(crate) fn by_rate(&self, run: &Run, figure: impl Fn(&RoundOutcome) -> f64) -> Vec<f64> {
        let mean = |row: &Vec<usize>| {
            row.iter()
                .map(|&step| figure(&run.steps[step]))
                .sum::<f64>()
                / row.len() as f64
        };
        self.rows.iter().map(mean).collect()
    }

    /// The paper's measure for each row: (RCS − SOO) / RCS, on the means of RU.
    pub fn savings(&self) -> Option<Vec<f64>> {
        let ru = |policy| Some(self.by_rate(self.run(policy)?, |step| step.cost.ru));
        let rows = ru(Policy::Rcs)?.into_iter().zip(ru(Policy::Soo)?);
        Some(
            rows.map(|(rcs, soo)| if rcs > 0.0 { 1.0 - soo / rcs } else { 0.0 })
                .collect(),
        )
    }

    /// One line for each policy and step. Rates are in bytes a second.
    pub fn csv(&self) -> String {
        let mut csv = String::from(
            "policy,step,seconds,input,uplink,budget,least_budget,ru,cru,nru,moves,operators\n",
        );
        for run in &self.runs {
            for (step, number) in run.steps.iter().zip(1..) {
                let least = step.least_budget.map(|least| format!("{:.1}", least.0));
                let depths: Vec<String> = step.depths.iter().map(usize::to_string).collect();
                csv += &format!(
                    "{},{number},{},{:.1},{:.1},{:.1},{},{},{},{},{},{}\n",
                    run.policy,
                    step.seconds,
                    step.input.0,
                    step.uplink.0,
                    step.budget.0,
                    least.unwrap_or_default(),
                    step.cost.ru,
                    step.cost.cru,
                    step.cost.nru,
                    step.moves,
                    depths.join(" "),
                );
            }
        }
        csv
    }

    fn write_rates(&self, f: &mut fmt::Formatter<'_>, first: &Run) -> fmt::Result {
        let savings = self.savings();
        let mut columns = Vec::new();
        let (mut policies, mut terms) = (format!("{:15}", ""), format!("{:>9} steps", "input"));
        for run in &self.runs {
            policies += &format!("   {:<18}", run.policy);
            terms += &format!("   {:<6}{:<6}{:<6}", "RU", "CRU", "NRU");
            columns.push(Term::ALL.map(|term| self.by_rate(run, |step| term.of(step))));
        }
        if savings.is_some() {
            policies += "  soo saves";
            terms += "     on rcs";
        }
        writeln!(f, "{}\n{}", policies.trim_end(), terms.trim_end())?;
        for (row, input) in self
            .by_rate(first, |step| step.input.0)
            .into_iter()
            .enumerate()
        {
            let mut line = format!("{:>9} {:>5}", ByteRate(input), self.rows[row].len());
            for [ru, cru, nru] in &columns {
                line += &format!("   {:.3} {:.3} {:.3} ", ru[row], cru[row], nru[row]);
            }
            if let Some(savings) = &savings {
                line += &format!("{:>10.1}%", savings[row] * 100.0);
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }

    fn write_totals(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "policy    mean RU  over soo  moves  steps over budget  of them avoidable"
        )?;
        let mean_ru = |run: &Run| run.mean(|step| step.cost.ru);
        let optimum = self.run(Policy::Soo).map(mean_ru).filter(|&ru| ru > 0.0);
        for run in &self.runs {
            let excess =
                optimum.map(|best| format!("{:+.2}%", (mean_ru(run) / best - 1.0) * 100.0));
            let over = || run.steps.iter().filter(|step| step.is_over_budget());
            writeln!(
                f,
                "{:<8} {:>8.4} {:>9} {:>6} {:>18} {:>18}",
                run.policy,
                mean_ru(run),
                excess.as_deref().unwrap_or("-"),
                run.moves(),
                over().count(),
                over().filter(|step| step.least_budget.is_none()).count(),
            )?;
        }
        Ok(())
    }

    fn write_notes(&self, f: &mut fmt::Formatter<'_>, first: &Run) -> fmt::Result {
        let least = || first.steps.iter().filter_map(|step| step.least_budget);
        if let Some(needed) = least().max_by(|a, b| a.0.total_cmp(&b.0)) {
            let (count, all) = (least().count(), first.steps.len());
            writeln!(
                f,
                "\nNo placement fits in {count} of {all} steps; the worst needs {needed}."
            )?;
        }
        let soo_steps = self.run(Policy::Soo).map_or(&[][..], |run| &run.steps);
        match soo_steps.iter().filter(|step| !step.proven_optimal).count() {
            0 => Ok(()),
            count => writeln!(
                f,
                "\nIn {count} steps soo reached the bound on its search without proving its answer best."
            ),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(first) = self.runs.first() else {
            return Ok(());
        };
        self.write_rates(f, first)?;
        writeln!(f)?;
        self.write_totals(f)?;
        self.write_notes(f, first)
    }
}
