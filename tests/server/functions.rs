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
