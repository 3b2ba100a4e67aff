//! What a command must pass before it may run, or even wait.

use super::Engine;
use super::origin::Origin;
use crate::acl::Setting;
use crate::admin::acl::log_denial;
use crate::admin::debug::require_enabled;
use crate::alloc;
use crate::clients::{ClientId, Modes};
use crate::commands::{CommandError, CommandResult, Family, Flags, LONGEST_NAME_WITH_VM, Row};
use crate::resp::Request;

impl Engine {
    #[inline(always)]
    pub(super) fn check(
        &mut self,
        id: ClientId,
        origin: Origin,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        match origin {
            Origin::Client => self.check_from_client(id, row, request),
            Origin::ClientDuringScript => {
                self.check_from_client(id, row, request)?;
                self.check_during_script(id, row)
            }
            // These were checked when their client sent them, but its user may have changed since.
            Origin::Unblocked | Origin::Exec => self.check_permissions(id, origin, row, request),
            Origin::Script => self.check_from_script(id, row, request),
            Origin::Primary | Origin::Aof => self.check_replayed(id, origin, row, request),
        }
    }

    #[inline(always)]
    fn check_from_client(&mut self, id: ClientId, row: Row, request: Request<'_>) -> CommandResult {
        let client = &mut self.clients[id];
        client.last_command = Some(row.spec);
        row.check_arity(request)?;
        let is_plain = client.is_plain();
        self.check_permissions(id, Origin::Client, row, request)?;
        if request.may_exceed(LONGEST_NAME_WITH_VM) {
            self.check_keys_of_big_request(id, row, request)?;
        }
        if self.store.is_replica() || self.config.min_replicas_to_write > 0 {
            self.check_against_role(id, row, request)?;
        }
        if self.store.is_loading() || self.persistence.is_failing() {
            self.check_against_files(id, row, request)?;
        }
        if is_plain { Ok(()) } else { self.check_against_modes(id, row) }
    }

    #[inline(always)]
    fn check_permissions(
        &mut self,
        id: ClientId,
        origin: Origin,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        if self.clients[id].login.may_do_anything() {
            return Ok(());
        }
        self.check_restricted(id, origin, row, request)
    }

    #[inline(never)]
    fn check_restricted(
        &mut self,
        id: ClientId,
        origin: Origin,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        let client = &self.clients[id];
        if client.login.needs_password() && !row.has(Flags::NO_AUTH) {
            return Err(CommandError::NotAuthenticated);
        }
        // A queued SELECT may yet change the database. EXEC checks each command again.
        let is_queued = client.transaction.is_some() && !row.has(Flags::NOT_QUEUED);
        let database = (!is_queued).then_some(client.database);
        let Err(denial) = client.login.check(database, row, request) else { return Ok(()) };
        let setting = match origin {
            Origin::Script => Setting::Script,
            _ if origin == Origin::Exec || client.transaction.is_some() => Setting::Multi,
            _ => Setting::TopLevel,
        };
        let cx = &mut self.acl_context(self.scripts.caller_behind(id), setting);
        Err(match (origin, log_denial(cx, denial, row, request)) {
            (Origin::Script, CommandError::NoPermission(why)) => {
                CommandError::NoPermissionInScript(why)
            }
            (Origin::Exec, CommandError::NoPermission(why)) => {
                CommandError::NoPermissionAnyMore(why)
            }
            (_, error) => error,
        })
    }

    /// Only commands that neither read nor change data run, so that the script stays atomic.
    fn check_during_script(&self, id: ClientId, row: Row) -> CommandResult {
        let is_queued = self.clients[id].transaction.is_some() && !row.has(Flags::NOT_QUEUED);
        match &self.scripts.busy {
            Some(busy) if is_queued || !row.has(Flags::ALLOW_BUSY) => Err(busy.refusal()),
            _ => Ok(()),
        }
    }

    fn check_from_script(&mut self, id: ClientId, row: Row, request: Request<'_>) -> CommandResult {
        if !row.spec.arity.allows(request.len()) {
            return Err(CommandError::WrongArityInScript);
        }
        if row.has(Flags::NOSCRIPT) && !self.is_allowed_for_testing(id, row) {
            return Err(CommandError::NotInScript);
        }
        if !self.store.is_replaying() && self.is_too_stale_for(row) {
            return Err(CommandError::StaleInScript);
        }
        self.check_permissions(id, Origin::Script, row, request)?;
        if request.may_exceed(LONGEST_NAME_WITH_VM) {
            self.check_keys_of_big_request(id, row, request)?;
        }
        let writes_allowed =
            if row.has(Flags::WRITE) { self.check_writes_are_allowed() } else { Ok(()) };
        self.scripts.rules.admit(row.spec.flags, alloc::used_bytes(), writes_allowed)
    }

