//! The cases: what is stored, how the server is set up, and what is asked of it.

use super::collections::{HASH, LIST, SET, SORTED_SET, STREAM, Shape};
use crate::contender::{SMALLEST_BLOB, Setup, Swap};
use crate::dataset::MGET_KEYS;
use crate::load::Load;
use crate::suites::RAM_PER_KEY;
use crate::values::Texture::{self, Json, Random, Repetitive};
use crate::values::Values;

pub struct Case {
    pub name: &'static str,
    pub data: Data,
    pub twist: Twist,
    pub probes: &'static [Probe],
}

#[derive(Clone, Copy)]
pub enum Data {
    Strings(u32, Texture),
    Collections(&'static Shape),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Twist {
    /// The case whose peers' figures also stand for the page sizes and codecs.
    Base,
    None,
    Expiry,
    Log,
    /// Values of mixed sizes, overwritten many times in a file that they nearly fill.
    Churn,
    /// Each command is called by a script, or is a transaction.
    Script,
    Transaction,
    PageSize(u64),
    Codec(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Probe {
    pub action: Action,
    connections: usize,
    depth: usize,
}

/// In the order in which they are measured.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// A string, or one element.
    ReadOne,
    /// Several strings, or a whole collection.
    ReadMany,
    /// Reads and writes of one element, half of each.
    Mix,
    Write,
}

const CONNECTIONS: usize = Load::pipelined(1).connections;
const READ: Probe = Probe { action: Action::ReadOne, connections: CONNECTIONS, depth: 16 };
const WRITE: Probe = Probe { action: Action::Write, ..READ };
const READ_MANY: Probe = Probe { action: Action::ReadMany, ..READ };
const MIX: Probe = Probe { action: Action::Mix, ..READ };
const UNPIPELINED: &[Probe] = &[Probe { depth: 1, ..READ }, Probe { depth: 1, ..WRITE }];
const BASE_PROBES: &[Probe] = &[
    READ,
    Probe { depth: 1, ..READ_MANY },
    Probe { connections: 1, depth: 1, ..READ },
    Probe { connections: 1000, depth: 1, ..READ },
    WRITE,
];

pub const CASES: [Case; 33] = [
    twisted("pages of 32", Twist::PageSize(32)),
    twisted("pages of 4096", Twist::PageSize(4096)),
    twisted("codec none", Twist::Codec("none")),
    twisted("codec deflate", Twist::Codec("deflate")),
    Case { probes: BASE_PROBES, ..twisted("base", Twist::Base) },
    strings("values of 100 B", 100, Json),
    strings("values of 4 kB", 4000, Json),
    Case { probes: UNPIPELINED, ..strings("values of 64 kB", 64_000, Json) },
    Case { probes: UNPIPELINED, ..strings("values of 250 kB", 250_000, Json) },
    Case { probes: UNPIPELINED, ..strings("values of 1 MB", 1_000_000, Json) },
    Case { probes: UNPIPELINED, ..strings("values of 5 MB", 5_000_000, Json) },
    strings("repetitive", 1000, Repetitive),
    strings("random", 1000, Random),
    collections("hashes", &HASH),
    collections("lists", &LIST),
    collections("plain sets", &SET),
    collections("sorted sets", &SORTED_SET),
    collections("streams", &STREAM),
    larger("hashes of 4 kB", &HASH.times(4)),
    larger("lists of 4 kB", &LIST.times(4)),
    larger("plain sets of 4 kB", &SET.times(4)),
    larger("sorted sets of 4 kB", &SORTED_SET.times(4)),
    larger("streams of 4 kB", &STREAM.times(4)),
    larger("hashes of 32 kB", &HASH.times(32)),
    larger("lists of 32 kB", &LIST.times(32)),
    larger("plain sets of 32 kB", &SET.times(32)),
    larger("sorted sets of 32 kB", &SORTED_SET.times(32)),
    larger("streams of 32 kB", &STREAM.times(32)),
    twisted("in a script", Twist::Script),
    twisted("in MULTI", Twist::Transaction),
    twisted("expiry", Twist::Expiry),
    twisted("AOF", Twist::Log),
    // Values that do not compress take a number of pages that is known beforehand.
    Case { twist: Twist::Churn, ..strings("nearly full", 2000, Random) },
];

const fn strings(name: &'static str, size: u32, texture: Texture) -> Case {
    Case { name, data: Data::Strings(size, texture), twist: Twist::None, probes: &[READ, WRITE] }
}

const fn twisted(name: &'static str, twist: Twist) -> Case {
    Case { twist, ..strings(name, 1000, Json) }
}

const fn collections(name: &'static str, shape: &'static Shape) -> Case {
    let probes = &[READ_MANY, READ, MIX, WRITE];
    Case { name, data: Data::Collections(shape), twist: Twist::None, probes }
}

const fn larger(name: &'static str, shape: &'static Shape) -> Case {
    Case { probes: &[READ, MIX], ..collections(name, shape) }
}

impl Probe {
    pub fn load(self) -> Load<'static> {
        Load { connections: self.connections, ..Load::pipelined(self.depth) }
    }
}

impl Case {
    pub fn label(&self, probe: Probe) -> String {
        let verb = match (self.data, probe.action) {
            (Data::Collections(shape), action) => {
                let extent = match action {
                    Action::ReadMany => "all",
                    Action::Mix => "one, half reads",
                    Action::ReadOne | Action::Write => "one",
                };
                format!("{} {extent}", shape.operation(action).verb)
            }
            (_, Action::ReadOne) => "GET".into(),
            (_, Action::ReadMany) => format!("MGET of {MGET_KEYS}"),
            (_, Action::Write) if self.twist == Twist::Expiry => "SETEX".into(),
            (_, Action::Write | Action::Mix) => "SET".into(),
        };
        let manner = match (probe.connections, probe.depth) {
            (CONNECTIONS, 1) => String::new(),
            (CONNECTIONS, depth) => format!(" x{depth}"),
            (1, _) => " on 1 connection".into(),
            (connections, _) => format!(" on {connections} connections"),
        };
        format!("{}: {verb}{manner}", self.name)
    }

