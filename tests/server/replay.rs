//! The AOF's commands take the same path as a client's.

use crate::append_only::{ON, aof_of, with_increment};
use crate::support::{Mode, encode, noise};

#[test]
fn values_are_swapped_in_together_as_for_a_pipeline() {
    const HASHES: u64 = 4000;
    const ROUNDS: u64 = 4;
    let mut increment = Vec::new();
    for hash in 0..HASHES {
        let key = format!("hash:{hash}");
        increment.extend(encode(&[b"HSET", key.as_bytes(), b"filler", &noise(hash, 1000)]));
    }
    for hash in (0..HASHES * ROUNDS).map(|step| step * 7919 % HASHES) {
        increment.extend(aof_of(&format!("HINCRBY hash:{hash} count 1")));
    }
    let mut server = with_increment(&increment);
    for mode in [Mode::Blocking, Mode::Threaded] {
        let mut client = server.restart(mode, ON).unwrap();
        if mode == Mode::Threaded {
            let (reads, waits) =
                (client.stat("vm_stats_waited_loads"), client.stat("vm_stats_parks"));
            assert!(reads > HASHES / 2 && reads > 16 * waits, "{reads} reads in {waits} waits");
            assert_eq!(client.stat("vm_stats_blocking_swapins"), 0);
        }
        assert!(!client.run("INFO commandstats").text().contains("hincrby"));
        client.pipeline(
            0..HASHES,
            |hash| aof_of(&format!("HGET hash:{hash} count")),
            |hash, count| assert_eq!(count.text(), ROUNDS.to_string(), "hash:{hash}"),
        );
    }
}

#[test]
fn scripts_are_replayed_even_on_a_read_only_replica() {
    let script = "return redis.call('incr', KEYS[1])";
    let commands = [encode(&["SCRIPT", "LOAD", script]), encode(&["EVAL", script, "1", "count"])];
    let mut server = with_increment(&commands.concat());
    server.restart(Mode::Threaded, ON).unwrap().expect("GET count", "1");
    let as_replica = format!("{ON} --replicaof 127.0.0.1 {}", crate::support::free_port());
    server.restart(Mode::Blocking, &as_replica).unwrap().expect("GET count", "1");
}

#[test]
fn a_command_that_is_no_write_stops_the_load() {
    for commands in ["SET a 1, CONFIG RESETSTAT", "MULTI, MULTI, SET a 1, EXEC"] {
        let printed = with_increment(&aof_of(commands)).restart(Mode::NoVm, ON).err().unwrap();
        assert!(printed.contains("has no place in a stream of writes"), "{printed}");
    }
}
