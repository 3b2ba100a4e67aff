//! The server as a Unix process: going into the background, the pid file, limits and scheduling.

use std::backtrace::Backtrace;
use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File, TryLockError};
use std::io::{self, PipeWriter, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit, setsid, waitpid};
use rustix::stdio;

use crate::config::{Config, OomAdjustment, Supervisor};

#[derive(Debug, thiserror::Error)]
pub enum DetachError {
    #[error("cannot move to the background: {0}")]
    Io(#[from] io::Error),
    #[error("the server did not start ({0})")]
    DidNotStart(ExitStatus),
}

/// Held by the background process while the one that was started waits for its word.
#[must_use = "the foreground process waits until this is announced or the server exits"]
pub struct Readiness {
    parent: PipeWriter,
    null: File,
}

/// Makes a panic on any thread end the process, with a report in the log.
///
/// A panic is a broken invariant. To go on would leave a dead worker's clients waiting for ever,
/// or spread wrong data to the dump, the AOF and replicas.
pub fn abort_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let thread = std::thread::current();
        let name = thread.name().unwrap_or("unnamed");
        let cause = panic.payload_as_str().unwrap_or("unknown cause");
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let report = format!("Stopping because of a bug. Thread {name}, at {place}: {cause}");
        let backtrace = Backtrace::force_capture().to_string();
        // The log may be off, or be what has failed, so standard error is told first.
        let _ = writeln!(io::stderr(), "{report}");
        for line in std::iter::once(&*report).chain(backtrace.lines()) {
            tracing::warn!("{line}");
        }
        process::abort();
    }));
}

/// Continues in a background process. Call it before any thread or runtime is started: only the
/// calling thread lives on.
///
/// The foreground process exits with success at [`Readiness::announce`], or gets an error if the
/// other ends first. Until then the two share standard error, so the user sees why.
pub fn detach() -> Result<Readiness, DetachError> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let (mut from_child, parent) = io::pipe()?;
    let Some(child) = fork()? else {
        setsid().map_err(io::Error::from)?;
        return Ok(Readiness { parent, null });
    };

    drop(parent);
    if from_child.read_exact(&mut [0]).is_ok() {
        process::exit(0);
    }
    let ended = waitpid(Some(child), WaitOptions::empty()).map_err(io::Error::from)?;
    let status = ended.map(|(_, status)| ExitStatus::from_raw(status.as_raw()));
    Err(DetachError::DidNotStart(status.unwrap_or_default()))
}

/// The child's id in the parent, and `None` in the child.
#[expect(unsafe_code, reason = "std and rustix offer no fork")]
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: `detach` runs before the program starts threads, so the child inherits no lock that
    // is held and no data that is half updated. The allocator guards itself with fork handlers.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

impl Readiness {
    /// Lets go of the terminal, and lets the foreground process exit with success.
    pub fn announce(mut self) {
        // The server is up whether or not these work: the parent may have been killed meanwhile.
        let _ = stdio::dup2_stdin(&self.null);
        let _ = stdio::dup2_stdout(&self.null);
        let _ = stdio::dup2_stderr(&self.null);
        let _ = self.parent.write_all(&[0]);
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write the pid file {path:?}: {cause}")]
pub struct PidFileError {
    path: PathBuf,
    cause: io::Error,
}

/// A file that holds this process's id until it is dropped.
#[derive(Debug)]
pub struct PidFile {
    path: PathBuf,
    /// Its lock tells a running server's file from one left by a crash.
    _locked: File,
}

impl PidFile {
    /// Call it after [`detach`], which changes the id. A symbolic link, or the file of a server
    /// that is still running, is refused and left as it is.
    pub fn create(path: &Path) -> Result<Self, PidFileError> {
        Self::write(path).map_err(|cause| PidFileError { path: path.into(), cause })
    }

    fn write(path: &Path) -> io::Result<Self> {
        // The working directory may have changed by the time it is removed.
        let path = std::path::absolute(path)?;
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::open(&path, flags, Mode::from_raw_mode(0o644))?);
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another server is using it"),
            TryLockError::Error(error) => error,
        })?;
        // This fails on anything but a regular file, so a device is never removed.
        file.set_len(0)?;
        file.write_all(format!("{}\n", process::id()).as_bytes())?;
        Ok(Self { path, _locked: file })
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.path) {
            tracing::warn!("Cannot remove the pid file {:?}: {error}", self.path);
        }
    }
}

/// Where systemd waits to hear that the server is ready, if it does and `supervised` allows.
pub fn supervisor_socket(config: &Config) -> Option<OsString> {
    std::env::var_os("NOTIFY_SOCKET").filter(|_| config.supervised != Supervisor::No)
}

/// Tells systemd that the server is ready. `socket` is the value of `NOTIFY_SOCKET`: a path, or
/// `@` and a name in the abstract namespace.
pub fn notify_ready(socket: &OsStr) -> io::Result<()> {
    let address = match socket.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(socket)?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1\n", &address).map(drop)
}

