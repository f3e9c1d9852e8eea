//! Serde values as compact bytes. This is the only module that knows of bincode.

use bincode::config::{self, Config};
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
    // bincode's limit is a constant and counts integers at their full width, at most 16 bytes for
    // each one read. So take the smallest limit that honest data of this length cannot reach.
    match bytes.len() {
        0..0x1_0000 => decode_with(bytes, config::standard().with_limit::<0x10_0000>()),
        0x1_0000..0x10_0000 => decode_with(bytes, config::standard().with_limit::<0x100_0000>()),
        0x10_0000..0x100_0000 => decode_with(bytes, config::standard().with_limit::<0x1000_0000>()),
        _ => decode_with(bytes, config::standard().with_limit::<0x7fff_ffff>()),
    }
}

/// Decodes a small value at the start of `bytes`, whatever follows it.
pub fn decode_start<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let config = config::standard().with_limit::<0x1_0000>();
    let decoded = bincode::serde::decode_from_slice(bytes, config);
    let (value, _) = decoded.map_err(|error| DecodeError::Malformed(error.to_string()))?;
    Ok(value)
}

fn decode_with<T: DeserializeOwned>(bytes: &[u8], config: impl Config) -> Result<T, DecodeError> {
    use bincode::error::DecodeError::{LimitExceeded, UnexpectedEnd};

    match bincode::serde::decode_from_slice(bytes, config) {
        Ok((value, read)) if read == bytes.len() => Ok(value),
        Ok((_, read)) => Err(DecodeError::Trailing(bytes.len() - read)),
        Err(UnexpectedEnd { .. } | LimitExceeded) => Err(DecodeError::Truncated),
        Err(other) => Err(DecodeError::Malformed(other.to_string())),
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
}
