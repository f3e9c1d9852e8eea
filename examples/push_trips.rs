//! Pushes three trips to an edge with the `zeromq` crate, which has no CURVE and so suits loopback.
//!
//! ```text
//! fogline edge ... --input trips=tcp://127.0.0.1:7500
//! cargo run --example push_trips tcp://127.0.0.1:7500
//! ```

use anyhow::Context;
use serde_json::json;
use zeromq::{PushSocket, Socket, SocketSend};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let endpoint = std::env::args().nth(1);
    push_trips(&endpoint.context("usage: push_trips ENDPOINT")?).await
}

pub async fn push_trips(endpoint: &str) -> anyhow::Result<()> {
    let trips = [
        ("2025-03-01 08:01:00", 74, 12.5, 16.0),
        ("2025-03-01 08:07:30", 74, 7.0, 9.5),
        ("2025-03-01 08:20:00", 41, 31.0, 208.25),
    ];
    let mut socket = PushSocket::new();
    socket.connect(endpoint).await?;
    for (time, zone, fare, total) in trips {
        let trip = json!({"dropoff_time": time, "pickup_zone": zone, "fare": fare, "total": total});
        socket.send(trip.to_string().into()).await?;
    }
    // The crate writes from a background task, and closing does not wait for it.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    socket.close().await;
    Ok(())
}
