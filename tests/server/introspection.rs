//! Commands that describe keys, memory and the commands themselves.

use crate::support::{Mode, Server, in_both_modes, noise};

#[test]
fn looking_at_a_swapped_key_does_not_load_it() {
    in_both_modes("--vm-max-memory 1gb", |server| {
        let mut client = server.client();
        client.call(&[b"SET", b"k", &noise(1, 60_000)]);
        assert!(client.run("MEMORY USAGE k SAMPLES 0").integer() > 60_000);
        client.swap_all_out();
        assert!((45_000..100_000).contains(&client.run("MEMORY USAGE k").integer()));
        assert!(client.run("OBJECT IDLETIME k").integer() >= 0);
        client.expect("OBJECT REFCOUNT k", ":1");
        assert!(client.run("OBJECT FREQ k").to_string().starts_with("-ERR An LFU"));
        assert!(client.is_swapped("k"));
        client.script(
            "OBJECT ENCODING k => raw
             OBJECT ENCODING missing => nil
             MEMORY USAGE missing => nil
             MEMORY PURGE => +OK",
        );
        assert!(client.run("MEMORY STATS").to_string().contains("keys.count :1 "));
        assert!(client.run("MEMORY DOCTOR").text().contains("healthy"));
    });
}

#[test]
fn commands_are_described_from_the_table() {
    let server = Server::start(Mode::Threaded, "");
    let mut client = server.client();
    client.script(
        "COMMAND INFO get nothing => [[get :2 [+readonly +fast] :1 :1 :1 [+@read +@string +@fast] [] [[flags [+RO +access] begin_search [type index spec [index :1]] find_keys [type range spec [lastkey :0 keystep :1 limit :0]]]] []] nil]
         COMMAND DOCS del nothing => [del [summary Deletes keys. group generic arguments [[name key type key flags [+multiple]]]]]
         COMMAND LIST FILTERBY PATTERN OBJECT|*E => [object|idletime]
         COMMAND LIST FILTERBY ACLCAT hyperloglog => [pfadd pfcount pfmerge]
         COMMAND GETKEYS MSET a 1 b 2 => [a b]
         COMMAND GETKEYSANDFLAGS BITOP OR d a => [[d [+OW +update]] [a [+RO +access]]]
         COMMAND GETKEYS PING => -ERR The command has no key arguments
         COMMAND GETKEYS GET => -ERR Invalid number of arguments specified for command
         COMMAND GETKEYS nothing => -ERR Invalid command specified
         FUNCTION FLUSH SYNC => +OK
         FUNCTION LIST WITHCODE => []
         SCRIPT FLUSH now => -ERR SCRIPT FLUSH only support SYNC|ASYNC option",
    );
    let docs = client.run("COMMAND DOCS linsert").to_string();
    assert!(docs.contains("arguments [[name key type key] [name choice type oneof"), "{docs}");
    let count = client.run("COMMAND COUNT").integer() as usize;
    assert_eq!(client.run("COMMAND").items().len(), count);
    assert_eq!(client.run("COMMAND DOCS").items().len(), 2 * count);
    assert!(client.run("TIME").items()[1].text().parse::<u32>().unwrap() < 1_000_000);
}
