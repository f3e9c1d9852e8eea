//! The scheduler's view of the cluster, for `status`, metrics and the fogs' pacing.

use serde::{Deserialize, Serialize};

use super::{Cost, Pin};
use fogline_base::units::ByteRate;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    /// B over the last few periods.
    pub measured: ByteRate,
    /// B for this placement at the present rates: flushes spread out, replays left out.
    pub predicted: ByteRate,
    pub cost: Cost,
    /// If no placement fits the budget or the link, the least B that any reaches.
    pub least_budget: Option<ByteRate>,
    /// What the shared link was seen to carry, if that is less than the budget.
    pub link_capacity: Option<ByteRate>,
    /// In the order of their names.
    pub fogs: Vec<FogOutlook>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FogOutlook {
    pub name: String,
    /// Its raw stream.
    pub input: ByteRate,
    /// The bytes a second by which its cut shrinks that. It can be negative. Rows that wait are not saved.
    #[serde(default)]
    pub saved: f64,
    pub measured: ByteRate,
    pub predicted: ByteRate,
    pub cpu_share: f64,
    pub memory_share: f64,
    pub pin: Pin,
    pub backlog_bytes: u64,
    /// What its own link was seen to carry, if that holds it back.
    pub link_capacity: Option<ByteRate>,
    /// Its share of the budget, while that is enforced. The shares add up to no more than the budget.
    pub pace: Option<ByteRate>,
}

impl Outlook {
    pub fn fog(&self, name: &str) -> Option<&FogOutlook> {
        let place = self.fogs.binary_search_by_key(&name, |fog| &fog.name);
        place.ok().map(|place| &self.fogs[place])
    }
}
