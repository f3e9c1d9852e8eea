//! Why the engine refused a batch, a lookup table or a checkpoint.

use fogline_operators::OperatorError;

use crate::graph::OpId;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("the job has no operator {0} in Grep")]
    NoSuchOperator(OpId),
    #[error("the job has no lane {0}")]
    NoSuchLane(usize),
    #[error("a batch does not have the columns of `{0}`")]
    WrongColumns(String),
    #[error("the checkpoint's history is not that of its job")]
    WrongHistory,
    #[error("the lookup table `{0}` has not been loaded")]
    MissingLookup(String),
    #[error("query {query} cannot go on: {reason}")]
    Stopped { query: String, reason: String },
    #[error("{operator}: {cause}")]
    Operator {
        operator: String,
        cause: OperatorError,
    },
}
