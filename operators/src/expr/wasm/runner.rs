//! Takes a batch through a module, so that no row's result depends on the rows around it.
//!
//! A call has the same fuel however many rows it takes, and a row is NULL only if it fails alone in
//! a fresh sandbox. A sandbox that has failed is dropped, with whatever it left half done.

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;

use super::WasmFunction;
use super::abi::Entry;
use super::sandbox::{CALL_FUEL, Sandbox};
use super::values::{Argument, text_cell, text_of, to_array};
use crate::arrays::check_piece;
use crate::expr::evaluate::Evaluated;
use crate::expr::text::MAX_BUILT_BYTES;
use crate::{OperatorError, Type};

/// What a function should take of one turn of its operator. A node sees to its links between turns.
const TURN_FUEL: u64 = 20 * CALL_FUEL;
/// Past this, the work of a turn is thrown away and done again on fewer rows.
const MAX_TURN_FUEL: u64 = 4 * TURN_FUEL;

/// A row that runs out of fuel adds this to the debt, and every row pays one off.
const OVERRUN_DEBT: usize = 100;
const MAX_DEBT: usize = 100 * OVERRUN_DEBT;

/// The work that functions have done for one batch.
pub struct Effort {
    fuel: u64,
    /// Whether the operator can take the batch in smaller pieces instead.
    can_split: bool,
}

impl Effort {
    pub fn new(can_split: bool) -> Self {
        Effort { fuel: 0, can_split }
    }
}

#[derive(Default)]
pub struct Runner {
    /// It has had rows, and none has failed.
    started: Option<(Sandbox, Entry)>,
    /// The mean of the latest batch.
    fuel_per_row: u64,
    debt: usize,
    /// The results of the last call.
    cells: Vec<u64>,
}

impl Runner {
    pub fn run(
        &mut self,
        function: &WasmFunction,
        arrays: &[ArrayRef],
        wanted: &BooleanBuffer,
        effort: &mut Effort,
    ) -> Evaluated {
        let rows = Vec::from_iter(wanted.set_indices());
        let can_split = effort.can_split && wanted.len() > 1;
        self.check_debt(function, rows.len())?;
        if can_split && self.fuel_per_row.saturating_mul(rows.len() as u64) > TURN_FUEL {
            return Err(OperatorError::BatchTooLarge);
        }
        let args = arrays.iter().zip(&function.parameters);
        let args = Vec::from_iter(args.map(|(array, &ty)| Argument::new(array, ty)));
        let (mut cells, mut texts) = (vec![None; wanted.len()], Vec::new());
        let (fuel_before, debt_before) = (effort.fuel, self.debt);
        // The rows before `alone_until` have failed together.
        let (mut done, mut alone_until) = (0, 0);
        while done < rows.len() {
            let count = match done < alone_until {
                true => 1,
                false => self.call_size(function, &args, &rows[done..]),
            };
            let (own, was_fresh) = (&rows[done..][..count], self.started.is_none());
            let fuel = self.call(function, &args, own);
            effort.fuel += fuel;
            let settled = match &self.started {
                Some((sandbox, entry)) => {
                    for (&row, &cell) in own.iter().zip(&self.cells) {
                        cells[row] = match function.result {
                            Type::Text => keep_text(cell, entry.memory(sandbox), &mut texts),
                            _ => Some(cell),
                        };
                        check_piece(texts.len(), wanted.len())?;
                    }
                    count
                }
                None if count == 1 && was_fresh => {
                    self.debt += if fuel >= CALL_FUEL { OVERRUN_DEBT } else { 0 };
                    1
                }
                None => {
                    alone_until = alone_until.max(done + count);
                    0
                }
            };
            done += settled;
            self.debt = self.debt.saturating_sub(settled);
            self.check_debt(function, 0)?;
            self.fuel_per_row = (effort.fuel - fuel_before) / done.max(1) as u64;
            if can_split && effort.fuel > MAX_TURN_FUEL {
                self.debt = debt_before;
                return Err(OperatorError::BatchTooLarge);
            }
        }
        Ok(to_array(function.result, &cells, &texts))
    }

    /// Refused `rows` pay too: a fog leaves them to the cloud, which may not stop the query.
    fn check_debt(&mut self, function: &WasmFunction, rows: usize) -> Result<(), OperatorError> {
        if self.debt <= MAX_DEBT {
            return Ok(());
        }
        self.debt = self.debt.saturating_sub(rows);
        Err(OperatorError::OutOfFuel(function.name.clone()))
    }

    /// As many of `rows` as should take half of a call's fuel.
    fn call_size(&self, function: &WasmFunction, args: &[Argument], rows: &[usize]) -> usize {
        let affordable = (CALL_FUEL / 2 / self.fuel_per_row.max(1)) as usize;
        let rows = &rows[..affordable.clamp(1, rows.len())];
        function.convention.capacity(args, rows)
    }

    /// Gives the fuel that it took, with that of any start. After a failure nothing is `started`.
    fn call(&mut self, function: &WasmFunction, args: &[Argument], rows: &[usize]) -> u64 {
        let mut start_fuel = 0;
        if self.started.is_none() {
            self.started = function.program.start().ok().and_then(|sandbox| {
                start_fuel = sandbox.start_fuel;
                let entry = function.convention.entry(&sandbox).ok()?;
                Some((sandbox, entry))
            });
        }
        // It has started before, so only the machine's memory can have run out.
        let Some((sandbox, entry)) = &mut self.started else {
            return CALL_FUEL;
        };
        self.cells.clear();
        let (outcome, fuel) =
            sandbox.metered(|sandbox| entry.call(sandbox, args, rows, &mut self.cells));
        if outcome.is_err() {
            self.started = None;
        }
        start_fuel + fuel
    }
}

/// Copies a text result from `memory` to `texts`, and gives its cell there.
fn keep_text(cell: u64, memory: &[u8], texts: &mut Vec<u8>) -> Option<u64> {
    let text = text_of(cell, memory).filter(|text| text.len() <= MAX_BUILT_BYTES)?;
    let kept = text_cell(texts.len(), text.len());
    texts.extend_from_slice(text);
    Some(kept)
}
