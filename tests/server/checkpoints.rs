//! `vm-checkpoints`: the AOF's base is an index, and the swap file outlives the server.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pagedis::index::{self, Contents, FrameKind};

use crate::support::datasets::{assert_holds, held_by, pipeline, random_writes};
use crate::support::{Client, Mode, Reply, Server, encode, eventually, in_both_modes, noise};

pub const ON: &str = "--appendonly yes --vm-checkpoints yes --vm-scrub-rate 0 --vm-pages 131072 \
                      --enable-debug-command yes";
const OFF: &str = "--appendonly yes --vm-pages 131072 --enable-debug-command yes";
const SWAP_FILE: &str = "pagedis.swap";

pub fn checkpoint(client: &mut Client) {
    eventually("no rewrite", || client.stat("aof_rewrite_in_progress") == 0);
    let rewrites = client.stat("aof_rewrites");
    client.run("BGREWRITEAOF");
    eventually("a checkpoint", || client.stat("aof_rewrites") > rewrites);
}

pub fn stop(server: &mut Server) {
    server.client().send("SHUTDOWN");
    assert!(server.await_exit().success());
}

pub fn index_of(server: &Server) -> PathBuf {
    let name = server.names_in("appendonlydir").into_iter().find(|it| it.ends_with(".base.idx"));
    server.path("appendonlydir").join(name.unwrap())
}

/// Values of every type, in parts if those are small, with a copy that shares its parts.
pub fn add_big_values(client: &mut Client) {
    let mut lines = vec!["XGROUP CREATE stream readers 0 MKSTREAM".to_owned()];
    for number in 1..300 {
        lines.push(format!("HSET hash field:{number} {number}"));
        lines.push(format!("SADD set member:{number}"));
        lines.push(format!("ZADD zset {} member:{number}", number / 100));
        lines.push(format!("RPUSH list element:{number}"));
        lines.push(format!("SETRANGE string {} {number}", number * number % 20_000));
        lines.push(format!("XADD stream {number}-1 field {number}"));
    }
    lines.push(format!("HSET hash long {}", "x".repeat(100)));
    lines.push(format!("RPUSH list {}", "x".repeat(9000)));
    for consumer in ["gone", "alice", "bob"] {
        lines.push(format!("XREADGROUP GROUP readers {consumer} COUNT 60 STREAMS stream >"));
    }
    lines.push("XGROUP DELCONSUMER stream readers gone".into());
    lines.extend(
        ["COPY zset copy", "ZADD copy 1 new", "PEXPIREAT set 99999999999999"].map(Into::into),
    );
    pipeline(client, &lines);
}

/// What [`add_big_values`] has added. Lookups by name need the order that the parts were made in.
pub fn describe_big_values(client: &mut Client) -> Vec<String> {
    let names = |prefix: &str| (1..300).map(|it| format!(" {prefix}:{it}")).collect::<String>();
    let lines = [
        format!("HMGET hash{}", names("field")),
        format!("SMISMEMBER set{}", names("member")),
        format!("ZMSCORE copy new{}", names("member")),
        "ZRANGE zset 0 -1 WITHSCORES".into(),
        "ZRANK zset member:250".into(),
        "LRANGE list 0 -1".into(),
        "GET string".into(),
        "PEXPIRETIME set".into(),
        "XRANGE stream - +".into(),
        "XINFO GROUPS stream".into(),
        "XPENDING stream readers".into(),
    ];
    lines.iter().map(|line| client.run(line).to_string()).collect()
}

#[test]
fn a_checkpoint_and_a_restart_read_no_values_and_keep_every_type() {
    for mode in [Mode::Blocking, Mode::Threaded] {
        let directives = format!("{ON} --vm-part-size 128");
        let mut server = Server::start(mode, &directives);
        let mut client = server.client();
        add_big_values(&mut client);
        client.fill(0..200, 2000, 1);
        client.run("FUNCTION LOAD \"#!lua name=l\\nredis.register_function('f', function() return 7 end)\"");
        let expected = describe_big_values(&mut client);
        assert!(client.stat("vm_stats_objects_in_parts") >= 207);
        client.swap_all_out();
        let reads = client.stat("vm_stats_swappin_count");
        checkpoint(&mut client);
        assert_eq!(client.stat("vm_stats_swappin_count"), reads);
        assert!(fs::metadata(index_of(&server)).unwrap().len() < 200 * 2000 / 3);
        let pages = client.stat("vm_stats_used_pages");

        let mut client = server.restart(mode, &directives).unwrap();
        assert_eq!(client.stat("vm_stats_swappin_count"), 0);
        assert_eq!(client.stat("vm_stats_used_pages"), pages);
        assert_eq!(describe_big_values(&mut client), expected);
        client.check(0..200, 2000, 1);
        client.script(
            "FCALL f 0 => :7
             DEL zset => :1
             ZCARD copy => :300
             ZREM copy member:7 => :1
             XACK stream readers 130-1 => :1
             XGROUP DELCONSUMER stream readers bob => :59
             FLUSHALL => +OK",
        );
        client.await_info("vm_stats_parts", 0);
        checkpoint(&mut client);
        assert_eq!(
            (client.stat("vm_stats_used_pages"), client.stat("vm_stats_held_pages")),
            (0, 0)
        );
    }
}

