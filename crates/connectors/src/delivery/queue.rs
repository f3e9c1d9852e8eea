//! One sink's rows, from the moment that they are final until its receiver has them.
//!
//! They wait in memory, and the sink takes them from there at once. Only those that are still
//! waiting at a checkpoint go to disk, so a healthy sink costs almost no writes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::error;

use super::piece::{Piece, Size};
use fogline_base::lock::lock;
use fogline_store::{Damage, Disk, Spool, StoreError};

/// Makes the queue's directory when it is first needed.
pub type MakeDisk<D> = Box<dyn FnMut() -> Result<D, StoreError> + Send>;

/// Pieces are numbered in order from 0. Those on disk come before those in memory.
pub struct Queue<D> {
    /// Never held across a disk operation, so that adding rows never waits.
    memory: Mutex<Memory>,
    stored: Mutex<Stored<D>>,
    stored_bytes: AtomicU64,
    limit: u64,
}

#[derive(Default)]
struct Memory {
    pieces: VecDeque<Piece>,
    /// The number of the first.
    first: u64,
    rows: usize,
}

struct Stored<D> {
    spool: Option<Spool<D>>,
    make_disk: MakeDisk<D>,
    /// The last record that has been delivered.
    delivered: u64,
    /// The delivery under way ends at this record, and before this piece in memory.
    taken: (u64, u64),
}

impl<D: Disk> Queue<D> {
    pub fn new(make_disk: MakeDisk<D>, limit: u64) -> Self {
        Queue {
            memory: Mutex::default(),
            stored: Mutex::new(Stored {
                spool: None,
                make_disk,
                delivered: 0,
                taken: (0, 0),
            }),
            stored_bytes: AtomicU64::new(0),
            limit,
        }
    }

    /// Takes up the rows that an earlier process has left on disk.
    pub fn recover(&self) -> Result<(), StoreError> {
        let mut stored = lock(&self.stored);
        self.note_size(stored.open(self.limit)?);
        Ok(())
    }

    pub fn push(&self, pieces: Vec<Piece>) {
        let mut memory = lock(&self.memory);
        memory.rows += pieces.iter().map(Piece::weight).sum::<usize>();
        memory.pieces.extend(pieces);
    }

    /// Stands for the rows so far, for [`persist`](Self::persist).
    pub fn mark(&self) -> u64 {
        let memory = lock(&self.memory);
        memory.first + memory.pieces.len() as u64
    }

    pub fn rows_in_memory(&self) -> usize {
        lock(&self.memory).rows
    }

    pub(crate) fn stored_bytes(&self) -> u64 {
        self.stored_bytes.load(Ordering::SeqCst)
    }

    pub fn is_empty(&self) -> bool {
        // In this order, because a piece is counted on disk before it leaves the memory.
        self.rows_in_memory() == 0 && self.stored_bytes() == 0
    }

    /// Makes durable those rows before `mark` that have not been delivered. After an error it may
    /// be called again.
    pub fn persist(&self, mark: u64) -> Result<(), StoreError> {
        let mut stored = lock(&self.stored);
        loop {
            let (first, taken) = (lock(&self.memory).first, stored.taken.1);
            // A record is delivered whole, so it ends where the delivery under way does.
            let end = if first < taken { mark.min(taken) } else { mark };
            let pieces = lock(&self.memory).front(end);
            let Some(piece) = Piece::join(&pieces) else {
                break;
            };
            let spool = stored.open(self.limit)?;
            let seq = match spool.append(&piece.encode(), &[]) {
                // It would otherwise end the cloud at every start.
                Err(error @ StoreError::TooLarge { .. }) => {
                    error!("a row cannot wait in a sink's queue, and is dropped: {error}");
                    0
                }
                appended => appended?,
            };
            self.note_size(spool);
            lock(&self.memory).remove_before(first + pieces.len() as u64);
            if first < taken {
                stored.taken.0 = seq.max(stored.taken.0);
            }
        }
        stored.spool.as_mut().map_or(Ok(()), Spool::sync)
    }

    /// The oldest rows. They stay in the queue until [`delivered`](Self::delivered).
    pub fn take(&self) -> Result<Option<Piece>, StoreError> {
        let mut stored = lock(&self.stored);
        let (mut pieces, mut last) = (Vec::new(), stored.delivered);
        if let Some(spool) = &mut stored.spool {
            // Only synced records can be read, and a full disk may have left others.
            spool.sync()?;
            let mut size = Size::default();
            while let Some((seq, record)) = spool.read_after(last)? {
                match Piece::decode(&record) {
                    Ok(piece) if piece.fits_after(&pieces, &mut size) => pieces.push(piece),
                    Ok(_) => break,
                    Err(error) => error!("a record in a sink's queue is lost: {error}"),
                }
                last = seq;
            }
            report(spool.take_damage());
        }
        let memory = lock(&self.memory);
        stored.taken = (last, memory.first);
        if pieces.is_empty() {
            pieces = memory.front(u64::MAX);
            stored.taken.1 += pieces.len() as u64;
        }
        drop((memory, stored));
        if pieces.is_empty() && self.stored_bytes() > 0 {
            // What is left on disk cannot be read.
            self.delivered()?;
        }
        Ok(Piece::join(&pieces))
    }

