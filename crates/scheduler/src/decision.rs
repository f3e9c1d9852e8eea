//! A move, and why it is made.

use std::fmt;

use serde::{Deserialize, Serialize};

use fogline_plan::graph::OpSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// A fog that ran nothing takes on operators.
    Replicate,
    /// A fog hands all its operators back.
    Withdraw,
    /// A fog changes one cut for another, or sheds what no longer fits, even if that is everything.
    Adjust,
}

impl Direction {
    pub const ALL: [Direction; 3] = [Direction::Replicate, Direction::Withdraw, Direction::Adjust];
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Direction::Replicate => "replicate",
            Direction::Withdraw => "withdraw",
            Direction::Adjust => "adjust",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub fog: String,
    pub cut: OpSet,
    pub direction: Direction,
    /// A sentence with the figures that led here.
    pub reason: String,
}
