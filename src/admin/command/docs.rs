//! COMMAND DOCS, from which redis-cli takes its help and hints.

use super::{Listed, write_set};
use crate::commands::Family;
use crate::commands::usage::{self, Argument, Form};
use crate::resp::Reply;

pub(super) fn write_all(reply: &mut Reply, commands: Vec<&Listed>) {
    reply.map(commands.len());
    for command in commands {
        let arguments = command.spec.map_or_else(Vec::new, |spec| usage::parse(spec.usage));
        let summary = command.spec.map_or("See the subcommands.", |spec| spec.summary);
        let has_arguments = !arguments.is_empty();
        let has_subcommands = !command.subcommands.is_empty();
        reply.bulk(command.name);
        reply.map(2 + usize::from(has_arguments) + usize::from(has_subcommands));
        for word in ["summary", summary, "group", group_name(command.family)] {
            reply.bulk(word);
        }
        write_arguments(reply, &arguments);
        if has_subcommands {
            reply.bulk("subcommands");
            write_all(reply, command.subcommands.iter().collect());
        }
    }
}

fn group_name(family: Family) -> &'static str {
    match family {
        Family::Generic => "generic",
        Family::String => "string",
        Family::Bitmap => "bitmap",
        Family::HyperLogLog => "hyperloglog",
        Family::List => "list",
        Family::Hash => "hash",
        Family::Set => "set",
        Family::SortedSet => "sorted-set",
        Family::Geo => "geo",
        Family::Stream => "stream",
        Family::Connection => "connection",
        Family::Server => "server",
        Family::Transactions => "transactions",
        Family::PubSub => "pubsub",
        Family::Scripting => "scripting",
    }
}

/// One field of a map, or none if there are no arguments.
fn write_arguments(reply: &mut Reply, arguments: &[Argument]) {
    if !arguments.is_empty() {
        reply.bulk("arguments");
        reply.array(arguments.len());
        arguments.iter().for_each(|argument| write_argument(reply, argument));
    }
}

fn write_argument(reply: &mut Reply, argument: &Argument) {
    let (name, kind, parts) = match &argument.form {
        Form::Bare => (argument.token.unwrap_or_default(), "pure-token", &[][..]),
        Form::Placeholder(name) if is_key(name) => (*name, "key", &[][..]),
        Form::Placeholder(name) => (*name, "string", &[][..]),
        Form::Sequence(parts) => ("group", "block", &parts[..]),
        Form::Choice(parts) => ("choice", "oneof", &parts[..]),
    };
    let flags =
        [argument.is_optional.then_some("optional"), argument.repeats.then_some("multiple")];
    let flags: Vec<_> = flags.into_iter().flatten().collect();
    let extras = [argument.token.is_some(), !flags.is_empty(), !parts.is_empty()];
    reply.map(2 + extras.into_iter().map(usize::from).sum::<usize>());
    ["name", &name.to_lowercase(), "type", kind].into_iter().for_each(|word| reply.bulk(word));
    if let Some(token) = argument.token {
        reply.bulk("token");
        reply.bulk(token);
    }
    if !flags.is_empty() {
        reply.bulk("flags");
        write_set(reply, &flags);
    }
    write_arguments(reply, parts);
}

fn is_key(placeholder: &str) -> bool {
    let name = placeholder.trim_end_matches(char::is_numeric);
    name.ends_with("key") || matches!(name, "source" | "destination")
}
