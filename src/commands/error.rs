//! Every error that a command can reply with, worded as Redis 7.2 words it.

use super::TrackingError;
use crate::config::{RewriteError, SetError};
use crate::quota::QuotaExceeded;
use crate::rdb::RestoreError;
use crate::resp::ProtocolError;
use crate::scripting::ScriptError;
use crate::store::StoreError;
use crate::values::PartError;
use crate::values::hyperloglog::SketchError;
use crate::vm::SwapOutError;

pub type CommandResult = Result<(), CommandError>;

const POLICY_SWITCH_NOTE: &str = "Please note that when switching between policies at runtime LRU \
    and LFU data will take some time to adjust.";

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    // Any command.
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR wrong number of arguments for '{0}' command")]
    WrongArity(&'static str),
    #[error("ERR value is not an integer or out of range")]
    NotInteger,
    #[error("ERR value is out of range, value must between -2147483648 and 2147483647")]
    NotInt32,
    #[error("ERR value is out of range, must be positive")]
    Negative,
    #[error("ERR value is not a valid float")]
    NotFloat,
    #[error("ERR no such key")]
    NoSuchKey,
    #[error("ERR increment or decrement would overflow")]
    Overflow,
    #[error("ERR invalid cursor")]
    InvalidCursor,
    #[error("ERR NOVALUES option can only be used in HSCAN")]
    NoValuesOutsideHscan,

    // Keys and expiry.
    #[error("ERR DB index is out of range")]
    NoSuchDatabase,
    #[error("ERR source and destination objects are the same")]
    SameObject,
    #[error("ERR invalid expire time in '{0}' command")]
    InvalidExpiry(&'static str),
    #[error("ERR Unsupported option {0}")]
    UnsupportedOption(Box<str>),
    #[error("ERR NX and XX, GT or LT options at the same time are not compatible")]
    ExpireNxWithOthers,
    #[error("ERR GT and LT options at the same time are not compatible")]
    ExpireGtWithLt,
    #[error("ERR An LFU maxmemory policy is selected, idle time not tracked. {POLICY_SWITCH_NOTE}")]
    Lfu,
    #[error(
        "ERR An LFU maxmemory policy is not selected, access frequency not tracked. \
         {POLICY_SWITCH_NOTE}"
    )]
    NotLfu,
    #[error("BUSYKEY Target key name already exists.")]
    BusyKey,
    #[error("ERR Invalid TTL value, must be >= 0")]
    RestoreTtl,
    #[error("ERR Invalid IDLETIME value, must be >= 0")]
    RestoreIdleTime,
    #[error("ERR Invalid FREQ value, must be >= 0 and <= 255")]
    RestoreFrequency,
    #[error("ERR {0}")]
    Restore(Box<RestoreError>),
    #[error("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string")]
    MigrateKeyWithKeys,
    #[error("IOERR error or timeout connecting to the client")]
    MigrateConnect,
    #[error("IOERR error or timeout {0} to target instance")]
    MigrateIo(&'static str),
    #[error("ERR Target instance replied with error: {0}")]
    MigrateRefused(Box<str>),

    // Strings.
    #[error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")]
    StringTooLong,

    #[error("ERR offset is out of range")]
    OffsetOutOfRange,
    #[error("ERR decrement would overflow")]
    DecrementOverflow,
    #[error("ERR increment would produce NaN or Infinity")]
    NotFiniteSum,
    #[error("ERR The specified keys must contain string values")]
    LcsNotStrings,
    #[error("ERR If you want both the length and indexes, please just use IDX.")]
    LcsLenAndIdx,
    #[error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")]
    LcsTooLarge,
    #[error("ERR Insufficient memory, failed allocating transient memory for LCS")]
    LcsMemory,

    // Bits and HyperLogLog.
    #[error("ERR bit offset is not an integer or out of range")]
    BitOffset,
    #[error("ERR bit is not an integer or out of range")]
    NotBit,
    #[error("ERR The bit argument must be 1 or 0.")]
    BitArgument,
    #[error("ERR BITOP NOT must be called with a single source key.")]
    BitopNot,
    #[error("ERR BITOP {0} must be called with at least two source keys.")]
    BitopOneSource(&'static str),
    #[error("ERR must be exactly 16 hexadecimal characters")]
    DigestLength,
    #[error("ERR Key should be of string type if conditions are specified")]
    ConditionOnOtherType,
    #[error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")]
    UnknownCondition,
    #[error("ERR invalid numkeys value")]
    PairCountInvalid,
    #[error("ERR wrong number of key-value pairs")]
    TooFewPairs,
    #[error("ERR {0} is not {1}")]
    NotAmount(&'static str, &'static str),
    #[error("ERR {0} cannot be Infinity")]
    InfiniteAmount(&'static str),
    #[error("ERR LBOUND can't be greater than UBOUND")]
    BoundsCrossed,
    #[error("ERR applied increment would {0}")]
    AppliedIncrement(&'static str),
    #[error("ERR ENX flag requires an expiration")]
    EnxWithoutExpiry,
    #[error(
        "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but \
         i64 is."
    )]
    BitfieldType,
    #[error("ERR Invalid OVERFLOW type specified")]
    BitfieldOverflow,
    #[error("ERR BITFIELD_RO only supports the GET subcommand")]
    BitfieldReadOnly,
    #[error(transparent)]
    Sketch(#[from] SketchError),

    // Lists and blocking.
    #[error("ERR timeout is not a float or out of range")]
    TimeoutNotFloat,
    #[error("ERR timeout is negative")]
    TimeoutNegative,
    #[error("ERR timeout is out of range")]
    TimeoutOutOfRange,
    #[error("ERR numkeys should be greater than 0")]
    KeyCountNotPositive,
    #[error("ERR count should be greater than 0")]
    CountNotPositive,
    #[error("ERR index out of range")]
    IndexOutOfRange,
    #[error(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use \
         negative to start from the end of the list"
    )]
    RankZero,

    // Hashes.
    #[error("ERR hash value is not an integer")]
    FieldNotInteger,
    #[error("ERR hash value is not a float")]
    FieldNotFloat,
    #[error("ERR {0}")]
    FieldOptions(#[from] super::field_expiry::OptionError),
    #[error("ERR value is NaN or Infinity")]
    IncrementNotFinite,

    // Sets and SORT.
    #[error("ERR value is out of range, value must between {} and {}", -i64::MAX, i64::MAX)]
    NotNegatable,
    #[error("ERR value is out of range")]
    CountOutOfRange,
    #[error("ERR value is out of range, the reply would exceed {0} MB")]
    RandomReplyTooLarge(usize),
    #[error("ERR {0} can't be negative")]
    LimitNegative(&'static str),
    #[error("ERR Number of keys can't be greater than number of args")]
    TooFewKeys,
    #[error("ERR One or more scores can't be converted into double")]
    SortWeightNotFloat,

    // Sorted sets.
    #[error("ERR XX and NX options at the same time are not compatible")]
    XxWithNx,
    #[error("ERR GT, LT, and/or NX options at the same time are not compatible")]
    GtLtWithNx,
    #[error("ERR INCR option supports a single increment-element pair")]
    IncrWithManyPairs,
    #[error("ERR resulting score is not a number (NaN)")]
    ScoreIsNan,
    #[error("ERR min or max is not a float")]
    BoundNotFloat,
    #[error("ERR min or max not valid string range item")]
    InvalidLexBound,
    #[error(
        "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX"
    )]
    LimitByRank,
    #[error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")]
    WithScoresByLex,
    #[error("ERR at least 1 input key is needed for '{0}' command")]
    NoInputKeys(&'static str),
    #[error("ERR weight value is not a float")]
    WeightNotFloat,

    // Geo.
    #[error("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}")]
    OffMap { longitude: f64, latitude: f64 },
    #[error("ERR unsupported unit provided. please use M, KM, FT, MI")]
    UnsupportedUnit,
    #[error("ERR need numeric {0}")]
    LengthNotNumeric(&'static str),
    #[error("ERR {0} cannot be negative")]
    NegativeLength(&'static str),
    #[error("ERR could not decode requested zset member")]
    NoSuchGeoMember,
    #[error("ERR COUNT must be > 0")]
    CountOptionNotPositive,
    #[error("ERR the ANY argument requires COUNT argument")]
    AnyWithoutCount,
    #[error("ERR GEOSEARCH BYPOLYGON must have at least 3 vertices")]
    TooFewVertices,
    #[error("ERR {0} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")]
    GeoStoreWithDetails(&'static str),
    #[error("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for {0}")]
    GeoNeedsCentre(&'static str),
    #[error("ERR exactly one of BYRADIUS and BYBOX can be specified for {0}")]
    GeoNeedsShape(&'static str),

    // Streams.
    #[error("ERR pagedis cannot hold {0}; `skip-unsupported-data yes` goes on without them")]
    Skippable(Box<str>),
    #[error("ERR Invalid stream ID specified as stream command argument")]
    InvalidStreamId,
    #[error("ERR Number of IDs must be a positive integer")]
    IdCountNotPositive,
    #[error("ERR The `numids` parameter must match the number of arguments")]
    TooFewIds,
    #[error("ERR IDS option is required")]
    IdsMissing,
    #[error("ERR invalid {0} ID for the interval")]
    StreamInterval(&'static str),
    #[error("ERR The ID specified in XADD must be greater than 0-0")]
    StreamIdZero,
    #[error("ERR The ID specified in XADD is equal or smaller than the target stream top item")]
    StreamIdTooSmall,
    #[error("ERR The stream has exhausted the last possible ID, unable to add more items")]
    StreamExhausted,
    #[error("ERR Elements are too large to be stored")]
    StreamEntryTooLarge,
    #[error("ERR The {0} argument must be >= 0.")]
    TrimNegative(&'static str),
    #[error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")]
    TrimTwoThresholds,
    #[error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")]
    TrimLimitAlone,
    #[error("ERR syntax error, LIMIT cannot be used without the special ~ option")]
    TrimLimitExact,
    #[error("ERR syntax error, XTRIM must be called with a trimming strategy")]
    TrimWithoutThreshold,
    #[error("ERR The ID specified in XSETID is smaller than {0}")]
    SetIdBelow(&'static str),
    #[error("ERR entries_added must be positive")]
    EntriesAddedNegative,
    #[error("ERR The entries_added specified in XSETID is smaller than the target stream length")]
    EntriesAddedTooFew,
    #[error(
        "ERR Unbalanced '{0}' list of streams: for each stream key an ID or '{1}' must be \
         specified."
    )]
    UnbalancedStreams(&'static str, char),

    // Consumer groups.
    #[error("ERR The {0} option is only supported by XREADGROUP. You called XREAD instead.")]
    OnlyForGroups(&'static str),
    #[error("ERR Missing GROUP option for XREADGROUP")]
    MissingGroupOption,
    #[error(
        "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
         <consumer> option."
    )]
    NewEntriesWithoutGroup,
    #[error(
        "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the history \
         of this consumer by specifying a proper ID, or use the > ID to get new messages. The {0} \
         ID would just return an empty result set."
    )]
    LastIdWithGroup(char),
    #[error("NOGROUP No such {0}")]
    NoGroup(Box<str>),
    #[error("BUSYGROUP Consumer Group name already exists")]
    BusyGroup,
    #[error(
        "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
         use the MKSTREAM option to create an empty stream automatically."
    )]
    GroupNeedsKey,
    #[error("ERR value for ENTRIESREAD must be positive or -1")]
    EntriesReadNegative,
    #[error("ERR Invalid {0} argument for {command}", command = .1.to_uppercase())]
    ClaimArgument(&'static str, &'static str),
    #[error("ERR Unrecognized XCLAIM option '{0}'")]
    ClaimOption(Box<str>),

    // Transactions and pub/sub.
    #[error("ERR MULTI calls can not be nested")]
    NestedMulti,
    #[error("ERR {0} without MULTI")]
    WithoutMulti(&'static str),
    #[error("ERR WATCH inside MULTI is not allowed")]
    WatchInsideMulti,
    #[error("ERR Command not allowed inside a transaction")]
    NotInTransaction,
    #[error("EXECABORT Transaction discarded because of previous errors.")]
    TransactionDoomed,
    #[error("EXECABORT Transaction discarded because of: {}", .0.to_string().trim_start_matches("ERR "))]
    ExecRejected(Box<Self>),
    #[error(
        "ERR Can't execute '{0}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are \
         allowed in this context"
    )]
    NotWhileSubscribed(&'static str),
    #[error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")]
    ShardSubscribeInTransaction,
    #[error("ERR MONITOR isn't allowed for DENY BLOCKING client")]
    MonitorInTransaction,
    #[error("ERR Replica can't interact with the keyspace")]
    NotWhileMonitoring,

    // Persistence.
    #[error("LOADING Redis is loading the dataset in memory")]
    Loading,
    #[error(
        "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to \
         disk. Writes are refused until a save succeeds (stop-writes-on-bgsave-error); the log \
         says why it failed."
    )]
    SaveFailing,
    #[error("MISCONF Errors writing to the AOF file: {0}")]
    AofFailing(Box<str>),
    #[error("ERR {0}")]
    Persistence(Box<str>),
    #[error("ERR Background save already in progress")]
    AlreadySaving,
    #[error("ERR Background append only file rewriting already in progress")]
    AlreadyRewriting,
    #[error(
        "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in \
         order to schedule a BGSAVE whenever possible."
    )]
    SaveDuringRewrite,
    #[error("ERR Errors trying to SHUTDOWN. Check logs.")]
    ShutdownFailed,
    #[error("ERR No shutdown in progress.")]
    NotShuttingDown,
    #[error("ERR this command has no place in a stream of writes")]
    NotReplayable,

    // COMMAND.
    #[error("ERR Invalid command specified")]
    InvalidCommand,
    #[error("ERR The command has no key arguments")]
    CommandHasNoKeys,
    #[error("ERR Invalid number of arguments specified for command")]
    InvalidCommandArity,
    #[error("ERR Invalid arguments specified for command")]
    InvalidCommandArguments,

    // Scripts and functions.
    #[error(transparent)]
    Script(#[from] ScriptError),
    #[error("ERR Unknown Redis command called from script")]
    UnknownInScript,
    #[error("ERR Wrong number of args calling Redis command from script")]
    WrongArityInScript,
    #[error("ERR This Redis command is not allowed from script")]
    NotInScript,
    #[error("ERR Can not execute the command on a stale replica")]
    StaleInScript,
    #[error("ERR Write commands are not allowed from read-only scripts.")]
    WriteInReadOnlyScript,
    #[error("ERR Can not execute a script with write flag using *_ro command.")]
    WritingScriptAsReadOnly,
    #[error("BUSY Redis is busy running a script. You can only call {0} KILL or SHUTDOWN NOSAVE.")]
    Busy(&'static str),
    #[error("NOTBUSY No scripts in execution right now.")]
    NotBusy,
    #[error(
        "UNKILLABLE The script has already written to the dataset. Wait for it to end, or stop the \
         server with SHUTDOWN NOSAVE."
    )]
    Unkillable,
    #[error("ERR Bad number of keys provided")]
    BadKeyCount,
    #[error("ERR Unknown option given: {0}")]
    UnknownLoadOption(Box<str>),
    #[error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")]
    RestorePolicy,
    #[error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")]
    FunctionFlushOption,
    #[error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")]
    ScriptFlushOption,
    #[error("ERR library name argument was not given")]
    NoLibraryName,
    #[error("ERR Unknown argument {0}")]
    UnknownArgument(Box<str>),

    // Dispatch.
    #[error("ERR Protocol error: {0}")]
    Protocol(ProtocolError),
    #[error("ERR unknown command '{name}', with args beginning with: {arguments}")]
    UnknownCommand { name: Box<str>, arguments: Box<str> },
    #[error("ERR unknown subcommand '{0}'. Try {1} HELP.")]
    UnknownSubcommand(Box<str>, Box<str>),
    /// Never sent: the connection is closed.
    #[error("ERR this server does not speak HTTP")]
    Http,
    #[error("NOAUTH Authentication required.")]
    NotAuthenticated,
    #[error("OOM command not allowed when used memory > 'maxmemory'.")]
    OutOfMemory,
    #[error(transparent)]
    Quota(#[from] QuotaExceeded),
    #[error("ERR {0} cannot be longer than 1 MB while vm-enabled is yes")]
    NameTooLong(&'static str),
    #[error("ERR this command takes at most {} arguments", super::args::MOST_OPTIONS)]
    TooManyOptions,
    #[error("ERR this command takes at most {} MB of arguments", super::args::OPTIONS_BYTES >> 20)]
    OptionsTooLong,

    // Connections.
    #[error("WRONGPASS invalid username-password pair or user is disabled.")]
    WrongPassword,
    #[error(
        "ERR AUTH <password> called without any password configured for the default user. Are you \
         sure your configuration is correct?"
    )]
    NoPasswordSet,
    #[error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
         <proto> AUTH <user> <pass> option can be used to authenticate the client and select the \
         RESP protocol version at the same time"
    )]
    HelloBeforeAuth,
    #[error("ERR Protocol version is not an integer or out of range")]
    ProtocolNotInteger,
    #[error("NOPROTO unsupported protocol version")]
    UnsupportedProtocol,
    #[error("ERR Syntax error in HELLO option '{0}'")]
    HelloOption(Box<str>),
    #[error("ERR Client names cannot contain spaces, newlines or special characters.")]
    InvalidClientName,
    #[error("ERR A client's name, library or version cannot be longer than 4096 bytes.")]
    LabelTooLong,
    #[error("ERR {0} cannot contain spaces, newlines or special characters.")]
    InvalidClientAttribute(Box<str>),
    #[error("ERR Unrecognized option '{0}'")]
    UnknownClientAttribute(Box<str>),
    #[error("ERR Unknown client type '{0}'")]
    UnknownClientType(Box<str>),
    #[error("ERR Invalid client ID")]
    InvalidClientId,
    #[error("ERR client-id should be greater than 0")]
    ClientIdNotPositive,
    #[error("ERR maxage should be greater than 0")]
    MaxAgeNotPositive,
    #[error("ERR No such client")]
    NoSuchClient,
    #[error("ERR No such user '{0}'")]
    NoSuchUser(Box<str>),
    #[error("UNBLOCKED client unblocked via CLIENT UNBLOCK")]
    Unblocked,
    #[error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")]
    UnblockReason,
    #[error("ERR CLIENT PAUSE mode must be WRITE or ALL")]
    PauseMode,
    #[error("ERR timeout is {0}")]
    InvalidMillis(&'static str),
    #[error("ERR {0}")]
    Tracking(Box<TrackingError>),
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try {1} HELP.")]
    SubcommandMisused(Box<str>, Box<str>),

    // ACL.
    #[error("NOPERM {0}")]
    NoPermission(Box<str>),
    #[error("ERR ACL failure in script: {0}")]
    NoPermissionInScript(Box<str>),
    #[error(
        "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC \
         call. This command is no longer allowed for the following reason: {0}"
    )]
    NoPermissionAnyMore(Box<str>),
    #[error("ERR {0} option of SORT denied due to insufficient ACL permissions.")]
    SortDenied(Box<str>),
    #[error("ERR {0}")]
    Acl(Box<str>),
    #[error("ERR The 'default' user cannot be removed")]
    DefaultUserStays,
    #[error("ERR Unknown category '{0}'")]
    UnknownCategory(Box<str>),
    #[error("ERR {0} '{1}' not found")]
    NotFound(&'static str, Box<str>),
    #[error(
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive \
         number up to {0}"
    )]
    PasswordBits(i64),

    // Replication.
    #[error("READONLY You can't write against a read only replica.")]
    ReadOnlyReplica,
    #[error("NOREPLICAS Not enough good replicas to write.")]
    TooFewReplicas,
    #[error("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.")]
    PrimaryDown,
    #[error("NOMASTERLINK Can't SYNC while not connected with my master")]
    NoPrimaryLink,
    #[error("ERR {0}")]
    InvalidEndpoint(&'static str),
    #[error("ERR Unrecognized REPLCONF option: {0}")]
    UnknownReplconf(Box<str>),
    #[error("ERR WAIT cannot be used with replica instances.")]
    WaitOnReplica,
    #[error(
        "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas \
         are just local and are not propagated."
    )]
    WaitAofOnReplica,
    #[error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")]
    WaitAofWithoutAof,
    #[error("ERR value is out of range, value must between 0 and 1")]
    NotZeroOrOne,
    #[error("MASTERDOWN This replica's data is frozen until REPLICAOF is given again, since {0}")]
    ReplicationStopped(Box<str>),
    #[error("ERR syntax error at the option '{0}'")]
    UnknownReplayedOption(Box<str>),
    /// The text starts with the error's code.
    #[error("{0}")]
    Failover(Box<str>),
    #[error(
        "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)"
    )]
    UnblockedByRole,

    // Administration.
    #[error("ERR {0}")]
    ConfigSet(Box<SetError>),
    #[error("ERR {0}")]
    ConfigRewrite(Box<RewriteError>),
    #[error("ERR CONFIG SET failed (possibly related to argument '{0}') - {1}")]
    ConfigNotApplied(&'static str, Box<str>),
    #[error("ERR invalid {0} DB index")]
    InvalidDatabase(&'static str),
    #[error(
        "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you \
         can run it from a local connection, otherwise you need to set this option in the \
         configuration file, and then restart the server."
    )]
    DebugDisabled,
    #[error("ERR RESP2 is not supported by this command")]
    NeedsResp3,
    #[error(
        "ERR Wrong protocol type name. Please use one of the following: \
         string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false"
    )]
    UnknownProtocolType,
    #[error("ERR count should be greater than or equal to -1")]
    SlowlogCount,
    #[error("ERR No samples available for event '{0}'")]
    NoLatencySamples(Box<str>),
    #[error("ERR This instance has cluster support disabled")]
    ClusterDisabled,
    #[error(
        "ERR pagedis has no Lua debugger; this connection's EVAL is refused until SCRIPT DEBUG NO"
    )]
    NoDebugger,
    #[error("ERR pagedis does not support modules")]
    NoModules,
    #[error("ERR Virtual Memory is disabled")]
    VmDisabled,
    #[error("ERR {0}")]
    SwapOut(#[from] SwapOutError),
}

impl From<PartError> for CommandError {
    #[cold]
    fn from(error: PartError) -> Self {
        Self::Store(error.into())
    }
}
