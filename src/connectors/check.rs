//! Tries an edge's inputs as far as that can be done without a socket or a row.

use crate::graph::{Job, TableKind};

use crate::connectors::files::{self, Files};
use crate::connectors::format::layout::Layout;
use crate::connectors::{InputError, IntakeOptions, Location, options};

/// With a job, the inputs must also name its tables, and files must have their columns.
pub fn check_inputs(intake: &IntakeOptions, job: Option<&Job>) -> Result<(), InputError> {
    for input in &intake.inputs {
        let is_same_table = |table: &str| table.eq_ignore_ascii_case(&input.table);
        let own = intake
            .inputs
            .iter()
            .filter(|other| is_same_table(&other.table));
        let locations: Vec<_> = own.map(|other| &other.location).collect();
        if input.is_live() && locations.len() > 1 {
            files::list(&input.table, &locations)?;
        }
        match &input.location {
            Location::Endpoint(endpoint) => intake.security.check_bind(endpoint)?,
            Location::Sub { address, .. } | Location::Topic { address, .. } => {
                intake.security.check_dial(&format!("tcp://{address}"))?;
            }
            Location::Mqtt(url) => intake.mqtt.check(url)?,
            // Opening a pipe would wait for its writer, and take its header.
            Location::Path(_) => (input.files()?.iter().filter(|path| path.is_file()))
                .try_for_each(|path| files::column_names(path).map(drop))?,
        }
    }
    let Some(job) = job else {
        return Ok(());
    };
    for (table, _) in options::by_table(job, TableKind::Stream, &intake.inputs)? {
        let mut layout = Layout::of(table)?;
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
