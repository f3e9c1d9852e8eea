//! Makes a row of each item of a list, a piece at a time, since that multiplies rows.

use arrow_array::ArrayRef;

use crate::expr::json::Cursor;
use crate::expr::{Expr, evaluate_piece};
use crate::{Batch, Operator, OperatorError, Output, Type};

/// The plan of an [`Unnest`]. It adds an item of each list to a row, and then their position.
#[derive(Clone, Debug)]
pub struct Unnesting {
    /// They are read side by side, and the shorter ones give NULLs.
    pub lists: Vec<Expr>,
    /// Whether a row with no item at all goes on, with NULLs.
    pub keeps_empty: bool,
    /// The columns to pass on, where the added ones follow the input's.
    pub keep: Vec<usize>,
}

impl Unnesting {
    /// Of each list's items.
    pub fn item_types(&self) -> impl Iterator<Item = Type> {
        (self.lists.iter()).map(|list| list.ty().item().expect("only lists are unnested"))
    }
}

pub struct Unnest {
    plan: Unnesting,
    /// The last batch and its lists, until all their items are out.
    pending: Option<(Batch, Vec<ArrayRef>, Cursor)>,
}

impl Unnest {
    pub fn new(plan: Unnesting) -> Self {
        Unnest {
            plan,
            pending: None,
        }
    }
}

impl Operator for Unnest {
    fn push(&mut self, _: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        let lists = evaluate_piece(&self.plan.lists, batch, &mut out.failures)?;
        self.pending = Some((batch.clone(), lists, Cursor::default()));
        self.resume(out)
    }

    fn resume(&mut self, out: &mut Output) -> Result<(), OperatorError> {
        if let Some((batch, lists, mut cursor)) = self.pending.take() {
            let (plan, width) = (&self.plan, batch.columns().len());
            let mut repeated = plan.keep.clone();
            repeated.retain(|&column| column < width);
            let carried = batch.select(&repeated);
            let piece = cursor.next_piece(&lists, &carried, plan.keeps_empty);
            let rows = piece.beside(&carried, plan.item_types())?;
            let mut repeats = 0..;
            let place = |&column: &usize| match column.checked_sub(width) {
                Some(added) => Some(repeated.len() + added),
                None => repeats.next(),
            };
            out.emit(rows.select(&Vec::from_iter(plan.keep.iter().filter_map(place))));
            self.pending = (cursor.row() < batch.rows()).then_some((batch, lists, cursor));
        }
        out.has_more = self.pending.is_some();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::StringArray;

    use super::*;

    #[test]
    fn a_long_list_goes_out_in_pieces() {
        let long = format!("{:?}", Vec::from_iter(1..=20_000));
        let lists = StringArray::from(vec![&*long, "[]", "damaged", "[5]"]);
        let mut unnest = Unnest::new(Unnesting {
            lists: vec![Expr::column(0, Type::list(Type::INT).unwrap())],
            keeps_empty: false,
            keep: vec![1],
        });
        let (batch, mut out) = (Batch::new(vec![Arc::new(lists)], 4), Output::default());
        unnest.push(0, &batch, &mut out).unwrap();
        assert_eq!(out.batches.len(), 1);
        while out.has_more {
            unnest.resume(&mut out).unwrap();
        }
        assert_eq!(out.batches.len(), 3);
        let items = out.batches.iter().flat_map(|piece| piece.integers(0));
        assert!(items.copied().eq((1..=20_000).chain([5])));
    }
}
