//! The commands that change a stream's entries and counters: XADD, XTRIM, XDEL and XSETID.
//!
//! What an approximate trim removes depends on how entries fell into chunks. So every trim is
//! propagated as an exact one, to the length that it left. One that regards consumer groups may keep
//! old entries, so it is propagated with the ID that it reached.

use super::MOST_PREPARED_IDS;
use super::delete::references_of;
use super::ids::{self, NewId};
use crate::commands::collections::count_elements;
use crate::commands::{Args, CommandError, CommandResult, Context, Effects, Keyword};
use crate::rdb::append_entry;
use crate::store::{Event, IfMissing};
use crate::values::long::LONGEST_INLINE;
use crate::values::parts::or_roll_back;
use crate::values::stream::{Id, LARGEST_ENTRY, Log, References, Stream, Threshold};
use crate::values::{Limits, PartResult, Parts};

const XTRIM: Event = Event::stream("xtrim");

#[derive(Default)]
struct Trim {
    threshold: Option<Threshold>,
    is_approximate: bool,
    /// The most entries to remove, where 0 means any number.
    limit: Option<usize>,
    references: Option<References>,
    /// Set by a trim that regards groups, once it has removed something.
    last_removed: Option<Id>,
}

impl Trim {
    /// Takes the value of the option `word`. Returns false if it is not an option of trimming.
    #[inline]
    fn parse_option(&mut self, word: &[u8], args: &mut Args<'_>) -> Result<bool, CommandError> {
        let count = |args: &mut Args<'_>, name| {
            usize::try_from(args.integer()?).map_err(|_| CommandError::TrimNegative(name))
        };
        let option = Keyword::new(word);
        if let (None, Some(references)) = (self.references, references_of(option.as_bytes())) {
            self.references = Some(references);
            return Ok(true);
        }
        match option.as_bytes() {
            _ if args.remaining() == 0 => return Ok(false),
            b"maxlen" | b"minid" if self.threshold.is_some() => {
                return Err(CommandError::TrimTwoThresholds);
            }
            strategy @ (b"maxlen" | b"minid") => {
                self.is_approximate = args.remaining() > 1 && args.take("~");
                if !self.is_approximate && args.remaining() > 1 {
                    args.take("=");
                }
                self.threshold = Some(match strategy {
                    b"maxlen" => Threshold::MaxLen(count(args, "MAXLEN")?),
                    _ => Threshold::MinId(ids::exact(args.bytes()?)?),
                });
            }
            b"limit" => self.limit = Some(count(args, "LIMIT")?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    fn check(&self, needs_threshold: bool, is_replayed: bool) -> CommandResult {
        match (self.threshold, self.limit) {
            (None, Some(1..)) => Err(CommandError::TrimLimitAlone),
            (None, _) if needs_threshold => Err(CommandError::TrimWithoutThreshold),
            // Redis passes `~` on as `=`, and leaves LIMIT in to be ignored.
            (_, Some(_)) if !self.is_approximate && !is_replayed => {
                Err(CommandError::TrimLimitExact)
            }
            _ => Ok(()),
        }
    }

    /// Reads what trimming will need, once one more entry has been added.
    #[inline]
    fn prepare(&self, log: &Log, parts: &mut Parts<'_>) -> PartResult<()> {
        let exact = self.threshold.filter(|_| !self.is_approximate);
        exact.map_or(Ok(()), |threshold| log.excess(parts, threshold, 1).map(drop))
    }

    #[inline]
    fn regards_groups(&self) -> bool {
        self.threshold.is_some() && self.references.unwrap_or_default() != References::Keep
    }

    #[inline]
    fn may_fail_halfway(&self, stream: &Stream) -> bool {
        self.regards_groups() && stream.is_in_parts()
    }

    /// Returns how many entries it removed.
    #[inline]
    fn apply(&mut self, stream: &mut Stream, parts: &mut Parts<'_>) -> PartResult<usize> {
        let Some(threshold) = self.threshold else { return Ok(0) };
        let before = stream.len();
        let limit = match self.limit {
            _ if !self.is_approximate => usize::MAX,
            Some(0) => usize::MAX,
            limit => limit.unwrap_or_else(|| default_trim_limit(parts.limits())),
        };
        match self.references.unwrap_or_default() {
            References::Keep if self.is_approximate => {
                stream.log.trim_chunks(parts, threshold, limit)
            }
            References::Keep => stream.log.trim(parts, threshold)?,
            references => {
                self.last_removed = stream.trim_entries(parts, threshold, limit, references)?
            }
        }
        Ok(before - stream.len())
    }

    /// As an XTRIM that removes the same entries from any layout. It left `len` of them.
    fn propagate(&self, effects: &mut Effects, key: &[u8], len: usize) {
        let mut digits = itoa::Buffer::new();
        let next_id = self.last_removed.and_then(Id::next).map(Id::text);
        let threshold: [&[u8]; 3] = match &next_id {
            Some(id) => [b"MINID", b"=", id.as_ref()],
            None => [b"MAXLEN", b"=", digits.format(len).as_bytes()],
        };
        let option: Option<&[u8]> = match self.references.unwrap_or_default() {
            References::Keep => None,
            References::Delete => Some(b"DELREF"),
            References::Acknowledged => Some(b"ACKED"),
        };
        effects.propagate_as([b"XTRIM", key].into_iter().chain(threshold).chain(option));
    }
}

/// About a hundred chunks, so that one command does not take long.
fn default_trim_limit(limits: &Limits) -> usize {
    match limits.stream_max_entries {
        0 => 10_000,
        entries => entries.saturating_mul(100).min(1_000_000),
    }
}

pub fn xadd(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, mut trim, mut may_create) = (args.bytes()?, Trim::default(), true);
    let wanted = loop {
        match args.optional() {
            None => break NewId::Automatic,
            Some(b"*") => break NewId::Automatic,
            Some(word) if word.eq_ignore_ascii_case(b"nomkstream") => may_create = false,
            Some(word) if trim.parse_option(word, args)? => {}
            Some(word) => break NewId::parse(word)?,
        }
    };
    trim.check(false, cx.db.is_replaying())?;
    let words = args.rest();
    if words.len() == 0 || words.len() % 2 == 1 {
        return Err(args.wrong_arity());
    }
    if matches!(wanted, NewId::Exactly(Id::ZERO)) {
        return Err(CommandError::StreamIdZero);
    }
    let size: usize = words.clone().map(<[u8]>::len).sum();
    if size > LARGEST_ENTRY {
        return Err(CommandError::StreamEntryTooLarge);
    }
    if !may_create && !cx.db.contains(key) {
        cx.reply.null();
        return Ok(());
    }
    let (now, mut outcome) = (cx.db.unix_ms(), (Id::ZERO, false, 0));
    cx.db.modify(key, IfMissing::Create, |stream: &mut Stream, parts| {
        let id = wanted.after(stream.log.last_id, now)?;
        trim.prepare(&stream.log, parts)?;
        // Storing a long entry may swap out what has been prepared.
        let may_fail_halfway = trim.may_fail_halfway(stream)
            || trim.threshold.is_some() && size + 2 * words.len() > LONGEST_INLINE;
        let removed = or_roll_back(stream, may_fail_halfway, |stream| {
            append_entry(stream, parts, id, words.clone())?;
            trim.apply(stream, parts)
        })?;
        outcome = (id, removed > 0, stream.len());
        Ok::<_, CommandError>(true)
    })?;
    let (id, is_trimmed, len) = outcome;
    let id = id.text();
    cx.reply.bulk(&id);
    cx.db.changed(key, Event::stream("xadd"));
    if is_trimmed {
        cx.db.changed(key, XTRIM);
    }
    if cx.effects.is_propagating {
        let mut digits = itoa::Buffer::new();
        let exact = [b"MAXLEN", &b"="[..], digits.format(len).as_bytes()];
        let start = [b"XADD", key]
            .into_iter()
            .chain(exact.into_iter().filter(|_| is_trimmed && !trim.regards_groups()));
        cx.effects.propagate_as(start.chain([id.as_ref()]).chain(words.map(|word| word as &[u8])));
        if is_trimmed && trim.regards_groups() {
            trim.propagate(cx.effects, key, len);
        }
    }
    Ok(())
}

pub fn xtrim(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, mut trim) = (args.bytes()?, Trim::default());
    while let Some(word) = args.optional() {
        if !trim.parse_option(word, args)? {
            return Err(CommandError::Syntax);
        }
    }
    trim.check(true, cx.db.is_replaying())?;
    let removed = change_entries(cx, key, XTRIM, |stream, parts, effects| {
        let removed =
            or_roll_back(stream, trim.may_fail_halfway(stream), |it| trim.apply(it, parts))?;
        trim.propagate(effects, key, stream.len());
        Ok(removed)
    })?;
    cx.reply.count(removed);
    Ok(())
}

