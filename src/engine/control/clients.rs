//! Commands that end what a client follows or waits for.

use super::Handler;
use crate::acl::Login;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult, Keyword};
use crate::engine::{ClientId, Engine};
use crate::resp::Protocol;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Puts the connection back as it was when it was made.
    "reset" "", Exactly(1), NOSCRIPT | LOADING | FAST | NO_AUTH | ALLOW_BUSY | NOT_QUEUED | ALLOW_SUBSCRIBED, [] => reset;
    /// Ends another connection's blocking command.
    "client|unblock" "id [TIMEOUT | ERROR]", AtLeast(3), ADMIN | NOSCRIPT | LOADING, [] => unblock;
};

fn reset(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.leave_modes(id);
    let client = &mut engine.clients[id];
    client.database = 0;
    client.reply.protocol = Protocol::Resp2;
    client.login = Login::by_default(engine.acl.users.default_user());
    client.labels.name = Default::default();
    client.reply.status("RESET");
    Ok(())
}

fn unblock(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    if args.remaining() > 2 {
        return Err(CommandError::subcommand_syntax(args.command_name()));
    }
    let serial = args.integer();
    let error = match args.keyword().as_ref().map(Keyword::as_bytes) {
        None | Some(b"timeout") => None,
        Some(b"error") => Some(CommandError::Unblocked),
        Some(_) => return Err(CommandError::UnblockReason),
    };
    let target = engine.clients.with_serial(serial?);
    let was_blocked = target.is_some_and(|target| engine.give_up_waiting(target, error));
    engine.clients[id].reply.flag(was_blocked);
    Ok(())
}
