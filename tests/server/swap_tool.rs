//! `pagedis-swap`, on the files of running and killed servers.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::process::{Command, Output, Stdio};

use serde_json::{Value as Json, json};

use crate::checkpoints::{ON, add_big_values, checkpoint, index_of, stop};
use crate::support::{Client, Mode, Reply, Server, eventually, in_both_modes, noise};

const FILE: &str = "pagedis.swap";
const PAGE: u64 = 64;
/// Values go out only when a test says so.
const BY_HAND: &str = "--vm-max-memory 1gb";

/// `@` in `line` stands for the server's address.
fn command(server: &Server, line: &str) -> Command {
    let line = line.replace('@', &format!("--server 127.0.0.1:{}", server.port));
    let mut command = Command::new(env!("CARGO_BIN_EXE_pagedis-swap"));
    command.args(line.split_whitespace()).current_dir(server.path("")).env_remove("REDISCLI_AUTH");
    command
}

#[track_caller]
fn run(server: &Server, line: &str, status: i32) -> Output {
    let output = command(server, line).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
    output
}

#[track_caller]
fn text(server: &Server, line: &str) -> String {
    String::from_utf8(run(server, line, 0).stdout).unwrap()
}

#[track_caller]
pub fn report(server: &Server, line: &str, status: i32) -> Json {
    serde_json::from_slice(&run(server, &format!("{line} --json"), status).stdout).unwrap()
}

#[track_caller]
fn refused(server: &Server, line: &str, status: i32, cause: &str) {
    let message = String::from_utf8(run(server, line, status).stderr).unwrap();
    assert!(message.contains(cause), "{line}: {message}");
}

/// The last word of each line but the heading.
fn listed(server: &Server, options: &str) -> Vec<String> {
    let list = text(server, &format!("list {FILE} {options}"));
    list.lines().skip(1).map(|line| line.rsplit("  ").next().unwrap().to_owned()).collect()
}

fn swap_file(server: &Server) -> File {
    File::options().read(true).write(true).open(server.path(FILE)).unwrap()
}

fn flip(server: &Server, bit: u64) {
    let (file, mut byte) = (swap_file(server), [0]);
    file.read_exact_at(&mut byte, bit / 8).unwrap();
    file.write_all_at(&[byte[0] ^ 1 << (bit % 8)], bit / 8).unwrap();
}

fn store(client: &mut Client, key: &str, value: &[u8]) {
    client.call(&[b"SET", key.as_bytes(), value]);
    client.expect(&format!("DEBUG SWAPOUT {key}"), "+OK");
}

/// The first page of each of a key's runs.
fn pages_of(server: &Server, key: &str) -> Vec<u64> {
    let row = report(server, &format!("list {FILE} --match {key}"), 0);
    row["runs"].as_array().unwrap().iter().map(|run| run[0].as_u64().unwrap()).collect()
}

#[test]
fn with_a_server_the_counts_are_those_of_info_and_the_names_are_current() {
    in_both_modes("--requirepass secret", |server| {
        let mut client = server.client();
        client.expect("AUTH secret", "+OK");
        client.fill(0..3000, 300, 1);
        client.fill(0..1000, 90, 2);
        client.await_info("vm_stats_swapped_objects", 3000);
        client.expect("CONFIG SET vm-max-memory 1gb", "+OK");
        client.check(0..10, 90, 2);
        for line in ["DEL key:20", "RENAME key:21 renamed", "MOVE renamed 1", "SWAPDB 1 2"] {
            client.run(line);
        }
        let swap_ins = client.stat("vm_stats_swappin_count");
        eventually("INFO's count of pages", || {
            let info = report(server, &format!("info {FILE} @ -a secret"), 0);
            assert_eq!([&info["swapped_records"], &info["also_in_ram_records"]], [2989, 10]);
            info["used"]["pages"] == client.stat("vm_stats_used_pages")
        });
        assert_eq!(client.stat("vm_stats_swapped_objects"), 2989);
        assert_eq!(listed(server, "@ -a secret --db 2"), ["renamed"]);
        let value = run(server, &format!("get {FILE} renamed @ -a secret"), 0).stdout;
        assert_eq!(value, noise(21 ^ 2 << 32, 90));
        refused(server, &format!("get {FILE} key:20 @ -a secret"), 1, "no record of key:20");
        assert_eq!(report(server, &format!("verify {FILE} @ -a secret"), 0)["sound_records"], 2999);
        assert_eq!(client.stat("vm_stats_swappin_count"), swap_ins);

        refused(server, &format!("info {FILE} @"), 2, "needs a password");
        refused(server, &format!("info {FILE}"), 0, "May be stale");
    });
}

