//! A queue of bytes, any of which may be on disk or shared with other queues.

use std::cell::Ref;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::Spool;
use super::chunk::{Chunk, Medium};
use super::files::{BLOCK_BYTES, DiskReader};

/// A queue takes shared bytes that do not follow on from its last ones only while it has fewer
/// pieces than this, and one more for each block's worth. So listing them takes next to no RAM.
const FREE_PIECES: usize = 32;

#[derive(Clone)]
struct Piece {
    chunk: Rc<Chunk>,
    range: Range<usize>,
}

/// The default has no spool, and can only be given bytes of other queues.
#[derive(Clone, Default)]
pub struct ByteQueue {
    spool: Option<Spool>,
    pieces: VecDeque<Piece>,
    len: usize,
    /// The chunk that it last wrote to, for as long as any queue holds some of that.
    open: Weak<Chunk>,
}

impl ByteQueue {
    pub fn new(spool: Option<&Spool>) -> Self {
        Self { spool: spool.cloned(), ..Self::default() }
    }

    pub fn spool(&self) -> Option<&Spool> {
        self.spool.as_ref()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn push_in_ram(&mut self, mut bytes: &[u8]) {
        self.push(&mut bytes, Medium::Ram);
    }

    /// What the disk refuses stays in RAM.
    pub fn push_on_disk(&mut self, mut bytes: &[u8]) {
        self.push(&mut bytes, Medium::Disk);
        self.push_in_ram(bytes);
    }

    /// Adds all of `bytes` on disk, or none of them. Returns which.
    pub fn try_push_on_disk(&mut self, mut bytes: &[u8]) -> bool {
        let len = self.len;
        self.push(&mut bytes, Medium::Disk);
        if !bytes.is_empty() {
            self.split_off(len);
        }
        bytes.is_empty()
    }

    /// Adds `range` of bytes that have another owner, without copying them.
    pub fn push_lent(&mut self, bytes: Box<dyn AsRef<[u8]>>, range: Range<usize>) {
        let spool = self.spool.as_ref().expect("only a queue with a spool is written to");
        self.push_piece(Piece { chunk: Rc::new(Chunk::lent(spool, bytes)), range });
    }

    /// Whether [`Self::append`] would leave it with few enough pieces.
    pub fn may_share(&self, other: &Self) -> bool {
        other.pieces.front().is_some_and(|next| self.leads_to(next))
            || self.pieces.len() < FREE_PIECES + 4 * self.len / BLOCK_BYTES
    }

    /// Adds the bytes of `other` without copying them.
    pub fn append(&mut self, other: &Self) {
        for piece in &other.pieces {
            self.push_piece(piece.clone());
        }
    }

    /// Takes the bytes from `at` on.
    pub fn split_off(&mut self, at: usize) -> Self {
        let mut back = Self::new(self.spool());
        while self.len > at {
            let last = self.pieces.back_mut().expect("its pieces add up to its length");
            let count = last.range.len().min(self.len - at);
            let range = last.range.end - count..last.range.end;
            last.range.end -= count;
            back.pieces.push_front(Piece { chunk: Rc::clone(&last.chunk), range });
            self.pieces.pop_back_if(|last| last.range.is_empty());
            self.len -= count;
            back.len += count;
        }
        back
    }

    /// Takes the first `count` bytes, or all if there are fewer.
    pub fn take_front(&mut self, count: usize) -> Self {
        let mut front = Self::new(self.spool());
        while front.len < count
            && let Some(first) = self.pieces.front_mut()
        {
            let taken = first.range.len().min(count - front.len);
            let range = first.range.start..first.range.start + taken;
            first.range.start += taken;
            front.push_piece(Piece { chunk: Rc::clone(&first.chunk), range });
            self.pieces.pop_front_if(|first| first.range.is_empty());
            self.len -= taken;
        }
        if self.pieces.is_empty() {
            self.pieces.shrink_to(FREE_PIECES / 8);
        }
        front
    }

    /// Appends to `out` what it has of `range`.
    pub fn read(&self, range: Range<usize>, out: &mut Vec<u8>) -> io::Result<()> {
        self.pieces_in(range).try_for_each(|(chunk, range)| chunk.read(range, out))
    }

    /// For as much of the start of `range` as is on disk.
    pub fn disk_reader(&self, range: Range<usize>) -> DiskReader {
        let mut reader = DiskReader::default();
        self.pieces_in(range).all(|(chunk, range)| chunk.add_to(&mut reader, range));
        reader
    }

    /// For as many of its first `count` bytes as are in RAM.
    pub fn pieces_in_ram(&self, count: usize) -> impl Iterator<Item = Ref<'_, [u8]>> {
        self.pieces_in(0..count).map_while(|(chunk, range)| chunk.in_ram(range))
    }

    /// Lent chunks are small and many. So they, and what is between them, are written end to end, and
    /// become a few pieces.
    pub fn move_to_disk(&mut self) {
        if !self.pieces.iter().any(|piece| piece.chunk.is_lent()) {
            return self.pieces.iter().for_each(|piece| piece.chunk.move_to_disk());
        }
        for piece in self.take_front(usize::MAX).pieces {
            let in_ram = piece.chunk.in_ram(piece.range.clone());
            if !in_ram.is_some_and(|bytes| self.try_push_on_disk(&bytes)) {
                piece.chunk.move_to_disk();
                self.push_piece(piece);
            }
        }
    }

