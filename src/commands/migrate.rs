//! MIGRATE: hands keys to another server as RESTORE commands. As in Redis, all clients wait.
//!
//! Invariant: a key is deleted here only once the target has answered its RESTORE with `+OK`.

use std::io::{self, BufRead, BufReader, Read as _, Write as _};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::time::Duration;

use bitvec::slice::BitSlice;
use bitvec::vec::BitVec;

use super::Needs::Read;
use super::collections::marked;
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::config::parse_host;
use crate::resp::{Reply, Request};
use crate::spool::uninterrupted;
use crate::store::Db;
use crate::values::{Kind, Parts, Text};
use crate::{command_table, rdb};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Moves or copies keys to another server.
    "migrate" "host port key destination-db timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] [KEYS key [key ...]]", AtLeast(6), WRITE, [Read.found_by(find_keys)] @DANGEROUS, secrets(is_credential) => migrate;
};

fn is_credential(request: Request<'_>, index: usize) -> bool {
    request.is_value_of("auth", 1, index) || request.is_value_of("auth2", 2, index)
}

const KEY_INDEX: usize = 3;
const FIRST_OPTION_INDEX: usize = 6;
const DEFAULT_TIMEOUT_MS: u64 = 1000;
const LONGEST_REPLY_BYTES: u64 = 1024;
/// Replies are awaited after this much, which bounds what is buffered at either end.
const BATCH_BYTES: usize = 64 << 10;

fn find_keys(request: Request<'_>) -> Range<usize> {
    match Options::parse(&mut Args::new("migrate", request.skip(FIRST_OPTION_INDEX))) {
        Ok(Options { keys: Some(keys), .. }) => request.len() - keys.len()..request.len(),
        _ => KEY_INDEX..KEY_INDEX + 1,
    }
}

#[derive(Default)]
struct Options<'a> {
    keeps_keys: bool,
    may_replace: bool,
    /// The arguments of AUTH.
    credentials: Option<Request<'a>>,
    keys: Option<Request<'a>>,
}

impl<'a> Options<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match option.as_bytes() {
                b"copy" => options.keeps_keys = true,
                b"replace" => options.may_replace = true,
                b"auth" => options.credentials = Some(args.several(1).ok_or(CommandError::Syntax)?),
                b"auth2" => {
                    options.credentials = Some(args.several(2).ok_or(CommandError::Syntax)?)
                }
                b"keys" => options.keys = args.several(args.remaining()),
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }
}

fn migrate(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (host, port) = (args.bytes()?, args.bytes()?);
    let (only_key, key) = (args.unread().take(1), args.bytes()?);
    let mut numbers = args.clone();
    args.several(2);
    let options = Options::parse(args)?;
    let named = match options.keys {
        None => only_key,
        Some(keys) if key.is_empty() => keys,
        Some(_) => return Err(CommandError::MigrateKeyWithKeys),
    };
    let database = numbers.integer()?;
    let timeout_ms = u64::try_from(numbers.integer()?).ok().filter(|&timeout| timeout > 0);
    let mut exists: BitVec = BitVec::new();
    for (index, key) in named.iter().enumerate() {
        cx.db.advance_to(index, &named.skip(index).iter());
        exists.push(cx.db.freeze(key, &Kind::ALL)?.is_some());
    }
    if exists.not_any() {
        cx.reply.status("NOKEY");
        return Ok(());
    }

    // The target must not be sent anything twice.
    cx.db.read_on_the_spot();
    let timeout = Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));
    let mut target = Target::connect(host, port, timeout).ok_or(CommandError::MigrateConnect)?;
    // Each is awaited, or a refused SELECT would leave the keys in the wrong database.
    if let Some(credentials) = options.credentials {
        target.call("AUTH", credentials.iter())?;
    }
    target.call("SELECT", [itoa::Buffer::new().format(database).as_bytes()].into_iter())?;

    let (keys, mut moved) =
        (marked(named.iter(), &exists), BitVec::repeat(false, exists.count_ones()));
    let outcome = transfer(&mut cx.db, &mut target, keys.clone(), options.may_replace, &mut moved);
    for (key, mut is_moved) in keys.clone().zip(&mut moved) {
        *is_moved = *is_moved && !options.keeps_keys && cx.db.delete(key);
    }
    if moved.any() {
        cx.effects.propagate_as([&b"DEL"[..]].into_iter().chain(marked(keys, &moved)));
    }
    outcome.map(|()| cx.reply.ok())
}

