//! A swap file in memory that misbehaves on request.

use std::io;
use std::sync::{Mutex, MutexGuard};

use pagedis::swapfile::Device;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Sound,
    /// Reads that must not wait find nothing cached.
    Cold,
    /// A write stops halfway and says so.
    FailsWrites,
    /// A write reports success and does nothing.
    LosesWrites,
    FailsReads,
}

pub struct Platter {
    pub bytes: Vec<u8>,
    pub behaviour: Behaviour,
}

pub struct MemoryDisk(Mutex<Platter>);

impl MemoryDisk {
    pub fn new(length: usize) -> Self {
        Self(Mutex::new(Platter { bytes: vec![0; length], behaviour: Behaviour::Sound }))
    }

    pub fn platter(&self) -> MutexGuard<'_, Platter> {
        self.0.lock().unwrap()
    }
}

impl Device for MemoryDisk {
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let platter = self.platter();
        if platter.behaviour == Behaviour::FailsReads {
            return Err(io::Error::from_raw_os_error(5));
        }
        buffer.copy_from_slice(&platter.bytes[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if self.platter().behaviour == Behaviour::Cold {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.read(buffer, offset)
    }

    fn announce(&self, _: u64, _: u64) {}

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut platter = self.platter();
        let (written, outcome) = match platter.behaviour {
            Behaviour::FailsWrites => (bytes.len() / 2, Err(io::ErrorKind::StorageFull.into())),
            Behaviour::LosesWrites => (0, Ok(())),
            _ => (bytes.len(), Ok(())),
        };
        platter.bytes[offset as usize..][..written].copy_from_slice(&bytes[..written]);
        outcome
    }

    fn write_back(&self) -> io::Result<()> {
        Ok(())
    }

    fn punch(&self, offset: u64, length: u64) -> io::Result<()> {
        self.platter().bytes[offset as usize..][..length as usize].fill(0);
        Ok(())
    }
}
