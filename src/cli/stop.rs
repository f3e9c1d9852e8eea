//! SIGINT and SIGTERM, for subcommands that do not run on an async runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, process, thread};

use crate::node::StopSignals;

/// A flag for the main loop to poll.
#[derive(Clone)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// From now on a signal only raises the flag. A second one ends the process, in case the loop
    /// is stuck on a pipe.
    pub fn on_signals() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let mut signals = runtime.block_on(async { StopSignals::listen() })?;
        let requested = Arc::new(AtomicBool::new(false));
        let flag = requested.clone();
        thread::spawn(move || {
            loop {
                runtime.block_on(signals.recv());
                if flag.swap(true, Ordering::Relaxed) {
                    process::exit(1);
                }
            }
        });
        Ok(Stop(requested))
    }

    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
