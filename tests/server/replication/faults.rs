//! A primary played by the test, which fails in chosen ways; and replicas that never read.

use std::fs;
use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use rustix::process::{Signal, kill_process};

use super::{ask_to_follow, catch_up, follow, syncs};
use crate::scripts::busy_with;
use crate::support::datasets::{assert_holds, expected_of, fixture};
use crate::support::{Client, Mode, PATIENCE, Reply, Server, encode, eventually, in_both_modes};

const ID: &str = "0123456789012345678901234567890123456789";
const SOURCE: &str = "redis-7.0.15";

struct FakePrimary {
    wire: BufReader<TcpStream>,
    /// The replica's PSYNC.
    request: String,
}

impl FakePrimary {
    /// Has `replica` call a new listener.
    fn called_by(replica: &Server) -> (TcpListener, Client) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = ask_to_follow(replica, listener.local_addr().unwrap().port());
        (listener, client)
    }

    fn accept(listener: &TcpListener) -> Self {
        let socket = listener.accept().unwrap().0;
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut this = Self { wire: BufReader::new(socket), request: String::new() };
        loop {
            this.request = Reply::read(&mut this.wire).unwrap().to_string();
            if this.request.starts_with("[PSYNC") {
                return this;
            }
            this.send(b"+OK\r\n");
        }
    }

    /// Gives a replica the fixture's data, at offset 1000.
    fn synced(listener: &TcpListener, client: &mut Client) -> Self {
        let mut this = Self::accept(listener);
        this.send(format!("\n+FULLRESYNC {ID} 1000\r\n\n$EOF:{ID}\r\n").as_bytes());
        this.send(&[&dump(), ID.as_bytes()].concat());
        client.await_info("master_link_status", "up");
        this
    }

    fn send(&mut self, bytes: &[u8]) {
        self.wire.get_mut().write_all(bytes).unwrap();
    }

    /// Returns how many bytes that took.
    fn stream(&mut self, commands: &str) -> usize {
        let words = |command: &str| encode(&command.split(' ').collect::<Vec<_>>());
        let bytes = commands.split(", ").map(words).collect::<Vec<_>>().concat();
        self.send(&bytes);
        bytes.len()
    }
}

fn dump() -> Vec<u8> {
    fs::read(fixture(SOURCE, "dump.rdb")).unwrap()
}

fn await_error(client: &mut Client, part: &str) {
    eventually(part, || client.run("INFO replication").text().contains(part));
    assert!(client.info("master_link_error").contains(part));
    assert_eq!(client.info("master_link_status"), "down");
}

#[test]
fn a_failed_full_sync_leaves_the_old_data() {
    let (whole, mut damaged) = (dump(), dump());
    *damaged.last_mut().unwrap() ^= 1;
    let made_of = |keys: &[u8]| [b"REDIS0003", keys, b"\xff"].concat();
    let (twice, far) = (made_of(b"\0\x01k\x01v\0\x01k\x01w"), made_of(b"\xfe\x20\0\x01k\x01v"));
    let library = made_of(b"\xf5\x03bad");
    in_both_modes("", |replica| {
        replica.client().expect("SET old 1", "+OK");
        for (length, sent, why) in [
            (whole.len(), &whole[..whole.len() / 2], "closed the connection"),
            (damaged.len(), &damaged, "checksum"),
            (twice.len(), &twice, "a key twice"),
            (far.len(), &far, "in database 32"),
            (library.len(), &library, "function library"),
        ] {
            let (listener, mut client) = FakePrimary::called_by(replica);
            let mut primary = FakePrimary::accept(&listener);
            primary.send(format!("+FULLRESYNC {ID} 0\r\n${length}\r\n").as_bytes());
            primary.send(sent);
            drop(primary);
            await_error(&mut client, why);
            client.script("KEYS * => [old] \n GET old => 1");
        }
        assert!(!replica.names_in(".").iter().any(|name| name.starts_with("temp")));
    });
}

