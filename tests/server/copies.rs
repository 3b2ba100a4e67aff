//! COPY, DUMP and RESTORE, with every value swapped before each.

use crate::support::{Reply, in_both_modes};

#[test]
fn a_copy_is_independent_and_keeps_the_expiry() {
    in_both_modes("", |server| {
        server.client().script(
            "SET a one PXAT 4000000000000 => +OK
             COPY a a => -ERR source and destination objects are the same
             COPY a b DB 99 => -ERR DB index is out of range
             COPY missing b => :0
             COPY a b => :1
             APPEND a + => :4
             COPY a b => :0
             GET b => one
             COPY a b REPLACE => :1
             COPY b b DB 1 => :1
             SELECT 1 => +OK
             GET b => one+
             PEXPIRETIME b => :4000000000000",
        );
    });
}

#[test]
fn what_is_dumped_can_be_restored() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.script("SET a one => +OK\nDUMP missing => nil");
        let Reply::Bulk(payload) = client.run("DUMP a") else { panic!("no payload") };
        let payload: String = payload.iter().map(|byte| format!("\\x{byte:02x}")).collect();
        client.script(&format!(
            r#"RESTORE a 0 "{payload}" => -BUSYKEY Target key name already exists.
               RESTORE b 0 "x{payload}" => -ERR DUMP payload version or checksum are wrong
               RESTORE b -1 "{payload}" => -ERR Invalid TTL value, must be >= 0
               RESTORE b 0 "{payload}" IDLETIME 1 FREQ 1 => -ERR syntax error
               RESTORE b 4000000000000 "{payload}" ABSTTL IDLETIME 5000 => +OK
               PEXPIRETIME b => :4000000000000"#
        ));
        assert!(client.run("OBJECT IDLETIME b").integer() >= 4999);
        client.script(&format!(
            r#"GET b => one
               RESTORE b 1 "{payload}" ABSTTL REPLACE => +OK
               EXISTS b => :0
               CONFIG SET maxmemory-policy allkeys-lfu => +OK
               RESTORE b 0 "{payload}" FREQ 100 => +OK"#
        ));
        // The counter loses one when a minute turns.
        assert!((99..=100).contains(&client.run("OBJECT FREQ b").integer()));
    });
}
