//! `count(DISTINCT x)`, quantiles, `mad` and `entropy`, from how often each value occurred.

use std::cell::RefCell;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use super::dictionary::Dictionary;
use super::multiset::Multiset;
use super::packing::{put_number, put_value, take_number, take_value};
use super::{Accumulator, growth, quantile};
use crate::Type;
use crate::arrays::{Native, binaries, collect, for_each_valid};
use crate::value::{Value, ValueRef, Values};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    Distinct,
    /// The first value at or past this share of the values.
    Discrete(f64),
    /// The same, from the greatest value down.
    Descending(f64),
    /// Interpolated between the two values around this share.
    Continuous(f64),
    MedianDeviation,
    Entropy,
}

pub(super) fn accumulator(reading: Reading, ty: Type) -> Box<dyn Accumulator> {
    match ty {
        Type::Decimal { precision, .. } if u32::from(precision) > i64::MAX.ilog10() => {
            Box::new(Tally::<i128>::new(reading, ty))
        }
        _ => Box::new(Tally::<i64>::new(reading, ty)),
    }
}

/// A value's [ordinal](ValueRef::ordinal), or a text's number in the dictionary.
trait Code: Native + Ord + Into<i128> + TryFrom<i128> {}

impl Code for i64 {}
impl Code for i128 {}

struct Tally<T> {
    reading: Reading,
    ty: Type,
    /// Reading sorts them, and keeps that work for the next time.
    groups: Vec<RefCell<Multiset<T>>>,
    entry_bytes: usize,
    dictionary: Dictionary,
    /// Of text only: no less than each group's state will hold, since groups share the dictionary.
    text_bytes: Vec<usize>,
}

impl<T: Code> Tally<T> {
    fn new(reading: Reading, ty: Type) -> Self {
        Tally {
            reading,
            ty,
            groups: Vec::new(),
            entry_bytes: 0,
            dictionary: Dictionary::default(),
            text_bytes: Vec::new(),
        }
    }

    #[inline]
    fn add(&mut self, group: usize, value: ValueRef, times: u64) {
        if self.groups[group].get_mut().is_full() {
            self.make_room(group);
        }
        let code = value.ordinal().unwrap_or_else(|text| {
            self.text_bytes[group] += text.len();
            self.entry_bytes += text.len();
            self.dictionary.number(text) as i128
        });
        // Only a forged value is too wide.
        if let Ok(code) = T::try_from(code) {
            self.groups[group].get_mut().add(code, times);
        }
    }

    fn make_room(&mut self, group: usize) {
        let set = self.groups[group].get_mut();
        self.entry_bytes -= set.bytes();
        set.make_room();
        self.entry_bytes += set.bytes();
        if let Some(bytes) = self.text_bytes.get_mut(group) {
            let texts = set.counts().map(|(code, _)| text(&self.dictionary, code));
            self.entry_bytes -= std::mem::replace(bytes, texts.map(str::len).sum());
            self.entry_bytes += *bytes;
        }
    }

    /// The texts that `set` numbers, which sort otherwise than their numbers.
    fn texts(&self, set: &mut Multiset<T>) -> Multiset<&str> {
        let counts = set.counts();
        Multiset::of(counts.map(|(code, times)| (text(&self.dictionary, code), times)))
    }

    fn number(&self, code: T) -> ValueRef<'static> {
        ValueRef::of_ordinal(code.into(), self.ty)
    }

    fn read<R>(&self, read: impl Fn(&mut Multiset<T>) -> R) -> impl ExactSizeIterator<Item = R> {
        self.groups
            .iter()
            .map(move |set| read(&mut set.borrow_mut()))
    }

    fn discrete(&self, share: f64, descending: bool) -> ArrayRef {
        self.values(|set| {
            Some(Value::from(match self.ty.held() {
                Type::Text => ValueRef::Text(quantile::discrete(
                    &self.texts(set).ranks(),
                    share,
                    descending,
                )?),
                _ => self.number(quantile::discrete(&set.ranks(), share, descending)?),
            }))
        })
    }

    fn values(&self, read: impl Fn(&mut Multiset<T>) -> Option<Value>) -> ArrayRef {
        let values: Vec<_> = self.read(read).collect();
        Value::array(self.ty, values.iter().map(Option::as_ref))
    }
}

fn text(dictionary: &Dictionary, code: impl Code) -> &str {
    dictionary.text(code.into() as usize)
}

/// In bits.
fn entropy<T: Copy + Ord>(set: &mut Multiset<T>) -> f64 {
    let total = set.ranks().total();
    // Texts are numbered as they arrive, and the order of a sum shows in its last digits.
    let mut counts: Vec<_> = set.counts().map(|(_, times)| times).collect();
    counts.sort_unstable();
    let term = |times: f64| times / total * (total / times).log2();
    let terms = counts.chunk_by(u64::eq);
    terms.fold(0.0, |sum, same| {
        sum + same.len() as f64 * term(same[0] as f64)
    })
}

impl<T: Code> Accumulator for Tally<T> {
    fn grow(&mut self, groups: usize) {
        growth::grow(&mut self.groups, groups);
        if self.ty.held() == Type::Text {
            growth::grow(&mut self.text_bytes, groups);
        }
    }

    fn update(&mut self, groups: &[usize], args: &[ArrayRef]) {
        let values = Values::of(&args[0]);
        for_each_valid(&args[0], |row| self.add(groups[row], values.get(row), 1));
    }

    fn state(&self) -> Vec<ArrayRef> {
        vec![binaries(&self.groups, |out, set| {
            let set = &mut *set.borrow_mut();
            let mut put = |value, times: u64| {
                put_value(out, value);
                if self.reading != Reading::Distinct {
                    put_number(out, times.into());
                }
            };
            match self.ty.held() {
                Type::Text => (self.texts(set).counts())
                    .for_each(|(text, times)| put(ValueRef::Text(text), times)),
                _ => (set.counts()).for_each(|(code, times)| put(self.number(code), times)),
            }
        })]
    }

    fn merge(&mut self, groups: &[usize], state: &[ArrayRef]) {
        let packed = state[0].as_binary::<i32>();
        let mut counts = Vec::new();
        for_each_valid(&state[0], |row| {
            let mut bytes = packed.value(row);
            while let Some(value) = take_value(&mut bytes, self.ty) {
                let times = match self.reading {
                    Reading::Distinct => Some(1),
                    _ => take_number(&mut bytes),
                };
                counts.push((value, times.unwrap_or(1) as u64));
            }
            let set = self.groups[groups[row]].get_mut();
            self.entry_bytes -= set.bytes();
            set.expect(counts.len());
            self.entry_bytes += set.bytes();
            (counts.drain(..)).for_each(|(value, times)| self.add(groups[row], value, times));
        });
    }

    fn finish(&self, _: &mut u64) -> ArrayRef {
        let number = |code| Value::from(self.number(code));
        match self.reading {
            Reading::Distinct => {
                let counts = self.read(|set| set.distinct() as i64);
                i64::array(Type::BIGINT, counts.collect(), None)
            }
            Reading::Discrete(share) => self.discrete(share, false),
            Reading::Descending(share) => self.discrete(share, true),
            Reading::Continuous(share) => {
                self.values(|set| quantile::continuous(&set.ranks(), share, number))
            }
            Reading::MedianDeviation => self.values(|set| quantile::median_deviation(set, number)),
            Reading::Entropy => collect(Type::Double, self.read(entropy).map(Some), None),
        }
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.groups[..])
            + size_of_val(&self.text_bytes[..])
            + self.entry_bytes
            + self.dictionary.bytes()
    }
}
