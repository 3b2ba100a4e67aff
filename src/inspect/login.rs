//! Reaches a server and logs in: by address, Unix socket or URL, with or without TLS.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use redis::{Cmd, FromRedisValue, Parser, RedisResult};
use url::Url;

use super::error::{Error, Result, ServerError};
use crate::config::Config;
use crate::tls::Connector;

const TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_PORT: u16 = 6379;

#[derive(clap::Args)]
pub struct Login {
    /// The ACL user to log in as
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The password
    #[arg(short = 'a', long, env = "REDISCLI_AUTH", hide_env_values = true)]
    password: Option<String>,
    /// For rediss://, the authorities to trust in place of the system's
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// For rediss://, the certificate to show to the server
    #[arg(long, value_name = "FILE", requires = "private_key")]
    cert: Option<PathBuf>,
    /// The private key of --cert
    #[arg(long = "key", id = "private_key", value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

#[derive(Debug, PartialEq)]
enum Address {
    Tcp { host: String, port: u16, is_tls: bool },
    Unix(PathBuf),
}

/// What `--server` says.
#[derive(Debug, PartialEq)]
struct Target {
    address: Address,
    user: Option<Vec<u8>>,
    password: Option<Vec<u8>>,
}

impl Target {
    /// An error never repeats the text, which may hold a password.
    fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        if text.contains("://") {
            return Self::parse_url(text);
        }
        let address = if text.contains('/') {
            Address::Unix(text.into())
        } else {
            let (host, port) = text.rsplit_once(':').filter(|(host, _)| !host.is_empty()).ok_or(
                "expected HOST:PORT, a redis:// or rediss:// URL, or a Unix socket such as ./pagedis.sock",
            )?;
            let port = port.parse().map_err(|_| "the port must be a number up to 65535")?;
            Address::Tcp { host: without_brackets(host), port, is_tls: false }
        };
        Ok(Self { address, user: None, password: None })
    }

    fn parse_url(text: &str) -> std::result::Result<Self, &'static str> {
        const MALFORMED: &str =
            "expected redis://USER:PASSWORD@HOST:PORT, with any /, ? or # in them percent-encoded";
        let url = Url::parse(text).map_err(|_| MALFORMED)?;
        let is_tls = match url.scheme() {
            "redis" | "valkey" => false,
            "rediss" | "valkeys" => true,
            _ => return Err("a URL must start with redis:// or rediss://"),
        };
        let host = without_brackets(url.host_str().ok_or(MALFORMED)?);
        let decode = |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).collect());
        Ok(Self {
            address: Address::Tcp { host, port: url.port().unwrap_or(DEFAULT_PORT), is_tls },
            user: decode(url.username()),
            password: url.password().and_then(decode),
        })
    }
}

fn without_brackets(host: &str) -> String {
    host.trim_matches(['[', ']']).to_owned()
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

pub struct Connection {
    /// For messages. It holds no password.
    pub name: String,
    stream: BufReader<Box<dyn Duplex>>,
    parser: Parser,
}

impl Connection {
    pub fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        self.stream.get_mut().write_all(&command.get_packed_command())?;
        let reply = self.parser.parse_value(&mut self.stream)?.extract_error()?;
        Ok(T::from_redis_value(reply)?)
    }
}

impl Login {
    pub fn connect(&self, server: &str) -> Result<Connection> {
        let target = Target::parse(server).map_err(Error::Address)?;
        let name = match &target.address {
            Address::Tcp { host, port, .. } => format!("{host}:{port}"),
            Address::Unix(path) => path.display().to_string(),
        };
        let fail = |cause| Error::Server { address: name.clone(), cause };
        let stream = BufReader::new(self.open(&target.address).map_err(fail)?);
        let mut connection = Connection { name: name.clone(), stream, parser: Parser::new() };
        let credentials = self.credentials(target);
        if !credentials.is_empty() {
            let outcome = connection.ask::<()>(redis::cmd("AUTH").arg(credentials));
            outcome.map_err(|error| fail(error.into()))?;
        }
        Ok(connection)
    }

    /// AUTH's arguments. As in redis-cli, the word in `redis://word@host` is a password if no other
    /// password is given.
    fn credentials(&self, target: Target) -> Vec<Vec<u8>> {
        let given = self.password.clone().filter(|it| !it.is_empty()).map(String::into_bytes);
        let user = self.user.clone().map(String::into_bytes);
        let words = match target.password.or(given) {
            Some(password) => [target.user.or(user), Some(password)],
            None if user.is_some() => [user, Some(target.user.unwrap_or_default())],
            None => [None, target.user],
        };
        words.into_iter().flatten().collect()
    }

    fn open(&self, address: &Address) -> std::result::Result<Box<dyn Duplex>, ServerError> {
        let has_tls_options = self.cacert.is_some() || self.cert.is_some();
        match address {
            Address::Tcp { host, port, is_tls: true } => {
                let connector = Connector::load(&Config {
                    tls_ca_cert_file: self.cacert.clone(),
                    tls_client_cert_file: self.cert.clone(),
                    tls_client_key_file: self.key.clone(),
                    ..Config::default()
                })?;
                Ok(Box::new(connector.connect(host, open_tcp(host, *port)?)?))
            }
            // Going on would send in the clear a password that was meant to be encrypted.
            _ if has_tls_options => Err(ServerError::NotTls),
            Address::Tcp { host, port, .. } => Ok(Box::new(open_tcp(host, *port)?)),
            Address::Unix(path) => {
                let stream = UnixStream::connect(path)?;
                stream.set_read_timeout(Some(TIMEOUT))?;
                Ok(Box::new(stream))
            }
        }
    }
}

fn open_tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in (host, port).to_socket_addrs()? {
        connected = connected.or_else(|_: io::Error| TcpStream::connect_timeout(&address, TIMEOUT));
    }
    let stream = connected?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_address_and_the_arguments_of_auth() {
        for (url, given, host, port, is_tls, expected) in [
            ("redis://db", None, "db", 6379, false, ""),
            ("rediss://ann:p%40ss@[::1]:7000/2", Some("other"), "::1", 7000, true, "ann p@ss"),
            ("redis://:secret@db", None, "db", 6379, false, "secret"),
            ("redis://secret@db", None, "db", 6379, false, "secret"),
            ("valkeys://ann@db", Some("secret"), "db", 6379, true, "ann secret"),
            ("[::1]:7000", Some("secret"), "::1", 7000, false, "secret"),
        ] {
            let target = Target::parse(url).unwrap();
            assert_eq!(target.address, Address::Tcp { host: host.into(), port, is_tls });
            let password = given.map(String::from);
            let login = Login { user: None, password, cacert: None, cert: None, key: None };
            assert_eq!(login.credentials(target).join(&b' '), expected.as_bytes(), "{url}");
        }
    }
}