#[test]
fn writes_of_every_kind_survive_checkpoints_kills_and_changes_of_limits() {
    let mut random = fastrand::Rng::with_seed(19);
    let mut server = Server::start(Mode::Threaded, ON);
    let mut client = server.client();
    for (mode, more) in [
        (Mode::Blocking, "--vm-part-size 256 --vm-pages 262144"),
        (Mode::Threaded, "--vm-max-memory 1gb --vm-pages 200000"),
        (Mode::Threaded, "--vm-pages 200000"),
    ] {
        for _ in 0..2 {
            pipeline(&mut client, &random_writes(&mut random, 200));
            client.run("BGREWRITEAOF");
            pipeline(&mut client, &random_writes(&mut random, 100));
        }
        let expected = held_by(&mut client);
        client = server.restart(mode, &format!("{ON} {more}")).unwrap();
        assert_holds(&mut client, &expected);
    }
}

#[test]
fn changes_that_wait_in_ram_for_swapped_parts_survive_a_restart() {
    let directives = format!("{ON} --vm-max-memory 4mb");
    let mut server = Server::start(Mode::Threaded, &directives);
    let mut client = server.client();
    let value = |field: u64, version: u64| noise(field ^ version << 32, 200);
    let set = |field: u64, version| {
        encode(&[&b"HSET"[..], b"big", &field.to_le_bytes(), &value(field, version)])
    };
    client.pipeline(0..3000, |field| set(field, 0), |_, _| ());
    client.swap_all_out();
    client.fill(0..400, 10_000, 1);
    let mut changed = 0;
    eventually("patches", || {
        client.swap_above(3 << 20);
        client.check(0..400, 10_000, 1);
        client.pipeline(changed..changed + 20, |field| set(field, 1), |_, _| ());
        changed += 20;
        checkpoint(&mut client);
        client.stat("vm_stats_patched_parts") > 0
    });
    for limit in ["0", "4mb"] {
        let mut client =
            server.restart(Mode::Threaded, &format!("{ON} --vm-max-memory {limit}")).unwrap();
        let get = |field: u64| encode(&[&b"HGET"[..], b"big", &field.to_le_bytes()]);
        client.pipeline(0..3000, get, |field, reply| {
            assert!(reply == Reply::Bulk(value(field, (field < changed).into())), "{field}");
        });
    }
}

#[test]
fn the_fields_of_swapped_hashes_still_expire_after_a_restart() {
    let directives = format!("{ON} --vm-part-size 128");
    let mut server = Server::start(Mode::Threaded, &directives);
    let mut client = server.client();
    add_big_values(&mut client);
    // A pause keeps the fields until the checkpoint has them, however slow the machine is.
    let lines = [
        "MULTI",
        "HSET whole brief 1 lasting 2",
        "HPEXPIRE whole 200 FIELDS 1 brief",
        "HPEXPIRE hash 200 FIELDS 2 field:1 field:2",
        "HPEXPIREAT hash 9999999999999 FIELDS 1 field:3",
        "CLIENT PAUSE 100000 WRITE",
        "EXEC",
    ];
    pipeline(&mut client, &lines.map(Into::into));
    client.swap_all_out();
    checkpoint(&mut client);
    let mut client = server.restart(Mode::Threaded, &directives).unwrap();
    client.await_info("expired_subkeys", 3);
    client.script(
        "HLEN whole => :1
         HLEN hash => :298
         HPEXPIRETIME hash FIELDS 1 field:3 => [:9999999999999]",
    );
}

