//! `postgres://USER@HOST:PORT/DATABASE?sslmode=MODE`.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

const FORM: &str = "expected postgres://USER@HOST:PORT/DATABASE";
const NO_PASSWORD: &str = "a job is sent to every node, so it must hold no password; use --secrets";

pub struct PostgresUrl {
    pub user: Option<String>,
    /// An IPv6 address keeps its brackets.
    host: String,
    pub port: u16,
    pub database: String,
    /// What `sslmode` says, if it is given.
    pub tls: Option<bool>,
}

impl FromStr for PostgresUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some(("postgres" | "postgresql", rest)) = text.split_once("://") else {
            return Err(FORM);
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').ok_or(FORM)?;
        let (user, address) = match authority.rsplit_once('@') {
            Some((user, _)) if user.contains(':') => return Err(NO_PASSWORD),
            Some((user, address)) => (Some(decode(user)?), address),
            None => (None, authority),
        };
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !address.ends_with(']') => (host, port.parse().or(Err(FORM))?),
            _ => (address, 5432),
        };
        if host.is_empty() || host.contains(char::is_control) || port == 0 {
            return Err(FORM);
        }
        let mut tls = None;
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            tls = Some(match parameter.split_once('=') {
                Some(("sslmode", "disable")) => false,
                Some(("sslmode", "require" | "verify-ca" | "verify-full")) => true,
                Some(("sslmode", _)) => {
                    return Err(
                        "`sslmode` is `verify-full` or `disable`; no mode falls back to plain text",
                    );
                }
                Some(("password", _)) => return Err(NO_PASSWORD),
                _ => {
                    return Err(
                        "the URL's only parameter is `sslmode`; certificates go in --secrets",
                    );
                }
            });
        }
        Ok(PostgresUrl {
            user,
            host: host.to_ascii_lowercase(),
            port,
            database: decode(database)?,
            tls,
        })
    }
}

fn decode(name: &str) -> Result<String, &'static str> {
    let name = percent_decode_str(name).decode_utf8().ok();
    let name = name.filter(|name| !name.is_empty() && !name.contains(char::is_control));
    name.map(String::from).ok_or(FORM)
}

impl PostgresUrl {
    /// The [`origin`](Self::origin) of a URL that may lack its database.
    pub fn origin_of(text: &str) -> Option<String> {
        let (scheme, rest) = text.split_once("://")?;
        let authority = rest.split('/').next()?;
        let url: PostgresUrl = format!("{scheme}://{authority}/any").parse().ok()?;
        Some(url.origin())
    }

    /// What a secret is filed under.
    pub fn origin(&self) -> String {
        format!("postgres://{}:{}", self.host, self.port)
    }

    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        let address = self.bare_host().parse::<IpAddr>();
        self.host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }
}

impl fmt::Display for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.origin(), self.database)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_decoded_and_passwords_and_weak_modes_are_refused() {
        let url: PostgresUrl = "postgresql://me%40home@[::1]/cold%20rooms?sslmode=require"
            .parse()
            .unwrap();
        assert_eq!(url.to_string(), "postgres://[::1]:5432/cold rooms");
        assert_eq!(
            (url.is_loopback(), url.tls, url.user.as_deref()),
            (true, Some(true), Some("me@home"))
        );
        for rest in [
            "h",
            "h/",
            "/d",
            "h:x/d",
            "u:pw@h/d",
            "h/d?password=pw",
            "h/d?sslmode=prefer",
            "h/d?options=x",
            "h/d%00",
        ] {
            assert!(
                format!("postgres://{rest}").parse::<PostgresUrl>().is_err(),
                "{rest}"
            );
        }
    }
}