#[test]
fn half_a_transaction_is_neither_applied_nor_counted() {
    in_both_modes("", |replica| {
        let (listener, mut client) = FakePrimary::called_by(replica);
        let mut primary = FakePrimary::synced(&listener, &mut client);
        assert_holds(&mut client, &expected_of(SOURCE));
        let whole = primary.stream("PING, SELECT 9, SET a 1 PXAT 1, INCR a, PERSIST a");
        primary.stream("MULTI, SELECT 8, INCR a");
        primary.wire.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
        let mut primary = FakePrimary::accept(&listener);
        assert_eq!(primary.request, format!("[PSYNC {ID} {}]", 1000 + whole + 1));
        primary.send(b"+CONTINUE\r\n");
        let more = primary.stream("INCR a, REPLCONF GETACK *");
        let acknowledgement = format!("[REPLCONF ACK {}]", 1000 + whole + more);
        while Reply::read(&mut primary.wire).unwrap().to_string() != acknowledgement {}
        client.script("SELECT 8 => +OK \n GET a => nil \n SELECT 9 => +OK \n GET a => 3");
    });
}

#[test]
fn a_command_that_cannot_be_applied_stops_replication() {
    in_both_modes("", |replica| {
        for (commands, why) in [
            ("NEWER h 1", "unknown command 'NEWER'"),
            ("SET a 1 GET newer 2", "set failed with: ERR syntax error at the option 'newer'"),
            ("FLUSHDB, LPUSH l 1, SORT l NEWER STORE m", "at the option 'NEWER'"),
            ("SELECT 99", "select failed"),
            ("MULTI, SET a x, LPUSH a 1, SET later 1, EXEC", "WRONGTYPE"),
            ("SHUTDOWN NOSAVE", "shutdown failed"),
        ] {
            let (listener, mut client) = FakePrimary::called_by(replica);
            let mut primary = FakePrimary::synced(&listener, &mut client);
            assert_eq!(primary.request, "[PSYNC ? -1]");
            primary.stream(&format!("{commands}, SET later 1"));
            await_error(&mut client, why);
            assert!(replica.log().contains(why));
            assert_eq!(client.stat("slave_priority"), 0);
            for line in ["GET later", "EVAL 'return 1' 0", "DBSIZE"] {
                let error = client.run(line).to_string();
                assert!(error.starts_with("-MASTERDOWN") && error.contains(why), "{error}");
            }
            client.script("REPLICAOF NO ONE => +OK \n GET later => nil");
        }
    });
}

#[test]
fn a_primary_that_hangs_up_on_a_full_sync_gets_a_likely_cause() {
    let replica = Server::start(Mode::NoVm, "");
    for (sent, cause) in [("\n", "could not save one"), ("$100\r\nREDIS", "after 5 bytes")] {
        let (listener, mut client) = FakePrimary::called_by(&replica);
        FakePrimary::accept(&listener).send(format!("+FULLRESYNC {ID} 0\r\n{sent}").as_bytes());
        await_error(&mut client, cause);
        await_error(&mut client, "client-output-buffer-limit replica");
    }
}

#[test]
fn a_silent_primary_is_called_again() {
    let replica = Server::start(Mode::NoVm, "");
    let (listener, mut client) = FakePrimary::called_by(&replica);
    let _silent = FakePrimary::synced(&listener, &mut client);
    client.expect("CONFIG SET repl-timeout 1", "+OK");
    let primary = FakePrimary::accept(&listener);
    assert_eq!(primary.request, format!("[PSYNC {ID} 1001]"));
    await_error(&mut client, "repl-timeout");
}

#[test]
fn a_stalled_replica_is_cut_off_and_holds_up_no_other() {
    let primary = Server::start(
        Mode::Threaded,
        "--vm-max-memory 64mb --client-output-buffer-limit replica 4mb 0 0",
    );
    let (replica, mut stalled) = (Server::start(Mode::NoVm, ""), primary.client());
    stalled.send("PSYNC ? -1");
    follow(&replica, &primary);
    let mut writer = primary.client();
    eventually("the cut", || {
        writer.fill(0..10, 100_000, 0);
        catch_up(&replica, &primary);
        writer.stat("connected_slaves") == 1
    });
    assert_eq!(writer.stat("client_output_buffer_limit_disconnections"), 1);
    assert!(writer.stat("mem_total_replication_buffers") < 2 << 20);
}

