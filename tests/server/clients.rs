//! CLIENT, RESET, and the limits on a connection.

use crate::support::{Mode, Server, eventually, in_both_modes, noise};

#[test]
fn a_client_labels_itself_until_reset() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.script(
            "CLIENT GETNAME => nil
             CLIENT SETNAME 'a b' => -ERR Client names cannot contain spaces, newlines or special characters.
             CLIENT SETNAME app => +OK
             CLIENT SETINFO LIB-NAME lib => +OK
             CLIENT SETINFO colour red => -ERR Unrecognized option 'colour'
             CLIENT NO-TOUCH on => +OK
             CLIENT NO-EVICT on => +OK
             CLIENT GETREDIR => :-1
             READONLY => -ERR This instance has cluster support disabled
             ROLE => [master :0 []]
             SELECT 2 => +OK",
        );
        for (then, fields) in [
            ("PING", ["name=app", "flags=eT", "db=2", "lib-name=lib", "cmd=client|info"]),
            ("RESET", ["name=", "flags=N", "db=0", "lib-name=lib", "multi=-1"]),
        ] {
            client.run(then);
            let line = client.run("CLIENT INFO").text();
            assert!(
                fields.iter().all(|field| line.split(' ').any(|found| found == *field)),
                "{line}"
            );
        }
    });
}

#[test]
fn kill_closes_those_that_pass_its_filters() {
    in_both_modes("", |server| {
        let (mut client, mut plain, mut listener) =
            (server.client(), server.client(), server.client());
        let id = plain.run("CLIENT ID").integer();
        listener.run("SUBSCRIBE news");
        assert_eq!(client.run("CLIENT LIST").text().lines().count(), 3);
        assert!(client.run("CLIENT LIST TYPE pubsub").text().contains(" flags=P "));
        client.script(&format!(
            "CLIENT KILL nowhere:1 => -ERR No such client
             CLIENT KILL ID {id} TYPE pubsub => :0
             CLIENT KILL TYPE pubsub => :1
             CLIENT KILL USER default => :1
             CLIENT KILL SKIPME no => :1"
        ));
        assert!([client, plain, listener].iter_mut().all(|client| client.try_receive().is_err()));
    });
}

#[test]
fn replies_can_be_skipped_or_turned_off() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.send_raw(b"CLIENT REPLY SKIP\r\nINCR n\r\nINCR n\r\nCLIENT REPLY OFF\r\nINCR n\r\nNOSUCH\r\nWAIT 1 1\r\nCLIENT REPLY ON\r\nGET n\r\n");
        assert_eq!([(); 3].map(|()| client.receive().to_string()), [":2", "+OK", "3"]);
    });
}

#[test]
fn a_pause_holds_writes_until_it_ends() {
    in_both_modes("", |server| {
        let (mut admin, mut writer) = (server.client(), server.client());
        admin.expect("CLIENT PAUSE 1000000 WRITE", "+OK");
        writer.send("INCR n");
        admin.await_info("blocked_clients", 1);
        admin.expect("GET n", "nil");
        admin.expect("CLIENT UNPAUSE", "+OK");
        assert_eq!(writer.receive().integer(), 1);
        admin.expect("CLIENT PAUSE 10", "+OK");
        admin.expect("GET n", "1");
    });
}

#[test]
fn the_list_shows_who_is_parked_on_swap() {
    let server = Server::start(Mode::Threaded, "");
    let (mut reader, mut observer) = (server.client(), server.client());
    reader.call(&[b"SET", b"big", &noise(1, 64 << 10)]);
    // The end of a pause runs both in one round, so no load can finish between them.
    eventually("a parked client", || {
        reader.swap_all_out();
        reader.send_raw(b"CLIENT PAUSE 50\r\nGETRANGE big 1 0\r\n");
        reader.receive();
        let list = observer.run("CLIENT LIST").text();
        reader.receive();
        list.contains(" flags=i ")
    });
}

#[test]
fn the_idle_timeout_spares_clients_that_wait_for_the_server() {
    in_both_modes("--timeout 1", |server| {
        let (mut listener, mut blocked, mut monitor) =
            (server.client(), server.client(), server.client());
        listener.run("SUBSCRIBE news");
        blocked.send("WAIT 1 0");
        monitor.run("MONITOR");
        assert!(server.client().try_receive().is_err());
        assert_eq!(server.client().stat("connected_clients"), 4);
    });
}

#[test]
fn a_reply_over_the_hard_limit_closes_the_connection() {
    in_both_modes("--client-output-buffer-limit 'normal 100kb 0 0'", |server| {
        let mut client = server.client();
        client.expect("SETRANGE big 200000 x", ":200001");
        client.send("GET big");
        assert!(client.try_receive().is_err());
    });
}
