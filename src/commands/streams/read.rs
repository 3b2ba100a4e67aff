//! XREAD and XREADGROUP.

use std::ops::Range;
use std::time::Duration;

use super::pending::existing_group;
use super::turn::{Names, Turn, check_entry};
use super::{ids, output};
use crate::commands::listing::Listing;
use crate::commands::{Args, Block, CommandError, CommandResult, Context};
use crate::resp::{Mark, OwnedRequest, Reply, Request};
use crate::values::stream::{Delivery, Group, Id, Stream};
use crate::values::{End, Kind, PartResult, Parts, Ranked};

/// A read of any length keeps this many IDs in RAM at a time.
const IDS_AT_ONCE: usize = 1024;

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
            _ if served > 0 => cx.insert_at(start, |reply| {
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
        let stream = cx.db.view::<Stream>(key)?;
        let after = match id {
            b"$" => continue,
            b"+" => {
                let newest = stream.as_ref().map(|stream| stream.value.log.top_id());
                newest.and_then(Id::previous).unwrap_or(Id::ZERO)
            }
            b">" => return Err(CommandError::NewEntriesWithoutGroup),
            id => ids::exact(id)?,
        };
        if let Some(mut stream) = stream.filter(|stream| stream.value.log.top_id() > after) {
            let ranks = stream.value.log.ranks_after(&mut stream.parts, after, options.count)?;
            begin_stream(cx.reply, key);
            output::entries(
                &mut stream,
                Listing::new(cx.reply.mark(), ranks),
                cx.reply,
                cx.effects,
            )?;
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
            cx.db.read::<Stream>(key)?.map_or(Id::ZERO, |(stream, _)| stream.log.last_id).text();
        request.push(if id == b"$" { last_id.as_ref() } else { id });
    }
    cx.effects.block = Some(Block { run_again_as: Some(request), ..block });
    Ok(())
}

pub fn xreadgroup(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let options = Options::parse(cx, args, true)?;
    let (group, consumer) = options.member.ok_or(CommandError::MissingGroupOption)?;
    for (key, id) in options.streams() {
        if cx.db.read::<Stream>(key)?.and_then(|(stream, _)| stream.group(group)).is_none() {
            return Err(CommandError::no_key_or_group(
                key,
                group,
                " in XREADGROUP with GROUP option",
            ));
        }
        history_after(id)?;
    }
    // Later streams are checked before the first one changes.
    for (key, id) in options.streams().skip(1) {
        let (stream, found, mut parts) = existing_group(&mut cx.db, key, group)?;
        match history_after(id)? {
            Some(after) => {
                _ = History { after, left: options.count }
                    .check(stream, found, &mut parts, consumer)?
            }
            None => {
                let ranks = find_new(stream, found, &mut parts, consumer, &options)?;
                stream
                    .layout()
                    .map_or(Ok(()), |layout| layout.check(&mut parts, ranks, End::Front))?;
            }
        }
    }
    let (start, mut served) = (cx.reply.mark(), 0);
    for (key, id) in options.streams() {
        let names = Names { key, group, consumer };
        served += usize::from(match history_after(id)? {
            Some(after) => deliver_again(cx, names, after, options.count).map(|()| true)?,
            None => deliver_new(cx, names, &options)?,
        });
    }
    cx.effects.block =
        options.conclude(cx, start, served).map(|block| Block { needs_its_keys: true, ..block });
    Ok(())
}

/// `None` if new entries are asked for.
fn history_after(id: &[u8]) -> Result<Option<Id>, CommandError> {
    match id {
        b">" => Ok(None),
        &[sign @ (b'$' | b'+')] => Err(CommandError::LastIdWithGroup(sign.into())),
        id => ids::exact(id).map(Some),
    }
}

/// The ranks of the entries to deliver. Reads the parts in which they will be listed as pending.
fn find_new(
    stream: &Stream,
    group: &Group,
    parts: &mut Parts<'_>,
    consumer: &[u8],
    options: &Options<'_>,
) -> PartResult<Range<usize>> {
    let ranks = stream.log.ranks_after(parts, group.last_id, options.count)?;
    if stream.is_in_parts() && options.needs_acknowledging && !ranks.is_empty() {
        let (pending, consumer) = (group.pending(), group.find_consumer(consumer));
        group.check_change(parts, Id::MAX, consumer)?;
        // New entries go last in both lists, unless the group has been set back.
        if pending.id_at(parts, pending.len().saturating_sub(1))? > Some(group.last_id) {
            stream.visit_while(parts, ranks.clone(), End::Front, |parts, entry| {
                group.check_change(parts, entry.id, consumer).map(|()| true)
            })?;
        }
    }
    Ok(ranks)
}

/// Returns whether there were any.
fn deliver_new(
    cx: &mut Context<'_>,
    names: Names<'_>,
    options: &Options<'_>,
) -> Result<bool, CommandError> {
    let mut ranks = 0..0;
    if let Some(mut stream) = cx.db.view::<Stream>(names.key)?
        && let Some(group) = stream.value.group(names.group)
    {
        ranks = find_new(stream.value, group, &mut stream.parts, names.consumer, options)?;
        if !ranks.is_empty() {
            begin_stream(cx.reply, names.key);
            let listing =
                Listing { precedes_change: true, ..Listing::new(cx.reply.mark(), ranks.clone()) };
            output::entries(&mut stream, listing, cx.reply, cx.effects)?;
        }
    }
    let is_served = !ranks.is_empty();
    Turn::take(cx, names, |turn| {
        while !ranks.is_empty() {
            let mut ids = smallvec::SmallVec::<[Id; 16]>::new();
            turn.log.visit(
                turn.parts,
                End::Front.take(&mut ranks, IDS_AT_ONCE),
                End::Front,
                |entry| ids.push(entry.id),
            )?;
            for id in ids {
                turn.group.advance(id, turn.log);
                if options.needs_acknowledging {
                    turn.assign(id, turn.now, 1)?;
                    turn.note_activity();
                }
            }
            if !ranks.is_empty() {
                turn.parts.make_room();
            }
        }
        Ok(())
    })?;
    Ok(is_served)
}

/// Goes through a consumer's pending entries, a batch at a time.
#[derive(Clone, Copy)]
struct History {
    /// The last ID that has been passed.
    after: Id,
    left: usize,
}

impl History {
    /// Call only while some are left.
    fn next_batch(
        &mut self,
        group: &Group,
        parts: &mut Parts<'_>,
        name: &[u8],
    ) -> PartResult<Vec<(Id, Delivery)>> {
        let (mut batch, most) = (Vec::new(), self.left.min(IDS_AT_ONCE));
        if let Some((consumer, start)) = group.find_consumer(name).zip(self.after.next()) {
            group.visit_pending(parts, Some(group.consumer(consumer)), start, |id, delivery| {
                batch.push((id, delivery));
                batch.len() < most
            })?;
        }
        self.after = batch.last().map_or(self.after, |&(id, _)| id);
        self.left = if batch.len() < most { 0 } else { self.left - most };
        Ok(batch)
    }

    /// Fails unless the parts of all the entries can be read. Returns how many entries there are.
    fn check(
        mut self,
        stream: &Stream,
        group: &Group,
        parts: &mut Parts<'_>,
        name: &[u8],
    ) -> PartResult<usize> {
        let mut count = 0;
        while self.left > 0 {
            let batch = self.next_batch(group, parts, name)?;
            count += batch.len();
            if stream.is_in_parts() {
                parts.gather(batch, |parts, (id, _)| {
                    check_entry(stream, group, parts, name, id).map(drop)
                })?;
            }
        }
        Ok(count)
    }
}

/// Replies with the consumer's pending entries.
fn deliver_again(cx: &mut Context<'_>, names: Names<'_>, after: Id, most: usize) -> CommandResult {
    let (stream, group, mut parts) = existing_group(&mut cx.db, names.key, names.group)?;
    let count = History { after, left: most }.check(stream, group, &mut parts, names.consumer)?;
    begin_stream(cx.reply, names.key);
    cx.reply.array(count);
    Turn::take(cx, names, |turn| {
        let mut history = History { after, left: count };
        while history.left > 0 {
            for (id, delivery) in history.next_batch(turn.group, turn.parts, names.consumer)? {
                turn.parts.make_room();
                if let Some(entry) = turn.log.get(turn.parts, id)? {
                    output::entry(turn.reply, entry);
                    turn.assign(id, turn.now, delivery.count.saturating_add(1))?;
                } else {
                    turn.reply.array(2);
                    turn.reply.bulk(id.text());
                    turn.reply.null_array();
                }
            }
        }
        Ok(())
    })
}
