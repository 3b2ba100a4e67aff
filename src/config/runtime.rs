//! CONFIG GET and CONFIG SET.

use super::Directive;
use super::directive::Access;
use super::error::{Refusal, SetError};
use super::syntax::Shape;
use super::{Config, directives, find_directive};
use crate::glob;
use crate::words::LONGEST_EXCERPT;

/// A value may be split into words, which take many times its size.
const LONGEST_VALUE: usize = 256 << 10;

fn is_visible(directive: &&Directive) -> bool {
    !matches!(directive.slot.shape(), Shape::Pairs | Shape::Rules)
}

impl Config {
    /// Each name or alias that matches any of the glob `patterns`, once, with its value.
    pub fn get(&self, patterns: &[&[u8]]) -> Vec<(&'static str, Vec<u8>)> {
        let is_wanted = |name: &&str| {
            patterns.iter().any(|pattern| glob::matches_ignoring_case(pattern, name.as_bytes()))
        };
        let entries = |directive: &'static Directive| {
            directive.names().filter(is_wanted).map(|name| (name, directive.slot.reply(self)))
        };
        directives().filter(is_visible).flat_map(entries).collect()
    }

    /// A copy with every `(name, value)` pair applied, or the reason why one of them cannot be.
    pub fn with_changes(
        &self,
        pairs: &[(&[u8], &[u8])],
        may_set_protected: bool,
    ) -> Result<Self, SetError> {
        // Redis reports a bad name before any bad value.
        let mut targets: Vec<&Directive> = Vec::new();
        for &(name, value) in pairs {
            let directive = find_directive(name).filter(is_visible).ok_or_else(|| {
                SetError::Unknown(name[..name.len().min(LONGEST_EXCERPT)].to_vec())
            })?;
            let refusal = match directive.access {
                Access::StartUp => Refusal::Immutable,
                Access::Protected if !may_set_protected => Refusal::Protected,
                _ if value.len() > LONGEST_VALUE => Refusal::TooLong,
                _ if targets.iter().any(|target| target.name == directive.name) => {
                    Refusal::Duplicate
                }
                _ => {
                    targets.push(directive);
                    continue;
                }
            };
            return Err(SetError::Refused(name.to_vec(), refusal));
        }

        let mut changed = self.clone();
        for (directive, &(name, value)) in targets.into_iter().zip(pairs) {
            directive
                .apply(&mut changed, &directive.slot.shape().words_of(value), true)
                .map_err(|error| SetError::Refused(name.to_vec(), Refusal::Value(error)))?;
        }
        Ok(changed)
    }
}
