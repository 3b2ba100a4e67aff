//! The recent part of the stream of writes. All replicas read this one copy, each at its own offset.
//!
//! Its newest bytes are in RAM. Older ones that a replica still needs move to disk: a full sync of much
//! data takes long, and the writes that come meanwhile may not fit in RAM.

use std::collections::VecDeque;

use crate::spool::{ByteQueue, DiskReader, Spool};

const BLOCK_BYTES: usize = 32 << 10;

pub(super) struct Backlog {
    /// Every block but the last is full.
    blocks: VecDeque<Vec<u8>>,
    /// The offset of the first block, and the end of what is on disk.
    start: u64,
    on_disk: ByteQueue,
}

impl Backlog {
    pub fn starting_at(start: u64, spool: &Spool) -> Self {
        Self { blocks: VecDeque::new(), start, on_disk: ByteQueue::new(Some(spool)) }
    }

    pub fn start(&self) -> u64 {
        self.start - self.disk_bytes()
    }

    pub fn start_in_ram(&self) -> u64 {
        self.start
    }

    pub fn disk_bytes(&self) -> u64 {
        self.on_disk.len() as u64
    }

    /// For up to `length` bytes from `offset` on. `None` unless that offset is on disk.
    pub fn disk_reader(&self, offset: u64, length: usize) -> Option<DiskReader> {
        let start = offset.checked_sub(self.start()).filter(|_| offset < self.start)? as usize;
        Some(self.on_disk.disk_reader(start..start + length))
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

    /// Frees the blocks that lie wholly before `offset`, which must not be past the end.
    pub fn forget_before(&mut self, offset: u64) {
        if !self.on_disk.is_empty() {
            self.on_disk.take_front(offset.saturating_sub(self.start()) as usize);
        }
        while self.start + BLOCK_BYTES as u64 <= offset && self.blocks.pop_front().is_some() {
            self.start += BLOCK_BYTES as u64;
        }
    }

    /// Moves to disk the blocks that lie wholly before `offset`, until the disk refuses one.
    pub fn move_to_disk(&mut self, offset: u64) {
        while self.start + BLOCK_BYTES as u64 <= offset
            && self.blocks.pop_front_if(|block| self.on_disk.try_push_on_disk(block)).is_some()
        {
            self.start += BLOCK_BYTES as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn read_from(backlog: &Backlog, mut offset: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let Some(mut reader) = backlog.disk_reader(offset, 100_000) {
            offset += reader.read_to_end(&mut bytes).expect("a read") as u64;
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
        let spool = Spool::new("A test");
        spool.set_place(folder.path(), 600_000);
        let mut random = fastrand::Rng::with_seed(1);
        let mut stream = vec![0; 77];
        let mut backlog = Backlog::starting_at(77, &spool);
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
            backlog.move_to_disk(in_ram as u64);
            let is_refused = backlog.heap_bytes() > stream.len() - in_ram + 2 * BLOCK_BYTES;
            assert!(!is_refused || spool.is_failing());
            refusals += usize::from(is_refused);
            spool.tick();
            assert!(backlog.disk_bytes() <= 600_000);
            assert!(read_from(&backlog, kept as u64) == stream[kept..]);
        }
        assert!((1..200).contains(&refusals), "{refusals}");
        assert_eq!(folder.path().read_dir().expect("a listing").count(), 0);
    }
}
