//! Real handshakes, with certificates that `openssl` makes and judges too.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConnection, Connection, ServerConfig, ServerConnection, SupportedProtocolVersion,
};

use super::*;

const RSA: &str = "rsa:2048";
const EC: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
const HOST: &str = "broker.example";
const ALT_NAME: &str = "subjectAltName=DNS:broker.example";
const CA: &str = "basicConstraints=critical,CA:TRUE";
/// Makes a certificate of version 3, as OpenSSL 3.2 and later always do.
const KEY_IDS: &str = "subjectKeyIdentifier=hash\nauthorityKeyIdentifier=keyid";

/// A folder of `NAME.crt` and `NAME.key`, which starts with a root called `ca`.
struct Pki {
    dir: tempfile::TempDir,
    key_kind: &'static str,
}

impl Pki {
    /// `None` if the test must be skipped.
    fn new(key_kind: &'static str) -> Option<Self> {
        if Command::new("openssl").arg("version").output().is_err() {
            assert!(std::env::var("CI").as_deref() != Ok("true"), "no openssl");
            // Straight to the stream, because the test harness swallows what `eprintln!` writes.
            std::io::stderr().write_all(b"skipped: no openssl\n").ok();
            return None;
        }
        let dir = tempfile::tempdir().unwrap();
        let pki = Pki { dir, key_kind };
        pki.self_sign("ca", "root");
        Some(pki)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn openssl(&self, arguments: &str) -> Command {
        let mut command = Command::new("openssl");
        command.args(arguments.split(' ')).current_dir(&self.dir);
        command
    }

    fn run(&self, arguments: &str) {
        let output = self.openssl(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
    }

    fn request(&self, name: &str, subject: &str, more: &str) {
        let kind = self.key_kind;
        self.run(&format!(
            "req -new -newkey {kind} -nodes -keyout {name}.key -subj /CN={subject} {more}"
        ));
    }

    fn self_sign(&self, name: &str, subject: &str) {
        let more = format!("-x509 -days 2 -extensions v3_ca -out {name}.crt");
        self.request(name, subject, &more);
    }

    /// With no `issuer` but itself, it is self-signed.
    fn issue_for(&self, days: i32, name: &str, subject: &str, issuer: &str, extensions: &str) {
        self.request(name, subject, "-out request");
        let mut command = format!("x509 -req -in request -days {days} -out {name}.crt");
        command += &match issuer == name {
            true => format!(" -signkey {name}.key"),
            false => format!(" -CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial"),
        };
        if !extensions.is_empty() {
            fs::write(self.path("extensions"), extensions).unwrap();
            command += " -extfile extensions";
        }
        self.run(&command);
    }

    fn issue(&self, name: &str, subject: &str, issuer: &str, extensions: &str) {
        self.issue_for(2, name, subject, issuer, extensions);
    }

    fn join(&self, name: &str, parts: [&str; 2]) {
        let parts = parts.map(|part| fs::read(self.path(part)).unwrap());
        fs::write(self.path(name), parts.concat()).unwrap();
    }

    /// An empty name leaves that file out.
    fn config(&self, ca: &str, certificate: &str, key: &str) -> Result<Arc<ClientConfig>, String> {
        let path = |name: &str| (!name.is_empty()).then(|| self.path(name));
        client_config(&TlsFiles {
            ca_file: path(ca),
            certificate_file: path(certificate),
            key_file: path(key),
        })
    }

    /// In TLS 1.2 and 1.3, with a server that shows `server.crt` and signs with `server.key`.
    fn handshakes(&self, ca: &str, host: &str) -> [Result<(), rustls::Error>; 2] {
        [&TLS12, &TLS13].map(|version| {
            let config = self.config(ca, "", "").unwrap();
            let host = ServerName::try_from(host.to_owned()).unwrap();
            let mut server = self.server(&config, version).into();
            let mut client: Connection = ClientConnection::new(config, host).unwrap().into();
            while client.is_handshaking() {
                pass(&mut client, &mut server).unwrap();
                pass(&mut server, &mut client)?;
            }
            Ok(())
        })
    }

    fn server(
        &self,
        client: &ClientConfig,
        version: &'static SupportedProtocolVersion,
    ) -> ServerConnection {
        let provider = client.crypto_provider();
        let chain = pem::certificates(&self.path("server.crt")).unwrap();
        let key = pem::private_key(&self.path("server.key")).unwrap().unwrap();
        let key = provider.key_provider.load_private_key(key).unwrap();
        let identity = SingleCertAndKey::from(CertifiedKey::new(chain, key));
        let config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(identity));
        ServerConnection::new(config.into()).unwrap()
    }

    fn openssl_accepts(&self, ca: &str, host: &str) -> bool {
        let checks = format!("-purpose sslserver -verify_hostname {host}");
        let command = format!("verify -trusted {ca} -untrusted server.crt {checks} server.crt");
        self.openssl(&command).output().unwrap().status.success()
    }

    #[track_caller]
    fn assert_accepted(&self, ca: &str, host: &str) {
        assert_eq!(self.handshakes(ca, host), [Ok(()), Ok(())]);
        assert!(self.openssl_accepts(ca, host), "OpenSSL refuses it");
    }

    #[track_caller]
    fn assert_refused(&self, ca: &str, host: &str, reason: &str) {
        for outcome in self.handshakes(ca, host) {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
        assert!(!self.openssl_accepts(ca, host), "OpenSSL accepts it");
    }
}

fn pass(from: &mut Connection, to: &mut Connection) -> Result<(), rustls::Error> {
    let mut bytes = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut bytes).unwrap();
    }
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        to.read_tls(&mut rest).unwrap();
        to.process_new_packets()?;
    }
    Ok(())
}

