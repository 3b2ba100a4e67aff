//! Hash fields that expire: in packed hashes, tables and hashes in parts, with every value swapped.

use std::fs;

use crate::replication::follow;
use crate::support::datasets::{assert_holds, held_by, pipeline, random_field_writes};
use crate::support::{Client, Mode, Reply, Server, encode, eventually, in_both_modes};

const DEBUG: &str = "--enable-debug-command yes";
const TINY_PARTS: &str = "--hash-max-listpack-entries 0 --vm-part-size 128";

/// Makes these fields expired and not yet removed, and turns their removal in the background off.
fn let_lapse(client: &mut Client, key: &str, fields: &str) {
    let count = fields.split(' ').count();
    let expire = format!("HPEXPIRE {key} 1 FIELDS {count} {fields}");
    pipeline(client, &["DEBUG SET-ACTIVE-EXPIRE 0".into(), expire, "DEBUG SLEEP 0.003".into()]);
}

/// Sets the fields `0` and up.
fn fill(client: &mut Client, key: &str, count: usize, option: &str) {
    let pairs: String = (0..count).map(|field| format!(" {field} value-of-{field}")).collect();
    client.expect(&format!("HSETEX {key} {option} FIELDS {count}{pairs}"), ":1");
}

#[test]
fn expiry_is_set_kept_and_dropped() {
    for directives in ["", TINY_PARTS] {
        in_both_modes(directives, |server| {
            server.client().script(
                "HSETEX h PXAT 4000000000001 FIELDS 3 a 1 b 2 c 3 => :1
                 HSETEX h FNX FIELDS 2 c 0 d 0 => :0
                 HSETEX h NX FIELDS 1 d 0 => :0
                 HSET h b 20 d 4 => :1
                 HINCRBY h a 1 => :2
                 HINCRBYFLOAT h a 0.5 => 2.5
                 HSETEX h FXX KEEPTTL FIELDS 2 c 30 d 40 => :1
                 HPEXPIRETIME h FIELDS 5 a b c d e => [:4000000000001 :-1 :4000000000001 :-1 :-2]
                 HEXPIRETIME h FIELDS 1 a => [:4000000001]
                 HEXPIREAT h 4100000000 GT FIELDS 3 a b e => [:1 :0 :-2]
                 HPERSIST h FIELDS 3 b c e => [:-1 :1 :-2]
                 HGETEX h PERSIST FIELDS 2 a e => [2.5 nil]
                 HTTL h FIELDS 1 a => [:-1]
                 HEXPIRE h 0 FIELDS 2 a a => [:2 :-2]
                 HGETEX h EXAT 1 FIELDS 1 b => [20]
                 HEXPIRE h 1 FIELDS 2 c => -ERR The `numfields` parameter must match the number of arguments
                 HPEXPIREAT h 70368744177664 FIELDS 1 c => -ERR invalid expire time in 'hpexpireat' command
                 HGETDEL h FIELDS 3 c d c => [30 40 nil]
                 EXISTS h => :0",
            );
        });
    }
}

#[test]
fn no_command_sees_an_expired_field() {
    for directives in ["", TINY_PARTS] {
        in_both_modes(&format!("{DEBUG} {directives}"), |server| {
            let mut client = server.client();
            fill(&mut client, "h", 200, "");
            client.expect("RPUSH list h", ":1");
            let fields: Vec<_> = (1..200).map(|field| field.to_string()).collect();
            let_lapse(&mut client, "h", &fields.join(" "));
            client.script(
                "HGETALL h => [0 value-of-0]
                 HSCAN h 0 COUNT 1000 NOVALUES => [0 [0]]
                 HMGET h 0 1 1 => [value-of-0 nil nil]
                 HINCRBY h 2 5 => :5
                 HSETNX h 3 new => :1
                 HSET h 4 new => :1
                 HEXPIRE h 100 FIELDS 1 5 => [:-2]
                 HSETEX h KEEPTTL FIELDS 1 6 new => :1
                 HTTL h FIELDS 5 2 3 4 6 7 => [:-1 :-1 :-1 :-1 :-2]
                 SORT list BY nosort GET *->8 => [nil]
                 HLEN h => :196
                 HDEL h 2 3 4 6 => :4
                 HRANDFIELD h -2 => [0 0]
                 HLEN h => :1",
            );
            assert_eq!(client.stat("expired_subkeys"), 199);
            assert_eq!(client.info("db0"), "keys=2,expires=0,avg_ttl=0,subexpiry=0");
        });
    }
}

