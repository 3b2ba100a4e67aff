//! Bit commands and HyperLogLog, with every value swapped before each.

use crate::support::{Reply, in_both_modes};

#[test]
fn bits_are_set_counted_and_found() {
    in_both_modes("", |server| {
        server.client().script(
            r"SETBIT k 9 1 => :0
              SETBIT k 9 1 => :1
              SETBIT k 23 0 => :0
              GET k => \x00@\x00
              GETBIT k 9 => :1
              GETBIT k 900 => :0
              SETBIT k 4294967296 1 => -ERR bit offset is not an integer or out of range
              SETBIT k 0 2 => -ERR bit is not an integer or out of range
              BITOP NOT n k => :3
              BITCOUNT n => :23
              BITCOUNT n 5 -13 BIT => :6
              BITCOUNT n 0 => -ERR syntax error
              BITPOS k 1 => :9
              BITPOS k 1 10 -1 BIT => :-1
              BITPOS n 0 2 => :24
              BITPOS n 0 2 -1 => :-1
              SET short a => +OK
              BITOP AND d n short => :3
              GET d => a\x00\x00
              BITOP XOR d d short k => :3
              GET d => \x00@\x00
              BITOP OR d missing => :0
              EXISTS d => :0",
        );
    });
}

#[test]
fn fields_overflow_as_asked() {
    in_both_modes("", |server| {
        server.client().script(
            "BITFIELD k GET u8 0 => [:0]
             BITFIELD k SET u8 0 1 GET u64 0 => -ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.
             EXISTS k => :0
             BITFIELD k SET i8 #1 -100 INCRBY i8 8 -100 GET u4 8 => [:0 :56 :3]
             BITFIELD k OVERFLOW SAT INCRBY i8 8 100 OVERFLOW FAIL INCRBY i8 8 1 => [:127 nil]
             BITFIELD k SET i64 21 -9223372036854775808 INCRBY i64 21 -1 => [:0 :9223372036854775807]
             BITFIELD_RO k GET i8 8 => [:127]
             BITFIELD_RO k SET i8 8 0 => -ERR BITFIELD_RO only supports the GET subcommand",
        );
    });
}

#[test]
fn sketches_have_redis_bytes_and_counts() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.script(
            r"PFADD a a b c => :1
              PFADD a b => :0
              PFCOUNT a => :3
              GET a => HYLL\x01\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00`\xf3\x80P\xb1\x84K\xfb\x80BZ
              PFADD b c d => :1
              PFCOUNT a b missing => :4
              PFMERGE b a => +OK
              PFCOUNT b => :4
              APPEND b junk => :34
              PFCOUNT a b => -INVALIDOBJ Corrupted HLL object detected
              SET s text => +OK
              PFADD s x => -WRONGTYPE Key is not a valid HyperLogLog string value.
              CONFIG SET hll-sparse-max-bytes 30 => +OK
              PFADD a d e f g => :1
              STRLEN a => :12304
              PFCOUNT a => :7",
        );
        let elements: Vec<_> = (0..10_000).map(|number| number.to_string()).collect();
        assert_eq!(client.run(&format!("PFADD many {}", elements.join(" "))), Reply::Integer(1));
        client.script("PFCOUNT many => :9987");
    });
}
