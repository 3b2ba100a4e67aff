//! XCLAIM and XAUTOCLAIM.

use super::pending::existing_group;
use super::turn::{Names, Turn, check_entry};
use super::{ids, output};
use crate::commands::{Args, CommandError, CommandResult, Context, Keyword};
use crate::number::parse_integer;
use crate::values::PartResult;
use crate::values::stream::{Delivery, Id};

/// XAUTOCLAIM looks at this many pending entries for each that it may claim.
const LOOKS_PER_CLAIM: usize = 10;
const DEFAULT_COUNT: usize = 100;
const LARGEST_COUNT: usize = i64::MAX as usize / 16;
/// The IDs that XAUTOCLAIM has found are in RAM together. Its cursor leads to any others.
const MOST_CLAIMED: usize = 256 << 10;

#[derive(Default)]
struct Claim {
    min_idle_ms: i64,
    /// The time of delivery to record, if not the present.
    time: Option<i64>,
    /// The count of deliveries to record, if not the next.
    count: Option<i64>,
    /// Whether an entry that is not pending is claimed too.
    is_forced: bool,
    just_id: bool,
}

enum Outcome {
    Claimed,
    Left,
    /// The stream no longer has the entry, and now it is not pending either.
    Gone,
}

impl Claim {
    /// Replies with the entry if it is claimed.
    fn attempt(&self, turn: &mut Turn<'_, '_>, id: Id) -> PartResult<Outcome> {
        turn.parts.make_room();
        let delivery = turn.group.delivery(turn.parts, id)?;
        let Some(entry) = turn.log.get(turn.parts, id)? else {
            return turn.forget(id).map(|()| Outcome::Gone);
        };
        let deliveries = match delivery {
            Some(delivery) if delivery.idle_ms(turn.now) >= self.min_idle_ms => delivery.count,
            None if self.is_forced => 1,
            _ => return Ok(Outcome::Left),
        };
        if self.just_id {
            turn.reply.bulk(id.text());
        } else {
            output::entry(turn.reply, entry);
        }
        let count = self.count.unwrap_or(deliveries.saturating_add((!self.just_id).into()));
        turn.assign(id, self.time.unwrap_or(turn.now), count)?;
        turn.note_activity();
        Ok(Outcome::Claimed)
    }
}

fn names<'a>(args: &mut Args<'a>) -> Result<Names<'a>, CommandError> {
    Ok(Names { key: args.bytes()?, group: args.bytes()?, consumer: args.bytes()? })
}

fn integer(args: &mut Args<'_>, name: &'static str) -> Result<i64, CommandError> {
    parse_integer(args.bytes()?)
        .ok_or_else(|| CommandError::ClaimArgument(name, args.command_name()))
}

pub fn xclaim(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (names, now) = (names(args)?, cx.db.unix_ms());
    let (stream, group, mut parts) = existing_group(&mut cx.db, names.key, names.group)?;
    let mut claim = Claim { min_idle_ms: integer(args, "min-idle-time")?, ..Claim::default() };
    let ids = args.clone().rest().map_while(|word| ids::exact(word).ok());
    args.several(ids.clone().count());
    let mut last_id = Id::ZERO;
    while let Some(word) = args.optional() {
        match (Keyword::new(word).as_bytes(), args.remaining()) {
            (b"force", _) => claim.is_forced = true,
            (b"justid", _) => claim.just_id = true,
            (b"idle", 1..) => claim.time = now.checked_sub(integer(args, "IDLE option")?),
            (b"time", 1..) => claim.time = Some(integer(args, "TIME option")?),
            (b"retrycount", 1..) => claim.count = Some(integer(args, "RETRYCOUNT option")?),
            (b"lastid", 1..) => last_id = ids::exact(args.bytes()?)?,
            _ => return Err(CommandError::ClaimOption(CommandError::quote(word))),
        }
    }
    // A client's clock may be off, which is no reason to refuse it.
    claim.time = claim.time.filter(|time| (0..=now).contains(time));
    claim.count = claim.count.filter(|&count| count >= 0);
    if stream.is_in_parts() {
        parts.gather(ids.clone(), |parts, id| {
            check_entry(stream, group, parts, names.consumer, id).map(drop)
        })?;
    }
    Turn::take(cx, names, |turn| {
        turn.group.last_id = turn.group.last_id.max(last_id);
        let (start, mut count) = (turn.reply.mark(), 0);
        for id in ids {
            count += usize::from(matches!(claim.attempt(turn, id)?, Outcome::Claimed));
        }
        turn.reply.insert_at(start, |reply| reply.array(count));
        Ok(())
    })
}

pub fn xautoclaim(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let names = names(args)?;
    let mut claim = Claim { min_idle_ms: integer(args, "min-idle-time")?, ..Claim::default() };
    let (first, mut most) = (ids::start(args.bytes()?)?, DEFAULT_COUNT);
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"count" => most = args.at_least(1, CommandError::CountOptionNotPositive)?,
            b"justid" => claim.just_id = true,
            _ => return Err(CommandError::Syntax),
        }
        if most > LARGEST_COUNT {
            return Err(CommandError::CountOptionNotPositive);
        }
    }
    let (due, next) = find_due(cx, names, &claim, first, most.min(MOST_CLAIMED))?;
    Turn::take(cx, names, |turn| {
        let (start, mut gone) = (turn.reply.mark(), Vec::new());
        for &id in &due {
            gone.extend(matches!(claim.attempt(turn, id)?, Outcome::Gone).then_some(id));
        }
        turn.reply.insert_at(start, |reply| {
            reply.array(3);
            reply.bulk(next.text());
            reply.array(due.len() - gone.len());
        });
        turn.reply.bulks(gone.into_iter().map(Id::text));
        Ok(())
    })
}

/// Up to `most` pending entries from `first` on that are idle or gone, and the ID to go on from.
fn find_due(
    cx: &mut Context<'_>,
    names: Names<'_>,
    claim: &Claim,
    first: Id,
    most: usize,
) -> Result<(Vec<Id>, Id), CommandError> {
    let now = cx.db.unix_ms();
    let (stream, group, mut parts) = existing_group(&mut cx.db, names.key, names.group)?;
    let (mut due, mut looks, mut next) = (Vec::new(), 0, Id::ZERO);
    group.pending().visit_from(&mut parts, first, |parts, id, row| {
        if due.len() == most || looks == most * LOOKS_PER_CLAIM {
            next = id;
            return Ok(false);
        }
        looks += 1;
        let exists = check_entry(stream, group, parts, names.consumer, id)?;
        due.extend(
            (!exists || Delivery::from(row).idle_ms(now) >= claim.min_idle_ms).then_some(id),
        );
        Ok(true)
    })?;
    Ok((due, next))
}
