//! What `pagedis-swap` asks a running server: which pages are live, and whose they are now.
//!
//! These calls read only the key table and directories. They load nothing, and leave access times
//! and expired keys as they are.

use super::debug::{Context, Handler};
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::keyspace::{Entry, Keyspace, PARTS_DATABASE, Table};
use crate::resp::Reply;
use crate::values::{End, Resident, Value};
use crate::vm::Vm;

/// Keeps one call to a fraction of a millisecond.
const ENTRIES_PER_CALL: usize = 512;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Lists some of a database's keys that have pages in the swap file or are in parts, and the next cursor.
    "debug|extents" "database cursor", Exactly(4), ADMIN | NOSCRIPT, [] => extents;
    /// Describes one key's pages in the swap file, if it has any.
    "debug|extent" "database key", Exactly(4), ADMIN | NOSCRIPT, [] => extent;
    /// Lists some of a big value's parts that have pages in the swap file, and the next cursor.
    "debug|parts" "database key cursor", Exactly(5), ADMIN | NOSCRIPT, [] => parts;
};

fn extents(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let vm = cx.store.vm().ok_or(CommandError::VmDisabled)?;
    let table = table(cx.store.keyspace(), args)?;
    let cursor = u64::try_from(args.integer()?).map_err(|_| CommandError::InvalidCursor)?;
    let mut entries = Vec::with_capacity(ENTRIES_PER_CALL);
    let cursor = table.scan(cursor, ENTRIES_PER_CALL, |at| entries.push(table.entry(at)));
    describe_some(&mut cx.client.reply, vm, cursor, entries);
    Ok(())
}

fn extent(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let vm = cx.store.vm().ok_or(CommandError::VmDisabled)?;
    match entry(cx.store.keyspace(), args)?.filter(|entry| is_described(entry)) {
        Some(entry) => describe(&mut cx.client.reply, vm, entry),
        None => cx.client.reply.null(),
    }
    Ok(())
}

/// The cursor counts elements, through one directory of the value after another.
fn parts(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let vm = cx.store.vm().ok_or(CommandError::VmDisabled)?;
    let entry = entry(cx.store.keyspace(), args)?.filter(|entry| entry.is_in_parts());
    let value = entry.and_then(Entry::value).and_then(Resident::as_collection);
    let mut cursor = usize::try_from(args.integer()?).map_err(|_| CommandError::InvalidCursor)?;
    let (mut entries, mut passed) = (Vec::new(), 0);
    for layout in value.map(Value::layouts).unwrap_or_default() {
        let shares = layout.shares(cursor.saturating_sub(passed)..usize::MAX, End::Front);
        for share in shares.take(ENTRIES_PER_CALL - entries.len()) {
            entries.extend(share.part.id().map(|id| cx.store.part(id)));
            cursor = passed + share.ranks.end;
        }
        passed += layout.element_count();
    }
    describe_some(
        &mut cx.client.reply,
        vm,
        if cursor < passed { cursor as u64 } else { 0 },
        entries,
    );
    Ok(())
}

fn table<'a>(keyspace: &'a Keyspace, args: &mut Args<'_>) -> Result<&'a Table, CommandError> {
    match usize::try_from(args.integer()?) {
        Ok(PARTS_DATABASE) => Ok(&keyspace[keyspace.parts_table()]),
        Ok(database) if database < keyspace.databases() => {
            Ok(&keyspace[keyspace.table_of(database)])
        }
        _ => Err(CommandError::NoSuchDatabase),
    }
}

fn entry<'a>(
    keyspace: &'a Keyspace,
    args: &mut Args<'_>,
) -> Result<Option<&'a Entry>, CommandError> {
    let (table, key) = (table(keyspace, args)?, args.bytes()?);
    Ok(table.find(keyspace.hash(key), |entry| entry.key() == key).map(|at| table.entry(at)))
}

fn is_described(entry: &Entry) -> bool {
    entry.is_in_parts() || entry.backing().extent().is_some()
}

fn describe_some(reply: &mut Reply, vm: &Vm, cursor: u64, mut entries: Vec<&Entry>) {
    for entry in &entries {
        entry.prefetch();
    }
    entries.retain(|entry| is_described(entry));
    reply.array(2);
    reply.bulk_integer(cursor);
    reply.array(entries.len());
    for entry in entries {
        describe(reply, vm, entry);
    }
}

/// `[key, type, 1 unless it is in RAM too, stamp, [first page, pages, ...]]`. A value in parts has
/// no pages itself.
fn describe(reply: &mut Reply, vm: &Vm, entry: &Entry) {
    let location = entry.backing().extent().map(|id| vm.locate(id));
    let runs = location.as_ref().map_or(&[][..], |location| location.runs.as_slice());
    reply.array(5);
    reply.bulk(entry.key());
    reply.bulk(entry.kind().name());
    reply.flag(entry.is_swapped());
    reply.integer(location.as_ref().map_or(0, |location| location.stamp.into()));
    reply.array(2 * runs.len());
    for run in runs {
        reply.integer(run.first.cast_signed());
        reply.integer(run.count.cast_signed());
    }
}
