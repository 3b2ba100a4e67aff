//! Commands about replicas and clusters, answered as by a lone primary.

use super::Handler;
use crate::command_table;
use crate::commands::{Args, Block, Command, CommandError, CommandResult};
use crate::engine::{ClientId, Engine};
use crate::values::Kind;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Says that the server is a primary, with no replicas.
    "role" "", Exactly(1), NOSCRIPT | LOADING | FAST, [] => role;
    /// Waits for replicas. There are none, so it answers 0 at its timeout.
    "wait" "numreplicas timeout", Exactly(3), BLOCKING, [] => wait;
    /// Is refused: there is no cluster mode.
    "readonly" "", Exactly(1), LOADING | FAST, [] => |_, _, _| Err(CommandError::ClusterDisabled);
    /// Is refused: there is no cluster mode.
    "readwrite" "", Exactly(1), LOADING | FAST, [] => |_, _, _| Err(CommandError::ClusterDisabled);
    /// Is refused: there is no cluster mode.
    "cluster" "subcommand [arg ...]", AtLeast(2), NOSCRIPT, [] => |_, _, _| Err(CommandError::ClusterDisabled);
};

fn role(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let reply = &mut engine.clients[id].reply;
    reply.array(3);
    reply.bulk("master");
    reply.integer(0);
    reply.array(0);
    Ok(())
}

fn wait(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let (replicas, timeout) = (args.integer()?, args.timeout_in_millis()?);
    if replicas > 0 && engine.effects.may_block {
        engine.effects.block = Some(Block::new([], Kind::List, timeout));
    } else {
        engine.clients[id].reply.count(0);
    }
    Ok(())
}
