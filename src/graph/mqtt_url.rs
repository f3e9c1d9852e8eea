//! `mqtt://USER:PASSWORD@HOST:PORT/TOPIC`, which names a broker and a topic or a filter.
//!
//! This is not quite a URL: `#` is a wildcard here, and nothing is percent-encoded.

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

impl fmt::Display for MqttUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.tls { "mqtts://" } else { "mqtt://" })?;
        if let Some(user) = &self.user {
            write!(f, "{user}@")?;
        }
        write!(f, "{}:{}/{}", self.host, self.port, self.topic)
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
    fn bad_addresses_and_filters_are_refused() {
        for rest in ["broker", "broker/", "/a", "b:x/a", "b/a+", "b/#/a", "b/a#"] {
            assert!(
                format!("mqtt://{rest}").parse::<MqttUrl>().is_err(),
                "{rest}"
            );
        }
    }
}
