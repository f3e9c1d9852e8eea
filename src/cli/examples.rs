//! Ends each command's help with its examples from `examples.txt`.

use clap::Command;

/// Paragraphs of a comment and a command line. Each goes to the command that it calls.
const EXAMPLES: &str = include_str!("examples.txt");
const HEADING: &str = "Examples:\n";
/// `fogline --help` shows the first example of each.
const FIRST_STEPS: [&str; 3] = ["fogline demo", "fogline run", "fogline init"];

pub(super) fn attach(fogline: Command) -> Command {
    let first_steps = FIRST_STEPS.iter().filter_map(|path| calling(path).next());
    attach_below(fogline, "fogline").after_help(section(first_steps))
}

/// The examples in a command's help, without their heading.
pub(super) fn of(command: &Command) -> String {
    let help = command.get_after_help().map(ToString::to_string);
    help.unwrap_or_default().replacen(HEADING, "", 1)
}

fn attach_below(parent: Command, path: &str) -> Command {
    parent.mut_subcommands(|command| {
        let path = format!("{path} {}", command.get_name());
        attach_below(command, &path).after_help(section(calling(&path)))
    })
}

fn calling(path: &str) -> impl Iterator<Item = &'static str> {
    let calls = move |line: &str| format!("{line} ").starts_with(&format!("{path} "));
    let examples = EXAMPLES.trim_end().split("\n\n");
    examples.filter(move |example| example.lines().any(calls))
}

fn section<'a>(examples: impl Iterator<Item = &'a str>) -> String {
    let indented = examples.map(|example| format!("  {}", example.replace('\n', "\n  ")));
    HEADING.to_owned() + &indented.collect::<Vec<_>>().join("\n\n")
}
