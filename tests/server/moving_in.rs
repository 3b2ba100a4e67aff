//! Moving from the servers that people run today, as docs/migration.md describes it.
//!
//! The ignored tests need `PAGEDIS_CURRENT_PEERS`, which lists a Redis 8 and a Valkey 9 as `PATH`
//! lists folders: `cargo test --test server -- --ignored moving_in::`.

use std::fs;
use std::process::Command;

use crate::support::certificates::Authority;
use crate::support::datasets::{
    assert_holds, held_by, pipeline, random_field_writes, random_writes,
};
use crate::support::{Client, Mode, Server, current_peers, encode, eventually};

/// The same lines serve both servers, as when a redis.conf is carried over.
const SECURED: &str = "--user default off --user admin on >root ~* &* +@all \
    --user replica on >copy +psync +replconf +ping --masteruser replica --masterauth copy \
    --tls-replication yes --save '' --repl-diskless-sync-delay 0 --repl-backlog-size 64mb";

/// A server that is reached only by TLS and as a named user.
struct Secured {
    _process: Server,
    tls_port: u16,
    admin: Client,
}

impl Secured {
    fn start(authority: &Authority, start: impl FnOnce(&str) -> Server) -> Self {
        let (tls_port, tls) = authority.directives();
        let process = start(&format!("{tls} {SECURED}"));
        let mut admin = authority.client(tls_port);
        assert!(admin.run("DBSIZE").to_string().starts_with("-NOAUTH"));
        admin.expect("AUTH admin root", "+OK");
        Self { _process: process, tls_port, admin }
    }

    fn write(&mut self, random: &mut fastrand::Rng, count: usize) {
        pipeline(&mut self.admin, &random_writes(random, count));
        pipeline(&mut self.admin, &random_field_writes(random, count));
    }

    /// Becomes a replica while `primary` takes writes, and ends with the same data.
    fn follow(&mut self, primary: &mut Self, random: &mut fastrand::Rng) {
        self.admin.expect(&format!("REPLICAOF 127.0.0.1 {}", primary.tls_port), "+OK");
        eventually("the link", || {
            primary.write(random, 5);
            self.admin.info("master_link_status") == "up"
        });
        primary.write(random, 300);
        primary.admin.expect("WAIT 1 0", ":1");
        assert_holds(&mut self.admin, &held_by(&mut primary.admin));
    }
}

#[test]
#[ignore = "needs Redis 8 and Valkey 9, named by PAGEDIS_CURRENT_PEERS"]
fn data_moves_live_from_each_peer_and_back_with_users_tls_and_expiring_fields() {
    let authority = Authority::generate();
    let random = &mut fastrand::Rng::with_seed(20);
    for program in current_peers() {
        println!("{program:?}");
        let start_peer = || Secured::start(&authority, |it| Server::start_other(&program, it));
        let mut old = start_peer();
        let mut ours = Secured::start(&authority, |it| Server::start(Mode::Threaded, it));
        old.write(random, 500);
        ours.follow(&mut old, random);
        assert!(ours.admin.stat("vm_stats_swapped_objects") > 0);
        assert!(ours.admin.run("INFO keyspace").text().contains("subexpiry=8"));

        // The old server stays as a replica, and a fresh one shows that a full sync works too.
        ours.admin.expect("REPLICAOF NO ONE", "+OK");
        old.follow(&mut ours, random);
        drop(old);
        let mut fresh = start_peer();
        fresh.follow(&mut ours, random);

        fresh.admin.expect("REPLICAOF NO ONE", "+OK");
        ours.follow(&mut fresh, random);
    }
}

#[test]
#[ignore = "needs Redis 8 and Valkey 9, named by PAGEDIS_CURRENT_PEERS"]
fn every_directive_of_each_peer_and_its_rewritten_file_are_accepted() {
    for program in current_peers() {
        let peer = Server::start_other(&program, "--save ''");
        let mut client = peer.client();
        client.expect("ACL SETUSER app on >secret ~app:* +@read", "+OK");
        for category in client.run("ACL CAT").items() {
            client.expect(&format!("ACL SETUSER none -@{}", category.text()), "+OK");
        }
        client.expect("CONFIG REWRITE", "+OK");
        let mut text = fs::read_to_string(peer.path("peer.conf")).unwrap();
        for pair in client.run("CONFIG GET *").items().chunks(2) {
            let (name, value) = (pair[0].text(), pair[1].text());
            if name != "dir" {
                text += &format!("{name} {value:?}\n");
            }
        }
        let mut ours = Server::unstarted();
        fs::write(ours.path("theirs.conf"), text).unwrap();
        ours.try_start("theirs.conf --dir .").unwrap();
        assert!(!ours.log().contains("theirs.conf, line"), "{}", ours.log());
        ours.client().expect("AUTH app secret", "+OK");
    }
}