    /// Whether it differs from the base case only in settings that the peers do not have.
    pub fn only_tunes_pagedis(&self) -> bool {
        matches!(self.twist, Twist::PageSize(_) | Twist::Codec(_))
    }

    pub fn is_about_the_swap_file(&self) -> bool {
        self.only_tunes_pagedis() || self.twist == Twist::Churn
    }

    /// Whether Kvrocks has anything to put in a blob file.
    pub fn has_large_pieces(&self) -> bool {
        matches!(self.data, Data::Strings(SMALLEST_BLOB.., _))
    }

    fn value_size(&self) -> u64 {
        match self.data {
            Data::Strings(size, _) => size.into(),
            Data::Collections(shape) => shape.bytes().into(),
        }
    }

    /// Kvrocks stores each element on its own, and takes minutes to load many millions.
    pub fn share_of(&self, data_bytes: u64) -> u64 {
        if self.has_large_pieces() { data_bytes } else { data_bytes / 4 }
    }

    pub fn keys(&self, data_bytes: u64) -> u32 {
        data_bytes.div_ceil(16 + self.value_size()) as u32
    }

    /// Its strings, or the elements of its collections.
    pub fn values(&self) -> Values {
        match self.data {
            Data::Strings(size, texture) if self.twist == Twist::Churn => {
                Values::mixed(size, texture)
            }
            Data::Strings(size, texture) => Values::new(size, texture),
            Data::Collections(shape) => Values::new(shape.element_size, Json),
        }
    }

    pub fn setup(&self, data_bytes: u64, is_resident: bool) -> Setup {
        let (keys, size) = (u64::from(self.keys(data_bytes)), self.value_size());
        let memory_bytes = (data_bytes / 8).max(keys * RAM_PER_KEY);
        let setup =
            if is_resident { Setup::resident() } else { Setup::swapping(memory_bytes, data_bytes) };
        let with_file = |page_size, pages| Setup {
            swap: Some(Swap { memory_bytes, page_size, pages }),
            ..Setup::default()
        };
        match self.twist {
            Twist::Base | Twist::None | Twist::Expiry | Twist::Script | Twist::Transaction => setup,
            Twist::Log => setup.logged(),
            Twist::Codec(codec) => setup.with("vm-compression", codec),
            Twist::PageSize(bytes) => with_file(bytes, 2 * keys * size.div_ceil(bytes)),
            // A value leaves half a page unused on average, and those in RAM may take no pages.
            Twist::Churn => with_file(256, keys * (size + 128) / 256 * 107 / 100),
        }
    }
}
