//! Links an optimised binary for Linux with `packaging/code-layout.ld`.

use std::env;

fn main() {
    let script = "packaging/code-layout.ld";
    println!("cargo::rerun-if-changed={script}");
    let setting = |name| env::var(name).unwrap_or_default();
    // Neither mold nor gold reads such a script.
    let has_own_linker = ["-fuse-ld", "--ld-path"]
        .iter()
        .any(|flag| setting("CARGO_ENCODED_RUSTFLAGS").contains(flag));
    if setting("CARGO_CFG_TARGET_OS") == "linux" && setting("OPT_LEVEL") != "0" && !has_own_linker {
        let folder = setting("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{folder}/{script}");
    }
}
