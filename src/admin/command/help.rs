//! The HELP subcommand of every command that has subcommands, made from their rows.

use super::{Context, Handler};
use crate::command_table;
use crate::commands::{Args, Command, CommandResult, Family};

macro_rules! help_rows {
    ($($name:literal $(@$category:ident)*),+) => {
        command_table! {$(
            /// Lists the subcommands.
            $name "", Exactly(2), LOADING, [] $(@$category)* => help;
        )+}
    };
}

pub const HELP: &[(Family, &[Command<Handler>])] = &[
    (Family::Connection, help_rows!("client|help")),
    (Family::PubSub, help_rows!("pubsub|help")),
    (
        Family::Server,
        help_rows!(
            "acl|help",
            "command|help" @CONNECTION,
            "config|help",
            "debug|help" @ADMIN @DANGEROUS,
            "latency|help",
            "memory|help",
            "module|help",
            "slowlog|help"
        ),
    ),
    (Family::Scripting, help_rows!("function|help", "script|help")),
    (Family::Generic, help_rows!("object|help")),
    (Family::Stream, help_rows!("xgroup|help", "xinfo|help")),
];

fn help(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let prefix = args.command_name().trim_end_matches("help");
    let specs = cx.commands.rows().iter().map(|row| row.spec);
    let subcommands: Vec<_> =
        specs.filter_map(|spec| Some((spec.name.strip_prefix(prefix)?, spec))).collect();
    let reply = &mut *cx.reply;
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
