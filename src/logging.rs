//! Sends `tracing` events, as Redis-style lines, to standard output or a file, and to syslog.
//!
//! Redis's levels debug, verbose, notice and warning are `trace!`, `debug!`, `info!` and `warn!`.
//! Invariant: an event is exactly one line, whatever its message holds. A line that cannot be
//! written is dropped, since there is nowhere left to say so.

use std::cell::Cell;
use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write as _};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::SetGlobalDefaultError;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::{Registry, reload};

use crate::config::{Config, LogFormat, LogLevel, SyslogFacility, TimestampFormat};
use crate::words::Quoted;

const SYSLOG_SOCKET: &str = if cfg!(target_os = "macos") { "/var/run/syslog" } else { "/dev/log" };

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("cannot open the log file {0:?}: {1}")]
    File(PathBuf, io::Error),
    #[error("cannot make a socket for syslog: {0}")]
    Syslog(io::Error),
    #[error(transparent)]
    AlreadyLogging(#[from] SetGlobalDefaultError),
}

/// Changes the settings of a running log. Logging goes on if this is dropped.
#[derive(Debug, Clone)]
pub struct LogHandle {
    level: reload::Handle<LevelFilter, Registry>,
    layout: Arc<Mutex<Layout>>,
}

impl LogHandle {
    pub fn configure(&self, config: &Config) {
        // Fails only once the subscriber is gone, when there is nothing left to filter.
        let _ = self.level.reload(level_filter(config.loglevel));
        *self.layout.lock().unwrap_or_else(PoisonError::into_inner) = Layout::of(config);
        HIDES_USER_DATA.store(config.hide_user_data_from_log, Relaxed);
    }
}

static HIDES_USER_DATA: AtomicBool = AtomicBool::new(false);

/// A key or an argument in a message for the log: quoted, unless `hide-user-data-from-log` is on.
pub struct UserData<'a>(pub &'a [u8]);

impl fmt::Display for UserData<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if HIDES_USER_DATA.load(Relaxed) {
            out.write_str("*redacted*")
        } else {
            Quoted(self.0).fmt(out)
        }
    }
}

/// Keeps a warning that outsiders can cause from flooding the log.
pub struct Throttle {
    interval: Duration,
    last_allowed: Cell<Option<Instant>>,
}

impl Throttle {
    pub fn new(interval: Duration) -> Self {
        Self { interval, last_allowed: Cell::new(None) }
    }

    /// True at most once in each interval.
    pub fn allows(&self) -> bool {
        let is_due = self.last_allowed.get().is_none_or(|last| last.elapsed() >= self.interval);
        if is_due {
            self.last_allowed.set(Some(Instant::now()));
        }
        is_due
    }
}

static IS_REPLICA: AtomicBool = AtomicBool::new(false);

/// Chooses the role letter of later lines.
pub fn set_replica(is_replica: bool) {
    IS_REPLICA.store(is_replica, Relaxed);
}

/// Starts the process's log. Starts no thread, so it may come before `process::detach`.
pub fn init(config: &Config) -> Result<LogHandle, LogError> {
    let (subscriber, handle) = subscriber(config, Path::new(SYSLOG_SOCKET))?;
    tracing::subscriber::set_global_default(subscriber)?;
    handle.configure(config);
    Ok(handle)
}

fn subscriber(
    config: &Config,
    syslog_socket: &Path,
) -> Result<(impl Subscriber + use<>, LogHandle), LogError> {
    let file = config.logfile.as_ref().map(|name| LogFile::open(config.dir.join(name)));
    let syslog = config.syslog_enabled.then(|| Syslog::new(config, syslog_socket));
    let layout = Arc::new(Mutex::new(Layout::of(config)));
    let sinks =
        Sinks { file: file.transpose()?, syslog: syslog.transpose()?, layout: Arc::clone(&layout) };
    let (filter, level) = reload::Layer::new(level_filter(config.loglevel));
    Ok((Registry::default().with(filter).with(sinks), LogHandle { level, layout }))
}

fn level_filter(level: LogLevel) -> LevelFilter {
    match level {
        LogLevel::Debug => LevelFilter::TRACE,
        LogLevel::Verbose => LevelFilter::DEBUG,
        LogLevel::Notice => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Nothing => LevelFilter::OFF,
    }
}

struct Sinks {
    /// Standard output if there is none.
    file: Option<LogFile>,
    syslog: Option<Syslog>,
    layout: Arc<Mutex<Layout>>,
}

