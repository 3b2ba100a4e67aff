//! Elements of collections that are too long to move whole.
//!
//! Such an element is kept as a string in parts, its *text*. Its collection holds a [`Stub`] in its
//! place, which is packed, hashed and copied like any other element. A collection takes either the
//! element or its stub, and gives out only the stub. Whoever sends elements out of the server, to a
//! client or to a file, puts the texts back.
//!
//! Invariants: a collection in parts has no element over [`LONGEST_INLINE`], and only a collection in
//! parts has stubs. Without a store, nothing becomes a stub.

mod stub;
mod texts;

use std::borrow::Cow;
use std::cmp::Ordering;

use sha2::{Digest, Sha256};

pub use stub::{Contents, HEAD_BYTES, STUB_BYTES, Stub, TRAILER_BYTES};
pub use texts::{FrozenTexts, Hold, LongTexts};

use super::parts::{Part, PartError, PartResult, Parts};
use super::{End, LongString, Ranked, Text};

/// As long as the longest string that swaps whole by default. Checkpoints depend on it.
pub const LONGEST_INLINE: usize = 64 << 10;

/// Whether an element can be in a collection that is not in parts.
#[inline]
pub fn is_ordinary(element: &[u8]) -> bool {
    element.len() <= LONGEST_INLINE && Stub::of(element).is_none()
}

/// What a collection in parts would hold for `element`. This stores nothing, so it serves a search.
#[inline]
pub fn as_held(element: &[u8]) -> Cow<'_, [u8]> {
    #[cold]
    fn stub_for(text: &[u8]) -> Vec<u8> {
        Stub::new(Sha256::digest(text).into(), text.len(), Contents::Element).with_head(text)
    }
    if element.len() > LONGEST_INLINE { stub_for(element).into() } else { element.into() }
}

/// Takes an element of any length in pieces, and swaps a long one out as it grows.
#[derive(Default)]
pub struct ElementWriter {
    /// What has yet to fill a part.
    buffer: Vec<u8>,
    long: Option<(LongString, Vec<u8>, Sha256)>,
}

impl ElementWriter {
    pub fn push(&mut self, parts: &mut Parts<'_>, bytes: &[u8]) {
        for piece in bytes.chunks(LONGEST_INLINE) {
            self.buffer.extend_from_slice(piece);
            if self.buffer.len() > LONGEST_INLINE && parts.splits(usize::MAX) {
                self.store(parts, LONGEST_INLINE);
            }
        }
    }

    /// The bytes themselves if they are few, and otherwise their stub.
    pub fn finish(mut self, parts: &mut Parts<'_>, contents: Contents) -> Vec<u8> {
        if self.long.is_some() {
            self.store(parts, self.buffer.len());
        }
        let Some((text, head, digest)) = self.long else { return self.buffer };
        let stub = Stub::new(digest.finalize().into(), text.len(), contents);
        parts.store().owners().long_texts.add(stub, text);
        stub.with_head(&head)
    }

    fn store(&mut self, parts: &mut Parts<'_>, count: usize) {
        let (text, _, digest) = self.long.get_or_insert_with(|| {
            let head = self.buffer[..HEAD_BYTES].to_vec();
            (LongString::in_long_parts(parts, &[]), head, Sha256::new())
        });
        digest.update(&self.buffer[..count]);
        text.append_parts(parts, &self.buffer[..count]);
        self.buffer.drain(..count);
    }
}

impl Parts<'_> {
    /// What a collection is to hold for `element`. A long one is stored now, which may swap out any
    /// part that has been read.
    #[inline]
    pub fn keep<'e>(&mut self, element: &'e [u8]) -> Cow<'e, [u8]> {
        #[cold]
        fn store(parts: &mut Parts<'_>, text: &[u8]) -> Vec<u8> {
            let mut writer = ElementWriter::default();
            writer.push(parts, text);
            writer.finish(parts, Contents::Element)
        }
        let is_long = element.len() > LONGEST_INLINE && self.splits(usize::MAX);
        if is_long { store(self, element).into() } else { element.into() }
    }

    /// `None` unless some collection in the store has a long element.
    #[inline]
    pub fn long_texts(&self) -> Option<&LongTexts> {
        let Self::Stored(store) = self else { return None };
        Some(store.long_texts()).filter(|texts| !texts.is_empty())
    }

    /// Whether the running command has met any long element.
    #[inline]
    pub fn has_met_stubs(&self) -> bool {
        self.long_texts().is_some_and(LongTexts::has_any_in_use)
    }

    /// For a caller that keeps stubs from one command to the next.
    pub fn hold_texts(&self) -> Option<Hold> {
        if let Self::Stored(store) = self { Some(store.long_texts().hold()) } else { None }
    }

    pub fn text_of(&self, stub: Stub) -> PartResult<LongString> {
        self.long_texts().map_or(Err(missing_text()), |texts| texts.get(stub))
    }

    /// Fails unless all of a long element can be read.
    pub fn check_text(&mut self, stub: Stub) -> PartResult<()> {
        let text = self.text_of(stub)?;
        self.check_string(&text)
    }

    /// The same for each long element in a part.
    pub fn check_texts_in(&mut self, part: Part<'_>) -> PartResult<()> {
        let held = self.long_texts().zip(part.id());
        let texts = held.map(|(texts, id)| Vec::from_iter(texts.in_part(id)));
        texts.iter().flatten().try_for_each(|text| self.check_string(text))
    }

    fn check_string(&mut self, text: &LongString) -> PartResult<()> {
        self.make_room();
        text.layout().map_or(Ok(()), |layout| layout.check(self, 0..text.len(), End::Front))
    }

    /// Compares two elements, either of which may be a stub. Texts are read as far as they agree,
    /// which may swap out any other part.
    pub fn compare(&mut self, one: &[u8], other: &[u8]) -> PartResult<Ordering> {
        let stubs = [one, other].map(Stub::of);
        if stubs[0] == stubs[1] || one.get(..HEAD_BYTES) != other.get(..HEAD_BYTES) {
            return Ok(one.cmp(other));
        }
        let [long, other_long] = stubs.map(|stub| stub.map(|it| self.text_of(it)).transpose());
        let (long, other_long) = (long?, other_long?);
        let one = long.as_ref().map_or(Text::Short(one), Text::Long);
        let other = other_long.as_ref().map_or(Text::Short(other), Text::Long);
        for start in (0..one.len().min(other.len())).step_by(LONGEST_INLINE) {
            let block = start..start + LONGEST_INLINE;
            let order = one.gather(self, block.clone())?.cmp(&other.gather(self, block)?);
            if order.is_ne() {
                return Ok(order);
            }
            self.make_room();
        }
        Ok(one.len().cmp(&other.len()))
    }
}

fn missing_text() -> PartError {
    PartError::Unreadable("a long element is missing".into())
}
