//! Hashes of what operators compute, in which no position and no alias has a part.
//!
//! Checkpoints hold these, so none of the hashed texts may change without a migration.

use fogline_operators::aggregate::Aggregation;
use fogline_operators::expr::Expr;
use fogline_operators::join::{Condition, Lookup, Pairing, ViewStep};
use fogline_operators::over::Ordered;
use fogline_operators::{Filter, Project, Timed, Unnesting};

use super::node::{fill_signature, list, nearest_signature, scope_signature};
use super::{Step, Table, stable_hash};

/// An operator's output. Which rows it has is told apart from what each column holds, so a column
/// counts only for those who read it.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    rows: u64,
    /// Each has its meaning among these rows only.
    pub columns: Vec<u64>,
}

macro_rules! hash {
    ($($text:tt)*) => { stable_hash(format!($($text)*)) };
}

impl Identity {
    /// Of the output of `step`, which has `width` columns.
    pub fn of(step: &Step, inputs: &[&Identity], width: usize, tables: &[Table]) -> Identity {
        match step {
            Step::Source { name, .. } => Identity::table(name, tables),
            Step::Filter(filter) => inputs[0].filter(filter),
            Step::Project(project) => inputs[0].project(project),
            Step::Lookup(lookup) => inputs[0].lookup(lookup, tables),
            Step::Union(union) => Identity::union(inputs, &union.columns),
            Step::Unnest(unnest) => inputs[0].unnest(unnest),
            Step::Partial(aggregation) | Step::Aggregate(aggregation) => {
                let what = inputs[0].aggregation(aggregation);
                Identity::numbered(hash!("{} {what}", step.kind()), width)
            }
            Step::Merge(_) => Identity::numbered(hash!("merge {}", inputs[0].id()), width),
            Step::Join(join) => inputs[0].join(inputs[1], join),
            Step::Over(ordered) => inputs[0].over(ordered),
            Step::Sink { name, .. } => {
                Identity::numbered(hash!("sink {name} of {}", inputs[0].id()), 0)
            }
        }
    }

    /// Covers the rows and every column, in order.
    pub fn id(&self) -> u64 {
        hash!("{} [{}]", self.rows, hashes(&self.columns))
    }

    fn table(name: &str, tables: &[Table]) -> Identity {
        let table = tables.iter().find(|table| table.name == name);
        let table = table.expect("a plan reads only declared tables");
        let columns: Vec<_> = (table.schema.columns.iter())
            .map(|column| hash!("column {} {}", column.name.to_ascii_lowercase(), column.ty))
            .collect();
        let time = table.event_time.map_or(0, |column| columns[column]);
        Identity {
            rows: hash!("table {} by {time}", name.to_ascii_lowercase()),
            columns,
        }
    }

    /// For rows that say all there is to know of their columns.
    fn numbered(rows: u64, width: usize) -> Identity {
        let columns = (0..width).map(|column| hash!("column {column} of {rows}"));
        Identity {
            rows,
            columns: columns.collect(),
        }
    }

    fn filter(&self, filter: &Filter) -> Identity {
        let predicate = value(&filter.predicate, &self.columns);
        Identity {
            rows: hash!("filter {predicate} of {}", self.rows),
            columns: pick(&self.columns, &filter.keep),
        }
    }

    fn project(&self, project: &Project) -> Identity {
        let columns = project.columns.iter();
        Identity {
            rows: self.rows,
            columns: columns.map(|expr| value(expr, &self.columns)).collect(),
        }
    }

    fn lookup(&self, lookup: &Lookup, tables: &[Table]) -> Identity {
        let table = Identity::table(&lookup.table, tables);
        let view = lookup.view.iter().fold(table, |rows, step| match step {
            ViewStep::Filter(filter) => rows.filter(filter),
            ViewStep::Project(project) => rows.project(project),
        });
        let pairs = self.pairs(&view, &lookup.condition, "lookup");
        Identity {
            rows: pairs.rows,
            columns: pick(&pairs.columns, &lookup.keep),
        }
    }

    fn unnest(&self, unnest: &Unnesting) -> Identity {
        let lists = values(&unnest.lists, &self.columns);
        let rows = hash!("unnest [{lists}] {} of {}", unnest.keeps_empty, self.rows);
        let added = Identity::numbered(rows, unnest.lists.len() + 1).columns;
        let columns = pick(&[&self.columns[..], &added].concat(), &unnest.keep);
        Identity { rows, columns }
    }

