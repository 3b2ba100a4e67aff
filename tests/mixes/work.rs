//! Batches of requests that write some values and read them back, with the replies that they must get.

use fastrand::Rng;

use crate::support::{Reply, encode, noise};

#[derive(Clone, Copy, Debug)]
pub enum Work {
    Strings,
    /// MSET and MGET.
    ManyStrings,
    Transaction,
    Script,
    Sort,
    List,
    Hash,
    Set,
    SortedSet,
    Stream,
    Messages,
}

enum Expected {
    NoError,
    /// The strings that the reply has at any depth, among others that are shorter than any value.
    Values(Vec<Vec<u8>>),
    /// The same in any order.
    Unordered(Vec<Vec<u8>>),
    Integer(usize),
    /// What the channel's listeners get.
    Message(Vec<u8>),
}

pub struct Exchange {
    pub request: Vec<u8>,
    expected: Expected,
}

const SHORTEST_VALUE: usize = 32;

fn collect_values(reply: Reply, values: &mut Vec<Vec<u8>>) {
    match reply {
        Reply::Error(error) => panic!("{error}"),
        Reply::Bulk(bytes) if bytes.len() >= SHORTEST_VALUE => values.push(bytes),
        Reply::Many(_, items) => items.into_iter().for_each(|item| collect_values(item, values)),
        _ => {}
    }
}

impl Exchange {
    fn new(words: &[&[u8]], expected: Expected) -> Self {
        Self { request: encode(words), expected }
    }

    pub fn check(&self, reply: Reply) {
        if let Expected::Integer(number) = self.expected {
            return assert_eq!(reply, Reply::Integer(number as i64));
        }
        let mut values = Vec::new();
        collect_values(reply, &mut values);
        if let Expected::Unordered(_) = self.expected {
            values.sort();
        }
        if let Expected::Values(expected) | Expected::Unordered(expected) = &self.expected {
            let start = &self.request[..self.request.len().min(60)];
            assert!(values == *expected, "a wrong reply to {}", start.escape_ascii());
        }
    }

    pub fn check_message(&self, message: &Reply) {
        let Expected::Message(expected) = &self.expected else { return };
        assert!(matches!(&message.items()[2], Reply::Bulk(bytes) if bytes == expected));
    }
}

impl Work {
    pub const ALL: [Self; 11] = [
        Self::Strings,
        Self::ManyStrings,
        Self::Transaction,
        Self::Script,
        Self::Sort,
        Self::List,
        Self::Hash,
        Self::Set,
        Self::SortedSet,
        Self::Stream,
        Self::Messages,
    ];

    /// With `count` values of up to `size` bytes, under keys that start with `name`.
    pub fn batch(self, name: &str, count: usize, size: usize, random: &mut Rng) -> Vec<Exchange> {
        let mut value =
            || noise(random.u64(..), random.usize((size / 2).max(SHORTEST_VALUE)..=size));
        let values: Vec<_> = (0..count).map(|_| value()).collect();
        match self {
            Self::List | Self::Hash | Self::Set | Self::SortedSet | Self::Stream => {
                self.on_collection(name.as_bytes(), values)
            }
            Self::Messages => (values.into_iter())
                .map(|it| {
                    Exchange::new(
                        &[b"PUBLISH", name.as_bytes(), &it],
                        Expected::Message(it.clone()),
                    )
                })
                .collect(),
            _ => self.on_strings(name, values),
        }
    }

