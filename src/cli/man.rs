//! `fogline man`: a man page for each command, made from its help.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::examples;

/// Write a man page for each command
#[derive(clap::Args)]
pub struct Args {
    /// Where to write them
    dir: PathBuf,
}

pub fn run(Args { dir }: Args) -> anyhow::Result<()> {
    let mut fogline = super::definition().disable_help_subcommand(true);
    fogline.build();
    fs::create_dir_all(&dir)
        .and_then(|()| write_pages(&fogline, &dir))
        .with_context(|| format!("cannot write to {}", dir.display()))
}

fn write_pages(command: &Command, dir: &Path) -> io::Result<()> {
    // Left to itself, `Man` would reflow the examples into one paragraph.
    let man = Man::new(command.clone().after_help(None))
        .source(concat!("fogline ", env!("CARGO_PKG_VERSION")))
        .manual("Fogline");
    let mut page = Vec::new();
    man.render(&mut page)?;
    let mut end = Roff::new();
    end.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in examples::of(command).lines() {
        end.text([roman(line)]);
    }
    end.control("fi", []).control("SH", ["EXIT STATUS"]);
    end.text([roman(
        "0 on success, 2 for a wrong call, job or config, and 1 for any other failure.",
    )]);
    end.to_writer(&mut page)?;
    fs::write(dir.join(man.get_filename()), page)?;
    (command.get_subcommands()).try_for_each(|command| write_pages(command, dir))
}
