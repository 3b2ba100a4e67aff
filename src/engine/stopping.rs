//! Stops the server without losing what it has acknowledged: replicas catch up, then files do.

use std::time::Duration;

use super::Engine;
use crate::clients::{ClientId, State};
use crate::commands::{CommandError, CommandResult};
use crate::config::ShutdownOption;
use crate::persistence::{FinalSave, Persistence};

/// A checkpoint spares the next start-up a long replay, but a stop is to take only a few seconds.
const CHECKPOINT_WAIT: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy)]
pub(super) struct Shutdown {
    pub save: FinalSave,
    /// It goes ahead even if data would be lost.
    pub is_forced: bool,
    /// For replicas, and for a checkpoint.
    pub may_wait: bool,
}

/// A shutdown that waits for replicas or a checkpoint, while writes are paused.
pub(super) struct Stopping {
    shutdown: Shutdown,
    /// What replicas must acknowledge.
    offset: u64,
    deadline_nanos: u64,
    checkpoint_deadline_nanos: u64,
    /// They are answered only if the server goes on.
    askers: Vec<ClientId>,
}

impl Engine {
    /// Does what SHUTDOWN does with these options, or adds NOW to one that is waiting already. If
    /// the final save fails, that is logged and the engine goes on.
    pub fn shut_down(&mut self, options: &[ShutdownOption]) {
        let has = |option| options.contains(&option);
        let save = match () {
            () if has(ShutdownOption::Save) => FinalSave::Always,
            () if has(ShutdownOption::NoSave) => FinalSave::Never,
            () => FinalSave::IfConfigured,
        };
        let shutdown = match &self.stopping {
            Some(stopping) => Shutdown { may_wait: false, ..stopping.shutdown },
            None => Shutdown {
                save,
                is_forced: has(ShutdownOption::Force),
                may_wait: !has(ShutdownOption::Now),
            },
        };
        let _ = self.begin_shutdown(shutdown, None);
    }

    pub(super) fn begin_shutdown(
        &mut self,
        shutdown: Shutdown,
        asker: Option<ClientId>,
    ) -> CommandResult {
        if let Some(busy) = &self.scripts.busy {
            if shutdown.save != FinalSave::Never {
                return Err(busy.refusal());
            }
            self.with_persistence(Persistence::close_without_saving);
            self.is_stopped = true;
            return Ok(());
        }
        let offset = self.replication.offset(&self.propagation);
        let timeout = self.config.shutdown_timeout;
        let is_replica_behind = self.replication.has_replica_behind(&self.clients, offset);
        if !shutdown.may_wait
            || timeout == 0
            || !is_replica_behind && !self.awaits_checkpoint(shutdown)
        {
            return self.stop(shutdown);
        }
        let awaited = if is_replica_behind { "replicas to catch up" } else { "a checkpoint" };
        tracing::info!("Waiting for {awaited} before shutting down.");
        let stopping = self.stopping.get_or_insert_with(|| Stopping {
            shutdown,
            offset,
            deadline_nanos: self.now.after(Duration::from_secs(timeout)),
            checkpoint_deadline_nanos: self.now.after(CHECKPOINT_WAIT),
            askers: Vec::new(),
        });
        stopping.shutdown = shutdown;
        stopping.askers.extend(asker);
        if let Some(id) = asker {
            self.clients[id].state = State::Suspended;
        }
        self.clients.pause.set_for_shutdown(true);
        self.replication.ask_for_acknowledgements();
        Ok(())
    }

    /// Ends a shutdown's wait, if it is over.
    pub(super) fn go_on_stopping(&mut self) {
        let Some(stopping) = self.stopping.as_ref().filter(|_| !self.is_stopped) else { return };
        if self.awaits_checkpoint(stopping.shutdown)
            && self.now.steady_nanos < stopping.checkpoint_deadline_nanos
        {
            return;
        }
        if self.replication.has_replica_behind(&self.clients, stopping.offset) {
            if self.now.steady_nanos < stopping.deadline_nanos {
                return;
            }
            tracing::warn!("A replica is still behind after shutdown-timeout.");
        }
        // A failure is logged, and whoever asked is told.
        let _ = self.stop(stopping.shutdown);
    }

    fn awaits_checkpoint(&self, shutdown: Shutdown) -> bool {
        shutdown.save != FinalSave::Never
            && !self.is_loading()
            && self.persistence.awaits_checkpoint(&self.config)
    }

    /// Returns whether a shutdown was waiting.
    pub(super) fn abort_shutdown(&mut self) -> bool {
        let Some(stopping) = self.stopping.take() else { return false };
        self.clients.pause.set_for_shutdown(false);
        self.clients.schedule_paused();
        for id in stopping.askers {
            self.answer_suspended(id, Some(&CommandError::ShutdownFailed));
        }
        true
    }

    fn stop(&mut self, shutdown: Shutdown) -> CommandResult {
        let position = self.position_to_save();
        if let Err(error) = self.with_persistence(|it, cx| it.close(cx, shutdown.save, position))
            && !shutdown.is_forced
        {
            tracing::warn!("Not shutting down, since data would be lost: {error}");
            self.abort_shutdown();
            return Err(CommandError::ShutdownFailed);
        }
        self.with_persistence(Persistence::cancel_job);
        self.is_stopped = true;
        Ok(())
    }
}
