//! A key and all that is known about it, in one allocation.
//!
//! ```text
//! header  last access: 4 | frequency: 1 | flags: 1 | shape: 2
//! value   24 bytes, unless it is swapped or a short string
//! tail    extent or ticket: 8, if any | expiry: 8, if any | fields' expiry: 8, if any | key
//!         or, for a short string:               ... | key length: 1 | key | string
//! ```
//!
//! So a swapped key of 16 bytes takes 32, and reading a short string is one cache miss.

use std::sync::Arc;

use super::block::{Block, Meta};
use super::{Access, Tick};
use crate::swapfile::{Extent, ExtentId};
use crate::values::{Kind, LongString, Parts, Resident, Value, allocation_size};

const LONGEST_EMBEDDED: usize = 256;

/// The header, and the extent that names a swapped value's pages.
const SWAPPED_OVERHEAD: usize = 16;

const FLAGS: usize = 5;
const KIND: u8 = 0b111;
/// In place of a kind: a hash with fields that expire, of which the tail has the earliest time.
const EXPIRING_HASH: u8 = Kind::ALL.len() as u8;
const STATE: u8 = 0b11 << 3;
const RESIDENT: u8 = 0;
const STORING: u8 = 1 << 3;
const CLEAN: u8 = 2 << 3;
const SWAPPED: u8 = 3 << 3;
const EXPIRES: u8 = 1 << 5;
const IN_PARTS: u8 = 1 << 6;
const EPOCH: u8 = 1 << 7;

const _: () = assert!(size_of::<Held>() == 3 * size_of::<usize>());

/// Names one attempt to write a value out, so that a late result can be told from a current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u64);

/// What the swap file has of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Nothing.
    None,
    /// It is being written. The value stays readable; changing it voids the ticket.
    Storing(Ticket),
    /// A copy of the value in RAM, so dropping that costs no write.
    Clean(ExtentId),
    /// The only copy.
    Swapped(ExtentId),
}

impl Backing {
    /// The record that the disk has of the value as it is now.
    #[inline]
    pub fn extent(self) -> Option<ExtentId> {
        match self {
            Self::None | Self::Storing(_) => None,
            Self::Clean(id) | Self::Swapped(id) => Some(id),
        }
    }
}

/// A value in RAM, which another thread may be encoding, or a reply sending.
#[derive(Debug)]
pub enum Held {
    Owned(Value),
    Shared(Arc<Value>),
}

impl Held {
    #[inline]
    pub fn get(&self) -> &Value {
        match self {
            Self::Owned(value) => value,
            Self::Shared(value) => value,
        }
    }

    /// Copies the value if it is still shared.
    #[inline]
    pub fn get_mut(&mut self) -> &mut Value {
        if let Self::Shared(shared) = self {
            *self = Self::Owned(std::mem::replace(Arc::make_mut(shared), placeholder()));
        }
        match self {
            Self::Owned(value) => value,
            Self::Shared(value) => Arc::make_mut(value),
        }
    }

    /// [`Self::get_mut`], if that would copy nothing.
    #[inline]
    fn unless_shared(&mut self) -> Option<&mut Value> {
        match self {
            Self::Owned(value) => Some(value),
            Self::Shared(value) => Arc::get_mut(value),
        }
    }

    /// Like [`Self::get_mut`], it copies a value that is still shared.
    #[inline]
    pub fn into_value(self) -> Value {
        match self {
            Self::Owned(value) => value,
            Self::Shared(value) => Arc::unwrap_or_clone(value),
        }
    }

    pub fn share(&mut self) -> Arc<Value> {
        let shared = match std::mem::replace(self, Self::Owned(placeholder())) {
            Self::Owned(value) => Arc::new(value),
            Self::Shared(value) => value,
        };
        *self = Self::Shared(Arc::clone(&shared));
        shared
    }
}

fn placeholder() -> Value {
    Value::String(Vec::new())
}

/// A value to put in an entry. A short string is copied into the entry itself.
pub enum Content<'a> {
    Text(&'a [u8]),
    Held(Held),
}

