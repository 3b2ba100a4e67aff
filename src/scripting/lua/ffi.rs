//! Lua's C API, and the additions in `runtime.cc`.

use std::ffi::{c_int, c_void};

pub use mlua_sys::lauxlib::*;
pub use mlua_sys::lua::*;
pub use mlua_sys::lualib::*;

type Body = unsafe extern "C-unwind" fn(*mut lua_State, *mut c_void);

unsafe extern "C-unwind" {
    pub fn pagedis_abort(state: *mut lua_State) -> !;
    pub fn pagedis_protect(state: *mut lua_State, body: Body, data: *mut c_void) -> c_int;
    pub fn pagedis_pin_messages(state: *mut lua_State);
    pub fn pagedis_reserve(state: *mut lua_State, slots: c_int);
    pub fn pagedis_set_read_only(state: *mut lua_State, index: c_int);
    pub fn pagedis_is_read_only(state: *mut lua_State, index: c_int) -> bool;
    pub fn pagedis_has_hash_part(state: *mut lua_State, index: c_int) -> bool;
    pub fn pagedis_set(state: *mut lua_State, index: c_int);
}
