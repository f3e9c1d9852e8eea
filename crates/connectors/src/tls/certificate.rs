//! An X.509 certificate of any version, and what it allows.

use rustls::CertificateError;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::der::asn1::{AnyRef, BitStringRef};
use x509_cert::der::oid::db::rfc5280::{ID_CE_CERTIFICATE_POLICIES, ID_KP_SERVER_AUTH};
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{self, Decode, Encode, Reader, SliceReader};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints,
    SubjectAltName, SubjectKeyIdentifier,
};
use x509_cert::{AlgorithmIdentifier, TbsCertificate, Version};

/// Older than extended key usage. OpenSSL still obeys it, and old recipes still write it.
const NETSCAPE_CERT_TYPE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.113730.1.1");
const NETSCAPE_SERVER: u8 = 0x40;

pub type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

#[derive(Debug)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub public_key_info: SubjectPublicKeyInfoDer<'static>,
    parsed: x509_cert::Certificate,
}

impl Certificate {
    pub fn parse(der: &CertificateDer) -> Result<Self, CertificateError> {
        let parsed = x509_cert::Certificate::from_der(der).map_err(bad_encoding)?;
        let key = parsed.tbs_certificate().subject_public_key_info().to_der();
        Ok(Certificate {
            der: der.clone().into_owned(),
            public_key_info: key.map_err(bad_encoding)?.into(),
            parsed,
        })
    }

    pub(crate) fn is_self_issued(&self) -> bool {
        self.fields().issuer() == self.fields().subject()
    }

    pub(crate) fn has_authority_key_id(&self) -> bool {
        self.find(AuthorityKeyIdentifier::OID).is_some()
    }

    pub(crate) fn has_alt_names(&self) -> bool {
        self.find(SubjectAltName::OID).is_some()
    }

    /// Says only whom it claims as its issuer, which anyone can forge.
    pub(crate) fn names_as_issuer(&self, issuer: &Certificate) -> bool {
        let (Ok(wanted), Ok(key_id)) = (
            self.extension::<AuthorityKeyIdentifier>(),
            issuer.extension::<SubjectKeyIdentifier>(),
        ) else {
            return false;
        };
        let wanted = wanted.unwrap_or_default();
        self.fields().issuer() == issuer.fields().subject()
            && (wanted.key_identifier.zip(key_id)).is_none_or(|(wanted, id)| wanted == id.0)
            && (wanted.authority_cert_serial_number)
                .is_none_or(|serial| serial == *issuer.fields().serial_number())
    }

    pub(crate) fn check_signed_by(
        &self,
        issuer: &Certificate,
        algorithms: Algorithms,
    ) -> Result<(), CertificateError> {
        let named = self.parsed.signature_algorithm();
        let signature = self.parsed.signature().as_bytes();
        let signature = signature.filter(|_| named == self.fields().signature());
        // As they came, since encoding the fields again need not give the same bytes.
        let signed = AnyRef::from_der(&self.der)
            .and_then(|outer| SliceReader::new(outer.value())?.tlv_bytes())
            .map_err(bad_encoding)?;
        let id = algorithm_id(named)?;
        let mut candidates = algorithms.to_vec();
        candidates.retain(|algorithm| *algorithm.signature_alg_id() == *id);
        if candidates.is_empty() {
            return Err(refusal(
                "it is signed with an algorithm that is not supported, such as SHA-1",
            ));
        }
        let signature = signature.ok_or(CertificateError::BadEncoding)?;
        issuer.verify(&candidates, signed, signature)
    }

    /// Checks that this certificate's key made `signature`, by one of `algorithms`.
    pub(crate) fn verify(
        &self,
        algorithms: Algorithms,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), CertificateError> {
        let info = self.fields().subject_public_key_info();
        let (id, key) = (algorithm_id(&info.algorithm)?, &info.subject_public_key);
        let key = key.as_bytes().ok_or(CertificateError::BadEncoding)?;
        let is_valid = algorithms.iter().any(|algorithm| {
            *algorithm.public_key_alg_id() == *id
                && algorithm.verify_signature(key, message, signature).is_ok()
        });
        is_valid.then_some(()).ok_or(CertificateError::BadSignature)
    }

