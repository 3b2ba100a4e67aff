//! Decides whether to trust the other end's certificate.
//!
//! rustls checks chains by the rules of the web. Those refuse two kinds of certificate that are
//! common with Redis, which [`Authorities::check_directly`] accepts as OpenSSL does: a self-signed
//! one that is its own authority, and one of X.509 version 1, which `openssl x509 -req` makes.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, VerifierBuilderError, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};
use webpki::{EndEntityCert, RawPublicKeyEntity};

use super::certificate::Certificate;
use super::ciphers;

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| ciphers::algorithms().signature_verification_algorithms);

/// The certificates that are trusted to vouch for others.
#[derive(Debug)]
pub struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
}

impl Authorities {
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Self { certificates, roots: Arc::new(roots) }
    }

    /// Accepts one of these very certificates, or one of version 1 that one of them has signed.
    /// Returns false for any other kind, which is left to rustls.
    fn check_directly(&self, der: &CertificateDer<'_>, now: UnixTime) -> Result<bool, Error> {
        let certificate = Certificate::parse(der)?;
        let is_listed = self.certificates.iter().any(|own| own == der);
        if !is_listed && !certificate.is_version_1 {
            return Ok(false);
        }
        if now.as_secs() < certificate.valid.start().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() > certificate.valid.end().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        if is_listed || self.certificates.iter().any(|own| has_issued(own, &certificate)) {
            return Ok(true);
        }
        Err(CertificateError::UnknownIssuer.into())
    }
}

fn has_issued(authority: &CertificateDer<'_>, certificate: &Certificate<'_>) -> bool {
    // Limits on the names that an authority may vouch for are not checked here, so it must have none.
    let is_named = webpki::anchor_from_trusted_cert(authority)
        .is_ok_and(|it| *it.subject == *certificate.issuer && it.name_constraints.is_none());
    let algorithms = ALGORITHMS.all.iter();
    let algorithms =
        algorithms.filter(|it| *it.signature_alg_id() == *certificate.signature_algorithm);
    is_named && is_signed_by(authority, algorithms, certificate.signed, certificate.signature)
}

fn is_signed_by<'a>(
    signer: &CertificateDer<'_>,
    mut algorithms: impl Iterator<Item = &'a &'a dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let Ok(signer) = Certificate::parse(signer) else { return false };
    let Ok(key) = RawPublicKeyEntity::try_from(&signer.public_key) else { return false };
    algorithms.any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
}

/// The methods that both kinds of verifier have, which check that the other end holds the key of
/// its certificate. rustls's own would refuse one of version 1.
macro_rules! handshake_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            signer: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let rows = ALGORITHMS.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
            let algorithms = rows.flat_map(|(_, algorithms)| *algorithms);
            is_signed_by(signer, algorithms, message, signed.signature())
                .then(HandshakeSignatureValid::assertion)
                .ok_or(CertificateError::BadSignature.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            signer: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let key = Certificate::parse(signer)?.public_key;
            verify_tls13_signature_with_raw_key(message, &key, signed, &ALGORITHMS)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            ALGORITHMS.supported_schemes()
        }
    };
}

/// Checks the certificates of clients and replicas.
#[derive(Debug)]
pub struct ClientVerifier {
    authorities: Authorities,
    chains: Arc<dyn ClientCertVerifier>,
    is_required: bool,
}

impl ClientVerifier {
    pub fn new(authorities: Authorities, is_required: bool) -> Result<Self, VerifierBuilderError> {
        let roots = Arc::clone(&authorities.roots);
        let provider = Arc::new(ciphers::algorithms());
        let chains = WebPkiClientVerifier::builder_with_provider(roots, provider).build()?;
        Ok(Self { authorities, chains, is_required })
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    /// As in Redis, clients are not told which authorities count.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        if self.authorities.check_directly(certificate, now)? {
            return Ok(ClientCertVerified::assertion());
        }
        self.chains.verify_client_cert(certificate, intermediates, now)
    }

    handshake_checks!();
}

/// Checks the certificate of a server that we connect to.
#[derive(Debug)]
pub struct ServerVerifier {
    authorities: Authorities,
    names: ExpectedNames,
}

#[derive(Debug)]
enum ExpectedNames {
    /// As in Redis, a private authority's word is enough: replicas are told addresses, not names.
    Any,
    /// A public authority vouches for strangers too.
    Host,
    OneOf(Vec<String>),
}

impl ServerVerifier {
    /// With no authorities of its own, it trusts the system's.
    pub fn new(private: Option<Authorities>, names: &[String]) -> Self {
        let names = match (names, &private) {
            ([], Some(_)) => ExpectedNames::Any,
            ([], None) => ExpectedNames::Host,
            (names, _) => ExpectedNames::OneOf(names.to_vec()),
        };
        let system = || Authorities::new(rustls_native_certs::load_native_certs().certs);
        Self { authorities: private.unwrap_or_else(system), names }
    }
}

/// The common name counts only in a certificate that lists no DNS names.
fn bears_name(der: &CertificateDer<'_>, name: &str) -> bool {
    if let Ok(certificate) = EndEntityCert::try_from(der) {
        let is_listed = |name| certificate.verify_is_valid_for_subject_name(&name).is_ok();
        if ServerName::try_from(name).is_ok_and(is_listed) {
            return true;
        }
        if certificate.valid_dns_names().next().is_some() {
            return false;
        }
    }
    let common_name = Certificate::parse(der).ok().and_then(|it| it.common_name());
    common_name.is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = || ParsedCertificate::try_from(certificate);
        if !self.authorities.check_directly(certificate, now)? {
            let roots = &self.authorities.roots;
            let all = ALGORITHMS.all;
            verify_server_cert_signed_by_trust_anchor(&parsed()?, roots, intermediates, now, all)?;
        }
        match &self.names {
            ExpectedNames::Any => {}
            ExpectedNames::Host => verify_server_name(&parsed()?, host)?,
            ExpectedNames::OneOf(names) if names.iter().any(|it| bears_name(certificate, it)) => {}
            ExpectedNames::OneOf(_) => return Err(CertificateError::NotValidForName.into()),
        }
        Ok(ServerCertVerified::assertion())
    }

    handshake_checks!();
}
