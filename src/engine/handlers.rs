//! Joins every family's rows into the one command table, and calls each handler with the context
//! of its family.

use super::{Engine, control};
use crate::acl::Setting;
use crate::admin::{
    acl, client, command, connection, debug, diagnostics, digest, extents, functions, memory,
    pubsub, scripts,
};
use crate::clients::{ClientId, Modes};
use crate::commands::long_elements::finish_reply;
use crate::commands::{
    self, Args, Command, CommandResult, CommandTable, Context, Family, Flags, RenameError, Row,
    Spec,
};
use crate::resp::Request;

#[derive(Clone, Copy)]
pub(super) enum Handler {
    Data(commands::Handler),
    Admin(Admin),
    Control(control::Handler),
}

#[derive(Clone, Copy)]
pub(super) enum Admin {
    Acl(acl::Handler),
    Client(client::Handler),
    Command(command::Handler),
    Connection(connection::Handler),
    Debug(debug::Handler),
    Diagnostics(diagnostics::Handler),
    Memory(memory::Handler),
    PubSub(pubsub::Handler),
    Scripts(scripts::Handler),
}

type Rows = Vec<(Family, &'static Spec, Handler)>;

/// Every command, under the names that `rename-command` gives.
pub fn command_table(renames: &[(Vec<u8>, Vec<u8>)]) -> Result<CommandTable, RenameError> {
    CommandTable::new(all_rows().into_iter().map(|(family, spec, _)| (family, spec)), renames)
}

/// By [`Row::index`].
pub(super) fn handlers() -> Box<[Handler]> {
    all_rows().into_iter().map(|(_, _, handler)| handler).collect()
}

fn all_rows() -> Rows {
    let admin = [
        rows(
            &[
                (Family::Connection, connection::COMMANDS),
                (Family::Server, connection::ABOUT_SERVER),
            ],
            Admin::Connection,
        ),
        rows(
            &[(Family::Connection, acl::LOGIN_COMMANDS), (Family::Server, acl::COMMANDS)],
            Admin::Acl,
        ),
        rows(&[(Family::Connection, client::COMMANDS)], Admin::Client),
        rows(&[(Family::PubSub, pubsub::COMMANDS)], Admin::PubSub),
        rows(
            &[
                (Family::Server, debug::COMMANDS),
                (Family::Server, digest::COMMANDS),
                (Family::Server, extents::COMMANDS),
            ],
            Admin::Debug,
        ),
        rows(
            &[(Family::Scripting, scripts::COMMANDS), (Family::Scripting, functions::COMMANDS)],
            Admin::Scripts,
        ),
        rows(&[(Family::Server, command::COMMANDS)], Admin::Command),
        rows(&[(Family::Server, memory::COMMANDS)], Admin::Memory),
        rows(&[(Family::Server, diagnostics::COMMANDS)], Admin::Diagnostics),
    ];
    // HELP lists subcommands in this order, so its own rows come last.
    let data = rows(commands::FAMILIES, Handler::Data);
    let control = rows(control::FAMILIES, Handler::Control);
    [data, admin.concat(), control, rows(command::HELP, Admin::Command)].concat()
}

fn rows<H: Copy, Wrapped: Into<Handler>>(
    families: &[(Family, &'static [Command<H>])],
    wrap: fn(H) -> Wrapped,
) -> Rows {
    let each = |&(family, rows): &(Family, &'static [Command<H>])| {
        rows.iter().map(move |row| (family, &row.spec, wrap(row.run).into()))
    };
    families.iter().flat_map(each).collect()
}

impl From<Admin> for Handler {
    fn from(handler: Admin) -> Self {
        Self::Admin(handler)
    }
}

impl Engine {
    /// Whether a command needs nothing but a database.
    #[inline]
    pub(super) fn is_on_data(&self, row: Row) -> bool {
        matches!(self.handlers[usize::from(row.index)], Handler::Data(_))
    }

    #[inline]
    pub(super) fn run_handler(
        &mut self,
        id: ClientId,
        may_park: bool,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        let args = &mut Args::new(row.spec.name, request.skip(row.name_words.into()));
        self.effects.is_propagating = self.propagation.is_on();
        match self.handlers[usize::from(row.index)] {
            Handler::Data(handler) => {
                let client = &mut self.clients[id];
                self.store.begin_attempt(may_park.then(|| std::mem::take(&mut client.retry)));
                let mut db = self.store.db(client.database);
                db.counts_hits = row.spec.flags.contains(Flags::READONLY);
                db.touches = !client.modes.contains(Modes::NO_TOUCH);
                let reply = &mut client.reply;
                let effects = &mut self.effects;
                let config = &self.config;
                let deferred_before = effects.deferred.len();
                let start = reply.mark();
                let mut cx = Context { db, reply, effects, config, deferred_before };
                let result = handler(&mut cx, args).and_then(|()| finish_reply(&mut cx, start));
                drop(cx);
                self.store.end_attempt();
                result.map_err(|error| {
                    self.effects.deferred.truncate(deferred_before);
                    if self.store.is_replaying() {
                        args.name_unknown_option(request, error)
                    } else {
                        error
                    }
                })
            }
            Handler::Admin(handler) => self.run_admin(handler, id, args),
            Handler::Control(handler) => handler(self, id, args),
        }
    }

    #[inline(never)]
    fn run_admin(&mut self, handler: Admin, id: ClientId, args: &mut Args<'_>) -> CommandResult {
        let Self { clients, store, followers, metrics, effects, replication, .. } = self;
        let config = &self.config;
        let commands = &self.commands;
        let now = self.now;
        let may_block = effects.may_block;
        match handler {
            Admin::Acl(run) => {
                let is_in_exec = self.propagation.is_in_group() && self.scripts.busy.is_none();
                let setting = if is_in_exec { Setting::Multi } else { Setting::TopLevel };
                run(&mut self.acl_context(id, setting), args)
            }
            Admin::Client(run) => {
                let users = &self.acl.users;
                let outcome =
                    run(&mut client::Context { id, clients, followers, users, now }, args);
                self.update_observation();
                outcome
            }
            Admin::Command(run) => {
                run(&mut command::Context { commands, reply: &mut clients[id].reply }, args)
            }
            Admin::Connection(run) => run(
                &mut connection::Context { client: &mut clients[id], config, now: store.now },
                args,
            ),
            Admin::Debug(run) => {
                run(&mut debug::Context { client: &mut clients[id], store, effects, config }, args)
            }
            Admin::Diagnostics(run) => {
                let client = &mut clients[id];
                let cx =
                    &mut diagnostics::Context { id, client, metrics, commands, config, may_block };
                run(cx, args)
            }
            Admin::Memory(run) => {
                let stats = &metrics.stats;
                let surroundings = &self.surroundings;
                run(&mut memory::Context { id, clients, store, stats, surroundings }, args)
            }
            Admin::PubSub(run) => {
                let pubsub = &mut followers.pubsub;
                let stream = &mut self.propagation;
                let cx = &mut pubsub::Context {
                    id,
                    clients,
                    pubsub,
                    replication,
                    stream,
                    config,
                    now,
                    may_block,
                };
                let outcome = run(cx, args);
                self.update_observation();
                outcome
            }
            Admin::Scripts(run) => {
                let cache = &mut self.scripts.cache;
                let libraries = &mut self.scripts.libraries;
                let reply = &mut clients[id].reply;
                let busy = self.scripts.busy.as_deref_mut();
                run(
                    &mut scripts::Context { reply, cache, libraries, busy, store, config, now },
                    args,
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::OwnedRequest;

    fn name_of(found: Result<Row, commands::CommandError>) -> Option<&'static str> {
        found.ok().map(|row| row.spec.name)
    }

    #[test]
    fn every_row_is_found_by_its_own_name() {
        let table = command_table(&[]).expect("no renames");
        for row in table.rows() {
            let words: OwnedRequest = row.spec.name.to_uppercase().split('|').collect();
            assert_eq!(table.find(words.borrow()).expect(row.spec.name).index, row.index);
        }
    }

    #[test]
    fn a_replayed_command_is_found_under_either_name() {
        let table = command_table(&[(b"set".into(), b"put".into())]).expect("a valid rename");
        let [old, new] = ["SET", "PUT"].map(|name| OwnedRequest::from_iter([name]));
        assert_eq!(name_of(table.find(old.borrow())), None);
        assert_eq!(name_of(table.find_replayed(old.borrow())), Some("set"));
        assert_eq!(name_of(table.find_replayed(new.borrow())), Some("set"));
    }
}