    fn pieces_in(&self, range: Range<usize>) -> impl Iterator<Item = (&Chunk, Range<usize>)> {
        let placed = self
            .pieces
            .iter()
            .scan(0, |end, piece| Some((std::mem::replace(end, *end + piece.range.len()), piece)));
        placed.take_while(move |&(start, _)| start < range.end).filter_map(move |(start, piece)| {
            let from = piece.range.start + range.start.saturating_sub(start);
            let to = piece.range.start + piece.range.len().min(range.end - start);
            (from < to).then_some((&*piece.chunk, from..to))
        })
    }

    /// Takes off `bytes` what it has added, which is all unless the disk refuses.
    fn push(&mut self, bytes: &mut &[u8], medium: Medium) {
        while !bytes.is_empty()
            && let Some(piece) = self.write_some(bytes, medium)
        {
            *bytes = &bytes[piece.range.len()..];
            self.push_piece(piece);
        }
    }

    fn write_some(&mut self, bytes: &[u8], medium: Medium) -> Option<Piece> {
        if let Some(chunk) = self.open.upgrade().filter(|chunk| chunk.has_room_in(medium)) {
            return Some(Piece { range: chunk.append(bytes)?, chunk });
        }
        let spool = self.spool.as_ref().expect("only a queue with a spool is written to");
        let range = 0..bytes.len().min(BLOCK_BYTES);
        let chunk = Rc::new(Chunk::new(spool, &bytes[range.clone()], medium)?);
        self.open = Rc::downgrade(&chunk);
        Some(Piece { chunk, range })
    }

    fn leads_to(&self, next: &Piece) -> bool {
        self.pieces.back().is_some_and(|last| {
            Rc::ptr_eq(&last.chunk, &next.chunk) && last.range.end == next.range.start
        })
    }

    fn push_piece(&mut self, piece: Piece) {
        self.len += piece.range.len();
        let follows_on = self.leads_to(&piece);
        match self.pieces.back_mut().filter(|_| follows_on) {
            Some(last) => last.range.end = piece.range.end,
            None => self.pieces.push_back(piece),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lent_bytes_and_their_framing_become_one_piece_on_disk() {
        let folder = tempfile::tempdir().expect("a folder");
        let spool = Spool::new("A test");
        spool.set_place(folder.path(), 1 << 20);
        let mut queue = ByteQueue::new(Some(&spool));
        for _ in 0..100 {
            queue.push_in_ram(b"+");
            queue.push_lent(Box::new(b"lent"), 0..4);
        }
        queue.move_to_disk();
        let mut read = Vec::new();
        queue.read(0..usize::MAX, &mut read).expect("a read");
        assert_eq!((read, queue.pieces.len(), spool.ram_bytes()), (b"+lent".repeat(100), 1, 0));
    }

    #[test]
    fn queues_read_back_whatever_is_shared_moved_or_refused() {
        let folder = tempfile::tempdir().expect("a folder");
        let spool = Spool::new("A test");
        spool.set_place(folder.path(), 1 << 20);
        let mut random = fastrand::Rng::with_seed(1);
        let mut queues = [(); 2].map(|()| (ByteQueue::new(Some(&spool)), Vec::new()));
        let mut refusals = 0;
        for _ in 0..400 {
            queues.rotate_left(random.usize(..2));
            let [(queue, model), (other, other_model)] = &mut queues;
            let mut bytes = vec![0; [1, 900, 300_000, BLOCK_BYTES + 1][random.usize(..4)]];
            random.fill(&mut bytes[..1]);
            let at = random.usize(..=model.len());
            match random.u8(..8) {
                0 => {
                    queue.push_in_ram(&bytes);
                    model.extend(bytes);
                }
                1 => {
                    queue.push_on_disk(&bytes);
                    model.extend(bytes);
                }
                2 if queue.try_push_on_disk(&bytes) => model.extend(bytes),
                3 => {
                    other.append(&queue.split_off(at));
                    other_model.extend(model.split_off(at));
                }
                4 => queue.move_to_disk(),
                5 => {
                    queue.push_lent(Box::new([&[9], &bytes[..]].concat()), 1..bytes.len() + 1);
                    model.extend(bytes);
                }
                _ => {
                    queue.take_front(at);
                    model.drain(..at);
                }
            }
            refusals += usize::from(spool.is_failing());
            spool.tick();
            let (from, mut read) = (random.usize(..=model.len()), Vec::new());
            queue.read(from..usize::MAX, &mut read).expect("a read");
            assert!(read == model[from..] && queue.len() == model.len());
            assert!(spool.disk_bytes() <= 1 << 20);
        }
        assert!((1..390).contains(&refusals), "{refusals}");
        drop(queues);
        assert_eq!((spool.disk_bytes(), spool.ram_bytes()), (0, 0));
        assert_eq!(folder.path().read_dir().expect("a listing").count(), 0);
    }
}
