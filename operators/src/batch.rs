//! The unit of data between operators.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt64Array, new_null_array};
use arrow_select::concat::concat;
use arrow_select::interleave::interleave;
use arrow_select::take::take_arrays;

use crate::arrays::Native;
use crate::{Column, OperatorError, Schema, Type};

/// Some rows, column by column. Cloning shares the arrays.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    columns: Vec<ArrayRef>,
    // Kept apart from the arrays because `count(*)` needs rows but no columns.
    rows: usize,
}

impl Batch {
    /// Every array must hold `rows` values.
    pub fn new(columns: Vec<ArrayRef>, rows: usize) -> Self {
        assert!(
            columns.iter().all(|column| column.len() == rows),
            "ragged batch"
        );
        Batch { columns, rows }
    }

    pub fn empty(schema: &Schema) -> Self {
        Batch::of_no_rows(&schema.types())
    }

    pub(crate) fn of_no_rows(types: &[Type]) -> Self {
        Batch::of_nulls(types, 0)
    }

    pub(crate) fn of_nulls(types: &[Type], rows: usize) -> Self {
        let columns = types.iter().map(|ty| new_null_array(&ty.arrow(), rows));
        Batch::new(columns.collect(), rows)
    }

    /// One column of a type that is kept as 64-bit integers.
    pub fn of_integers(ty: Type, values: Vec<i64>) -> Self {
        let rows = values.len();
        Batch::new(vec![i64::array(ty, values, None)], rows)
    }

    /// The values of a column of integers or times. Those of NULLs may be anything.
    pub fn integers(&self, column: usize) -> &[i64] {
        i64::values(&self.columns[column])
    }

    /// The rows whose numbers are `wanted`.
    pub fn keep(&self, wanted: impl Fn(usize) -> bool) -> Batch {
        let rows: Vec<_> = (0..self.rows).filter(|&row| wanted(row)).collect();
        if rows.len() == self.rows {
            return self.clone();
        }
        self.take(&rows)
            .expect("some of a batch's rows fit a batch")
    }

    /// Rows of `schema` that have these columns at `places`, and NULL elsewhere. `None` if they
    /// do not fit there.
    pub fn spread(&self, places: &[usize], schema: &Schema) -> Option<Batch> {
        let column = |(index, column): (usize, &Column)| match places
            .iter()
            .position(|&place| place == index)
        {
            Some(own) => self.columns.get(own).cloned(),
            None => Some(new_null_array(&column.ty.arrow(), self.rows)),
        };
        let columns = schema.columns.iter().enumerate().map(column);
        let rows = Batch::new(columns.collect::<Option<_>>()?, self.rows);
        (places.len() == self.columns.len() && schema.describes(&rows)).then_some(rows)
    }

    /// The columns from the `first` on.
    pub fn columns_from(&self, first: usize) -> Batch {
        Batch::new(self.columns[first..].to_vec(), self.rows)
    }

    pub fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The `rows` rows from `offset` on, without copying.
    pub fn slice(&self, offset: usize, rows: usize) -> Batch {
        let columns = self.columns.iter().map(|column| column.slice(offset, rows));
        Batch::new(columns.collect(), rows)
    }

    /// A copy, so that a slice does not keep the whole of its batch alive.
    pub(crate) fn compact(&self) -> Batch {
        let copy = Batch::concat(&[self.clone(), self.slice(0, 0)])
            .ok()
            .flatten();
        copy.expect("a batch's rows fit a batch")
    }

    /// The earlier half of the rows, and the later.
    pub fn halves(&self) -> [Batch; 2] {
        let half = self.rows / 2;
        [self.slice(0, half), self.slice(half, self.rows - half)]
    }

