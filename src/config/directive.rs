//! One row of a table of directives, which reads and writes some part of a configuration `C`.

use super::Word;
use super::error::ValueError;
use super::syntax::{Shape, Syntax};

pub struct Directive<C: 'static> {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub access: Access,
    pub slot: &'static dyn Slot<C>,
}

/// Whether CONFIG SET may change a directive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    StartUp,
    Mutable,
    /// Mutable only as `enable-protected-configs` allows.
    Protected,
}

impl<C> Directive<C> {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<C> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    pub fn is_named(&self, name: &[u8]) -> bool {
        self.names().any(|own| name.eq_ignore_ascii_case(own.as_bytes()))
    }

    /// Applies one line. The first line of a growing list replaces what was there.
    pub fn apply(&self, config: &mut C, words: &[Word], is_first: bool) -> Result<(), ValueError> {
        // As in Redis, a bare `save` is a list with nothing in it.
        if words.is_empty() && !matches!(self.slot.shape(), Shape::Growing) {
            return Err(ValueError::ArgumentCount);
        }
        if is_first && self.slot.shape().grows() {
            self.slot.write(config, &[Word::new()])?;
        }
        self.slot.write(config, words)
    }
}

/// Where a directive's value is kept. The methods are those of [`Syntax`], with the type erased.
pub trait Slot<C>: Sync {
    fn shape(&self) -> Shape;
    fn write(&self, config: &mut C, words: &[Word]) -> Result<(), ValueError>;
    fn lines(&self, config: &C) -> Vec<Vec<Word>>;
    fn reply(&self, config: &C) -> Vec<u8>;
    /// What may be written and what it means, for the manual.
    fn manual(&self) -> (String, &'static str);
}

/// A field of the configuration.
pub struct Field<C, S: Syntax> {
    pub syntax: S,
    pub doc: &'static str,
    pub get: fn(&C) -> &S::Value,
    pub get_mut: fn(&mut C) -> &mut S::Value,
}

impl<C, S: Syntax> Slot<C> for Field<C, S> {
    fn shape(&self) -> Shape {
        S::SHAPE
    }

    fn write(&self, config: &mut C, words: &[Word]) -> Result<(), ValueError> {
        self.syntax.read(words, (self.get_mut)(config))
    }

    fn lines(&self, config: &C) -> Vec<Vec<Word>> {
        self.syntax.lines((self.get)(config))
    }

    fn reply(&self, config: &C) -> Vec<u8> {
        self.syntax.reply((self.get)(config))
    }

    fn manual(&self) -> (String, &'static str) {
        (self.syntax.describe(), self.doc.trim())
    }
}
