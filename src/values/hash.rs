//! Hashes: fields and values packed in insertion order while small, then a table.
//!
//! A field may have an expiry. A hash only records it, and finds the fields whose time has passed:
//! they count and are listed until they are removed.

use std::ops::Range;

use super::Limits;
use super::field::Field;
use super::hash_field::{
    EXPIRY_ITEM, HashField, ROW_WIDTH, earliest_expiry, expiry_in, row, sooner,
};
use super::item::Item;
use super::limits::LARGEST_PACKED;
use super::named::{Named, whole_scan};
use super::packed::{Packed, allocation_size};
use super::packer::Packer;
use super::part_contents::hash_fields;
use super::parts::{Directory, End, Layout, Part, PartResult, Parts, Ranked, Slot, count_prepared};
use super::rows::{RowWriter, Rows};
use super::table::Table;

#[derive(Clone)]
pub struct Hash(Form);

#[derive(Clone)]
enum Form {
    /// No field expires.
    Packed(Packed<(), 2>),
    /// The other forms share a box, since a value has no room for a third tag.
    Boxed(Box<Boxed>),
}

#[derive(Clone)]
enum Boxed {
    /// Packed with each field's expiry, of which there is at least one.
    Expiring {
        packed: Packed<(), ROW_WIDTH>,
        earliest: i64,
    },
    Large(Table<ROW_WIDTH>),
}

