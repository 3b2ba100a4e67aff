//! The recent part of the stream of writes. All replicas read this one copy, each at its own offset.
//!
//! Its newest bytes are in RAM. Older ones that a replica still needs move to the [`Overflow`].

use std::collections::VecDeque;

use super::overflow::{Overflow, OverflowError, Room};

const BLOCK_BYTES: usize = 32 << 10;

pub(super) struct Backlog {
    /// Every block but the last is full.
    blocks: VecDeque<Vec<u8>>,
    /// The offset of the first block, and the end of the overflow.
    start: u64,
    overflow: Overflow,
}

impl Backlog {
    pub fn starting_at(start: u64) -> Self {
        Self { blocks: VecDeque::new(), start, overflow: Overflow::default() }
    }

    pub fn start(&self) -> u64 {
        self.overflow.start().unwrap_or(self.start)
    }

    pub fn start_in_ram(&self) -> u64 {
        self.start
    }

    pub fn overflow(&self) -> &Overflow {
        &self.overflow
    }

    pub fn heap_bytes(&self) -> usize {
        self.blocks.len() * BLOCK_BYTES
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match self.blocks.back_mut().filter(|block| block.len() < BLOCK_BYTES) {
                Some(block) => {
                    let (part, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - block.len()));
                    block.extend_from_slice(part);
                    bytes = rest;
                }
                None => self.blocks.push_back(Vec::with_capacity(BLOCK_BYTES)),
            }
        }
    }

    /// Some of the bytes from `offset` on; none only if RAM holds none there.
    pub fn read(&self, offset: u64) -> Option<&[u8]> {
        let distance = usize::try_from(offset.checked_sub(self.start)?).ok()?;
        let block = self.blocks.get(distance / BLOCK_BYTES)?;
        block.get(distance % BLOCK_BYTES..).filter(|bytes| !bytes.is_empty())
    }

    /// Frees the blocks and files that lie wholly before `offset`, which must not be past the end.
    pub fn forget_before(&mut self, offset: u64) {
        self.overflow.forget_before(offset);
        while self.start + BLOCK_BYTES as u64 <= offset && self.blocks.pop_front().is_some() {
            self.start += BLOCK_BYTES as u64;
        }
    }

    /// Moves to disk the blocks that lie wholly before `offset`. After an error the rest stay in RAM.
    pub fn move_to_disk(&mut self, offset: u64, room: Room<'_>) -> Result<(), OverflowError> {
        while self.start + BLOCK_BYTES as u64 <= offset {
            self.overflow.append(self.start, &self.blocks[0], room)?;
            self.blocks.pop_front();
            self.start += BLOCK_BYTES as u64;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::filesystem::{Cursor, Files};

    fn read_from(backlog: &Backlog, mut offset: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let Some((file, range)) = backlog.overflow().locate(offset) {
            let mut part = Cursor::new(file, range.start).take(range.end - range.start);
            offset += part.read_to_end(&mut bytes).expect("a read") as u64;
        }
        while let Some(part) = backlog.read(offset) {
            bytes.extend(part);
            offset += part.len() as u64;
        }
        bytes
    }

    #[test]
    fn what_is_kept_reads_back_from_any_offset() {
        let folder = tempfile::tempdir().expect("a folder");
        let room = Room { files: &Files::default(), folder: folder.path(), most_bytes: 300_000 };
        let mut random = fastrand::Rng::with_seed(1);
        let mut stream = vec![0; 77];
        let mut backlog = Backlog::starting_at(77);
        let mut kept = 77;
        let mut refusals = 0;
        for _ in 0..300 {
            let mut bytes = vec![0; [1, 500, BLOCK_BYTES, 70_000][random.usize(..4)]];
            random.fill(&mut bytes);
            backlog.append(&bytes);
            stream.extend(bytes);
            if random.u8(..8) == 0 {
                kept = random.usize(kept..=stream.len() + 200_000).min(stream.len());
            }
            backlog.forget_before(kept as u64);
            let in_ram = random.usize(kept..=stream.len());
            match backlog.move_to_disk(in_ram as u64, room) {
                Ok(()) => assert!(backlog.heap_bytes() <= stream.len() - in_ram + 2 * BLOCK_BYTES),
                Err(_) => refusals += 1,
            }
            assert!(backlog.overflow().disk_bytes() <= room.most_bytes);
            assert!(read_from(&backlog, kept as u64) == stream[kept..]);
        }
        assert!((1..200).contains(&refusals), "{refusals}");
        assert_eq!(folder.path().read_dir().expect("a listing").count(), 0);
    }
}
