//! Writes a job's global part as Flink SQL that reads the lanes' files.

mod expressions;
mod lanes;
mod steps;

use std::path::Path;

use fogline_operators::Schema;

use super::{Escape, FileFormat, Job, OpId, Query, Step, Target, lane_layout};

const PREAMBLE: &str = "\
-- Finishes a job from the lanes that `fogline cloud --lanes` writes. Run it as one script.
-- To start again without a savepoint, first delete the results and each lane's `clock` folder.

SET 'execution.runtime-mode' = 'streaming';
SET 'execution.checkpointing.interval' = '2 s';

-- A reader that is handed no `clock` file must not hold windows open.
SET 'table.exec.source.idle-timeout' = '1 s';

-- A lane's clock and its rows must come from one reading of its files.
SET 'table.optimizer.reuse-optimize-block-with-digest-enabled' = 'true';";

/// A file shows once it has been rolled and a checkpoint has followed.
const ROLLING: &str = "'sink.rolling-policy.rollover-interval' = '1 s',
  'sink.rolling-policy.check-interval' = '1 s'";

/// Something that Flink cannot do, or would do differently.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("query `{query}` cannot be handed off to Flink, because of {what}")]
pub struct Refusal {
    query: String,
    what: String,
}

/// Flink reads `lanes`, and writes each query to a folder in `out`. A blank line follows each statement.
pub fn script(job: &Job, lanes: &Path, out: &Path) -> Result<String, Refusal> {
    let mut statements = vec![PREAMBLE.to_owned(), checkpoint_storage(out)];
    let mut inserts = Vec::new();
    for op in job.replicable().ops().len()..job.nodes().len() {
        let refusal = |what| {
            let mut queries = job.queries().iter().enumerate();
            let query = queries.find(|&(query, _)| job.operators_of(query).contains(&op));
            let query = query
                .map(|(_, query)| query.name.clone())
                .unwrap_or_default();
            Refusal { query, what }
        };
        let select = steps::select(job, op).map_err(refusal)?;
        for lane in job.lanes().iter().filter(|lane| lane.to == op) {
            let (table, clock) = lanes::declare(job, lane, lanes);
            statements.extend(table);
            inserts.extend(clock);
        }
        if let Step::Sink { query, .. } = job.node(op).step {
            let query = &job.queries()[query];
            statements.push(target(query, out).map_err(refusal)?);
            inserts.push(format!("INSERT INTO {}\n{select};", quoted(&query.name)));
        } else {
            statements.push(format!(
                "CREATE TEMPORARY VIEW {} AS\n{select};",
                view(job, op)
            ));
        }
    }
    if !inserts.is_empty() {
        statements.push(format!(
            "EXECUTE STATEMENT SET BEGIN\n{}\nEND;",
            inserts.join("\n")
        ));
    }
    Ok(statements.join("\n\n") + "\n")
}

/// The folder is hidden, so that it is not taken for a query's results.
fn checkpoint_storage(out: &Path) -> String {
    format!(
        "-- Without a directory, checkpoints go to the JobManager's memory, and fail at 5 MB.
SET 'execution.checkpointing.storage' = 'filesystem';
SET 'execution.checkpointing.dir' = 'file://{}';",
        escaped(&out.join(".checkpoints"))
    )
}

/// Whether [`script`] would take the job.
pub fn check(job: &Job) -> Result<(), Refusal> {
    script(job, Path::new(""), Path::new("")).map(drop)
}

fn target(query: &Query, out: &Path) -> Result<String, String> {
    if query.is_partitioned() {
        return Err("its `partition_by`".into());
    }
    if query.refresh.is_some() {
        return Err("its `refresh`".into());
    }
    let format = match query.target {
        Target::File(FileFormat::Csv(Escape::Nothing | Escape::Formulas)) => {
            "'csv',\n  'csv.write-bigdecimal-in-scientific-notation' = 'false'"
        }
        Target::File(FileFormat::JsonLines) => {
            "'json',\n  'json.encode.decimal-as-plain-number' = 'true'"
        }
        _ => return Err("its target: only plain CSV and JSON Lines files are written".into()),
    };
    Ok(format!(
        "CREATE TEMPORARY TABLE {} (\n  {}\n) WITH (\n  {},\n  'format' = {format},\n  {ROLLING}\n);",
        quoted(&query.name),
        declarations(&query.schema).join(",\n  "),
        folder(&out.join(&query.name)),
    ))
}

/// The view that holds an operator's output, numbered as in `fogline explain`.
fn view(job: &Job, op: OpId) -> String {
    format!("_{op}_{}", job.node(op).step.kind())
}

/// The view or table from which `op` reads its `input`-th input, and that one's columns.
fn input_of(job: &Job, op: OpId, input: usize) -> (String, Schema) {
    let from = job.node(op).inputs[input];
    let lane = job
        .lanes()
        .iter()
        .find(|lane| (lane.to, lane.input) == (op, input));
    let name = lane.map_or_else(|| view(job, from), |lane| lanes::rows_view(job, lane));
    (name, lane_layout::with_plain_names(job.schema(from)))
}

fn declarations(schema: &Schema) -> Vec<String> {
    let columns = schema.columns.iter();
    columns
        .map(|column| {
            format!(
                "{} {}",
                quoted(&column.name),
                expressions::type_name(column.ty)
            )
        })
        .collect()
}

fn folder(path: &Path) -> String {
    format!(
        "'connector' = 'filesystem',\n  'path' = '{}'",
        escaped(path)
    )
}

fn escaped(path: &Path) -> String {
    path.display().to_string().replace('\'', "''")
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
