//! The two names that `parquet` takes from the `brotli` crate.
//!
//! Fogline reads Brotli and never writes it, but `parquet` would link the encoder's megabyte of code.

use std::io::{self, ErrorKind, Write};

pub use brotli_decompressor::Decompressor;

/// Refuses every write.
pub struct CompressorWriter;

impl CompressorWriter {
    pub fn new(_out: impl Write, _buffer_bytes: usize, _quality: u32, _window_bits: u32) -> Self {
        CompressorWriter
    }
}

impl Write for CompressorWriter {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(ErrorKind::Unsupported.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
