//! A part of Lua's stack, and all that Rust code can do with Lua's values.
//!
//! Every unsafe call here is sound for the same three reasons. A frame exists only where errors are
//! caught. Room is reserved before anything is pushed. An index is checked to hold a table before
//! it is used as one.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::rc::Rc;

use super::ffi::{self, lua_State};
use super::value::Slot;
use super::{CallStack, Heap, Reference, Shared, Table, Value};

/// Each object that a method returns takes a slot until the frame ends. So a loop that makes or
/// reads objects should give each turn a [`Frame::scope`].
pub struct Frame {
    pub(super) state: *mut lua_State,
    /// While a scope is open, a slot taken by this frame would be freed with the scope's.
    has_open_scope: Cell<bool>,
}

impl Frame {
    /// # Safety
    /// Errors on `state` must be caught, and no other frame may use the top of its stack meanwhile.
    pub(super) unsafe fn new(state: *mut lua_State) -> Self {
        Self { state, has_open_scope: Cell::new(false) }
    }

    /// Runs `work` in a frame whose slots are freed afterwards.
    #[inline]
    pub fn scope<T>(&self, work: impl FnOnce(&Frame) -> T) -> T {
        self.assert_innermost();
        self.has_open_scope.set(true);
        let top = self.top();
        // SAFETY: this frame takes no slots until the scope ends.
        let outcome = work(&unsafe { Self::new(self.state) });
        // SAFETY: the values above `top` borrowed the inner frame, so none of them is left.
        unsafe { ffi::lua_settop(self.state, top) };
        self.has_open_scope.set(false);
        outcome
    }

    pub fn heap(&self) -> &Heap {
        &self.shared().heap
    }

