//! A command with very many arguments takes little RAM beyond the request itself.

use crate::support::{Client, Mode, Reply, Server, encode, in_both_modes, noise};

const MB: usize = 1 << 20;
const LIMIT: usize = 2 * MB;
const WORDS: usize = 600_000;

fn start() -> Server {
    let directives = format!(
        "--vm-max-memory {LIMIT} --vm-pages 4000000 --appendonly yes --auto-aof-rewrite-percentage 0 \
         --client-output-buffer-limit 'pubsub 0 0 0'"
    );
    Server::start(Mode::Threaded, &directives)
}

fn call(client: &mut Client, start: &str, rest: &[impl AsRef<[u8]>]) -> Reply {
    let words = start.split(' ').map(str::as_bytes).chain(rest.iter().map(AsRef::as_ref));
    client.send_raw(&encode(&Vec::from_iter(words)));
    client.receive()
}

/// Fails if `run` takes much more RAM than a command that only looks at the same `words`.
#[track_caller]
fn costs_little_more(server: &Server, words: &[impl AsRef<[u8]>], run: impl FnOnce(&mut Client)) {
    let client = &mut server.client();
    call(client, "PING", words);
    let before = server.peak_resident_bytes() as usize;
    run(client);
    let growth = server.peak_resident_bytes() as usize - before;
    println!("{} MB more", growth / MB);
    assert!(growth < 12 * MB, "RSS grew by {} MB", growth / MB);
}

#[test]
fn handlers_keep_nothing_for_each_argument() {
    let ones = vec!["1"; WORDS];
    for (setup, command, expected) in [
        ("PING", "GEOADD key".into(), ":1"),
        ("SADD 1 a", "SUNION".into(), "[a]"),
        ("SADD 1 a", format!("ZINTERSTORE key {WORDS}"), ":1"),
        ("SET 1 a", "BITOP OR key".into(), ":1"),
        ("HSET key 1 a", format!("HEXPIRE key 999 FIELDS {WORDS}"), "[:1 :1"),
    ] {
        let server = start();
        costs_little_more(&server, &ones, |client| {
            client.run(setup);
            assert!(call(client, &command, &ones).to_string().starts_with(expected), "{command}");
        });
    }
}

#[test]
fn a_collection_swaps_while_one_command_fills_it() {
    let words = Vec::from_iter((0..1000).map(|seed| noise(seed, 40_000)));
    for (command, expected) in [("SADD key", ":1000"), ("HSET key", ":500"), ("LPUSH key", ":1000")]
    {
        costs_little_more(&start(), &words, |client| {
            assert_eq!(call(client, command, &words).to_string(), expected);
        });
    }
}

#[test]
fn a_reply_of_very_many_numbers_goes_to_disk() {
    let ones = vec!["1"; 2 * WORDS];
    costs_little_more(&start(), &ones, |client| {
        client.script("HSET key 1 a => :1 \n HPEXPIREAT key 9000000000000 FIELDS 1 1 => [:1]");
        let times = call(client, &format!("HPEXPIRETIME key FIELDS {}", ones.len()), &ones);
        assert!(times.items().iter().all(|time| time.integer() == 9_000_000_000_000));
    });
}

#[test]
fn a_blocking_command_with_very_many_empty_keys_is_refused_before_they_are_copied() {
    let mut words = vec![""; 3 * WORDS];
    words.push("1");
    costs_little_more(&start(), &words, |client| {
        assert!(call(client, "BLPOP", &words).to_string().starts_with("-OOM"));
    });
}

#[test]
fn a_wide_add_writes_each_part_about_once_and_keeps_the_order_of_each_name() {
    const FIELDS: usize = 60_000;
    let pair = |number: usize| [format!("{:040}", number % FIELDS), format!("{number:040}")];
    let words = Vec::from_iter((0..2 * FIELDS).flat_map(pair));
    let server = start();
    let client = &mut server.client();
    assert_eq!(call(client, "HSET key", &words).integer(), FIELDS as i64);
    // The hash takes 5 MB before compression.
    assert!(client.stat("vm_stats_swappout_count") < 4000, "{}", client.run("INFO vm").text());
    for [name, last] in (FIELDS..2 * FIELDS).step_by(97).map(pair) {
        client.expect(&format!("HGET key {name}"), &last);
    }
    // Repeats leave a hash packed, in the order in which its names came.
    call(client, "HSET small", &["c", "1", "a", "2", "b", "3"].repeat(FIELDS));
    client.expect("HKEYS small", "[c a b]");
}

#[test]
fn followers_hear_of_every_change_in_order() {
    let server = start();
    let (mut subscriber, mut watcher) = (server.client(), server.client());
    watcher.script("CONFIG SET notify-keyspace-events Eg => +OK \n WATCH last => +OK");
    subscriber.run("SUBSCRIBE __keyevent@0__:del");
    let keys = Vec::from_iter((0..20_000).map(|number| format!("{number:060}")));
    let mut words = vec!["k"; 2 * WORDS];
    words.extend(keys.iter().flat_map(|key| [key, "v"]).chain(["last", "v"]));
    costs_little_more(&server, &words, |client| {
        assert_eq!(call(client, "MSET", &words).to_string(), "+OK");
        assert_eq!(call(client, "DEL", &keys).integer(), 20_000);
    });
    watcher.script("MULTI => +OK \n EXEC => nil[]");
    keys.iter().for_each(|key| assert_eq!(subscriber.receive().items()[2].text(), *key));
}

