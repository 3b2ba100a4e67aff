//! ACL users: what they may do, where they are kept, and what is said of them.

use std::collections::BTreeMap;
use std::fs;

use crate::support::{Client, Mode, Reply, Server, encode, eventually, in_both_modes};

const NO_KEY: &str = "-NOPERM No permissions to access a key";
const NO_CHANNEL: &str = "-NOPERM No permissions to access a channel";
/// The SHA-256 of `secret`.
const HASH: &str = "2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b";

/// Makes the user `alice`, and returns a connection of the default user and one of hers.
fn with_alice(server: &Server, rules: &str) -> (Client, Client) {
    let (mut admin, mut alice) = (server.client(), server.client());
    admin.expect(&format!("ACL SETUSER alice reset on >secret {rules}"), "+OK");
    alice.expect("AUTH alice secret", "+OK");
    (admin, alice)
}

/// The reason, context, object and user of each entry, newest first.
fn refusals(admin: &mut Client) -> Vec<String> {
    let describe = |entry: &Reply| [3, 5, 7, 9].map(|at| entry.items()[at].text()).join(" ");
    admin.run("ACL LOG").items().iter().map(describe).collect()
}

#[test]
fn rules_hold_for_commands_transactions_scripts_and_sort() {
    in_both_modes("", |server| {
        let (mut admin, mut alice) = with_alice(server, "+@all -@dangerous +sort ~a:* %R~r:*");
        admin.script("MSET a:1 x r:1 y other z => +OK\n RPUSH a:list 1 => :1");
        admin.swap_all_out();
        alice.expect("MGET a:1 r:1", "[x y]");
        alice.expect("SET r:1 y", NO_KEY);
        alice.expect("KEYS *", "-NOPERM User alice has no permissions to run the 'keys' command");
        alice.expect("SORT a:list GET #", "[1]");
        alice.expect(
            "SORT a:list GET r:*",
            "-ERR GET option of SORT denied due to insufficient ACL permissions.",
        );
        let error = alice.run("EVAL \"return redis.call('get', 'other')\" 0").to_string();
        assert!(error.starts_with("-ERR ACL failure in script: No permissions"), "{error}");
        let ask = "local may = redis.acl_check_cmd return {may('get', 'r:1'), may('del', 'r:1')}";
        alice.expect(&format!("EVAL \"{ask}\" 0"), "[:1 nil]");
        alice.expect("MULTI", "+OK");
        alice.expect("GET other", NO_KEY);
        alice.expect("EXEC", "-EXECABORT Transaction discarded because of previous errors.");
        let expected = [
            "key multi other alice",
            "key lua other alice",
            "key toplevel r:* alice",
            "command toplevel keys alice",
            "key toplevel r:1 alice",
        ];
        assert_eq!(refusals(&mut admin), expected);
        assert_eq!(
            [admin.stat("acl_access_denied_key"), admin.stat("acl_access_denied_cmd")],
            [4, 1]
        );
    });
}

#[test]
fn nothing_is_read_from_disk_for_a_refused_command() {
    in_both_modes("", |server| {
        let (mut admin, mut alice) = with_alice(server, "+@all ~big ~list ~lost");
        admin.fill(0..1, 1000, 0);
        // A value this big is never read on the spot, so its client parks and looks ahead.
        admin.call(&[b"SET", b"big", &crate::support::noise(1, 200_000)]);
        admin.script("RPUSH list 1 => :1\n SET lost 1 => +OK");
        admin.swap_all_out();
        let pipeline = ["STRLEN big", "GET key:0", "MGET lost key:0", "SORT list BY key:*"];
        alice.send_raw(&pipeline.map(|it| encode(&it.split(' ').collect::<Vec<_>>())).concat());
        assert_eq!(alice.receive().integer(), 200_000);
        let big_reads = admin.stat("vm_stats_swappin_count");
        for _ in 1..pipeline.len() {
            assert!(matches!(alice.receive(), Reply::Error(_)));
        }
        alice.expect("MULTI", "+OK");
        alice.expect("GET lost", "+QUEUED");
        admin.expect("ACL SETUSER alice resetkeys", "+OK");
        assert!(alice.run("EXEC").to_string().starts_with("[-NOPERM ACLs rules changed"));
        assert!(big_reads <= 1 && admin.stat("vm_stats_swappin_count") == big_reads);
    });
}

#[test]
fn new_rules_reach_connections_that_are_waiting_or_listening() {
    let server = Server::start(Mode::Threaded, "");
    let (mut admin, mut blocked) = with_alice(&server, "+@all ~* &news.* &kept");
    let (mut listener, mut kept) = (server.client(), server.client());
    for client in [&mut listener, &mut kept] {
        client.expect("AUTH alice secret", "+OK");
    }
    listener.expect("PUBLISH other x", NO_CHANNEL);
    listener.expect("PSUBSCRIBE news.a*", NO_CHANNEL);
    listener.expect("PSUBSCRIBE news.*", "[psubscribe news.* :1]");
    kept.expect("SUBSCRIBE kept", "[subscribe kept :1]");
    blocked.send("BLPOP list 0");
    admin.await_info("blocked_clients", 1);
    admin.expect("ACL SETUSER alice resetkeys resetchannels &kept", "+OK");
    assert!(listener.try_receive().is_err());
    admin.script("RPUSH list a => :1\n LLEN list => :1\n PUBLISH kept x => :1");
    assert_eq!(blocked.receive().to_string(), NO_KEY);
    assert_eq!(admin.run("CLIENT LIST").text().matches("user=alice").count(), 2);
    admin.expect("CLIENT KILL USER alice TYPE pubsub", ":1");
    admin.expect("ACL DELUSER alice nobody", ":1");
    assert!(blocked.try_receive().is_err());
}