#[test]
fn checkpoints_can_be_turned_on_and_off_over_existing_data() {
    let mut server = Server::start(Mode::Threaded, "--vm-part-size 128 --save 1000 1");
    add_big_values(&mut server.client());
    let expected = describe_big_values(&mut server.client());
    stop(&mut server);
    for (directives, is_on) in [(ON, true), (OFF, false), (ON, true), (OFF, false)] {
        let mut client = server.restart(Mode::Threaded, directives).unwrap();
        client.await_info("aof_base_is_checkpoint", u8::from(is_on));
        assert_eq!(describe_big_values(&mut client), expected);
        if is_on {
            let refusal = client.run("CONFIG SET appendonly no").to_string();
            assert!(refusal.contains("checkpoints need it"), "{refusal}");
        }
        stop(&mut server);
        assert_eq!(server.path(SWAP_FILE).exists(), is_on);
    }
    let mut client = server.restart(Mode::NoVm, "--appendonly yes").unwrap();
    assert_eq!(describe_big_values(&mut client), expected);
}

#[test]
fn a_dump_holds_its_values_itself() {
    let mut server = Server::start(Mode::Threaded, ON);
    server.client().fill(0..50, 500, 1);
    checkpoint(&mut server.client());
    server.client().expect("SAVE", "+OK");
    let mut other = Server::unstarted();
    fs::copy(server.path("dump.rdb"), other.path("dump.rdb")).unwrap();
    other.restart(Mode::NoVm, "").unwrap().check(0..50, 500, 1);
    // The AOF has nothing that the dump lacks, so neither has the swap file.
    server.restart(Mode::Threaded, "").unwrap().check(0..50, 500, 1);
}

fn files_of(server: &Server) -> BTreeMap<String, Vec<u8>> {
    let names =
        server.names_in("appendonlydir").into_iter().map(|it| format!("appendonlydir/{it}"));
    let read = |name: String| Some((name.clone(), fs::read(server.path(name)).ok()?));
    names.chain([SWAP_FILE.into()]).filter_map(read).collect()
}

fn put_back(server: &Server, files: &BTreeMap<String, Vec<u8>>) {
    fs::remove_dir_all(server.path("appendonlydir")).unwrap();
    fs::create_dir(server.path("appendonlydir")).unwrap();
    for (name, contents) in files {
        fs::write(server.path(name), contents).unwrap();
    }
}

#[test]
fn files_that_do_not_belong_together_stop_start_up_and_stay_as_they_are() {
    let on = format!("{ON} --vm-pages 4096");
    let mut server = Server::start(Mode::Threaded, &on);
    let [old, current] = [1, 2].map(|seed| {
        let mut client = server.client();
        client.fill(0..50, 500, seed);
        client.swap_all_out();
        checkpoint(&mut client);
        files_of(&server)
    });
    server.kill();
    let foreign = files_of(&Server::start(Mode::Threaded, &on)).remove(SWAP_FILE).unwrap();
    let index =
        index_of(&server).strip_prefix(server.path("")).unwrap().to_str().unwrap().to_owned();
    let with = |name: &str, change: &dyn Fn(&mut Vec<u8>)| {
        let mut files = current.clone();
        change(files.get_mut(name).unwrap());
        files
    };
    let mut without_swap_file = current.clone();
    without_swap_file.remove(SWAP_FILE);
    let mut old_aof = old.clone();
    old_aof.insert(SWAP_FILE.into(), current[SWAP_FILE].clone());
    for (files, more, cause) in [
        (&without_swap_file, "", "it is missing or empty"),
        (&without_swap_file, "--vm-checkpoints no", "it is missing or empty"),
        (&with(SWAP_FILE, &|it| it.clone_from(&foreign)), "", "it is not the one"),
        (&with(SWAP_FILE, &|it| *it = b"pagedis swap v1\n".into()), "", "it is not the one"),
        (&with(SWAP_FILE, &|it| it.truncate(100_000)), "", "it has been cut to 100000 bytes"),
        (&with(SWAP_FILE, &|it| it.clone_from(&old[SWAP_FILE])), "", "it is an older copy"),
        (&with(SWAP_FILE, &|it| it[14] = b'2'), "", "a later version"),
        (&with(SWAP_FILE, &|it| it[21] ^= 1), "", "its header is damaged"),
        (&old_aof, "", "it is newer than the AOF"),
        (&with(&index, &|it| it[40] ^= 1), "", "index is damaged at offset 17"),
        (&with(&index, &|it| it[600] ^= 1), "", "checksum mismatch"),
        (&with(&index, &|it| it.truncate(it.len() - 13)), "", "it is cut short"),
        (&with(&index, &|it| it[15] = b'4'), "", "a later version"),
        (&current, "--vm-page-size 128", "it has pages of 64 bytes"),
        (&current, "--vm-pages 300", "set that to 4096 again"),
        (&current, "--vm-enabled no --vm-checkpoints no", "Start with `vm-enabled yes`"),
        (&current, "--appendonly no", "vm-checkpoints needs `appendonly yes`"),
        (&current, "--appendonly no --vm-checkpoints no", "appendonly is off"),
        (&current, "--appenddirname other", "no AOF in dir refers to it"),
        (&current, "--appenddirname other --vm-checkpoints no", "no AOF in dir refers to it"),
    ] {
        let _ = fs::remove_file(server.path(SWAP_FILE));
        put_back(&server, files);
        let log = server.restart(Mode::Threaded, &format!("{on} {more}")).err().expect(cause);
        assert!(log.contains(cause), "{cause} is not in {log}");
        assert!(files_of(&server) == *files, "files have changed after {log}");
    }
    server.restart(Mode::Threaded, &on).unwrap().check(0..50, 500, 2);
}

