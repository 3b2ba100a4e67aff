//! What a script cannot do to the server: escape the sandbox, corrupt memory or take too much of it.

use std::io::{BufRead, BufReader};

use crate::scripts::{expect_alone, expect_of};
use crate::support::{Client, Mode, Reply, Server};

const MB: u64 = 1 << 20;
const OUT_OF_MEMORY: &str = "-ERR the script needs more memory than lua-max-memory allows";

fn is_cached(client: &mut Client, sha: &str) -> bool {
    client.run(&format!("SCRIPT EXISTS {sha}")).items() == [Reply::Integer(1)]
}

/// Returns the script's SHA-1.
fn eval(client: &mut Client, code: &str) -> String {
    client.call(&[b"EVAL", code.as_bytes(), b"0"]);
    sha1_smol::Sha1::from(code).digest().to_string()
}

/// CVE-2022-24735 and CVE-2025-46818. Without `newproxy` there are no finalizers: CVE-2024-46981.
#[test]
fn a_script_reaches_no_file_and_changes_nothing_for_the_next() {
    expect_alone(
        "",
        r"for name in ('io debug package require dofile loadfile print getfenv setfenv newproxy'):gmatch('%a+') do assert(not rawget(_G, name)) end => nil
          local name = next(os) return {name, next(os, name)} => [clock]
          return missing => !nonexistent global variable 'missing'
          leak = 1 => !readonly table
          rawset(_G, 'leak', 1) => !readonly table
          string.len = nil => !readonly table
          table.insert(server, 1) => !readonly table
          getmetatable('').__index = {} => !readonly table
          getmetatable(_G).__index = nil => !readonly table
          setmetatable(redis, {}) => !readonly table
          setmetatable({}, {__newindex = math}).pi = 3 => !readonly table
          loadstring('leak = 1')() => !readonly table
          setmetatable(cjson.null, {}) => !table expected
          setmetatable({}, {__gc = function() redis.call('SET', 'k', 1) end}) collectgarbage() return redis.call('GET', 'k') => nil",
    );
}

/// CVE-2015-4335.
#[test]
fn bytecode_is_never_loaded() {
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    expect_of(
        &mut client,
        "return {loadstring(string.dump(function() end)) == nil} => [:1]
         local code = string.dump(function() end) return load(function() local all = code code = nil return all end) == nil => :1",
    );
    let Reply::Bulk(code) = client.run("EVAL 'return string.dump(function() end)' 0") else {
        panic!("no bytecode")
    };
    assert!(client.call(&[b"EVAL", &code, b"0"]).to_string().contains("Error compiling script"));
}

/// CVE-2025-49844. If the name were freed, one of the strings would take its place.
#[test]
fn the_collector_leaves_a_chunk_its_name_while_it_is_parsed() {
    expect_alone(
        "",
        "local calls, kept = 0, {} \
         local f = load(function() calls = calls + 1 collectgarbage() for i = 1, 99 do kept[#kept + 1] = ('=%06d'):format(#kept) end return ({nil, 'error(1)'})[calls] end) \
         return select(2, pcall(f)) => (load):1: 1",
    );
}

#[test]
fn counts_that_could_overflow_are_checked() {
    // CVE-2025-46817 twice, CVE-2025-46819, CVE-2014-5461 and CVE-2022-24736.
    expect_alone(
        "",
        "return {unpack({}, -2^31, 2^31 - 1)} => !too many results
         return {unpack({1, 2, 3}, 0, 2^31 - 1)} => !too many results
         return select(2, loadstring('return [' .. ('='):rep(2^21) .. '[', '=x')) => x:1: lexical element too long
         loadstring('local function f(' .. ('a,'):rep(190) .. '...) return 1 + f() end f()')() => !stack overflow
         error({}) => !ERR unknown error
         error(setmetatable({}, {__index = error})) => !ERR unknown error
         error(redis) => !ERR unknown error",
    );
}

/// CVE-2021-32626: each of these needs more of Lua's stack than a C function starts with.
#[test]
fn the_stack_grows_for_deep_and_wide_values() {
    let nested = "local t = {} for i = 1, 990 do t = {t} end";
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    expect_of(
        &mut client,
        &format!(
            r"{nested} return #cjson.encode(cjson.decode(cjson.encode(t))) => :1982
              return #cmsgpack.unpack(('\145'):rep(990) .. '\1') => :1
              return select('#', cmsgpack.unpack(('\144'):rep(7999))) => :7999
              return select('#', struct.unpack(('c'):rep(7999), ('x'):rep(7999))) => :8000
              return #redis.call('MGET', ('k'):rep(7990):byte(1, -1)) => :7990"
        ),
    );
    // The reply is read line by line, because it is too deep for the tests' own parser.
    client.send("EVAL 'local t = {} t[1] = t return t' 0");
    let lines = BufReader::new(client.stream()).lines().map(Result::unwrap);
    let innermost = lines.enumerate().find(|(_, line)| line != "*1");
    assert_eq!(innermost, Some((1000, "-ERR reached lua stack limit".to_owned())));
}

