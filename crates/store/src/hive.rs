//! The names of Hive-style folders, `column=value`, as DuckDB spells them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha2::{Digest, Sha256};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// What Linux's file systems take.
const MAX_NAME_BYTES: usize = 255;

/// It is escaped everywhere else, so no other value has the name of one that was cut short.
const CUT: char = '@';

/// In the folder of a value that was cut short, the whole of it. Readers skip such a name.
pub const VALUE_FILE: &str = "_value";

/// No two values get the same name. `column` has at most 64 bytes.
pub fn folder_name(column: &str, value: Option<&[u8]>) -> String {
    let mut name = format!("{}=", percent_encode(column.as_bytes(), ESCAPED));
    let Some(value) = value else {
        return name + NULL;
    };
    if value == NULL.as_bytes() {
        return name + "%5F" + &NULL[1..];
    }
    let start = name.len();
    name.extend(percent_encode(value, ESCAPED));
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    let hash = Sha256::digest(value);
    let hash = String::from_iter(hash[..16].iter().map(|byte| format!("{byte:02x}")));
    name.truncate(start);
    // By whole characters, since a reader refuses a name that does not decode to text.
    for character in String::from_utf8_lossy(value).chars() {
        let mut bytes = [0; 4];
        let escaped = percent_encode(character.encode_utf8(&mut bytes).as_bytes(), ESCAPED);
        let escaped = escaped.to_string();
        if name.len() + escaped.len() + hash.len() >= MAX_NAME_BYTES {
            break;
        }
        name += &escaped;
    }
    format!("{name}{CUT}{hash}")
}

/// The column that a folder's `name` is for, if it is a partition's.
pub fn column(name: &str) -> Option<String> {
    let (column, _) = name.split_once('=').filter(|(own, _)| !own.is_empty())?;
    Some(percent_decode_str(column).decode_utf8_lossy().into_owned())
}

/// The value in a folder's `name`, unless that was cut short. `None` for NULL.
pub fn value(name: &str) -> Option<String> {
    let (_, value) = name.split_once('=').filter(|(_, value)| *value != NULL)?;
    Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
}

/// Whether any of the folders in `path` has less than its whole value.
pub fn is_cut(path: &str) -> bool {
    path.contains(CUT)
}
