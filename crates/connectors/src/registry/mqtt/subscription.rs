//! Stays subscribed to a broker, passes each message on once, and acknowledges what is stored.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::broker::Broker;
use super::connection::{Connection, Failure};
use super::packet::{self, Publish, Reply, Request, Version};
use super::session::SessionState;
use super::window::Window;
use crate::background::Dismissal;
use crate::{InputError, Message};
use fogline_base::lock::lock;
use fogline_transport::MAX_INPUT_BYTES;

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// Once messages of this size are waiting, the socket is not read.
const WAITING_BYTES: usize = 2 * MAX_INPUT_BYTES;
/// What a waiting message takes besides its topic and payload, roughly.
const OVERHEAD_BYTES: usize = 256;
/// A session that has sent nothing for this long has nothing queued.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// A subscription that has brought nothing in this time is worth a warning.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(30);

/// With the room that the message takes until it is read.
pub type Received = Result<(Message, OwnedSemaphorePermit), InputError>;

pub struct Subscription {
    broker: Broker,
    filters: Vec<String>,
    /// Only if the session outlives this process.
    lasting_id: Option<String>,
    messages: mpsc::Sender<Received>,
    room: Arc<Semaphore>,
    /// Waiting for room.
    held: Option<Message>,
    safe: watch::Receiver<u64>,
    state: Arc<Mutex<SessionState>>,
    has_subscribed: bool,
    /// On the present connection.
    pub is_subscribed: Arc<AtomicBool>,
    /// When to warn, until the first message.
    expected_by: Option<Instant>,
    /// Why there is no connection, as last logged.
    trouble: Option<String>,
}

/// What lasts as long as one connection.
struct Link<'a> {
    connection: &'a mut Connection,
    window: Window,
    /// When to subscribe, unless a message shows first that the session has the subscription.
    subscribe_at: Option<Instant>,
    /// The filters of the request that is to be answered.
    asked: Vec<String>,
    /// Whether retained messages have all been read before.
    skips_retained: bool,
}

impl Subscription {
    pub fn new(
        broker: Broker,
        filters: Vec<String>,
        lasting_id: Option<String>,
        messages: mpsc::Sender<Received>,
        safe: watch::Receiver<u64>,
        state: Arc<Mutex<SessionState>>,
    ) -> Self {
        Subscription {
            broker,
            filters,
            lasting_id,
            messages,
            room: Arc::new(Semaphore::new(WAITING_BYTES)),
            held: None,
            safe,
            state,
            has_subscribed: false,
            is_subscribed: Arc::default(),
            expected_by: None,
            trouble: None,
        }
    }

    pub fn name(&self) -> String {
        format!(
            "{}/{}",
            self.broker.url.connection(),
            self.filters.join(" and ")
        )
    }

    pub async fn run(mut self, mut dismissal: Dismissal) {
        loop {
            let mut connection = None;
            let serve = async {
                let connection = connection.insert(self.broker.connect().await?);
                self.serve(connection).await
            };
            let failure = tokio::select! {
                Err(failure) = serve => failure,
                _ = &mut dismissal => return self.leave(connection).await,
            };
            drop(connection);
            self.is_subscribed.store(false, Ordering::Relaxed);
            self.leave_shared_session(&failure);
            // Settings that have worked are not at fault, and the broker may yet be put right.
            if let Some(help) = self.broker.help(&failure).filter(|_| !self.has_subscribed) {
                let error = format!("cannot read {}: {failure}; {help}", self.name());
                return drop(self.messages.send(Err(InputError::Failed(error))));
            }
            let trouble = failure.to_string();
            if self.trouble.replace(trouble.clone()).as_ref() != Some(&trouble) {
                warn!("no connection to {} ({trouble}); still trying", self.name());
            }
            tokio::select! {
                () = sleep(RETRY_AFTER) => {}
                _ = &mut dismissal => return,
            }
        }
    }

    /// An id from before ids were unique may be that of another fleet's edge too.
    fn leave_shared_session(&mut self, failure: &Failure) {
        if let (Failure::Ended(packet::TAKEN_OVER), Some(id)) = (failure, &self.lasting_id)
            && let Some(former) = lock(&self.state).former_id.take()
        {
            warn!("another client is also called {former}, so this one is {id} from now on");
            self.broker.change_client_id(id);
        }
    }

    async fn leave(mut self, connection: Option<Connection>) {
        if let Some(mut connection) = connection {
            self.acknowledge(&mut connection).ok();
            connection.close(self.lasting_id.is_none()).await;
        }
    }

