//! What clients hold that cannot go to disk keeps within the bound on RSS too: by a quota, or by a
//! limit on its length.

use crate::support::{Client, Mode, Reply, Server, encode, eventually, noise};

const MB: usize = 1 << 20;
const LIMIT: usize = 8 * MB;

fn start(more: &str) -> Server {
    let directives =
        format!("--vm-max-memory {LIMIT} --vm-page-size 1024 --vm-pages 400000 {more}");
    Server::start(Mode::Threaded, &directives)
}

/// `words`, then `count` different names of this length, each after `before`, and then `last`.
fn request(words: &str, before: &str, names: (u64, u64, usize), last: &str) -> Vec<u8> {
    let (first, count, length) = names;
    let names = (first..first + count)
        .map(|number| format!("{before} {}{number:08}", "0".repeat(length - 8)));
    let line = format!("{words} {} {last}", names.collect::<Vec<_>>().join(" "));
    encode(&line.split_whitespace().collect::<Vec<_>>())
}

#[track_caller]
fn assert_is_refusal(reply: Reply) {
    assert!(reply.to_string().starts_with("-OOM connections, subscriptions"), "{reply}");
}

fn used(client: &mut Client) -> u64 {
    client.stat("client_quota_used_bytes")
}

#[test]
fn each_table_fills_the_quota_is_refused_more_and_gives_it_back() {
    let server = start("");
    let mut observer = server.client();
    observer.fill(0..1000, 10_000, 0);
    let at_rest = used(&mut observer);
    for (words, before, length, last) in [
        ("SUBSCRIBE", "", 8, ""),
        ("PSUBSCRIBE", "", 2000, ""),
        ("SSUBSCRIBE", "", 2000, ""),
        ("WATCH", "", 100, ""),
        ("BLPOP", "", 100, "0"),
        ("CLIENT TRACKING ON BCAST", "PREFIX", 2000, ""),
    ] {
        let count = MB as u64 / (length as u64 + 100);
        let mut holders = Vec::new();
        loop {
            assert!(holders.len() < 20, "{words} is never refused");
            let mut client = server.client();
            let (held, refused) = (used(&mut observer), observer.stat("total_error_replies"));
            let first = holders.len() as u64 * count;
            client.send_raw(&request(words, before, (first, count, length), last));
            let mut is_refused = false;
            eventually("its turn", || {
                is_refused = observer.stat("total_error_replies") > refused;
                is_refused || used(&mut observer) > held + MB as u64
            });
            if is_refused {
                assert_is_refusal(client.receive());
                client.expect("PING", "+PONG");
                break;
            }
            holders.push(client);
        }
        assert!(
            (15 * MB as u64..=observer.stat("client_quota_bytes")).contains(&used(&mut observer))
        );
        observer.check(0..1000, 10_000, 0);
        server.assert_kept_within(LIMIT);
        drop(holders);
        observer.await_info("client_quota_used_bytes", at_rest);
    }
}

#[test]
fn a_transaction_whose_watch_was_refused_does_not_run() {
    let server = start("");
    let mut client = server.client();
    client.send_raw(&request("WATCH", "", (0, 10, MB), ""));
    assert_is_refusal(client.receive());
    client.expect("MULTI", "+OK");
    client.expect("SET key value", "+QUEUED");
    client.run("EXEC");
    client.expect("EXISTS key", ":0");
}

#[test]
fn a_quota_that_shrinks_closes_the_biggest_holder_alone() {
    let server = start("--vm-max-memory 64mb");
    let [mut big, mut small, mut other] = [(); 3].map(|()| server.client());
    small.run("SUBSCRIBE news");
    for first in 0..10 {
        big.send_raw(&request("WATCH", "", (first, 1, MB), ""));
        assert_eq!(big.receive().to_string(), "+OK");
    }
    other.expect("CONFIG SET vm-max-memory 1mb", "+OK");
    other.await_info("evicted_clients", 1);
    assert!(big.try_receive().is_err());
    other.expect("PUBLISH news hello", ":1");
    assert!(server.log().contains("over their share of vm-max-memory"));
}

#[test]
fn nobody_is_refused_while_keys_alone_exceed_the_limit() {
    let server = start("--vm-max-memory 0");
    let mut client = server.client();
    for first in 0..10 {
        client.send_raw(&request("WATCH", "", (first, 1, MB), ""));
        assert_eq!(client.receive().to_string(), "+OK");
    }
}