    /// The bytes of text that [`take`](Self::take) would copy.
    pub(crate) fn text_bytes_of(&self, rows: &[usize]) -> usize {
        let texts = self
            .columns
            .iter()
            .filter_map(|array| array.as_string_opt::<i32>());
        let bytes = |ends: &[i32]| -> usize {
            rows.iter()
                .map(|&row| (ends[row + 1] - ends[row]) as usize)
                .sum()
        };
        texts.map(|text| bytes(text.value_offsets())).sum()
    }

    /// A copy of the given rows, which may repeat.
    pub fn take(&self, rows: &[usize]) -> Result<Batch, OperatorError> {
        let indices = UInt64Array::from_iter_values(rows.iter().map(|&row| row as u64));
        Ok(Batch::new(
            take_arrays(&self.columns, &indices, None)?,
            rows.len(),
        ))
    }

    /// A copy of some `columns` of the rows at `places`, each a batch's index and a row, or `None` if
    /// there are none. Batches that are not named cost no more time than the places do.
    pub(crate) fn gather(
        batches: &[Batch],
        mut places: Vec<(usize, usize)>,
        columns: impl Iterator<Item = usize>,
    ) -> Result<Option<Batch>, OperatorError> {
        let named = || places.iter().map(|&(batch, _)| batch);
        if places.is_empty() {
            return Ok(None);
        }
        let (first, last) = named().fold((usize::MAX, 0), |(first, last), batch| {
            (first.min(batch), last.max(batch))
        });
        let mut used;
        if last - first <= places.len() / 4 {
            used = Vec::from_iter(first..=last);
            places.iter_mut().for_each(|(batch, _)| *batch -= first);
        } else {
            used = Vec::from_iter(named());
            used.sort_unstable();
            used.dedup();
            for (batch, _) in &mut places {
                *batch = used.partition_point(|other| other < batch);
            }
        }
        let columns = columns.map(|column| {
            let parts = used.iter().map(|&batch| &*batches[batch].columns[column]);
            interleave(&Vec::from_iter(parts), &places)
        });
        Ok(Some(Batch::new(
            columns.collect::<Result<_, _>>()?,
            places.len(),
        )))
    }

    pub fn select(&self, columns: &[usize]) -> Batch {
        Batch::new(
            columns
                .iter()
                .map(|&column| self.columns[column].clone())
                .collect(),
            self.rows,
        )
    }

    /// These columns, then those of `right`.
    pub fn beside(&self, right: &Batch) -> Batch {
        Batch::new([&self.columns[..], &right.columns].concat(), self.rows)
    }

    /// These columns, then one more.
    pub(crate) fn with(&self, column: ArrayRef) -> Batch {
        self.beside(&Batch::new(vec![column], self.rows))
    }

    /// The memory that its arrays keep alive.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Array::get_array_memory_size).sum()
    }

    /// Checks that a batch from a snapshot has columns of `types`.
    pub(crate) fn check_state(
        &self,
        types: impl Iterator<Item = Type>,
    ) -> Result<(), OperatorError> {
        let actual = self.columns.iter().map(|array| array.data_type().clone());
        types
            .map(Type::arrow)
            .eq(actual)
            .then_some(())
            .ok_or(OperatorError::WrongState)
    }

    /// Slices of at most `rows` rows each.
    pub fn chunks(&self, rows: usize) -> impl Iterator<Item = Batch> + '_ {
        (0..self.rows)
            .step_by(rows)
            .map(move |offset| self.slice(offset, rows.min(self.rows - offset)))
    }

    /// The rows of `batches`, which must share a schema, or `None` if there are no batches.
    pub fn concat(batches: &[Batch]) -> Result<Option<Batch>, OperatorError> {
        let [first, _, ..] = batches else {
            return Ok(batches.first().cloned());
        };
        let columns = (0..first.columns.len()).map(|index| {
            let parts: Vec<_> = batches.iter().map(|batch| &*batch.columns[index]).collect();
            concat(&parts)
        });
        let rows = batches.iter().map(Batch::rows).sum();
        Ok(Some(Batch::new(columns.collect::<Result<_, _>>()?, rows)))
    }
}