    async fn serve(&mut self, connection: &mut Connection) -> Result<Infallible, Failure> {
        let mut link = self.begin(connection)?;
        let far_off = Instant::now() + Duration::from_secs(86_400 * 365);
        loop {
            if let Some(message) = self.held.take() {
                match self.room.clone().try_acquire_many_owned(weight(&message)) {
                    // A source that has closed leaves the message with the broker.
                    Ok(room) => drop(self.messages.send(Ok((message, room)))),
                    Err(_) => self.held = Some(message),
                }
            }
            if self.acknowledge(link.connection)? {
                link.window.acknowledged(std::time::Instant::now());
            }
            let wanted = self.held.as_ref().map(weight);
            let next = async {
                match wanted {
                    Some(_) => Err(link.connection.pause().await),
                    None => link.connection.receive().await,
                }
            };
            tokio::select! {
                biased;
                Ok(()) = self.safe.changed() => {}
                _ = self.room.clone().acquire_many_owned(wanted.unwrap_or(0)), if wanted.is_some() => {}
                reply = next => self.handle(&mut link, reply?)?,
                () = sleep_until(link.subscribe_at.unwrap_or(far_off)), if wanted.is_none() && link.subscribe_at.is_some() => {
                    (link.subscribe_at, link.skips_retained, link.asked) = (None, true, self.filters.clone());
                    link.connection.send(Request::Subscribe(&link.asked))?;
                }
                () = sleep_until(self.expected_by.unwrap_or(far_off)), if self.expected_by.is_some() => {
                    self.expected_by = None;
                    warn!(
                        "no message has come from {} yet; if some were published, check the filter and the \
                         broker's access rules, since Mosquitto accepts a filter that its acl_file denies",
                        self.name()
                    );
                }
            }
        }
    }

    /// Version 3 answers every subscription with the retained messages, and those cannot be told from
    /// the first subscription's that are still queued. So a session that goes on is left as it is.
    fn begin<'a>(&mut self, connection: &'a mut Connection) -> Result<Link<'a>, Failure> {
        let mut state = lock(&self.state);
        state.unconfirmed.connected(connection.welcome.has_session);
        if !connection.welcome.has_session {
            state.filters.clear();
        }
        let is_v3 = connection.version == Version::V3;
        let (mut asked, mut unwanted) = (self.filters.clone(), state.filters.clone());
        asked.retain(|filter| !is_v3 || !state.filters.contains(filter));
        unwanted.retain(|filter| !self.filters.contains(filter));
        if !asked.is_empty() {
            connection.send(Request::Subscribe(&asked))?;
        }
        if !unwanted.is_empty() {
            connection.send(Request::Unsubscribe(&unwanted))?;
        }
        Ok(Link {
            window: Window::new(connection.version, std::time::Instant::now()),
            subscribe_at: asked.is_empty().then(|| Instant::now() + SETTLING_TIME),
            skips_retained: is_v3 && self.lasting_id.is_none() && self.has_subscribed,
            asked,
            connection,
        })
    }

    fn handle(&mut self, link: &mut Link, reply: Reply) -> Result<(), Failure> {
        match reply {
            Reply::Publish(publish) => {
                if link.subscribe_at.take().is_some() {
                    self.subscribed();
                }
                self.expected_by = None;
                self.held = self.admit(link, publish);
            }
            Reply::SubAck(codes) => {
                for (filter, reason) in link.asked.iter().cloned().zip(codes) {
                    match reason {
                        0 => warn!(
                            "the broker sends `{filter}` at QoS 0, so its messages can be lost"
                        ),
                        packet::FAILURE.. => return Err(Failure::Filter { filter, reason }),
                        _ => {}
                    }
                }
                let mut state = lock(&self.state);
                state.filters.retain(|known| !link.asked.contains(known));
                state.filters.append(&mut link.asked);
                let has_messages = state.unconfirmed.has_messages();
                drop(state);
                if !self.has_subscribed && !has_messages {
                    self.expected_by = Some(Instant::now() + SUSPICIOUS_SILENCE);
                }
                self.subscribed();
            }
            Reply::UnsubAck => lock(&self.state)
                .filters
                .retain(|known| self.filters.contains(known)),
            _ => {
                lock(&self.state)
                    .unconfirmed
                    .answered(link.connection.pongs);
                link.window.answered(std::time::Instant::now());
            }
        }
        Ok(())
    }

    fn subscribed(&mut self) {
        (self.has_subscribed, self.trouble) = (true, None);
        self.is_subscribed.store(true, Ordering::Relaxed);
        info!("subscribed to {}", self.name());
    }

    fn admit(&self, link: &mut Link, publish: Publish) -> Option<Message> {
        let unconfirmed = &mut lock(&self.state).unconfirmed;
        let is_new = unconfirmed.admit(&publish, !(publish.is_retained && link.skips_retained));
        if publish.id.is_some() {
            link.window
                .arrived(std::time::Instant::now(), unconfirmed.owed());
        }
        is_new.then(|| Message {
            payload: Some(publish.payload).filter(|payload| payload.len() <= MAX_INPUT_BYTES),
            topic: Some(publish.topic),
            may_be_repeat: publish.is_duplicate,
            acknowledge_by: link.window.acknowledge_by,
            ..Message::default()
        })
    }

    /// Tells whether there was anything to acknowledge.
    fn acknowledge(&mut self, connection: &mut Connection) -> Result<bool, Failure> {
        let unconfirmed = &mut lock(&self.state).unconfirmed;
        let ids = unconfirmed.take_acks(*self.safe.borrow_and_update(), connection.pings + 1);
        for &id in &ids {
            connection.send(Request::PubAck(id))?;
        }
        if !ids.is_empty() {
            connection.ping()?;
        }
        Ok(!ids.is_empty())
    }
}

fn weight(message: &Message) -> u32 {
    (OVERHEAD_BYTES + message.bytes()) as u32
}