#[test]
fn a_full_file_blocks_neither_deletes_nor_checkpoints_and_gets_its_pages_back() {
    let directives = format!("{ON} --vm-pages 2000");
    for mode in [Mode::Blocking, Mode::Threaded] {
        let mut server = Server::start(mode, &directives);
        let mut client = server.client();
        client.fill(0..300, 500, 1);
        client.await_info("vm_state", "full");
        checkpoint(&mut client);
        let mut client = server.restart(mode, &directives).unwrap();
        client.await_info("vm_state", "full");
        pipeline(&mut client, &Vec::from_iter((0..200).map(|key| format!("DEL key:{key}"))));
        client.await_info("vm_stats_swapped_objects", 100);
        server.restart(mode, &directives).unwrap().check(200..300, 500, 1);
    }
}

#[test]
fn a_checkpoint_does_not_make_a_full_file_evict_more_big_values() {
    in_both_modes(&format!("{ON} --vm-part-size 512 --vm-pages 16384"), |server| {
        let mut client = server.client();
        client.fill(0..300, 5000, 0);
        client.await_info("vm_state", "full");
        checkpoint(&mut client);
        let limit = client.stat("used_memory") - 200_000;
        // They arrive together, so the eviction is wanted before the checkpoint has made a step.
        let lines = format!(
            "BGREWRITEAOF\r\nCONFIG SET maxmemory-policy allkeys-lru maxmemory {limit}\r\nSET a 1\r\n"
        );
        client.send_raw(lines.as_bytes());
        let replies = [(); 3].map(|()| client.receive().to_string());
        assert!(replies[0].ends_with("started") && replies[2] == "+OK", "{replies:?}");
        let evicted = client.stat("evicted_keys");
        assert!(evicted < 150, "{evicted} of 300 keys are gone");
    });
}

#[test]
fn resident_values_stay_out_of_the_index_and_the_hottest_come_back_after_a_restart() {
    for mode in [Mode::Blocking, Mode::Threaded] {
        let roomy = format!("{ON} --vm-page-size 1024 --vm-max-memory 1gb");
        let mut server = Server::start(mode, &roomy);
        let mut client = server.client();
        let empty = client.stat("used_memory");
        client.fill(0..1500, 20_000, 1);
        eventually("some age", || client.run("OBJECT IDLETIME key:1499").to_string() != ":0");
        client.check(0..20, 20_000, 1);
        // A value whose copy is still being written goes into the index, for once.
        eventually("an index without values", || {
            checkpoint(&mut client);
            fs::metadata(index_of(&server)).unwrap().len() < 50_000
        });
        assert_eq!(client.stat("vm_stats_swapped_objects"), 0);

        // The code of an unoptimised server is so big that it takes up to 8 MB of this.
        let tight = format!("{roomy} --vm-max-memory {}", empty + (15 << 20));
        let mut client = server.restart(mode, &tight).unwrap();
        eventually("warming", || (0..20).all(|key| !client.is_swapped(&format!("key:{key}"))));
        client.await_info("vm_warming", 0);
        assert!(client.stat("vm_stats_swappin_count") < 900);
    }
}

