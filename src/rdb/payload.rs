//! The payload of DUMP, RESTORE and MIGRATE: `value, version:2, checksum:8`.

use super::decode::decode_value;
use super::encode::ValueRef;
use super::error::RestoreError;
use super::format::{CHECKSUM, REDIS_VERSIONS, VALKEY_VERSION, WRITTEN_VERSION};
use crate::values::{Limits, Value};

pub fn dump_payload(value: ValueRef<'_>) -> Vec<u8> {
    let mut payload = Vec::new();
    value.encode(&mut payload);
    payload.reserve_exact(size_of::<u16>() + size_of::<u64>());
    payload.extend(WRITTEN_VERSION.to_le_bytes());
    payload.extend(crc_fast::checksum(CHECKSUM, &payload).to_le_bytes());
    payload
}

pub fn restore_payload(payload: &[u8], limits: &Limits) -> Result<Value, RestoreError> {
    let encoded = verified(payload).ok_or(RestoreError::VersionOrChecksum)?;
    Ok(decode_value(encoded, limits)?)
}

fn verified(payload: &[u8]) -> Option<&[u8]> {
    let (covered, checksum) = payload.split_last_chunk()?;
    let (encoded, version) = covered.split_last_chunk()?;
    let version = u16::from_le_bytes(*version);
    let known = version <= *REDIS_VERSIONS.end() || version == VALKEY_VERSION;
    (known && crc_fast::checksum(CHECKSUM, covered) == u64::from_le_bytes(*checksum))
        .then_some(encoded)
}
