//! `maxmemory`, with and without swapping.

use std::ops::Range;

use crate::support::{Client, Mode, Reply, Server, encode, eventually, in_both_modes, noise};

const OUT_OF_MEMORY: &str = "-OOM command not allowed when used memory > 'maxmemory'.";

fn each_key(client: &mut Client, keys: Range<u64>, command: &str) -> Vec<Reply> {
    let request =
        |key: u64| encode(&command.replace('#', &key.to_string()).split(' ').collect::<Vec<_>>());
    let mut replies = Vec::new();
    client.pipeline(keys, request, |_, reply| replies.push(reply));
    replies
}

fn survivors(client: &mut Client, keys: Range<u64>) -> i64 {
    each_key(client, keys, "EXISTS key:#").iter().map(Reply::integer).sum()
}

/// Sets `maxmemory` to `bytes` below what is in use, and waits for eviction to get there.
fn squeeze(client: &mut Client, bytes: u64) {
    let limit = client.stat("used_memory") - bytes;
    client.expect(&format!("CONFIG SET maxmemory {limit}"), "+OK");
    client.await_info("current_eviction_exceeded_time", 0);
    eventually("memory at the limit", || client.stat("used_memory") <= limit + 20_000);
    client.expect("CONFIG SET maxmemory 0", "+OK");
}

#[test]
fn with_nothing_to_evict_only_commands_that_grow_are_refused() {
    for policy in ["noeviction", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"]
    {
        let server = Server::start(Mode::NoVm, &format!("--maxmemory-policy {policy}"));
        let mut client = server.client();
        client.fill(0..100, 1000, 0);
        client.expect("CONFIG SET maxmemory 1", "+OK");
        client.expect("SET new value", OUT_OF_MEMORY);
        client.expect("RPUSH list value", OUT_OF_MEMORY);
        client.check(0..100, 1000, 0);
        client.expect("DEL key:0", ":1");
        assert!(client.info("cmdstat_set").contains("rejected_calls=1,"));
        assert_eq!(client.stat("evicted_keys"), 0);
        eventually("time above the limit", || client.stat("current_eviction_exceeded_time") > 0);
        client.expect("CONFIG SET maxmemory 0", "+OK");
        client.expect("SET new value", "+OK");
    }
}

#[test]
fn each_policy_spares_the_keys_that_it_values() {
    // The commands are run on the keys to be spared, the first thousand of two.
    for (policy, commands) in [
        ("allkeys-lru", &["TOUCH key:#"][..]),
        ("volatile-lru", &["TOUCH key:#"]),
        ("allkeys-lfu", &["STRLEN key:#"; 3]),
        ("volatile-lfu", &["STRLEN key:#"; 3]),
        ("volatile-ttl", &["EXPIRE key:# 90000"]),
        ("volatile-random", &["PERSIST key:#"]),
    ] {
        let server = Server::start(Mode::NoVm, "--lfu-log-factor 0 --lfu-decay-time 0");
        let mut client = server.client();
        client.expect(&format!("CONFIG SET maxmemory-policy {policy}"), "+OK");
        client.fill(0..2000, 1000, 0);
        each_key(&mut client, 0..2000, "EXPIRE key:# 1000");
        client.expect("BLPOP nothing 0.02", "nil[]");
        commands.iter().for_each(|command| drop(each_key(&mut client, 0..1000, command)));
        squeeze(&mut client, 500_000);
        let (spared, others) =
            (survivors(&mut client, 0..1000), survivors(&mut client, 1000..2000));
        assert!(
            spared >= 990 && (400..600).contains(&others),
            "{policy} left {spared} and {others}"
        );
        assert_eq!(client.stat("evicted_keys") as i64, 2000 - spared - others);
    }
}

#[test]
fn writes_go_on_at_the_limit() {
    for policy in ["allkeys-random", "allkeys-lru", "allkeys-lfu"] {
        let server =
            Server::start(Mode::NoVm, &format!("--maxmemory 4mb --maxmemory-policy {policy}"));
        let mut client = server.client();
        client.fill(0..20_000, 500, 0);
        client.fill(0..20, 400_000, 0);
        assert!(client.stat("used_memory_peak") < 6 << 20, "{policy}");
        assert!(client.stat("evicted_keys") > 12_000, "{policy}");
    }
}

#[test]
fn hits_and_misses_are_counted() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.script("SET k v => +OK \n GET k => v \n GET no => nil \n EXISTS k no no => :1 \n APPEND k w => :2");
        assert_eq!((client.stat("keyspace_hits"), client.stat("keyspace_misses")), (2, 3));
        client.expect("CONFIG RESETSTAT", "+OK");
        assert_eq!((client.stat("keyspace_hits"), client.stat("vm_stats_swappin_count")), (0, 0));
    });
}

