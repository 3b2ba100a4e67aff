//! Replies that list a range of one value, however big that is.
//!
//! A long one is sent from a frozen view of the value, as fast as the client reads. The command
//! takes effect at once, and later writers do not wait for it.

use std::ops::Range;
use std::sync::Arc;

use super::{CommandError, CommandResult, Context, Effects};
use crate::resp::{Mark, Protocol, Reply};
use crate::store::{Collection, StoreError, TextView, View};
use crate::values::{End, LongString, PartError, PartResult, Parts, Text, Value};

/// A reply from up to this many parts is written at once. A longer one goes in steps of that size.
const PARTS_PER_STEP: usize = 32;

/// The elements of a reply whose beginning has been written.
pub(super) struct Listing {
    /// Where the reply began. If a part is damaged, an error takes the place of all from here on.
    pub start: Mark,
    pub ranks: Range<usize>,
    pub from: End,
    /// Whether the command goes on to change something, which it must not if the reply will fail.
    pub precedes_change: bool,
}

impl Listing {
    /// For a command that changes nothing, and lists from the front.
    pub fn new(start: Mark, ranks: Range<usize>) -> Self {
        Self { start, ranks, from: End::Front, precedes_change: false }
    }

    #[inline]
    pub fn send<T: Collection>(
        self,
        view: &mut View<'_, T>,
        reply: &mut Reply,
        effects: &mut Effects,
        write: impl Fn(&mut Reply, T::Item<'_>) + 'static,
    ) -> CommandResult {
        let parts = &mut view.parts;
        let mut rest = self.ranks.clone();
        let mut step = take_step(view.value, parts, &mut rest, self.from);
        let Some(value) = view.frozen.filter(|_| effects.may_defer && !rest.is_empty()) else {
            loop {
                view.value.visit(parts, step, self.from, |item| write(reply, item))?;
                if rest.is_empty() || reply.is_past_limit() {
                    return Ok(());
                }
                parts.make_room();
                step = take_step(view.value, parts, &mut rest, self.from);
            }
        };
        let mut unchecked = self.ranks.clone();
        if self.precedes_change
            && let Some(layout) = view.value.layout()
        {
            layout.check(parts, std::mem::take(&mut unchecked), self.from)?;
        }
        let head = reply.split_off(self.start);
        let elements = Elements::<T, _> {
            value: Arc::clone(value),
            from: self.from,
            write,
            kind: std::marker::PhantomData,
        };
        let (elements, protocol) = (Box::new(elements), reply.protocol);
        let deferred =
            DeferredReply { head, unchecked, unsent: self.ranks, elements, tail: b"", protocol };
        effects.deferred.push((self.start, deferred));
        Ok(())
    }
}

/// Replies with the bytes in `range` of a string, which must exist.
#[inline]
pub(super) fn send_text(
    range: Range<usize>,
    TextView { text, parts, frozen }: TextView<'_>,
    precedes_change: bool,
    reply: &mut Reply,
    effects: &mut Effects,
) -> CommandResult {
    let value = match text {
        Text::Short(bytes) => return Ok(reply.bulk(&bytes[range])),
        Text::Long(value) => value,
    };
    let (start, deferred_before) = (reply.mark(), effects.deferred.len());
    reply.begin_bulk(range.len());
    let listing = Listing { precedes_change, ..Listing::new(start, range) };
    listing.send::<LongString>(
        &mut View { value, parts, frozen },
        reply,
        effects,
        Reply::long_raw,
    )?;
    match effects.deferred.get_mut(deferred_before) {
        Some((_, deferred)) => deferred.tail = b"\r\n",
        None => reply.raw(b"\r\n"),
    }
    Ok(())
}

/// Replies with all of a value that the command has made for the purpose. `announce` gets its size.
pub(super) fn send_result<T: Collection>(
    cx: &mut Context<'_>,
    result: T,
    announce: impl FnOnce(&mut Reply, usize),
    write: impl Fn(&mut Reply, T::Item<'_>) + 'static,
) -> CommandResult {
    let listing = Listing::new(cx.reply.mark(), 0..result.size());
    announce(cx.reply, result.size());
    let frozen = Arc::new(result.into_value());
    let mut view = View::of(&frozen, cx.db.parts()).expect("it is of that type");
    listing.send::<T>(&mut view, cx.reply, cx.effects, write)
}

/// The rest of a long reply. It first makes sure that every part can be read, since a reply that
/// has begun can no longer become an error.
pub struct DeferredReply {
    head: Reply,
    unchecked: Range<usize>,
    unsent: Range<usize>,
    elements: Box<dyn WriteStep>,
    tail: &'static [u8],
    protocol: Protocol,
}

impl DeferredReply {
    /// Takes one step, and returns whether it was the last. After [`PartError::NotLoaded`] the
    /// same step is to be tried again. After any other error the reply cannot be finished.
    pub fn advance(&mut self, parts: &mut Parts<'_>, reply: &mut Reply) -> PartResult<bool> {
        if !self.unchecked.is_empty() {
            return match self.elements.step(parts, &mut self.unchecked, None) {
                Err(PartError::Unreadable(cause)) => {
                    reply.error(CommandError::from(StoreError::Unreadable(cause)));
                    Ok(true)
                }
                outcome => outcome.map(|()| false),
            };
        }
        reply.take_from(&mut self.head, usize::MAX);
        let start = reply.mark();
        let current = std::mem::replace(&mut reply.protocol, self.protocol);
        let outcome = self.elements.step(parts, &mut self.unsent, Some(reply));
        reply.protocol = current;
        outcome.inspect_err(|_| reply.rewind(start))?;
        if self.unsent.is_empty() {
            reply.raw(self.tail);
        }
        Ok(self.unsent.is_empty())
    }
}

trait WriteStep {
    /// Reads the next step's parts, writes their elements to any `reply`, and only then takes them
    /// off `ranks`.
    fn step(
        &self,
        parts: &mut Parts<'_>,
        ranks: &mut Range<usize>,
        reply: Option<&mut Reply>,
    ) -> PartResult<()>;
}

struct Elements<T, Write> {
    value: Arc<Value>,
    from: End,
    write: Write,
    kind: std::marker::PhantomData<T>,
}

impl<T: Collection, Write: Fn(&mut Reply, T::Item<'_>)> WriteStep for Elements<T, Write> {
    fn step(
        &self,
        parts: &mut Parts<'_>,
        ranks: &mut Range<usize>,
        reply: Option<&mut Reply>,
    ) -> PartResult<()> {
        let value = T::of(&self.value).expect("it was of that type when it was frozen");
        let mut rest = ranks.clone();
        let step = take_step(value, parts, &mut rest, self.from);
        if let Some(layout) = value.layout() {
            parts.check(layout.shares(step.clone(), self.from).map(|share| share.part))?;
        }
        if let Some(reply) = reply {
            value.visit(parts, step, self.from, |item| (self.write)(reply, item))?;
        }
        *ranks = rest;
        Ok(())
    }
}

/// Takes one step's ranks off `ranks`.
#[inline]
fn take_step<T: Collection>(
    value: &T,
    parts: &Parts<'_>,
    ranks: &mut Range<usize>,
    from: End,
) -> Range<usize> {
    match (value.layout(), parts) {
        (Some(layout), Parts::Stored(store)) if ranks.len() > 1 => {
            layout.take_bytes(ranks, from, PARTS_PER_STEP * store.limits().part_size)
        }
        _ => from.take(ranks, usize::MAX),
    }
}