#[test]
fn a_script_that_grows_without_end_gets_an_error() {
    let doubled = "local t = {('x'):rep(1000)} for i = 1, 15 do t = {t, t, t, t} end";
    expect_alone(
        "--lua-max-memory 8mb",
        &format!(
            r"local t = {{}} while true do t[#t + 1] = {{}} end => !lua-max-memory
              local s = 'x' while true do s = s .. s end => !lua-max-memory
              {doubled} return t => !lua-max-memory
              {doubled} cjson.encode(t) => !lua-max-memory
              {doubled} cmsgpack.pack(t) => !lua-max-memory
              local t, s = {{}}, ('x'):rep(1e6) for i = 1, 100 do t[i] = s end redis.call('ECHO', unpack(t)) => !lua-max-memory
              while true do redis.call('RPUSH', 'list', ('x'):rep(1e4)) end => !lua-max-memory
              local t, s = {{}}, '[' .. ('1,'):rep(5000) .. '1]' for i = 1, 1e4 do t[i] = cjson.decode(s) end => !lua-max-memory
              local function f() return 1 + f() end f() => !stack overflow
              local function f() ('x'):gsub('x', f) end f() => !stack overflow
              local function f() coroutine.wrap(f)() end f() => !stack overflow
              ('a'):rep(1e5):match(('a?'):rep(1e5)) => !pattern too complex
              local t = {{}} t[1] = t cjson.encode_max_depth(1e9) cjson.encode(t) => !excessive nesting
              cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e6)) => !too many nested
              cmsgpack.unpack(('\145'):rep(1e6)) => !nested too deeply
              return loadstring('return ' .. ('('):rep(1e5)) == nil => :1
              return #('x'):rep(4e6) => :4000000"
        ),
    );
}

#[test]
fn a_command_cannot_build_a_reply_past_the_limit() {
    let server = Server::start(Mode::NoVm, "--lua-max-memory 8mb");
    let mut client = server.client();
    client.call(&[b"SET", b"a", &vec![b'x'; 1 << 20]]);
    let before = server.peak_resident_bytes();
    expect_of(
        &mut client,
        "local t = {} for i = 1, 1500 do t[i] = 'a' end return #redis.call('MGET', unpack(t)) => !lua-max-memory
         return #redis.call('MGET', 'a', 'a') => :2",
    );
    assert!(server.peak_resident_bytes() - before < 40 * MB);
}

#[test]
fn the_compiler_is_held_to_the_limit() {
    let server = Server::start(Mode::NoVm, "--lua-max-memory 8mb");
    let mut client = server.client();
    let code = "local function f() end ".to_owned() + &"f(function() end) ".repeat(250_000);
    let before = server.peak_resident_bytes();
    assert_eq!(client.call(&[b"SCRIPT", b"LOAD", code.as_bytes()]).to_string(), OUT_OF_MEMORY);
    assert!(server.peak_resident_bytes() - before < 40 * MB);
    client.expect("CONFIG SET lua-max-memory 256mb", "+OK");
    assert_eq!(client.call(&[b"EVAL", code.as_bytes(), b"0"]), Reply::Null);
}

#[test]
fn eval_keeps_the_500_scripts_that_were_used_last() {
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    let [loaded, used, unused] = ["a", "b", "c"].map(|it| eval(&mut client, &format!("-- {it}")));
    client.expect("SCRIPT LOAD '-- a'", &loaded);
    for number in 0..600 {
        eval(&mut client, &format!("return {number}"));
        client.expect(&format!("EVALSHA {used} 0"), "nil");
    }
    assert_eq!(client.stat("number_of_cached_scripts"), 501);
    assert!(is_cached(&mut client, &loaded));
    assert!(!is_cached(&mut client, &unused));
}

#[test]
fn the_cache_is_held_to_the_limit() {
    let server = Server::start(Mode::NoVm, "--lua-max-memory 2mb");
    let mut client = server.client();
    let text = "x".repeat(100_000);
    for number in 0..300 {
        let code = format!("return #'{number:03}{text}'");
        let sha = client.call(&[b"SCRIPT", b"LOAD", code.as_bytes()]).text();
        client.expect(&format!("EVALSHA {sha} 0"), ":100003");
    }
    assert!((2..=20).contains(&client.stat("number_of_cached_scripts")));
    assert!(client.stat("used_memory_lua") < 14 * MB);
}

#[test]
fn big_garbage_is_collected_before_it_reaches_the_limit() {
    expect_alone(
        "--lua-max-memory 16mb",
        "local kept, big = {}, ('x'):rep(2e5) for i = 1, 2e4 do kept[i] = {} end for i = 1, 500 do local _ = big .. i end => nil
         local t, s = {}, ('x'):rep(1000) for i = 1, 4000 do t[i] = s end return #table.concat(t) => :4000000",
    );
}

#[test]
fn a_failed_load_leaves_no_deadline_behind() {
    let server = Server::start(Mode::NoVm, "");
    server.client().script(
        r##"FUNCTION LOAD "#!lua name=l\nwhile true do end" => -ERR Error registering functions: ERR FUNCTION LOAD timeout
            EVAL "for i = 1, 1000 do end return 1" 0 => :1"##,
    );
}

#[test]
fn no_script_can_stop_the_collector() {
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    for extra in 0..50 {
        let code = "collectgarbage('stop') return #('x'):rep(1e6 + ARGV[1])";
        client.run(&format!("EVAL \"{code}\" 0 {extra}"));
    }
    assert!(client.stat("used_memory_lua") < 14 * MB);
}

#[test]
fn evictions_from_the_script_cache_are_counted_until_the_counters_are_reset() {
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    for number in 0..503 {
        client.run(&format!("EVAL \"return {number}\" 0"));
    }
    client.expect("SCRIPT FLUSH", "+OK");
    assert_eq!(client.stat("evicted_scripts"), 3);
    client.expect("CONFIG RESETSTAT", "+OK");
    assert_eq!(client.stat("evicted_scripts"), 0);
}
