//! Which real server each request is compared with.
//!
//! Redis 7.2 judges all that it has. A request that uses something newer goes to each current
//! server that has it.

use pagedis::commands::Spec;

use super::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Redis72,
    Redis8,
    Valkey9,
}

use Peer::{Redis8, Redis72, Valkey9};

/// Commands; which of their options are newer than Redis 7.2, or none if the commands themselves
/// are; and the servers that have them.
const NEWER: &[(&str, &str, &[Peer])] = &[
    ("msetex", "", &[Redis8, Valkey9]),
    ("delex digest increx xackdel xdelex", "", &[Redis8]),
    (
        "hexpire hexpireat hpexpire hpexpireat hpersist hgetdel hgetex hsetex",
        "",
        &[Redis8, Valkey9],
    ),
    ("httl hpttl hexpiretime hpexpiretime", "", &[Redis8, Valkey9]),
    ("hsetex", "NX XX", &[Valkey9]),
    ("delifeq", "", &[Valkey9]),
    ("set", "IFEQ", &[Redis8, Valkey9]),
    ("set", "IFNE IFDEQ IFDNE", &[Redis8]),
    ("hscan", "NOVALUES", &[Redis8, Valkey9]),
    ("zscan", "NOSCORES", &[Valkey9]),
    ("xread", "+", &[Redis8]),
    ("geosearch geosearchstore", "BYPOLYGON", &[Valkey9]),
    ("bitop", "DIFF DIFF1 ANDOR ONE", &[Redis8]),
    ("xadd xtrim", "KEEPREF DELREF ACKED", &[Redis8]),
    ("zinter zinterstore zunion zunionstore", "COUNT", &[Redis8]),
];

fn newer_in(spec: &Spec) -> impl Iterator<Item = (&'static str, &'static [Peer])> {
    let rows = NEWER.iter().filter(|(names, ..)| names.split(' ').any(|name| name == spec.name));
    rows.map(|&(_, options, peers)| (options, peers))
}

impl Peer {
    /// In the order of `PAGEDIS_CURRENT_PEERS`.
    pub const CURRENT: [Self; 2] = [Redis8, Valkey9];

    /// Whether it judges any requests of this command.
    pub fn judges_command(self, spec: &Spec) -> bool {
        match self {
            Redis72 => newer_in(spec).all(|(options, _)| !options.is_empty()),
            _ => newer_in(spec).any(|(_, peers)| peers.contains(&self)),
        }
    }

    pub fn judges(self, request: &Request) -> bool {
        let is_used =
            |options: &str| options.is_empty() || options.split(' ').any(|it| request.has(it));
        let used: Vec<_> = newer_in(request.spec).filter(|(options, _)| is_used(options)).collect();
        if used.is_empty() {
            return self == Redis72;
        }
        // The two disagree on which mistakes in these commands to refuse, and pagedis follows Redis.
        if self == Valkey9 && request.is_spoiled && request.spec.usage.contains("FIELDS") {
            return false;
        }
        used.iter().all(|(_, peers)| peers.contains(&self))
            && !is_answered_twice(request)
            && !has_odd_cursor(request)
    }
}

/// Redis 8.8 answers SET with GET and a malformed digest with both the old value and an error.
fn is_answered_twice(request: &Request) -> bool {
    let is_malformed = |pair: &[Vec<u8>]| pair[0].starts_with(b"IFD") && pair[1].len() != 16;
    request.has("GET") && request.words.windows(2).any(is_malformed)
}

/// Redis 7.2 takes a cursor that is negative or empty, and later servers refuse it.
fn has_odd_cursor(request: &Request) -> bool {
    let is_plain = |cursor: &Vec<u8>| cursor.first().is_some_and(u8::is_ascii_digit);
    request.spec.name.ends_with("scan") && !request.words.get(2).is_none_or(is_plain)
}
