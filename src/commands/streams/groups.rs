//! XGROUP.

use super::ids;
use super::turn::CONSUMER_CREATED;
use crate::commands::{Args, CommandError, CommandResult, Context};
use crate::store::{Db, Event, IfMissing};
use crate::values::Parts;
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

/// Returns what `edit` does: whether it has changed the stream.
fn edit_stream(
    db: &mut Db<'_>,
    key: &[u8],
    edit: impl FnOnce(&mut Stream, &mut Parts<'_>) -> Result<bool, CommandError>,
) -> Result<bool, CommandError> {
    if !db.contains(key) {
        return Err(CommandError::GroupNeedsKey);
    }
    db.modify(key, IfMissing::Skip, edit)
}

fn edit_group(
    db: &mut Db<'_>,
    [key, name]: [&[u8]; 2],
    edit: impl FnOnce(&mut Group, &Log, &mut Parts<'_>) -> Result<bool, CommandError>,
) -> Result<bool, CommandError> {
    edit_stream(db, key, |stream, parts| {
        let outcome = stream.edit_group(name, |group, log| edit(group, log, parts));
        outcome.ok_or_else(|| CommandError::no_group(key, name))?
    })
}

pub fn create(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args, true)?;
    cx.check_name(name)?;
    if cx.db.read::<Stream>(key)?.is_none() && !options.makes_stream {
        return Err(CommandError::GroupNeedsKey);
    }
    let id = (id != b"$").then(|| ids::exact(id)).transpose()?;
    let is_added = cx.db.modify(key, IfMissing::Create, |stream: &mut Stream, parts| {
        let group = Group::new(id.unwrap_or(stream.log.last_id), options.entries_read);
        Ok::<_, CommandError>(stream.add_group(parts, name, group))
    })?;
    if !is_added {
        return Err(CommandError::BusyGroup);
    }
    cx.db.changed(key, Event::stream("xgroup-create"));
    cx.reply.ok();
    Ok(())
}

pub fn setid(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args, false)?;
    edit_group(&mut cx.db, [key, name], |group, log, _| {
        group.last_id = if id == b"$" { log.last_id } else { ids::or_extreme(id, 0)? };
        group.entries_read = options.entries_read;
        Ok(true)
    })?;
    cx.db.changed(key, Event::stream("xgroup-setid"));
    cx.reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let is_removed = edit_stream(&mut cx.db, key, |stream, _| Ok(stream.remove_group(name)))?;
    if is_removed {
        cx.db.changed(key, Event::stream("xgroup-destroy"));
    }
    cx.reply.flag(is_removed);
    Ok(())
}

pub fn createconsumer(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name, consumer, now) = (args.bytes()?, args.bytes()?, args.bytes()?, cx.db.unix_ms());
    cx.check_name(consumer)?;
    let is_new =
        edit_group(&mut cx.db, [key, name], |group, _, _| Ok(group.enrol(consumer, now).1))?;
    if is_new {
        cx.db.changed(key, CONSUMER_CREATED);
    }
    cx.reply.flag(is_new);
    Ok(())
}

pub fn delconsumer(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let mut pending = None;
    edit_group(&mut cx.db, [key, name], |group, _, parts| {
        pending = group.remove_consumer(parts, consumer)?;
        Ok(pending.is_some())
    })?;
    if pending.is_some() {
        cx.db.changed(key, Event::stream("xgroup-delconsumer"));
    }
    cx.reply.count(pending.unwrap_or(0));
    Ok(())
}