fn each_key_kind() -> impl Iterator<Item = Pki> {
    [RSA, EC].into_iter().filter_map(Pki::new)
}

#[test]
fn a_certificate_of_any_version_is_accepted_for_its_host_and_ca_alone() {
    for pki in each_key_kind() {
        pki.self_sign("other", "other");
        for extensions in ["", KEY_IDS, ALT_NAME] {
            pki.issue("server", "Broker.Example", "ca", extensions);
            pki.assert_accepted("ca.crt", HOST);
            pki.assert_refused("ca.crt", "other.example", "not valid for name");
            pki.assert_refused("ca.crt", "127.0.0.1", "not valid for name");
            pki.assert_refused("other.crt", HOST, "UnknownIssuer");
        }
    }
}

#[test]
fn a_self_signed_certificate_is_accepted_only_if_it_is_in_the_ca_file() {
    let Some(pki) = Pki::new(EC) else { return };
    for extensions in ["", CA, ALT_NAME, &format!("{CA}\n{ALT_NAME}")] {
        pki.issue("server", HOST, "server", extensions);
        pki.issue("twin", HOST, "twin", extensions);
        pki.assert_accepted("server.crt", HOST);
        pki.assert_refused("server.crt", "other.example", "not valid for name");
        pki.assert_refused("ca.crt", HOST, "UnknownIssuer");
        pki.assert_refused("twin.crt", HOST, "invalid peer certificate");
    }
}

#[test]
fn a_host_may_be_an_ip_address() {
    let Some(pki) = Pki::new(EC) else { return };
    for (written, host, other) in [
        ("127.0.0.1", "127.0.0.1", "127.0.0.2"),
        ("0::1", "::1", "::2"),
    ] {
        let alt_name = format!("subjectAltName=IP:{written}");
        for (subject, extensions) in [(written, ""), (written, KEY_IDS), (other, &alt_name)] {
            pki.issue("server", subject, "ca", extensions);
            assert_eq!(pki.handshakes("ca.crt", host), [Ok(()), Ok(())]);
            pki.assert_refused("ca.crt", &format!("{other}2"), "not valid for name");
        }
        assert!(pki.handshakes("ca.crt", other).iter().all(Result::is_err));
    }
}

#[test]
fn an_expired_certificate_or_ca_is_refused() {
    let Some(pki) = Pki::new(EC) else { return };
    pki.issue_for(-1, "old", "old", "old", CA);
    for extensions in ["", ALT_NAME] {
        pki.issue_for(-1, "server", HOST, "ca", extensions);
        pki.assert_refused("ca.crt", HOST, "expired");
        pki.issue_for(-1, "server", HOST, "server", extensions);
        pki.assert_refused("server.crt", HOST, "expired");
        pki.issue("server", HOST, "old", extensions);
        pki.assert_refused("old.crt", HOST, "CA file has expired");
    }
}

