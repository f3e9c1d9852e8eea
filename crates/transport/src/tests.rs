//! Real sockets on loopback, with peers that behave and peers that do not.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use omq_tokio::{MonitorEvent, Options, Socket, SocketType};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

pub const ANY_PORT: &str = "tcp://127.0.0.1:0";
/// Turns a hang into a failure. Nothing is expected to come near it.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work).await.expect("hung")
}

/// Keys directories for a `server` that accepts `good`, and a `stranger` that it does not.
pub struct Site(tempfile::TempDir);

impl Site {
    pub fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        for name in ["server", "good", "stranger"] {
            let key = keys::generate();
            fs::write(site.path(&format!("{name}/{name}.key")), key.secret).unwrap();
            fs::write(site.path(&format!("{name}.pub")), key.public + "\r\n").unwrap();
        }
        site.file("good", "server/accept");
        site.file("server", "good/upstream");
        site.file("server", "stranger/upstream");
        site
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        let path = self.0.path().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn file(&self, name: &str, dir: &str) {
        let to = self.path(&format!("{dir}/{name}.pub"));
        fs::copy(self.path(&format!("{name}.pub")), to).unwrap();
    }

    pub fn security(&self, name: &str) -> Security {
        Security::load(Some(&self.path(name)), name, false).unwrap()
    }

    async fn link(&self) -> (Listener, Dialer) {
        link(&self.security("server"), &self.security("good")).await
    }
}

async fn link(server: &Security, client: &Security) -> (Listener, Dialer) {
    let listener = Listener::bind(ANY_PORT, server, 1).await.unwrap();
    let dialer = Dialer::connect(&listener.endpoint(), client).await.unwrap();
    (listener, dialer)
}

async fn plain_link() -> (Listener, Dialer) {
    link(&Security::default(), &Security::default()).await
}

/// Passes a message each way, and fails if the listener reports anything else first.
async fn exchange(listener: &mut Listener, dialer: &mut Dialer) -> (u64, Option<String>) {
    dialer.send("ping".into());
    let event = soon(listener.recv()).await;
    let Event::Message { peer, name, bytes } = event else {
        panic!("expected a message, not {event:?}");
    };
    assert_eq!(bytes, "ping");
    listener.send(peer, "pong".into());
    assert_eq!(soon(dialer.recv()).await, DialEvent::Message("pong".into()));
    (peer, name.map(|name| name.to_string()))
}

async fn raw(listener: &Listener, bytes: &[u8]) -> TcpStream {
    let address = listener.endpoint().replace("tcp://", "");
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

async fn hung_up_on(mut stream: TcpStream) {
    // A reset is as good as an orderly end.
    let _ = soon(stream.read_to_end(&mut Vec::new())).await;
}

fn greeting(mechanism: &str) -> Vec<u8> {
    let mut bytes = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x01".to_vec();
    bytes.extend(mechanism.bytes());
    bytes.resize(64, 0);
    bytes
}

/// All that a socket of this kind sends to be let in without keys.
pub(crate) fn handshake_of(kind: &str) -> Vec<u8> {
    let length = kind.len() as u8;
    let ready = [
        &[4, 22 + length][..],
        b"\x05READY\x0bSocket-Type\0\0\0",
        &[length],
    ];
    [greeting("NULL"), ready.concat(), kind.into()].concat()
}

fn plain_handshake() -> Vec<u8> {
    handshake_of("DEALER")
}

pub(crate) const PING: &[u8] = b"\x04\x07\x04PING\0\0";

/// Accepts one connection as a socket of this kind, and reads the whole of the peer's handshake.
pub(crate) async fn accept_as(listener: &TcpListener, kind: &str) -> TcpStream {
    let (stream, _) = soon(listener.accept()).await.unwrap();
    shake_hands_as(stream, kind).await
}

pub(crate) async fn shake_hands_as(mut stream: TcpStream, kind: &str) -> TcpStream {
    stream.write_all(&handshake_of(kind)).await.unwrap();
    soon(stream.read_exact(&mut [0; 64])).await.unwrap();
    read_frame(&mut stream).await.unwrap();
    stream
}

/// The body of a frame, or of a command. `None` at an orderly end.
pub(crate) async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let read = async {
        let length = match stream.read_u8().await? & 2 {
            0 => stream.read_u8().await?.into(),
            _ => stream.read_u64().await?,
        };
        let mut body = vec![0; length as usize];
        stream.read_exact(&mut body).await.map(|_| body)
    };
    match soon(read).await {
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => None,
        body => Some(body.unwrap()),
    }
}

