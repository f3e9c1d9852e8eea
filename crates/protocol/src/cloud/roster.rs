//! The fogs that the cloud has known, and the edges that each served last. It outlasts a restart, so that a
//! fog which is down stays in sight, as the cause of its edges' absence.

use std::collections::BTreeMap;

use super::edge_registry::{Member, Presence};
use super::{Cloud, MAX_FOG_NAMES};
use crate::checkpoint::Roster;

impl Cloud {
    pub(super) fn roster(&self) -> Roster {
        let mut fogs = BTreeMap::from_iter(self.fog_totals.keys().map(|fog| (fog, Vec::new())));
        for (edge, member) in &self.ledger.edge_registry.members {
            if let Some(edges) = member.fog.as_ref().and_then(|fog| fogs.get_mut(fog)) {
                edges.push(edge.clone());
            }
        }
        // Otherwise fogs with throwaway names would in time keep all others out, for good.
        if fogs.len() > MAX_FOG_NAMES / 2 {
            fogs.retain(|fog, _| self.session_of(fog).is_some());
        }
        let owned = |(fog, edges): (&String, _)| (fog.clone(), edges);
        fogs.into_iter().map(owned).collect()
    }

    pub(super) fn restore_roster(&mut self, roster: Roster) {
        for (fog, edges) in roster {
            for edge in edges {
                if let Some(member) = self.ledger.edge_registry.members.get_mut(&edge) {
                    member.fog = Some(fog.clone());
                }
            }
            self.fog_totals.entry(fog).or_default();
        }
    }

    /// The fog that is down, if the edge went with it and not before.
    pub(super) fn cut_off_by(&self, member: &Member) -> Option<String> {
        let (Presence::Away { since }, Some(fog)) = (member.presence, &member.fog) else {
            return None;
        };
        let down_since = self.fog_totals.get(fog)?.down_since;
        let went_with_it = down_since.saturating_sub(since) <= self.config.link_timeout;
        (went_with_it && self.session_of(fog).is_none()).then(|| fog.clone())
    }
}
