//! A safe interface to Lua 5.1, which `build.rs` compiles from `runtime.cc` and `patches/`.
//!
//! Lua is used only inside [`Lua::protect`], through a [`Frame`]. Almost any call on a frame may
//! raise a Lua error. That is a C++ exception, which unwinds Rust frames as a panic does, up to
//! the nearest `pcall` or `protect`.
//!
//! Invariant: a [`Value`] that refers to a Lua object borrows the frame whose part of Lua's stack
//! holds that object, so the collector cannot free it while the value can be used.

#![allow(unsafe_code)]

mod ffi;
mod frame;
mod heap;
mod native;
mod numbers;
mod value;

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int, c_void};
use std::rc::Rc;

use ffi::lua_State;
pub use frame::Frame;
pub use heap::Heap;
pub use native::{Returned, until_zero};
pub use numbers::{c_int_of, c_long_of, c_unsigned_long_of, read_number, write_number};
pub use value::{Table, Value};

#[cfg(panic = "abort")]
compile_error!("Lua's errors unwind through Rust code, so pagedis needs panic = \"unwind\"");

/// What the callbacks reach through a state's allocator. `runtime.cc` reads the first field.
#[repr(C)]
struct Shared {
    poll: unsafe extern "C-unwind" fn(*mut lua_State) -> bool,
    must_stop: fn(CallStack<'_>) -> bool,
    heap: Heap,
    /// The registry slots of dropped [`Reference`]s, which the next `protect` clears.
    released: Rc<RefCell<Vec<c_int>>>,
    is_in_use: Cell<bool>,
}

impl Shared {
    /// # Safety
    /// `state` must be a thread of a [`Lua`] that outlives `'a`.
    unsafe fn of<'a>(state: *mut lua_State) -> &'a Self {
        let mut data = std::ptr::null_mut();
        // SAFETY: `Lua::new` gave Lua this pointer, and keeps its target until the state is closed.
        unsafe {
            ffi::lua_getallocf(state, &raw mut data);
            &*data.cast()
        }
    }
}

/// The work ran out of memory or was told to stop, or raised an error outside [`Frame::call`].
#[derive(Debug)]
pub struct Aborted;

/// One Lua state, with its own heap and globals.
pub struct Lua {
    state: *mut lua_State,
    shared: Rc<Shared>,
}

impl Lua {
    /// A state with the base, coroutine, math, string and table libraries.
    ///
    /// Running code calls `must_stop` every few steps, and is aborted if that returns true.
    pub fn new(must_stop: fn(CallStack<'_>) -> bool) -> Result<Self, Aborted> {
        let shared = Rc::new(Shared {
            poll,
            must_stop,
            heap: Heap::default(),
            released: Rc::default(),
            is_in_use: Cell::new(false),
        });
        // SAFETY: `shared` outlives the state, and is only ever used through shared references.
        let state = unsafe { ffi::lua_newstate(allocate, Rc::as_ptr(&shared).cast_mut().cast()) };
        if state.is_null() {
            return Err(Aborted);
        }
        let lua = Self { state, shared };
        // SAFETY: errors are caught, and the empty stack has room for one function at a time.
        lua.protect(|_| unsafe {
            ffi::pagedis_pin_messages(state);
            for open in
                [ffi::luaopen_base, ffi::luaopen_math, ffi::luaopen_string, ffi::luaopen_table]
            {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
        })?;
        Ok(lua)
    }

    pub fn heap(&self) -> &Heap {
        &self.shared.heap
    }

    /// Runs `work`, and catches any Lua error that it raises.
    pub fn protect<T>(&self, work: impl FnOnce(&Frame) -> T) -> Result<T, Aborted> {
        unsafe extern "C-unwind" fn run(_: *mut lua_State, body: *mut c_void) {
            // SAFETY: this is the pointer to `body` below, which outlives the call.
            unsafe { (*body.cast::<&mut dyn FnMut()>())() }
        }

        assert!(!self.shared.is_in_use.replace(true), "a Lua state is entered twice");
        let mut work = Some(work);
        let mut outcome = None;
        let mut body: &mut dyn FnMut() = &mut || {
            while let Some(slot) = self.shared.released.borrow_mut().pop() {
                // SAFETY: the slot came from `luaL_ref` and is released once. The stack is empty.
                unsafe { ffi::luaL_unref(self.state, ffi::LUA_REGISTRYINDEX, slot) };
            }
            // SAFETY: errors are caught, and no other frame of this state exists.
            let frame = unsafe { Frame::new(self.state) };
            outcome = work.take().map(|work| work(&frame));
        };
        // SAFETY: the state is open and idle, and `run` expects this pointer.
        unsafe { ffi::pagedis_protect(self.state, run, (&raw mut body).cast()) };
        self.shared.is_in_use.set(false);
        outcome.ok_or(Aborted)
    }
}

impl Drop for Lua {
    fn drop(&mut self) {
        // SAFETY: no frame outlives `protect`. No object has a finalizer, so no Lua code runs.
        unsafe { ffi::lua_close(self.state) };
    }
}

/// Keeps a Lua value alive between uses of its state.
pub struct Reference {
    slot: c_int,
    released: Rc<RefCell<Vec<c_int>>>,
}

impl Drop for Reference {
    fn drop(&mut self) {
        self.released.borrow_mut().push(self.slot);
    }
}

/// The calls that are in progress on one Lua thread.
#[derive(Clone, Copy)]
pub struct CallStack<'a>(&'a *mut lua_State);

pub struct CallSite {
    /// The chunk's name, such as `@user_script`.
    pub source: Vec<u8>,
    /// -1 if it is not known.
    pub line: i32,
    pub is_native: bool,
}

impl CallStack<'_> {
    /// Level 0 is the running function, and level 1 is its caller.
    pub fn site(self, level: u8) -> Option<CallSite> {
        // SAFETY: the record is plain data. These two calls neither raise errors nor touch the
        // value stack, and they set `source` and `what` to C strings that the running function holds.
        unsafe {
            let mut record: ffi::lua_Debug = std::mem::zeroed();
            if ffi::lua_getstack(*self.0, level.into(), &raw mut record) == 0 {
                return None;
            }
            ffi::lua_getinfo(*self.0, c"Sl".as_ptr(), &raw mut record);
            Some(CallSite {
                source: CStr::from_ptr(record.source).to_bytes().to_vec(),
                line: record.currentline,
                is_native: CStr::from_ptr(record.what) == c"C",
            })
        }
    }
}

unsafe extern "C-unwind" fn poll(state: *mut lua_State) -> bool {
    // SAFETY: the runtime passes the thread that is running.
    (unsafe { Shared::of(state) }.must_stop)(CallStack(&state))
}

unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: Lua passes the pointer from `Lua::new`, and a block of this heap with its true size.
    unsafe { (*shared.cast::<Shared>()).heap.resize(block.cast(), old_size, new_size).cast() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_drops_what_rust_holds_and_leaves_the_state_usable() {
        let lua = Lua::new(|_| false).unwrap();
        let held = Rc::new(());
        let outcome = lua.protect(|lua| {
            let _copy = Rc::clone(&held);
            lua.fail("no")
        });
        assert!(outcome.is_err());
        assert_eq!(Rc::strong_count(&held), 1);
        assert!(lua.protect(|lua| lua.compile(c"=test", b"return 1").is_ok()).unwrap());
    }

    #[test]
    fn a_value_lives_until_its_reference_is_dropped() {
        let lua = Lua::new(|_| false).unwrap();
        let kept = lua.protect(|lua| lua.reference(&vec![b'x'; 1 << 20][..])).unwrap();
        lua.protect(Frame::collect_garbage).unwrap();
        assert!(lua.heap().used_bytes() > 1 << 20);
        drop(kept);
        lua.protect(Frame::collect_garbage).unwrap();
        assert!(lua.heap().used_bytes() < 1 << 20);
    }

    /// Each limit makes a different allocation fail.
    #[test]
    fn any_allocation_may_fail() {
        const CODE: &[u8] = b"local function deep(...) return coroutine.wrap(deep)(1, ...) end
            local t = {} for i = 1, 20 do t['k' .. i] = {i, function() return i end} end
            xpcall(error, error) pcall(loadstring, 'return {1, 2}') pcall(deep)";
        let lua = Lua::new(|_| false).unwrap();
        let finishes = |lua: &Frame| {
            lua.compile(c"=test", CODE).is_ok_and(|code| lua.call(code, &[], None).is_ok())
        };
        for allowance in (0..16_000).step_by(40) {
            lua.protect(Frame::collect_garbage).unwrap();
            let _ = lua.heap().limited(allowance, || lua.protect(finishes));
        }
        assert!(lua.protect(finishes).unwrap());
    }
}
