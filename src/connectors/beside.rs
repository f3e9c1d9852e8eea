//! Live sources that share an intake, each on a thread of its own so that a silent one holds up no other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::connectors::format::chunk::{Chunk, ChunkReader};
use crate::connectors::{InputError, Receipt};

type Read = Result<(Chunk, Receipt), InputError>;

/// Rings when any of its sources has something.
pub struct Bell {
    cord: SyncSender<()>,
    rung: Receiver<()>,
    stop: Arc<AtomicBool>,
}

impl Default for Bell {
    fn default() -> Self {
        let (cord, rung) = mpsc::sync_channel(1);
        Bell {
            cord,
            rung,
            stop: Arc::default(),
        }
    }
}

impl Bell {
    /// The same rows, from a source whose `read` never waits.
    pub fn watch(
        &self,
        mut source: Box<dyn ChunkReader>,
    ) -> Result<Box<dyn ChunkReader>, InputError> {
        let (sender, chunks) = mpsc::sync_channel(1);
        let (cord, stopped) = (self.cord.clone(), self.stop.clone());
        let work = move || {
            while !stopped.load(Ordering::Relaxed) {
                let read = source.read().map(Option::unwrap_or_default);
                let read = read.map(|chunk| (chunk, source.take_receipt()));
                if matches!(&read, Ok((chunk, receipt)) if chunk.is_empty() && receipt.is_empty()) {
                    continue;
                }
                if sender.send(read).is_err() {
                    return;
                }
                // If it is full, it has been rung already.
                cord.try_send(()).ok();
            }
            drop(sender);
            cord.try_send(()).ok();
        };
        let thread = thread::Builder::new().name("input".into()).spawn(work);
        let thread = thread.map_err(|cause| InputError::reading("a live input", cause))?;
        Ok(Box::new(Watched {
            chunks,
            receipt: Receipt::default(),
            reader: Reader(self.stop.clone(), Some(thread)),
        }))
    }

    /// Each source ends once it has given what it has read.
    pub fn dismiss(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// Returns at once if it has rung since the last wait.
    pub fn wait(&self, patience: Duration) {
        self.rung.recv_timeout(patience).ok();
    }
}

struct Watched {
    /// Dropped first, which frees a reader that waits for room.
    chunks: Receiver<Read>,
    receipt: Receipt,
    reader: Reader,
}

impl ChunkReader for Watched {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        match self.chunks.try_recv() {
            Ok(read) => {
                let chunk;
                (chunk, self.receipt) = read?;
                Ok(Some(chunk))
            }
            Err(TryRecvError::Empty) => Ok(Some(Chunk::default())),
            Err(TryRecvError::Disconnected) if self.reader.0.load(Ordering::Relaxed) => Ok(None),
            Err(TryRecvError::Disconnected) => {
                Err(InputError::Failed("an input's thread crashed".into()))
            }
        }
    }

    fn take_receipt(&mut self) -> Receipt {
        std::mem::take(&mut self.receipt)
    }
}

/// Dropping it waits for the source to close, because the next intake may bind the same port.
struct Reader(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
        // A panic there has been reported already.
        self.1.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::connectors::format::rows::{Origin, Rows};

    /// Gives as many rows as it is told, and waits to be told.
    struct Told(Receiver<usize>);

    impl ChunkReader for Told {
        fn read(&mut self) -> Result<Option<Chunk>, InputError> {
            let count = self.0.recv().unwrap_or(0);
            let origins = vec![Origin::default(); count];
            Ok(Some(Rows::new(Vec::new(), origins).into()))
        }
    }

    #[test]
    fn a_silent_source_holds_up_neither_its_reader_nor_another_source() {
        let bell = Bell::default();
        let [(quiet, mut silent), (tell, mut busy)] = [(); 2].map(|()| {
            let (tell, told) = mpsc::channel();
            (tell, bell.watch(Box::new(Told(told))).unwrap())
        });
        let rows = |source: &mut Box<dyn ChunkReader>| source.read().unwrap().unwrap().rows.len();
        for count in [3, 5] {
            tell.send(count).unwrap();
            bell.wait(Duration::from_secs(600));
            assert_eq!([rows(&mut silent), rows(&mut busy)], [0, count]);
        }

        tell.send(7).unwrap();
        bell.wait(Duration::from_secs(600));
        bell.dismiss();
        drop((quiet, tell));
        let rest = std::iter::from_fn(|| busy.read().unwrap());
        assert_eq!(rest.map(|chunk| chunk.rows.len()).sum::<usize>(), 7);
    }
}
