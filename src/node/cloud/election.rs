//! Stands for leader in ZooKeeper.
//!
//! The election only says who should take the data directory next. Taking it is what fences the last
//! leader, so a leader that loses ZooKeeper goes on until some other cloud does that.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;
use tracing::{info, warn};
use zookeeper_client::{Acls, Client, CreateMode, Error, LockOptions, LockPrefix};

use crate::connectors::Background;

const DEFAULT_PATH: &str = "/fogline";
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// How long a stopping cloud waits for ZooKeeper to hear of it, which spares a standby the timeout.
const RESIGN_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Ensemble {
    servers: String,
    path: String,
}

impl std::str::FromStr for Ensemble {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (servers, path) = text
            .find('/')
            .map_or((text, DEFAULT_PATH), |at| text.split_at(at));
        let has_port = |server: &str| {
            let parts = server.rsplit_once(':');
            parts.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
        };
        if !servers.split(',').map(str::trim).all(has_port) {
            return Err(
                "write HOST:PORT[,HOST:PORT...][/PATH], such as zk-1:2181,zk-2:2181/fogline".into(),
            );
        }
        LockPrefix::new_curator(path, "cloud-")
            .map_err(|error| format!("`{path}` is no ZooKeeper path: {error}"))?;
        Ok(Ensemble {
            servers: servers.replace(' ', ""),
            path: path.into(),
        })
    }
}

/// Dropping it withdraws.
pub struct Candidacy {
    is_elected: watch::Receiver<bool>,
    /// Its own thread, so that a busy leader does not miss its heartbeats.
    _session: Background,
}

impl Candidacy {
    /// `label` is for people who look into ZooKeeper.
    pub fn declare(ensemble: Ensemble, timeout: Duration, label: String) -> std::io::Result<Self> {
        let (verdict, is_elected) = watch::channel(false);
        let session = Background::spawn("zookeeper", async move |dismissal| {
            let mut client = None;
            tokio::select! {
                _ = keep_standing(&ensemble, timeout, &label, &verdict, &mut client) => {}
                _ = dismissal => {}
            }
            // The session closes with its last client.
            if let Some(mut states) = client.take().as_ref().map(Client::state_watcher) {
                let closed = async { while !states.changed().await.is_terminated() {} };
                drop(tokio::time::timeout(RESIGN_WAIT, closed).await);
            }
        })?;
        Ok(Candidacy {
            is_elected,
            _session: session,
        })
    }

    /// Cancelling the wait loses nothing.
    pub async fn win(&mut self) -> anyhow::Result<()> {
        let won = self.is_elected.wait_for(|&is_elected| is_elected).await;
        won.map(drop)
            .map_err(|_| anyhow::anyhow!("the ZooKeeper thread crashed"))
    }
}

async fn keep_standing(
    ensemble: &Ensemble,
    timeout: Duration,
    label: &str,
    verdict: &watch::Sender<bool>,
    session: &mut Option<Client>,
) -> Infallible {
    let mut logged = None;
    loop {
        let stand = async {
            let connector = Client::connector().with_session_timeout(timeout);
            let client = session.insert(connector.connect(&ensemble.servers).await?);
            info!(timeout = ?client.session_timeout(), "connected to ZooKeeper");
            logged = None;
            hold_lock(client, &ensemble.path, label, verdict).await
        };
        let Err(error) = stand.await;
        verdict.send_replace(false);
        *session = None;
        if logged.replace(error.clone()) != Some(error.clone()) {
            warn!(
                "no standby can take over until ZooKeeper at {} is back: {error}",
                ensemble.servers
            );
        }
        tokio::time::sleep(RETRY_AFTER).await;
    }
}

async fn hold_lock(
    client: &Client,
    path: &str,
    label: &str,
    verdict: &watch::Sender<bool>,
) -> Result<Infallible, Error> {
    let parents = CreateMode::Persistent.with_acls(Acls::anyone_all());
    let options = LockOptions::new(Acls::anyone_all()).with_ancestor_options(parents)?;
    let lock = client
        .lock(
            LockPrefix::new_curator(path, "cloud-")?,
            label.as_bytes(),
            options,
        )
        .await?;
    verdict.send_replace(true);
    // The watch also fires when the session ends, and then the next check fails.
    loop {
        match client.check_and_watch_stat(lock.lock_path()).await {
            Ok((Some(_), watcher)) => drop(watcher.changed().await),
            Ok((None, _)) => return Err(Error::NoNode),
            Err(Error::ConnectionLoss) => {}
            Err(error) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ensemble_is_servers_and_perhaps_a_path() {
        let parts = |text: &str| {
            text.parse()
                .map(|Ensemble { servers, path }| (servers, path))
        };
        assert_eq!(
            parts("a:1, [::1]:2"),
            Ok(("a:1,[::1]:2".into(), "/fogline".into()))
        );
        assert_eq!(
            parts("a:1/site/east"),
            Ok(("a:1".into(), "/site/east".into()))
        );
        for wrong in ["", "a", "a:1,", "tcp://a:1", "a:1/x//y"] {
            assert!(parts(wrong).is_err(), "{wrong}");
        }
    }
}
