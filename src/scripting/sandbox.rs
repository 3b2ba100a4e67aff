//! One Lua state, in which code can reach nothing but its arguments and the [`super::Host`].
//!
//! Invariants: every table reachable from the globals is read-only, so no script can affect
//! another; nothing is loaded as bytecode; all code runs under a memory limit and a watchdog.

use std::cell::Cell;
use std::rc::Rc;

use super::error::Failure;
use super::lua::{Aborted, CallSite, Frame, Lua, Reference, Returned, Table, Value};
use super::{Kind, ScriptError, api, from_resp, modules, watchdog};

/// These reach files, other functions' environments, or (through userdata) finalizers.
const REMOVED_GLOBALS: [&str; 6] =
    ["dofile", "getfenv", "loadfile", "newproxy", "print", "setfenv"];
/// A full collection takes about as long as making this much garbage, even in an empty heap.
const TOLERATED_GARBAGE_BYTES: usize = 8 << 20;

thread_local! {
    /// Where the error that is ending the run was raised.
    static ERROR_SITE: Cell<Option<CallSite>> = const { Cell::new(None) };
}

pub(super) struct Sandbox {
    lua: Lua,
    error_handler: Reference,
    /// The size of the heap after the last full collection.
    collected_bytes: Cell<usize>,
}

impl Sandbox {
    /// The sandbox in `slot`, made on first use, so that a server without scripts pays nothing.
    pub fn in_slot(slot: &mut Option<Rc<Self>>, kind: Kind) -> Result<Rc<Self>, ScriptError> {
        let sandbox = slot.take().map_or_else(|| Self::new(kind).map(Rc::new), Ok);
        Ok(Rc::clone(slot.insert(sandbox.map_err(|Aborted| ScriptError::OutOfMemory)?)))
    }

    fn new(kind: Kind) -> Result<Self, Aborted> {
        let lua = Lua::new(watchdog::must_stop)?;
        let error_handler = lua.protect(|lua| {
            install_globals(lua);
            if kind == Kind::Function {
                hide_globals_behind_a_table(lua);
            }
            let tostring = lua.get(visible_globals(lua), "tostring");
            lua.reference(lua.function_with(tostring, note_error))
        })?;
        Ok(Self { lua, error_handler, collected_bytes: Cell::new(0) })
    }

    /// The bytes of the objects in the heap.
    pub fn used_bytes(&self) -> usize {
        self.lua.heap().used_bytes()
    }

    /// Runs `work`, which is to put any Lua code that it runs under a memory limit.
    pub fn enter<T>(&self, work: impl FnOnce(&Frame) -> Result<T, Failure>) -> Result<T, Failure> {
        let outcome = self.lua.protect(work);
        let outcome = match (watchdog::take_stop(), outcome) {
            (Some(stop), _) => Err(stop),
            (None, Err(Aborted)) => Err(ScriptError::OutOfMemory.into()),
            (None, Ok(outcome)) => outcome,
        };
        self.limit_garbage();
        outcome
    }

    /// Calls `function`, and returns its first result.
    pub fn call<'a>(
        &self,
        lua: &'a Frame,
        function: Value<'_>,
        arguments: &[Value<'_>],
    ) -> Result<Value<'a>, Failure> {
        let handler = lua.fetch(&self.error_handler);
        lua.call(function, arguments, Some(handler)).map_err(|raised| {
            let error = match raised {
                Value::Table(table) => from_resp::error_in(lua, table),
                Value::String(text) => Some(ScriptError::with_code(text)),
                _ => None,
            };
            let error = error.unwrap_or_else(|| ScriptError::with_code("unknown error"));
            Failure { error, site: ERROR_SITE.take() }
        })
    }

    /// Lua collects only while it allocates, so a big run's garbage would stay until more scripts came.
    fn limit_garbage(&self) {
        if self.used_bytes() <= 2 * self.collected_bytes.get() + TOLERATED_GARBAGE_BYTES {
            return;
        }
        // With no limit in force, only the system can refuse memory, and a later run will retry.
        let _ = self.lua.protect(|lua| {
            for name in ["KEYS", "ARGV"] {
                lua.set(lua.globals(), name, Value::Nil);
            }
            lua.collect_garbage();
        });
        self.collected_bytes.set(self.used_bytes());
    }
}

fn install_globals(lua: &Frame) {
    let globals = lua.globals();
    for name in REMOVED_GLOBALS {
        lua.set(globals, name, Value::Nil);
    }
    lua.set(globals, "collectgarbage", lua.function(collect_garbage));
    api::install(lua, globals, api::table(lua));
    modules::install(lua);
    seal(lua, globals);
    if let Some(string_metatable) = lua.metatable("") {
        lua.freeze(string_metatable);
    }
}

/// Makes `table` read-only, and makes it an error to read a field that it lacks.
pub(super) fn seal(lua: &Frame, table: Table<'_>) {
    let refuse = lua.function(|lua| {
        let name = String::from_utf8_lossy(lua.to_text(lua.argument(2)).unwrap_or_else(|| {
            lua.fail("Second argument to luaProtectedTableError must be a string or number")
        }));
        lua.fail(format_args!("Script attempted to access nonexistent global variable '{name}'"))
    });
    lua.set_metatable(table, from_resp::tagged(lua, "__index", refuse));
    lua.freeze(table);
}

/// A library's top-level code and its functions see different globals. So they get an empty table
/// whose `__index` is switched by [`show_globals`].
fn hide_globals_behind_a_table(lua: &Frame) {
    let front = lua.table();
    lua.set_metatable(front, from_resp::tagged(lua, "__index", lua.globals()));
    lua.freeze(front);
    lua.set_globals(front);
}

/// The table in which running code finds its globals.
pub(super) fn visible_globals(lua: &Frame) -> Table<'_> {
    match lua.metatable(lua.globals()).map(|metatable| lua.get(metatable, "__index")) {
        Some(Value::Table(behind)) => behind,
        _ => lua.globals(),
    }
}

/// Only for a sandbox of functions. It allocates nothing.
pub(super) fn show_globals(lua: &Frame, globals: Value<'_>) {
    if let Some(metatable) = lua.metatable(lua.globals()) {
        lua.set(metatable, "__index", globals);
    }
}

/// Runs where an error is raised that nothing in the script catches. Its upvalue is `tostring`.
fn note_error(lua: &Frame) -> Returned {
    let calls = lua.call_stack();
    ERROR_SITE.set(calls.site(1).filter(|site| !site.is_native).or_else(|| calls.site(2)));
    match lua.argument(1) {
        raised @ (Value::Table(_) | Value::String(_)) => lua.give(raised),
        raised => lua.give(lua.call(lua.upvalue(), &[raised], None).unwrap_or(Value::Nil)),
    }
}

/// All scripts share the collector, so the options that would stop or tune it do nothing.
fn collect_garbage(lua: &Frame) -> Returned {
    const OPTIONS: [&str; 7] =
        ["collect", "count", "step", "setpause", "setstepmul", "stop", "restart"];
    /// Lua's default for both of the settings.
    const PERCENT: i32 = 200;
    let option = match lua.argument(1) {
        Value::Nil => "collect",
        _ => OPTIONS[lua.option_argument(1, &OPTIONS)],
    };
    let amount = lua.integer_argument_or(2, 0) as i32;
    match option {
        "collect" => {
            lua.collect_garbage();
            lua.give(0)
        }
        "count" => lua.give(lua.heap().used_bytes() as f64 / 1024.0),
        "step" => lua.give(lua.step_collector(amount)),
        "setpause" | "setstepmul" => lua.give(PERCENT),
        _ => lua.give(0),
    }
}
