//! A blocking client.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;

use pagedis::tls::Connector;
use rustls::{ClientConnection, StreamOwned};

use super::{PATIENCE, Reply, eventually, noise};

pub struct Client(BufReader<Link>);

enum Link {
    Plain(TcpStream),
    Tls(Box<StreamOwned<ClientConnection, TcpStream>>),
}

impl Read for Link {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(stream) => stream.read(room),
            Self::Tls(stream) => stream.read(room),
        }
    }
}

fn open(port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    Ok(stream)
}

pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        write!(bytes, "${}\r\n", word.len()).unwrap();
        bytes.extend_from_slice(word);
        bytes.extend_from_slice(b"\r\n");
    }
    bytes
}

impl Client {
    pub fn connect(port: u16) -> io::Result<Self> {
        Ok(Self::over(Link::Plain(open(port)?)))
    }

    pub fn connect_tls(port: u16, connector: &Connector) -> io::Result<Self> {
        Ok(Self::over(Link::Tls(Box::new(connector.connect("127.0.0.1", open(port)?)?))))
    }

    fn over(link: Link) -> Self {
        Self(BufReader::with_capacity(64 << 10, link))
    }

    pub fn stream(&self) -> &TcpStream {
        match self.0.get_ref() {
            Link::Plain(stream) => stream,
            Link::Tls(stream) => &stream.sock,
        }
    }

    pub fn try_send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.0.get_mut() {
            Link::Plain(stream) => stream.write_all(bytes),
            Link::Tls(stream) => stream.write_all(bytes),
        }
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.try_send_raw(bytes).unwrap();
    }

    /// Sends a command written as in redis-cli, without reading its reply.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        self.send_raw(&encode(&pagedis::words::split(line.as_bytes()).unwrap()));
    }

    /// An error once the server has closed the connection.
    pub fn try_receive(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.0)
    }

    #[track_caller]
    pub fn receive(&mut self) -> Reply {
        self.try_receive().unwrap()
    }

    #[track_caller]
    pub fn run(&mut self, line: &str) -> Reply {
        self.send(line);
        self.receive()
    }

    #[track_caller]
    pub fn call(&mut self, words: &[&[u8]]) -> Reply {
        self.send_raw(&encode(words));
        self.receive()
    }

    /// `expected` is written as [`Reply`] displays itself.
    #[track_caller]
    pub fn expect(&mut self, line: &str, expected: &str) {
        assert_eq!(self.run(line).to_string(), expected, "{line}");
    }

    /// Runs lines of `COMMAND => reply`. If the server swaps, each finds every value swapped.
    #[track_caller]
    pub fn script(&mut self, script: &str) {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (command, expected) = line.split_once(" =>").unwrap();
            self.swap_all_out();
            self.expect(command, expected.trim());
        }
    }

    /// Sets each numbered key to noise of some size, in pipelines. `seed` tells versions apart.
    #[track_caller]
    pub fn fill(&mut self, keys: Range<u64>, size: usize, seed: u64) {
        let set = |key| {
            encode(&[b"SET", format!("key:{key}").as_bytes(), &noise(key ^ seed << 32, size)])
        };
        self.pipeline(keys, set, |key, reply| assert_eq!(reply.to_string(), "+OK", "key:{key}"));
    }

    /// Checks that the keys hold what [`Self::fill`] put there.
    #[track_caller]
    pub fn check(&mut self, keys: Range<u64>, size: usize, seed: u64) {
        let get = |key| encode(&["GET", &format!("key:{key}")]);
        self.pipeline(keys, get, |key, reply| {
            assert!(
                reply == Reply::Bulk(noise(key ^ seed << 32, size)),
                "key:{key} is {:.99}",
                reply.to_string()
            );
        });
    }

    /// Sends a request for each number, a few at a time, and hands over the replies.
    #[track_caller]
    pub fn pipeline(
        &mut self,
        numbers: Range<u64>,
        request: impl Fn(u64) -> Vec<u8>,
        mut take: impl FnMut(u64, Reply),
    ) {
        for first in numbers.clone().step_by(64) {
            let batch = first..numbers.end.min(first + 64);
            self.send_raw(&batch.clone().map(&request).collect::<Vec<_>>().concat());
            batch.for_each(|number| take(number, self.receive()));
        }
    }

    /// Sets the least `vm-max-memory` under which swapping starts at `bytes`. The code of an
    /// unoptimised server is so big that it takes some MB of the limit.
    pub fn swap_above(&mut self, bytes: u64) {
        for limit in (bytes..).step_by(64 << 10) {
            self.expect(&format!("CONFIG SET vm-max-memory {limit}"), "+OK");
            if self.stat("vm_swap_threshold") >= bytes {
                return;
            }
        }
    }

    /// Swaps out every value in the selected database, if the server swaps.
    #[track_caller]
    pub fn swap_all_out(&mut self) {
        if let Reply::Many(_, keys) = self.run("KEYS *") {
            for key in keys {
                let Reply::Bulk(key) = key else { panic!("not a key: {key}") };
                self.call(&[b"DEBUG", b"SWAPOUT", &key]);
            }
        }
    }

    #[track_caller]
    pub fn is_swapped(&mut self, key: &str) -> bool {
        let text = self.run(&format!("DEBUG OBJECT {key}")).text();
        let field = |name| text.rsplit(' ').find_map(|word| word.strip_prefix(name));
        text.starts_with("Value swapped at")
            || field("parts:").is_some_and(|it| Some(it) == field("swapped_parts:"))
    }

    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let info = self.run("INFO all").text();
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("INFO has no {field}")).to_owned()
    }

    #[track_caller]
    pub fn stat(&mut self, field: &str) -> u64 {
        self.info(field).parse().unwrap()
    }

    #[track_caller]
    pub fn await_info(&mut self, field: &str, value: impl ToString) {
        let value = value.to_string();
        eventually(&format!("{field}:{value}"), || self.info(field) == value);
    }
}
