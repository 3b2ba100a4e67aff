//! The settings of one `cjson` table, and the functions that read and change them.
//!
//! Those of the global `cjson` last until the sandbox is flushed, as in Redis.

use super::DEEPEST;
use crate::scripting::lua::{Frame, Returned, Table, Value};

/// Each is an integer. A switch is 0 for off and 1 for on.
#[derive(Clone, Copy)]
pub(super) enum Setting {
    DecodeMaxDepth = 1,
    DecodeInvalidNumbers,
    EncodeMaxDepth,
    /// A switch, or [`AS_NULL`].
    EncodeInvalidNumbers,
    EncodeNumberPrecision,
    /// Has no effect on any result.
    EncodeKeepBuffer,
    /// Whether an array that is too sparse becomes an object, or is an error.
    SparseConvert,
    /// An array is too sparse if it is longer than this times its items, and than `SparseSafe`.
    SparseRatio,
    SparseSafe,
}

pub(super) const AS_NULL: i32 = 2;

#[derive(Clone, Copy)]
enum Values {
    /// Named by these words, of which the first two are also `false` and `true`.
    Words(&'static [&'static str]),
    Range(i32, i32),
}

/// One argument of a function that reads and changes settings, with its default.
type Parameter = (Setting, Values, i32);

const SWITCH: Values = Values::Words(&["off", "on"]);
const FUNCTIONS: &[(&str, &[Parameter])] = &[
    ("decode_max_depth", &[(Setting::DecodeMaxDepth, Values::Range(1, i32::MAX), DEEPEST)]),
    ("decode_invalid_numbers", &[(Setting::DecodeInvalidNumbers, SWITCH, 1)]),
    ("encode_max_depth", &[(Setting::EncodeMaxDepth, Values::Range(1, i32::MAX), DEEPEST)]),
    (
        "encode_invalid_numbers",
        &[(Setting::EncodeInvalidNumbers, Values::Words(&["off", "on", "null"]), 0)],
    ),
    ("encode_number_precision", &[(Setting::EncodeNumberPrecision, Values::Range(1, 14), 14)]),
    ("encode_keep_buffer", &[(Setting::EncodeKeepBuffer, SWITCH, 1)]),
    (
        "encode_sparse_array",
        &[
            (Setting::SparseConvert, SWITCH, 0),
            (Setting::SparseRatio, Values::Range(0, i32::MAX), 2),
            (Setting::SparseSafe, Values::Range(0, i32::MAX), 10),
        ],
    ),
];

/// A Lua array that is the upvalue of each of the table's functions, so it is collected with them.
#[derive(Clone, Copy)]
pub(super) struct Settings<'a>(pub Table<'a>);

impl<'a> Settings<'a> {
    /// Makes default settings, and adds their functions to `cjson`.
    pub fn install(lua: &'a Frame, cjson: Table<'_>) -> Self {
        let settings = lua.array(Setting::SparseSafe as usize);
        for &(name, parameters) in FUNCTIONS {
            for &(setting, _, default) in parameters {
                lua.set(settings, setting as i32, default);
            }
            let function =
                lua.function_with(settings.into(), move |lua| configure(lua, parameters));
            lua.set(cjson, name, function);
        }
        Self(settings)
    }

    /// Those of the function that is running.
    pub fn current(lua: &'a Frame) -> Self {
        let Value::Table(table) = lua.upvalue() else { unreachable!("cjson has no settings") };
        Self(table)
    }

    pub fn get(self, lua: &Frame, setting: Setting) -> i32 {
        let Value::Number(number) = lua.item(self.0, setting as i32) else {
            unreachable!("a cjson setting is not a number")
        };
        number as i32
    }
}

/// Changes each setting whose argument is not nil, and returns them all.
fn configure(lua: &Frame, parameters: &[Parameter]) -> Returned {
    let most = parameters.len() as i32;
    if lua.argument_count() > most {
        lua.bad_argument(most + 1, "found too many arguments");
    }
    let settings = Settings::current(lua);
    let mut results = Vec::new();
    for (argument, &(setting, values, _)) in (1..).zip(parameters) {
        let new = match (values, lua.argument(argument)) {
            (_, Value::Nil) => settings.get(lua, setting),
            (Values::Words(_), Value::Boolean(yes)) => yes.into(),
            (Values::Words(words), _) => lua.option_argument(argument, words) as i32,
            (Values::Range(least, most), _) => match lua.integer_argument(argument) as i32 {
                new if (least..=most).contains(&new) => new,
                _ => lua.bad_argument(1, format!("expected integer between {least} and {most}")),
            },
        };
        lua.set(settings.0, setting as i32, new);
        results.push(match values {
            Values::Words(words) if new > 1 => words[new as usize].into(),
            Values::Words(_) => Value::Boolean(new == 1),
            Values::Range(..) => new.into(),
        });
    }
    lua.give_all(&results)
}
