//! Lets a handler ask for a value by its type.

use crate::values::{Hash, Kind, List, Resident, Set, SortedSet, Stream, Value};

pub trait Collection: Default + 'static {
    const KIND: Kind;

    fn of(value: Resident<'_>) -> Option<&Self>;
    fn of_mut(value: &mut Value) -> Option<&mut Self>;
    fn into_value(self) -> Value;
    /// Its number of elements.
    fn size(&self) -> usize;
}

macro_rules! collections {
    ($($name:ident),+) => {$(
        impl Collection for $name {
            const KIND: Kind = Kind::$name;

            #[inline]
            fn of(value: Resident<'_>) -> Option<&Self> {
                if let Resident::Collection(Value::$name(it)) = value { Some(it) } else { None }
            }

            #[inline]
            fn of_mut(value: &mut Value) -> Option<&mut Self> {
                if let Value::$name(it) = value { Some(it) } else { None }
            }

            fn into_value(self) -> Value {
                Value::$name(self.into())
            }

            #[inline]
            fn size(&self) -> usize {
                self.len()
            }
        }
    )+};
}

collections!(List, Hash, Set, SortedSet, Stream);
