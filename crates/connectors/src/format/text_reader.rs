//! Reads a file of text in chunks. Its records are found in order, and may be decoded on several threads.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::chunk::{BATCH_BYTES, BATCH_ROWS, Chunk, ChunkReader};
use super::layout::Layout;
use super::text_blocks::{Block, TextBlocks};
use super::values::RowsBuilder;
use crate::InputError;
use fogline_base::lock::lock;

/// Keeps a call brief, and a chunk small, when rows are long or blank.
const CHUNK_BYTES: usize = 1_500_000;
/// More could not be fed, since one at a time finds the records.
const MOST_THREADS: usize = 4;
/// A file of fewer chunks starts no thread.
const LONG_FILE_CHUNKS: usize = 2;

pub trait TextFormat: Send + 'static {
    /// Where the records of one block are.
    type Records: Default + Send;
    /// Each thread has its own.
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

type Outcome = Result<Chunk, InputError>;
type Places = SyncSender<Receiver<Outcome>>;

pub struct TextReader<F: TextFormat> {
    name: String,
    own: Worker<F>,
    chunks_read: usize,
    /// Once there are helpers, where each chunk will come, in order.
    ahead: Option<Receiver<Receiver<Outcome>>>,
    helpers: Vec<JoinHandle<()>>,
}

/// All that goes through the file in order.
struct Cursor<F> {
    name: String,
    blocks: TextBlocks,
    format: F,
    has_ended: bool,
}

struct Worker<F: TextFormat> {
    cursor: Arc<Mutex<Cursor<F>>>,
    layout: Layout,
    decoder: F::Decoder,
    /// Kept for their memory.
    pieces: Vec<Piece<F::Records>>,
}

#[derive(Default)]
struct Piece<R> {
    buffer: Vec<u8>,
    text: Range<usize>,
    records: R,
}

impl<F: TextFormat> TextReader<F> {
    pub fn new(blocks: TextBlocks, format: F, name: &str, layout: Layout) -> Self {
        let cursor = Cursor {
            name: name.into(),
            blocks,
            format,
            has_ended: false,
        };
        TextReader {
            name: name.into(),
            own: Worker::new(Arc::new(Mutex::new(cursor)), layout),
            chunks_read: 0,
            ahead: None,
            helpers: Vec::new(),
        }
    }

    /// What `look` makes of the format and of the first text. Not once it has been read from.
    pub fn inspect<T>(&self, look: impl FnOnce(&F, &TextBlocks) -> T) -> T {
        assert_eq!(self.chunks_read, 0);
        let cursor = lock(&self.own.cursor);
        look(&cursor.format, &cursor.blocks)
    }

    /// If none can be started, this thread goes on reading.
    fn start_helpers(&mut self, count: usize) {
        let (places, ahead) = mpsc::sync_channel(2 * count);
        // Making one takes the cursor, which a helper holds while it waits for this thread.
        let worker = |_| Worker::new(self.own.cursor.clone(), self.own.layout.clone());
        for mut worker in Vec::from_iter((0..count).map(worker)) {
            let places = places.clone();
            let help = move || while worker.help(&places).is_some() {};
            self.helpers
                .extend(thread::Builder::new().name("decode".into()).spawn(help));
        }
        self.ahead = Some(ahead).filter(|_| !self.helpers.is_empty());
    }
}

impl<F: TextFormat> Worker<F> {
    fn new(cursor: Arc<Mutex<Cursor<F>>>, layout: Layout) -> Self {
        let decoder = lock(&cursor).format.decoder(&layout);
        Worker {
            cursor,
            layout,
            decoder,
            pieces: Vec::new(),
        }
    }

    /// Reads a chunk for its place among `places`. `None` at the end, or if the reader has gone.
    fn help(&mut self, places: &Places) -> Option<()> {
        let (sender, place) = mpsc::sync_channel(1);
        sender.send(self.read_chunk(Some((places, place)))?).ok()
    }

