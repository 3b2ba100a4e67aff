//! Sorted-set commands, packed and large, with every value swapped before each.

use std::collections::BTreeMap;

use crate::support::{Reply, in_both_modes};

fn in_both_forms(script: &str) {
    in_both_modes("", |server| {
        for entries in [128, 0] {
            let mut client = server.client();
            client.expect("FLUSHALL", "+OK");
            client.expect(&format!("CONFIG SET zset-max-listpack-entries {entries}"), "+OK");
            client.script(script);
        }
    });
}

#[test]
fn zadd_obeys_its_options() {
    in_both_forms(
        "ZADD z XX 1 a => :0
         EXISTS z => :0
         ZADD z 3 a 2 b 1 a => :2
         ZADD z NX 5 a 3 c => :1
         ZADD z XX CH 2 b 4 c 9 d => :1
         ZADD z GT CH 0 a 2.5 b => :1
         ZADD z LT INCR 1 a => nil
         ZINCRBY z inf c => inf
         ZINCRBY z -inf c => -ERR resulting score is not a number (NaN)
         ZADD z 7 a nan b => -ERR value is not a valid float
         ZADD z NX XX 1 a => -ERR XX and NX options at the same time are not compatible
         ZADD z GT LT 1 a => -ERR GT, LT, and/or NX options at the same time are not compatible
         ZADD z INCR 1 a 2 b => -ERR INCR option supports a single increment-element pair
         ZMSCORE z a b c d => [1 2.5 inf nil]
         ZREVRANK z a WITHSCORE => [:2 1]
         ZRANK z d WITHSCORE => nil[]
         ZREM z a b c d => :3
         EXISTS z => :0",
    );
}

#[test]
fn ranges_are_read_stored_and_removed() {
    in_both_forms(
        "ZADD z 1 a 2 b 3 c 4 d 5 e => :5
         ZRANGE z 1 -3 WITHSCORES => [b 2 c 3]
         ZREVRANGE z 0 1 => [e d]
         ZRANGE z +inf (1 BYSCORE REV LIMIT 1 2 => [d c]
         ZRANGEBYSCORE z -inf 1e999 LIMIT 3 -1 => [d e]
         ZRANGEBYSCORE z 1 5 LIMIT -1 2 => []
         ZCOUNT z (1 3 => :2
         ZCOUNT z 1 nan => -ERR min or max is not a float
         ZRANGE z 0 1 LIMIT 0 1 => -ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX
         ZRANGESTORE z z 0 2 REV => :3
         ZREMRANGEBYSCORE z (3 4 => :1
         ZSCAN z 0 MATCH e => [0 [e 5]]
         ZRANGESTORE z missing 0 -1 => :0
         EXISTS z => :0
         ZADD names 0 a 0 b 0 c 0 d => :4
         ZREVRANGEBYLEX names (d - LIMIT 0 2 => [c b]
         ZLEXCOUNT names a + => -ERR min or max not valid string range item
         ZREMRANGEBYLEX names [b (d => :2
         ZREMRANGEBYRANK names 0 -1 => :2
         EXISTS names => :0",
    );
}

#[test]
fn members_are_popped_from_either_end() {
    in_both_forms(
        "ZADD z 1 a 2 b 3 c 4 d 5 e 6 f => :6
         ZPOPMIN z 0 => []
         ZPOPMIN z -1 => -ERR value is out of range, must be positive
         ZPOPMAX z 2 => [f 6 e 5]
         BZPOPMIN missing z 0 => [z a 1]
         ZMPOP 2 missing z MAX => [z [[d 4]]]
         BZMPOP 0 1 z MIN COUNT 9 => [z [[b 2] [c 3]]]
         ZMPOP 1 z MIN => nil[]
         ZPOPMIN z => []",
    );
}

#[test]
fn sorted_and_plain_sets_are_combined() {
    in_both_forms(
        "ZADD x 1 a 2 b inf c => :3
         ZADD y 10 b -inf c 30 d => :3
         SADD s a b => :2
         SET text a => +OK
         ZUNION 2 x y WITHSCORES => [c 0 a 1 b 12 d 30]
         ZINTER 3 x y s WEIGHTS 1 2 50 AGGREGATE MAX WITHSCORES => [b 50]
         ZDIFF 3 y s missing => [c d]
         ZDIFF 2 s y WITHSCORES => [a 1]
         ZINTERCARD 2 x y LIMIT 1 => :1
         ZUNION 2 x text NONSENSE => -WRONGTYPE Operation against a key holding the wrong kind of value
         ZUNION 3 x y => -ERR syntax error
         ZDIFF 0 x => -ERR at least 1 input key is needed for 'zdiff' command
         ZUNIONSTORE text 1 x WEIGHTS 0 => :3
         ZRANGE text 0 -1 WITHSCORES => [a 0 b 0 c 0]
         ZINTERSTORE x 2 x missing => :0
         EXISTS x => :0",
    );
}

#[test]
fn resp3_pairs_members_with_doubles() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.run("HELLO 3");
        client.script(
            "ZADD z 1.5 a 2 b 3 c => :3
             ZSCORE z a => ,1.5
             ZRANGE z 0 1 WITHSCORES => [[a ,1.5] [b ,2]]
             ZPOPMIN z => [a ,1.5]
             ZPOPMIN z 1 => [[b ,2]]
             ZRANDMEMBER z -2 WITHSCORES => [[c ,3] [c ,3]]
             ZSCAN z 0 => [0 [c 3]]",
        );
    });
}

#[test]
fn zscan_visits_all_of_a_large_set() {
    in_both_modes("", |server| {
        let mut client = server.client();
        let all: BTreeMap<_, _> = (0..500).map(|n| (format!("m{n}"), format!("{n}.5"))).collect();
        let pairs: Vec<_> = all.iter().map(|(member, score)| format!("{score} {member}")).collect();
        client.expect(&format!("ZADD z {}", pairs.join(" ")), ":500");
        let (mut seen, mut cursor) = (BTreeMap::new(), None);
        while cursor.as_deref() != Some("0") {
            client.swap_all_out();
            let page = client.run(&format!("ZSCAN z {} COUNT 50", cursor.unwrap_or("0".into())));
            let items: Vec<_> = page.items()[1].items().iter().map(Reply::text).collect();
            seen.extend(items.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())));
            cursor = Some(page.items()[0].text());
        }
        assert_eq!(seen, all);
    });
}

#[test]
fn a_blocked_pop_is_served_and_every_change_is_announced() {
    in_both_modes("", |server| {
        let (mut client, mut waiter, mut listener) =
            (server.client(), server.client(), server.client());
        client.expect("CONFIG SET notify-keyspace-events KA", "+OK");
        listener.run("SUBSCRIBE __keyspace@0__:z");
        waiter.send("BZPOPMAX other z 0");
        client.await_info("blocked_clients", 1);
        client.expect("ZADD z 1 a 2 b", ":2");
        assert_eq!(waiter.receive().to_string(), "[z b 2]");
        client.script(
            "ZADD z 1 a => :0
             ZREM z b => :0
             ZINCRBY z 1 a => 2
             ZUNIONSTORE z 1 z => :1
             ZREMRANGEBYSCORE z 2 2 => :1
             BZMPOP 0.001 1 z MIN => nil[]",
        );
        for event in ["zadd", "zpopmax", "zincr", "zunionstore", "zremrangebyscore", "del"] {
            assert_eq!(listener.receive().items()[2].text(), event);
        }
    });
}
