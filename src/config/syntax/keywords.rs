//! Values picked from a fixed set of words or letters.

use std::marker::PhantomData;

use super::{Scalar, to_word};
use crate::config::Word;
use crate::config::error::ValueError;
use crate::config::types::{KeyspaceEvents, Keyword};

pub struct YesNo;

impl Scalar for YesNo {
    type Value = bool;

    fn parse(&self, word: &[u8]) -> Result<bool, ValueError> {
        match word.to_ascii_lowercase().as_slice() {
            b"yes" => Ok(true),
            b"no" => Ok(false),
            _ => Err(ValueError::Malformed("argument must be 'yes' or 'no'")),
        }
    }

    fn show(&self, value: &bool) -> Word {
        to_word(if *value { "yes" } else { "no" })
    }

    fn describe(&self) -> String {
        "yes, no".into()
    }
}

/// One of a fixed list of words, in any case.
pub struct OneOf(pub &'static [&'static str]);

fn choose<T: Copy>(
    word: &[u8],
    choices: &[T],
    name: impl Fn(T) -> &'static str,
) -> Result<T, ValueError> {
    let mut candidates = choices.iter().copied();
    candidates
        .find(|choice| word.eq_ignore_ascii_case(name(*choice).as_bytes()))
        .ok_or_else(|| ValueError::UnknownKeyword(list_names(choices, name)))
}

fn list_names<T: Copy>(choices: &[T], name: impl Fn(T) -> &'static str) -> String {
    choices.iter().copied().map(name).collect::<Vec<_>>().join(", ")
}

impl Scalar for OneOf {
    type Value = &'static str;

    fn parse(&self, word: &[u8]) -> Result<&'static str, ValueError> {
        choose(word, self.0, |name| name)
    }

    fn show(&self, value: &&'static str) -> Word {
        to_word(value)
    }

    fn describe(&self) -> String {
        self.0.join(", ")
    }
}

/// One of the variants of an enum.
pub struct Choice<T>(PhantomData<fn() -> T>);

pub const fn choice<T>() -> Choice<T> {
    Choice(PhantomData)
}

impl<T: Keyword> Scalar for Choice<T> {
    type Value = T;

    fn parse(&self, word: &[u8]) -> Result<T, ValueError> {
        choose(word, T::ALL, T::keyword)
    }

    fn show(&self, value: &T) -> Word {
        to_word(value.keyword())
    }

    fn describe(&self) -> String {
        list_names(T::ALL, T::keyword)
    }
}

/// The letters of `notify-keyspace-events`.
pub struct EventLetters;

/// In the order Redis prints them. `A` comes first, so that it stands in for the classes it covers.
const EVENT_LETTERS: [(u8, KeyspaceEvents); 15] = {
    use KeyspaceEvents as Events;
    let outside_a = Events::KEYSPACE.union(Events::KEYEVENT).union(Events::KEY_MISS);
    [
        (b'A', outside_a.union(Events::NEW).complement()),
        (b'g', Events::GENERIC),
        (b'$', Events::STRING),
        (b'l', Events::LIST),
        (b's', Events::SET),
        (b'h', Events::HASH),
        (b'z', Events::SORTED_SET),
        (b'x', Events::EXPIRED),
        (b'e', Events::EVICTED),
        (b't', Events::STREAM),
        (b'd', Events::MODULE),
        (b'n', Events::NEW),
        (b'K', Events::KEYSPACE),
        (b'E', Events::KEYEVENT),
        (b'm', Events::KEY_MISS),
    ]
};

impl Scalar for EventLetters {
    type Value = KeyspaceEvents;

    fn parse(&self, word: &[u8]) -> Result<KeyspaceEvents, ValueError> {
        word.iter()
            .map(|byte| EVENT_LETTERS.iter().find(|(letter, _)| letter == byte).map(|row| row.1))
            .collect::<Option<_>>()
            .ok_or(ValueError::Malformed("Invalid event class character. Use 'Ag$lshzxeKEtmdn'."))
    }

    fn show(&self, value: &KeyspaceEvents) -> Word {
        let (mut letters, mut unsaid) = (Word::new(), *value);
        for (letter, events) in EVENT_LETTERS {
            if unsaid.contains(events) {
                letters.push(letter);
                unsaid.remove(events);
            }
        }
        letters
    }

    fn describe(&self) -> String {
        format!("letters of `{}`", EVENT_LETTERS.map(|(letter, _)| letter).escape_ascii())
    }
}