#[test]
fn the_background_check_names_damaged_keys_and_repairs_those_that_ram_has() {
    in_both_modes(&format!("{ON} --vm-max-memory 1gb --vm-compression none"), |server| {
        let mut client = server.client();
        for key in ["lost", "resident", "sound"] {
            client.expect(&format!("SET {key} {}", format!("{key}!").repeat(50)), "+OK");
        }
        checkpoint(&mut client);
        client.expect("DEBUG SWAPOUT lost", "+OK");
        let file = File::options().read(true).write(true).open(server.path(SWAP_FILE)).unwrap();
        let mut start = vec![0; 20_000];
        file.read_exact_at(&mut start, 0).unwrap();
        for text in ["lost!", "resident!"] {
            let offset = memchr::memmem::find(&start, text.as_bytes()).unwrap();
            file.write_all_at(b"?", offset as u64).unwrap();
        }
        let rewrites = client.stat("aof_rewrites");
        client.expect("CONFIG SET vm-scrub-rate 1mb", "+OK");
        client.await_info("vm_stats_scrub_passes", 1);
        assert_eq!(client.stat("vm_stats_scrub_errors"), 2);
        assert!(server.log().contains("key \"lost\" in database 0 cannot be read"));
        client.await_info("aof_rewrites", rewrites + 1);
        let mut client = server.restart(Mode::Threaded, ON).unwrap();
        assert_eq!(client.run("GET resident").text(), "resident!".repeat(50));
    });
}

/// Starts a primary again on its own port, where its replica looks for it.
fn restart_in_place(server: &mut Server, directives: &str) -> Client {
    server.keeps_port = true;
    server.restart(Mode::Threaded, directives).unwrap()
}

#[test]
fn a_restarted_replica_or_primary_goes_on_with_a_partial_resync() {
    let dump = "--save 1000 1";
    for (directives, is_killed) in [(ON, false), (ON, true), (dump, false)] {
        println!("{directives}, killed: {is_killed}");
        let end = |server: &mut Server| if is_killed { server.kill() } else { stop(server) };
        let mut primary = Server::start(Mode::Threaded, directives);
        let following = format!("{directives} --replicaof 127.0.0.1 {}", primary.port);
        let mut replica = Server::start(Mode::Threaded, &following);
        let mut client = primary.client();
        client.expect("SELECT 3", "+OK");
        replica.client().await_info("master_link_status", "up");
        client.script("INCR count => :1\n WAIT 1 0 => :1");

        end(&mut replica);
        client.expect("INCR count", ":2");
        replica.restart(Mode::Threaded, &following).unwrap();
        client.script("SET brief 1 PX 300 => +OK\n WAIT 1 0 => :1");
        assert_eq!((client.stat("sync_full"), client.stat("sync_partial_ok")), (1, 1));

        end(&mut primary);
        let mut follower = replica.client();
        follower.expect("SELECT 3", "+OK");
        eventually("expiry", || follower.run("EXISTS brief").to_string() == ":0");
        let mut client = restart_in_place(&mut primary, directives);
        client.script("SELECT 3 => +OK\n INCR count => :3\n WAIT 1 0 => :1");
        assert_eq!((client.stat("sync_full"), client.stat("sync_partial_ok")), (0, 1));
        follower.expect("GET count", "3");
        eventually("the removal", || follower.run("DBSIZE").to_string() == ":1");
    }
}

#[test]
fn a_primary_whose_files_lack_a_replicated_write_gives_a_full_sync_after_a_restart() {
    let mut primary = Server::start(Mode::Threaded, ON);
    let replica = Server::start(Mode::Threaded, &format!("--replicaof 127.0.0.1 {}", primary.port));
    replica.client().await_info("master_link_status", "up");
    for (is_in_checkpoint, value, full_syncs) in [(false, "nil", 1), (true, "1", 0)] {
        let mut client = primary.client();
        client.script(
            r#"EVAL "redis.set_repl(redis.REPL_REPLICA) return redis.call('INCR', 'a')" 0 => :1
               WAIT 1 0 => :1"#,
        );
        if is_in_checkpoint {
            checkpoint(&mut client);
        }
        stop(&mut primary);
        let mut client = restart_in_place(&mut primary, ON);
        client.script("SET b 1 => +OK\n WAIT 1 0 => :1");
        assert_eq!(client.stat("sync_full"), full_syncs);
        client.expect("GET a", value);
        replica.client().expect("GET a", value);
    }
}

