//! What the command table says about a command. Dispatch, preloading and COMMAND derive from it.

use std::ops::Range;

use super::access::Declared;
use super::{Categories, Channels, Keyword, Reach};
use crate::number::parse_integer;
use crate::resp::Request;
use crate::values::Kind;

/// A row: a command's description and its handler.
pub struct Command<Handler> {
    pub spec: Spec,
    pub run: Handler,
}

#[derive(Debug)]
pub struct Spec {
    /// In lower case. A subcommand is named like `config|get`.
    pub name: &'static str,
    /// Counts the name and any subcommand too.
    pub arity: Arity,
    pub flags: Flags,
    pub keys: &'static [KeySpec],
    /// Its arguments, as in `key value [NX | XX]`.
    pub usage: &'static str,
    pub summary: &'static str,
    /// Whether the word at an index is a secret, which SLOWLOG and MONITOR must not show.
    pub is_secret: fn(Request<'_>, usize) -> bool,
    /// Its ACL categories, beyond those that [`Categories::of`] derives.
    pub categories: Categories,
    pub channels: Channels,
    /// What it needs of its first key, if that is in parts.
    pub reach: Reach,
    /// Finds an argument that stands for keys which cannot be known until the command runs.
    pub key_pattern: fn(Request<'_>) -> Option<usize>,
    /// Finds the indexes of the arguments that are numbers of databases.
    pub databases: fn(Request<'_>) -> Vec<usize>,
}

impl Spec {
    pub const fn databases(self, databases: fn(Request<'_>) -> Vec<usize>) -> Self {
        Self { databases, ..self }
    }

    pub const fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    pub const fn reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub const fn key_pattern(self, key_pattern: fn(Request<'_>) -> Option<usize>) -> Self {
        Self { key_pattern, ..self }
    }

    pub const fn secrets(self, is_secret: fn(Request<'_>, usize) -> bool) -> Self {
        Self { is_secret, ..self }
    }
}

/// Builds a table. Each row reads:
///
/// ```text
/// /// Summary.
/// "name" "usage", arity, FLAG | FLAG, [key specs] => handler;
/// ```
///
/// ACL categories may follow the key specs, and then calls of [`Spec`]'s methods, as in
/// `[] @DANGEROUS, secrets(is_password)`.
#[macro_export]
macro_rules! command_table {
    ($(
        #[doc = $summary:literal]
        $name:literal $usage:literal, $arity:ident($count:literal), $($flag:ident)|+, [$($keys:expr),*]
        $(@$category:ident)* $(, $method:ident($argument:expr))* => $run:expr;
    )+) => {
        &[$($crate::commands::Command {
            spec: $crate::commands::Spec {
                name: $name,
                arity: $crate::commands::Arity::$arity($count),
                flags: $crate::commands::Flags::empty()$(.union($crate::commands::Flags::$flag))+,
                keys: &[$($keys),*],
                usage: $usage,
                summary: $summary.trim_ascii(),
                is_secret: |_, _| false,
                categories: $crate::commands::Categories::empty()$(.union($crate::commands::Categories::$category))*,
                channels: $crate::commands::Channels::None,
                key_pattern: |_| None,
                databases: |_| Vec::new(),
                reach: $crate::commands::Reach::Unknown,
            }$(.$method($argument))*,
            run: $run,
        }),+]
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Exactly(usize),
    AtLeast(usize),
}

impl Arity {
    #[inline]
    pub fn allows(self, words: usize) -> bool {
        match self {
            Self::Exactly(count) => words == count,
            Self::AtLeast(count) => words >= count,
        }
    }
}

bitflags::bitflags! {
    /// All that dispatch needs to know of a command, so that it never tests a name.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        // Redis's own flags, which COMMAND INFO shows.
        const WRITE = 1;
        const READONLY = 1 << 1;
        /// May take more memory, so it is slowed by swapping and refused above `maxmemory`.
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        /// Allowed while data is being loaded.
        const LOADING = 1 << 7;
        const FAST = 1 << 8;
        /// Allowed before authentication.
        const NO_AUTH = 1 << 9;
        const NO_MULTI = 1 << 10;
        const SKIP_SLOWLOG = 1 << 11;
        /// Allowed while a script has run past `busy-reply-threshold`.
        const ALLOW_BUSY = 1 << 12;

        /// Runs a script, which may write. It waits wherever a writer would, but is not refused.
        const MAY_WRITE = 1 << 13;
        /// Not a write, yet it may add to the replication stream, so CLIENT PAUSE WRITE holds it.
        const MAY_REPLICATE = 1 << 14;
        /// Neither a write nor a command on data, yet a primary or an AOF may have it.
        const REPLAYABLE = 1 << 15;
        /// In a replication stream, it is about the link and is not run.
        const FOR_LINK = 1 << 16;
        /// Runs at once after MULTI.
        const NOT_QUEUED = 1 << 17;
        /// Runs the queued commands, and so needs all that they need.
        const RUNS_QUEUE = 1 << 18;
        /// Its argument is the database of the commands that follow it.
        const SELECTS = 1 << 19;
        /// Allowed for a subscriber that speaks RESP2.
        const ALLOW_SUBSCRIBED = 1 << 20;
        /// Is answered with pushes, which CLIENT REPLY does not silence.
        const PUSHES = 1 << 21;
        /// Fails while writes cannot be saved, so that health checks notice.
        const HEALTH_CHECK = 1 << 22;
        /// Deletes all the keys of a database.
        const FLUSHES = 1 << 23;
        /// Says how to track the next command, so it does not count as that command itself.
        const SETS_CACHING = 1 << 24;
        /// Reaches every database, so a user that is kept to some may not run it.
        const ALL_DATABASES = 1 << 25;
        /// In spite of `NOSCRIPT`, scripts may call it after DEBUG SET-DISABLE-DENY-SCRIPTS 1.
        const SCRIPT_TESTING = 1 << 26;
    }
}

impl Flags {
    /// Those that COMMAND INFO shows.
    pub const OF_REDIS: Self = Self::from_bits_retain(Self::MAY_WRITE.bits() - 1);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Generic,
    String,
    Bitmap,
    HyperLogLog,
    List,
    Hash,
    Set,
    SortedSet,
    Geo,
    Stream,
    Connection,
    Server,
    Transactions,
    PubSub,
    Scripting,
}

impl Family {
    /// The types of value that its commands read. Any other is refused without being loaded.
    pub fn kinds(self) -> &'static [Kind] {
        match self {
            Self::String | Self::Bitmap | Self::HyperLogLog => &[Kind::String],
            Self::List => &[Kind::List],
            Self::Hash => &[Kind::Hash],
            Self::Set => &[Kind::Set],
            Self::SortedSet | Self::Geo => &[Kind::SortedSet, Kind::Set],
            Self::Stream => &[Kind::Stream],
            Self::Generic
            | Self::Connection
            | Self::Server
            | Self::Transactions
            | Self::PubSub
            | Self::Scripting => &Kind::ALL,
        }
    }
}

/// What a command needs of a key.
#[derive(Clone, Copy, Debug)]
pub enum Needs {
    /// Only the key itself, so a swapped value stays where it is.
    Key,
    /// It reads the value, and may then replace it whole.
    Read,
    /// It changes the value in place.
    Write,
    /// `Read` with some options, `Key` without.
    ReadIf(fn(Request<'_>) -> bool),
}

/// Which arguments are keys.
#[derive(Clone, Copy, Debug)]
pub enum Positions {
    /// A negative `last` counts from the end.
    Range { first: usize, last: isize, step: usize },
    /// As many as the argument at `index` says, from right after it.
    Counted { index: usize, step: usize },
    /// Found by reading the options.
    Found(fn(Request<'_>) -> Range<usize>),
    /// The first half of what follows the option STREAMS, which is usually at this index or later.
    AfterStreams(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub positions: Positions,
    pub needs: Needs,
    pub(super) access: Declared,
}

impl Needs {
    pub const fn at(self, index: usize) -> KeySpec {
        self.range(index, index as isize, 1)
    }

    /// Every argument from `first` on.
    pub const fn from(self, first: usize) -> KeySpec {
        self.range(first, -1, 1)
    }

    pub const fn range(self, first: usize, last: isize, step: usize) -> KeySpec {
        self.keys_at(Positions::Range { first, last, step })
    }

    pub const fn counted_at(self, index: usize) -> KeySpec {
        self.keys_at(Positions::Counted { index, step: 1 })
    }

    /// The same, with a value after each key.
    pub const fn pairs_counted_at(self, index: usize) -> KeySpec {
        self.keys_at(Positions::Counted { index, step: 2 })
    }

    pub const fn after_streams(self, usual_index: usize) -> KeySpec {
        self.keys_at(Positions::AfterStreams(usual_index))
    }

    pub const fn found_by(self, find: fn(Request<'_>) -> Range<usize>) -> KeySpec {
        self.keys_at(Positions::Found(find))
    }

    const fn keys_at(self, positions: Positions) -> KeySpec {
        KeySpec { positions, needs: self, access: Declared::Nothing }
    }
}

impl KeySpec {
    /// Yields nothing where the request is malformed; its handler will say why.
    #[inline]
    pub fn keys<'a>(&self, request: Request<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.indexed_keys(request).map(|(_, key)| key)
    }

    /// Each key with its index in the request.
    #[inline]
    pub fn indexed_keys<'a>(
        &self,
        request: Request<'a>,
    ) -> impl Iterator<Item = (usize, &'a [u8])> + use<'a> {
        let (indexes, step) = match self.positions {
            Positions::Range { first, last, step } => {
                let end = usize::try_from(last)
                    .map_or(request.len().saturating_add_signed(last + 1), |last| last + 1);
                (first..end, step)
            }
            Positions::Counted { index, step } => {
                let count = request
                    .get(index)
                    .and_then(parse_integer)
                    .and_then(|count| usize::try_from(count).ok());
                let count =
                    count.filter(|&count| count <= (request.len() - index - 1) / step).unwrap_or(0);
                (index + 1..index + 1 + count * step, step)
            }
            Positions::Found(find) => (find(request), 1),
            Positions::AfterStreams(_) => (stream_keys(request), 1),
        };
        indexes.step_by(step).map_while(move |index| Some((index, request.get(index)?)))
    }
}

/// Steps over the other options, since a group or a consumer may be called `streams` too.
fn stream_keys(request: Request<'_>) -> Range<usize> {
    let mut index = 1;
    while let Some(word) = request.get(index) {
        index += 1;
        match (Keyword::new(word).as_bytes(), request.len() - index) {
            (b"streams", left) if left % 2 == 0 => return index..index + left / 2,
            (b"count" | b"block", _) => index += 1,
            (b"group", _) => index += 2,
            (b"noack", _) => {}
            _ => break,
        }
    }
    0..0
}
