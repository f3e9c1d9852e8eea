//! Reads certificates and keys from PEM files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rustls::pki_types::pem::{Error, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use fogline_base::text::as_utf8;

/// Many times the size of a system's whole bundle of roots.
const MAX_FILE_BYTES: u64 = 16_000_000;

/// At least one, in the file's order.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(read(path)?.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|error| damaged(path, error))?;
    if certificates.is_empty() {
        return Err(format!("{} has no certificate in PEM form", path.display()));
    }
    Ok(certificates)
}

pub(crate) fn private_key(path: &Path) -> Result<Option<PrivateKeyDer<'static>>, String> {
    let text = read(path)?;
    // As PKCS #8 says it, and as OpenSSL's older format does.
    if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
        let path = path.display();
        return Err(format!(
            "the key in {path} is encrypted; decrypt it with \
             `openssl pkey -in {path} -out decrypted.key`"
        ));
    }
    match PrivateKeyDer::from_pem_slice(text.as_bytes()) {
        Ok(key) => Ok(Some(key)),
        Err(Error::NoItemsFound) => Ok(None),
        Err(error) => Err(damaged(path, error)),
    }
}

fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| as_utf8(file).take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    // Files that were joined have byte-order marks in the middle too.
    Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', ""))
}

fn damaged(path: &Path, error: Error) -> String {
    let cause = match error {
        Error::MissingSectionEnd { .. } => "an END line is missing",
        Error::IllegalSectionStart { .. } => "a BEGIN line is malformed",
        _ => "a section is not valid base64",
    };
    format!("{} is damaged: {cause}", path.display())
}
