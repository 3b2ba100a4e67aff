//! A running server: its process, its scratch folder, and what `/proc` says about it.
//!
//! Dropping it ends the process and removes the folder.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use pagedis::config::RESIDENT_SLACK_BYTES;
use rustix::fs::{major, minor};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::client::Client;
use crate::contender::{Contender, Kind, Setup};
use crate::interrupt::{self, wait_until};
use crate::link::TlsPort;
use crate::options::{MB, Options};
use crate::wire::Protocol;

pub struct Server<'a> {
    pub contender: &'a Contender,
    pub address: SocketAddr,
    /// Holds the server's data and nothing else.
    pub dir: PathBuf,
    /// While this is set, loads use TLS.
    pub tls: Option<TlsPort>,
    command: Command,
    process: Child,
    log: PathBuf,
    settle_time: Duration,
    rss_bound: Option<u64>,
    _scratch: TempDir,
}

impl<'a> Server<'a> {
    pub fn start(contender: &'a Contender, setup: &Setup, options: &Options) -> Result<Self> {
        fs::create_dir_all(&options.dir)?;
        let scratch = TempDir::with_prefix_in("compare-", options.dir.canonicalize()?)?;
        let (dir, log) = (scratch.path().join("data"), scratch.path().join("log"));
        fs::create_dir(&dir)?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = contender.command(setup, address.port(), &dir)?;
        let output = File::create(&log)?;
        let process =
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()?;
        let settle_time = options.settle_time();
        // Under a limit of 0, keys alone exceed it, and there is no bound.
        let limit = setup.swap.map(|swap| swap.memory_bytes).filter(|&bytes| bytes > 0);
        let is_pagedis = matches!(contender.kind, Kind::Pagedis { .. });
        let rss_bound =
            limit.filter(|_| is_pagedis).map(|bytes| bytes + RESIDENT_SLACK_BYTES as u64);
        let mut server = Self {
            contender,
            address,
            dir,
            tls: None,
            command,
            process,
            log,
            settle_time,
            rss_bound,
            _scratch: scratch,
        };
        server.wait_until_serving()?;
        Ok(server)
    }

    fn wait_until_serving(&mut self) -> Result<()> {
        wait_until("the server listens", || {
            self.ensure_alive()?;
            Ok(TcpStream::connect(self.address).is_ok())
        })?;
        eprintln!(
            "{}: pid {}, port {}",
            self.contender.name,
            self.process.id(),
            self.address.port()
        );
        if self.contender.protocol() == Protocol::Resp {
            let mut client = self.client()?;
            wait_until("the server has loaded its data", || match client.run("EXISTS key") {
                Err(error) if error.to_string().contains("LOADING") => Ok(false),
                reply => reply.map(|_| true),
            })?;
        }
        Ok(())
    }

    pub fn ensure_alive(&mut self) -> Result<()> {
        let Some(status) = self.process.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log)?;
        let lines: Vec<_> = log.lines().collect();
        bail!("the server ended ({status}): {}", lines[lines.len().saturating_sub(5)..].join(" / "))
    }

    /// Stops the server cleanly, and returns how long a new one takes to serve from its files.
    pub fn restart(&mut self) -> Result<Duration> {
        self.stop()?;
        self.start_again()
    }

    /// Returns whether it exited with success.
    pub fn stop(&mut self) -> Result<bool> {
        kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        wait_until("the server exits", || Ok(self.process.try_wait()?.is_some()))?;
        Ok(self.process.wait()?.success())
    }

    pub fn start_again(&mut self) -> Result<Duration> {
        let start = Instant::now();
        self.process = self.command.spawn()?;
        self.wait_until_serving()?;
        Ok(start.elapsed())
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(self.address)
    }

    /// Waits, for a bounded time, until background swapping or compaction has ended.
    pub fn settle(&self) -> Result<()> {
        /// Longer than the 100 ms between two turns of Redis's background work.
        const WINDOW: Duration = Duration::from_millis(120);
        let start = Instant::now();
        while start.elapsed() < self.settle_time {
            interrupt::check()?;
            let (cpu, written) = (self.cpu_time()?, self.proc_field("io", "wchar:")?);
            std::thread::sleep(WINDOW);
            let is_computing = self.cpu_time()? - cpu > WINDOW / 8;
            if !is_computing && self.proc_field("io", "wchar:")? - written < 4096 {
                break;
            }
        }
        Ok(())
    }

    /// User and system time of all threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let pid = nix::unistd::Pid::from_raw(self.process.id().cast_signed());
        Ok(nix::time::clock_getcpuclockid(pid)?.now()?.into())
    }

    pub fn main_thread_time(&self) -> Result<Duration> {
        let text =
            fs::read_to_string(self.proc_path(&format!("task/{}/schedstat", self.process.id())))?;
        Ok(Duration::from_nanos(text.split(' ').next().unwrap_or_default().parse()?))
    }

    /// Bytes that came from the device, not from the page cache.
    pub fn disk_bytes_read(&self) -> Result<u64> {
        self.proc_field("io", "read_bytes:")
    }

    /// Bytes that it has sent to the device or left for it in the page cache, with ended children's.
    pub fn disk_bytes_written(&self) -> Result<u64> {
        self.proc_field("io", "write_bytes:")
    }

    /// Reads that the device has completed, for any process. 0 if the files are on no block device.
    pub fn reads_of_its_disk(&self) -> u64 {
        let count = || {
            let device = self.dir.metadata().ok()?.dev();
            let path = format!("/sys/dev/block/{}:{}/stat", major(device), minor(device));
            fs::read_to_string(path).ok()?.split_whitespace().next()?.parse().ok()
        };
        count().unwrap_or(0)
    }

    /// The peak, unless it is above the bound. No rate counts then.
    pub fn peak_rss_within_bound(&self) -> Result<u64> {
        let (peak, bound) = (self.peak_rss_bytes()?, self.rss_bound.unwrap_or(u64::MAX));
        ensure!(peak <= bound, "RSS reached {} MB, and its bound is {}", peak / MB, bound / MB);
        Ok(peak)
    }

    pub fn rss_bytes(&self) -> Result<u64> {
        Ok(self.proc_field("status", "VmRSS:")? * 1024)
    }

    pub fn peak_rss_bytes(&self) -> Result<u64> {
        Ok(self.proc_field("status", "VmHWM:")? * 1024)
    }

    pub fn reset_peak_rss(&self) -> Result<()> {
        Ok(fs::write(self.proc_path("clear_refs"), "5")?)
    }

    fn proc_path(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.process.id())
    }

    fn proc_field(&self, file: &str, label: &str) -> Result<u64> {
        let text = fs::read_to_string(self.proc_path(file))?;
        let value = text.split_whitespace().skip_while(|word| *word != label).nth(1);
        Ok(value.with_context(|| format!("no {label} in the server's {file}"))?.parse()?)
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        // These fail only if the process is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
