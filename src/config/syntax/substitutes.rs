//! Values that Redis takes and pagedis cannot honour, for which it has something close.

use super::keywords::Choice;
use super::{EventLetters, FilePath, Number, Shape, Syntax, choice, parse_text, to_word};
use crate::config::Word;
use crate::config::error::ValueError;
use crate::config::types::{EvictionPolicy, Supervisor};

/// Reads what `substitute` gives in place of such a word, and reports that it did.
pub struct OrNearest<S> {
    syntax: S,
    /// `None` for a word that needs no substitute.
    substitute: fn(&[u8]) -> Option<Word>,
    feature: &'static str,
    instead: &'static str,
}

impl<S: Syntax> Syntax for OrNearest<S> {
    type Value = S::Value;
    const SHAPE: Shape = S::SHAPE;

    fn read(&self, words: &[Word], value: &mut S::Value) -> Result<(), ValueError> {
        if let [word] = words
            && let Some(nearest) = (self.substitute)(word)
        {
            self.syntax.read(&[nearest], value)?;
            return Err(ValueError::NotHonoured { feature: self.feature, instead: self.instead });
        }
        self.syntax.read(words, value)
    }

    fn lines(&self, value: &S::Value) -> Vec<Vec<Word>> {
        self.syntax.lines(value)
    }

    fn reply(&self, value: &S::Value) -> Vec<u8> {
        self.syntax.reply(value)
    }

    fn describe(&self) -> String {
        self.syntax.describe()
    }
}

pub const POLICY: OrNearest<Choice<EvictionPolicy>> = OrNearest {
    syntax: choice(),
    substitute: |word| Some([word.to_ascii_lowercase().strip_suffix(b"-lrm")?, b"-lru"].concat()),
    feature: "evicting the least recently modified keys",
    instead: "it evicts the least recently used ones",
};

pub const SAMPLES: OrNearest<Number<usize>> = OrNearest {
    syntax: Number(1, 64),
    substitute: |word| parse_text::<i32>(word).filter(|&count| count > 64).map(|_| to_word(64)),
    feature: "more than 64 samples",
    instead: "it takes 64",
};

pub const EVENTS: OrNearest<EventLetters> = OrNearest {
    syntax: EventLetters,
    substitute: |word| {
        let known: Word = word.iter().copied().filter(|it| !b"ocaSTIV".contains(it)).collect();
        (known != word).then_some(known)
    },
    feature: "the events o, c, a, S, T, I and V",
    instead: "it publishes the others",
};

pub const SUPERVISOR: OrNearest<Choice<Supervisor>> = OrNearest {
    syntax: choice(),
    substitute: |word| word.eq_ignore_ascii_case(b"upstart").then(|| to_word("no")),
    feature: "Upstart",
    instead: "it runs unsupervised",
};

pub const DUMP_NAME: OrNearest<FilePath> = OrNearest {
    syntax: FilePath::Bare("dbfilename", "filename"),
    substitute: |word| word.is_empty().then(|| to_word("dump.rdb")),
    feature: "an empty name",
    instead: "it uses dump.rdb; save \"\" turns snapshots off",
};
