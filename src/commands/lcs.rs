//! LCS: the longest common subsequence of two strings.
//!
//! The classic table is computed 64 cells at a time (Hyyrö, "Bit-parallel LCS-length computation
//! revisited", 2004). A cell is one bit, clear where the length exceeds that of the cell before it.

use super::Needs::Read;
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::resp::Reply;
use crate::store::StoreError;
use crate::values::{Kind, Text};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Finds the longest subsequence that two strings share.
    "lcs" "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]", AtLeast(3), READONLY, [Read.range(1, 2, 1)] => lcs;
};

/// Redis refuses when its table, at this size a cell, would exceed `proto-max-bulk-len`.
/// Ours is smaller, but the same limit bounds the time.
const REDIS_CELL_BYTES: usize = 4;

#[derive(Default)]
struct Options {
    only_length: bool,
    indexes: bool,
    shortest_match: i64,
    match_lengths: bool,
}

impl Options {
    fn parse(args: &mut Args<'_>) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match option.as_bytes() {
                b"len" => options.only_length = true,
                b"idx" => options.indexes = true,
                b"minmatchlen" => options.shortest_match = args.integer()?,
                b"withmatchlen" => options.match_lengths = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        if options.only_length && options.indexes {
            Err(CommandError::LcsLenAndIdx)
        } else {
            Ok(options)
        }
    }
}

/// Returns the length. `keep` gets a word for each byte of `a`, for each 64 bytes of `b` in turn.
fn sweep(a: &[u8], b: &[u8], mut keep: impl FnMut(u64)) -> usize {
    let (mut carries, mut places, mut length) = (vec![false; a.len()], [0_u64; 256], 0);
    for block in b.chunks(64) {
        for (index, &byte) in block.iter().enumerate() {
            places[usize::from(byte)] |= 1 << index;
        }
        let mut row = u64::MAX;
        for (&byte, carry) in a.iter().zip(&mut carries) {
            let equal = places[usize::from(byte)];
            let (sum, carries_on) = row.carrying_add(row & equal, *carry);
            (row, *carry) = (sum | row & !equal, carries_on);
            keep(row);
        }
        length += row.count_zeros() as usize;
        block.iter().for_each(|&byte| places[usize::from(byte)] = 0);
    }
    length
}

/// Bytes of the subsequence that are adjacent in both strings.
struct Match {
    starts: [usize; 2],
    length: usize,
}

/// From last to first. Of several equally long subsequences, this is the one that Redis picks.
fn matches(a: &[u8], b: &[u8]) -> Result<Vec<Match>, CommandError> {
    let mut table = Vec::new();
    table.try_reserve_exact(a.len() * b.len().div_ceil(64)).map_err(|_| CommandError::LcsMemory)?;
    sweep(a, b, |row| table.push(row));
    let (mut found, mut i, mut j) = (Vec::new(), a.len(), b.len());
    while i > 0 && j > 0 {
        let pairs = a[..i].iter().rev().zip(b[..j].iter().rev());
        let length = pairs.take_while(|(left, right)| left == right).count();
        if length > 0 {
            (i, j) = (i - length, j - length);
            found.push(Match { starts: [i, j], length });
        } else if table[(j - 1) / 64 * a.len() + i - 1] >> ((j - 1) % 64) & 1 == 0 {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    Ok(found)
}

fn reply_with_indexes(reply: &mut Reply, matches: &[Match], options: &Options) {
    let shown = matches.iter().filter(|found| found.length as i64 >= options.shortest_match);
    reply.map(2);
    reply.bulk("matches");
    reply.array(shown.clone().count());
    for found in shown {
        reply.array(2 + usize::from(options.match_lengths));
        for start in found.starts {
            reply.array(2);
            reply.count(start);
            reply.count(start + found.length - 1);
        }
        if options.match_lengths {
            reply.count(found.length);
        }
    }
    reply.bulk("len");
    reply.count(matches.iter().map(|found| found.length).sum());
}

fn lcs(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let keys = [args.bytes()?, args.bytes()?];
    let values = keys.map(|key| match cx.db.freeze(key, &[Kind::String]) {
        Err(StoreError::WrongType) => Err(CommandError::LcsNotStrings),
        value => Ok(value?),
    });
    let [a, b] = values;
    let values = [a?, b?];
    let [a, b] =
        values.each_ref().map(|value| value.as_deref().and_then(Text::of).unwrap_or_default());
    let options = Options::parse(args)?;
    if (a.len() + 1).saturating_mul(b.len() + 1) > cx.config.proto_max_bulk_len / REDIS_CELL_BYTES {
        return Err(CommandError::LcsTooLarge);
    }
    let parts = &mut cx.db.parts();
    let (a, b) = (&*a.gather(parts, 0..a.len())?, &*b.gather(parts, 0..b.len())?);
    if options.only_length {
        let (shorter, longer) = if a.len() < b.len() { (a, b) } else { (b, a) };
        cx.reply.count(sweep(shorter, longer, |_| {}));
    } else if options.indexes {
        reply_with_indexes(cx.reply, &matches(a, b)?, &options);
    } else {
        let matches = matches(a, b)?;
        let parts = matches.iter().rev().flat_map(|found| &a[found.starts[0]..][..found.length]);
        cx.reply.bulk(parts.copied().collect::<Vec<_>>());
    }
    Ok(())
}
