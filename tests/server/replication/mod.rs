//! Primaries and replicas: staying identical, changing roles, and what each role refuses.

mod every_command;
mod faults;
mod handover;
mod peers;

use crate::support::datasets::{assert_holds, held_by, pipeline, random_writes};
use crate::support::{Client, Mode, Server, eventually, in_both_modes};

const NO_PINGS: &str = "--repl-ping-replica-period 1000000000";
const READ_ONLY: &str = "-READONLY You can't write against a read only replica.";

fn ask_to_follow(replica: &Server, port: u16) -> Client {
    let mut client = replica.client();
    client.expect(&format!("REPLICAOF 127.0.0.1 {port}"), "+OK");
    client
}

pub fn follow(replica: &Server, primary: &Server) -> Client {
    let mut client = ask_to_follow(replica, primary.port);
    client.await_info("master_link_status", "up");
    client
}

/// Waits until the replica has applied all that the primary has done so far.
#[track_caller]
fn catch_up(replica: &Server, primary: &Server) {
    let (mut client, mark) = (replica.client(), fastrand::u64(..).to_string());
    primary.client().expect(&format!("SET mark {mark}"), "+OK");
    eventually("catching up", || client.run("GET mark").to_string() == mark);
}

#[track_caller]
fn assert_identical(replica: &Server, primary: &Server) {
    catch_up(replica, primary);
    assert_holds(&mut replica.client(), &held_by(&mut primary.client()));
}

/// Full syncs and partial ones.
fn syncs(primary: &Server) -> [u64; 2] {
    ["sync_full", "sync_partial_ok"].map(|field| primary.client().stat(field))
}

/// Writes before a full sync, all through it, and across a cut link.
fn replicate_under_writes(replica: &Server, primary: &Server, is_known: fn(&str) -> bool) {
    let (mut writer, mut random) = (primary.client(), fastrand::Rng::with_seed(7));
    let mut write = |count| {
        let mut lines = random_writes(&mut random, count);
        lines.retain(|line| is_known(line));
        if random.bool() {
            lines.insert(0, "MULTI".into());
            lines.push("EXEC".into());
        }
        pipeline(&mut writer, &lines);
    };
    write(500);
    let mut client = ask_to_follow(replica, primary.port);
    for cuts in [true, false] {
        eventually("the link", || {
            write(5);
            client.info("master_link_status") == "up"
        });
        (0..20).for_each(|_| write(20));
        assert_identical(replica, primary);
        if cuts {
            client.expect("CLIENT KILL TYPE master", ":1");
        }
    }
}

#[test]
fn a_replica_ends_identical_under_live_writes() {
    for (first, second) in [(Mode::Blocking, Mode::Threaded), (Mode::Threaded, Mode::Blocking)] {
        let primary = Server::start(first, "--repl-backlog-size 64mb --appendonly yes");
        let mut replica = Server::start(second, "--appendonly yes");
        replica.client().expect("SET old 1", "+OK");
        replicate_under_writes(&replica, &primary, |_| true);
        assert_eq!(syncs(&primary), [1, 1]);
        replica.client().send("SHUTDOWN");
        replica.await_exit();
        let mut restarted = replica.restart(second, "--appendonly yes").unwrap();
        assert_holds(&mut restarted, &held_by(&mut primary.client()));
    }
}

#[test]
fn a_chain_passes_on_the_same_stream_and_survives_a_failover() {
    let [first, second, third] = [(); 3].map(|()| Server::start(Mode::Threaded, NO_PINGS));
    let mut writer = first.client();
    follow(&second, &first);
    writer.script("SELECT 5 => +OK \n SET a 1 => +OK \n WAIT 1 0 => :1");
    let mut last = follow(&third, &second);
    // The stream has selected database 5 already, and does not say so again.
    pipeline(&mut writer, &["MULTI", "INCR a", "PFADD h x y", "EXEC"].map(String::from));
    assert_identical(&third, &first);
    assert_eq!(last.info("master_replid"), writer.info("master_replid"));

    assert_eq!(last.stat("slave_repl_offset"), writer.stat("master_repl_offset"));
    second.client().script("SELECT 5 => +OK \n PFCOUNT h => :2");
    second.client().script("REPLICAOF NO ONE => +OK \n SET b 1 => +OK");
    follow(&first, &second);
    assert_identical(&first, &second);
    assert_identical(&third, &second);
    assert_eq!(syncs(&second), [1, 2]);
}