#[test]
fn writes_that_a_stopped_replica_is_owed_wait_on_disk() {
    const LIMITS: &str = "--vm-max-memory 4mb --client-output-buffer-limit replica 16mb 0 0";
    in_both_modes(LIMITS, |primary| {
        let replica = Server::start(Mode::NoVm, "");
        let mut follower = follow(&replica, primary);
        kill_process(replica.pid(), Signal::STOP).unwrap();
        let mut writer = primary.client();
        for round in 0..10 {
            writer.fill(round..round + 80, 100_000, round);
            writer.expect("INCR rounds", &format!(":{}", round + 1));
        }
        assert!(writer.stat("repl_backlog_disk_bytes") > 50 << 20);
        assert!(primary.peak_resident_bytes() <= (4 + 48) << 20);
        assert!(!primary.names_in(".").iter().any(|name| name.starts_with("temp")));
        kill_process(replica.pid(), Signal::CONT).unwrap();
        catch_up(&replica, primary);
        follower.expect("GET rounds", "10");
        follower.check(9..89, 100_000, 9);
        assert_eq!(syncs(primary), [1, 0]);
        writer.await_info("repl_backlog_disk_bytes", 0);
    });
}

#[test]
fn past_the_limit_on_disk_a_replica_is_held_to_its_limit_in_ram() {
    let limits = "--repl-backlog-disk-size 4mb --client-output-buffer-limit replica 12mb 0 0";
    let primary = Server::start(Mode::NoVm, limits);
    let _stalled = lagging_replica(&primary);
    let mut writer = primary.client();
    eventually("the cut", || {
        writer.fill(0..10, 100_000, 0);
        assert!(writer.stat("repl_backlog_disk_bytes") <= 4 << 20);
        writer.stat("connected_slaves") == 0
    });
    let log = primary.log();
    assert!(log.contains("repl-backlog-disk-size") && log.contains("it has reached its limit"));
    writer.await_info("repl_backlog_disk_bytes", 0);
}

#[test]
fn sync_gives_a_tool_a_dump_that_loads() {
    in_both_modes("", |primary| {
        let mut tool = primary.client();
        tool.fill(0..300, 2000, 0);
        tool.expect("REPLCONF capa eof rdb-only 1", "+OK");
        tool.send("SYNC");
        let mut bytes = Vec::new();
        tool.stream().read_to_end(&mut bytes).unwrap();
        let mut parts = bytes.trim_ascii_start().splitn(2, |&byte| byte == b'\n');
        let (heading, dump) = (parts.next().unwrap(), parts.next().unwrap());
        assert_eq!(heading, format!("${}\r", dump.len()).as_bytes());
        assert!(!primary.path("dump.rdb").exists());
        fs::write(primary.path("dump.rdb"), dump).unwrap();
        primary.restart(Mode::NoVm, "").unwrap().check(0..300, 2000, 0);
    });
}

#[test]
fn what_later_servers_make_of_ordinary_commands_is_applied() {
    let replica = Server::start(Mode::Threaded, "");
    let (listener, mut client) = FakePrimary::called_by(&replica);
    let mut primary = FakePrimary::synced(&listener, &mut client);
    let length =
        primary.stream("HSETEX h KEEPTTL FIELDS 1 f 1.5, XADD x MAXLEN = 9 LIMIT 1 1-1 a b");
    client.await_info("slave_repl_offset", 1000 + length);
    client.script("HGET h f => 1.5 \n XLEN x => :1");
    primary.stream("XCFGSET x IDMP-MAXSIZE 5, XADD x IDMP producer first 2-1 a b");
    eventually("a refusal", || replica.log().contains("skip-unsupported-data yes"));
}

/// A replica that has had its dump, and has yet to acknowledge a write.
fn lagging_replica(primary: &Server) -> Client {
    let (mut replica, mut writer) = (primary.client(), primary.client());
    replica.send("PSYNC ? -1");
    eventually("the sync", || writer.run("INFO replication").text().contains("state=online"));
    writer.expect("SET a 1", "+OK");
    replica
}

#[test]
fn a_shutdown_pauses_writes_until_replicas_have_caught_up() {
    let mut primary = Server::start(Mode::NoVm, "--shutdown-timeout 1000");
    let mut replica = lagging_replica(&primary);
    let [mut asker, mut writer, mut client] = [(); 3].map(|()| primary.client());
    let await_waits = |count| {
        eventually("the wait", || primary.log().matches("Waiting for replicas").count() == count)
    };
    asker.send("SHUTDOWN");
    await_waits(1);
    writer.send("INCR a");
    client.await_info("blocked_clients", 1);
    client.script("GET a => 1 \n SHUTDOWN ABORT => +OK");
    assert!(asker.receive().to_string().starts_with("-ERR Errors trying to SHUTDOWN"));
    assert_eq!(writer.receive().integer(), 2);

    asker.send("SHUTDOWN");
    await_waits(2);
    replica.send(&format!("REPLCONF ACK {}", client.stat("master_repl_offset")));
    assert!(primary.await_exit().success());
}

