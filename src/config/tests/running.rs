//! CONFIG GET and CONFIG SET.

use super::{set, value};
use crate::config::directive::Access;
use crate::config::{Config, directives};

#[test]
fn get_lists_each_matching_name_once() {
    let entries = Config::default().get(&[b"VM-PAGE*", b"vm-pages", b"zset-*-value", b"rename*"]);
    let expected = [
        ("vm-page-size", "256"),
        ("vm-pages", "104857600"),
        ("zset-max-listpack-value", "64"),
        ("zset-max-ziplist-value", "64"),
    ];
    assert_eq!(entries, expected.map(|(name, value)| (name, value.into())));
}

#[test]
fn whatever_get_shows_can_be_set() {
    let config = Config::load(None, &[]).unwrap();
    for directive in directives().filter(|directive| directive.access != Access::StartUp) {
        let shown = value(&config, directive.name);
        let same = config.with_changes(&[(directive.name.as_bytes(), shown.as_bytes())], true);
        assert_eq!(value(&same.unwrap(), directive.name), shown, "{}", directive.name);
    }
}

#[test]
fn set_values_read_back_as_in_redis() {
    for (name, given, shown) in [
        ("vm-max-memory", "2MB", "2097152"),
        ("maxmemory-policy", "AllKeys-LFU", "allkeys-lfu"),
        ("save", "10 1  20 2", "10 1 20 2"),
        ("save", "", ""),
        ("requirepass", "two words\0", "two words\0"),
        ("notify-keyspace-events", "KEA", "AKE"),
        ("notify-keyspace-events", "EKlg", "glKE"),
        ("latency-tracking-info-percentiles", "0.0 99.90", "0 99.9"),
        ("list-max-ziplist-size", "-5", "-5"),
        ("list-compress-depth", "2", "2"),
        ("lua-time-limit", "10", "10"),
        ("sanitize-dump-payload", "YES", "yes"),
        ("min-replicas-to-write", "0", "0"),
        (
            "client-output-buffer-limit",
            "pubsub 1kb 2 3 replica 4 5 6",
            "normal 0 0 0 slave 4 5 6 pubsub 1024 2 3",
        ),
    ] {
        assert_eq!(value(&set(&Config::default(), &[(name, given)]).unwrap(), name), shown);
    }
}

#[test]
fn one_bad_pair_refuses_all_in_the_words_of_redis() {
    for (name, given, cause) in [
        ("port", "1", "can't set immutable config"),
        ("vm-page-size", "64", "can't set immutable config"),
        ("dbfilename", "x", "can't set protected config"),
        ("hash-max-zipmap-value", "1", "duplicate parameter"),
        ("maxmemory", "lots", "argument must be a memory value"),
        ("timeout", "soon", "argument couldn't be parsed into an integer"),
        ("timeout", "-1", "argument must be between 0 and 2147483647 inclusive"),
        ("appendfsync", "x", "argument(s) must be one of the following: everysec, always, no"),
        ("save", "1", "Invalid save parameters"),
        ("cluster-enabled", "yes", "pagedis does not support cluster mode"),
    ] {
        assert_eq!(
            set(&Config::default(), &[("hash-max-listpack-value", "1"), (name, given)]),
            Err(format!("CONFIG SET failed (possibly related to argument '{name}') - {cause}"))
        );
    }
    assert_eq!(
        set(&Config::default(), &[("timeout", "soon"), ("a\r\n+OK", "1")]),
        Err(r"Unknown option or number of arguments for CONFIG SET - 'a\r\n+OK'".into())
    );
}
