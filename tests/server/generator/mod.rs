//! Seeded random requests for every data command, drawn from the usage text in its row.
//!
//! A new command is picked up by itself. It may also need:
//! - words for an argument with a new name, in `vocabulary::draw`;
//! - a rule in `comparison::Rule::of`, if its reply depends on order, time or chance;
//! - a row in `peers::NEWER`, if Redis 7.2 lacks it or one of its options;
//! - for a new type, a row in `vocabulary::SAMPLES`.
//!
//! `PAGEDIS_SEED=<number>` gives another run.

mod comparison;
mod filling;
mod peers;
mod session;
mod vocabulary;

use std::fmt;

use fastrand::Rng;
use pagedis::commands::usage::{self, Argument, Form};
use pagedis::commands::{FAMILIES, Family, Flags, Spec};

pub use comparison::{Rule, assert_same_data, numbers_as_numbers};
pub use filling::TINY_PARTS;
pub use peers::Peer;
pub use session::{Data, Session};
use vocabulary::{AWKWARD, SAMPLES};

use crate::support::Reply;

pub type Words = Vec<Vec<u8>>;

/// It would connect to whatever address was drawn, so it has tests of its own.
const LEFT_OUT: &str = "migrate";
const REQUESTS_PER_EPISODE: usize = 8;
/// Small and large encodings, each in RESP2 and RESP3.
const VARIANTS: u64 = 4;
const MOST_EPISODES: u64 = 40;
/// A sketch of more than a few elements is dense. It never varies, since GET can see the encoding.
pub const SPARSE_BYTES: usize = 36;

pub struct Request {
    pub spec: &'static Spec,
    pub family: Family,
    pub words: Words,
    pub is_in_transaction: bool,
    /// Whether it was given a mistake on purpose.
    pub is_spoiled: bool,
}

impl Request {
    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word.as_bytes())
    }

    /// Taken from its words rather than its row, which is under test.
    pub fn keys(&self) -> Vec<String> {
        vocabulary::all_keys().filter(|key| self.has(key)).collect()
    }

    pub fn writes(&self) -> bool {
        self.spec.flags.contains(Flags::WRITE)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.words.iter().try_for_each(|word| write!(out, "\"{}\" ", word.escape_ascii()))?;
        out.write_str(if self.is_in_transaction { "in MULTI" } else { "alone" })
    }
}

/// What a run is aimed at.
pub trait Subject {
    /// The real server that takes part, which gets only the requests that it judges.
    fn peer(&self) -> Option<Peer> {
        None
    }
    /// Ends the last episode, and runs the commands that begin the next on an empty database.
    fn begin(&mut self, setup: &[Words]);
    /// Returns the reply, and what the request's keys held before.
    fn run(&mut self, request: &Request) -> (Reply, Data);
}

/// Runs episodes of each command, until it has been through every variant and has succeeded on an
/// existing key.
pub fn run_every_command(subject: &mut impl Subject) {
    run_episodes(subject, |_, _| Vec::new());
}

/// The same with values that are in parts on a server that has [`TINY_PARTS`].
pub fn run_every_command_on_big_values(subject: &mut impl Subject) {
    run_episodes(subject, filling::commands);
}

fn run_episodes(subject: &mut impl Subject, more_setup: fn(&mut Rng, Family) -> Vec<Words>) {
    let seed = std::env::var("PAGEDIS_SEED").map_or(0, |seed| seed.parse().unwrap());
    let peer = subject.peer();
    let commands = || data_commands().filter(|row| peer.is_none_or(|it| it.judges_command(row.1)));
    for (family, spec) in commands() {
        // By name, so that a new command leaves the runs of other families as they were.
        let seed = spec
            .name
            .bytes()
            .fold(seed, |seed, byte| Rng::with_seed(seed ^ u64::from(byte)).u64(..));
        let (mut rng, mut has_succeeded) = (Rng::with_seed(seed), false);
        let relatives: Vec<_> = commands().filter(|row| row.0 == family).collect();
        for episode in 0.. {
            if has_succeeded && episode >= VARIANTS {
                break;
            }
            assert!(episode < MOST_EPISODES, "{} never succeeded on an existing key", spec.name);
            subject.begin(&[setup(&mut rng, episode), more_setup(&mut rng, family)].concat());
            for _ in 0..REQUESTS_PER_EPISODE {
                let drawn = if rng.u8(..4) == 0 { rng.choice(&relatives).unwrap().1 } else { spec };
                let request = std::iter::repeat_with(|| request(&mut rng, family, drawn))
                    .find(|request| peer.is_none_or(|peer| peer.judges(request)));
                let (reply, before) = subject.run(&request.unwrap());
                has_succeeded |= drawn.name == spec.name
                    && !matches!(reply, Reply::Error(_))
                    && (spec.keys.is_empty() || !before.is_empty());
            }
        }
    }
}

