//! Runs a script as one atomic step, through a client of its own.
//!
//! A script never leaves the call stack of the command that started it. So no expiry, eviction,
//! snapshot or blocked client can come between two of its commands, and the store's time stands still.

mod busy;
mod rules;
mod session;

use std::rc::Rc;

pub use busy::SocketPoller;

use super::Engine;
use crate::admin::scripts::BusyScript;
use crate::alloc;
use crate::clients::{ClientId, Modes};
use crate::commands::{CommandError, CommandResult};
use crate::resp::Request;
use crate::scripting::{Libraries, Script, ScriptCache, ScriptError, ScriptFlags};
use rules::Rules;
use session::Session;

pub(super) struct Scripts {
    pub cache: ScriptCache,
    pub libraries: Libraries,
    pub busy: Option<Box<BusyScript>>,
    /// Those of the running script.
    pub rules: Rules,
    /// Whether scripts may call the commands that have the flag `SCRIPT_TESTING`.
    pub allows_testing_commands: bool,
    /// The client that scripts' commands run on.
    client: ClientId,
    /// The client whose script is running, or ran last.
    caller: ClientId,
    poll_sockets: Option<SocketPoller>,
}

impl Scripts {
    pub fn new(client: ClientId) -> Self {
        Self {
            cache: ScriptCache::default(),
            libraries: Libraries::default(),
            busy: None,
            rules: Rules::default(),
            allows_testing_commands: false,
            client,
            caller: client,
            poll_sockets: None,
        }
    }

    /// The connection on whose behalf the client `id` runs a command.
    pub fn caller_behind(&self, id: ClientId) -> ClientId {
        if id == self.client { self.caller } else { id }
    }
}

/// What EVAL or FCALL asks for.
pub(super) struct Invocation<'a> {
    pub script: Rc<Script>,
    pub command_name: &'static str,
    /// Whether the command is one of those that end in `_RO`.
    pub is_read_only: bool,
    /// All that follows the command's name.
    pub words: Request<'a>,
    pub keys: Request<'a>,
    pub arguments: Request<'a>,
}

impl Invocation<'_> {
    fn declares(&self, flag: ScriptFlags) -> bool {
        self.script.flags.is_some_and(|flags| flags.contains(flag))
    }
}

impl Engine {
    pub(super) fn run_script(&mut self, caller: ClientId, call: &Invocation<'_>) -> CommandResult {
        self.check_declared_flags(call)?;
        let is_in_transaction = !self.effects.may_block;
        let id = self.scripts.client;
        self.scripts.caller = caller;
        self.clients[id].login = self.clients[caller].login.clone();
        self.clients[id].database = self.clients[caller].database;
        self.clients[id].modes = self.clients[caller].modes & Modes::NO_TOUCH;
        let memory_limit = self.config.lua_max_memory;
        self.scripts.rules = Rules::new(
            call.script.flags.unwrap_or(ScriptFlags::empty()),
            call.is_read_only,
            self.is_out_of_memory,
            alloc::used_bytes().saturating_add(memory_limit),
        );
        self.propagation.begin_group();

        let changes_before = self.store.changes.count;
        let mut session = Session::new(self, caller, call);
        let outcome = call.script.run(&mut session, call.keys, call.arguments, memory_limit);

        self.end_group(caller);
        self.clients[id].drop_replies();
        if self.scripts.busy.take().is_some() {
            tracing::info!("The slow script has ended.");
        }
        if self.is_stopped && is_in_transaction {
            // SHUTDOWN NOSAVE has lost the whole transaction, so no write in it may be acknowledged.
            self.clients[caller].kill();
        }
        match outcome {
            // Redis 6 and earlier can pass on a script itself, even one that failed after writing.
            Err(error @ (ScriptError::Raised(_) | ScriptError::Relayed(_)))
                if self.store.is_replaying() && self.store.changes.count != changes_before =>
            {
                tracing::warn!(
                    "A replayed script failed after writing, as it may have at first: {error}"
                );
                Ok(())
            }
            outcome => Ok(outcome?),
        }
    }

    /// A script that says it may write is refused at once wherever a write would be.
    fn check_declared_flags(&self, call: &Invocation<'_>) -> CommandResult {
        if !self.store.is_replaying() && self.is_stale() && !call.declares(ScriptFlags::ALLOW_STALE)
        {
            return Err(self.stale_error());
        }
        if call.script.flags.is_none() || call.declares(ScriptFlags::NO_WRITES) {
            return Ok(());
        }
        self.check_writes_are_allowed()?;
        if call.is_read_only {
            return Err(CommandError::WritingScriptAsReadOnly);
        }
        if self.is_out_of_memory && !call.declares(ScriptFlags::ALLOW_OOM) {
            return Err(CommandError::OutOfMemory);
        }
        Ok(())
    }
}
