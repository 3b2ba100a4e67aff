//! The recent part of the stream of writes. All replicas read this one copy, each at its own offset.

use std::collections::VecDeque;

const BLOCK_BYTES: usize = 32 << 10;

pub(super) struct Backlog {
    /// Every block but the last is full.
    blocks: VecDeque<Vec<u8>>,
    /// The offset of the first block.
    start: u64,
}

impl Backlog {
    pub fn starting_at(start: u64) -> Self {
        Self { blocks: VecDeque::new(), start }
    }

    pub fn start(&self) -> u64 {
        self.start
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

    /// Some of the bytes from `offset` on; none only if it holds none there.
    pub fn read(&self, offset: u64) -> Option<&[u8]> {
        let distance = usize::try_from(offset.checked_sub(self.start)?).ok()?;
        let block = self.blocks.get(distance / BLOCK_BYTES)?;
        block.get(distance % BLOCK_BYTES..).filter(|bytes| !bytes.is_empty())
    }

    /// Frees the blocks that lie wholly before `offset`, which must not be past the end.
    pub fn forget_before(&mut self, offset: u64) {
        while self.start + BLOCK_BYTES as u64 <= offset && self.blocks.pop_front().is_some() {
            self.start += BLOCK_BYTES as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_reads_back_from_any_offset() {
        let (mut random, mut stream) = (fastrand::Rng::with_seed(1), vec![0; 77]);
        let (mut backlog, mut kept) = (Backlog::starting_at(77), 77);
        for _ in 0..200 {
            let mut bytes = vec![0; [1, 500, BLOCK_BYTES, 70_000][random.usize(..4)]];
            random.fill(&mut bytes);
            backlog.append(&bytes);
            stream.extend(bytes);
            kept = random.usize(kept..=stream.len());
            backlog.forget_before(kept as u64);
            let mut offset = kept;
            while let Some(part) = backlog.read(offset as u64) {
                assert!(stream[offset..].starts_with(part));
                offset += part.len();
            }
            assert_eq!(offset, stream.len());
            assert!(backlog.heap_bytes() <= stream.len() - kept + 2 * BLOCK_BYTES);
        }
    }
}