#[derive(Debug, Clone, Copy)]
struct Layout {
    format: LogFormat,
    timestamps: TimestampFormat,
}

impl Layout {
    fn of(config: &Config) -> Self {
        Self { format: config.log_format, timestamps: config.log_timestamp_format }
    }

    /// The structured formats have Valkey's fields.
    fn line(self, mark: char, level: &str, message: &str) -> String {
        let now = jiff::Timestamp::now();
        let time = match self.timestamps {
            TimestampFormat::Legacy => now.strftime("%d %b %Y %H:%M:%S%.3f").to_string(),
            TimestampFormat::Iso8601 => now.strftime("%Y-%m-%dT%H:%M:%S%.3f+00:00").to_string(),
            TimestampFormat::Milliseconds => now.as_millisecond().to_string(),
        };
        let pid = process::id();
        let (letter, role) =
            if IS_REPLICA.load(Relaxed) { ('S', "replica") } else { ('M', "primary") };
        let quoted = serde_json::Value::from(message);
        match self.format {
            LogFormat::Legacy => format!("{pid}:{letter} {time} {mark} {message}\n"),
            LogFormat::Logfmt => {
                format!(
                    "pid={pid} role={role} timestamp=\"{time}\" level={level} message={quoted}\n"
                )
            }
            LogFormat::Json => {
                let start = format_args!(r#"{{"pid":{pid},"role":"{role}","timestamp":"{time}""#);
                format!("{start},\"level\":\"{level}\",\"message\":{quoted}}}\n")
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for Sinks {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mark, level, syslog_severity) = match *event.metadata().level() {
            Level::TRACE => ('.', LogLevel::Debug, 7),
            Level::DEBUG => ('-', LogLevel::Verbose, 6),
            Level::INFO => ('*', LogLevel::Notice, 5),
            Level::WARN => ('#', LogLevel::Warning, 4),
            Level::ERROR => ('#', LogLevel::Warning, 3),
        };
        let message = message_of(event);
        let layout = *self.layout.lock().unwrap_or_else(PoisonError::into_inner);
        let line = layout.line(mark, level.name(), &message);
        let _ = match &self.file {
            Some(file) => file.append(&line),
            None => io::stdout().write_all(line.as_bytes()),
        };
        if let Some(syslog) = &self.syslog {
            let _ = syslog.send(syslog_severity, &message);
        }
    }
}

/// The event's message, then its other fields as `name=value`.
fn message_of(event: &Event<'_>) -> String {
    let mut message = OneLine(String::new());
    event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
        let gap = if message.0.is_empty() { "" } else { " " };
        let _ = match field.name() {
            "message" => write!(message, "{gap}{value:?}"),
            name => write!(message, "{gap}{name}={value:?}"),
        };
    });
    message.0
}

/// Escapes whatever could end the line or steer a terminal.
struct OneLine(String);

impl fmt::Write for OneLine {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
                self.0.extend(character.escape_default());
            } else {
                self.0.push(character);
            }
        }
        Ok(())
    }
}

struct LogFile {
    path: PathBuf,
    latest: Mutex<File>,
}