#[test]
fn a_history_that_is_not_shared_is_never_continued() {
    let (mut primary, replica) = (Server::start(Mode::NoVm, ""), Server::start(Mode::NoVm, ""));
    let mut client = follow(&replica, &primary);
    catch_up(&replica, &primary);
    client.script("CONFIG SET replica-read-only no => +OK \n SET own 1 => +OK");
    client.expect("REPLICAOF NO ONE", "+OK");
    follow(&primary, &replica).expect("GET own", "1");
    assert_eq!(syncs(&replica), [1, 0]);

    primary.client().script("REPLICAOF NO ONE => +OK \n SAVE => +OK");
    follow(&replica, &primary);
    primary.client().script("SET unsaved 1 => +OK \n WAIT 1 0 => :1");
    primary.restart(Mode::NoVm, "").unwrap();
    follow(&replica, &primary).expect("GET unsaved", "nil");
    assert_eq!(syncs(&primary), [1, 0]);
}

#[test]
fn only_the_primary_expires_and_evicts() {
    in_both_modes("--maxmemory 1 --maxmemory-policy allkeys-lru", |replica| {
        let mut primary = Server::start(Mode::NoVm, "--enable-debug-command yes");
        let (mut client, mut writer) = (follow(replica, &primary), primary.client());
        writer.script("DEBUG SET-ACTIVE-EXPIRE 0 => +OK \n SET kept 1 => +OK");
        for key in ["gone", "hidden"] {
            writer.send_raw(format!("MULTI\nSADD {key} a\nPEXPIRE {key} 1\nEXEC\n").as_bytes());
            (0..4).for_each(|_| drop(writer.receive()));
        }
        eventually("expiry", || writer.run("EXISTS gone").integer() == 0);
        writer.expect("WAIT 1 0", ":1");
        primary.kill();
        eventually("hiding", || client.run("EXISTS hidden").integer() == 0);
        client.script("SUNION hidden gone => [] \n KEYS * => [kept] \n DBSIZE => :2");
        client.script("CONFIG SET maxmemory 0 => +OK \n REPLICAOF NO ONE => +OK");
        eventually("expiry after promotion", || client.run("DBSIZE").integer() == 1);
    });
}

#[test]
fn nothing_expires_or_is_evicted_during_a_pause() {
    let directives = format!("{NO_PINGS} --hz 500 --enable-debug-command yes");
    in_both_modes(&directives, |primary| {
        let (replica, mut client) = (Server::start(Mode::NoVm, ""), primary.client());
        follow(&replica, primary);
        let lines =
            ["MULTI", "SET kept 1", "SET brief 1 PX 1", "CLIENT PAUSE 1000000 WRITE", "EXEC"];
        pipeline(&mut client, &lines.map(String::from));
        let offset = client.stat("master_repl_offset");
        client.script(
            "CONFIG SET maxmemory-policy allkeys-lru maxmemory 1 => +OK
             DEBUG SLEEP 0.01 => +OK
             MGET kept brief => [1 nil]
             SCAN 0 => [0 [kept]]
             DBSIZE => :2",
        );
        assert_eq!(client.stat("master_repl_offset"), offset);
        client.expect("CLIENT UNPAUSE", "+OK");
        eventually("eviction", || client.run("DBSIZE").integer() == 0);
    });
}

