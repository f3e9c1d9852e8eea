//! Ends a child of the demo when the demo ends, even if that was killed outright.
//!
//! The parent holds the child's stdin open, and the kernel closes it however the parent dies.

use std::io;
use std::process::{Command, Stdio};

const VARIABLE: &str = "FOGLINE_EXIT_WITH_STDIN";

pub(super) fn attach(child: &mut Command) {
    child.env(VARIABLE, "1").stdin(Stdio::piped());
}

/// Does nothing unless this process was started through [`attach`].
pub(super) fn watch() {
    if std::env::var_os(VARIABLE).is_some() {
        std::thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(1);
        });
    }
}
