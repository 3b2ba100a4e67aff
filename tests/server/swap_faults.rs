//! A swap file that is full, fragmented, failing or damaged.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::Command;
use std::time::SystemTime;

use rustix::process::{Resource, Rlimit, prlimit};

use crate::support::{Client, Mode, Reply, Server, encode, eventually, in_both_modes, noise};

fn swap_file(server: &Server) -> File {
    File::options().read(true).write(true).open(server.path("pagedis.swap")).unwrap()
}

fn delete(client: &mut Client, keys: std::ops::Range<u64>) {
    client.pipeline(
        keys,
        |key| encode(&["DEL", &format!("key:{key}")]),
        |_, reply| assert_eq!(reply.integer(), 1),
    );
}

/// Changes whenever the swap file is read, written or punched.
fn activity(server: &Server, client: &mut Client) -> ([u64; 2], SystemTime) {
    let counts =
        ["vm_stats_swappin_count", "vm_stats_written_bytes"].map(|field| client.stat(field));
    (counts, swap_file(server).metadata().unwrap().modified().unwrap())
}

/// Waits until the server has had several ticks in which to do something.
fn let_ticks_pass(client: &mut Client) {
    client.expect("BLPOP nothing 0.5", "nil[]");
}

#[test]
fn a_full_file_keeps_values_in_ram_until_pages_are_freed() {
    in_both_modes("--vm-pages 16384", |server| {
        let mut client = server.client();
        client.fill(0..2000, 1000, 0);
        client.await_info("vm_state", "full");
        eventually("a file in full use", || client.stat("vm_stats_used_pages") > 16_000);
        client.check(0..2000, 1000, 0);

        let_ticks_pass(&mut client);
        let before = activity(server, &mut client);
        let_ticks_pass(&mut client);
        assert_eq!(activity(server, &mut client), before, "it spins");

        delete(&mut client, 0..1500);
        client.await_info("vm_stats_swapped_objects", 500);
        client.await_info("vm_state", "ok");
        client.check(1500..2000, 1000, 0);
        assert_eq!(server.log().matches("The swap file is full").count(), 1);
    });
}

#[test]
fn a_file_that_fills_up_is_announced_and_can_be_grown() {
    for checkpoints in ["", "--appendonly yes --vm-checkpoints yes"] {
        in_both_modes(&format!("--vm-pages 16384 {checkpoints}"), |server| {
            let mut client = server.client();
            client.fill(0..2000, 1000, 0);
            client.await_info("vm_state", "full");
            eventually("the warning", || server.log().contains("% full: "));
            for (pages, cause) in [("16383", "can only be raised"), ("1099511627777", "between")] {
                let refusal = client.run(&format!("CONFIG SET vm-pages {pages}")).to_string();
                assert!(refusal.contains(cause), "{refusal}");
            }
            client.expect("CONFIG SET vm-pages 100000", "+OK");
            assert_eq!(swap_file(server).metadata().unwrap().len(), 64 * 100_000);
            assert_eq!(client.stat("vm_conf_pages"), 100_000);
            client.await_info("vm_stats_swapped_objects", 2000);
            client.await_info("vm_state", "ok");
            client.check(0..2000, 1000, 0);
            let verify = ["verify", "--server", &format!("127.0.0.1:{}", server.port)];
            let verdict = Command::new(env!("CARGO_BIN_EXE_pagedis-swap")).args(verify).output();
            assert!(verdict.as_ref().unwrap().status.success(), "{verdict:?}");
        });
    }
}

