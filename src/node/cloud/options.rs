//! What a cloud is started with.

use std::path::PathBuf;
use std::time::Duration;

use super::placement_store::Listing;
use super::{Ensemble, JobOptions};
use crate::node::{cores, host};
use crate::observe;
use fogline_base::units::ByteSize;
use fogline_connectors::Access;
use fogline_plan::engine::Retention;
use fogline_protocol::cloud::CloudConfig;
use fogline_protocol::half::Stopwatch;
use fogline_scheduler::Settings;
use fogline_transport::{Listener, Purpose, Role, TransportError};

#[derive(Clone)]
pub struct Options {
    pub job: JobOptions,
    pub topics: Option<Listing>,
    pub listen: String,
    pub data_dir: PathBuf,
    pub out: PathBuf,
    /// Where the lanes are handed off, if they are.
    pub lanes: Option<PathBuf>,
    /// Set if clouds take turns.
    pub zookeeper: Option<Ensemble>,
    pub zookeeper_timeout: Duration,
    pub settings: Settings,
    pub record: Option<PathBuf>,
    pub expected_edges: usize,
    pub max_fogs: usize,
    pub max_wait: Option<Duration>,
    pub retention: Retention,
    pub exit_when_done: bool,
    pub checkpoint_interval: Duration,
    pub state_limit: ByteSize,
    pub link_timeout: Duration,
    /// For each network sink, on disk.
    pub sink_queue: ByteSize,
    pub access: Access,
    pub http: observe::Options,
}

impl Options {
    pub(super) async fn bind(&self) -> Result<Listener, TransportError> {
        let security = self.access.security.only_for(Purpose::Joining(Role::Fog));
        Listener::bind(&self.listen, &security, self.max_fogs).await
    }

    pub(super) fn config(&self, term: Option<u64>) -> CloudConfig {
        CloudConfig {
            settings: self.settings,
            expected_edges: self.expected_edges,
            max_wait: self.max_wait,
            retention: self.retention,
            link_timeout: self.link_timeout,
            checkpoint_interval: self.checkpoint_interval,
            state_limit: self.state_limit,
            hands_off: self.lanes.is_some(),
            term,
            stopwatch: Stopwatch {
                cpu_time: host::thread_cpu,
                speed: host::speed(),
            },
            cores: cores::all(),
            framing: self.access.security.framing(),
            max_fogs: self.max_fogs,
        }
    }
}