#[test]
fn the_common_name_does_not_count_beside_an_alt_name() {
    let Some(pki) = Pki::new(EC) else { return };
    pki.issue("server", HOST, "ca", "subjectAltName=DNS:other.example");
    pki.assert_refused("ca.crt", HOST, "not valid for name");
}

#[test]
fn a_forged_issuer_name_is_refused() {
    for pki in each_key_kind() {
        pki.self_sign("forger", "root");
        pki.join("both.crt", ["ca.crt", "forger.crt"]);
        let without_key_ids = "basicConstraints=CA:FALSE\nauthorityKeyIdentifier=none";
        for extensions in ["", without_key_ids, KEY_IDS, ALT_NAME] {
            pki.issue("server", HOST, "forger", extensions);
            pki.assert_refused("ca.crt", HOST, "invalid peer certificate");
            assert_eq!(pki.handshakes("both.crt", HOST), [Ok(()), Ok(())]);
        }
    }
}

#[test]
fn a_server_without_the_private_key_is_refused() {
    for pki in each_key_kind() {
        for (issuer, extensions) in [("ca", ""), ("ca", KEY_IDS), ("server", CA)] {
            pki.issue("server", HOST, issuer, extensions);
            pki.request("server", HOST, "-out request");
            let refused = || Err(rustls::CertificateError::BadSignature.into());
            let outcomes = pki.handshakes(&format!("{issuer}.crt"), HOST);
            assert_eq!(outcomes, [refused(), refused()]);
        }
    }
}

#[test]
fn a_certificate_for_another_purpose_is_refused() {
    let Some(pki) = Pki::new(EC) else { return };
    for (extension, reason) in [
        ("extendedKeyUsage=clientAuth", "key usage"),
        ("keyUsage=cRLSign", "key usage"),
        ("nsCertType=client", "key usage"),
        ("1.2.3.4=critical,ASN1:NULL", "CriticalExtension"),
    ] {
        for name in ["", ALT_NAME] {
            pki.issue("server", HOST, "ca", &format!("{extension}\n{name}"));
            pki.assert_refused("ca.crt", HOST, reason);
        }
    }
}

#[test]
fn an_issuer_vouches_only_for_what_it_may() {
    let Some(pki) = Pki::new(EC) else { return };
    for (restriction, reason) in [
        ("basicConstraints=CA:FALSE".to_owned(), "may not sign"),
        (format!("{CA}\nkeyUsage=digitalSignature"), "may not sign"),
        (format!("{CA}\nextendedKeyUsage=clientAuth"), "may not sign"),
        (
            format!("{CA}\nnameConstraints=permitted;DNS:other.example"),
            "name constraints",
        ),
    ] {
        pki.issue("issuer", "issuer", "issuer", &restriction);
        for extensions in ["", ALT_NAME] {
            pki.issue("server", HOST, "issuer", extensions);
            pki.assert_refused("issuer.crt", HOST, reason);
        }
    }
    // Any client of the same CA could try this.
    pki.issue("client", "client", "ca", "");
    pki.issue("server", HOST, "client", "");
    pki.join("server.crt", ["server.crt", "client.crt"]);
    pki.assert_refused("ca.crt", HOST, "UnknownIssuer");
}

#[test]
fn an_intermediate_ca_leads_to_the_root() {
    let Some(pki) = Pki::new(EC) else { return };
    pki.issue("middle", "middle", "ca", CA);
    pki.join("both.crt", ["middle.crt", "ca.crt"]);
    pki.issue("server", HOST, "middle", "");
    pki.assert_accepted("both.crt", HOST);
    pki.assert_refused("middle.crt", HOST, "UnknownIssuer");
    pki.issue("server", HOST, "middle", ALT_NAME);
    pki.join("server.crt", ["server.crt", "middle.crt"]);
    pki.assert_accepted("ca.crt", HOST);
    pki.assert_refused("ca.crt", "other.example", "not valid for name");
}

