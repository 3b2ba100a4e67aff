//! Strings that stay compressed on their way from the swap file to a dump and back.

use std::ops::Range;

use crate::support::{Client, Reply, encode, in_both_modes, noise};

const DEBUG: &str = "--enable-debug-command yes";

/// Each stretch of noise is followed by half of itself.
fn text(key: u64, length: usize) -> Vec<u8> {
    let noise = noise(key, length / 3 * 2);
    noise.chunks(100).flat_map(|it| [it, &it[..it.len() / 2]]).collect::<Vec<_>>().concat()
}

fn fill(client: &mut Client, keys: Range<u64>, length: usize) {
    let set =
        |key: u64| encode(&[b"SETEX", key.to_string().as_bytes(), b"9999", &text(key, length)]);
    client.pipeline(keys, set, |_, reply| assert_eq!(reply.to_string(), "+OK"));
}

fn check(client: &mut Client, keys: Range<u64>, length: usize) {
    let get = |key: u64| encode(&["GET", &key.to_string()]);
    client.pipeline(keys, get, |key, reply| {
        assert!(reply == Reply::Bulk(text(key, length)), "{key}")
    });
    assert!(client.run("TTL 0").integer() > 9000);
}

#[test]
fn they_survive_a_reload_whether_the_file_has_room_is_full_or_fails() {
    // The loader runs 3 MB ahead before it learns that RAM is full.
    const KEYS: Range<u64> = 0..8000;
    for (pages, file_limit) in [(1_000_000, None), (150_000, None), (1_000_000, Some(6 << 20))] {
        in_both_modes(&format!("{DEBUG} --vm-page-size 32 --vm-pages {pages}"), |server| {
            let mut client = server.client();
            fill(&mut client, KEYS, 1500);
            client.expect("SAVE", "+OK");
            server.limit_file_size(file_limit);
            client.expect("DEBUG RELOAD NOSAVE", "+OK");
            assert_eq!(client.stat("vm_stats_write_errors") > 0, file_limit.is_some());
            check(&mut client, KEYS, 1500);
            server.limit_file_size(None);
            client.expect("DEBUG RELOAD", "+OK");
            check(&mut client, KEYS, 1500);
            client.expect("FLUSHALL", "+OK");
            client.await_info("vm_stats_used_pages", 0);
            assert_eq!(client.stat("vm_stats_swapped_objects"), 0);
        });
    }
}

#[test]
fn a_dump_is_compressed_only_if_that_is_asked_for() {
    in_both_modes("", |server| {
        let mut client = server.client();
        fill(&mut client, 0..100, 1500);
        client.await_info("vm_stats_swapped_objects", 100);
        for (compression, sizes) in [("yes", 100_000..120_000), ("no", 150_000..160_000)] {
            client
                .script(&format!("CONFIG SET rdbcompression {compression} => +OK \n SAVE => +OK"));
            assert!(sizes.contains(&server.path("dump.rdb").metadata().unwrap().len()));
        }
    });
}
