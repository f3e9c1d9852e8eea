//! A placement while it is being decided: valued at the new rates, and open to change.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalogue::{Catalogue, Choice};
use crate::cost::CostModel;
use crate::link::Limit;
use crate::{Decision, Direction, Pin, Policy, Profile, Settings};
use fogline_base::units::ByteRate;
use fogline_plan::graph::OpSet;

/// What is kept about a fog from round to round.
pub struct Site {
    pub profile: Profile,
    pub cut: Arc<OpSet>,
    /// What its own link allows, if that link is slow.
    pub limit: Option<Limit>,
    /// The bytes a second at which its quota lasts the month, if it has one.
    pub quota: Option<f64>,
    /// Whether many rows wait for its uplink.
    pub has_backlog: bool,
    /// Its raw stream's rate in the last round under `adaptive`.
    pub last_input: f64,
    /// Its recent moves under `adaptive`; each fades with time.
    pub recent_moves: f64,
    /// What it has lost under `adaptive` since a better cut turned up, in RU times seconds.
    pub forgone: f64,
}

impl Site {
    pub fn new(profile: Profile) -> Self {
        Site {
            profile,
            cut: Arc::default(),
            limit: None,
            quota: None,
            has_backlog: false,
            last_input: 0.0,
            recent_moves: 0.0,
            forgone: 0.0,
        }
    }
}

pub struct Fog<'a> {
    name: &'a str,
    pub site: &'a mut Site,
    pub pin: Pin,
    /// The cut that it came with.
    pub before: Choice,
    /// The cut that it will leave with.
    pub choice: Choice,
    /// What a policy may choose from; see [`Catalogue::candidates`].
    pub candidates: Vec<Choice>,
    cause: String,
}

impl Fog<'_> {
    pub fn choose(&mut self, choice: Choice, cause: impl FnOnce() -> String) {
        if choice.cut != self.choice.cut {
            self.choice = choice;
            self.cause = cause();
        }
    }

    /// Why `choice` costs less than the present one.
    pub fn trade(&self, choice: &Choice) -> &'static str {
        match choice.bytes < self.choice.bytes {
            true => "the bytes saved are worth the fog's work",
            false => "the work saved is worth the bytes",
        }
    }

    /// The fitting cut that sends the least: Gmig.
    pub(crate) fn leanest(&self) -> &Choice {
        self.candidates.last().unwrap_or(&self.choice)
    }

    fn finish(self) -> Option<Decision> {
        let (before, after) = (&self.before, &self.choice);
        if before.cut == after.cut {
            return None;
        }
        let overloaded = !before.fits() && self.pin != Pin::Cloud;
        let direction = if before.cut.is_empty() {
            Direction::Replicate
        } else if after.cut.is_empty() && !overloaded {
            Direction::Withdraw
        } else {
            Direction::Adjust
        };
        let mut reason = self.cause;
        let scarcest = |choice: &Choice| {
            let usage = self.site.profile.usage(&choice.cut);
            if usage.cpu >= usage.memory {
                "CPU"
            } else {
                "memory"
            }
        };
        if overloaded {
            let (percent, scarce) = (before.share * 100.0, scarcest(before));
            reason = format!("its cut needs {percent:.0}% of its {scarce}, and {reason}");
        }
        // Without figures there is nothing to add.
        if before.bytes + after.bytes > 0.0 {
            reason += &format!(
                "; it will send {} in place of {}, and use {} of its {} in place of {}",
                ByteRate(after.bytes),
                ByteRate(before.bytes),
                percent(after.share),
                scarcest(if after.share > before.share {
                    after
                } else {
                    before
                }),
                percent(before.share)
            );
        }
        self.site.cut = Arc::clone(&after.cut);
        Some(Decision {
            fog: self.name.to_owned(),
            cut: OpSet::clone(&after.cut),
            direction,
            reason,
        })
    }
}

pub struct Round<'a> {
    pub catalogue: &'a Catalogue,
    pub settings: &'a Settings,
    pub model: CostModel,
    /// What the shared link allows, if it is slow.
    pub limit: Option<Limit>,
    pub fogs: Vec<Fog<'a>>,
}

impl<'a> Round<'a> {
    pub fn new(
        catalogue: &'a Catalogue,
        settings: &'a Settings,
        limit: Option<Limit>,
        sites: &'a mut BTreeMap<String, Site>,
        pins: &BTreeMap<String, Pin>,
    ) -> Self {
        let model = CostModel::new(settings, sites.len());
        let value = |(name, site): (&'a String, &'a mut Site)| {
            let before = catalogue.value(&site.profile, Arc::clone(&site.cut));
            Fog {
                name,
                site,
                pin: pins.get(name).copied().unwrap_or_default(),
                choice: before.clone(),
                before,
                candidates: Vec::new(),
                cause: String::new(),
            }
        };
        Round {
            catalogue,
            settings,
            model,
            limit,
            fogs: sites.iter_mut().map(value).collect(),
        }
    }

    /// A pinned fog's only candidate is the cut that it has.
    pub(crate) fn list_candidates(&mut self) {
        for fog in &mut self.fogs {
            fog.candidates = match fog.pin {
                Pin::Auto => self.catalogue.candidates(&fog.site.profile, None),
                Pin::Cloud | Pin::Fog => vec![fog.choice.clone()],
            };
        }
    }

    /// The side that the policy holds every unpinned fog to, if it is a fixed one.
    pub(crate) fn fixed_side(&self) -> Pin {
        match self.settings.policy {
            Policy::Cloud => Pin::Cloud,
            Policy::Fog => Pin::Fog,
            Policy::Rcs | Policy::Soo | Policy::Adaptive => Pin::Auto,
        }
    }

    /// B, as chosen so far.
    pub fn bytes(&self) -> f64 {
        self.fogs.iter().map(|fog| fog.choice.bytes).sum()
    }

    pub fn least_bytes(&self) -> f64 {
        self.fogs.iter().map(|fog| fog.leanest().bytes).sum()
    }

    /// Makes the choices stand, and explains those that are moves.
    pub fn finish(self) -> Vec<Decision> {
        self.fogs.into_iter().filter_map(Fog::finish).collect()
    }
}

/// A little work must not read as none.
fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "none".into(),
        ..0.1 => "under 0.1%".into(),
        percent => format!("{percent:.1}%"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_small_share_is_told_from_none() {
        let texts = [0.0, 0.0002, 0.25].map(super::percent);
        assert_eq!(texts, ["none", "under 0.1%", "25.0%"]);
    }
}
