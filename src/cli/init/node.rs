//! One node's folder: its keys, its config and the public keys of its neighbours.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::observe::Token;
use fogline_transport::Grant;
use fogline_transport::keys::{self, ACCEPT_DIR, PUBLIC_EXTENSION, SECRET_EXTENSION, UPSTREAM_DIR};

const KEYS_DIR: &str = "keys";
const TOKEN_FILE: &str = "token";
/// Where others reach the node, for the configs that later runs write.
const ENDPOINT_FILE: &str = "endpoint";
/// A client's limits, for the nodes that later runs add.
const GRANT_FILE: &str = "grant.toml";
const EXAMPLE_INPUT: &str = "readings=mqtt://localhost:1883/sensors/#";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Cloud,
    Fog,
    Edge,
    /// A fog with inputs of its own, and no edges.
    Site,
    Client,
}

impl Role {
    fn upstream(self) -> Option<Self> {
        match self {
            Self::Cloud => None,
            Self::Fog | Self::Site => Some(Self::Cloud),
            Self::Edge => Some(Self::Fog),
            Self::Client => Some(Self::Edge),
        }
    }

    /// With topics, a fog is also dialled by other fogs and by clients.
    fn dials(self, listener: Self, has_topics: bool) -> bool {
        self.upstream() == Some(listener)
            || (self, listener) == (Self::Client, Self::Site)
            || (has_topics && matches!(listener, Self::Fog | Self::Site) && self != Self::Cloud)
    }

    fn of_key(self) -> Option<fogline_transport::Role> {
        match self {
            Self::Cloud => None,
            Self::Fog | Self::Site => Some(fogline_transport::Role::Fog),
            Self::Edge => Some(fogline_transport::Role::Edge),
            Self::Client => Some(fogline_transport::Role::Client),
        }
    }

    fn config_file(self) -> Option<&'static str> {
        match self {
            Self::Cloud => Some("cloud.toml"),
            Self::Fog | Self::Site => Some("fog.toml"),
            Self::Edge => Some("edge.toml"),
            Self::Client => None,
        }
    }
}

pub struct Node {
    pub role: Role,
    pub grant: Grant,
    name: String,
    folder: PathBuf,
    endpoint: Option<String>,
}

impl Node {
    pub fn new(dir: &Path, role: Role, name: &str, endpoint: Option<String>) -> Self {
        Self {
            role,
            grant: Grant {
                role: role.of_key(),
                ..Grant::default()
            },
            name: name.to_owned(),
            folder: dir.join(name),
            endpoint,
        }
    }

    /// The nodes that earlier runs made in `dir`, by name.
    pub fn find_all(dir: &Path) -> io::Result<Vec<Self>> {
        if !dir.exists() {
            return Ok(Vec::new());
        }
        let mut nodes = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let folder = entry.path();
            let has_config =
                |role: &Role| role.config_file().is_some_and(|f| folder.join(f).exists());
            let role = [Role::Cloud, Role::Fog, Role::Edge]
                .into_iter()
                .find(has_config);
            let endpoint = fs::read_to_string(folder.join(ENDPOINT_FILE)).ok();
            let role = match role {
                Some(Role::Fog) if endpoint.is_none() => Role::Site,
                role => role.unwrap_or(Role::Client),
            };
            let mut node = Self::new(
                dir,
                role,
                &entry.file_name().to_string_lossy(),
                endpoint.map(|text| text.trim().to_owned()),
            );
            if node.own_key(PUBLIC_EXTENSION).exists() {
                let file = folder.join(GRANT_FILE);
                if file.exists() {
                    let named = |error| io::Error::other(format!("{}: {error}", file.display()));
                    node.grant = toml::from_str(&fs::read_to_string(&file)?).map_err(named)?;
                }
                nodes.push(node);
            }
        }
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(nodes)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn endpoint(&self) -> Option<&String> {
        self.endpoint.as_ref()
    }

    /// `inputs` are for a site.
    pub fn create(&self, all: &[Self], inputs: &[String]) -> io::Result<()> {
        let key = keys::generate();
        write_private(&self.own_key(SECRET_EXTENSION), &key.secret)?;
        write_private(&self.own_key(PUBLIC_EXTENSION), &key.public)?;
        if let Some(endpoint) = &self.endpoint {
            write_private(&self.folder.join(ENDPOINT_FILE), endpoint)?;
        }
        if self.grant.is_for_some_topics() {
            write_private(&self.folder.join(GRANT_FILE), self.grant.to_text().trim())?;
        }
        if self.role == Role::Cloud {
            let token = Token::generate().map_err(|error| io::Error::other(error.to_string()))?;
            write_private(&self.folder.join(TOKEN_FILE), token.reveal())?;
        }
        match self.role.config_file() {
            Some(file) => {
                let mut config = self.config(all, inputs).to_string();
                if self.role == Role::Site && inputs.is_empty() {
                    config += &format!("# input = [\"{EXAMPLE_INPUT}\"]");
                }
                write_private(&self.folder.join(file), config.trim())
            }
            None => Ok(()),
        }
    }

    /// Gives each the other's public key, if one of them dials the other.
    pub fn introduce(&self, other: &Self, has_topics: bool) -> io::Result<()> {
        for (dialer, listener) in [(self, other), (other, self)] {
            let is_barred = dialer.grant.is_for_some_topics() && listener.role == Role::Edge;
            if dialer.role.dials(listener.role, has_topics) && !is_barred {
                dialer.trust(listener, UPSTREAM_DIR)?;
                listener.trust(dialer, ACCEPT_DIR)?;
            }
        }
        Ok(())
    }

