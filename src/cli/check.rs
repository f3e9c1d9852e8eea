//! `--check`: finds what would stop a role, without binding or writing anything.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use rustix::fs::Access;

use super::Usage;
use crate::node::{broker, cloud, edge, fog};
use fogline_connectors::{check_inputs, check_sink, file_name};
use fogline_plan::graph::{Job, Target};
use fogline_transport::{Purpose, Security};

/// Prints what was found to be in order. Whatever the fault, the user can mend it: the status is 2.
pub(super) fn report(outcome: anyhow::Result<String>) -> anyhow::Result<()> {
    let summary = outcome.map_err(|error| Usage(format!("{error:#}")))?;
    Ok(writeln!(io::stdout(), "ok: {summary}")?)
}

pub(super) fn cloud(options: cloud::Options) -> anyhow::Result<String> {
    let access = &options.access;
    let mut listeners = vec![options.listen.clone()];
    let (http, out) = (options.http.address, options.out.clone());
    access.security.check_keys()?;
    directory(&options.data_dir)?;
    directory(&options.out)?;
    options.lanes.as_deref().map(directory).transpose()?;
    if let Some(trace) = &options.record {
        new_file(trace, [&options.data_dir, &options.out])?;
    }
    let (job, topics) = cloud::dry_run(&options)?;
    listeners.extend(targets(&job, &out, access)?);
    listening(&access.security, &listeners, http)?;
    let queries: Vec<_> = job.all_queries().map(|query| &*query.name).collect();
    Ok(format!(
        "the cloud would listen on {} (queries: {}; listed topics: {topics})",
        listeners[0],
        if queries.is_empty() {
            "none".to_owned()
        } else {
            queries.join(", ")
        },
    ))
}

pub(super) fn fog(
    fog: &fog::Options,
    broker: &broker::Options,
    job: Option<&Job>,
) -> anyhow::Result<String> {
    fog.security.check_keys()?;
    (fog.quota.iter()).try_for_each(|(_, dir)| directory(dir))?;
    fog.clouds
        .iter()
        .try_for_each(|cloud| fog.security.only_for(Purpose::Uplink).check_dial(cloud))?;
    if let Some(advertise) = &broker.advertise {
        // Port 0 stands for whichever the system will choose.
        let chosen = advertise.strip_suffix(":0").map(|host| format!("{host}:1"));
        let dialling = fog
            .security
            .check_dial(chosen.as_ref().unwrap_or(advertise));
        dialling.with_context(|| format!("--advertise {advertise}"))?;
    }
    let listeners = [
        fog.listen.as_ref(),
        broker.publish_listen.as_ref(),
        broker.subscribe_listen.as_ref(),
        broker.broker_listen.as_ref().or(broker.advertise.as_ref()),
    ];
    let inputs = fog
        .edge
        .as_ref()
        .map(|edge| inputs(edge, job))
        .transpose()?;
    let (own, verdict) = inputs.unzip();
    let listeners = listeners.into_iter().flatten().chain(own.iter().flatten());
    listening(&fog.security, listeners, fog.http.address)?;
    let listen = (fog.listen.as_ref()).map(|endpoint| format!("listen on {endpoint} and "));
    Ok(format!(
        "fog {} would {}connect to {}{}",
        fog.name,
        listen.unwrap_or_default(),
        fog.clouds.join(" or "),
        verdict
            .map(|verdict| format!(" ({verdict})"))
            .unwrap_or_default()
    ))
}

/// Gives the endpoints that they and the sinks of the edge's own queries would bind, and a verdict.
fn inputs(edge: &edge::Options, job: Option<&Job>) -> anyhow::Result<(Vec<String>, &'static str)> {
    directory(&edge.data_dir)?;
    directory(&edge.queries.out)?;
    let mut listeners = check_inputs(&edge.intake, &edge.access, job)?;
    if let Some(part) = job.and_then(Job::edge_part) {
        listeners.extend(targets(part, &edge.queries.out, &edge.access)?);
    }
    let verdict = match job {
        _ if edge.intake.inputs.is_empty() => "it has no --input",
        Some(_) => "its inputs fit the job",
        None => "--against JOB.sql would compare its inputs with a job",
    };
    Ok((listeners, verdict))
}

