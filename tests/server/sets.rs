//! Set commands, with every value swapped before each.

use std::collections::BTreeSet;

use crate::support::{Client, Reply, in_both_modes};

type Members = BTreeSet<String>;

fn add(client: &mut Client, key: &str, members: impl Iterator<Item = String>) -> Members {
    let members: Vec<_> = members.collect();
    client.run(&format!("DEL {key}"));
    client.run(&format!("SADD {key} {}", members.join(" ")));
    members.into_iter().collect()
}

/// Runs a command whose reply must have no repeats.
fn distinct(client: &mut Client, command: &str) -> Members {
    client.swap_all_out();
    let reply = client.run(command);
    let members: Members = reply.items().iter().map(Reply::text).collect();
    assert_eq!(members.len(), reply.items().len(), "{command}");
    members
}

/// A prefix and a size for an intset, a packed set and a large one.
const FORMS: [(&str, usize); 3] = [("", 100), ("m", 100), ("m", 2000)];

#[test]
fn members_are_added_moved_and_removed() {
    in_both_modes("", |server| {
        server.client().script(
            "SADD s 3 1 3 => :2
             SADD s 2 1 => :1
             SMEMBERS s => [1 2 3]
             SMISMEMBER s 1 01 => [:1 :0]
             SET text x => +OK
             SMOVE s text 1 => -WRONGTYPE Operation against a key holding the wrong kind of value
             SMOVE none text 1 => :0
             SMOVE s s 1 => :1
             SMOVE s t 1 => :1
             SISMEMBER s 1 => :0
             SSCAN s 0 MATCH 3 => [0 [3]]
             SREM s 2 3 4 => :2
             SPOP t 0 => []
             SRANDMEMBER t => 1
             SPOP t => 1
             EXISTS s t => :0
             SINTER none text => -WRONGTYPE Operation against a key holding the wrong kind of value
             SINTERCARD 2 s => -ERR Number of keys can't be greater than number of args
             SUNIONSTORE text s t => :0
             EXISTS text => :0",
        );
    });
}

#[test]
fn algebra_agrees_with_a_model_in_every_form() {
    in_both_modes("", |server| {
        let client = &mut server.client();
        for (prefix, size) in FORMS {
            let [a, b, c] = [("a", 1, 0), ("b", 6, 9), ("c", 10, 9)].map(|(key, step, extra)| {
                add(client, key, (0..size + extra).step_by(step).map(|n| format!("{prefix}{n}")))
            });
            let common = &(&a & &b) & &c;
            client.expect("SINTERCARD 3 a b c", &format!(":{}", common.len()));
            client.expect("SINTERCARD 3 a b c LIMIT 2", ":2");
            for (command, keys, expected) in [
                ("SINTER", "a b c", common),
                ("SUNION", "b none c a", &(&a | &b) | &c),
                ("SDIFF", "a b none c", &(&a - &b) - &c),
                ("SDIFF", "b a", &b - &a),
            ] {
                assert_eq!(distinct(client, &format!("{command} {keys}")), expected);
                client.script(&format!("{command}STORE out {keys} => :{}", expected.len()));
                assert_eq!(distinct(client, "SMEMBERS out"), expected);
            }
        }
    });
}

#[test]
fn spop_removes_exactly_what_it_returns() {
    in_both_modes("", |server| {
        let client = &mut server.client();
        for (prefix, size) in FORMS {
            let mut left = add(client, "s", (0..size).map(|n| format!("{prefix}{n}")));
            for count in [3, size / 10, size / 2, size] {
                let picked = distinct(client, &format!("SRANDMEMBER s {count}"));
                let popped = distinct(client, &format!("SPOP s {count}"));
                assert_eq!([picked.len(), popped.len()], [count.min(left.len()); 2]);
                assert!(picked.is_subset(&left) && popped.is_subset(&left));
                left = &left - &popped;
                assert_eq!(distinct(client, "SMEMBERS s"), left);
            }
            client.expect("EXISTS s", ":0");
        }
    });
}

#[test]
fn a_reply_of_repeats_has_a_limit() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.call(&[b"SADD", b"wide", &vec![b'x'; 1 << 20]]);
        client.script(
            "SADD s a => :1
             SRANDMEMBER s -3 => [a a a]
             SRANDMEMBER s 9223372036854775807 => [a]
             SRANDMEMBER s -9223372036854775807 => -ERR value is out of range, the reply would exceed 64 MB
             SRANDMEMBER wide -100000 => -ERR value is out of range, the reply would exceed 64 MB",
        );
    });
}
