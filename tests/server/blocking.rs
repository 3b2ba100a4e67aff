//! Clients that block: who is served, when, and how a wait ends.

use crate::support::{Client, Server, in_both_modes};

pub fn blocked_in(server: &Server, command: &str) -> Client {
    let (mut observer, mut client) = (server.client(), server.client());
    let before = observer.stat("blocked_clients");
    client.send(command);
    observer.await_info("blocked_clients", before + 1);
    client
}

#[test]
fn clients_are_served_in_order_before_the_next_command() {
    in_both_modes("", |server| {
        let mut other_kind = blocked_in(server, "BZPOPMIN k 0");
        let waiting =
            ["BLPOP k k 0", "BLPOP other k 0", "BLPOP k 0"].map(|line| blocked_in(server, line));
        let mut pusher = server.client();
        pusher.send_raw(b"RPUSH k a b\r\nLLEN k\r\nRPUSH k c\r\nZADD k 1 m\r\n");
        assert_eq!([(); 4].map(|()| pusher.receive().integer()), [2, 0, 1, 1]);
        assert_eq!(
            waiting.map(|mut client| client.receive().to_string()),
            ["[k a]", "[k b]", "[k c]"]
        );
        assert_eq!(other_kind.receive().to_string(), "[k m 1]");
        assert!(pusher.info("cmdstat_blpop").starts_with("calls=3,"));
        assert_eq!(pusher.stat("total_blocking_keys"), 0);
    });
}

#[test]
fn a_swapped_list_that_arrives_by_any_route_serves() {
    in_both_modes("", |server| {
        for (database, key, command) in [
            (0, "source", "RENAME source k"),
            (0, "source", "SORT source STORE k"),
            (1, "k", "MOVE k 0"),
            (1, "k", "SWAPDB 0 1"),
        ] {
            let (mut waiting, mut other) = (blocked_in(server, "BLPOP k 0"), server.client());
            other.script(&format!(
                "FLUSHALL => +OK\n SELECT {database} => +OK\n RPUSH {key} 7 => :1"
            ));
            other.swap_all_out();
            other.run(command);
            assert_eq!(waiting.receive().to_string(), "[k 7]", "{command}");
        }
    });
}

#[test]
fn serving_waits_for_a_transaction_and_then_cascades() {
    in_both_modes("", |server| {
        let (mut last, mut mover) =
            (blocked_in(server, "BLPOP to 0"), blocked_in(server, "BRPOPLPUSH from to 0"));
        let mut client = server.client();
        for line in ["MULTI", "RPUSH from a", "DEL from", "BRPOPLPUSH from to 0", "RPUSH from b"] {
            client.run(line);
        }
        client.expect("EXEC", "[:1 :1 nil :1]");
        assert_eq!([mover.receive().to_string(), last.receive().to_string()], ["b", "[to b]"]);
    });
}

#[test]
fn a_list_that_expires_before_its_transaction_ends_serves_nobody() {
    in_both_modes("--enable-debug-command yes", |server| {
        let mut waiting = blocked_in(server, "BLPOP k 0");
        let mut pusher = server.client();
        pusher.expect("MULTI", "+OK");
        for line in ["RPUSH k expired", "PEXPIRE k 1", "DEBUG SLEEP 0.01"] {
            pusher.expect(line, "+QUEUED");
        }
        pusher.expect("EXEC", "[:1 :1 +OK]");
        pusher.expect("RPUSH k fresh", ":1");
        assert_eq!(waiting.receive().to_string(), "[k fresh]");
    });
}

#[test]
fn a_timeout_answers_once_and_the_pipeline_goes_on() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.send_raw(b"BLMOVE a b LEFT LEFT 0.01\r\nWAIT 1 1\r\nWAIT 0 0\r\nPING\r\n");
        assert_eq!([(); 4].map(|()| client.receive().to_string()), ["nil[]", ":0", ":0", "+PONG"]);
        assert!(client.info("cmdstat_blmove").starts_with("calls=1,"));
    });
}

#[test]
fn a_client_that_has_gone_is_not_served() {
    in_both_modes("", |server| {
        drop(blocked_in(server, "BLPOP k 0"));
        let mut client = server.client();
        client.await_info("blocked_clients", 0);
        let _killed = blocked_in(server, "BLPOP k 0");
        client.send_raw(b"CLIENT KILL TYPE normal\r\nRPUSH k a\r\n");
        assert!(client.receive().integer() > 0);
        assert_eq!(client.receive().integer(), 1);
        client.expect("LLEN k", ":1");
    });
}

#[test]
fn client_unblock_ends_a_wait() {
    in_both_modes("", |server| {
        let (mut waiting, mut other) = (server.client(), server.client());
        let id = waiting.run("CLIENT ID").integer();
        other.expect(&format!("CLIENT UNBLOCK {id}"), ":0");
        for (reason, reply) in
            [("TIMEOUT", "nil[]"), ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK")]
        {
            waiting.send("BLPOP k 1000");
            other.await_info("clients_in_timeout_table", 1);
            other.expect(&format!("CLIENT UNBLOCK {id} {reason}"), ":1");
            assert_eq!(waiting.receive().to_string(), reply);
        }
        assert!(other.info("cmdstat_blpop").ends_with("failed_calls=1"));
    });
}
