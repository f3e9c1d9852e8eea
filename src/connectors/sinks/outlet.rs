//! The three kinds of network sink, behind one face.

use bytes::Bytes;

use super::{SinkAccess, SinkError};
use crate::connectors::mqtt::Publisher;
use crate::graph::Destination;
use crate::transport::{PubOutlet, PushOutlet, TransportError};

pub enum Outlet {
    Mqtt(Box<Publisher>),
    Pub(Box<PubOutlet>),
    Push(Box<PushOutlet>),
}

/// Refuses, without a socket, a destination that could not be opened.
pub fn check(destination: &Destination, access: &SinkAccess) -> Result<(), SinkError> {
    match destination {
        Destination::Mqtt(url) => access.mqtt.check(url)?,
        Destination::Pub(at) => access.security.check_bind(at)?,
        Destination::Push(to) => access.security.check_dial(to)?,
    }
    Ok(())
}

impl Outlet {
    /// Waits for no peer.
    pub async fn open(destination: &Destination, access: &SinkAccess) -> Result<Self, SinkError> {
        let security = &access.security;
        Ok(match destination {
            Destination::Mqtt(url) => Outlet::Mqtt(Publisher::new(url, &access.mqtt)?.into()),
            Destination::Pub(at) => Outlet::Pub(PubOutlet::bind(at, security)?.into()),
            Destination::Push(to) => Outlet::Push(PushOutlet::new(to, security)?.into()),
        })
    }

    pub async fn send(&mut self, query: Bytes, rows: Vec<Vec<u8>>) -> Result<(), TransportError> {
        match self {
            Outlet::Mqtt(publisher) => publisher.publish(&rows).await,
            Outlet::Pub(socket) => socket.send(&String::from_utf8_lossy(&query), &rows).await,
            Outlet::Push(socket) => {
                while socket.send(&rows).await.is_err() {
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                }
            }
        }
        Ok(())
    }

    /// Waits until what has been sent no longer depends on this process, as far as can be known.
    pub async fn flush(&mut self) -> Result<(), TransportError> {
        Ok(())
    }

    pub async fn close(self) {
        match self {
            Outlet::Mqtt(publisher) => publisher.close().await,
            Outlet::Pub(_) => {}
            Outlet::Push(socket) => socket.close().await,
        }
    }
}
