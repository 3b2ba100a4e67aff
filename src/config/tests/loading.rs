//! Files, includes and the command line.

use std::ffi::OsString;
use std::path::Path;

use super::{Folder, in_project, set, value};
use crate::config::{Config, LogLevel};

fn fixture(name: &str) -> Config {
    Config::load(Some(&in_project(&format!("tests/fixtures/conf/{name}.conf"))), &[]).unwrap()
}

fn from_options(file: Option<&Path>, words: &[&str]) -> Result<Config, String> {
    let words: Vec<_> = words.iter().map(OsString::from).collect();
    Config::load(file, &words).map_err(|error| error.to_string())
}

fn vm_settings(config: &Config) -> (bool, usize, usize, u64, usize) {
    let Config { vm_enabled, vm_max_memory, vm_page_size, vm_pages, vm_max_threads, .. } = *config;
    (vm_enabled, vm_max_memory, vm_page_size, vm_pages, vm_max_threads)
}

#[test]
fn stock_files_mean_what_they_meant() {
    for version in ["2.0.5", "2.2.15", "2.4.18", "2.6.17", "2.8.24"] {
        let config = fixture(&format!("redis-{version}"));
        assert_eq!(value(&config, "save"), "900 1 300 10 60 10000", "{version}");
        assert_eq!(value(&config, "bind"), "127.0.0.1 -::1", "{version}");
        assert_eq!(config.logfile, None, "{version}");
    }
    let oldest = fixture("redis-2.0.5");
    assert_eq!(vm_settings(&oldest), (false, 0, 32, 134_217_728, 4));
    assert_eq!((oldest.hash_max_listpack_entries, oldest.hash_max_listpack_value), (64, 512));
    assert_eq!((oldest.timeout, oldest.loglevel), (300, LogLevel::Verbose));
}

#[test]
fn our_defaults_are_those_of_the_stock_file_of_7_2() {
    // Redis turns huge pages off for the sake of fork, which pagedis does not use.
    let stock = Config { pidfile: None, disable_thp: false, ..fixture("redis-7.2.6") };
    assert_eq!(stock.get(&[b"*"]), Config::load(None, &[]).unwrap().get(&[b"*"]));
}

#[test]
fn a_file_pasted_from_a_web_page_reads_as_a_clean_one() {
    let config = fixture("pasted-from-a-web-page");
    assert_eq!(vm_settings(&config), (true, 1_000_000, 32, 134_217_728, 4));
    assert_eq!(config.vm_swap_file, Path::new("/tmp/redis.swap"));
}

#[test]
fn values_mean_what_they_say() {
    for (text, name, expected) in [
        ("vm-max-memory 1.5GB", "vm-max-memory", "1610612736"),
        ("vm-max-memory 0.1k", "vm-max-memory", "100"),
        ("vm-pages 1tb", "vm-pages", "1099511627776"),
        ("\u{feff}Port\u{a0}7 # it's \"odd", "port", "7"),
        ("# old Mac\rport 7\r", "port", "7"),
        ("requirepass #abc", "requirepass", "#abc"),
        ("requirepass #abc # note", "requirepass", "#abc"),
        ("requirepass a#b", "requirepass", "a#b"),
        ("requirepass \"a\u{a0}#b\"\u{a0}# note", "requirepass", "a\u{a0}#b"),
        ("bind * -::* localhost #10.0.0.1", "bind", "* -::* localhost"),
        ("save 1 2\nsave ''\nsave 3 4 5 6\nsave 7 8", "save", "3 4 5 6 7 8"),
        ("save \"1 2\"\nsave '3 4'", "save", "1 2 3 4"),
        ("save", "save", ""),
        ("save 1 2\nsave", "save", "1 2"),
        ("primaryauth secret", "masterauth", "secret"),
        ("maxmemory 2GiB", "maxmemory", "2147483648"),
        ("unixsocketperm 0770", "unixsocketperm", "770"),
        ("hz 9999", "hz", "500"),
        ("slave-priority 7", "replica-priority", "7"),
        ("tls-port 0\nslaveof NO ONE\ncluster-enabled no", "cluster-enabled", "no"),
    ] {
        assert_eq!(value(&Folder::with(text).load(), name), expected, "{text}");
    }
    let renames = Folder::with("rename-command A #b # note\nrename-command C ''").load();
    assert_eq!(renames.rename_command, [("A".into(), "#b".into()), ("C".into(), "".into())]);
}

