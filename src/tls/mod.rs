//! TLS settings for both ends of a connection, made from the `tls-*` directives and their files.
//!
//! A connection keeps the settings that it began with, so reloading them disturbs nobody.

mod certificate;
mod ciphers;
mod error;
mod files;
mod sessions;
mod trust;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};

use crate::config::{CertificateField, ClientCertificates, Config};
use certificate::Certificate;
pub use error::TlsError;
use sessions::SessionCache;
use trust::{Authorities, ClientVerifier, ServerVerifier};

/// What the server needs for `tls-port` and for `tls-replication`. Each is there only if it is on.
#[derive(Clone, Default)]
pub struct Tls {
    pub acceptor: Option<Acceptor>,
    pub connector: Option<Connector>,
}

impl Tls {
    /// Reads every file afresh.
    pub fn load(config: &Config) -> Result<Self, TlsError> {
        Ok(Self {
            acceptor: (config.tls_port != 0).then(|| Acceptor::load(config)).transpose()?,
            connector: config.tls_replication.then(|| Connector::load(config)).transpose()?,
        })
    }

    /// Whether CONFIG SET of this directive reloads the files, even if it changes nothing.
    pub fn is_reloaded_by(directive: &[u8]) -> bool {
        directive.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case(b"tls-"))
    }
}

/// Starts the server's end of connections.
#[derive(Clone)]
pub struct Acceptor {
    config: Arc<ServerConfig>,
    /// The Unix time, in seconds, at which the server's own certificate expires.
    pub expires_at: u64,
}

impl Acceptor {
    fn load(config: &Config) -> Result<Self, TlsError> {
        let identity = server_identity(config)?.ok_or(TlsError::NoCertificate)?;
        let expires_at = Certificate::parse(identity.end_entity_cert()?)?.valid.end().as_secs();
        let builder = ServerConfig::builder_with_provider(ciphers::provider(config)?)
            .with_protocol_versions(&ciphers::versions(config)?)?;
        let builder = match config.tls_auth_clients {
            ClientCertificates::No => builder.with_no_client_auth(),
            demand => {
                let authorities = authorities(config)?.ok_or(TlsError::NoAuthority)?;
                let is_required = demand == ClientCertificates::Yes;
                let verifier = ClientVerifier::new(authorities, is_required)?;
                builder.with_client_cert_verifier(Arc::new(verifier))
            }
        };
        let mut server = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        server.ignore_client_order = config.tls_prefer_server_ciphers;
        server.session_storage = match SessionCache::new(config) {
            Some(cache) => Arc::new(cache),
            None => Arc::new(NoServerSessionStorage {}),
        };
        Ok(Self { config: Arc::new(server), expires_at })
    }

    pub fn start(&self) -> Result<ServerConnection, rustls::Error> {
        ServerConnection::new(Arc::clone(&self.config))
    }
}

/// Starts the client's end of connections.
#[derive(Clone)]
pub struct Connector(Arc<ClientConfig>);

impl Connector {
    pub fn load(config: &Config) -> Result<Self, TlsError> {
        let verifier = ServerVerifier::new(authorities(config)?, &config.tls_expected_peer_name);
        let builder = ClientConfig::builder_with_provider(ciphers::provider(config)?)
            .with_protocol_versions(&ciphers::versions(config)?)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut client = match client_identity(config)? {
            Some(it) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(it))),
            None => builder.with_no_client_auth(),
        };
        // Links are few and last long, so each one checks the certificate anew.
        client.resumption = Resumption::disabled();
        Ok(Self(Arc::new(client)))
    }

    /// A session that has yet to make its handshake.
    pub fn start(&self, host: &str) -> io::Result<ClientConnection> {
        let name = ServerName::try_from(host).map_err(io::Error::other)?.to_owned();
        ClientConnection::new(Arc::clone(&self.0), name).map_err(io::Error::other)
    }

    /// Makes the handshake over a socket that blocks.
    pub fn connect<S: Read + Write>(
        &self,
        host: &str,
        mut socket: S,
    ) -> io::Result<StreamOwned<ClientConnection, S>> {
        let mut session = self.start(host)?;
        session.complete_io(&mut socket).map_err(|error| {
            io::Error::new(error.kind(), format!("the TLS handshake failed: {error}"))
        })?;
        Ok(StreamOwned::new(session, socket))
    }
}

/// The user names that a client's verified certificate gives, under `tls-auth-clients-user`.
pub fn certified_names(session: &rustls::Connection, field: CertificateField) -> Vec<Vec<u8>> {
    let Some([certificate, ..]) = session.peer_certificates() else { return Vec::new() };
    match field {
        CertificateField::Off => Vec::new(),
        CertificateField::CommonName => {
            let name = Certificate::parse(certificate).ok().and_then(|it| it.common_name());
            Vec::from_iter(name.map(Vec::from))
        }
        CertificateField::Uri => match webpki::EndEntityCert::try_from(certificate) {
            Ok(certificate) => certificate.valid_uri_names().map(Vec::from).collect(),
            Err(_) => Vec::new(),
        },
    }
}

fn in_dir(config: &Config, path: &Option<PathBuf>) -> Option<PathBuf> {
    path.as_deref().map(|path| config.dir.join(path))
}

fn authorities(config: &Config) -> Result<Option<Authorities>, TlsError> {
    let file = in_dir(config, &config.tls_ca_cert_file);
    let folder = in_dir(config, &config.tls_ca_cert_dir);
    if file.is_none() && folder.is_none() {
        return Ok(None);
    }
    Ok(Some(Authorities::new(files::read_authorities(file.as_deref(), folder.as_deref())?)))
}

fn server_identity(config: &Config) -> Result<Option<CertifiedKey>, TlsError> {
    let chain = in_dir(config, &config.tls_cert_file);
    let key = in_dir(config, &config.tls_key_file);
    files::read_identity(chain, key, config.tls_key_file_pass.as_deref())
}

/// As in Redis, the server's own certificate serves if there is none for use as a client.
fn client_identity(config: &Config) -> Result<Option<CertifiedKey>, TlsError> {
    let chain = in_dir(config, &config.tls_client_cert_file);
    let key = in_dir(config, &config.tls_client_key_file);
    match files::read_identity(chain, key, config.tls_client_key_file_pass.as_deref())? {
        Some(identity) => Ok(Some(identity)),
        None => server_identity(config),
    }
}
