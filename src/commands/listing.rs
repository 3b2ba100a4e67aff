//! Replies that list a range of one value, however big that is.
//!
//! A long one is sent from a frozen view of the value, as fast as the client reads. The command
//! takes effect at once, and later writers do not wait for it.

use std::ops::Range;
use std::sync::Arc;

use super::lending::{lend_bulk, lend_front};
use super::long_elements::write_texts;
use super::{CommandError, CommandResult, Context, Effects};
use crate::quota::Charge;
use crate::resp::{Mark, Protocol, Reply};
use crate::store::{Collection, StoreError, TextView, View};
use crate::values::{End, Kind, LongString, PartError, PartResult, Parts, Text, Value};

/// A reply from up to this many parts is written at once. A longer one goes in steps of that size.
const PARTS_PER_STEP: usize = 32;
/// A string's are not copied, and it pays to give the socket more of them at once.
const PARTS_PER_STRING_STEP: usize = 128;
/// The parts after the first step are read twice, the first time to check them. So that step is as
/// long as a waiting command can hold, if they are swapped.
const PARTS_PER_COLD_STEP: usize = 384;
/// Whatever the size of a part.
const LONGEST_STEP_BYTES: usize = 3 << 20;
/// More than one stalled subscriber leaves on disk.
const CROWDED_BYTES: u64 = 64 << 20;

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
        let first = Step::First.unless_crowded(reply);
        let mut step = take_step(view.value, parts, &mut rest, self.from, first);
        let Some(value) = view.frozen.filter(|_| !rest.is_empty() && effects.defers()) else {
            loop {
                if let Some(layout) = view.value.layout().filter(|_| view.frozen.is_some())
                    && parts.has_swapped()
                {
                    parts.expect(layout.shares(step.clone(), self.from).map(|it| it.part))?;
                }
                step = lend_front(view.value, parts, step, reply);
                view.value.visit(parts, step, self.from, |item| write(reply, item))?;
                if rest.is_empty() || reply.is_past_limit() {
                    if self.precedes_change {
                        write_texts(reply, self.start, parts)?;
                    }
                    return Ok(());
                }
                parts.make_room();
                step = take_step(view.value, parts, &mut rest, self.from, Step::Later);
            }
        };
        if self.precedes_change
            && let Some(layout) = view.value.layout()
        {
            layout.check(parts, self.ranks.clone(), self.from)?;
        }
        let is_checked = self.precedes_change || !parts.has_swapped();
        let unchecked = match parts.long_texts() {
            _ if is_checked => 0..0,
            Some(_) if T::KIND != Kind::String => self.ranks.clone(),
            _ => rest,
        };
        let head = Some((reply.split_off(self.start), step));
        let elements = Elements::<T, _> {
            value: Arc::clone(value),
            from: self.from,
            write,
            kind: std::marker::PhantomData,
        };
        let (elements, protocol) = (Box::new(elements), reply.protocol);
        let _charge = effects.quota.charge(DeferredReply::CHARGED_BYTES);
        let unsent = self.ranks;
        let deferred =
            DeferredReply { head, unchecked, unsent, elements, tail: b"", protocol, _charge };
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
        Text::Short(bytes) => {
            match frozen {
                Some(string) => lend_bulk(string, range, reply),
                None => reply.bulk(&bytes[range]),
            }
            return Ok(());
        }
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
    /// Until it has begun: what comes before the elements, and the ranks of the first step.
    head: Option<(Reply, Range<usize>)>,
    unchecked: Range<usize>,
    unsent: Range<usize>,
    elements: Box<dyn WriteStep>,
    tail: &'static [u8],
    protocol: Protocol,
    _charge: Charge,
}

impl DeferredReply {
    /// It is in two lists for a moment, and either may be half empty.
    pub const CHARGED_BYTES: usize = 4 * size_of::<Self>();

    /// Takes one step, and returns whether it was the last. After [`PartError::NotLoaded`] the
    /// same step is to be tried again. After any other error the reply cannot be finished.
    pub fn advance(&mut self, parts: &mut Parts<'_>, reply: &mut Reply) -> PartResult<bool> {
        match self.take_next_step(parts, reply) {
            Err(PartError::Unreadable(cause)) if self.head.is_some() => {
                reply.error(CommandError::from(StoreError::Unreadable(cause)));
                Ok(true)
            }
            outcome => outcome.map(|()| self.unsent.is_empty()),
        }
    }