#[test]
fn the_table_of_tracked_keys_keeps_its_limit_during_a_read() {
    let (server, keys) = (start(), Vec::from_iter((0..WORDS / 2).map(|it| it.to_string())));
    costs_little_more(&server, &keys, |client| {
        client.expect("CLIENT TRACKING on", "+OK");
        assert_eq!(call(client, "EXISTS", &keys).integer(), 0);
        assert!(client.stat("tracking_total_keys") > 0);
    });
}

#[test]
fn operands_beyond_the_first_thousand_count_like_the_others() {
    const COUNT: usize = 2500;
    in_both_modes("", |server| {
        let client = &mut server.client();
        let sets = Vec::from_iter((0..COUNT).map(|it| format!("set:{it}")));
        let add = |it: u64| encode(&["SADD", &sets[it as usize], "all", &it.to_string()]);
        client.pipeline(0..COUNT as u64, add, |_, reply| assert_eq!(reply.integer(), 2));
        client.run("SADD set:0 2400 alone");
        let weights = (0..COUNT).map(|it| it.to_string());
        let weighted =
            Vec::from_iter(sets.iter().cloned().chain(["WEIGHTS".into()]).chain(weights));
        let mut check = |start: &str, rest: &[String], expected: &str| {
            assert_eq!(call(client, start, rest).to_string(), expected, "{start}");
        };
        check("SINTER", &sets, "[all]");
        check("SUNIONSTORE result", &sets, ":2502");
        check("SDIFFSTORE result", &sets, ":2");
        check("ZDIFF 2500", &sets, "[0 alone]");
        check("ZINTERCARD 2500", &sets, ":1");
        for (command, size) in [("ZINTERSTORE", ":1"), ("ZUNIONSTORE", ":2502")] {
            check(&format!("{command} result 2500"), &weighted, size);
            check("ZSCORE result all", &[], "3123750");
        }

        let mut strings = vec![String::from("none"); COUNT];
        for (index, text) in [(0, "a"), (1500, "ab"), (1501, "c"), (2400, "eb1")] {
            strings[index] = text.into();
            check("SET", &[text.into(), text.into()], "+OK");
        }
        let few = ["a", "ab", "c", "eb1", "none"].map(String::from);
        for operator in ["AND", "OR", "XOR", "DIFF", "DIFF1", "ANDOR", "ONE"] {
            let [of_all, of_few] = [&strings[..], &few].map(|keys| {
                call(client, &format!("BITOP {operator} result"), keys);
                client.run("GET result")
            });
            assert_eq!(of_all, of_few, "{operator}");
        }
    });
}

#[test]
fn late_scores_are_read_like_the_first_and_options_are_limited() {
    let server = Server::start(Mode::NoVm, "");
    let client = &mut server.client();
    let numbers = Vec::from_iter((0..70_000).flat_map(|it| [it, it % 9].map(|it| it.to_string())));
    assert_eq!(call(client, "ZADD key CH", &numbers).integer(), 70_000);
    client.expect("ZRANGE key -1 -1 WITHSCORES", "[6 69999]");
    let refusal = call(client, "CONFIG GET", &numbers).to_string();
    assert_eq!(refusal, "-ERR this command takes at most 65536 arguments");
}

#[test]
fn stream_commands_let_go_of_the_entries_that_they_have_passed() {
    const COUNT: u64 = 1100;
    let server =
        Server::start(Mode::Threaded, &format!("--vm-max-memory {LIMIT} --vm-pages 4000000"));
    let client = &mut server.client();
    let ids = Vec::from_iter((1..=COUNT).map(|id| id.to_string()));
    let add = |it| {
        encode(&[b"XADD", &b"key"[..], ids[it as usize].as_bytes(), b"name", &noise(it, 40_000)])
    };
    client.pipeline(0..COUNT, add, |_, _| ());
    client.run("XGROUP CREATE key group 0");
    for start in [">", "0"] {
        let reply = client.run(&format!("XREADGROUP GROUP group one STREAMS key {start}"));
        let entries = reply.items()[0].items()[1].items();
        assert_eq!((entries.len(), entries[1099].items()[0].text()), (1100, "1100-0".into()));
    }
    assert_eq!(call(client, "XCLAIM key group two 0", &ids).items().len(), 1100);
    assert_eq!(
        client.run("XAUTOCLAIM key group one 0 0 COUNT 2000").items()[1].items().len(),
        1100
    );
    assert_eq!(call(client, "XACK key group", &ids).integer(), 1100);
    assert_eq!(call(client, "XDEL key", &ids).integer(), 1100);
    server.assert_kept_within(LIMIT);
}
