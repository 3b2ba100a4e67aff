//! The address of another server.

use std::fmt;

use super::{Address, Scalar, Shape, Syntax, parse_text, to_word};
use crate::config::Word;
use crate::config::error::ValueError;

const LONGEST_HOST: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    /// `no one` is none.
    pub fn parse(host: &[u8], port: &[u8]) -> Result<Option<Self>, &'static str> {
        if host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one") {
            return Ok(None);
        }
        let port = parse_text(port).ok_or("Invalid master port")?;
        Ok(Some(Self { host: parse_host(host)?, port }))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// An IP address or a host name, and so safe to put in a line of INFO.
pub fn parse_host(word: &[u8]) -> Result<String, &'static str> {
    let is_plain = word.iter().all(|byte| byte.is_ascii_alphanumeric() || b".:%_-".contains(byte));
    let host = (is_plain && word.len() <= LONGEST_HOST).then(|| Address.parse(word).ok()).flatten();
    host.ok_or("the host must be an IP address or a host name")
}

pub struct HostAndPort;

impl Syntax for HostAndPort {
    type Value = Option<Endpoint>;
    const SHAPE: Shape = Shape::List;

    fn read(&self, words: &[Word], value: &mut Self::Value) -> Result<(), ValueError> {
        *value = match words {
            [only] if only.is_empty() => None,
            [host, port] => Endpoint::parse(host, port).map_err(ValueError::Malformed)?,
            _ => return Err(ValueError::ArgumentCount),
        };
        Ok(())
    }

    fn lines(&self, value: &Self::Value) -> Vec<Vec<Word>> {
        vec![match value {
            Some(Endpoint { host, port }) => vec![to_word(host), to_word(port)],
            None => vec![to_word("no"), to_word("one")],
        }]
    }

    fn reply(&self, value: &Self::Value) -> Vec<u8> {
        value.as_ref().map(|it| to_word(format!("{} {}", it.host, it.port))).unwrap_or_default()
    }

    fn describe(&self) -> String {
        "host and port".into()
    }
}
