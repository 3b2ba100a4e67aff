//! Facts about the process that come from outside the engine.

use std::path::PathBuf;

use crate::alloc;
use crate::clients::ClientId;
use crate::clock::Now;
use crate::tls::Tls;
use crate::vm::QueueLengths;

/// What the engine reports about the process around it, and does not find out for itself.
pub struct Surroundings {
    pub run_id: String,
    pub started: Now,
    pub startup_bytes: usize,
    pub port: u16,
    pub tls: Tls,
    pub swap_file: Option<PathBuf>,
    /// `maxclients`, or fewer if there are not the file descriptors for it.
    pub most_clients: usize,
    pub queues: QueueLengths,
}

impl Surroundings {
    pub(crate) fn new(started: Now, random: &mut fastrand::Rng) -> Self {
        Self {
            run_id: (0..40).map(|_| random.digit(16)).collect(),
            started,
            startup_bytes: alloc::used_bytes(),
            port: 0,
            tls: Tls::default(),
            swap_file: None,
            most_clients: ClientId::MOST_AT_ONCE,
            queues: QueueLengths::default(),
        }
    }
}
