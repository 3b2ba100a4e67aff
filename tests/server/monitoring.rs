//! What monitoring tools see: INFO as a whole, and the files in conf/prometheus.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::support::{Mode, Server, eventually, free_port};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/conf/prometheus/vm.lua");

/// A server whose swap file is full, and which is over `maxmemory` as well.
fn server_in_trouble() -> Server {
    let server = Server::start(Mode::Threaded, "--vm-pages 100");
    let mut client = server.client();
    client.fill(0..100, 1000, 1);
    client.await_info("vm_state", "full");
    client.expect("CONFIG SET maxmemory 1", "+OK");
    server
}

#[test]
fn the_script_reports_every_key_that_the_alerts_use() {
    let script = std::fs::read(SCRIPT).unwrap();
    let reply = server_in_trouble().client().call(&[b"EVAL_RO", &script, b"0"]);
    let pairs = reply.items().chunks(2).map(|pair| (pair[0].text(), pair[1].text()));
    let metrics: BTreeMap<_, _> = pairs.collect();
    assert_eq!([&metrics["vm_state_full"], &metrics["vm_conf_pages"]], ["1", "100"]);

    let alerts = include_str!("../../conf/prometheus/alerts.yml");
    let manual = include_str!("../../docs/swapping.md");
    for key in alerts.split("{key=\"").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        match key.strip_prefix("vm_state_") {
            Some(state) => assert!(manual.contains(&format!("`{state}`")), "{key}"),
            None => assert!(metrics.contains_key(key), "{key}"),
        }
    }
}

struct Exporter(Child);

impl Drop for Exporter {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
#[ignore = "needs redis_exporter, named by PAGEDIS_EXPORTER"]
fn the_stock_exporter_reports_a_full_swap_file() {
    let server = server_in_trouble();
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new(std::env::var_os("PAGEDIS_EXPORTER").unwrap());
    command.args(["--redis.addr", &format!("127.0.0.1:{}", server.port), "--script", SCRIPT]);
    command.args(["--web.listen-address", &address]).stderr(Stdio::null());
    let _exporter = Exporter(command.spawn().unwrap());
    eventually("the exporter", || TcpStream::connect(&address).is_ok());
    let mut stream = TcpStream::connect(&address).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    for line in [
        "redis_up 1",
        "redis_db_keys{db=\"db0\"} 100",
        "key=\"vm_state_full\"} 1",
        "key=\"vm_conf_pages\"} 100",
    ] {
        assert!(page.contains(&format!("{line}\n")), "{line} is not in {page}");
    }
}

#[test]
fn info_and_the_log_know_how_much_ram_there_is() {
    let server = Server::start(Mode::Threaded, "--vm-max-memory 1000tb");
    assert!(server.log().contains("Lower vm-max-memory"), "{}", server.log());
    let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap();
    let total_kb: u64 = meminfo.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert_eq!(server.client().stat("total_system_memory"), total_kb << 10);
    assert!(!Server::start(Mode::Threaded, "").log().contains("Lower vm-max-memory"));
}
