//! Fills in a role's flags from variables and from a TOML file. Flag beats variable beats file.
//!
//! All of it is driven by the clap definition, so a new flag needs nothing here.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command, ValueHint};
use toml::Value;

use super::Usage;
use fogline_base::spelling;

/// A subcommand is layered if it has this flag.
const CONFIG: &str = "config";
const MAX_FILE_BYTES: u64 = 1_000_000;

pub(super) type Variables = BTreeMap<String, OsString>;

/// A flag's values, and where they came from for messages.
struct Setting {
    origin: String,
    values: Vec<OsString>,
}

/// Returns `args` with a flag added for each setting that they do not already give.
pub(super) fn layer(
    fogline: &Command,
    mut args: Vec<OsString>,
    variables: &Variables,
) -> Result<Vec<OsString>, Usage> {
    let Some(role) = named_role(fogline, &args) else {
        return Ok(args);
    };
    // What one layer lacks, another may give.
    let lenient = (role.clone()).mut_args(|arg| arg.required(false).requires(Resettable::Reset));
    let Ok(given) = lenient.clone().try_get_matches_from(&args[1..]) else {
        // The real parse reports this, or prints the help that was asked for.
        return Ok(args);
    };
    let path = given.get_one::<PathBuf>(CONFIG).cloned().or_else(|| {
        let variable = variables.get(&variable_name(role, CONFIG));
        variable.filter(|path| !path.is_empty()).map(PathBuf::from)
    });
    let mut file = match path {
        Some(path) => read_file(role, &path)?,
        None => BTreeMap::new(),
    };
    for arg in settable(role) {
        if given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine) {
            continue;
        }
        let setting = from_variable(role, arg, variables).or_else(|| file.remove(long(arg)));
        if let Some(setting) = setting {
            args.splice(2..2, to_flags(&lenient, arg, &setting)?);
        }
    }
    Ok(args)
}

fn named_role<'a>(fogline: &'a Command, args: &[OsString]) -> Option<&'a Command> {
    let role = fogline.find_subcommand(args.get(1)?);
    role.filter(|role| role.get_arguments().any(|arg| arg.get_id() == CONFIG))
}

fn settable(role: &Command) -> impl Iterator<Item = &Arg> {
    let args = role.get_arguments();
    args.filter(|arg| arg.get_long().is_some() && arg.get_id() != CONFIG)
}

fn long(arg: &Arg) -> &str {
    arg.get_long().unwrap_or_default()
}

fn spellings(arg: &Arg) -> impl Iterator<Item = &str> {
    std::iter::once(long(arg)).chain(arg.get_all_aliases().unwrap_or_default())
}

fn is_list(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::Append)
}

fn variable_name(role: &Command, flag: &str) -> String {
    let name = format!("FOGLINE_{}_{flag}", role.get_name());
    name.replace('-', "_").to_uppercase()
}

fn from_variable(role: &Command, arg: &Arg, variables: &Variables) -> Option<Setting> {
    spellings(arg).find_map(|flag| {
        let origin = variable_name(role, flag);
        let value = variables.get(&origin).filter(|value| !value.is_empty())?;
        let values = match value.to_str() {
            Some(list) if is_list(arg) => list.split(',').map(|item| item.trim().into()).collect(),
            _ => vec![value.clone()],
        };
        Some(Setting { origin, values })
    })
}

/// These get only a warning, because Kubernetes sets variables such as `FOGLINE_CLOUD_PORT` by itself.
pub(super) fn misspelt_variables(
    fogline: &Command,
    args: &[OsString],
    variables: &Variables,
) -> Vec<String> {
    let Some(role) = named_role(fogline, args) else {
        return Vec::new();
    };
    let prefix = variable_name(role, "");
    let flags = settable(role).flat_map(spellings).chain([CONFIG]);
    let known: Vec<_> = flags.map(|flag| variable_name(role, flag)).collect();
    (variables.keys())
        .filter(|name| name.starts_with(&prefix) && !known.contains(name))
        .map(|name| format!("ignoring {name}{}", spelling::hint(name, &known)))
        .collect()
}

/// The file's settings, by each flag's long name.
fn read_file<'a>(role: &'a Command, path: &Path) -> Result<BTreeMap<&'a str, Setting>, Usage> {
    let file = path.display();
    let text = super::text_file::read(path, MAX_FILE_BYTES)?;
    let table: toml::Table = text.parse().map_err(|e| Usage(format!("{file}: {e}")))?;
    let dir = path.parent().unwrap_or(Path::new(""));
    let mut settings = BTreeMap::new();
    for (key, value) in &table {
        let flag = key.replace('_', "-");
        let Some(arg) = settable(role).find(|arg| spellings(arg).any(|name| name == flag)) else {
            return Err(unknown_key(role, path, key, value));
        };
        let origin = format!("`{key}` in {file}");
        let items = match value {
            Value::Array(items) if is_list(arg) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let values = items.iter().map(|item| match item {
            Value::String(text) => Ok(anchor(arg, text, dir)),
            Value::Array(_) | Value::Table(_) => Err(Usage(format!("{origin} takes one value"))),
            other => Ok(other.to_string().into()),
        });
        let values = values.collect::<Result<_, _>>()?;
        if let Some(first) = settings.insert(long(arg), Setting { origin, values }) {
            return Err(Usage(format!("{} is set again as `{key}`", first.origin)));
        }
    }
    Ok(settings)
}

