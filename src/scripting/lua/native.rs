//! Lua functions that are written in Rust: their arguments, results and errors.
//!
//! Arguments are numbered from 1. The checks are Lua's own, so they convert and complain as the
//! functions of a C module do. The reasons in `frame.rs` also hold for each unsafe call here.

use std::ffi::{CString, c_int};
use std::fmt::Display;

use super::ffi::{self, lua_State};
use super::heap::ALIGNMENT;
use super::{Frame, Value};

/// How many results a native function has left on top of the stack.
#[must_use]
pub struct Returned(c_int);

impl Returned {
    pub const NOTHING: Self = Self(0);
}

unsafe extern "C-unwind" fn enter<F: Fn(&Frame) -> Returned + Copy>(
    state: *mut lua_State,
) -> c_int {
    // SAFETY: `function_with` made this closure, with an `F` as its first upvalue. Lua calls it only
    // where errors are caught, with a part of the stack to itself.
    let (body, frame) = unsafe {
        (*ffi::lua_touserdata(state, ffi::lua_upvalueindex(1)).cast::<F>(), Frame::new(state))
    };
    let Returned(count) = body(&frame);
    assert!(count <= frame.top(), "a native function's results have left the stack");
    count
}

impl Frame {
    /// `Copy` rules out a destructor, which Lua would not run.
    pub fn function(&self, body: impl Fn(&Frame) -> Returned + Copy + 'static) -> Value<'_> {
        self.function_with(Value::Nil, body)
    }

    /// A function whose body can get `upvalue` from [`Frame::upvalue`].
    pub fn function_with<F>(&self, upvalue: Value<'_>, body: F) -> Value<'_>
    where
        F: Fn(&Frame) -> Returned + Copy + 'static,
    {
        const { assert!(align_of::<F>() <= ALIGNMENT) };
        self.reserve(2);
        // SAFETY: the userdata has the size and alignment of an `F`.
        unsafe {
            ffi::lua_newuserdata(self.state, size_of::<F>()).cast::<F>().write(body);
            self.push(upvalue);
            ffi::lua_pushcclosure(self.state, enter::<F>, 2);
        }
        self.take_top()
    }

    pub fn upvalue(&self) -> Value<'_> {
        // SAFETY: if any function is running, it is one of ours, whose upvalues never change.
        unsafe {
            let is_in_call = ffi::lua_getstack(self.state, 0, &mut std::mem::zeroed()) != 0;
            assert!(is_in_call, "only a native function has an upvalue");
            self.value_at(ffi::lua_upvalueindex(2))
        }
    }

    /// Call it before anything takes a slot.
    #[inline]
    pub fn argument_count(&self) -> i32 {
        self.top()
    }

    /// Nil if there are fewer arguments, as long as nothing has taken a slot.
    #[inline]
    pub fn argument(&self, number: i32) -> Value<'_> {
        // SAFETY: the slot is below those of any scope that this frame opens later.
        unsafe { self.value_at(self.argument_index(number)) }
    }

    #[inline]
    pub fn string_argument(&self, number: i32) -> &[u8] {
        let mut length = 0;
        // SAFETY: as for `argument`. Lua raises an error unless the slot ends up with a string.
        unsafe {
            let index = self.argument_index(number);
            let start = ffi::luaL_checklstring(self.state, index, &raw mut length);
            std::slice::from_raw_parts(start.cast(), length)
        }
    }

    #[inline]
    pub fn number_argument(&self, number: i32) -> f64 {
        // SAFETY: the index is positive.
        unsafe { ffi::luaL_checknumber(self.state, self.argument_index(number)) }
    }

    pub fn integer_argument(&self, number: i32) -> i64 {
        super::c_long_of(self.number_argument(number))
    }

    pub fn integer_argument_or(&self, number: i32, default: i64) -> i64 {
        match self.argument(number) {
            Value::Nil => default,
            _ => self.integer_argument(number),
        }
    }

    /// The position in `options` of the string that the argument is.
    pub fn option_argument(&self, number: i32, options: &[&str]) -> usize {
        let given = self.string_argument(number);
        options.iter().position(|option| option.as_bytes() == given).unwrap_or_else(|| {
            self.bad_argument(number, [b"invalid option '", given, b"'"].concat())
        })
    }

    #[inline]
    pub fn give<'v>(&self, result: impl Into<Value<'v>>) -> Returned {
        self.give_all(&[result.into()])
    }

    #[inline]
    pub fn give_all(&self, results: &[Value<'_>]) -> Returned {
        for &result in results {
            self.reserve(1);
            // SAFETY: there is room.
            unsafe { self.push(result) };
        }
        Returned(results.len() as c_int)
    }

    /// Raises `error` as it is.
    pub fn raise<'v>(&self, error: impl Into<Value<'v>>) -> ! {
        self.reserve(1);
        // SAFETY: there is room.
        unsafe {
            self.push(error.into());
            ffi::lua_error(self.state)
        }
    }

    /// Raises `message`, after the file and line of the calling code.
    #[cold]
    pub fn fail(&self, message: impl Display) -> ! {
        let message = c_string(message.to_string());
        // SAFETY: there is room for the two strings that Lua joins, and the format takes a C string.
        unsafe {
            self.reserve(2);
            ffi::luaL_error(self.state, c"%s".as_ptr(), message.as_ptr());
        }
        unreachable!("luaL_error has returned")
    }

    /// Raises a message such as `bad argument #1 to 'pack' (problem)`.
    #[cold]
    pub fn bad_argument(&self, number: i32, problem: impl Into<Vec<u8>>) -> ! {
        let problem = c_string(problem);
        self.reserve(2);
        // SAFETY: there is room for the two strings that Lua joins.
        unsafe { ffi::luaL_argerror(self.state, number, problem.as_ptr()) };
        unreachable!("luaL_argerror has returned")
    }

    #[inline]
    fn argument_index(&self, number: i32) -> c_int {
        assert!(number > 0, "arguments are numbered from 1");
        self.assert_innermost();
        number
    }
}

/// The text up to its first zero byte.
fn c_string(text: impl Into<Vec<u8>>) -> CString {
    CString::new(until_zero(&text.into())).unwrap_or_default()
}

/// What C code sees of `text` when it takes it for a C string.
pub fn until_zero(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}
