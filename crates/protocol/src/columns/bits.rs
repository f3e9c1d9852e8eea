//! Streams of bits, lowest first, and the codes for single numbers.

use fogline_base::encoding::DecodeError;

/// Eight bytes loaded from a bit's byte hold at least this many bits from that one on.
const WINDOW: u32 = 57;

/// The order of the Golomb code that gives a number's length.
const LENGTH_ORDER: u32 = 2;

pub(crate) fn bit_length(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Interleaves the signs, so that a number near zero is short.
pub fn fold(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub(crate) fn unfold(code: u64) -> i64 {
    (code >> 1) as i64 ^ -((code & 1) as i64)
}

/// The bits that [`Writer::golomb`] takes.
pub(crate) fn golomb_cost(value: u64, order: u32) -> u32 {
    let class = bit_length(value >> order);
    class + 1 + golomb_tail(class, order)
}

/// The bits after the unary class. Above class 0 the class implies the top bit.
fn golomb_tail(class: u32, order: u32) -> u32 {
    order + class.saturating_sub(1)
}

/// `count` is under 64.
fn low_bits(value: u64, count: u32) -> u64 {
    value & ((1 << count) - 1)
}

#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    pending: u64,
    pending_bits: u32,
}

impl Writer {
    /// `value` must fit in `count` bits.
    #[inline]
    pub fn bits(&mut self, value: u64, count: u32) {
        debug_assert!(bit_length(value) <= count);
        self.pending |= value << self.pending_bits;
        self.pending_bits += count;
        if self.pending_bits >= 64 {
            self.bytes.extend_from_slice(&self.pending.to_le_bytes());
            self.pending_bits -= 64;
            self.pending = value.unbounded_shr(count - self.pending_bits);
        }
    }

    pub fn flag(&mut self, value: bool) {
        self.bits(value.into(), 1);
    }

    /// Values under `2^order` take `order + 1` bits, and an outlier at most twice its own length.
    #[inline(always)]
    pub(crate) fn golomb(&mut self, value: u64, order: u32) {
        let class = bit_length(value >> order);
        let tail = golomb_tail(class, order);
        if class + tail < 64 {
            self.bits((low_bits(value, tail) << 1 | 1) << class, class + 1 + tail);
        } else {
            self.bits(0, class);
            self.flag(true);
            self.bits(low_bits(value, tail), tail);
        }
    }

    /// A number of any size: its length, then all but its top bit.
    pub fn number(&mut self, value: u64) {
        let length = bit_length(value);
        self.golomb(length.into(), LENGTH_ORDER);
        let tail = length.saturating_sub(1);
        self.bits(low_bits(value, tail), tail);
    }

    pub fn signed(&mut self, value: i64) {
        self.number(fold(value));
    }

    /// Pads to a whole byte first.
    pub fn bytes(&mut self, bytes: &[u8]) {
        let used = self.pending_bits.div_ceil(8) as usize;
        self.bytes.extend(&self.pending.to_le_bytes()[..used]);
        (self.pending, self.pending_bits) = (0, 0);
        self.bytes.extend_from_slice(bytes);
    }

    /// Keeps what `write` writes only if that is under `limit` bits, and says whether it did.
    pub fn attempt(&mut self, limit: u64, write: impl FnOnce(&mut Self)) -> bool {
        let (start, length) = (self.position(), self.bytes.len());
        let pending = (self.pending, self.pending_bits);
        write(self);
        let kept = self.position() - start < limit;
        if !kept {
            self.bytes.truncate(length);
            (self.pending, self.pending_bits) = pending;
        }
        kept
    }

    fn position(&self) -> u64 {
        self.bytes.len() as u64 * 8 + u64::from(self.pending_bits)
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes(&[]);
        self.bytes
    }
}

/// Reads zeros past the end, which keeps checks out of the loops. [`Reader::check`] tells whether
/// that has happened.
pub struct Reader<'a> {
    bytes: &'a [u8],
    position: u64,
    overlong: bool,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Reader {
            bytes,
            position: 0,
            overlong: false,
        }
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        let start = usize::try_from(self.position / 8).unwrap_or(usize::MAX);
        self.bytes.get(start..).unwrap_or_default()
    }

    #[inline]
    fn window(&self) -> u64 {
        let rest = self.rest();
        let word = match rest.first_chunk() {
            Some(chunk) => u64::from_le_bytes(*chunk),
            None => (rest.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        word >> (self.position % 8)
    }

    #[inline]
    fn short(&mut self, count: u32) -> u64 {
        let value = low_bits(self.window(), count);
        self.position += u64::from(count);
        value
    }

    /// `count` is at most 64.
    #[inline]
    pub fn bits(&mut self, count: u32) -> u64 {
        if count <= WINDOW {
            self.short(count)
        } else {
            self.short(32) | self.short(count - 32) << 32
        }
    }

    pub fn flag(&mut self) -> bool {
        self.bits(1) == 1
    }

    /// `order` is under 64.
    #[inline]
    pub(crate) fn golomb(&mut self, order: u32) -> u64 {
        let window = self.window();
        let class = window.trailing_zeros();
        let tail = golomb_tail(class, order);
        if class + 1 + tail > WINDOW {
            return self.long_golomb(order);
        }
        self.position += u64::from(class + 1 + tail);
        low_bits(window >> (class + 1), tail) | u64::from(class > 0) << tail
    }

    #[cold]
    fn long_golomb(&mut self, order: u32) -> u64 {
        let mut class = 0;
        while !self.overlong && !self.flag() {
            class += 1;
            self.overlong = class + order > 64;
        }
        if self.overlong {
            return 0;
        }
        let tail = golomb_tail(class, order);
        self.bits(tail) | u64::from(class > 0) << tail
    }

    pub fn number(&mut self) -> Result<u64, DecodeError> {
        let length = self.golomb(LENGTH_ORDER);
        self.overlong |= length > 64;
        let value = match length {
            1..=64 => self.bits(length as u32 - 1) | 1 << (length - 1),
            _ => 0,
        };
        self.check().map(|()| value)
    }

    pub fn signed(&mut self) -> Result<i64, DecodeError> {
        self.number().map(unfold)
    }

    /// The size of a table that stands for `values` values, and so has no more entries than that.
    pub fn count(&mut self, values: usize) -> Result<usize, DecodeError> {
        let count = usize::try_from(self.number()?).ok();
        count
            .filter(|&count| count <= values)
            .ok_or_else(|| DecodeError::malformed("a table has more entries than values"))
    }

    /// Skips to a whole byte first.
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], DecodeError> {
        self.position = self.position.next_multiple_of(8);
        let bytes = self.rest().get(..count).ok_or(DecodeError::Truncated)?;
        self.position += count as u64 * 8;
        self.check().map(|()| bytes)
    }

    pub fn check(&self) -> Result<(), DecodeError> {
        if self.position > self.bytes.len() as u64 * 8 {
            Err(DecodeError::Truncated)
        } else if self.overlong {
            Err(DecodeError::malformed("a number has more than 64 bits"))
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> Result<(), DecodeError> {
        self.bytes(0)?;
        match self.rest().len() {
            0 => Ok(()),
            surplus => Err(DecodeError::Trailing(surplus)),
        }
    }
}