#[test]
fn a_file_that_its_disk_cannot_hold_is_warned_of() {
    let room = rustix::fs::statvfs(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let megabytes = (room.f_blocks * room.f_frsize) >> 20;
    let server = Server::start(Mode::Threaded, "--vm-page-size 1mb --vm-pages 8");
    assert!(!server.log().contains("file system has only"));
    server.client().expect(&format!("CONFIG SET vm-pages {}", megabytes + 100), "+OK");
    assert!(server.log().contains("file system has only"));
}

#[test]
fn the_others_are_swapped_once_an_element_that_filled_the_file_is_gone() {
    in_both_modes("--vm-pages 16384", |server| {
        let mut client = server.client();
        client.call(&[b"RPUSH", b"giant", &noise(0, 2 << 20)]);
        client.await_info("vm_state", "full");
        client.fill(0..500, 1000, 0);
        client.expect("DEBUG SWAPOUT giant", "-ERR The swap file is full");
        client.expect("DEL giant", ":1");
        client.await_info("vm_stats_swapped_objects", 500);
        client.await_info("vm_state", "ok");
        client.check(0..500, 1000, 0);
    });
}

#[test]
fn failed_writes_lose_nothing_and_swapping_resumes_by_itself() {
    in_both_modes("", |server| {
        let limit_files = |current| {
            prlimit(Some(server.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap()
        };
        let mut client = server.client();
        limit_files(Some(500_000));
        client.fill(0..2000, 1000, 0);
        client.await_info("vm_state", "failing");
        client.check(0..2000, 1000, 0);

        limit_files(None);
        client.await_info("vm_stats_swapped_objects", 2000);
        assert_eq!(client.info("vm_state"), "ok");
        client.check(0..2000, 1000, 0);
        assert_eq!(
            server.log().matches("Writing to the swap file failed: File too large").count(),
            1
        );
    });
}

/// After `damage`, each key gives its value or an error that says `cause`, and can be replaced.
fn survives(cause: &str, damage: impl Fn(&File, &mut Client)) {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.fill(0..200, 1000, 0);
        client.await_info("vm_stats_swapped_objects", 200);
        damage(&swap_file(server), &mut client);
        let (mut damaged, mut causes) = (Vec::new(), String::new());
        client.pipeline(
            0..200,
            |key| encode(&["GET", &format!("key:{key}")]),
            |key, reply| match reply {
                Reply::Error(error) if error.starts_with("IOERR") => {
                    damaged.push(key);
                    causes += &error;
                }
                reply => assert_eq!(reply, Reply::Bulk(noise(key, 1000))),
            },
        );
        assert!(causes.contains(cause), "{causes}");
        assert_eq!(client.stat("vm_stats_read_errors"), damaged.len() as u64);
        assert!(
            server
                .log()
                .contains(&format!("key \"key:{}\" in database 0 cannot be read", damaged[0]))
        );

        client.expect(&format!("DEL key:{}", damaged[0]), ":1");
        client.fill(0..200, 1000, 1);
        client.await_info("vm_stats_swapped_objects", 200);
        client.check(0..200, 1000, 1);
    });
}

#[test]
fn flipped_bits_are_an_error_for_their_keys_alone() {
    survives("checksum mismatch", |file, _| {
        for offset in (5000..150_000).step_by(9973) {
            let mut byte = [0];
            file.read_exact_at(&mut byte, offset).unwrap();
            file.write_all_at(&[byte[0] ^ 4], offset).unwrap();
        }
    });
}

#[test]
fn a_truncated_file_is_an_error_for_the_keys_that_were_cut() {
    survives("truncated", |file, _| file.set_len(100_000).unwrap());
}

#[test]
fn values_swapped_after_a_truncation_are_sound_at_any_page_size() {
    for page_size in [100, 16_384, 1 << 20] {
        in_both_modes(&format!("--vm-page-size {page_size} --vm-pages 100"), |server| {
            swap_file(server).set_len(100).unwrap();
            server.client().script("SET k v => +OK \n GET k => v");
        });
    }
}

#[test]
fn a_write_that_never_reached_the_disk_does_not_bring_an_old_value_back() {
    survives("older record", |file, client| {
        let mut rewrite = |seed| {
            client.expect("FLUSHALL", "+OK");
            for key in 0..200 {
                client.fill(key..key + 1, 1000, seed);
                client.run(&format!("DEBUG SWAPOUT key:{key}"));
            }
            client.await_info("vm_stats_swapped_objects", 200);
        };
        rewrite(7);
        let mut old_records = vec![0; 50_000];
        file.read_exact_at(&mut old_records, 0).unwrap();
        rewrite(0);
        file.write_all_at(&old_records, 0).unwrap();
    });
}

#[test]
fn swapping_keeps_up_while_ever_larger_values_fragment_the_file() {
    const FILE_BYTES: usize = 32 << 20;
    in_both_modes("--vm-max-memory 3mb --vm-page-size 256 --vm-pages 131072", |server| {
        let (mut client, mut random) = (server.client(), fastrand::Rng::with_seed(1));
        let (mut live, mut live_bytes, mut next_key) = (Vec::<(u64, usize)>::new(), 0, 0);
        for size in [2000, 7000, 30_000, 100_000, 256 << 10] {
            for _ in 0..FILE_BYTES * 7 / 10 / size {
                while live_bytes + size > FILE_BYTES * 7 / 10 {
                    let (key, size) = live.swap_remove(random.usize(..live.len()));
                    delete(&mut client, key..key + 1);
                    live_bytes -= size;
                }
                client.fill(next_key..next_key + 1, size, 0);
                live.push((next_key, size));
                (live_bytes, next_key) = (live_bytes + size, next_key + 1);
            }
            eventually("memory at the limit", || client.stat("used_memory") <= 3 << 20);
        }
        assert!(!server.log().contains("The swap file is full"));
        live.iter().for_each(|&(key, size)| client.check(key..key + 1, size, 0));
    });
}

#[test]
fn mass_deletion_gives_disk_blocks_back_and_then_all_is_quiet() {
    in_both_modes("", |server| {
        let mut client = server.client();
        let disk_bytes = || swap_file(server).metadata().unwrap().blocks() * 512;
        client.fill(0..2000, 20_000, 0);
        client.await_info("vm_stats_swapped_objects", 2000);
        assert!(disk_bytes() >= 40_000_000);
        delete(&mut client, 0..1800);
        eventually("fewer blocks", || disk_bytes() < 6_000_000);
        client.check(1800..2000, 20_000, 0);

        let_ticks_pass(&mut client);
        let before = activity(server, &mut client);
        let_ticks_pass(&mut client);
        assert_eq!(activity(server, &mut client), before);
    });
}