fn open_for_appending(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

impl LogFile {
    fn open(path: PathBuf) -> Result<Self, LogError> {
        match open_for_appending(&path) {
            Ok(file) => Ok(Self { path, latest: Mutex::new(file) }),
            Err(error) => Err(LogError::File(path, error)),
        }
    }

    /// Opens the path anew to follow rotation. When descriptors have run out, which is just when
    /// the log is needed, the previous one serves.
    fn append(&self, line: &str) -> io::Result<()> {
        let mut file = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(reopened) = open_for_appending(&self.path) {
            *file = reopened;
        }
        file.write_all(line.as_bytes())
    }
}

struct Syslog {
    /// Unconnected and non-blocking: a daemon that restarts or stalls cannot hold up the server.
    socket: UnixDatagram,
    daemon: PathBuf,
    ident: String,
    facility: SyslogFacility,
}

impl Syslog {
    fn new(config: &Config, daemon: &Path) -> Result<Self, LogError> {
        let socket = UnixDatagram::unbound().map_err(LogError::Syslog)?;
        socket.set_nonblocking(true).map_err(LogError::Syslog)?;
        let (ident, facility) = (config.syslog_ident.clone(), config.syslog_facility);
        Ok(Self { socket, daemon: daemon.into(), ident, facility })
    }

    /// The daemon adds the time.
    fn send(&self, severity: u8, message: &str) -> io::Result<usize> {
        let priority = self.facility as u8 * 8 + severity;
        let datagram = format!("<{priority}>{}[{}]: {message}", self.ident, process::id());
        self.socket.send_to(datagram.as_bytes(), &self.daemon)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;
    use tracing::{debug, info, trace, warn};

    use super::*;

    /// Runs `emit` with a log that goes to `log`, and to a mock syslog at `syslog`, in `dir`.
    fn logging_in(dir: &TempDir, emit: impl FnOnce(LogHandle)) {
        // tracing caches, for the whole process, which levels are wanted.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let config = Config {
            dir: dir.path().into(),
            logfile: Some("log".into()),
            syslog_enabled: true,
            ..Config::default()
        };
        let (subscriber, handle) = subscriber(&config, &dir.path().join("syslog")).unwrap();
        tracing::subscriber::with_default(subscriber, || emit(handle));
    }

    /// Each line from its level mark on, having checked what comes before.
    fn lines(dir: &TempDir, name: &str) -> Vec<String> {
        let prefix = format!("{}:M %d %b %Y %H:%M:%S%.3f", process::id());
        let check = |line: &str| {
            let (start, rest) = line.split_at(line.find('.').unwrap() + 4);
            jiff::civil::DateTime::strptime(&prefix, start).unwrap();
            rest.trim_start().to_owned()
        };
        fs::read_to_string(dir.path().join(name)).unwrap().lines().map(check).collect()
    }

    #[test]
    fn the_level_can_change_while_running() {
        let dir = TempDir::new().unwrap();
        logging_in(&dir, |handle| {
            let emit_each = || {
                trace!("a");
                debug!("b");
                info!(pages = 3, "c");
                warn!("d");
            };
            emit_each();
            for level in [LogLevel::Nothing, LogLevel::Debug] {
                handle.configure(&Config { loglevel: level, ..Config::default() });
                emit_each();
            }
        });
        assert_eq!(lines(&dir, "log"), ["* c pages=3", "# d", ". a", "- b", "* c pages=3", "# d"]);
    }

    #[test]
    fn a_structured_line_holds_any_message_whole() {
        let line = |format| {
            Layout { format, timestamps: TimestampFormat::Iso8601 }.line(
                '#',
                "warning",
                r#"a "b" \"#,
            )
        };
        let json: serde_json::Value = serde_json::from_str(&line(LogFormat::Json)).unwrap();
        assert_eq!([&json["level"], &json["message"]], ["warning", r#"a "b" \"#]);
        json["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert!(
            line(LogFormat::Logfmt).trim_end().ends_with(r#"level=warning message="a \"b\" \\""#)
        );
    }

    #[test]
    fn a_message_cannot_forge_a_line() {
        let dir = TempDir::new().unwrap();
        logging_in(&dir, |_| info!(key = %"\u{2028}", "é\r\n1:M \x1b[2J"));
        assert_eq!(lines(&dir, "log"), [r"* é\r\n1:M \u{1b}[2J key=\u{2028}"]);
    }

    #[test]
    fn the_file_is_appended_to_and_survives_rotation() {
        let dir = TempDir::new().unwrap();
        logging_in(&dir, |_| info!("one"));
        logging_in(&dir, |_| {
            info!("two");
            fs::rename(dir.path().join("log"), dir.path().join("log.1")).unwrap();
            info!("three");
        });
        assert_eq!(lines(&dir, "log.1"), ["* one", "* two"]);
        assert_eq!(lines(&dir, "log"), ["* three"]);
    }

    #[test]
    fn syslog_gets_a_copy_and_cannot_stall_the_server() {
        let dir = TempDir::new().unwrap();
        let daemon = UnixDatagram::bind(dir.path().join("syslog")).unwrap();
        logging_in(&dir, |_| (0..2000).for_each(|number| warn!("line {number}")));
        let mut datagram = [0; 100];
        let length = daemon.recv(&mut datagram).unwrap();
        let expected = format!("<132>pagedis[{}]: line 0", process::id());
        assert_eq!(str::from_utf8(&datagram[..length]), Ok(expected.as_str()));
        assert_eq!(lines(&dir, "log").len(), 2000);
    }

    #[test]
    fn a_log_file_that_cannot_be_opened_is_named() {
        let dir = TempDir::new().unwrap();
        let config = Config { logfile: Some(dir.path().join("absent/log")), ..Config::default() };
        let error = subscriber(&config, dir.path()).err().unwrap().to_string();
        assert!(error.contains("absent/log") && error.contains("No such file"), "{error}");
    }
}