/// The page on which OpenSSL's server describes a connection that needs a client certificate.
fn visit(pki: &Pki, version: &str, config: Arc<ClientConfig>) -> std::io::Result<String> {
    let arguments = format!(
        "s_server -accept 127.0.0.1:0 -naccept 1 -www {version} -cert server.crt -key server.key \
         -CAfile ca.crt -Verify 1 -verify_return_error"
    );
    let mut command = pki.openssl(&arguments);
    let command = command.stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let address = lines.find_map(|line| Some(line.ok()?.strip_prefix("ACCEPT ")?.to_owned()));
    let socket = TcpStream::connect(address.unwrap()).unwrap();
    (socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
    let client = ClientConnection::new(config, HOST.try_into().unwrap()).unwrap();
    let (mut stream, mut page) = (rustls::StreamOwned::new(client, socket), String::new());
    let read = (stream.write_all(b"GET / HTTP/1.0\r\n\r\n"))
        .and_then(|()| stream.read_to_string(&mut page));
    server.kill().unwrap();
    server.wait().unwrap();
    read.map(|_| page)
}

#[test]
fn a_client_certificate_gets_into_an_openssl_server() {
    for pki in each_key_kind() {
        pki.issue("server", HOST, "ca", "");
        pki.issue("client", "edge-1", "ca", "");
        for version in ["-tls1_2", "-tls1_3"] {
            let config = pki.config("ca.crt", "client.crt", "client.key").unwrap();
            assert!(visit(&pki, version, config).unwrap().contains("edge-1"));
            assert!(visit(&pki, version, pki.config("ca.crt", "", "").unwrap()).is_err());
        }
    }
}

#[test]
fn files_may_be_joined_or_come_from_windows() {
    for pki in each_key_kind() {
        pki.issue("server", HOST, "ca", "");
        pki.run("pkey -in server.key -traditional -out old.key");
        for name in ["ca.crt", "server.crt", "old.key"] {
            let text = fs::read_to_string(pki.path(name)).unwrap();
            let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            fs::write(pki.path(name), text).unwrap();
        }
        pki.join("both.pem", ["server.crt", "old.key"]);
        assert_eq!(pki.handshakes("ca.crt", HOST), [Ok(()), Ok(())]);
        for (certificate, key) in [("server.crt", "old.key"), ("both.pem", "")] {
            let config = pki.config("ca.crt", certificate, key).unwrap();
            assert!(config.client_auth_cert_resolver.has_certs());
        }
    }
}

#[test]
fn an_error_names_the_file_and_the_cause() {
    let Some(pki) = Pki::new(EC) else { return };
    pki.issue("own", "edge-1", "ca", "");
    pki.run("pkey -in own.key -aes128 -passout pass:secret -out new.key");
    pki.run("pkey -in own.key -aes128 -passout pass:secret -traditional -out old.key");
    pki.run("genpkey -algorithm ed448 -out odd.key");
    let torn = "-----BEGIN CERTIFICATE-----\nAAAA\n";
    fs::write(pki.path("torn"), torn).unwrap();
    fs::write(
        pki.path("junk"),
        format!("{torn}-----END CERTIFICATE-----\n"),
    )
    .unwrap();
    for (ca, certificate, key, expected) in [
        ("gone", "", "", "cannot read gone: No such file"),
        ("ca.key", "", "", "ca.key has no certificate"),
        ("torn", "", "", "torn is damaged: an END line"),
        ("junk", "", "", "junk has no certificate that is valid"),
        ("ca.crt", "junk", "own.key", "junk has a certificate that"),
        ("ca.crt", "own.crt", "gone", "cannot read gone"),
        ("ca.crt", "own.crt", "ca.crt", "ca.crt has no private key"),
        ("ca.crt", "own.crt", "new.key", "`openssl pkey -in new.key"),
        ("ca.crt", "own.crt", "old.key", "old.key is encrypted"),
        ("ca.crt", "own.crt", "odd.key", "odd.key has a key that"),
        ("ca.crt", "own.crt", "ca.key", "ca.key does not match"),
        ("ca.crt", "own.crt", "", "own.crt needs its key"),
        ("ca.crt", "", "own.key", "own.key needs its certificate"),
    ] {
        let error = pki.config(ca, certificate, key).unwrap_err();
        let error = error.replace(&format!("{}/", pki.dir.path().display()), "");
        assert!(error.contains(expected), "{error}");
    }
}
