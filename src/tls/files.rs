//! Reads certificates and keys from PEM files.

use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;
use super::error::{FileError, TlsError};

const ENCRYPTED_KEY_START: &[u8] = b"-----BEGIN ENCRYPTED PRIVATE KEY-----";
const ENCRYPTED_KEY_END: &[u8] = b"-----END ENCRYPTED PRIVATE KEY-----";
/// The header of OpenSSL's own encryption of PEM sections.
const OLD_ENCRYPTION: &[u8] = b"Proc-Type: 4,ENCRYPTED";

fn blame(path: &Path) -> impl FnOnce(FileError) -> TlsError {
    |cause| TlsError::File { path: path.into(), cause }
}

/// A chain of certificates with the key of the first. `None` if neither file is given.
pub fn read_identity(
    chain_path: Option<PathBuf>,
    key_path: Option<PathBuf>,
    password: Option<&[u8]>,
) -> Result<Option<CertifiedKey>, TlsError> {
    let (chain_path, key_path) = match (chain_path, key_path) {
        (Some(chain), Some(key)) => (chain, key),
        (Some(chain), None) => return Err(blame(&chain)(FileError::CertificateAlone)),
        (None, Some(key)) => return Err(blame(&key)(FileError::KeyAlone)),
        (None, None) => return Ok(None),
    };
    let chain = read_certificates(&chain_path).map_err(blame(&chain_path))?;
    let certificate = Certificate::parse(&chain[0]).map_err(FileError::from);
    let public_key = certificate.map_err(blame(&chain_path))?.public_key;
    let key = read_key(&key_path, password)
        .and_then(|key| any_supported_type(&key).map_err(|_| FileError::KeyType))
        .map_err(blame(&key_path))?;
    if key.public_key().is_some_and(|own| own != public_key) {
        return Err(blame(&key_path)(FileError::OtherKey(chain_path)));
    }
    Ok(Some(CertifiedKey::new(chain, key)))
}

/// The certificates in a file and in a folder's files.
pub fn read_authorities(
    file: Option<&Path>,
    folder: Option<&Path>,
) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let mut certificates = Vec::new();
    if let Some(file) = file {
        certificates = read_certificates(file).map_err(blame(file))?;
    }
    if let Some(folder) = folder {
        folder.read_dir().map_err(FileError::from).map_err(blame(folder))?;
        certificates.extend(rustls_native_certs::load_certs_from_paths(None, Some(folder)).certs);
        if certificates.is_empty() {
            return Err(blame(folder)(FileError::NoCertificate));
        }
    }
    Ok(certificates)
}

/// Returns at least one.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, FileError> {
    let text = read_text(path)?;
    let certificates = CertificateDer::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>()?;
    if certificates.is_empty() { Err(FileError::NoCertificate) } else { Ok(certificates) }
}

fn read_key(path: &Path, password: Option<&[u8]>) -> Result<PrivateKeyDer<'static>, FileError> {
    let text = read_text(path)?;
    if memmem::find(&text, OLD_ENCRYPTION).is_some() {
        return Err(FileError::OldEncryption);
    }
    if let Some(start) = memmem::find(&text, ENCRYPTED_KEY_START) {
        return decrypt_key(&text[start..], password.ok_or(FileError::NeedsPassword)?);
    }
    PrivateKeyDer::from_pem_slice(&text).map_err(|error| match error {
        pem::Error::NoItemsFound => FileError::NoKey,
        error => error.into(),
    })
}

/// `text` starts with the key's section. More may follow, such as its certificate.
fn decrypt_key(text: &[u8], password: &[u8]) -> Result<PrivateKeyDer<'static>, FileError> {
    let end = memmem::find(text, ENCRYPTED_KEY_END).ok_or(FileError::NoKey)?;
    let section = &text[..end + ENCRYPTED_KEY_END.len()];
    let (_, der) = pkcs8::der::pem::decode_vec(section).map_err(|_| FileError::NoKey)?;
    let encrypted = EncryptedPrivateKeyInfoRef::try_from(der.as_slice())
        .ok()
        .filter(|key| key.encryption_algorithm.pbes2().is_some())
        .ok_or(FileError::OldEncryption)?;
    let key = encrypted.decrypt(password).map_err(|_| FileError::WrongPassword)?;
    Ok(PrivatePkcs8KeyDer::from(key.as_bytes().to_vec()).into())
}

/// Without the byte-order mark that Windows editors add, which would hide the first section.
fn read_text(path: &Path) -> Result<Vec<u8>, FileError> {
    let text = fs::read(path)?;
    Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
}
