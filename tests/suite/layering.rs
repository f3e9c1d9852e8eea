//! Pure modules know nothing of the outside world, and two libraries stay in one place each.

use std::fs;
use std::path::{Path, PathBuf};

const PURE: &[&str] = &[
    "engine",
    "graph",
    "histogram",
    "plot",
    "protocol",
    "scheduler",
    "spelling",
    "sql",
    "topics",
    "units",
];
const OUTSIDE_WORLD: &[&str] = &[
    "std::env",
    "std::fs",
    "std::net",
    "std::process",
    "std::thread",
    "Instant",
    "SystemTime",
    "axum",
    "getrandom",
    "omq_tokio",
    "rustix",
    "sysinfo",
    "tempfile",
    "tokio",
    "ureq",
];

struct Source {
    path: PathBuf,
    /// Without comments and unit tests.
    code: String,
}

impl Source {
    /// Whether the code has `name` as a whole path or word, or in a group such as `std::{fs, io}`.
    fn mentions(&self, name: &str) -> bool {
        let is_in_group = name.split_once("::").is_some_and(|(root, item)| {
            let opening = format!("use {root}::{{");
            let mut groups = self.code.split(&opening).skip(1);
            groups.any(|rest| has_word(rest.split(';').next().unwrap(), item))
        });
        is_in_group || has_word(&self.code, name)
    }
}

fn has_word(text: &str, word: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(continues) && !text[at + word.len()..].starts_with(continues)
    })
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

fn sources(path: PathBuf) -> Vec<Source> {
    if stem(&path) == "tests" {
        return Vec::new();
    }
    if path.is_dir() {
        return entries(&path).flat_map(sources).collect();
    }
    if path.extension() != Some("rs".as_ref()) {
        return Vec::new();
    }
    let text = fs::read_to_string(&path).unwrap();
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = product.lines().filter(|l| !l.trim().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join("\n");
    vec![Source { path, code }]
}

#[test]
fn pure_modules_import_no_impure_ones() {
    // Any module that is not listed as pure counts as impure, so a new one cannot slip through.
    let (mut pure, impure): (Vec<_>, Vec<_>) =
        entries(&root().join("src")).partition(|path| PURE.contains(&stem(path)));
    assert_eq!(pure.len(), PURE.len(), "a pure module has moved");
    pure.push(root().join("operators/src"));

    let modules = impure.iter().map(|path| format!("crate::{}", stem(path)));
    let libraries = OUTSIDE_WORLD.iter().map(|name| name.to_string());
    let forbidden: Vec<_> = modules.chain(libraries).collect();
    for source in pure.into_iter().flat_map(sources) {
        for name in &forbidden {
            let path = source.path.display();
            assert!(!source.mentions(name), "{path} uses {name}");
        }
    }
}

#[test]
fn the_replaceable_libraries_have_one_user_each() {
    let sources = sources(root().join("src"));
    for (library, home) in [
        ("omq_tokio", "src/transport"),
        ("bincode", "src/protocol/encoding.rs"),
    ] {
        let users: Vec<_> = sources.iter().filter(|s| s.mentions(library)).collect();
        assert!(!users.is_empty(), "nothing uses {library}");
        for Source { path, .. } in users {
            let is_home = path.starts_with(root().join(home));
            assert!(is_home, "{} uses {library}", path.display());
        }
    }
}
