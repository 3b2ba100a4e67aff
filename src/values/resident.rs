//! A borrowed value. A short string lives inside its key's entry, and so is not a [`Value`].

use super::Value;
use crate::number::parse_integer;

/// The longest string that Redis reports as `embstr`.
const LONGEST_EMBSTR: usize = 44;

#[derive(Clone, Copy, Debug)]
pub enum Resident<'a> {
    String(&'a [u8]),
    /// Never a `Value::String`.
    Collection(&'a Value),
}

impl<'a> From<&'a Value> for Resident<'a> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        match value {
            Value::String(text) => Self::String(text),
            collection => Self::Collection(collection),
        }
    }
}

impl<'a> Resident<'a> {
    #[inline]
    pub fn as_string(self) -> Option<&'a [u8]> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    #[inline]
    pub fn as_collection(self) -> Option<&'a Value> {
        if let Self::Collection(value) = self { Some(value) } else { None }
    }

    /// OBJECT ENCODING's answer.
    pub fn encoding_name(self) -> &'static str {
        match self {
            Self::String(text) if parse_integer(text).is_some() => "int",
            Self::String(text) if text.len() <= LONGEST_EMBSTR => "embstr",
            Self::String(_) => "raw",
            Self::Collection(value) => value.encoding_name(),
        }
    }

    pub fn to_value(self) -> Value {
        match self {
            Self::String(text) => Value::String(text.to_vec()),
            Self::Collection(value) => value.clone(),
        }
    }
}
