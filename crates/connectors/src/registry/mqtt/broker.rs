//! How to reach a broker and log in.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use tokio::net::TcpStream;

use super::connection::{Connection, Failure, Stream};
use super::packet::{self, Hello, Reply, Request, Version};
use super::url::MqttUrl;
use crate::connector::{SecretFlag, SecretRules};
use crate::login::{
    self, CA_FILE, CERTIFICATE_FILE, KEY_FILE, PASSWORD, PASSWORD_FILE, Tls, USER, read_password,
};
use crate::{Access, InputError};

const KEEP_ALIVE_SECONDS: u16 = 30;
const CONNECT_TIME: Duration = Duration::from_secs(15);
/// How many messages a broker may send ahead of their acknowledgements. It is half of the packet
/// ids, so that those of the broker's own queue do not run into them.
const RECEIVE_MAXIMUM: u16 = u16::MAX / 2;

pub(crate) const SECRETS: SecretRules = SecretRules {
    origin: MqttUrl::origin_of,
    check: |origin, secret| {
        login::at_most_one(secret, &[PASSWORD, PASSWORD_FILE])?;
        match login::tls_key(secret).filter(|_| !origin.starts_with("mqtts:")) {
            Some(key) => Err(format!("`{key}` needs mqtts://")),
            None => Ok(()),
        }
    },
    keys: &[
        USER,
        PASSWORD,
        PASSWORD_FILE,
        CA_FILE,
        CERTIFICATE_FILE,
        KEY_FILE,
    ],
    flags: &[
        SecretFlag {
            name: "mqtt-password-file",
            help: "The password for the brokers in --input, or if it has none, for those in the job's file",
            key: PASSWORD_FILE,
            is_public: false,
        },
        SecretFlag {
            name: "mqtt-ca-file",
            help: "The PEM certificates to trust for mqtts:// [default: the system's]",
            key: CA_FILE,
            is_public: true,
        },
    ],
};

pub struct Broker {
    pub url: MqttUrl,
    hello: Hello,
    tls: Option<Tls>,
    /// That of the last connection.
    version: Option<Version>,
}

impl Broker {
    /// Without a `client_id` it makes one up. It reads the secrets, but does not connect.
    pub fn new(
        url: &MqttUrl,
        access: &Access,
        client_id: Option<String>,
        session_expiry: u32,
    ) -> Result<Self, InputError> {
        let mut secret = access.secrets.for_url(&url.to_string());
        let password_file = secret.remove(PASSWORD_FILE).map(PathBuf::from);
        let mut login = None;
        if secret.contains_key(PASSWORD) && url.user.is_none() && !secret.contains_key(USER) {
            return Err(InputError::Usage(format!(
                "the password for {} has no user; add `{USER}` beside it, or write USER@HOST",
                url.origin()
            )));
        }
        if let Some(user) = url.user.clone().or(secret.remove(USER)) {
            let password = match (
                url.password.clone().or(secret.remove(PASSWORD)),
                password_file,
            ) {
                (None, Some(path)) => read_password(&path)?,
                (password, _) => password.unwrap_or_default(),
            };
            if u16::try_from(user.len().max(password.len())).is_err() {
                return Err(InputError::Usage(format!(
                    "the user or the password for {url} is too long"
                )));
            }
            login = Some((user, password));
        }
        let tls = (url.tls.then(|| Tls::new(url.bare_host(), &secret))).transpose()?;
        let id = client_id.unwrap_or_else(|| format!("{:014x}", fastrand::u64(..) >> 8));
        Ok(Broker {
            url: url.clone(),
            hello: Hello {
                client_id: format!("fogline-{id}"),
                login,
                keep_alive: KEEP_ALIVE_SECONDS,
                session_expiry,
                receive_maximum: RECEIVE_MAXIMUM,
            },
            tls,
            version: None,
        })
    }

    pub async fn connect(&mut self) -> Result<Connection, Failure> {
        let connection = match self.attempt(Version::V5).await {
            Err(failure) if self.may_lack_5(&failure) => self.attempt(Version::V3).await,
            outcome => outcome,
        }?;
        if self.version.replace(connection.version) != Some(Version::V3)
            && connection.version == Version::V3
        {
            tracing::info!(
                "{} has no MQTT 5, so it cannot report what its access rules deny",
                self.url.origin()
            );
        }
        Ok(connection)
    }

    /// Some old brokers just hang up, but so does a link that breaks.
    fn may_lack_5(&self, failure: &Failure) -> bool {
        let is_unproven = self.version != Some(Version::V5);
        match failure {
            Failure::Refused(reason) => {
                matches!(*reason, packet::UNSUPPORTED_VERSION | packet::BAD_CLIENT_ID)
            }
            Failure::HungUp | Failure::Protocol(_) => is_unproven,
            Failure::Io(error) => {
                is_unproven
                    && matches!(
                        error.kind(),
                        ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof
                    )
            }
            _ => false,
        }
    }

    async fn attempt(&self, version: Version) -> Result<Connection, Failure> {
        let attempt = async {
            let mut connection = self.dial(version).await?;
            connection.send(Request::Connect(&self.hello))?;
            connection.welcome = match connection.receive().await? {
                Reply::ConnAck(welcome) if welcome.reason == 0 => welcome,
                Reply::ConnAck(refusal) => return Err(Failure::Refused(refusal.reason)),
                _ => return Err(Failure::Protocol("it is not an MQTT broker".into())),
            };
            let keep_alive = connection.welcome.keep_alive.filter(|&seconds| seconds > 0);
            let seconds =
                keep_alive.map_or(KEEP_ALIVE_SECONDS, |asked| asked.min(KEEP_ALIVE_SECONDS));
            connection.ping_after = Duration::from_secs(seconds.into()) * 5 / 6;
            Ok(connection)
        };
        (tokio::time::timeout(CONNECT_TIME, attempt).await).unwrap_or(Err(Failure::Silent))
    }

    async fn dial(&self, version: Version) -> io::Result<Connection> {
        let stream = TcpStream::connect((self.url.bare_host(), self.url.port)).await?;
        stream.set_nodelay(true)?;
        let socket = socket2::SockRef::from(&stream).try_clone()?;
        let stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => Box::new(tls.secure(stream).await?),
            None => Box::new(stream),
        };
        Ok(Connection::new(stream, socket, version))
    }

    pub(crate) fn change_client_id(&mut self, id: &str) {
        self.hello.client_id = format!("fogline-{id}");
    }

    /// What to change, if waiting will not help.
    pub fn help(&self, failure: &Failure) -> Option<String> {
        let secrets = format!("under [\"{}\"] in --secrets", self.url.origin());
        let has_password =
            (self.hello.login.as_ref()).is_some_and(|(_, password)| !password.is_empty());
        match failure {
            Failure::Filter { .. } => Some("check what the broker lets this user read".into()),
            Failure::Refused(packet::BAD_LOGIN | packet::NOT_AUTHORIZED) if !has_password => {
                Some(format!(
                    "no password was sent: put one, and a user, {secrets}; --mqtt-password-file serves only \
                 the brokers in --input, or else those in the job's file"
                ))
            }
            Failure::Refused(packet::BAD_LOGIN | packet::NOT_AUTHORIZED) => Some(format!(
                "check the user, and the password {secrets} or in --mqtt-password-file"
            )),
            Failure::Io(error) if error.kind() == ErrorKind::InvalidData => Some(format!(
                "check the host's name, the port, and the certificates {secrets} or in --mqtt-ca-file"
            )),
            _ => None,
        }
    }
}
