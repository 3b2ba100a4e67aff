//! The directives of Redis 2.0 to 8 and Valkey 8 and 9 that steer nothing here.
//!
//! One that only tunes something pagedis lacks is accepted, so that existing files keep working.
//! One that asks for a missing feature is accepted with a warning if the data is the same without
//! that feature, and is refused if not.

use super::Directive;
use super::directive::Access;
use super::stand_ins::{Inert, OnlyOff};
use super::syntax::{Bytes, ListOf, Number, OneOf, Size, YesNo};

const COUNT: Number<i64> = Number(0, i64::MAX);
const POSITIVE: Number<i64> = Number(1, i64::MAX);
const INTEGER: Number<i64> = Number(i64::MIN, i64::MAX);
const PORT: Number<u16> = Number(0, u16::MAX);
const SIZE: Size<u64> = Size(0, u64::MAX);

macro_rules! without_effect {
    ($($reason:literal {
        $($name:literal $(| $alias:literal)*: $syntax:expr => $default:literal,)+
    })+) => {
        pub static WITHOUT_EFFECT: &[Directive] = &[$($(Directive {
            name: $name,
            aliases: &[$($alias),*],
            access: Access::Mutable,
            slot: &Inert { syntax: $syntax, name: $name, default: $default, reason: $reason },
        },)+)+];
    };
}

