//! What the clients ask for: commands on every type, transactions, scripts and blocking reads.

use fastrand::Rng;

/// More than one segment of a table holds, even if some of them never arrive.
const CROWD: usize = 6000;
const KEYS_PER_TYPE: u8 = 3;
const TYPES: [&str; 6] = ["string", "list", "hash", "set", "zset", "stream"];

/// `$type` is a key that is usually of that type, `$any` any key, `$text` a string of any size,
/// `$item` a short one, `$name` one of a few fields or members, and `$n` a small number.
const COMMANDS: &[&str] = &[
    "SET $string $text",
    "SET $string $text",
    "SET $string $n",
    "APPEND $string $text",
    "INCR $string",
    "RPUSH $list $item $item",
    "RPUSH $list $item",
    "LPOP $list",
    "LMOVE $list $list LEFT RIGHT",
    "HSET $hash $name $item",
    "HMGET $hash $name $name",
    "HDEL $hash $name",
    "SADD $set $name $item",
    "SUNIONSTORE $set $set $set",
    "ZADD $zset $n $name $n $item",
    "ZPOPMIN $zset",
    "XADD $stream MAXLEN 8 * $name $item",
    "PEXPIRE $any $n0",
    "DEL $any",
    "RENAME $any $any",
    "COPY $any $any REPLACE",
    "MOVE $any $db",
];
/// Their replies are sent bit by bit if the value has many parts.
const LISTINGS: &[&str] = &[
    "GET $string",
    "GET $string",
    "MGET $string $string $any",
    "LRANGE $list 0 -1",
    "SORT $set ALPHA",
    "ZRANGE $zset 0 -1 WITHSCORES",
    "XRANGE $stream - +",
];
/// For tiny parts: commands that make values big, or that work on several of their parts.
/// `$member` is one of many, and `...` repeats the words after it.
const ON_PARTS: &[&str] = &[
    "SETRANGE $string $n0 $text",
    "SETBIT $string $n0 1",
    "GETRANGE $string $n $n0",
    "BITOP XOR $string $string $string",
    "RPUSH $list ... $member",
    "LPUSH $list ... $member",
    "RPOP $list $n",
    "LREM $list 0 $member",
    "LINSERT $list AFTER $member $item",
    "LTRIM $list 3 -4",
    "HSET $hash ... $member $n",
    "HSET $hash ... $member $n",
    "HMGET $hash ... $member",
    "HDEL $hash ... $member",
    "SADD $set ... $member",
    "SADD $set ... $member",
    "SREM $set ... $member",
    "SMOVE $set $set $member",
    "SDIFFSTORE $set $set $set",
    "ZADD $zset ... $n $member",
    "ZADD $zset ... $n $member",
    "ZINCRBY $zset $n $member",
    "ZRANK $zset $member",
    "ZREM $zset ... $member",
    "ZREMRANGEBYSCORE $zset $n $n",
    "ZUNIONSTORE $zset 2 $zset $set",
    "XADD $stream * ... $name $member",
    "XADD $stream * ... $name $member",
    "XGROUP CREATE $stream group 0",
    "XREADGROUP GROUP group $name COUNT 1 STREAMS $stream >",
    "XAUTOCLAIM $stream group $name 0 0 JUSTID",
    "XGROUP DELCONSUMER $stream group $name",
    "XPENDING $stream group",
    "COPY $list $list REPLACE",
    "COPY $hash $hash REPLACE",
    "COPY $zset $zset REPLACE",
];
const ON_DATABASES: &[&str] = &[
    "SELECT $db",
    "SELECT 0",
    "SELECT 0",
    "SELECT 0",
    "SWAPDB 0 1",
    "SWAPDB 0 1",
    "FLUSHDB ASYNC",
];
const BLOCKING: &[&str] =
    &["BLPOP $list $list 0", "BZPOPMIN $zset 0", "XREAD BLOCK 0 STREAMS $stream $"];

/// It reads all that it needs before its one write, so an error leaves nothing half done. Its
/// second key is not declared, and so is read on the spot.
const SCRIPT: &str = "local first = redis.call('GET', KEYS[1]) or '' \
    local second = redis.call('GET', ARGV[1]) or '' \
    redis.call('SET', KEYS[1], second:sub(1, 2000) .. first:sub(1, 2000)) return second";

pub type Words = Vec<Vec<u8>>;

/// One command, or the commands of one transaction.
#[derive(Clone)]
pub struct Operation {
    pub commands: Vec<Words>,
    pub is_transaction: bool,
}

impl Operation {
    pub fn single(words: Words) -> Self {
        Self { commands: vec![words], is_transaction: false }
    }

