//! A value as the payload of a record.
//!
//! A string is its own bytes, so it decompresses straight into place. A collection is a mark and
//! then what [`Value::save`] makes of it. Under an index of version 1 or 2 it is in RDB form.

use crate::lzf::Compressor;
use crate::rdb::{self, ValueRef};
use crate::swapfile::{Codec, ReadError, Record};
use crate::values::parts::apply_patch;
use crate::values::{Kind, Resident, SavedForm, Value};

/// Set in a record's kind if the collection had outgrown its packed form, which it then keeps.
const LARGE: u8 = 1 << 3;
/// The first byte of a collection's payload. No RDB form starts with it.
const SAVED_MARK: u8 = 201;

/// The record's kind, and its payload, which may be in `scratch`.
pub fn encode<'a>(value: Resident<'a>, scratch: &'a mut Vec<u8>) -> (u8, &'a [u8]) {
    match value {
        Resident::String(text) => (Kind::String as u8, text),
        Resident::Collection(value) => {
            scratch.clear();
            scratch.push(SAVED_MARK);
            value.save(scratch);
            (value.kind() as u8 | if value.is_packed() { 0 } else { LARGE }, scratch)
        }
    }
}

/// The type of value in a record of this `kind`.
pub fn type_of(kind: u8) -> Option<Kind> {
    Kind::from_byte(kind & !LARGE)
}

pub fn decode(record: &Record<'_>) -> Result<Value, ReadError> {
    decode_owned(record.label.kind, record.payload()?)
}

#[inline]
pub fn decode_owned(kind: u8, payload: Vec<u8>) -> Result<Value, ReadError> {
    if kind == Kind::String as u8 {
        Ok(Value::String(payload))
    } else {
        decode_collection(kind, &payload)
    }
}

pub fn decode_collection(kind: u8, payload: &[u8]) -> Result<Value, ReadError> {
    let is_packed = kind & LARGE == 0;
    let value = match payload {
        [SAVED_MARK, saved @ ..] => {
            let form = if is_packed { SavedForm::Packed } else { SavedForm::Large };
            type_of(kind).and_then(|kind| Value::restore(kind, form, saved))
        }
        _ => rdb::decode_value_as(payload, is_packed).ok(),
    };
    value.ok_or(ReadError::Undecodable)
}

#[inline]
pub fn decode_patched(record: &Record<'_>, patch: Option<&[u8]>) -> Result<Value, ReadError> {
    patch.map_or_else(|| decode(record), |patch| decode_part(record, patch).map(Value::String))
}

pub fn decode_part(record: &Record<'_>, patch: &[u8]) -> Result<Vec<u8>, ReadError> {
    let mut part = record.payload()?;
    apply_patch(patch, &mut part).map(|()| part).ok_or(ReadError::Undecodable)
}

/// Turns records into values for a snapshot.
pub struct Unpacker {
    /// With one, a string stays compressed if it can.
    transcoder: Option<Compressor>,
    payload: Vec<u8>,
}

impl Unpacker {
    pub fn new(keeps_compression: bool) -> Self {
        Self { transcoder: keeps_compression.then(Compressor::default), payload: Vec::new() }
    }

    pub fn unpack<'a>(&'a mut self, record: &Record<'a>) -> Result<ValueRef<'a>, ReadError> {
        let (is_string, length) = (record.label.kind == Kind::String as u8, record.payload_length);
        let transcoder = self.transcoder.as_mut();
        let lzf = match (record.codec, transcoder.filter(|_| is_string)) {
            (Codec::None, _) if is_string => return Ok(ValueRef::String(record.stored)),
            (Codec::Lzf, Some(_)) => Some(record.stored),
            (Codec::Lz4, Some(transcoder)) => transcoder.transcode_lz4(record.stored, length),
            _ => None,
        };
        if let Some(lzf) = lzf {
            return Ok(ValueRef::Lzf { lzf, length });
        }
        if is_string {
            self.payload = record.payload()?;
            return Ok(ValueRef::String(&self.payload));
        }
        self.payload.clear();
        ValueRef::Value(&decode(record)?).encode_for_file(&mut self.payload);
        Ok(ValueRef::Encoded(&self.payload))
    }
}
