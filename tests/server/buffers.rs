//! RSS stays within `vm-max-memory` + 48 MB whatever clients do, and they get the right replies.
//!
//! `PAGEDIS_FULL_SIZE=1` runs each case at a size that wants a release build.

use std::time::Duration;

use socket2::SockRef;

use crate::support::{Client, Mode, Reply, Server, encode, eventually, noise};

const MB: usize = 1 << 20;

fn sized<T>(small: T, full: T) -> T {
    if std::env::var_os("PAGEDIS_FULL_SIZE").is_some() { full } else { small }
}

fn limit() -> usize {
    sized(8, 64) * MB
}

fn directives(more: &str) -> String {
    format!("--vm-max-memory {} --vm-page-size 1024 --vm-pages 4000000 {more}", limit())
}

/// Runs a case in each swap mode. It returns the size of its one oversized request, or 0.
fn keeps_the_bound(more: &str, case: impl Fn(&mut Server) -> usize) {
    for mode in [Mode::Blocking, Mode::Threaded] {
        let mut server = Server::start(mode, &directives(more));
        let request_bytes = case(&mut server);
        server.assert_kept_within(limit() + request_bytes);
    }
}

/// The kernel buffers little for it, so what it does not read stays with the server.
fn slow_reader(server: &Server) -> Client {
    let client = server.client();
    SockRef::from(client.stream()).set_recv_buffer_size(64 << 10).unwrap();
    client
}

fn key(number: u64) -> String {
    format!("key:{number}")
}

#[track_caller]
fn assert_is_noise(reply: &Reply, seed: u64, size: usize) {
    assert!(*reply == Reply::Bulk(noise(seed, size)), "{seed} is {:.99}", reply.to_string());
}

#[test]
fn a_crowd_sets_and_gets_big_values() {
    const SIZE: usize = 500_000;
    keeps_the_bound("", |server| {
        std::thread::scope(|scope| {
            for number in 0..sized(150, 400) {
                let mut client = server.client();
                scope.spawn(move || {
                    for round in 0..sized(1, 10) {
                        client.fill(number..number + 1, SIZE, round);
                        client.check(number..number + 1, SIZE, round);
                    }
                });
            }
        });
        0
    });
}

#[test]
fn senders_that_stall_halfway_take_no_ram_and_hold_nobody_up() {
    keeps_the_bound("", |server| {
        let request = |number| encode(&[b"SET", key(number).as_bytes(), &noise(number, 4 * MB)]);
        let mut stalled: Vec<_> = (0..sized(16, 50)).map(|it| (it, server.client())).collect();
        std::thread::scope(|scope| {
            for (number, client) in &mut stalled {
                scope.spawn(|| client.send_raw(&request(*number)[..4 * MB - 100]));
            }
        });
        let mut other = server.client();
        other.fill(100..102, 4 * MB, 0);
        other.check(100..102, 4 * MB, 0);
        for (number, client) in &mut stalled {
            client.send_raw(&request(*number)[4 * MB - 100..]);
        }
        for (number, client) in &mut stalled {
            assert_eq!(client.receive().to_string(), "+OK");
            client.check(*number..*number + 1, 4 * MB, 0);
        }
        0
    });
}

#[test]
fn a_huge_request_adds_its_size_once_and_is_named() {
    let size = sized(60, 200) * MB;
    keeps_the_bound("", |server| {
        let mut client = server.client();
        assert_eq!(client.info("vm_state"), "ok");
        client.fill(0..1, size, 0);
        assert_eq!(client.info("vm_state"), "request_exceeds_slack");
        assert!(server.log().contains("that RSS may take above vm-max-memory"));
        client.check(0..1, size, 0);
        size
    });
}

#[test]
fn values_make_way_for_the_table_of_a_request_with_very_many_words() {
    let words = 2_100_000;
    let request =
        [format!("*{}\r\n$3\r\nDEL\r\n", words + 1), "$1\r\nk\r\n".repeat(words)].concat();
    let server =
        Server::start(Mode::Threaded, &directives("--vm-max-memory 64mb --appendonly yes"));
    let mut client = server.client();
    client.fill(0..80, MB, 0);
    client.send_raw(request.as_bytes());
    assert_eq!(client.receive().to_string(), ":0");
    server.assert_kept_within(64 * MB);
    assert_eq!(client.info("vm_state"), "ok");
}

