//! `zeromq_push` connects to a PULL socket, and `zeromq_pub` binds a PUB socket.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use async_trait::async_trait;

use crate::connector::{SinkKind, URL, target_url};
use crate::{Access, InputError, Outgoing, Sink};
use fogline_base::lock::lock;
use fogline_plan::graph::{Query, TargetRules};
use fogline_transport::{PubOutlet, PushOutlet};

pub const PUB: SinkKind = SinkKind {
    rules: rules("zeromq_pub"),
    check: |query, access| {
        access.security.check_bind(endpoint(query)?)?;
        Ok(Some(endpoint(query)?.into()))
    },
    open: |query, access| {
        Ok(Some(Box::new(PubSink {
            socket: bind_shared(endpoint(query)?, access)?,
            endpoint: endpoint(query)?.into(),
            query: query.name.clone(),
        })))
    },
};

pub const PUSH: SinkKind = SinkKind {
    rules: rules("zeromq_push"),
    check: |query, access| {
        access.security.check_dial(endpoint(query)?)?;
        Ok(None)
    },
    open: |query, access| {
        Ok(Some(Box::new(PushSink {
            socket: PushOutlet::new(endpoint(query)?, &access.security)?,
            endpoint: endpoint(query)?.into(),
        })))
    },
};

const fn rules(connector: &'static str) -> TargetRules {
    TargetRules {
        connector,
        options: &[URL],
        formats: &["json"],
        is_table: false,
        is_in_memory: false,
        check: |options, _| target_url(options).map(drop),
    }
}

fn endpoint(query: &Query) -> Result<&str, InputError> {
    target_url(&query.options).map_err(InputError::Usage)
}

/// Queries that name one endpoint share its socket.
fn bind_shared(endpoint: &str, access: &Access) -> Result<Arc<PubOutlet>, InputError> {
    static BOUND: Mutex<BTreeMap<String, Weak<PubOutlet>>> = Mutex::new(BTreeMap::new());
    let mut bound = lock(&BOUND);
    bound.retain(|_, socket| socket.strong_count() > 0);
    if let Some(socket) = bound.get(endpoint).and_then(Weak::upgrade) {
        return Ok(socket);
    }
    let socket = Arc::new(PubOutlet::bind(endpoint, &access.security)?);
    bound.insert(endpoint.into(), Arc::downgrade(&socket));
    Ok(socket)
}

struct PubSink {
    socket: Arc<PubOutlet>,
    endpoint: String,
    query: String,
}

#[async_trait(?Send)]
impl Sink for PubSink {
    fn name(&self) -> String {
        self.endpoint.clone()
    }

    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        self.socket.send(&self.query, rows.pending()).await;
        rows.taken(rows.pending().len());
        Ok(())
    }
}

struct PushSink {
    socket: PushOutlet,
    endpoint: String,
}

#[async_trait(?Send)]
impl Sink for PushSink {
    fn name(&self) -> String {
        self.endpoint.clone()
    }

    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        self.socket.send(rows.pending()).await?;
        rows.taken(rows.pending().len());
        Ok(())
    }

    async fn idle(&mut self) {
        self.socket.idle().await;
    }

    async fn close(self: Box<Self>) {
        self.socket.close().await;
    }
}
