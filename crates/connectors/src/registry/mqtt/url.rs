//! `mqtt://USER:PASSWORD@HOST:PORT/TOPIC`, which names a broker and a topic or a filter.
//!
//! This is not quite a URL: `#` is a wildcard here, and nothing is percent-encoded.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// MQTT gives each string a 16-bit length, so the whole is kept within that.
const MAX_BYTES: usize = u16::MAX as usize;

#[derive(Clone, PartialEq, Eq)]
pub struct MqttUrl {
    pub tls: bool,
    pub user: Option<String>,
    /// Neither `Display` nor `Debug` shows it.
    pub password: Option<String>,
    /// An IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
    pub topic: String,
}

impl FromStr for MqttUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected mqtt://HOST:PORT/TOPIC, or mqtts:// for TLS";
        let (tls, rest) = match text.split_once("://") {
            Some(("mqtt", rest)) => (false, rest),
            Some(("mqtts", rest)) => (true, rest),
            _ => return Err(FORM),
        };
        let (authority, topic) = rest.split_once('/').ok_or(FORM)?;
        let (login, address) = match authority.rsplit_once('@') {
            Some((login, address)) => (Some(login), address),
            None => (None, authority),
        };
        let (user, password) = match login.and_then(|login| login.split_once(':')) {
            Some((user, password)) => (Some(user), Some(password)),
            None => (login, None),
        };
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !address.ends_with(']') => (host, port.parse().or(Err(FORM))?),
            _ => (address, if tls { 8883 } else { 1883 }),
        };
        if host.is_empty() || topic.is_empty() || port == 0 || text.len() > MAX_BYTES {
            return Err(FORM);
        }
        if text.contains(char::is_control) {
            return Err("an MQTT address cannot hold control characters");
        }
        let mut levels = topic.strip_suffix("/#").unwrap_or(topic).split('/');
        if topic != "#" && levels.any(|level| level != "+" && level.contains(['+', '#'])) {
            return Err("`+` must be a whole level of the topic, and `#` the whole last one");
        }
        Ok(MqttUrl {
            tls,
            user: user.map(String::from),
            password: password.map(String::from),
            host: host.into(),
            port,
            topic: topic.into(),
        })
    }
}

impl MqttUrl {
    /// The [`origin`](Self::origin) of a URL that may lack its topic.
    pub(crate) fn origin_of(text: &str) -> Option<String> {
        let (scheme, rest) = text.split_once("://")?;
        let authority = rest.split('/').next()?;
        let url: MqttUrl = format!("{scheme}://{authority}/#").parse().ok()?;
        Some(url.origin())
    }

    /// What a secret is filed under.
    pub fn origin(&self) -> String {
        format!(
            "{}://{}:{}",
            self.scheme(),
            self.host.to_ascii_lowercase(),
            self.port
        )
    }

    /// All but the password and the topic.
    pub fn connection(&self) -> String {
        let user = self.user.as_ref().map(|user| format!("{user}@"));
        format!(
            "{}://{}{}:{}",
            self.scheme(),
            user.unwrap_or_default(),
            self.host,
            self.port
        )
    }

    pub(crate) fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    fn scheme(&self) -> &str {
        if self.tls { "mqtts" } else { "mqtt" }
    }
}

/// The filters in order, less those that another covers. A broker may send a message once for each
/// filter that it matches, so the rest must not overlap.
pub(crate) fn disjoint_filters<'a>(
    filters: impl Iterator<Item = &'a str>,
) -> Result<Vec<String>, String> {
    let all: BTreeSet<_> = filters.collect();
    let is_covered = |filter: &str| {
        all.iter()
            .any(|other| *other != filter && covers(other, filter))
    };
    let kept: Vec<_> = all.iter().filter(|filter| !is_covered(filter)).collect();
    for (index, filter) in kept.iter().enumerate() {
        if let Some(other) = kept[..index].iter().find(|other| overlap(other, filter)) {
            return Err(format!(
                "a topic can match both `{other}` and `{filter}`, and would be read twice; give one filter that covers them"
            ));
        }
    }
    Ok(kept.into_iter().map(|filter| filter.to_string()).collect())
}

fn covers(wide: &str, narrow: &str) -> bool {
    compare(wide, narrow, |wide, narrow| match (wide, narrow) {
        (Some("#"), _) => Some(true),
        (Some("+"), Some(level)) if level != "#" => None,
        _ => (wide != narrow).then_some(false),
    })
}

fn overlap(one: &str, other: &str) -> bool {
    compare(one, other, |one, other| match (one, other) {
        (Some("#"), _) | (_, Some("#")) => Some(true),
        (Some("+"), Some(_)) | (Some(_), Some("+")) => None,
        _ => (one != other).then_some(false),
    })
}

/// Goes through two filters' levels until `decide` has the answer. No wildcard matches a leading `$`.
fn compare(one: &str, other: &str, decide: fn(Option<&str>, Option<&str>) -> Option<bool>) -> bool {
    let levels = |filter| str::split(filter, '/').map(Some).chain([None]);
    let mut pairs = levels(one).zip(levels(other));
    one.starts_with('$') == other.starts_with('$')
        && pairs
            .find_map(|(one, other)| decide(one, other))
            .unwrap_or(true)
}

impl fmt::Display for MqttUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.connection(), self.topic)
    }
}

impl fmt::Debug for MqttUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_have_defaults_and_passwords_are_not_shown() {
        for (text, shown) in [
            ("mqtt://broker/#", "mqtt://broker:1883/#"),
            ("mqtts://[::1]/a/+/#", "mqtts://[::1]:8883/a/+/#"),
            ("mqtt://me:p@ss:@broker:9//a@b", "mqtt://me@broker:9//a@b"),
        ] {
            let url: MqttUrl = text.parse().unwrap();
            assert_eq!(format!("{url} {url:?}"), format!("{shown} {shown}"));
        }
    }

    #[test]
    fn a_covered_filter_is_left_out_and_a_partial_overlap_is_refused() {
        let kept = |filters: &str| disjoint_filters(filters.split(' ')).map(|kept| kept.join(" "));
        assert_eq!(
            kept("b/+ a/# a a/1/+ b/2 b/2/x b/+").unwrap(),
            "a/# b/+ b/2/x"
        );
        assert_eq!(kept("# $SYS/load +/#").unwrap(), "# $SYS/load");
        assert!(
            kept("a/+ +/b")
                .unwrap_err()
                .contains("both `+/b` and `a/+`")
        );
        assert!(kept("a/# +").is_err());
    }

    #[test]
    fn bad_addresses_and_filters_are_refused() {
        for rest in ["broker", "broker/", "/a", "b:x/a", "b/a+", "b/#/a", "b/a#"] {
            assert!(
                format!("mqtt://{rest}").parse::<MqttUrl>().is_err(),
                "{rest}"
            );
        }
    }
}
