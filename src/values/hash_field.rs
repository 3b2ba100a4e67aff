//! One field of a hash, and the row that it is packed in: name, value and perhaps an expiry.

use super::Element;
use super::item::Item;
use super::rows::{Rows, SortKey};

pub(super) const EXPIRY_ITEM: usize = 2;
/// Of a row that has room for an expiry.
pub(super) const ROW_WIDTH: usize = EXPIRY_ITEM + 1;
/// In the year 4199. Redis takes no later expiry for a field.
pub const LATEST_FIELD_EXPIRY: i64 = (1 << 46) - 1;

#[derive(Clone, Copy, Debug)]
pub struct HashField<'a> {
    pub name: Element<'a>,
    pub value: Element<'a>,
    /// Unix time in milliseconds.
    pub expires_at: Option<i64>,
}

impl<'a> HashField<'a> {
    #[inline]
    pub(super) fn of<const W: usize>(row: [Item<'a>; W]) -> Self {
        let expires_at = expiry_in(row.get(EXPIRY_ITEM));
        Self { name: row[0].element(), value: row[1].element(), expires_at }
    }

    #[inline]
    pub fn is_expired(&self, unix_ms: i64) -> bool {
        self.expires_at.is_some_and(|deadline| deadline < unix_ms)
    }
}

/// As much of a field as the row has room for. Zero stands for no expiry, and takes only its tag.
#[inline]
pub(super) fn row<'a, const W: usize>(
    name: &'a [u8],
    value: &'a [u8],
    expires_at: Option<i64>,
) -> [Item<'a>; W] {
    let expiry = expires_at.map_or(0, |deadline| deadline.clamp(1, LATEST_FIELD_EXPIRY));
    let items = [Item::new(name), Item::new(value), Item::Integer(expiry)];
    std::array::from_fn(|index| items[index])
}

#[inline]
pub(super) fn expiry_in(item: Option<&Item<'_>>) -> Option<i64> {
    if let Some(&Item::Integer(deadline @ 1..)) = item { Some(deadline) } else { None }
}

#[inline]
pub(super) fn sooner(one: Option<i64>, other: Option<i64>) -> Option<i64> {
    one.zip(other).map(|(one, other)| one.min(other)).or(one).or(other)
}

/// The search ends early at a row that expires by `known_least`.
pub(super) fn earliest_expiry<K: SortKey, const W: usize>(
    rows: Rows<'_, K, W>,
    known_least: Option<i64>,
) -> Option<i64> {
    let mut earliest = None;
    for deadline in rows.filter_map(|(_, row)| expiry_in(row.get(EXPIRY_ITEM))) {
        earliest = sooner(earliest, Some(deadline));
        if earliest <= known_least {
            break;
        }
    }
    earliest
}
