//! The engine as one running script sees it.

use super::Invocation;
use crate::admin::scripts::BusyScript;
use crate::engine::dispatch::NO_PIPELINE;
use crate::engine::origin::Origin;
use crate::engine::{ClientId, Engine};
use crate::resp::{Protocol, Reply, Request};
use crate::scripting::{Host, ScriptError, Targets, Watchdog};

/// A busy script runs for this long between turns for the other clients.
const TURN_NANOS: u64 = 5_000_000;
/// FUNCTION STATS shows this much of a busy command, which has to be copied for that.
const SHOWN_WORDS: usize = 1024;
const SHOWN_WORD_BYTES: usize = 1024;

pub(super) struct Session<'a> {
    engine: &'a mut Engine,
    caller: ClientId,
    /// The client on whose behalf its commands run.
    id: ClientId,
    call: &'a Invocation<'a>,
    started_nanos: u64,
    next_turn_nanos: u64,
    /// Where its writes go, as `redis.set_repl` decides.
    targets: Targets,
    /// Once it has been stopped, it stays so.
    is_stopped: bool,
}

impl<'a> Session<'a> {
    pub fn new(engine: &'a mut Engine, caller: ClientId, call: &'a Invocation<'a>) -> Self {
        let started_nanos = engine.now.steady_nanos;
        let next_turn_nanos = match engine.config.busy_reply_threshold {
            0 => u64::MAX,
            millis => started_nanos.saturating_add(millis.saturating_mul(1_000_000)),
        };
        Self {
            id: engine.scripts.client,
            engine,
            caller,
            call,
            started_nanos,
            next_turn_nanos,
            targets: Targets::all(),
            is_stopped: false,
        }
    }

    fn dispatch(&mut self, request: Request<'_>) {
        self.engine.propagation.set_targets(self.targets);
        let dispatched = self.engine.dispatch(self.id, Origin::Script, request, NO_PIPELINE);
        self.engine.answer(self.id, dispatched);
        self.engine.propagation.set_targets(Targets::all());
        self.engine.store.swap_out_excess_now();
    }

    #[cold]
    fn give_others_a_turn(&mut self) {
        let call = self.call;
        let busy = self.engine.scripts.busy.get_or_insert_with(|| {
            tracing::warn!(
                "The script {} has run past busy-reply-threshold. {} KILL can stop it.",
                call.script.name,
                call.script.kind.command()
            );
            let command = [call.command_name.as_bytes()].into_iter().chain(call.words.iter());
            Box::new(BusyScript {
                script: call.script.clone(),
                command: command
                    .take(SHOWN_WORDS)
                    .map(|word| &word[..word.len().min(SHOWN_WORD_BYTES)])
                    .collect(),
                started_nanos: self.started_nanos,
                has_written: false,
                is_killed: false,
            })
        });
        busy.has_written = self.engine.scripts.rules.has_written();
        self.is_stopped = self.engine.serve_while_busy(self.caller);
        self.next_turn_nanos = self.engine.now.steady_nanos + TURN_NANOS;
    }
}

impl Watchdog for Session<'_> {
    fn check(&mut self) -> Result<(), ScriptError> {
        self.engine.now.advance(&*self.engine.clock);
        if !self.is_stopped && self.engine.now.steady_nanos >= self.next_turn_nanos {
            self.give_others_a_turn();
        }
        if self.is_stopped { Err(ScriptError::Killed(self.call.script.kind)) } else { Ok(()) }
    }
}

impl Host for Session<'_> {
    fn call(&mut self, request: Request<'_>, protocol: Protocol) -> &[u8] {
        let client = &mut self.engine.clients[self.id];
        client.drop_replies();
        client.reply.protocol = protocol;
        client.reply.limit = Some(self.engine.config.lua_max_memory);
        if self.is_stopped {
            client.reply.error(ScriptError::Killed(self.call.script.kind));
        } else {
            self.dispatch(request);
        }
        let client = &mut self.engine.clients[self.id];
        if client.reply.is_past_limit() {
            client.drop_replies();
            client.reply.error(ScriptError::OutOfMemory);
        }
        client.reply.unsent()
    }

    fn may_call(&self, request: Request<'_>) -> Option<bool> {
        let row = self.engine.commands.find(request).ok()?;
        let client = &self.engine.clients[self.id];
        Some(client.login.check(Some(client.database), row, request).is_ok())
    }

    fn set_targets(&mut self, targets: Targets) {
        self.targets = targets;
    }

    fn reply(&mut self) -> &mut Reply {
        &mut self.engine.clients[self.caller].reply
    }
}
