//! What commands put in the stream of writes.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::{ClientId, Engine, Peer};
use crate::clock::Clock;
use crate::config::Config;
use crate::propagation::Reader;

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
        engine.propagation.open(Reader::Aof, &mut engine.store.changes);
        let peer = Peer { is_local: true, ..Peer::default() };
        let clients = [peer.clone(), peer].map(|peer| engine.connect(peer).expect("room"));
        Self { engine, time, clients }
    }

    fn send(&mut self, client: usize, commands: &str) {
        let (id, input) = (self.clients[client], commands.replace(", ", "\n") + "\n");
        self.engine.client_mut(id).expect("connected").inbox.room().extend(input.bytes());
        self.engine.note_received(id, input.len());
        self.engine.run_together(&[id]);
    }

    /// Flushes to a socket that takes everything, and returns what it took.
    fn receive(&mut self, client: usize) -> Vec<u8> {
        let (id, mut received) = (self.clients[client], Vec::new());
        loop {
            self.engine.commit_writes(&mut Vec::new());
            let unsent = self.engine.clients[id].reply.unsent();
            let count = unsent.len();
            received.extend_from_slice(unsent);
            self.engine.note_sent(id, count);
            if !self.engine.can_feed_stream() {
                return received;
            }
        }
    }

    /// Both lists of commands are separated by commas.
    #[track_caller]
    fn expect(&mut self, client: usize, sent: &str, propagated: &str) {
        self.send(client, sent);
        let mut stream = String::new();
        let take = |piece: &[u8]| stream += &String::from_utf8_lossy(piece);
        self.engine.propagation.read(Reader::Aof, take).expect("a read");
        let words =
            |command: &str| command.lines().skip(2).step_by(2).collect::<Vec<_>>().join(" ");
        assert_eq!(stream.split('*').skip(1).map(words).collect::<Vec<_>>().join(", "), propagated);
    }
}

#[test]
fn late_in_a_round_a_heavy_client_waits_and_a_light_one_does_not() {
    let mut rig = Rig::new();
    let pipeline = ["PING"; 100].join(", ");
    rig.send(0, &pipeline);
    assert_eq!(rig.receive(0).len(), 700);
    rig.time.update(|time| time + Duration::from_millis(5));
    rig.send(1, "PING");
    rig.send(0, &pipeline);
    rig.send(1, "PING");
    assert_eq!([rig.receive(0).len(), rig.receive(1).len()], [0, 14]);
    rig.engine.read_clock();
    rig.engine.resume();
    assert_eq!(rig.receive(0).len(), 700);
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
    rig.engine.propagation.open(Reader::Aof, &mut rig.engine.store.changes);
    rig.expect(0, "SET a x", "SELECT 0, SET a x");
    rig.engine.propagation.close(Reader::Aof);
    rig.expect(0, "SET a y", "");
}

#[test]
fn an_expired_key_is_deleted_before_the_command_that_found_it() {
    let mut rig = Rig::new();
    rig.expect(0, "SET a 1 PX 5, SET b 1 PX 5", "SELECT 0, SET a 1 PXAT 1005, SET b 1 PXAT 1005");
    rig.time.set(Duration::from_secs(2));
    rig.expect(0, "INCR a, GET b", "DEL a, INCR a, DEL b");
}

#[test]
fn a_transaction_that_begins_a_pause_still_deletes_what_has_expired() {
    let mut rig = Rig::new();
    rig.expect(0, "SET a 1 PX 5, SET b 1 PX 5", "SELECT 0, SET a 1 PXAT 1005, SET b 1 PXAT 1005");
    rig.time.set(Duration::from_secs(2));
    rig.expect(
        0,
        "MULTI, CLIENT PAUSE 9000 WRITE, MSETNX a 2, EXEC, GET b",
        "MULTI, DEL a, MSETNX a 2, EXEC",
    );
    rig.expect(0, "CLIENT UNPAUSE, GET b", "DEL b");
}

#[test]
fn a_transaction_is_wrapped_if_it_writes_more_than_once() {
    let mut rig = Rig::new();
    rig.expect(0, "MULTI, GET a, EXEC, MULTI, SET a 1, DISCARD", "");
    rig.expect(
        0,
        "MULTI, INCR a, GET a, SELECT 1, INCR a, EXEC",
        "MULTI, SELECT 0, INCR a, SELECT 1, INCR a, EXEC",
    );
    rig.expect(0, "MULTI, GET a, INCR a, EXEC", "INCR a");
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
    rig.expect(1, "MULTI, RPUSH list a, EXEC, INCR n", "SELECT 0, RPUSH list a, LPOP list, INCR n");
}

#[test]
fn a_replica_that_reads_promptly_gets_all_that_was_written_between_two_flushes() {
    let mut rig = Rig::new();
    rig.engine.propagation.close(Reader::Aof);
    rig.engine.with_replication(|it, cx| it.begin_full_sync(cx));
    rig.send(0, "CONFIG SET client-output-buffer-limit 'replica 4mb 0 0', INFO replication");
    let info = String::from_utf8(rig.receive(0)).expect("text");
    let history = info.lines().find_map(|line| line.strip_prefix("master_replid:")).expect("an id");
    rig.send(1, &format!("PSYNC {history} 1"));
    assert!(rig.receive(1).starts_with(b"+CONTINUE"));
    let (write, mut received) = (format!("SET a {}", "x".repeat(50_000)), 0);
    for _ in 0..5 {
        (0..40).for_each(|_| rig.send(0, &write));
        received += rig.receive(1).len() as u64;
        assert_eq!(received, rig.engine.replication.offset(&rig.engine.propagation));
    }
    assert!(received > 8 << 20);
}
