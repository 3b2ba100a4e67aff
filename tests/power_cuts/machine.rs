//! An engine on a [`Disk`], with every value swapped, and one client.
//!
//! Writes are numbered. Each is a transaction that sets a key and adds its number to a list, so the
//! data shows which write was the last, and whether any is missing or there in part.
//! If `vm-part-size` is set, each also overwrites a stretch of a string that is in parts.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use pagedis::clock::SystemClock;
use pagedis::config::Config;
use pagedis::engine::{ClientId, Engine, Peer};
use pagedis::filesystem::Files;
use pagedis::swapfile::Geometry;
use pagedis::vm::Vm;
use redis::Value;

use crate::disk::Disk;

/// It only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(120);
const STRETCHES: u64 = 8;
const STRETCH_BYTES: usize = 150;

pub struct Machine {
    pub disk: Disk,
    pub engine: Engine,
    has_big_value: bool,
    client: ClientId,
    /// The number of the last write.
    pub written: u64,
}

impl Machine {
    /// `threads` is 0 for blocking mode. On failure, returns the server's message.
    pub fn start(disk: &Disk, threads: usize, directives: &str) -> Result<Self, String> {
        let mut machine = Self::begin_loading(disk, threads, directives)?;
        machine.work_until(|it| !it.engine.is_loading() || it.engine.is_stopped());
        machine.engine.take_fatal_error().map_or(Ok(machine), |error| Err(error.to_string()))
    }

    pub fn begin_loading(disk: &Disk, threads: usize, directives: &str) -> Result<Self, String> {
        let line = format!(
            "--vm-enabled yes --vm-max-memory 0 --vm-pages 512 --vm-scrub-rate 0 \
             --enable-debug-command yes --dir / {directives}"
        );
        let words: Vec<OsString> = line.split(' ').map(Into::into).collect();
        let config = Config::load(None, &words).unwrap();
        let vm = Vm::new(
            Arc::new(disk.clone()),
            Geometry { page_size: 64, pages: config.vm_pages },
            threads,
        );
        let mut engine = Engine::new(config, vm, Box::new(SystemClock::default()), 1).unwrap();
        let client = engine.connect(Peer { is_local: true, ..Peer::default() }).unwrap();
        let started = engine.start_persistence(Files::new(disk.clone()), Waker::noop().clone());
        started.map_err(|error| error.to_string())?;
        let has_big_value = directives.contains("vm-part-size");
        Ok(Self { disk: disk.clone(), engine, has_big_value, client, written: 0 })
    }

    /// Sends the lines together, and returns the last one's reply.
    pub fn run(&mut self, lines: &str) -> Value {
        self.try_run(lines).unwrap()
    }

    fn try_run(&mut self, lines: &str) -> Result<Value, String> {
        let bytes = lines.replace(", ", "\r\n") + "\r\nECHO done\r\n";
        self.receive(self.client, bytes.as_bytes());
        self.work_until(|it| it.replies().ends_with(b"done\r\n"));
        let replies = self.replies().to_vec();
        self.engine.note_sent(self.client, replies.len());
        let (mut parser, mut rest) = (redis::Parser::new(), &replies[..]);
        let replies = lines.split(", ").map(|_| parser.parse_value(&mut rest).unwrap());
        let last = replies.map(Value::extract_error).try_fold(Value::Nil, |_, reply| reply);
        last.map_err(|error| format!("{lines}: {error}"))
    }

    pub fn write(&mut self, count: usize) {
        for _ in 0..count {
            let lines = self.next_write().join(", ");
            self.run(&lines);
        }
    }

    /// As under `appendfsync always`, where each reply is a promise.
    pub fn write_durably(&mut self, count: usize) {
        for _ in 0..count {
            self.write(1);
            self.promise_all();
        }
    }

    pub fn promise_all(&self) {
        self.disk.promise(|promise| promise.write = self.written);
    }

    pub fn await_info(&mut self, line: &str) {
        let deadline = Instant::now() + PATIENCE;
        self.work_until(|it| {
            let info = it.text_of("INFO persistence replication vm");
            assert!(Instant::now() < deadline, "{line} never came in {info}");
            info.contains(line)
        });
    }

    pub fn stat(&mut self, field: &str) -> u64 {
        let info = self.text_of("INFO persistence vm");
        let value = info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap().parse().unwrap()
    }

    pub fn text_of(&mut self, line: &str) -> String {
        redis::from_redis_value(self.run(line)).unwrap()
    }

