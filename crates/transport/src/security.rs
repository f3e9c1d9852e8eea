//! Which addresses a node may use, and whom it trusts there.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use omq_tokio::endpoint::Host;
use omq_tokio::{
    CurveKeypair, CurvePublicKey, CurveServerOptions, Endpoint, Options, PeerInfo, PeerPublicKey,
};

use super::keys::{self, Holder, KeyRing, PublicKey};
use super::{Role, TransportError};
use fogline_base::lock::lock;

/// The name of the cloud's key, and the start of that of any other which a fog is to trust in its place.
pub const CLOUD: &str = "cloud";

/// What a socket is for, which decides the keys that are good on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    /// Inputs and targets, and any dialling but a fog's of its cloud.
    #[default]
    Rows,
    /// Nodes of this role join here.
    Joining(Role),
    /// A broker's publishers and subscribers.
    Topics,
    /// A fog dials its cloud.
    Uplink,
}

/// The default has no keys, and so allows only loopback.
#[derive(Clone, Default)]
pub struct Security {
    curve: Option<Arc<Curve>>,
    insecure: bool,
    purpose: Purpose,
}

struct Curve {
    own: CurveKeypair,
    accept: KeyRing,
    upstream: KeyRing,
    /// The server key last tried at each endpoint. It outlives the dialers, which come and go.
    last_tried: Mutex<BTreeMap<String, PublicKey>>,
}

/// What a listening socket makes of a connected peer.
#[derive(PartialEq)]
pub(super) enum Authorization {
    /// With the name that its key is filed under, if keys are in use.
    Admitted(Option<Arc<str>>),
    Revoked,
}

impl Security {
    /// Reads the directory that [`keys`] describes. `insecure` allows any address without one.
    pub fn load(
        keys: Option<&Path>,
        own_name: &str,
        insecure: bool,
    ) -> Result<Self, TransportError> {
        let curve = match keys {
            Some(dir) => Some(Arc::new(Curve {
                own: keys::read_own(dir, own_name)?,
                accept: KeyRing::open(dir.join(keys::ACCEPT_DIR)),
                upstream: KeyRing::open(dir.join(keys::UPSTREAM_DIR)),
                last_tried: Mutex::default(),
            })),
            None => None,
        };
        Ok(Self {
            curve,
            insecure,
            purpose: Purpose::default(),
        })
    }

    pub fn only_for(&self, purpose: Purpose) -> Self {
        Security {
            purpose,
            ..self.clone()
        }
    }

    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// Whether the operator allows any address without protection.
    pub fn is_insecure(&self) -> bool {
        self.insecure
    }

    /// The bytes that ZMTP, and CURVE if it is on, add to a message of `len` bytes.
    pub fn framing(&self) -> fn(usize) -> u64 {
        // A command name, a nonce, an authentication tag and flags.
        const CURVE_BYTES: usize = 8 + 8 + 16 + 1;
        fn header(len: usize) -> u64 {
            if len <= usize::from(u8::MAX) { 2 } else { 9 }
        }
        match self.curve {
            Some(_) => |len| CURVE_BYTES as u64 + header(len + CURVE_BYTES),
            None => header,
        }
    }

    /// Refuses a public key that a running node would ignore with a warning.
    pub fn check_keys(&self) -> Result<(), TransportError> {
        let Some(curve) = &self.curve else {
            return Ok(());
        };
        curve.accept.check().and(curve.upstream.check())
    }

    /// Refuses, without binding it, an endpoint that is not allowed or that no peer could use.
    pub fn check_bind(&self, endpoint: &str) -> Result<(), TransportError> {
        self.endpoint(endpoint)?;
        match &self.curve {
            Some(curve) if curve.accept.keys_where(|_, _| true).is_empty() => {
                Err(TransportError::key(
                    curve.accept.dir(),
                    format!("it holds no public key, so nobody could connect to {endpoint}"),
                ))
            }
            _ => Ok(()),
        }
    }

    /// Refuses now an endpoint that dialling would refuse later.
    pub fn check_dial(&self, endpoint: &str) -> Result<(), TransportError> {
        self.dial_endpoint(endpoint).map(drop)
    }

    pub(super) fn dial_endpoint(&self, text: &str) -> Result<Endpoint, TransportError> {
        let endpoint = self.endpoint(text)?;
        if matches!(&endpoint, Endpoint::Tcp { host, port } if *host == Host::Wildcard || *port == 0)
        {
            return Err(TransportError::Wildcard(text.to_owned()));
        }
        match &self.curve {
            Some(curve) if self.trusted(curve).is_empty() => Err(TransportError::key(
                curve.upstream.dir(),
                format!("it holds no public key, and connecting needs that of {text}"),
            )),
            _ => Ok(endpoint),
        }
    }

