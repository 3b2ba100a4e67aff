//! The one path by which writes leave the engine: each exactly once, in order, as RESP commands.
//!
//! Replaying the stream from an equal dataset gives an equal dataset. Between two commands of the
//! engine it never ends inside a transaction.

use crate::resp::{OwnedRequest, Reply, Request};

const KEPT_BUFFER_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Propagation {
    stream: Reply,
    /// The database that a reader of the stream has selected, if that is known.
    selected: Option<usize>,
    /// How many groups have begun and not ended.
    depth: usize,
    /// MULTI is written only once a group has a write.
    has_written_multi: bool,
    /// How much of what is pending the replicas' backlog has been offered.
    recorded: usize,
    /// While it has been, how many unconsumed bytes come before it.
    bytes_before_multi: usize,
}

impl Propagation {
    /// The writes that have not been consumed yet, short of a group that has not ended.
    pub fn pending(&self) -> &[u8] {
        let unsent = self.stream.unsent();
        if self.has_written_multi { &unsent[..self.bytes_before_multi] } else { unsent }
    }

    /// Drops the first `count` bytes of [`Self::pending`].
    pub fn consume(&mut self, count: usize) {
        self.bytes_before_multi = self.bytes_before_multi.saturating_sub(count);
        self.recorded = self.recorded.saturating_sub(count);
        self.stream.mark_sent(count);
        self.stream.shrink(KEPT_BUFFER_BYTES);
    }

    pub(super) fn unrecorded(&self) -> usize {
        self.pending().len() - self.recorded
    }

    /// The pending writes that this has not returned before.
    pub(super) fn take_unrecorded(&mut self) -> &[u8] {
        let end = self.pending().len();
        let start = std::mem::replace(&mut self.recorded, end);
        &self.pending()[start..]
    }

    pub fn heap_bytes(&self) -> usize {
        self.stream.heap_bytes()
    }

    /// Makes what follows stand alone, as the start of a new file must.
    pub fn forget_database(&mut self) {
        self.selected = None;
    }

    /// The writes until [`Self::end_group`] are replayed all or not at all.
    pub(super) fn begin_group(&mut self) {
        self.depth += 1;
    }

    pub(super) fn end_group(&mut self) {
        self.depth -= 1;
        if self.depth == 0 && std::mem::take(&mut self.has_written_multi) {
            self.stream.bulks(["EXEC"].iter());
        }
    }

    /// A command that changed something: as it came, unless it has `replacements`.
    pub(super) fn command(
        &mut self,
        database: usize,
        request: Request<'_>,
        replacements: &[OwnedRequest],
    ) {
        match replacements {
            [] => self.write(database, request.iter()),
            [only] => self.write(database, only.borrow().iter()),
            several => {
                self.begin_group();
                several.iter().for_each(|request| self.write(database, request.borrow().iter()));
                self.end_group();
            }
        }
    }

    /// A key that expired or was evicted.
    pub(super) fn removal(&mut self, database: usize, key: &[u8]) {
        self.write(database, [b"DEL", key].into_iter());
    }

