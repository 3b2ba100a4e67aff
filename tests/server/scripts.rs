//! EVAL: conversions, swapping, flags and busy scripts.

use rustix::process::{Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::support::{Client, Mode, Reply, Server, eventually, in_both_modes, noise};

const BUSY: &str =
    "-BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.";

/// Runs lines of `Lua => reply`. A reply that starts with `!` is any error containing the rest.
#[track_caller]
pub fn expect_of(client: &mut Client, lines: &str) {
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (code, expected) = line.split_once(" => ").unwrap();
        match (client.call(&[b"EVAL", code.as_bytes(), b"0"]), expected.strip_prefix('!')) {
            (Reply::Error(error), Some(part)) => assert!(error.contains(part), "{code}: {error}"),
            (reply, _) => assert_eq!(reply.to_string(), expected, "{code}"),
        }
    }
}

pub fn expect_alone(directives: &str, lines: &str) {
    expect_of(&mut Server::start(Mode::Threaded, directives).client(), lines);
}

/// Returns the caller, and a client that connected after the script had become busy.
pub fn busy_with(server: &Server, commands: &str) -> (Client, Client) {
    let mut caller = server.client();
    caller.expect("CONFIG SET busy-reply-threshold 1", "+OK");
    caller.send_raw(format!("{commands}\r\n").as_bytes());
    let is_busy = || server.client().run("PING").to_string().starts_with("-BUSY");
    eventually("the script is busy", is_busy);
    (caller, server.client())
}

#[test]
fn an_error_repeats_only_the_start_of_a_long_header() {
    let server = Server::start(Mode::NoVm, "");
    let (mut client, word) = (server.client(), "x".repeat(9000));
    for (command, start) in
        [("SCRIPT", "#!"), ("SCRIPT", "#!lua "), ("SCRIPT", "#!lua flags="), ("FUNCTION", "#!lua ")]
    {
        let error = client.run(&format!(r#"{command} LOAD "{start}{word}\n""#)).to_string();
        assert!(error.ends_with(&word[..128]) && error.len() < 200, "{error:.300}");
    }
    let endless = format!("#!lua{}\n", " flags=".repeat(10_000));
    let error = client.call(&[b"EVAL", endless.as_bytes(), b"0"]).to_string();
    assert_eq!(error, "-ERR Invalid script shebang");
}

#[test]
fn scripts_see_swapped_values_whether_declared_or_not() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.script(
            r#"RPUSH list a b => :2
               SET string 1 => +OK
               EVAL "return {redis.call('LPOP', KEYS[1]), redis.call('INCRBY', 'string', ARGV[1])}" 1 list 5 => [a :6]
               SCRIPT LOAD "return redis.call('get',KEYS[1])" => fd758d1589d044dd850a6f05d52f2eefd27f033f
               EVALSHA_RO FD758D1589D044DD850A6F05D52F2EEFD27F033F 1 string => 6
               EVAL "redis.call('SELECT', 1) return redis.call('EXISTS', 'list')" 0 => :0
               LLEN list => :1
               EVAL "return 1" 2 a => -ERR Number of keys can't be greater than number of args
               SCRIPT FLUSH => +OK
               EVALSHA fd758d1589d044dd850a6f05d52f2eefd27f033f 0 => -NOSCRIPT No matching script. Please use EVAL."#,
        );
    });
}

#[test]
fn declared_keys_are_loaded_before_the_script_starts() {
    let server = Server::start(Mode::Threaded, "");
    let mut client = server.client();
    // Whole, but with its header too big for the main thread to read from the page cache.
    client.call(&[b"SET", b"big", &noise(1, 64 << 10)]);
    for (keys, blocking_reads) in [("1 big", 0), ("0", 1)] {
        client.swap_all_out();
        client.expect(&format!("EVAL \"return #redis.call('GET', 'big')\" {keys}"), ":65536");
        assert_eq!(client.stat("vm_stats_blocking_swapins"), blocking_reads);
    }
}

