//! CLIENT PAUSE: holds back some commands until a deadline.

use super::id::ClientId;
use crate::commands::Flags;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Writes,
    All,
}

#[derive(Default)]
pub(crate) struct Pause {
    /// With its deadline, in nanoseconds on the steady clock.
    current: Option<(Scope, u64)>,
    /// A shutdown holds back writes too, whatever becomes of the clients' own pause.
    is_for_shutdown: bool,
    /// So does FAILOVER.
    is_for_failover: bool,
    held: Vec<ClientId>,
}

impl Pause {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.current.is_some() || self.is_for_server()
    }

    pub fn set_for_shutdown(&mut self, is_for_shutdown: bool) {
        self.is_for_shutdown = is_for_shutdown;
    }

    pub fn set_for_failover(&mut self, is_for_failover: bool) {
        self.is_for_failover = is_for_failover;
    }

    #[inline]
    fn is_for_server(&self) -> bool {
        self.is_for_shutdown || self.is_for_failover
    }

    #[inline]
    pub fn deadline(&self) -> Option<u64> {
        self.current.map(|(_, deadline)| deadline).or(self.is_for_server().then_some(u64::MAX))
    }

    /// A pause in force is never narrowed or shortened.
    pub fn extend(&mut self, scope: Scope, deadline: u64) {
        let (old_scope, old_deadline) = self.current.unwrap_or((scope, deadline));
        self.current = Some((scope.max(old_scope), deadline.max(old_deadline)));
    }

    /// Whether it holds back a command with these flags.
    pub fn applies_to(&self, flags: Flags) -> bool {
        let scope = self.current.map(|(scope, _)| scope);
        scope.or(self.is_for_server().then_some(Scope::Writes)).is_some_and(|scope| {
            scope == Scope::All
                || flags.intersects(Flags::WRITE | Flags::MAY_WRITE | Flags::MAY_REPLICATE)
        })
    }

    pub fn hold(&mut self, id: ClientId) {
        self.held.push(id);
    }

    /// Ends the pause that clients asked for.
    pub fn end(&mut self) {
        self.current = None;
    }

    /// Oldest first. Those to whom a pause still applies are held again when they run.
    pub fn take_held(&mut self) -> Vec<ClientId> {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_only_grows() {
        let mut pause = Pause::default();
        pause.extend(Scope::Writes, 9);
        assert!(pause.applies_to(Flags::MAY_REPLICATE) && !pause.applies_to(Flags::READONLY));
        pause.extend(Scope::All, 5);
        pause.extend(Scope::Writes, 1);
        assert!(pause.applies_to(Flags::READONLY));
        assert_eq!(pause.deadline(), Some(9));
    }

    #[test]
    fn a_shutdown_holds_writes_back_after_the_clients_pause_has_ended() {
        let mut pause = Pause::default();
        pause.extend(Scope::All, 5);
        pause.set_for_shutdown(true);
        pause.end();
        assert!(pause.applies_to(Flags::WRITE) && !pause.applies_to(Flags::READONLY));
        pause.set_for_shutdown(false);
        assert!(!pause.is_on());
    }
}