#[test]
fn the_background_reads_only_what_has_an_expired_field() {
    for mode in [Mode::Blocking, Mode::Threaded] {
        let server = Server::start(mode, &format!("{DEBUG} --vm-part-size 256"));
        let mut client = server.client();
        for key in 0..20 {
            fill(&mut client, &format!("small{key}"), 3, "EX 100000");
        }
        fill(&mut client, "big", 3000, "EX 100000");
        for (key, fields) in [("small0", "0 1 2"), ("small1", "1"), ("big", "7")] {
            let_lapse(&mut client, key, fields);
        }
        client.swap_all_out();
        client.script("CONFIG RESETSTAT => +OK \n DEBUG SET-ACTIVE-EXPIRE 1 => +OK");
        client.await_info("expired_subkeys", 5);
        assert_eq!(client.stat("vm_stats_swappin_count"), 3);
        let on_main_thread = if matches!(mode, Mode::Blocking) { 3 } else { 0 };
        assert_eq!(client.stat("vm_stats_blocking_swapins"), on_main_thread);
        client.script("EXISTS small0 => :0 \n HLEN small1 => :2 \n HLEN big => :2999");

        fill(&mut client, "big", 3000, "PX 1");
        client.await_info("db0", "keys=19,expires=0,avg_ttl=0,subexpiry=19");
        client.await_info("vm_stats_parts", 0);
    }
}

#[test]
fn expiry_follows_a_hash_wherever_it_goes() {
    for directives in ["", TINY_PARTS] {
        in_both_modes(&format!("{DEBUG} {directives}"), |server| {
            let mut client = server.client();
            fill(&mut client, "h", 100, "EX 100000");
            let_lapse(&mut client, "h", "1 2");
            let Reply::Bulk(payload) = client.run("DUMP h") else { panic!("there is no dump") };
            assert_eq!(client.call(&[b"RESTORE", b"restored", b"0", &payload]).to_string(), "+OK");
            client.script(
                "COPY h copy => :1 \n COPY h flushed DB 2 => :1 \n COPY h replaced => :1
                 EXPIRE h 100000 => :1 \n RENAME h renamed => +OK \n MOVE copy 1 => :1
                 SET replaced string => +OK \n SELECT 2 => +OK \n FLUSHDB => +OK
                 SWAPDB 1 2 => +OK \n DEBUG SET-ACTIVE-EXPIRE 1 => +OK",
            );
            client.await_info("expired_subkeys", 6);
            client.script("HLEN copy => :98 \n SELECT 0 => +OK \n HLEN renamed => :98 \n HLEN restored => :98");
            assert!(client.info("db0").ends_with("subexpiry=2"));
        });
    }
}

#[test]
fn watchers_subscribers_and_caches_hear_of_an_expired_field() {
    in_both_modes(&format!("{DEBUG} --notify-keyspace-events Khg"), |server| {
        let [mut client, mut subscriber, mut cache] = [(); 3].map(|()| server.client());
        subscriber.run("SUBSCRIBE __keyspace@0__:h");
        client.script("HSETEX h EX 100 FIELDS 1 a 1 => :1 \n HPERSIST h FIELDS 1 a => [:1]");
        let_lapse(&mut client, "h", "a");
        cache.run("HELLO 3");
        cache.script("CLIENT TRACKING ON => +OK \n HLEN h => :1");
        client.expect("WATCH h other", "+OK");
        assert_eq!([client.stat("watching_clients"), client.stat("total_watched_keys")], [1, 2]);
        client.expect("DEBUG SET-ACTIVE-EXPIRE 1", "+OK");
        for event in ["hset", "hexpire", "hpersist", "hexpire", "hexpired", "del"] {
            assert_eq!(subscriber.receive().items()[2].text(), event);
        }
        assert_eq!(cache.receive().to_string(), ">[invalidate [h]]");
        client.expect("MULTI", "+OK");
        assert!(!matches!(client.run("EXEC"), Reply::Many(..)));
    });
}

#[test]
fn a_replica_hides_expired_fields_until_its_primary_removes_them() {
    let primary = Server::start(Mode::Threaded, DEBUG);
    let replica = Server::start(Mode::Threaded, &format!("{TINY_PARTS} --replica-read-only no"));
    let (mut writer, mut reader) = (primary.client(), follow(&replica, &primary));
    fill(&mut writer, "h", 100, "");
    let fields: Vec<_> = (1..100).map(|field| field.to_string()).collect();
    let_lapse(&mut writer, "h", &fields.join(" "));
    writer.expect("WAIT 1 0", ":1");
    reader.script(
        "HGET h 1 => nil \n HKEYS h => [0] \n HRANDFIELD h 5 => [0] \n HTTL h FIELDS 1 2 => [:-2]
         HLEN h => :100 \n HSETEX own PX 1 FIELDS 1 a 1 => :1",
    );
    eventually("the removal of its own field", || reader.run("EXISTS own").integer() == 0);
    writer.script("HINCRBY h 1 7 => :7 \n DEBUG SET-ACTIVE-EXPIRE 1 => +OK");
    eventually("the primary's removals", || reader.run("HLEN h").integer() == 2);
    reader.script("HGET h 1 => 7 \n HTTL h FIELDS 1 1 => [:-1]");
}