    pub fn call_stack(&self) -> CallStack<'_> {
        CallStack(&self.state)
    }

    /// Holds a buffer outside Lua's heap to the same limit as the heap.
    #[inline]
    pub fn check_size(&self, bytes: usize) {
        if bytes > self.heap().allowance() {
            self.abort();
        }
    }

    pub fn collect_garbage(&self) {
        // SAFETY: see the module's comment.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
    }

    /// Does as much of the collector's work as allocating `kilobytes` would. Returns whether that
    /// finished a cycle.
    pub fn step_collector(&self, kilobytes: i32) -> bool {
        // SAFETY: see the module's comment.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCSTEP, kilobytes) != 0 }
    }

    /// A table for the items 1 to `length`. It has the size that it would grow to if they were
    /// added one by one, because `#` depends on that size once the table has holes.
    #[inline]
    pub fn array(&self, length: usize) -> Table<'_> {
        let capacity = if length == 0 { 0 } else { length.next_power_of_two() };
        self.reserve(1);
        // SAFETY: see the module's comment.
        unsafe { ffi::lua_createtable(self.state, c_int::try_from(capacity).unwrap_or(0), 0) };
        Table(Slot::at(self.top()))
    }

    #[inline]
    pub fn table(&self) -> Table<'_> {
        self.array(0)
    }

    pub fn globals(&self) -> Table<'_> {
        Table(Slot::at(ffi::LUA_GLOBALSINDEX))
    }

    /// Code that is compiled from now on finds its globals in `table`.
    pub fn set_globals(&self, table: Table<'_>) {
        self.index_of(table);
        self.reserve(1);
        // SAFETY: see the module's comment.
        unsafe {
            self.push(table.into());
            ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX);
        }
    }

    /// Like every access here, it ignores metatables.
    #[inline]
    pub fn get<'k>(&self, table: Table<'_>, key: impl Into<Value<'k>>) -> Value<'_> {
        self.reserve(1);
        // SAFETY: see the module's comment.
        unsafe {
            self.push(key.into());
            ffi::lua_rawget_(self.state, self.index_of(table));
        }
        self.take_top()
    }

    #[inline]
    pub fn item(&self, table: Table<'_>, position: i32) -> Value<'_> {
        self.reserve(1);
        // SAFETY: see the module's comment.
        unsafe { ffi::lua_rawgeti_(self.state, self.index_of(table), position) };
        self.take_top()
    }

    /// It writes to a read-only table too.
    #[inline]
    pub fn set<'a>(
        &self,
        table: Table<'_>,
        key: impl Into<Value<'a>>,
        value: impl Into<Value<'a>>,
    ) {
        self.reserve(2);
        // SAFETY: see the module's comment.
        unsafe {
            self.push(key.into());
            self.push(value.into());
            ffi::pagedis_set(self.state, self.index_of(table));
        }
    }

    /// Calls `visit` with each key and value, in the order of `pairs`, for as long as it returns
    /// true. Returns whether it always did.
    #[inline]
    pub fn all(
        &self,
        table: Table<'_>,
        mut visit: impl FnMut(&Frame, Value<'_>, Value<'_>) -> bool,
    ) -> bool {
        self.scope(|lua| {
            let table = lua.index_of(table);
            lua.reserve(2);
            // SAFETY: see the module's comment. Each turn leaves only its key on the stack, and
            // `visit` can keep neither the key nor the value.
            unsafe {
                lua.push(Value::Nil);
                let key = lua.top();
                while ffi::lua_next(lua.state, table) != 0 {
                    if !visit(lua, lua.value_at(key), lua.value_at(key + 1)) {
                        return false;
                    }
                    ffi::lua_settop(lua.state, key);
                }
            }
            true
        })
    }

    #[inline]
    pub fn for_each(&self, table: Table<'_>, mut visit: impl FnMut(&Frame, Value<'_>, Value<'_>)) {
        self.all(table, |lua, key, value| {
            visit(lua, key, value);
            true
        });
    }

    /// False only if every key is a positive integer. It takes constant time.
    #[inline]
    pub fn may_have_fields(&self, table: Table<'_>) -> bool {
        // SAFETY: see the module's comment.
        unsafe { ffi::pagedis_has_hash_part(self.state, self.index_of(table)) }
    }

    pub fn metatable<'v>(&self, value: impl Into<Value<'v>>) -> Option<Table<'_>> {
        self.reserve(2);
        // SAFETY: see the module's comment.
        let has_one = unsafe {
            self.push(value.into());
            ffi::lua_getmetatable(self.state, -1) != 0
        };
        has_one.then(|| Table(Slot::at(self.top())))
    }

    pub fn set_metatable(&self, table: Table<'_>, metatable: Table<'_>) {
        self.index_of(metatable);
        self.reserve(1);
        // SAFETY: see the module's comment.
        unsafe {
            self.push(metatable.into());
            ffi::lua_setmetatable(self.state, self.index_of(table));
        }
    }

    /// Makes `table` read-only for Lua code, and with it every table that can be reached from it.
    pub fn freeze(&self, table: Table<'_>) {
        // SAFETY: see the module's comment.
        unsafe {
            if ffi::pagedis_is_read_only(self.state, self.index_of(table)) {
                return;
            }
            ffi::pagedis_set_read_only(self.state, self.index_of(table));
        }
        if let Some(metatable) = self.metatable(table) {
            self.freeze(metatable);
        }
        self.for_each(table, |lua, _, value| {
            if let Value::Table(inner) = value {
                lua.freeze(inner);
            }
        });
    }

    /// A string, or a number as Lua writes it.
    pub fn to_text<'a>(&'a self, value: Value<'a>) -> Option<&'a [u8]> {
        match value {
            Value::String(text) => Some(text),
            Value::Number(_) => {
                self.reserve(1);
                // SAFETY: see the module's comment. The slot holds a number.
                unsafe {
                    self.push(value);
                    Some(self.text_at(-1))
                }
            }
            _ => None,
        }
    }

    /// A number, or a string as Lua reads it.
    pub fn to_number(&self, value: Value<'_>) -> Option<f64> {
        self.reserve(1);
        // SAFETY: see the module's comment.
        unsafe {
            self.push(value);
            (ffi::lua_isnumber(self.state, -1) != 0).then(|| ffi::lua_tonumber(self.state, -1))
        }
    }

    /// Returns a function that runs `source`, or the compiler's message.
    pub fn compile(&self, name: &CStr, source: &[u8]) -> Result<Value<'_>, Value<'_>> {
        self.reserve(1);
        let text = source.as_ptr().cast();
        // SAFETY: see the module's comment. The patched runtime never takes `source` for bytecode.
        self.outcome(unsafe { ffi::luaL_loadbuffer(self.state, text, source.len(), name.as_ptr()) })
    }

    /// Returns the function's first result, or the value that it raised as `handler` changes it.
    #[inline]
    pub fn call(
        &self,
        function: Value<'_>,
        arguments: &[Value<'_>],
        handler: Option<Value<'_>>,
    ) -> Result<Value<'_>, Value<'_>> {
        let handler = if let Some(Value::Function(slot)) = handler { slot.index } else { 0 };
        let count = c_int::from(u8::try_from(arguments.len()).expect("Rust passes few arguments"));
        self.reserve(1 + count);
        // SAFETY: see the module's comment.
        self.outcome(unsafe {
            self.push(function);
            for &argument in arguments {
                self.push(argument);
            }
            ffi::lua_pcall(self.state, count, 1, handler)
        })
    }

    pub fn reference<'v>(&self, value: impl Into<Value<'v>>) -> Reference {
        self.reserve(2);
        // SAFETY: see the module's comment.
        let slot = unsafe {
            self.push(value.into());
            ffi::luaL_ref(self.state, ffi::LUA_REGISTRYINDEX)
        };
        Reference { slot, released: Rc::clone(&self.shared().released) }
    }

    #[inline]
    pub fn fetch(&self, reference: &Reference) -> Value<'_> {
        self.reserve(1);
        // SAFETY: see the module's comment.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, reference.slot) };
        self.take_top()
    }

    /// Raises Lua's error for a lack of memory.
    fn abort(&self) -> ! {
        // SAFETY: see the module's comment.
        unsafe { ffi::pagedis_abort(self.state) }
    }

    #[inline]
    fn outcome(&self, status: c_int) -> Result<Value<'_>, Value<'_>> {
        match status {
            ffi::LUA_OK => Ok(self.take_top()),
            ffi::LUA_ERRMEM => self.abort(),
            _ => Err(self.take_top()),
        }
    }

    fn shared(&self) -> &Shared {
        // SAFETY: a frame exists only while its `Lua` is borrowed.
        unsafe { Shared::of(self.state) }
    }

    #[inline]
    pub(super) fn top(&self) -> c_int {
        // SAFETY: the state is open.
        unsafe { ffi::lua_gettop(self.state) }
    }

    #[inline]
    pub(super) fn reserve(&self, slots: c_int) {
        self.assert_innermost();
        // SAFETY: see the module's comment.
        unsafe { ffi::pagedis_reserve(self.state, slots) };
    }

    #[inline]
    pub(super) fn assert_innermost(&self) {
        assert!(!self.has_open_scope.get(), "a Lua frame is used inside its own scope");
    }

    #[inline]
    fn index_of(&self, Table(slot): Table<'_>) -> c_int {
        // SAFETY: any index may be asked for its type.
        let kind = unsafe { ffi::lua_type(self.state, slot.index) };
        assert!(kind == ffi::LUA_TTABLE, "a table is used with another Lua state");
        slot.index
    }

    /// # Safety
    /// A slot must have been reserved.
    #[inline]
    pub(super) unsafe fn push(&self, value: Value<'_>) {
        let state = self.state;
        // SAFETY: there is room, and Lua copies a string's bytes.
        unsafe {
            match value {
                Value::Nil => ffi::lua_pushnil(state),
                Value::Boolean(yes) => ffi::lua_pushboolean(state, yes.into()),
                Value::Number(number) => ffi::lua_pushnumber(state, number),
                Value::String(text) => {
                    ffi::lua_pushlstring_(state, text.as_ptr().cast(), text.len())
                }
                Value::Null => ffi::lua_pushlightuserdata(state, std::ptr::null_mut()),
                Value::Table(Table(slot)) | Value::Function(slot) | Value::Coroutine(slot) => {
                    ffi::lua_pushvalue(state, slot.index);
                }
            }
        }
    }

    /// The value that was just pushed. Its slot is freed if the value does not need one.
    #[inline]
    pub(super) fn take_top(&self) -> Value<'_> {
        // SAFETY: the slot is this frame's, and no value refers to it yet.
        unsafe {
            let value = self.value_at(self.top());
            if matches!(value, Value::Nil | Value::Boolean(_) | Value::Number(_) | Value::Null) {
                ffi::lua_pop(self.state, 1);
            }
            value
        }
    }

    /// # Safety
    /// `index` must not be relative to the top, and its slot must not change while the value is used.
    #[inline]
    pub(super) unsafe fn value_at(&self, index: c_int) -> Value<'_> {
        // SAFETY: each value is read as the type that it has.
        unsafe {
            match ffi::lua_type(self.state, index) {
                ffi::LUA_TNONE | ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, index) != 0),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, index)),
                ffi::LUA_TSTRING => Value::String(self.text_at(index)),
                ffi::LUA_TTABLE => Value::Table(Table(Slot::at(index))),
                ffi::LUA_TFUNCTION => Value::Function(Slot::at(index)),
                ffi::LUA_TTHREAD => Value::Coroutine(Slot::at(index)),
                _ => Value::Null,
            }
        }
    }

    /// # Safety
    /// The slot must hold a string or a number, and must not change while the text is used.
    #[inline]
    unsafe fn text_at(&self, index: c_int) -> &[u8] {
        let mut length = 0;
        // SAFETY: Lua never moves or changes a string, and the slot keeps it from being collected.
        unsafe {
            let start = ffi::lua_tolstring(self.state, index, &raw mut length);
            std::slice::from_raw_parts(start.cast(), length)
        }
    }
}
