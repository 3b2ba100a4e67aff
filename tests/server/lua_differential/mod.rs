//! Scripts give the same bytes in pagedis as in a real Redis 7.2, which PAGEDIS_PEER names.

mod expressions;

use std::io::Read;

use crate::support::{Client, Mode, Server, encode};

/// Follows each reply, so that a reply is compared without being parsed.
const END: &str = "the reply has ended";

struct SideBySide {
    clients: [Client; 2],
    differences: Vec<String>,
    _servers: [Server; 2],
}

impl SideBySide {
    fn start() -> Self {
        let servers = [Server::start_peer(), Server::start(Mode::NoVm, "")];
        let clients = servers.each_ref().map(Server::client);
        Self { clients, differences: Vec::new(), _servers: servers }
    }

    fn tell_both(&mut self, command: &str) {
        for client in &mut self.clients {
            client.run(command);
        }
    }

    fn compare(&mut self, label: &str, words: &[&str]) {
        let [expected, reply] = self.clients.each_mut().map(|client| {
            client.send_raw(&[encode(words), encode(&["ECHO", END])].concat());
            let mut bytes = Vec::new();
            while !bytes.trim_ascii_end().ends_with(END.as_bytes()) || !bytes.ends_with(b"\n") {
                let mut block = [0; 4096];
                let length = client.stream().read(&mut block).unwrap();
                assert!(length > 0, "a server has gone after {label}");
                bytes.extend(&block[..length]);
            }
            bytes.escape_ascii().to_string()
        });
        if expected != reply {
            self.differences.push(format!("{label}\n  Redis:   {expected}\n  pagedis: {reply}"));
        }
    }

    /// `line` is written as those of `idioms.txt` are.
    fn compare_script(&mut self, line: &str) {
        let code = match line.strip_prefix('=') {
            Some(list) => {
                let show = include_str!("show.lua");
                format!("{show} return show_all(pcall(function() return {list} end))")
            }
            None => line.to_owned(),
        };
        let code = code.replace('␀', "\0").replace('␤', "\n");
        self.compare(line, &["EVAL", &code, "1", "key", "first", "2"]);
    }

    #[track_caller]
    fn assert_agreed(self) {
        let count = self.differences.len();
        assert!(count == 0, "{count} differ:\n{}", self.differences[..count.min(40)].join("\n"));
    }
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn idioms_give_what_they_give_in_redis() {
    let mut both = SideBySide::start();
    let lines = include_str!("idioms.txt").lines();
    let idioms = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    for protocol in ["HELLO 2", "HELLO 3"] {
        both.tell_both(protocol);
        for idiom in idioms.clone() {
            both.tell_both("FLUSHALL");
            both.compare_script(idiom);
        }
    }
    both.assert_agreed();
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn generated_expressions_give_what_they_give_in_redis() {
    let mut both = SideBySide::start();
    for seed in 0..6000 {
        both.compare_script(&format!("= {}", expressions::generate(seed)));
    }
    both.assert_agreed();
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn libraries_load_and_fail_as_they_do_in_redis() {
    let mut both = SideBySide::start();
    for code in [
        "redis.register_function('f', function(keys, args) return {keys, args, #_G} end)",
        "redis.register_function('f', function() return KEYS end)",
        "redis.register_function('f', function()\nerror('\\255') end)",
        "redis.register_function('f', function() x = 1 end)",
        "redis.register_function('f', function() getmetatable(_G).__index = nil end)",
        "redis.register_function('f', function() return loadstring('return type(redis.call)')() end)",
        "local n = 0 redis.register_function('f', function() n = n + 1 return n end)",
        "local early = redis redis.register_function('f', function() return early.call end)",
        "local add = redis.register_function add('f', function() add('g', add) end)",
        "local name = ('F'):lower() redis.register_function(name, function() return 1 end)",
        "redis.register_function{function_name = 'f', callback = function() end, description = 1}",
        "redis.register_function{function_name = 'f', callback = redis.log, flags = {'nope'}}",
        "redis.register_function{function_name = 'f'}",
        "redis.register_function{nope = 1}",
        "redis.register_function('a b', function() end)",
        "redis.register_function('f', 1)",
        "redis.register_function()",
        "redis.call('ping')",
        "local text = tostring(1)",
        "redis.x = 1",
        "x = 1",
        "local x = 1 x += 1",
        "",
    ] {
        both.tell_both("FUNCTION FLUSH");
        both.compare(code, &["FUNCTION", "LOAD", &format!("#!lua name=library\n{code}")]);
        for _ in 0..2 {
            both.compare(code, &["FCALL", "f", "1", "key", "argument"]);
        }
    }
    both.assert_agreed();
}