    /// Only for a caller who may use DEBUG itself.
    fn is_allowed_for_testing(&self, id: ClientId, row: Row) -> bool {
        let caller = &self.clients[self.scripts.caller_behind(id)];
        self.scripts.allows_testing_commands
            && row.has(Flags::SCRIPT_TESTING)
            && require_enabled(&self.config, caller).is_ok()
    }

    fn check_replayed(
        &mut self,
        id: ClientId,
        origin: Origin,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        self.clients[id].last_command = Some(row.spec);
        row.check_arity(request)?;
        let is_replayable =
            self.is_on_data(row) || row.has(Flags::WRITE | Flags::MAY_WRITE | Flags::REPLAYABLE);
        // The AOF's reader has taken out each MULTI and EXEC that make a pair.
        let is_stray = origin == Origin::Aof && row.family == Family::Transactions;
        if is_replayable && !is_stray { Ok(()) } else { Err(CommandError::NotReplayable) }
    }

    fn check_against_modes(&self, id: ClientId, row: Row) -> CommandResult {
        let client = &self.clients[id];
        if client.transaction.is_some() && row.has(Flags::NO_MULTI) {
            return Err(CommandError::NotInTransaction);
        }
        if client.is_resp2_subscriber() && !row.has(Flags::ALLOW_SUBSCRIBED) {
            return Err(CommandError::NotWhileSubscribed(row.spec.name));
        }
        if client.modes.contains(Modes::MONITOR)
            && row.has(Flags::WRITE | Flags::MAY_WRITE | Flags::READONLY)
        {
            return Err(CommandError::NotWhileMonitoring);
        }
        Ok(())
    }

    /// For a script, whose writes cannot be known beforehand.
    pub(super) fn check_writes_are_allowed(&self) -> CommandResult {
        if self.store.is_replaying() {
            return Ok(());
        }
        self.replication.check_role_allows_writes(self.replication_view())?;
        self.persistence.check_writes_are_kept(&self.config)
    }

    /// Whether this is a replica without its primary, which is not to serve what it has.
    pub(super) fn is_stale(&self) -> bool {
        self.store.is_replica()
            && (!self.config.replica_serve_stale_data || self.replication.has_stopped_following())
            && !self.replication.is_in_step(&self.store)
    }

    /// The error for a command that is refused because the replica [`Self::is_stale`].
    pub(super) fn stale_error(&self) -> CommandError {
        let cause = self.replication.stop_cause();
        cause.map_or(CommandError::PrimaryDown, |it| CommandError::ReplicationStopped(it.into()))
    }

    fn is_too_stale_for(&self, row: Row) -> bool {
        self.is_stale() && !row.has(Flags::LOADING | Flags::ADMIN)
    }

    /// Refuses what a replica, or a primary short of replicas, may not do.
    fn check_against_role(&self, id: ClientId, row: Row, request: Request<'_>) -> CommandResult {
        let executed = self.clients[id].transaction_run_by(row);
        // Such a script will be refused, so the rest of its transaction must not run either.
        let has_writing_script = match executed {
            Some(queue) => {
                queue.commands().any(|(row, request)| self.declares_writes(row, request))
            }
            None => self.clients[id].transaction.is_some() && self.declares_writes(row, request),
        };
        if has_writing_script
            || executed.map_or(row.spec.flags, |queue| queue.flags()).contains(Flags::WRITE)
        {
            self.replication.check_role_allows_writes(self.replication_view())?;
        }
        // A script's own flags decide, once it has been found.
        let is_refused = |row: Row| {
            let runs_script = row.family == Family::Scripting && row.name_words == 1;
            !runs_script && self.is_too_stale_for(row)
        };
        // The replica may have lost its primary since the commands were queued.
        let mut queued = executed.into_iter().flat_map(|queue| {
            queue.commands().map(|(row, _)| row).chain(queue.spilled_rows().iter().copied())
        });
        if is_refused(row) || self.is_stale() && queued.any(is_refused) {
            return Err(self.stale_error());
        }
        Ok(())
    }

    /// Refuses a command while data is being loaded, or a write that could not be kept.
    #[cold]
    fn check_against_files(&self, id: ClientId, row: Row, request: Request<'_>) -> CommandResult {
        let check = |(database, row, request): (usize, Row, Request<'_>)| {
            if self.store.is_loading() && !row.spec.flags.contains(Flags::LOADING) {
                return Err(CommandError::Loading);
            }
            self.persistence.check_command(&self.config, database, row, request)
        };
        let client = &self.clients[id];
        match client.transaction_run_by(row) {
            None => check((client.database, row, request)),
            Some(queue) => {
                // With only EXEC's own words to go by, a spilled write is refused if any could be.
                let spilled =
                    queue.spilled_rows().iter().map(|&row| (client.database, row, request));
                let others = queue.by_database(client.database, self.config.databases);
                spilled.chain(others).try_for_each(check)
            }
        }
    }
}