#[test]
fn values_convert_both_ways() {
    expect_alone(
        "",
        "return {1, 2.9, 'a', true, false, {ok = 'fine'}, nil, 7} => [:1 :2 a :1 nil +fine]
         return {redis.call('GET', 'none') == false, redis.call('SET', 'k', 2^53).ok} => [:1 OK]
         redis.call('SET', 'f', 0.1) return redis.call('MGET', 'k', 'f') => [9007199254740992 0.1]
         redis.call('HSET', 'h', 'f', 'v') redis.setresp(3) return redis.call('HGETALL', 'h').map.f => v
         redis.call('ZADD', 'z', 1.5, 'm') redis.setresp(3) return redis.call('ZSCORE', 'z', 'm').double * 2 => :3
         return redis.call('HGETALL', 'h') => [f v]
         return redis.pcall('INCR', 'h').err:sub(1, 9) => WRONGTYPE
         return select(2, pcall(redis.call, 'INCR', 'h')):sub(1, 9) => WRONGTYPE
         return select(2, xpcall(function() redis.call('NO') end, function(e) return e.err end)) => ERR Unknown Redis command called from script
         redis.call('INCR', 'h') => !on @user_script:1.
         error({err = 'MINE why'}) => !MINE why script:
         return redis.error_reply('MINE a\\r\\n+b') => -MINE a  +b
         return redis.call('BLPOP', 'none', 0) => nil
         redis.call('MULTI') => !not allowed from script
         redis.call('GET', {}) => !must be strings or integers
         return ( => !Error compiling script",
    );
}

/// The expected replies are Redis 7.2's.
#[test]
fn idioms_of_lua_5_1_work() {
    expect_alone(
        "",
        r"local cost = 0 return redis.call('INCRBY', 'n', -cost) => :0
          return redis.call('HINCRBY', 'h', 'f', math.ceil(-0.3)) => :0
          return cmsgpack.pack(math.ceil(-0.3)) => \x00
          return {('a.b.c'):gsub('(%.)', '%-%1%%%%x', 1)} => [a-.%%xb.c :1]
          return (string.gsub('ab', '.', {a = '%-'})) => %-b
          return {math.mod(7, 3), string.gfind('a b', '%a')()} => [:1 a]
          return select(2, pcall(string.gsub, nil, 'a', 'b')):sub(1, 12) => bad argument
          return 'owner:' .. cjson.decode('123456789012345678') => owner:1.2345678901235e+17
          return redis.call('INCRBY', 'cents', tostring(19.99 * 100)) => :1999
          local function count(...) return arg.n end return count(1, nil, 3) => :3
          math.randomseed(0) return math.random(1000) => :171
          return server.call('PING') => +PONG
          redis.debug('x') return redis.breakpoint() => nil
          return collectgarbage('setpause', 100) ~= nil => :1",
    );
}

#[test]
fn each_run_sees_its_own_arguments() {
    let mut random = fastrand::Rng::with_seed(1);
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    for code in ["return {KEYS[1], ARGV[1]}", "return loadstring('return {KEYS[1], ARGV[1]}')()"] {
        for length in [0, 1, 20, 256, 257, 100_000] {
            let (text, bytes) = (vec![random.u8(..128); length], noise(random.u64(..), length));
            let reply = client.call(&[b"EVAL", code.as_bytes(), b"1", &text, &bytes]);
            assert!(
                reply == Reply::Many('*', vec![Reply::Bulk(text), Reply::Bulk(bytes)]),
                "{length}"
            );
        }
    }
}

#[test]
fn errors_are_caught_as_text_in_a_coroutine_too() {
    const CODE: &str = "return coroutine.wrap(function() return {\
        select(2, pcall(function() redis.call('NO') end)), \
        select(2, xpcall(function() cjson.decode('') end, type))} end)()";
    const CAUGHT: &str = "[ERR Unknown Redis command called from script string]";
    Server::start(Mode::NoVm, "").client().script(&format!(
        r##"EVAL "{CODE}" 0 => {CAUGHT}
            FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() {CODE} end)" => l
            FCALL f 0 => {CAUGHT}"##
    ));
}

