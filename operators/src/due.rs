//! Rows that one watermark has released, which may be of many windows.

use std::array::from_fn;

use crate::{Batch, OperatorError, Timed};

/// The rows of `N` inputs. They are worked on together if they fit, and otherwise in shorter and
/// shorter spans of time, so a limit holds for one window and not for all that close at once.
#[derive(Default)]
pub(crate) struct Due<const N: usize> {
    /// The earliest is last.
    spans: Vec<[Vec<Batch>; N]>,
}

impl<const N: usize> Due<N> {
    pub(crate) fn new(rows: [Vec<Batch>; N]) -> Self {
        let has_rows = rows.iter().any(|batches| !batches.is_empty());
        Due {
            spans: Vec::from_iter(has_rows.then_some(rows)),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// What `work` makes of the earliest span that it can take. It must change nothing when it
    /// meets too much text, and its failures count only when it succeeds.
    pub(crate) fn next<T>(
        &mut self,
        inputs: &[Timed; N],
        failures: &mut u64,
        mut work: impl FnMut([Batch; N], &mut u64) -> Result<T, OperatorError>,
    ) -> Result<Option<T>, OperatorError> {
        while let Some(mut span) = self.spans.pop() {
            let mut failed = 0;
            match concat(&mut span, inputs).and_then(|rows| work(rows, &mut failed)) {
                Err(OperatorError::TooMuchText) => self.halve(span, inputs)?,
                result => {
                    *failures += failed;
                    return result.map(Some);
                }
            }
        }
        Ok(None)
    }

    fn halve(&mut self, span: [Vec<Batch>; N], inputs: &[Timed; N]) -> Result<(), OperatorError> {
        let sides = span.iter().zip(inputs);
        let times = sides
            .flat_map(|(rows, input)| rows.iter().flat_map(|rows| input.times(rows).into_owned()));
        let (first, last) = times.fold((i64::MAX, i64::MIN), |(first, last), time| {
            (first.min(time), last.max(time))
        });
        if first >= last {
            return Err(OperatorError::TooMuchText);
        }
        let middle = first.midpoint(last).min(last - 1);
        let [mut earlier, mut later]: [[Vec<Batch>; N]; 2] = from_fn(|_| from_fn(|_| Vec::new()));
        for (side, batches) in span.into_iter().enumerate() {
            for batch in batches {
                let [before, after] = inputs[side].partition(batch, |time| time <= middle)?;
                earlier[side].push(before);
                later[side].push(after);
            }
        }
        self.spans.extend([later, earlier]);
        Ok(())
    }
}

/// Leaves the one batch of each input in place of its parts, so that the rows are not held twice.
fn concat<const N: usize>(
    span: &mut [Vec<Batch>; N],
    inputs: &[Timed; N],
) -> Result<[Batch; N], OperatorError> {
    for (batches, input) in span.iter_mut().zip(inputs) {
        let whole = Batch::concat(batches)?;
        *batches = vec![whole.unwrap_or_else(|| Batch::of_no_rows(&input.types))];
    }
    Ok(span.each_ref().map(|batches| batches[0].clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arrays::Native;
    use crate::{Clock, Type};

    /// The times of each span of two inputs, for work that has room for three rows.
    fn spans(times: [&[i64]; 2]) -> Result<Vec<[Vec<i64>; 2]>, OperatorError> {
        let input = Timed {
            types: vec![Type::Timestamp],
            column: Some(0),
            clock: Clock::default(),
        };
        let mut due = Due::new(times.map(|times| {
            let column = i64::array(Type::Timestamp, times.to_vec(), None);
            vec![Batch::new(vec![column], times.len())]
        }));
        let work = |rows: [Batch; 2], failures: &mut u64| {
            *failures += 1;
            match rows[0].rows() + rows[1].rows() {
                ..=3 => Ok(rows.map(|rows| input.times(&rows).to_vec())),
                _ => Err(OperatorError::TooMuchText),
            }
        };
        let (inputs, mut failures, mut spans) = ([input.clone(), input.clone()], 0, Vec::new());
        while let Some(span) = due.next(&inputs, &mut failures, work)? {
            spans.push(span);
        }
        assert_eq!(failures, spans.len() as u64);
        Ok(spans)
    }

    #[test]
    fn windows_that_are_too_much_together_come_apart_whole_and_in_order() {
        assert_eq!(
            spans([&[i64::MAX, -1, -2, -1], &[-2, -1]]).unwrap(),
            [
                [vec![-2], vec![-2]],
                [vec![-1, -1], vec![-1]],
                [vec![i64::MAX], vec![]]
            ]
        );
    }

    #[test]
    fn one_window_that_is_too_much_is_an_error() {
        let outcome = spans([&[1, 2, 2], &[2, 2]]);
        assert!(matches!(outcome, Err(OperatorError::TooMuchText)));
    }
}
