//! The number of the last state whose rows are all in their files.

use crate::envelope::Format;
use crate::{Disk, StoreError};

pub(crate) const COMMITTED: &str = "committed";

const FORMAT: Format = Format {
    name: "record of committed results",
    magic: b"FOGLCMTD",
    version: 1,
};

/// `None` if it is missing or torn. The commit is then repeated, which is harmless to files that
/// nobody has touched.
pub fn read(disk: &mut impl Disk) -> Result<Option<u64>, StoreError> {
    match FORMAT.read(disk, COMMITTED) {
        Ok(file) => Ok(file.body.try_into().ok().map(u64::from_le_bytes)),
        Err(StoreError::Damaged { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

/// In place, which takes one sync and no new space.
pub fn write(disk: &mut impl Disk, number: u64) -> Result<(), StoreError> {
    disk.write(COMMITTED, 0, &FORMAT.seal(&number.to_le_bytes()))?;
    disk.sync(COMMITTED)
}
