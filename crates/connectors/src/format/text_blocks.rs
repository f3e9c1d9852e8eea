//! Reads text in blocks of whole lines, small enough to stay in the processor's cache.

use std::io::{self, Read};
use std::ops::Range;

use fogline_base::text::as_utf8;

/// Longer rows are rejected, so that a file without line ends cannot fill memory.
pub(crate) const MAX_ROW_BYTES: usize = 1 << 20;
pub(crate) const BLOCK_BYTES: usize = 128 << 10;

pub struct TextBlocks {
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// The unread text is `buffer[start..end]`.
    start: usize,
    end: usize,
    ended: bool,
    /// Whether we are inside a line that is too long to keep.
    discarding: bool,
    line_end: u8,
}

pub enum Block<'a> {
    /// One or more lines, each with its line end.
    Lines {
        text: &'a [u8],
        /// Whether leaving all of them unread would bring a longer block.
        can_grow: bool,
    },
    /// The start of a line that has been dropped.
    TooLong(&'a [u8]),
    End,
}

impl TextBlocks {
    /// Reads the first block.
    pub fn open(input: Box<dyn Read + Send>) -> io::Result<Self> {
        let mut blocks = TextBlocks {
            input: Box::new(as_utf8(input)),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            ended: false,
            discarding: false,
            line_end: b'\n',
        };
        blocks.fill()?;
        blocks.line_end = line_end_of(blocks.unread());
        Ok(blocks)
    }

    /// All that has not been consumed.
    pub(crate) fn into_rest(self) -> impl Read + Send {
        io::Cursor::new(self.unread().to_vec()).chain(self.input)
    }

    /// A line feed, unless the text has only carriage returns.
    pub(crate) fn line_end(&self) -> u8 {
        self.line_end
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub(crate) fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// Consumes them by trading its buffer for `spare`, and tells where they are in that.
    pub(crate) fn consume_into(&mut self, bytes: usize, spare: &mut Vec<u8>) -> Range<usize> {
        std::mem::swap(&mut self.buffer, spare);
        let taken = self.start..self.start + bytes;
        let rest = &spare[taken.end..self.end];
        self.buffer.resize(rest.len().max(self.buffer.len()), 0);
        self.buffer[..rest.len()].copy_from_slice(rest);
        (self.start, self.end) = (0, rest.len());
        taken
    }

    /// Whatever was not [consumed](TextBlocks::consume), and more.
    pub fn read(&mut self) -> io::Result<Block<'_>> {
        loop {
            self.fill()?;
            if self.discarding {
                let line_end = memchr::memchr(self.line_end, self.unread());
                self.start = line_end.map_or(self.end, |at| self.start + at + 1);
                self.discarding = line_end.is_none() && !self.ended;
                continue;
            }
            if self.ended
                && self
                    .unread()
                    .last()
                    .is_some_and(|&last| last != self.line_end)
            {
                self.buffer.truncate(self.end);
                self.buffer.push(self.line_end);
                self.end += 1;
            }
            let can_grow = !self.ended && self.unread().len() < MAX_ROW_BYTES;
            match memchr::memrchr(self.line_end, self.unread()) {
                Some(last) => {
                    return Ok(Block::Lines {
                        text: &self.unread()[..=last],
                        can_grow,
                    });
                }
                None if self.ended => return Ok(Block::End),
                None if can_grow => {}
                None => {
                    self.discarding = true;
                    return Ok(Block::TooLong(self.unread()));
                }
            }
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        if self.ended || self.unread().len() >= MAX_ROW_BYTES {
            return Ok(());
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let wanted = self.end + BLOCK_BYTES;
        self.buffer.resize(wanted.max(self.buffer.len()), 0);
        while self.end < wanted && !self.ended {
            match self.input.read(&mut self.buffer[self.end..wanted]) {
                Ok(0) => self.ended = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// A line feed, unless `text` has only carriage returns.
pub(crate) fn line_end_of(text: &[u8]) -> u8 {
    match !text.contains(&b'\n') && text.contains(&b'\r') {
        true => b'\r',
        false => b'\n',
    }
}

pub(crate) fn too_long() -> String {
    format!("the line is longer than {MAX_ROW_BYTES} bytes")
}