#[test]
fn a_user_that_removes_itself_can_do_no_more_in_that_transaction() {
    let server = Server::start(Mode::NoVm, "");
    let (mut admin, mut alice) = with_alice(&server, "+@all ~*");
    for line in ["MULTI", "ACL DELUSER alice", "SET a 1"] {
        alice.run(line);
    }
    assert!(alice.run("EXEC").to_string().starts_with("[:1 -NO"));
    assert!(alice.try_receive().is_err());
    admin.expect("EXISTS a", ":0");
}

#[test]
fn a_user_is_kept_to_its_databases() {
    let server = Server::start(Mode::NoVm, "");
    let (_, mut alice) = with_alice(&server, "+@all ~* db=1");
    let is_refused = |reply: Reply| reply.to_string().contains("no permissions to run");
    for line in ["GET a", "SELECT 2", "SWAPDB 1 2", "FLUSHALL"] {
        assert!(is_refused(alice.run(line)), "{line}");
    }
    for line in ["MULTI", "GET a", "SELECT 1", "SET a 1"] {
        alice.run(line);
    }
    let replies = alice.run("EXEC").to_string();
    assert!(replies.starts_with("[-NOPERM") && replies.ends_with("+OK +OK]"), "{replies}");
    assert!(is_refused(alice.run("EVAL \"return redis.call('select', 0)\" 0")));
}

#[test]
fn requirepass_is_the_password_of_the_default_user() {
    let server = Server::start(Mode::NoVm, "--requirepass secret");
    let (mut admin, mut stranger) = (server.client(), server.client());
    admin.expect("AUTH wrong", "-WRONGPASS invalid username-password pair or user is disabled.");
    admin.expect("AUTH secret", "+OK");
    admin.expect("ACL LIST", &format!("[user default on sanitize-payload #{HASH} ~* &* +@all]"));
    assert_eq!(refusals(&mut admin), ["auth toplevel AUTH default"]);
    admin.expect("CONFIG SET requirepass ''", "+OK");
    stranger.expect("ACL WHOAMI", "default");
    admin.expect("ACL SETUSER default off", "+OK");
    stranger.expect("PING", "-NOAUTH Authentication required.");
    admin.expect("RESET", "+RESET");
    admin.expect("PING", "-NOAUTH Authentication required.");
}

#[test]
fn the_line_that_redis_writes_for_an_open_server_does_not_undo_requirepass() {
    let directives = "--user default on nopass sanitize-payload ~* &* +@all --requirepass secret";
    let server = Server::start(Mode::NoVm, directives);
    let mut client = server.client();
    client.expect("PING", "-NOAUTH Authentication required.");
    client.expect("AUTH secret", "+OK");
}

#[test]
fn config_rewrite_keeps_users_and_no_password() {
    let mut server = Server::unstarted();
    let path = server.path("pagedis.conf");
    let original = format!("save ''\nuser alice on #{HASH} +get (+set ~a) # the app\n");
    fs::write(&path, &original).unwrap();
    server.try_start("pagedis.conf").unwrap();
    let mut admin = server.client();
    admin.expect("CONFIG REWRITE", "+OK");
    assert!(fs::read_to_string(&path).unwrap().starts_with(&original));
    admin.expect("CONFIG GET user", "[]");
    admin.expect("ACL SETUSER bob on >hidden '~a\"#b' +@read -lolwut +cluster|info", "+OK");
    admin.expect("CONFIG REWRITE", "+OK");
    let (users, text) = (admin.run("ACL LIST"), fs::read_to_string(&path).unwrap());
    // With no line of its own, the default user still follows a `requirepass` that is added later.
    assert!(!text.contains("hidden") && !text.contains("user default"), "{text}");
    server.try_start("pagedis.conf").unwrap();
    assert_eq!(server.client().run("ACL LIST"), users);
    server.client().expect("AUTH alice secret", "+OK");
}

