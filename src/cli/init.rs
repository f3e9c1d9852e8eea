//! `fogline init`: a folder with keys and a config for each node.

mod node;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Usage;
use super::role::node_name;
use fogline_connectors::InputSpec;
use node::{Node, Role};

const CLOUD_PORT: u16 = 7400;
const LOOPBACK: &str = "127.0.0.1";

/// Write keys and a ready config for each node
#[derive(clap::Args)]
pub struct Args {
    /// Where to make the folders. Run it again with new names to add nodes
    dir: PathBuf,
    /// Where fogs reach the cloud [default: 127.0.0.1:7400]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = place)]
    cloud: Option<Place>,
    /// A fog, and where edges reach it [default: fog-1]
    #[arg(long, value_name = "NAME[@HOST[:PORT]]", value_delimiter = ',', value_parser = placed_name)]
    fog: Vec<(String, Place)>,
    /// An edge [default: edge-1]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = node_name)]
    edge: Vec<String>,
    /// A site: one process that is both a fog and an edge. With one, no fog or edge is made by default
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = node_name)]
    site: Vec<String>,
    /// What each of the new sites reads. A relative path starts at the site's folder
    #[arg(long, value_name = "TABLE=PLACE", num_args = 1.., requires = "site", value_parser = input)]
    input: Vec<String>,
    /// A publisher that may push rows to the edges [default: replay]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = node_name)]
    client: Vec<String>,
    /// Also let the new fogs and clients connect to every fog's broker
    #[arg(long)]
    topics: bool,
    /// Limit the new clients to topics, and to publishing under these prefixes [default with --subscribe: none]
    #[arg(long, value_name = "PREFIX", num_args = 1.., requires_all = ["topics", "client"])]
    publish: Vec<String>,
    /// Limit the new clients to topics, and to receiving those under these prefixes [default with --publish: none]
    #[arg(long, value_name = "PREFIX", num_args = 1.., requires_all = ["topics", "client"])]
    subscribe: Vec<String>,
}

#[derive(Clone)]
struct Place {
    host: String,
    port: Option<u16>,
}

impl Default for Place {
    fn default() -> Self {
        let host = LOOPBACK.to_owned();
        Self { host, port: None }
    }
}

impl Place {
    fn endpoint(&self, default_port: u16) -> String {
        format!("tcp://{}:{}", self.host, self.port.unwrap_or(default_port))
    }
}

fn place(text: &str) -> Result<Place, &'static str> {
    let invalid = "expected a host, perhaps with a port, such as cloud.example.com:7400";
    let authority: axum::http::uri::Authority = text.parse().map_err(|_| invalid)?;
    let (host, port) = (authority.host().to_owned(), authority.port_u16());
    let is_whole = port.map_or(text == host, |port| port > 0 && !text.contains('@'));
    let place = (is_whole && !host.is_empty()).then_some(Place { host, port });
    place.ok_or(invalid)
}

fn placed_name(text: &str) -> anyhow::Result<(String, Place)> {
    match text.split_once('@') {
        Some((name, at)) => Ok((node_name(name)?, place(at).map_err(anyhow::Error::msg)?)),
        None => Ok((node_name(text)?, Place::default())),
    }
}

/// It is kept as it was written, since showing it would leave out a password.
fn input(text: &str) -> Result<String, String> {
    text.parse::<InputSpec>().map(|_| text.to_owned())
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (dir, has_topics, inputs) = (args.dir.clone(), args.topics, args.input.clone());
    let context = || format!("cannot set up {}", dir.display());
    let mut nodes = Node::find_all(&dir).with_context(context)?;
    let old = nodes.len();
    let new = plan(args, &nodes);
    check(&nodes, &new)?;
    if new.is_empty() {
        return add_roles(&dir, &nodes);
    }
    nodes.extend(new);

    for node in &nodes[old..] {
        node.create(&nodes, &inputs).with_context(context)?;
    }
    // Two old nodes are left alone, so a key that was removed stays removed.
    for (index, node) in nodes.iter().enumerate().skip(old) {
        for other in &nodes[..index] {
            node.introduce(other, has_topics).with_context(context)?;
        }
    }
    let mut out = std::io::stdout().lock();
    writeln!(out, "Copy each folder to its machine, and run:")?;
    for node in &nodes[old..] {
        writeln!(out, "  {}", node.command(!inputs.is_empty()))?;
    }
    writeln!(
        out,
        "With a package installed, `sudo fogline-setup FOLDER` runs a node as a service."
    )?;
    if old > 0 {
        writeln!(out, "Copy keys/ again to the nodes that were there before.")?;
    }
    Ok(())
}