    pub(super) fn endpoint(&self, text: &str) -> Result<Endpoint, TransportError> {
        let Ok(Endpoint::Tcp { host, port }) = text.parse() else {
            return Err(TransportError::Endpoint(text.to_owned()));
        };
        let is_loopback = match &host {
            Host::Ip(ip) => ip.is_loopback(),
            // What any other name resolves to can change after this check.
            Host::Name(name) => name.eq_ignore_ascii_case("localhost"),
            _ => false,
        };
        if is_loopback || self.insecure || self.curve.is_some() {
            Ok(Endpoint::Tcp { host, port })
        } else {
            Err(TransportError::Unprotected(text.to_owned()))
        }
    }

    pub(super) fn server(&self, options: Options) -> Options {
        let Some(curve) = &self.curve else {
            return options;
        };
        let (own, security) = (curve.own.clone(), self.clone());
        let server = CurveServerOptions::new()
            .authenticator(move |peer| security.accepted(&peer.public_key).is_some());
        options.curve_server_with_options(own, server)
    }

    pub(super) fn client(&self, options: Options, server: Option<PublicKey>) -> Options {
        match self.curve.as_ref().zip(server) {
            Some((curve, key)) => options.curve_client(curve.own.clone(), CurvePublicKey(key)),
            None => options,
        }
    }

    /// The keys that a server may hold, as the directory is now. Without CURVE, that is one `None`.
    pub(super) fn server_keys(&self) -> Vec<Option<PublicKey>> {
        let Some(curve) = &self.curve else {
            return vec![None];
        };
        curve.upstream.refresh();
        self.trusted(curve).into_iter().map(Some).collect()
    }

    fn trusted(&self, curve: &Curve) -> Vec<PublicKey> {
        let upstream = &curve.upstream;
        if self.purpose != Purpose::Uplink {
            return upstream.keys_where(|_, _| true);
        }
        // A key with no role is another fog's if it may also connect here.
        let has_cloud = !upstream.keys_where(|_, own| &*own.name == CLOUD).is_empty();
        let peers = curve.accept.keys_where(|_, _| true);
        upstream.keys_where(|key, own| {
            let is_spare = own.name.starts_with(CLOUD) && peers.binary_search(key).is_err();
            own.grant.role.is_none() && (!has_cloud || &*own.name == CLOUD || is_spare)
        })
    }

    /// [`Self::server_keys`], from the one that worked at `endpoint` or was being tried there.
    ///
    /// With many fogs and a slow link, a dialer may be given up before it has tried them all.
    pub(super) fn keys_to_try(&self, endpoint: &str) -> impl Iterator<Item = Option<PublicKey>> {
        let last_tried = || {
            let last_tried = &self.curve.as_ref()?.last_tried;
            Some(lock(last_tried))
        };
        let mut keys = self.server_keys();
        let last = last_tried().and_then(|tried| tried.get(endpoint).copied());
        let start = keys.iter().position(|key| *key == last);
        keys.rotate_left(start.unwrap_or(0));
        keys.into_iter().inspect(move |key| {
            if let Some((mut tried, key)) = last_tried().zip(*key) {
                tried.insert(endpoint.to_owned(), key);
            }
        })
    }

    pub(super) fn has_keys(&self) -> bool {
        self.curve.is_some()
    }

    /// Its holder, if that may connect for this purpose.
    pub(super) fn accepted(&self, key: &PublicKey) -> Option<Holder> {
        let curve = self.curve.as_ref()?;
        curve.accept.holder_of(key).filter(|Holder { grant, .. }| {
            match (self.purpose, grant.role) {
                (Purpose::Topics, _) => true,
                _ if grant.is_for_some_topics() => false,
                (Purpose::Joining(wanted), Some(role)) => role == wanted,
                _ => true,
            }
        })
    }

    pub(super) fn refresh_accepted(&self) {
        if let Some(curve) = &self.curve {
            curve.accept.refresh();
        }
    }

    pub(super) fn authorization(&self, peer: &PeerInfo) -> Authorization {
        if !self.has_keys() {
            return Authorization::Admitted(None);
        }
        let name = match &peer.authentication.public_key {
            Some(PeerPublicKey::Curve(key)) => self.accepted(key).map(|holder| holder.name),
            _ => None,
        };
        name.map_or(Authorization::Revoked, |name| {
            Authorization::Admitted(Some(name))
        })
    }
}

impl std::fmt::Debug for Security {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Security")
            .field("curve", &self.curve.is_some())
            .field("insecure", &self.insecure)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_allowed_without_keys() {
        let open = Security::load(None, "node", true).unwrap();
        for text in ["tcp://127.0.0.2:1", "tcp://[::1]:1", "tcp://localhost:1"] {
            assert!(Security::default().endpoint(text).is_ok(), "{text}");
        }
        for text in ["tcp://*:1", "tcp://[::]:1", "tcp://localhost.invalid:1"] {
            let refusal = Security::default().endpoint(text);
            assert!(matches!(refusal, Err(TransportError::Unprotected(_))));
            assert!(open.endpoint(text).is_ok(), "{text}");
        }
        for text in ["", "127.0.0.1:1", "udp://127.0.0.1:1", "tcp://[::1]:70000"] {
            let refusal = open.endpoint(text);
            assert!(matches!(refusal, Err(TransportError::Endpoint(_))));
        }
        assert!(open.check_dial("tcp://*:1").is_err());
    }
}