without_effect! {
    "Obsolete in Redis too" {
        "really-use-vm": YesNo => "yes",
        "glueoutputbuf": YesNo => "yes",
        "list-max-ziplist-entries": COUNT => "512",
        "list-max-ziplist-value": SIZE => "64",
        "lua-replicate-commands": YesNo => "yes",
        "gopher-enabled": YesNo => "no",
    }
    "Tunes how Redis manages memory" {
        "activerehashing": YesNo => "yes",
        "active-expire-effort": Number(1, 10) => "1",
        "active-defrag-cycle-us": COUNT => "500",
        "activedefrag": YesNo => "no",
        "active-defrag-cycle-min": Number(1, 99) => "1",
        "active-defrag-cycle-max": Number(1, 99) => "25",
        "active-defrag-threshold-lower": Number(0, 1000) => "10",
        "active-defrag-threshold-upper": Number(0, 1000) => "100",
        "active-defrag-max-scan-fields": POSITIVE => "1000",
        "active-defrag-ignore-bytes": SIZE => "104857600",
        "jemalloc-bg-thread": YesNo => "yes",
        "lazyfree-lazy-eviction": YesNo => "no",
        "lazyfree-lazy-expire": YesNo => "no",
        "lazyfree-lazy-server-del": YesNo => "no",
        "lazyfree-lazy-user-del": YesNo => "no",
        "list-compress-depth": COUNT => "0",
        "maxmemory-eviction-tenacity": Number(0, 100) => "10",
        "lazyexpire-nested-arbitrary-keys": YesNo => "yes",
        "hash-seed": Bytes => "",
        "hash-min-template-entries": COUNT => "0",
        "hash-max-template-entries": COUNT => "0",
        "hash-rdb-load-min-template-entries": COUNT => "0",
        "hash-rdb-load-max-template-entries": COUNT => "0",
        "hash-rdb-load-template-disassembly-threshold": COUNT => "0",
    }
    "Tunes Redis's process and threads" {
        "always-show-logo": YesNo => "no",
        "crash-log-enabled": YesNo => "yes",
        "crash-memcheck-enabled": YesNo => "yes",
        "dynamic-hz": YesNo => "yes",
        "ignore-warnings": ListOf(Bytes) => "",
        "io-threads-do-reads": YesNo => "no",
        "io-threads-always-active": YesNo => "no",
        "events-per-io-thread": COUNT => "2",
        "min-io-threads-avoid-copy-reply": COUNT => "7",
        "min-string-size-avoid-copy-reply": SIZE => "16384",
        "min-string-size-avoid-copy-reply-threaded": SIZE => "65536",
        "lookahead": POSITIVE => "16",
        "prefetch-batch-max-size": COUNT => "16",
        "max-new-connections-per-cycle": POSITIVE => "10",
        "max-new-tls-connections-per-cycle": POSITIVE => "1",
        "proc-title-template": Bytes => "{title} {listen-addr} {server-mode}",
        "set-proc-title": YesNo => "yes",
        "server_cpulist" | "server-cpulist": Bytes => "",
        "bio_cpulist" | "bio-cpulist": Bytes => "",
        "aof_rewrite_cpulist" | "aof-rewrite-cpulist": Bytes => "",
        "bgsave_cpulist" | "bgsave-cpulist": Bytes => "",
    }
    "For debugging Redis itself" {
        "aof-disable-auto-gc": YesNo => "no",
        "debug-context": Bytes => "",
        "enable-debug-assert": YesNo => "no",
        "key-load-delay": INTEGER => "0",
        "rdb-key-save-delay": INTEGER => "0",
        "use-exit-on-panic": YesNo => "no",
        "watchdog-period": COUNT => "0",
    }
    "Tunes a command or a report that pagedis lacks" {
        "array-slice-size": COUNT => "4096",
        "array-sparse-kmax": COUNT => "10",
        "array-sparse-kmin": COUNT => "5",
        "backupdirname": Bytes => "backupdir",
        "backup-sealed-ttl": COUNT => "0",
        "commandlog-large-reply-max-len": COUNT => "128",
        "commandlog-large-request-max-len": COUNT => "128",
        "commandlog-reply-larger-than": Bytes => "1048576",
        "commandlog-request-larger-than": Bytes => "1048576",
        "enable-module-command": OneOf(&["no", "yes", "local"]) => "no",
        "extended-redis-compatibility": YesNo => "no",
        "key-memory-histograms": YesNo => "no",
        "lua-enable-deprecated-api" | "lua-enable-insecure-api": YesNo => "no",
        "rdma-bind": ListOf(Bytes) => "",
        "rdma-completion-vector": INTEGER => "-1",
        "rdma-rx-size": SIZE => "1048576",
        "slowlog-entry-max-argc": COUNT => "32",
        "slowlog-entry-max-string-len": COUNT => "128",
        "stream-idmp-duration": COUNT => "100",
        "stream-idmp-maxsize": COUNT => "100",
        "vset-force-single-threaded-execution": YesNo => "no",
    }
    "Tunes how Redis writes and checks dumps" {
        "aof-rewrite-incremental-fsync": YesNo => "yes",
        "aof-use-rdb-preamble": YesNo => "yes",
        "loading-process-events-interval-bytes": SIZE => "2097152",
        "rdb-version-check": OneOf(&["strict", "relaxed"]) => "strict",
        "rdb-save-incremental-fsync": YesNo => "yes",
        "sanitize-dump-payload": OneOf(&["no", "yes", "clients"]) => "no",
    }
    "Tunes how Redis replicates" {
        "propagation-error-behavior": OneOf(&["ignore", "panic", "panic-on-replicas"]) => "ignore",
        "dual-channel-replication-enabled": YesNo => "no",
        "repl-rdb-channel": YesNo => "yes",
        "replica-full-sync-buffer-limit": SIZE => "0",
        "rdb-del-sync-files": YesNo => "no",
        "repl-disable-tcp-nodelay": YesNo => "no",
        "repl-diskless-load":
            OneOf(&["disabled", "on-empty-db", "swapdb", "flushdb", "flush-before-load"]) => "disabled",
        "repl-diskless-sync": YesNo => "yes",
        "repl-diskless-sync-delay": COUNT => "5",
        "repl-diskless-sync-max-replicas": COUNT => "0",
        "replica-ignore-disk-write-errors": YesNo => "no",
        "replica-ignore-maxmemory" | "slave-ignore-maxmemory": YesNo => "yes",
        "replica-lazy-flush" | "slave-lazy-flush": YesNo => "no",
    }
    "Tunes TLS ciphers that pagedis lacks" {
        "tls-dh-params-file": Bytes => "",
    }
    "Tunes cluster mode" {
        "tls-cluster": YesNo => "no",
        "cluster-allow-pubsubshard-when-down": YesNo => "yes",
        "cluster-allow-reads-when-down": YesNo => "no",
        "cluster-allow-replica-migration": YesNo => "yes",
        "cluster-announce-bus-port": PORT => "0",
        "cluster-announce-hostname": Bytes => "",
        "cluster-announce-human-nodename": Bytes => "",
        "cluster-announce-ip": Bytes => "",
        "cluster-announce-port": PORT => "0",
        "cluster-announce-tls-port": PORT => "0",
        "cluster-announce-client-ipv4": Bytes => "",
        "cluster-announce-client-ipv6": Bytes => "",
        "cluster-announce-client-port": PORT => "0",
        "cluster-announce-client-tls-port": PORT => "0",
        "cluster-blacklist-ttl": Number(0, u64::MAX) => "60",
        "cluster-bus-port-protected-mode": YesNo => "no",
        "cluster-compatibility-sample-ratio": COUNT => "0",
        "cluster-config-save-behavior": OneOf(&["sync", "best-effort"]) => "sync",
        "cluster-databases": POSITIVE => "1",
        "cluster-manual-failover-timeout": POSITIVE => "5000",
        "cluster-message-gossip-perc": POSITIVE => "10",
        "cluster-ping-interval": COUNT => "0",
        "cluster-slot-migration-handoff-max-lag-bytes": SIZE => "1048576",
        "cluster-slot-migration-log-max-len": COUNT => "1000",
        "cluster-slot-migration-max-archived-tasks": POSITIVE => "32",
        "cluster-slot-migration-sync-buffer-drain-timeout": COUNT => "60000",
        "cluster-slot-migration-write-pause-timeout": COUNT => "10000",
        "cluster-slot-stats-enabled": ListOf(OneOf(&["no", "yes", "cpu", "net", "mem"])) => "no",
        "slot-migration-max-failover-repl-bytes": Bytes => "0",
        "cluster-config-file": Bytes => "nodes.conf",
        "cluster-link-sendbuf-limit": SIZE => "0",
        "cluster-migration-barrier": COUNT => "1",
        "cluster-node-timeout": COUNT => "15000",
        "cluster-port": PORT => "0",
        "cluster-preferred-endpoint-type": OneOf(&["ip", "hostname", "unknown-endpoint"]) => "ip",
        "cluster-replica-no-failover" | "cluster-slave-no-failover": YesNo => "no",
        "cluster-replica-validity-factor" | "cluster-slave-validity-factor": COUNT => "10",
        "cluster-require-full-coverage": YesNo => "yes",
    }
}

