//! Where an input listens.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use hyper::Uri;

#[derive(Clone, Debug, PartialEq)]
pub struct ListenUrl {
    pub address: SocketAddr,
    /// Empty, or with a slash at its start and none at its end.
    pub path: String,
}

impl FromStr for ListenUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let uri: Uri = text
                .parse()
                .ok()
                .filter(|_| !text.contains(['@', '?', '#']))?;
            let ip = match uri.host()?.trim_matches(['[', ']']) {
                "*" => Ipv4Addr::UNSPECIFIED.into(),
                host if host.eq_ignore_ascii_case("localhost") => Ipv4Addr::LOCALHOST.into(),
                host => host.parse::<IpAddr>().ok()?,
            };
            Some(ListenUrl {
                address: SocketAddr::new(ip, uri.port_u16()?),
                path: uri.path().trim_end_matches('/').into(),
            })
        };
        parse().ok_or_else(|| {
            "an http:// input listens for POSTs, and fetches nothing; give it an IP address of this \
             machine, a port and any path, such as http://127.0.0.1:7510"
                .into()
        })
    }
}

impl fmt::Display for ListenUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}{}", self.address, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_an_address_a_port_and_any_path() {
        for (text, expected) in [
            ("http://localhost:7510/", Some("http://127.0.0.1:7510")),
            ("http://*:7510/a/b/", Some("http://0.0.0.0:7510/a/b")),
            ("http://[::1]:0", Some("http://[::1]:0")),
            ("http://127.0.0.1", None),
            ("http://data.invalid:80/trips.csv", None),
            ("http://user:word@127.0.0.1:7510", None),
            ("http://127.0.0.1:7510/write?db=a", None),
        ] {
            let shown = text.parse().ok().map(|url: ListenUrl| url.to_string());
            assert_eq!(shown.as_deref(), expected, "{text}");
        }
    }
}
