//! `tcp://HOST:PORT` binds a PULL socket, and `sub://HOST:PORT/PREFIX` subscribes to a PUB socket.

use std::time::Duration;

use crate::connector::{SourceAddress, SourceKind, check_dial, endpoint_and_prefix};
use crate::{InputError, Message, Source};
use fogline_transport::{Pull, Sub};

pub const PULL: SourceKind = SourceKind {
    schemes: &["tcp"],
    parse: SourceAddress::plain,
    check: |urls, access| {
        access.security.check_bind(urls[0])?;
        Ok(Some(urls[0].into()))
    },
    open: |urls, access, _| Ok(Box::new(Pull::bind(urls[0], &access.security)?)),
};

pub const SUB: SourceKind = SourceKind {
    schemes: &["sub"],
    parse: SourceAddress::plain,
    check: check_dial,
    open: |urls, access, _| {
        let (endpoint, prefix) = endpoint_and_prefix(urls[0]);
        Ok(Box::new(SubSource {
            socket: Sub::connect(&endpoint, prefix, &access.security)?,
            url: urls[0].into(),
        }))
    },
};

impl Source for Pull {
    fn name(&self) -> String {
        self.endpoint()
    }

    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError> {
        Ok(self.recv_timeout(patience).map(Message::of))
    }
}

struct SubSource {
    socket: Sub,
    url: String,
}

impl Source for SubSource {
    fn name(&self) -> String {
        self.url.clone()
    }

    fn is_connected(&self) -> bool {
        self.socket.is_connected()
    }

    fn receive(&mut self, patience: Duration) -> Result<Option<Message>, InputError> {
        let frame = self.socket.recv_timeout(patience);
        Ok(frame.map(|frame| {
            let mut message = Message::of(frame);
            // Many publishers put the topic ahead of the object, in the same frame.
            message.hints.may_start_with_topic = true;
            message
        }))
    }
}