#[test]
fn a_swapped_key_keeps_its_access_data() {
    in_both_modes(
        "--maxmemory-policy allkeys-lfu --lfu-log-factor 0 --lfu-decay-time 0",
        |server| {
            let mut client = server.client();
            client.script("SET k v => +OK \n GET k => v \n GET k => v \n OBJECT FREQ k => :7");
            client.expect("CONFIG SET maxmemory-policy allkeys-lru", "+OK");
            eventually("a second's age", || client.run("OBJECT IDLETIME k").integer() >= 1);
            assert!(client.is_swapped("k"));
        },
    );
}

#[test]
fn swapping_comes_before_eviction_even_in_a_burst_with_a_lower_maxmemory() {
    for policy in ["noeviction", "allkeys-lru"] {
        in_both_modes(
            &format!("--vm-max-memory 1gb --maxmemory 6mb --maxmemory-policy {policy}"),
            |server| {
                std::thread::scope(|scope| {
                    for (keys, size) in
                        [(0..8000, 2000), (8000..8100, 200_000), (9000..15_000, 100)]
                    {
                        let mut client = server.client();
                        scope.spawn(move || {
                            client.fill(keys.clone(), size, 0);
                            client.check(keys, size, 0);
                        });
                    }
                });
                assert_eq!(server.client().stat("evicted_keys"), 0);
                assert_eq!(server.log().matches("maxmemory lowers the swap threshold").count(), 1);
            },
        );
    }
}

#[test]
fn eviction_starts_only_when_the_file_is_full_and_reads_nothing() {
    const PAGES: u64 = 65_536;
    for size in [300, 100_000] {
        let directives = format!(
            "--vm-page-size 256 --vm-pages {PAGES} --vm-max-memory 1gb --maxmemory 6mb --maxmemory-policy allkeys-lru"
        );
        in_both_modes(&directives, |server| {
            let (mut client, step) = (server.client(), (100_000 / size) as u64);
            let (mut keys, mut used_pages) = (0, 0);
            while client.stat("evicted_keys") == 0 {
                used_pages = client.stat("vm_stats_used_pages");
                client.fill(keys..keys + step, size, 0);
                keys += step;
            }
            assert!(used_pages > PAGES * 85 / 100, "{used_pages} pages");

            // Evicted keys' pages go to newer values, so the file stays in use.
            client.fill(keys..keys * 2, size, 0);
            assert!(client.stat("vm_stats_used_pages") > PAGES * 85 / 100);
            assert!(client.run("DBSIZE").integer() as u64 > keys * 85 / 100);
            assert_eq!(client.stat("vm_stats_swappin_count"), 0);
            assert!(survivors(&mut client, 0..keys / 2) < keys as i64 / 8);
        });
    }
}

#[test]
fn a_snapshot_does_not_make_a_full_file_evict_more() {
    let directives =
        "--vm-pages 131072 --vm-max-memory 4mb --maxmemory 5mb --maxmemory-policy allkeys-lru";
    in_both_modes(directives, |server| {
        let mut client = server.client();
        client.fill(0..8000, 2000, 0);
        let keys = client.run("DBSIZE").integer();
        assert!(keys < 8000);
        client.expect("BGSAVE", "+Background saving started");
        for first in (8000..10_000).step_by(50) {
            client.fill(first..first + 50, 2000, 0);
            let left = client.run("DBSIZE").integer();
            assert!(left > keys * 9 / 10, "{left} of {keys} keys are left");
        }
    });
}