    fn join(&self, right: &Identity, join: &Pairing) -> Identity {
        let times = [self.time(&join.sides[0]), right.time(&join.sides[1])];
        self.pairs(
            right,
            &join.condition,
            &format!("join {}{}", times.join(" "), scope_signature(join)),
        )
    }

    fn pairs(&self, right: &Identity, condition: &Condition, kind: &str) -> Identity {
        // Both sides may have the same column, as in a join of a table with itself.
        let sides = [("left", self), ("right", right)].into_iter();
        let columns: Vec<_> = sides
            .flat_map(|(side, rows)| rows.columns.iter().map(move |own| hash!("{side} {own}")))
            .collect();
        let Condition {
            left_keys,
            right_keys,
            nearest,
            rest,
            keeps_left,
            keeps_right,
        } = condition;
        let rows = hash!(
            "{kind} [{}] [{}]{} [{}] {keeps_left} {keeps_right} of {}, {}",
            values(left_keys, &self.columns),
            values(right_keys, &right.columns),
            nearest_signature(*nearest),
            values(rest.as_slice(), &columns),
            self.rows,
            right.rows
        );
        Identity { rows, columns }
    }

    fn union(inputs: &[&Identity], kept: &[Vec<usize>]) -> Identity {
        let column = |index: usize| {
            let branches = inputs.iter().zip(kept);
            let branches = branches.map(|(input, kept)| input.columns[kept[index]]);
            hash!("union {}", hashes(&branches.collect::<Vec<_>>()))
        };
        Identity {
            rows: hash!("union {}", list(inputs, |input| input.rows.to_string())),
            columns: (0..kept[0].len()).map(column).collect(),
        }
    }

    fn aggregation(&self, aggregation: &Aggregation) -> String {
        let Aggregation {
            window,
            time,
            clock,
            keys,
            calls,
            fill,
        } = aggregation;
        let calls = list(calls, |call| {
            format!("{}({})", call.name(), values(&call.args, &self.columns))
        });
        format!(
            "{}{}{} {} [{}] [{calls}] of {}",
            window.signature(),
            fill_signature(*fill),
            clock.signature(),
            value(time, &self.columns),
            values(keys, &self.columns),
            self.rows
        )
    }

    fn over(&self, ordered: &Ordered) -> Identity {
        let Ordered {
            call,
            input,
            windowed,
            tie_columns,
            limit,
        } = ordered;
        let order = list(&call.order, |(key, direction)| {
            let key = value(key, &self.columns);
            format!("{key} {} {}", direction.descending, direction.nulls_first)
        });
        let rows = hash!(
            "over {}({}) [{}] [{order}] {} {windowed} [{}] {} of {}",
            call.function.name(),
            values(&call.args, &self.columns),
            values(&call.partition, &self.columns),
            self.time(input),
            hashes(&self.columns[..*tie_columns]),
            limit.map(|limit| limit.to_string()).unwrap_or_default(),
            self.rows
        );
        let columns = [&self.columns[..], &[hash!("value of {rows}")]].concat();
        Identity { rows, columns }
    }

    fn time(&self, timed: &Timed) -> String {
        format!(
            "{}{}",
            timed.column.map_or(0, |column| self.columns[column]),
            timed.clock.signature()
        )
    }
}

/// The same whether a part of `expr` is written out or is a column that a view has computed.
fn value(expr: &Expr, columns: &[u64]) -> u64 {
    match (expr.as_column(), expr.as_call()) {
        (Some(column), _) => columns[column],
        (_, Some((name, args))) => hash!("{name}({}):{}", values(args, columns), expr.ty()),
        _ => stable_hash(expr.signature()),
    }
}

fn values(exprs: &[Expr], columns: &[u64]) -> String {
    list(exprs, |expr| value(expr, columns).to_string())
}

fn hashes(hashes: &[u64]) -> String {
    list(hashes, u64::to_string)
}

fn pick(columns: &[u64], kept: &[usize]) -> Vec<u64> {
    kept.iter().map(|&column| columns[column]).collect()
}