/// Looks a group up by its name.
#[expect(unsafe_code, reason = "std and rustix cannot read the group database")]
pub fn group_id(name: &[u8]) -> io::Result<u32> {
    let name = CString::new(name)?;
    // SAFETY: `name` is a C string. The result is null or a record that stays valid until the next
    // look-up of a group, and this is the only one that the program makes.
    let group = unsafe { libc::getgrnam(name.as_ptr()).as_ref() };
    let missing = || io::Error::other(format!("there is no group {name:?}"));
    group.map(|group| group.gr_gid).ok_or_else(missing)
}

pub fn machine_memory_bytes() -> u64 {
    let machine = rustix::system::sysinfo();
    (machine.totalram as u64).saturating_mul(machine.mem_unit.into())
}

/// The processor time used so far, in user code and in the kernel. `whose` is a folder of /proc:
/// `self` for the process, or `thread-self`.
pub fn cpu_seconds(whose: &str) -> Option<(f64, f64)> {
    let stat = fs::read_to_string(format!("/proc/{whose}/stat")).ok()?;
    // The fields before these include the program's name, which may hold spaces.
    let mut fields = stat.rsplit_once(')')?.1.split(' ').skip(12);
    let ticks_per_second = rustix::param::clock_ticks_per_second() as f64;
    let mut seconds = || Some(fields.next()?.parse::<f64>().ok()? / ticks_per_second);
    Some((seconds()?, seconds()?))
}

/// Keeps the score by which Linux picks a process to kill at what `oom-score-adj` asks for.
#[derive(Default)]
pub struct OomScore {
    /// What the process was started with, once that has been changed.
    inherited: Option<i32>,
    last_asked: Option<i32>,
}

impl OomScore {
    const PATH: &str = "/proc/self/oom_score_adj";

    /// Makes no system call unless the settings or the server's role have changed.
    pub fn adjust(&mut self, config: &Config) {
        if config.oom_score_adj == OomAdjustment::No && self.inherited.is_none() {
            return;
        }
        let read = || fs::read_to_string(Self::PATH).ok()?.trim().parse().ok();
        let inherited = *self.inherited.get_or_insert_with(|| read().unwrap_or(0));
        let [for_primary, for_replica, _] = config.oom_score_adj_values;
        let value = if config.replicaof.is_some() { for_replica } else { for_primary };
        let score = match config.oom_score_adj {
            OomAdjustment::No => inherited,
            OomAdjustment::Yes | OomAdjustment::Relative => inherited + value,
            OomAdjustment::Absolute => value,
        };
        if self.last_asked.replace(score) != Some(score)
            && let Err(error) = fs::write(Self::PATH, score.clamp(-1000, 1000).to_string())
        {
            tracing::warn!("Cannot apply oom-score-adj: {error}");
        }
    }
}

/// Raises the limit on open files towards `wanted`, and returns how many of those are allowed.
pub fn raise_descriptor_limit(wanted: usize) -> usize {
    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else {
        return wanted;
    };
    let mut attempt = maximum.unwrap_or(u64::MAX).min(wanted as u64);
    // The kernel may have a ceiling below the hard limit, and does not say what it is.
    while attempt > current
        && setrlimit(Resource::Nofile, Rlimit { current: Some(attempt), maximum }).is_err()
    {
        attempt -= attempt.div_ceil(8);
    }
    attempt.max(current).min(wanted as u64) as usize
}

/// Whether this thread, when it wakes, waits for a core instead of taking one from another thread.
/// A policy that an operator has chosen is left alone.
#[expect(unsafe_code, reason = "std and rustix cannot set a scheduling policy")]
pub fn set_thread_patient(is_patient: bool) {
    let (from, to) = match is_patient {
        true => (libc::SCHED_OTHER, libc::SCHED_BATCH),
        false => (libc::SCHED_BATCH, libc::SCHED_OTHER),
    };
    // SAFETY: zeros are a valid `sched_param`, which is only read. A failure changes nothing.
    unsafe {
        if libc::sched_getscheduler(0) == from {
            libc::sched_setscheduler(0, to, &std::mem::zeroed());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pid_file_replaces_a_stale_one_and_has_one_owner() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("pid");
        fs::write(&path, "left over from a crash\n").unwrap();

        let owner = PidFile::create(&path).unwrap();
        assert!(PidFile::create(&path).unwrap_err().to_string().contains("another server"));
        assert_eq!(fs::read_to_string(&path).unwrap(), format!("{}\n", process::id()));
        drop(owner);
        assert!(!path.exists());
    }

    #[test]
    fn a_pid_file_is_not_written_through_a_link() {
        let dir = tempfile::tempdir().unwrap();
        let (link, target) = (dir.path().join("pid"), dir.path().join("target"));
        fs::write(&target, "precious").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();

        assert!(PidFile::create(&link).is_err());
        assert_eq!(fs::read_to_string(&link).unwrap(), "precious");
    }

    #[test]
    fn the_descriptor_limit_is_raised_and_never_lowered() {
        let allowed = raise_descriptor_limit(usize::MAX);
        assert_eq!(raise_descriptor_limit(10), 10);
        assert_eq!(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX), allowed as u64);
    }
}