/// Gives the endpoints that they would bind. Queries may share one.
fn targets(
    job: &Job,
    out: &Path,
    access: &fogline_connectors::Access,
) -> anyhow::Result<BTreeSet<String>> {
    let mut listeners = BTreeSet::new();
    for query in job.queries() {
        if let Target::File(format) = query.target {
            let path = out.join(file_name(&query.name, format));
            ensure!(
                !path.is_dir(),
                "cannot write {}: it is a directory",
                path.display()
            );
        }
        listeners
            .extend(check_sink(query, access).with_context(|| format!("query `{}`", query.name))?);
    }
    Ok(listeners)
}

pub(super) fn edge(edge: &edge::Options, job: Option<&Job>) -> anyhow::Result<String> {
    let security = &edge.access.security;
    security.check_keys()?;
    edge.fogs
        .iter()
        .try_for_each(|fog| security.check_dial(fog))?;
    let (listeners, inputs) = inputs(edge, job)?;
    listening(security, &listeners, edge.http.address)?;
    let fogs = edge.fogs.join(" or ");
    Ok(format!(
        "edge {} would connect to {fogs} ({inputs})",
        edge.name
    ))
}

/// Each endpoint must be allowed, and have a port to itself.
fn listening<'a>(
    security: &Security,
    endpoints: impl IntoIterator<Item = &'a String>,
    http: Option<SocketAddr>,
) -> anyhow::Result<()> {
    let mut taken = Vec::from_iter(http.map(|address| format!("http://{address}")));
    for endpoint in endpoints {
        security.check_bind(endpoint)?;
        if let Some(other) = taken.iter().find(|other| clash(other, endpoint)) {
            bail!("cannot listen on both {other} and {endpoint}: give each its own port");
        }
        taken.push(endpoint.clone());
    }
    Ok(())
}

fn clash(one: &str, other: &str) -> bool {
    let places = [one, other].map(|url| url.split_once("://")?.1.rsplit_once(':'));
    let [Some((host, port)), Some((other_host, other_port))] = places else {
        return false;
    };
    let is_any = |host| matches!(host, "*" | "0.0.0.0" | "[::]");
    let is_fixed = port.parse().is_ok_and(|port: u16| port > 0);
    let address = |host| {
        if host == "localhost" {
            "127.0.0.1"
        } else {
            host
        }
    };
    is_fixed
        && port == other_port
        && (address(host) == address(other_host) || is_any(host) || is_any(other_host))
}

/// This user must be able to write in it, or to make it.
fn directory(path: &Path) -> anyhow::Result<()> {
    let context = || format!("cannot use the directory {}", path.display());
    let absolute = std::path::absolute(path).with_context(context)?;
    let mut ancestors = absolute.ancestors();
    let nearest = ancestors.find(|path| path.symlink_metadata().is_ok());
    let nearest = nearest.with_context(context)?;
    ensure!(
        nearest.is_dir(),
        "{}: {} is not a directory",
        context(),
        nearest.display()
    );
    rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK).with_context(|| {
        format!(
            "{}: this user cannot write in {}",
            context(),
            nearest.display()
        )
    })
}

/// Its directory must exist, unless it is among those that are `made_first`.
fn new_file(path: &Path, made_first: [&Path; 2]) -> anyhow::Result<()> {
    let absolute = std::path::absolute(path)?;
    let parent = absolute.parent().unwrap_or(&absolute);
    let is_made = |dir| std::path::absolute(dir).is_ok_and(|dir| dir.starts_with(parent));
    ensure!(
        !path.is_dir(),
        "cannot create {}: it is a directory",
        path.display()
    );
    ensure!(
        parent.exists() || made_first.into_iter().any(is_made),
        "cannot create {}: its directory does not exist",
        path.display()
    );
    directory(parent)
}