#[test]
fn a_huge_write_reaches_the_aof_and_a_replica_without_another_copy() {
    let size = sized(60, 200) * MB;
    let mut primary = Server::start(Mode::Threaded, &directives("--appendonly yes"));
    let follows = format!("--replicaof 127.0.0.1 {}", primary.port);
    let replica = Server::start(Mode::Threaded, &directives(&follows));
    replica.client().await_info("master_link_status", "up");
    let mut client = primary.client();
    client.expect("CONFIG SET auto-aof-rewrite-percentage 0", "+OK");
    client.call(&[b"SET", b"key:0", &noise(0, size), b"EX", b"1000"]);
    client.expect("WAIT 1 0", ":1");
    replica.client().check(0..1, size, 0);
    primary.assert_kept_within(limit() + size);
    replica.assert_kept_within(limit() + size);
    let mut client = primary.restart(Mode::Threaded, &directives("--appendonly yes")).unwrap();
    client.check(0..1, size, 0);
    primary.assert_kept_within(limit() + size);
}

#[test]
fn a_dump_of_huge_values_loads() {
    let (keys, size) = sized((0..2, 30 * MB), (0..10, 40 * MB));
    let mut server = Server::start(Mode::Threaded, &directives(""));
    let mut client = server.client();
    keys.clone().for_each(|key| client.fill(key..key + 1, size, 0));
    client.expect("SAVE", "+OK");
    server.restart(Mode::Threaded, &directives("")).unwrap().check(keys, size, 0);
    server.assert_kept_within(limit());
}

#[test]
fn values_that_a_long_command_has_finished_with_leave_ram() {
    const SIZE: usize = 10_000;
    let count = sized(7_000, 30_000);
    keeps_the_bound("", |server| {
        let mut client = server.client();
        client.fill(0..count, SIZE, 0);
        let assert_all = |reply: Reply| {
            assert_eq!(reply.items().len() as u64, count);
            (0..).zip(reply.items()).for_each(|(seed, item)| assert_is_noise(item, seed, SIZE));
        };

        let names: Vec<_> = (0..count).map(key).collect();
        assert_all(client.run(&format!("MGET {}", names.join(" "))));
        server.assert_kept_within(limit());

        let ids: Vec<_> = (0..count).map(|id| id.to_string()).collect();
        client.run(&format!("RPUSH ids {}", ids.join(" ")));
        let least = (0..count).min_by_key(|&id| noise(id, 16)).unwrap();
        client.expect("SORT ids BY key:* ALPHA LIMIT 0 1", &format!("[{least}]"));
        server.assert_kept_within(limit());

        let sum = "local n = 0 for i = 0, ARGV[1] - 1 do n = n + redis.call('strlen', 'key:' .. i) \
                   end return n";
        client.expect(&format!("EVAL \"{sum}\" 0 {count}"), &format!(":{}", count * SIZE as u64));
        server.assert_kept_within(limit());

        client.expect("MULTI", "+OK");
        client.pipeline(0..count, |number| encode(&["GET", &key(number)]), |_, _| ());
        assert_all(client.run("EXEC"));
        0
    });
}

#[test]
fn the_operands_of_a_union_or_bitop_leave_ram() {
    const SIZE: usize = 50_000;
    let count = sized(1000, 6000);
    let server = Server::start(Mode::Threaded, &directives(""));
    let mut client = server.client();
    let names = (0..count).map(key).collect::<Vec<_>>().join(" ");
    client.fill(0..count, SIZE, 0);
    client.expect(&format!("BITOP OR result {names}"), &format!(":{SIZE}"));
    client.expect("BITCOUNT result", &format!(":{}", 8 * SIZE));

    client.expect("FLUSHALL", "+OK");
    let add = |number| encode(&[b"SADD", key(number).as_bytes(), b"all", &noise(number, SIZE)]);
    client.pipeline(0..count, add, |_, _| ());
    client.expect(&format!("SINTER {names}"), "[all]");
    client.expect(&format!("ZUNIONSTORE result {count} {names}"), &format!(":{}", count + 1));
    client.expect("ZSCORE result all", &count.to_string());
    server.assert_kept_within(limit());
}

