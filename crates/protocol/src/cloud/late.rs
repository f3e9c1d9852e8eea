//! Gets rows for closed windows out of the partials that hold them, on both sides of each cut.

use std::time::Duration;

use fogline_plan::graph::Lane;

use super::Cloud;
use crate::message::CloudToFog;

pub(super) const INTERVAL: Duration = Duration::from_millis(500);

impl Cloud {
    pub(super) fn fetch_late_rows(&mut self) {
        let job = self.ledger.job.clone();
        let closed = match self.config.hands_off {
            true => self.ledger.watermarks.clone(),
            false => self.ledger.global.closed_by_lane(),
        };
        for (&peer, session) in &mut self.sessions {
            session.copy.flush_late_rows(&closed, &mut self.ledger);
            // A fog knows without being told what its own edges have all passed.
            let is_news = |(lane, plan): (usize, &Lane)| {
                let pane = |time: i64| plan.pane.map(|pane| time.div_euclid(pane));
                let told = session.told_closed.get(lane).copied().unwrap_or(i64::MIN);
                let edges = session.copy.feeds.values();
                let own = edges.map(|edge| edge.seen.0[lane].watermark).min();
                let is_ahead = own.is_some_and(|own| pane(own) < pane(closed[lane]));
                is_ahead && pane(told) < pane(closed[lane])
            };
            if job.lanes().iter().enumerate().any(is_news) {
                session.told_closed.clone_from(&closed);
                self.listening
                    .send(peer, &CloudToFog::Closed(closed.clone()));
            }
        }
    }
}
