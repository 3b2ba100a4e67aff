//! A client that reads and writes keys of its own, and knows every reply beforehand.
//!
//! Each key stays near the size that it began with, so that anything that grows is a leak.

use fastrand::Rng;

use crate::exchange::{Bytes, Exchange, InFlight, converse, count, status};
use crate::models::{Model, TYPES};
use crate::support::Client;

const KEYS_PER_PIPELINE: usize = 12;

/// How many elements a key has, and their length.
#[derive(Clone, Copy)]
struct Shape(usize, usize);

impl Shape {
    /// Most values are packed. Some are past the limits on that, and a few are big.
    fn of_key(number: usize) -> Self {
        match number % 200 {
            0 => Self(100, 1500),
            1..4 => Self(600, 30),
            4..100 => Self(12, 400),
            _ => Self(8, 24),
        }
    }
}

struct Key {
    name: String,
    shape: Shape,
    empty: fn() -> Box<dyn Model>,
    model: Box<dyn Model>,
}

impl Key {
    /// Half of each element compresses.
    fn add(&mut self, elements: usize, random: &mut Rng) -> Vec<Exchange> {
        let Shape(_, length) = self.shape;
        let element = |_| {
            let mut element: Bytes = vec![b'.'; length];
            random.fill(&mut element[..length / 2]);
            element
        };
        let elements = (0..elements).map(element).collect();
        self.model.add(&self.name, elements, random)
    }

    fn create(&mut self, random: &mut Rng) -> Vec<Exchange> {
        self.model = (self.empty)();
        self.add(self.shape.0, random)
    }

    fn change(&mut self, random: &mut Rng) -> Vec<Exchange> {
        if self.model.len() < self.shape.0 {
            self.add(1, random)
        } else {
            vec![self.model.edit(&self.name, random)]
        }
    }

    fn read(&self) -> Exchange {
        self.model.read(&self.name)
    }

    fn use_somehow(&mut self, random: &mut Rng) -> Vec<Exchange> {
        let name = self.name.clone();
        let one = |line: String| Exchange::new(&line, count(1));
        let ok = |line: String| Exchange::new(&line, status("OK"));
        match random.u8(..20) {
            0 => {
                let delete = one(format!("{} {name}", random.choice(["DEL", "UNLINK"]).unwrap()));
                [delete].into_iter().chain(self.create(random)).collect()
            }
            1 => vec![one(format!("COPY {name} {name}~")), ok(format!("RENAME {name}~ {name}"))],
            2 => vec![
                one(format!("MOVE {name} 1")),
                ok("SELECT 1".into()),
                self.read(),
                one(format!("MOVE {name} 0")),
                ok("SELECT 0".into()),
            ],
            3 => Exchange::transaction(self.change(random)),
            4 => self.change(random).into_iter().map(|it| it.scripted(&name)).collect(),
            5..12 => self.change(random),
            _ => vec![self.read()],
        }
    }
}

pub struct Writer {
    pub client: Client,
    keys: Vec<Key>,
    random: Rng,
}

impl Writer {
    pub fn new(client: Client, prefix: &str, bytes: usize, random: Rng) -> Self {
        let (mut keys, mut total) = (Vec::new(), 0);
        while total < bytes {
            let (shape, empty) = (Shape::of_key(keys.len()), TYPES[keys.len() % TYPES.len()]);
            total += shape.0 * shape.1;
            keys.push(Key {
                name: format!("{prefix}:{}", keys.len()),
                shape,
                empty,
                model: empty(),
            });
        }
        Self { client, keys, random }
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// The server must not have the keys yet.
    pub fn populate(&mut self) {
        let commands = self.keys.iter_mut().flat_map(|key| key.create(&mut self.random));
        converse(&mut self.client, commands);
    }

    /// Half of the requests go to a tenth of the keys, so that some values stay in RAM.
    pub fn send_some(&mut self) -> InFlight {
        let commands = (0..KEYS_PER_PIPELINE).flat_map(|_| {
            let among = self.keys.len() / if self.random.bool() { 10 } else { 1 };
            self.keys[self.random.usize(..among)].use_somehow(&mut self.random)
        });
        InFlight::send(&mut self.client, commands)
    }

    pub fn check(&mut self, sent: InFlight) {
        sent.check(&mut self.client);
    }

    /// Reads all its keys from any server that should have them.
    pub fn check_all(&self, client: &mut Client) {
        converse(client, self.keys.iter().map(Key::read));
    }

    /// A key's name, and a request that reads it.
    pub fn any_key(&self, random: &mut Rng) -> (&str, Bytes) {
        let key = random.choice(&self.keys).unwrap();
        (&key.name, key.read().request())
    }
}
