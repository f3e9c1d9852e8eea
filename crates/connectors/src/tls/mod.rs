//! The client's side of TLS, for any connector.

mod certificate;
mod legacy;
mod pem;
#[cfg(test)]
mod tests;
mod verifier;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};

use certificate::Certificate;
use verifier::CaFileVerifier;

/// All are PEM files.
#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    /// The certificates to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The client's own certificate, and then any intermediate ones.
    pub certificate_file: Option<PathBuf>,
    /// Not needed if the key is in the certificate's file.
    pub key_file: Option<PathBuf>,
}

/// Reads the files now. An error names the file and what is wrong with it.
pub(crate) fn client_config(files: &TlsFiles) -> Result<Arc<ClientConfig>, String> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = Arc::new(ring::default_provider());
    let identity = match (&files.certificate_file, &files.key_file) {
        (Some(certificate), key) => Some(identity(certificate, key.as_deref(), &provider)?),
        (None, Some(key)) => {
            let key = key.display();
            return Err(format!("the key {key} needs its certificate file too"));
        }
        (None, None) => None,
    };
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions");
    let builder = match &files.ca_file {
        Some(path) => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(CaFileVerifier::read(path, algorithms)?)),
        None => builder.with_root_certificates(system_roots()?),
    };
    Ok(Arc::new(match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(identity)),
        None => builder.with_no_client_auth(),
    }))
}

fn system_roots() -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err("this system has no certificate to trust; give a CA file".to_owned());
    }
    Ok(roots)
}

/// rustls would compare the key with the certificate itself, but cannot read one of version 1.
fn identity(
    certificate_file: &Path,
    key_file: Option<&Path>,
    provider: &CryptoProvider,
) -> Result<SingleCertAndKey, String> {
    let certificate_name = certificate_file.display();
    let chain = pem::certificates(certificate_file)?;
    let certificate = Certificate::parse(&chain[0])
        .map_err(|_| format!("{certificate_name} has a certificate that is not valid X.509"))?;

    let key_path = key_file.unwrap_or(certificate_file);
    let key_name = key_path.display();
    let key = pem::private_key(key_path)?.ok_or_else(|| match key_file {
        Some(_) => format!("{key_name} has no private key in PEM form"),
        None => format!("the certificate {certificate_name} needs its key file too"),
    })?;
    let key = provider.key_provider.load_private_key(key).map_err(|_| {
        format!(
            "{key_name} has a key that cannot be used: it must be RSA of 2048 to 4096 bits, \
             ECDSA on P-256 or P-384, or Ed25519"
        )
    })?;
    if (key.public_key()).is_some_and(|public| public != certificate.public_key_info) {
        return Err(format!(
            "the key in {key_name} does not match the certificate in {certificate_name}"
        ));
    }
    Ok(CertifiedKey::new(chain, key).into())
}