/// Either kind of [`Form`], for reading.
enum Contents<'a> {
    Packed(Rows<'a, (), 2>),
    Expiring(Rows<'a, (), ROW_WIDTH>),
    Large(&'a Table<ROW_WIDTH>),
}

impl Default for Hash {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl From<Table<ROW_WIDTH>> for Hash {
    fn from(table: Table<ROW_WIDTH>) -> Self {
        Self(Form::Boxed(Box::new(Boxed::Large(table))))
    }
}

impl Hash {
    /// An empty hash that is already in the large form.
    pub fn large() -> Self {
        Table::default().into()
    }

    /// An empty hash in the form that `count` fields call for.
    pub fn with_capacity(count: usize, limits: &Limits) -> Self {
        if count > limits.hash_max_entries { Self::large() } else { Self::default() }
    }

    pub(super) fn save_packed(&self, out: &mut Vec<u8>) {
        self.earliest_expiry().put(out);
        match &self.0 {
            Form::Packed(packed) => packed.put(out),
            Form::Boxed(boxed) => match &**boxed {
                Boxed::Expiring { packed, .. } => packed.put(out),
                Boxed::Large(_) => unreachable!("it is packed"),
            },
        }
    }

    pub(super) fn restore_packed(input: &mut &[u8]) -> Option<Self> {
        Some(Self(match Field::take(input)? {
            None => Form::Packed(Field::take(input)?),
            Some(earliest) => {
                Form::Boxed(Box::new(Boxed::Expiring { packed: Field::take(input)?, earliest }))
            }
        }))
    }

    #[inline]
    pub fn is_packed(&self) -> bool {
        self.table().is_none()
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self.contents() {
            Contents::Packed(rows) => rows.len(),
            Contents::Expiring(rows) => rows.len(),
            Contents::Large(table) => table.rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.heap_bytes(),
            Form::Boxed(boxed) => {
                allocation_size(size_of::<Boxed>())
                    + match &**boxed {
                        Boxed::Expiring { packed, .. } => packed.heap_bytes(),
                        Boxed::Large(table) => table.rows.directory.heap_bytes(),
                    }
            }
        }
    }

    /// `None` while it is packed.
    #[inline]
    pub fn directory(&self) -> Option<&Directory<u32>> {
        self.table().map(|table| &table.rows.directory)
    }

    pub(super) fn store_parts(&mut self, parts: &mut Parts<'_>) {
        if let Some(table) = self.table_mut() {
            table.rows.directory.store(parts);
        }
    }

    #[inline]
    pub fn get<'a>(
        &'a self,
        parts: &'a mut Parts<'_>,
        name: &[u8],
    ) -> PartResult<Option<HashField<'a>>> {
        Ok(match self.contents() {
            Contents::Packed(rows) => rows.search(Item::new(name)).map(|it| HashField::of(it.1)),
            Contents::Expiring(rows) => rows.search(Item::new(name)).map(|it| HashField::of(it.1)),
            Contents::Large(table) => table.find(parts, name)?.1.map(HashField::of),
        })
    }

    /// Sets a field that does not expire, and says whether it is new.
    #[inline]
    pub fn insert(&mut self, parts: &mut Parts<'_>, name: &[u8], value: &[u8]) -> PartResult<bool> {
        self.put(parts, name, value, None)
    }

    /// Sets a field and its expiry, and says whether it is new.
    #[inline]
    pub fn put(
        &mut self,
        parts: &mut Parts<'_>,
        name: &[u8],
        value: &[u8],
        expires_at: Option<i64>,
    ) -> PartResult<bool> {
        let (name, value) = (&*parts.keep(name), &*parts.keep(value));
        let (limits, pair) = (parts.limits(), [name, value]);
        let is_new = match &mut self.0 {
            Form::Packed(packed) if expires_at.is_none() => {
                put_packed(packed, limits, pair, None).map(|put| put.is_new)
            }
            Form::Packed(packed) => {
                let mut wider = repack(packed.rows());
                put_packed(&mut wider, limits, pair, expires_at).map(|put| {
                    *self = Self::of_wide_rows(wider);
                    put.is_new
                })
            }
            Form::Boxed(boxed) => match &mut **boxed {
                Boxed::Expiring { packed, .. } => {
                    put_packed(packed, limits, pair, expires_at).map(|put| {
                        self.note_expiry_change(put.old_expiry, put.new_expiry);
                        put.is_new
                    })
                }
                Boxed::Large(table) => {
                    let (row, (spot, old)) =
                        (row(name, value, expires_at), table.find(parts, name)?);
                    let is_new = old.is_none();
                    if old != Some(row) {
                        table.put(parts, spot, row);
                    }
                    Some(is_new)
                }
            },
        };
        is_new.map_or_else(|| self.outgrow_packing(parts, name, value, expires_at), Ok)
    }

    /// Inserts every pair. An empty hash is filled fastest in the order that another gave them.
    pub fn extend<E: AsRef<[u8]>>(
        &mut self,
        parts: &mut Parts<'_>,
        pairs: impl IntoIterator<Item = (E, E)>,
    ) -> PartResult<()> {
        self.extend_expiring(
            parts,
            pairs.into_iter().map(|(name, value)| (name, value, None)),
            false,
        )
    }

    /// The same for fields that come with their expiry. It is fastest if `any_expire` is right.
    pub fn extend_expiring<E: AsRef<[u8]>>(
        &mut self,
        parts: &mut Parts<'_>,
        fields: impl Iterator<Item = (E, E, Option<i64>)>,
        any_expire: bool,
    ) -> PartResult<()> {
        let mut fields = fields.peekable();
        match (self.is_empty(), self.table_mut()) {
            (true, Some(table)) => {
                table.fill_while_in_order(parts, &mut fields, |(name, value, expires_at)| {
                    row(name.as_ref(), value.as_ref(), *expires_at)
                })
            }
            (true, None) if any_expire => {
                *self = Self::of_wide_rows(pack(&mut fields, parts.limits()))
            }
            (true, None) => self.0 = Form::Packed(pack(&mut fields, parts.limits())),
            (false, _) => {}
        }
        fields.try_for_each(|(name, value, expires_at)| {
            self.put(parts, name.as_ref(), value.as_ref(), expires_at).map(drop)
        })
    }

    /// When its first field expires. Reads nothing.
    #[inline]
    pub fn earliest_expiry(&self) -> Option<i64> {
        let Form::Boxed(boxed) = &self.0 else { return None };
        match &**boxed {
            Boxed::Expiring { earliest, .. } => Some(*earliest),
            Boxed::Large(table) => table.rows.directory.earliest_deadline(),
        }
    }

    #[inline]
    pub fn has_expired_fields(&self, unix_ms: i64) -> bool {
        self.earliest_expiry().is_some_and(|deadline| deadline < unix_ms)
    }

    /// The parts that have expired fields, the most overdue first.
    pub fn parts_with_expired(&self, unix_ms: i64) -> impl Iterator<Item = Part<'_>> {
        self.directory()
            .into_iter()
            .flat_map(move |it| it.due_before(unix_ms))
            .map(|slot| slot.part)
    }

    /// Shows `visit` each expired field, in up to `most_parts` of those parts, and
    /// returns how many fields it has looked at. It goes on past a damaged part, and then fails.
    pub fn visit_expired(
        &self,
        parts: &mut Parts<'_>,
        unix_ms: i64,
        most_parts: usize,
        mut visit: impl FnMut(HashField<'_>),
    ) -> PartResult<usize> {
        let mut seen = 0;
        let mut see = |field: HashField<'_>| {
            seen += 1;
            if field.is_expired(unix_ms) {
                visit(field);
            }
        };
        if let Contents::Expiring(rows) = self.contents() {
            rows.for_each(|((), row)| see(HashField::of(row)));
        }
        let most_parts = if self.is_in_parts() { most_parts } else { usize::MAX };
        let due = self.directory().into_iter().flat_map(|it| it.due_before(unix_ms));
        let due: Vec<_> = due.take(most_parts).map(|slot| (slot.part, slot.size)).collect();
        let (mut due, mut outcome) = (&due[..], Ok(()));
        while let Some(batch) = due.split_off(..count_prepared(due.iter().map(|it| it.1))) {
            parts.expect(batch.iter().map(|it| it.0))?;
            for &(part, _) in batch {
                outcome =
                    outcome.and(parts.read(part).map(|it| hash_fields(it).for_each(&mut see)));
            }
            if !due.is_empty() {
                parts.make_room();
            }
        }
        outcome.map(|()| seen)
    }

    #[inline]
    fn contents(&self) -> Contents<'_> {
        match &self.0 {
            Form::Packed(packed) => Contents::Packed(packed.rows()),
            Form::Boxed(boxed) => match &**boxed {
                Boxed::Expiring { packed, .. } => Contents::Expiring(packed.rows()),
                Boxed::Large(table) => Contents::Large(table),
            },
        }
    }

    #[inline]
    fn table(&self) -> Option<&Table<ROW_WIDTH>> {
        let Form::Boxed(boxed) = &self.0 else { return None };
        if let Boxed::Large(table) = &**boxed { Some(table) } else { None }
    }

    #[inline]
    fn table_mut(&mut self) -> Option<&mut Table<ROW_WIDTH>> {
        let Form::Boxed(boxed) = &mut self.0 else { return None };
        if let Boxed::Large(table) = &mut **boxed { Some(table) } else { None }
    }

    /// The rows lose their room for an expiry if none uses it.
    fn of_wide_rows(packed: Packed<(), ROW_WIDTH>) -> Self {
        Self(match earliest_expiry(packed.rows(), None) {
            Some(earliest) => Form::Boxed(Box::new(Boxed::Expiring { packed, earliest })),
            None => Form::Packed(repack(packed.rows())),
        })
    }

    /// Call when a packed field that expired at `old` has been removed, or now expires at `new`.
    fn note_expiry_change(&mut self, old: Option<i64>, new: Option<i64>) {
        let Form::Boxed(boxed) = &mut self.0 else { return };
        let Boxed::Expiring { packed, earliest } = &mut **boxed else { return };
        let before = Some(*earliest);
        let others = if old == before { earliest_expiry(packed.rows(), before) } else { before };
        match sooner(others, new) {
            Some(deadline) => *earliest = deadline,
            None => self.0 = Form::Packed(repack(packed.rows())),
        }
    }

    /// Becomes a table, with a field that did not fit.
    #[cold]
    fn outgrow_packing(
        &mut self,
        parts: &mut Parts<'_>,
        name: &[u8],
        value: &[u8],
        expires_at: Option<i64>,
    ) -> PartResult<bool> {
        let mut large = Self::large();
        self.visit_all(parts, |parts, old| {
            large.put(parts, &old.name, &old.value, old.expires_at).map(drop)
        })?;
        let is_new = large.put(parts, name, value, expires_at)?;
        *self = large;
        Ok(is_new)
    }
}

