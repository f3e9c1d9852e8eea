//! A port, which the inputs with different paths on it share.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::Duration;

use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::{sleep, timeout};

use super::answer::Refusal;
use super::lock;
use super::request::{Handler, Post};
use super::url::ListenUrl;
use crate::background::Dismissal;
use crate::{Background, Guard, InputError};

/// Others wait, so that senders cannot take the descriptors that the spool and the link need.
pub const MAX_CONNECTIONS: usize = 128;
const MAX_HEADER_BYTES: usize = 64_000;
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(10);
/// No usual interval of a sender, whose request would else cross our closing of its connection.
const IDLE_TIME: Duration = Duration::from_secs(75);
/// From a request's head. It includes the time for its body.
const ANSWER_TIME: Duration = Duration::from_secs(60);
/// How long the last answers have to leave.
const CLOSING_TIME: Duration = Duration::from_millis(250);

/// Inputs are opened one by one, and know nothing of each other.
static LISTENERS: Mutex<BTreeMap<SocketAddr, Weak<Listener>>> = Mutex::new(BTreeMap::new());

struct Listener {
    address: SocketAddr,
    handler: Arc<Handler>,
    _thread: Background,
}

/// One input's place on a port. The port closes with the last.
pub struct Route {
    /// With any port that the system has chosen.
    pub url: ListenUrl,
    _listener: Arc<Listener>,
}

impl Route {
    pub fn open(
        mut url: ListenUrl,
        guard: Guard,
        posts: mpsc::Sender<Post>,
    ) -> Result<Self, InputError> {
        let mut listeners = lock(&LISTENERS);
        let listener = match listeners.get(&url.address).and_then(Weak::upgrade) {
            Some(listener) => listener,
            None => Listener::bind(url.address, guard)
                .map_err(|cause| InputError::Failed(format!("cannot listen on {url}: {cause}")))?,
        };
        url.address = listener.address;
        listeners.insert(url.address, Arc::downgrade(&listener));
        if lock(&listener.handler.routes).contains_key(&url.path) {
            return Err(InputError::Usage(format!(
                "two inputs cannot both listen on {url}; give each a path, such as {url}/readings"
            )));
        }
        lock(&listener.handler.routes).insert(url.path.clone(), posts);
        Ok(Route {
            url,
            _listener: listener,
        })
    }
}

impl Listener {
    fn bind(address: SocketAddr, guard: Guard) -> io::Result<Arc<Self>> {
        let socket = std::net::TcpListener::bind(address)?;
        socket.set_nonblocking(true)?;
        let (address, handler) = (socket.local_addr()?, Arc::new(Handler::new(guard)));
        let shared = handler.clone();
        let _thread = Background::spawn("http", move |dismissal| async move {
            match TcpListener::from_std(socket) {
                Ok(socket) => accept(socket, shared, dismissal).await,
                Err(cause) => tracing::error!("cannot listen on {address}: {cause}"),
            }
        })?;
        Ok(Arc::new(Listener {
            address,
            handler,
            _thread,
        }))
    }
}

async fn accept(socket: TcpListener, handler: Arc<Handler>, dismissal: Dismissal) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let (closing, is_closing) = watch::channel(());
    let accepting = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((stream, peer)) = socket.accept().await else {
                // Out of descriptors, most likely, and trying again at once would spin.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let serving = serve(
                stream,
                peer.ip(),
                handler.clone(),
                places.clone(),
                is_closing.clone(),
            );
            tokio::spawn(async move {
                serving.await;
                drop(place);
            });
        }
    };
    tokio::select! {
        () = accepting => {}
        _ = dismissal => {}
    }
    drop(closing);
    drop(timeout(CLOSING_TIME, places.acquire_many(MAX_CONNECTIONS as u32)).await);
}

/// A client that is slow, rude or gone is its own problem, so no error is reported.
async fn serve(
    stream: TcpStream,
    peer: IpAddr,
    handler: Arc<Handler>,
    places: Arc<Semaphore>,
    mut is_closing: watch::Receiver<()>,
) {
    let (has_asked, places) = (&AtomicBool::new(false), &places);
    let service = service_fn(|request| {
        has_asked.store(true, Ordering::Relaxed);
        let (slot, answer) = oneshot::channel();
        // On a task of its own, it outlives a sender that hangs up without waiting for its answer.
        tokio::spawn(handler.clone().handle(request, peer, slot));
        async move {
            let answer = timeout(ANSWER_TIME, answer).await.ok().and_then(Result::ok);
            let mut answer = answer.unwrap_or_else(|| Refusal::busy().into());
            // Idle connections must leave room for new ones.
            if places.available_permits() < MAX_CONNECTIONS / 2 {
                (answer.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(answer)
        }
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );
    let silence = async {
        sleep(FIRST_REQUEST_TIME).await;
        if has_asked.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    };
    tokio::select! {
        _ = &mut connection => {}
        () = silence => {}
        _ = is_closing.changed() => {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }
}
