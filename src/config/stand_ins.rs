//! Slots for the directives that steer nothing: they remember their arguments, or refuse them.

use super::directive::Slot;
use super::error::ValueError;
use super::syntax::{Shape, Syntax};
use super::{Config, Word};

/// A value that is checked and remembered, and steers nothing.
pub struct Inert<S> {
    pub syntax: S,
    pub name: &'static str,
    pub default: &'static str,
    pub reason: &'static str,
}

impl<S: Syntax<Value: Default>> Slot<Config> for Inert<S> {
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

/// A switch for something pagedis lacks. It always reads as off.
pub struct OnlyOff {
    /// Every way to say "off". CONFIG GET shows the first.
    pub off: &'static [&'static str],
    pub feature: &'static str,
    /// What happens if a file turns it on. With `None`, the server does not start.
    pub instead: Option<&'static str>,
}

impl Slot<Config> for OnlyOff {
    fn shape(&self) -> Shape {
        Shape::List
    }

    fn write(&self, _: &mut Config, words: &[Word]) -> Result<(), ValueError> {
        let value = words.join(&b' ');
        let is_off = self.off.iter().any(|off| value.eq_ignore_ascii_case(off.as_bytes()));
        match self.instead {
            _ if is_off => Ok(()),
            Some(instead) => Err(ValueError::NotHonoured { feature: self.feature, instead }),
            None => Err(ValueError::Unsupported(self.feature)),
        }
    }

    fn lines(&self, _: &Config) -> Vec<Vec<Word>> {
        self.off.iter().take(1).map(|off| Shape::List.words_of(off.as_bytes())).collect()
    }

    fn reply(&self, _: &Config) -> Vec<u8> {
        self.off.first().copied().unwrap_or_default().into()
    }

    fn manual(&self) -> (String, &'static str) {
        let spellings: Vec<_> = self.off.iter().map(|off| format!("`{off:?}`")).collect();
        (spellings.join(", "), self.instead.unwrap_or(self.feature))
    }
}
