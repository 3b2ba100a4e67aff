//! The scripts that EVAL and SCRIPT LOAD have compiled, by their SHA-1.

use std::rc::Rc;

use ahash::HashMap;
use sha1_smol::Sha1;

use super::error::message_of;
use super::sandbox::{Sandbox, compile};
use super::{Kind, Script, ScriptError, header};

/// In lower-case hexadecimal.
type Digest = [u8; 40];

#[derive(Default)]
pub struct ScriptCache {
    scripts: HashMap<Digest, Rc<Script>>,
    sandbox: Option<Rc<Sandbox>>,
}

impl ScriptCache {
    /// `digest` may be in either case.
    pub fn get(&self, digest: &[u8]) -> Result<Rc<Script>, ScriptError> {
        let script = key(digest).and_then(|key| self.scripts.get(&key));
        script.cloned().ok_or(ScriptError::NoSuchScript)
    }

    /// Compiles `source`, unless that has been done.
    pub fn load(&mut self, source: &[u8]) -> Result<Rc<Script>, ScriptError> {
        let digest = Sha1::from(source).digest().to_string();
        if let Ok(script) = self.get(digest.as_bytes()) {
            return Ok(script);
        }
        let (flags, code) = header::of_script(source)?;
        let sandbox = Sandbox::in_slot(&mut self.sandbox)?;
        let function = compile(&sandbox.lua, "@user_script", code)
            .map_err(|error| ScriptError::ScriptSyntax(message_of(&error).into()))?;
        let function = sandbox.lua.create_registry_value(function)?;
        let (kind, name) = (Kind::Script, digest.into());
        let script = Rc::new(Script { kind, name, description: None, flags, function, sandbox });
        self.scripts.extend(key(script.name.as_bytes()).map(|key| (key, Rc::clone(&script))));
        Ok(script)
    }

    pub fn count(&self) -> usize {
        self.scripts.len()
    }

    pub fn lua_bytes(&self) -> usize {
        self.sandbox.as_deref().map_or(0, Sandbox::object_bytes)
    }
}

fn key(digest: &[u8]) -> Option<Digest> {
    Some(Digest::try_from(digest).ok()?.map(|digit| digit.to_ascii_lowercase()))
}
