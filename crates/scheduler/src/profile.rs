//! All that a policy knows about one fog.

use serde::{Deserialize, Serialize};

use fogline_plan::graph::{OpSet, Replicable};

/// No figure in a profile is larger, so that sums and products of them stay finite.
pub(crate) const CEILING: f64 = 1e15;

/// What one operator of a fog's copy would put out and take up, were it on the fog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// Its output on the wire, with the messages and packets around it, per second.
    pub bytes: f64,
    /// Its share of the fog's free CPU.
    pub cpu: f64,
    /// Its share of the fog's free memory.
    pub memory: f64,
}

impl Load {
    pub fn plus(self, other: Load) -> Load {
        Load {
            bytes: self.bytes + other.bytes,
            cpu: self.cpu + other.cpu,
            memory: self.memory + other.memory,
        }
    }

    /// The paper's cmu/cm. A cut fits if this is at most 1.
    pub fn share(self) -> f64 {
        self.cpu.max(self.memory)
    }
}

/// Uplink bytes a second that are there for no operator's output: heartbeats, reports, scrapes and topics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overhead {
    /// Under a cut that sends a message for every batch.
    pub streaming: f64,
    /// Under a cut that only partials cross.
    pub flushing: f64,
}

/// The terms of the paper's equations 2 and 5 that its own experiment leaves out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Surroundings {
    /// The share of its edges that this stream takes, plus that of the cloud under the empty cut.
    pub other_shares: f64,
    /// The fog's capacity over the cloud's, at most 1: what a share on the fog spares the cloud.
    pub cloud_ratio: f64,
    /// The NRU of the links from its edges.
    pub edge_links: f64,
    /// The delay of its uplink over the least delay in the network.
    pub delay_ratio: f64,
}

impl Default for Surroundings {
    fn default() -> Self {
        Surroundings {
            other_shares: 0.0,
            cloud_ratio: 0.0,
            edge_links: 0.0,
            delay_ratio: 1.0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// One for each operator of the replicable part.
    pub loads: Vec<Load>,
    pub overhead: Overhead,
    /// How far the input is expected to rise before a move could take effect, as a fraction.
    pub trend: f64,
    /// How far the input strays from its estimate in a typical period, as a fraction.
    pub noise: f64,
    /// What a move would put on the uplink, both ways: its messages, and an early flush.
    #[serde(default)]
    pub move_bytes: f64,
    /// Only scenarios set these.
    #[serde(skip)]
    pub surroundings: Surroundings,
}

impl Profile {
    /// The profile of a fog about which nothing is known yet.
    pub fn idle(replicable: &Replicable) -> Self {
        Profile {
            loads: vec![Load::default(); replicable.ops().len()],
            ..Profile::default()
        }
    }

    /// The raw stream's bytes a second, the paper's |S_j|.
    pub fn input(&self, replicable: &Replicable) -> f64 {
        let sources = (0..self.loads.len()).filter(|&op| replicable.is_source(op));
        sources.fold(0.0, |sum, op| sum + self.loads[op].bytes)
    }

    /// What the operators in `cut` take up together.
    pub fn usage(&self, cut: &OpSet) -> Load {
        cut.iter()
            .fold(Load::default(), |sum, op| sum.plus(self.loads[op]))
    }

    /// Whether this, which may come from a file, is a profile for `replicable` with usable figures.
    pub fn suits(&self, replicable: &Replicable) -> bool {
        let Overhead {
            streaming,
            flushing,
        } = self.overhead;
        let (loads, around) = (self.loads.iter(), self.surroundings);
        self.loads.len() == replicable.ops().len()
            && loads
                .flat_map(|load| [load.bytes, load.cpu, load.memory])
                .chain([streaming, flushing, self.trend, self.noise, self.move_bytes])
                .chain([around.other_shares, around.edge_links, around.delay_ratio])
                .all(|figure| (0.0..=CEILING).contains(&figure))
    }
}
