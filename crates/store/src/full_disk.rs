//! Writes that wait for room on a full disk.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::StoreError;
use fogline_base::lock::lock;

/// The errors of the writes that are [`waiting_for_room`], each on its own thread.
static WAITING: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn waiting() -> MutexGuard<'static, Vec<String>> {
    lock(&WAITING)
}

/// The error of a write of this process that waits for room, if one does.
pub fn full_disk() -> Option<String> {
    waiting().first().cloned()
}

/// Repeats `write` for as long as the disk is full.
pub fn waiting_for_room(
    mut write: impl FnMut() -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    const RETRY_AFTER: Duration = Duration::from_secs(1);
    let mut outcome = write();
    if let Err(error) = &outcome
        && error.is_full()
    {
        tracing::warn!("waiting for room: {error}");
        let error = error.to_string();
        waiting().push(error.clone());
        while outcome.as_ref().is_err_and(StoreError::is_full) {
            std::thread::sleep(RETRY_AFTER);
            outcome = write();
        }
        waiting().extract_if(.., |other| *other == error).next();
        tracing::info!("no longer waiting for room");
    }
    outcome
}
