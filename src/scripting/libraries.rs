//! The function libraries. A change that fails leaves them as they were.

use std::collections::BTreeMap;
use std::rc::Rc;

use ahash::HashMap;
use memchr::memmem;

use super::error::lossy;
use super::sandbox::Sandbox;
use super::{Kind, LoadLimits, Script, ScriptError, header, registration};
use crate::words::{Quoted, excerpt};

pub struct Library {
    pub name: Box<str>,
    /// With its `#!` line.
    pub source: Box<[u8]>,
    pub functions: Vec<Rc<Script>>,
    /// Why a stored library's code failed. Such a library has no functions, but is saved like any other.
    fault: Option<Box<str>>,
}

/// What to do when a library of the same name exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Refuse,
    Replace,
}

#[derive(Clone, Default)]
pub struct Libraries {
    by_name: BTreeMap<Box<str>, Rc<Library>>,
    /// By name in lower case.
    functions: HashMap<Vec<u8>, Rc<Script>>,
    sandbox: Option<Rc<Sandbox>>,
}

impl Libraries {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Library> {
        self.by_name.values().map(|library| &**library)
    }

    pub fn sources(&self) -> Vec<&[u8]> {
        self.iter().map(|library| &*library.source).collect()
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn lua_bytes(&self) -> usize {
        self.sandbox.as_deref().map_or(0, Sandbox::used_bytes)
    }

    /// `name` may be in any case.
    pub fn function(&self, name: &[u8]) -> Result<Rc<Script>, ScriptError> {
        /// A longer name is not copied to put it in lower case.
        const LONGEST_COPIED: usize = 64 << 10;
        let found = self.functions.get(name).or_else(|| match name.len() {
            ..=LONGEST_COPIED => self.functions.get(&name.to_ascii_lowercase()),
            _ => self.functions.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1),
        });
        found.cloned().ok_or_else(|| self.explain_missing(name))
    }

    /// A library that did not load may be the one that defines `name`, above all if it mentions it.
    fn explain_missing(&self, name: &[u8]) -> ScriptError {
        let broken = self.iter().filter_map(|library| Some((library, library.fault.as_ref()?)));
        match broken.max_by_key(|(library, _)| memmem::find(&library.source, name).is_some()) {
            Some((library, cause)) => ScriptError::BrokenLibrary {
                library: excerpt(library.name.as_bytes()),
                cause: cause.clone(),
            },
            None => ScriptError::NoSuchFunction,
        }
    }

    /// Returns the library's name.
    pub fn load(
        &mut self,
        source: &[u8],
        on_conflict: OnConflict,
        limits: LoadLimits,
    ) -> Result<Box<str>, ScriptError> {
        let (name, code) = header::of_library(source, limits.is_stored)?;

        if self.by_name.contains_key(&name) && on_conflict == OnConflict::Refuse {
            return Err(ScriptError::LibraryExists(excerpt(name.as_bytes())));
        }
        let sandbox = Sandbox::in_slot(&mut self.sandbox, Kind::Function)?;
        let (functions, fault) = match registration::run(&sandbox, code, limits) {
            Ok(functions) => (functions, None),
            Err(error) if limits.is_stored => {
                let text = error.to_bytes();
                let cause = text.strip_prefix(b"ERR ").unwrap_or(&text);
                tracing::warn!(
                    "The function library {name} is kept, but cannot be called: {}",
                    Quoted(cause)
                );
                (Vec::new(), Some(lossy(cause)))
            }
            Err(error) => return Err(error),
        };
        let library =
            Rc::new(Library { name: name.clone(), source: source.into(), functions, fault });
        let replaced = self.remove(&name);
        self.add(library).or_else(|error| {
            if let Some(old) = replaced {
                self.add(old)?;
            }
            Err(error)
        })?;
        Ok(name)
    }

    /// Call it on a clone, so that a failure partway changes nothing.
    pub fn with_all(
        mut self,
        sources: &[Vec<u8>],
        on_conflict: OnConflict,
        limits: LoadLimits,
    ) -> Result<Self, ScriptError> {
        // All go first, since a function may have moved from one library to another.
        for source in sources {
            let (name, _) = header::of_library(source, limits.is_stored)?;
            if self.remove(&name).is_some() && on_conflict == OnConflict::Refuse {
                return Err(ScriptError::RestoredLibraryExists(excerpt(name.as_bytes())));
            }
        }
        for source in sources {
            self.load(source, OnConflict::Refuse, limits)?;
        }
        Ok(self)
    }

    pub fn delete(&mut self, name: &[u8]) -> Result<(), ScriptError> {
        let removed = str::from_utf8(name).ok().and_then(|name| self.remove(name));
        removed.map(drop).ok_or(ScriptError::NoSuchLibrary)
    }

    fn add(&mut self, library: Rc<Library>) -> Result<(), ScriptError> {
        let functions = library.functions.iter();
        if let Some(taken) = functions.clone().find(|it| self.functions.contains_key(&it.key())) {
            return Err(ScriptError::FunctionExists(excerpt(taken.name.as_bytes())));
        }
        self.functions.extend(functions.map(|function| (function.key(), Rc::clone(function))));
        self.by_name.insert(library.name.clone(), library);
        Ok(())
    }

    fn remove(&mut self, name: &str) -> Option<Rc<Library>> {
        let library = self.by_name.remove(name)?;
        for function in &library.functions {
            self.functions.remove(&function.key());
        }
        Some(library)
    }
}