/// For a folder of a release whose keys had none.
fn add_roles(dir: &Path, nodes: &[Node]) -> anyhow::Result<()> {
    let counts = nodes.iter().map(|node| node.add_roles(nodes));
    let count = counts.sum::<std::io::Result<usize>>();
    match count.with_context(|| format!("cannot change {}", dir.display()))? {
        0 => Err(Usage(format!(
            "{} is already set up; add to it with --site, --fog, --edge or --client",
            dir.display()
        ))
        .into()),
        count => Ok(writeln!(
            std::io::stdout(),
            "{count} key files now have their roles. Copy keys/ again to each node."
        )?),
    }
}

/// The nodes to add. The first run makes one of each role that it is given no names for.
fn plan(mut args: Args, old: &[Node]) -> Vec<Node> {
    if old.is_empty() {
        args.cloud.get_or_insert_default();
        if args.edge.is_empty() && args.site.is_empty() {
            args.edge.push("edge-1".to_owned());
        }
        if args.fog.is_empty() && !args.edge.is_empty() {
            args.fog.push(("fog-1".to_owned(), Place::default()));
        }
        if args.client.is_empty() {
            args.client.push("replay".to_owned());
        }
    }
    let node = |role, name: &str, endpoint| Node::new(&args.dir, role, name, endpoint);
    let cloud = args.cloud.map(|place| place.endpoint(CLOUD_PORT));
    let mut new = Vec::from_iter(cloud.map(|at| node(Role::Cloud, "cloud", Some(at))));
    for (name, place) in &args.fog {
        let is_free = |at: &String| old.iter().chain(&new).all(|n| n.endpoint() != Some(at));
        let mut candidates = (CLOUD_PORT + 1..=u16::MAX).map(|port| place.endpoint(port));
        let endpoint = candidates.find(|at| place.port.is_some() || is_free(at));
        new.push(node(Role::Fog, name, endpoint));
    }
    new.extend(args.edge.iter().map(|name| node(Role::Edge, name, None)));
    new.extend(args.site.iter().map(|name| node(Role::Site, name, None)));
    for name in &args.client {
        let mut client = node(Role::Client, name, None);
        if !(args.publish.is_empty() && args.subscribe.is_empty()) {
            client.grant.publish = Some(args.publish.clone());
            client.grant.subscribe = Some(args.subscribe.clone());
        }
        new.push(client);
    }
    new
}

/// Runs before anything is written, so that a refusal changes nothing.
fn check(old: &[Node], new: &[Node]) -> Result<(), Usage> {
    let has = |nodes: &[Node], role| nodes.iter().any(|node| node.role == role);
    if has(new, Role::Edge) && !has(new, Role::Fog) && !has(old, Role::Fog) {
        return Err(Usage(
            "an edge needs a fog to join; add --fog NAME, or make it a --site".into(),
        ));
    }
    for (index, node) in new.iter().enumerate() {
        let folder = node.folder();
        if folder.exists() {
            let message = format!("{} exists; keys are never overwritten", folder.display());
            return Err(Usage(message));
        }
        if new[..index].iter().any(|other| other.folder() == folder) {
            return Err(Usage(format!("two nodes are named `{}`", node.name())));
        }
    }
    Ok(())
}