    pub fn of_line(line: &str) -> Self {
        Self::single(line.split(' ').map(Vec::from).collect())
    }

    pub fn reply_count(&self) -> usize {
        self.commands.len() + if self.is_transaction { 2 } else { 0 }
    }

    pub fn encode(&self) -> Vec<u8> {
        let encode = |words: &Words| redis::Cmd::new().arg(words).get_packed_command();
        let commands = self.commands.iter().map(encode).collect::<Vec<_>>().concat();
        if self.is_transaction {
            [b"MULTI\r\n", &commands[..], b"EXEC\r\n"].concat()
        } else {
            commands
        }
    }

    pub fn describe(&self) -> String {
        let words = self.commands.iter().flatten();
        words.map(|word| format!("{:.20} ", word.escape_ascii().to_string())).collect()
    }
}

pub struct Workload {
    /// Whether thousands of other keys are added, and the databases left alone so that they last.
    pub is_crowded: bool,
    /// The twin cannot imitate an error that comes long after its command. So this rules out
    /// blocking, and replies that are long enough to be sent bit by bit.
    pub meets_damage: bool,
    pub has_tiny_parts: bool,
    pub crowd: usize,
}

impl Workload {
    pub fn draw(&mut self, may_block: bool, random: &mut Rng) -> Operation {
        let lines = match random.u8(..100) {
            0..12 if self.is_crowded && self.crowd < CROWD => return self.add_to_crowd(random),
            0..4 if !self.is_crowded => ON_DATABASES,
            20..35 if may_block && !self.meets_damage => BLOCKING,
            4..12 => {
                let mut words = self.command(&["EVAL script 1 $string $string"], random);
                words[1] = SCRIPT.into();
                return Operation::single(words);
            }
            12..20 => {
                let commands = (0..3).map(|_| self.command(self.on_data(random), random)).collect();
                return Operation { commands, is_transaction: true };
            }
            _ => self.on_data(random),
        };
        Operation::single(self.command(lines, random))
    }

    fn on_data(&self, random: &mut Rng) -> &'static [&'static str] {
        match random.u8(..4) {
            0 if !(self.has_tiny_parts && self.meets_damage) => LISTINGS,
            0..3 if self.has_tiny_parts => ON_PARTS,
            _ => COMMANDS,
        }
    }

    fn add_to_crowd(&mut self, random: &mut Rng) -> Operation {
        let mut words = vec![Vec::from("MSET")];
        for _ in 0..CROWD / 10 {
            self.crowd += 1;
            words.push(format!("crowd:{}", self.crowd).into());
            words.push(vec![b'x'; if random.u8(..8) == 0 { 40 } else { 1 }]);
        }
        Operation::single(words)
    }

    fn command(&self, lines: &[&str], random: &mut Rng) -> Words {
        let line = random.choice(lines).unwrap();
        let line = match line.split_once(" ...") {
            Some((start, repeated)) => start.to_string() + &repeated.repeat(random.usize(1..60)),
            None => line.to_string(),
        };
        line.split(' ').map(|word| self.word(word, random)).collect()
    }

    fn word(&self, word: &str, random: &mut Rng) -> Vec<u8> {
        let text = match word.strip_prefix('$').unwrap_or_default() {
            "" => word.into(),
            "text" if self.meets_damage => return noise(&[20, 300, 3000], random),
            "text" if self.has_tiny_parts => return noise(&[20, 300, 3000, 9000], random),
            "text" => return noise(&[20, 300, 3000, 3000, 3000, 20_000, 20_000, 150_000], random),
            "item" => return noise(&[10, 60, 300], random),
            "name" => format!("name{}", random.u8(..6)),
            "member" => {
                let number = random.usize(..150);
                format!("{number:-<width$}", width = 10 + number % 70)
            }
            "n" => random.u8(..50).to_string(),
            "n0" => random.u32(1..2000).to_string(),
            "db" => random.u8(..2).to_string(),
            "any" => format!("{}{}", random.choice(TYPES).unwrap(), random.u8(..KEYS_PER_TYPE)),
            "string" => format!("string{}", random.u8(..2 * KEYS_PER_TYPE)),
            kind => format!("{kind}{}", random.u8(..KEYS_PER_TYPE)),
        };
        text.into()
    }
}

/// Shorter than one of these lengths. Some of it compresses.
fn noise(lengths: &[usize], random: &mut Rng) -> Vec<u8> {
    let longest = *random.choice(lengths).unwrap();
    let mut bytes = vec![b'-'; random.usize(..longest)];
    let noisy = bytes.len() >> random.u8(..3);
    bytes[..noisy].fill_with(|| random.alphanumeric() as u8);
    bytes
}
