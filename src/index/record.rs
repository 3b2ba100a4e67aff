//! One key of an index, or one part of a big value.
//!
//! ```text
//! tag, u8    the type in bits 0 to 2, the form in 3 and 4, and in 5 to 7 what else follows
//! database | key | idle time, in hundredths of a second
//! expiry     if bit 5: Unix time in milliseconds, i64
//! frequency  if bit 6: the LFU counter, u8
//! fields     if bit 7: when the first field of a hash expires, i64
//! form 0     number of runs | for each: first page, pages | stamp | size in RAM
//! form 1     the kind of payload, u8 | the payload, as a record in the swap file would have it
//! form 2     the value's directories
//! form 3     the patch of a part that also has a record of form 0
//! ```
//!
//! Other numbers are LEB128, and byte strings have their length in front. A part is a string in
//! [`PARTS_DATABASE`](crate::keyspace::PARTS_DATABASE), with its id for a key.

use super::FrameKind;
use crate::swapfile::{Location, Run, Runs};
use crate::values::Kind;
use crate::values::field::{Field, put_bytes, take_bytes};

const KIND: u8 = 0b111;
const FORM: u8 = 0b11 << 3;
const SWAPPED: u8 = 0;
const PAYLOAD: u8 = 1 << 3;
const DIRECTORIES: u8 = 2 << 3;
const PATCH: u8 = 3 << 3;
const EXPIRES: u8 = 1 << 5;
const HAS_FREQUENCY: u8 = 1 << 6;
const FIELDS_EXPIRE: u8 = 1 << 7;

pub struct Record<'a> {
    pub database: usize,
    pub key: &'a [u8],
    pub kind: Kind,
    pub expires_at_ms: Option<i64>,
    pub fields_expire_at_ms: Option<i64>,
    pub idle_centiseconds: u32,
    pub frequency: Option<u8>,
    pub contents: Contents<'a>,
}

pub enum Contents<'a> {
    Swapped(Location),
    /// A swap record's kind and payload.
    Payload(u8, &'a [u8]),
    /// What [`Value::save`](crate::values::Value::save) made of a value in parts.
    Directories(&'a [u8]),
    /// The changes to a part since its record was written.
    Patch(&'a [u8]),
}

impl Contents<'_> {
    pub fn frame_kind(&self) -> FrameKind {
        match self {
            Self::Swapped(_) | Self::Directories(_) => FrameKind::References,
            Self::Payload(..) | Self::Patch(_) => FrameKind::Values,
        }
    }
}

impl<'a> Record<'a> {
    #[inline]
    pub fn put(&self, out: &mut Vec<u8>) {
        let form = match self.contents {
            Contents::Swapped(_) => SWAPPED,
            Contents::Payload(..) => PAYLOAD,
            Contents::Directories(_) => DIRECTORIES,
            Contents::Patch(_) => PATCH,
        };
        let expires = self.expires_at_ms.map_or(0, |_| EXPIRES)
            | self.fields_expire_at_ms.map_or(0, |_| FIELDS_EXPIRE);
        out.push(self.kind as u8 | form | expires | self.frequency.map_or(0, |_| HAS_FREQUENCY));
        self.database.put(out);
        put_bytes(self.key, out);
        self.idle_centiseconds.put(out);
        if let Some(expires_at_ms) = self.expires_at_ms {
            expires_at_ms.put(out);
        }
        out.extend(self.frequency);
        if let Some(fields_expire_at_ms) = self.fields_expire_at_ms {
            fields_expire_at_ms.put(out);
        }
        match &self.contents {
            Contents::Swapped(Location { runs, stamp, value_bytes }) => {
                runs.as_slice().len().put(out);
                for run in runs.as_slice() {
                    (run.first, run.count).put(out);
                }
                (*stamp, *value_bytes).put(out);
            }
            Contents::Payload(kind, payload) => {
                out.push(*kind);
                put_bytes(payload, out);
            }
            Contents::Directories(bytes) | Contents::Patch(bytes) => put_bytes(bytes, out),
        }
    }

    /// Takes it off the front of `input`. `None` if it is malformed.
    #[inline]
    pub fn take(input: &mut &'a [u8]) -> Option<Self> {
        Self::take_with(input, take_bytes)
    }

    /// The same for a record with a payload that goes on past `input`. Stops before the payload,
    /// which is left empty, and also returns its length.
    pub fn take_head(input: &mut &'a [u8]) -> Option<(Self, usize)> {
        let mut length = None;
        let record = Self::take_with(input, |input| {
            length = usize::take(input);
            Some(&[])
        });
        record.zip(length)
    }

    #[inline]
    fn take_with(
        input: &mut &'a [u8],
        take_payload: impl FnOnce(&mut &'a [u8]) -> Option<&'a [u8]>,
    ) -> Option<Self> {
        let tag = u8::take(input)?;
        Some(Self {
            kind: Kind::from_byte(tag & KIND)
                .filter(|&kind| kind == Kind::Hash || tag & FIELDS_EXPIRE == 0)?,
            database: Field::take(input)?,
            key: take_bytes(input)?,
            idle_centiseconds: Field::take(input)?,
            expires_at_ms: take_if(tag & EXPIRES, input)?,
            frequency: take_if(tag & HAS_FREQUENCY, input)?,
            fields_expire_at_ms: take_if(tag & FIELDS_EXPIRE, input)?,
            contents: match tag & FORM {
                SWAPPED => Contents::Swapped(take_location(input)?),
                PAYLOAD => Contents::Payload(Field::take(input)?, take_payload(input)?),
                DIRECTORIES => Contents::Directories(take_bytes(input)?),
                _ => Contents::Patch(take_bytes(input)?),
            },
        })
    }
}

#[inline]
fn take_if<T: Field>(flag: u8, input: &mut &[u8]) -> Option<Option<T>> {
    if flag == 0 { Some(None) } else { T::take(input).map(Some) }
}

#[inline]
fn take_location(input: &mut &[u8]) -> Option<Location> {
    let take_run = |input: &mut &[u8]| {
        let (first, count): (u64, u64) = Field::take(input)?;
        (count > 0 && first.checked_add(count).is_some()).then_some(Run { first, count })
    };
    let runs = match usize::take(input)? {
        0 => return None,
        1 => Runs::One(take_run(input)?),
        count => Runs::Several((0..count).map(|_| take_run(input)).collect::<Option<_>>()?),
    };
    let (stamp, value_bytes) = Field::take(input)?;
    Location::checked(runs, stamp, value_bytes)
}
