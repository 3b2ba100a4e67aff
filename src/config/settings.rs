//! The directives that steer the server. Each row becomes a field of [`Config`], its default, and
//! the rule by which it is read, shown, rewritten and documented.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::directive::{Access, Directive, Field};
use super::syntax::{
    Address, BufferLimits, Bytes, Clamped, Directory, Endpoint, FileMode, FilePath, HostAndPort,
    Label, ListOf, Number, PageCount, PathUnless, Percentile, Renames, SavePoints,
    ScoreAdjustments, Size, SizeOrPercent, Spaced, UserRules, YesNo, choice, substitutes,
};
use super::types::{
    AppendFsync, CertificateField, ChannelDefault, ClientCertificates, Compression, EvictionPolicy,
    KeyspaceEvents, LogFormat, LogLevel, OomAdjustment, OutputBufferLimits, Permission, Portion,
    SavePoint, ShutdownOption, Supervisor, SyslogFacility, TimestampFormat, TlsVersion,
};

/// Redis's bounds, which are those of C's `int` and `long`.
const INT_MAX: u32 = i32::MAX as u32;
const LONG_MAX: usize = isize::MAX as usize;

/// How far the server's resident set may exceed `vm-max-memory`.
pub const RESIDENT_SLACK_BYTES: usize = 48 << 20;

/// A 32-bit process that is given no limit would otherwise run out of addresses.
pub const IMPLIED_MAXMEMORY: usize = if usize::BITS == 32 { 3 << 30 } else { 0 };

