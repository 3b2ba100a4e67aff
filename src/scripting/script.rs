//! A compiled script or registered function, and one run of it.

use std::rc::Rc;

use super::error::Failure;
use super::host::{Host, hosted_by};
use super::lua::{Frame, Reference, Table};
use super::sandbox::Sandbox;
use super::{Kind, ScriptError, ScriptFlags, to_resp, watchdog};
use crate::resp::Request;

pub struct Script {
    pub kind: Kind,
    /// A script's SHA-1, or a function's name.
    pub name: Box<str>,
    pub description: Option<Box<[u8]>>,
    /// `None` for a script with no `#!` line, which has not said whether it writes.
    pub flags: Option<ScriptFlags>,
    pub(super) function: Reference,
    pub(super) sandbox: Rc<Sandbox>,
}

impl Script {
    /// What a function is found by, whatever the case of its name.
    pub(super) fn key(&self) -> Vec<u8> {
        self.name.as_bytes().to_ascii_lowercase()
    }

    /// Writes the result to the host's reply, of which a part may be left there on failure.
    pub fn run(
        &self,
        host: &mut dyn Host,
        keys: Request<'_>,
        arguments: Request<'_>,
        memory_limit: usize,
    ) -> Result<(), ScriptError> {
        let outcome = self.sandbox.enter(|lua| {
            let function = lua.fetch(&self.function);
            let lists = [list(lua, keys).into(), list(lua, arguments).into()];
            let passed = match self.kind {
                Kind::Function => &lists[..],
                Kind::Script => {
                    lua.set(lua.globals(), "KEYS", lists[0]);
                    lua.set(lua.globals(), "ARGV", lists[1]);
                    &[]
                }
            };
            let run = || {
                let result = self.sandbox.call(lua, function, passed)?;
                // A script that was killed inside `pcall` can still return.
                if !watchdog::is_stopped() {
                    to_resp::write(lua, result)?;
                }
                Ok(())
            };
            lua.heap().limited(memory_limit, || hosted_by(host, run))
        });
        outcome.map_err(|failure| self.locate(failure))
    }

    /// Adds to an error where it was raised.
    fn locate(&self, Failure { error, site }: Failure) -> ScriptError {
        let Some(site) = site else { return error };
        let mut text = error.to_bytes();
        text.extend(format!(" script: {}, on ", self.name).bytes());
        text.extend(site.source);
        text.extend(format!(":{}.", site.line).bytes());
        match error {
            ScriptError::Relayed(_) => ScriptError::Relayed(text.into()),
            _ => ScriptError::Raised(text.into()),
        }
    }
}

fn list<'a>(lua: &'a Frame, words: Request<'_>) -> Table<'a> {
    let list = lua.array(words.len());
    for (position, word) in (1..).zip(words.iter()) {
        lua.set(list, position, word);
    }
    list
}
