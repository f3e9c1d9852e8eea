//! The latest right row of each key, which an `ASOF` join carries from one watermark to the next.

use arrow_array::ArrayRef;

use super::index::Index;
use super::store::{Place, Store};
use super::{Condition, Pairing};
use crate::aggregate::Keys;
use crate::expr::{Expr, evaluate_all};
use crate::{Batch, OperatorError, State, Type};

/// The part of a snapshot, after those of the two sides' rows.
const LATEST: usize = 2;

pub(super) struct Latest {
    condition: Condition,
    types: Vec<Type>,
    keys: Keys,
    /// By key.
    places: Vec<Place>,
    store: Store,
}

impl Latest {
    pub(super) fn new(plan: &Pairing) -> Self {
        let Pairing {
            condition, sides, ..
        } = plan;
        Latest {
            keys: Keys::new(
                condition.right_keys[..condition.equalities()]
                    .iter()
                    .map(Expr::ty),
            ),
            places: Vec::new(),
            store: Store::new(sides[1].types.clone()),
            types: sides[1].types.clone(),
            condition: condition.clone(),
        }
    }

    /// An index of the next `right` rows, and of the earlier ones that left rows with these keys may
    /// need. Nothing changes if it fails.
    pub(super) fn index(
        &mut self,
        left_keys: &[ArrayRef],
        right: Batch,
        failures: &mut u64,
    ) -> Result<Index, OperatorError> {
        let equated = &left_keys[..self.condition.equalities()];
        let known = self
            .keys
            .find(equated, left_keys[0].len())
            .into_iter()
            .flatten();
        let mut places: Vec<_> = known.map(|key| self.places[key]).collect();
        places.sort_unstable();
        places.dedup();
        let remembered = self.store.gather(places.clone(), &self.store.columns())?;
        let rows = Batch::concat(&[remembered, right])?.expect("there are two");
        let index = Index::new(rows, &self.condition, failures)?;
        let new: Vec<_> = index.lasts().filter(|&row| row >= places.len()).collect();
        self.remember(index.rows().take(&new)?)?;
        if Store::are_due_to_be_rebuilt(&[&self.store]) {
            let rows = self.store.copies(&self.places);
            self.store = Store::new(self.types.clone());
            rows.into_iter().try_for_each(|rows| self.remember(rows))?;
            self.store.note_built();
        }
        Ok(index)
    }

    fn remember(&mut self, rows: Batch) -> Result<(), OperatorError> {
        if rows.is_empty() {
            return Ok(());
        }
        let equated = &self.condition.right_keys[..self.condition.equalities()];
        let keys = self
            .keys
            .assign(&evaluate_all(equated, &rows, &mut 0)?, rows.rows());
        self.places.resize(self.keys.len(), Place::default());
        let batch = self.store.add(rows);
        for (row, key) in keys.into_iter().enumerate() {
            self.places[key] = (batch, row);
        }
        Ok(())
    }

    pub(super) fn save(&self, state: &mut State) {
        (self.store.copies(&self.places).iter()).for_each(|rows| state.add_part(LATEST, rows));
    }

    pub(super) fn load(&mut self, state: &State) -> Result<(), OperatorError> {
        let rows = state.part(LATEST, &self.types)?;
        rows.into_iter().try_for_each(|rows| self.remember(rows))?;
        self.store.note_built();
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.keys.bytes() + size_of_val(&self.places[..]) + self.store.bytes()
    }
}
