//! One swapped value as it lies in the file.
//!
//! ```text
//! 0   CRC-32C of all that follows, u32 LE
//! 4   0xA7
//! 5   codec << 4 | kind
//! 6   write order, u48 LE
//! 12  database, key length, payload length, stored length: LEB128 each
//!     key, stored payload
//! ```
//!
//! Database and key are hints for reading a file alone: RENAME, MOVE and SWAPDB do not rewrite them.

use std::io;

use super::Codec;
use super::codec::GREATEST_RATIO;

const MAGIC: u8 = 0xA7;
const CHECKSUM_BYTES: usize = 4;
const FIXED_BYTES: usize = 12;

/// Why a swapped value could not be read back.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("the swap file has been truncated")]
    Truncated,
    #[error("its pages hold no record (damaged, or a write that never reached the disk)")]
    Missing,
    #[error("checksum mismatch (the swap file is damaged)")]
    Checksum,
    #[error("its pages hold an older record (a write that never reached the disk)")]
    Stale,
    #[error("its record cannot be decoded")]
    Undecodable,
    #[error("it is not in the page cache")]
    NotCached,
    #[error("{}", io::Error::from_raw_os_error(*.0))]
    System(i32),
    #[error("{0}")]
    Io(io::ErrorKind),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match (error.kind(), error.raw_os_error()) {
            (io::ErrorKind::WouldBlock, _) => Self::NotCached,
            (io::ErrorKind::UnexpectedEof, _) => Self::Truncated,
            (_, Some(code)) => Self::System(code),
            (kind, None) => Self::Io(kind),
        }
    }
}

/// What a record says about its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label<'a> {
    pub database: usize,
    pub key: &'a [u8],
    /// Four bits that say how to decode the payload.
    pub kind: u8,
    pub order: u64,
}

#[derive(Debug)]
pub struct Record<'a> {
    pub label: Label<'a>,
    pub codec: Codec,
    pub payload_length: usize,
    stored: &'a [u8],
}

impl<'a> Record<'a> {
    /// Appends a record to `out`. The payload is compressed only if that saves a page and an eighth.
    pub fn append(
        out: &mut Vec<u8>,
        label: Label<'_>,
        payload: &[u8],
        codec: Codec,
        page_size: usize,
    ) {
        let start = out.len();
        out.extend_from_slice(&[0, 0, 0, 0, MAGIC, label.kind]);
        out.extend_from_slice(&label.order.to_le_bytes()[..6]);
        for number in [label.database, label.key.len(), payload.len()] {
            push_number(out, number);
        }
        // The stored length is never longer than the payload's, so it fits in the same width.
        let stored_length_at = out.len();
        push_number(out, payload.len());
        let stored_length_at = stored_length_at..out.len();
        out.extend_from_slice(label.key);

        let header_length = out.len() - start;
        let one_page_fewer = (header_length + payload.len() - 1) / page_size * page_size;
        let worthwhile = one_page_fewer.saturating_sub(header_length).min(payload.len() / 8 * 7);
        if codec.compress(payload, worthwhile, out) {
            out[start + 5] |= (codec as u8) << 4;
            let mut stored_length = out.len() - start - header_length;
            for byte in &mut out[stored_length_at] {
                *byte = *byte & 0x80 | (stored_length & 0x7f) as u8;
                stored_length >>= 7;
            }
        } else {
            out.extend_from_slice(payload);
        }
        let (checksum, covered) = out[start..].split_at_mut(CHECKSUM_BYTES);
        checksum.copy_from_slice(&crc_fast::crc32_iscsi(covered).to_le_bytes());
    }

    /// Reads and checks the record that `bytes` start with.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ReadError> {
        let (fixed, mut rest) =
            bytes.split_first_chunk::<FIXED_BYTES>().ok_or(ReadError::Missing)?;
        let &[c0, c1, c2, c3, MAGIC, form, o0, o1, o2, o3, o4, o5] = fixed else {
            return Err(ReadError::Missing);
        };
        let mut number = || take_number(&mut rest).ok_or(ReadError::Checksum);
        let (database, key_length) = (number()?, number()?);
        let (payload_length, stored_length) = (number()?, number()?);
        let key = rest.split_off(..key_length).ok_or(ReadError::Checksum)?;
        let stored = rest.split_off(..stored_length).ok_or(ReadError::Checksum)?;
        let covered = &bytes[CHECKSUM_BYTES..bytes.len() - rest.len()];
        if crc_fast::crc32_iscsi(covered) != u32::from_le_bytes([c0, c1, c2, c3]) {
            return Err(ReadError::Checksum);
        }
        let codec = Codec::from_bits(form >> 4)
            .filter(|_| payload_length / GREATEST_RATIO <= stored_length)
            .ok_or(ReadError::Undecodable)?;
        let order = u64::from_le_bytes([o0, o1, o2, o3, o4, o5, 0, 0]);
        Ok(Self {
            label: Label { database, key, kind: form & 0xf, order },
            codec,
            payload_length,
            stored,
        })
    }

    pub fn payload(&self) -> Result<Vec<u8>, ReadError> {
        self.codec.expand(self.stored, self.payload_length).ok_or(ReadError::Undecodable)
    }
}

fn push_number(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const LABEL: Label<'_> = Label { database: 300, key: b"key\0", kind: 3, order: 1 << 40 };

    fn record(payload: &[u8], codec: Codec) -> Vec<u8> {
        let mut bytes = Vec::new();
        Record::append(&mut bytes, LABEL, payload, codec, 32);
        bytes
    }

    #[test]
    fn payloads_come_back_and_are_compressed_only_when_that_pays() {
        let mut noise = vec![0; 20_000];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        for codec in [Codec::None, Codec::Lz4, Codec::Deflate] {
            for (payload, stored_as) in
                [(&[][..], Codec::None), (&noise, Codec::None), (&[7; 1 << 20], codec)]
            {
                let bytes = record(payload, codec);
                let parsed = Record::parse(&bytes).unwrap();
                assert_eq!((parsed.label, parsed.codec), (LABEL, stored_as));
                assert_eq!(parsed.payload().unwrap(), payload);
            }
        }
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let sound = record(&b"0123456789".repeat(30), Codec::Lz4);
        for bit in 0..sound.len() * 8 {
            let mut damaged = sound.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(Record::parse(&damaged).is_err(), "bit {bit}");
            assert!(Record::parse(&sound[..bit / 8]).is_err(), "cut at {}", bit / 8);
        }
    }
}