pub fn xdel(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let removed = change_entries(
        cx,
        args.bytes()?,
        Event::stream("xdel"),
        |Stream { log, .. }, parts, _| {
            let mut ids = ids::all(args.rest())?;
            let prepared = ids.clone().take(MOST_PREPARED_IDS);
            parts.check(prepared.filter_map(|id| log.chunk_for(id)).map(|chunk| chunk.part))?;
            let is_wide =
                log.directory().is_stored() && ids.clone().nth(MOST_PREPARED_IDS).is_some();
            Ok(or_roll_back(log, is_wide, |log| {
                ids.try_fold(0, |count, id| {
                    if is_wide {
                        parts.make_room();
                    }
                    log.remove(parts, id).map(|was_there| count + usize::from(was_there))
                })
            })?)
        },
    )?;
    cx.reply.count(removed);
    Ok(())
}

/// Lets `remove` remove entries and say how many, and reports that. The stream stays even if empty.
fn change_entries(
    cx: &mut Context<'_>,
    key: &[u8],
    event: Event,
    remove: impl FnOnce(&mut Stream, &mut Parts<'_>, &mut Effects) -> Result<usize, CommandError>,
) -> Result<usize, CommandError> {
    let mut removed = 0;
    cx.db.modify(key, IfMissing::Skip, |stream: &mut Stream, parts| {
        removed = remove(stream, parts, cx.effects)?;
        Ok::<_, CommandError>(removed > 0)
    })?;
    if removed > 0 {
        cx.db.changed(key, event);
        count_elements(&mut cx.db, removed);
    }
    Ok(removed)
}

pub fn xsetid(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, last_id) = (args.bytes()?, ids::exact(args.bytes()?)?);
    let (mut entries_added, mut max_deleted_id) = (None, Id::ZERO);
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"entriesadded" => match args.integer()? {
                ..0 => return Err(CommandError::EntriesAddedNegative),
                count => entries_added = Some(count),
            },
            b"maxdeletedid" => max_deleted_id = ids::exact(args.bytes()?)?,
            _ => return Err(CommandError::Syntax),
        }
        if last_id < max_deleted_id {
            return Err(CommandError::SetIdBelow("the provided max_deleted_entry_id"));
        }
    }
    let exists = cx.db.modify(key, IfMissing::Skip, |Stream { log, .. }: &mut Stream, _| {
        if last_id < log.max_deleted_id {
            return Err(CommandError::SetIdBelow("current max_deleted_entry_id"));
        }
        if last_id < log.top_id() {
            return Err(CommandError::SetIdBelow("the target stream top item"));
        }
        if entries_added.is_some_and(|count| count < log.len() as i64) {
            return Err(CommandError::EntriesAddedTooFew);
        }
        (log.last_id, log.entries_added) = (last_id, entries_added.unwrap_or(log.entries_added));
        if max_deleted_id != Id::ZERO {
            log.max_deleted_id = max_deleted_id;
        }
        Ok(true)
    })?;
    if !exists {
        return Err(CommandError::NoSuchKey);
    }
    cx.db.changed(key, Event::stream("xsetid"));
    cx.reply.ok();
    Ok(())
}
