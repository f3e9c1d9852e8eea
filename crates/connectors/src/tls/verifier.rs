//! Verifies a server against the operator's CA file: by webpki, or else by the legacy check.

use std::path::Path;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, DigitallySignedStruct, Error, PeerMisbehaved, RootCertStore, SignatureScheme,
};

use super::certificate::Certificate;
use super::legacy::LegacyCheck;
use super::pem;

#[derive(Debug)]
pub struct CaFileVerifier {
    trusted: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl CaFileVerifier {
    pub fn read(path: &Path, algorithms: WebPkiSupportedAlgorithms) -> Result<Self, String> {
        // One odd certificate must not spoil a whole bundle.
        let certificates = pem::certificates(path)?;
        let trusted: Vec<_> = certificates.iter().flat_map(Certificate::parse).collect();
        if trusted.is_empty() {
            let path = path.display();
            return Err(format!("{path} has no certificate that is valid X.509"));
        }
        Ok(CaFileVerifier {
            trusted,
            algorithms,
        })
    }

    fn verify_by_webpki(
        &self,
        server: &ParsedCertificate,
        intermediates: &[CertificateDer],
        host: &ServerName,
        now: UnixTime,
    ) -> Result<(), Error> {
        // webpki lets any root vouch for others, even an expired one or a server's own.
        let cas = (self.trusted.iter()).filter(|ca| ca.check_may_issue(now, 0).is_ok());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(cas.map(|ca| ca.der.clone()));
        let algorithms = self.algorithms.all;
        verify_server_cert_signed_by_trust_anchor(server, &roots, intermediates, now, algorithms)?;
        verify_server_name(server, host)
    }
}

impl ServerCertVerifier for CaFileVerifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let by_webpki = ParsedCertificate::try_from(server)
            .map(|server| self.verify_by_webpki(&server, intermediates, host, now));
        let server = Certificate::parse(server)?;
        let legacy = LegacyCheck {
            trusted: &self.trusted,
            algorithms: self.algorithms.all,
            now,
        };
        match by_webpki {
            // webpki ignores key usage.
            Ok(Ok(())) => server.check_may_serve()?,
            // Only webpki follows the server's own chain, so only it can say what is wrong there.
            Ok(Err(error)) if !intermediates.is_empty() => {
                let unknown_issuer = CertificateError::UnknownIssuer.into();
                let outcome = legacy.verify(&server, host);
                outcome.map_err(|ours| if ours == unknown_issuer { error } else { ours })?;
            }
            _ => legacy.verify(&server, host)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(server).is_ok() {
            return crypto::verify_tls12_signature(message, server, signed, &self.algorithms);
        }
        // rustls can check a bare key's signature only in TLS 1.3.
        let (_, algorithms) = (self.algorithms.mapping.iter())
            .find(|(scheme, _)| *scheme == signed.scheme)
            .ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
        Certificate::parse(server)?.verify(algorithms, message, signed.signature())?;
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = Certificate::parse(server)?.public_key_info;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
