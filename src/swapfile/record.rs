//! One swapped value as it lies in the file.
//!
//! ```text
//! 0   CRC-32C of all that follows, u32 LE
//! 4   0xA7
//! 5   codec << 4 | kind
//! 6   write order, u48 LE
//! 12  header check, u16 LE
//! 14  database, key length, payload length and, if compressed, stored length: LEB128 each
//!     key, stored payload
//! ```
//!
//! Database and key are hints for reading a file alone: RENAME, MOVE and SWAPDB do not rewrite them.
//! The header check serves the same reader, who must find records among the remains of old ones.
//! The server knows where its records are, and needs only the checksum.

use std::io::{self, Read};
use std::ops::Range;

use super::Codec;
use super::codec::GREATEST_RATIO;

const MAGIC: u8 = 0xA7;
const CHECKSUM_BYTES: usize = 4;
const HEADER_CHECK_AT: usize = 12;
const FIXED_BYTES: usize = 14;
const CRC32C_POLYNOMIAL: u32 = 0x82F6_3B78;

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

/// The part of a record that comes before its key.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    form: u8,
    order: u64,
    database: usize,
    key_length: usize,
    payload_length: usize,
    stored_length: usize,
    length: usize,
}

impl Header {
    /// No header that a server writes is longer.
    pub const MOST_BYTES: usize = FIXED_BYTES + 4 * 6;

    /// The header that `bytes` start with, if they pass its own check. The body may be anything.
    pub fn recognise(bytes: &[u8]) -> Option<Self> {
        Self::parse(bytes).ok().filter(|header| {
            bytes[HEADER_CHECK_AT..FIXED_BYTES] == header.check()
                && header.codec().is_some()
                && header.stored_length <= header.payload_length
                && header.key_length <= u32::MAX as usize
        })
    }

    /// A quick test that every header passes, even with one bit flipped.
    pub fn may_start(bytes: &[u8]) -> bool {
        bytes.get(CHECKSUM_BYTES).is_some_and(|byte| (byte ^ MAGIC).count_ones() <= 1)
    }

    pub fn record_bytes(&self) -> usize {
        self.length.saturating_add(self.key_length).saturating_add(self.stored_length)
    }

    /// The label of the record in `bytes`, checked or not.
    #[inline]
    pub fn label<'a>(&self, bytes: &'a [u8]) -> Option<Label<'a>> {
        let key = bytes.get(self.length..)?.get(..self.key_length)?;
        Some(Label { database: self.database, key, kind: self.form & 0xf, order: self.order })
    }

    /// The one bit of `record` whose flipping explains its wrong checksum, if there is one.
    pub fn flipped_bit(record: &[u8]) -> Option<usize> {
        let (checksum, covered) = record.split_first_chunk()?;
        let difference = crc_fast::crc32_iscsi(covered) ^ u32::from_le_bytes(*checksum);
        if difference.is_power_of_two() {
            return Some(difference.ilog2() as usize);
        }
        // A CRC is linear: each bit changes it by what the next bit does, shifted once more.
        let mut change = 1;
        (CHECKSUM_BYTES * 8..record.len() * 8).rev().find(|_| {
            change = (change >> 1) ^ ((change & 1) * CRC32C_POLYNOMIAL);
            change == difference
        })
    }

    #[inline]
    fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        let (fixed, mut rest) =
            bytes.split_first_chunk::<FIXED_BYTES>().ok_or(ReadError::Missing)?;
        let &[_, _, _, _, MAGIC, form, o0, o1, o2, o3, o4, o5, _, _] = fixed else {
            return Err(ReadError::Missing);
        };
        let mut number = || take_number(&mut rest).ok_or(ReadError::Checksum);
        let (database, key_length, payload_length) = (number()?, number()?, number()?);
        let stored_length = if form >> 4 == Codec::None as u8 { payload_length } else { number()? };
        let order = u64::from_le_bytes([o0, o1, o2, o3, o4, o5, 0, 0]);
        let length = bytes.len() - rest.len();
        Ok(Self { form, order, database, key_length, payload_length, stored_length, length })
    }

    fn codec(&self) -> Option<Codec> {
        Codec::from_bits(self.form >> 4)
            .filter(|_| self.payload_length / GREATEST_RATIO <= self.stored_length)
    }

    fn check(&self) -> [u8; 2] {
        let numbers =
            [self.database, self.key_length, self.payload_length, self.stored_length, self.length];
        short_check(self.order << 16 | u64::from(self.form), numbers.map(|number| number as u64))
    }
}

/// Sixteen bits that depend on all of some numbers, for far less than a CRC of so few bytes costs.
pub(super) fn short_check<const N: usize>(first: u64, others: [u64; N]) -> [u8; 2] {
    let mix = |hash: u64| hash.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(16);
    (others.into_iter().fold(mix(!first), |hash, number| mix(hash ^ number)) as u16).to_le_bytes()
}

