//! A [`Vm`] in threaded mode, with a file in memory and jobs that run when a test says.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::{Job, Vm};
use crate::clock::Now;
use crate::keyspace::{Access, Entry, KeyHasher, Keyspace, Place};
use crate::swapfile::{Device, Geometry};

const GEOMETRY: Geometry = Geometry { page_size: 64, pages: 1 << 14 };

pub struct MemoryDevice {
    bytes: Mutex<Vec<u8>>,
    refuses: AtomicBool,
}

impl MemoryDevice {
    pub fn refuse_next_write_back(&self, refuses: bool) {
        self.refuses.store(refuses, Ordering::Relaxed);
    }
}

impl Device for MemoryDevice {
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        buffer.copy_from_slice(&self.bytes.lock().unwrap()[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read(buffer, offset)
    }

    fn announce(&self, _: u64, _: u64) {}

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.bytes.lock().unwrap()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn write_back(&self) -> io::Result<()> {
        let refuses = self.refuses.swap(false, Ordering::Relaxed);
        if refuses { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn punch(&self, _: u64, _: u64) -> io::Result<()> {
        Ok(())
    }
}

pub fn vm_in_memory(threads: usize) -> (Vm, Arc<MemoryDevice>) {
    let bytes = Mutex::new(vec![0; GEOMETRY.file_bytes() as usize]);
    let device = Arc::new(MemoryDevice { bytes, refuses: AtomicBool::new(false) });
    (Vm::new(device.clone(), GEOMETRY, threads).unwrap(), device)
}

pub struct Rig {
    pub vm: Vm,
    pub keyspace: Keyspace,
    pub device: Arc<MemoryDevice>,
}

impl Rig {
    pub fn new() -> Self {
        let (vm, device) = vm_in_memory(1);
        Self {
            vm,
            keyspace: Keyspace::new(1, KeyHasher::new(&mut fastrand::Rng::with_seed(1))),
            device,
        }
    }

    /// The place holds until the next key is added.
    pub fn add(&mut self, key: &str) -> Place {
        let table = self.keyspace.table_of(0);
        let hash = self.keyspace.hash(key.as_bytes());
        let entry = Entry::new(key.as_bytes(), [7; 1000][..].into(), None, Access::default());
        Place { table, position: self.keyspace[table].insert(hash, entry) }
    }

    pub fn add_swapped(&mut self, key: &str) -> Place {
        let place = self.add(key);
        self.vm.force_out(&mut self.keyspace, &[place], at(0)).unwrap();
        place
    }

    pub fn run(&mut self, job: Job) {
        let done = job.run(self.vm.disk());
        self.vm.complete(done, &mut self.keyspace, at(0));
    }

    pub fn run_jobs(&mut self) {
        while let Some(job) = self.vm.take_job() {
            self.run(job);
        }
    }
}

pub fn at(millis: u64) -> Now {
    let mut now = Now::default();
    now.steady_nanos = millis * 1_000_000;
    now
}
