//! DEBUG DIGEST: a checksum of the data that does not depend on how or where it is stored.
//!
//! It equals Redis's, so a replica of either kind can be compared with its primary. What has an order
//! is chained through SHA-1, and what has none is combined with XOR. An expiry counts, but not its time.

use std::fmt;

use sha1_smol::Sha1;

use super::debug::{Context, Handler, require_enabled};
use crate::command_table;
use crate::commands::Needs::Key;
use crate::commands::{Args, Command, CommandResult};
use crate::number::FloatText;
use crate::rdb::visit_strings;
use crate::store::{Collection, Db, Restraints, StoreError};
use crate::values::long::Stub;
use crate::values::{Hash, Kind, List, PartResult, Parts, Set, SortedSet, Stream};

const KEYS_PER_SCAN: usize = 256;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns a checksum of all the data. It reads every value while all clients wait.
    "debug|digest" "", Exactly(2), ADMIN | NOSCRIPT, [] => digest;
    /// Returns a checksum of each key's value.
    "debug|digest-value" "[key ...]", AtLeast(2), ADMIN | NOSCRIPT, [Key.from(2)] => digest_values;
};

#[derive(Clone, Copy, Default)]
struct Digest([u8; 20]);

impl Digest {
    fn xor(&mut self, hash: &Sha1) {
        self.0.iter_mut().zip(hash.digest().bytes()).for_each(|(ours, theirs)| *ours ^= theirs);
    }

    /// The order of these calls makes no difference.
    fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.xor(&Sha1::from(bytes));
    }

    /// The order of these calls does.
    fn chain(&mut self, bytes: impl AsRef<[u8]>) {
        self.chain_hashed(&Sha1::from(bytes));
    }

    fn chain_hashed(&mut self, hash: &Sha1) {
        self.xor(hash);
        self.0 = Sha1::from(self.0).digest().bytes();
    }

    /// Chains an element, or all that it stands for if it is a stub.
    fn chain_element(&mut self, parts: &mut Parts<'_>, element: &[u8]) -> PartResult<()> {
        hash_each(parts, element, |hash| self.chain_hashed(hash))
    }

    fn of_pair(parts: &mut Parts<'_>, first: &[u8], second: &[u8]) -> PartResult<Self> {
        let mut pair = Self::default();
        pair.chain_element(parts, first)?;
        pair.chain_element(parts, second)?;
        Ok(pair)
    }
}

