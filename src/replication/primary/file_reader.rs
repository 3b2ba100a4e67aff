//! Reads a dump, or part of the backlog, for one replica. It has a thread of its own, so that a cold
//! disk holds up no client.

use std::io::{self, Read};
use std::task::Waker;

use crossbeam_channel::{Receiver, bounded};

use crate::alloc;

const PART_BYTES: u64 = 256 << 10;

/// The thread stays two parts ahead, and ends when this is dropped.
pub struct FileReader {
    pub length: u64,
    parts: Receiver<io::Result<Vec<u8>>>,
}

impl FileReader {
    /// Reads `length` bytes of `input`. `waker` is woken for each part.
    pub fn start(
        length: u64,
        mut input: impl Read + Send + 'static,
        waker: &Waker,
    ) -> io::Result<Self> {
        let waker = waker.clone();
        let (sender, parts) = bounded(1);
        let read_all = move || {
            for offset in (0..length).step_by(PART_BYTES as usize).chain([length]) {
                let mut part = vec![0; PART_BYTES.min(length - offset) as usize];
                let outcome = input.read_exact(&mut part).map(|()| part);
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
        let length = 2 * PART_BYTES + 5;
        let (disk, release) = io::pipe().expect("a pipe");
        let rest = io::repeat(1).take(PART_BYTES).chain(io::repeat(2));
        let input = disk.chain(io::repeat(0).take(PART_BYTES)).chain(rest);
        let reader = FileReader::start(length, input, Waker::noop()).expect("a thread");
        assert!(!reader.has_part() && reader.take_part().is_none());
        drop(release);
        let parts =
            reader.parts.iter().flatten().map(|part| (part.len() as u64, part.last().copied()));
        let expected = [(PART_BYTES, Some(0)), (PART_BYTES, Some(1)), (5, Some(2)), (0, None)];
        assert_eq!(parts.collect::<Vec<_>>(), expected);
    }
}
