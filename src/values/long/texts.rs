//! The texts of long elements, and the parts that own each.
//!
//! A part owns the text of every stub in it. That is noted whenever a part is made or changed, so a
//! part is still freed unread, and a text goes with the last part that has its stub. A command also
//! owns the texts that it has met, until it ends, so that it can move stubs about freely.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use ahash::{HashMap, HashSet};

use super::stub::Digest;
use super::{Stub, missing_text};
use crate::values::field::Field;
use crate::values::parts::{Owners, PartId, PartResult};
use crate::values::{End, LongString, Value};

struct Shared {
    digest: Digest,
    /// An element that is written again replaces its text, in case the old one has been damaged.
    text: Mutex<LongString>,
}

impl Shared {
    fn text(&self) -> LongString {
        self.text.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[derive(Default)]
pub struct LongTexts {
    by_digest: HashMap<Digest, Weak<Shared>>,
    by_part: HashMap<PartId, Box<[Arc<Shared>]>>,
    in_use: HashMap<Digest, Arc<Shared>>,
    holds: Arc<()>,
}

/// While there is one, the texts that are in use stay so.
pub struct Hold {
    _count: Arc<()>,
}

impl LongTexts {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_part.is_empty() && self.in_use.is_empty()
    }

    #[inline]
    pub fn has_any_in_use(&self) -> bool {
        !self.in_use.is_empty()
    }

    pub fn has_stubs_in(&self, part: PartId) -> bool {
        self.by_part.contains_key(&part)
    }

    pub fn get(&self, stub: Stub) -> PartResult<LongString> {
        self.find(&stub.digest).map(|it| it.text()).ok_or_else(missing_text)
    }

    pub fn in_part(&self, part: PartId) -> impl Iterator<Item = LongString> {
        self.by_part.get(&part).into_iter().flatten().map(|it| it.text())
    }

    /// Each text of a value, once. This reads nothing.
    pub fn of_value(&self, value: &Value) -> Vec<LongString> {
        if self.by_part.is_empty() {
            return Vec::new();
        }
        let layouts = value.layouts().into_iter();
        let shares = layouts.flat_map(|it| it.shares(0..it.element_count(), End::Front));
        let held = shares.filter_map(|share| self.by_part.get(&share.part.id()?)).flatten();
        let mut seen = HashSet::default();
        held.filter(|it| seen.insert(it.digest)).map(|it| it.text()).collect()
    }

    /// Call when a command reads a part.
    #[inline]
    pub fn note_read(&mut self, part: PartId) {
        if !self.by_part.is_empty()
            && let Some(held) = self.by_part.get(&part)
        {
            self.in_use.extend(held.iter().map(|it| (it.digest, Arc::clone(it))));
        }
    }

    /// Call between commands.
    #[inline]
    pub fn end_use(&mut self) {
        if self.has_any_in_use() && Arc::strong_count(&self.holds) == 1 {
            for (_, shared) in std::mem::take(&mut self.in_use) {
                self.let_go(shared);
            }
        }
    }

    pub(super) fn hold(&self) -> Hold {
        Hold { _count: Arc::clone(&self.holds) }
    }

    /// The text is in use by the running command.
    pub(super) fn add(&mut self, stub: Stub, text: LongString) {
        if let Some(old) = self.find(&stub.digest) {
            *old.text.lock().unwrap_or_else(PoisonError::into_inner) = text;
            self.in_use.insert(stub.digest, old);
        } else {
            self.add_new(stub.digest, text);
        }
    }

    /// Makes a part the owner of just the texts of these stubs.
    pub(in crate::values) fn assign(&mut self, part: PartId, stubs: &[Stub]) {
        let held: Box<[_]> = stubs.iter().filter_map(|stub| self.find(&stub.digest)).collect();
        let old = match held.is_empty() {
            true => self.by_part.remove(&part),
            false => self.by_part.insert(part, held),
        };
        for shared in old.into_iter().flatten() {
            self.let_go(shared);
        }
    }

    fn add_new(&mut self, digest: Digest, text: LongString) {
        let shared = Arc::new(Shared { digest, text: text.into() });
        self.by_digest.insert(digest, Arc::downgrade(&shared));
        self.in_use.insert(digest, shared);
    }

    fn find(&self, digest: &Digest) -> Option<Arc<Shared>> {
        self.by_digest.get(digest)?.upgrade()
    }

    fn let_go(&mut self, shared: Arc<Shared>) {
        if let Some(last) = Arc::into_inner(shared) {
            self.by_digest.remove(&last.digest);
        }
        if self.by_digest.is_empty() {
            self.by_digest.shrink_to_fit();
            self.by_part.shrink_to_fit();
        }
    }
}

/// The texts and their owners at one instant, for a checkpoint's index.
///
/// ```text
/// count | for each text: SHA-256:32 | part size | directory | count | id of each part that owns it
/// ```
pub struct FrozenTexts(Vec<(Digest, LongString, Vec<PartId>)>);

impl FrozenTexts {
    pub fn of(texts: &LongTexts) -> Self {
        let mut all = HashMap::<Digest, _>::default();
        for (&part, held) in &texts.by_part {
            for shared in held {
                let new = || (shared.digest, shared.text(), Vec::new());
                all.entry(shared.digest).or_insert_with(new).2.push(part);
            }
        }
        Self(all.into_values().collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &LongString> {
        self.0.iter().map(|(_, text, _)| text)
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        self.0.len().put(out);
        for (digest, text, parts) in &self.0 {
            out.extend_from_slice(digest);
            text.save(out);
            parts.len().put(out);
            for part in parts {
                part.0.put(out);
            }
        }
    }

    /// Each text becomes an owner of its own parts. `None` if `saved` is malformed.
    pub fn restore(mut saved: &[u8], owners: &mut Owners) -> Option<Self> {
        let input = &mut saved;
        let mut take_text = |input: &mut &[u8]| {
            let digest = input.split_off(..size_of::<Digest>())?.try_into().ok()?;
            let text = LongString::restore(input, Some(owners))?;
            let parts = (0..usize::take(input)?).map(|_| u32::take(input).map(PartId));
            Some((digest, text, parts.collect::<Option<_>>()?))
        };
        let all = (0..usize::take(input)?).map(|_| take_text(input)).collect::<Option<_>>()?;
        saved.is_empty().then_some(Self(all))
    }

    /// Call when every directory has been restored. A text whose parts were all garbage when the
    /// checkpoint began is dropped.
    pub fn install(self, owners: &mut Owners) {
        for (digest, text, mut parts) in self.0 {
            parts.retain(|&part| owners.count(part) > 0);
            let texts = &mut owners.long_texts;
            texts.add_new(digest, text);
            for part in parts {
                let held = texts.by_part.entry(part).or_default();
                *held = held.iter().chain([&texts.in_use[&digest]]).cloned().collect();
            }
        }
        owners.long_texts.end_use();
    }
}
