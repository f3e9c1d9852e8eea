//! Tries an edge's inputs as far as that can be done without a socket or a row.

use fogline_plan::graph::{Job, TableKind};

use crate::files::{self, Files};
use crate::format::layout::Layout;
use crate::{Access, InputError, IntakeOptions, LiveInput, options};

/// With a job, the inputs must also name its tables, and files must have their columns. Gives the
/// endpoints that they would bind.
pub fn check_inputs(
    intake: &IntakeOptions,
    access: &Access,
    job: Option<&Job>,
) -> Result<Vec<String>, InputError> {
    let listens = LiveInput::check_all(&intake.inputs, access)?;
    for input in &intake.inputs {
        // Opening a pipe would wait for its writer, and take its header.
        (input.files()?.iter().filter(|path| path.is_file()))
            .try_for_each(|path| files::column_names(path).map(drop))?;
    }
    job.map(|job| check_columns(intake, job)).transpose()?;
    Ok(listens.into_iter().flatten().collect())
}

fn check_columns(intake: &IntakeOptions, job: &Job) -> Result<(), InputError> {
    for (table, _) in options::by_table(job, TableKind::Stream, &intake.inputs)? {
        let mut layout = Layout::on_edge(table, &intake.edge)?;
        if let Some(column) = &intake.shard_by {
            layout.include(column);
        }
        for input in &intake.inputs {
            if input.feeds(table) && input.can_be_read_twice() {
                Files::open(&input.files()?, &layout)?;
            }
        }
    }
    Ok(())
}