#[test]
fn a_signal_hurries_a_waiting_shutdown_and_keeps_its_options() {
    for (points, line, saves) in
        [("''", "SHUTDOWN SAVE", true), ("900 1", "SHUTDOWN NOSAVE", false)]
    {
        let mut primary =
            Server::start(Mode::NoVm, &format!("--shutdown-timeout 1000 --save {points}"));
        let (_replica, mut asker) = (lagging_replica(&primary), primary.client());
        asker.send(line);
        eventually("the wait", || primary.log().contains("Waiting for replicas"));
        kill_process(primary.pid(), Signal::TERM).unwrap();
        assert!(primary.await_exit().success());
        assert_eq!(primary.path("dump.rdb").exists(), saves, "{line}");
    }
}

#[test]
fn a_shutdown_and_client_pause_do_not_end_each_others_pause() {
    for (first, last) in
        [("CLIENT UNPAUSE", "SHUTDOWN ABORT"), ("SHUTDOWN ABORT", "CLIENT UNPAUSE")]
    {
        let primary = Server::start(Mode::NoVm, "--shutdown-timeout 1000");
        let _replica = lagging_replica(&primary);
        let [mut asker, mut writer, mut client] = [(); 3].map(|()| primary.client());
        asker.send("SHUTDOWN");
        eventually("the wait", || primary.log().contains("Waiting for replicas"));
        client.expect("CLIENT PAUSE 1000000 WRITE", "+OK");
        client.expect(first, "+OK");
        writer.send("INCR a");
        client.await_info("blocked_clients", 1);
        client.expect("GET a", "1");
        client.expect(last, "+OK");
        assert_eq!(writer.receive().integer(), 2);
    }
}

#[test]
fn a_shutdown_waits_no_longer_than_it_is_told() {
    for (timeout, line, gives_up) in [(1, "SHUTDOWN", true), (1000, "SHUTDOWN NOW", false)] {
        let mut primary = Server::start(Mode::NoVm, &format!("--shutdown-timeout {timeout}"));
        let (_replica, mut client) = (lagging_replica(&primary), primary.client());
        client.send(line);
        assert!(primary.await_exit().success());
        assert_eq!(primary.log().contains("still behind"), gives_up);
    }
}

#[test]
fn wait_counts_a_message_as_a_write() {
    let primary = Server::start(Mode::NoVm, "");
    let mut replica = lagging_replica(&primary);
    for lines in [&["PUBLISH c m"][..], &["MULTI", "PUBLISH c m", "EXEC"]] {
        let mut client = primary.client();
        replica.send(&format!("REPLCONF ACK {}", client.stat("master_repl_offset")));
        client.expect("WAIT 1 0", ":1");
        lines.iter().for_each(|line| drop(client.run(line)));
        client.expect("WAIT 1 1", ":0");
    }
}

#[test]
fn a_script_that_a_shutdown_cuts_short_never_reaches_a_replica() {
    in_both_modes("", |primary| {
        let replica = Server::start(Mode::NoVm, "");
        let mut client = follow(&replica, primary);
        primary.client().script("SET a 100 => +OK \n WAIT 1 0 => :1");
        let script = "EVAL \"redis.call('DECRBY', 'a', 50) while true do end\" 0";
        let (_caller, mut other) = busy_with(primary, script);
        other.send("SHUTDOWN NOSAVE");
        assert!(primary.await_exit().success());
        client.await_info("master_link_status", "down");
        client.expect("GET a", "100");
    });
}

#[test]
fn reads_that_were_queued_before_a_replica_became_stale_are_refused() {
    let server = Server::start(Mode::NoVm, "--replica-serve-stale-data no");
    let mut client = server.client();
    client.script("MULTI => +OK \n GET k => +QUEUED");
    // A primary that never answers.
    let primary = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = primary.local_addr().unwrap().port();
    server.client().expect(&format!("REPLICAOF 127.0.0.1 {port}"), "+OK");
    let refusal = client.run("EXEC").to_string();
    assert!(refusal.starts_with("-EXECABORT") && refusal.contains("MASTERDOWN"), "{refusal}");
}