#[derive(Debug)]
pub struct Record<'a> {
    pub label: Label<'a>,
    pub codec: Codec,
    pub payload_length: usize,
    /// From the checksum to the end of the stored payload.
    pub length: usize,
    pub stored: &'a [u8],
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
        let draft = Draft::begin(out, label, payload.len());
        let header_length = out.len() - draft.start;
        let plain_length = header_length - draft.stored_length_at.len() + payload.len();
        let one_page_fewer = (plain_length - 1) / page_size * page_size;
        let worthwhile = one_page_fewer.saturating_sub(header_length).min(payload.len() / 8 * 7);
        if codec.compress(payload, worthwhile, out) {
            draft.finish(out, codec);
        } else {
            // The header has no stored length then.
            out.drain(draft.stored_length_at.clone());
            out.extend_from_slice(payload);
            draft.finish(out, Codec::None);
        }
    }

    /// The same for a payload that is at hand in a shorter form.
    pub fn append_compressed(
        out: &mut Vec<u8>,
        label: Label<'_>,
        (codec, stored): (Codec, &[u8]),
        payload_length: usize,
    ) {
        let draft = Draft::begin(out, label, payload_length);
        out.extend_from_slice(stored);
        draft.finish(out, codec);
    }

    /// What comes before a `payload` of this `length` that is stored as it is, and is too long to hold.
    pub fn head(label: Label<'_>, length: usize, payload: impl Read) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        let draft = Draft::begin(&mut head, label, length);
        head.drain(draft.stored_length_at.clone());
        draft.finish(&mut head, Codec::None);
        let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
        io::copy(&mut head[CHECKSUM_BYTES..].chain(payload), &mut digest)?;
        head[..CHECKSUM_BYTES].copy_from_slice(&(digest.finalize() as u32).to_le_bytes());
        Ok(head)
    }

    /// Reads and checks the record that `bytes` start with.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ReadError> {
        let header = Header::parse(bytes)?;
        let length = header.record_bytes();
        let bytes = bytes.get(..length).ok_or(ReadError::Checksum)?;
        let (checksum, covered) = bytes.split_at(CHECKSUM_BYTES);
        if crc_fast::crc32_iscsi(covered).to_le_bytes() != checksum {
            return Err(ReadError::Checksum);
        }
        Ok(Self {
            label: header.label(bytes).ok_or(ReadError::Checksum)?,
            codec: header.codec().ok_or(ReadError::Undecodable)?,
            payload_length: header.payload_length,
            length,
            stored: &bytes[length - header.stored_length..],
        })
    }

    pub fn payload(&self) -> Result<Vec<u8>, ReadError> {
        self.codec.expand(self.stored, self.payload_length).ok_or(ReadError::Undecodable)
    }
}

/// A record at the end of a buffer, written as far as its key.
struct Draft {
    start: usize,
    stored_length_at: Range<usize>,
    stored_at: usize,
}

impl Draft {
    fn begin(out: &mut Vec<u8>, label: Label<'_>, payload_length: usize) -> Self {
        let start = out.len();
        out.extend_from_slice(&[0, 0, 0, 0, MAGIC, label.kind]);
        out.extend_from_slice(&label.order.to_le_bytes()[..6]);
        out.extend_from_slice(&[0, 0]);
        for number in [label.database, label.key.len(), payload_length] {
            push_number(out, number);
        }
        // The stored length is never longer than the payload's, so it fits in the same width.
        let stored_length_at = out.len();
        push_number(out, payload_length);
        let stored_length_at = stored_length_at..out.len();
        out.extend_from_slice(label.key);
        Self { start, stored_length_at, stored_at: out.len() }
    }

    /// Call once the stored payload has been appended.
    fn finish(self, out: &mut [u8], codec: Codec) {
        let Self { start, stored_length_at, stored_at } = self;
        if codec != Codec::None {
            out[start + 5] |= (codec as u8) << 4;
            let mut stored_length = out.len() - stored_at;
            for byte in &mut out[stored_length_at] {
                *byte = *byte & 0x80 | (stored_length & 0x7f) as u8;
                stored_length >>= 7;
            }
        }
        if let Ok(header) = Header::parse(&out[start..]) {
            out[start..][HEADER_CHECK_AT..FIXED_BYTES].copy_from_slice(&header.check());
        }
        let (checksum, covered) = out[start..].split_at_mut(CHECKSUM_BYTES);
        checksum.copy_from_slice(&crc_fast::crc32_iscsi(covered).to_le_bytes());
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
    fn a_header_outlives_damage_to_its_body_which_is_traced_to_the_bit() {
        for codec in [Codec::None, Codec::Lz4] {
            let sound = record(&b"0123456789".repeat(30), codec);
            let header = CHECKSUM_BYTES..Header::recognise(&sound).unwrap().length;
            for bit in 0..sound.len() * 8 {
                let mut damaged = sound.clone();
                damaged[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(Header::recognise(&damaged).is_none(), header.contains(&(bit / 8)));
                assert_eq!(Header::flipped_bit(&damaged), Some(bit));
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