#[test]
fn a_damaged_value_turns_a_reply_that_is_partly_on_disk_into_an_error() {
    let server = Server::start(Mode::Threaded, &directives("--vm-max-memory 0"));
    let mut client = server.client();
    client.fill(0..400, 10_000, 0);
    client.await_info("vm_stats_swapped_objects", 400);
    client.fill(400..401, 10_000, 0);
    client.await_info("vm_stats_swapped_objects", 401);
    let place = client.run("DEBUG OBJECT key:400").text();
    let page: u64 = place.split(' ').nth(4).unwrap().parse().unwrap();
    let file = std::fs::File::options().write(true).open(server.path("pagedis.swap")).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, &[0; 500], page * 1024 + 100).unwrap();
    let names: Vec<_> = (0..=400).map(key).collect();
    client.send_raw(format!("ECHO before\nMGET {}\nECHO after\n", names.join(" ")).as_bytes());
    assert_eq!(client.receive().text(), "before");
    assert!(client.receive().to_string().starts_with("-IOERR"));
    assert_eq!(client.receive().text(), "after");
}

#[test]
fn subscribers_that_do_not_read_share_one_copy_and_lose_nothing() {
    // Short messages are copied, and long ones shared.
    let size = |number: u64| if number % 50 < 2 { 300 } else { 100_000 };
    let count = sized(100, 470);
    keeps_the_bound("--client-output-buffer-limit 'pubsub 0 0 0'", |server| {
        let mut subscribers: Vec<_> = (0..20).map(|_| slow_reader(server)).collect();
        subscribers[0].run("HELLO 3");
        subscribers.iter_mut().for_each(|it| drop(it.run("SUBSCRIBE news")));
        let publish = |number| encode(&[b"PUBLISH", &b"news"[..], &noise(number, size(number))]);
        let mut client = server.client();
        client.pipeline(0..count, publish, |_, reply| assert_eq!(reply.integer(), 20));
        assert!(client.stat("client_buffers_disk_bytes") < 3 * 100_000 * count);
        for (index, subscriber) in subscribers.iter_mut().enumerate() {
            for number in 0..count {
                let message = subscriber.receive();
                assert!(matches!(message, Reply::Many(kind, _) if (kind == '>') == (index == 0)));
                assert_is_noise(&message.items()[2], number, size(number));
            }
        }
        client.await_info("client_buffers_disk_bytes", 0);
        0
    });
}

