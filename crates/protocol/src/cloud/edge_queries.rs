//! What the cloud shows of the queries that run on the edges.

use super::Cloud;
use crate::message::RowTotals;
use crate::status::{EdgeQuery, QuerySummary, SinkSummary};
use fogline_plan::graph::{Job, Query};

/// The most that is kept of any text that an edge reports.
const MAX_CHARS: usize = 400;

/// Keeps one report for each of the job's queries, with text that is fit for a terminal.
pub(super) fn bounded(job: &Job, mut totals: RowTotals) -> RowTotals {
    let mut reports = std::mem::take(&mut totals.queries);
    for query in queries(job) {
        let Some(index) = reports.iter().position(|own| own.name == query.name) else {
            continue;
        };
        let mut own = reports.swap_remove(index);
        let mut texts = Vec::from_iter(&mut own.stopped);
        if let Some(sink) = &mut own.sink {
            sink.query.clone_from(&query.name);
            texts.extend([&mut sink.target].into_iter().chain(&mut sink.stalled));
        }
        texts.into_iter().for_each(tame);
        totals.queries.push(own);
    }
    totals.rejection.reason.iter_mut().for_each(tame);
    totals
}

fn tame(text: &mut String) {
    let chars = text.chars().filter(|c| !c.is_control());
    *text = chars.take(MAX_CHARS).collect();
}

fn queries(job: &Job) -> &[Query] {
    job.edge_part().map_or(&[], Job::queries)
}

impl Cloud {
    /// Each after the name of its edge.
    fn reports<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = (&'a str, &'a EdgeQuery)> {
        let members = self.ledger.edge_registry.members.iter();
        let members = members.filter(|(_, member)| !member.forgotten);
        members.filter_map(|(edge, member)| {
            let mut reports = member.totals.queries.iter();
            Some((edge.as_str(), reports.find(|own| own.name == query.name)?))
        })
    }

    pub(super) fn edge_query_summaries(&self) -> impl Iterator<Item = QuerySummary> {
        queries(&self.ledger.job).iter().map(|query| {
            let sum = |count: fn(&EdgeQuery) -> u64| {
                let counts = self.reports(query).map(|(_, own)| count(own));
                counts.fold(0, u64::saturating_add)
            };
            let stopped = |(edge, own): (_, &EdgeQuery)| {
                Some(format!("on {edge}, {}", own.stopped.as_ref()?))
            };
            QuerySummary {
                name: query.name.clone(),
                at_edge: true,
                rows: sum(|own| own.rows),
                late_rows: sum(|own| own.late_rows),
                set_aside_rows: sum(|own| own.set_aside_rows),
                corrections: sum(|own| own.corrections),
                stopped: self.reports(query).find_map(stopped),
                ..QuerySummary::default()
            }
        })
    }

    /// For each query, the sink that is worst off. An edge reports none that is well.
    pub(super) fn edge_sink_summaries(&self) -> Vec<SinkSummary> {
        let worst = |query| {
            let sinks =
                || (self.reports(query)).filter_map(|(edge, own)| Some((edge, own.sink.as_ref()?)));
            let (edge, sink) = sinks().max_by_key(|(_, sink)| {
                (sink.stalled.is_some(), sink.queued_bytes, sink.dead_letters)
            })?;
            let dead_letters = sinks().map(|(_, sink)| sink.dead_letters);
            Some(SinkSummary {
                target: format!("{} (from {edge})", sink.target),
                dead_letters: dead_letters.fold(0, u64::saturating_add),
                ..sink.clone()
            })
        };
        queries(&self.ledger.job).iter().filter_map(worst).collect()
    }
}
