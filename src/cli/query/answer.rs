//! A query's rows, held until all are known, so that a failure prints no part of an answer.

use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};

use anyhow::Context;
use fogline_connectors::Lines;
use fogline_operators::{Batch, Schema};
use fogline_plan::graph::FileFormat;

use crate::cli::grid::Grid;

const MAX_SHOWN_ROWS: usize = 1000;
const MAX_VALUE_WIDTH: usize = 200;
const UNWRITABLE: &str = "cannot write the answer to a temporary file";

pub struct Answer {
    output: Output,
    /// How many rows are yet to be passed over.
    offset: u64,
    limit: Option<u64>,
    rows: u64,
}

enum Output {
    Table(Grid),
    Csv(Lines, File),
}

impl Answer {
    pub fn new(schema: &Schema, offset: u64, limit: Option<u64>) -> anyhow::Result<Self> {
        let output = match Lines::new(FileFormat::default(), schema) {
            Some(lines) if !io::stdout().is_terminal() => {
                Output::Csv(lines, tempfile::tempfile().context(UNWRITABLE)?)
            }
            _ => Output::Table(Grid::new(schema, MAX_SHOWN_ROWS, MAX_VALUE_WIDTH)),
        };
        Ok(Answer {
            output,
            offset,
            limit,
            rows: 0,
        })
    }

    pub fn add(&mut self, batch: &Batch) -> anyhow::Result<()> {
        let skipped = self.offset.min(batch.rows() as u64);
        let wanted = self.limit.map_or(u64::MAX, |limit| limit - self.rows);
        let kept = wanted.min(batch.rows() as u64 - skipped);
        (self.offset, self.rows) = (self.offset - skipped, self.rows + kept);
        let batch = batch.slice(skipped as usize, kept as usize);
        match &mut self.output {
            Output::Table(grid) => grid.add(&batch),
            Output::Csv(lines, file) => file.write_all(&lines.rows(&batch)).context(UNWRITABLE)?,
        }
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.limit == Some(self.rows)
    }

    pub fn print(self) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        match self.output {
            Output::Csv(lines, mut file) => {
                stdout.write_all(&lines.header())?;
                file.rewind()?;
                io::copy(&mut file, &mut stdout)?;
            }
            Output::Table(grid) => {
                let count = match (grid.rows() as u64, self.rows) {
                    (_, 1) => "1 row".into(),
                    (shown, all) if shown == all => format!("{all} rows"),
                    (shown, all) => format!("{shown} of {all} rows; a pipe or a file gets all"),
                };
                writeln!(stdout, "{}\n({count})", grid.lines().join("\n"))?;
            }
        }
        stdout.flush()
    }
}
