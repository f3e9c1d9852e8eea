//! `mqtt://HOST:PORT/FILTER`: a subscription's messages, as its reader sees them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;

use super::broker::Broker;
use super::session::SessionState;
use super::subscription::{Received, Subscription};
use super::url::{MqttUrl, disjoint_filters};
use crate::connector::{Session, SourceAddress, SourceKind};
use crate::{Access, Background, InputError, Message, Receipt, Source};
use fogline_base::lock::lock;

/// How long a broker keeps the session of a process that has none of its own, through a break.
const PASSING_SESSION_SECONDS: u32 = 600;

pub(crate) const KIND: SourceKind = SourceKind {
    schemes: &["mqtt", "mqtts"],
    parse: |text| {
        let url: MqttUrl = text.parse()?;
        Ok(SourceAddress {
            shown: url.to_string(),
            connection: url.connection(),
        })
    },
    check: |urls, access| prepare(urls, access, None).map(|_| None),
    open: |urls, access, session| {
        let (broker, filters, state) = prepare(urls, access, session)?;
        let state = Arc::new(Mutex::new(state));
        let ((sender, messages), (safe, stored)) = (mpsc::channel(), watch::channel(0));
        let id = session.map(|session| session.name.to_owned());
        let subscription = Subscription::new(broker, filters, id, sender, stored, state.clone());
        let (name, is_subscribed) = (subscription.name(), subscription.is_subscribed.clone());
        let thread = Background::spawn("mqtt", |dismissal| subscription.run(dismissal));
        Ok(Box::new(MqttSource {
            _thread: thread.map_err(|cause| InputError::reading(&name, cause))?,
            name,
            is_subscribed,
            messages,
            safe,
            state,
        }))
    },
};

fn prepare(
    urls: &[&str],
    access: &Access,
    session: Option<Session>,
) -> Result<(Broker, Vec<String>, SessionState), InputError> {
    let urls: Result<Vec<MqttUrl>, &str> = urls.iter().map(|url| url.parse()).collect();
    let urls = urls.map_err(|mistake| InputError::Usage(mistake.into()))?;
    let filters = urls.iter().map(|url| match access.is_peeking {
        true => unshared(&url.topic),
        false => &url.topic,
    });
    let filters = disjoint_filters(filters).map_err(InputError::Usage)?;
    let Some(session) = session else {
        let expiry = if access.is_peeking {
            0
        } else {
            PASSING_SESSION_SECONDS
        };
        let broker = Broker::new(&urls[0], access, None, expiry)?;
        return Ok((broker, filters, SessionState::default()));
    };
    let state = SessionState::restore(session, &urls[0].topic);
    let id = state
        .former_id
        .clone()
        .unwrap_or_else(|| session.name.into());
    Ok((
        Broker::new(&urls[0], access, Some(id), u32::MAX)?,
        filters,
        state,
    ))
}

/// A member of a shared subscription takes messages from the others.
fn unshared(filter: &str) -> &str {
    let shared = (filter.strip_prefix("$share/")).and_then(|rest| Some(rest.split_once('/')?.1));
    (shared.or(filter.strip_prefix("$queue/"))).unwrap_or(filter)
}

struct MqttSource {
    /// Dropped first, so that the last acknowledgements leave.
    _thread: Background,
    name: String,
    is_subscribed: Arc<AtomicBool>,
    messages: mpsc::Receiver<Received>,
    /// How many messages are stored for good.
    safe: watch::Sender<u64>,
    state: Arc<Mutex<SessionState>>,
}

impl Source for MqttSource {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn is_connected(&self) -> bool {
        self.is_subscribed.load(Ordering::Relaxed)
    }

    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError> {
        match self.messages.recv_timeout(patience) {
            Ok(received) => received.map(|(message, _room)| Some(message)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                Err(InputError::Failed("the MQTT thread crashed".into()))
            }
        }
    }

    fn receipt(&mut self, count: u64) -> Option<Receipt> {
        let safe = self.safe.clone();
        Some(Receipt::new(move || safe.send_modify(|safe| *safe = count)))
    }

    fn position(&self, count: u64) -> Vec<u8> {
        lock(&self.state).position(count)
    }
}
