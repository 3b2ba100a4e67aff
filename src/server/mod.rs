//! The edge of the program: sockets, timers, signals and the swap file, around one [`Engine`].

mod connection;
mod encryption;
mod event_loop;
mod handshakes;
mod leftovers;
mod listener;
mod memory_limit;
mod primary;
mod resident;
mod runtime;
mod signals;
mod socket;
mod sockets;
mod stream;
mod threads;
mod wakeups;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::runtime::LocalRuntime;

use crate::clock::SystemClock;
use crate::config::Config;
use crate::engine::{Engine, PersistenceError, StartError, find_index};
use crate::filesystem::Files;
use crate::logging::LogHandle;
use crate::swapfile::{Device, Geometry, OpenError, SwapFile};
use crate::tls::{Tls, TlsError};
use crate::vm::Vm;
use event_loop::EventLoop;
use listener::Listeners;
use signals::Signals;

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error("there is nothing to listen on: set port or tls-port with bind, or unixsocket")]
    NoListener,
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] TlsError),
    #[error("cannot use the swap file {path:?}: {cause}")]
    SwapFile { path: PathBuf, cause: OpenError },
    #[error("there is not enough RAM for one bit per page; lower vm-pages or raise vm-page-size")]
    Bitmap,
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Persistence(#[from] PersistenceError),
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

/// Removes the swap file however the server ends, short of being killed, if it is scratch.
struct SwapFileGuard(Arc<SwapFile>);

impl Drop for SwapFileGuard {
    fn drop(&mut self) {
        self.0.remove_if_scratch();
    }
}

/// A server that holds its sockets and its swap file, and has yet to serve.
pub struct Server {
    engine: Engine,
    listeners: Listeners,
    signals: Signals,
    swap_file: Option<SwapFileGuard>,
    runtime: LocalRuntime,
    on_ready: Box<dyn FnOnce()>,
}

impl Server {
    pub fn open(config: Config) -> Result<Self, ServerError> {
        Self::open_with(config, |file| file)
    }

    /// `wrap` puts something between the server and its swap file, to hold up or fail its I/O.
    pub fn open_with(
        config: Config,
        wrap: impl FnOnce(Arc<SwapFile>) -> Arc<dyn Device>,
    ) -> Result<Self, ServerError> {
        memory_limit::warn_if_too_low(&config);
        let tls = Tls::load(&config)?;
        let runtime = runtime::build()?;
        let (signals, listeners) = {
            let _context = runtime.enter();
            (Signals::catch()?, Listeners::bind(&config)?)
        };
        let (mut swap_file, mut vm) = (None, None);
        if config.vm_enabled {
            let geometry =
                Geometry { page_size: config.vm_page_size as u64, pages: config.vm_pages };
            let file = &swap_file.insert(open_swap_file(&config, geometry)?).0;
            vm = Some(
                Vm::new(wrap(Arc::clone(file)), geometry, config.vm_max_threads)
                    .ok_or(ServerError::Bitmap)?,
            );
        }
        let mut engine = Engine::new(config, vm, Box::new(SystemClock::default()), random_seed()?)?;
        engine.surroundings.port = listeners.port();
        engine.surroundings.tls = tls;
        let path = swap_path(engine.config());
        if engine.config().vm_enabled {
            engine.spill_buffers_to(crate::filesystem::folder_of(&path));
        }
        engine.surroundings.swap_file = Some(path);
        Ok(Self { engine, listeners, signals, swap_file, runtime, on_ready: Box::new(|| ()) })
    }

    /// Has [`Self::run`] call this once the data has been loaded.
    pub fn on_ready(&mut self, announce: impl FnOnce() + 'static) {
        self.on_ready = Box::new(announce);
    }

    /// Loads the saved data, and serves until SHUTDOWN or a signal.
    pub fn run(self, log: Option<LogHandle>) -> Result<(), ServerError> {
        let Self { engine, listeners, signals, swap_file, runtime, on_ready } = self;
        let serving = EventLoop::run(engine, listeners, signals, log, on_ready);
        let outcome = runtime::run(&runtime, serving);
        drop(swap_file);
        outcome?
    }
}

fn swap_path(config: &Config) -> PathBuf {
    config.dir.join(&config.vm_swap_file)
}

fn open_swap_file(config: &Config, geometry: Geometry) -> Result<SwapFileGuard, ServerError> {
    let path = swap_path(config);
    let is_kept = config.vm_checkpoints || find_index(&Files::default(), config).is_some();
    let file = SwapFile::open(&path, geometry, is_kept)
        .map_err(|cause| ServerError::SwapFile { path: path.clone(), cause })?;
    let mode = match config.vm_max_threads {
        0 => "blocking".to_owned(),
        threads => format!("{threads} threads"),
    };
    tracing::info!(
        "Swapping above {} bytes to {path:?}: {} pages of {} bytes, {mode}.",
        config.vm_max_memory,
        geometry.pages,
        geometry.page_size
    );
    if file.is_in_memory() {
        tracing::warn!(
            "The swap file is on tmpfs, which is RAM, so swapping saves none. Put vm-swap-file on a disk."
        );
    }
    Ok(SwapFileGuard(Arc::new(file)))
}

fn random_seed() -> io::Result<u64> {
    let mut seed = [0; 8];
    rustix::rand::getrandom(&mut seed, rustix::rand::GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(seed))
}
