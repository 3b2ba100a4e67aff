//! The commands that the simulation sends, and what they obviously should do.

use std::collections::BTreeMap;

pub const DATABASES: usize = 2;
const KEYS: u8 = 8;
const WRONG_TYPE: &str = "-WRONGTYPE Operation against a key holding the wrong kind of value\r\n";

type Bytes = Vec<u8>;
type Key = u8;

#[derive(Clone, Debug)]
pub enum Command {
    Set(Key, Bytes),
    Get(Key),
    GetSeveral(Vec<Key>),
    Append(Key, Bytes),
    Push(Key, Bytes),
    Pop(Key),
    Expire(Key, u64),
    Delete(Key),
    Rename(Key, Key),
    Move(Key, usize),
    Select(usize),
    SwapDatabases,
    Flush,
}

fn name(key: Key) -> Bytes {
    vec![b'a' + key]
}

/// From empty to too big to be read without parking; some of it compresses.
fn random_bytes(random: &mut fastrand::Rng) -> Bytes {
    let longest = [20, 300, 300, 3000, 3000, 3000, 20_000, 100_000][random.usize(..8)];
    let mut bytes = vec![random.u8(..); random.usize(..longest)];
    let noisy = bytes.len() >> random.u8(..3);
    random.fill(&mut bytes[..noisy]);
    bytes
}

impl Command {
    pub fn random(random: &mut fastrand::Rng) -> Self {
        let key = random.u8(..KEYS);
        match random.u8(..100) {
            0..22 => Self::Set(key, random_bytes(random)),
            22..44 => Self::Get(key),
            44..52 => Self::GetSeveral((0..3).map(|_| random.u8(..KEYS)).collect()),
            52..60 => Self::Append(key, random_bytes(random)),
            60..69 => Self::Push(key, random_bytes(random)),
            69..74 => Self::Pop(key),
            74..78 => Self::Expire(key, random.u64(1..500)),
            78..84 => Self::Delete(key),
            84..90 => Self::Rename(key, random.u8(..KEYS)),
            90..94 => Self::Move(key, random.usize(..DATABASES)),
            94..97 => Self::Select(random.usize(..DATABASES)),
            97..99 => Self::SwapDatabases,
            _ => Self::Flush,
        }
    }

    pub fn describe(&self) -> String {
        self.encode().iter().take(40).flat_map(|byte| byte.escape_ascii()).map(char::from).collect()
    }

    pub fn encode(&self) -> Bytes {
        let number = |number: u64| number.to_string().into_bytes();
        let (command, arguments) = match self {
            Self::Set(key, value) => ("SET", vec![name(*key), value.clone()]),
            Self::Get(key) => ("GET", vec![name(*key)]),
            Self::GetSeveral(keys) => ("MGET", keys.iter().copied().map(name).collect()),
            Self::Append(key, value) => ("APPEND", vec![name(*key), value.clone()]),
            Self::Push(key, value) => ("RPUSH", vec![name(*key), value.clone()]),
            Self::Pop(key) => ("LPOP", vec![name(*key)]),
            Self::Expire(key, millis) => ("PEXPIRE", vec![name(*key), number(*millis)]),
            Self::Delete(key) => ("DEL", vec![name(*key)]),
            Self::Rename(key, new) => ("RENAME", vec![name(*key), name(*new)]),
            Self::Move(key, database) => ("MOVE", vec![name(*key), number(*database as u64)]),
            Self::Select(database) => ("SELECT", vec![number(*database as u64)]),
            Self::SwapDatabases => ("SWAPDB", vec![number(0), number(1)]),
            Self::Flush => ("FLUSHDB", vec![b"ASYNC".into()]),
        };
        array([command.into()].iter().chain(&arguments).map(|word| bulk(Some(word))).collect())
    }
}

fn bulk(bytes: Option<&Bytes>) -> Bytes {
    bytes.map_or(b"$-1\r\n".into(), |bytes| {
        [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
    })
}

fn array(items: Vec<Bytes>) -> Bytes {
    [format!("*{}\r\n", items.len()).into_bytes(), items.concat()].concat()
}

fn integer(number: usize) -> Bytes {
    format!(":{number}\r\n").into_bytes()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    String(Bytes),
    List(Vec<Bytes>),
}

/// Each key's value and expiry.
pub type Database = BTreeMap<Key, (Value, Option<u64>)>;

#[derive(Clone, Default)]
pub struct Reference(pub [Database; DATABASES]);

impl Reference {
    pub fn expire(&mut self, now_ms: u64) {
        for database in &mut self.0 {
            database.retain(|_, (_, deadline)| deadline.is_none_or(|deadline| deadline >= now_ms));
        }
    }

    pub fn run(&mut self, command: Command, selected: &mut usize, now_ms: u64) -> Bytes {
        self.expire(now_ms);
        let keys = &mut self.0[*selected];
        match command {
            Command::Set(key, value) => drop(keys.insert(key, (Value::String(value), None))),
            Command::Get(key) => return string(keys, key).unwrap_or(WRONG_TYPE.into()),
            Command::GetSeveral(several) => {
                return array(
                    several.iter().map(|&key| string(keys, key).unwrap_or(bulk(None))).collect(),
                );
            }
            Command::Append(key, more) => {
                let (Value::String(string), _) =
                    keys.entry(key).or_insert((Value::String(Vec::new()), None))
                else {
                    return WRONG_TYPE.into();
                };
                string.extend(more);
                return integer(string.len());
            }
            Command::Push(key, element) => {
                let (Value::List(list), _) =
                    keys.entry(key).or_insert((Value::List(Vec::new()), None))
                else {
                    return WRONG_TYPE.into();
                };
                list.push(element);
                return integer(list.len());
            }
            Command::Pop(key) => return pop(keys, key),
            Command::Expire(key, millis) => {
                return integer(
                    keys.get_mut(&key).map(|entry| entry.1 = Some(now_ms + millis)).iter().count(),
                );
            }
            Command::Delete(key) => return integer(keys.remove(&key).iter().count()),
            Command::Rename(key, new) => match keys.remove(&key) {
                Some(entry) => drop(keys.insert(new, entry)),
                None => return b"-ERR no such key\r\n".into(),
            },
            Command::Move(key, to) => return self.move_key(key, *selected, to),
            Command::Select(database) => *selected = database,
            Command::SwapDatabases => self.0.swap(0, 1),
            Command::Flush => keys.clear(),
        }
        b"+OK\r\n".into()
    }

    fn move_key(&mut self, key: Key, from: usize, to: usize) -> Bytes {
        if from == to {
            return b"-ERR source and destination objects are the same\r\n".into();
        }
        let moved = if self.0[to].contains_key(&key) { None } else { self.0[from].remove(&key) };
        integer(moved.map(|entry| self.0[to].insert(key, entry)).iter().count())
    }
}

/// `None` for a list.
fn string(keys: &Database, key: Key) -> Option<Bytes> {
    match keys.get(&key) {
        Some((Value::String(string), _)) => Some(bulk(Some(string))),
        Some((Value::List(_), _)) => None,
        None => Some(bulk(None)),
    }
}

fn pop(keys: &mut Database, key: Key) -> Bytes {
    match keys.get_mut(&key) {
        Some((Value::List(list), _)) => {
            let first = list.remove(0);
            if list.is_empty() {
                keys.remove(&key);
            }
            bulk(Some(&first))
        }
        Some((Value::String(_), _)) => WRONG_TYPE.into(),
        None => bulk(None),
    }
}