/// The expected replies are Redis 7.2's.
#[test]
fn modules_encode_and_decode() {
    expect_alone(
        "",
        r#"return cjson.encode({1, 0.1 + 0.2, 'a/\n', {}, cjson.null, 1e15}) == '[1,0.3,"a\\/\\n",{},null,1e+15]' => :1
           return cjson.decode(cjson.encode({k = '\255\0'})).k => \xff\x00
           return cjson.decode('["\\ud83d\\ude00", {"a": [1e2, null]}]') => [\xf0\x9f\x98\x80 []]
           return cjson.encode({1, nil, 'c', nil, true}) == '[1,null,"c",null,true]' => :1
           return cjson.decode('["", "a", "b\\"c", "\255"]') => [ a b\"c \xff]
           cjson.decode('"a') => !Expected value
           return cjson.decode('[0x10, +1]') => [:16 :1]
           cjson.decode('[1,]') => !Expected value
           cjson.encode({[1000] = 1}) => !excessively sparse
           return cmsgpack.pack({1, -200, 0.5, 'a'}, {k = true}) => \x94\x01\xd1\xff8\xca?\x00\x00\x00\xa1a\x81\xa1k\xc3
           return {cmsgpack.unpack_one('\1\146\2\161a\3', 1)} => [:5 [:2 a]]
           cmsgpack.unpack('\221\255\255\255\255') => !Missing bytes
           return struct.pack('>I2<i3sBc0', 258, -2, 'z', 2, 'ab') => \x01\x02\xfe\xff\xffz\x00\x02ab
           return {struct.unpack('>I2<i3sBc0', '\1\2\254\255\255z\0\2ab')} => [:258 :-2 z ab :11]
           return struct.size('!4bd') => :12
           struct.unpack('i4', 'abc') => !too short
           struct.pack('>I2147483648', 1) => !integral size
           return {bit.band(0xff, -2), bit.lshift(1, 31), bit.rshift(-1, 28), bit.tohex(255, -4)} => [:254 :-2147483648 :15 00FF]
           return bit.tohex(65535, -2147483648) => 0000FFFF"#,
    );
}

#[test]
fn flags_say_what_a_script_may_do() {
    Server::start(Mode::NoVm, "--maxmemory 1").client().script(
        r##"EVAL "return redis.call('GET', 'k')" 0 => nil
            EVAL "return redis.pcall('SET', 'k', 1)" 0 => -OOM command not allowed when used memory > 'maxmemory'.
            EVAL "#!lua\nreturn 1" 0 => -OOM command not allowed when used memory > 'maxmemory'.
            EVAL "#!lua flags=allow-oom\nreturn redis.call('SET', 'k', 1)" 0 => +OK
            EVAL "#!lua flags=no-writes\nreturn redis.pcall('DEL', 'k')" 0 => -ERR Write commands are not allowed from read-only scripts.
            EVAL_RO "return redis.pcall('DEL', 'k')" 0 => -ERR Write commands are not allowed from read-only scripts.
            EVAL "#!lua flags=what\n" 0 => -ERR Unexpected flag in script shebang: what"##,
    );
}

#[test]
fn a_request_that_arrives_with_a_busy_script_is_answered() {
    let server = Server::start(Mode::Threaded, "--busy-reply-threshold 1");
    let [mut caller, mut other] = [server.client(), server.client()];
    [&mut caller, &mut other].into_iter().for_each(|client| client.expect("PING", "+PONG"));
    // While the server is stopped, so that it finds both in one round.
    kill_process(server.pid(), Signal::STOP).unwrap();
    waitid(WaitId::Pid(server.pid()), WaitIdOptions::STOPPED).unwrap();
    caller.send("EVAL 'while true do end' 0");
    other.send("PING");
    kill_process(server.pid(), Signal::CONT).unwrap();
    // The kernel chooses which of them comes first.
    assert!([BUSY, "+PONG"].contains(&&*other.receive().to_string()));
    eventually("the kill", || other.run("SCRIPT KILL").to_string() == "+OK");
    assert!(caller.receive().to_string().contains("killed"));
}

#[test]
fn any_loop_can_be_killed() {
    in_both_modes("", |server| {
        for code in [
            "while true do end",
            "while true do pcall(function() while true do end end) end",
            "local function f() while true do xpcall(f, f) end end f()",
            "('a'):rep(99):match(('a*'):rep(30) .. 'b')",
            "return pcall(function() while true do end end)",
            "local function f() return f() end f()",
            "local t = {1} for i = 1, 40 do t = {t, t} end return t",
            "local t = {1} for i = 1, 40 do t = {t, t} end cjson.encode(t)",
            "table.insert({}, -2^31, 1)",
            "while true do (''):rep(2^31 - 1) end",
            "local function f(n) if n > 0 then coroutine.wrap(f)(n - 1) coroutine.wrap(f)(n - 1) end end f(99)",
            "table.sort({1, 2}, function() while true do end end)",
            "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        ] {
            let (mut caller, mut other) = busy_with(server, &format!("EVAL \"{code}\" 0"));
            other.expect("FUNCTION KILL", BUSY);
            other.expect("SCRIPT KILL", "+OK");
            let reply = caller.receive().to_string();
            assert!(reply.starts_with("-ERR Script killed by user"), "{code}: {reply}");
            other.expect("SCRIPT KILL", "-NOTBUSY No scripts in execution right now.");
        }
    });
}

#[test]
fn a_busy_script_keeps_its_transaction_atomic() {
    in_both_modes("", |server| {
        let mut blocked = server.client();
        blocked.send("BLPOP list 0");
        server.client().await_info("blocked_clients", 1);
        let (mut caller, mut other) = busy_with(
            server,
            "MULTI\r\nRPUSH list a\r\nSET brief 1 PX 1\r\nEVAL 'while true do end' 0\r\n\
             LLEN list\r\nGET brief\r\nEXEC",
        );
        other.expect("WATCH brief", "+OK");
        other.expect("DEL list", BUSY);
        other.expect("SCRIPT KILL", "+OK");
        let replies = [(); 7].map(|()| caller.receive().to_string());
        assert!(replies[6].ends_with(" :1 1]"), "{replies:?}");
        assert_eq!(blocked.receive().to_string(), "[list a]");
    });
}

#[test]
fn the_log_gets_all_of_a_script_or_none() {
    let directives = "--appendonly yes --appendfsync always --aof-load-truncated no";
    let mut server = Server::start(Mode::Threaded, directives);
    expect_of(
        &mut server.client(),
        "redis.call('INCR', 'a') redis.call('INCR', 'a') error('late') => !late
         redis.set_repl(redis.REPL_NONE) return redis.call('INCR', 'unlogged') => :1",
    );
    let (mut caller, mut other) =
        busy_with(&server, "EVAL \"redis.call('INCR', 'a') while true do end\" 0");
    assert!(other.run("SCRIPT KILL").to_string().starts_with("-UNKILLABLE"));
    other.expect("SHUTDOWN", BUSY);
    other.send("SHUTDOWN NOSAVE");
    assert!(server.await_exit().success());
    assert!(caller.receive().to_string().starts_with("-ERR Script killed"));
    server.restart(Mode::Threaded, directives).unwrap().expect("MGET a unlogged", "[2 nil]");
}

#[test]
fn a_script_can_time_itself_and_has_nothing_else_of_os() {
    Server::start(Mode::NoVm, "").client().script(
        r#"EVAL "local start = os.clock() while os.clock() == start do end return start < os.clock()" 0 => :1
           EVAL "return {next(os), next(os, 'clock') == nil}" 0 => [clock :1]"#,
    );
}
