//! The numbers that make up the RDB format.

use std::ops::RangeInclusive;

use crc_fast::CrcAlgorithm;

/// A version that we write. The later two are only for data with hash fields that expire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    /// The oldest that holds function libraries, which Redis 7.0 and every Valkey load.
    #[default]
    Redis70 = 10,
    Redis74 = 12,
    Valkey9 = VALKEY_VERSION as isize,
}

impl Version {
    pub(super) fn magic(self) -> &'static [u8; 9] {
        match self {
            Self::Redis70 => b"REDIS0010",
            Self::Redis74 => b"REDIS0012",
            Self::Valkey9 => b"VALKEY080",
        }
    }
}

/// Redis 2.0 to 8.10.
pub const REDIS_VERSIONS: RangeInclusive<u16> = 1..=15;
/// Valkey 9. Earlier releases write Redis's version 11.
pub const VALKEY_VERSION: u16 = 80;
pub const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;
/// Redis 8.10 sends its replicas DUMP payloads with zero in place of the checksum.
pub const VERSION_WITH_UNCHECKED_PAYLOADS: u16 = 15;
pub const CHECKSUM: CrcAlgorithm = CrcAlgorithm::Crc64Redis;

/// The first byte of a length. Below `BITS_14` it is the length itself.
pub mod length {
    /// The low six bits and the next byte.
    pub const BITS_14: u8 = 0x40;
    pub const BITS_32: u8 = 0x80;
    pub const BITS_64: u8 = 0x81;
    // Where a string is expected, these stand in for its length.
    pub const INT_8: u8 = 0xc0;
    pub const INT_16: u8 = 0xc1;
    pub const INT_32: u8 = 0xc2;
    pub const LZF: u8 = 0xc3;
}

/// The byte that says how a value is laid out.
pub mod value_type {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const ZSET_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const ZSET: u8 = 5;
    pub const MODULE_PRERELEASE: u8 = 6;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const ZSET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_OF_ZIPLISTS: u8 = 14;
    pub const HASH_LISTPACK: u8 = 16;
    pub const ZSET_LISTPACK: u8 = 17;
    pub const LIST_OF_NODES: u8 = 18;
    pub const SET_LISTPACK: u8 = 20;
    /// The one of the streams' layouts that we write.
    pub const STREAM: u8 = 19;
    /// Ours, and only for the swap file.
    pub const SWAPPED_STREAM: u8 = 200;
    /// Hashes with fields that expire. The first two are from Redis 7.4's release candidates.
    pub const HASH_EXPIRING_PRERELEASE: u8 = 22;
    pub const HASH_EXPIRING_LISTPACK_PRERELEASE: u8 = 23;
    pub const HASH_EXPIRING: u8 = 24;
    pub const HASH_EXPIRING_LISTPACK: u8 = 25;
    /// Valkey gives this number a layout of its own.
    pub const VALKEY_HASH_EXPIRING: u8 = 22;
    pub const ARRAY: u8 = 28;
    /// Hashes that share their field names. The first two forms have the names with them.
    pub const HASH_NAMES_AND_LISTPACK: u8 = 29;
    pub const HASH_NAMES_AND_VALUES: u8 = 31;
    pub const HASH_TEMPLATE_LISTPACK: u8 = 30;
    pub const HASH_TEMPLATE_VALUES: u8 = 32;
    pub const TEMPLATED_HASHES: [u8; 4] = [
        HASH_NAMES_AND_LISTPACK,
        HASH_NAMES_AND_VALUES,
        HASH_TEMPLATE_LISTPACK,
        HASH_TEMPLATE_VALUES,
    ];
    /// Only in a Redis that was built to have it.
    pub const RATE_LIMITER: u8 = 33;
}

/// How the field names of a hash that has them with it are stored.
pub mod template_names {
    pub const LISTPACK: u64 = 0;
    pub const STRINGS: u64 = 1;
}

/// The tag of each field of a module's data.
pub mod module_field {
    pub const END: u64 = 0;
    pub const SIGNED: u64 = 1;
    pub const UNSIGNED: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const STRING: u64 = 5;
}

/// The tag of each element of an `ARRAY`.
pub mod array_element {
    pub const STRING: u64 = 0;
    pub const INTEGER: u64 = 1;
    pub const FLOAT: u64 = 2;
    pub const SHORT_STRING: u64 = 3;
}

/// What a node of `LIST_OF_NODES` holds.
pub mod list_node {
    pub const ONE_ELEMENT: u64 = 1;
    pub const LISTPACK: u64 = 2;
}

/// Lengths that stand for a score of `ZSET_TEXT_SCORES` by themselves.
pub mod text_score {
    pub const NAN: u8 = 253;
    pub const INFINITY: u8 = 254;
    pub const NEG_INFINITY: u8 = 255;
}

/// The bytes that open a record other than a key.
pub mod opcode {
    pub const HASH_TEMPLATE: u8 = 242;
    /// In Redis, a module's metadata for the next key; in Valkey, a slot import under way.
    pub const KEY_METADATA_OR_SLOT_IMPORT: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const FUNCTION_LIBRARY: u8 = 245;
    pub const FUNCTION_PRERELEASE: u8 = 246;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const RESIZE: u8 = 251;
    pub const EXPIRY_MS: u8 = 252;
    pub const EXPIRY_SECONDS: u8 = 253;
    pub const SELECT_DB: u8 = 254;
    pub const END: u8 = 255;
}
