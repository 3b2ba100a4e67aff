//! Why TLS could not be set up.

use std::io;
use std::path::PathBuf;

use rustls::pki_types::pem;
use thiserror::Error;

#[derive(Debug, Error)]
pub enum TlsError {
    #[error("tls-port needs tls-cert-file and tls-key-file")]
    NoCertificate,
    #[error(
        "checking clients' certificates needs tls-ca-cert-file or tls-ca-cert-dir; to ask for none, set tls-auth-clients no"
    )]
    NoAuthority,
    #[error("{0} names none of the ciphers that pagedis has, which are {1}")]
    NoCipher(&'static str, String),
    #[error("tls-protocols must allow TLSv1.2 or TLSv1.3; pagedis has no older version")]
    NoVersion,
    #[error("cannot use {path:?}: {cause}")]
    File { path: PathBuf, cause: FileError },
    #[error(transparent)]
    Verifier(#[from] rustls::server::VerifierBuilderError),
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

#[derive(Debug, Error)]
pub enum FileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not in PEM format: {0}")]
    Pem(#[from] pem::Error),
    #[error("it holds no certificate in PEM format")]
    NoCertificate,
    #[error("it holds no private key in PEM format")]
    NoKey,
    #[error("no key file is given for this certificate")]
    CertificateAlone,
    #[error("no certificate file is given for this key")]
    KeyAlone,
    #[error("it is not the key of the certificate {0:?}")]
    OtherKey(PathBuf),
    #[error("the key must be RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519")]
    KeyType,
    #[error("the key is encrypted, and no password is given")]
    NeedsPassword,
    #[error("the password is wrong")]
    WrongPassword,
    #[error(
        "the key is encrypted in an old way; convert it with `openssl pkcs8 -topk8 -v2 aes256`"
    )]
    OldEncryption,
    #[error(transparent)]
    Certificate(#[from] rustls::Error),
}