    /// How to start it.
    pub fn command(&self, has_inputs: bool) -> String {
        let path = self
            .folder
            .join(self.role.config_file().unwrap_or(KEYS_DIR));
        let path = path.display();
        match self.role {
            Role::Cloud => format!("fogline cloud --config {path} --job JOB.sql"),
            Role::Site if !has_inputs => {
                format!("fogline fog --config {path} --input TABLE=SOURCE")
            }
            Role::Fog | Role::Site => format!("fogline fog --config {path}"),
            Role::Edge => format!("fogline edge --config {path} --input TABLE=SOURCE"),
            Role::Client => {
                let command = match &self.grant.publish {
                    None => "replay FILE --to",
                    Some(prefixes) if prefixes.is_empty() => "sub PREFIX --from",
                    Some(_) => "pub TOPIC --to",
                };
                format!(
                    "fogline {command} ENDPOINT --keys {path} --name {}",
                    self.name
                )
            }
        }
    }

    fn own_key(&self, extension: &str) -> PathBuf {
        let file = format!("{}.{extension}", self.name);
        self.folder.join(KEYS_DIR).join(file)
    }

    fn key_file(&self, peer: &Self, dir: &str) -> PathBuf {
        let file = format!("{}.{PUBLIC_EXTENSION}", peer.name);
        self.folder.join(KEYS_DIR).join(dir).join(file)
    }

    /// What the file of a peer's key holds. Only a fog dials several roles, and other programs read the rest.
    fn entry(&self, peer: &Self, dir: &str) -> io::Result<String> {
        let key = fs::read_to_string(peer.own_key(PUBLIC_EXTENSION))?;
        let has_grant = dir == ACCEPT_DIR || matches!(self.role, Role::Fog | Role::Site);
        let grant = Some(peer.grant.to_text()).filter(|_| has_grant);
        let text = format!("{}\n{}", key.trim(), grant.unwrap_or_default());
        Ok(text.trim().to_owned())
    }

    fn trust(&self, peer: &Self, dir: &str) -> io::Result<()> {
        write_private(&self.key_file(peer, dir), &self.entry(peer, dir)?)
    }

    /// Completes the files that hold only a peer's key, and returns how many those were.
    pub fn add_roles(&self, peers: &[Self]) -> io::Result<usize> {
        let mut count = 0;
        // A node whose config has been renamed would pass for a client.
        let accepts_others = |peer: &Self| peer.folder.join(KEYS_DIR).join(ACCEPT_DIR).exists();
        let is_known = |peer: &&Self| peer.role != Role::Client || !accepts_others(peer);
        for peer in peers.iter().filter(is_known) {
            for dir in [ACCEPT_DIR, UPSTREAM_DIR] {
                if let Ok(text) = fs::read_to_string(self.key_file(peer, dir))
                    && let Some((key, _)) = self.entry(peer, dir)?.split_once('\n')
                    && key == text.trim()
                {
                    self.trust(peer, dir)?;
                    count += 1;
                }
            }
        }
        Ok(count)
    }

    fn config(&self, all: &[Self], inputs: &[String]) -> toml::Table {
        let with_role = |role| all.iter().filter(move |node| Some(node.role) == role);
        let upstream = with_role(self.role.upstream()).filter_map(|node| node.endpoint.clone());
        let mut upstream: Vec<_> = upstream.collect();
        let mut config = toml::Table::new();
        let mut set = |key: &str, value: toml::Value| config.insert(key.to_owned(), value);
        set("keys", KEYS_DIR.into());
        if let Some(endpoint) = &self.endpoint {
            set("listen", listen_endpoint(endpoint).into());
        }
        match self.role {
            Role::Cloud => {
                let edges = with_role(Some(Role::Edge))
                    .chain(with_role(Some(Role::Site)))
                    .count();
                set("expect-edges", (edges.max(1) as i64).into());
                set("data-dir", "data".into());
                set("out", "out".into());
                set("token-file", TOKEN_FILE.into());
            }
            Role::Fog | Role::Site => {
                set("name", self.name.as_str().into());
                set("cloud", upstream.pop().unwrap_or_default().into());
                if self.role == Role::Site {
                    set("data-dir", "data".into());
                    if !inputs.is_empty() {
                        set("input", inputs.to_vec().into());
                    }
                }
            }
            Role::Edge => {
                // Each edge prefers a different fog, and keeps the rest for failover.
                let edges = with_role(Some(Role::Edge));
                let earlier = edges.take_while(|edge| edge.name != self.name).count();
                let first = earlier.checked_rem(upstream.len()).unwrap_or(0);
                upstream.rotate_left(first);
                set("name", self.name.as_str().into());
                set("fog", upstream.into());
                set("data-dir", "data".into());
            }
            Role::Client => {}
        }
        config
    }
}

/// Behind NAT, the address that others use is not one that the node can bind.
fn listen_endpoint(endpoint: &str) -> String {
    let (host, port) = endpoint.rsplit_once(':').unwrap_or_default();
    match host.trim_start_matches("tcp://") {
        "127.0.0.1" | "localhost" | "[::1]" => endpoint.to_owned(),
        host if host.starts_with('[') => format!("tcp://[::]:{port}"),
        _ => format!("tcp://0.0.0.0:{port}"),
    }
}

/// The mode is set as the file is made, so there is no moment at which others can open it.
fn write_private(path: &Path, line: &str) -> io::Result<()> {
    if let Some(dir) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    }
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(0o600);
    writeln!(options.open(path)?, "{line}")
}
