//! `fogline completions`: a completion script, made from the flags themselves.

use std::io::Write;

use clap_complete::Shell;

/// Print a completion script for a shell
#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // The generator panics if it cannot write, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::definition(), "fogline", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
