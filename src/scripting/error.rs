//! Why a script or library was refused or failed, worded as Redis 7.2 words it.

use super::Kind;
use super::lua::{CallSite, Value, until_zero};

const NAME_RULE: &str = "names can only contain letters, numbers, or underscores(_) and must be at \
    least one character long";

#[derive(Clone, Debug, thiserror::Error)]
pub enum ScriptError {
    /// The script's own error, or one of Lua's. It starts with its code.
    #[error("{}", lossy(.0))]
    Raised(Box<[u8]>),
    /// The error of a command that the script called.
    #[error("{}", lossy(.0))]
    Relayed(Box<[u8]>),
    #[error("ERR Script killed by user with {} KILL...", .0.command())]
    Killed(Kind),
    #[error("ERR the script needs more memory than lua-max-memory allows")]
    OutOfMemory,

    #[error("NOSCRIPT No matching script. Please use EVAL.")]
    NoSuchScript,
    #[error("ERR Error compiling script (new function): it takes too long to compile")]
    CompileTimeout,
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
    #[error(
        "ERR Function not found. The library '{library}' did not load: {cause}. Get its code with \
         FUNCTION LIST WITHCODE, rewrite that part in Lua 5.1, which lacks Luau's additions such as \
         continue, += and types, and run FUNCTION LOAD REPLACE."
    )]
    BrokenLibrary { library: Box<str>, cause: Box<str> },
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

impl ScriptError {
    /// The text of its reply. A script's own errors can hold any bytes, which `Display` would change.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Raised(text) | Self::Relayed(text) => text.to_vec(),
            _ => self.to_string().into_bytes(),
        }
    }

    /// For a message that has no error code yet, as Lua's do not.
    pub(super) fn with_code(message: impl AsRef<[u8]>) -> Self {
        Self::quoting("ERR ", Value::String(message.as_ref()))
    }

    /// `heading`, followed by one of Lua's messages.
    pub(super) fn quoting(heading: &str, message: Value<'_>) -> Self {
        let message =
            if let Value::String(text) = message { until_zero(text) } else { b"unknown error" };
        Self::Raised([heading.as_bytes(), message].concat().into())
    }
}

/// An error that ended Lua code, and where it was raised.
pub(super) struct Failure {
    pub error: ScriptError,
    pub site: Option<CallSite>,
}

impl From<ScriptError> for Failure {
    fn from(error: ScriptError) -> Self {
        Self { error, site: None }
    }
}

impl From<Failure> for ScriptError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub(super) fn lossy(bytes: &[u8]) -> Box<str> {
    String::from_utf8_lossy(bytes).into()
}
