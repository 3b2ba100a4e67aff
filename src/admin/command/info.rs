//! One command's entry in COMMAND INFO.

use super::{Listed, keys, write_set};
use crate::commands::{Arity, Family, Flags, Positions};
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
    write_set(reply, &categories(command));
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

/// The ACL categories that follow from a command's family and flags.
pub(super) fn categories(command: &Listed) -> Vec<&'static str> {
    let has = |flag| flags_of(command).contains(flag);
    let of_family = match command.family {
        Family::Generic => Some("@keyspace"),
        Family::String => Some("@string"),
        Family::Bitmap => Some("@bitmap"),
        Family::HyperLogLog => Some("@hyperloglog"),
        Family::List => Some("@list"),
        Family::Hash => Some("@hash"),
        Family::Set => Some("@set"),
        Family::SortedSet => Some("@sortedset"),
        Family::Geo => Some("@geo"),
        Family::Stream => Some("@stream"),
        Family::Connection => Some("@connection"),
        Family::Transactions => Some("@transaction"),
        Family::PubSub => Some("@pubsub"),
        Family::Scripting => Some("@scripting"),
        Family::Server => None,
    };
    let categories = [
        has(Flags::READONLY).then_some("@read"),
        has(Flags::WRITE).then_some("@write"),
        of_family.filter(|_| command.spec.is_some()),
        has(Flags::ADMIN).then_some("@admin"),
        Some(if has(Flags::FAST) { "@fast" } else { "@slow" }),
        has(Flags::BLOCKING).then_some("@blocking"),
        has(Flags::ADMIN).then_some("@dangerous"),
    ];
    categories.into_iter().flatten().collect()
}
