//! List commands, with every value swapped before each.

use crate::support::in_both_modes;

/// Runs a script on packed lists and on large ones.
fn in_both_forms(script: &str) {
    for directives in ["", "--list-max-listpack-size 1"] {
        in_both_modes(directives, |server| server.client().script(script));
    }
}

#[test]
fn lists_are_read_and_edited_from_either_end() {
    in_both_forms(
        "LPUSHX l a => :0
         RPUSH l c 1 c => :3
         LPUSH l b a => :5
         RPUSHX l z => :6
         LINSERT l AFTER c d => :7
         LINSERT l BEFORE missing x => :-1
         LRANGE l -100 100 => [a b c d 1 c z]
         LRANGE l 0 -8 => []
         LINDEX l -3 => 1
         LINDEX l 7 => nil
         LSET l -1 c => +OK
         LSET l -8 x => -ERR index out of range
         LPOS l c RANK 2 => :5
         LPOS l c RANK -1 COUNT 0 MAXLEN 4 => [:6 :5]
         LPOS l c RANK 4 => nil
         LPOS l c COUNT -1 => -ERR COUNT can't be negative
         LREM l -2 c => :2
         LTRIM l 1 -2 => +OK
         LRANGE l 0 -1 => [b c d]
         LTRIM l 2 1 => +OK
         EXISTS l => :0
         LSET l 0 x => -ERR no such key",
    );
}

#[test]
fn pops_take_from_the_first_list_that_exists() {
    in_both_forms(
        "RPUSH l a b c d e f g h => :8
         LPOP l => a
         RPOP l 2 => [h g]
         LPOP l 0 => []
         LPOP l -1 => -ERR value is out of range, must be positive
         BRPOP none l 0.5 => [l f]
         BLPOP l -1 => -ERR timeout is negative
         BLPOP l 0x7FFFFFFFFFFFFF => -ERR timeout is out of range
         LMPOP 3 none l LEFT => -ERR syntax error
         LMPOP 2 none l LEFT => [l [b]]
         BLMPOP 0 1 l RIGHT COUNT 9 => [l [e d c]]
         EXISTS l => :0
         LPOP l => nil
         LPOP l 1 => nil[]
         LMPOP 1 l LEFT => nil[]
         BLPOP l 0.0001 => nil[]
         BLMOVE l m LEFT LEFT 0.0001 => nil[]",
    );
}

#[test]
fn a_refused_move_loses_nothing() {
    in_both_forms(
        "RPUSH l a b => :2
         SET s text => +OK
         RPOPLPUSH l s => -WRONGTYPE Operation against a key holding the wrong kind of value
         RPOPLPUSH none s => nil
         LMOVE l l LEFT RIGHT => a
         BRPOPLPUSH l m 0 => a
         EXPIRE l 1000 => :1
         RPOPLPUSH l l => b
         PERSIST l => :1
         BLMOVE l m RIGHT RIGHT 0 => b
         EXISTS l => :0
         LRANGE m 0 -1 => [a b]",
    );
}
