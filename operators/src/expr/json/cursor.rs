//! Goes through the items of a batch's lists in pieces, since a row may have millions.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};

use super::scan::Parts;
use super::values;
use crate::arrays::{MAX_PIECE_BYTES, collect};
use crate::{Batch, OperatorError, Type};

const PIECE_ROWS: usize = 8192;

#[derive(Default)]
pub(crate) struct Cursor {
    row: usize,
    /// How many items of that row have been read, and how many bytes of each of its lists.
    position: i64,
    offsets: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Piece<'a> {
    /// The row that each item comes from.
    pub rows: Vec<usize>,
    /// For each list.
    pub items: Vec<Vec<Option<&'a str>>>,
    positions: Vec<Option<i64>>,
}

impl Cursor {
    /// The first that may have items left.
    pub(crate) fn row(&self) -> usize {
        self.row
    }

    /// The next items of `lists`, side by side. `carried` has the columns that will be repeated
    /// for each. With `keeps_empty`, a row without items counts as having one that is NULL.
    pub(crate) fn next_piece<'a>(
        &mut self,
        lists: &'a [ArrayRef],
        carried: &Batch,
        keeps_empty: bool,
    ) -> Piece<'a> {
        let lists = Vec::from_iter(lists.iter().map(|list| list.as_string::<i32>()));
        let texts = Vec::from_iter(
            carried
                .columns()
                .iter()
                .filter_map(|own| own.as_string_opt()),
        );
        self.offsets.resize(lists.len(), 0);
        let (mut piece, mut bytes) = (Piece::default(), 0);
        piece.items.resize(lists.len(), Vec::new());
        while self.row < carried.rows() && piece.rows.len() < PIECE_ROWS {
            let length = |texts: &&StringArray| texts.value_length(self.row) as usize;
            let row_bytes: usize = texts.iter().map(length).sum();
            if bytes > 0 && bytes + row_bytes > MAX_PIECE_BYTES {
                break;
            }
            let mut found = false;
            for ((list, offset), items) in lists.iter().zip(&mut self.offsets).zip(&mut piece.items)
            {
                let text = list.is_valid(self.row).then(|| list.value(self.row));
                let text = text.unwrap_or_default();
                let mut rest = Parts(&text[*offset..]);
                let item = rest.next();
                *offset = text.len() - rest.0.len();
                found |= item.is_some();
                items.push(item);
            }
            self.position += 1;
            if found || (keeps_empty && self.position == 1) {
                piece.rows.push(self.row);
                piece.positions.push(found.then_some(self.position));
                bytes += row_bytes;
            }
            if !found {
                (piece.items.iter_mut()).for_each(|items| items.truncate(piece.rows.len()));
                (self.row, self.position) = (self.row + 1, 0);
                self.offsets.fill(0);
            }
        }
        piece
    }
}

impl Piece<'_> {
    /// For each item its row of `carried`, the items as their `types`, and their position from 1.
    pub(crate) fn beside(
        &self,
        carried: &Batch,
        types: impl IntoIterator<Item = Type>,
    ) -> Result<Batch, OperatorError> {
        let items = self.items.iter().zip(types);
        let items = items.map(|(items, ty)| values::array(items.iter().copied(), ty));
        let positions = collect(Type::BIGINT, self.positions.iter().copied(), None);
        let added = Batch::new(items.chain([positions]).collect(), self.rows.len());
        Ok(carried.take(&self.rows)?.beside(&added))
    }
}