#[test]
#[ignore = "needs Redis 8, first in PAGEDIS_CURRENT_PEERS"]
fn a_replica_goes_on_without_the_types_of_redis_8_only_when_told_to() {
    let peer = Server::start_other(&current_peers()[0], "--save '' --repl-diskless-sync-delay 0");
    let mut writer = peer.client();
    let foreign = ["ARSET array 0 text 5 1.5", "VADD vectors VALUES 2 1 2 a"].map(String::from);
    pipeline(&mut writer, &foreign);
    let lines = [
        "XADD stream IDMP producer first * f v",
        "XADD nacked 1-1 f v",
        "XGROUP CREATE nacked group 0",
        "XREADGROUP GROUP group worker STREAMS nacked >",
        "XNACK nacked group FAIL IDS 1 1-1",
    ];
    pipeline(&mut writer, &lines.map(String::from));
    let ours = Server::start(Mode::Threaded, &format!("--replicaof 127.0.0.1 {}", peer.port));
    eventually("a refusal", || ours.log().contains("skip-unsupported-data yes"));
    let mut reader = ours.client();
    reader.expect("CONFIG SET skip-unsupported-data yes", "+OK");
    reader.await_info("master_link_status", "up");
    pipeline(&mut writer, &foreign.map(|line| line.replace(" 1", " 9")));
    let lines = [
        "XCFGSET stream IDMP-MAXSIZE 50",
        "XADD stream MAXLEN ~ 9 IDMPAUTO producer * f w",
        "XADD nacked 1-2 f v",
        "XREADGROUP GROUP group worker STREAMS nacked >",
        "XNACK nacked group FATAL IDS 1 1-2",
    ];
    pipeline(&mut writer, &lines.map(String::from));
    writer.script("SET plain 1 => +OK \n WAIT 1 0 => :1");
    reader.script(
        "DBSIZE => :3 \n XLEN stream => :2 \n XPENDING nacked group => [:2 1-1 1-2 [[released 2]]]",
    );
}

#[test]
#[ignore = "needs the redis-cli beside the first of PAGEDIS_CURRENT_PEERS"]
fn each_mode_of_redis_cli_that_ends_by_itself_works() {
    let mut server = Server::start(Mode::Threaded, "--maxmemory-policy allkeys-lfu");
    let mut client = server.client();
    client.fill(0..20, 1000, 1);
    let library = "#!lua name=library\\nredis.register_function('one', function() return 1 end)";
    client.expect(&format!("FUNCTION LOAD \"{library}\""), "library");
    fs::write(server.path("flush.lua"), "return redis.call('FLUSHALL')").unwrap();
    for (options, expected) in [
        ("--ldb --eval flush.lua", "no Lua debugger"),
        ("--scan", "key:19"),
        ("--bigkeys", "20 strings with 20000 bytes"),
        ("--memkeys", "20 strings"),
        ("--keystats", "key:"),
        ("--hotkeys", "hot key found"),
        ("--rdb all.rdb", "success"),
        ("--functions-rdb functions.rdb", "success"),
        ("--eval flush.lua", "OK"),
    ] {
        let mut command = Command::new(current_peers()[0].with_file_name("redis-cli"));
        command.args(["-h", "127.0.0.1", "-p", &server.port.to_string()]).args(options.split(' '));
        let output = command.current_dir(server.path("")).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(printed.contains(expected), "{options}: {printed}");
    }
    for (name, keys) in [("all.rdb", 20), ("functions.rdb", 0)] {
        let mut client = server.restart(Mode::NoVm, &format!("--dbfilename {name}")).unwrap();
        client.script(&format!("DBSIZE => :{keys} \n FCALL one 0 => :1"));
    }
}

/// Two JSON keys and a string, then a module's record that is empty.
fn dump_with_module_keys() -> Vec<u8> {
    let module = b"\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03";
    let json = |key: &[u8]| [b"\x07\x05", key, module, b"\x05\x02{}\0"].concat();
    let (first, second) = (json(b"doc:1"), json(b"doc:2"));
    let end = b"\x02\x02\x02\0\0\xff\0\0\0\0\0\0\0\0";
    [&b"REDIS0015"[..], &first, b"\0\x05plain\x011\xfe\x03", &second, b"\xf7", module, end].concat()
}

#[test]
fn a_modules_keys_are_listed_refused_and_left_out_on_request() {
    let commands = [encode(&["JSON.SET", "doc:1", "$", "1"]), encode(&["INCR", "plain"])].concat();
    for (name, tail, directives, plain) in
        [("dump.rdb", &[][..], "", "1"), ("appendonly.aof", &commands, "--appendonly yes", "2")]
    {
        let mut server = Server::unstarted();
        fs::write(server.path(name), [&dump_with_module_keys(), tail].concat()).unwrap();
        let mut advise = Command::new(env!("CARGO_BIN_EXE_pagedis-swap"));
        let advice = advise.args(["advise", "--ram", "1gb"]).arg(server.path(name)).output();
        let advice = String::from_utf8(advice.unwrap().stdout).unwrap();
        assert!(advice.contains("ReJSON-RL.\n  db 0  doc:1\n  db 3  doc:2\n"), "{advice}");

        for (hides, shown) in [("no", "\"doc:1\""), ("yes", "*redacted*")] {
            let directives = format!("{directives} --hide-user-data-from-log {hides}");
            let refusal = server.restart(Mode::Threaded, &directives).err().unwrap();
            assert!(refusal.contains(&format!("{shown}: pagedis cannot hold values")), "{refusal}");
        }
        let directives = format!("{directives} --skip-unsupported-data yes");
        let mut client = server.restart(Mode::Threaded, &directives).unwrap();
        client.script(&format!("KEYS * => [plain] \n GET plain => {plain}"));
        assert!(server.log().contains("ReJSON-RL (2)"), "{}", server.log());
    }
}