/// What putting a field in packed rows has done.
struct Put {
    is_new: bool,
    old_expiry: Option<i64>,
    new_expiry: Option<i64>,
}

/// `None` if the field does not fit.
#[inline]
fn put_packed<const W: usize>(
    packed: &mut Packed<(), W>,
    limits: &Limits,
    pair @ [name, value]: [&[u8]; 2],
    expires_at: Option<i64>,
) -> Option<Put> {
    let (row, len) = (row::<W>(name, value, expires_at), packed.len());
    let old = packed.rows().search(row[0]).map(|(at, old)| (at, expiry_in(old.get(EXPIRY_ITEM))));
    let fits = limits.packs_hash(len + usize::from(old.is_none()), pair)
        && packed.bytes.len() + name.len() + value.len() <= LARGEST_PACKED;
    fits.then(|| {
        packed.splice(old.map_or(len..len, |(at, _)| at..at + 1), Some(((), row)));
        let old_expiry = old.and_then(|(_, expiry)| expiry);
        Put { is_new: old.is_none(), old_expiry, new_expiry: expiry_in(row.get(EXPIRY_ITEM)) }
    })
}

/// Takes fields for as long as they fit, and have room for their expiry.
fn pack<E: AsRef<[u8]>, const W: usize>(
    fields: &mut std::iter::Peekable<impl Iterator<Item = (E, E, Option<i64>)>>,
    limits: &Limits,
) -> Packed<(), W> {
    Packer::pack_while(fields, |packer, (name, value, expires_at)| {
        let pair @ [name, value] = [name.as_ref(), value.as_ref()];
        (W == ROW_WIDTH || expires_at.is_none())
            && limits.packs_hash(packer.rows().len() + 1, pair)
            && packer.push_distinct(name, row(name, value, *expires_at))
    })
}

