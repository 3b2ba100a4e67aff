//! String commands, with every value swapped before each.

use crate::support::in_both_modes;

#[test]
fn set_obeys_its_options() {
    in_both_modes("", |server| {
        server.client().script(
            "SET k a XX => nil
             SET k a NX => +OK
             SET k b NX GET => a
             SET k b XX GET EX 1000 => a
             SET k c KEEPTTL => +OK
             TTL k => :1000
             SET k d => +OK
             TTL k => :-1
             SET k e NX XX => -ERR syntax error
             SET k e EX 1 PX 1 => -ERR syntax error
             SET k e EX 0 => -ERR invalid expire time in 'set' command
             SETEX k 9223372036854775807 e => -ERR invalid expire time in 'setex' command
             GETEX k PXAT 4000000000000 => d
             EXPIRETIME k => :4000000000
             GETEX k PERSIST => d
             GETSET k f => d
             GETDEL k => f
             GET k => nil",
        );
    });
}

#[test]
fn strings_are_edited_and_counted() {
    in_both_modes("", |server| {
        server.client().script(
            r"APPEND k ab => :2
              SETRANGE k 4 cd => :6
              GET k => ab\x00\x00cd
              GETRANGE k -2 100 => cd
              GETRANGE k -1 -2 =>
              SETRANGE k 536870912 x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
              STRLEN k => :6
              INCR k => -ERR value is not an integer or out of range
              MSETNX n 9223372036854775806 k x => :0
              MSET n 9223372036854775806 m 10 => +OK
              INCR n => :9223372036854775807
              INCR n => -ERR increment or decrement would overflow
              DECRBY m 11 => :-1
              MGET m missing n => [-1 nil 9223372036854775807]",
        );
    });
}

#[test]
fn decimals_add_as_people_expect() {
    in_both_modes("", |server| {
        server.client().script(
            "SET k 0.1 PXAT 4000000000000 => +OK
             INCRBYFLOAT k 0.2 => 0.3
             INCRBYFLOAT k inf => -ERR increment would produce NaN or Infinity
             INCRBYFLOAT k one => -ERR value is not a valid float
             PEXPIRETIME k => :4000000000000",
        );
    });
}

#[test]
fn common_subsequences_are_found_up_to_a_limit() {
    in_both_modes("", |server| {
        server.client().script(
            "MSET a ohmytext b mynewtext => +OK
             LCS a b => mytext
             LCS a b LEN => :6
             LCS a missing =>
             LCS a b IDX => [matches [[[:4 :7] [:5 :8]] [[:2 :3] [:0 :1]]] len :6]
             LCS a b IDX MINMATCHLEN 3 WITHMATCHLEN => [matches [[[:4 :7] [:5 :8] :4]] len :6]
             SETRANGE a 9999 x => :10000
             LCS a a LEN => :10000
             SETRANGE a 19999 x => :20000
             LCS a a => -ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        );
    });
}
