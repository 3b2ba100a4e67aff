//! Loading keeps the bound on RSS whatever the size of a dump's listpacks, ziplists and templates.

use pagedis::lzf::Compressor;

use crate::support::{Client, Mode, Reply, Server};

const LIMIT: usize = 2 << 20;
/// Each container comes to 50 MB. Its last entry is a long element, and the others are not.
const COUNT: usize = 1000;
const FAR_FUTURE: i64 = 9_999_999_999_999;

fn directives() -> String {
    format!("--vm-max-memory {LIMIT} --vm-page-size 256 --vm-pages 4000000")
}

fn text(index: usize) -> Vec<u8> {
    let mut text = format!("{index}:").into_bytes();
    text.resize(if index == COUNT - 1 { 200_000 } else { 50_000 }, b'.');
    text
}

fn number(number: usize) -> Vec<u8> {
    [&[0x80][..], &(number as u32).to_be_bytes()].concat()
}

fn plain(bytes: &[u8]) -> Vec<u8> {
    [&number(bytes.len()), bytes].concat()
}

fn compressed(bytes: &[u8]) -> Vec<u8> {
    let mut compressor = Compressor::default();
    let lzf = compressor.compress(bytes, usize::MAX).unwrap();
    [&[0xc3][..], &number(lzf.len()), &number(bytes.len()), lzf].concat()
}

fn listpack_text(text: &[u8]) -> Vec<u8> {
    [&[0xf0][..], &(text.len() as u32).to_le_bytes(), text].concat()
}

fn listpack_integer(integer: i64) -> Vec<u8> {
    [&[0xf4][..], &integer.to_le_bytes()].concat()
}

fn listpack(entries: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut body = Vec::new();
    for entry in entries {
        let groups = (0..=entry.len().ilog2() / 7).rev();
        body.extend_from_slice(&entry);
        body.extend(groups.map(|group| (entry.len() >> (7 * group)) as u8 | 0x80));
    }
    [&(body.len() as u32 + 7).to_le_bytes()[..], &[0xff, 0xff], &body, &[0xff]].concat()
}

fn ziplist(entries: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    let (mut body, mut previous_size) = (Vec::new(), 0_u32);
    for entry in entries {
        let entry = [&[0xfe][..], &previous_size.to_le_bytes(), &plain(&entry)].concat();
        previous_size = entry.len() as u32;
        body.extend_from_slice(&entry);
    }
    let size = body.len() as u32 + 11;
    let last_offset = size - 1 - previous_size;
    [&size.to_le_bytes()[..], &last_offset.to_le_bytes(), &[0xff, 0xff], &body, &[0xff]].concat()
}

fn numbered_listpack() -> Vec<u8> {
    listpack((0..COUNT).flat_map(|it| [listpack_text(&text(it)), listpack_integer(it as i64)]))
}

fn assert_is_numbered(client: &mut Client, command: &str, key: &str) {
    for index in [0, COUNT / 2, COUNT - 1] {
        let reply = client.call(&[command.as_bytes(), key.as_bytes(), &text(index)]);
        assert_eq!(reply.to_string(), index.to_string(), "{key}");
    }
}

fn start_on_dump(mode: Mode, records: &[&[u8]]) -> (Server, Client) {
    let mut server = Server::unstarted();
    let dump = [b"REDIS0015", &records.concat()[..], b"\xff\0\0\0\0\0\0\0\0"].concat();
    std::fs::write(server.path("dump.rdb"), dump).unwrap();
    let directives = format!("{} --skip-unsupported-data yes", directives());
    let client = server.restart(mode, &directives).unwrap();
    (server, client)
}

#[test]
fn a_dump_of_them_loads() {
    let zset = ziplist((0..COUNT).flat_map(|it| [text(it), it.to_string().into_bytes()]));
    let field = |it| [listpack_integer(it), listpack_text(&text(it as usize))];
    let expiring = (0..COUNT as i64)
        .flat_map(|it| field(it).into_iter().chain([listpack_integer(FAR_FUTURE + it)]));
    let (server, mut client) = start_on_dump(
        Mode::Threaded,
        &[
            b"\x10\x04hash",
            &plain(&numbered_listpack()),
            b"\x0c\x04zset",
            &plain(&zset),
            b"\x19\x08expiring",
            &FAR_FUTURE.to_le_bytes(),
            &plain(&listpack(expiring)),
            // A module's value of one string, which is left out.
            b"\x07\x06module\x01\x05",
            &plain(&zset),
            b"\0",
        ],
    );
    assert_is_numbered(&mut client, "HGET", "hash");
    assert_is_numbered(&mut client, "ZSCORE", "zset");
    assert!(client.run("HGET expiring 999") == Reply::Bulk(text(999)));
    client.expect("HPEXPIRETIME expiring FIELDS 1 999", &format!("[:{}]", FAR_FUTURE + 999));
    client.script("HLEN hash => :1000 \n ZCARD zset => :1000 \n DBSIZE => :3");
    server.assert_kept_within(LIMIT);
}

#[test]
fn a_dump_of_giant_templates_loads() {
    let names = Vec::from_iter((0..COUNT).map(|it| plain(&text(it)))).concat();
    let numbers = Vec::from_iter((0..COUNT).map(|it| plain(it.to_string().as_bytes()))).concat();
    let id_and_values = listpack([listpack_integer(2), listpack_text(&text(7))].into_iter());
    let (server, mut client) = start_on_dump(
        Mode::Blocking,
        &[
            b"\xf2\x01",
            &number(COUNT),
            &names,
            b"\xf2\x02\x01\x04name",
            b"\x20\x04wide\x01",
            &numbers,
            b"\x1e\x06narrow",
            &plain(&id_and_values),
        ],
    );
    assert_is_numbered(&mut client, "HGET", "wide");
    assert!(client.run("HGET narrow name") == Reply::Bulk(text(7)));
    server.assert_kept_within(LIMIT);
}

#[test]
fn small_payloads_that_expand_to_them_are_restored() {
    let names = compressed(&listpack((0..COUNT).map(|it| listpack_text(&text(it)))));
    let id_and_values = listpack([0].into_iter().chain(0..COUNT as i64).map(listpack_integer));
    let server = Server::start(Mode::Threaded, &directives());
    let mut client = server.client();
    for body in [
        [&b"\x10"[..], &compressed(&numbered_listpack())].concat(),
        [&b"\x1d\0"[..], &names, &plain(&id_and_values)].concat(),
    ] {
        let payload = [&body[..], b"\x0f\0", &[0; 8]].concat();
        let reply = client.call(&[b"RESTORE", b"hash", b"0", &payload, b"REPLACE"]);
        assert_eq!(reply.to_string(), "+OK");
        assert_is_numbered(&mut client, "HGET", "hash");
    }
    server.assert_kept_within(LIMIT);
}

#[test]
fn a_replica_checks_a_dump_without_building_its_big_values() {
    let list = ziplist((0..COUNT).map(text));
    let (primary, _) = start_on_dump(Mode::Threaded, &[b"\x0a\x04list", &plain(&list)]);
    let follows = format!("{} --replicaof 127.0.0.1 {}", directives(), primary.port);
    let replica = Server::start(Mode::Threaded, &follows);
    let mut client = replica.client();
    client.await_info("master_link_status", "up");
    assert!(client.run("LINDEX list -1") == Reply::Bulk(text(COUNT - 1)));
    primary.assert_kept_within(LIMIT);
    replica.assert_kept_within(LIMIT);
}
