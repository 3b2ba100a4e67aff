//! Reads the elements of one part by itself, as a snapshot does on a thread of its own.

use super::hash_field::ROW_WIDTH;
use super::packed::rows;
use super::{Element, HashField, Scored};

pub fn list_elements(part: &[u8]) -> impl Iterator<Item = Element<'_>> {
    rows::<(), 1>(part).map(|((), [element])| element.element())
}

pub fn set_members(part: &[u8]) -> impl Iterator<Item = Element<'_>> {
    rows::<u32, 1>(part).map(|(_, [member])| member.element())
}

pub fn hash_fields(part: &[u8]) -> impl Iterator<Item = HashField<'_>> {
    rows::<u32, ROW_WIDTH>(part).map(|(_, row)| HashField::of(row))
}

/// For a part of a sorted set's order.
pub fn scored_members(part: &[u8]) -> impl Iterator<Item = Scored<'_>> {
    rows::<f64, 1>(part).map(|(score, [member])| (member.element(), score))
}
