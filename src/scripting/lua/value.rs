//! Lua's values as Rust sees them.

use std::ffi::c_int;
use std::marker::PhantomData;

/// A place on Lua's stack, which holds its object for the lifetime `'a` of a frame.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub(super) index: c_int,
    frame: PhantomData<&'a super::Frame>,
}

impl Slot<'_> {
    pub(super) fn at(index: c_int) -> Self {
        Self { index, frame: PhantomData }
    }
}

#[derive(Clone, Copy)]
pub struct Table<'a>(pub(super) Slot<'a>);

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table(Table<'a>),
    Function(Slot<'a>),
    Coroutine(Slot<'a>),
    /// `cjson.null`, which is the only userdata that scripts can get.
    Null,
}

impl Value<'_> {
    /// As Lua's `type` gives it.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Table(_) => "table",
            Self::Function(_) => "function",
            Self::Coroutine(_) => "thread",
            Self::Null => "userdata",
        }
    }
}

impl From<bool> for Value<'_> {
    fn from(yes: bool) -> Self {
        Self::Boolean(yes)
    }
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<i32> for Value<'_> {
    fn from(number: i32) -> Self {
        Self::Number(number.into())
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::String(bytes)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.as_bytes())
    }
}

impl<'a> From<Table<'a>> for Value<'a> {
    fn from(table: Table<'a>) -> Self {
        Self::Table(table)
    }
}