pub(crate) async fn raw_listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("tcp://{}", listener.local_addr().unwrap());
    (listener, endpoint)
}

#[tokio::test]
async fn a_wrong_key_and_a_missing_key_are_turned_away() {
    let site = Site::new();
    let (mut listener, mut good) = site.link().await;
    let stranger = site.security("stranger");
    let wrong_key = stranger.client(Options::default(), stranger.server_keys()[0]);
    for options in [wrong_key, Options::default()] {
        let socket = Socket::new(SocketType::Dealer, options);
        let mut monitor = socket.monitor();
        socket.connect(listener.endpoint().as_str()).await.unwrap();
        socket.send(Bytes::from("let me in").into()).await.unwrap();
        loop {
            match soon(monitor.recv()).await.unwrap() {
                MonitorEvent::HandshakeSucceeded { .. } => panic!("a stranger got in"),
                MonitorEvent::HandshakeFailed { .. } | MonitorEvent::ConnectDelayed { .. } => break,
                _ => {}
            }
        }
        let (_, name) = exchange(&mut listener, &mut good).await;
        assert_eq!(name.as_deref(), Some("good"));
    }
}

#[tokio::test]
async fn an_http_request_and_a_terabyte_header_are_turned_away() {
    let terabyte = |flags: u8| [&[flags][..], &(1_u64 << 40).to_be_bytes()].concat();
    let http = b"GET / HTTP/1.1\r\nHost: localhost\r\nUser-Agent: test\r\nAccept: */*\r\n\r\n";
    let site = Site::new();
    let links = [("CURVE", site.link().await), ("NULL", plain_link().await)];
    for (mechanism, (mut listener, mut good)) in links {
        for bytes in [
            http.to_vec(),
            [greeting(mechanism), terabyte(0x06)].concat(),
            [greeting(mechanism), terabyte(0x02)].concat(),
            [plain_handshake(), terabyte(0x02)].concat(),
        ] {
            hung_up_on(raw(&listener, &bytes).await).await;
            exchange(&mut listener, &mut good).await;
        }
    }
}

#[tokio::test]
async fn a_key_can_be_removed_and_restored_while_its_holder_is_connected() {
    let site = Site::new();
    let (mut listener, mut dialer) = site.link().await;
    for (name, dir) in [("good", "server/accept"), ("server", "good/upstream")] {
        let (peer, _) = exchange(&mut listener, &mut dialer).await;
        fs::remove_file(site.path(&format!("{dir}/{name}.pub"))).unwrap();
        assert_eq!(soon(listener.recv()).await, Event::Gone { peer });
        assert_eq!(soon(dialer.recv()).await, DialEvent::Gone);
        site.file(name, dir);
    }
    exchange(&mut listener, &mut dialer).await;
}

#[tokio::test]
async fn a_dialer_finds_the_right_one_of_several_upstream_keys() {
    let site = Site::new();
    for other in 0..6 {
        let path = site.path(&format!("good/upstream/other-{other}.pub"));
        fs::write(path, keys::generate().public).unwrap();
    }
    fs::write(site.path("good/upstream/torn.pub"), "not a key").unwrap();
    let good = site.security("good");
    let (mut listener, mut dialer) = link(&site.security("server"), &good).await;
    exchange(&mut listener, &mut dialer).await;
    let first_next_time = good.keys_to_try(&listener.endpoint()).next();
    assert_eq!(
        first_next_time,
        site.security("stranger").server_keys().pop()
    );
}

