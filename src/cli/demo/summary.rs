//! What the demo ends with: the moves, the bytes saved, and whether the answer was right.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use fogline_operators::Type;

use super::compare::{Comparison, compare};
use super::plan::Plan;
use fogline_base::units::ByteSize;
use fogline_protocol::status::{CloudStatus, Moves};

pub fn print(plan: &Plan, status: &CloudStatus, results: &Path) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out)?;
    let (rows, rejected) = (plan.survey.rows, plan.survey.rejected);
    writeln!(out, "Rows:    {rows} accepted, {rejected} rejected")?;
    let Moves {
        replicate,
        withdraw,
        adjust,
    } = status.moves;
    writeln!(
        out,
        "Moves:   {replicate} replicate, {withdraw} withdraw, {adjust} adjust"
    )?;
    writeln!(out, "Uplink:  {}", savings(status))?;
    let mut is_same = true;
    for (query, expected) in plan.job.queries().iter().zip(&plan.survey.answers) {
        let path = results.join(format!("{}.csv", query.name));
        let actual = fs::read_to_string(&path);
        let actual = actual.with_context(|| format!("cannot read {}", path.display()))?;
        let columns = query.schema.columns.iter();
        let is_float: Vec<_> = columns.map(|column| column.ty == Type::Double).collect();
        let Comparison {
            equal,
            missing,
            unexpected,
        } = compare(&String::from_utf8_lossy(expected), &actual, &is_float);
        let name = &query.name;
        if missing + unexpected == 0 {
            writeln!(
                out,
                "Answer:  {name} equals the single-process answer ({equal} rows)"
            )?;
        } else {
            is_same = false;
            writeln!(
                out,
                "Answer:  {name} DIFFERS: {missing} rows missing, {unexpected} unexpected, {equal} equal"
            )?;
        }
    }
    ensure!(
        is_same,
        "the cluster's answer is not the single-process answer"
    );
    Ok(())
}

fn savings(status: &CloudStatus) -> String {
    let sent: u64 = status.fogs.iter().map(|fog| fog.uplink_bytes).sum();
    let raw: u64 = status.fogs.iter().map(|fog| fog.input_bytes).sum();
    let comparison = format!(
        "{} sent for {} of raw batches",
        ByteSize(sent),
        ByteSize(raw)
    );
    match raw.checked_sub(sent).filter(|saved| *saved > 0) {
        Some(saved) => format!(
            "{comparison}: {} saved ({}%)",
            ByteSize(saved),
            saved * 100 / raw
        ),
        None => format!("{comparison}: nothing saved"),
    }
}
