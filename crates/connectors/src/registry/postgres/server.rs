//! How to reach a server and log in.

use std::error::Error;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls};

use super::url::PostgresUrl;
use crate::connector::SecretRules;
use crate::login::{
    self, CA_FILE, CERTIFICATE_FILE, KEY_FILE, PASSWORD, PASSWORD_FILE, Stream, Tls, USER,
};
use crate::{Access, InputError};

const CONNECT_TIME: Duration = Duration::from_secs(15);
/// The protocol's `SSLRequest`: its length, and then its code.
const TLS_REQUEST: [u32; 2] = [8, 80_877_103];

pub const SECRETS: SecretRules = SecretRules {
    origin: PostgresUrl::origin_of,
    check: |_, secret| login::at_most_one(secret, &[PASSWORD, PASSWORD_FILE]),
    keys: &[
        USER,
        PASSWORD,
        PASSWORD_FILE,
        CA_FILE,
        CERTIFICATE_FILE,
        KEY_FILE,
    ],
    flags: &[],
};

pub struct Server {
    pub url: PostgresUrl,
    login: Config,
    tls: Option<Tls>,
}

pub struct Connection {
    pub client: Client,
    /// Dropping it closes the socket, which rolls back whatever was under way.
    _driver: JoinSet<Result<(), tokio_postgres::Error>>,
}

impl Server {
    /// It reads the secrets, but does not connect.
    pub fn new(url: PostgresUrl, access: &Access) -> Result<Self, InputError> {
        let (origin, mut login) = (url.origin(), Config::new());
        let secret = access.secrets.for_url(&origin);
        let Some(user) = url.user.as_ref().or(secret.get(USER)) else {
            return Err(InputError::Usage(format!(
                "{url} has no user; write USER@HOST, or add `{USER}` under [\"{origin}\"] in --secrets"
            )));
        };
        login
            .user(user)
            .dbname(&url.database)
            .application_name("fogline");
        // The library is handed a stream that is secured already.
        login.ssl_mode(SslMode::Disable);
        if let Some(password) = login::value(&secret, PASSWORD, PASSWORD_FILE)? {
            login.password(password);
        }
        let has_tls = match (url.tls, login::tls_key(&secret)) {
            // A job must not undo what the operator has set up for the password.
            (Some(false), Some(key)) => {
                return Err(InputError::Usage(format!(
                    "--secrets has a `{key}` for {origin}, so its URL cannot say `sslmode=disable`"
                )));
            }
            (asked, key) => asked.unwrap_or(key.is_some() || !url.is_loopback()),
        };
        let tls = has_tls
            .then(|| Tls::new(url.bare_host(), &secret))
            .transpose()?;
        Ok(Server { url, login, tls })
    }

    pub async fn connect(&self) -> Result<Connection, String> {
        let attempt = async {
            let stream = self.dial().await.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => format!(
                    "{error}; check the host's name, and `{CA_FILE}` {}",
                    self.secrets()
                ),
                _ => error.to_string(),
            })?;
            let connected = self.login.connect_raw(stream, NoTls).await;
            let (client, connection) = connected.map_err(|error| self.refusal(&error))?;
            let mut driver = JoinSet::new();
            driver.spawn(connection);
            Ok(Connection {
                client,
                _driver: driver,
            })
        };
        let silent = || {
            Err(format!(
                "it has not answered in {} seconds",
                CONNECT_TIME.as_secs()
            ))
        };
        (tokio::time::timeout(CONNECT_TIME, attempt).await).unwrap_or_else(|_| silent())
    }

    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let mut stream = login::dial(self.url.bare_host(), self.url.port).await?;
        let Some(tls) = &self.tls else {
            return Ok(Box::new(stream));
        };
        stream
            .write_all(TLS_REQUEST.map(u32::to_be_bytes).as_flattened())
            .await?;
        // Unbuffered, so that nothing sent ahead of the handshake can pass for part of the session.
        if stream.read_u8().await? != b'S' {
            return Err(io::Error::other(
                "it has no TLS; on a network that you trust, add `?sslmode=disable` to the URL",
            ));
        }
        Ok(Box::new(tls.secure(stream).await?))
    }

    fn refusal(&self, error: &tokio_postgres::Error) -> String {
        let said = explain(error);
        match error.code() == Some(&SqlState::INVALID_PASSWORD) || said.contains("password missing")
        {
            true => format!(
                "{said}; check the user, and the password {}",
                self.secrets()
            ),
            false => said,
        }
    }

    fn secrets(&self) -> String {
        format!("under [\"{}\"] in --secrets", self.url.origin())
    }
}

/// The library's own text names only the kind of error.
pub fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(said), _) => said.message().replace(char::is_control, " "),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
