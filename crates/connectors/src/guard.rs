//! Decides who may use a node's HTTP ports: its API, and its inputs.
//!
//! Loopback keeps other machines out, but not web pages in a browser on this one. A page can post
//! to any address, which `Origin` gives away. It can also point its own DNS name at this address,
//! which makes the origins equal but leaves that name in `Host`.

use std::net::IpAddr;
use std::str::FromStr;

use hyper::http::uri::Authority;
use hyper::http::{HeaderMap, HeaderName, StatusCode, header};

/// The secret that a client sends as `Authorization: Bearer TOKEN`.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn generate() -> Result<Self, getrandom::Error> {
        let words = [getrandom::u64()?, getrandom::u64()?, getrandom::u64()?];
        Ok(Self(words.map(|word| format!("{word:016x}")).concat()))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Takes as long for a near miss as for a wild guess.
    fn matches(&self, offered: &str) -> bool {
        let pairs = self.0.bytes().zip(offered.bytes());
        let difference = pairs.fold(0, |seen, (a, b)| std::hint::black_box(seen | (a ^ b)));
        difference == 0 && self.0.len() == offered.len()
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a token is one word of printable ASCII");
        }
        Ok(Self(text.to_owned()))
    }
}

/// Why a request is not let in.
#[derive(Debug)]
pub struct Denial {
    pub status: StatusCode,
    pub message: &'static str,
}

#[derive(Clone)]
pub struct Guard {
    pub token: Option<Token>,
    pub is_loopback: bool,
}

impl Guard {
    pub fn check(&self, headers: &HeaderMap) -> Result<(), Denial> {
        self.check_offer(
            headers,
            text(headers, header::AUTHORIZATION).and_then(bearer),
        )
    }

    /// As [`check`](Self::check), for a port that takes the token in other forms too.
    pub(crate) fn check_offer(
        &self,
        headers: &HeaderMap,
        offered: Option<&str>,
    ) -> Result<(), Denial> {
        self.check_source(headers)?;
        let is_offered = |token: &Token| offered.is_some_and(|offered| token.matches(offered));
        if !self.token.as_ref().is_none_or(is_offered) {
            let message = "the token is missing or wrong; pass --token-file, or send it as \
                           `Authorization: Bearer TOKEN`";
            return Err(Denial {
                status: StatusCode::UNAUTHORIZED,
                message,
            });
        }
        Ok(())
    }

    /// The rules on `Origin` and `Host` alone.
    pub fn check_source(&self, headers: &HeaderMap) -> Result<(), Denial> {
        let (host, origin) = (text(headers, header::HOST), text(headers, header::ORIGIN));
        if origin.is_some_and(|origin| !is_same_origin(origin, host)) {
            let message = "requests from a page of another origin are refused";
            return Err(Denial {
                status: StatusCode::FORBIDDEN,
                message,
            });
        }
        // Off loopback, programs rightly come by name. Browsers add `Origin` to every change.
        let may_be_a_page = self.is_loopback || origin.is_some();
        if self.token.is_none() && may_be_a_page && host.is_some_and(could_be_rebound) {
            let message = "without a token, ask for this node as localhost or by its IP address";
            return Err(Denial {
                status: StatusCode::FORBIDDEN,
                message,
            });
        }
        Ok(())
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    Some(headers.get(name)?.to_str().unwrap_or_default())
}

fn bearer(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn is_same_origin(origin: &str, host: Option<&str>) -> bool {
    let authority = origin.split_once("://").map(|(_, authority)| authority);
    (authority.zip(host)).is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host))
}

fn could_be_rebound(host: &str) -> bool {
    !host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The status for a request with these `Host`, `Origin` and `Authorization` headers.
    fn status(token: Option<&str>, is_loopback: bool, values: [&str; 3]) -> u16 {
        let names = [header::HOST, header::ORIGIN, header::AUTHORIZATION];
        let given = names.into_iter().zip(values).filter(|(_, v)| !v.is_empty());
        let headers = given.map(|(name, v)| (name, v.parse().unwrap())).collect();
        let token = token.map(|token| token.parse().unwrap());
        let verdict = Guard { token, is_loopback }.check(&headers);
        verdict.map_or_else(|denial| denial.status.as_u16(), |()| 200)
    }

    #[test]
    fn pages_of_other_origins_cannot_use_loopback() {
        for (host, origin, expected) in [
            ("127.0.0.1:7480", "", 200),
            ("[::1]:7480", "", 200),
            ("localhost:7480", "http://localhost:7480", 200),
            ("localhost:7480", "http://localhost:3000", 403),
            ("127.0.0.1:7480", "https://page.invalid", 403),
            ("127.0.0.1:7480", "null", 403),
            ("page.invalid:7480", "http://page.invalid:7480", 403),
            ("page.invalid:7480", "", 403),
            ("127.0.0.1.page.invalid", "", 403),
        ] {
            let actual = status(None, true, [host, origin, ""]);
            assert_eq!(actual, expected, "{host} {origin}");
        }
    }

    #[test]
    fn an_open_port_takes_names_from_programs_but_not_from_pages() {
        assert_eq!(status(None, false, ["cloud:1", "", ""]), 200);
        assert_eq!(status(None, false, ["cloud:1", "http://cloud:1", ""]), 403);
    }

    #[test]
    fn a_token_must_match_whole() {
        for (authorization, expected) in [
            ("Bearer secret", 200),
            ("bearer secret", 200),
            ("", 401),
            ("Bearer ", 401),
            ("Bearer secre", 401),
            ("Bearer secrets", 401),
            ("Basic secret", 401),
        ] {
            let actual = status(Some("secret\r\n"), false, ["cloud:1", "", authorization]);
            assert_eq!(actual, expected, "{authorization}");
        }
        assert!(" \n".parse::<Token>().is_err());
    }
}
