//! One row of the table of directives, and the three things a row can do with its arguments:
//! set a field, merely remember them, or refuse them.

use super::error::ValueError;
use super::syntax::{Shape, Syntax};
use super::{Config, Word};

pub struct Directive {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub access: Access,
    pub slot: &'static dyn Slot,
}

/// Whether CONFIG SET may change a directive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    StartUp,
    Mutable,
    /// Mutable only as `enable-protected-configs` allows.
    Protected,
}

impl Directive {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    pub fn is_named(&self, name: &[u8]) -> bool {
        self.names().any(|own| name.eq_ignore_ascii_case(own.as_bytes()))
    }

    /// Applies one line. The first line of a growing list replaces what was there.
    pub fn apply(
        &self,
        config: &mut Config,
        words: &[Word],
        is_first: bool,
    ) -> Result<(), ValueError> {
        if words.is_empty() {
            return Err(ValueError::ArgumentCount);
        }
        if is_first && self.slot.shape() == Shape::Growing {
            self.slot.write(config, &[Word::new()])?;
        }
        self.slot.write(config, words)
    }
}

/// Where a directive's value is kept. The methods are those of [`Syntax`], with the type erased.
pub trait Slot: Sync {
    fn shape(&self) -> Shape;
    fn write(&self, config: &mut Config, words: &[Word]) -> Result<(), ValueError>;
    fn lines(&self, config: &Config) -> Vec<Vec<Word>>;
    fn reply(&self, config: &Config) -> Vec<u8>;
    /// What may be written and what it means, for the manual.
    fn manual(&self) -> (String, &'static str);
}

/// A field of [`Config`].
pub struct Field<S: Syntax> {
    pub syntax: S,
    pub doc: &'static str,
    pub get: fn(&Config) -> &S::Value,
    pub get_mut: fn(&mut Config) -> &mut S::Value,
}

impl<S: Syntax> Slot for Field<S> {
    fn shape(&self) -> Shape {
        S::SHAPE
    }

    fn write(&self, config: &mut Config, words: &[Word]) -> Result<(), ValueError> {
        self.syntax.read(words, (self.get_mut)(config))
    }

    fn lines(&self, config: &Config) -> Vec<Vec<Word>> {
        self.syntax.lines((self.get)(config))
    }

    fn reply(&self, config: &Config) -> Vec<u8> {
        self.syntax.reply((self.get)(config))
    }

    fn manual(&self) -> (String, &'static str) {
        (self.syntax.describe(), self.doc.trim())
    }
}

/// A value that is checked and remembered, and steers nothing.
pub struct Inert<S> {
    pub syntax: S,
    pub name: &'static str,
    pub default: &'static str,
    pub reason: &'static str,
}

impl<S: Syntax<Value: Default>> Slot for Inert<S> {
    fn shape(&self) -> Shape {
        S::SHAPE
    }

    fn write(&self, config: &mut Config, words: &[Word]) -> Result<(), ValueError> {
        let mut value = S::Value::default();
        self.syntax.read(words, &mut value)?;
        config.inert.insert(self.name, self.syntax.reply(&value));
        Ok(())
    }

    fn lines(&self, config: &Config) -> Vec<Vec<Word>> {
        vec![S::SHAPE.words_of(&self.reply(config))]
    }

    fn reply(&self, config: &Config) -> Vec<u8> {
        config.inert.get(self.name).map_or_else(|| self.default.into(), Vec::clone)
    }

    fn manual(&self) -> (String, &'static str) {
        (self.syntax.describe(), self.reason)
    }
}

/// A switch for something pagedis lacks. Ignoring it would mislead, so it can only be off.
pub struct OnlyOff {
    /// Every way to say "off". CONFIG GET shows the first.
    pub off: &'static [&'static str],
    pub feature: &'static str,
}

impl Slot for OnlyOff {
    fn shape(&self) -> Shape {
        Shape::List
    }

    fn write(&self, _: &mut Config, words: &[Word]) -> Result<(), ValueError> {
        let value = words.join(&b' ');
        let is_off = self.off.iter().any(|off| value.eq_ignore_ascii_case(off.as_bytes()));
        is_off.then_some(()).ok_or(ValueError::Unsupported(self.feature))
    }

    fn lines(&self, _: &Config) -> Vec<Vec<Word>> {
        self.off.iter().take(1).map(|off| Shape::List.words_of(off.as_bytes())).collect()
    }

    fn reply(&self, _: &Config) -> Vec<u8> {
        self.off.first().copied().unwrap_or_default().into()
    }

    fn manual(&self) -> (String, &'static str) {
        let spellings: Vec<_> = self.off.iter().map(|off| format!("`{off:?}`")).collect();
        (spellings.join(", "), self.feature)
    }
}