#[test]
fn monitors_share_one_line_of_a_big_request_and_lose_nothing() {
    // Each byte is shown as four.
    let size = sized(6, 30) * MB;
    keeps_the_bound("--client-output-buffer-limit 'pubsub 0 0 0'", |server| {
        let mut monitors: Vec<_> = (0..3).map(|_| slow_reader(server)).collect();
        monitors.iter_mut().for_each(|it| it.expect("MONITOR", "+OK"));
        let mut client = server.client();
        client.call(&[b"SET", b"key", &vec![1; size]]);
        assert!(client.stat("client_buffers_disk_bytes") < 5 * size as u64);
        let ending = format!(r#"] "SET" "key" "{}""#, r"\x01".repeat(size));
        assert!(monitors[2].receive().text().ends_with(&ending));
        0
    });
}

#[test]
fn a_crowd_reads_slowly() {
    const SIZE: usize = 50_000;
    const GETS: u64 = 120;
    keeps_the_bound("", |server| {
        let mut client = server.client();
        client.fill(0..GETS, SIZE, 0);
        let gets: Vec<_> = (0..GETS).flat_map(|number| encode(&["GET", &key(number)])).collect();
        let mut crowd: Vec<_> = (0..sized(150, 2000)).map(|_| slow_reader(server)).collect();
        crowd.iter_mut().for_each(|it| it.send_raw(&gets));
        let mut sent = 0;
        eventually("full sockets", || {
            std::thread::sleep(Duration::from_millis(50));
            let before = std::mem::replace(&mut sent, client.stat("keyspace_hits"));
            sent > 0 && sent == before
        });
        assert!(client.stat("client_buffers_disk_bytes") > 0);
        for reader in crowd.iter_mut().step_by(30) {
            (0..GETS).for_each(|number| assert_is_noise(&reader.receive(), number, SIZE));
        }
        drop(crowd);
        client.await_info("client_buffers_disk_bytes", 0);
        0
    });
}

#[test]
fn slow_readers_of_a_long_string_get_it_as_it_was_when_they_asked() {
    const SIZE: usize = 5 * MB;
    keeps_the_bound("", |server| {
        let mut client = server.client();
        // A string that has grown has short parts.
        client.call(&[b"APPEND", b"key", &noise(0, SIZE)]);
        let mut crowd: Vec<_> = (0..sized(100, 2000)).map(|_| slow_reader(server)).collect();
        for (half, hits) in crowd.chunks_mut(sized(50, 1000)).zip([1, 2]) {
            half.iter_mut().for_each(|it| it.send_raw(b"GET key\nPING\n"));
            client.await_info("keyspace_hits", hits * half.len());
            client.call(&[b"SETRANGE", b"key", b"0", &noise(hits as u64, SIZE)]);
            client.run("DEBUG SWAPOUT key");
        }
        for (seed, half) in (0..).zip(crowd.chunks_mut(sized(50, 1000))) {
            for reader in half.iter_mut().step_by(16) {
                assert_is_noise(&reader.receive(), seed, SIZE);
                assert_eq!(reader.receive().text(), "PONG");
            }
        }
        0
    });
}

#[test]
fn a_long_pipeline_is_sent_before_any_read() {
    const SIZE: usize = 20_000;
    let count = sized(3_000, 20_000);
    keeps_the_bound("", |server| {
        let mut client = slow_reader(server);
        for number in 0..count {
            client.send_raw(&encode(&[b"SET", key(number).as_bytes(), &noise(number, SIZE)]));
            client.send_raw(format!("GET \"{}\"\r\n", key(number)).as_bytes());
        }
        for number in 0..count {
            assert_eq!(client.receive().to_string(), "+OK");
            assert_is_noise(&client.receive(), number, SIZE);
        }
        0
    });
}

#[test]
fn open_transactions_wait_on_disk() {
    const SIZE: usize = 10_000;
    let each = sized(1000, 2000);
    keeps_the_bound("--appendonly yes --auto-aof-rewrite-percentage 0", |server| {
        let mut clients: Vec<_> =
            (0..sized(6, 10)).map(|it| (it * each, server.client())).collect();
        for (first, client) in &mut clients {
            client.expect("MULTI", "+OK");
            let set = |number| encode(&[b"SET", key(number).as_bytes(), &noise(number, SIZE)]);
            client.pipeline(*first..*first + each, set, |_, it| assert_eq!(it.text(), "QUEUED"));
        }
        for (first, client) in &mut clients {
            assert_eq!(client.run("EXEC").items().len() as u64, each);
            client.check(*first..*first + each, SIZE, 0);
        }
        0
    });
}

#[test]
fn buffers_that_the_disk_refuses_stay_in_ram_and_are_named() {
    let server = Server::start(Mode::Threaded, &directives(""));
    let mut client = slow_reader(&server);
    server.limit_file_size(Some(MB as u64));
    let echo = |number| encode(&[b"ECHO", &noise(number, MB)[..]]);
    let count = (limit() / MB + 30) as u64;
    (0..count).for_each(|number| client.send_raw(&echo(number)));
    server.client().await_info("vm_state", "failing");
    assert!(server.log().contains("cannot grow on disk"));
    (0..count).for_each(|number| assert_is_noise(&client.receive(), number, MB));
    client.await_info("vm_state", "ok");
}

#[test]
fn maxmemory_clients_closes_the_biggest_client_that_may_be_evicted() {
    for mode in [Mode::NoVm, Mode::Threaded] {
        let server = Server::start(mode, "--maxmemory-clients 10%");
        let mut client = server.client();
        let hoarder = |kilobytes: usize, setting: &str| {
            let mut hoarder = server.client();
            hoarder.expect(&format!("CLIENT NO-EVICT {setting}"), "+OK");
            hoarder.expect("MULTI", "+OK");
            hoarder.call(&[b"ECHO", &noise(0, kilobytes << 10)]);
            hoarder
        };
        let mut hoarders = [hoarder(6000, "on"), hoarder(4000, "off"), hoarder(300, "off")];
        // A share of no limit is no limit.
        assert_eq!(client.stat("evicted_clients"), 0);
        client.expect("CONFIG SET maxmemory 80mb", "+OK");
        client.await_info("evicted_clients", 1);
        assert!(hoarders[1].try_receive().is_err());
        hoarders[0].expect("DISCARD", "+OK");
        hoarders[2].expect("DISCARD", "+OK");
        client.expect("CONFIG GET maxmemory-clients", "[maxmemory-clients 10%]");

        client.expect("CONFIG SET maxmemory-clients 1mb", "+OK");
        let _ = hoarders[2].try_send_raw(&encode(&[b"ECHO", &noise(0, 3 * MB)[..]]));
        assert!(hoarders[2].try_receive().is_err());
        assert_eq!(client.stat("evicted_clients"), 2);
    }
}
