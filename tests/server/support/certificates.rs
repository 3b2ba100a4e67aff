//! Certificates that are made when a test runs, and clients that use them.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use pagedis::config::Config;
use pagedis::tls::Connector;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::Client;

/// A certificate authority, with a folder for what it issues. Its own certificate is `ca.crt`.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

pub fn named(name: &str) -> CertificateParams {
    let mut fields = CertificateParams::default();
    fields.distinguished_name.push(DnType::CommonName, name);
    fields
}

impl Authority {
    /// It starts with certificates named `server` and `client`.
    pub fn generate() -> Self {
        let mut fields = named("authority");
        fields.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(fields, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { issuer, folder: TempDir::new().unwrap() };
        fs::write(authority.path("ca.crt"), authority.issuer.pem()).unwrap();
        for name in ["server", "client"] {
            authority.issue(name, &named(name));
        }
        authority
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes `NAME.crt` and `NAME.key`.
    pub fn issue(&self, name: &str, fields: &CertificateParams) {
        let key = KeyPair::generate().unwrap();
        let certificate = fields.signed_by(&key, &self.issuer).unwrap();
        fs::write(self.path(&format!("{name}.crt")), certificate.pem()).unwrap();
        fs::write(self.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
    }

    /// A free port, and the directives that serve TLS on it.
    pub fn directives(&self) -> (u16, String) {
        // These are below the ports that the system hands out, so no other test's server takes one.
        let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
        let port = ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap();
        let [ca, cert, key] = ["ca.crt", "server.crt", "server.key"].map(|name| self.path(name));
        let files =
            format!("--tls-ca-cert-file {ca:?} --tls-cert-file {cert:?} --tls-key-file {key:?}");
        (port, format!("--tls-port {port} {files}"))
    }

    /// The settings of a client that trusts this authority, and shows the named certificate.
    pub fn client_config(&self, name: Option<&str>) -> Config {
        Config {
            tls_ca_cert_file: Some(self.path("ca.crt")),
            tls_cert_file: name.map(|name| self.path(&format!("{name}.crt"))),
            tls_key_file: name.map(|name| self.path(&format!("{name}.key"))),
            ..Config::default()
        }
    }

    #[track_caller]
    pub fn client(&self, port: u16) -> Client {
        let connector = Connector::load(&self.client_config(Some("client"))).unwrap();
        Client::connect_tls(port, &connector).unwrap()
    }
}
