//! One consumer's turn with its group: what reading and claiming share.
//!
//! Both depend on the time, so they are propagated as their effects, which are written here.

use crate::commands::{CommandError, Context, Effects};
use crate::resp::Reply;
use crate::store::{Event, IfMissing};
use crate::values::long::Stub;
use crate::values::stream::{ConsumerId, Delivery, Entry, Group, Id, Log, Stream};
use crate::values::{PartResult, Parts};

pub const CONSUMER_CREATED: Event = Event::stream("xgroup-createconsumer");

#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub key: &'a [u8],
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

pub struct Turn<'a, 'p> {
    pub log: &'a Log,
    pub group: &'a mut Group,
    pub parts: &'a mut Parts<'p>,
    pub consumer: ConsumerId,
    pub reply: &'a mut Reply,
    pub now: i64,
    names: Names<'a>,
    effects: &'a mut Effects,
    has_changed: bool,
}

impl Turn<'_, '_> {
    /// Lets the consumer `act`, creating it if need be, and reports what changed. Every part that
    /// `act` needs must have been checked, since the turn changes the group from its start.
    #[inline]
    pub fn take(
        cx: &mut Context<'_>,
        names: Names<'_>,
        act: impl FnOnce(&mut Turn<'_, '_>) -> PartResult<()>,
    ) -> Result<(), CommandError> {
        cx.check_name(names.consumer)?;
        let (now, reply, effects) = (cx.db.unix_ms(), &mut *cx.reply, &mut *cx.effects);
        let (mut is_new, mut has_changed) = (false, false);
        let edit = |group: &mut Group, log: &Log, parts: &mut Parts<'_>| {
            let (consumer, started_at);
            ((consumer, is_new), started_at) = (group.enrol(names.consumer, now), group.last_id);
            group.consumer_mut(consumer).seen_time = now;
            if is_new {
                let Names { key, group, consumer } = names;
                effects.propagate_as([&b"XGROUP"[..], b"CREATECONSUMER", key, group, consumer]);
            }
            let mut turn = Turn {
                log,
                group,
                parts,
                consumer,
                reply,
                now,
                names,
                effects,
                has_changed: false,
            };
            let outcome = act(&mut turn);
            if turn.group.last_id != started_at {
                turn.note_position();
            }
            has_changed = turn.has_changed;
            outcome
        };
        cx.db.read_on_the_spot();
        let outcome = cx.db.modify(names.key, IfMissing::Skip, |stream: &mut Stream, parts| {
            let outcome = stream.edit_group(names.group, |group, log| edit(group, log, parts));
            Ok::<_, CommandError>(outcome.transpose()?.is_some())
        });
        if is_new {
            cx.db.changed(names.key, CONSUMER_CREATED);
        }
        if has_changed {
            cx.db.count_changes(1);
        }
        outcome.map(drop)
    }

    /// Makes an entry, which the stream must still have, pending for the consumer.
    #[inline]
    pub fn assign(&mut self, id: Id, time: i64, count: i64) -> PartResult<()> {
        self.group.assign(self.parts, id, Delivery { owner: self.consumer, time, count })?;
        self.has_changed = true;
        if self.effects.is_propagating {
            let Names { key, group, consumer } = self.names;
            let (id, last_id) = (id.text(), self.group.last_id.text());
            let [mut time_digits, mut count_digits] = [itoa::Buffer::new(); 2];
            let (time, count) = (time_digits.format(time), count_digits.format(count));
            let claim = [b"XCLAIM", key, group, consumer, b"0", id.as_ref()];
            let options = ["TIME", time, "RETRYCOUNT", count, "FORCE", "JUSTID", "LASTID"];
            let words = claim.into_iter().chain(options.map(str::as_bytes));
            self.effects.propagate_as(words.chain([last_id.as_ref()]));
        }
        Ok(())
    }

    /// Records that the consumer has got an entry that it did not have.
    #[inline]
    pub fn note_activity(&mut self) {
        self.group.consumer_mut(self.consumer).active_time = Some(self.now);
    }

    /// Drops an entry that the stream no longer has, if it is pending.
    pub fn forget(&mut self, id: Id) -> PartResult<()> {
        if self.group.acknowledge(self.parts, id)? {
            self.has_changed = true;
            let Names { key, group, .. } = self.names;
            self.effects.propagate_as([b"XACK", key, group, id.text().as_ref()]);
        }
        Ok(())
    }

    /// XCLAIM can carry the group's last ID, but not its count of entries read.
    #[inline]
    fn note_position(&mut self) {
        self.has_changed = true;
        if self.effects.is_propagating {
            let (Names { key, group, .. }, mut digits) = (self.names, itoa::Buffer::new());
            let read = digits.format(self.group.entries_read.unwrap_or(-1)).as_bytes();
            let id = self.group.last_id.text();
            let words = [&b"XGROUP"[..], b"SETID", key, group, id.as_ref(), b"ENTRIESREAD", read];
            self.effects.propagate_as(words);
        }
    }
}

/// Reads the parts that delivering or claiming an entry would need. Returns whether it exists.
/// Those of earlier entries may leave RAM again, if they are many.
pub fn check_entry(
    stream: &Stream,
    group: &Group,
    parts: &mut Parts<'_>,
    consumer: &[u8],
    id: Id,
) -> PartResult<bool> {
    parts.make_room();
    let stub_of = |entry: Entry<'_>| Stub::of(&entry.as_long()?.1);
    let exists = match stream.log.get(parts, id).map(|entry| entry.map(stub_of)) {
        Ok(Some(Some(stub))) => parts.check_text(stub).map(|()| true),
        found => found.map(|entry| entry.is_some()),
    };
    group.check_change(parts, id, group.find_consumer(consumer))?;
    exists
}
