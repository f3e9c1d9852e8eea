//! The URL that a sink posts to, and the secrets that go with it.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use hyper::header::HeaderValue;

use crate::connector::SecretRules;
use crate::login::{self, CA_FILE, CERTIFICATE_FILE, KEY_FILE, PASSWORD, PASSWORD_FILE, Tls, USER};
use crate::{Access, InputError};

const TOKEN: &str = "token";
const TOKEN_FILE: &str = "token-file";
/// The whole header, for a scheme other than `Bearer` and `Basic`.
const AUTHORIZATION: &str = "authorization";
/// A webhook's URL is often its password, so part of it can come from the secrets.
const URL_SECRET: &str = "url-secret";
const PLACEHOLDER: &str = "{secret}";
/// Parameters that receivers commonly take a credential from.
const CREDENTIALS: &[&str] = &[
    "p",
    "password",
    "token",
    "access_token",
    "api_key",
    "apikey",
];

pub const SECRETS: SecretRules = SecretRules {
    origin: |url| Url::split(url).ok().map(|url| url.origin()),
    check: |origin, secret| {
        login::at_most_one(
            secret,
            &[TOKEN, TOKEN_FILE, AUTHORIZATION, PASSWORD, PASSWORD_FILE],
        )?;
        let has_password = secret.contains_key(PASSWORD) || secret.contains_key(PASSWORD_FILE);
        if has_password != secret.contains_key(USER) {
            return Err(format!("`{USER}` and `{PASSWORD}` go together"));
        }
        match login::tls_key(secret).filter(|_| !origin.starts_with("https:")) {
            Some(key) => Err(format!("`{key}` needs https://")),
            None => Ok(()),
        }
    },
    keys: &[
        TOKEN,
        TOKEN_FILE,
        AUTHORIZATION,
        USER,
        PASSWORD,
        PASSWORD_FILE,
        URL_SECRET,
        CA_FILE,
        CERTIFICATE_FILE,
        KEY_FILE,
    ],
    flags: &[],
};

pub struct Url {
    is_tls: bool,
    /// As it is written, for the `Host` header.
    pub authority: String,
    /// An IPv6 address keeps its brackets.
    host: String,
    pub port: u16,
    /// With the query, and any placeholder.
    path: String,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self, String> {
        let url = Url::split(text)?;
        let is_credential = |(key, value): (&str, &str)| {
            CREDENTIALS.contains(&key.to_ascii_lowercase().as_str()) && value != PLACEHOLDER
        };
        if url.authority.contains('@') || url.parameters().any(is_credential) {
            return Err(
                "a job is sent to every node, so it must hold no login or token; use --secrets"
                    .into(),
            );
        }
        let path = url.path.replace(PLACEHOLDER, "x");
        if path.contains(['{', '}']) {
            return Err(format!(
                "the only placeholder in a URL is `{PLACEHOLDER}`; write a brace itself as %7B or %7D"
            ));
        }
        if path.contains('#') || !path.is_ascii() || path.parse::<Uri>().is_err() {
            return Err(
                "the URL has a character that must be percent-encoded, such as a space or `#`"
                    .into(),
            );
        }
        Ok(url)
    }

    fn split(text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "expected http://HOST:PORT/PATH, or https:// for TLS";
        let (is_tls, rest) = match text.split_once("://") {
            Some(("http", rest)) => (false, rest),
            Some(("https", rest)) => (true, rest),
            _ => return Err(FORM),
        };
        let (written, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let address = written.rsplit('@').next().unwrap_or(written);
        let authority: hyper::http::uri::Authority = address.parse().or(Err(FORM))?;
        let port = match authority.port_u16() {
            // What follows the host is no port.
            None if authority.host() != address => 0,
            port => port.unwrap_or(if is_tls { 443 } else { 80 }),
        };
        if authority.host().is_empty() || port == 0 {
            return Err(FORM);
        }
        Ok(Url {
            is_tls,
            authority: written.into(),
            host: authority.host().to_ascii_lowercase(),
            port,
            path: format!("/{}", path.strip_prefix('/').unwrap_or(path)),
        })
    }

    pub fn parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        let query = self.path.split_once('?').unwrap_or_default().1;
        query.split('&').filter_map(|pair| pair.split_once('='))
    }

