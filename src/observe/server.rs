//! Accepts HTTP connections, within limits, on the node's own runtime.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use fogline_connectors::Gauges;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::metrics::Report;
use super::{Request, Standby, Token, api};
use fogline_connectors::Guard;

/// Where the cloud serves, and where commands look for it, unless told otherwise.
pub const CLOUD_ADDRESS: SocketAddr = loopback(7480);
const ANY_PORT: SocketAddr = loopback(0);

/// Idle connections must not take the descriptors that links and checkpoints need.
const MAX_CONNECTIONS: usize = 64;
/// Each connection carries one request.
const CONNECTION_TIME: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64_000;

const fn loopback(port: u16) -> SocketAddr {
    SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))
}

#[derive(Clone, Default)]
pub struct Options {
    /// Without one, a loopback port is found.
    pub address: Option<SocketAddr>,
    pub token: Option<Token>,
    /// Served at `/metrics/results`. A node that runs queries gives its sinks a clone, as `Access::gauges`.
    pub gauges: Gauges,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot serve HTTP on {address}")]
pub struct ServeError {
    address: SocketAddr,
    source: io::Error,
}

/// Serves the cloud until the runtime ends, and returns where.
pub async fn serve_cloud(
    options: Options,
    requests: mpsc::Sender<Request>,
    standby: Standby,
) -> Result<SocketAddr, ServeError> {
    let mut port = Port::bind(options.address.unwrap_or(CLOUD_ADDRESS)).await;
    if port.is_err() && options.address.is_none() {
        tracing::warn!("{CLOUD_ADDRESS} is taken, so commands will need --api to reach this cloud");
        port = Port::bind(ANY_PORT).await;
    }
    let routes = api::cloud(requests).merge(api::results(options.gauges));
    Ok(port?.serve(standby.ahead_of(routes), options.token))
}

/// Serves a fog or an edge, which answers each request with its status.
pub async fn serve_node<S: Report>(
    options: Options,
    requests: mpsc::Sender<oneshot::Sender<S>>,
) -> Result<SocketAddr, ServeError> {
    let port = Port::bind(options.address.unwrap_or(ANY_PORT)).await?;
    let routes = api::node(requests).merge(api::results(options.gauges));
    Ok(port.serve(routes, options.token))
}

struct Port {
    listener: TcpListener,
    address: SocketAddr,
}

impl Port {
    async fn bind(address: SocketAddr) -> Result<Self, ServeError> {
        let failed = |source| ServeError { address, source };
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        Ok(Self { listener, address })
    }

    fn serve(self, routes: Router, token: Option<Token>) -> SocketAddr {
        let is_loopback = self.address.ip().is_loopback();
        let routes = api::protect(routes, Guard { token, is_loopback });
        tracing::info!("serving http://{}", self.address);
        tokio::spawn(accept(self.listener, routes));
        self.address
    }
}

async fn accept(listener: TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely, and trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let service = TowerToHyperService::new(routes.clone());
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            // A client that is slow, rude or gone is its own problem.
            let _ = tokio::time::timeout(CONNECTION_TIME, connection).await;
            drop(place);
        });
    }
}