fn unknown_key(role: &Command, path: &Path, key: &str, value: &Value) -> Usage {
    let separator = if key.contains('_') { "_" } else { "-" };
    let known = settable(role).flat_map(spellings);
    let mut hint = spelling::hint(key, known.map(|flag| flag.replace('-', separator)));
    if value.is_table() {
        hint = "; keys go at the top level, not in a section".to_owned();
    } else if hint.is_empty() {
        hint = format!("; `fogline {} --help` lists them", role.get_name());
    }
    Usage(format!("unknown key `{key}` in {}{hint}", path.display()))
}

/// Makes a path in a config file start from that file, so that a node's folder can be moved whole.
fn anchor(arg: &Arg, text: &str, dir: &Path) -> OsString {
    if arg.get_value_hint() == ValueHint::AnyPath {
        return dir.join(text).into();
    }
    let binds_file = |name: &clap::builder::Str| name.contains("=FILE");
    let names = arg.get_value_names().unwrap_or_default();
    match text.split_once('=') {
        Some((table, file)) if names.iter().any(binds_file) && !file.contains("://") => {
            let mut binding = OsString::from(format!("{table}="));
            binding.push(dir.join(file));
            binding
        }
        _ => text.into(),
    }
}

/// Checks the values here, where an error can say which variable or key gave them.
fn to_flags(lenient: &Command, arg: &Arg, setting: &Setting) -> Result<Vec<OsString>, Usage> {
    let mut flags = Vec::new();
    for value in &setting.values {
        let invalid = |reason: String| Usage(format!("{}: {reason}", setting.origin));
        let mut flag = OsString::from(format!("--{}", long(arg)));
        if arg.get_action().takes_values() {
            flag.push("=");
            flag.push(value);
        } else {
            match value.to_string_lossy().to_lowercase().as_str() {
                "true" | "1" | "yes" | "on" => {}
                "false" | "0" | "no" | "off" => continue,
                other => return Err(invalid(format!("`{other}` is not true or false"))),
            }
        }
        let alone = lenient.clone().no_binary_name(true);
        alone.try_get_matches_from([&flag]).map_err(|error| {
            let message = error.to_string();
            let summary = message.split("\n\n").next().unwrap_or_default();
            invalid(summary.trim_start_matches("error: ").to_owned())
        })?;
        flags.push(flag);
    }
    Ok(flags)
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;

    #[derive(Parser)]
    enum Program {
        Role(Flags),
    }

    #[derive(clap::Args, Debug)]
    struct Flags {
        #[arg(long)]
        config: Option<PathBuf>,
        #[arg(long)]
        name: String,
        #[arg(long, alias = "bmax", default_value_t = 1)]
        uplink_max: u32,
        #[arg(long)]
        hard_cap: bool,
        #[arg(long)]
        data_dir: Option<PathBuf>,
        #[arg(long, value_name = "TABLE=FILE")]
        input: Vec<String>,
    }

    fn parse(flags: &[&str], variables: &[(&str, &str)], file: &str) -> Result<Flags, String> {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("role.toml");
        std::fs::write(&path, file).unwrap();
        let mut variables: Variables = (variables.iter())
            .map(|(name, value)| (format!("FOGLINE_ROLE_{name}"), value.into()))
            .collect();
        variables.insert("FOGLINE_ROLE_CONFIG".to_owned(), path.into());
        let args = ["fogline", "role"].iter().chain(flags).map(OsString::from);
        let args = layer(&Program::command(), args.collect(), &variables).map_err(|e| e.0)?;
        let Program::Role(flags) = Program::try_parse_from(args).map_err(|e| e.to_string())?;
        Ok(flags)
    }

    #[test]
    fn flag_beats_variable_beats_file() {
        let file = "\u{feff}name = 'file'\r\nbmax = 7\r\nhard_cap = true\r\ninput = ['a=/1']\r\n";
        let flags = parse(&[], &[], file).unwrap();
        assert_eq!((flags.name.as_str(), flags.uplink_max), ("file", 7));
        assert!(flags.hard_cap);

        let variables = [("NAME", "-var"), ("HARD_CAP", "0"), ("INPUT", "b=2, c=3")];
        let flags = parse(&[], &variables, file).unwrap();
        assert_eq!((flags.name.as_str(), flags.hard_cap), ("-var", false));
        assert_eq!(flags.input, ["b=2", "c=3"]);

        let flags = parse(&["--name", "flag", "--input=d=4"], &variables, file).unwrap();
        assert_eq!((flags.name.as_str(), flags.uplink_max), ("flag", 7));
        assert_eq!(flags.input, ["d=4"]);
    }

    #[test]
    fn paths_in_a_file_start_from_that_file() {
        let file = "name = 'n'\ndata-dir = 'data'\ninput = ['a=a.csv', 'b=tcp://localhost:1']";
        let flags = parse(&[], &[], file).unwrap();
        let data_dir = flags.data_dir.unwrap();
        assert!(data_dir.is_absolute());
        let beside = format!("a={}", data_dir.with_file_name("a.csv").display());
        assert_eq!(flags.input, [beside.as_str(), "b=tcp://localhost:1"]);
    }

    #[test]
    fn mistakes_are_named_with_their_place() {
        for (file, expected) in [
            ("uplink_mxa = 1", "did you mean `uplink_max`?"),
            ("[role]\nname = 'n'", "top level"),
            ("bmax = 'many'", "role.toml: invalid value 'many'"),
            ("bmax = 1\nuplink-max = 2", "is set again"),
            ("name = ['a', 'b']", "takes one value"),
            ("name = ", "line 1"),
            ("", "--name"),
        ] {
            let error = parse(&[], &[], file).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
        let error = parse(&[], &[("HARD_CAP", "maybe")], "").unwrap_err();
        assert_eq!(error, "FOGLINE_ROLE_HARD_CAP: `maybe` is not true or false");
    }
}
