//! Starts a cloud, fogs and edges with the same commands that a user would type.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::Context;

use super::Folders;
use super::children::Children;
use super::plan::Plan;
use crate::observe::Client;
use fogline_connectors::InputSpec;
use fogline_protocol::status::CloudStatus;

/// Each has one edge.
pub const FOGS: usize = 4;
const CLOUD: &str = "cloud";

pub struct Cluster {
    children: Children,
    api_address: SocketAddr,
    api: Client,
}

impl Cluster {
    pub fn start(plan: &Plan, folders: &Folders) -> anyhow::Result<Self> {
        let job = folders.logs.join("job.sql");
        fs::write(&job, plan.job.sql())
            .with_context(|| format!("cannot write {}", job.display()))?;
        let mut ports = free_ports(3 * FOGS + 2)
            .context("cannot find free ports")?
            .into_iter();
        let mut next_address = || ports.next().expect("there is one for each socket");
        let mut children = Children::new(&folders.logs);

        let (cloud, api_address) = (endpoint(next_address()), next_address());
        // One fog's rush hour is half the budget. Between closer bounds, `rcs` would undo each move.
        let uplink_min = plan.uplink_max.0 / 3.0;
        let flags = Flags::new("cloud", api_address)
            .with("job", &job)
            .with("listen", &cloud)
            .with("data-dir", folders.scratch.join(CLOUD))
            .with("out", &folders.results)
            .with("policy", plan.policy.to_string())
            .with("period", "250ms")
            .with("uplink-max", format!("{}B/s", plan.uplink_max.0))
            .with("uplink-min", format!("{uplink_min}B/s"))
            .with("expect-edges", FOGS.to_string())
            .with_inputs(&plan.lookups);
        children.start(CLOUD, &flags.0)?;

        for number in 1..=FOGS {
            let (fog, edge) = (format!("fog-{number}"), edge_name(number));
            let listen = endpoint(next_address());
            let flags = Flags::new("fog", next_address())
                .with("name", &fog)
                .with("cloud", &cloud)
                .with("listen", &listen);
            children.start(&fog, &flags.0)?;
            let flags = Flags::new("edge", next_address())
                .with("name", &edge)
                .with("fog", &listen)
                .with("data-dir", folders.scratch.join(&edge))
                .with("speed", plan.speed.to_string())
                .with("shard", format!("{number}/{FOGS}"))
                .with_inputs(&plan.streams);
            children.start(&edge, &flags.0)?;
        }
        Ok(Self {
            children,
            api_address,
            api: Client::new(&api_address.to_string(), None)?,
        })
    }

    pub fn api_address(&self) -> SocketAddr {
        self.api_address
    }

    /// `None` while the cloud is starting.
    pub fn status(&self) -> Option<CloudStatus> {
        self.api.status().ok()
    }

    /// It is an error if any node has failed.
    pub fn have_edges_ended(&mut self) -> anyhow::Result<bool> {
        let mut edges = (1..=FOGS).map(edge_name);
        edges.try_fold(true, |all, edge| {
            Ok(all && self.children.has_finished(&edge)?)
        })
    }
}

fn edge_name(number: usize) -> String {
    format!("edge-{number}")
}

/// They are all held at once, so that no two are the same.
pub fn free_ports(count: usize) -> std::io::Result<Vec<SocketAddr>> {
    let held = (0..count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let held = held.collect::<Result<Vec<_>, _>>()?;
    held.iter().map(TcpListener::local_addr).collect()
}

pub fn endpoint(address: SocketAddr) -> String {
    format!("tcp://{address}")
}

pub struct Flags(pub Vec<OsString>);

impl Flags {
    pub fn new(role: &str, http: SocketAddr) -> Self {
        Self(vec![role.into()]).with("http", http.to_string())
    }

    pub fn with(mut self, flag: &str, value: impl AsRef<OsStr>) -> Self {
        let mut argument = OsString::from(format!("--{flag}="));
        argument.push(value);
        self.0.push(argument);
        self
    }

    fn with_inputs(self, inputs: &[InputSpec]) -> Self {
        let add = |flags: Self, input: &InputSpec| flags.with("input", input.to_string());
        inputs.iter().fold(self, add)
    }
}
