//! Stops Lua code that has been killed or has run out of time.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use super::error::Failure;
use super::lua::CallStack;
use super::{ScriptError, host};

/// Says whether a script may go on. It is asked often, so it must be cheap.
pub trait Watchdog {
    fn check(&mut self) -> Result<(), ScriptError>;
}

thread_local! {
    /// For work that no client can kill: compiling, and a library's top-level code.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    /// Why the running code has been stopped. Once this is set, each of its steps fails.
    static STOP: RefCell<Option<Failure>> = const { RefCell::new(None) };
}

/// Runs `work`, whose Lua code is stopped with [`ScriptError::LoadTimeout`] after `time`.
pub(super) fn with_deadline<T>(time: Duration, work: impl FnOnce() -> T) -> T {
    /// `work` may end by raising a Lua error, which unwinds.
    struct Lift;
    impl Drop for Lift {
        fn drop(&mut self) {
            DEADLINE.set(None);
        }
    }

    DEADLINE.set(Instant::now().checked_add(time));
    let _lift = Lift;
    work()
}

/// Lua calls this every few steps.
pub(super) fn must_stop(calls: CallStack<'_>) -> bool {
    if is_stopped() {
        return true;
    }
    let verdict = match DEADLINE.get() {
        Some(deadline) if Instant::now() > deadline => Err(ScriptError::LoadTimeout),
        _ => host::check(),
    };
    let Err(error) = verdict else { return false };
    let site = (0..u8::MAX).map_while(|level| calls.site(level)).find(|site| !site.is_native);
    STOP.set(Some(Failure { error, site }));
    true
}

pub(super) fn is_stopped() -> bool {
    STOP.with_borrow(Option::is_some)
}

/// Why the last work was stopped, if it was. Taking it lets Lua code run again.
pub(super) fn take_stop() -> Option<Failure> {
    STOP.take()
}