    /// Checks that the data is that of an unbroken run of writes, and goes on from the last.
    pub fn verify(&mut self) -> Result<(), String> {
        let list: Vec<u64> = redis::from_redis_value(self.try_run("LRANGE list 0 -1")?).unwrap();
        let names: String = list.iter().map(|number| format!(" key:{number}")).collect();
        let values = self.try_run(&format!("MGET none{names}"))?;
        let values: Vec<Option<u64>> = redis::from_redis_value(values).unwrap();
        let keys =
            list.len() + usize::from(!list.is_empty()) * (1 + usize::from(self.has_big_value));
        if self.has_big_value {
            let mut expected = Vec::new();
            for (offset, text) in list.iter().map(|&number| stretch(number)) {
                expected.resize(expected.len().max(offset + STRETCH_BYTES), 0);
                expected[offset..][..STRETCH_BYTES].copy_from_slice(text.as_bytes());
            }
            if self.try_run("GETRANGE big 0 -1")? != Value::BulkString(expected) {
                return Err(format!("the big string is not that of the writes {list:?}"));
            }
        }
        let is_whole = list.windows(2).all(|pair| pair[0] + 1 == pair[1])
            && list.iter().eq(values.iter().flatten())
            && self.run("DBSIZE") == Value::Int(keys as i64);
        self.written = list.last().copied().unwrap_or(0);
        if is_whole { Ok(()) } else { Err(format!("the list is {list:?}, the keys {values:?}")) }
    }

    /// Has the server follow a primary whose `dump` ends at the write `last`. Returns the link.
    pub fn sync_with_primary(&mut self, dump: &[u8], last: u64) -> ClientId {
        self.run("REPLICAOF primary 6379");
        let heading =
            format!("+OK\r\n+OK\r\n+OK\r\n+FULLRESYNC {:040} 0\r\n${}\r\n", 0, dump.len());
        let attempt = self.engine.take_sync_attempt().unwrap();
        let (answer, _) = attempt.make(Wire(&[heading.as_bytes(), dump].concat())).unwrap();
        let link = self.engine.connect_primary(Peer::default(), answer, &[]).unwrap();
        self.await_info("master_link_status:up");
        self.written = last;
        link
    }

    pub fn write_from_primary(&mut self, link: ClientId) {
        for line in self.next_write() {
            let mut command = redis::Cmd::new();
            command.arg(line.split(' ').collect::<Vec<_>>());
            self.receive(link, &command.get_packed_command());
        }
        let key = format!("EXISTS key:{}", self.written);
        self.work_until(|it| it.run(&key) == Value::Int(1));
    }

    /// Makes a write on a new connection. Returns whether it was acknowledged.
    pub fn try_write(&mut self) -> bool {
        let lines = self.next_write().join("\r\n") + "\r\n";
        let id = self.send_from_another_client(&lines);
        let key = format!("EXISTS key:{}", self.written);
        self.work_until(|it| it.run(&key) == Value::Int(1));
        self.is_answered(id)
    }

    pub fn send_from_another_client(&mut self, lines: &str) -> ClientId {
        let id = self.engine.connect(Peer { is_local: true, ..Peer::default() }).unwrap();
        self.receive(id, lines.as_bytes());
        id
    }

    pub fn is_answered(&mut self, id: ClientId) -> bool {
        !self.engine.client_mut(id).unwrap().reply.is_empty()
    }

    fn next_write(&mut self) -> Vec<String> {
        self.written += 1;
        let n = self.written;
        let mut lines = vec!["MULTI".into(), format!("SET key:{n} {n}"), format!("RPUSH list {n}")];
        if self.has_big_value {
            let (offset, text) = stretch(n);
            lines.push(format!("SETRANGE big {offset} {text}"));
        }
        lines.push("EXEC".into());
        lines
    }

    fn receive(&mut self, id: ClientId, bytes: &[u8]) {
        self.engine.client_mut(id).unwrap().inbox.room().extend_from_slice(bytes);
        self.engine.note_received(id, bytes.len());
        self.engine.run_together(&[id]);
    }

    fn replies(&mut self) -> &[u8] {
        self.engine.client_mut(self.client).unwrap().reply.unsent()
    }

    /// Does the event loop's and the workers' part.
    pub fn work_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            // Tests share one count of used memory, and other threads free what this one allocates.
            pagedis::alloc::publish();
            self.engine.read_clock();
            self.engine.tick();
            self.engine.resume();
            let mut is_busy = self.engine.work();
            for job in self.engine.take_jobs().collect::<Vec<_>>() {
                let done = job.run(self.engine.store().vm().unwrap().disk());
                self.engine.complete(done);
                is_busy = true;
            }
            self.engine.commit_writes(&mut Vec::new());
            if is_done(self) {
                return;
            }
            assert!(Instant::now() < deadline, "the server hangs");
            if !is_busy {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }
}

/// What a write puts in the big string, and where. The first goes last, which puts the string in parts.
fn stretch(number: u64) -> (usize, String) {
    let place = STRETCHES - 1 - (number - 1) % STRETCHES;
    (place as usize * STRETCH_BYTES, format!("{number:03}").repeat(STRETCH_BYTES / 3))
}

/// A primary that sends these bytes, whatever it is asked.
struct Wire<'a>(&'a [u8]);

impl Read for Wire<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Wire<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
