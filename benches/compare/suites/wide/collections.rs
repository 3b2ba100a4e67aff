//! Collections that swap whole: the commands for each type, and the replies that they must get.
//!
//! An element is a function of its key and its index. Reads expect what was first stored, so they
//! come before the writes or, in a mix, keep to other elements.

use anyhow::{Result, ensure};
use fastrand::Rng;

use self::Word::{Count, Element, Id, Index, NewElement, NewNumber, Text};
use super::cases::Action;
use crate::load::{Load, Workload};
use crate::server::Server;
use crate::values::{Values, key_name};
use crate::wire::{self, Reply};

#[derive(Clone, Copy)]
pub struct Shape {
    elements: u16,
    pub element_size: u32,
    /// Without `each`, it is sent once for every element.
    fill: Operation,
    read_all: Operation,
    read_one: Operation,
    write_one: Operation,
}

/// The command is the verb, the key, `words`, and then `each` for every element.
#[derive(Clone, Copy)]
pub struct Operation {
    pub verb: &'static str,
    words: &'static [Word],
    each: &'static [Word],
    answer: Answer,
}

#[derive(Clone, Copy)]
enum Word {
    Text(&'static str),
    /// The number of elements.
    Count,
    Index,
    /// The index as a stream's ID.
    Id,
    Element,
    /// A number that the key has not seen yet, and the element that it stands for.
    NewNumber,
    NewElement,
}

#[derive(Clone, Copy)]
enum Answer {
    Exactly(&'static [Word]),
    /// These words for every element.
    InOrder(&'static [Word]),
    /// These words and then the element, for every element.
    InAnyOrder(&'static [Word]),
    AnyId,
}

const fn ask(verb: &'static str, words: &'static [Word], answer: Answer) -> Operation {
    Operation { verb, words, each: &[], answer }
}

const fn add_all(verb: &'static str, each: &'static [Word]) -> Operation {
    Operation { verb, words: &[], each, answer: Answer::Exactly(&[Count]) }
}

const ZERO: Answer = Answer::Exactly(&[Text("0")]);
const ONE: Answer = Answer::Exactly(&[Text("1")]);
const WHOLE_RANGE: &[Word] = &[Text("0"), Text("-1")];
const ENTRY: &[Word] = &[Id, Text("event"), Element];

pub const HASH: Shape = Shape {
    elements: 16,
    element_size: 62,
    fill: add_all("HSET", &[Index, Element]),
    read_all: ask("HGETALL", &[], Answer::InAnyOrder(&[Index])),
    read_one: ask("HGET", &[Index], Answer::Exactly(&[Element])),
    write_one: ask("HSET", &[Index, NewElement], ZERO),
};

pub const LIST: Shape = Shape {
    elements: 16,
    element_size: 62,
    fill: add_all("RPUSH", &[Element]),
    read_all: ask("LRANGE", WHOLE_RANGE, Answer::InOrder(&[Element])),
    read_one: ask("LINDEX", &[Index], Answer::Exactly(&[Element])),
    write_one: ask("LSET", &[Index, NewElement], Answer::Exactly(&[Text("OK")])),
};

pub const SET: Shape = Shape {
    elements: 16,
    element_size: 62,
    fill: add_all("SADD", &[Element]),
    read_all: ask("SMEMBERS", &[], Answer::InAnyOrder(&[])),
    read_one: ask("SISMEMBER", &[Element], ONE),
    write_one: ask("SADD", &[NewElement], ONE),
};

pub const SORTED_SET: Shape = Shape {
    elements: 16,
    element_size: 62,
    fill: add_all("ZADD", &[Index, Element]),
    read_all: ask("ZRANGE", WHOLE_RANGE, Answer::InOrder(&[Element])),
    read_one: ask("ZSCORE", &[Element], Answer::Exactly(&[Index])),
    write_one: ask("ZADD", &[NewNumber, Element], ZERO),
};

pub const STREAM: Shape = Shape {
    elements: 4,
    element_size: 250,
    fill: ask("XADD", ENTRY, Answer::Exactly(&[Id])),
    read_all: ask("XRANGE", &[Text("-"), Text("+")], Answer::InOrder(ENTRY)),
    read_one: ask("XRANGE", &[Id, Id], Answer::Exactly(ENTRY)),
    write_one: ask("XADD", &[Text("*"), Text("event"), NewElement], Answer::AnyId),
};

impl Shape {
    /// The same with more elements.
    pub const fn times(self, factor: u16) -> Self {
        Self { elements: self.elements * factor, ..self }
    }

    pub fn bytes(&self) -> u32 {
        u32::from(self.elements) * self.element_size
    }

    pub fn operation(&self, action: Action) -> &Operation {
        match action {
            Action::ReadOne => &self.read_one,
            Action::ReadMany => &self.read_all,
            Action::Write | Action::Mix => &self.write_one,
        }
    }
}

pub struct Collections<'a> {
    shape: &'a Shape,
    elements: &'a Values,
    /// For each key, the last number that a request could have used.
    numbers: Vec<u16>,
    rng: Rng,
}

#[derive(Clone, Copy)]
struct Place {
    key: u32,
    index: u16,
}

struct Traffic<'c, 'a, I> {
    collections: &'c mut Collections<'a>,
    requests: I,
}

impl<'a> Collections<'a> {
    pub fn fill(
        server: &Server,
        shape: &'a Shape,
        keys: u32,
        elements: &'a Values,
    ) -> Result<Self> {
        let numbers = vec![shape.elements; keys as usize];
        let mut collections = Self { shape, elements, numbers, rng: Rng::with_seed(5) };
        let commands = if shape.fill.each.is_empty() { shape.elements } else { 1 };
        let places = (0..keys).flat_map(|key| (0..commands).map(move |index| Place { key, index }));
        let requests = places.map(|place| (&shape.fill, place));
        let mut traffic = Traffic { collections: &mut collections, requests };
        // A batch holds all the commands for a key, so they arrive in order.
        Load::pipelined(4 * usize::from(commands)).run(server, &mut traffic)?;
        Ok(collections)
    }

    /// Endless requests for random keys and elements.
    pub fn mix(&mut self, action: Action) -> impl Workload {
        let (shape, keys, mut rng) = (self.shape, self.numbers.len() as u32, self.rng.fork());
        let pick = move || {
            let place = Place { key: rng.u32(..keys), index: rng.u16(..shape.elements) };
            let is_read = action == Action::Mix && place.index.is_multiple_of(2);
            (shape.operation(if is_read { Action::ReadOne } else { action }), place)
        };
        Traffic { collections: self, requests: std::iter::repeat_with(pick) }
    }

    /// Hands the word's two parts to `take`.
    fn spell<T>(&self, word: Word, place: Place, take: impl FnOnce(&[u8], &[u8]) -> T) -> T {
        let number = match word {
            NewNumber | NewElement => self.numbers[place.key as usize],
            _ => place.index,
        };
        let mut digits = itoa::Buffer::new();
        match word {
            Text(text) => take(text.as_bytes(), b""),
            Count => take(digits.format(self.shape.elements).as_bytes(), b""),
            Index | NewNumber => take(digits.format(number).as_bytes(), b""),
            Id => take(digits.format(number).as_bytes(), b"-1"),
            Element | NewElement => {
                let (stamp, body) = self.elements.get(place.key, number);
                take(&stamp, body)
            }
        }
    }

    /// Takes a leaf for each word, and tells whether they all match.
    fn follow<'r>(
        &self,
        leaves: &mut impl Iterator<Item = Reply<'r>>,
        words: &[Word],
        place: Place,
    ) -> bool {
        words.iter().all(|&word| {
            leaves.next().and_then(Reply::text).is_some_and(|bytes| {
                self.spell(word, place, |head, body| bytes.strip_prefix(head) == Some(body))
            })
        })
    }

    fn is_right(&self, answer: Answer, place: Place, reply: Reply<'_>) -> bool {
        let (mut leaves, mut indexes) = (reply.leaves(), 0..self.shape.elements);
        let begins_right = match answer {
            Answer::Exactly(words) => self.follow(&mut leaves, words, place),
            Answer::InOrder(words) => {
                indexes.all(|index| self.follow(&mut leaves, words, Place { index, ..place }))
            }
            Answer::InAnyOrder(labels) => {
                let next_index = |_| {
                    let mut ahead = leaves.clone();
                    let Reply::Bulk(element) = leaves.nth(labels.len())? else { return None };
                    let index = self.elements.version_of(place.key, element)?;
                    self.follow(&mut ahead, labels, Place { index, ..place }).then_some(index)
                };
                let bits = indexes
                    .filter_map(next_index)
                    .filter_map(|index| 1u32.checked_shl(index.into()));
                bits.fold(0, |seen, bit| seen | bit) == (1 << self.shape.elements) - 1
            }
            Answer::AnyId => matches!(leaves.next(), Some(Reply::Bulk(id)) if id.contains(&b'-')),
        };
        begins_right && leaves.next().is_none()
    }
}

impl<'a, I: Iterator<Item = (&'a Operation, Place)>> Workload for Traffic<'_, 'a, I> {
    type Ticket = I::Item;

    fn request(&mut self, out: &mut Vec<u8>) -> Option<I::Item> {
        let ticket @ (Operation { verb, words, each, .. }, place) = self.requests.next()?;
        let number = &mut self.collections.numbers[place.key as usize];
        *number = number.wrapping_add(1);
        let elements = self.collections.shape.elements;
        wire::put_word_count(out, 2 + words.len() + each.len() * usize::from(elements));
        wire::put_word(out, verb.as_bytes(), b"");
        wire::put_word(out, &key_name(place.key), b"");
        let mut put = |words: &[Word], place| {
            for &word in words {
                self.collections.spell(word, place, |head, body| wire::put_word(out, head, body));
            }
        };
        put(words, place);
        (0..elements).for_each(|index| put(each, Place { index, ..place }));
        Some(ticket)
    }

    fn check(&mut self, (operation, place): I::Item, reply: Reply<'_>) -> Result<bool> {
        let Operation { verb, answer, .. } = *operation;
        let is_right = self.collections.is_right(answer, place, reply);
        ensure!(is_right, "wrong reply to {verb} for key {:#x}", place.key);
        Ok(true)
    }
}