macro_rules! only_off {
    ($table:ident: $($name:literal: $off:expr, $feature:literal => $instead:expr;)+) => {
        pub static $table: &[Directive] = &[$(Directive {
            name: $name,
            aliases: &[],
            access: Access::Mutable,
            slot: &OnlyOff { off: &$off, feature: $feature, instead: $instead },
        },)+];
    };
}

only_off! { WITH_WARNING:
    "aof-load-corrupt-tail-max-size": ["0"], "dropping a damaged end of the AOF" =>
        Some("a damaged AOF stops start-up");
    "aof-timestamp-enabled": ["no"], "timestamps in the AOF" => Some("it writes none");
    "import-mode": ["no"], "import mode" => Some("keys expire and are evicted as usual");
    "locale-collate": ["", "C", "POSIX"], "sorting by locale" => Some("SORT compares bytes");
    "mptcp": ["no"], "multipath TCP" => Some("clients use plain TCP");
    "repl-mptcp": ["no"], "multipath TCP" => Some("replicas use plain TCP");
    "rdma-port": ["0"], "RDMA" => Some("nothing listens on that port");
}

only_off! { REFUSED:
    "cluster-enabled": ["no"], "cluster mode" => None;
    "loadmodule": [""], "modules" => None;
    "preload-file": [""], "starting from a backup's files" => None;
}

/// Commands of Redis and Valkey that pagedis may lack. A file can rename or remove them anyway.
const OTHER_SERVERS_COMMANDS: &str = "\
    arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget \
    armset arnext arop arring arscan arseek arset asking backup clusterscan commandlog \
    himport host: hotkeys lolwut pfdebug \
    pfselftest post restore-asking sflush stralgo trimslots vadd vcard vdim vemb vgetattr vinfo \
    vismember vlinks vrandmember vrange vrem vsetattr vsim waitaof xcfgset \
    xidmprecord xnack";

pub fn is_other_servers_command(name: &[u8]) -> bool {
    OTHER_SERVERS_COMMANDS.split(' ').any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}