impl Content<'_> {
    /// The same in parts, if it is too big to swap whole.
    #[inline]
    pub fn split_if_big(mut self, parts: &mut Parts<'_>) -> Self {
        match &mut self {
            Self::Text(text) if parts.splits(text.len()) => {
                return Value::LongString(LongString::in_long_parts(parts, text).into()).into();
            }
            Self::Held(Held::Owned(value)) => value.split_if_big(parts),
            Self::Text(_) | Self::Held(Held::Shared(_)) => {}
        }
        self
    }
}

impl<'a> From<&'a [u8]> for Content<'a> {
    fn from(text: &'a [u8]) -> Self {
        Self::Text(text)
    }
}

impl From<Value> for Content<'_> {
    fn from(value: Value) -> Self {
        Self::Held(Held::Owned(value))
    }
}

/// When a key expires, and when the first of its hash's fields does.
#[derive(Clone, Copy)]
struct Times {
    key: Option<i64>,
    fields: Option<i64>,
}

/// Owns the extent that its [`Backing`] names. Take it with [`Entry::dismantle`], or its pages leak.
pub struct Entry(Block<Held>);

impl Entry {
    #[inline]
    pub fn new(key: &[u8], content: Content<'_>, expires_at: Option<i64>, access: Access) -> Self {
        let flags = match &content {
            Content::Text(_) => Kind::String as u8,
            Content::Held(held) => {
                held.get().kind() as u8 | if held.get().is_in_parts() { IN_PARTS } else { 0 }
            }
        };
        let meta = [0, 0, 0, 0, 0, flags];
        let fields = match &content {
            Content::Text(_) => None,
            Content::Held(held) => held.get().fields_expire_at(),
        };
        let times = Times { key: expires_at, fields };
        let mut entry = Self::assemble(meta, key, Some(content), Backing::None, times);
        entry.set_access(access);
        entry
    }

    /// For a value that went to the file without ever being in RAM.
    pub fn swapped(
        key: &[u8],
        kind: Kind,
        extent: Extent,
        expires_at: Option<i64>,
        access: Access,
    ) -> Self {
        let meta = [0, 0, 0, 0, 0, kind as u8];
        let backing = Backing::Swapped(extent.into_id());
        let mut entry =
            Self::assemble(meta, key, None, backing, Times { key: expires_at, fields: None });
        entry.set_access(access);
        entry
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.key_and_text().0
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        match self.flags() & KIND {
            EXPIRING_HASH => Kind::Hash,
            kind => Kind::from_byte(kind).expect("an entry has the kind of its value"),
        }
    }

