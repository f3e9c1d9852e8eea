//! The flags that the cloud, fogs and edges share.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::logging::{LogFormat, Style};
use super::{Usage, text_file};
use crate::observe::{self, Token};
use fogline_base::units::parse_duration;
use fogline_protocol::frame::Reason;
use fogline_protocol::link::is_valid_name;
use fogline_transport::Security;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Every role")]
pub struct RoleArgs {
    /// Read flags from this TOML file. Variables such as FOGLINE_FOG_LISTEN override it
    #[arg(long, value_name = "FILE.toml")]
    pub config: Option<PathBuf>,
    /// Check the settings and the files that they name, then exit with 0 or 2. Binds and writes nothing
    #[arg(long)]
    pub check: bool,
    /// Serve /metrics, /healthz and /api/v1 here [default: 127.0.0.1:7480 on the cloud, else a free port]
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    pub http: Option<SocketAddr>,
    /// Encrypt and authenticate every link with these CURVE keys; see `fogline init`
    #[arg(long, value_name = "DIR")]
    pub keys: Option<PathBuf>,
    /// Require this file's contents as a bearer token over HTTP
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Allow addresses other than loopback without keys or a token
    #[arg(long)]
    pub insecure: bool,
    /// Reset a link whose peer has not answered for this long
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = positive_duration)]
    pub link_timeout: Duration,
    /// How logs are written to stderr. FOGLINE_LOG sets their level
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

impl RoleArgs {
    pub fn log_style(&self, role: &'static str, own_name: &str) -> Style {
        Style::of_node(self.log_format, role, own_name)
    }

    pub fn security(&self, own_name: &str) -> anyhow::Result<Security> {
        let keys = self.keys.as_deref();
        Ok(Security::load(keys, own_name, self.insecure)?)
    }

    /// Refuses an address that would be open to strangers.
    pub fn http(&self) -> Result<observe::Options, Usage> {
        let token = self.token_file.as_deref().map(read_token).transpose()?;
        match self.http {
            Some(address) if !address.ip().is_loopback() && token.is_none() && !self.insecure => {
                Err(Usage(format!(
                    "--http {address} is not a loopback address, so it needs --token-file FILE \
                     (see `fogline init`), or --insecure"
                )))
            }
            address => Ok(observe::Options {
                address,
                token,
                gauges: Default::default(),
            }),
        }
    }
}

pub(super) fn read_token(path: &Path) -> Result<Token, Usage> {
    let token = text_file::read(path, 4_000)?.parse();
    token.map_err(|reason| Usage(format!("cannot use {}: {reason}", path.display())))
}

pub(super) fn node_name(text: &str) -> Result<String, Reason> {
    if is_valid_name(text) {
        Ok(text.to_owned())
    } else {
        Err(Reason::BadName)
    }
}

pub(super) fn positive_duration(text: &str) -> Result<Duration, String> {
    match parse_duration(text) {
        Ok(duration) if duration < Duration::from_millis(1) => Err("the least is 1ms".to_owned()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    // `localhost` has two, and clients try IPv4 more reliably.
    let address = addresses.min_by_key(SocketAddr::is_ipv6);
    address.ok_or("expected an address such as 127.0.0.1:7480")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Role {
        #[command(flatten)]
        args: RoleArgs,
    }

    #[test]
    fn http_beyond_loopback_needs_a_token_or_insecure() {
        let token = tempfile::NamedTempFile::new().unwrap();
        let token_file = format!("--token-file={}", token.path().display());
        let is_allowed = |flags: &[&str]| {
            let role = Role::parse_from(["role"].iter().chain(flags));
            role.args.http().is_ok()
        };
        assert!(is_allowed(&["--http=127.0.0.1:0"]));
        assert!(!is_allowed(&["--http=0.0.0.0:0"]));
        assert!(is_allowed(&["--http=0.0.0.0:0", "--insecure"]));
        assert!(
            !is_allowed(&["--http=0.0.0.0:0", &token_file]),
            "it is empty"
        );
        std::fs::write(&token, "secret\n").unwrap();
        assert!(is_allowed(&["--http=0.0.0.0:0", &token_file]));
    }
}