/// Sets the bit of each key that the target accepts. One that it refuses does not stop the others.
/// The first refusal is the error.
fn transfer<'k>(
    db: &mut Db<'_>,
    target: &mut Target,
    keys: impl Iterator<Item = &'k [u8]>,
    may_replace: bool,
    accepted: &mut BitSlice,
) -> CommandResult {
    let (mut unanswered, mut outcome) = (Vec::new(), Ok(()));
    for (index, key) in keys.enumerate() {
        let deadline = db.peek(key).and_then(|entry| entry.expires_at());
        // 0 would mean for ever.
        let ttl = deadline.map_or(0, |deadline| deadline.saturating_sub(db.unix_ms()).max(1));
        if let Some(value) = db.freeze(key, &Kind::ALL)? {
            let parts = &mut db.parts();
            let payload = rdb::dump_payload(&value, parts)?;
            target.queue_restore(
                key,
                ttl,
                Text::of(&payload).unwrap_or_default(),
                may_replace,
                parts,
            )?;
            parts.make_room();
            unanswered.push(index);
        }
        if target.outbox.len() >= BATCH_BYTES || index + 1 == accepted.len() {
            target.flush()?;
            for index in unanswered.drain(..) {
                match target.await_ok() {
                    Ok(()) => accepted.set(index, true),
                    Err(refusal @ CommandError::MigrateRefused(_)) => {
                        outcome = outcome.and(Err(refusal))
                    }
                    Err(error) => return outcome.and(Err(error)),
                }
            }
        }
    }
    outcome
}

struct Target {
    stream: BufReader<TcpStream>,
    outbox: Reply,
}

impl Target {
    /// `timeout` bounds each wait, not the whole transfer.
    fn connect(host: &[u8], port: &[u8], timeout: Duration) -> Option<Self> {
        let place = (parse_host(host).ok()?, str::from_utf8(port).ok()?.parse().ok()?);
        let open = |address| -> io::Result<_> {
            let stream = TcpStream::connect_timeout(&address, timeout)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(timeout))?;
            stream.set_write_timeout(Some(timeout))?;
            Ok(stream)
        };
        let stream = place.to_socket_addrs().ok()?.find_map(|address| open(address).ok())?;
        Some(Self { stream: BufReader::new(stream), outbox: Reply::default() })
    }

    fn call<'a>(
        &mut self,
        name: &str,
        arguments: impl ExactSizeIterator<Item = &'a [u8]>,
    ) -> CommandResult {
        self.queue(name, arguments);
        self.flush()?;
        self.await_ok()
    }

    fn queue<'a>(&mut self, name: &str, arguments: impl ExactSizeIterator<Item = &'a [u8]>) {
        self.outbox.array(1 + arguments.len());
        self.outbox.bulk(name);
        arguments.for_each(|argument| self.outbox.bulk(argument));
    }

    /// A long payload is sent as it is read.
    fn queue_restore(
        &mut self,
        key: &[u8],
        ttl: i64,
        payload: Text<'_>,
        may_replace: bool,
        parts: &mut Parts<'_>,
    ) -> CommandResult {
        self.outbox.array(4 + usize::from(may_replace));
        self.outbox.bulk("RESTORE");
        self.outbox.bulk(key);
        self.outbox.bulk_integer(ttl);
        self.outbox.begin_bulk(payload.len());
        for start in (0..payload.len()).step_by(BATCH_BYTES) {
            if start > 0 {
                self.flush()?;
            }
            self.outbox.raw(&payload.gather(parts, start..start + BATCH_BYTES)?);
            parts.make_room();
        }
        self.outbox.raw(b"\r\n");
        if may_replace {
            self.outbox.bulk("REPLACE");
        }
        Ok(())
    }

    fn flush(&mut self) -> CommandResult {
        let unsent = self.outbox.unsent();
        uninterrupted(|| self.stream.get_mut().write_all(unsent))
            .map_err(|_| CommandError::MigrateIo("writing"))?;
        self.outbox.mark_sent(unsent.len());
        Ok(())
    }

    fn await_ok(&mut self) -> CommandResult {
        let mut line = Vec::new();
        let mut reply = (&mut self.stream).take(LONGEST_REPLY_BYTES);
        let read = uninterrupted(|| reply.read_until(b'\n', &mut line));
        match (read, &line[..]) {
            (Ok(_), b"+OK\r\n") => Ok(()),
            (Ok(_), [b'-', text @ .., b'\r', b'\n']) => {
                Err(CommandError::MigrateRefused(CommandError::quote(text)))
            }
            // After anything else, there is no telling which key the next line would be about.
            _ => Err(CommandError::MigrateIo("reading")),
        }
    }
}
