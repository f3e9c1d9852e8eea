//! Reads a request's body, within limits of size, time and memory.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::answer::Refusal;
use fogline_transport::MAX_INPUT_BYTES;

/// What all bodies on one port may take until they are read as rows.
pub const MEMORY_BYTES: usize = 4 * MAX_INPUT_BYTES;
/// Charged to each, so that empty ones are bounded too.
const OVERHEAD_BYTES: usize = 1000;
const BODY_TIME: Duration = Duration::from_secs(30);

/// With its share of `memory`. `encoding` is the request's `Content-Encoding`, in lower case.
pub async fn read(
    body: Incoming,
    encoding: &str,
    memory: &Arc<Semaphore>,
) -> Result<(Bytes, OwnedSemaphorePermit), Refusal> {
    let is_gzip = match encoding {
        "" | "identity" => false,
        "gzip" | "x-gzip" => true,
        _ => {
            let message = "a body may be compressed with gzip, or not at all";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
    };
    let slow = |_| {
        Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body took over {BODY_TIME:?}"),
        )
    };
    let (sent, share) =
        (tokio::time::timeout(BODY_TIME, receive(body, memory)).await).map_err(slow)??;
    if !is_gzip {
        return Ok((sent.into(), share));
    }
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(&sent[..]).take(MAX_INPUT_BYTES as u64 + 1);
    decoder.read_to_end(&mut plain).map_err(unreadable)?;
    check_size(plain.len() as u64)?;
    plain.shrink_to_fit();
    let share = reserve(memory, plain.len() + OVERHEAD_BYTES)?;
    Ok((plain.into(), share))
}

/// Memory is taken as bytes come, so that a promise of many costs others nothing.
async fn receive(
    mut body: Incoming,
    memory: &Arc<Semaphore>,
) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refusal> {
    check_size(body.size_hint().lower())?;
    let (mut bytes, mut share) = (Vec::new(), reserve(memory, OVERHEAD_BYTES)?);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(io::Error::other).map_err(unreadable)?;
        let data = frame.into_data().unwrap_or_default();
        check_size((bytes.len() + data.len()) as u64)?;
        share.merge(reserve(memory, data.len())?);
        bytes.extend_from_slice(&data);
    }
    bytes.shrink_to_fit();
    Ok((bytes, share))
}

/// It never waits: requests that each held a part and waited for more would block one another.
fn reserve(memory: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Refusal> {
    (memory.clone().try_acquire_many_owned(bytes as u32)).map_err(|_| Refusal::busy())
}

fn check_size(bytes: u64) -> Result<(), Refusal> {
    if bytes > MAX_INPUT_BYTES as u64 {
        let message =
            format!("the body has more than {MAX_INPUT_BYTES} bytes; send fewer rows at a time");
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(())
}

fn unreadable(cause: io::Error) -> Refusal {
    Refusal::new(
        StatusCode::BAD_REQUEST,
        format!("cannot read the body: {cause}"),
    )
}
