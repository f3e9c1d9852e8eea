//! Verifies the certificates that OpenSSL accepts and webpki does not: those of version 1, those
//! with the host only in the Common Name, and self-signed ones that are trusted as they are.
//!
//! Every issuer must be in the CA file. None that the server sends is looked at.

use rustls::client::verify_server_name;
use rustls::pki_types::{ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};

use super::certificate::{Algorithms, Certificate, refusal};

/// Ends the search among CAs that have signed one another.
const MAX_INTERMEDIATES: u8 = 4;

pub struct LegacyCheck<'a> {
    pub trusted: &'a [Certificate],
    pub algorithms: Algorithms<'a>,
    pub now: UnixTime,
}

impl LegacyCheck<'_> {
    pub(crate) fn verify(&self, server: &Certificate, host: &ServerName) -> Result<(), Error> {
        let is_trusted_itself =
            server.is_self_issued() && self.trusted.iter().any(|known| known.der == server.der);
        if !is_trusted_itself {
            self.check_issuer(server, 0)?;
            // OpenSSL takes such a certificate for a self-signed one.
            if server.is_self_issued() && !server.has_authority_key_id() {
                return Err(refusal("its subject must differ from its CA's").into());
            }
        }
        server.check_dates(self.now)?;
        server.check_extensions_are_known()?;
        server.check_may_serve()?;
        if server.has_alt_names() {
            verify_server_name(&ParsedCertificate::try_from(&server.der)?, host)
        } else {
            Ok(server.check_common_name(host)?)
        }
    }

    /// Several CAs may have one name, as when one has been renewed.
    fn check_issuer(&self, subject: &Certificate, depth: u8) -> Result<(), CertificateError> {
        let mut outcome = Err(CertificateError::UnknownIssuer);
        for issuer in self.trusted {
            if outcome.is_err() && subject.names_as_issuer(issuer) {
                outcome = (subject.check_signed_by(issuer, self.algorithms))
                    .and_then(|()| self.check_ca(issuer, depth));
            }
        }
        outcome
    }

    fn check_ca(&self, ca: &Certificate, depth: u8) -> Result<(), CertificateError> {
        ca.check_may_issue(self.now, depth)?;
        ca.check_extensions_are_known()?;
        if ca.is_self_issued() {
            Ok(())
        } else if depth < MAX_INTERMEDIATES {
            self.check_issuer(ca, depth + 1)
        } else {
            Err(CertificateError::UnknownIssuer)
        }
    }
}
