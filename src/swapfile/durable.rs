//! The header of a swap file that checkpoints refer to, and that so outlives the server.
//!
//! ```text
//! 0           "pagedis data v1\n"   16  page size, u32   20  id, u64   28  CRC-32C of 16..28, u32
//! 4096, 8192  two slots, each:
//!             0  sequence, u64   8  oldest, u64   16  newest, u64   24  is needed, u32
//!             28  CRC-32C of the id and 0..28, u32
//! 12288       records, from the next page on
//! ```
//!
//! Numbers are little-endian. The magic differs from a scratch file's, which any release empties.
//! The slots are written in turn, and the sound one with the higher sequence counts, so a torn
//! write leaves the state before it.

use super::{BLOCK_BYTES, HeaderError};

const MAGIC: &[u8; 16] = b"pagedis data v1\n";
/// The part of the magic that any version's file starts with.
const FAMILY: &[u8] = b"pagedis data ";
const FIELD_BYTES: usize = 32;

/// Which checkpoints the records in the file belong to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generations {
    /// The pages of any earlier checkpoint may have been reused.
    pub oldest: u64,
    /// The records of any later checkpoint may not be in the file yet.
    pub newest: u64,
    /// An AOF's base refers to the file, so it must not be emptied.
    pub is_needed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DurableHeader {
    pub page_size: u64,
    /// Random, and new each time that the file is emptied.
    pub id: u64,
    pub generations: Generations,
    sequence: u64,
}

impl DurableHeader {
    pub const BYTES: usize = 3 * BLOCK_BYTES as usize;

    pub fn new(page_size: u64, id: u64) -> Self {
        Self { page_size, id, generations: Generations::default(), sequence: 0 }
    }

    pub fn starts(bytes: &[u8]) -> bool {
        bytes.starts_with(FAMILY)
    }

    /// The header of the file that starts with `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self, HeaderError> {
        match bytes {
            [] => return Err(HeaderError::Empty),
            _ if !Self::starts(bytes) => return Err(HeaderError::Foreign),
            _ if bytes.len() < Self::BYTES => return Err(HeaderError::Cut),
            _ if !bytes.starts_with(MAGIC) => return Err(HeaderError::OtherVersion),
            _ => {}
        }
        let blank = Self::new(number_at::<4>(bytes, 16), number_at::<8>(bytes, 20));
        if blank.page_size == 0 || !bytes.starts_with(&blank.identity()) {
            return Err(HeaderError::Damaged);
        }
        let slots = bytes[..Self::BYTES].chunks(BLOCK_BYTES as usize).skip(1);
        let sound = slots.filter_map(|slot| {
            let generations = Generations {
                oldest: number_at::<8>(slot, 8),
                newest: number_at::<8>(slot, 16),
                is_needed: number_at::<4>(slot, 24) != 0,
            };
            let header = Self { generations, sequence: number_at::<8>(slot, 0), ..blank };
            slot.starts_with(&header.slot().1).then_some(header)
        });
        Ok(sound.max_by_key(|header| header.sequence).unwrap_or(blank))
    }

    /// What the file starts with. It is written once.
    pub fn identity(&self) -> Vec<u8> {
        let fields = [&(self.page_size as u32).to_le_bytes()[..], &self.id.to_le_bytes()].concat();
        [&MAGIC[..], &fields, &crc_fast::crc32_iscsi(&fields).to_le_bytes()].concat()
    }

    /// The header after a change, whose [`Self::slot`] is not this one's.
    pub fn followed_by(self, generations: Generations) -> Self {
        Self { generations, sequence: self.sequence.wrapping_add(1), ..self }
    }

    /// Where its generations go in the file, and their bytes.
    pub fn slot(&self) -> (u64, Vec<u8>) {
        let Generations { oldest, newest, is_needed } = self.generations;
        let mut covered = [self.id, self.sequence, oldest, newest].map(u64::to_le_bytes).concat();
        covered.extend(u32::from(is_needed).to_le_bytes());
        covered.extend(crc_fast::crc32_iscsi(&covered).to_le_bytes());
        (BLOCK_BYTES * (1 + self.sequence % 2), covered.split_off(covered.len() - FIELD_BYTES))
    }
}

fn number_at<const BYTES: usize>(bytes: &[u8], offset: usize) -> u64 {
    let mut number = [0; 8];
    number[..BYTES].copy_from_slice(&bytes[offset..offset + BYTES]);
    u64::from_le_bytes(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_slot_leaves_the_state_before_it() {
        let mut header = DurableHeader::new(256, 7);
        let mut file = header.identity();
        file.resize(DurableHeader::BYTES, 0);
        for newest in 1..4 {
            assert_eq!(DurableHeader::parse(&file), Ok(header));
            let next = header.followed_by(Generations { oldest: 1, newest, is_needed: true });
            let (offset, slot) = next.slot();
            file[offset as usize..][..20].copy_from_slice(&slot[..20]);
            assert_eq!(DurableHeader::parse(&file), Ok(header));
            file[offset as usize..][..slot.len()].copy_from_slice(&slot);
            header = next;
        }
        file[21] ^= 1;
        assert_eq!(DurableHeader::parse(&file), Err(HeaderError::Damaged));
    }
}
