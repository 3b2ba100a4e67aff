//! Commands on keys, expiry and databases.

use std::collections::BTreeSet;

use crate::support::{Reply, encode, in_both_modes};

#[test]
fn keys_keep_value_and_expiry_wherever_they_go() {
    in_both_modes("", |server| {
        server.client().script(
            "SET a 1 EX 1000 => +OK
             SET b 2 => +OK
             RENAMENX a b => :0
             RENAME a a => +OK
             RENAME a c => +OK
             RENAME a d => -ERR no such key
             MOVE c 0 => -ERR source and destination objects are the same
             MOVE c 1 => :1
             KEYS * => [b]
             SWAPDB 0 1 => +OK
             RANDOMKEY => c
             GET c => 1
             TTL c => :1000
             EXPIRE c 500 GT => :0
             EXPIRE c 500 LT => :1
             EXPIRE c 1 NX XX => -ERR NX and XX, GT or LT options at the same time are not compatible
             EXPIRE c -1 => :1
             TTL c => :-2
             FLUSHDB => +OK
             SELECT 1 => +OK
             DBSIZE => :1",
        );
    });
}

#[test]
fn a_scan_returns_every_lasting_key_while_the_table_grows() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.fill(0..1000, 10, 0);
        let (mut seen, mut cursor, mut added) = (BTreeSet::new(), "0".to_owned(), 1000);
        while seen.is_empty() || cursor != "0" {
            let page = client.run(&format!("SCAN {cursor} COUNT 200"));
            cursor = page.items()[0].text();
            seen.extend(page.items()[1].items().iter().map(Reply::text));
            client.fill(added..(added + 1000).min(12_000), 10, 0);
            added += 1000;
        }
        assert!((0..1000).all(|key| seen.contains(&format!("key:{key}"))));
    });
}

#[test]
fn keys_expire_unasked_and_unread() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.fill(0..10_000, 100, 0);
        client.await_info("vm_stats_swapped_objects", 10_000);
        client.pipeline(
            1..10_000,
            |key| encode(&["PEXPIRE", &format!("key:{key}"), "50"]),
            |_, reply| assert_eq!(reply.integer(), 1),
        );
        client.await_info("db0", "keys=1,expires=0,avg_ttl=0,subexpiry=0");
        assert_eq!((client.stat("expired_keys"), client.stat("vm_stats_swappin_count")), (9999, 0));
    });
}

#[test]
fn an_empty_cursor_starts_a_scan() {
    in_both_modes("", |server| {
        server.client().script(
            "SADD s a => :1
             SSCAN s '' => [0 [a]]
             SSCAN s ' 0' => -ERR invalid cursor",
        );
    });
}

#[test]
fn a_scan_sees_every_key_when_its_cursor_goes_through_cjson() {
    const KEYS: i64 = 20_000;
    const SCRIPT: &str = "local cursor, seen, biggest = 0, 0, 0 \
        repeat \
            local page = redis.call('SCAN', cursor, 'COUNT', 100) \
            cursor = cjson.decode(cjson.encode(tonumber(page[1]))) \
            seen, biggest = seen + #page[2], math.max(biggest, cursor) \
        until cursor == 0 \
        return {seen, biggest}";
    in_both_modes("--vm-max-memory 1gb --enable-debug-command yes", |server| {
        let mut client = server.client();
        client.expect(&format!("DEBUG POPULATE {KEYS}"), "+OK");
        let reply = client.call(&[b"EVAL", SCRIPT.as_bytes(), b"0"]);
        assert_eq!(reply.items()[0].integer(), KEYS);
        assert!(reply.items()[1].integer() < 1 << 24, "{reply}");
    });
}
