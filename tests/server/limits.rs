//! The figures in `docs/limits.md` are the server's: the most that it takes, and no less.

use std::fs;

use crate::support::{Client, Mode, Server};

/// The limit in each row, under the row's first cell.
fn rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("../../docs/limits.md").lines().filter_map(|line| {
        let mut cells = line.strip_prefix("| ")?.split(" | ");
        cells.next().zip(cells.next())
    })
}

fn number(limit: &str) -> usize {
    let (digits, unit) = limit.split_once(' ').unwrap_or((limit, ""));
    let power = ["", "kB", "MB", "GB"].iter().position(|it| *it == unit).unwrap();
    digits.replace(',', "").parse::<usize>().unwrap() << (10 * power)
}

#[track_caller]
fn limit(what: &str) -> usize {
    number(rows().find(|(name, _)| name.starts_with(what)).unwrap().1)
}

#[track_caller]
fn assert_most(what: &str, mut is_taken: impl FnMut(usize) -> bool) {
    assert_eq!([limit(what), limit(what) + 1].map(&mut is_taken), [true, false], "{what}");
}

fn succeeds(client: &mut Client, line: &str) -> bool {
    !client.run(line).to_string().starts_with('-')
}

#[test]
fn a_limit_that_names_a_directive_is_its_default() {
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    let named = rows().filter_map(|(what, limit)| Some((what.split_once(": `")?.1, limit)));
    let named: Vec<_> = named.map(|(name, it)| (name.trim_end_matches('`'), number(it))).collect();
    assert!(!named.is_empty());
    for (name, default) in named {
        client.expect(&format!("CONFIG GET {name}"), &format!("[{name} {default}]"));
    }
    let buffers = client.run("CONFIG GET client-output-buffer-limit").to_string();
    assert!(buffers.contains(&format!("pubsub {} ", limit("A subscriber's"))), "{buffers}");
}

#[test]
fn a_stranger_may_send_only_so_much() {
    let server = Server::start(Mode::NoVm, "--requirepass secret");
    let is_parsed = |words: &[&[u8]]| !server.client().call(words).to_string().contains("Protocol");
    assert_most("Arguments before AUTH", |count| is_parsed(&vec![&b"DEL"[..]; count]));
    assert_most("An argument before AUTH", |length| {
        // The length alone is enough for a refusal, and unread input would reset the connection.
        let mut client = server.client();
        client.send_raw(format!("*1\r\n${length}\r\n").as_bytes());
        client.stream().shutdown(std::net::Shutdown::Write).unwrap();
        !client.try_receive().is_ok_and(|reply| reply.to_string().contains("Protocol"))
    });
}

#[test]
fn commands_take_data_up_to_the_limits() {
    let server = Server::start(Mode::NoVm, "");
    let client = &mut server.client();
    assert_most("Characters in a stream ID", |length| {
        succeeds(client, &format!("XRANGE stream {:0>length$} +", "0-1"))
    });
    assert_most("Characters in a number", |length| {
        succeeds(client, &format!("INCRBYFLOAT number {:0<length$}", "1."))
    });
    client.expect("SADD set x", ":1");
    let refusal = client.run("SRANDMEMBER set -100000000").to_string();
    assert!(refusal.ends_with(&format!(" {} MB", limit("The reply of") >> 20)), "{refusal}");
}

#[test]
fn scripts_go_up_to_the_limits() {
    let server = Server::start(Mode::NoVm, "");
    let client = &mut server.client();
    for (what, script) in [
        ("Depth of JSON", "cjson.decode(string.rep('[', n) .. string.rep(']', n))"),
        ("Values from one", "cmsgpack.unpack(string.rep('x', n))"),
        ("Values from one", "struct.unpack(string.rep('b', n), string.rep('x', n))"),
        ("Bytes in an integer", "struct.pack('i' .. n, 1)"),
        (
            "Depth of tables",
            "local t = 1 for i = 1, n do t = {t} end assert(cmsgpack.pack(t):byte(-1) == 1)",
        ),
    ] {
        assert_most(what, |n| succeeds(client, &format!("EVAL \"local n = {n} {script}\" 0")));
    }
}

#[test]
fn the_slow_log_keeps_commands_whole_up_to_the_limits() {
    let server = Server::start(Mode::NoVm, "--slowlog-log-slower-than 0");
    let mut client = server.client();
    let mut is_whole = |line: String| {
        client.run(&line);
        !client.run("SLOWLOG GET 1").to_string().contains("more")
    };
    assert_most("Words of a command", |count| is_whole("DEL ".repeat(count)));
    assert_most("Bytes of a word", |length| is_whole(format!("DEL {}", "x".repeat(length))));
}

#[test]
fn a_configuration_is_taken_up_to_the_limits() {
    let mut server = Server::unstarted();
    for (what, directive) in
        [("A page", "vm-page-size"), ("Pages", "vm-pages"), ("Swap threads", "vm-max-threads")]
    {
        assert_most(what, |most| server.try_start(&format!("--{directive} {most}")).is_ok());
    }
    assert_most("A configuration file", |length| {
        fs::write(server.path("long.conf"), "#".repeat(length)).unwrap();
        server.try_start("long.conf").is_ok()
    });
    fs::write(server.path("0"), "").unwrap();
    assert_most("Included files", |count| {
        fs::write(server.path("wide.conf"), "include 0\n".repeat(count)).unwrap();
        server.try_start("wide.conf").is_ok()
    });
    assert_most("Depth of includes", |depth| {
        for level in 1..=depth {
            fs::write(server.path(level.to_string()), format!("include {}", level - 1)).unwrap();
        }
        server.try_start(&depth.to_string()).is_ok()
    });
}
