//! Puts the texts of long elements in a reply, in place of their stubs.
//!
//! A handler writes a stub as it would any element. What it has written is then searched for stubs,
//! but only if it has met one. So no handler can leak a stub, and none pays for long elements
//! unless it has them.

use std::sync::Arc;

use super::listing::send_text;
use super::{CommandResult, Context};
use crate::glob;
use crate::rdb::visit_strings;
use crate::resp::{Mark, Reply};
use crate::store::TextView;
use crate::values::long::{Contents, HEAD_BYTES, STUB_BYTES, Stub, TRAILER_BYTES};
use crate::values::{PartError, PartResult, Parts, Text, Value};

/// A stub in a reply has `$`, four digits and a line break before it, and a line break after.
const BEFORE_STUB: usize = 7;
const WRITTEN_STUB_BYTES: usize = BEFORE_STUB + STUB_BYTES + 2;
const _: () = assert!(STUB_BYTES.ilog10() == 3);

/// A reply may be on disk, so it is searched this much at a time.
const WINDOW_BYTES: usize = 256 << 10;

/// Call after a handler, whose reply began at `start`. Like a long string, a long element is sent as
/// fast as the client reads.
#[inline]
pub fn finish_reply(cx: &mut Context<'_>, start: Mark) -> CommandResult {
    if cx.db.parts().has_met_stubs() { send_texts(cx, start) } else { Ok(()) }
}

#[cold]
fn send_texts(cx: &mut Context<'_>, start: Mark) -> CommandResult {
    let Context { db, reply, effects, deferred_before, .. } = cx;
    let mut own = effects.deferred.split_off(*deferred_before).into_iter().peekable();
    let stubs = find_stubs(reply, start)?;
    let mut rest = Rest::take(reply, start);
    // What the handler has deferred itself keeps its place among the texts.
    for stub in stubs.into_iter().map(Some).chain([None]) {
        while let Some((place, deferred)) =
            own.next_if(|(place, _)| stub.is_none_or(|it| place.distance_from(start) <= it.0))
        {
            rest.put_back(reply, place.distance_from(start));
            effects.deferred.push((reply.mark(), deferred));
        }
        let Some((offset, stub)) = stub else { break };
        rest.skip_stub(reply, offset);
        let mut parts = db.parts();
        if stub.contents == Contents::Fields {
            write_text(reply, &mut parts, stub)?;
            continue;
        }
        parts.make_room();
        let text = Arc::new(Value::LongString(parts.text_of(stub)?.into()));
        let view = TextView::of(&text, parts).expect("it is a string");
        send_text(0..stub.len, view, false, reply, effects)?;
    }
    rest.put_back(reply, usize::MAX);
    Ok(())
}

/// Writes the texts of the stubs since `start` at once. A command that removes what it replies with
/// calls this first, so that it removes nothing if a text cannot be read.
#[inline]
pub fn write_texts(reply: &mut Reply, start: Mark, parts: &mut Parts<'_>) -> PartResult<()> {
    if !parts.has_met_stubs() {
        return Ok(());
    }
    let stubs = find_stubs(reply, start)?;
    let mut rest = Rest::take(reply, start);
    for (offset, stub) in stubs {
        rest.skip_stub(reply, offset);
        write_text(reply, parts, stub)?;
    }
    rest.put_back(reply, usize::MAX);
    Ok(())
}

/// Writes an element as one string, or the fields of an entry as a string for each name and value.
pub fn write_text(reply: &mut Reply, parts: &mut Parts<'_>, stub: Stub) -> PartResult<()> {
    visit_strings(stub, parts, |parts, text, string| {
        reply.begin_bulk(string.length());
        string.for_each_block(text, parts, |_, block| reply.long_raw(block))?;
        reply.long_raw(b"\r\n");
        Ok(())
    })
}

/// The length of an element that may be a stub.
#[inline]
pub(super) fn length_of(element: &[u8]) -> usize {
    Stub::of(element).map_or(element.len(), |stub| stub.len)
}

/// [`glob::matches`], for an element that may be a stub.
#[inline]
pub(super) fn matches(pattern: &[u8], element: &[u8], parts: &mut Parts<'_>) -> PartResult<bool> {
    let Some(stub) = Stub::of(element) else { return Ok(glob::matches(pattern, element)) };
    let text = parts.text_of(stub)?;
    let (mut start, mut window, mut outcome) = (0, Vec::new(), Ok(()));
    let is_match = glob::matches_bytes(pattern, text.len(), |index| {
        if !(start..start + window.len()).contains(&index) && outcome.is_ok() {
            // A match that fails goes back a little, so the window begins before the byte.
            start = index.saturating_sub(WINDOW_BYTES / 2);
            window.resize(WINDOW_BYTES, 0);
            parts.make_room();
            outcome = Text::Long(&text).read(parts, start, &mut window);
        }
        outcome.is_ok().then(|| window[index - start])
    });
    outcome.map(|()| is_match)
}

/// Each stub since `start`, with the distance from there to the string that holds it.
fn find_stubs(reply: &Reply, start: Mark) -> PartResult<Vec<(usize, Stub)>> {
    let (length, mut stubs, mut window) = (reply.len_since(start), Vec::new(), Vec::new());
    let base = reply.len() - length;
    for offset in (0..length).step_by(WINDOW_BYTES) {
        let end = length.min(offset + WINDOW_BYTES + TRAILER_BYTES - 1);
        window.clear();
        reply
            .visit(base + offset..base + end, |piece| window.extend_from_slice(piece))
            .map_err(|error| PartError::Unreadable(error.to_string().into()))?;
        let found = Stub::all_in(&window);
        stubs.extend(found.map(|(at, stub)| (offset + at - HEAD_BYTES - BEFORE_STUB, stub)));
    }
    Ok(stubs)
}

/// The end of a reply, which has been taken off it and is put back in stretches.
struct Rest {
    bytes: Reply,
    offset: usize,
}

impl Rest {
    fn take(reply: &mut Reply, start: Mark) -> Self {
        Self { bytes: reply.split_off(start), offset: 0 }
    }

    fn put_back(&mut self, reply: &mut Reply, up_to: usize) {
        reply.take_from(&mut self.bytes, up_to - self.offset);
        self.offset = up_to;
    }

    /// Puts back what comes before the stub at `offset`, and drops that.
    fn skip_stub(&mut self, reply: &mut Reply, offset: usize) {
        self.put_back(reply, offset);
        self.bytes.mark_sent(WRITTEN_STUB_BYTES);
        self.offset += WRITTEN_STUB_BYTES;
    }
}
