//! A value as the payload of a record.
//!
//! A string is its own bytes, so it decompresses straight into place. A collection is in RDB form.

use crate::rdb;
use crate::swapfile::{ReadError, Record};
use crate::values::{Kind, Resident, Value};

/// Set in a record's kind if the collection had outgrown its packed form, which it then keeps.
const LARGE: u8 = 1 << 3;

/// The record's kind, and its payload, which may be in `scratch`.
pub fn encode<'a>(value: Resident<'a>, scratch: &'a mut Vec<u8>) -> (u8, &'a [u8]) {
    match value {
        Resident::String(text) => (Kind::String as u8, text),
        Resident::Collection(value) => {
            scratch.clear();
            rdb::encode_value(value, scratch);
            (value.kind() as u8 | if value.is_packed() { 0 } else { LARGE }, scratch)
        }
    }
}

/// The type of value in a record of this `kind`.
pub fn type_of(kind: u8) -> Option<Kind> {
    Kind::from_byte(kind & !LARGE)
}

pub fn decode(record: &Record<'_>) -> Result<Value, ReadError> {
    let payload = record.payload()?;
    if record.label.kind == Kind::String as u8 {
        return Ok(Value::String(payload));
    }
    rdb::decode_value_as(&payload, record.label.kind & LARGE == 0)
        .map_err(|_| ReadError::Undecodable)
}

/// The value in a payload of this `kind`, for writing to a snapshot.
pub(super) fn borrow(kind: u8, payload: &mut Vec<u8>) -> Result<rdb::ValueRef<'_>, ReadError> {
    if kind == Kind::String as u8 {
        return Ok(rdb::ValueRef::String(payload));
    }
    rdb::make_portable(payload).map_err(|_| ReadError::Undecodable)?;
    Ok(rdb::ValueRef::Encoded(payload))
}