/// Shows `visit` the hash of an element, or of each string that it stands for if it is a stub.
fn hash_each(
    parts: &mut Parts<'_>,
    element: &[u8],
    mut visit: impl FnMut(&Sha1),
) -> PartResult<()> {
    let Some(stub) = Stub::of(element) else {
        visit(&Sha1::from(element));
        return Ok(());
    };
    visit_strings(stub, parts, |parts, text, string| {
        let mut hash = Sha1::new();
        string.for_each_block(text, parts, |_, block| hash.update(block)).map(|()| visit(&hash))
    })
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

fn digest(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    require_enabled(cx.config, cx.client)?;
    let mut total = Digest::default();
    cx.store.restrain(Restraints::SCAN, true);
    let outcome =
        (0..cx.config.databases).try_for_each(|it| add_database(&mut total, cx.store.db(it)));
    cx.store.restrain(Restraints::SCAN, false);
    outcome?;
    cx.client.reply.status(total);
    Ok(())
}

fn digest_values(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    require_enabled(cx.config, cx.client)?;
    let mut db = cx.store.db(cx.client.database);
    cx.client.reply.array(args.remaining());
    for key in args.rest() {
        let digest = with_value(Digest::default(), &mut db, key)?;
        cx.client.reply.status(digest.unwrap_or_default());
    }
    Ok(())
}

fn add_database(total: &mut Digest, mut db: Db<'_>) -> Result<(), StoreError> {
    let mut keys_digest = None;
    let mut cursor = 0;
    loop {
        let mut keys = Vec::new();
        cursor = db.scan(cursor, KEYS_PER_SCAN, |entry| keys.push(entry.key().to_vec()));
        for (index, key) in keys.iter().enumerate() {
            db.advance_to(index, &keys[index..].iter().map(Vec::as_slice));
            let mut name = Digest::default();
            name.chain(key);
            if let Some(entry) = with_value(name, &mut db, key)? {
                keys_digest.get_or_insert_with(Digest::default).add(entry.0);
            }
        }
        if cursor == 0 {
            break;
        }
    }
    if let Some(Digest(keys)) = keys_digest {
        total.chain((db.index() as u32).to_be_bytes());
        total.0 = std::array::from_fn(|index| total.0[index] ^ keys[index]);
    }
    Ok(())
}

/// Goes on from `digest` with the key's type, value and expiry. `None` if there is no such key.
fn with_value(
    mut digest: Digest,
    db: &mut Db<'_>,
    key: &[u8],
) -> Result<Option<Digest>, StoreError> {
    db.touches = false;
    let unix_ms = db.unix_ms();
    let Some(entry) = db.peek(key) else { return Ok(None) };
    let (kind, expires) = (entry.kind(), entry.expires_at().is_some());
    digest.chain(type_number(kind).to_be_bytes());
    match kind {
        Kind::String => {
            let mut hash = Sha1::new();
            if let Some(mut view) = db.text(key)? {
                view.text.visit_while(&mut view.parts, 0..view.text.len(), |piece| {
                    hash.update(piece);
                    true
                })?;
            }
            digest.chain_hashed(&hash);
        }
        Kind::List => {
            each::<List>(db, key, |parts, element| digest.chain_element(parts, &element))?
        }
        Kind::Set => each::<Set>(db, key, |parts, member| {
            hash_each(parts, &member, |hash| digest.xor(hash))
        })?,
        Kind::SortedSet => each::<SortedSet>(db, key, |parts, (member, score)| {
            digest.add(Digest::of_pair(parts, &member, FloatText::shortest(score).as_bytes())?.0);
            Ok(())
        })?,
        Kind::Hash => {
            let mut has_live_field = false;
            each::<Hash>(db, key, |parts, field| {
                if !field.is_expired(unix_ms) {
                    let mut pair = Digest::of_pair(parts, &field.name, &field.value)?;
                    if field.expires_at.is_some() {
                        pair.add("!!hexpire!!");
                    }
                    digest.add(pair.0);
                    has_live_field = true;
                }
                Ok(())
            })?;
            if !has_live_field {
                return Ok(None);
            }
        }
        Kind::Stream => each::<Stream>(db, key, |parts, entry| {
            digest.chain(format!("{}.{}", entry.id.ms, entry.id.sequence));
            if let Some((_, stub)) = entry.as_long() {
                return digest.chain_element(parts, &stub);
            }
            for (name, value) in entry.fields() {
                digest.chain(name);
                digest.chain(value);
            }
            Ok(())
        })?,
    }
    if expires {
        digest.add("!!expire!!");
    }
    Ok(Some(digest))
}

/// Shows `visit` the elements in order. A big value's parts leave RAM again as it goes.
fn each<T: Collection>(
    db: &mut Db<'_>,
    key: &[u8],
    visit: impl FnMut(&mut Parts<'_>, T::Item<'_>) -> PartResult<()>,
) -> Result<(), StoreError> {
    let Some((value, mut parts)) = db.read::<T>(key)? else { return Ok(()) };
    Ok(value.visit_all(&mut parts, visit)?)
}

/// Redis's number for the type.
fn type_number(kind: Kind) -> u32 {
    match kind {
        Kind::String => 0,
        Kind::List => 1,
        Kind::Set => 2,
        Kind::SortedSet => 3,
        Kind::Hash => 4,
        Kind::Stream => 6,
    }
}
