//! Serde values as compact bytes. This is the only module that knows of bincode.

use bincode::de::read::{BorrowReader, Reader};
use bincode::de::{Decoder, DecoderImpl};
use bincode::error::DecodeError as BincodeError;
use bincode::serde::BorrowCompat;
use bincode::{BorrowDecode, config};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why some bytes are not what they were taken for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the data ends too early")]
    Truncated,
    #[error("{0} bytes follow the end of the data")]
    Trailing(usize),
    #[error("the data exceeds the limit of {limit} {unit}")]
    TooLarge { limit: usize, unit: &'static str },
    #[error("malformed data: {0}")]
    Malformed(String),
}

impl DecodeError {
    pub fn malformed(what: impl Into<String>) -> Self {
        DecodeError::Malformed(what.into())
    }
}

/// Little-endian, with variable-length integers.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, config::standard())
        .expect("our types have known lengths and serialise without error")
}

/// Decodes all of `bytes`. A forged length cannot make it allocate far more than it was given.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    const MOST: usize = 0x7fff_ffff;
    // bincode counts integers at their full width, at most 16 bytes for each one read. Its limit is
    // a constant, and each would compile every decoder again, so the excess is used up beforehand.
    let limit = bytes.len().saturating_mul(16).clamp(1 << 20, MOST);
    let config = config::standard().with_limit::<MOST>();
    let mut decoder = DecoderImpl::new(Unread(bytes), config, ());
    let decoded = (decoder.claim_bytes_read(MOST - limit))
        .and_then(|()| BorrowCompat::borrow_decode(&mut decoder));
    match (decoded, decoder.reader().0.len()) {
        (Ok(BorrowCompat(value)), 0) => Ok(value),
        (Ok(_), left) => Err(DecodeError::Trailing(left)),
        (Err(error), _) => Err(explain(error)),
    }
}

fn explain(error: BincodeError) -> DecodeError {
    match error {
        BincodeError::UnexpectedEnd { .. } | BincodeError::LimitExceeded => DecodeError::Truncated,
        other => DecodeError::Malformed(other.to_string()),
    }
}

/// bincode's own reader of slices does not tell how much is left.
struct Unread<'a>(&'a [u8]);

impl Reader for Unread<'_> {
    #[inline]
    fn read(&mut self, bytes: &mut [u8]) -> Result<(), BincodeError> {
        bytes.copy_from_slice(self.take_bytes(bytes.len())?);
        Ok(())
    }

    #[inline]
    fn peek_read(&mut self, length: usize) -> Option<&[u8]> {
        self.0.get(..length)
    }

    #[inline]
    fn consume(&mut self, length: usize) {
        self.0 = self.0.get(length..).unwrap_or_default();
    }
}

impl<'a> BorrowReader<'a> for Unread<'a> {
    #[inline]
    fn take_bytes(&mut self, length: usize) -> Result<&'a [u8], BincodeError> {
        let additional = length.saturating_sub(self.0.len());
        (self.0.split_off(..length)).ok_or(BincodeError::UnexpectedEnd { additional })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_and_small_integers_take_one_byte() {
        let value = (7_u64, -3_i64, "fog".to_owned(), vec![Some(1_u32), None]);
        let bytes = encode(&value);
        assert_eq!(bytes, b"\x07\x05\x03fog\x02\x01\x01\x00");
        assert_eq!(decode(&bytes), Ok(value));
    }

    #[test]
    fn dense_integers_stay_under_the_limit() {
        let value = vec![0_u128; 0xfff0];
        assert_eq!(decode(&encode(&value)), Ok(value));
    }

    #[test]
    fn missing_and_surplus_bytes_are_errors() {
        assert_eq!(decode::<String>(b"\x03fo"), Err(DecodeError::Truncated));
        assert_eq!(decode::<u8>(&[1, 2, 3]), Err(DecodeError::Trailing(2)));
    }

    #[test]
    fn a_forged_length_is_not_allocated() {
        let terabyte = encode(&(1_u64 << 40));
        assert_eq!(decode::<String>(&terabyte), Err(DecodeError::Truncated));
        assert_eq!(decode::<Vec<u64>>(&terabyte), Err(DecodeError::Truncated));
    }

    #[test]
    fn the_limit_grows_with_the_data() {
        let value = vec![0_u128; 0x2_0000];
        assert_eq!(decode(&encode(&value)), Ok(value));
    }
}