#[test]
fn a_mistake_is_reported_with_file_line_and_cause() {
    for (line, cause) in [
        ("vm-page-size 0", "vm-page-size: argument must be between 1 and 1073741824"),
        ("vm-max-memory 99999999999gb", "must be between 0 and"),
        ("vm-max-memory 999999999999999999999999999999999999gb", "must be a memory value"),
        ("vm-max-memory -1", "must be a memory value"),
        ("vm-max-memory 1.000", "must be a memory value"),
        ("vm-max-memory 1,5gb", "must be a memory value"),
        ("vm-max-memory gb", "must be a memory value"),
        ("vm-max-memory 100 mb", "no space before its unit"),
        ("vm-max-memroy 1", "unknown directive \"vm-max-memroy\"; did you mean vm-max-memory?"),
        ("vm-pages 1tb", "more than a file can hold"),
        ("vm-enabled true", "must be 'yes' or 'no'"),
        ("vm-swap-file ''", "can't be empty"),
        ("port", "wrong number of arguments"),
        ("requirepass # forgotten", "wrong number of arguments"),
        ("requirepass \"open", "unbalanced quotes"),
        ("requirepass “secret”", "typographic quotes"),
        ("p\0o\0r\0t\0", "UTF-8"),
        ("bind 127.0.0.1:6379", "with no port"),
        ("dir /no/such/directory", "dir: No such file"),
        ("include /no/such/file", "cannot read \"/no/such/file\""),
        ("dbfilename ../dump.rdb", "can't be a path"),
        ("activerehashing maybe", "must be 'yes' or 'no'"),
        ("cluster-enabled yes", "does not support cluster mode"),
        ("loadmodule search.so", "does not support modules"),
        ("slaveof 127.0.0.1 65536", "Invalid master port"),
    ] {
        let error = Folder::with(format!("vm-page-size 1gb\r\n\n{line}\nport 1\n")).error();
        assert!(error.starts_with("main.conf, line 3: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn all_mistakes_are_reported_at_once_unless_there_is_no_end_to_them() {
    let folder = Folder::as_dir("prot 1\ninclude other\ninclude absent\nport 1\nsave \"");
    folder.write("other", "timeout soon");
    let error = from_options(Some(&folder.path("main.conf")), &["--hz", "x"]).unwrap_err();
    let places = error.lines().map(|line| line.split(": ").next()?.rsplit('/').next());
    assert_eq!(
        places.flatten().collect::<Vec<_>>().join("; "),
        "main.conf, line 2; other, line 1; main.conf, line 4; main.conf, line 6; command line"
    );
    for (text, lines) in [("what\n", 101), ("\0\n", 1)] {
        let folder = Folder::with(text.repeat(100_000));
        let error = from_options(Some(&folder.path("main.conf")), &[]).unwrap_err();
        assert_eq!(error.lines().count(), lines);
    }
}

#[test]
fn what_cannot_be_honoured_loads_with_a_warning_but_cannot_be_set() {
    for (name, given, shown) in [
        ("maxmemory-policy", "volatile-LRM", "volatile-lru"),
        ("maxmemory-samples", "100", "64"),
        ("notify-keyspace-events", "Exoc", "xE"),
        ("aof-timestamp-enabled", "yes", "no"),
    ] {
        let config = Folder::with(format!("{name} {given}")).load();
        assert_eq!(value(&config, name), shown);
        assert!(config.warnings[name].contains("line 1"), "{name}");
        assert!(set(&config, &[(name, given)]).unwrap_err().contains("does not support"));
        assert!(Folder::with(format!("{name} {given}\n{name} {shown}")).load().warnings.is_empty());
    }
}

#[test]
fn includes_are_read_in_place_and_wildcards_in_name_order() {
    let folder = Folder::as_dir("port 1\ninclude */*.conf\ninclude none/*.conf\ntimeout 9");
    folder.write("d/b.conf", "port 3\nsave 3 3");
    folder.write("d/a.conf", "port 2\nsave 2 2\ntimeout 2");
    folder.write("d/.hidden.conf", "nonsense");
    let config = folder.load();
    assert_eq!((config.port, config.timeout, value(&config, "save")), (3, 9, "2 2 3 3".into()));

    folder.write("d/c.conf", "\nport x");
    assert!(folder.error().starts_with("c.conf, line 2: port"));
}

#[test]
fn runaway_includes_are_refused() {
    let folder = Folder::as_dir("include 0");
    folder.write("0", "include ./0");
    assert!(folder.error().ends_with("includes itself"));

    for (levels, copies, cause) in [(20, 1, "nested more than 16"), (10, 9, "more than 1000")] {
        for level in 0..levels {
            folder.write(&level.to_string(), format!("include {}\n", level + 1).repeat(copies));
        }
        folder.write(&levels.to_string(), "");
        assert!(folder.error().contains(cause), "{}", folder.error());
    }
}

#[test]
fn options_are_taken_as_redis_server_takes_them() {
    let folder = Folder::with("port 1\nsave 1 1\nrequirepass old");
    let cases: &[(&[&str], &str, &str)] = &[
        (&["--port", "2"], "port", "2"),
        (&["--port=2"], "port", "2"),
        (&["--requirepass 'a b'"], "requirepass", "a b"),
        (&["--requirepass", "--it's #1"], "requirepass", "--it's #1"),
        (&["--requirepass", ""], "requirepass", ""),
        (&["--bind", "::1", "-127.0.0.2", "--port", "2"], "bind", "::1 -127.0.0.2"),
        (&["--save", "2 2"], "save", "1 1 2 2"),
        (&["--save", "\"\""], "save", ""),
        (&["--save", "--port", "2"], "save", ""),
    ];
    for (words, name, expected) in cases {
        let config = from_options(Some(&folder.path("main.conf")), words).unwrap();
        assert_eq!(value(&config, name), *expected, "{words:?}");
    }
    for (words, cause) in [
        (&["stray"][..], "expected a --directive, found \"stray\""),
        (&["--port"], "port: wrong number of arguments"),
        (&["--port", "65536"], "port: argument must be between 0 and 65535 inclusive"),
    ] {
        assert_eq!(from_options(None, words), Err(format!("command line: {cause}")));
    }
}
