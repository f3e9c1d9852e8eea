//! Logs go to stderr, at the level that `FOGLINE_LOG` names.

use tracing::level_filters::LevelFilter;

use super::Usage;

pub(super) fn start() -> anyhow::Result<()> {
    let level = match std::env::var("FOGLINE_LOG") {
        Ok(name) if !name.is_empty() => name.parse().map_err(|_| {
            Usage(format!(
                "FOGLINE_LOG is `{name}`; use off, error, warn, info, debug or trace"
            ))
        })?,
        _ => LevelFilter::INFO,
    };
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(console::colors_enabled_stderr())
        .with_max_level(level)
        .with_target(false)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false)
        .init();
    Ok(())
}
