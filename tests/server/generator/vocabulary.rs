//! The keys that every episode starts with, and the words that each kind of argument is drawn from.
//! There are few of each, so that requests meet what is stored.

use pagedis::commands::Family::{self, *};
use pagedis::rdb::dump_whole;
use pagedis::values::Value;

use super::Draft;

/// Two keys of one sort.
pub struct Sample {
    pub name: &'static str,
    /// The family whose commands mostly get these keys.
    pub family: Family,
    /// Usage texts of the commands that fill one.
    pub create: &'static [&'static str],
}

impl Sample {
    pub fn keys(&self) -> [std::string::String; 2] {
        [1, 2].map(|number| format!("{}:{number}", self.name))
    }
}

pub const SAMPLES: &[Sample] = &[
    Sample { name: "text", family: String, create: &["SET key value"] },
    Sample { name: "number", family: String, create: &["SET key integer"] },
    Sample {
        name: "bits",
        family: Bitmap,
        create: &["BITFIELD key <SET encoding offset integer ...>"],
    },
    Sample { name: "sketch", family: HyperLogLog, create: &["PFADD key <element ...>"] },
    Sample { name: "list", family: List, create: &["RPUSH key <element ...>"] },
    Sample { name: "numbers", family: List, create: &["RPUSH key <integer ...>"] },
    Sample { name: "hash", family: Hash, create: &["HSET key <field value ...>"] },
    Sample { name: "set", family: Set, create: &["SADD key <member ...>"] },
    Sample { name: "integers", family: Set, create: &["SADD key <integer ...>"] },
    Sample { name: "zset", family: SortedSet, create: &["ZADD key <score member ...>"] },
    Sample { name: "lex", family: SortedSet, create: &["ZADD key <zero member ...>"] },
    Sample { name: "places", family: Geo, create: &["GEOADD key <longitude latitude member ...>"] },
    Sample {
        name: "stream",
        family: Stream,
        create: &[
            "XADD key 1-1 <field value ...>",
            "XADD key 1-2 <field value ...>",
            "XADD key 2-0 <field value ...>",
            "XADD key 3-5 <field value ...>",
            "XGROUP CREATE key G 0",
            "XREADGROUP GROUP G C COUNT 2 STREAMS key undelivered",
        ],
    },
];

/// For each type that TYPE names, the commands that read all of a value. The key replaces `key`.
pub fn readers(kind: &str) -> &'static [&'static str] {
    match kind {
        "string" => &["get key"],
        "list" => &["lrange key 0 -1"],
        "hash" => &["hgetall key"],
        "set" => &["smembers key"],
        "zset" => &["zrange key 0 -1 WITHSCORES"],
        "stream" => &["xrange key - +", "xinfo groups key", "xpending key G"],
        _ => panic!("add the type {kind} to vocabulary::readers"),
    }
}

/// What a careless client might send in place of any argument. None is a lifetime short enough to
/// run out during a test.
pub const AWKWARD: &[&str] = &[
    "",
    "junk",
    "0",
    "-1",
    "1.5",
    "nan",
    "-inf",
    " 1",
    "01",
    "9223372036854775807",
    "-9223372036854775808",
];

const MISSING_KEY: &str = "missing";
const MEMBERS: &str =
    "a b c d ab 1 2 3 -7 a-member-that-is-longer-than-the-sixty-four-bytes-that-are-kept-packed";
const SCORES: &str = "0 1 1 2 3 -1 2.5 -0.25 0.1 1e10 inf -inf";
const SCORE_BOUNDS: &str = "-inf -inf +inf +inf 0 1 (1 2.5 (3 -1";
const LEX_BOUNDS: &str = "- - + + [a (a [b (c [2";
const RANKS: &str = "0 0 1 2 5 100 -1 -1 -2 -100";

pub fn all_keys() -> impl Iterator<Item = std::string::String> {
    SAMPLES.iter().flat_map(Sample::keys).chain([MISSING_KEY.into()])
}

fn key(draft: &mut Draft<'_>) -> std::string::String {
    let suits = |sample: &&Sample| match draft.command {
        "sort" | "sort_ro" => matches!(sample.family, List | Set | SortedSet),
        // Ranges by member are defined only where all scores are equal.
        command if command.starts_with('z') && command.contains("lex") => sample.name == "lex",
        _ => draft.family == Generic || sample.family == draft.family,
    };
    let suitable: Vec<_> = SAMPLES.iter().filter(suits).flat_map(Sample::keys).collect();
    match (draft.key, draft.rng.u8(..10)) {
        (Some(key), _) => key.into(),
        (_, 0) => MISSING_KEY.into(),
        (_, 1) => draft.rng.choice(all_keys().collect::<Vec<_>>()).unwrap(),
        _ => draft.rng.choice(suitable).expect("add a key of this family to vocabulary::SAMPLES"),
    }
}

