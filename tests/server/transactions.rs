//! MULTI, EXEC and WATCH.

use crate::support::{Client, Mode, Server, encode, eventually, in_both_modes};

const DOOMED: &str = "-EXECABORT Transaction discarded because of previous errors.";

fn queue(client: &mut Client, commands: &[&str]) {
    client.expect("MULTI", "+OK");
    commands.iter().for_each(|command| client.expect(command, "+QUEUED"));
}

#[test]
fn errors_while_queueing_abort_and_errors_while_running_do_not() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.script("EXEC => -ERR EXEC without MULTI\n DISCARD => -ERR DISCARD without MULTI");
        queue(&mut client, &["SET a x", "INCR a", "GET a"]);
        client.expect("MULTI", "-ERR MULTI calls can not be nested");
        client.expect("WATCH a", "-ERR WATCH inside MULTI is not allowed");
        client.expect("EXEC", "[+OK -ERR value is not an integer or out of range x]");
        for refused in ["GET", "NOSUCH", "SHUTDOWN"] {
            queue(&mut client, &["DEL a"]);
            assert!(client.run(refused).to_string().starts_with("-ERR"));
            client.expect("EXEC", DOOMED);
        }
        queue(&mut client, &["DEL a"]);
        client.expect("EXEC now", "-EXECABORT Transaction discarded because of: wrong number of arguments for 'exec' command");
        queue(&mut client, &["DEL a"]);
        client.expect("DISCARD", "+OK");
        client.expect("GET a", "x");
    });
}

#[test]
fn exec_has_its_values_loaded_first_across_select() {
    let server = Server::start(Mode::Threaded, "");
    let (mut client, value) = (server.client(), vec![b'a'; 1_000_000]);
    for database in ["SELECT 1", "SELECT 0"] {
        client.expect(database, "+OK");
        client.call(&[b"SET", b"big", &value]);
        client.swap_all_out();
    }
    queue(&mut client, &["GETRANGE big 7 7", "SELECT 1", "SELECT 99", "APPEND big x"]);
    client.expect("EXEC", "[a +OK -ERR DB index is out of range :1000001]");
    assert_eq!(client.stat("vm_stats_blocking_swapins"), 0);
    assert_eq!(client.stat("vm_stats_swappin_count"), 2);
}

#[test]
fn only_a_change_to_a_watched_key_trips_it() {
    in_both_modes("", |server| {
        let (mut watcher, mut other) = (server.client(), server.client());
        for (key, command, outcome) in [
            ("a", "GET a", "[]"),
            ("a", "DEBUG SWAPIN a", "[]"),
            ("a", "SET a 2 NX", "[]"),
            ("a", "SWAPDB 0 0", "[]"),
            ("a", "SWAPDB 1 2", "[]"),
            ("b", "FLUSHALL", "[]"),
            ("b", "SWAPDB 0 1", "[]"),
            ("a", "SET a 1", "nil[]"),
            ("a", "EXPIRE a 100", "nil[]"),
            ("a", "FLUSHDB", "nil[]"),
            ("a", "SWAPDB 0 1", "nil[]"),
            ("b", "RENAME a b", "nil[]"),
        ] {
            other.script("FLUSHALL => +OK\n SET a 1 => +OK");
            watcher.expect(&format!("WATCH {key}"), "+OK");
            other.swap_all_out();
            other.run(command);
            queue(&mut watcher, &[]);
            assert_eq!(watcher.run("EXEC").to_string(), outcome, "{key} after {command}");
        }
        watcher.script("WATCH b => +OK\n DEL b => :1\n UNWATCH => +OK");
        queue(&mut watcher, &[]);
        watcher.expect("EXEC", "[]");
    });
}

#[test]
fn time_stands_still_in_a_transaction_and_expiry_trips_watch() {
    in_both_modes("--enable-debug-command yes", |server| {
        let mut client = server.client();
        client.expect("DEBUG SET-ACTIVE-EXPIRE 0", "+OK");
        queue(&mut client, &["SET a 1 PX 1", "DEBUG SLEEP 0.01", "GET a"]);
        client.expect("EXEC", "[+OK +OK 1]");
        client.expect("WATCH a", "+OK");
        queue(&mut client, &[]);
        client.expect("EXEC", "[]");
        eventually("a key that outlives WATCH", || {
            client.expect("UNWATCH", "+OK");
            client.expect("SET a 1 PX 100", "+OK");
            client.expect("WATCH a", "+OK");
            client.run("EXISTS a").integer() == 1
        });
        client.expect("DEBUG SLEEP 0.11", "+OK");
        queue(&mut client, &[]);
        client.expect("EXEC", "nil[]");
    });
}

#[test]
fn above_maxmemory_only_a_transaction_that_takes_none_runs() {
    in_both_modes("", |server| {
        let (mut writer, mut reader) = (server.client(), server.client());
        queue(&mut writer, &["SET a 1"]);
        queue(&mut reader, &["GET a"]);
        server.client().expect("CONFIG SET maxmemory 1", "+OK");
        let refusal = "OOM command not allowed when used memory > 'maxmemory'.";
        writer.expect("EXEC", &format!("-EXECABORT Transaction discarded because of: {refusal}"));
        reader.expect("EXEC", "[nil]");
        queue(&mut reader, &[]);
        reader.expect("GET a", &format!("-{refusal}"));
        reader.expect("EXEC", DOOMED);
    });
}

#[test]
fn the_queue_counts_against_the_query_buffer_limit() {
    in_both_modes("--client-query-buffer-limit 1mb", |server| {
        let (mut client, command) = (server.client(), encode(&[&b"ECHO"[..], &[b'x'; 10_000]]));
        queue(&mut client, &[]);
        let queued = (0..200).take_while(|_| {
            client.send_raw(&command);
            client.try_receive().is_ok()
        });
        assert!((90..110).contains(&queued.count()));
        assert_eq!(server.client().stat("client_query_buffer_limit_disconnections"), 1);
    });
}