    /// `None` at the end. A helper has the chunk's place to `queue`, and decodes only when it
    /// has let go of the cursor. A lone reader decodes each block while that is in the cache.
    fn read_chunk(&mut self, queue: Option<(&Places, Receiver<Outcome>)>) -> Option<Outcome> {
        let mut guard = lock(&self.cursor);
        let (cursor, is_helper) = (&mut *guard, queue.is_some());
        if cursor.has_ended || queue.is_some_and(|(places, place)| places.send(place).is_err()) {
            return None;
        }
        let mut rows = RowsBuilder::new(&self.layout, BATCH_ROWS);
        let (mut waiting, mut total_records, mut total_bytes) = (0, 0, 0);
        while !cursor.has_ended && total_bytes < CHUNK_BYTES {
            let block = match cursor.blocks.read() {
                Ok(block) => block,
                Err(error) => {
                    cursor.has_ended = true;
                    return Some(Err(InputError::reading(&cursor.name, error)));
                }
            };
            (self.pieces).resize_with(self.pieces.len().max(waiting + 1), Piece::default);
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
            // A block that must grow first has neither.
            if is_helper && records + bytes > 0 {
                piece.text = cursor.blocks.consume_into(bytes, &mut piece.buffer);
                waiting += 1;
            } else {
                let text = &cursor.blocks.unread()[..bytes];
                F::decode(&mut self.decoder, text, &piece.records, &mut rows);
                cursor.blocks.consume(bytes);
            }
            total_records += records;
            if total_records + records > BATCH_ROWS || rows.decoded_size() > BATCH_BYTES / 2 {
                break;
            }
        }
        drop(guard);
        for piece in &self.pieces[..waiting] {
            let text = &piece.buffer[piece.text.clone()];
            F::decode(&mut self.decoder, text, &piece.records, &mut rows);
        }
        Some(Ok(rows.finish()))
    }
}

impl<F: TextFormat> ChunkReader for TextReader<F> {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        if self.chunks_read == LONG_FILE_CHUNKS && self.own.layout.threads > 1 {
            self.start_helpers(self.own.layout.threads.min(MOST_THREADS));
        }
        self.chunks_read += 1;
        let crashed = |_| Err(InputError::reading(&self.name, "a thread has crashed"));
        let outcome = match &self.ahead {
            Some(ahead) => (ahead.recv().ok()).map(|place| place.recv().unwrap_or_else(crashed)),
            None => self.own.read_chunk(None),
        };
        if outcome.is_none() {
            self.helpers
                .drain(..)
                .for_each(|helper| drop(helper.join()));
            F::end_file(&mut self.own.decoder);
        }
        outcome.transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::files::Files;
    use crate::format::csv::write_rows;
    use crate::format::text_blocks::MAX_ROW_BYTES;

    /// The rows as CSV with their lines, and those that are rejected.
    fn read(text: &str, threads: usize) -> (Vec<u8>, Vec<u64>, Vec<(u64, String)>) {
        let job = fogline_sql::compile("CREATE TABLE t (n INT, x DOUBLE, note VARCHAR)").unwrap();
        let layout = Layout {
            threads,
            ..Layout::of(&job.tables()[0]).unwrap()
        };
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        let mut reader = Files::open(&[file.path().into()], &layout).unwrap();
        let (mut rows, mut lines, mut rejected) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(chunk) = reader.read().unwrap() {
            if !chunk.rows.is_empty() {
                write_rows(&layout.schema, &chunk.rows.batch(3), &mut rows);
            }
            lines.extend(chunk.rows.origins().map(|origin| origin.line()));
            rejected
                .extend((chunk.rejected.into_iter()).map(|row| (row.origin.line(), row.reason)));
        }
        (rows, lines, rejected)
    }

    #[test]
    fn several_threads_read_what_one_does() {
        let csv = [
            "#,1.5,plain",
            "#,,\"two\nlines\"",
            "#,\"2\",\"a \"\"b\"\"\"",
            "#,oops,bad",
            "#,short",
            "",
        ];
        let json = [
            r#"{"n":#,"x":1.5,"note":"plain"}"#,
            "{\n  \"n\": #,\n  \"note\": \"two lines\"\n}",
            r#"{"n":#,"x":NaN,"note":"a \"b\""}"#,
            r#"{"n":#,"x":"oops","note":"bad"}"#,
            r#"{"n":#,"x":"#,
            "",
        ];
        for (header, forms) in [("n,x,note\n", csv), ("", json)] {
            let (mut rng, mut text, mut good) = (fastrand::Rng::with_seed(1), header.to_owned(), 0);
            for n in 0..70_000 {
                // Some blocks have only plain rows.
                let form = if n % 20_000 > 9_000 && rng.u8(..8) == 0 {
                    rng.usize(..6)
                } else {
                    0
                };
                good += usize::from(form < 3);
                text += &(forms[form].replace('#', &n.to_string()) + "\n");
                if n == 45_000 {
                    text += &("x".repeat(2 * MAX_ROW_BYTES) + "\n");
                }
            }
            let alone = read(&text, 1);
            assert_eq!(alone.1.len(), good);
            assert!(alone.1.is_sorted() && alone.2.len() > 500);
            assert!(read(&text, 3) == alone, "{header}");
        }
    }
}
