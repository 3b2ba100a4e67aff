//! One command's entry in COMMAND INFO.

use super::{Listed, keys, write_set};
use crate::commands::{Arity, Flags, Positions};
use crate::resp::Reply;

pub(super) fn write(reply: &mut Reply, command: &Listed) {
    let key_specs = command.spec.map_or(&[][..], |spec| spec.keys);
    let mut flags: Vec<_> =
        flags_of(command).iter_names().map(|(name, _)| name.to_lowercase()).collect();
    if key_specs.iter().any(|keys| !matches!(keys.positions, Positions::Range { .. })) {
        flags.push("movablekeys".into());
    }
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(match command.spec.map_or(Arity::AtLeast(2), |spec| spec.arity) {
        Arity::Exactly(words) => words as i64,
        Arity::AtLeast(words) => -(words as i64),
    });
    write_set(reply, &flags);
    keys::fixed_range(key_specs).into_iter().for_each(|number| reply.integer(number));
    let categories: Vec<_> = command.categories().names().map(|name| format!("@{name}")).collect();
    write_set(reply, &categories);
    // Tips are for clients of a cluster.
    reply.set(0);
    reply.set(key_specs.len());
    if let Some(spec) = command.spec {
        key_specs.iter().for_each(|keys| keys::write_spec(reply, spec, keys));
    }
    reply.array(command.subcommands.len());
    command.subcommands.iter().for_each(|subcommand| write(reply, subcommand));
}

fn flags_of(command: &Listed) -> Flags {
    command.spec.map_or(Flags::empty(), |spec| spec.flags & Flags::OF_REDIS)
}