#[test]
fn connections_are_assured_up_to_the_default_maxclients_and_then_need_room() {
    if pagedis::process::raise_descriptor_limit(18_000) < 18_000 {
        return println!("Skipped: too few files may be open.");
    }
    let server = start("--vm-max-memory 1mb --maxclients 17500");
    let mut client = server.client();
    let mut crowd = Vec::new();
    while client.stat("rejected_connections") == 0 {
        assert!(crowd.len() < 17_000);
        crowd.extend(
            (0..100).map(|_| std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap()),
        );
    }
    assert!(client.stat("connected_clients") > 10_000);
    assert!(server.client().receive().to_string().contains("vm-max-memory has no room"));
    client.fill(0..20, MB, 0);
    client.check(0..20, MB, 0);
    assert!(client.run("CLIENT LIST").text().lines().count() > 10_000);
    // A debug build maps 10 MB more code than a release, and no values are left to make way for it.
    server.assert_kept_within(if cfg!(debug_assertions) { 5 * MB } else { MB });
}

#[test]
fn long_replies_that_have_no_room_to_wait_are_written_at_once() {
    // Each reply takes two steps.
    const SIZE: usize = 17_000;
    let server = start("--vm-part-size 128");
    let mut client = server.client();
    client.fill(0..1, SIZE, 0);
    let mut observer = server.client();
    observer.send_raw(&request("WATCH", "", (0, 3, MB), ""));
    assert_eq!(observer.receive().to_string(), "+OK");
    let before = used(&mut observer);
    client.send_raw(&encode(&[vec!["MGET"], vec!["key:0"; 3000]].concat()));
    observer.await_info("keyspace_hits", 3000);
    let half = observer.stat("client_quota_bytes") / 2;
    assert!((before + 100_000..half + 100_000).contains(&used(&mut observer)));
    let expected = Reply::Bulk(noise(0, SIZE));
    assert_eq!(client.receive().items().iter().filter(|it| **it == expected).count(), 3000);
    server.assert_kept_within(LIMIT);
}

#[test]
fn many_changes_reach_many_broadcast_trackers_in_several_messages() {
    let server = start("");
    let mut trackers: Vec<_> = (0..20).map(|_| server.client()).collect();
    for tracker in &mut trackers {
        tracker.run("HELLO 3");
        tracker.expect("CLIENT TRACKING ON BCAST", "+OK");
    }
    let mut client = server.client();
    client.send_raw(&request("MSET", "", (0, 4000, 8), ""));
    assert_eq!(client.receive().to_string(), "+OK");
    let mut heard = 0;
    while heard < 2000 {
        let keys = trackers[0].receive().items()[1].items().len();
        assert!(keys < 1000);
        heard += keys;
    }
    assert_eq!(heard, 2000);
}

#[test]
fn a_label_has_a_longest_length() {
    let server = start("");
    let mut client = server.client();
    for words in ["CLIENT SETNAME", "CLIENT SETINFO LIB-VER", "HELLO 2 SETNAME"] {
        assert!(!client.run(&format!("{words} {}", "a".repeat(4096))).to_string().starts_with('-'));
        let refusal = client.run(&format!("{words} {}", "b".repeat(4097))).to_string();
        assert!(refusal.contains("longer than 4096 bytes"), "{refusal}");
    }
    client.expect("CLIENT GETNAME", &"a".repeat(4096));
}

#[test]
fn a_huge_key_is_refused_with_vm_unless_it_exists() {
    let key = noise(0, MB + 1);
    let mut server = Server::start(Mode::NoVm, "");
    server.client().call(&[b"SET", &key, b"old"]);
    server.client().expect("SAVE", "+OK");
    let mut client = server.restart(Mode::Threaded, "").unwrap();
    assert_eq!(client.call(&[b"GETDEL", &key]).text(), "old");
    let script = b"return redis.call('set', ARGV[1], 'new')";
    for words in [&[b"SET", &key[..], b"new"][..], &[b"EVAL", script, b"0", &key]] {
        assert!(client.call(words).to_string().contains("a key cannot be longer than 1 MB"));
    }
    assert_eq!(client.call(&[b"SET", &key[..MB], b"new"]).to_string(), "+OK");
}

#[test]
fn logs_and_errors_keep_only_the_start_of_a_huge_argument() {
    let server = start("--slowlog-log-slower-than 0");
    let mut client = server.client();
    let word = vec![b'a'; 5 * MB];
    for _ in 0..4 {
        for words in [
            &[&word[..], &word][..],
            &[b"CLIENT", &word],
            &[b"AUTH", &word, &word],
            &[b"CLIENT", b"SETINFO", &word, b"x"],
            &[b"CONFIG", b"SET", &word, b"x"],
            &[b"CONFIG", b"SET", b"hz", &word],
            &[b"ACL", b"SETUSER", b"alice", &word],
        ] {
            let reply = client.call(words).to_string();
            assert!(reply.starts_with('-') && reply.len() < 2000, "{reply:.99}");
        }
    }
    for log in ["SLOWLOG GET -1", "ACL LOG"] {
        assert!((1000..100_000).contains(&client.run(log).to_string().len()));
    }
    server.assert_kept_within(LIMIT);
}
