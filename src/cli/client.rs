//! What the commands that dial a node's data port share.

use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::stop::Stop;
use fogline_transport::Security;

#[derive(clap::Args)]
pub struct ClientArgs {
    /// CURVE keys, as `fogline init` makes them
    #[arg(long, value_name = "DIR")]
    keys: Option<PathBuf>,
    /// Whose key in --keys to use
    #[arg(long, default_value = "replay")]
    name: String,
    /// Allow an address beyond loopback without keys
    #[arg(long)]
    insecure: bool,
}

impl ClientArgs {
    pub fn security(&self) -> anyhow::Result<Security> {
        Ok(Security::load(
            self.keys.as_deref(),
            &self.name,
            self.insecure,
        )?)
    }
}

/// Sending blocks for as long as the receiver is away, so it cannot be what looks for signals.
pub fn until_stopped(
    send: impl FnOnce() -> anyhow::Result<()> + Send + 'static,
) -> anyhow::Result<()> {
    let stop = Stop::on_signals()?;
    let (report, outcome) = mpsc::channel();
    thread::spawn(move || report.send(send()));
    while !stop.is_requested() {
        match outcome.recv_timeout(Duration::from_millis(100)) {
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            finished => return finished?,
        }
    }
    Ok(())
}
