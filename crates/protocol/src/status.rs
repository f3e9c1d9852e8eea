//! What each role says about itself, for `status`, the API and the metrics.

use chrono::{DateTime, Months};
use serde::{Deserialize, Serialize};

use fogline_base::histogram::Histogram;
use fogline_base::units::ByteRate;
use fogline_plan::engine::OperatorTotals;
use fogline_scheduler::{Direction, Outlook, Pin, Policy};
use fogline_topics::status::{BrokerStatus, TopicsStatus};

/// A change that an operator asks of the running cloud.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Pin {
        fog: String,
        pin: Pin,
    },
    Forget {
        edge: String,
    },
    ForgetFog {
        fog: String,
    },
    /// Without a minimum, it keeps its proportion to the maximum.
    Budget {
        max: ByteRate,
        min: Option<ByteRate>,
    },
    Policy(Policy),
}

/// A node that the cloud can scrape on Prometheus's behalf.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Fog(String),
    Edge(String),
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fog(name) => write!(f, "fog `{name}`"),
            Self::Edge(name) => write!(f, "edge `{name}`"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CommandError {
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Refused(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CloudStatus {
    pub policy: Policy,
    pub hard_cap: bool,
    /// Bytes a second.
    pub uplink_min: f64,
    pub uplink_max: f64,
    pub outlook: Outlook,
    /// The job's fingerprint in hexadecimal, which changes when its graph does.
    pub job: String,
    /// The labels of the replicable part's operators, which a fog's `cut` indexes.
    pub operators: Vec<String>,
    /// Of all that runs here: the cloud's halves of the replicable part together, then the global part.
    #[serde(default)]
    pub operator_totals: Vec<OperatorTotals>,
    pub fogs: Vec<FogSummary>,
    pub edges: Vec<EdgeSummary>,
    pub expected_edges: usize,
    pub queries: Vec<QuerySummary>,
    pub moves: Moves,
    /// The latest moves, oldest first.
    pub decisions: Vec<DecisionSummary>,
    /// The latest, oldest first.
    #[serde(default)]
    pub job_changes: Vec<JobChangeSummary>,
    /// The error of a write that waits for room. Filled in by the node.
    #[serde(default)]
    pub full_disk: Option<String>,
    pub counters: CloudCounters,
    pub state_bytes: u64,
    /// Of the journal's segments on disk.
    #[serde(default)]
    pub journal_bytes: u64,
    /// Every expected edge has finished and every window is written.
    pub done: bool,
    /// Completed by the node, as is the next.
    #[serde(default)]
    pub sinks: Vec<SinkSummary>,
    /// The target of the first sink that is stalled.
    pub stalled_sink: Option<String>,
    /// Filled in by the node, which runs topics apart from the job.
    pub topics: TopicsStatus,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FogSummary {
    pub name: String,
    pub connected: bool,
    pub pin: Pin,
    /// The operators that the fog is running now.
    pub cut: Vec<usize>,
    /// All bytes received from it since the cloud started, framing included.
    pub uplink_bytes: u64,
    /// What its edges have sent it, which is what the empty cut would have forwarded.
    pub input_bytes: u64,
    pub input_rows: u64,
    pub backlog_bytes: u64,
    /// As it last reported.
    #[serde(default)]
    pub quota: Option<QuotaStatus>,
}

/// What a fog's link has carried this month, in both directions and with headers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QuotaStatus {
    pub limit_bytes: u64,
    pub used_bytes: u64,
    /// By the end of the month, at the rate of the last day.
    pub projected_bytes: u64,
    /// The bytes a second that would last until then.
    pub allowed_rate: f64,
    /// In microseconds since 1970.
    pub month_end: i64,
    /// Whether the fog has stopped sending until then.
    pub is_used_up: bool,
}

impl QuotaStatus {
    /// Whether the quota will be used up before the month ends, at the present rate.
    pub fn is_heading_over(&self) -> bool {
        !self.is_used_up && self.projected_bytes > self.limit_bytes
    }

    /// What is known at `time` of a fog that has said nothing since. A later month starts from
    /// nothing, and is taken to end on the same day.
    pub fn as_of(self, time: i64) -> Self {
        if time < self.month_end {
            return self;
        }
        let end_after = |months| {
            let end = DateTime::from_timestamp_micros(self.month_end)?;
            Some(
                end.checked_add_months(Months::new(months))?
                    .timestamp_micros(),
            )
        };
        let month_end = (1..=120).map_while(end_after).find(|&end| end > time);
        QuotaStatus {
            limit_bytes: self.limit_bytes,
            month_end: month_end.unwrap_or(time),
            ..QuotaStatus::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EdgeState {
    Connected,
    /// Away, and holding windows open.
    Disconnected,
    /// Away for longer than `--max-wait`, so windows close without it.
    Overdue,
    Forgotten,
    Finished,
}

impl EdgeState {
    pub const ALL: [Self; 5] = [
        Self::Connected,
        Self::Disconnected,
        Self::Overdue,
        Self::Forgotten,
        Self::Finished,
    ];
}

impl std::fmt::Display for EdgeState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Connected => "connected",
            Self::Disconnected => "disconnected",
            Self::Overdue => "overdue",
            Self::Forgotten => "forgotten",
            Self::Finished => "finished",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EdgeSummary {
    pub name: String,
    pub state: EdgeState,
    pub fog: Option<String>,
    /// The fog that it went away with, while that is down. The edge itself may be well.
    #[serde(default)]
    pub cut_off_by: Option<String>,
    /// While it is away, the queries that read its rows.
    #[serde(default)]
    pub owes: Vec<String>,
    /// If so, its input is held back.
    #[serde(default)]
    pub is_disk_full: bool,
    pub incarnation: u32,
    /// Its lowest watermark in microseconds, unless that is unset or its input has ended.
    pub watermark: Option<i64>,
    /// Accepted rows that were behind the watermark, since the edge's process started.
    #[serde(default)]
    pub late_rows: u64,
    /// Rows that it could not read, in the same time.
    #[serde(default)]
    pub rejected_rows: u64,
    /// Since it rejected the last.
    #[serde(default)]
    pub seconds_since_rejection: Option<f64>,
    /// Of a recent one.
    #[serde(default)]
    pub rejection_reason: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct QuerySummary {
    pub name: String,
    /// If so, it has only counts: the sums of what the edges last reported.
    #[serde(default)]
    pub at_edge: bool,
    /// Result rows since the cloud started.
    pub rows: u64,
    /// Rows that reached a window after it had closed.
    pub late_rows: u64,
    /// Those of them that could not be counted, and are listed in `_late.csv`.
    #[serde(default)]
    pub set_aside_rows: u64,
    /// How often earlier results have been changed since the cloud started.
    #[serde(default)]
    pub corrections: u64,
    /// Whether late rows have come that its results do not show yet.
    #[serde(default)]
    pub awaits_correction: bool,
    /// In microseconds. Every edge has passed this time, and the results up to it show all their rows.
    #[serde(default)]
    pub complete_through: Option<i64>,
    /// The edges that it has gone on without, and whose rows are still to come.
    #[serde(default)]
    pub owed: Vec<String>,
    /// In microseconds, unless it is unset or all input has ended.
    pub watermark: Option<i64>,
    /// The cloud's clock minus the watermark.
    pub watermark_lag_seconds: Option<f64>,
    /// How long it has waited for its watermark to rise, if it waits for one.
    pub watermark_wait_seconds: Option<f64>,
    /// The longest step in which its watermark moves: partials report only as a pane ends.
    #[serde(default)]
    pub watermark_step_seconds: f64,
    /// From an edge's reading of the batch that made rows final until the cloud had them.
    #[serde(default)]
    pub latency: Histogram,
    /// The edge with the lowest watermark.
    pub held_by: Option<String>,
    /// Why the query has been stopped, if it has.
    pub stopped: Option<String>,
}

/// A query's queue of results for another system.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SinkSummary {
    pub query: String,
    pub target: String,
    /// What waits on disk.
    pub queued_bytes: u64,
    pub limit_bytes: u64,
    /// Why its receiver has taken no rows for some seconds, though rows are waiting.
    pub stalled: Option<String>,
    /// Rows that have gone to its dead-letter file since the cloud started.
    pub dead_letters: u64,
}

impl SinkSummary {
    /// Whether it is time to warn that the queue will fill.
    pub fn is_filling(&self) -> bool {
        self.queued_bytes > self.limit_bytes / 2
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moves {
    pub replicate: u64,
    pub withdraw: u64,
    pub adjust: u64,
}

impl Moves {
    pub fn total(&self) -> u64 {
        self.replicate + self.withdraw + self.adjust
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DecisionSummary {
    /// Counts from 1, so a reader can tell which it has seen.
    pub number: u64,
    /// Since the cloud started.
    pub at_seconds: f64,
    pub fog: String,
    pub direction: Direction,
    pub cut: Vec<usize>,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobChangeSummary {
    /// Counts from 1.
    pub number: u64,
    /// Since the cloud started.
    pub at_seconds: f64,
    pub summary: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CloudCounters {
    pub link_resets: u64,
    /// Peers and messages that were turned away.
    pub refusals: u64,
    /// Batches that arrived again after some lane had them.
    pub replayed_batches: u64,
    /// Batches that could not be decoded or processed.
    pub unusable_batches: u64,
    /// Values that became NULL because their expression failed.
    pub expression_failures: u64,
    pub checkpoints: u64,
}

/// The cloud reads this from fogs of other releases, so any field may be missing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FogStatus {
    pub connected: bool,
    /// How many operators it runs.
    pub operators: usize,
    pub edges: usize,
    pub backlog_bytes: u64,
    pub state_bytes: u64,
    pub counters: FogCounters,
    pub quota: Option<QuotaStatus>,
    pub operator_totals: Vec<OperatorTotals>,
    /// Filled in by the node, which runs topics apart from the job.
    pub broker: BrokerStatus,
    /// Of a site's own edge, on the site's own port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edge: Option<EdgeStatus>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FogCounters {
    pub input_rows: u64,
    pub input_bytes: u64,
    /// Filled in by the node, which knows the framing.
    pub sent_bytes: u64,
    /// What a carrier would bill for its uplink: both directions, with TCP/IP headers.
    pub billed_bytes: u64,
    pub flushes: u64,
    pub link_resets: u64,
    pub refusals: u64,
    /// Batches that could not be decoded or processed, or whose table the job no longer has.
    pub unusable_batches: u64,
    pub expression_failures: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EdgeStatus {
    pub connected: bool,
    pub tables: Vec<TableRows>,
    pub spool_bytes: u64,
    pub spool_limit_bytes: u64,
    /// Synced batches that the spool could not read back.
    pub damaged_batches: u64,
    /// Spooled values that were sent as NULL, because they did not fit their changed table.
    pub conversion_failures: u64,
    pub sent_bytes: u64,
    pub link_resets: u64,
    pub queries: Vec<EdgeQuery>,
    /// Of those queries.
    pub state_bytes: u64,
}

/// A query with `at = 'edge'` on one edge. The counts are as in a [`QuerySummary`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EdgeQuery {
    pub name: String,
    pub rows: u64,
    pub late_rows: u64,
    pub set_aside_rows: u64,
    pub corrections: u64,
    pub stopped: Option<String>,
    pub sink: Option<SinkSummary>,
}

/// What became of a table's rows since the edge started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TableRows {
    pub table: String,
    pub accepted: u64,
    pub late: u64,
    pub rejected: u64,
    pub shed: u64,
}
