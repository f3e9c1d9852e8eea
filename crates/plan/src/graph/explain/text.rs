//! An explanation for the terminal.

use std::fmt::{self, Display, Formatter};

use super::{Explanation, MOST_CUTS, Operator};
use crate::graph::OpId;
use crate::graph::node::list;

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(part) = &self.at_edge {
            writeln!(f, "On each edge: {}", part.queries.join(", "))?;
            (part.operators.iter()).try_for_each(|operator| write_operator(f, operator))?;
            if self.queries.is_empty() {
                return Ok(());
            }
            writeln!(f)?;
        }
        if self.queries.is_empty() {
            return writeln!(
                f,
                "The job has no queries. Add an `INSERT INTO name SELECT ...`."
            );
        }
        let (replicable, global) = self.parts();
        writeln!(f, "Grep: one copy for each fog, split by that fog's cut")?;
        replicable
            .iter()
            .try_for_each(|operator| write_operator(f, operator))?;
        writeln!(f, "\nGlobal part: always in the cloud")?;
        global
            .iter()
            .try_for_each(|operator| write_operator(f, operator))?;

        writeln!(f, "\nLanes: the arcs that leave Grep")?;
        for lane in &self.lanes {
            let cargo = if lane.pane_microseconds.is_some() {
                "partial states"
            } else {
                "rows"
            };
            let (tables, queries) = (lane.tables.join(", "), lane.queries.join(", "));
            writeln!(
                f,
                "{:>4} -> {}: {cargo} of {tables} for {queries}",
                lane.from, lane.to
            )?;
        }

        let Some(cuts) = &self.cuts else {
            return writeln!(
                f,
                "\nPossible cuts: more than {MOST_CUTS}, too many to list"
            );
        };
        writeln!(f, "\nPossible cuts: {}", cuts.len())?;
        let heading = (
            "on the fog".to_owned(),
            "the uplink carries the output of".to_owned(),
        );
        let rows: Vec<_> = [heading]
            .into_iter()
            .chain(cuts.iter().map(|cut| (ids(&cut.fog), ids(&cut.uplink))))
            .collect();
        let width = rows.iter().map(|(fog, _)| fog.len()).max().unwrap_or(0);
        rows.iter()
            .try_for_each(|(fog, uplink)| writeln!(f, "   {fog:width$}   {uplink}"))
    }
}

fn write_operator(f: &mut Formatter<'_>, operator: &Operator) -> fmt::Result {
    write!(f, "{:>4} {}", operator.id, operator.label)?;
    if !operator.inputs.is_empty() {
        write!(f, "  <- {}", ids(&operator.inputs))?;
    }
    writeln!(
        f,
        "\n       ({})",
        list(&operator.columns, |column| format!(
            "{} {}",
            column.name, column.ty
        ))
    )
}

fn ids(ops: &[OpId]) -> String {
    if ops.is_empty() {
        "nothing".to_owned()
    } else {
        list(ops, OpId::to_string)
    }
}
