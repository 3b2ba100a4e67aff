//! The directives of Redis 2.0 to 7.2 that steer nothing here.
//!
//! One that only tunes something pagedis lacks is accepted, so that existing files keep working.
//! One that asks for a protection or a feature is refused unless it says "off".

use super::Directive;
use super::directive::Access;
use super::stand_ins::{Inert, OnlyOff};
use super::syntax::{Bytes, ListOf, Number, OneOf, Size, YesNo};

const COUNT: Number<i64> = Number(0, i64::MAX);
const POSITIVE: Number<i64> = Number(1, i64::MAX);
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
    }
    "Tunes how Redis manages memory" {
        "activerehashing": YesNo => "yes",
        "active-expire-effort": Number(1, 10) => "1",
        "activedefrag": YesNo => "no",
        "active-defrag-cycle-min": Number(1, 99) => "1",
        "active-defrag-cycle-max": Number(1, 99) => "25",
        "active-defrag-threshold-lower": Number(0, 1000) => "10",
        "active-defrag-threshold-upper": Number(0, 1000) => "100",
        "active-defrag-max-scan-fields": POSITIVE => "1000",
        "active-defrag-ignore-bytes": SIZE => "104857600",
        "disable-thp": YesNo => "yes",
        "jemalloc-bg-thread": YesNo => "yes",
        "lazyfree-lazy-eviction": YesNo => "no",
        "lazyfree-lazy-expire": YesNo => "no",
        "lazyfree-lazy-server-del": YesNo => "no",
        "lazyfree-lazy-user-del": YesNo => "no",
        "list-compress-depth": COUNT => "0",
        "maxmemory-eviction-tenacity": Number(0, 100) => "10",
    }
    "Tunes Redis's process and threads" {
        "always-show-logo": YesNo => "no",
        "crash-log-enabled": YesNo => "yes",
        "crash-memcheck-enabled": YesNo => "yes",
        "dynamic-hz": YesNo => "yes",
        "ignore-warnings": ListOf(Bytes) => "",
        "io-threads": Number(1, 128) => "1",
        "io-threads-do-reads": YesNo => "no",
        "oom-score-adj-values": ListOf(Number(-2000, 2000)) => "0 200 800",
        "proc-title-template": Bytes => "{title} {listen-addr} {server-mode}",
        "set-proc-title": YesNo => "yes",
        "server_cpulist": Bytes => "",
        "bio_cpulist": Bytes => "",
        "aof_rewrite_cpulist": Bytes => "",
        "bgsave_cpulist": Bytes => "",
        "watchdog-period": COUNT => "0",
    }
    "Tunes how Redis writes and checks dumps" {
        "aof-rewrite-incremental-fsync": YesNo => "yes",
        "aof-use-rdb-preamble": YesNo => "yes",
        "rdb-save-incremental-fsync": YesNo => "yes",
        "sanitize-dump-payload": OneOf(&["no", "yes", "clients"]) => "no",
    }
    "Tunes how Redis replicates" {
        "propagation-error-behavior": OneOf(&["ignore", "panic", "panic-on-replicas"]) => "ignore",
        "rdb-del-sync-files": YesNo => "no",
        "repl-disable-tcp-nodelay": YesNo => "no",
        "repl-diskless-load": OneOf(&["disabled", "on-empty-db", "swapdb"]) => "disabled",
        "repl-diskless-sync": YesNo => "yes",
        "repl-diskless-sync-delay": COUNT => "5",
        "repl-diskless-sync-max-replicas": COUNT => "0",
        "replica-ignore-disk-write-errors": YesNo => "no",
        "replica-ignore-maxmemory" | "slave-ignore-maxmemory": YesNo => "yes",
        "replica-lazy-flush" | "slave-lazy-flush": YesNo => "no",
    }
    "Tunes client-side caching" {
        "tracking-table-max-keys": COUNT => "1000000",
    }
    "Tunes ACL users" {
        "acl-pubsub-default": OneOf(&["allchannels", "resetchannels"]) => "resetchannels",
        "acllog-max-len": COUNT => "128",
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

macro_rules! refused {
    ($($feature:literal { $($name:literal $(| $alias:literal)*: $off:expr,)+ })+) => {
        pub static REFUSED: &[Directive] = &[$($(Directive {
            name: $name,
            aliases: &[$($alias),*],
            access: Access::Mutable,
            slot: &OnlyOff { off: &$off, feature: $feature },
        },)+)+];
    };
}

refused! {
    "ACL users" {
        "aclfile": [""],
        // The second is what Redis's own CONFIG REWRITE adds to a file with no users.
        "user": ["", "default on nopass sanitize-payload ~* &* +@all"],
    }
    "cluster mode" { "cluster-enabled": ["no"], }
    "modules" { "loadmodule": [""], "enable-module-command": ["no"], }
    "a limit on the memory of all clients together" { "maxmemory-clients": ["0", "0%"], }
    "timestamps in the append-only file" { "aof-timestamp-enabled": ["no"], }
    "other ways to handle signals" {
        "shutdown-on-sigint": ["default"],
        "shutdown-on-sigterm": ["default"],
    }
    "adjusting the OOM score" { "oom-score-adj": ["no"], }
    "sorting by locale" { "locale-collate": ["", "C", "POSIX"], }
}