#[test]
fn a_writable_replica_frees_the_keys_that_its_own_clients_gave_an_expiry() {
    in_both_modes("--replica-read-only no", |replica| {
        let primary = Server::start(Mode::NoVm, "--enable-debug-command yes");
        let (mut client, mut writer) = (follow(replica, &primary), primary.client());
        client.expect("SET taken 1 EX 100000", "+OK");
        writer.script("DEBUG SET-ACTIVE-EXPIRE 0 => +OK \n SET other 1 => +OK");
        pipeline(&mut writer, &["SET taken 2 PX 1".into(), "WAIT 1 0".into()]);
        eventually("hiding", || client.run("EXISTS taken").integer() == 0);
        let lines = "MULTI, SET a 1 PX 1, SET b 1, SET b 2 PX 1, SADD c x, PEXPIRE c 1, \
                     SET d 1 PX 1, RENAME d e, SET f 1 PX 1, PERSIST f, EXEC";
        pipeline(&mut client, &lines.split(", ").map(String::from).collect::<Vec<_>>());
        client.await_info("expired_keys", 4);
        client.script("DBSIZE => :3 \n MGET taken other f => [nil 1 1]");
    });
}

#[test]
fn scripts_functions_and_messages_reach_a_replica() {
    const LIBRARY: &str = r##""#!lua name=l\nredis.register_function{function_name='f', flags={'no-writes'}, callback=function() return 7 end}""##;
    let primary = Server::start(Mode::Threaded, "");
    let replica = Server::start(Mode::Threaded, "--rename-command SET ''");
    let (mut writer, mut subscriber) = (primary.client(), replica.client());
    writer.expect(&format!("FUNCTION LOAD {LIBRARY}"), "l");
    let mut client = follow(&replica, &primary);
    subscriber.run("SUBSCRIBE news");
    writer.run(r#"EVAL "redis.call('set', 'time', redis.call('time')[2])" 0"#);
    writer.expect("PUBLISH news hello", ":0");
    assert_eq!(subscriber.receive().to_string(), "[message news hello]");
    assert_identical(&replica, &primary);
    client.expect("FCALL f 0", ":7");
    assert!(client.run(r#"EVAL "redis.call('del', 'time')" 0"#).to_string().starts_with(READ_ONLY));
}

#[test]
fn a_script_chooses_whether_the_aof_and_replicas_get_each_write() {
    let directives = "--appendonly yes --repl-ping-replica-period 1000000000";
    let mut primary = Server::start(Mode::Threaded, directives);
    let replica = Server::start(Mode::Threaded, "");
    let (mut client, mut writer) = (follow(&replica, &primary), primary.client());
    // Each database is first selected by a write that only one of them gets.
    let code = "for database, target in ipairs(ARGV) do redis.call('SELECT', database) \
                redis.set_repl(redis['REPL_' .. target]) redis.call('RPUSH', 'list', target) \
                redis.set_repl(redis.REPL_ALL) redis.call('RPUSH', 'list', 'ALL') end";
    writer.expect(&format!("EVAL \"{code}\" 0 AOF REPLICA NONE"), "nil");
    writer.script("WAIT 1 0 => :1\n WAITAOF 1 0 0 => [:1 :0]");
    assert_eq!(writer.stat("master_repl_offset"), client.stat("slave_repl_offset"));
    let lists = |client: &mut Client| {
        [1, 2, 3].map(|database| {
            client.expect(&format!("SELECT {database}"), "+OK");
            client.run("LRANGE list 0 -1").to_string()
        })
    };
    assert_eq!(lists(&mut client), ["[ALL]", "[REPLICA ALL]", "[ALL]"]);
    let mut restarted = primary.restart(Mode::Threaded, directives).unwrap();
    assert_eq!(lists(&mut restarted), ["[AOF ALL]", "[ALL]", "[ALL]"]);
}

#[test]
fn a_replica_refuses_the_whole_transaction_of_a_script_that_declares_writes() {
    let (primary, replica) = (Server::start(Mode::NoVm, ""), Server::start(Mode::NoVm, ""));
    let library =
        r##"FUNCTION LOAD "#!lua name=lib\nredis.register_function('f', function() end)""##;
    primary.client().expect(library, "lib");
    let mut early = replica.client();
    let digest = early.run(r##"SCRIPT LOAD "#!lua\nreturn 1""##).to_string();
    early.script(&format!("MULTI => +OK\n EVALSHA {digest} 0 => +QUEUED"));
    let mut client = follow(&replica, &primary);
    let reply = early.run("EXEC").to_string();
    assert!(reply.starts_with("-EXECABORT") && reply.contains("READONLY"), "{reply}");
    client.expect("MULTI", "+OK");
    client.expect(r##"EVAL "#!lua flags=no-writes\nreturn 1" 0"##, "+QUEUED");
    client.expect(r#"EVAL "return 1" 0"#, "+QUEUED");
    client.expect(r##"EVAL "#!lua\nreturn 1" 0"##, READ_ONLY);
    client.expect("FCALL f 0", READ_ONLY);
}

#[test]
fn each_role_refuses_what_it_must() {
    let primary = Server::start(Mode::Threaded, "--requirepass secret --min-replicas-to-write 1");
    let replica = Server::start(Mode::Threaded, "--replica-serve-stale-data no");
    let (mut writer, mut blocked) = (primary.client(), replica.client());
    writer.expect("AUTH secret", "+OK");
    writer.expect("SET a 1", "-NOREPLICAS Not enough good replicas to write.");
    blocked.send("BLPOP list 0");
    replica.client().await_info("blocked_clients", 1);

    let mut client = ask_to_follow(&replica, primary.port);
    assert!(blocked.receive().to_string().starts_with("-UNBLOCKED"));
    eventually("refusal", || client.run("INFO replication").text().contains("NOAUTH"));
    assert!(client.run("GET a").to_string().starts_with("-MASTERDOWN"));
    assert!(client.run("SYNC").to_string().starts_with("-NOMASTERLINK"));
    client.expect("CONFIG SET masterauth secret", "+OK");
    client.await_info("master_link_status", "up");
    writer.script("SET a 1 => +OK \n WAIT 1 0 => :1 \n WAIT 2 1 => :1");
    client.script(&format!("GET a => 1 \n DEL a => {READ_ONLY}"));
    client.expect("REPLICAOF 'a\\r\\nb' 1", "-ERR the host must be an IP address or a host name");
    let role = client.run("ROLE").to_string();
    assert!(role.starts_with(&format!("[slave 127.0.0.1 :{} connected", primary.port)), "{role}");
    let line = writer.info("slave0");
    assert!(
        line.starts_with(&format!("ip=127.0.0.1,port={},state=online", replica.port)),
        "{line}"
    );
}

#[test]
fn a_role_given_in_a_transaction_is_rewritten_to_the_file() {
    let (primary, mut replica) = (Server::start(Mode::NoVm, ""), Server::unstarted());
    std::fs::write(replica.path("my.conf"), "save 3600 1\n").unwrap();
    replica.try_start("my.conf").unwrap();
    for (words, role) in
        [(format!("127.0.0.1 {}", primary.port), "slave"), ("NO ONE".into(), "master")]
    {
        let lines = ["MULTI", &format!("SLAVEOF {words}"), "CONFIG REWRITE", "EXEC"];
        pipeline(&mut replica.client(), &lines.map(String::from));
        assert_eq!(replica.client().info("role"), role);
        replica.try_start("my.conf").unwrap();
        assert_eq!(replica.client().info("role"), role);
        if role == "slave" {
            catch_up(&replica, &primary);
            assert!(replica.path("dump.rdb").exists());
        }
    }
}

#[test]
fn a_full_sync_of_ten_times_the_limit_keeps_both_ends_within_the_bound() {
    const LIMIT: &str = "--vm-max-memory 8mb --vm-pages 8000000";
    const KEYS: u64 = 8400;
    let [primary, replica] = [(); 2].map(|()| Server::start(Mode::Threaded, LIMIT));
    primary.client().fill(0..KEYS, 10_000, 0);
    let mut client = follow(&replica, &primary);
    let (mut writer, mut buffers) = (primary.client(), 0);
    for first in (0..KEYS).step_by(200) {
        writer.fill(first..first + 200, 10_000, 1);
        buffers = buffers.max(writer.stat("mem_total_replication_buffers"));
    }
    catch_up(&replica, &primary);
    client.check(0..KEYS / 16, 10_000, 1);
    let peaks = [&primary, &replica].map(Server::peak_resident_bytes);
    println!("peaks of {peaks:?} bytes, with {buffers} in buffers");
    assert!(peaks[0] <= ((8 + 48) << 20) + buffers && peaks[1] <= (8 + 48) << 20);
}

#[test]
fn a_message_follows_the_writes_of_its_transaction() {
    let (primary, replica) = (Server::start(Mode::NoVm, NO_PINGS), Server::start(Mode::NoVm, ""));
    let mut subscriber = follow(&replica, &primary);
    subscriber.expect("CONFIG SET notify-keyspace-events E$", "+OK");
    subscriber.run("PSUBSCRIBE *");
    let script = r#"EVAL "redis.call('set', 'b', 1) redis.call('publish', 'news', 'after-b')" 0"#;
    let lines = ["MULTI", "SET a 1", "PUBLISH news after-a", "EXEC", script, "SET c 1"];
    pipeline(&mut primary.client(), &lines.map(String::from));
    for payload in ["a", "after-a", "b", "after-b", "c"] {
        assert_eq!(subscriber.receive().items()[3].text(), payload);
    }
}

#[test]
fn a_key_that_expires_in_an_unlogged_script_is_deleted_on_replicas() {
    let primary = Server::start(Mode::NoVm, "--enable-debug-command yes");
    let (replica, mut writer) = (Server::start(Mode::NoVm, ""), primary.client());
    let mut client = follow(&replica, &primary);
    writer.script(
        "DEBUG SET-ACTIVE-EXPIRE 0 => +OK \n SET e 41 PX 1 => +OK \n DEBUG SLEEP 0.01 => +OK",
    );
    writer
        .expect(r#"EVAL "redis.set_repl(redis.REPL_NONE) return redis.call('get', 'e')" 0"#, "nil");
    writer.script("INCR e => :1 \n WAIT 1 0 => :1");
    client.expect("GET e", "1");
}

#[test]
fn a_stale_replica_runs_only_scripts_that_allow_it_and_gives_them_no_data() {
    let primary = Server::start(Mode::NoVm, "--requirepass secret");
    let replica = Server::start(Mode::NoVm, "--replica-serve-stale-data no");
    let mut client = ask_to_follow(&replica, primary.port);
    let mut eval = |flags: &str, code: &str| {
        client.run(&format!(r##"EVAL "#!lua flags={flags}\nreturn {code}" 0"##)).to_string()
    };
    assert!(eval("no-writes", "1").starts_with("-MASTERDOWN"));
    assert_eq!(eval("no-writes,allow-stale", "redis.call('echo', 'a')"), "a");
    assert!(eval("no-writes,allow-stale", "redis.call('get', 'a')").contains("on a stale replica"));
    assert!(client.run("EVAL 'return 1' 0").to_string().starts_with("-MASTERDOWN"));
}

#[test]
fn writes_after_a_full_sync_and_a_promotion_survive_a_kill() {
    let primary = Server::start(Mode::NoVm, "--enable-debug-command yes");
    primary.client().expect("DEBUG POPULATE 5000", "+OK");
    for points in ["''", "'1000 1'"] {
        let directives = format!("--appendonly yes --appendfsync always --save {points}");
        in_both_modes(&directives, |replica| {
            let mut client = follow(replica, &primary);
            client.expect("REPLICAOF NO ONE", "+OK");
            client.expect("SET a 1", "+OK");
            // Only the rewrite at start-up: the primary's dump has become the base as it is.
            assert_eq!(client.stat("aof_rewrites") + client.stat("aof_rewrite_in_progress"), 1);
            replica.restart(Mode::NoVm, &directives).unwrap().expect("DBSIZE", ":5001");
        });
    }
}

#[test]
fn log_lines_carry_the_role() {
    let (primary, replica) = (Server::start(Mode::NoVm, ""), Server::start(Mode::NoVm, ""));
    follow(&replica, &primary).expect("REPLICAOF NO ONE", "+OK");
    for (message, letter) in [("Ready to", ":M "), ("DB loaded", ":S "), ("Now a primary", ":M ")] {
        assert!(replica.log().lines().any(|line| line.contains(message) && line.contains(letter)));
    }
}
