//! MONITOR, SLOWLOG and LATENCY.

use crate::support::{Mode, Server, eventually, in_both_modes};

#[test]
fn a_monitor_sees_commands_escaped_and_no_passwords() {
    in_both_modes("", |server| {
        let (mut monitor, mut client) = (server.client(), server.client());
        monitor.expect("MONITOR", "+OK");
        for line in [
            "AUTH secret",
            "HELLO 2 AUTH default secret",
            "CONFIG GET hz",
            "MULTI",
            r#"SET k "a\r\n""#,
            "EXEC",
        ] {
            client.run(line);
        }
        for shown in [
            r#""AUTH" "(redacted)""#,
            r#""HELLO" "2" "AUTH" "(redacted)" "(redacted)""#,
            r#""MULTI""#,
            r#""SET" "k" "a\r\n""#,
            r#""EXEC""#,
        ] {
            assert_eq!(monitor.receive().text().split_once("] ").unwrap().1, shown);
        }
    });
}

#[test]
fn the_slow_log_is_bounded_abridged_and_redacted() {
    in_both_modes("--slowlog-log-slower-than 0 --slowlog-max-len 3", |server| {
        let mut client = server.client();
        client.run("PING");
        client.run(&format!("ECHO {}", "x".repeat(130)));
        client.run(&format!("DEL{}", " k".repeat(40)));
        client.expect("CONFIG SET requirepass secret", "+OK");
        let entries = client.run("SLOWLOG GET -1");
        let logged: Vec<_> =
            entries.items().iter().map(|entry| entry.items()[3].to_string()).collect();
        let expected = [
            "[CONFIG SET requirepass (redacted)]".to_owned(),
            format!("[DEL{} ... (10 more arguments)]", " k".repeat(30)),
            format!("[ECHO {}... (2 more bytes)]", "x".repeat(128)),
        ];
        assert_eq!(logged, expected);
        client.expect("CONFIG SET slowlog-log-slower-than -1", "+OK");
        client.script("SLOWLOG RESET => +OK\n SLOWLOG LEN => :0");
    });
}

#[test]
fn latency_records_spikes_and_histograms() {
    in_both_modes("--enable-debug-command yes --latency-monitor-threshold 20", |server| {
        let mut client = server.client();
        client.expect("DEBUG SLEEP 0.02", "+OK");
        assert!(client.run("LATENCY LATEST").to_string().starts_with("[[command :"));
        assert!(client.run("LATENCY HISTORY command").items()[0].items()[1].integer() >= 20);
        assert!(client.run("LATENCY GRAPH command").text().starts_with("command - high "));
        assert!(client.run("LATENCY DOCTOR").text().starts_with("command: "));
        client.expect("LATENCY RESET command", ":1");
        client.expect("LATENCY GRAPH nosuch", "-ERR No samples available for event 'nosuch'");
        let histogram = client.run("LATENCY HISTOGRAM debug nosuch").to_string();
        assert!(histogram.starts_with("[debug|sleep [calls :1 histogram_usec [:"), "{histogram}");
        assert!(client.info("latency_percentiles_usec_debug|sleep").starts_with("p50="));
    });
}

#[test]
fn a_throttled_writer_shows_in_the_percentiles() {
    let server = Server::start(Mode::Threaded, "");
    let mut client = server.client();
    eventually("throttling", || {
        client.fill(0..64, 1 << 20, 0);
        client.stat("vm_stats_throttles") > 0
    });
    assert!(client.info("latency_percentiles_usec_swap-throttle").starts_with("p50="));
}
