//! The secrets that most connectors read, and a connection that uses them.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::InputError;
use crate::secrets::Secret;
use crate::tls::{TlsFiles, client_config};
use fogline_base::text::as_utf8;

pub const USER: &str = "user";
pub const PASSWORD: &str = "password";
pub const PASSWORD_FILE: &str = "password-file";
pub const CA_FILE: &str = "ca-file";
pub const CERTIFICATE_FILE: &str = "certificate-file";
pub const KEY_FILE: &str = "key-file";

/// Well within what a NAT keeps an idle connection for.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Refuses a section that has more than one of `keys`.
pub fn at_most_one(secret: &Secret, keys: &[&str]) -> Result<(), String> {
    let mut given = keys.iter().filter(|key| secret.contains_key(**key));
    match (given.next(), given.next()) {
        (Some(one), Some(other)) => Err(format!("give `{one}` or `{other}`, not both")),
        _ => Ok(()),
    }
}

/// One of its keys that only TLS has a use for.
pub fn tls_key(secret: &Secret) -> Option<&'static str> {
    let mut keys = [CA_FILE, CERTIFICATE_FILE, KEY_FILE].into_iter();
    keys.find(|key| secret.contains_key(key))
}

/// The value of `key`, or else the first line of the file that `file_key` names.
pub fn value(secret: &Secret, key: &str, file_key: &str) -> Result<Option<String>, InputError> {
    match (secret.get(key), secret.get(file_key)) {
        (None, Some(path)) => read_password(Path::new(path)).map(Some),
        (value, _) => Ok(value.cloned()),
    }
}

pub fn read_password(path: &Path) -> Result<String, InputError> {
    let text = File::open(path).and_then(|file| io::read_to_string(as_utf8(file)));
    let text = text.map_err(|cause| InputError::opening(path, cause))?;
    let empty = || {
        InputError::Usage(format!(
            "{} must have the password on its first line",
            path.display()
        ))
    };
    text.lines().next().map(String::from).ok_or_else(empty)
}

/// How to secure a connection to one host.
pub struct Tls(TlsConnector, ServerName<'static>);

impl Tls {
    pub fn new(host: &str, secret: &Secret) -> Result<Self, InputError> {
        let name = ServerName::try_from(host.to_owned());
        let name = name.map_err(|_| InputError::Usage(format!("`{host}` is not a host's name")))?;
        let path = |key| secret.get(key).map(PathBuf::from);
        let files = TlsFiles {
            ca_file: path(CA_FILE),
            certificate_file: path(CERTIFICATE_FILE),
            key_file: path(KEY_FILE),
        };
        Ok(Tls(
            client_config(&files).map_err(InputError::Usage)?.into(),
            name,
        ))
    }

    pub async fn secure(&self, stream: TcpStream) -> io::Result<impl Stream + use<>> {
        self.0.connect(self.1.clone(), stream).await
    }
}

/// For requests and their answers, with long pauses between them.
pub async fn dial(host: &str, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    let keep_alive = socket2::TcpKeepalive::new().with_time(KEEP_ALIVE);
    socket2::SockRef::from(&stream).set_tcp_keepalive(&keep_alive)?;
    Ok(stream)
}
