//! The types of settings that are more than a number, a flag or a path.

/// An enum whose variants are spelt as keywords.
pub(super) trait Keyword: Copy + 'static {
    const ALL: &[Self];

    fn keyword(self) -> &'static str;
}

macro_rules! keywords {
    ($(#[$doc:meta])* $type:ident { $($variant:ident $(= $code:literal)?: $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $type {
            $($variant $(= $code)?,)+
        }

        impl $type {
            /// The spelling in redis.conf.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl Keyword for $type {
            const ALL: &[Self] = &[$(Self::$variant),+];

            fn keyword(self) -> &'static str {
                self.name()
            }
        }
    };
}

keywords! {
    /// Which clients may do something dangerous.
    Permission { No: "no", Yes: "yes", Local: "local", }
}

impl Permission {
    /// A client is local if it came over loopback or a Unix socket.
    pub fn allows(self, client_is_local: bool) -> bool {
        self == Self::Yes || (self == Self::Local && client_is_local)
    }
}

keywords! {
    /// Which channels a new ACL user or selector may use.
    ChannelDefault { AllChannels: "allchannels", ResetChannels: "resetchannels", }
}

keywords! {
    /// Whom to tell that the server is ready.
    Supervisor { No: "no", Systemd: "systemd", Auto: "auto", }
}

keywords! {
    /// Whether a TLS client must show a certificate. One that is shown is always checked.
    ClientCertificates { No: "no", Yes: "yes", Optional: "optional", }
}

keywords! {
    /// Where a client's certificate names the user that the client is logged in as.
    CertificateField { CommonName: "CN", Uri: "URI", Off: "off", }
}

keywords! {
    /// The first two are obsolete: they may be named, but are never used.
    TlsVersion { V1_0: "TLSv1", V1_1: "TLSv1.1", V1_2: "TLSv1.2", V1_3: "TLSv1.3", }
}

keywords! {
    /// How values are compressed on their way to the swap file.
    Compression { None: "none", Lz4: "lz4", Deflate: "deflate", }
}

keywords! {
    /// Which keys are deleted to stay under `maxmemory`.
    EvictionPolicy {
        VolatileLru: "volatile-lru",
        VolatileLfu: "volatile-lfu",
        VolatileRandom: "volatile-random",
        VolatileTtl: "volatile-ttl",
        AllKeysLru: "allkeys-lru",
        AllKeysLfu: "allkeys-lfu",
        AllKeysRandom: "allkeys-random",
        NoEviction: "noeviction",
    }
}

keywords! {
    /// When the AOF is flushed to the disk.
    AppendFsync { EverySec: "everysec", Always: "always", No: "no", }
}

keywords! {
    /// The least important messages that are still logged.
    LogLevel {
        Debug: "debug",
        Verbose: "verbose",
        Notice: "notice",
        Warning: "warning",
        Nothing: "nothing",
    }
}

keywords! {
    /// How a line of the log is laid out.
    LogFormat { Legacy: "legacy", Logfmt: "logfmt", Json: "json", }
}

keywords! {
    /// How the log writes the time.
    TimestampFormat { Legacy: "legacy", Iso8601: "iso8601", Milliseconds: "milliseconds", }
}

keywords! {
    /// An option of SHUTDOWN, for a signal. The last two matter only in Valkey's cluster mode.
    ShutdownOption {
        Default: "default",
        Save: "save",
        NoSave: "nosave",
        Now: "now",
        Force: "force",
        Safe: "safe",
        Failover: "failover",
    }
}

keywords! {
    /// What `oom-score-adj-values` are measured from. `yes` is `relative`.
    OomAdjustment { No: "no", Yes: "yes", Relative: "relative", Absolute: "absolute", }
}

keywords! {
    /// Discriminants are the facility codes of RFC 5424.
    SyslogFacility {
        User = 1: "user",
        Local0 = 16: "local0",
        Local1 = 17: "local1",
        Local2 = 18: "local2",
        Local3 = 19: "local3",
        Local4 = 20: "local4",
        Local5 = 21: "local5",
        Local6 = 22: "local6",
        Local7 = 23: "local7",
    }
}

bitflags::bitflags! {
    /// Which keyspace notifications are published, and on which of the two kinds of channel.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct KeyspaceEvents: u16 {
        const KEYSPACE = 1;
        const KEYEVENT = 1 << 1;
        const GENERIC = 1 << 2;
        const STRING = 1 << 3;
        const LIST = 1 << 4;
        const SET = 1 << 5;
        const HASH = 1 << 6;
        const SORTED_SET = 1 << 7;
        const EXPIRED = 1 << 8;
        const EVICTED = 1 << 9;
        const STREAM = 1 << 10;
        const KEY_MISS = 1 << 11;
        const MODULE = 1 << 12;
        const NEW = 1 << 13;
    }
}

/// Take a snapshot once `seconds` have passed and there have been at least `changes` writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

/// A client is dropped with `hard` bytes of unsent replies, or with `soft` bytes for
/// `soft_seconds`. A size of 0 is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BufferLimit {
    pub hard: usize,
    pub soft: usize,
    pub soft_seconds: u64,
}

/// The limit for each class of client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OutputBufferLimits {
    pub normal: BufferLimit,
    pub replica: BufferLimit,
    pub pubsub: BufferLimit,
}

impl Default for OutputBufferLimits {
    fn default() -> Self {
        Self {
            normal: BufferLimit { hard: 0, soft: 0, soft_seconds: 0 },
            replica: BufferLimit { hard: 256 << 20, soft: 64 << 20, soft_seconds: 60 },
            pubsub: BufferLimit { hard: 32 << 20, soft: 8 << 20, soft_seconds: 60 },
        }
    }
}

impl EvictionPolicy {
    pub fn is_lfu(self) -> bool {
        matches!(self, Self::VolatileLfu | Self::AllKeysLfu)
    }
}

/// An amount of memory, given outright or as a share of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Portion {
    Bytes(usize),
    Percent(u8),
}

impl Portion {
    pub fn bytes_of(self, whole: usize) -> usize {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => whole / 100 * usize::from(percent),
        }
    }
}
