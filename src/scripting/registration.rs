//! Runs a library's top-level code, which can do little but call `redis.register_function`.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use scoped_tls_hkt::scoped_thread_local;

use super::api::{self, refuse};
use super::lua::{Frame, Reference, Returned, Table, Value};
use super::sandbox::{Sandbox, seal, show_globals, visible_globals};
use super::{Kind, Script, ScriptError, ScriptFlags, header, watchdog};

const TO: &str = "to redis.register_function";

/// Bounds on a library's top-level code.
#[derive(Clone, Copy)]
pub struct LoadLimits {
    pub memory: usize,
    pub time: Duration,
    /// The library comes from a file or a primary. It is data, so it is kept even if its code fails.
    pub is_stored: bool,
}

/// What the library that is being loaded has registered so far.
struct Registered {
    sandbox: Rc<Sandbox>,
    functions: BTreeMap<Vec<u8>, Rc<Script>>,
    /// Of names and descriptions, which are copied out of Lua's heap.
    bytes: usize,
}

scoped_thread_local!(static mut REGISTERED: Registered);

/// Returns the functions that `code` registers.
pub(super) fn run(
    sandbox: &Rc<Sandbox>,
    code: &[u8],
    limits: LoadLimits,
) -> Result<Vec<Rc<Script>>, ScriptError> {
    let mut registered =
        Registered { sandbox: Rc::clone(sandbox), functions: BTreeMap::new(), bytes: 0 };
    let usual_globals = sandbox.enter(|lua| Ok(lua.reference(visible_globals(lua))))?;
    let mut is_compiled = false;
    let outcome = sandbox.enter(|lua| {
        show_globals(lua, globals_for_loading(lua).into());
        let load = || {
            let chunk = lua.compile(c"@user_function", code).map_err(|message| {
                ScriptError::quoting("ERR Error compiling function: ", message)
            })?;
            is_compiled = true;
            REGISTERED.set(&mut registered, || sandbox.call(lua, chunk, &[]).map(drop))
        };
        watchdog::with_deadline(limits.time, || lua.heap().limited(limits.memory, load))
    });
    sandbox.enter(|lua| {
        show_globals(lua, lua.fetch(&usual_globals));
        Ok(())
    })?;
    match outcome.map_err(ScriptError::from) {
        Err(error) if is_compiled => {
            let cause = error.to_bytes();
            Err(ScriptError::quoting("ERR Error registering functions: ", Value::String(&cause)))
        }
        Err(error) => Err(error),
        Ok(()) if registered.functions.is_empty() => Err(ScriptError::NoFunctions),
        Ok(()) => Ok(registered.functions.into_values().collect()),
    }
}

fn globals_for_loading(lua: &Frame) -> Table<'_> {
    let redis = api::table_for_loading(lua);
    lua.set(redis, "register_function", lua.function(register_function));
    seal(lua, redis);
    let globals = lua.table();
    api::install(lua, globals, redis);
    seal(lua, globals);
    globals
}

/// The arguments of `redis.register_function`.
#[derive(Default)]
struct Fields {
    name: Option<Vec<u8>>,
    callback: Option<Reference>,
    description: Option<Box<[u8]>>,
    flags: ScriptFlags,
}

fn register_function(lua: &Frame) -> Returned {
    // A library may keep this function and call it later.
    if !REGISTERED.is_set() {
        refuse(lua, "redis.register_function can only be called on FUNCTION LOAD command");
    }
    let fields = match (lua.argument_count(), lua.argument(1)) {
        (1, Value::Table(named)) => named_fields(lua, named),
        (1, _) => refuse(
            lua,
            "calling redis.register_function with a single argument is only applicable to Lua \
             table (representing named arguments).",
        ),
        (2, _) => positional_fields(lua),
        _ => refuse(lua, format_args!("wrong number of arguments {TO}")),
    };
    let Some(name) = fields.name else {
        refuse(lua, "redis.register_function must get a function name argument")
    };
    let Some(function) = fields.callback else {
        refuse(lua, "redis.register_function must get a callback argument")
    };
    let name = header::valid_name(&name).unwrap_or_else(|error| api::raise(lua, &error));
    let is_new = REGISTERED.with(|registered| {
        registered.bytes += name.len() + fields.description.as_deref().map_or(0, <[u8]>::len);
        lua.check_size(registered.bytes);
        let script = Script {
            kind: Kind::Function,
            name,
            description: fields.description,
            flags: Some(fields.flags),
            function,
            sandbox: Rc::clone(&registered.sandbox),
        };
        registered.functions.insert(script.key(), Rc::new(script)).is_none()
    });
    if !is_new {
        refuse(lua, "Function already exists in the library");
    }
    Returned::NOTHING
}

fn positional_fields(lua: &Frame) -> Fields {
    let Some(name) = lua.to_text(lua.argument(1)) else {
        refuse(lua, format_args!("first argument {TO} must be a string"))
    };
    let callback @ Value::Function(_) = lua.argument(2) else {
        refuse(lua, format_args!("second argument {TO} must be a function"))
    };
    Fields { name: Some(name.into()), callback: Some(lua.reference(callback)), ..Fields::default() }
}

fn named_fields(lua: &Frame, named: Table<'_>) -> Fields {
    let mut fields = Fields::default();
    lua.for_each(named, |lua, key, value| {
        let Some(key) = lua.to_text(key) else {
            refuse(lua, format_args!("named argument key given {TO} is not a string"))
        };
        let key = String::from_utf8_lossy(key).to_ascii_lowercase();
        let text = || {
            lua.to_text(value).unwrap_or_else(|| {
                refuse(lua, format_args!("{key} argument given {TO} must be a string"))
            })
        };
        match (key.as_str(), value) {
            ("function_name", _) => fields.name = Some(text().into()),
            ("description", _) => fields.description = Some(text().into()),
            ("callback", Value::Function(_)) => fields.callback = Some(lua.reference(value)),
            ("callback", _) => {
                refuse(lua, format_args!("callback argument given {TO} must be a function"))
            }
            ("flags", Value::Table(names)) => fields.flags = flags(lua, names),
            ("flags", _) => refuse(
                lua,
                format_args!("flags argument {TO} must be a table representing function flags"),
            ),
            _ => refuse(lua, format_args!("unknown argument given {TO}")),
        }
    });
    fields
}

fn flags(lua: &Frame, names: Table<'_>) -> ScriptFlags {
    let names = (1..).map(|position| lua.item(names, position));
    let flag = |name| ScriptFlags::named(&lua.to_text(name)?.to_ascii_lowercase());
    (names.take_while(|name| !matches!(name, Value::Nil)))
        .map(|name| flag(name).unwrap_or_else(|| refuse(lua, "unknown flag given")))
        .collect()
}
