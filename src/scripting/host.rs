//! What a running script can ask of the server, and how its Lua functions reach that.

use std::cell::Cell;

use scoped_tls_hkt::scoped_thread_local;

use super::lua::Frame;
use super::{ScriptError, Watchdog};
use crate::resp::{Protocol, Reply, Request};

bitflags::bitflags! {
    /// Where a script's writes are passed on to. The bits are those of `redis.set_repl`.
    #[derive(Clone, Copy)]
    pub struct Targets: i32 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}

pub trait Host: Watchdog {
    /// Runs a command, and returns its reply as `protocol` encodes it.
    fn call(&mut self, request: Request<'_>, protocol: Protocol) -> &[u8];
    /// Whether `request` is allowed for the script's user. `None` if it names no command.
    fn may_call(&self, request: Request<'_>) -> Option<bool>;
    /// Says where the writes that follow are to go.
    fn set_targets(&mut self, targets: Targets);
    /// Where the script's result goes.
    fn reply(&mut self) -> &mut Reply;
}

// Lua's functions outlive any one run, so they cannot capture what is borrowed only for that run.
scoped_thread_local!(static mut HOST: for<'a> &'a mut (dyn Host + 'a));

thread_local! {
    /// The protocol in which the running script sees replies, as `redis.setresp` chose it.
    pub(super) static PROTOCOL: Cell<Protocol> = const { Cell::new(Protocol::Resp2) };
}

pub(super) fn hosted_by<T>(host: &mut dyn Host, run: impl FnOnce() -> T) -> T {
    PROTOCOL.set(Protocol::Resp2);
    HOST.set(host, run)
}

/// `ask` must run no Lua code.
#[inline]
pub(super) fn with_host<T>(lua: &Frame, ask: impl FnOnce(&mut dyn Host) -> T) -> T {
    if !HOST.is_set() {
        lua.fail("the server cannot be called while a library is loading");
    }
    HOST.with(|host| ask(host))
}

/// Asks the host's watchdog, unless there is no host or it is in use.
pub(super) fn check() -> Result<(), ScriptError> {
    if HOST.is_set() { HOST.with(|host| host.check()) } else { Ok(()) }
}
