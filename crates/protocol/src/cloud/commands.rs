//! Changes that an operator makes while the cloud runs.

use std::time::Duration;

use tracing::warn;

use super::Cloud;
use super::edge_registry::Presence;
use crate::status::{Command, CommandError};
use fogline_base::spelling;
use fogline_scheduler::{Pin, Settings};

impl Cloud {
    pub fn handle_command(&mut self, now: Duration, command: Command) -> Result<(), CommandError> {
        let settings = *self.placement.scheduler.settings();
        match command {
            Command::Pin { fog, pin } => self.pin(&fog, pin)?,
            Command::Forget { edge } => self.forget(&edge)?,
            Command::ForgetFog { fog } => self.forget_fog(&fog)?,
            Command::Policy(policy) => self.configure(Settings { policy, ..settings })?,
            Command::Budget { max, min } => {
                let mut scaled = settings.uplink_min;
                scaled.0 = max.0 * (scaled.0 / settings.uplink_max.0);
                self.configure(Settings {
                    uplink_max: max,
                    is_budget_stated: true,
                    uplink_min: min.unwrap_or(scaled),
                    ..settings
                })?;
            }
        }
        self.enforce(now);
        Ok(())
    }

    fn configure(&mut self, settings: Settings) -> Result<(), CommandError> {
        settings.check().map_err(CommandError::Refused)?;
        self.placement.scheduler.set_settings(settings);
        self.ledger.dirty = true;
        Ok(())
    }

    fn pin(&mut self, fog: &str, pin: Pin) -> Result<(), CommandError> {
        if !self.fog_totals.contains_key(fog) {
            let hint = spelling::hint(fog, self.fog_totals.keys());
            return Err(CommandError::Unknown(format!(
                "no fog named `{fog}` has joined{hint}"
            )));
        }
        self.placement.scheduler.pin(fog, pin);
        self.ledger.dirty = true;
        Ok(())
    }

    /// A fog holds nothing, so this only takes it off the lists, with its pin and its cut.
    fn forget_fog(&mut self, fog: &str) -> Result<(), CommandError> {
        if self.session_of(fog).is_some() {
            return Err(CommandError::Refused(format!(
                "fog `{fog}` is connected; stop it first"
            )));
        }
        self.pin(fog, Pin::Auto)?;
        self.placement.scheduler.forget(fog);
        self.fog_totals.remove(fog);
        Ok(())
    }

    /// The edge's progress is kept, so that it repeats no row if it does come back.
    fn forget(&mut self, edge: &str) -> Result<(), CommandError> {
        let members = &mut self.ledger.edge_registry.members;
        let Some(member) = members.get_mut(edge) else {
            let hint = match self.fog_totals.contains_key(edge) {
                true => "; to forget the fog of that name, add --fog".to_owned(),
                false => spelling::hint(edge, members.keys()),
            };
            return Err(CommandError::Unknown(format!(
                "no edge named `{edge}` has joined{hint}"
            )));
        };
        if matches!(member.presence, Presence::Attached { .. }) {
            return Err(CommandError::Refused(format!(
                "edge `{edge}` is connected; stop it first"
            )));
        }
        warn!(%edge, "windows no longer wait for edge {edge}");
        member.forgotten = true;
        (self.ledger.dirty, self.checkpoint_asked) = (true, true);
        Ok(())
    }
}