#[test]
fn a_replica_with_writes_of_its_own_needs_a_full_sync_after_a_restart() {
    let primary = Server::start(Mode::Threaded, "");
    let following = format!("{ON} --replica-read-only no --replicaof 127.0.0.1 {}", primary.port);
    let mut replica = Server::start(Mode::Threaded, &following);
    replica.client().await_info("master_link_status", "up");
    replica.client().expect("SET own 1", "+OK");
    stop(&mut replica);
    let mut client = replica.restart(Mode::Threaded, &following).unwrap();
    client.await_info("master_link_status", "up");
    client.expect("DBSIZE", ":0");
}

#[test]
fn the_checkpoints_of_earlier_releases_open_whole() {
    ["v1", "v1-long-elements", "v2", "v3"].into_iter().for_each(opens_whole);
}

#[test]
fn the_upgrade_of_giant_elements_keeps_the_bound_on_rss() {
    let (server, checks) = with_fixture("v1-giant-elements");
    upgrades_giant_elements(server, &checks);
}

#[test]
fn so_does_the_upgrade_of_giant_elements_that_the_index_holds_itself() {
    let (server, checks) = with_fixture("v1-giant-elements");
    move_values_into_index(&server);
    upgrades_giant_elements(server, &checks);
}

/// Leaves a version 1 index as it would be if no value had been swapped.
fn move_values_into_index(server: &Server) {
    let (old, file) =
        (fs::read(index_of(server)).unwrap(), fs::read(server.path(SWAP_FILE)).unwrap());
    let mut reader = index::Reader::new(&old[..], old.len() as u64).unwrap();
    let (mut references, mut values) = (Vec::new(), Vec::new());
    while let Some(frame) = reader.next_frame().unwrap() {
        for record in frame.records().map(Result::unwrap) {
            let Contents::Swapped(location) = &record.contents else {
                record.put(&mut references);
                continue;
            };
            let offset = location.runs.as_slice()[0].first * reader.header.page_size;
            let stored = location.check(&file[offset as usize..]).unwrap();
            let payload = stored.payload().unwrap();
            let contents = Contents::Payload(stored.label.kind, &payload);
            index::Record { contents, ..record }.put(&mut values);
        }
    }
    let mut writer = index::Writer::new(Vec::new(), &reader.header).unwrap();
    writer.frame(FrameKind::References, &references).unwrap();
    writer.frame(FrameKind::Values, &values).unwrap();
    let mut new = writer.finish().unwrap();
    new[.."pagedis index v1".len()].copy_from_slice(b"pagedis index v1");
    fs::write(index_of(server), new).unwrap();
}

fn upgrades_giant_elements(mut server: Server, checks: &str) {
    const LIMIT: usize = 4 << 20;
    let directives = format!("{ON} --vm-pages 4000000 --vm-max-memory {LIMIT}");
    let mut client = server.restart(Mode::Threaded, &directives).unwrap();
    client.script(checks);
    let giant = |last: u8| Reply::Bulk([vec![b'.'; 50 << 20], vec![last]].concat());
    assert!(client.run("LINDEX list 1") == giant(b'a'));
    assert!(client.run("HGET hash field") == giant(b'b'));
    let entries = client.run("XRANGE stream - 1-1");
    let words = entries.items()[0].items()[1].items();
    assert!(words[1] == giant(b'c') && words[3].text() == "-12");
    server.assert_kept_within(LIMIT);
}

/// A server that has yet to start on a copy of the fixture, and what it should then reply.
fn with_fixture(name: &str) -> (Server, String) {
    let fixture =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoints").join(name);
    let server = Server::unstarted();
    fs::create_dir(server.path("appendonlydir")).unwrap();
    let log = fs::read_dir(fixture.join("appendonlydir")).unwrap().map(|it| it.unwrap().path());
    for path in log.chain([fixture.join(SWAP_FILE)]) {
        fs::copy(&path, server.path(path.strip_prefix(&fixture).unwrap())).unwrap();
    }
    (server, fs::read_to_string(fixture.join("expected.txt")).unwrap())
}

fn opens_whole(name: &str) {
    for mode in [Mode::Blocking, Mode::Threaded] {
        let (mut server, checks) = with_fixture(name);
        // The second start is from a checkpoint of today's, which names the old records.
        for _ in 0..2 {
            let mut client = server.restart(mode, ON).unwrap();
            client.script(&checks);
            checkpoint(&mut client);
        }
    }
}
