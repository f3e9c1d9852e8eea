//! Turns a file that is one JSON array into JSON Lines, as it is read.

use std::io::{self, Read};

/// Each item loses the space between its tokens, and gets a line of its own.
pub struct ArrayItems<R> {
    text: R,
    /// 1 between the array's items.
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// Whether the last byte was part of a number or a word.
    follows_word: bool,
}

impl<R: Read> ArrayItems<R> {
    pub fn new(text: R) -> Self {
        ArrayItems {
            text,
            depth: 0,
            is_in_string: false,
            is_escaped: false,
            follows_word: false,
        }
    }

    fn convert(&mut self, byte: u8) -> Option<u8> {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return Some(byte);
        }
        let follows_word = std::mem::replace(&mut self.follows_word, byte.is_ascii_alphanumeric());
        match (byte, self.depth) {
            (b'[', 0) => {
                self.depth = 1;
                return None;
            }
            (_, 0) => {}
            (b']', 1) => {
                self.depth = 0;
                return Some(b'\n');
            }
            (b',', 1) => return Some(b'\n'),
            (b'[' | b'{', _) => self.depth += 1,
            (b']' | b'}', 2..) => self.depth -= 1,
            (b'"', _) => self.is_in_string = true,
            // `1 2` must not become a number.
            _ if byte.is_ascii_whitespace() => return follows_word.then_some(b' '),
            _ => {}
        }
        Some(byte)
    }
}

impl<R: Read> Read for ArrayItems<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, mut kept) = (self.text.read(buffer)?, 0);
            if read == 0 && self.depth > 0 && !buffer.is_empty() {
                return Err(io::Error::other("its JSON array is not closed"));
            }
            for at in 0..read {
                if let Some(byte) = self.convert(buffer[at]) {
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_become_lines_and_an_open_array_is_an_error() {
        let lines = |text: &str| io::read_to_string(ArrayItems::new(text.as_bytes()));
        let text = "[\n {\"a\": [1, {}], \"b\": \"], \\\"\\\\\"},\n {\"a\": 1  2}\n]";
        let expected = "{\"a\":[1,{}],\"b\":\"], \\\"\\\\\"}\n{\"a\":1 2}\n";
        assert_eq!(lines(text).unwrap(), expected);
        assert!(lines("[{}, {}").is_err());
    }
}