macro_rules! settings {
    ($(
        #[doc = $doc:literal]
        $name:literal $(| $alias:literal)*, $access:ident, $syntax:expr =>
        $field:ident: $type:ty = $default:expr;
    )+) => {
        /// Every setting, under the name of its directive.
        #[derive(Debug, Clone, PartialEq)]
        pub struct Config {
            $(#[doc = $doc] pub $field: $type,)+
            /// The absolute path of the file this was loaded from.
            pub file: Option<PathBuf>,
            /// Where the file's relative paths start, even after the server has moved to `dir`.
            pub started_in: PathBuf,
            /// What was last said for the directives that have no effect.
            pub inert: BTreeMap<&'static str, Vec<u8>>,
            /// By directive, what the file asked for and does not get. The log has yet to start.
            pub warnings: BTreeMap<&'static str, String>,
        }

        impl Default for Config {
            fn default() -> Self {
                Self {
                    $($field: $default,)+
                    file: None,
                    started_in: ".".into(),
                    inert: BTreeMap::new(),
                    warnings: BTreeMap::new(),
                }
            }
        }

        pub static SETTINGS: &[Directive<Config>] = &[$(Directive {
            name: $name,
            aliases: &[$($alias),*],
            access: Access::$access,
            slot: &Field {
                syntax: $syntax,
                doc: $doc,
                get: |config: &Config| &config.$field,
                get_mut: |config| &mut config.$field,
            },
        }),+];
    };
}

settings! {
    /// Swap cold values to a file. Keys always stay in RAM.
    "vm-enabled", StartUp, YesNo => vm_enabled: bool = false;
    /// The swap file: one server locks it, and removes it at a clean exit unless checkpoints are on.
    "vm-swap-file", StartUp, FilePath::Any => vm_swap_file: PathBuf = "pagedis.swap".into();
    /// Values are swapped out while `used_memory` is above this. 0 swaps every value.
    "vm-max-memory", Mutable, Size(0, usize::MAX) => vm_max_memory: usize = 1 << 30;
    /// The unit of space in the swap file. No two values share a page.
    "vm-page-size", StartUp, Size(1, 1 << 30) => vm_page_size: usize = 256;
    /// The size of the parts in which a big value swaps. More than 64kb counts as 64kb. A value swaps whole up to eight parts or 64 kB, whichever is less.
    "vm-part-size", Mutable, Size(128, 1 << 20) => vm_part_size: usize = 8 << 10;
    /// Pages in the swap file. Each costs one bit of RAM. While the server runs, it can only be raised.
    "vm-pages", Mutable, PageCount(1, 1 << 40) => vm_pages: u64 = 100 << 20;
    /// Threads for swap I/O. With 0 the main thread does it, and every client waits.
    "vm-max-threads", StartUp, Number(0, 1024) => vm_max_threads: usize = 4;
    /// How values are compressed from now on. Those already swapped stay readable.
    "vm-compression", Mutable, choice() => vm_compression: Compression = Compression::Lz4;
    /// Make the AOF's base an index that refers to the swap file, which then outlives the server.
    "vm-checkpoints", StartUp, YesNo => vm_checkpoints: bool = false;
    /// With checkpoints, the bytes read each second by the daily check of the swap file. 0 is none.
    "vm-scrub-rate", Mutable, Size(0, u64::MAX) => vm_scrub_rate: u64 = 1 << 20;

    /// Evict keys or refuse writes above this much memory. 0 is no limit (3gb on 32-bit builds).
    "maxmemory", Mutable, Size(0, usize::MAX) => maxmemory: usize = IMPLIED_MAXMEMORY;
    /// Which keys to evict at `maxmemory`.
    "maxmemory-policy", Mutable, substitutes::POLICY =>
        maxmemory_policy: EvictionPolicy = EvictionPolicy::NoEviction;
    /// Keys examined for each eviction. More is closer to the exact policy, and slower.
    "maxmemory-samples", Mutable, substitutes::SAMPLES => maxmemory_samples: usize = 5;
    /// The higher this is, the more hits it takes to raise a key's LFU counter.
    "lfu-log-factor", Mutable, Number(0, INT_MAX) => lfu_log_factor: u32 = 10;
    /// Idle minutes for each step down of a key's LFU counter. 0 never lowers it.
    "lfu-decay-time", Mutable, Number(0, INT_MAX) => lfu_decay_time: u32 = 1;
    /// Make FLUSHDB and FLUSHALL free memory in the background unless told SYNC.
    "lazyfree-lazy-user-flush", Mutable, YesNo => lazyfree_lazy_user_flush: bool = false;
    /// Never use huge pages. They make lookups faster, and there is no fork for them to slow.
    "disable-thp", Mutable, YesNo => disable_thp: bool = false;

    /// Where to listen. `*` and `::*` are all of IPv4 and IPv6; a leading `-` makes one optional.
    "bind", StartUp, ListOf(Address) =>
        bind: Vec<String> = vec!["127.0.0.1".into(), "-::1".into()];
    /// The TCP port. 0 turns TCP off.
    "port", StartUp, Number(0, u16::MAX) => port: u16 = 6379;
    /// Connections the kernel queues until they are accepted.
    "tcp-backlog", StartUp, Number(0, INT_MAX) => tcp_backlog: u32 = 511;
    /// Seconds of silence before TCP probes a client. 0 never probes.
    "tcp-keepalive", Mutable, Number(0, INT_MAX as u64) => tcp_keepalive: u64 = 300;
    /// Also listen on this Unix socket.
    "unixsocket", StartUp, PathUnless(&[""]) => unixsocket: Option<PathBuf> = None;
    /// Permissions of the Unix socket. 0 leaves them to the umask.
    "unixsocketperm", StartUp, FileMode => unixsocketperm: u32 = 0;
    /// The group that owns the Unix socket.
    "unixsocketgroup", StartUp, Bytes => unixsocketgroup: Option<Vec<u8>> = None;
    /// The mark (`SO_MARK`) of the listening sockets, for routing and firewall rules. 0 sets none.
    "socket-mark-id", StartUp, Number(0, u32::MAX) => socket_mark_id: u32 = 0;
    /// The local address from which a replica connects to its primary.
    "bind-source-addr", Mutable, Label => bind_source_addr: String = String::new();
    /// Close a client that is idle for this many seconds. 0 never does.
    "timeout", Mutable, Number(0, INT_MAX as u64) => timeout: u64 = 0;
    /// Threads that read and write sockets and run TLS. As in Redis, the count includes the main thread. More than 16 means 16.
    "io-threads", StartUp, Clamped(1, 16) => io_threads: u32 = 1;
    /// The most clients connected at once. 0 is no limit.
    "maxclients", Mutable, Number(0, u32::MAX as usize) => maxclients: usize = 10_000;
    /// The longest argument of a request, and the longest string value.
    "proto-max-bulk-len", Mutable, Size(1 << 20, LONG_MAX) => proto_max_bulk_len: usize = 512 << 20;
    /// Once a script has run for this many milliseconds, other clients get `-BUSY`. 0 means never.
    "busy-reply-threshold" | "lua-time-limit", Mutable, Number(0, i64::MAX as u64) =>
        busy_reply_threshold: u64 = 5000;
    /// The most memory that one run of a script may take, and the size of its largest reply.
    "lua-max-memory", Mutable, Size(1 << 20, LONG_MAX) => lua_max_memory: usize = 256 << 20;
    /// Close a client that has sent this much that is not yet executed.
    "client-query-buffer-limit", Mutable, Size(1 << 20, LONG_MAX) =>
        client_query_buffer_limit: usize = 1 << 30;
    /// Close the biggest clients while all together hold more than this, in RAM or on disk. 0 is no limit.
    "maxmemory-clients", Mutable, SizeOrPercent =>
        maxmemory_clients: Portion = Portion::Bytes(0);
    /// Close a client whose unsent replies reach `hard`, or `soft` for `seconds`. 0 is no limit.
    "client-output-buffer-limit", Mutable, BufferLimits =>
        client_output_buffer_limit: OutputBufferLimits = OutputBufferLimits::default();
    /// The most keys that CLIENT TRACKING remembers, or 0 for no limit. Past it, some are invalidated.
    "tracking-table-max-keys", Mutable, Number(0, LONG_MAX) =>
        tracking_table_max_keys: usize = 1_000_000;

    /// While the default user needs no password, serve only loopback and Unix socket clients.
    "protected-mode", Mutable, YesNo => protected_mode: bool = true;
    /// The password of the default user, which clients give with AUTH or HELLO.
    "requirepass", Mutable, Bytes => requirepass: Option<Vec<u8>> = None;
    /// Defines an [ACL user](security.md), on a line of its own. CONFIG GET does not show these.
    "user", StartUp, UserRules => users: Vec<Vec<Vec<u8>>> = Vec::new();
    /// A file of users, in place of `user` lines. ACL LOAD reads it again, and ACL SAVE writes it.
    "aclfile", StartUp, PathUnless(&[""]) => aclfile: Option<PathBuf> = None;
    /// Whether a new user starts with all channels or with none.
    "acl-pubsub-default", Mutable, choice() =>
        acl_pubsub_default: ChannelDefault = ChannelDefault::ResetChannels;
    /// The most entries in ACL LOG.
    "acllog-max-len", Mutable, Number(0, LONG_MAX) => acllog_max_len: usize = 128;
    /// Give a command another name, or remove it with `""`. CONFIG neither shows nor rewrites this.
    "rename-command", StartUp, Renames => rename_command: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
    /// Who may use DEBUG. Its OBJECT, SWAPIN and SWAPOUT are always allowed.
    "enable-debug-command", StartUp, choice() => enable_debug_command: Permission = Permission::No;
    /// Who may change protected directives with CONFIG SET.
    "enable-protected-configs", StartUp, choice() =>
        enable_protected_configs: Permission = Permission::No;

    /// The TCP port for TLS. 0 turns it off.
    "tls-port", StartUp, Number(0, u16::MAX) => tls_port: u16 = 0;
    /// The server's certificate in PEM format, followed by any intermediate ones.
    "tls-cert-file", Mutable, PathUnless(&[""]) => tls_cert_file: Option<PathBuf> = None;
    /// The private key of `tls-cert-file`.
    "tls-key-file", Mutable, PathUnless(&[""]) => tls_key_file: Option<PathBuf> = None;
    /// The password of `tls-key-file`, if it is encrypted.
    "tls-key-file-pass", Mutable, Bytes => tls_key_file_pass: Option<Vec<u8>> = None;
    /// The certificate that a replica shows to its primary, if not `tls-cert-file`.
    "tls-client-cert-file", Mutable, PathUnless(&[""]) =>
        tls_client_cert_file: Option<PathBuf> = None;
    /// The private key of `tls-client-cert-file`.
    "tls-client-key-file", Mutable, PathUnless(&[""]) =>
        tls_client_key_file: Option<PathBuf> = None;
    /// The password of `tls-client-key-file`, if it is encrypted.
    "tls-client-key-file-pass", Mutable, Bytes => tls_client_key_file_pass: Option<Vec<u8>> = None;
    /// The authorities whose certificates are trusted, in PEM format.
    "tls-ca-cert-file", Mutable, PathUnless(&[""]) => tls_ca_cert_file: Option<PathBuf> = None;
    /// A directory of such files.
    "tls-ca-cert-dir", Mutable, PathUnless(&[""]) => tls_ca_cert_dir: Option<PathBuf> = None;
    /// Whether TLS clients must show a certificate. With `optional`, one that is shown is checked.
    "tls-auth-clients", Mutable, choice() =>
        tls_auth_clients: ClientCertificates = ClientCertificates::Yes;
    /// Log a client in as the ACL user that this field of its certificate names.
    "tls-auth-clients-user", Mutable, choice() =>
        tls_auth_clients_user: CertificateField = CertificateField::Off;
    /// Use TLS on the link to the primary.
    "tls-replication", Mutable, YesNo => tls_replication: bool = false;
    /// The primary's certificate must bear one of these names.
    "tls-expected-peer-name", Mutable, Spaced(Label) =>
        tls_expected_peer_name: Vec<String> = Vec::new();
    /// The versions of TLS that are allowed. `""` is 1.2 and 1.3; older ones are never used.
    "tls-protocols", Mutable, Spaced(choice()) => tls_protocols: Vec<TlsVersion> = Vec::new();
    /// The ciphers for TLS 1.2, as an OpenSSL cipher list.
    "tls-ciphers", Mutable, Label => tls_ciphers: String = String::new();
    /// The cipher suites for TLS 1.3, separated by colons.
    "tls-ciphersuites", Mutable, Label => tls_ciphersuites: String = String::new();
    /// Choose a cipher by the server's order of preference, not the client's.
    "tls-prefer-server-ciphers", Mutable, YesNo => tls_prefer_server_ciphers: bool = false;
    /// Let clients resume a TLS session, which makes reconnecting cheaper.
    "tls-session-caching", Mutable, YesNo => tls_session_caching: bool = true;
    /// How many sessions are kept for that. 0 is no limit. They never take more than 4 MB.
    "tls-session-cache-size", Mutable, Number(0, INT_MAX as usize) =>
        tls_session_cache_size: usize = 20 << 10;
    /// For how many seconds a session can be resumed.
    "tls-session-cache-timeout", Mutable, Number(0, INT_MAX as u64) =>
        tls_session_cache_timeout: u64 = 300;
    /// Read the certificates and keys again every so many seconds. 0 never does.
    "tls-auto-reload-interval", Mutable, Number(0, INT_MAX as u64) =>
        tls_auto_reload_interval: u64 = 0;

    /// The working directory, which must exist. Other relative paths start here.
    "dir", Protected, Directory => dir: PathBuf = ".".into();
    /// Move to the background once the server is ready.
    "daemonize", StartUp, YesNo => daemonize: bool = false;
    /// Tell systemd when the data is loaded, and ignore `daemonize`. `auto` does so if run by it.
    "supervised", StartUp, substitutes::SUPERVISOR => supervised: Supervisor = Supervisor::No;
    /// Keep the process id in this file while running.
    "pidfile", StartUp, PathUnless(&[""]) => pidfile: Option<PathBuf> = None;
    /// The options of SHUTDOWN with which SIGTERM stops the server.
    "shutdown-on-sigterm", Mutable, ListOf(choice()) =>
        shutdown_on_sigterm: Vec<ShutdownOption> = vec![ShutdownOption::Default];
    /// The same for SIGINT.
    "shutdown-on-sigint", Mutable, ListOf(choice()) =>
        shutdown_on_sigint: Vec<ShutdownOption> = vec![ShutdownOption::Default];
    /// Set the score by which Linux picks a process to kill when memory runs out.
    "oom-score-adj", Mutable, choice() => oom_score_adj: OomAdjustment = OomAdjustment::No;
    /// That score for a primary and for a replica. The third is for Redis's child processes.
    "oom-score-adj-values", Mutable, ScoreAdjustments =>
        oom_score_adj_values: [i32; 3] = [0, 200, 800];
    /// A label that INFO shows, by which clients can prefer a server near them.
    "availability-zone", Mutable, Label => availability_zone: String = String::new();
    /// How many numbered databases there are.
    "databases", StartUp, Number(1, 1 << 16) => databases: usize = 16;
    /// How many times a second background work runs. A value beyond a bound means that bound.
    "hz", Mutable, Clamped(1, 500) => hz: u32 = 10;

    /// The least important messages to log.
    "loglevel", Mutable, choice() => loglevel: LogLevel = LogLevel::Notice;
    /// Append the log to this file. `""` and `stdout` mean standard output.
    "logfile", StartUp, PathUnless(&["", "stdout"]) => logfile: Option<PathBuf> = None;
    /// The layout of the log's lines: Redis's own, or one for a log collector.
    "log-format", Mutable, choice() => log_format: LogFormat = LogFormat::Legacy;
    /// How the log writes the time, which is in UTC.
    "log-timestamp-format", Mutable, choice() =>
        log_timestamp_format: TimestampFormat = TimestampFormat::Legacy;
    /// Keep the names of keys and the arguments of commands out of the log.
    "hide-user-data-from-log", Mutable, YesNo => hide_user_data_from_log: bool = false;
    /// Send the log to syslog as well.
    "syslog-enabled", StartUp, YesNo => syslog_enabled: bool = false;
    /// The program's name in syslog.
    "syslog-ident", StartUp, Label => syslog_ident: String = "pagedis".into();
    /// The syslog facility.
    "syslog-facility", StartUp, choice() =>
        syslog_facility: SyslogFacility = SyslogFacility::Local0;
    /// SLOWLOG records commands that take this many microseconds. -1 records none.
    "slowlog-log-slower-than" | "commandlog-execution-slower-than", Mutable, Number(-1, i64::MAX) =>
        slowlog_log_slower_than: i64 = 10_000;
    /// How many commands SLOWLOG keeps.
    "slowlog-max-len" | "commandlog-slow-execution-max-len", Mutable, Number(0, LONG_MAX) =>
        slowlog_max_len: usize = 128;
    /// LATENCY records events that take this many milliseconds. 0 records none.
    "latency-monitor-threshold", Mutable, Number(0, i64::MAX as u64) =>
        latency_monitor_threshold: u64 = 0;
    /// Keep a latency histogram for each command.
    "latency-tracking", Mutable, YesNo => latency_tracking: bool = true;
    /// The percentiles that INFO latencystats shows.
    "latency-tracking-info-percentiles", Mutable, ListOf(Percentile) =>
        latency_tracking_info_percentiles: Vec<f64> = vec![50.0, 99.0, 99.9];
    /// Which changes to keys are published, in Redis's letters.
    "notify-keyspace-events", Mutable, substitutes::EVENTS =>
        notify_keyspace_events: KeyspaceEvents = KeyspaceEvents::empty();

    /// Take a snapshot after so many seconds and changes. Lines add up; `""` removes them all.
    "save", Mutable, SavePoints => save: Vec<SavePoint> = [(3600, 1), (300, 100), (60, 10_000)]
        .map(|(seconds, changes)| SavePoint { seconds, changes })
        .into();
    /// The snapshot's name in `dir`.
    "dbfilename", Protected, substitutes::DUMP_NAME => dbfilename: PathBuf = "dump.rdb".into();
    /// Compress strings in snapshots.
    "rdbcompression", Mutable, YesNo => rdbcompression: bool = true;
    /// End snapshots with a checksum. One that is there is always verified.
    "rdbchecksum", StartUp, YesNo => rdbchecksum: bool = true;
    /// Refuse writes while the latest background snapshot has failed.
    "stop-writes-on-bgsave-error", Mutable, YesNo => stop_writes_on_bgsave_error: bool = true;
    /// Load a dump, an AOF or a primary's data without what pagedis cannot hold, such as modules' keys.
    "skip-unsupported-data", Mutable, YesNo => skip_unsupported_data: bool = false;
    /// Log every write to the AOF (append-only file).
    "appendonly", Mutable, YesNo => appendonly: bool = false;
    /// What the names of the AOF's files start with.
    "appendfilename", StartUp, FilePath::Bare("appendfilename", "filename") =>
        appendfilename: PathBuf = "appendonly.aof".into();
    /// The directory in `dir` that holds the AOF's files.
    "appenddirname", StartUp, FilePath::Bare("appenddirname", "dirname") =>
        appenddirname: PathBuf = "appendonlydir".into();
    /// When the AOF is synced: each second, before each reply, or when the OS likes.
    "appendfsync", Mutable, choice() => appendfsync: AppendFsync = AppendFsync::EverySec;
    /// Skip those syncs while a snapshot or rewrite is under way.
    "no-appendfsync-on-rewrite", Mutable, YesNo => no_appendfsync_on_rewrite: bool = false;
    /// Start even if the AOF ends in the middle of a command.
    "aof-load-truncated", Mutable, YesNo => aof_load_truncated: bool = true;
    /// Rewrite the AOF when it has grown by this percentage. 0 never does.
    "auto-aof-rewrite-percentage", Mutable, Number(0, INT_MAX as u64) =>
        auto_aof_rewrite_percentage: u64 = 100;
    /// No automatic rewrite happens below this size.
    "auto-aof-rewrite-min-size", Mutable, Size(0, i64::MAX as u64) =>
        auto_aof_rewrite_min_size: u64 = 64 << 20;

    /// The primary that this server is a replica of. REPLICAOF changes it.
    "replicaof" | "slaveof", StartUp, HostAndPort => replicaof: Option<Endpoint> = None;
    /// The password to give the primary.
    "masterauth" | "primaryauth", Mutable, Bytes => masterauth: Option<Vec<u8>> = None;
    /// The user to give with it, for a primary that has ACL users.
    "masteruser" | "primaryuser", Mutable, Bytes => masteruser: Option<Vec<u8>> = None;
    /// Refuse clients' writes while this server is a replica.
    "replica-read-only" | "slave-read-only", Mutable, YesNo => replica_read_only: bool = true;
    /// Go on answering while the link to the primary is down.
    "replica-serve-stale-data" | "slave-serve-stale-data", Mutable, YesNo =>
        replica_serve_stale_data: bool = true;
    /// Sentinel promotes the replica with the lowest of these, and never one with 0.
    "replica-priority" | "slave-priority", Mutable, Number(0, INT_MAX) =>
        replica_priority: u32 = 100;
    /// Let Sentinel name this replica to clients.
    "replica-announced", Mutable, YesNo => replica_announced: bool = true;
    /// The address that the primary reports for this replica, if not the one it sees.
    "replica-announce-ip" | "slave-announce-ip", Mutable, Bytes =>
        replica_announce_ip: Option<Vec<u8>> = None;
    /// The port that it reports. 0 is the one listened on.
    "replica-announce-port" | "slave-announce-port", Mutable, Number(0, u16::MAX) =>
        replica_announce_port: u16 = 0;
    /// How much of the latest writes is kept, so that a replica can catch up without a full sync.
    "repl-backlog-size", Mutable, Size(1, LONG_MAX) => repl_backlog_size: usize = 1 << 20;
    /// The most disk space in `dir` for writes that a replica has yet to be sent. 0 keeps them in RAM.
    "repl-backlog-disk-size", Mutable, Size(0, i64::MAX as u64) =>
        repl_backlog_disk_size: u64 = 64 << 30;
    /// Seconds without a replica before a primary frees that backlog. 0 never does.
    "repl-backlog-ttl", Mutable, Number(0, i64::MAX as u64) => repl_backlog_ttl: u64 = 3600;
    /// Seconds that a shutdown waits for replicas to catch up. With 0 it waits neither for them nor for a checkpoint.
    "shutdown-timeout", Mutable, Number(0, INT_MAX as u64) => shutdown_timeout: u64 = 10;
    /// Seconds between a primary's PINGs to its replicas.
    "repl-ping-replica-period" | "repl-ping-slave-period", Mutable, Number(1, INT_MAX as u64) =>
        repl_ping_replica_period: u64 = 10;
    /// Seconds of silence before either end cuts a link. Keep it above the period of PINGs.
    "repl-timeout", Mutable, Number(1, INT_MAX as u64) => repl_timeout: u64 = 60;
    /// Refuse writes while fewer replicas than this are connected and keeping up.
    "min-replicas-to-write" | "min-slaves-to-write", Mutable, Number(0, INT_MAX as usize) =>
        min_replicas_to_write: usize = 0;
    /// A replica keeps up if it has acknowledged within this many seconds. 0 turns the rule off.
    "min-replicas-max-lag" | "min-slaves-max-lag", Mutable, Number(0, INT_MAX as u64) =>
        min_replicas_max_lag: u64 = 10;

    /// The most fields in a packed hash.
    "hash-max-listpack-entries" | "hash-max-ziplist-entries" | "hash-max-zipmap-entries",
        Mutable, Number(0, LONG_MAX) => hash_max_listpack_entries: usize = 512;
    /// The longest field or value in a packed hash.
    "hash-max-listpack-value" | "hash-max-ziplist-value" | "hash-max-zipmap-value",
        Mutable, Size(0, LONG_MAX) => hash_max_listpack_value: usize = 64;
    /// The most elements in one chunk of a list, or -1 to -5 for chunks of 4kb to 64kb.
    "list-max-listpack-size" | "list-max-ziplist-size",
        Mutable, Number(i32::MIN as i64, INT_MAX as i64) => list_max_listpack_size: i64 = -2;
    /// The most members in a packed set of integers.
    "set-max-intset-entries", Mutable, Number(0, LONG_MAX) => set_max_intset_entries: usize = 512;
    /// The most members in any other packed set.
    "set-max-listpack-entries", Mutable, Number(0, LONG_MAX) =>
        set_max_listpack_entries: usize = 128;
    /// The longest member in a packed set.
    "set-max-listpack-value", Mutable, Size(0, LONG_MAX) => set_max_listpack_value: usize = 64;
    /// The most members in a packed sorted set.
    "zset-max-listpack-entries" | "zset-max-ziplist-entries", Mutable, Number(0, LONG_MAX) =>
        zset_max_listpack_entries: usize = 128;
    /// The longest member in a packed sorted set.
    "zset-max-listpack-value" | "zset-max-ziplist-value", Mutable, Size(0, LONG_MAX) =>
        zset_max_listpack_value: usize = 64;
    /// The most bytes in one chunk of a stream, or 0 for no limit.
    "stream-node-max-bytes", Mutable, Size(0, LONG_MAX) => stream_node_max_bytes: usize = 4096;
    /// The most entries in one chunk of a stream, or 0 for no limit.
    "stream-node-max-entries", Mutable, Number(0, LONG_MAX) => stream_node_max_entries: usize = 100;
    /// The largest HyperLogLog kept in the sparse form.
    "hll-sparse-max-bytes", Mutable, Size(0, LONG_MAX) => hll_sparse_max_bytes: usize = 3000;
}
