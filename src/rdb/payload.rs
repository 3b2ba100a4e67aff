//! The payload of DUMP, RESTORE and MIGRATE: `value, version:2, checksum:8`.

use super::assembly::PIECE_BYTES;
use super::decode::decode_value_of;
use super::encode::ValueRef;
use super::error::RestoreError;
use super::format::{
    CHECKSUM, REDIS_VERSIONS, VALKEY_VERSION, VERSION_WITH_UNCHECKED_PAYLOADS, Version, opcode,
};
use super::sink::Sink;
use super::source::Source;
use crate::spool::Spool;
use crate::values::{LongString, PartResult, Parts, Value};

/// The payload as a string, which is in parts if the value is.
pub fn dump_payload(value: &Value, parts: &mut Parts<'_>) -> PartResult<Value> {
    if !value.is_in_parts() {
        return Ok(Value::String(dump_whole(value)));
    }
    let (mut payload, mut digest) = (LongString::new(parts), crc_fast::Digest::new(CHECKSUM));
    ValueRef::Value(value).outline().encode(parts, PIECE_BYTES, |parts, piece| {
        digest.update(piece);
        payload.append_parts(parts, piece);
    })?;
    payload.append_parts(parts, &footer(digest, version_for(value)));
    Ok(Value::LongString(Box::new(payload)))
}

/// The payload of a value that is not in parts.
pub fn dump_whole(value: &Value) -> Vec<u8> {
    let mut payload = Vec::new();
    ValueRef::Value(value).encode(&mut payload);
    sealed(payload, version_for(value))
}

fn version_for(value: &Value) -> Version {
    if value.fields_expire_at().is_some() { Version::Redis74 } else { Version::Redis70 }
}

/// For FUNCTION DUMP: in place of a value, each library as a file holds it.
pub fn dump_libraries(sources: &[&[u8]]) -> Vec<u8> {
    sealed(library_records(sources), Version::Redis70)
}

/// A whole RDB file with these libraries and no keys.
pub fn file_of_libraries(sources: &[&[u8]]) -> Vec<u8> {
    let mut file =
        [&Version::Redis70.magic()[..], &library_records(sources), &[opcode::END]].concat();
    file.extend(crc_fast::checksum(CHECKSUM, &file).to_le_bytes());
    file
}

fn library_records(sources: &[&[u8]]) -> Vec<u8> {
    let mut records = Vec::new();
    for source in sources {
        records.push(opcode::FUNCTION_LIBRARY);
        let Ok(()) = records.put_string(source);
    }
    records
}

pub fn restore_libraries(payload: &[u8]) -> Result<Vec<Vec<u8>>, RestoreError> {
    let (mut rest, _) = verified(payload).ok_or(RestoreError::VersionOrChecksum)?;
    let mut sources = Vec::new();
    while let Some(&kind) = rest.split_off_first() {
        if kind != opcode::FUNCTION_LIBRARY {
            return Err(RestoreError::NotLibrary);
        }
        sources.push(rest.owned_string()?);
    }
    Ok(sources)
}

fn sealed(mut payload: Vec<u8>, version: Version) -> Vec<u8> {
    let mut digest = crc_fast::Digest::new(CHECKSUM);
    digest.update(&payload);
    payload.extend(footer(digest, version));
    payload
}

/// `digest` has seen all that comes before.
fn footer(mut digest: crc_fast::Digest, version: Version) -> Vec<u8> {
    let version = (version as u16).to_le_bytes();
    digest.update(&version);
    [&version[..], &digest.finalize().to_le_bytes()].concat()
}

/// What must wait while the payload is read, and is too much for RAM, goes to `spool`.
pub fn restore_payload(
    payload: &[u8],
    parts: &mut Parts<'_>,
    spool: Option<&Spool>,
) -> Result<Value, RestoreError> {
    let (encoded, version) = verified(payload).ok_or(RestoreError::VersionOrChecksum)?;
    Ok(decode_value_of(version, encoded, parts, spool)?)
}

/// What comes before the version, and the version.
fn verified(payload: &[u8]) -> Option<(&[u8], u16)> {
    let (covered, checksum) = payload.split_last_chunk()?;
    let (encoded, version) = covered.split_last_chunk()?;
    let version = u16::from_le_bytes(*version);
    let known = version <= *REDIS_VERSIONS.end() || version == VALKEY_VERSION;
    let checksum = u64::from_le_bytes(*checksum);
    let is_unchecked = checksum == 0 && version == VERSION_WITH_UNCHECKED_PAYLOADS;
    (known && (is_unchecked || crc_fast::checksum(CHECKSUM, covered) == checksum))
        .then_some((encoded, version))
}
