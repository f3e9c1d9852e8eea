//! Stands for leader in ZooKeeper.
//!
//! The election only says who should take the data directory next. Taking it is what fences the last
//! leader, so a leader that loses ZooKeeper goes on until some other cloud does that.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::watch;
use tracing::{info, warn};
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error, LockOptions, LockPrefix};

use fogline_connectors::Background;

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
        let path = if path == "/" { DEFAULT_PATH } else { path };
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

/// A cloud that would take over with none of the leader's state.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the cloud at {0} has the same --zookeeper but another data directory; give both one --data-dir, or each fleet its own path, as in HOST:PORT/east"
)]
pub struct ForeignCloud(String);

#[derive(Clone)]
pub struct Candidate {
    pub ensemble: Ensemble,
    pub timeout: Duration,
    /// For people who look into ZooKeeper.
    pub label: String,
    /// The same for all clouds that share a data directory.
    pub directory_id: String,
}

/// `None` while it waits.
type FleetCheck = Option<Result<(), ForeignCloud>>;

/// Dropping it withdraws.
pub struct Candidacy {
    fleet_check: watch::Receiver<FleetCheck>,
    /// Its own thread, so that a busy leader does not miss its heartbeats.
    _session: Background,
}

impl Candidacy {
    pub fn declare(candidate: Candidate) -> std::io::Result<Self> {
        let (news, fleet_check) = watch::channel(None);
        let session = Background::spawn("zookeeper", async move |dismissal| {
            let mut client = None;
            tokio::select! {
                foreign = candidate.keep_standing(&news, &mut client) => {
                    news.send_replace(Some(Err(foreign)));
                }
                _ = dismissal => {}
            }
            // The session closes with its last client.
            if let Some(mut states) = client.take().as_ref().map(Client::state_watcher) {
                let closed = async { while !states.changed().await.is_terminated() {} };
                drop(tokio::time::timeout(RESIGN_WAIT, closed).await);
            }
        })?;
        Ok(Candidacy {
            fleet_check,
            _session: session,
        })
    }

    /// Cancelling the wait loses nothing.
    pub async fn win(&mut self) -> anyhow::Result<()> {
        let fleet_check = self.fleet_check.wait_for(Option::is_some).await.ok();
        let fleet_check = fleet_check.and_then(|fleet_check| fleet_check.clone());
        Ok(fleet_check.context("the ZooKeeper thread crashed")??)
    }
}

impl Candidate {
    async fn keep_standing(
        &self,
        fleet_check: &watch::Sender<FleetCheck>,
        session: &mut Option<Client>,
    ) -> ForeignCloud {
        let (servers, mut logged) = (&self.ensemble.servers, None);
        loop {
            let stand = async {
                let connector = Client::connector().with_session_timeout(self.timeout);
                let client = session.insert(connector.connect(servers).await?);
                if let Some(foreign) = self.join(client).await? {
                    return Ok(foreign);
                }
                info!(timeout = ?client.session_timeout(), "connected to ZooKeeper");
                logged = None;
                match self.hold_lock(client, fleet_check).await? {}
            };
            let error: Error = match stand.await {
                Ok(foreign) => return foreign,
                Err(error) => error,
            };
            fleet_check.send_replace(None);
            *session = None;
            if logged.replace(error.clone()) != Some(error.clone()) {
                warn!("no standby can take over until ZooKeeper at {servers} is back: {error}");
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// Enters the list of clouds, unless one that is there already has another data directory.
    async fn join(&self, client: &Client) -> Result<Option<ForeignCloud>, Error> {
        let list = format!("{}/clouds", self.ensemble.path);
        client.mkdir(&list, &open(CreateMode::Persistent)).await?;
        let entry = format!("{} {}", self.directory_id, self.label);
        let (prefix, mode) = (format!("{list}/"), open(CreateMode::EphemeralSequential));
        let (_, own) = client.create(&prefix, entry.as_bytes(), &mode).await?;
        // A cloud that has been killed stays in the list until its session expires.
        let deadline = Instant::now() + 2 * client.session_timeout();
        loop {
            let foreign = self
                .find_foreign_cloud(client, &list, own.into_i64())
                .await?;
            if foreign.is_none() || Instant::now() > deadline {
                return Ok(foreign);
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    async fn find_foreign_cloud(
        &self,
        client: &Client,
        list: &str,
        own: i64,
    ) -> Result<Option<ForeignCloud>, Error> {
        let names = client.list_children(list).await?;
        for name in names
            .iter()
            .filter(|name| name.parse().is_ok_and(|number: i64| number < own))
        {
            let entry = match client.get_data(&format!("{list}/{name}")).await {
                Err(Error::NoNode) => continue,
                found => found?.0,
            };
            if let Some((id, label)) = String::from_utf8_lossy(&entry).split_once(' ')
                && id != self.directory_id
            {
                return Ok(Some(ForeignCloud(label.escape_debug().to_string())));
            }
        }
        Ok(None)
    }

    async fn hold_lock(
        &self,
        client: &Client,
        fleet_check: &watch::Sender<FleetCheck>,
    ) -> Result<Infallible, Error> {
        let folder = format!("{}/election", self.ensemble.path);
        let prefix = LockPrefix::new_curator(&folder, "cloud-")?;
        let options = LockOptions::new(Acls::anyone_all());
        let options = options.with_ancestor_options(open(CreateMode::Persistent))?;
        let lock = client.lock(prefix, self.label.as_bytes(), options).await?;
        fleet_check.send_replace(Some(Ok(())));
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
}

fn open(mode: CreateMode) -> CreateOptions<'static> {
    mode.with_acls(Acls::anyone_all())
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