#[test]
fn an_acl_file_is_loaded_whole_or_not_at_all() {
    let mut server = Server::unstarted();
    let path = server.path("users.acl");
    fs::write(&path, "\u{feff}# Ours\r\nuser alice\ton >secret +acl\r\n\r\nuser bob on nopass")
        .unwrap();
    let mut alice = server.restart(Mode::NoVm, "--aclfile users.acl --requirepass other").unwrap();
    alice.expect("PING", "-NOAUTH Authentication required.");
    alice.expect("AUTH alice secret", "+OK");
    let mut bob = server.client();
    bob.expect("AUTH bob any", "+OK");
    alice.expect("ACL SAVE", "+OK");
    let saved = fs::read_to_string(&path).unwrap();
    assert!(saved.contains(HASH) && !saved.contains("secret"));

    fs::write(&path, "user alice on >two words\nuser carol +nosuch\nuser dave\nuser dave").unwrap();
    let error = alice.run("ACL LOAD").to_string();
    let mistakes = [
        ":1: Syntax error in rule 3",
        ":2: Error in applying operation '+nosuch'",
        ":4: Duplicate",
    ];
    assert!(mistakes.iter().all(|mistake| error.contains(mistake)), "{error}");
    alice.expect("ACL USERS", "[alice bob default]");
    fs::write(&path, "user alice on nopass +acl").unwrap();
    alice.expect("ACL LOAD", "+OK");
    assert!(bob.try_receive().is_err());

    fs::write(&path, "user alice on >two words").unwrap();
    let printed = server.restart(Mode::NoVm, "--aclfile users.acl").err().unwrap();
    assert!(printed.contains("users.acl:1") && !printed.contains("words"), "{printed}");
    let printed = server.restart(Mode::NoVm, "--aclfile users.acl --user bob").err().unwrap();
    assert!(printed.contains("keep one or the other"), "{printed}");
}

#[test]
fn passwords_are_shown_nowhere() {
    let server = Server::start(Mode::NoVm, "--slowlog-log-slower-than 0 --loglevel debug");
    let mut monitor = server.client();
    monitor.expect("MONITOR", "+OK");
    let (mut admin, mut alice) = with_alice(&server, "+ping");
    alice.run("HELLO 2 AUTH alice secret");
    alice.run("AUTH alice secret2");
    admin.run("ACL DRYRUN alice AUTH secret");
    admin.run("ACL SETUSER alice <secret3");
    let mut shown =
        format!("{} {} {}", admin.run("SLOWLOG GET -1"), admin.run("ACL LOG"), server.log());
    alice.expect("PING last", "last");
    while !shown.ends_with("\"last\"") {
        shown += &monitor.receive().text();
    }
    assert!(shown.contains("HELLO") && !shown.contains("secret"), "{shown}");
}

#[test]
fn a_replica_logs_in_with_just_the_commands_that_it_needs() {
    let users = "--user default off --user admin on nopass ~* +@all \
                 --user copier on >secret +psync +replconf +ping";
    let primary = Server::start(Mode::Threaded, users);
    let link =
        format!("--replicaof 127.0.0.1 {} --masteruser copier --masterauth secret", primary.port);
    // What a primary sends is not subject to the replica's own users.
    let replica =
        Server::start(Mode::Threaded, &format!("{link} --user default on nopass ~* +get +info"));
    let (mut admin, mut reader) = (primary.client(), replica.client());
    reader.await_info("master_link_status", "up");
    admin.expect("AUTH admin any", "+OK");
    admin.expect("SET a 1", "+OK");
    eventually("the write", || reader.run("GET a").to_string() == "1");
}

/// For each command, its categories, and whether each of its key specs needs R or W.
fn requirements(server: &Server) -> BTreeMap<String, (Vec<String>, Vec<[bool; 2]>)> {
    let commands = server.client().run("COMMAND");
    let all = commands.items().iter().flat_map(|it| [it].into_iter().chain(it.items()[9].items()));
    let rights = |spec: &Reply| {
        let fields = spec.items();
        let flags = fields[fields.iter().position(|it| it.to_string() == "flags")? + 1].to_string();
        let changes = ["insert", "update", "delete"].iter().any(|flag| flags.contains(flag));
        (!flags.contains("not_key")).then(|| [flags.contains("access"), changes])
    };
    all.map(|command| {
        let fields = command.items();
        let mut needs: Vec<_> = fields[8].items().iter().filter_map(rights).collect();
        // Redis has a spec for each way in which some keys can be given.
        needs.dedup();
        (fields[0].text(), (fields[6].items().iter().map(Reply::text).collect(), needs))
    })
    .collect()
}

#[test]
#[ignore = "needs Redis 7.2 or later, named by PAGEDIS_PEER"]
fn every_command_needs_the_same_permissions_as_in_redis() {
    let pagedis = Server::start(Mode::NoVm, "");
    let ours = requirements(&pagedis);
    let mut differences = Vec::new();
    for (name, mut theirs) in requirements(&Server::start_peer()) {
        // WAIT and WAITAOF are in this category only from Redis 7.4 on.
        if name.starts_with("wait") && theirs.0[1] != "@blocking" {
            theirs.0.insert(1, "@blocking".into());
        }
        pagedis.client().expect(&format!("ACL SETUSER alice +{name} -{name}"), "+OK");
        if ours.get(&name).is_some_and(|ours| *ours != theirs) {
            differences.push(format!("{name}: {:?}, not {theirs:?}", ours[&name]));
        }
    }
    assert_eq!(differences, [""; 0]);
}
