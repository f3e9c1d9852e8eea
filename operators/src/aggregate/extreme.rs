//! `min` and `max`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};

use super::{Accumulator, growth};
use crate::Type;
use crate::arrays::{Native, collect, for_each_valid};
use crate::expr::SqlOrd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Least,
    Greatest,
}

impl End {
    #[inline(always)]
    fn prefers<T: SqlOrd + PartialOrd>(self, candidate: T, best: T) -> bool {
        // Most lose, which a plain comparison can tell.
        match self {
            End::Least if candidate >= best => false,
            End::Greatest if candidate <= best => false,
            End::Least => candidate.sql_cmp(best).is_lt(),
            End::Greatest => candidate.sql_cmp(best).is_gt(),
        }
    }
}

pub(super) fn accumulator(end: End, ty: Type) -> Box<dyn Accumulator> {
    match ty.held() {
        Type::Text => Box::new(TextExtreme {
            end,
            best: Vec::new(),
            text_bytes: 0,
        }),
        Type::Double => Box::new(Extreme::<f64> {
            end,
            ty,
            best: Vec::new(),
        }),
        Type::Decimal { .. } => Box::new(Extreme::<i128> {
            end,
            ty,
            best: Vec::new(),
        }),
        _ => Box::new(Extreme::<i64> {
            end,
            ty,
            best: Vec::new(),
        }),
    }
}

struct Extreme<T> {
    end: End,
    ty: Type,
    best: Vec<Option<T>>,
}

impl<T: Native + SqlOrd> Accumulator for Extreme<T> {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.best, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let values = T::values(&args[0]);
        let (end, all) = (self.end, &mut self.best[..]);
        for_each_valid(&args[0], |row| {
            let best = &mut all[groups[row]];
            if best.is_none_or(|best| end.prefers(values[row], best)) {
                *best = Some(values[row].canonical());
            }
        });
    }

    fn state(&self) -> Vec<ArrayRef> {
        vec![self.finish(&mut 0)]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        self.update(groups, state);
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        collect(self.ty, self.best.iter().copied(), None)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.best[..])
    }
}

struct TextExtreme {
    end: End,
    best: Vec<Option<String>>,
    text_bytes: usize,
}

impl Accumulator for TextExtreme {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.best, groups);
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let values = args[0].as_string::<i32>();
        for_each_valid(&args[0], |row| {
            let (value, best) = (values.value(row), &mut self.best[groups[row]]);
            if best
                .as_deref()
                .is_none_or(|best| self.end.prefers(value, best))
            {
                // Reuses the group's allocation.
                let best = best.get_or_insert_default();
                self.text_bytes = self.text_bytes - best.len() + value.len();
                value.clone_into(best);
            }
        });
    }

    fn state(&self) -> Vec<ArrayRef> {
        vec![self.finish(&mut 0)]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        self.update(groups, state);
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        Arc::new(StringArray::from_iter(
            self.best.iter().map(Option::as_deref),
        ))
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.best[..]) + self.text_bytes
    }
}
