//! Plans `unnest`, and computes ahead of it what would otherwise be computed again for each item.

use std::cell::RefCell;

use fogline_operators::expr::Expr;
use fogline_operators::{Column, Filter, Type, Unnesting};

use super::plan::short;
use super::{Node, OpId, Plan, Step};

/// Passes each of some expressions through the function that it is given.
type Readers<'a> = &'a mut dyn FnMut(&dyn Fn(&Expr) -> Expr);

impl Plan {
    /// A row for each item of the `lists` of each row of `input`. An item of each is added to it,
    /// and then their position.
    pub fn unnest(&mut self, input: OpId, lists: Vec<Expr>, keeps_empty: bool) -> OpId {
        let mut schema = self.schema(input).clone();
        let unnest = Unnesting {
            keep: (0..=schema.columns.len() + lists.len()).collect(),
            lists,
            keeps_empty,
        };
        let items = unnest.item_types().map(|ty| Column::new("item", ty));
        let position = Column::new("ordinality", Type::BIGINT);
        schema.columns.extend(items.chain([position]));
        self.add(Step::Unnest(unnest), vec![input], schema)
    }

    /// The rows of `op` for which any `predicate` is true, for the expressions of `readers`, which
    /// may be changed to read further columns.
    pub fn filter_for(
        &mut self,
        mut op: OpId,
        mut predicate: Option<Expr>,
        readers: Readers,
    ) -> OpId {
        if self.repeated(op).contains(&true) {
            // These first, so that they guard what is hoisted.
            let conditions = Vec::from_iter(predicate.iter().flat_map(Expr::conjuncts));
            let (below, moved) = self.push_below(op, &conditions);
            let staying = conditions
                .into_iter()
                .zip(moved)
                .filter(|(_, moved)| !moved);
            predicate = Expr::conjunction(staying.map(|(condition, _)| condition).collect());
            op = self.hoist(below, &mut |rewrite| {
                readers(rewrite);
                predicate = predicate.as_ref().map(rewrite);
            });
        }
        predicate.map_or(op, |predicate| self.filter(op, predicate))
    }

    /// For each column of `op`, whether it is a copy that `unnest` has made for each item.
    fn repeated(&self, op: OpId) -> Vec<bool> {
        let node = &self.nodes[op];
        let mut repeated = match &node.step {
            Step::Unnest(_) => vec![true; self.schema(node.inputs[0]).columns.len()],
            Step::Filter(_) => self.repeated(node.inputs[0]),
            Step::Project(project) => {
                let below = self.repeated(node.inputs[0]);
                let is_copy = |expr: &Expr| expr.as_column().is_some_and(|column| below[column]);
                project.columns.iter().map(is_copy).collect()
            }
            _ => Vec::new(),
        };
        repeated.resize(node.schema.columns.len(), false);
        repeated
    }

    /// The parts of `readers` that scan a repeated document or list become further columns of `op`.
    /// Copying and scanning one for each of its own items would take quadratic time.
    fn hoist(&mut self, op: OpId, readers: Readers) -> OpId {
        let repeated = self.repeated(op);
        let total = repeated.len();
        let is_hoisted = |part: &Expr| {
            let mut columns = part.columns().into_iter().peekable();
            columns.peek().is_some()
                && columns.all(|column| repeated.get(column) == Some(&true))
                && scans_json(part)
                && part.stands_alone()
        };
        let parts = RefCell::new(Vec::new());
        let replace = |part: &Expr| {
            let mut parts = parts.borrow_mut();
            let known = parts.iter().position(|known| known == part);
            let index = known.or_else(|| {
                is_hoisted(part).then(|| {
                    parts.push(part.clone());
                    parts.len() - 1
                })
            });
            Some(Expr::column(total + index?, part.ty()))
        };
        readers(&move |expr| expr.rewrite(&mut { replace }));
        let mut parts = parts.into_inner();
        if parts.is_empty() {
            return op;
        }

        let Node { step, inputs, .. } = self.nodes[op].clone();
        let width = self.schema(inputs[0]).columns.len();
        if let Step::Project(project) = &step {
            let mut source = |part: &Expr| Some(project.columns[part.as_column()?].clone());
            (parts.iter_mut()).for_each(|part| *part = part.rewrite(&mut source));
        }
        let input = self.hoist(inputs[0], &mut |rewrite| {
            parts.iter_mut().for_each(|part| *part = rewrite(part))
        });
        let (count, schema) = (parts.len(), self.schema(input).clone());
        let name = |part: &Expr| short(part.show(&|index| schema.columns[index].name.clone()));
        let parts = Vec::from_iter(parts.into_iter().map(|part| (name(&part), part)));
        match step {
            Step::Unnest(unnest) => {
                let wider = self.project(input, [self.copies(input, 0..width), parts].concat());
                let op = self.unnest(wider, unnest.lists, unnest.keeps_empty);
                let (hoisted, added) = (width..width + count, width + count..total + count);
                let columns = self.copies(op, (0..width).chain(added).chain(hoisted));
                self.project(op, columns)
            }
            Step::Filter(Filter { predicate, .. }) => {
                let op = self.filter(input, predicate);
                self.project(op, [self.copies(op, 0..width), parts].concat())
            }
            Step::Project(project) => {
                let names = self.schema(op).columns.iter().map(|own| own.name.clone());
                let columns = names.zip(project.columns).chain(parts).collect();
                self.project(input, columns)
            }
            _ => unreachable!("no other operator has repeated columns"),
        }
    }

    fn copies(&self, op: OpId, columns: impl Iterator<Item = usize>) -> Vec<(String, Expr)> {
        let copy = |index: usize| {
            let Column { name, ty } = &self.schema(op).columns[index];
            (name.clone(), Expr::column(index, *ty))
        };
        columns.map(copy).collect()
    }
}

fn scans_json(expr: &Expr) -> bool {
    let mut operands = expr.as_call().into_iter().flat_map(|(_, args)| args);
    operands.any(|operand| operand.ty().holds_json() || scans_json(operand))
}