    /// Removes what [`take`](Self::take) last gave. An error only delays freeing its space.
    pub fn delivered(&self) -> Result<(), StoreError> {
        let mut stored = lock(&self.stored);
        let (seq, end) = stored.taken;
        stored.delivered = seq;
        lock(&self.memory).remove_before(end);
        let Some(spool) = stored.spool.as_mut().filter(|_| self.stored_bytes() > 0) else {
            return Ok(());
        };
        let trimmed = spool.trim(seq);
        self.note_size(spool);
        trimmed
    }

    fn note_size(&self, spool: &Spool<D>) {
        self.stored_bytes.store(spool.bytes(), Ordering::SeqCst);
    }
}

impl<D: Disk> Stored<D> {
    fn open(&mut self, limit: u64) -> Result<&mut Spool<D>, StoreError> {
        let spool = match self.spool.take() {
            Some(spool) => spool,
            None => {
                let (mut spool, recovery) =
                    Spool::open((self.make_disk)()?, limit, fastrand::u64(..))?;
                report(recovery.damage);
                spool.seal();
                spool
            }
        };
        Ok(self.spool.insert(spool))
    }
}

fn report(damage: Vec<Damage>) {
    for range in damage {
        error!("a sink's queue is damaged: {range}");
    }
}

impl Memory {
    /// As many of the first pieces as can be joined, up to the one numbered `end`.
    fn front(&self, end: u64) -> Vec<Piece> {
        let (mut pieces, mut size) = (Vec::new(), Size::default());
        for (_, piece) in (self.first..end).zip(&self.pieces) {
            if !piece.fits_after(&pieces, &mut size) {
                break;
            }
            pieces.push(piece.clone());
        }
        pieces
    }

    fn remove_before(&mut self, end: u64) {
        while self.first < end
            && let Some(piece) = self.pieces.pop_front()
        {
            self.first += 1;
            self.rows -= piece.weight();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::Int64Array;
    use arrow_array::cast::AsArray;
    use arrow_array::types::Int64Type;
    use fastrand::Rng;
    use fogline_operators::{Batch, Column, Schema, Type};

    use super::super::piece::Kind;
    use super::*;
    use fogline_store::MemoryDisk;

    fn open(disk: &MemoryDisk) -> Queue<MemoryDisk> {
        let disk = disk.clone();
        Queue::new(Box::new(move || Ok(disk.clone())), 4000)
    }

    fn piece(name: &str, n: i64) -> Piece {
        Piece {
            schema: Schema::new(vec![Column::new(name, Type::BIGINT)]),
            batch: Batch::new(vec![Arc::new(Int64Array::from(vec![n]))], 1),
            kind: Kind::First,
        }
    }

    fn numbers(piece: Piece) -> Vec<i64> {
        piece.batch.columns()[0]
            .as_primitive::<Int64Type>()
            .values()
            .to_vec()
    }

    #[test]
    fn rows_that_are_delivered_before_a_checkpoint_never_touch_the_disk() {
        let disk = MemoryDisk::new();
        let queue = open(&disk);
        queue.push(vec![piece("n", 7)]);
        let mark = queue.mark();
        assert_eq!(numbers(queue.take().unwrap().unwrap()), [7]);
        queue.delivered().and(queue.persist(mark)).unwrap();
        assert_eq!((disk.changes(), queue.is_empty()), (0, true));
    }

    #[test]
    fn rows_leave_once_and_in_order_and_those_of_a_checkpoint_outlive_a_power_cut() {
        let mut recovered = 0;
        for seed in 0..200 {
            let (disk, mut rng) = (MemoryDisk::new(), Rng::with_seed(seed));
            let queue = open(&disk);
            let (mut pushed, mut mark, mut safe) = (0, (0, 0), 0);
            let (mut taken, mut got) = (None, Vec::new());
            for _ in 0..rng.usize(..200) {
                match rng.u8(..8) {
                    0 => mark = (queue.mark(), pushed),
                    1 => safe = queue.persist(mark.0).map(|()| mark.1).unwrap(),
                    2 | 3 => match taken.take() {
                        Some(piece) => queue
                            .delivered()
                            .map(|()| got.extend(numbers(piece)))
                            .unwrap(),
                        None => taken = queue.take().unwrap(),
                    },
                    _ => {
                        queue.push(vec![piece(["a", "b"][pushed as usize / 9 % 2], pushed)]);
                        pushed += 1;
                    }
                }
            }
            assert!(
                got.iter().copied().eq(0..got.len() as i64),
                "seed {seed}: {got:?}"
            );

            disk.cut_power(&mut rng);
            let (queue, before) = (open(&disk), got.len());
            queue.recover().unwrap();
            while let Some(piece) = queue.take().unwrap() {
                got.extend(numbers(piece));
                queue.delivered().unwrap();
            }
            recovered += got.len() - before;
            assert!(
                queue.is_empty() && (0..safe).all(|n| got.contains(&n)),
                "seed {seed}"
            );
        }
        assert!(recovered > 0);
    }

    #[test]
    fn version_1_of_a_record_keeps_opening() {
        let record = include_bytes!("../../../../tests/golden/sinks/record");
        let Piece { schema, batch, .. } = Piece::decode(record).unwrap();
        let types: Vec<_> = schema.types().iter().map(Type::to_string).collect();
        assert_eq!(
            types.join(" "),
            "BOOLEAN INT DOUBLE DECIMAL(9, 2) VARCHAR DATE TIMESTAMP"
        );
        let mut text = Vec::new();
        crate::csv::write_rows(&schema, &batch, &mut text);
        assert_eq!(
            text,
            b"true,7,1.5,-0.10,Harbour,2020-01-02,2020-01-02 03:04:05\n"
        );
    }
}
