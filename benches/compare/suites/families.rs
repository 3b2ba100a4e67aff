//! The commands that the `commands` suite times, by family.
//!
//! In a template, `{k}` is a key, `{m}` one of its members, `{m+9}` a later one, `{n}` a large
//! number, and `{lon}` and `{lat}` the member's place. Commands separated by `; ` are sent
//! together, and leave the data the size they found it, except that a stream being read grows.

pub struct Family {
    pub name: &'static str,
    /// Run for every member of every key. Any part before ` | ` is run once for each key.
    pub fill: &'static str,
    /// Timed on small values.
    pub small: &'static [&'static str],
    /// Timed on small values and on a large one.
    pub both: &'static [&'static str],
}

const STRINGS: &str = "SET string:{k}:{m} value:{n}";

pub const FAMILIES: [Family; 17] = [
    Family {
        name: "strings",
        fill: STRINGS,
        small: &[
            "GET string:{k}:{m}",
            "SET string:{k}:{m} value:{n}",
            "INCR counter:{k}",
            "INCRBYFLOAT float:{k} 0.25",
            "MGET string:{k}:0 string:{k}:1 string:{k}:2 string:{k}:{m}",
            "MSET string:{k}:0 a string:{k}:1 b string:{k}:2 c string:{k}:{m} {n}",
            "APPEND log:{k} entry; GETRANGE log:{k} 0 4; DEL log:{k}",
        ],
        both: &[],
    },
    Family {
        name: "keys",
        fill: STRINGS,
        small: &[
            "EXISTS string:{k}:{m}",
            "TYPE string:{k}:{m}",
            "RENAME string:{k}:{m} moved:{n}; RENAME moved:{n} string:{k}:{m}",
            "COPY string:{k}:{m} copy:{n}; DEL copy:{n}",
            "RANDOMKEY",
        ],
        both: &[],
    },
    Family {
        name: "expiry",
        fill: STRINGS,
        small: &[
            "SETEX string:{k}:{m} 1000 value:{n}",
            "EXPIRE string:{k}:{m} 1000; TTL string:{k}:{m}; PERSIST string:{k}:{m}",
            "PSETEX brief:{n} 1 value",
        ],
        both: &[],
    },
    Family {
        name: "lists",
        fill: "RPUSH list:{k} item:{m}",
        small: &[
            "LPOS list:{k} item:{m}",
            "LINSERT list:{k} AFTER item:{m} new; LREM list:{k} 1 new",
        ],
        both: &[
            "LINDEX list:{k} {m}",
            "LSET list:{k} {m} item:{m}",
            "LRANGE list:{k} {m} {m+9}",
            "LMOVE list:{k} list:{k} LEFT RIGHT",
            "RPUSH list:{k} item:{m}; LPOP list:{k}",
        ],
    },
    Family {
        name: "hashes",
        fill: "HSET hash:{k} field:{m} {n}",
        small: &["HGETALL hash:{k}"],
        both: &[
            "HGET hash:{k} field:{m}",
            "HSET hash:{k} field:{m} {n}",
            "HINCRBY hash:{k} field:{m} 1",
            "HDEL hash:{k} field:{m}; HSET hash:{k} field:{m} {n}",
            "HSCAN hash:{k} 0",
        ],
    },
    Family {
        name: "sets",
        fill: "SADD set:{k} member:{m}",
        small: &["SMEMBERS set:{k}", "SUNIONSTORE union:{k} set:{k} set:0"],
        both: &[
            "SISMEMBER set:{k} member:{m}",
            "SREM set:{k} member:{m}; SADD set:{k} member:{m}",
            "SRANDMEMBER set:{k}",
            "SINTER set:{k} set:0",
        ],
    },
    Family {
        name: "integer sets",
        fill: "SADD integers:{k} {m}",
        small: &["SISMEMBER integers:{k} {m}", "SREM integers:{k} {m}; SADD integers:{k} {m}"],
        both: &[],
    },
    Family {
        name: "sorted sets",
        fill: "ZADD zset:{k} {m} member:{m}",
        small: &["ZUNIONSTORE zunion:{k} 2 zset:{k} zset:0"],
        both: &[
            "ZSCORE zset:{k} member:{m}",
            "ZRANK zset:{k} member:{m}",
            "ZRANGE zset:{k} {m} {m+9} WITHSCORES",
            "ZRANGEBYSCORE zset:{k} {m} {m+9}",
            "ZADD zset:{k} {n} member:{m}",
            "ZREM zset:{k} member:{m}; ZADD zset:{k} {n} member:{m}",
        ],
    },
    Family {
        name: "bits",
        fill: "SETBIT bits:{k} {m} 1",
        small: &["BITFIELD bits:{k} INCRBY u8 {m} 1"],
        both: &[
            "SETBIT bits:{k} {m} 1; GETBIT bits:{k} {m}",
            "BITCOUNT bits:{k}",
            "BITOP XOR xor:{k} bits:{k} bits:0",
        ],
    },
    Family {
        name: "HyperLogLog",
        fill: "PFADD hll:{k} {k}:{m}",
        small: &[],
        both: &["PFADD hll:{k} {k}:{m}", "PFCOUNT hll:{k} hll:0"],
    },
    Family {
        name: "geo",
        fill: "GEOADD geo:{k} {lon} {lat} place:{m}",
        small: &[],
        both: &[
            "GEOADD geo:{k} {lon} {lat} place:{m}",
            "GEODIST geo:{k} place:{m} place:0",
            "GEOSEARCH geo:{k} FROMMEMBER place:{m} BYRADIUS 2 km ASC",
        ],
    },
    Family {
        name: "streams",
        fill: "XGROUP CREATE stream:{k} workers $ MKSTREAM | XADD stream:{k} {m}-* event done job {n}",
        small: &["XADD log:{k} MAXLEN ~ 100 * event done job {n}"],
        both: &[
            "XRANGE stream:{k} {m} + COUNT 10",
            "XADD stream:{k} * event done job {n}; XREADGROUP GROUP workers one COUNT 1 STREAMS stream:{k} >",
        ],
    },
    Family {
        name: "sort",
        fill: "RPUSH numbers:{k} {n}",
        small: &[],
        both: &["SORT numbers:{k} LIMIT 0 10"],
    },
    Family {
        name: "scripts of one call",
        fill: "SET string:{k}:{m} value:{n}; SCRIPT LOAD return(redis.call('get',KEYS[1]))",
        small: &["EVALSHA c77382aa965ed715a9230ae8a1d2409e254c2b00 1 string:{k}:{m}"],
        both: &[],
    },
    Family {
        name: "scripts of three calls and JSON",
        fill: "SET job:{k}:{m} [\"mail\",{n},true,[{k},{m}]]; SCRIPT LOAD \
               return(redis.call('set',KEYS[1],cjson.encode(\
               cjson.decode(redis.call('get',KEYS[1])))))a\
               nd(redis.call('incrby',KEYS[2],ARGV[1]))",
        small: &["EVALSHA 9b351717246e1407c28ce06163b5e00e79c7b9ae 2 job:{k}:{m} counter:{k} 1"],
        both: &[],
    },
    Family { name: "scan", fill: STRINGS, small: &["SCAN 0 COUNT 100"], both: &[] },
    Family {
        name: "transactions",
        fill: STRINGS,
        small: &[
            "WATCH string:{k}:{m}; UNWATCH",
            "MULTI; INCR counter:{k}; GET string:{k}:{m}; EXEC",
        ],
        both: &[],
    },
];
