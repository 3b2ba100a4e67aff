//! FUNCTION and FCALL.

use crate::scripts::busy_with;
use crate::support::{Client, Mode, Reply, Server, in_both_modes};

const COUNTERS: &str = "#!lua name=counters
    local step = 2
    redis.register_function('bump', function(keys) return redis.call('INCRBY', keys[1], step) end)
    redis.register_function{
        function_name = 'peek', flags = {'no-writes'}, description = 'Reads.',
        callback = function(keys) return redis.call('GET', keys[1]) end,
    }";

fn load(client: &mut Client, source: &str) -> String {
    client.call(&[b"FUNCTION", b"LOAD", b"REPLACE", source.as_bytes()]).to_string()
}

#[test]
fn functions_are_called_listed_and_deleted() {
    in_both_modes("", |server| {
        let mut client = server.client();
        assert_eq!(load(&mut client, COUNTERS), "counters");
        client.script(
            "FCALL bump 1 n => :2
             FCALL BUMP 1 n => :4
             FCALL_RO peek 1 n => 4
             FCALL_RO bump 1 n => -ERR Can not execute a script with write flag using *_ro command.
             FUNCTION LIST LIBRARYNAME c* => [[library_name counters engine LUA functions [[name bump description nil flags []] [name peek description Reads. flags [+no-writes]]]]]
             FUNCTION STATS => [running_script nil engines [LUA [libraries_count :1 functions_count :2]]]
             FUNCTION DELETE counters => +OK
             FCALL bump 1 n => -ERR Function not found",
        );
    });
}

#[test]
fn a_library_that_fails_to_load_changes_nothing() {
    let server = Server::start(Mode::Threaded, "--lua-max-memory 8mb");
    let mut client = server.client();
    load(&mut client, COUNTERS);
    load(&mut client, "#!lua name=other\nredis.register_function('taken', function() end)");
    for (code, error) in [
        ("return (", "Error compiling function"),
        ("", "No functions registered"),
        ("redis.call('SET', 'k', 1)", "nonexistent global variable 'call'"),
        ("redis.register_function('TAKEN', function() end)", "Function TAKEN already exists"),
        ("while true do end", "FUNCTION LOAD timeout"),
        ("local s = 'x' while true do s = s .. s end", "lua-max-memory"),
    ] {
        let reply = load(&mut client, &format!("#!lua name=counters\n{code}"));
        assert!(reply.contains(error), "{code}: {reply}");
        client.expect("FCALL peek 1 k", "nil");
    }
}

#[test]
fn a_dump_restores_under_each_policy() {
    let server = Server::start(Mode::Threaded, "");
    let mut client = server.client();
    load(&mut client, COUNTERS);
    let Reply::Bulk(dump) = client.run("FUNCTION DUMP") else { panic!("no dump") };
    load(&mut client, "#!lua name=other\nredis.register_function('f', function() end)");
    for (payload, policy, reply, libraries) in [
        (&dump[..], "APPEND", "-ERR Library counters already exists", 2),
        (&dump[1..], "FLUSH", "-ERR DUMP payload version or checksum are wrong", 2),
        (&dump, "REPLACE", "+OK", 2),
        (&dump, "FLUSH", "+OK", 1),
    ] {
        let restored = client.call(&[b"FUNCTION", b"RESTORE", payload, policy.as_bytes()]);
        assert_eq!(restored.to_string(), reply);
        assert_eq!(client.stat("number_of_libraries"), libraries);
    }
}

#[test]
fn libraries_outlive_a_restart() {
    for (directives, step) in [
        ("", "SAVE"),
        ("--save '900 1'", "FLUSHALL"),
        ("--appendonly yes", "PING"),
        ("--appendonly yes", "BGREWRITEAOF"),
    ] {
        let mut server = Server::start(Mode::Threaded, directives);
        let mut client = server.client();
        load(&mut client, COUNTERS);
        client.run(step);
        client.await_info("aof_rewrite_in_progress", 0);
        server.restart(Mode::Threaded, directives).unwrap().expect("FCALL bump 1 n", ":2");
    }
}

#[test]
fn a_busy_function_is_described_and_can_be_killed() {
    let server = Server::start(Mode::Threaded, "");
    let source = "#!lua name=l\nredis.register_function('spin', function() while true do end end)";
    load(&mut server.client(), source);
    let (mut caller, mut other) = busy_with(&server, "FCALL spin 0 x");
    let stats = other.run("FUNCTION STATS").to_string();
    assert!(stats.starts_with("[running_script [name spin command [fcall spin 0 x] "), "{stats}");
    other.expect("FUNCTION KILL", "+OK");
    assert!(caller.receive().to_string().starts_with("-ERR Script killed by user with FUNCTION"));
}

#[test]
fn valkeys_name_for_the_api_works_in_a_library() {
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    let code = "server.register_function('f', function() return server.call('PING') end)";
    load(&mut client, &format!("#!lua name=l\n{code}"));
    client.expect("FCALL f 0", "+PONG");
}

#[test]
fn a_stored_library_that_is_not_lua_5_1_is_kept_and_says_what_to_change() {
    const LUAU: &str = "#!lua name=old\nlocal n = 0\nredis.register_function('next', function() n += 1 return n end)";
    let mut server = Server::unstarted();
    let mut dump = b"REDIS0010\xf5\x40".to_vec();
    dump.push(LUAU.len().try_into().unwrap());
    // A checksum of zeros is not checked.
    dump.extend([LUAU.as_bytes(), b"\0\x01k\x01v\xff", &[0; 8]].concat());
    std::fs::write(server.path("dump.rdb"), dump).unwrap();
    for _ in 0..2 {
        let mut client = server.restart(Mode::Threaded, "").unwrap();
        client.expect("GET k", "v");
        let error = client.run("FCALL next 0").to_string();
        assert!(
            error.contains("'old' did not load") && error.contains(":3: '=' expected near '+'")
        );
        let listed = client.run("FUNCTION LIST WITHCODE");
        assert_eq!(listed.items()[0].items()[7].text(), LUAU);
        client.expect("SAVE", "+OK");
    }
    let mut client = server.client();
    assert!(load(&mut client, LUAU).starts_with("-ERR Error compiling function"));
    assert_eq!(load(&mut client, &LUAU.replace("n += 1", "n = n + 1")), "old");
    client.script(
        "FCALL next 0 => :1
         FCALL other 0 => -ERR Function not found",
    );
}
