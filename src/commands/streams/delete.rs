//! XDELEX and XACKDEL, which remove entries with regard to consumer groups.

use super::MOST_PREPARED_IDS;
use super::ids;
use crate::commands::collections::count_elements;
use crate::commands::{Args, CommandError, CommandResult, Context};
use crate::resp::Request;
use crate::store::{Event, IfMissing};
use crate::values::parts::or_roll_back;
use crate::values::stream::{Id, References, Stream};
use crate::values::{PartResult, Parts};

/// The reply for one ID.
#[derive(Clone, Copy)]
enum Outcome {
    NotFound = -1,
    Removed = 1,
    StillReferenced = 2,
}

/// By the option's name, in lower case.
pub fn references_of(option: &[u8]) -> Option<References> {
    match option {
        b"keepref" => Some(References::Keep),
        b"delref" => Some(References::Delete),
        b"acked" => Some(References::Acknowledged),
        _ => None,
    }
}

struct Deletion<'a> {
    /// The group in which each entry must be pending, and is acknowledged first.
    group: Option<&'a [u8]>,
    references: References,
    ids: Request<'a>,
    has_acknowledged: bool,
}

impl<'a> Deletion<'a> {
    fn parse(args: &mut Args<'a>, group: Option<&'a [u8]>) -> Result<Self, CommandError> {
        let mut references = None;
        let mut ids = None;
        while let Some(option) = args.keyword() {
            if option.as_bytes() == b"ids" && args.remaining() > 0 {
                let count = args.at_least(1, CommandError::IdCountNotPositive)?;
                ids = Some(args.several(count).ok_or(CommandError::TooFewIds)?);
            } else {
                let named = references_of(option.as_bytes()).filter(|_| references.is_none());
                references = Some(named.ok_or(CommandError::Syntax)?);
            }
        }
        let ids = ids.ok_or(CommandError::IdsMissing)?;
        Ok(Self { group, references: references.unwrap_or_default(), ids, has_acknowledged: false })
    }

    /// Reads the parts that [`Self::remove`] needs.
    fn check(&self, stream: &Stream, parts: &mut Parts<'_>, id: Id) -> PartResult<()> {
        let chunk = parts.check(stream.log.chunk_for(id).map(|chunk| chunk.part).into_iter());
        let affected = stream
            .groups()
            .filter(|&(name, _)| self.references != References::Keep || self.group == Some(name));
        parts.gather(affected, |parts, (_, group)| group.check_change(parts, id, None)).and(chunk)
    }

    fn remove(
        &mut self,
        stream: &mut Stream,
        parts: &mut Parts<'_>,
        id: Id,
    ) -> PartResult<Outcome> {
        if let Some(name) = self.group {
            let was_pending = stream.edit_group(name, |group, _| group.acknowledge(parts, id));
            if was_pending.transpose()? != Some(true) {
                return Ok(Outcome::NotFound);
            }
            self.has_acknowledged = true;
        }
        match self.references {
            References::Acknowledged if stream.is_referenced(parts, id)? => {
                return Ok(Outcome::StillReferenced);
            }
            References::Delete => {
                self.has_acknowledged |= stream.acknowledge_everywhere(parts, id)?
            }
            References::Keep | References::Acknowledged => {}
        }
        let is_found = stream.log.remove(parts, id)? || self.group.is_some();
        Ok(if is_found { Outcome::Removed } else { Outcome::NotFound })
    }
}

pub fn xdelex(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    delete(cx, args, key, None)
}

pub fn xackdel(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let group = args.bytes()?;
    delete(cx, args, key, Some(group))
}

fn delete<'a>(
    cx: &mut Context<'_>,
    args: &mut Args<'a>,
    key: &[u8],
    group: Option<&'a [u8]>,
) -> CommandResult {
    // A key of another type is reported before a mistake in the options.
    cx.db.read::<Stream>(key)?;
    let mut deletion = Deletion::parse(args, group)?;
    let mut outcomes = vec![Outcome::NotFound; deletion.ids.len()];
    let mut removed = 0;
    cx.db.modify(key, IfMissing::Skip, |stream: &mut Stream, parts| {
        if group.is_some_and(|name| stream.group(name).is_none()) {
            return Ok(false);
        }
        let ids = ids::all(deletion.ids.iter())?;
        if stream.is_in_parts() {
            let prepared = ids.clone().take(MOST_PREPARED_IDS);
            parts.gather(prepared, |parts, id| deletion.check(stream, parts, id))?;
        }
        let before = stream.len();
        // Removing one entry can lead the search for the next to a part that was not checked.
        let may_fail_halfway = stream.is_in_parts() && outcomes.len() > 1;
        or_roll_back(stream, may_fail_halfway, |stream| -> PartResult<()> {
            for (index, id) in ids.enumerate() {
                if index >= MOST_PREPARED_IDS {
                    parts.make_room();
                }
                outcomes[index] = deletion.remove(stream, parts, id)?;
            }
            Ok(())
        })?;
        removed = before - stream.len();
        Ok::<_, CommandError>(removed > 0 || deletion.has_acknowledged)
    })?;
    if removed > 0 {
        cx.db.changed(key, Event::stream("xdel"));
        count_elements(&mut cx.db, removed);
    } else {
        cx.db.count_changes(deletion.has_acknowledged.into());
    }
    cx.reply.array(outcomes.len());
    for outcome in outcomes {
        cx.reply.integer(outcome as i64);
    }
    Ok(())
}
