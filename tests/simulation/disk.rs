//! A swap file in memory that misbehaves on request, and remembers what it has damaged.

use std::io;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use pagedis::swapfile::Device;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Sound,
    /// Reads that must not wait find nothing cached.
    Cold,
    /// A write stops halfway and says so.
    FailsWrites,
    /// A write-back loses all that was written since the last, and says so.
    RefusesWriteBack,
    /// A write reports success and does nothing.
    LosesWrites,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Damage {
    None,
    WrongByte,
    /// Reading it fails.
    BadSector,
}

pub struct Platter {
    pub behaviour: Behaviour,
    bytes: Vec<u8>,
    /// For each byte, what has happened to it unannounced since it was last written.
    damage: Vec<Damage>,
    unconfirmed: Vec<Range<usize>>,
}

impl Platter {
    pub fn harm(&mut self, offset: usize, damage: Damage) {
        self.bytes[offset] ^= 1;
        self.damage[offset] = damage;
    }

    pub fn is_damaged(&self, bytes: Range<usize>) -> bool {
        self.damage[bytes].iter().any(|&damage| damage != Damage::None)
    }
}

pub struct MemoryDisk(Mutex<Platter>);

impl MemoryDisk {
    pub fn new(length: usize) -> Self {
        Self(Mutex::new(Platter {
            behaviour: Behaviour::Sound,
            bytes: vec![0; length],
            damage: vec![Damage::None; length],
            unconfirmed: Vec::new(),
        }))
    }

    pub fn platter(&self) -> MutexGuard<'_, Platter> {
        self.0.lock().unwrap()
    }
}

fn span(offset: u64, length: usize) -> Range<usize> {
    offset as usize..offset as usize + length
}

impl Device for MemoryDisk {
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let platter = self.platter();
        let span = span(offset, buffer.len());
        if platter.damage[span.clone()].contains(&Damage::BadSector) {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        buffer.copy_from_slice(&platter.bytes[span]);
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
        if platter.behaviour == Behaviour::LosesWrites {
            platter.damage[span(offset, bytes.len())].fill(Damage::WrongByte);
            return Ok(());
        }
        let fails = platter.behaviour == Behaviour::FailsWrites;
        let written = if fails { &bytes[..bytes.len() / 2] } else { bytes };
        let span = span(offset, written.len());
        platter.bytes[span.clone()].copy_from_slice(written);
        platter.damage[span.clone()].fill(Damage::None);
        platter.unconfirmed.push(span);
        if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn write_back(&self) -> io::Result<()> {
        let mut platter = self.platter();
        let unconfirmed = std::mem::take(&mut platter.unconfirmed);
        if platter.behaviour != Behaviour::RefusesWriteBack {
            return Ok(());
        }
        for span in unconfirmed {
            platter.bytes[span].fill(0);
        }
        Err(io::ErrorKind::StorageFull.into())
    }

    fn punch(&self, offset: u64, length: u64) -> io::Result<()> {
        self.platter().bytes[span(offset, length as usize)].fill(0);
        Ok(())
    }
}
