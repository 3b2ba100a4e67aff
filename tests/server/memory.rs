//! The memory policy as users see it: what stays in RAM, and how much RAM the process takes.

use std::ops::Range;

use crate::support::{Client, Mode, Server, encode, eventually, in_both_modes};

const MB: u64 = 1 << 20;

fn each_key(client: &mut Client, keys: Range<u64>, words: impl Fn(u64) -> Vec<String>) {
    client.pipeline(keys, |key| encode(&words(key)), |_, _| ());
}

fn resident_values(client: &mut Client, keys: Range<u64>) -> u64 {
    let mut count = 0;
    let request = |key| encode(&["DEBUG", "OBJECT", &format!("key:{key}")]);
    client.pipeline(keys, request, |_, it| count += u64::from(!it.text().contains("swapped at")));
    count
}

#[test]
fn a_scan_leaves_the_hot_values_in_ram_and_stays_once_there_is_room() {
    const KEYS: u64 = 10_000;
    const HOT: Range<u64> = 0..500;
    in_both_modes("--vm-max-memory 12mb --vm-pages 1000000", |server| {
        let mut client = server.client();
        client.fill(0..KEYS, 4000, 0);
        eventually("a hot set in RAM", || {
            client.check(HOT, 4000, 0);
            resident_values(&mut client, HOT) == HOT.end
        });
        client.check(HOT.end..KEYS, 4000, 0);
        assert!(resident_values(&mut client, HOT) >= HOT.end * 9 / 10);
        assert!(client.stat("vm_stats_passed_through") > KEYS / 2);

        client.expect("MULTI", "+OK");
        client.expect("DEBUG SWAPIN key:5000", "+QUEUED");
        client.expect("DEBUG OBJECT key:5000", "+QUEUED");
        assert!(client.run("EXEC").to_string().contains("refcount"));

        client.expect("CONFIG SET vm-max-memory 1gb", "+OK");
        client.check(0..KEYS, 4000, 0);
        assert_eq!(client.stat("vm_stats_swapped_objects"), 0);
    });
}

#[test]
fn ram_comes_back_after_most_keys_are_deleted_and_is_used() {
    const KEYS: u64 = 40_000;
    // Keys this long fill RAM as a million short ones would.
    let name = |key: u64| format!("{key:02000}");
    in_both_modes("--vm-max-memory 32mb", |server| {
        let mut client = server.client();
        each_key(&mut client, 0..KEYS, |key| vec!["SET".into(), name(key), "1".into()]);
        client.await_info("vm_state", "keys_exceed_limit");
        let most = |number: u64| vec!["DEL".into(), name(number + number / 9 + 1)];
        each_key(&mut client, 0..KEYS / 10 * 9, most);
        eventually("RAM given back", || {
            client.stat("used_memory_rss") < 60 * MB && client.stat("vm_swap_threshold") > 22 * MB
        });
        client.await_info("vm_state", "ok");
        client.fill(0..2000, 4000, 0);
        assert_eq!(resident_values(&mut client, 0..2000), 2000);
    });
}

#[test]
fn an_idle_server_gives_free_pages_back_and_lets_no_huge_pages_refill_them() {
    let allows_huge_pages = |server: &Server| {
        let path = format!("/proc/{}/status", server.pid().as_raw_nonzero());
        !std::fs::read_to_string(path).unwrap().contains("THP_enabled:\t0")
    };
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    let at_start = client.stat("used_memory_rss");
    client.fill(0..2000, 40_000, 0);
    client.expect("FLUSHALL", "+OK");
    eventually("RAM given back", || client.stat("used_memory_rss") < at_start + 16 * MB);
    eventually("no more huge pages", || !allows_huge_pages(&server));

    let server = Server::start(Mode::NoVm, "--disable-thp yes");
    eventually("no huge pages", || !allows_huge_pages(&server));
}

#[test]
fn a_value_that_compresses_well_costs_no_more_ram_than_its_key() {
    const KEYS: u64 = 4000;
    in_both_modes("", |server| {
        let mut client = server.client();
        let mut used_with = |value: String| {
            each_key(&mut client, 0..KEYS, |key| {
                vec!["SET".into(), key.to_string(), value.clone()]
            });
            client.await_info("vm_stats_swapped_objects", KEYS);
            client.stat("used_memory") - client.stat("mem_clients_normal")
        };
        let with_short_values = used_with("a".repeat(100));
        assert!(used_with("a".repeat(6000)) < with_short_values + KEYS * 20);
    });
}

#[test]
fn counters_are_swapped_only_on_request() {
    in_both_modes("--vm-max-memory 1", |server| {
        let mut client = server.client();
        each_key(&mut client, 0..100, |key| vec!["INCR".into(), format!("counter:{key}")]);
        client.fill(0..100, 100, 0);
        client.await_info("vm_stats_swapped_objects", 100);
        assert_eq!(resident_values(&mut client, 0..100), 0);
        client.expect("DEBUG SWAPOUT counter:0", "+OK");
        client.call(&[b"APPEND", b"counter:1", &[b'0'; 100]]);
        client.await_info("vm_stats_swapped_objects", 102);
        client.expect("CONFIG SET vm-max-memory 0", "+OK");
        client.await_info("vm_stats_swapped_objects", 200);
    });
}
