//! Passwords and certificates, each bound to the one host that the node's operator gave it for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::connector::SecretFlag;
use super::registry;
use fogline_base::spelling;

/// One host's values, by key. A path is complete.
pub type Secret = BTreeMap<&'static str, String>;

/// It has no `Debug`, so that no log can show it.
#[derive(Default)]
pub struct Secrets {
    by_origin: BTreeMap<String, Secret>,
    flags: Vec<(&'static SecretFlag, PathBuf)>,
    /// The origins that the operator's own flags name.
    named: Vec<String>,
}

impl Secrets {
    /// `text` is that of a secrets file in the folder `dir`. No error shows a value.
    pub fn parse(text: &str, dir: &Path) -> Result<Secrets, String> {
        let sections: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = 1 + before.unwrap_or_default().matches('\n').count();
            format!("line {line}: {}", error.message())
        })?;
        let mut secrets = Secrets::default();
        for (place, section) in &sections {
            let (origin, secret) = read_section(place, section, dir)?;
            if secrets.by_origin.insert(origin.clone(), secret).is_some() {
                return Err(format!("{origin} has two sections"));
            }
        }
        Ok(secrets)
    }

    /// Adds flags. Unless one is public, it serves only hosts that the operator has named: those of
    /// its connector among the URLs of `inputs`, or if there are none, among those of `targets`.
    pub fn with_flags<'a>(
        self,
        flags: Vec<(&'static SecretFlag, PathBuf)>,
        inputs: impl Iterator<Item = &'a str>,
        targets: impl Iterator<Item = &'a str>,
    ) -> Self {
        let inputs: Vec<_> = inputs.filter_map(registry::origin).collect();
        let has_input = |rules| inputs.iter().any(|(_, other)| std::ptr::eq(*other, rules));
        let targets = targets
            .filter_map(registry::origin)
            .filter(|(_, rules)| !has_input(*rules));
        let named = targets
            .chain(inputs.iter().cloned())
            .map(|(origin, _)| origin);
        Secrets {
            flags,
            named: named.collect(),
            ..self
        }
    }

    /// What may be given to the host of `url`.
    pub(crate) fn for_url(&self, url: &str) -> Secret {
        let Some((origin, rules)) = registry::origin(url) else {
            return Secret::new();
        };
        let mut secret = self.by_origin.get(&origin).cloned().unwrap_or_default();
        for (flag, path) in &self.flags {
            let is_own = rules.flags.iter().any(|own| own.name == flag.name);
            if is_own && (flag.is_public || self.named.contains(&origin)) {
                (secret.entry(flag.key)).or_insert_with(|| path.display().to_string());
            }
        }
        secret
    }
}

fn read_section(
    place: &str,
    section: &toml::Value,
    dir: &Path,
) -> Result<(String, Secret), String> {
    const FORM: &str =
        "each secret goes under a heading such as [\"SCHEME://HOST:PORT\"], with the quotes";
    let Some(section) = section.as_table() else {
        return Err(format!("`{place}` is under no heading; {FORM}"));
    };
    // Not shown, since it may hold a password.
    let address = place
        .split_once("://")
        .map_or(place, |(_, address)| address);
    if address.trim_end_matches('/').contains(['/', '@']) {
        return Err(format!("a heading has a user or a path; {FORM}"));
    }
    let Some((origin, rules)) = registry::origin(place) else {
        return Err(format!("no connector takes secrets for `{place}`; {FORM}"));
    };
    let mut secret = Secret::new();
    for (written, value) in section {
        let spelt = written.replace('_', "-");
        let Some(&key) = rules.keys.iter().find(|key| **key == spelt) else {
            let mut hint = spelling::hint(&spelt, rules.keys);
            if hint.is_empty() {
                hint = format!("; the keys are {}", rules.keys.join(", "));
            }
            return Err(format!("unknown key `{written}` under {place}{hint}"));
        };
        let value = match value.as_str() {
            Some(path) if key.ends_with("-file") => dir.join(path).display().to_string(),
            Some(text) => text.to_owned(),
            None => return Err(format!("`{written}` under {place} must be in quotes")),
        };
        if secret.insert(key, value).is_some() {
            return Err(format!("`{written}` is given twice under {place}"));
        }
    }
    (rules.check)(&origin, &secret).map_err(|mistake| format!("under {place}: {mistake}"))?;
    Ok((origin, secret))
}
