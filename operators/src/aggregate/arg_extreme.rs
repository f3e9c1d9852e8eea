//! `arg_min` and `arg_max`.

use arrow_array::ArrayRef;

use super::extreme::End;
use super::{Accumulator, growth};
use crate::Type;
use crate::value::Value;

/// The result, then what it is chosen by.
type Pair = [Value; 2];

pub(super) struct ArgExtreme {
    end: End,
    types: [Type; 2],
    best: Vec<Option<Pair>>,
    text_bytes: usize,
}

impl ArgExtreme {
    pub(super) fn new(end: End, types: [Type; 2]) -> Self {
        ArgExtreme {
            end,
            types,
            best: Vec::new(),
            text_bytes: 0,
        }
    }

    fn column(&self, index: usize) -> ArrayRef {
        Value::array(
            self.types[index],
            self.best.iter().map(|best| Some(&best.as_ref()?[index])),
        )
    }
}

impl Accumulator for ArgExtreme {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.best, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let text_bytes = |pair: &Pair| pair.iter().map(Value::heap_bytes).sum::<usize>();
        for (row, &group) in groups.iter().enumerate() {
            let (Some(result), Some(by)) = (Value::at(&args[0], row), Value::at(&args[1], row))
            else {
                continue;
            };
            // A tie goes to the least result, and not to whichever came first.
            let wins = self.best[group]
                .as_ref()
                .is_none_or(|[best_result, best_by]| {
                    let order = match self.end {
                        End::Least => by.cmp(best_by),
                        End::Greatest => best_by.cmp(&by),
                    };
                    order.then_with(|| result.cmp(best_result)).is_lt()
                });
            if wins {
                let pair = [result.canonical(), by];
                self.text_bytes += text_bytes(&pair);
                self.text_bytes -= self.best[group]
                    .replace(pair)
                    .as_ref()
                    .map_or(0, text_bytes);
            }
        }
    }

    fn state(&self) -> Vec<ArrayRef> {
        vec![self.column(0), self.column(1)]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        self.update(groups, state);
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        self.column(0)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.best[..]) + self.text_bytes
    }
}
