//! What COMMAND says about keys.

use super::{Context, write_set};
use crate::commands::{Args, CommandError, CommandResult, KeySpec, Positions, Spec};
use crate::resp::Reply;

/// First key, last key and step, of the keys whose places do not depend on other arguments.
pub(super) fn fixed_range(key_specs: &[KeySpec]) -> [i64; 3] {
    let ranges = key_specs.iter().filter_map(|keys| match keys.positions {
        Positions::Range { first, last, step } => Some([first as i64, last as i64, step as i64]),
        _ => None,
    });
    // A place counted from the end is later than any counted from the start.
    let later = |a: i64, b: i64| a.cast_unsigned().max(b.cast_unsigned()).cast_signed();
    ranges.reduce(|a, b| [a[0].min(b[0]), later(a[1], b[1]), a[2]]).unwrap_or_default()
}

pub(super) fn write_spec(reply: &mut Reply, spec: &Spec, keys: &KeySpec) {
    reply.map(3);
    reply.bulk("flags");
    write_set(reply, keys.access(spec.flags, None).flags());
    let mut step = |name: &str, kind: &str, fields: &[(&str, i64)]| {
        reply.bulk(name);
        reply.map(2);
        ["type", kind, "spec"].into_iter().for_each(|word| reply.bulk(word));
        reply.map(fields.len() + usize::from(kind == "keyword"));
        if kind == "keyword" {
            ["keyword", "STREAMS"].into_iter().for_each(|word| reply.bulk(word));
        }
        for &(name, number) in fields {
            reply.bulk(name);
            reply.integer(number);
        }
    };
    match keys.positions {
        Positions::Range { first, last, step: stride } => {
            let last = if last < 0 { last as i64 } else { last as i64 - first as i64 };
            step("begin_search", "index", &[("index", first as i64)]);
            step(
                "find_keys",
                "range",
                &[("lastkey", last), ("keystep", stride as i64), ("limit", 0)],
            );
        }
        Positions::Counted { index, step: stride } => {
            step("begin_search", "index", &[("index", index as i64)]);
            step(
                "find_keys",
                "keynum",
                &[("keynumidx", 0), ("firstkey", 1), ("keystep", stride as i64)],
            );
        }
        Positions::AfterStreams(index) => {
            step("begin_search", "keyword", &[("startfrom", index as i64)]);
            step("find_keys", "range", &[("lastkey", -1), ("keystep", 1), ("limit", 2)]);
        }
        Positions::Found(_) => {
            step("begin_search", "unknown", &[]);
            step("find_keys", "unknown", &[]);
        }
    }
}

pub(super) fn getkeys(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    with_flags: bool,
) -> CommandResult {
    let request = args.unread();
    let spec = cx.commands.find(request).map_err(|_| CommandError::InvalidCommand)?.spec;
    if spec.keys.is_empty() {
        return Err(CommandError::CommandHasNoKeys);
    }
    if !spec.arity.allows(request.len()) {
        return Err(CommandError::InvalidCommandArity);
    }
    let found = || spec.keys.iter().flat_map(|keys| keys.keys(request).map(move |key| (key, keys)));
    let count = found().count();
    if count == 0 {
        return Err(CommandError::InvalidCommandArguments);
    }
    let reply = &mut *cx.reply;
    reply.array(count);
    for (key, keys) in found() {
        if !with_flags {
            reply.bulk(key);
            continue;
        }
        reply.array(2);
        reply.bulk(key);
        write_set(reply, keys.access(spec.flags, Some(request)).flags());
    }
    Ok(())
}
