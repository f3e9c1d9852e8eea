use std::sync::Arc;

use arrow_array::TimestampMicrosecondArray;

use crate::format::chunk::Rejected;
use crate::format::rows::Origin;

use super::survey::Survey;
use super::*;

struct Listed(Rows);

impl ChunkReader for Listed {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        Ok((!self.0.is_empty()).then(|| self.0.take_front(self.0.len().min(2500)).into()))
    }
}

fn listed(times: &[i64]) -> Box<dyn ChunkReader> {
    let origins = (0..times.len() as u64).map(|line| Origin::new(0, line));
    let times = Arc::new(TimestampMicrosecondArray::from(times.to_vec()));
    Box::new(Listed(Rows::new(vec![times], origins.collect())))
}

fn drain(source: &mut dyn ChunkReader) -> Result<Vec<(i64, u64)>, InputError> {
    let mut all = Vec::new();
    while let Some(Chunk { rows, .. }) = source.read()? {
        all.extend(
            rows.times(0)
                .iter()
                .copied()
                .zip(rows.origins().map(Origin::line)),
        );
    }
    Ok(all)
}

#[test]
fn the_sort_is_stable_in_memory_and_through_disk() {
    let scratch = tempfile::tempdir().unwrap();
    for seed in 0..24 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (spread, drift) = ([1, 5, 1 << 40][rng.usize(..3)], rng.i64(-1..=1));
        let times: Vec<_> = (0..rng.i64(6000..15_000))
            .map(|row| row * drift + rng.i64(0..spread))
            .collect();
        let mut expected: Vec<_> = times.iter().copied().zip(0..).collect();
        expected.sort_unstable();

        let spills = seed % 3 > 0;
        let mut sorter = Sorter::new(
            listed(&times),
            0,
            scratch.path(),
            if spills { 1 } else { RUN_BYTES },
        );
        assert!(drain(&mut sorter).unwrap() == expected, "seed {seed}");
        assert_eq!(sorter.merge.is_some(), spills, "seed {seed}");
    }
}

#[test]
fn presumed_order_is_checked_within_and_between_chunks() {
    let sorted: Vec<i64> = (0..5000).collect();
    assert_eq!(
        drain(&mut Presorted::new(listed(&sorted), 0))
            .unwrap()
            .len(),
        5000
    );
    for place in [1, 2500, 4999] {
        let mut times = sorted.clone();
        times[place] = -1;
        assert!(matches!(
            drain(&mut Presorted::new(listed(&times), 0)),
            Err(InputError::Unsorted)
        ));
    }
}

/// Rejects every thousandth line, as well as giving it.
struct Picky(Box<dyn ChunkReader>);

impl ChunkReader for Picky {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        Ok(self.0.read()?.map(|Chunk { rows, .. }| {
            let bad = rows.origins().filter(|origin| origin.line() % 1000 == 0);
            let rejected = bad.map(|origin| Rejected::new(origin, String::new(), b""));
            let rejected = rejected.collect();
            Chunk { rows, rejected }
        }))
    }
}

#[test]
fn a_survey_gives_what_a_sort_does_and_sorts_only_what_needs_it() {
    let events = |source: &mut dyn ChunkReader| {
        let mut all = Vec::new();
        while let Some(Chunk { rows, rejected }) = source.read().unwrap() {
            all.extend(rejected.iter().map(|row| Err(row.origin)));
            all.extend(rows.origins().map(Ok));
        }
        all
    };
    for stray in [None, Some(1), Some(2500), Some(7999)] {
        let times: Vec<i64> = (0..8000)
            .map(|row| if Some(row) == stray { -1 } else { row })
            .collect();
        let open = move || -> Box<dyn ChunkReader> { Box::new(Picky(listed(&times))) };
        let sort = |source| Box::new(Sorter::new(source, 0, Path::new(""), RUN_BYTES));
        let (expected, first) = (events(&mut *sort(open())), open());
        let reopen = move |is_in_order| {
            assert_eq!(is_in_order, stray.is_none());
            Ok(if is_in_order { open() } else { sort(open()) })
        };
        assert!(
            events(&mut Survey::new(first, 0, Box::new(reopen))) == expected,
            "{stray:?}"
        );
    }
}
