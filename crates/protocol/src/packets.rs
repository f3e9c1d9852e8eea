//! What frames cost on a TCP connection, which is what a carrier bills.

/// IPv4's and TCP's, with the timestamp option.
const HEADER_BYTES: u64 = 52;
/// What fits a packet on a mobile link, whose tunnels take some of the usual 1,448 bytes.
const SEGMENT_BYTES: u64 = 1_350;

/// The bytes that ZeroMQ puts around a frame of a given length.
pub type Framing = fn(usize) -> u64;

/// One frame on its way.
#[derive(Clone, Copy)]
pub struct Packets {
    /// What the socket is given.
    pub payload: u64,
}

impl Packets {
    pub fn of(frame_bytes: usize, framing: Framing) -> Self {
        Packets {
            payload: frame_bytes as u64 + framing(frame_bytes),
        }
    }

    fn count(self) -> u64 {
        self.payload.div_ceil(SEGMENT_BYTES)
    }

    /// With their headers.
    pub fn bytes(self) -> u64 {
        self.payload + self.count() * HEADER_BYTES
    }

    /// And with the acknowledgements that go the other way, one for every two packets.
    pub fn billed(self) -> u64 {
        self.bytes() + self.count().div_ceil(2) * HEADER_BYTES
    }
}

/// Both ways, for an attempt that finds nobody.
pub const ATTEMPT_BYTES: u64 = 4 * 60;

/// Both ways, to open and close a connection. A handshake with keys takes this much.
pub const CONNECTION_BYTES: u64 = 1_800;
