//! What `peek` suggests: a name for the table, and what to type next.

use std::io::{self, IsTerminal};

use fogline_connectors::{LivePlace, Location};
use fogline_plan::graph::{ColumnDefault, Table};
use fogline_sql::identifier;

use super::Args;
use crate::cli::grid::printable;

const DEFAULT_NAME: &str = "readings";

/// The first words of the last part of its path that has any: `trips` for `2024/trips_01.csv`.
pub fn table_name(place: &Location) -> String {
    let text = place.to_string().to_ascii_lowercase();
    let path = match text.split_once("://") {
        Some((_, rest)) => rest.split_once('/').map_or("", |(_, path)| path),
        None if text.starts_with("/dev/") => "",
        None => &text,
    };
    let name_of = |part: &str| {
        let stem = part.split(['.', '*', '?', '[']).next()?;
        let words = stem.split(|c: char| !c.is_ascii_alphanumeric());
        let words = words.take_while(|word| word.starts_with(char::is_alphabetic));
        let name = Vec::from_iter(words).join("_");
        (identifier(&name) == name).then_some(name)
    };
    (path.rsplit('/').find_map(name_of)).unwrap_or_else(|| DEFAULT_NAME.into())
}

pub fn for_missing_file(place: &str) -> String {
    match place.rsplit_once(':') {
        Some((_, port)) if port.parse::<u16>().is_ok() => {
            format!("\nhelp: for a broker, write mqtt://{place}")
        }
        _ => String::new(),
    }
}

/// For the inputs that listen, and so stand in for an edge.
pub fn for_senders(place: &LivePlace) -> Option<&'static str> {
    match place.url().split_once("://")?.0 {
        "http" => {
            Some("nothing is stored, so each POST is answered 503, for its sender to try again")
        }
        "tcp" => Some("nothing is stored, and a PUSH socket does not send a message again"),
        _ => None,
    }
}

pub fn for_live_table(table: &Table) -> Vec<String> {
    let Some(time) = table.event_time else {
        return Vec::new();
    };
    let name = &table.schema.columns[time].name;
    let is_unzoned = table.defaults.get(&time) != Some(&ColumnDefault::Now)
        && !table.options.contains_key("epoch_unit");
    let note = || {
        format!("if `{name}` is local time with no offset, add the option timezone = 'Area/City'")
    };
    Vec::from_iter(is_unzoned.then(note))
}

pub fn next_steps(args: &Args, place: &Location, table: &Table) -> Vec<String> {
    let name = identifier(&table.name);
    let input = shell_word(&format!("{}={place}", table.name));
    if let Location::Path(_) = place {
        let select = shell_word(&format!("SELECT * FROM {name} LIMIT 10"));
        let heading = match args.place == "-" {
            true => "Next, pipe it into a query:",
            false => "Next, ask it something:",
        };
        let command = format!("  fogline query {select} --input {input}");
        return vec![heading.into(), command];
    }
    let token = args.token_file.iter().map(|file| ("token-file", &**file));
    let files = args.secrets.given().chain(token);
    let flags = String::from_iter(
        files.map(|(flag, file)| format!(" --{flag} {}", shell_word(&file.to_string_lossy()))),
    );
    let mut lines = vec!["Next, with that table in job.sql, add a query and run it:".into()];
    if io::stdout().is_terminal() {
        let (place, name) = (shell_word(&place.to_string()), shell_word(&table.name));
        lines.push(format!(
            "  fogline peek {place} --table {name}{flags} > job.sql"
        ));
    }
    let insert = shell_word(&first_query(table, &name));
    lines.push(format!("  echo {insert} >> job.sql"));
    lines.push(format!("  fogline run job.sql --input {input}{flags}"));
    lines
}

/// One whose rows show at once.
fn first_query(table: &Table, name: &str) -> String {
    let target = if table.name.eq_ignore_ascii_case("live") {
        "latest"
    } else {
        "live"
    };
    format!("INSERT INTO {target} SELECT * FROM {name};")
}

fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-.,/:=@+".contains(c);
    if text.chars().all(is_plain) {
        text.into()
    } else if printable(text) == text {
        format!("'{}'", text.replace('\'', "'\\''"))
    } else {
        // In a shell that lacks this form, an escaped apostrophe would end the word.
        let escaped = text.as_bytes().escape_ascii().to_string();
        format!("$'{}'", escaped.replace("\\'", "\\x27"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_that_has_been_shown_reads_back_in_a_shell() {
        for text in ["it's $(a) `b` \\n", "a\u{202e}b\x1b[2J\n'\"\\ $c"] {
            let script = format!("printf %s {}", printable(&shell_word(text)));
            assert!(!script.contains("$'") || script.matches('\'').count() == 2);
            let mut shell = std::process::Command::new("bash");
            let output = shell.args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, text.as_bytes(), "{script}");
        }
    }
}
