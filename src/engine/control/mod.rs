//! The commands that run other commands or steer several parts at once, and so get the whole engine.

mod clients;
mod config;
mod databases;
mod persistence;
mod replication;
mod scripts;
mod transactions;

use super::Engine;
use crate::clients::ClientId;
use crate::commands::{Args, Command, CommandResult, Family};

pub(super) type Handler = fn(&mut Engine, ClientId, &mut Args<'_>) -> CommandResult;

pub(super) const FAMILIES: &[(Family, &[Command<Handler>])] = &[
    (Family::Connection, clients::COMMANDS),
    (Family::Transactions, transactions::COMMANDS),
    (Family::Scripting, scripts::COMMANDS),
    (Family::Server, config::COMMANDS),
    (Family::Server, databases::COMMANDS),
    (Family::Server, persistence::COMMANDS),
    (Family::Server, scripts::DEBUG_COMMANDS),
    (Family::Server, replication::COMMANDS),
];