    pub fn origin(&self) -> String {
        let scheme = if self.is_tls { "https" } else { "http" };
        format!("{scheme}://{}:{}", self.host, self.port)
    }

    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn shown(&self) -> String {
        self.origin() + &self.path
    }
}

/// It has no `Debug`, so that no log can show it.
pub struct Target {
    pub url: Url,
    /// With the placeholder filled in.
    pub path: Uri,
    pub authorization: Option<HeaderValue>,
    pub tls: Option<Tls>,
    secrets: Vec<String>,
}

impl Target {
    /// It reads the secrets, but does not connect.
    pub fn new(url: Url, access: &Access) -> Result<Self, InputError> {
        let secret = access.secrets.for_url(&url.origin());
        let mistake = |what: &str| {
            InputError::Usage(format!("{what} under [\"{}\"] in --secrets", url.origin()))
        };
        let token = login::value(&secret, TOKEN, TOKEN_FILE)?;
        let password = login::value(&secret, PASSWORD, PASSWORD_FILE)?;
        let basic = (secret.get(USER).zip(password.as_ref()))
            .map(|(user, password)| BASE64_STANDARD.encode(format!("{user}:{password}")));
        let header = match (&token, &basic) {
            (Some(token), _) => Some(format!("Bearer {token}")),
            (_, Some(basic)) => Some(format!("Basic {basic}")),
            _ => secret.get(AUTHORIZATION).cloned(),
        };
        let authorization = header.as_deref().map(HeaderValue::from_str).transpose();
        let authorization =
            authorization.map_err(|_| mistake("there is a control character in the token"))?;
        let in_url = secret.get(URL_SECRET).cloned();
        if url.path.contains(PLACEHOLDER) && in_url.is_none() {
            return Err(mistake(&format!("`{PLACEHOLDER}` needs `{URL_SECRET}`")));
        }
        let path = url
            .path
            .replace(PLACEHOLDER, in_url.as_deref().unwrap_or_default());
        let path = path
            .parse()
            .map_err(|_| mistake(&format!("percent-encode `{URL_SECRET}`")))?;
        let credential = header.and_then(|header| header.rsplit(' ').next().map(String::from));
        let secrets = [credential, token, password, in_url].into_iter().flatten();
        Ok(Target {
            tls: (url.is_tls.then(|| Tls::new(url.bare_host(), &secret))).transpose()?,
            secrets: secrets.filter(|secret| !secret.is_empty()).collect(),
            url,
            path,
            authorization,
        })
    }

    /// A receiver may repeat the request in its answer, which goes to logs and dead letters.
    pub fn redact(&self, answer: &str) -> String {
        let hide = |text: String, secret: &String| text.replace(secret, "***");
        self.secrets.iter().fold(answer.to_owned(), hide)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_one_origin_and_holds_no_credential() {
        for (text, shown) in [
            ("http://Host", "http://host:80/"),
            ("https://[::1]?a=b", "https://[::1]:443/?a=b"),
            (
                "https://host:9/a@b/{secret}?token={secret}",
                "https://host:9/a@b/{secret}?token={secret}",
            ),
        ] {
            assert_eq!(Url::parse(text).unwrap().shown(), shown);
        }
        for rest in [
            "",
            "/a",
            "h:x/",
            "h:99999/",
            "me:pw@h/",
            "h/w?db=a&p=pw",
            "h/a b",
            "h/a#b",
            "h/{room}",
            "h/\n",
        ] {
            assert!(Url::parse(&format!("http://{rest}")).is_err(), "{rest}");
        }
    }
}