#[test]
fn dumps_the_aof_and_a_full_sync_keep_every_expiry() {
    let random = &mut fastrand::Rng::with_seed(1);
    let mut server = Server::start(Mode::Threaded, "--appendonly yes");
    let mut client = server.client();
    fill(&mut client, "read-in-pieces", 9_000, "EX 100000");
    pipeline(&mut client, &random_field_writes(random, 400));
    let expected = held_by(&mut client);
    let replica = Server::start(Mode::Blocking, "");
    assert_holds(&mut follow(&replica, &server), &expected);

    let mut client = server.restart(Mode::Blocking, "--appendonly yes").unwrap();
    assert_holds(&mut client, &expected);
    client.expect("SAVE", "+OK");
    assert!(fs::read(server.path("dump.rdb")).unwrap().starts_with(b"REDIS0012"));
    fs::remove_dir_all(server.path("appendonlydir")).unwrap();
    let mut client = server.restart(Mode::Threaded, "").unwrap();
    assert_holds(&mut client, &expected);

    client.script(
        "FLUSHALL => +OK \n HSETEX h EX 100 FIELDS 1 a 1 => :1 \n HPERSIST h FIELDS 1 a => [:1]
         SAVE => +OK",
    );
    assert!(fs::read(server.path("dump.rdb")).unwrap().starts_with(b"REDIS0010"));
}

#[test]
fn a_replayed_write_finds_a_field_that_has_expired_since() {
    let mut server = Server::unstarted();
    let lines =
        ["HSET h a 1 b 1", "HPEXPIREAT h 5 FIELDS 2 a b", "HINCRBY h a 1", "HPERSIST h FIELDS 1 a"];
    let words = lines.map(|line| encode(&Vec::from_iter(line.split(' '))));
    fs::write(server.path("appendonly.aof"), words.concat()).unwrap();
    server.restart(Mode::Threaded, "--appendonly yes").unwrap().expect("HGETALL h", "[a 2]");
}

#[test]
fn the_dumps_of_redis_and_valkey_load() {
    for name in ["redis-7.4", "redis-8.8", "valkey-9.1"] {
        let mut server = Server::unstarted();
        let fixture = format!("{}/tests/fixtures/fields/{name}.rdb", env!("CARGO_MANIFEST_DIR"));
        fs::copy(fixture, server.path("dump.rdb")).unwrap();
        let mut client = server.restart(Mode::Threaded, "").unwrap();
        for key in ["small", "table"] {
            client.script(&format!(
                "HMGET {key} a b c => [1 two 3]
                 HPEXPIRETIME {key} FIELDS 3 a b c => [:4000000000123 :-1 :4100000000000]"
            ));
        }
        client.script("HTTL once FIELDS 1 a => [:-1] \n HMGET gone b => [2]");
        let lapses = client.run("HPEXPIRETIME gone FIELDS 1 a").items()[0].integer();
        assert_ne!(lapses, -1, "{name}");
    }
}

#[test]
fn a_restart_from_a_checkpoint_knows_what_expires_without_reading_it() {
    let directives = format!("{DEBUG} --appendonly yes --vm-checkpoints yes --vm-part-size 256");
    let mut server = Server::start(Mode::Threaded, &directives);
    let mut client = server.client();
    for (key, count) in [("small", 3), ("big", 500)] {
        fill(&mut client, key, count, "EX 100000");
        let_lapse(&mut client, key, "1");
    }
    client.swap_all_out();
    client.run("BGREWRITEAOF");
    client.await_info("aof_rewrite_scheduled", 0);
    client.await_info("aof_rewrite_in_progress", 0);
    let mut client = server.restart(Mode::Threaded, &directives).unwrap();
    client.await_info("expired_subkeys", 2);
    assert_eq!(client.stat("vm_stats_swappin_count"), 2);
    assert_eq!(client.info("db0"), "keys=2,expires=0,avg_ttl=0,subexpiry=2");
}
