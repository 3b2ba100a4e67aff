//! How long and how big a soak is, and how its servers are set up.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use crate::support::{Client, Mode, Server};

const LONGEST_ROUND: Duration = Duration::from_secs(30);
const PAGE_BYTES: usize = 64;

pub struct Plan {
    pub seed: u64,
    pub length: Duration,
    /// With checkpoints, each round also kills a server and starts it again.
    pub has_checkpoints: bool,
    /// The size of the keys that are checked, before compression.
    pub data_bytes: usize,
    /// `vm-max-memory`, of which an empty server takes 2 MB.
    pub ram_bytes: usize,
    program: PathBuf,
}

impl Plan {
    pub fn from_environment(has_checkpoints: bool) -> Self {
        let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
        let seconds = number("PAGEDIS_SOAK_SECONDS").unwrap_or(3);
        let (data_bytes, ram_bytes) =
            if seconds < 60 { (3 << 20, 3 << 20) } else { (48 << 20, 10 << 20) };
        let program = env::var_os("PAGEDIS_SERVER");
        Self {
            seed: number("PAGEDIS_SOAK_SEED").unwrap_or(0),
            length: Duration::from_secs(seconds),
            has_checkpoints,
            data_bytes,
            ram_bytes,
            program: program.unwrap_or(env!("CARGO_BIN_EXE_pagedis-server").into()).into(),
        }
    }

    /// It fits in the room that the swap file has to spare.
    pub fn big_value_bytes(&self) -> usize {
        self.data_bytes / 12
    }

    /// How long a round works, before it comes to rest.
    pub fn round_length(&self) -> Duration {
        LONGEST_ROUND.min(self.length / 6)
    }

    /// Its swap file holds the checked keys with room to spare, but a flood soon fills it.
    pub fn for_primary(&self) -> String {
        let (ram, pages) = (self.ram_bytes, self.data_bytes * 5 / 4 / PAGE_BYTES);
        format!(
            "--vm-pages {pages} --maxmemory {} --maxmemory-policy volatile-lru \
             --auto-aof-rewrite-min-size {ram} --notify-keyspace-events KA \
             --client-output-buffer-limit normal 4mb 0 0 pubsub 256kb 0 0",
            ram * 3 / 2
        )
    }

    pub fn for_replica(primary: &Server) -> String {
        format!("--replicaof 127.0.0.1 {}", primary.port)
    }

    pub fn start(&self, mode: Mode, more: &str) -> Server {
        Server::start_other(&self.program, &format!("{} {more}", self.directives(mode)))
    }

    /// Kills the server, and starts it again on its files and its port.
    pub fn restart(&self, server: &mut Server, mode: Mode, more: &str) -> Client {
        server.keeps_port = true;
        server.try_start(&format!("{} {more}", self.directives(mode))).unwrap();
        server.client()
    }

    /// What all the servers share.
    fn directives(&self, mode: Mode) -> String {
        format!(
            "{} --vm-max-memory {} --vm-page-size {PAGE_BYTES} --save '' --appendonly yes \
             --vm-checkpoints {}",
            mode.directives(),
            self.ram_bytes,
            if self.has_checkpoints { "yes" } else { "no" }
        )
    }
}
