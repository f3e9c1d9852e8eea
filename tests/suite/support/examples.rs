//! The `console` blocks of the pages on inputs and targets.

const PAGES: [&str; 5] = [
    include_str!("../../../docs/connectors.md"),
    include_str!("../../../docs/exploring.md"),
    include_str!("../../../docs/recipes.md"),
    include_str!("../../../docs/sensors.md"),
    include_str!("../../../docs/targets.md"),
];

/// Each command, and the text under it.
pub fn commands() -> impl Iterator<Item = (&'static str, String)> {
    let blocks = PAGES
        .iter()
        .flat_map(|page| page.split("```console").skip(1));
    let steps = blocks.flat_map(|rest| rest.split("\n```").next().unwrap().split("\n$ ").skip(1));
    steps.map(|step| match step.split_once('\n') {
        Some((command, text)) => (command, format!("{text}\n")),
        None => (step, String::new()),
    })
}

/// A file that a page shows.
pub fn file(name: &str) -> String {
    let shown = commands().find(|(command, _)| command.strip_prefix("cat ") == Some(name));
    shown.unwrap().1
}
