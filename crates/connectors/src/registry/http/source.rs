//! `http://HOST:PORT/PATH`: the body of each POST is a message, and is answered once it is stored.

mod answer;
mod body;
mod listener;
mod request;
mod unanswered;
mod url;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use self::listener::Route;
use self::request::Post;
use self::unanswered::Unanswered;
use self::url::ListenUrl;
use crate::connector::{SourceAddress, SourceKind};
use crate::{Access, Guard, InputError, Message, Receipt, Source};
use fogline_base::lock::lock;

/// A sender that hangs up sooner than this never meant to wait for an answer. One that hangs up
/// later has timed out, and will send its rows again.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);

pub const KIND: SourceKind = SourceKind {
    schemes: &["http"],
    parse: |text| {
        text.parse::<ListenUrl>()?;
        SourceAddress::plain(text)
    },
    check: |urls, access| prepare(urls[0], access).map(|_| None),
    open: |urls, access, _| {
        let (url, guard) = prepare(urls[0], access)?;
        let (sender, posts) = mpsc::channel();
        Ok(Box::new(HttpSource {
            posts,
            is_peeking: access.is_peeking,
            unanswered: Arc::default(),
            route: Route::open(url, guard, sender)?,
        }))
    },
};

fn prepare(text: &str, access: &Access) -> Result<(ListenUrl, Guard), InputError> {
    let url: ListenUrl = text.parse().map_err(InputError::Usage)?;
    let (token, is_loopback) = (access.token.clone(), url.address.ip().is_loopback());
    if !is_loopback && token.is_none() && !access.security.is_insecure() {
        return Err(InputError::Usage(format!(
            "{text} is not a loopback address, so it needs --token-file FILE, or on an edge --insecure"
        )));
    }
    Ok((url, Guard { token, is_loopback }))
}

struct HttpSource {
    /// Bounded by the memory that each post holds a share of.
    posts: mpsc::Receiver<Post>,
    is_peeking: bool,
    unanswered: Arc<Mutex<Unanswered>>,
    /// Dropped last, so that those who still wait are told to try again.
    route: Route,
}

impl Source for HttpSource {
    fn name(&self) -> String {
        self.route.url.to_string()
    }

    fn receive(&mut self, mut patience: Duration) -> Result<Option<Message>, InputError> {
        loop {
            let post = match self.posts.recv_timeout(std::mem::take(&mut patience)) {
                Ok(post) => post,
                Err(RecvTimeoutError::Timeout) => return Ok(None),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(InputError::Failed("the HTTP thread crashed".into()));
                }
            };
            // Without its answer, the sender is told at once to try again.
            if self.is_peeking {
                return Ok(Some(post.message));
            }
            let waited = post.message.arrival.age();
            if post.answer.is_closed() && waited > SHORTEST_TIMEOUT {
                continue;
            }
            let due = lock(&self.unanswered).add(post.answer, post.peer, waited, Instant::now());
            return Ok(Some(Message {
                acknowledge_by: Some(due),
                ..post.message
            }));
        }
    }

    fn is_awaited(&self) -> bool {
        true
    }

    fn receipt(&mut self, count: u64) -> Option<Receipt> {
        let unanswered = self.unanswered.clone();
        Some(Receipt::new(move || {
            lock(&unanswered).confirm(count, Instant::now())
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpStream};

    use super::*;
    use fogline_transport::MAX_INPUT_BYTES;

    const PATIENCE: Duration = Duration::from_secs(60);

    fn open() -> Box<dyn Source> {
        (KIND.open)(&["http://127.0.0.1:0"], &Access::default(), None).unwrap()
    }

    /// A refusal may cut the body short.
    fn post(source: &dyn Source, bytes: usize) -> TcpStream {
        let mut stream = TcpStream::connect(&source.name()["http://".len()..]).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(stream, "POST / HTTP/1.1\r\nContent-Length: {bytes}\r\n\r\n").unwrap();
        if bytes <= MAX_INPUT_BYTES {
            stream.write_all(&vec![b' '; bytes]).ok();
        }
        stream
    }

    fn status(mut stream: &TcpStream) -> Option<String> {
        let mut line = [0; 12];
        stream.read_exact(&mut line).ok()?;
        Some(String::from_utf8_lossy(&line[9..]).into())
    }

    #[test]
    fn only_what_is_confirmed_gets_its_204() {
        let mut source = open();
        let senders = [1, 2].map(|bytes| {
            let sender = post(&*source, bytes);
            let message = source.receive(PATIENCE).unwrap().unwrap();
            assert_eq!(message.bytes(), bytes);
            sender
        });
        drop(source.receipt(2));
        source.receipt(1).unwrap().confirm();
        drop(source);
        assert_eq!(
            senders.map(|sender| status(&sender).unwrap()),
            ["204", "503"]
        );
    }

    #[test]
    fn a_request_that_has_timed_out_unread_is_dropped() {
        let mut source = open();
        let (impatient, _patient) = (post(&*source, 1), post(&*source, 2));
        impatient
            .set_read_timeout(Some(SHORTEST_TIMEOUT * 2))
            .unwrap();
        assert_eq!(status(&impatient), None);
        impatient.set_read_timeout(Some(PATIENCE)).unwrap();
        impatient.shutdown(Shutdown::Write).unwrap();
        assert_eq!(status(&impatient), None);
        // The port has one thread, so this answer shows that it has finished with that connection.
        assert_eq!(status(&post(&*source, MAX_INPUT_BYTES + 1)).unwrap(), "413");
        assert_eq!(source.receive(PATIENCE).unwrap().unwrap().bytes(), 2);
        assert!(source.receive(Duration::ZERO).unwrap().is_none());
    }

    #[test]
    fn bodies_that_are_not_read_push_back_until_they_are() {
        let mut source = open();
        let senders = [(); 5].map(|()| post(&*source, MAX_INPUT_BYTES));
        let is_refused = |sender: &TcpStream| {
            sender
                .set_read_timeout(Some(Duration::from_millis(10)))
                .unwrap();
            status(sender).is_some_and(|status| status == "503")
        };
        let start = Instant::now();
        while !senders.iter().any(is_refused) {
            assert!(start.elapsed() < PATIENCE);
        }
        assert!(source.receive(PATIENCE).unwrap().is_some());
        let _later = post(&*source, 1);
        while source.receive(PATIENCE).unwrap().unwrap().bytes() != 1 {}
    }
}