    fn on_strings(self, name: &str, values: Vec<Vec<u8>>) -> Vec<Exchange> {
        let keys: Vec<_> =
            (0..values.len()).map(|it| format!("{name}:{it}").into_bytes()).collect();
        let keys = keys.iter().map(Vec::as_slice);
        let pairs = keys.clone().zip(&values);
        let plain = |words: &[&[u8]]| Exchange::new(words, Expected::NoError);
        let all = |words: &[&[u8]]| Exchange::new(words, Expected::Values(values.clone()));
        let mut batch: Vec<_> = pairs.clone().map(|(key, it)| plain(&[b"SET", key, it])).collect();
        let name = name.as_bytes();
        match self {
            Self::ManyStrings => {
                let words = pairs.flat_map(|(key, value)| [key, value]);
                batch = vec![
                    plain(&[&b"MSET"[..]].into_iter().chain(words).collect::<Vec<_>>()),
                    all(&[&b"MGET"[..]].into_iter().chain(keys).collect::<Vec<_>>()),
                ];
            }
            Self::Transaction => {
                batch.insert(0, plain(&[b"MULTI"]));
                batch.extend(keys.map(|key| plain(&[b"GET", key])));
                batch.push(all(&[b"EXEC"]));
            }
            Self::Script => {
                let sum = b"local n = 0 for i = 0, ARGV[2] - 1 do \
                    n = n + redis.call('strlen', ARGV[1] .. ':' .. i) end return n";
                let count = values.len().to_string();
                let total = Expected::Integer(values.iter().map(Vec::len).sum());
                batch.push(Exchange::new(&[b"EVAL", sum, b"0", name, count.as_bytes()], total));
            }
            Self::Sort => {
                batch.push(plain(&[b"DEL", name]));
                let ids = (0..values.len()).rev().map(|id| id.to_string());
                batch.extend(ids.map(|id| plain(&[b"RPUSH", name, id.as_bytes()])));
                batch.push(all(&[b"SORT", name, b"GET", &[name, b":*"].concat()]));
            }
            _ => batch.extend(pairs.map(|(key, value)| {
                Exchange::new(&[b"GET", key], Expected::Values(vec![value.clone()]))
            })),
        }
        batch
    }

    fn on_collection(self, key: &[u8], mut values: Vec<Vec<u8>>) -> Vec<Exchange> {
        let mut batch = vec![Exchange::new(&[b"DEL", key], Expected::NoError)];
        for (index, value) in values.iter().enumerate() {
            let index = index.to_string().into_bytes();
            let words: &[&[u8]] = match self {
                Self::List => &[b"RPUSH", key, value],
                Self::Hash => &[b"HSET", key, &index, value],
                Self::Set => &[b"SADD", key, value],
                Self::SortedSet => &[b"ZADD", key, &index, value],
                _ => &[b"XADD", key, b"*", &index, value],
            };
            batch.push(Exchange::new(words, Expected::NoError));
        }
        let first = Expected::Values(values[..1].to_vec());
        batch.push(match self {
            Self::List => Exchange::new(&[b"LMOVE", key, key, b"LEFT", b"LEFT"], first),
            Self::Hash => Exchange::new(&[b"HGET", key, b"0"], first),
            Self::Set => Exchange::new(&[b"SISMEMBER", key, &values[0]], Expected::Integer(1)),
            Self::SortedSet => Exchange::new(&[b"ZRANK", key, &values[0]], Expected::Integer(0)),
            _ => Exchange::new(&[b"XRANGE", key, b"-", b"+", b"COUNT", b"1"], first),
        });
        let (pops, count) = (values.len() % 2 == 1, values.len().to_string());
        let words: &[&[u8]] = match self {
            Self::List if pops => &[b"LPOP", key, count.as_bytes()],
            Self::Set if pops => &[b"SPOP", key, count.as_bytes()],
            Self::SortedSet if pops => &[b"ZPOPMIN", key, count.as_bytes()],
            Self::List => &[b"LRANGE", key, b"0", b"-1"],
            Self::Hash => &[b"HGETALL", key],
            Self::Set => &[b"SMEMBERS", key],
            Self::SortedSet => &[b"ZRANGE", key, b"0", b"-1"],
            _ => &[b"XRANGE", key, b"-", b"+"],
        };
        let expected = if let Self::Hash | Self::Set = self {
            values.sort();
            Expected::Unordered(values)
        } else {
            Expected::Values(values)
        };
        batch.push(Exchange::new(words, expected));
        batch
    }
}
