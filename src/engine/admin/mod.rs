//! The commands that steer connections and the server, and so need more than a database.

mod client;
mod client_list;
mod command;
mod config;
mod connection;
mod databases;
mod debug;
mod diagnostics;
mod extents;
mod functions;
mod info;
mod memory;
mod object;
mod persistence;
mod pubsub;
mod scripts;
mod streams;
mod time;
mod topology;
mod transactions;

pub(super) use info::Fields;

use super::{ClientId, Engine};
use crate::commands::{Args, Command, CommandResult, Family};

pub(super) type Handler = fn(&mut Engine, ClientId, &mut Args<'_>) -> CommandResult;

pub(super) const FAMILIES: &[(Family, &[Command<Handler>])] = &[
    (Family::Connection, connection::COMMANDS),
    (Family::Connection, client::COMMANDS),
    (Family::Transactions, transactions::COMMANDS),
    (Family::PubSub, pubsub::COMMANDS),
    (Family::Server, config::COMMANDS),
    (Family::Server, databases::COMMANDS),
    (Family::Server, debug::COMMANDS),
    (Family::Server, extents::COMMANDS),
    (Family::Scripting, scripts::COMMANDS),
    (Family::Scripting, functions::COMMANDS),
    (Family::Server, command::COMMANDS),
    (Family::Server, memory::COMMANDS),
    (Family::Server, time::COMMANDS),
    (Family::Generic, object::COMMANDS),
    (Family::Stream, streams::COMMANDS),
    (Family::Server, diagnostics::COMMANDS),
    (Family::Server, info::COMMANDS),
    (Family::Server, persistence::COMMANDS),
    (Family::Server, topology::COMMANDS),
];

/// The HELP subcommand of any command, from its rows.
fn help(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let prefix = args.command_name().trim_end_matches("help");
    let specs = engine.commands.rows().iter().map(|row| row.spec);
    let subcommands: Vec<_> =
        specs.filter_map(|spec| Some((spec.name.strip_prefix(prefix)?, spec))).collect();
    let reply = &mut engine.clients[id].reply;
    reply.array(1 + 2 * subcommands.len());
    let command = prefix.trim_end_matches('|').to_uppercase();
    reply
        .status(format_args!("{command} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    for (name, spec) in subcommands {
        reply.status(format!("{} {}", name.to_uppercase(), spec.usage).trim_end());
        reply.status(format_args!("    {}", spec.summary));
    }
    Ok(())
}
