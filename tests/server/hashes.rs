//! Hash commands, with every value swapped before each.

use std::collections::BTreeSet;

use crate::support::{Reply, in_both_modes};

#[test]
fn fields_are_set_read_and_removed() {
    for directives in ["", "--hash-max-listpack-entries 0"] {
        in_both_modes(directives, |server| {
            server.client().script(
                "HSET h a 1 b 2 a three => :2
                 HSET h c 1 d => -ERR wrong number of arguments for 'hset' command
                 HMSET h b 20 => +OK
                 HSETNX h a x => :0
                 HSETNX h c x => :1
                 HMGET h a none b => [three nil 20]
                 HSTRLEN h a => :5
                 HEXISTS h d => :0
                 HDEL h b c none => :2
                 HLEN h => :1
                 HGETALL h => [a three]
                 HKEYS h => [a]
                 HVALS h => [three]
                 HRANDFIELD h -2 WITHVALUES => [a three a three]
                 HDEL h a => :1
                 EXISTS h => :0",
            );
        });
    }
}

#[test]
fn a_refused_increment_changes_nothing() {
    in_both_modes("", |server| {
        server.client().script(
            "HINCRBYFLOAT h f inf => -ERR value is NaN or Infinity
             HINCRBYFLOAT h f x => -ERR value is not a valid float
             EXISTS h => :0
             HINCRBY h n 9223372036854775807 => :9223372036854775807
             HINCRBY h n 1 => -ERR increment or decrement would overflow
             HINCRBYFLOAT h f 0.1 => 0.1
             HINCRBYFLOAT h f 0.2 => 0.3
             HINCRBY h f 1 => -ERR hash value is not an integer
             HSET h t text i inf => :2
             HINCRBYFLOAT h t 1 => -ERR hash value is not a float
             HINCRBYFLOAT h i 1 => -ERR increment would produce NaN or Infinity
             HVALS h => [9223372036854775807 0.3 text inf]",
        );
    });
}

#[test]
fn resp3_gets_maps_and_pairs() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.run("HELLO 3");
        client.script(
            "HGETALL h => %[]
             HSET h a 1 => :1
             HGETALL h => %[a 1]
             HRANDFIELD h 5 WITHVALUES => [[a 1]]
             HSCAN h 0 => [0 [a 1]]",
        );
    });
}

#[test]
fn a_scan_finds_every_field_though_the_hash_swaps_between_steps() {
    in_both_modes("", |server| {
        let mut client = server.client();
        let pairs: String = (0..1000).map(|n| format!(" f{n} f{n}")).collect();
        client.expect(&format!("HSET h{pairs}"), ":1000");
        let (mut cursor, mut seen, mut steps) = ("0".to_owned(), BTreeSet::new(), 0);
        while steps == 0 || cursor != "0" {
            client.swap_all_out();
            let page = client.run(&format!("HSCAN h {cursor} MATCH *7 COUNT 100"));
            seen.extend(page.items()[1].items().iter().map(Reply::text));
            (cursor, steps) = (page.items()[0].text(), steps + 1);
        }
        assert!(steps > 1);
        assert_eq!(seen, (7..1000).step_by(10).map(|n| format!("f{n}")).collect());
    });
}