/// Gives rows of which none expires room for an expiry, or takes it away.
fn repack<const OLD: usize, const NEW: usize>(rows: Rows<'_, (), OLD>) -> Packed<(), NEW> {
    let mut writer = RowWriter::roomy();
    for ((), old) in rows {
        writer
            .push(((), std::array::from_fn(|at| old.get(at).copied().unwrap_or(Item::Integer(0)))));
    }
    Packed::concat(&[writer.rows()])
}

impl Ranked for Hash {
    type Item<'a> = HashField<'a>;

    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline]
    fn layout(&self) -> Option<&dyn Layout> {
        Some(self.directory()?)
    }

    #[inline]
    fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        from: End,
        mut visit: impl FnMut(&mut Parts<'_>, HashField<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        match self.contents() {
            Contents::Packed(rows) => rows
                .slice(ranks)
                .visit_while(from, |it| visit(parts, HashField::of(it.1)))
                .map(drop),
            Contents::Expiring(rows) => rows
                .slice(ranks)
                .visit_while(from, |it| visit(parts, HashField::of(it.1)))
                .map(drop),
            Contents::Large(table) => table
                .rows
                .visit_while(parts, ranks, from, |parts, it| visit(parts, HashField::of(it.1))),
        }
    }
}

impl Named for Hash {
    fn name_of<'i>(field: &'i HashField<'_>) -> &'i [u8] {
        &field.name
    }

    #[inline]
    fn is_in_parts(&self) -> bool {
        self.directory().is_some_and(Directory::is_stored)
    }

    #[inline]
    fn slot_for(&self, name: &[u8]) -> Option<Slot<'_, u32>> {
        self.table()?.slot_for(name)
    }

    #[inline]
    fn remove(&mut self, parts: &mut Parts<'_>, name: &[u8]) -> PartResult<bool> {
        let boxed = match &mut self.0 {
            Form::Packed(packed) => return Ok(packed.remove_named(name)),
            Form::Boxed(boxed) => &mut **boxed,
        };
        match boxed {
            Boxed::Expiring { packed, .. } => {
                let Some((index, old)) = packed.rows().search(Item::new(name)) else {
                    return Ok(false);
                };
                let expiry = expiry_in(old.get(EXPIRY_ITEM));
                packed.remove(index);
                self.note_expiry_change(expiry, None);
                Ok(true)
            }
            Boxed::Large(table) => {
                let spot = table.find(parts, name)?.0;
                Ok(table.remove(parts, spot))
            }
        }
    }

    fn scan(
        &self,
        parts: &mut Parts<'_>,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&mut Parts<'_>, HashField<'_>) -> PartResult<()>,
    ) -> PartResult<u64> {
        let (next, ranks) = match self.table() {
            None => whole_scan(self.len()),
            Some(table) => table.scan(parts, cursor, count)?,
        };
        self.visit_while(parts, ranks, End::Front, |parts, it| visit(parts, it).map(|()| true))?;
        Ok(next)
    }
}
