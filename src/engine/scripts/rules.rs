//! What a running script may still do: it depends on how it was called, on the flags that it
//! declares, and on whether it has written yet.

use crate::commands::{CommandError, CommandResult, Flags};
use crate::scripting::{ScriptError, ScriptFlags};

#[derive(Default)]
pub(in crate::engine) struct Rules {
    is_read_only: bool,
    /// Memory was above `maxmemory` when it started, and it has not declared `allow-oom`.
    may_not_grow: bool,
    /// What it loads and writes counts as its own memory, unless that can be swapped out.
    most_used_bytes: usize,
    has_written: bool,
}

impl Rules {
    pub fn new(
        flags: ScriptFlags,
        is_called_read_only: bool,
        is_out_of_memory: bool,
        most_used_bytes: usize,
    ) -> Self {
        Self {
            is_read_only: is_called_read_only || flags.contains(ScriptFlags::NO_WRITES),
            may_not_grow: is_out_of_memory && !flags.contains(ScriptFlags::ALLOW_OOM),
            most_used_bytes,
            has_written: false,
        }
    }

    pub fn has_written(&self) -> bool {
        self.has_written
    }

    /// Lets a command with these `flags` through, or refuses it. `writes_allowed` is whether the
    /// server takes writes now.
    pub fn admit(
        &mut self,
        flags: Flags,
        used_bytes: usize,
        writes_allowed: CommandResult,
    ) -> CommandResult {
        if used_bytes > self.most_used_bytes {
            return Err(ScriptError::OutOfMemory.into());
        }
        if !flags.contains(Flags::WRITE) {
            return Ok(());
        }
        if self.is_read_only {
            return Err(CommandError::WriteInReadOnlyScript);
        }
        // Refusing a later write would leave the script half done.
        if !self.has_written {
            writes_allowed?;
            if flags.contains(Flags::DENYOOM) && self.may_not_grow {
                return Err(CommandError::OutOfMemory);
            }
        }
        self.has_written = true;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GROWS: Flags = Flags::WRITE.union(Flags::DENYOOM);

    #[test]
    fn only_the_first_write_is_refused_for_the_state_of_the_server() {
        let mut rules = Rules::new(ScriptFlags::empty(), false, true, 100);
        assert!(matches!(rules.admit(GROWS, 0, Ok(())), Err(CommandError::OutOfMemory)));
        assert!(rules.admit(Flags::WRITE, 0, Err(CommandError::ReadOnlyReplica)).is_err());
        assert!(!rules.has_written());
        assert!(rules.admit(Flags::WRITE, 0, Ok(())).is_ok());
        assert!(rules.admit(GROWS, 0, Err(CommandError::ReadOnlyReplica)).is_ok());
    }

    #[test]
    fn a_read_only_script_reads_until_it_has_too_much_memory() {
        let mut rules = Rules::new(ScriptFlags::NO_WRITES, false, false, 100);
        assert!(rules.admit(Flags::READONLY, 100, Ok(())).is_ok());
        assert!(rules.admit(Flags::WRITE, 0, Ok(())).is_err());
        assert!(rules.admit(Flags::READONLY, 101, Ok(())).is_err());
    }
}