#[test]
fn a_key_filed_under_two_names_has_neither() {
    let site = Site::new();
    let ring = keys::KeyRing::open(site.path("server/accept"));
    assert_eq!(ring.keys_where(|_, _| true).len(), 1);
    fs::copy(site.path("good.pub"), site.path("server/accept/twin.pub")).unwrap();
    ring.refresh();
    assert!(ring.keys_where(|_, _| true).is_empty());
}

#[tokio::test]
async fn a_stalled_peer_does_not_block_the_others() {
    let (mut listener, mut good) = plain_link().await;
    let mut stalled = raw(&listener, &[&plain_handshake()[..], b"\0\x02hi"].concat()).await;
    let Event::Message { peer, .. } = soon(listener.recv()).await else {
        panic!("the peer that is to stall did not get in");
    };
    let (frame, rounds, frames) = (Bytes::from(vec![0; 4_000]), 40, 1_000);
    for _ in 0..rounds {
        (0..frames).for_each(|_| listener.send(peer, frame.clone()));
        exchange(&mut listener, &mut good).await;
    }
    drop(listener);
    let kept = soon(tokio::io::copy(&mut stalled, &mut tokio::io::sink())).await;
    assert!(kept.unwrap_or(0) < rounds * frames * 4_000, "never stalled");
}

#[tokio::test]
async fn a_dialer_reconnects_to_a_restarted_listener() {
    let site = Site::new();
    let (mut listener, mut dialer) = site.link().await;
    let endpoint = listener.endpoint();
    for _ in 0..3 {
        let (peer, _) = exchange(&mut listener, &mut dialer).await;
        let last_frame = Bytes::from("goodbye");
        listener.send(peer, last_frame.clone());
        listener.close().await;
        assert_eq!(soon(dialer.recv()).await, DialEvent::Message(last_frame));
        assert_eq!(soon(dialer.recv()).await, DialEvent::Gone);
        let security = site.security("server");
        listener = Listener::bind(&endpoint, &security, 1).await.unwrap();
    }
}

#[tokio::test]
async fn a_peer_is_gone_only_after_all_its_messages() {
    let (mut listener, mut dialer) = plain_link().await;
    let (peer, _) = exchange(&mut listener, &mut dialer).await;
    let messages = || (0..5_000).map(|n: u32| Bytes::from(n.to_string()));
    messages().for_each(|bytes| dialer.send(bytes));
    let receive = async {
        for bytes in messages() {
            let name = None;
            assert_eq!(listener.recv().await, Event::Message { peer, name, bytes });
        }
        assert_eq!(listener.recv().await, Event::Gone { peer });
    };
    tokio::join!(dialer.close(), soon(receive));
}

#[tokio::test]
async fn the_largest_message_passes_and_a_larger_one_ends_the_connection() {
    let (mut listener, mut dialer) = plain_link().await;
    let (peer, _) = exchange(&mut listener, &mut dialer).await;
    let (name, bytes) = (None, Bytes::from(vec![7; MAX_FRAME_BYTES]));
    dialer.send(bytes.clone());
    let largest = Event::Message { peer, name, bytes };
    assert_eq!(soon(listener.recv()).await, largest);
    dialer.send(vec![7; MAX_FRAME_BYTES + 1_000].into());
    assert_eq!(soon(listener.recv()).await, Event::Gone { peer });
}

/// Both ends of every connection are in this process.
pub(crate) fn allow_many_descriptors() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.current.map(|current| current.max(4_096));
    setrlimit(Resource::Nofile, descriptors).unwrap();
}