    /// `None` while it is swapped.
    #[inline]
    pub fn value(&self) -> Option<Resident<'_>> {
        match self.0.value() {
            Some(held) => Some(held.get().into()),
            None => self.key_and_text().1.map(Resident::String),
        }
    }

    #[inline]
    pub fn is_swapped(&self) -> bool {
        self.flags() & STATE == SWAPPED
    }

    /// Whether the value is only a directory, whose parts are entries of their own.
    #[inline]
    pub fn is_in_parts(&self) -> bool {
        self.flags() & IN_PARTS != 0
    }

    /// Whether changing the value now would have to copy it first.
    pub fn is_being_read_elsewhere(&self) -> bool {
        matches!(self.0.value(), Some(Held::Shared(value)) if Arc::strong_count(value) > 1)
    }

    #[inline]
    pub fn backing(&self) -> Backing {
        let word = || self.0.tail().first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes));
        match self.flags() & STATE {
            RESIDENT => Backing::None,
            STORING => Backing::Storing(Ticket(word())),
            CLEAN => Backing::Clean(ExtentId(word())),
            _ => Backing::Swapped(ExtentId(word())),
        }
    }

    /// Unix time in milliseconds.
    #[inline]
    pub fn expires_at(&self) -> Option<i64> {
        if self.flags() & EXPIRES == 0 {
            return None;
        }
        self.0.tail()[self.expiry_offset()..].first_chunk().map(|bytes| i64::from_ne_bytes(*bytes))
    }

    /// When the first field of a hash expires. It is known while the value is swapped.
    #[inline]
    pub fn fields_expire_at(&self) -> Option<i64> {
        if self.flags() & KIND != EXPIRING_HASH {
            return None;
        }
        self.0.tail()[..self.key_offset()].last_chunk().map(|bytes| i64::from_ne_bytes(*bytes))
    }

    #[inline]
    pub fn is_expired(&self, unix_ms: i64) -> bool {
        self.expires_at().is_some_and(|deadline| deadline < unix_ms)
    }

    #[inline]
    pub fn access(&self) -> Access {
        let &[t0, t1, t2, t3, frequency, _] = self.0.meta();
        Access { last: Tick(u32::from_ne_bytes([t0, t1, t2, t3])), frequency }
    }

    #[inline]
    pub fn set_access(&mut self, access: Access) {
        let [t0, t1, t2, t3] = access.last.0.to_ne_bytes();
        *self.0.meta_mut() = [t0, t1, t2, t3, access.frequency, self.flags()];
    }

    /// Tells a snapshot the entries that it has yet to visit from the rest.
    pub fn epoch(&self) -> bool {
        self.flags() & EPOCH != 0
    }

    pub fn set_epoch(&mut self, epoch: bool) {
        self.0.meta_mut()[FLAGS] = self.flags() & !EPOCH | if epoch { EPOCH } else { 0 };
    }

    /// The RAM that the value takes, and that swapping it would free.
    #[inline]
    pub fn value_bytes(&self) -> usize {
        match self.0.value() {
            Some(held) => size_of::<Held>() + held.get().heap_bytes(),
            None => self.key_and_text().1.map_or(0, <[u8]>::len),
        }
    }

    /// The RAM that it takes once swapped, if it has no expiry: header, extent and key.
    #[inline]
    pub(super) fn bare_bytes(&self) -> usize {
        allocation_size(SWAPPED_OVERHEAD + self.key().len())
    }

    /// Whether the value is a string so short that the entry would be no smaller without it.
    #[inline]
    pub fn is_tiny(&self) -> bool {
        let (key, Some(text)) = self.key_and_text() else { return false };
        let expiry_bytes = self.key_offset() - self.expiry_offset();
        let swapped_bytes = SWAPPED_OVERHEAD + expiry_bytes + key.len();
        // In RAM it has no extent, but a byte for the key's length.
        let resident_bytes = swapped_bytes - size_of::<ExtentId>() + 1 + text.len();
        resident_bytes <= allocation_size(swapped_bytes)
    }

    pub fn total_bytes(&self) -> usize {
        self.0.allocated_bytes() + self.0.value().map_or(0, |held| held.get().heap_bytes())
    }

    #[inline]
    pub fn prefetch(&self) {
        self.0.prefetch();
    }

    /// Whether the value is a short string inside the entry's own allocation.
    #[inline]
    pub(super) fn is_embedded(&self) -> bool {
        self.0.value().is_none() && !self.is_swapped()
    }

    /// Gives an embedded string an allocation of its own, in which it can grow.
    pub(super) fn unembed(&mut self) {
        if let (key, Some(text)) = self.key_and_text() {
            let held = Some(Held::Owned(Value::String(text.to_vec())));
            let before_key = &self.0.tail()[..self.key_offset()];
            self.0 = Block::new(*self.0.meta(), held, [before_key, key]);
        }
    }

    /// The backing must be `None`, or the change would leave a stale copy in the swap file.
    #[inline]
    pub(super) fn value_mut(&mut self) -> &mut Value {
        assert!(self.flags() & STATE == RESIDENT, "changing a value that is {:?}", self.backing());
        self.0.value_mut().expect("the string has been unembedded").get_mut()
    }

    /// Leaves a placeholder. The backing stays, so it must be dropped if the value is changed.
    #[inline]
    pub(super) fn take_value(&mut self) -> Value {
        let held = self.0.value_mut().expect("the value has been loaded and unembedded");
        std::mem::replace(held, Held::Owned(placeholder())).into_value()
    }

    #[inline]
    pub fn return_value(&mut self, value: Value) {
        *self.0.value_mut().expect("the value was taken") = Held::Owned(value);
    }

    /// Only through [`Table::update`](super::Table::update).
    pub fn set_in_parts(&mut self, is_in_parts: bool) {
        assert_eq!(self.backing(), Backing::None, "a directory has no copy in the swap file");
        self.0.meta_mut()[FLAGS] =
            self.flags() & !IN_PARTS | if is_in_parts { IN_PARTS } else { 0 };
    }

    /// Moves the entry to a new allocation, and its value too if that has at most `most_bytes` and
    /// nothing else is reading it. Returns about how many bytes were copied.
    pub fn reallocate(&mut self, most_bytes: usize) -> usize {
        let moves_value = self.value_bytes() <= most_bytes && !self.is_being_read_elsewhere();
        let held = self.0.value_mut().map(|held| {
            if moves_value {
                Held::Owned(held.get().clone())
            } else {
                std::mem::replace(held, Held::Owned(placeholder()))
            }
        });
        self.0 = Block::new(*self.0.meta(), held, [self.0.tail()]);
        if moves_value { self.total_bytes() } else { self.0.allocated_bytes() }
    }

    /// Overwrites an unbacked string with one of the same length, if that is what this is.
    #[inline]
    pub fn overwrite_in_place(&mut self, new: &[u8]) -> bool {
        if self.flags() & STATE != RESIDENT {
            return false;
        }
        let embedded = self.key_and_text().1.map(<[u8]>::len);
        let old = match (embedded, self.0.value_mut()) {
            (Some(length), _) => {
                let tail = self.0.tail_mut();
                tail.get_mut(tail.len() - length..)
            }
            (None, held) => match held.and_then(Held::unless_shared) {
                Some(Value::String(old)) => Some(&mut old[..]),
                _ => None,
            },
        };
        old.filter(|old| old.len() == new.len()).map(|old| old.copy_from_slice(new)).is_some()
    }

    /// The value, for another thread or a reply to read. `None` if it is swapped or inside the entry.
    pub fn share(&mut self) -> Option<Arc<Value>> {
        self.0.value_mut().map(Held::share)
    }

    #[inline]
    pub fn set_expires_at(&mut self, expires_at: Option<i64>) {
        match (self.expires_at(), expires_at) {
            (None, None) => {}
            (Some(_), Some(deadline)) => {
                let offset = self.expiry_offset();
                self.0.tail_mut()[offset..offset + 8].copy_from_slice(&deadline.to_ne_bytes());
            }
            _ => self.rebuild(None, self.backing(), Times { key: expires_at, ..self.times() }),
        }
    }

    /// For a hash. Once the entry is in a table, only through [`Table::update`](super::Table::update).
    pub fn set_fields_expire_at(&mut self, fields: Option<i64>) {
        assert_eq!(self.kind(), Kind::Hash, "only a hash has fields");
        match self.fields_expire_at().and(fields) {
            Some(deadline) => {
                let end = self.key_offset();
                self.0.tail_mut()[end - 8..end].copy_from_slice(&deadline.to_ne_bytes());
            }
            None => self.rebuild(None, self.backing(), Times { fields, ..self.times() }),
        }
    }

    /// Voids any ticket, since the job that holds it looks for the old key.
    pub fn rename(&mut self, key: &[u8]) {
        let backing = match self.backing() {
            Backing::Storing(_) => Backing::None,
            other => other,
        };
        self.rebuild(Some(key), backing, self.times());
    }

    /// From `None` to `Storing`.
    pub fn begin_store(&mut self, ticket: Ticket) {
        assert_eq!(self.backing(), Backing::None, "swapping a value out twice");
        assert!(!self.is_in_parts(), "swapping a directory out");
        self.rebuild(None, Backing::Storing(ticket), self.times());
    }

    /// From `Storing` to `Clean`.
    pub fn finish_store(&mut self, extent: Extent) {
        assert!(self.flags() & STATE == STORING, "giving pages to a {:?} value", self.backing());
        self.0.tail_mut()[..8].copy_from_slice(&extent.into_id().0.to_ne_bytes());
        self.0.meta_mut()[FLAGS] = self.flags() & !STATE | CLEAN;
    }

    /// From `Storing` or `Clean` to `None`.
    #[inline]
    pub fn drop_backing(&mut self) -> Option<Extent> {
        let extent = match self.backing() {
            Backing::None => return None,
            Backing::Swapped(_) => panic!("dropping the only copy of a value"),
            Backing::Storing(_) => None,
            Backing::Clean(id) => Some(Extent::from_id(id)),
        };
        self.rebuild(None, Backing::None, self.times());
        extent
    }

    /// From `Clean` to `Swapped`. Returns what was dropped, since that may be slow to free.
    pub fn unload(&mut self) -> Option<Held> {
        let Backing::Clean(id) = self.backing() else {
            panic!("unloading a value that is {:?}", self.backing())
        };
        let swapped =
            Self::assemble(*self.0.meta(), self.key(), None, Backing::Swapped(id), self.times());
        std::mem::replace(self, swapped).0.into_value()
    }

    /// From `Swapped` to `Clean`.
    pub fn load(&mut self, value: Value) {
        let Backing::Swapped(id) = self.backing() else {
            panic!("loading a value that is {:?}", self.backing())
        };
        assert_eq!(value.kind(), self.kind(), "loading a value of another type");
        let meta = *self.0.meta();
        let content = Some(value.into());
        *self = Self::assemble(meta, self.key(), content, Backing::Clean(id), self.times());
    }

    /// What a removed entry owned.
    #[inline]
    pub fn dismantle(self) -> (Option<Held>, Option<Extent>) {
        let extent = self.backing().extent().map(Extent::from_id);
        (self.0.into_value(), extent)
    }

    fn rebuild(&mut self, key: Option<&[u8]>, backing: Backing, times: Times) {
        let held =
            self.0.value_mut().map(|held| std::mem::replace(held, Held::Owned(placeholder())));
        let (old_key, text) = self.key_and_text();
        let content = held.map(Content::Held).or(text.map(Content::Text));
        *self = Self::assemble(*self.0.meta(), key.unwrap_or(old_key), content, backing, times);
    }

    #[inline]
    fn assemble(
        mut meta: Meta,
        key: &[u8],
        content: Option<Content<'_>>,
        backing: Backing,
        times: Times,
    ) -> Self {
        let (state, word) = match backing {
            Backing::None => (RESIDENT, None),
            Backing::Storing(ticket) => (STORING, Some(ticket.0.to_ne_bytes())),
            Backing::Clean(id) => (CLEAN, Some(id.0.to_ne_bytes())),
            Backing::Swapped(id) => (SWAPPED, Some(id.0.to_ne_bytes())),
        };
        let (expiry, fields) =
            (times.key.map(i64::to_ne_bytes), times.fields.map(i64::to_ne_bytes));
        if fields.is_some() || meta[FLAGS] & KIND == EXPIRING_HASH {
            meta[FLAGS] = meta[FLAGS] & !KIND | fields.map_or(Kind::Hash as u8, |_| EXPIRING_HASH);
        }
        meta[FLAGS] = meta[FLAGS] & !(STATE | EXPIRES) | state | expiry.map_or(0, |_| EXPIRES);
        let (word, expiry) = (word.as_slice().as_flattened(), expiry.as_slice().as_flattened());
        let fits = |text: &[u8]| text.len() <= LONGEST_EMBEDDED && key.len() <= u8::MAX.into();
        let embed =
            |text| Self(Block::new(meta, None, [word, expiry, &[key.len() as u8], key, text]));
        let held = match content {
            Some(Content::Text(text)) if fits(text) => return embed(text),
            Some(Content::Held(Held::Owned(Value::String(ref text)))) if fits(text) => {
                return embed(text);
            }
            Some(Content::Text(text)) => Some(Held::Owned(Value::String(text.to_vec()))),
            Some(Content::Held(held)) => Some(held),
            None => None,
        };
        Self(Block::new(meta, held, [word, expiry, fields.as_slice().as_flattened(), key]))
    }

    #[inline]
    fn times(&self) -> Times {
        Times { key: self.expires_at(), fields: self.fields_expire_at() }
    }

    #[inline]
    fn flags(&self) -> u8 {
        self.0.meta()[FLAGS]
    }

    #[inline]
    fn expiry_offset(&self) -> usize {
        if self.flags() & STATE == RESIDENT { 0 } else { 8 }
    }

    #[inline]
    fn key_offset(&self) -> usize {
        let times = usize::from(self.flags() & EXPIRES != 0)
            + usize::from(self.flags() & KIND == EXPIRING_HASH);
        self.expiry_offset() + 8 * times
    }

    #[inline]
    fn key_and_text(&self) -> (&[u8], Option<&[u8]>) {
        let rest = &self.0.tail()[self.key_offset()..];
        if self.0.value().is_some() || self.is_swapped() {
            return (rest, None);
        }
        let (key, text) = rest[1..].split_at(rest[0].into());
        (key, Some(text))
    }
}

#[cfg(test)]
mod tests;
