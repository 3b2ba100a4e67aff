//! A long reply is written as its socket drains, and still reaches only its client, in its place.

use crate::generator::TINY_PARTS;
use crate::scripts::busy_with;
use crate::support::{Client, Server, in_both_modes};

/// Makes the key `long`, all of whose parts are swapped, and returns what it holds.
fn long_string(server: &Server) -> (Client, String) {
    let (mut client, text) = (server.client(), "0123456789".repeat(3000));
    client.call(&[b"SET", b"long", text.as_bytes()]);
    client.swap_all_out();
    (client, text)
}

#[test]
fn a_client_that_is_served_during_a_script_gets_none_of_its_transactions_replies() {
    in_both_modes(TINY_PARTS, |server| {
        let text = long_string(server).1;
        let commands = "MULTI\r\nGET long\r\nEVAL 'while true do end' 0\r\nGET long\r\nEXEC";
        let (mut caller, mut other) = busy_with(server, commands);
        other.expect("SCRIPT KILL", "+OK");
        let replies: Vec<_> = (0..5).map(|_| caller.receive()).collect();
        let [first, script, last] = replies[4].items() else { panic!("{}", replies[4]) };
        assert!(first.text() == text && last.text() == text);
        assert!(script.to_string().contains("killed"));
        other.expect("PING", "+PONG");
    });
}

#[test]
fn client_reply_silences_all_of_a_long_reply() {
    in_both_modes(TINY_PARTS, |server| {
        let mut client = long_string(server).0;
        client.send_raw(b"CLIENT REPLY SKIP\r\nGET long\r\nCLIENT REPLY OFF\r\nGET long\r\n");
        client.expect("CLIENT REPLY ON", "+OK");
        client.expect("PING", "+PONG");
    });
}

#[test]
fn a_long_reply_has_the_old_value_and_comes_before_its_invalidation() {
    in_both_modes(TINY_PARTS, |server| {
        let (mut client, text) = long_string(server);
        client.run("HELLO 3");
        client.expect("CLIENT TRACKING ON", "+OK");
        client.send_raw(b"MULTI\r\nGET long\r\nSETRANGE long 20000 x\r\nEXEC\r\nPING\r\n");
        let replies: Vec<_> = (0..6).map(|_| client.receive()).collect();
        assert!(replies[3].items()[0].text() == text);
        assert_eq!(replies[4].items()[0].text(), "invalidate");
        assert_eq!(replies[5].to_string(), "+PONG");
        client.expect("DEL long", ":1");
        server.client().await_info("vm_stats_parts", 0);
    });
}

#[test]
fn a_string_that_is_sent_without_a_copy_keeps_its_old_value_when_it_changes() {
    in_both_modes("", |server| {
        let mut client = server.client();
        // It swaps whole, or in parts.
        for (length, is_swapped) in
            [20_000, 200_000].into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            for change in [
                "SETRANGE text 9000 x",
                "APPEND text x",
                "SETBIT text 9 1",
                "DEL text",
                "SET text x",
            ] {
                let text = "0123456789".repeat(length / 10);
                client.call(&[b"SET", b"text", text.as_bytes()]);
                if is_swapped {
                    client.swap_all_out();
                }
                let reads =
                    format!("GET text\r\nGETRANGE text 3 -4\r\nGETRANGE text 5 {}", length / 3);
                client.send_raw(
                    format!("MULTI\r\n{reads}\r\n{change}\r\nGET text\r\nEXEC\r\n").as_bytes(),
                );
                let replies: Vec<_> = (0..7).map(|_| client.receive()).collect();
                let [all, most, some, _, after] = replies[6].items() else { panic!("{change}") };
                assert!(all.text() == text && most.text() == text[3..length - 3], "{change}");
                assert!(some.text() == text[5..=length / 3], "{change}");
                assert!(after != all, "{change}");
            }
        }
    });
}