    fn write<'a>(&mut self, database: usize, words: impl ExactSizeIterator<Item = &'a [u8]>) {
        if self.depth > 0 && !std::mem::replace(&mut self.has_written_multi, true) {
            self.bytes_before_multi = self.stream.unsent().len();
            self.stream.bulks(["MULTI"].iter());
        }
        if self.selected.replace(database) != Some(database) {
            self.stream.bulks(["SELECT", itoa::Buffer::new().format(database)].iter());
        }
        self.stream.bulks(words);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;
    use std::time::Duration;

    use crate::clock::Clock;
    use crate::config::Config;
    use crate::engine::{ClientId, Engine, Peer};

    struct SetClock(Rc<Cell<Duration>>);

    impl Clock for SetClock {
        fn steady(&self) -> Duration {
            self.0.get()
        }

        fn wall(&self) -> Duration {
            self.0.get()
        }
    }

    struct Rig {
        engine: Engine,
        time: Rc<Cell<Duration>>,
        clients: [ClientId; 2],
    }

    impl Rig {
        fn new() -> Self {
            let time = Rc::new(Cell::new(Duration::from_secs(1)));
            let clock = Box::new(SetClock(Rc::clone(&time)));
            let mut engine = Engine::new(Config::default(), None, clock, 1).expect("no renames");
            engine.set_propagating(true);
            let peer = Peer { is_local: true, ..Peer::default() };
            let clients = [peer.clone(), peer].map(|peer| engine.connect(peer).expect("room"));
            Self { engine, time, clients }
        }

        /// Both lists of commands are separated by commas.
        #[track_caller]
        fn expect(&mut self, client: usize, sent: &str, propagated: &str) {
            let (id, input) = (self.clients[client], sent.replace(", ", "\n") + "\n");
            self.engine.client_mut(id).expect("connected").inbox.room().extend(input.bytes());
            self.engine.note_received(id, input.len());
            let stream = String::from_utf8_lossy(self.engine.propagation().pending()).into_owned();
            self.engine.propagation().consume(stream.len());
            let words =
                |command: &str| command.lines().skip(2).step_by(2).collect::<Vec<_>>().join(" ");
            assert_eq!(
                stream.split('*').skip(1).map(words).collect::<Vec<_>>().join(", "),
                propagated
            );
        }
    }

    #[test]
    fn only_changes_are_propagated_each_in_its_database() {
        let mut rig = Rig::new();
        rig.expect(0, "SET a x, GET a, SET a y NX, INCR a, DEL b", "SELECT 0, SET a x");
        rig.expect(
            1,
            "SELECT 3, EXPIRE a 5, SET a z, EXPIRE a 5",
            "SELECT 3, SET a z, PEXPIREAT a 6000",
        );
        rig.expect(0, "SWAPDB 0 3, FLUSHDB, FLUSHALL", "SELECT 0, SWAPDB 0 3, FLUSHDB, FLUSHALL");
        rig.engine.propagation().forget_database();
        rig.expect(0, "SET a x", "SELECT 0, SET a x");
        rig.engine.set_propagating(false);
        rig.expect(0, "SET a y", "");
    }

    #[test]
    fn an_expired_key_is_deleted_before_the_command_that_found_it() {
        let mut rig = Rig::new();
        rig.expect(
            0,
            "SET a 1 PX 5, SET b 1 PX 5",
            "SELECT 0, SET a 1 PXAT 1005, SET b 1 PXAT 1005",
        );
        rig.time.set(Duration::from_secs(2));
        rig.expect(0, "INCR a, GET b", "DEL a, INCR a, DEL b");
    }

    #[test]
    fn replicas_are_offered_a_group_only_when_it_has_ended() {
        let mut propagation = super::Propagation::default();
        propagation.begin_group();
        propagation.removal(0, b"a");
        assert_eq!(propagation.take_unrecorded(), b"");
        assert_eq!(propagation.unrecorded(), 0);
        propagation.end_group();
        assert!(propagation.take_unrecorded().starts_with(b"*1\r\n$5\r\nMULTI"));
    }

    #[test]
    fn a_transaction_is_wrapped_if_it_writes() {
        let mut rig = Rig::new();
        rig.expect(0, "MULTI, GET a, EXEC, MULTI, SET a 1, DISCARD", "");
        rig.expect(
            0,
            "MULTI, INCR a, GET a, SELECT 1, INCR a, EXEC",
            "MULTI, SELECT 0, INCR a, SELECT 1, INCR a, EXEC",
        );
    }

    #[test]
    fn stream_commands_are_propagated_as_their_effects() {
        let mut rig = Rig::new();
        rig.expect(
            0,
            "CONFIG SET stream-node-max-entries 1, XADD s * a 1, XADD s MINID ~ 2000 * a 2",
            "SELECT 0, XADD s 1000-0 a 1, XADD s MAXLEN = 0 1000-1 a 2",
        );
        rig.expect(0, "XGROUP CREATE s g $", "XGROUP CREATE s g $");
        rig.expect(1, "XREADGROUP GROUP g c BLOCK 0 STREAMS s >", "XGROUP CREATECONSUMER s g c");
        rig.expect(
            0,
            "XADD s * a 3",
            "XADD s 1000-2 a 3, MULTI, \
             XCLAIM s g c 0 1000-2 TIME 1000 RETRYCOUNT 1 FORCE JUSTID LASTID 1000-2, \
             XGROUP SETID s g 1000-2 ENTRIESREAD 3, EXEC",
        );
        rig.expect(
            0,
            "XCLAIM s g c 50 1000-2, XTRIM s MAXLEN ~ 0, XAUTOCLAIM s g c 0 -",
            "XTRIM s MAXLEN = 0, XACK s g 1000-2",
        );
    }

    #[test]
    fn a_blocked_command_follows_the_transaction_that_served_it() {
        let mut rig = Rig::new();
        rig.expect(0, "BLPOP list 0", "");
        rig.expect(
            1,
            "MULTI, RPUSH list a, EXEC, INCR n",
            "MULTI, SELECT 0, RPUSH list a, EXEC, LPOP list, INCR n",
        );
    }
}
