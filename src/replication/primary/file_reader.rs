//! Reads a dump, or part of the backlog, for one replica. It has a thread of its own, so that a cold
//! disk holds up no client.

use std::io::{self, Read};
use std::ops::Range;
use std::task::Waker;

use crossbeam_channel::{Receiver, bounded};

use crate::alloc;
use crate::filesystem::{Cursor, Handle};

const PART_BYTES: u64 = 256 << 10;

/// The thread stays two parts ahead, and ends when this is dropped.
pub struct FileReader {
    pub length: u64,
    parts: Receiver<io::Result<Vec<u8>>>,
}

impl FileReader {
    /// `waker` is woken for each part.
    pub fn open(file: &Handle, range: Range<u64>, waker: &Waker) -> io::Result<Self> {
        let file = file.clone();
        let read_at = move |part: &mut [u8], offset| {
            Cursor::new(&file, range.start + offset).read_exact(part)
        };
        Self::start(range.end - range.start, read_at, waker.clone())
    }

    fn start(
        length: u64,
        mut read_at: impl FnMut(&mut [u8], u64) -> io::Result<()> + Send + 'static,
        waker: Waker,
    ) -> io::Result<Self> {
        let (sender, parts) = bounded(1);
        let read_all = move || {
            for offset in (0..length).step_by(PART_BYTES as usize).chain([length]) {
                let mut part = vec![0; PART_BYTES.min(length - offset) as usize];
                let outcome = read_at(&mut part, offset).map(|()| part);
                alloc::publish();
                if sender.send(outcome).is_err() {
                    break;
                }
                waker.wake_by_ref();
            }
        };
        alloc::spawn("send", read_all)?;
        Ok(Self { length, parts })
    }

    pub fn has_part(&self) -> bool {
        !self.parts.is_empty()
    }

    /// The next part, if it has been read. An empty one is the end.
    pub fn take_part(&self) -> Option<io::Result<Vec<u8>>> {
        self.parts.try_recv().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_disk_delays_parts_and_not_the_caller() {
        let (length, (release, disk)) = (2 * PART_BYTES + 5, bounded::<()>(0));
        let read_at = move |part: &mut [u8], offset| {
            disk.iter().for_each(drop);
            part.fill((offset / PART_BYTES) as u8);
            Ok(())
        };
        let reader = FileReader::start(length, read_at, Waker::noop().clone()).expect("a thread");
        assert!(!reader.has_part() && reader.take_part().is_none());
        drop(release);
        let parts =
            reader.parts.iter().flatten().map(|part| (part.len() as u64, part.last().copied()));
        let expected = [(PART_BYTES, Some(0)), (PART_BYTES, Some(1)), (5, Some(2)), (0, None)];
        assert_eq!(parts.collect::<Vec<_>>(), expected);
    }
}
