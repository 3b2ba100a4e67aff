//! A connection that sends generated requests and reads back what is stored.

use std::collections::BTreeMap;
use std::fmt;

use pagedis::commands::Family;

use super::comparison::sorted;
use super::{Request, Words, numbers_as_numbers, vocabulary, words};
use crate::support::{Client, Reply, Server, encode};

#[derive(PartialEq)]
pub struct Stored {
    pub value: Reply,
    /// The key's, and then those of its fields if any has one.
    pub deadline: Reply,
}

impl fmt::Debug for Stored {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.500} until {}", self.value.to_string(), self.deadline)
    }
}

/// By key.
pub type Data = BTreeMap<String, Stored>;

pub struct Session(pub Client);

impl Session {
    pub fn new(server: &Server) -> Self {
        Self(server.client())
    }

    fn pipeline(&mut self, commands: &[Words]) -> Vec<Reply> {
        self.0.send_raw(&commands.iter().map(|words| encode(words)).collect::<Vec<_>>().concat());
        commands.iter().map(|_| self.0.receive()).collect()
    }

    /// Runs `command key` for each key.
    pub fn for_keys(&mut self, command: &str, keys: &[String]) -> Vec<Reply> {
        let with_key = |key: &String| [words(command), vec![key.as_bytes().into()]].concat();
        self.pipeline(&keys.iter().map(with_key).collect::<Vec<_>>())
    }

    pub fn set_up(&mut self, commands: &[Words]) {
        for reply in self.pipeline(commands) {
            assert!(!matches!(reply, Reply::Error(_)), "setting up: {reply}");
        }
    }

    pub fn run(&mut self, request: &Request) -> Reply {
        if !request.is_in_transaction {
            return self.pipeline(std::slice::from_ref(&request.words)).remove(0);
        }
        match &self.pipeline(&[words("MULTI"), request.words.clone(), words("EXEC")])[..] {
            [_, refusal @ Reply::Error(_), _] => refusal.clone(),
            replies => replies[2].items()[0].clone(),
        }
    }

    pub fn keys(&mut self, pattern: &str) -> Vec<String> {
        self.0.call(&[b"KEYS", pattern.as_bytes()]).items().iter().map(Reply::text).collect()
    }

    /// What those of `keys` that exist hold.
    pub fn read(&mut self, keys: &[String]) -> Data {
        let kinds = self.for_keys("TYPE", keys);
        let existing =
            keys.iter().zip(kinds.iter().map(Reply::text)).filter(|(_, kind)| kind != "none");
        existing.map(|(key, kind)| (key.clone(), self.read_one(key, &kind))).collect()
    }

    fn read_one(&mut self, key: &str, kind: &str) -> Stored {
        let lines = vocabulary::readers(kind).iter().chain(&["pexpiretime key"]);
        let fill = |word: Vec<u8>| if word == b"key" { key.into() } else { word };
        let commands: Vec<Words> =
            lines.map(|line| words(line).into_iter().map(fill).collect()).collect();
        let mut replies = self.pipeline(&commands);
        let mut deadlines = vec![replies.pop().unwrap()];
        if kind == "hash" {
            deadlines
                .extend(self.0.field_deadlines(key.as_bytes()).into_iter().map(Reply::Integer));
        }
        let deadline = Reply::Many('*', deadlines);
        let settle = |reply| match kind {
            "set" => sorted(&reply, 1),
            "hash" => sorted(&reply, 2),
            "zset" => numbers_as_numbers(Family::SortedSet, reply),
            _ => reply,
        };
        Stored { value: Reply::Many('*', replies.into_iter().map(settle).collect()), deadline }
    }

    /// All of the two databases that requests can reach.
    pub fn read_all(&mut self) -> Data {
        let mut data = Data::new();
        for database in [1, 0] {
            self.0.expect(&format!("SELECT {database}"), "+OK");
            for keys in self.keys("*").chunks(256) {
                data.extend(
                    self.read(keys)
                        .into_iter()
                        .map(|(key, stored)| (format!("{database}/{key}"), stored)),
                );
            }
        }
        data
    }

    /// Numbers from one section of INFO.
    pub fn stats<const N: usize>(&mut self, section: &str, fields: [&str; N]) -> [u64; N] {
        let info = self.0.call(&[b"INFO", section.as_bytes()]).text();
        fields.map(|field| {
            let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
            value.unwrap_or_else(|| panic!("INFO {section} has no {field}")).parse().unwrap()
        })
    }
}