    pub(crate) fn check_dates(&self, time: UnixTime) -> Result<(), CertificateError> {
        let validity = self.fields().validity();
        let [not_before, not_after] = [validity.not_before, validity.not_after]
            .map(|date| UnixTime::since_unix_epoch(date.to_unix_duration()));
        if time < not_before {
            Err(CertificateError::NotValidYetContext { time, not_before })
        } else if time > not_after {
            Err(CertificateError::ExpiredContext { time, not_after })
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_common_name(&self, host: &ServerName) -> Result<(), CertificateError> {
        let name = self.fields().subject().common_name().ok().flatten();
        let name = name.map(|name| name.value().into_owned());
        let is_host = name.as_deref().is_some_and(|name| match host {
            ServerName::DnsName(host) => name.eq_ignore_ascii_case(host.as_ref()),
            // An IPv6 address has many spellings.
            _ => ServerName::try_from(name).is_ok_and(|address| address == *host),
        });
        if is_host {
            return Ok(());
        }
        Err(CertificateError::NotValidForNameContext {
            expected: host.to_owned(),
            presented: Vec::from_iter(name.map(|name| format!("CommonName({name:?})"))),
        })
    }

    pub(crate) fn check_may_serve(&self) -> Result<(), CertificateError> {
        let usage_fits = self.extension::<KeyUsage>()?.is_none_or(|usage| {
            usage.digital_signature() || usage.key_encipherment() || usage.key_agreement()
        });
        let type_fits = self.find(NETSCAPE_CERT_TYPE).is_none_or(|extension| {
            let bits = BitStringRef::from_der(extension.extn_value.as_bytes());
            let first = bits.ok().and_then(|bits| bits.raw_bytes().first().copied());
            first.is_some_and(|byte| byte & NETSCAPE_SERVER != 0)
        });
        if usage_fits && type_fits && self.is_for_servers()? {
            Ok(())
        } else {
            Err(refusal("its key usage does not allow a TLS server"))
        }
    }

    /// Whether it may vouch for a server, with `cas_below` other CAs between the two.
    pub(crate) fn check_may_issue(
        &self,
        now: UnixTime,
        cas_below: u8,
    ) -> Result<(), CertificateError> {
        if self.check_dates(now).is_err() {
            return Err(refusal(
                "its issuer in the CA file has expired, or is not valid yet",
            ));
        }
        let usage = self.extension::<KeyUsage>()?;
        let is_ca = match self.extension::<BasicConstraints>()? {
            Some(basic) => basic.ca && basic.path_len_constraint.is_none_or(|n| cas_below <= n),
            // Roots from before there were basic constraints.
            None => {
                self.is_self_issued() && (self.fields().version() == Version::V1 || usage.is_some())
            }
        };
        if is_ca && usage.is_none_or(|usage| usage.key_cert_sign()) && self.is_for_servers()? {
            Ok(())
        } else {
            Err(refusal(
                "its issuer in the CA file may not sign certificates for servers",
            ))
        }
    }

    /// Refuses one that has restrictions which the other checks here do not enforce.
    pub(crate) fn check_extensions_are_known(&self) -> Result<(), CertificateError> {
        const KNOWN: [ObjectIdentifier; 5] = [
            BasicConstraints::OID,
            ExtendedKeyUsage::OID,
            ID_CE_CERTIFICATE_POLICIES,
            KeyUsage::OID,
            SubjectAltName::OID,
        ];
        if self.find(NameConstraints::OID).is_some() {
            return Err(refusal(
                "its CA has name constraints, so it needs a subjectAltName within them",
            ));
        }
        self.extension::<BasicConstraints>()?;
        let mut extensions = self.fields().extensions().into_iter().flatten();
        if extensions.any(|extension| extension.critical && !KNOWN.contains(&extension.extn_id)) {
            return Err(CertificateError::UnhandledCriticalExtension);
        }
        Ok(())
    }

    fn is_for_servers(&self) -> Result<bool, CertificateError> {
        let purposes = self.extension::<ExtendedKeyUsage>()?;
        Ok(purposes.is_none_or(|purposes| purposes.0.contains(&ID_KP_SERVER_AUTH)))
    }

    fn fields(&self) -> &TbsCertificate {
        self.parsed.tbs_certificate()
    }

    fn find(&self, id: ObjectIdentifier) -> Option<&Extension> {
        let mut extensions = self.fields().extensions()?.iter();
        extensions.find(|extension| extension.extn_id == id)
    }

    fn extension<'a, T>(&'a self) -> Result<Option<T>, CertificateError>
    where
        T: Decode<'a, Error = der::Error> + AssociatedOid,
    {
        let found = self.fields().get_extension().map_err(bad_encoding)?;
        Ok(found.map(|(_critical, extension)| extension))
    }
}

/// A reason that rustls has no name for.
pub fn refusal(reason: &'static str) -> CertificateError {
    let reason: Box<dyn std::error::Error + Send + Sync> = reason.into();
    CertificateError::Other(rustls::OtherError(reason.into()))
}

/// As rustls writes one: without the header of its sequence.
fn algorithm_id(algorithm: &AlgorithmIdentifier) -> Result<Vec<u8>, CertificateError> {
    let encoded = algorithm.to_der().map_err(bad_encoding)?;
    let sequence = AnyRef::from_der(&encoded).map_err(bad_encoding)?;
    Ok(sequence.value().to_vec())
}

fn bad_encoding(_: der::Error) -> CertificateError {
    CertificateError::BadEncoding
}
