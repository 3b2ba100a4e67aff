//! TIME.

use super::Handler;
use crate::command_table;
use crate::commands::{Args, Command, CommandResult};
use crate::engine::{ClientId, Engine};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns the Unix time, in seconds and microseconds.
    "time" "", Exactly(1), LOADING | FAST, [] => time;
};

fn time(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let (micros, reply) = (engine.store.now.unix_micros(), &mut engine.clients[id].reply);
    reply.array(2);
    reply.bulk_integer(micros / 1_000_000);
    reply.bulk_integer(micros % 1_000_000);
    Ok(())
}