    fn take_next_step(&mut self, parts: &mut Parts<'_>, reply: &mut Reply) -> PartResult<()> {
        let elements = &*self.elements;
        let later = Step::Later.unless_crowded(reply);
        if let Some((_, first)) = &mut self.head
            && later == Step::Short
            && self.unchecked.is_empty()
        {
            let length = elements.next_step(parts, first.clone(), later).len();
            self.unchecked = first.clone();
            *first = elements.end().take(&mut self.unchecked, length);
        }
        if !self.unchecked.is_empty() {
            let step = elements.next_step(parts, self.unchecked.clone(), later);
            elements.check(parts, step.clone())?;
            elements.check_texts(parts, step.clone())?;
            elements.end().take(&mut self.unchecked, step.len());
            return Ok(());
        }
        let step = match &self.head {
            Some((_, first)) => first.clone(),
            None => elements.next_step(parts, self.unsent.clone(), later),
        };
        elements.check(parts, step.clone())?;
        if let Some((mut head, _)) = self.head.take() {
            reply.take_from(&mut head, usize::MAX);
        }
        let start = reply.mark();
        let current = std::mem::replace(&mut reply.protocol, self.protocol);
        let outcome = elements
            .write(parts, step.clone(), reply)
            .and_then(|()| write_texts(reply, start, parts));
        reply.protocol = current;
        outcome.inspect_err(|_| reply.rewind(start))?;
        elements.end().take(&mut self.unsent, step.len());
        if self.unsent.is_empty() {
            reply.raw(self.tail);
        }
        Ok(())
    }
}

/// A frozen value of any type, and how its elements are written.
trait WriteStep {
    /// The end that they are listed from.
    fn end(&self) -> End;

    fn next_step(&self, parts: &Parts<'_>, ranks: Range<usize>, step: Step) -> Range<usize>;

    /// Reads the parts that hold these ranks.
    fn check(&self, parts: &mut Parts<'_>, ranks: Range<usize>) -> PartResult<()>;

    /// Reads the long elements in those parts.
    fn check_texts(&self, parts: &mut Parts<'_>, ranks: Range<usize>) -> PartResult<()>;

    fn write(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        reply: &mut Reply,
    ) -> PartResult<()>;
}

struct Elements<T, Write> {
    value: Arc<Value>,
    from: End,
    write: Write,
    kind: std::marker::PhantomData<T>,
}

impl<T: Collection, Write> Elements<T, Write> {
    fn value(&self) -> &T {
        T::of(&self.value).expect("it was of that type when it was frozen")
    }
}

impl<T: Collection, Write: Fn(&mut Reply, T::Item<'_>)> WriteStep for Elements<T, Write> {
    fn end(&self) -> End {
        self.from
    }

    fn next_step(&self, parts: &Parts<'_>, mut ranks: Range<usize>, step: Step) -> Range<usize> {
        take_step(self.value(), parts, &mut ranks, self.from, step)
    }

    fn check(&self, parts: &mut Parts<'_>, ranks: Range<usize>) -> PartResult<()> {
        let Some(layout) = self.value().layout().filter(|_| parts.has_swapped()) else {
            return Ok(());
        };
        parts.check(layout.shares(ranks, self.from).map(|share| share.part))
    }

    fn check_texts(&self, parts: &mut Parts<'_>, ranks: Range<usize>) -> PartResult<()> {
        let layout = self.value().layout();
        let mut shares = layout.into_iter().flat_map(|it| it.shares(ranks.clone(), self.from));
        shares.try_for_each(|share| parts.check_texts_in(share.part))
    }

    fn write(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        reply: &mut Reply,
    ) -> PartResult<()> {
        let ranks = lend_front(self.value(), parts, ranks, reply);
        self.value().visit(parts, ranks, self.from, |item| (self.write)(reply, item))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    First,
    Later,
    Short,
}

impl Step {
    /// What a slow reader does not take of a step goes to disk, so a crowd of them gets short ones.
    #[inline]
    fn unless_crowded(self, reply: &Reply) -> Self {
        let is_crowded = reply.spool().is_some_and(|spool| spool.disk_bytes() > CROWDED_BYTES);
        if is_crowded { Self::Short } else { self }
    }
}

/// Takes one step's ranks off `ranks`.
#[inline]
fn take_step<T: Collection>(
    value: &T,
    parts: &Parts<'_>,
    ranks: &mut Range<usize>,
    from: End,
    step: Step,
) -> Range<usize> {
    match (value.layout(), parts) {
        (Some(layout), Parts::Stored(store)) if ranks.len() > 1 => {
            let is_string = T::KIND == Kind::String && step != Step::Short;
            let usual = if is_string { PARTS_PER_STRING_STEP } else { PARTS_PER_STEP };
            let first_part = || layout.shares(ranks.clone(), from).next()?.part.id();
            let is_cold = step == Step::First
                && store.has_swapped()
                && first_part().is_some_and(|id| store.is_swapped(id));
            let count = if is_cold { PARTS_PER_COLD_STEP } else { usual };
            let bytes = LONGEST_STEP_BYTES.min(count * store.limits().part_size);
            let Some(texts) = parts.long_texts() else {
                return layout.take_bytes(ranks, from, bytes);
            };
            // A step ends with the first part that has long elements.
            let mut count = 0;
            for share in layout.shares(layout.take_bytes(&mut ranks.clone(), from, bytes), from) {
                count += share.ranks.len();
                if share.part.id().is_some_and(|id| texts.has_stubs_in(id)) {
                    break;
                }
            }
            from.take(ranks, count)
        }
        _ => from.take(ranks, usize::MAX),
    }
}
