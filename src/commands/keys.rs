//! Commands on keys of any type. None of them reads a value.

use super::Needs::Key;
use super::scan::{ScanOptions, end_page, parse_cursor};
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::store::Event;
use crate::values::Kind;
use crate::{command_table, glob};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Deletes keys.
    "del" "key [key ...]", AtLeast(2), WRITE, [Key.from(1).removes_key()] => del;
    /// Deletes keys. Big values are freed in the background, as with DEL.
    "unlink" "key [key ...]", AtLeast(2), WRITE | FAST, [Key.from(1).removes_key()] => del;
    /// Counts how many of the keys exist.
    "exists" "key [key ...]", AtLeast(2), READONLY | FAST, [Key.from(1).inspects()] => exists;
    /// Marks keys as just used, and counts how many exist.
    "touch" "key [key ...]", AtLeast(2), READONLY | FAST, [Key.from(1).inspects()] => touch;
    /// Returns the type of a key's value.
    "type" "key", Exactly(2), READONLY | FAST, [Key.at(1).inspects()] => type_of;
    /// Renames a key, replacing any key of the new name.
    "rename" "key newkey", Exactly(3), WRITE, [Key.at(1), Key.at(2).overwrites()] => rename;
    /// Renames a key, unless the new name is taken.
    "renamenx" "key newkey", Exactly(3), WRITE | FAST, [Key.at(1), Key.at(2).overwrites()] => renamenx;
    /// Moves a key to another database, unless it exists there.
    "move" "key db", Exactly(3), WRITE | FAST, [Key.at(1)], databases(|_| vec![2]) => move_key;
    /// Returns every key that matches a pattern.
    "keys" "pattern", Exactly(2), READONLY, [] @DANGEROUS => keys;
    /// Returns some keys, and a cursor to the rest.
    "scan" "cursor [MATCH pattern] [COUNT count] [TYPE type]", AtLeast(2), READONLY, [] => scan;
    /// Returns a random key.
    "randomkey" "", Exactly(1), READONLY, [] => randomkey;
    /// Counts the keys in the database.
    "dbsize" "", Exactly(1), READONLY | FAST, [] => dbsize;
};

fn del(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.count(args.rest().filter(|key| cx.db.delete(key)).count());
    Ok(())
}

fn exists(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.count(args.rest().filter(|key| cx.db.contains(key)).count());
    Ok(())
}

fn touch(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.db.touches = true;
    cx.reply.count(args.rest().filter(|key| cx.db.touch(key)).count());
    Ok(())
}

fn type_of(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.status(cx.db.peek(args.bytes()?).map_or("none", |entry| entry.kind().name()));
    Ok(())
}

fn rename(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    rename_if(cx, args, true)?;
    cx.reply.ok();
    Ok(())
}

fn renamenx(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let renamed = rename_if(cx, args, false)?;
    cx.reply.flag(renamed);
    Ok(())
}

fn rename_if(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    may_replace: bool,
) -> Result<bool, CommandError> {
    let (key, new_key) = (args.bytes()?, args.bytes()?);
    if !cx.db.contains(key) {
        return Err(CommandError::NoSuchKey);
    }
    if key == new_key || !may_replace && cx.db.contains(new_key) {
        return Ok(false);
    }
    cx.db.relocate(key, cx.db.index(), new_key);
    cx.db.changed(key, Event::generic("rename_from"));
    cx.db.changed(new_key, Event::generic("rename_to"));
    Ok(true)
}

fn move_key(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, database) = (args.bytes()?, args.database()?);
    let is_taken = cx.db.other(database).ok_or(CommandError::NoSuchDatabase)?.contains(key);
    if database == cx.db.index() {
        return Err(CommandError::SameObject);
    }
    let moves = cx.db.contains(key) && !is_taken;
    if moves {
        cx.db.relocate(key, database, key);
        cx.db.changed(key, Event::generic("move_from"));
        cx.db
            .other(database)
            .ok_or(CommandError::NoSuchDatabase)?
            .changed(key, Event::generic("move_to"));
    }
    cx.reply.flag(moves);
    Ok(())
}

fn keys(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (pattern, start) = (args.bytes()?, cx.reply.mark());
    let keys = cx.db.entries().map(|entry| entry.key());
    let count = keys
        .filter(|key| pattern == b"*" || glob::matches(pattern, key))
        .map(|key| cx.reply.bulk(key))
        .count();
    cx.reply.insert_at(start, |reply| reply.array(count));
    Ok(())
}

fn scan(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (cursor, options) = (parse_cursor(args)?, ScanOptions::parse(args, None)?);
    let wanted_kind = options.type_name.map(Kind::from_name);
    let (start, mut items) = (cx.reply.mark(), 0);
    let next = cx.db.scan(cursor, options.count, |entry| {
        if options.matches(entry.key()) && wanted_kind.is_none_or(|kind| kind == Some(entry.kind()))
        {
            cx.reply.bulk(entry.key());
            items += 1;
        }
    });
    end_page(cx.reply, start, items, next);
    Ok(())
}

fn randomkey(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.reply.bulk_or_null(cx.db.random_key());
    Ok(())
}

fn dbsize(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.reply.count(cx.db.key_count());
    Ok(())
}
