//! Why a script or library was refused or failed, worded as Redis 7.2 words it.

use super::Kind;

const NAME_RULE: &str = "names can only contain letters, numbers, or underscores(_) and must be at \
    least one character long";

#[derive(Clone, Debug, thiserror::Error)]
pub enum ScriptError {
    /// The script's own error, or one of Lua's. It starts with its code.
    #[error("{0}")]
    Raised(Box<str>),
    /// The error of a command that the script called.
    #[error("{0}")]
    Relayed(Box<str>),
    #[error("ERR Script killed by user with {} KILL...", .0.command())]
    Killed(Kind),
    #[error("ERR the script needs more memory than lua-max-memory allows")]
    OutOfMemory,

    #[error("NOSCRIPT No matching script. Please use EVAL.")]
    NoSuchScript,
    #[error("ERR Error compiling script (new function): {0}")]
    ScriptSyntax(Box<str>),
    #[error("ERR Invalid script shebang")]
    Shebang,
    #[error("ERR Unexpected engine in script shebang: {0}")]
    ShebangEngine(Box<str>),
    #[error("ERR Unknown lua shebang option: {0}")]
    ShebangOption(Box<str>),
    #[error("ERR Unexpected flag in script shebang: {0}")]
    ShebangFlag(Box<str>),

    #[error("ERR Function not found")]
    NoSuchFunction,
    #[error("ERR Library not found")]
    NoSuchLibrary,
    #[error("ERR Missing library metadata")]
    NoMetadata,
    #[error("ERR Invalid library metadata")]
    Metadata,
    #[error("ERR Invalid metadata value given: {0}")]
    MetadataValue(Box<str>),
    #[error("ERR Invalid metadata value, name argument was given multiple times")]
    NameRepeated,
    #[error("ERR Library name was not given")]
    Unnamed,
    #[error("ERR Library {NAME_RULE}")]
    InvalidName,
    #[error("ERR Engine '{0}' not found")]
    NoSuchEngine(Box<str>),
    #[error("ERR Error compiling function: {0}")]
    LibrarySyntax(Box<str>),
    #[error("ERR Error registering functions: {0}")]
    Registration(Box<str>),
    #[error("ERR FUNCTION LOAD timeout")]
    LoadTimeout,
    #[error("ERR No functions registered")]
    NoFunctions,
    #[error("ERR Library '{0}' already exists")]
    LibraryExists(Box<str>),
    /// The same, as FUNCTION RESTORE words it.
    #[error("ERR Library {0} already exists")]
    RestoredLibraryExists(Box<str>),
    #[error("ERR Function {0} already exists")]
    FunctionExists(Box<str>),
}

impl From<ScriptError> for mlua::Error {
    fn from(error: ScriptError) -> Self {
        Self::external(error)
    }
}

impl From<mlua::Error> for ScriptError {
    fn from(error: mlua::Error) -> Self {
        match error.downcast_ref::<Self>() {
            Some(ours) => ours.clone(),
            None => Self::from_message(&message_of(&error)),
        }
    }
}

impl ScriptError {
    /// For one of Lua's messages, which have no code.
    pub(super) fn from_message(message: &str) -> Self {
        if message == "not enough memory" {
            return Self::OutOfMemory;
        }
        // Redis's own copy of Lua spells this one with a capital, and callers match on it.
        let message =
            message.replace("attempt to modify a readonly", "Attempt to modify a readonly");
        Self::Raised(format!("ERR {message}").into())
    }
}

/// An error's text, without the traceback and headings that mlua adds.
pub(super) fn message_of(error: &mlua::Error) -> String {
    match error {
        mlua::Error::CallbackError { cause, .. } => message_of(cause),
        mlua::Error::RuntimeError(text)
        | mlua::Error::MemoryError(text)
        | mlua::Error::SyntaxError { message: text, .. } => {
            text.split("\nstack traceback:").next().unwrap_or_default().to_owned()
        }
        other => other.to_string(),
    }
}

pub(super) fn lossy(bytes: &[u8]) -> Box<str> {
    String::from_utf8_lossy(bytes).into()
}

/// Fails a Lua function with a message.
pub(super) fn fail<T>(message: impl std::fmt::Display) -> mlua::Result<T> {
    Err(mlua::Error::runtime(message))
}