#[tokio::test]
async fn one_peer_too_many_is_turned_away() {
    allow_many_descriptors();
    let (mut listener, mut first) = plain_link().await;
    exchange(&mut listener, &mut first).await;
    let mut crowd = Vec::new();
    for _ in 0..limits::SPARE_PEERS {
        crowd.push(raw(&listener, &[&plain_handshake()[..], b"\0\x02hi"].concat()).await);
        assert!(matches!(soon(listener.recv()).await, Event::Message { .. }));
    }
    hung_up_on(raw(&listener, &plain_handshake()).await).await;
    exchange(&mut listener, &mut first).await;
}

#[tokio::test]
async fn a_probe_says_why_it_failed_and_does_not_try_again() {
    let site = Site::new();
    for other in 0..50 {
        let path = site.path(&format!("good/upstream/other-{other}.pub"));
        fs::write(path, keys::generate().public).unwrap();
    }
    let [old, new] = ["server", CLOUD].map(|name| site.path(&format!("good/upstream/{name}.pub")));
    fs::rename(old, new).unwrap();
    let good = site.security("good").only_for(Purpose::Uplink);
    let server = site.security("server");
    let mut listener = Listener::bind(ANY_PORT, &server, 1).await.unwrap();
    let endpoint = listener.endpoint();
    let probe = async |security| Dialer::probe(&endpoint, security).await.unwrap();
    exchange(&mut listener, &mut probe(&good).await).await;

    let stranger = site.security("stranger");
    let mut refused = probe(&stranger).await;
    let event = soon(refused.recv()).await;
    assert!(
        matches!(
            event,
            DialEvent::Failed(DialFailure::Handshake { keys_tried: 1, .. })
        ),
        "{event:?}"
    );
    assert!(soon(refused.has_ended()).await);

    listener.close().await;
    let event = soon(probe(&good).await.recv()).await;
    assert!(
        matches!(event, DialEvent::Failed(DialFailure::Unreachable(_))),
        "{event:?}"
    );
}

#[tokio::test]
async fn the_kernel_sends_no_probes_between_a_links_heartbeats() {
    let (mut listener, mut dialer) = plain_link().await;
    exchange(&mut listener, &mut dialer).await;
    let port: u16 = listener
        .endpoint()
        .rsplit(':')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let port = format!(":{port:04X} ");
    // Timer 2 is the keep-alive's, in hundredths of a second, unless an acknowledgement is due.
    let is_far_off = |line: &&str| {
        let timer = line.split_whitespace().nth(5).unwrap().strip_prefix("02:");
        timer.is_some_and(|left| u64::from_str_radix(left, 16).unwrap() > 3_600 * 100)
    };
    let quiet_ends = || {
        let table = fs::read_to_string("/proc/net/tcp").unwrap();
        let ends = table.lines().filter(|line| line.contains(&port));
        ends.filter(is_far_off).count()
    };
    soon(async {
        while quiet_ends() < 2 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_busy_port_is_named() {
    let (listener, _dialer) = plain_link().await;
    let endpoint = listener.endpoint();
    let refusal = Listener::bind(&endpoint, &Security::default(), 1).await;
    assert_eq!(
        refusal.err().unwrap().to_string(),
        format!("cannot listen on {endpoint}: the address is already in use")
    );
}

#[test]
fn a_push_delivers_everything_before_it_finishes() {
    let site = Site::new();
    let pull = Pull::bind(ANY_PORT, &site.security("server")).unwrap();
    let push = Push::connect(&pull.endpoint(), &site.security("good")).unwrap();
    let messages = || (0..3_000).map(|n: u32| Bytes::from(format!("{n:5000}")));
    let publisher = std::thread::spawn(move || {
        messages().try_for_each(|bytes| push.send(bytes))?;
        push.finish()
    });
    for bytes in messages() {
        assert_eq!(pull.recv_timeout(PATIENCE), Some(bytes));
    }
    publisher.join().unwrap().unwrap();
    assert_eq!(pull.recv_timeout(Duration::from_millis(1)), None);
}