fn data_commands() -> impl Iterator<Item = (Family, &'static Spec)> {
    let rows =
        FAMILIES.iter().flat_map(|(family, rows)| rows.iter().map(|row| (*family, &row.spec)));
    rows.filter(|(_, spec)| spec.name != LEFT_OUT)
}

fn words(line: &str) -> Words {
    line.split_whitespace().map(Vec::from).collect()
}

/// The commands that choose an episode's variant and create its keys.
pub fn setup(rng: &mut Rng, episode: u64) -> Vec<Words> {
    // OBJECT answers FREQ under one policy and IDLETIME under the other.
    let (protocol, policy) = [(2, "noeviction"), (3, "allkeys-lfu")][episode as usize % 2];
    let entries = [128, 2][episode as usize / 2 % 2];
    let mut commands = vec![
        words(&format!("HELLO {protocol}")),
        words(&format!(
            "CONFIG SET maxmemory-policy {policy} hll-sparse-max-bytes {SPARSE_BYTES} \
             list-max-listpack-size {entries} hash-max-listpack-entries {entries} \
             set-max-intset-entries {entries} set-max-listpack-entries {entries} \
             zset-max-listpack-entries {entries}"
        )),
    ];
    for sample in SAMPLES {
        for key in sample.keys() {
            for line in sample.create {
                let mut draft = Draft::new(rng, sample.family, sample.name);
                (draft.key, draft.width) = (Some(key.as_str()), draft.rng.usize(1..10));
                usage::parse(line).iter().for_each(|argument| draft.write(argument));
                commands.push(draft.words);
            }
            if rng.u8(..4) == 0 {
                commands.push(words(&format!("EXPIREAT {key} 4000000000")));
            }
        }
    }
    commands
}

fn request(rng: &mut Rng, family: Family, spec: &'static Spec) -> Request {
    let mut draft = Draft::new(rng, family, spec.name);
    draft.words = spec.name.split('|').map(Vec::from).collect();
    let name_words = draft.words.len();
    usage::parse(spec.usage).iter().for_each(|argument| draft.write(argument));
    let mut request = Request {
        spec,
        family,
        words: draft.words,
        is_in_transaction: rng.u8(..8) == 0,
        is_spoiled: false,
    };
    assert!(spec.arity.allows(request.words.len()), "usage and arity disagree: {request}");
    if rng.u8(..4) == 0 {
        spoil(rng, &mut request.words, name_words);
        request.is_spoiled = true;
        // Its timeout may now be for ever.
        request.is_in_transaction |= spec.flags.contains(Flags::BLOCKING);
    }
    request
}

/// Adds, drops or replaces one argument.
fn spoil(rng: &mut Rng, words: &mut Words, first: usize) {
    let awkward = Vec::from(*rng.choice(AWKWARD).unwrap());
    match rng.usize(first..=words.len()) {
        end if end == words.len() => words.push(awkward),
        index if rng.u8(..4) == 0 => drop(words.remove(index)),
        index => words[index] = awkward,
    }
}

/// A request being written.
struct Draft<'a> {
    rng: &'a mut Rng,
    family: Family,
    command: &'static str,
    /// How often every repeating argument repeats, so that counts, keys and weights agree.
    width: usize,
    /// The one key to use, if it is not to be drawn.
    key: Option<&'a str>,
    words: Words,
}

impl<'a> Draft<'a> {
    fn new(rng: &'a mut Rng, family: Family, command: &'static str) -> Self {
        Self { width: rng.usize(1..=3), rng, family, command, key: None, words: Vec::new() }
    }

    fn write(&mut self, argument: &Argument) {
        if argument.is_optional && self.rng.u8(..5) < 3 {
            return;
        }
        self.words.extend(argument.token.map(Vec::from));
        for _ in 0..if argument.repeats { self.width } else { 1 } {
            match &argument.form {
                Form::Bare => {}
                Form::Placeholder(name) => {
                    let word = vocabulary::draw(self, name);
                    self.words.push(word);
                }
                Form::Sequence(parts) => parts.iter().for_each(|part| self.write(part)),
                Form::Choice(choices) => {
                    let choice = self.rng.choice(choices).unwrap();
                    self.write(choice);
                }
            }
        }
    }
}