#[test]
fn a_full_file_under_noeviction_refuses_writes_and_keeps_all() {
    in_both_modes("--vm-pages 32768 --vm-max-memory 1gb --maxmemory 4mb", |server| {
        let mut client = server.client();
        let is_refused = |key: &u64| {
            client.call(&[b"SET", format!("key:{key}").as_bytes(), &noise(*key, 5000)]).to_string()
                == OUT_OF_MEMORY
        };
        let stored = (0..10_000).find(is_refused).unwrap();
        assert_eq!(client.info("vm_state"), "full");
        client.check(0..stored, 5000, 0);
        each_key(&mut client, 0..stored / 2, "DEL key:#");
        client.fill(0..stored / 4, 5000, 1);
    });
}

#[test]
fn a_request_bigger_than_maxmemory_evicts_nothing_while_the_file_has_room() {
    in_both_modes("--maxmemory 4mb --maxmemory-policy allkeys-lru", |server| {
        let mut client = server.client();
        client.fill(0..1000, 100, 0);
        client.fill(1000..1002, 10 << 20, 0);
        client.check(1000..1002, 10 << 20, 0);
        let name = "k".repeat(500_000);
        let names = Vec::from_iter((0..4).map(|number| format!("{name}{number}"))).join(" ");
        client.expect(&format!("WATCH {names}"), "+OK");
        client.expect(&format!("BLPOP {names} 0.01"), "nil[]");
        client.expect("MULTI", "+OK");
        (0..100).for_each(|_| client.expect(&format!("ECHO {}", &name[..100_000]), "+QUEUED"));
        client.expect("DISCARD", "+OK");
        assert_eq!(client.stat("evicted_keys"), 0);
    });
}

#[test]
fn reading_more_than_maxmemory_at_once_evicts_nothing() {
    in_both_modes("--maxmemory 4mb --maxmemory-policy allkeys-lru", |server| {
        let (mut client, value) = (server.client(), "a".repeat(3500));
        each_key(&mut client, 0..4000, &format!("SET key:# {value}"));
        let keys: Vec<_> = (0..4000).map(|key| format!("key:{key}")).collect();
        let values = client.run(&format!("MGET {}", keys.join(" ")));
        assert!(values.items().iter().all(|found| found.text() == value));
        assert_eq!(client.stat("evicted_keys"), 0);
    });
}

#[test]
fn keys_that_alone_fill_ram_are_evicted() {
    in_both_modes("--maxmemory 3mb --maxmemory-policy allkeys-lru", |server| {
        let mut client = server.client();
        client.fill(0..80_000, 10, 0);
        assert!(client.stat("evicted_keys") > 0 && client.stat("used_memory") < 4 << 20);
        assert!(client.run("DBSIZE").integer() > 10_000);
    });
}

#[test]
fn a_failing_disk_costs_about_one_key_for_each_one_written() {
    for policy in ["allkeys-lru", "allkeys-random"] {
        let directives = format!("--vm-max-memory 4mb --maxmemory 6mb --maxmemory-policy {policy}");
        in_both_modes(&directives, |server| {
            let mut client = server.client();
            client.fill(0..5000, 4000, 0);
            // Victims are chosen by sampling, so a few old values may still be in RAM.
            let mut swapped = Vec::from_iter((0..3500).map(|number| format!("key:{number}")));
            swapped.retain(|key| client.is_swapped(key));
            assert!(swapped.len() > 3000);
            server.limit_file_size(Some(100_000));
            client.fill(5000..7000, 4000, 0);
            assert_eq!(client.info("vm_state"), "failing");
            let evicted = client.stat("evicted_keys");
            assert!(evicted < 2200, "{evicted} keys are gone");
            assert!(client.stat("used_memory") < 7 << 20);
            client.expect(&format!("EXISTS {}", swapped.join(" ")), &format!(":{}", swapped.len()));
        });
    }
}
