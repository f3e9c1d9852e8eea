//! Puts another job's edge part in place of the running one, between two batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use bytes::Bytes;
use tracing::{error, info, warn};

use super::Synced;
use super::engine::Engine;
use crate::node::edge::declarations::Declarations;
use fogline_connectors::OpenedSinks;
use fogline_plan::engine::{Global, Local};
use fogline_plan::graph::{Job, Query, TableKind};
use fogline_protocol::job_change::{Effect, Revision, affected};
use fogline_protocol::loaded_job::{LoadedJob, decode_lookups};
use fogline_protocol::status::EdgeQuery;

pub struct NextJob {
    pub job: Job,
    /// A table that is not among them keeps its rows.
    pub lookups: Vec<(String, Bytes)>,
    pub declarations: Declarations,
    /// By each table's name in lower case, the time up to which its rows have been spooled.
    pub progress: BTreeMap<String, i64>,
    /// Where the spool stands, for queries that have had none of its batches.
    pub synced: Synced,
}

impl Engine {
    /// A job that cannot run here leaves the old one running, and is reported as stopped.
    pub(super) fn follow(&mut self, next: NextJob) -> anyhow::Result<()> {
        let job = Arc::new(next.job);
        for (table, time) in next.progress {
            let known = self.progress.entry(table).or_insert(time);
            *known = time.max(*known);
        }
        self.local.flush()?;
        self.collect_results();
        self.refused.clear();
        match self.prepare(&job, &next.lookups) {
            Ok(None) => {}
            Ok(Some((revision, sinks, global))) => {
                if !self.has_queries() {
                    self.saving.note_batch(0, next.synced);
                }
                for name in affected(&self.loaded.job, &job, Effect::Reset) {
                    warn!("`{name}` has changed, so it starts afresh on this edge");
                }
                for Query { name, .. } in self.loaded.job.queries() {
                    if !job
                        .queries()
                        .iter()
                        .any(|query| query.name.eq_ignore_ascii_case(name))
                    {
                        warn!("the job no longer runs `{name}` on this edge");
                    }
                }
                self.targets.change_job(&revision, sinks)?;
                self.counts.retain(|name, _| !revision.fresh.contains(name));
                self.local = Local::around(global, &revision.loaded.lookups)?;
                self.loaded = revision.loaded;
                self.checkpoint(false)?;
                self.saving.is_urgent = true;
                let names = Vec::from_iter(job.queries().iter().map(|query| &*query.name));
                match names.is_empty() {
                    true => info!("no query runs on this edge any more"),
                    false => info!("running on this edge: {}", names.join(", ")),
                }
            }
            Err(error) => {
                error!("this edge goes on with the queries that it had: {error:#}");
                let going_on = affected(&self.loaded.job, &job, Effect::GoesOn);
                let others = job
                    .queries()
                    .iter()
                    .filter(|query| !going_on.contains(&query.name));
                self.refused.extend(others.map(|query| EdgeQuery {
                    name: query.name.clone(),
                    stopped: Some(format!("{error:#}")),
                    ..EdgeQuery::default()
                }));
            }
        }
        self.converter.follow(&self.loaded.job, &next.declarations);
        self.report();
        Ok(())
    }

    /// All of a change that can be refused. `None` if it changes nothing.
    fn prepare(
        &mut self,
        job: &Arc<Job>,
        lookups: &[(String, Bytes)],
    ) -> anyhow::Result<Option<(Revision, OpenedSinks, Global)>> {
        let (old, mut lookups) = (
            &self.loaded,
            decode_lookups(job, lookups).map_err(|why| anyhow!(why))?,
        );
        lookups.retain(|name, _| job.looks_up(name));
        for table in job.tables() {
            let name = &table.name;
            if table.kind != TableKind::Lookup || !job.looks_up(name) || lookups.contains_key(name)
            {
                continue;
            }
            match (old.lookups.get(name)).filter(|_| old.job.tables().contains(table)) {
                Some(rows) => lookups.insert(name.clone(), rows.clone()),
                None => bail!("the rows of the lookup table `{name}` have yet to come"),
            };
        }
        let is_same = old.job.fingerprint() == job.fingerprint() && old.lookups == lookups;
        if is_same && !self.local.global().has_stopped_queries() {
            return Ok(None);
        }
        let job = job.clone();
        let revision = Revision::between(&old.job, LoadedJob { job, lookups });
        let sinks = self.targets.sinks.open(&revision.loaded.job)?;
        let mut global = revision.take_over(self.local.global(), &self.progress)?;
        global.limit_state(self.options.state_limit);
        Ok(Some((revision, sinks, global)))
    }
}