/// A word for the argument that a usage text calls `name`.
pub fn draw(draft: &mut Draft<'_>, name: &str) -> Vec<u8> {
    let (command, rng) = (draft.command, &mut *draft.rng);
    let number = |number: u64| number.to_string().into_bytes();
    let choices = match (name, command) {
        (
            "key" | "key1" | "key2" | "newkey" | "source" | "sourcekey" | "destination" | "destkey",
            _,
        ) => {
            return key(draft).into();
        }
        ("numkeys" | "numids" | "numfields", _) => return number(draft.width as u64),
        ("payload", _) => return dump_whole(&Value::String(number(rng.u64(..)))),
        ("milliseconds", "xread" | "xreadgroup") => "2",
        // Far apart, so that which is later never depends on when they were sent.
        ("seconds", _) => return number(rng.u64(1_000_000..1_000_000_000)),
        ("milliseconds", _) => return number(rng.u64(1_000_000_000..1_000_000_000_000)),
        ("num-vertices", _) => return number(draft.width as u64 + 2),
        _ if name.starts_with("longitude") || name.starts_with("latitude") => {
            return format!("{:.4}", 10.0 + rng.f64()).into();
        }
        ("unix-time-seconds", _) => "1 3900000000 4000000000 4100000000",
        ("unix-time-milliseconds", _) => "1 3900000000123 4000000000000 4100000000999",
        ("ttl", _) => "0 0 1000000000 4000000000000",
        ("timeout", _) => "0.002",

        ("value", "setbit") | ("bit", _) => "0 1",
        ("increment", "incrbyfloat" | "hincrbyfloat" | "zincrby") | ("score" | "weight", _) => {
            SCORES
        }
        ("float", _) => SCORES,
        ("lowerbound" | "upperbound", _) => "-7 0 2 3 200 2.5 9223372036854775807",
        // Those of "1", "2" and "a".
        ("digest", _) => "65cd25028f98f158 fb95a7322f5da314 E6C632B61E964E1F",
        ("value", "bitfield") | ("integer" | "increment" | "decrement", _) => {
            "1 2 3 -7 0 200 70000 5000000000"
        }
        ("value", _) => "1 -7 2.5 9223372036854775807 a hello yellow-hollow \u{e9}\u{0}",
        ("element" | "pivot" | "field" | "member" | "member1" | "member2", _) => MEMBERS,
        ("zero" | "cursor", _) => "0",

        ("group", _) => "G G G G H",
        ("consumer", _) => "C D",
        ("undelivered", _) => ">",
        ("id", "xreadgroup") => "> > > 0 1-1",
        ("id", "xread") => "0 1-1 2 3-5 $ +",
        ("id", "xadd") => "1-1 3-* 4 5-5 9-*",
        ("id" | "lastid" | "last-id" | "max-deleted-id", _) => "0 1-1 1-2 2 3-5 7-7",
        ("start", _) if draft.family == Stream => "- - 1 (1-1 2-0",
        ("end", _) if draft.family == Stream => "+ + 1 (3-5 2-0",
        ("threshold" | "entries-read" | "entries-added", _) => "0 1 2 3 20",
        ("min-idle-time", _) => "0 0 0 1000000000",
        ("ms", _) => "0 5000000000",

        ("db", _) | ("index", "copy") => "0 1 1",
        ("start" | "stop", "zrange" | "zrangestore") => {
            [RANKS, SCORE_BOUNDS, LEX_BOUNDS][draft.width - 1]
        }
        ("min" | "max", _) if command.contains("lex") => LEX_BOUNDS,
        ("min" | "max", _) => SCORE_BOUNDS,
        ("start" | "stop" | "end" | "index" | "rank", _) => RANKS,
        ("count" | "num-matches" | "len" | "length" | "limit" | "frequency", _) => {
            "0 1 1 2 3 20 -2"
        }
        ("offset", "bitfield" | "bitfield_ro") => "0 3 13 100 #0 #2",
        ("offset", _) => "0 0 1 2 7 30",
        ("encoding", _) => "u1 u4 u8 u63 i1 i5 i16 i64",
        ("pattern", "sort" | "sort_ro") => "number:* text:* hash:*->a # constant",
        ("pattern", _) => "* a* ? *:1 [ab1] [^a]*",
        ("type", _) => "string list hash set zset stream",
        ("radius" | "width" | "height", _) => "0 30 80 500 60000",
        _ => panic!("add the argument `{name}` of {command} to vocabulary::draw"),
    };
    rng.choice(choices.split(' ').collect::<Vec<_>>()).unwrap().into()
}
