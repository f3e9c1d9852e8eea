//! An explanation for Graphviz.

use std::fmt::{self, Display, Formatter};

use super::{Explanation, Operator};
use crate::graph::plan::short;

impl Explanation {
    /// The replicable part and the global part as two clusters, with the lanes in bold.
    pub fn dot(&self) -> impl Display {
        fmt::from_fn(|f| {
            let (replicable, global) = self.parts();
            writeln!(f, "digraph job {{\n  node [shape=box];")?;
            write_cluster(f, "grep", "Grep: on a fog or in the cloud", replicable)?;
            write_cluster(f, "global", "Global part: in the cloud", global)?;
            for operator in &self.operators {
                for &input in &operator.inputs {
                    let is_lane = input < replicable.len() && operator.id >= replicable.len();
                    let style = if is_lane {
                        " [label=\"lane\", style=bold]"
                    } else {
                        ""
                    };
                    writeln!(f, "  {input} -> {}{style};", operator.id)?;
                }
            }
            writeln!(f, "}}")
        })
    }
}

fn write_cluster(
    f: &mut Formatter<'_>,
    name: &str,
    title: &str,
    operators: &[Operator],
) -> fmt::Result {
    writeln!(f, "  subgraph cluster_{name} {{\n    label=\"{title}\";")?;
    for Operator { id, label, .. } in operators {
        let label = short(label.clone())
            .replace('\\', "\\\\")
            .replace('"', "\\\"");
        writeln!(f, "    {id} [label=\"{id}: {label}\"];")?;
    }
    writeln!(f, "  }}")
}
