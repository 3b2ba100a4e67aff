//! Faults that no real file can be made to have: a disk that refuses writes after the kernel has
//! taken them, and a bug on another thread. The server runs in the test program for these.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use pagedis::config::Config;
use pagedis::server::Server;
use pagedis::swapfile::{Device, SwapFile};
use tempfile::TempDir;

use crate::support::{Client, eventually, free_port, in_both_modes};

/// A server on a thread of this process, with something between it and its swap file.
pub struct WrappedServer {
    port: u16,
    thread: Option<JoinHandle<()>>,
}

impl WrappedServer {
    pub fn start(
        config: Config,
        wrap: impl Fn(Arc<SwapFile>) -> Arc<dyn Device> + Send + 'static,
    ) -> Self {
        let (tell_port, port) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            let open = |_| {
                let port = free_port();
                let dir = folder.path().into();
                let config =
                    Config { port, dir, vm_enabled: true, save: Vec::new(), ..config.clone() };
                Some((port, Server::open_with(config, &wrap).ok()?))
            };
            // Another test may take the port first.
            let (port, server) = (0..10).find_map(open).unwrap();
            tell_port.send(port).unwrap();
            server.run(None).unwrap();
        });
        Self { port: port.recv().unwrap(), thread: Some(thread) }
    }

    pub fn client(&self) -> Client {
        Client::connect(self.port).unwrap()
    }
}

impl Drop for WrappedServer {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.client().send("SHUTDOWN NOSAVE");
            self.thread.take().unwrap().join().unwrap();
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Fault {
    #[default]
    None,
    /// As on a thin volume that has filled up: writes succeed, and are lost at write-back.
    VolumeIsFull,
    Bug,
}

#[derive(Default)]
struct Volume {
    fault: Fault,
    /// The offset and length of each write since the last write-back.
    unconfirmed: Vec<(u64, usize)>,
}

struct FaultyDisk {
    file: Arc<SwapFile>,
    volume: Arc<Mutex<Volume>>,
}

impl Device for FaultyDisk {
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read(buffer, offset)
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_if_cached(buffer, offset)
    }

    fn announce(&self, _: u64, _: u64) {}

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut volume = self.volume.lock().unwrap();
        volume.unconfirmed.push((offset, bytes.len()));
        self.file.write(bytes, offset)
    }

    fn write_back(&self) -> io::Result<()> {
        let mut volume = self.volume.lock().unwrap();
        assert!(volume.fault != Fault::Bug, "an invariant is broken");
        let unconfirmed = std::mem::take(&mut volume.unconfirmed);
        if volume.fault == Fault::None {
            return Ok(());
        }
        for (offset, length) in unconfirmed {
            self.file.write(&vec![0; length], offset)?;
        }
        Err(io::ErrorKind::StorageFull.into())
    }

    fn punch(&self, offset: u64, length: u64) -> io::Result<()> {
        self.file.punch(offset, length)
    }
}

fn start_on_faulty_disk(vm_max_threads: usize) -> (WrappedServer, Arc<Mutex<Volume>>) {
    let volume = Arc::<Mutex<Volume>>::default();
    let shared = Arc::clone(&volume);
    let config =
        Config { vm_max_threads, vm_max_memory: 0, vm_pages: 100_000, ..Config::default() };
    let wrap = move |file| Arc::new(FaultyDisk { file, volume: Arc::clone(&shared) }) as _;
    (WrappedServer::start(config, wrap), volume)
}

#[test]
fn a_write_that_the_disk_refuses_later_loses_nothing_and_is_reported() {
    for threads in [0, 2] {
        let (server, volume) = start_on_faulty_disk(threads);
        let mut client = server.client();
        client.fill(0..1000, 1000, 0);
        volume.lock().unwrap().fault = Fault::VolumeIsFull;
        client.fill(1000..3000, 1000, 0);
        client.await_info("vm_state", "failing");
        assert!(client.stat("vm_stats_write_errors") > 0);
        client
            .expect("DEBUG SWAPOUT key:2999", "-ERR The swap file cannot be written; see the log");
        client.check(0..3000, 1000, 0);

        volume.lock().unwrap().fault = Fault::None;
        client.await_info("vm_stats_swapped_objects", 3000);
        assert_eq!(client.info("vm_state"), "ok");
        client.check(0..3000, 1000, 0);
    }
}

#[test]
fn a_panic_on_another_thread_stops_the_process_with_a_report() {
    const THREADS: &str = "PAGEDIS_TEST_PANIC_WITH_THREADS";
    if let Ok(threads) = std::env::var(THREADS) {
        pagedis::process::abort_on_panic();
        let (server, volume) = start_on_faulty_disk(threads.parse().unwrap());
        volume.lock().unwrap().fault = Fault::Bug;
        server.client().send("SET key value");
        return eventually("the end of this process", || false);
    }
    for threads in ["0", "2"] {
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(THREADS, threads)
            .current_dir(env!("CARGO_TARGET_TMPDIR"))
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&child.stderr);
        assert_eq!(child.status.signal(), Some(libc::SIGABRT), "{report}");
        assert!(
            report.contains("Thread swap-write-back") && report.contains("invariant is broken")
        );
    }
}

#[test]
fn the_binary_stops_at_a_panic_and_logs_it() {
    in_both_modes("--enable-debug-command yes", |server| {
        server.client().send("DEBUG PANIC");
        assert_eq!(server.await_exit().signal(), Some(libc::SIGABRT));
        assert!(server.log().contains("# Stopping because of a bug. Thread main"));
    });
}
