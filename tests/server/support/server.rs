//! The real binary, in a folder and on a port of its own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::TempDir;

use super::{Client, eventually};

/// `PAGEDIS_SERVER` runs any test against another build.
fn pagedis() -> PathBuf {
    std::env::var_os("PAGEDIS_SERVER").unwrap_or(env!("CARGO_BIN_EXE_pagedis-server").into()).into()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Blocking,
    Threaded,
    NoVm,
}

impl Mode {
    /// A 256 MB file of small pages, and every value swapped. Later directives override these.
    pub fn directives(self) -> &'static str {
        match self {
            Self::Blocking => {
                "--vm-enabled yes --vm-max-memory 0 --vm-page-size 64 --vm-pages 4194304 --vm-max-threads 0"
            }
            Self::Threaded => {
                "--vm-enabled yes --vm-max-memory 0 --vm-page-size 64 --vm-pages 4194304 --vm-max-threads 2"
            }
            Self::NoVm => "--vm-enabled no",
        }
    }

    /// `PAGEDIS_DIRECTIVES` runs any test under other settings, such as `--vm-part-size 128`.
    fn with(self, directives: &str) -> String {
        let everywhere = std::env::var("PAGEDIS_DIRECTIVES").unwrap_or_default();
        format!("{} --save '' {everywhere} {directives}", self.directives())
    }
}

/// Runs a test against a fresh server in each swap mode.
pub fn in_both_modes(directives: &str, test: impl Fn(&mut Server)) {
    for mode in [Mode::Blocking, Mode::Threaded] {
        println!("{mode:?} mode");
        test(&mut Server::start(mode, directives));
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The programs in `PAGEDIS_CURRENT_PEERS`: a Redis 8, and then a Valkey 9.
pub fn current_peers() -> Vec<PathBuf> {
    let list = std::env::var_os("PAGEDIS_CURRENT_PEERS").expect("PAGEDIS_CURRENT_PEERS is not set");
    std::env::split_paths(&list).collect()
}

pub struct Server {
    child: Option<Child>,
    program: PathBuf,
    folder: TempDir,
    pub port: u16,
    /// Whether the next start is on the same port.
    pub keeps_port: bool,
    /// Variables for the next start.
    pub environment: Vec<(&'static str, OsString)>,
}

impl Server {
    /// `directives` are command-line words, quoted as in a shell. Snapshots are off unless they say.
    #[track_caller]
    pub fn start(mode: Mode, directives: &str) -> Self {
        let mut server = Self::unstarted();
        server.try_start(&mode.with(directives)).unwrap();
        server
    }

    /// Kills the process, and starts another on the files that it left.
    pub fn restart(&mut self, mode: Mode, directives: &str) -> Result<Client, String> {
        self.try_start(&mode.with(directives))?;
        Ok(self.client())
    }

    /// Makes writes past this offset of any file fail, as on a full disk.
    pub fn limit_file_size(&self, bytes: Option<u64>) {
        let limit = rustix::process::Rlimit { current: bytes, maximum: None };
        rustix::process::prlimit(Some(self.pid()), rustix::process::Resource::Fsize, limit)
            .unwrap();
    }

    /// Overwrites `text` wherever it is near the start of the swap file. A write that was given up
    /// leaves a dead copy, so the first may not be the one in use.
    pub fn damage_swapped(&self, text: &str) {
        let file = File::options().read(true).write(true).open(self.path("pagedis.swap")).unwrap();
        let mut start = vec![0; 4 << 20];
        file.read_exact_at(&mut start, 0).unwrap();
        for offset in memchr::memmem::find_iter(&start, text) {
            file.write_all_at(&vec![b'!'; text.len()], offset as u64).unwrap();
        }
    }

    /// The names in one of its folders, in order.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// An empty folder on a real disk, to put files in before [`Self::try_start`].
    pub fn unstarted() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Self {
            child: None,
            program: pagedis(),
            folder,
            port: 0,
            keeps_port: false,
            environment: Vec::new(),
        }
    }

    /// The Redis 7.2 whose program `PAGEDIS_PEER` names.
    pub fn start_peer() -> Self {
        let program = std::env::var_os("PAGEDIS_PEER").expect("PAGEDIS_PEER is not set");
        // It notices timeouts only `hz` times a second.
        Self::start_other(program.as_ref(), "--save '' --hz 500")
    }

    /// Any Redis or Valkey. Its directives go in a file, since old ones read nothing else.
    pub fn start_other(program: &Path, directives: &str) -> Self {
        let mut server = Self::unstarted();
        server.program = fs::canonicalize(program).expect("the peer's program is not there");
        server.try_start(&format!("--bind 127.0.0.1 {directives}")).unwrap();
        server
    }

    /// Kills any earlier process first. On failure, returns what the server printed.
    pub fn try_start(&mut self, arguments: &str) -> Result<(), String> {
        self.kill();
        loop {
            if !self.keeps_port {
                self.port = free_port();
            }
            let log = File::create(self.path("output.log")).unwrap();
            let mut arguments = format!("{arguments} --port {}", self.port);
            if self.program != pagedis() {
                fs::write(self.path("peer.conf"), arguments.replace("--", "\n")).unwrap();
                arguments = "./peer.conf".into();
            }
            let words = pagedis::words::split(arguments.as_bytes()).unwrap();
            let child = Command::new(&self.program)
                .args(words.into_iter().map(|word| String::from_utf8(word).unwrap()))
                .envs(self.environment.iter().cloned())
                .current_dir(self.folder.path())
                .stdin(Stdio::null())
                .stderr(log.try_clone().unwrap())
                .stdout(log)
                .spawn();
            self.child = Some(child.unwrap());
            let is_ready = |log: &str| log.to_lowercase().contains("ready to accept");
            eventually("start-up", || is_ready(&self.log()) || self.exit_status().is_some());
            match self.log() {
                log if is_ready(&log) => return Ok(()),
                // Another test took the port first.
                log if log.contains(&format!("port {}: Address already in use", self.port)) => {}
                log if log.contains(&format!(":{}: bind: Address already in use", self.port)) => {}
                log => return Err(log),
            }
        }
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port).unwrap()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("output.log")).unwrap_or_default()
    }

    pub fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(self.child.as_ref().unwrap())
    }

    /// The most RAM that the process has ever had resident.
    pub fn peak_resident_bytes(&self) -> u64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.pid().as_raw_nonzero())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
    }

    /// Fails if RSS has ever been more than 48 MB above `limit`.
    #[track_caller]
    pub fn assert_kept_within(&self, limit: usize) {
        let peak = self.peak_resident_bytes() as usize;
        let bound = limit + pagedis::config::RESIDENT_SLACK_BYTES;
        println!("peak RSS {} MB of {} MB", peak >> 20, bound >> 20);
        assert!(peak <= bound, "RSS reached {} MB, above {} MB", peak >> 20, bound >> 20);
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("exit", || self.exit_status().is_some());
        self.exit_status().unwrap()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.try_wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            println!("{}", self.log());
        }
    }
}
