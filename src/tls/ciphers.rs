//! Picks protocol versions and cipher suites by OpenSSL's names for them.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{self, cipher_suite as suite};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion, version};

use super::error::TlsError;
use crate::config::{Config, TlsVersion};

/// A suite, its name, and the other keywords that select it.
type Row = (&'static SupportedCipherSuite, &'static str, &'static str);

static TLS_1_3: [Row; 3] = [
    (&suite::TLS13_AES_256_GCM_SHA384, "TLS_AES_256_GCM_SHA384", ""),
    (&suite::TLS13_AES_128_GCM_SHA256, "TLS_AES_128_GCM_SHA256", ""),
    (&suite::TLS13_CHACHA20_POLY1305_SHA256, "TLS_CHACHA20_POLY1305_SHA256", ""),
];

static TLS_1_2: [Row; 6] = [
    (
        &suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        "ECDHE-ECDSA-AES256-GCM-SHA384",
        "ECDSA aECDSA AES AES256 AESGCM",
    ),
    (
        &suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        "ECDHE-RSA-AES256-GCM-SHA384",
        "aRSA AES AES256 AESGCM",
    ),
    (
        &suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        "ECDHE-ECDSA-AES128-GCM-SHA256",
        "ECDSA aECDSA AES AES128 AESGCM",
    ),
    (
        &suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        "ECDHE-RSA-AES128-GCM-SHA256",
        "aRSA AES AES128 AESGCM",
    ),
    (
        &suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        "ECDHE-ECDSA-CHACHA20-POLY1305",
        "ECDSA aECDSA CHACHA20",
    ),
    (
        &suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        "ECDHE-RSA-CHACHA20-POLY1305",
        "aRSA CHACHA20",
    ),
];

/// OpenSSL's keywords that cover every suite above. The last is Red Hat's.
const FOR_ALL: &str = "ALL DEFAULT HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH PROFILE=SYSTEM";

pub fn versions(config: &Config) -> Result<Vec<&'static SupportedProtocolVersion>, TlsError> {
    let all = [(TlsVersion::V1_3, &version::TLS13), (TlsVersion::V1_2, &version::TLS12)];
    let allowed = all.into_iter().filter(|(name, _)| allows(config, *name));
    let versions: Vec<_> = allowed.map(|(_, version)| version).collect();
    if versions.is_empty() { Err(TlsError::NoVersion) } else { Ok(versions) }
}

fn allows(config: &Config, version: TlsVersion) -> bool {
    config.tls_protocols.is_empty() || config.tls_protocols.contains(&version)
}

/// Every algorithm that there is, before the directives choose among them.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, which docs/tls.md says")]
pub fn algorithms() -> CryptoProvider {
    ring::default_provider()
}

pub fn provider(config: &Config) -> Result<Arc<CryptoProvider>, TlsError> {
    let mut cipher_suites = Vec::new();
    for (version, directive, list, rows) in [
        (TlsVersion::V1_3, "tls-ciphersuites", &config.tls_ciphersuites, &TLS_1_3[..]),
        (TlsVersion::V1_2, "tls-ciphers", &config.tls_ciphers, &TLS_1_2[..]),
    ] {
        let chosen = select(if list.is_empty() { "ALL" } else { list }, rows);
        if chosen.is_empty() && allows(config, version) {
            let names: Vec<_> = rows.iter().map(|(_, name, _)| *name).collect();
            return Err(TlsError::NoCipher(directive, names.join(", ")));
        }
        cipher_suites.extend(chosen.into_iter().map(|(suite, ..)| **suite));
    }
    Ok(Arc::new(CryptoProvider { cipher_suites, ..algorithms() }))
}

/// Evaluates a cipher list as openssl-ciphers(1) describes it. As there, a term may match nothing.
fn select<'a>(list: &str, rows: &'a [Row]) -> Vec<&'a Row> {
    let mut candidates = Vec::from_iter(rows);
    let mut chosen: Vec<&Row> = Vec::new();
    for term in list.split([':', ',', ' ']) {
        // `@SECLEVEL` and `@STRENGTH` exclude none of these suites.
        let term = term.split_once('@').map_or(term, |(before, _)| before);
        let keywords = term.strip_prefix(['!', '-', '+']).unwrap_or(term);
        let matches = |row: &Row| keywords.split('+').all(|keyword| is_selected_by(row, keyword));
        match term.chars().next() {
            Some('!') => {
                candidates.retain(|row| !matches(row));
                chosen.retain(|row| !matches(row));
            }
            Some('-') => chosen.retain(|row| !matches(row)),
            Some('+') => chosen.sort_by_key(|row| matches(row)),
            _ => {
                for &row in &candidates {
                    if matches(row) && !chosen.contains(&row) {
                        chosen.push(row);
                    }
                }
            }
        }
    }
    chosen
}

fn is_selected_by((_, name, keywords): &Row, keyword: &str) -> bool {
    *name == keyword
        || keywords.split_whitespace().chain(FOR_ALL.split(' ')).any(|it| it == keyword)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cipher_lists_select_what_they_select_in_openssl() {
        for (list, expected) in [
            ("DEFAULT:!MEDIUM", &[0, 1, 2, 3, 4, 5][..]),
            ("HIGH:!aNULL:!MD5:!RSA:!SHA256@SECLEVEL=2", &[0, 1, 2, 3, 4, 5]),
            ("EECDH+CHACHA20:EECDH+AESGCM+aRSA", &[4, 5, 1, 3]),
            ("ECDHE-RSA-AES128-GCM-SHA256,DHE-RSA-AES128-GCM-SHA256", &[3]),
            ("!ECDSA:ALL:-AES256:+AES128", &[5, 3]),
            ("AES256-SHA", &[]),
        ] {
            let expected: Vec<_> = expected.iter().map(|&index| &TLS_1_2[index]).collect();
            assert_eq!(select(list, &TLS_1_2), expected, "{list}");
        }
    }
}
