//! Reads a file of text in chunks. Its records are found in order, and may be decoded on several cores.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use fogline_protocol::cores::{Cores, Task};

use super::chunk::{BATCH_ROWS, Chunk, ChunkReader};
use super::layout::Layout;
use super::text_blocks::{Block, TextBlocks};
use super::values::RowsBuilder;
use crate::InputError;

/// Keeps a call brief, and a chunk small, when rows are long or blank.
const CHUNK_BYTES: usize = 1_500_000;
/// More could not be fed, since one core at a time finds the records.
const MOST_CORES: usize = 4;
/// How many chunks each core reads at once. That pays for starting a thread.
const CHUNKS_PER_CORE: usize = 3;

/// The most that are read ahead.
pub fn chunks_at_once(cores: Cores) -> usize {
    match cores.count {
        1 => 1,
        count => count.min(MOST_CORES) * CHUNKS_PER_CORE,
    }
}

pub trait TextFormat: Send {
    /// Where the records of one block are.
    type Records: Default + Send;
    /// Each core has its own.
    type Decoder: Send;

    fn decoder(&self, layout: &Layout) -> Self::Decoder;

    /// Finds the records of the next block, or rejects it. Gives how many there are, and how many
    /// of the block's bytes it has dealt with. After the end there is no further call.
    fn find_records(
        &mut self,
        block: &Block,
        records: &mut Self::Records,
        rows: &mut RowsBuilder,
    ) -> (usize, usize);

    /// `text` is those bytes.
    fn decode(
        decoder: &mut Self::Decoder,
        text: &[u8],
        records: &Self::Records,
        rows: &mut RowsBuilder,
    );

    /// Called once all has been decoded.
    fn end_file(_decoder: &mut Self::Decoder) {}
}

pub struct TextReader<F: TextFormat> {
    layout: Layout,
    cursor: Cursor<F>,
    workers: Vec<Worker<F>>,
    ahead: VecDeque<Result<Chunk, InputError>>,
}

/// All that goes through the file in order.
struct Cursor<F> {
    name: String,
    blocks: TextBlocks,
    format: F,
    chunks_begun: u64,
    has_ended: bool,
}

struct Worker<F: TextFormat> {
    decoder: F::Decoder,
    /// Kept for their memory.
    pieces: Vec<Piece<F::Records>>,
    /// Each with its number in the file.
    chunks: Vec<(u64, Result<Chunk, InputError>)>,
}

#[derive(Default)]
struct Piece<R> {
    buffer: Vec<u8>,
    text: Range<usize>,
    records: R,
}

impl<F: TextFormat> TextReader<F> {
    pub fn new(blocks: TextBlocks, format: F, name: &str, layout: Layout) -> Self {
        TextReader {
            layout,
            cursor: Cursor {
                name: name.into(),
                blocks,
                format,
                chunks_begun: 0,
                has_ended: false,
            },
            workers: Vec::new(),
            ahead: VecDeque::new(),
        }
    }

    /// With the text that has yet to be read.
    pub fn format(&self) -> (&F, &TextBlocks) {
        (&self.cursor.format, &self.cursor.blocks)
    }

    fn read_ahead(&mut self) {
        // A small file starts no thread.
        let cores = if self.cursor.chunks_begun > 1 {
            self.layout.cores
        } else {
            Cores::ONE
        };
        let count = cores.count.min(MOST_CORES);
        self.workers.resize_with(count, || Worker {
            decoder: self.cursor.format.decoder(&self.layout),
            pieces: Vec::new(),
            chunks: Vec::new(),
        });
        let last = self.cursor.chunks_begun + chunks_at_once(cores) as u64;
        let (cursor, layout) = (&Mutex::new(&mut self.cursor), &self.layout);
        let tasks = self.workers.iter_mut().map(|worker| {
            Box::new(move || while worker.read_chunk(cursor, last, layout, count > 1) {}) as Task
        });
        (cores.run)(tasks.collect());
        let mut chunks =
            Vec::from_iter(self.workers.iter_mut().flat_map(|own| own.chunks.drain(..)));
        while let Some(first) = (0..chunks.len()).min_by_key(|&index| chunks[index].0) {
            self.ahead.push_back(chunks.swap_remove(first).1);
        }
    }
}

impl<F: TextFormat> Worker<F> {
    /// False if the `last` chunk has been begun, or the file has ended. If others `wait` for the
    /// cursor, it decodes only when it has let go of that, and otherwise while a block is in the cache.
    fn read_chunk(
        &mut self,
        cursor: &Mutex<&mut Cursor<F>>,
        last: u64,
        layout: &Layout,
        wait: bool,
    ) -> bool {
        let mut guard = cursor.lock().unwrap_or_else(PoisonError::into_inner);
        let cursor = &mut **guard;
        if cursor.has_ended || cursor.chunks_begun == last {
            return false;
        }
        cursor.chunks_begun += 1;
        let (number, mut rows) = (cursor.chunks_begun, RowsBuilder::new(layout, BATCH_ROWS));
        let (mut waiting, mut total_records, mut total_bytes, mut failure) = (0, 0, 0, None);
        while !cursor.has_ended && total_bytes < CHUNK_BYTES {
            let block = match cursor.blocks.read() {
                Ok(block) => block,
                Err(error) => {
                    (failure, cursor.has_ended) =
                        (Some(InputError::reading(&cursor.name, error)), true);
                    break;
                }
            };
            self.pieces
                .resize_with(self.pieces.len().max(waiting + 1), Piece::default);
            let piece = &mut self.pieces[waiting];
            let (records, bytes) =
                cursor
                    .format
                    .find_records(&block, &mut piece.records, &mut rows);
            cursor.has_ended = matches!(block, Block::End);
            total_bytes += match block {
                Block::TooLong(text) => text.len(),
                _ => bytes,
            };
            if wait {
                piece.text = cursor.blocks.consume_into(bytes, &mut piece.buffer);
                waiting += 1;
            } else {
                F::decode(
                    &mut self.decoder,
                    &cursor.blocks.unread()[..bytes],
                    &piece.records,
                    &mut rows,
                );
                cursor.blocks.consume(bytes);
            }
            total_records += records;
            if total_records + records > BATCH_ROWS {
                break;
            }
        }
        drop(guard);
        for Piece {
            buffer,
            text,
            records,
        } in &self.pieces[..waiting]
        {
            F::decode(&mut self.decoder, &buffer[text.clone()], records, &mut rows);
        }
        self.chunks
            .push((number, failure.map_or_else(|| Ok(rows.finish()), Err)));
        true
    }
}

impl<F: TextFormat> ChunkReader for TextReader<F> {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        if self.ahead.is_empty() && !self.cursor.has_ended {
            self.read_ahead();
        }
        if self.ahead.is_empty() {
            self.workers
                .iter_mut()
                .for_each(|own| F::end_file(&mut own.decoder));
        }
        self.ahead.pop_front().transpose()
    }
}
