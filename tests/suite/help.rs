//! What describes the command line stays true to it: examples, the reference, man pages, completions.

use std::collections::BTreeMap;
use std::fs;

use clap::Command;
use fogline::cli::definition;

use crate::support::command::{assert_succeeds, fogline};

const REFERENCE: &str = include_str!("../../docs/configuration.md");

/// Each command with the words that call it.
fn commands(command: &Command, path: &str) -> Vec<(String, Command)> {
    let below = command.get_subcommands();
    let below = below.flat_map(|sub| commands(sub, &format!("{path} {}", sub.get_name())));
    below.chain([(path.to_owned(), command.clone())]).collect()
}

#[test]
fn every_command_has_examples_that_parse() {
    for (path, command) in commands(&definition(), "fogline") {
        let help = command.get_after_help().unwrap().to_string();
        let help = help.replace("\\\n", "");
        let lines = help.lines().map(str::trim);
        let examples: Vec<_> = lines.filter(|line| line.starts_with(&path)).collect();
        assert!(!examples.is_empty(), "add `{path}` to src/cli/examples.txt");
        for example in examples {
            // Every other piece is in quotes, and so is one word.
            let pieces = example.split('\'').enumerate();
            let words = pieces.flat_map(|(index, piece)| match index % 2 {
                0 => piece.split_whitespace().collect(),
                _ => vec![piece],
            });
            let words = words.take_while(|word| !["|", "<", ">"].contains(word));
            let mut parser = definition();
            if example.contains("--config") {
                parser = parser.mut_subcommands(|role| role.mut_args(|arg| arg.required(false)));
            }
            if let Err(error) = parser.try_get_matches_from(words) {
                panic!("{example}\n{error}");
            }
        }
    }
}

/// The flags in the table under `heading`, each with what is given as its default.
fn documented(heading: &str) -> BTreeMap<&'static str, &'static str> {
    let section = REFERENCE
        .split_once(&format!("\n## {heading}\n"))
        .unwrap()
        .1;
    let lines = section.split("\n## ").next().unwrap().lines();
    let mut flags = BTreeMap::new();
    for row in lines.filter(|line| line.starts_with("| `--")) {
        let (names, rest) = row.split_once(" |").unwrap();
        let default = rest.split('|').next().unwrap().trim().trim_matches('`');
        let names = names.split("`--").skip(1);
        flags.extend(names.map(|name| (name.split([' ', '`']).next().unwrap(), default)));
    }
    flags
}

#[test]
fn the_reference_lists_each_roles_flags_and_defaults() {
    for role in ["cloud", "fog", "edge"] {
        let mut listed = documented("Every role");
        listed.extend(documented(&format!("`fogline {role}`")));
        if role != "cloud" {
            listed.extend(documented("Inputs"));
        }
        for arg in definition().find_subcommand(role).unwrap().get_arguments() {
            let aliases = arg.get_visible_aliases().unwrap_or_default();
            for flag in aliases.into_iter().chain(arg.get_long()) {
                let Some(default) = listed.remove(flag) else {
                    panic!("docs/configuration.md lacks --{flag} of `{role}`");
                };
                assert_eq!(default == "Required", arg.is_required_set(), "--{flag}");
                if let [real] = arg.get_default_values() {
                    assert_eq!(default, real.to_str().unwrap(), "the default of --{flag}");
                }
            }
        }
        assert!(listed.is_empty(), "`{role}` has no flags {listed:?}");
    }
}

#[test]
fn every_command_has_a_man_page_and_completions() {
    let dir = tempfile::tempdir().unwrap();
    assert_succeeds(dir.path(), "man man1");
    let scripts = ["bash", "zsh", "fish"].map(|shell| {
        let output = fogline(dir.path(), &format!("completions {shell}")).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    });
    for (path, command) in commands(&definition(), "fogline") {
        let file = format!("man1/{}.1", path.replace(' ', "-"));
        let page = fs::read_to_string(dir.path().join(file)).unwrap();
        let page = page.replace("\\-", "-");
        let (options, examples) = page.split_once(".SH EXAMPLES").unwrap();
        assert!(examples.contains(&path), "{page}");
        let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
        for flag in shown.filter_map(|arg| arg.get_long()) {
            assert!(options.contains(&format!("--{flag}")), "{path} --{flag}");
            assert!(scripts.iter().all(|script| script.contains(flag)), "{flag}");
        }
    }
}

#[test]
fn the_messages_in_the_troubleshooting_page_are_the_programs() {
    let root = env!("CARGO_MANIFEST_DIR");
    let files_in = |dir| glob::glob(&format!("{root}/{dir}/**/*.rs")).unwrap();
    let sources = files_in("src").chain(files_in("crates"));
    let read = |path| fs::read_to_string(path).unwrap();
    let source: String = sources.flatten().map(read).collect();
    let rows = include_str!("../../docs/troubleshooting.md").lines();
    let symptoms = rows.filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let quotes = symptoms.flat_map(|symptom| symptom.split('`').skip(1).step_by(2));
    let phrases = quotes.flat_map(|quote| quote.split(['…', ':']));
    let phrases: Vec<_> = phrases
        .map(str::trim)
        .filter(|text| text.contains(' '))
        .collect();
    assert!(phrases.len() > 20, "{phrases:?}");
    for phrase in phrases {
        assert!(source.contains(phrase), "nothing says `{phrase}` any more");
    }
}