#[test]
fn a_killed_servers_file_gives_back_each_keys_newest_value() {
    let mut server = Server::start(Mode::Threaded, BY_HAND);
    let mut client = server.client();
    store(&mut client, "text", b"old");
    store(&mut client, "after", b"");
    store(&mut client, "text", &b"new\0".repeat(5000));
    client.script(
        r#"RPUSH list a "b c" => :2
           HSET hash field value => :1
           SADD set 7 => :1
           ZADD zset 1.5 member => :1
           XADD stream 1-2 field value => 1-2
           SET "\xff\n" binary => +OK
           PING => +PONG"#,
    );
    let Reply::Bulk(dump) = client.run("DUMP zset") else { panic!("no payload") };
    client.script("SELECT 3 => +OK\nSET set other => +OK\nPING => +PONG");
    server.kill();

    assert_eq!(listed(&server, "--db 0 --type string"), ["after", "text", r#""\xff\n""#]);
    assert_eq!(listed(&server, "--sort size --limit 1"), ["text"]);
    assert_eq!(listed(&server, "--match *set"), ["set", "zset", "set"]);
    for (key, expected) in [
        ("text", &*"new\0".repeat(5000)),
        (r#""\xff\n""#, "binary"),
        ("list", "a\n\"b c\"\n"),
        ("hash", "field value\n"),
        ("set --db 0", "7\n"),
        ("zset", "member 1.5\n"),
        ("stream", "1-2 field value\n"),
    ] {
        assert_eq!(text(&server, &format!("get {FILE} {key}")), expected);
    }
    assert_eq!(run(&server, &format!("get {FILE} zset --dump"), 0).stdout, dump);
    assert_eq!(
        report(&server, &format!("get {FILE} hash"), 0)["value"],
        json!([["field", "value"]])
    );
    refused(&server, &format!("get {FILE} set"), 2, "databases [0, 3]");
    assert!(text(&server, &format!("map {FILE}")).contains("zset 64 B"));
    assert!(text(&server, &format!("map {FILE} --svg")).contains("<svg"));
}

#[test]
fn a_picture_replaces_only_a_picture() {
    let server = Server::start(Mode::Blocking, "");
    server.client().script("SET key value => +OK \n SAVE => +OK");
    for name in [FILE, "dump.rdb"] {
        refused(&server, &format!("map {FILE} --svg {name}"), 2, "other than a picture");
    }
    assert!(fs::read(server.path("dump.rdb")).unwrap().starts_with(b"REDIS"));
    for _ in 0..2 {
        run(&server, &format!("map {FILE} --svg map.svg"), 0);
    }
}

#[test]
fn a_hardened_server_is_reached_by_its_socket_and_says_what_it_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket").display().to_string();
    let server =
        Server::start(Mode::Threaded, &format!("--unixsocket {socket} --rename-command DEBUG ''"));
    server.client().expect("SET key value", "+OK");
    let mut watch = command(&server, &format!("watch -s {socket} --count 1 --interval 0.01"));
    assert!(watch.env("REDISCLI_AUTH", "").output().unwrap().status.success());
    refused(&server, &format!("list {FILE} -s {socket}"), 2, "removed DEBUG");
}

#[test]
fn a_flipped_bit_anywhere_in_a_record_is_found_and_named() {
    let mut server = Server::start(Mode::Blocking, BY_HAND);
    let mut client = server.client();
    for key in ["before", "victim", "after"] {
        store(&mut client, key, &noise(1, 150));
    }
    let first = pages_of(&server, "victim")[0];
    let check = |server: &Server, options: &str, bit: u64| {
        flip(server, first * PAGE * 8 + bit);
        let found = report(server, &format!("verify {FILE}{options}"), 1);
        let cause = format!("bit {} of its byte {} is flipped", bit % 8, bit / 8);
        let expected = json!([{ "db": 0, "key": "victim", "runs": [[first, 3]], "cause": cause }]);
        assert_eq!((&found["damaged"], &found["sound_records"]), (&expected, &json!(2)));
        refused(server, &format!("get {FILE} victim{options}"), 1, &cause);
        flip(server, first * PAGE * 8 + bit);
    };
    check(&server, " @", 1000);
    server.kill();
    (0..24 * 8).step_by(7).chain([1000]).for_each(|bit| check(&server, "", bit));

    swap_file(&server).write_all_at(b"much worse", first * PAGE + 100).unwrap();
    assert_eq!(report(&server, &format!("verify {FILE}"), 1)["damaged"][0]["key"], "victim");
}

#[test]
fn leftovers_and_scattered_records_are_not_damage() {
    let mut server = Server::start(Mode::Blocking, &format!("{BY_HAND} --vm-pages 2000"));
    let (mut client, mut random) = (server.client(), fastrand::Rng::with_seed(3));
    for round in 0..1500 {
        let (key, size) = (format!("key:{}", random.u32(..200)), random.usize(..900));
        store(&mut client, &key, &noise(round, size));
    }
    store(&mut client, "scattered", &noise(0, 12_000));
    server.kill();

    let found = report(&server, &format!("verify {FILE}"), 0);
    assert!(found["headerless_pages"].as_u64() > Some(0), "{found}");
    assert_eq!(run(&server, &format!("get {FILE} scattered"), 0).stdout, noise(0, 12_000));
    let second = pages_of(&server, "scattered")[1];
    for byte in [0, 3, 7, 12, 30] {
        flip(&server, (second * PAGE + byte) * 8);
        assert_eq!(report(&server, &format!("verify {FILE}"), 1)["damaged"][0]["key"], "scattered");
        flip(&server, (second * PAGE + byte) * 8);
    }
}

#[test]
fn damage_to_a_record_that_has_a_newer_one_is_only_a_doubt() {
    let mut server = Server::start(Mode::Blocking, BY_HAND);
    let mut client = server.client();
    for key in ["twice", "other", "twice"] {
        store(&mut client, key, &noise(1, 100));
    }
    server.kill();
    flip(&server, (PAGE + 50) * 8);
    assert_eq!(report(&server, &format!("verify {FILE}"), 0)["unsure"][0]["key"], "twice");
}

#[test]
fn files_that_cannot_be_used_are_refused_with_the_cause() {
    let (mut server, other) =
        (Server::start(Mode::Blocking, ""), Server::start(Mode::Blocking, ""));
    store(&mut server.client(), "key", &noise(1, 1000));
    let theirs = other.path(FILE);
    refused(&server, &format!("info {} @", theirs.display()), 2, "swaps to another file");
    server.kill();

    swap_file(&server).set_len(500).unwrap();
    let found = report(&server, &format!("verify {FILE}"), 1);
    assert_eq!(found["damaged"][0]["cause"], "the swap file has been truncated");
    refused(&server, &format!("list {FILE}"), 0, "cut short");
    flip(&server, 17 * 8);
    for (name, contents) in [("empty", ""), ("foreign", "REDIS0011"), ("cut", "pagedis swap v1\n")]
    {
        fs::write(server.path(name), contents).unwrap();
    }
    for (name, cause) in [
        (FILE, "header is damaged"),
        ("empty", "it is empty"),
        ("foreign", "not a pagedis swap file"),
        ("cut", "cut short"),
        (".", "not a regular file"),
        ("absent", "No such file"),
    ] {
        refused(&server, &format!("verify {name}"), 2, cause);
    }
    refused(&server, "advise cut --ram 1gb", 2, "not an RDB file");
}

#[test]
fn a_server_says_when_a_reader_holds_its_file_and_a_waiting_pager_does_not() {
    let mut server = Server::start(Mode::Blocking, "");
    let mut client = server.client();
    client.fill(0..5000, 10, 1);
    client.await_info("vm_stats_swapped_objects", 5000);
    server.kill();
    let reader = swap_file(&server);
    reader.lock_shared().unwrap();
    let refusal = server.try_start(Mode::Blocking.directives()).unwrap_err();
    assert!(refusal.contains("pagedis-swap is reading it"), "{refusal}");
    reader.unlock().unwrap();

    let mut list = command(&server, &format!("list {FILE}"));
    let mut list = list.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(list.stdout.take().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().ends_with("KEY"));
    server.try_start(Mode::Blocking.directives()).unwrap();
    drop(lines);
    let ended = list.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn watch_reports_loads_and_the_use_of_the_file() {
    let server = Server::start(Mode::Blocking, BY_HAND);
    let mut client = server.client();
    store(&mut client, "key", b"value");
    let mut watch = command(&server, "watch @ --interval 0.01 --json");
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = (BufReader::new(watch.stdout.take().unwrap()).lines())
        .map(|line| serde_json::from_str::<Json>(&line.unwrap()).unwrap());
    assert_eq!(lines.next().unwrap()["used_pages"], 1);
    // A plain GET may find the value in the page cache, which is no load that anyone waits for.
    client.expect("EVAL \"return redis.call('GET', 'key')\" 0", "value");
    let busy = lines.find(|line| line["swap_ins_per_second"] != 0).unwrap();
    assert!(busy["load_microseconds"].is_u64() && busy["share_from_ram"] == 0.0, "{busy}");
    drop(lines);
    assert!(watch.wait().unwrap().success());
}

#[test]
fn a_server_names_its_own_file_and_says_why_a_key_has_no_record() {
    let server = Server::start(Mode::Threaded, BY_HAND);
    let mut client = server.client();
    for key in ["kept", "deleted"] {
        store(&mut client, key, &noise(1, 500));
    }
    for line in ["RPUSH list a", "DEBUG SWAPOUT list", "DEL deleted", "SET resident v"] {
        client.run(line);
    }
    assert_eq!(run(&server, "get kept @", 0).stdout, noise(1, 500));
    refused(&server, "get deleted @", 1, "the server has no such key");
    refused(&server, "get resident @", 1, "its value is only in RAM");
    refused(&server, "get kept", 2, "<FILE>");

    let map = text(&server, "map @");
    assert!(map.contains("SSSSSSSSS·········L") && map.contains("S string 576 B  L list"), "{map}");
}

const IN_PARTS: &str = "--vm-part-size 128 --vm-compression none";

/// Checks what `options` say of the values of [`add_big_values`], which take `pages` in all.
fn assert_big_values_are_known(server: &Server, options: &str, pages: u64, list: &Reply) {
    let keys = ["copy", "hash", "list", "set", "stream", "string", "zset"];
    assert_eq!(listed(server, &format!("--db 0 {options}")), keys);
    let info = report(server, &format!("info {FILE} {options}"), 0);
    assert_eq!((&info["exact"], &info["used"]["pages"]), (&json!(true), &json!(pages)));
    assert_eq!(info["by_type"].as_object().unwrap().len(), 6, "{info}");
    let row = |key| report(server, &format!("list {FILE} --match {key} {options}"), 0);
    let [copy, zset] = ["copy", "zset"].map(|key| row(key)["parts"].as_u64().unwrap());
    assert!(copy > 20 && copy.abs_diff(zset) <= 2, "{copy} and {zset} parts");
    let elements: String = list.items().iter().map(|it| it.text() + "\n").collect();
    assert_eq!(text(server, &format!("get {FILE} list {options}")), elements);
    assert_eq!(text(server, &format!("get {FILE} stream {options}")).lines().count(), 299);

    let bit = (row("hash")["runs"][3][0].as_u64().unwrap() * PAGE + 40) * 8;
    flip(server, bit);
    let found = report(server, &format!("verify {FILE} {options}"), 1);
    assert_eq!(found["damaged"].as_array().unwrap().len(), 1);
    assert_eq!(found["damaged"][0]["key"], "hash");
    flip(server, bit);
    run(server, &format!("verify {FILE} {options}"), 0);
}

#[test]
fn a_server_names_the_keys_of_parts_and_a_file_alone_says_that_it_cannot() {
    let mut server = Server::start(Mode::Threaded, &format!("{BY_HAND} {IN_PARTS}"));
    let mut client = server.client();
    add_big_values(&mut client);
    client.expect("SETRANGE string 20000 x", ":20001");
    client.run(&format!("APPEND string {}", "x".repeat(70_000)));
    let list = client.run("LRANGE list 0 -1");
    client.swap_all_out();
    assert_big_values_are_known(&server, "@", client.stat("vm_stats_used_pages"), &list);
    server.kill();
    assert_eq!(listed(&server, "--limit 9"), [""; 0]);
    refused(&server, &format!("list {FILE}"), 0, "parts of big values");
    assert!(report(&server, &format!("info {FILE}"), 0)["by_type"]["part"]["records"].is_u64());
}

#[test]
fn an_index_gives_exact_answers_with_no_server() {
    let mut server = Server::start(Mode::Threaded, &format!("{ON} {BY_HAND} {IN_PARTS}"));
    let mut client = server.client();
    add_big_values(&mut client);
    let list = client.run("LRANGE list 0 -1");
    client.expect("SELECT 1", "+OK");
    store(&mut client, "old", &noise(1, 500));
    store(&mut client, "deleted", &noise(2, 500));
    for line in ["RENAME old new", "DEL deleted", "SET short value"] {
        client.run(line);
    }
    checkpoint(&mut client);
    let pages = client.stat("vm_stats_used_pages");
    assert_eq!(report(&server, "info @", 0)["used"]["pages"], pages);
    stop(&mut server);

    assert_big_values_are_known(&server, "", pages, &list);
    assert_eq!(listed(&server, "--db 1"), ["new", "short"]);
    assert_eq!(run(&server, &format!("get {FILE} new"), 0).stdout, noise(1, 500));
    assert_eq!(text(&server, &format!("get {FILE} short")), "value");
    refused(&server, &format!("get {FILE} deleted"), 1, "the checkpoint has no key");

    let mut index = fs::read(index_of(&server)).unwrap();
    index[1000] ^= 1;
    fs::write(server.path("index"), index).unwrap();
    refused(&server, &format!("verify {FILE} --index index"), 1, "index is damaged");
    let other = Server::start(Mode::Threaded, ON);
    let line = format!("verify {FILE} --index {}", index_of(&other).display());
    refused(&server, &line, 2, "the index of another swap file");
    swap_file(&server).set_len(20_000).unwrap();
    assert!(report(&server, &format!("verify {FILE}"), 1)["cut_short"].is_string());
}
