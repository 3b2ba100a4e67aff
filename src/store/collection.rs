//! Lets a handler ask for a value by its type.

use std::sync::Arc;

use crate::values::{
    Hash, Kind, List, LongString, Parts, Ranked, Set, SortedSet, Stream, Text, Value,
};

pub trait Collection: Ranked + Sized + 'static {
    const KIND: Kind;

    fn of(value: &Value) -> Option<&Self>;
    fn of_mut(value: &mut Value) -> Option<&mut Self>;
    fn into_value(self) -> Value;
}

macro_rules! collections {
    ($($name:ident: $kind:ident),+) => {$(
        impl Collection for $name {
            const KIND: Kind = Kind::$kind;

            #[inline]
            fn of(value: &Value) -> Option<&Self> {
                if let Value::$name(it) = value { Some(it) } else { None }
            }

            #[inline]
            fn of_mut(value: &mut Value) -> Option<&mut Self> {
                if let Value::$name(it) = value { Some(it) } else { None }
            }

            fn into_value(self) -> Value {
                Value::$name(self.into())
            }
        }
    )+};
}

collections!(LongString: String, List: List, Hash: Hash, Set: Set, SortedSet: SortedSet, Stream: Stream);

/// A value to read, and the way to its parts.
pub struct View<'a, T> {
    pub value: &'a T,
    pub parts: Parts<'a>,
    /// For a value in parts. A clone of this stays as the value is now, whatever becomes of its key.
    pub frozen: Option<&'a Arc<Value>>,
}

impl<'a, T: Collection> View<'a, T> {
    /// `None` if the value is of another type.
    #[inline]
    pub fn of(frozen: &'a Arc<Value>, parts: Parts<'a>) -> Option<Self> {
        Some(Self { value: T::of(frozen)?, parts, frozen: Some(frozen) })
    }
}

/// Less than this of a string is quicker to copy into a reply than to lend to it.
pub const LEAST_LENT_BYTES: usize = 8 << 10;

/// A [`View`] of a string in either form. One that is whole is frozen if it is long enough to lend.
pub struct TextView<'a> {
    pub text: Text<'a>,
    pub parts: Parts<'a>,
    pub frozen: Option<&'a Arc<Value>>,
}

impl<'a> TextView<'a> {
    #[inline]
    pub fn of(frozen: &'a Arc<Value>, parts: Parts<'a>) -> Option<Self> {
        Some(Self { text: Text::of(frozen)?, parts, frozen: Some(frozen) })
    }
}
