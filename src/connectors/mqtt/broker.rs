//! How to reach a broker and log in.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rumqttc::{AsyncClient, EventLoop, MqttOptions, Transport};

use crate::connectors::InputError;
use crate::connectors::tls::{self, TlsFiles};
use crate::graph::MqttUrl;

pub const KEEP_ALIVE: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const GOODBYE_TIME: Duration = Duration::from_secs(1);
/// The protocol's own limit. Hanging up on a large message would only have it sent again.
const MAX_PACKET_BYTES: usize = 256 << 20;
/// Room to acknowledge every packet id at once, so that asking never has to wait.
const QUEUED_REQUESTS: usize = 1 << 17;

/// What a node knows of its brokers, and a job must not.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct MqttAccess {
    /// The file with the password of the USER in mqtt://USER@HOST/TOPIC
    #[arg(long, value_name = "FILE")]
    pub mqtt_password_file: Option<PathBuf>,
    /// The PEM certificates to trust for mqtts:// [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub mqtt_ca_file: Option<PathBuf>,
}

impl MqttAccess {
    /// Reads what logging in to `url` needs, without connecting.
    pub fn check(&self, url: &MqttUrl) -> Result<(), InputError> {
        Broker::new(url, self, None).map(drop)
    }
}

pub struct Broker {
    pub url: MqttUrl,
    options: MqttOptions,
    /// Why it cannot be reached, as last logged.
    trouble: Option<String>,
}

pub struct Connection {
    pub client: AsyncClient,
    pub events: EventLoop,
}

impl Broker {
    /// With a `session` name, the broker keeps messages while this client is away.
    pub fn new(
        url: &MqttUrl,
        access: &MqttAccess,
        session: Option<&str>,
    ) -> Result<Self, InputError> {
        let id = match session {
            // A session keeps its old subscriptions, so another filter needs another session.
            Some(name) => format!("{name}-{:08x}", crc32fast::hash(url.topic.as_bytes())),
            None => format!("{:014x}", fastrand::u64(..) >> 8),
        };
        let mut options = MqttOptions::new(format!("fogline-{id}"), &url.host, url.port);
        options
            .set_clean_session(session.is_none())
            .set_keep_alive(KEEP_ALIVE)
            .set_manual_acks(true)
            .set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        if let Some(user) = &url.user {
            let password = match (&url.password, &access.mqtt_password_file) {
                (Some(password), _) => password.clone(),
                (None, Some(path)) => read_password(path)?,
                (None, None) => String::new(),
            };
            options.set_credentials(user, password);
        }
        if url.tls {
            let files = TlsFiles {
                ca_file: access.mqtt_ca_file.clone(),
                ..TlsFiles::default()
            };
            let config = tls::client_config(&files).map_err(InputError::Usage)?;
            let config = rumqttc::TlsConfiguration::Rustls(config);
            options.set_transport(Transport::tls_with_config(config));
        }
        Ok(Broker {
            url: url.clone(),
            options,
            trouble: None,
        })
    }

    /// It is made when its events are first polled.
    pub fn connection(&self) -> Connection {
        let (client, mut events) = AsyncClient::new(self.options.clone(), QUEUED_REQUESTS);
        events.network_options.set_tcp_nodelay(true);
        Connection { client, events }
    }

    pub fn reached(&mut self) {
        if self.trouble.take().is_some() {
            tracing::info!("reached {}", self.url);
        }
    }

    /// Logs `error` unless it is the same as the last, and waits until the next try is due.
    pub async fn failed(&mut self, error: impl Display) {
        let trouble = error.to_string();
        if self.trouble.as_ref() != Some(&trouble) {
            tracing::warn!("no connection to {} ({trouble}); still trying", self.url);
            self.trouble = Some(trouble);
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

impl Connection {
    /// Sends what is queued, and hangs up.
    pub async fn close(mut self) {
        if self.events.network.is_none() {
            return;
        }
        self.client.try_disconnect().ok();
        // Closing a socket with unread messages resets it, which can destroy what was sent. So this
        // reads on until the broker hangs up.
        let send = async { while self.events.poll().await.is_ok() {} };
        tokio::time::timeout(GOODBYE_TIME, send).await.ok();
    }
}

fn read_password(path: &Path) -> Result<String, InputError> {
    let text = fs::read_to_string(path).map_err(|cause| InputError::opening(path, cause))?;
    let password = text.trim_start_matches('\u{feff}').lines().next();
    match password {
        Some(password) if u16::try_from(password.len()).is_ok() => Ok(password.to_owned()),
        _ => Err(InputError::Usage(format!(
            "{} must have the password on its first line",
            path.display()
        ))),
    }
}
