//! Tells an aggregate whose gaps are filled how far its input has come.

use fogline_operators::Type;
use fogline_operators::aggregate::Aggregation;
use fogline_operators::expr::Expr;
use fogline_plan::graph::OpId;

use super::planner::Planner;

impl Planner {
    /// Adds to `input` a mark with the time of each row of its tables, and makes the last key tell
    /// rows from marks. Otherwise the gaps after the last row that passes a filter would end wherever
    /// the watermark happened to be.
    pub(super) fn with_marks(
        &mut self,
        input: OpId,
        aggregation: Aggregation,
    ) -> (OpId, Aggregation) {
        if aggregation.fill.is_none()
            || !aggregation.clock.is_event_time()
            || self.plan.has_all_rows(input)
        {
            return (input, aggregation);
        }
        let mut read = Vec::new();
        for column in aggregation.exprs().flat_map(Expr::columns) {
            read.extend((!read.contains(&column)).then_some(column));
        }
        let columns = self.plan.schema(input).columns.clone();
        let project = |value: &dyn Fn(usize, Type) -> Expr, is_row| {
            let values = read
                .iter()
                .map(|&own| (columns[own].name.clone(), value(own, columns[own].ty)));
            values
                .chain([("is_row".to_owned(), Expr::boolean(is_row))])
                .collect()
        };
        let mut branches = vec![self.plan.project(input, project(&Expr::column, true))];
        for table in &self.tables {
            let Some(time) = table
                .event_time
                .filter(|_| self.plan.reads(input, table.key))
            else {
                continue;
            };
            let mark = |column, ty| match aggregation.time.as_column() == Some(column) {
                true => Expr::column(time, ty),
                false => Expr::null().cast(ty).expect("NULL has every type"),
            };
            let source = self.plan.source(table);
            branches.push(self.plan.project(source, project(&mark, false)));
        }
        let place = |column| {
            read.iter()
                .position(|&own| own == column)
                .expect("it is read")
        };
        let mut marked = aggregation.map_exprs(|expr| expr.renumber(place));
        marked.keys.pop();
        marked.keys.push(Expr::column(read.len(), Type::Boolean));
        (self.plan.union(branches), marked)
    }
}
