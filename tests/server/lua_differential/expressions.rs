//! Random Lua expressions, most of them aimed at the parts that are written in Rust.

use fastrand::Rng;

const NUMBERS: &str = "0 1 2 3 -1 -2 7 10 255 256 0.5 -1.5 0.1 19.99 1e-7 1e14 1e15 2^31 -2^31 2^32 \
    2^53 -2^63 1e100 (1/0)";
const OPERATORS: &str = "+ - * / % .. == ~= < <= and or";
/// Each with its usual arguments: `n` for a number, `s` a string, `p` a pattern, `v` any value.
const FUNCTIONS: &str = "tonumber:s type:v math.floor:n math.fmod:nn math.max:nn string.sub:snn \
    string.byte:sn string.len:s string.find:spn string.match:sp string.gsub:sps table.concat:vs \
    bit.tobit:n bit.band:nn bit.bxor:nnn bit.lshift:nn bit.arshift:nn bit.tohex:nn bit.bswap:n \
    cjson.encode:v cmsgpack.pack:vv redis.sha1hex:n redis.error_reply:s redis.status_reply:s";
const PATTERN_PARTS: &str = "a b 1 . %a %d %s %W [a-c] [^b] ( ) () * + - ? ^ $ %b() %f[%w] %1 % [";
const JSON_PARTS: &str = r#"[ ] { } , , : "a" "b": "" " \ \n \u00e9 \ud83d \ude00 1 -2 0.5 1e3 0x1 01 +
    - . e true false null nan Inf [1,2] {"k":[]} "#;
const STRUCT_PARTS: &str = "b B h H i I l L T i3 I5 i9 f d x s c c0 c2 < > ! !2 !4";

pub fn generate(seed: u64) -> String {
    let mut source = Source(Rng::with_seed(seed));
    match seed % 10 {
        0 => format!("cjson.decode({})", quoted(source.joined(JSON_PARTS, 7).as_bytes())),
        1 => format!("cjson.decode(cjson.encode({}))", source.table(3)),
        2 => format!("cmsgpack.unpack(cmsgpack.pack({}))", source.table(3)),
        3 => format!("cmsgpack.unpack({})", source.bytes(8)),
        4 => {
            let format = source.joined(STRUCT_PARTS, 4);
            let arguments = [(); 4].map(|()| source.number()).join(", ");
            format!("struct.pack('{format}', {arguments})")
        }
        5 => format!("struct.unpack('{}', {})", source.joined(STRUCT_PARTS, 4), source.bytes(24)),
        6 => format!("{0} .. '', cjson.encode({0}), redis.call('echo', {0})", source.number()),
        7 => source.call(2),
        _ => source.value(3),
    }
}

fn quoted(bytes: &[u8]) -> String {
    format!("'{}'", bytes.iter().map(|byte| format!("\\{byte:03}")).collect::<String>())
}

struct Source(Rng);

impl Source {
    fn one_of(&mut self, words: &'static str) -> &'static str {
        self.0.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap()
    }

    fn joined(&mut self, words: &'static str, most: usize) -> String {
        (0..self.0.usize(1..=most)).map(|_| self.one_of(words)).collect()
    }

    fn bytes(&mut self, most: usize) -> String {
        let bytes = (0..self.0.usize(..=most)).map(|_| {
            let highest = if self.0.bool() { 3 } else { u8::MAX };
            self.0.u8(..=highest)
        });
        quoted(&bytes.collect::<Vec<_>>())
    }

    fn number(&mut self) -> String {
        match self.0.u8(..4) {
            0 => format!("({})", self.0.i64(..) >> self.0.u8(..64)),
            1 => format!("({}e{})", self.0.i32(..) >> self.0.u8(..32), self.0.i8(-20..20)),
            _ => format!("({})", self.one_of(NUMBERS)),
        }
    }

    fn string(&mut self) -> String {
        match self.0.u8(..4) {
            0 => self.bytes(40),
            _ => format!("'{}'", self.joined(r"a b ab 1 0x - . ( ) %1 e \32 \n", 6)),
        }
    }

    fn table(&mut self, depth: u8) -> String {
        let is_array = self.0.bool();
        let fields = (0..self.0.u8(..6)).map(|_| {
            let value = self.value(depth - 1);
            match self.0.u8(..4) {
                _ if is_array => value,
                0 => format!("[{}] = {value}", self.number()),
                1 => value,
                _ => format!("[{}] = {value}", self.string()),
            }
        });
        format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
    }

    fn call(&mut self, depth: u8) -> String {
        let (name, kinds) = self.one_of(FUNCTIONS).split_once(':').unwrap();
        let arguments = kinds.chars().map(|kind| match kind {
            _ if self.0.u8(..12) == 0 => self.value(depth - 1),
            'n' => self.number(),
            's' => self.string(),
            'p' => format!("'{}'", self.joined(PATTERN_PARTS, 4)),
            _ => self.value(depth - 1),
        });
        format!("{name}({})", arguments.collect::<Vec<_>>().join(", "))
    }

    fn value(&mut self, depth: u8) -> String {
        match self.0.u8(..if depth == 0 { 6 } else { 11 }) {
            0..3 => self.number(),
            3..5 => self.string(),
            5 => self.one_of("true false nil cjson.null").to_owned(),
            6 | 7 => self.table(depth),
            8 => self.call(depth),
            9 => format!("({} {} {})", self.number(), self.one_of(OPERATORS), self.number()),
            _ => {
                let [left, right] = [(); 2].map(|()| self.value(depth - 1));
                format!("({left} {} {right})", self.one_of(OPERATORS))
            }
        }
    }
}
