//! The cloud's account of itself.

use std::time::Duration;

use super::Cloud;
use super::edge_registry::{Member, Presence};
use super::queries::lanes_of;
use super::sessions::FogTotals;
use crate::progress::as_time;
use crate::status::{CloudStatus, EdgeState, EdgeSummary, FogSummary, QuerySummary};
use fogline_plan::engine::for_windows;

impl Cloud {
    pub fn status(&self, now: Duration) -> CloudStatus {
        let scheduler = &self.placement.scheduler;
        let settings = scheduler.settings();
        let job = &self.ledger.job;
        let edge_registry = &self.ledger.edge_registry;
        CloudStatus {
            topics: Default::default(),
            policy: settings.policy,
            hard_cap: settings.hard_cap,
            uplink_min: settings.uplink_min.0,
            uplink_max: settings.uplink_max.0,
            outlook: scheduler.outlook(),
            job: format!("{:016x}", job.fingerprint()),
            operators: job
                .replicable()
                .ops()
                .iter()
                .map(|op| op.label.clone())
                .collect(),
            operator_totals: [
                self.replica_meters.totals(),
                &self.ledger.global.operator_totals(),
            ]
            .concat(),
            fogs: self
                .fog_totals
                .iter()
                .map(|(name, totals)| self.fog_summary(now, name, totals))
                .collect(),
            edges: edge_registry
                .members
                .iter()
                .map(|(name, member)| self.edge_summary(now, name, member))
                .collect(),
            expected_edges: edge_registry.expected,
            queries: (0..job.queries().len())
                .map(|query| self.query_summary(now, query))
                .chain(self.edge_query_summaries())
                .collect(),
            moves: self.placement.moves,
            decisions: self.placement.decisions.iter().cloned().collect(),
            job_changes: self.job_changes.iter().cloned().collect(),
            full_disk: None,
            counters: self.ledger.counters,
            state_bytes: self.ledger.global.state_bytes() as u64,
            journal_bytes: self.journal_bytes(),
            done: self.is_done(),
            sinks: self.edge_sink_summaries(),
            stalled_sink: None,
        }
    }

    fn fog_summary(&self, now: Duration, name: &str, totals: &FogTotals) -> FogSummary {
        let session = self.session_of(name).map(|(_, session)| session);
        FogSummary {
            name: name.to_owned(),
            connected: session.is_some(),
            pin: self
                .placement
                .scheduler
                .pins()
                .get(name)
                .copied()
                .unwrap_or_default(),
            cut: session
                .iter()
                .flat_map(|session| session.copy.cut().iter())
                .collect(),
            uplink_bytes: totals.uplink_bytes,
            input_bytes: totals.input_bytes,
            input_rows: totals.input_rows,
            backlog_bytes: session.map_or(0, |_| totals.backlog_bytes),
            quota: (totals.quota).map(|quota| quota.as_of(self.wall_time(now).unwrap_or(i64::MIN))),
        }
    }

    fn edge_summary(&self, now: Duration, name: &str, member: &Member) -> EdgeSummary {
        let session = match member.presence {
            Presence::Attached { peer, .. } => self.sessions.get(&peer),
            Presence::Away { .. } => None,
        };
        let (state, job) = (
            self.ledger.edge_registry.state(now, member),
            &self.ledger.job,
        );
        let is_missed = matches!(state, EdgeState::Disconnected | EdgeState::Overdue);
        let owes = (0..job.queries().len())
            .filter(|&query| is_missed && member.watermark(job, lanes_of(job, query)) < i64::MAX);
        let rejection = &member.totals.rejection;
        let since_rejection = (self.wall_time(now).zip(rejection.at)).map_or(0.0, |(wall, at)| {
            wall.saturating_sub(at).max(0) as f64 / 1e6
        });
        EdgeSummary {
            name: name.to_owned(),
            state,
            cut_off_by: self.cut_off_by(member).filter(|_| is_missed),
            owes: owes
                .map(|query| job.queries()[query].name.clone())
                .collect(),
            seconds_since_rejection: (member.totals.rejected > 0).then_some(since_rejection),
            rejection_reason: rejection.reason.clone(),
            is_disk_full: member.totals.is_disk_full && session.is_some(),
            fog: session.map(|session| session.name.clone()),
            incarnation: member.incarnation,
            watermark: member
                .applied
                .0
                .iter()
                .map(|position| position.watermark)
                .min()
                .and_then(as_time),
            late_rows: member.totals.late,
            rejected_rows: member.totals.rejected,
        }
    }

    /// The `query`-th query's results that are due by this time have every edge's rows.
    pub fn complete_through(&self, query: usize) -> i64 {
        let (job, registry) = (&self.ledger.job, &self.ledger.edge_registry);
        if registry.members.len() < registry.expected {
            return i64::MIN;
        }
        let closed = match self.config.hands_off {
            true => self.queries[query].watermark,
            false => self.ledger.global.progress(query).right_through,
        };
        let expected = registry.members.values().filter(|member| !member.forgotten);
        let reached = expected.map(|member| member.watermark(job, lanes_of(job, query)));
        reached.fold(closed, i64::min)
    }

    /// Whether every expected edge has finished and every window is written.
    pub fn is_done(&self) -> bool {
        self.done_since.is_some()
    }

    fn query_summary(&self, now: Duration, query: usize) -> QuerySummary {
        let job = &self.ledger.job;
        let of_edge = |member: &Member| member.watermark(job, lanes_of(job, query));
        let meter = &self.queries[query];
        let has_windows = job.is_timed(query);
        let waits = for_windows(meter.watermark) != i64::MAX && has_windows;
        let panes = lanes_of(job, query).filter_map(|lane| job.lanes()[lane].pane);
        let panes = panes.filter(|&pane| pane < i64::MAX);
        let watermark = as_time(meter.watermark);
        let edges = self.ledger.edge_registry.awaited(now);
        let slowest = edges.map(|(name, member)| (of_edge(member), name)).min();
        let lag = |(wall, watermark): (i64, i64)| wall.saturating_sub(watermark) as f64 / 1e6;
        let (progress, registry) = (
            self.ledger.global.progress(query),
            &self.ledger.edge_registry,
        );
        let expected = registry
            .members
            .iter()
            .filter(|(_, member)| !member.forgotten);
        let owed = expected.filter(|(_, member)| match registry.state(now, member) {
            EdgeState::Overdue => of_edge(member) < i64::MAX,
            _ => has_windows && of_edge(member) < progress.closed_through,
        });
        QuerySummary {
            name: job.queries()[query].name.clone(),
            at_edge: false,
            rows: meter.rows,
            latency: meter.latency.clone(),
            late_rows: progress.late_rows + meter.set_aside_rows,
            set_aside_rows: progress.set_aside_rows + meter.set_aside_rows,
            corrections: meter.corrections,
            awaits_correction: progress.awaits_repair,
            complete_through: as_time(self.complete_through(query)).filter(|_| has_windows),
            owed: owed.map(|(name, _)| name.clone()).collect(),
            stopped: self.ledger.global.stopped(query).map(str::to_owned),
            watermark,
            watermark_lag_seconds: self.wall_time(now).zip(watermark).map(lag),
            watermark_wait_seconds: waits
                .then(|| now.saturating_sub(meter.watermark_since).as_secs_f64()),
            watermark_step_seconds: panes.max().unwrap_or(0) as f64 / 1e6,
            held_by: slowest
                .filter(|&(watermark, _)| watermark != i64::MAX)
                .map(|(_, name)| name.clone()),
        }
    }
}
