//! XREAD and XREADGROUP.

use std::time::Duration;

use super::turn::{Names, Turn};
use super::{ids, output};
use crate::commands::{Args, Block, CommandError, CommandResult, Context};
use crate::resp::{Mark, OwnedRequest, Reply, Request};
use crate::values::Kind;
use crate::values::stream::{Id, Stream};

struct Options<'a> {
    count: usize,
    /// How long to wait, if at all. Zero is for ever.
    block: Option<Duration>,
    /// The group and the consumer.
    member: Option<(&'a [u8], &'a [u8])>,
    needs_acknowledging: bool,
    keys: Request<'a>,
    ids: Request<'a>,
}

impl<'a> Options<'a> {
    fn parse(
        cx: &Context<'_>,
        args: &mut Args<'a>,
        is_for_group: bool,
    ) -> Result<Self, CommandError> {
        let (mut count, mut block, mut member, mut needs_acknowledging) = (0, None, None, true);
        loop {
            let option = args.keyword().ok_or(CommandError::Syntax)?;
            match (option.as_bytes(), args.remaining()) {
                (b"count", 1..) => count = args.integer()?.try_into().unwrap_or(0),
                (b"block", 1..) if cx.effects.is_in_script => {
                    return Err(CommandError::BlockInScript(args.command_name()));
                }
                (b"block", 1..) => block = Some(args.timeout_in_millis()?),
                (b"group", 2..) if is_for_group => member = Some((args.bytes()?, args.bytes()?)),
                (b"group", 2..) => return Err(CommandError::OnlyForGroups("GROUP")),
                (b"noack", _) if is_for_group => needs_acknowledging = false,
                (b"noack", _) => return Err(CommandError::OnlyForGroups("NOACK")),
                (b"streams", 1..) => break,
                _ => return Err(CommandError::Syntax),
            }
        }
        let latest = Duration::from_millis(i64::MAX.abs_diff(cx.db.unix_ms()));
        if block > Some(latest) {
            return Err(CommandError::TimeoutOutOfRange);
        }
        let half = args.remaining().div_ceil(2);
        let (Some(keys), Some(ids)) = (args.several(half), args.several(half)) else {
            let newest = if is_for_group { '>' } else { '$' };
            return Err(CommandError::UnbalancedStreams(args.command_name(), newest));
        };
        let count = if count == 0 { usize::MAX } else { count };
        Ok(Self { count, block, member, needs_acknowledging, keys, ids })
    }

    fn streams(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        self.keys.iter().zip(self.ids.iter())
    }

    /// Ends the reply that began at `start`, unless no stream was served and it may wait instead.
    fn conclude(&self, cx: &mut Context<'_>, start: Mark, served: usize) -> Option<Block> {
        match self.block {
            _ if served > 0 => cx.reply.insert_at(start, |reply| {
                if reply.is_resp3() { reply.map(served) } else { reply.array(served) }
            }),
            Some(timeout) if cx.effects.may_block => {
                return Some(Block::new(self.keys.iter(), Kind::Stream, timeout));
            }
            _ => cx.reply.null_array(),
        }
        None
    }
}

fn begin_stream(reply: &mut Reply, key: &[u8]) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key);
}

pub fn xread(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let mut unread = args.clone();
    let options = Options::parse(cx, args, false)?;
    let (start, mut served) = (cx.reply.mark(), 0);
    for (key, id) in options.streams() {
        let stream = cx.db.read::<Stream>(key)?;
        let after = match id {
            b"$" => continue,
            b">" => return Err(CommandError::NewEntriesWithoutGroup),
            id => ids::exact(id)?,
        };
        if let Some(stream) = stream.filter(|stream| stream.log.top_id() > after) {
            begin_stream(cx.reply, key);
            output::entries(cx.reply, stream.log.after(after).take(options.count));
            served += 1;
        }
    }
    let Some(block) = options.conclude(cx, start, served) else { return Ok(()) };
    // `$` stands for the last ID as it is now, however often the command is run again.
    let before_ids = unread.remaining() - options.ids.len();
    let name = args.command_name().as_bytes();
    let mut request: OwnedRequest =
        [name].into_iter().chain(unread.rest().take(before_ids)).collect();
    cx.db.counts_hits = false;
    for (key, id) in options.streams() {
        let last_id =
            cx.db.read::<Stream>(key)?.map_or(Id::ZERO, |stream| stream.log.last_id).text();
        request.push(if id == b"$" { last_id.as_ref() } else { id });
    }
    cx.effects.block = Some(Block { run_again_as: Some(request), ..block });
    Ok(())
}

pub fn xreadgroup(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let options = Options::parse(cx, args, true)?;
    let (group, consumer) = options.member.ok_or(CommandError::MissingGroupOption)?;
    for (key, id) in options.streams() {
        if cx.db.read::<Stream>(key)?.and_then(|stream| stream.group(group)).is_none() {
            return Err(CommandError::no_key_or_group(
                key,
                group,
                " in XREADGROUP with GROUP option",
            ));
        }
        history_after(id)?;
    }
    let (start, mut served) = (cx.reply.mark(), 0);
    for (key, id) in options.streams() {
        let history_after = history_after(id)?;
        Turn::take(cx, Names { key, group, consumer }, |turn| {
            if history_after.is_none() && turn.log.top_id() <= turn.group.last_id {
                return;
            }
            begin_stream(turn.reply, key);
            let start = turn.reply.mark();
            let count = match history_after {
                Some(after) => deliver_again(turn, after, options.count),
                None => deliver_new(turn, &options),
            };
            turn.reply.insert_at(start, |reply| reply.array(count));
            served += 1;
        })?;
    }
    cx.effects.block =
        options.conclude(cx, start, served).map(|block| Block { needs_its_keys: true, ..block });
    Ok(())
}

/// `None` if new entries are asked for.
fn history_after(id: &[u8]) -> Result<Option<Id>, CommandError> {
    match id {
        b">" => Ok(None),
        b"$" => Err(CommandError::LastIdWithGroup),
        id => ids::exact(id).map(Some),
    }
}

/// Returns how many entries it replied with.
fn deliver_new(turn: &mut Turn<'_>, options: &Options<'_>) -> usize {
    let (log, mut count) = (turn.log, 0);
    for entry in log.after(turn.group.last_id).take(options.count) {
        turn.group.advance(entry.id, log);
        output::entry(turn.reply, entry);
        if options.needs_acknowledging {
            turn.assign(entry.id, turn.now, 1);
            turn.note_activity();
        }
        count += 1;
    }
    count
}

/// Replies with the consumer's pending entries, and returns how many.
fn deliver_again(turn: &mut Turn<'_>, mut after: Id, most: usize) -> usize {
    for count in 0..most {
        let consumer = turn.group.consumer(turn.consumer);
        let next = after.next().and_then(|start| turn.group.pending_of(consumer, start).next());
        let Some((id, delivery)) = next else { return count };
        if let Some(entry) = turn.log.get(id) {
            output::entry(turn.reply, entry);
            turn.assign(id, turn.now, delivery.count.saturating_add(1));
        } else {
            turn.reply.array(2);
            turn.reply.bulk(id.text());
            turn.reply.null_array();
        }
        after = id;
    }
    most
}
