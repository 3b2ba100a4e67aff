//! XGROUP.

use super::ids;
use super::turn::CONSUMER_CREATED;
use crate::commands::{Args, CommandError, CommandResult, Context};
use crate::store::{Db, Event};
use crate::values::stream::{Group, Log, Stream};

#[derive(Default)]
struct Options {
    makes_stream: bool,
    entries_read: Option<i64>,
}

impl Options {
    fn parse(args: &mut Args<'_>, may_make_stream: bool) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match (option.as_bytes(), args.remaining()) {
                (b"mkstream", _) if may_make_stream => options.makes_stream = true,
                (b"entriesread", 1..) => match args.integer()? {
                    ..-1 => return Err(CommandError::EntriesReadNegative),
                    count => options.entries_read = Some(count).filter(|&count| count >= 0),
                },
                _ => return Err(CommandError::subcommand_syntax(args.command_name())),
            }
        }
        Ok(options)
    }
}

fn existing_stream<'a>(db: &'a mut Db<'_>, key: &[u8]) -> Result<&'a mut Stream, CommandError> {
    db.write(key)?.ok_or(CommandError::GroupNeedsKey)
}

fn edit_group<R>(
    db: &mut Db<'_>,
    key: &[u8],
    name: &[u8],
    edit: impl FnOnce(&mut Group, &Log) -> R,
) -> Result<R, CommandError> {
    existing_stream(db, key)?
        .edit_group(name, edit)
        .ok_or_else(|| CommandError::no_group(key, name))
}

pub fn create(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args, true)?;
    if cx.db.read::<Stream>(key)?.is_none() && !options.makes_stream {
        return Err(CommandError::GroupNeedsKey);
    }
    let id = (id != b"$").then(|| ids::exact(id)).transpose()?;
    let stream = cx.db.write_or_create::<Stream>(key)?;
    if !stream.add_group(name, Group::new(id.unwrap_or(stream.log.last_id), options.entries_read)) {
        return Err(CommandError::BusyGroup);
    }
    cx.db.changed(key, Event::stream("xgroup-create"));
    cx.reply.ok();
    Ok(())
}

pub fn setid(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args, false)?;
    edit_group(&mut cx.db, key, name, |group, log| -> CommandResult {
        group.last_id = if id == b"$" { log.last_id } else { ids::or_extreme(id, 0)? };
        group.entries_read = options.entries_read;
        Ok(())
    })??;
    cx.db.changed(key, Event::stream("xgroup-setid"));
    cx.reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let is_removed = existing_stream(&mut cx.db, key)?.remove_group(name);
    if is_removed {
        cx.db.changed(key, Event::stream("xgroup-destroy"));
    }
    cx.reply.flag(is_removed);
    Ok(())
}

pub fn createconsumer(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name, consumer, now) = (args.bytes()?, args.bytes()?, args.bytes()?, cx.db.unix_ms());
    let (_, is_new) = edit_group(&mut cx.db, key, name, |group, _| group.enrol(consumer, now))?;
    if is_new {
        cx.db.changed(key, CONSUMER_CREATED);
    }
    cx.reply.flag(is_new);
    Ok(())
}

pub fn delconsumer(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let pending = edit_group(&mut cx.db, key, name, |group, _| group.remove_consumer(consumer))?;
    if pending.is_some() {
        cx.db.changed(key, Event::stream("xgroup-delconsumer"));
    }
    cx.reply.count(pending.unwrap_or(0));
    Ok(())
}
