//! The sparse encoding: runs of equal registers, each length stored less one.
//!
//! ```text
//! 00llllll            up to 64 zeros
//! 01llllll llllllll   up to 16,384 zeros
//! 1rrrrrll            up to 4 registers of rank r + 1
//! ```

use super::{HEADER, Observation, REGISTERS, SketchError};

const LONG_ZEROS: u8 = 0x40;
const RANKED: u8 = 0x80;
const HIGHEST_RANK: u8 = 32;
const LONGEST_RANKED: usize = 4;
const LONGEST_SHORT_ZEROS: usize = 64;
/// How many runs around a change are looked at for joining. Redis's number gives Redis's bytes.
const JOIN_STEPS: usize = 5;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    length: usize,
}

impl Run {
    /// The run that `bytes` start with, and its size.
    #[inline]
    fn read(bytes: &[u8]) -> Option<(Self, usize)> {
        let (rank, length, size) = match *bytes {
            [code @ ..LONG_ZEROS, ..] => (0, usize::from(code), 1),
            [code @ RANKED..=u8::MAX, ..] => ((code >> 2 & 0x1f) + 1, usize::from(code & 3), 1),
            [high, low, ..] => (0, usize::from(u16::from_be_bytes([high & 0x3f, low])), 2),
            _ => return None,
        };
        Some((Self { rank, length: length + 1 }, size))
    }

    fn ranked_code(self) -> u8 {
        RANKED | (self.rank - 1) << 2 | (self.length - 1) as u8
    }

    fn write(self, mut push: impl FnMut(u8)) {
        let Some(stored) = self.length.checked_sub(1) else { return };
        if self.rank > 0 {
            return push(self.ranked_code());
        }
        if self.length > LONGEST_SHORT_ZEROS {
            push(LONG_ZEROS | (stored >> 8) as u8);
        }
        push(stored as u8);
    }
}

/// How many registers eight runs cover, if each takes one byte.
#[inline]
fn span_of_eight(codes: [u8; 8]) -> Option<usize> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    const EACH_PAIR: u64 = u64::MAX / 0xffff;
    let codes = u64::from_ne_bytes(codes);
    let (ranked, second_bits) = (codes >> 7 & EACH_BYTE, codes >> 6 & EACH_BYTE);
    let lengths = codes & ((EACH_BYTE * 0x3f) ^ (ranked * 0x3c));
    let pairs = (lengths + (lengths >> 8)) & (EACH_PAIR * 0xff);
    (second_bits & !ranked == 0).then_some((pairs.wrapping_mul(EACH_PAIR) >> 48) as usize + 8)
}

/// Where a register is stored.
struct Spot {
    /// Offsets in the body, of its run and the one before, if any.
    at: usize,
    previous_at: usize,
    size: usize,
    run: Run,
    /// Registers before it in its run.
    before: usize,
}

fn locate(body: &[u8], register: usize) -> Result<Spot, SketchError> {
    let (mut at, mut previous_at, mut before) = (0, 0, register);
    loop {
        while let Some(span) = body[at..].first_chunk().and_then(|codes| span_of_eight(*codes))
            && span <= before
        {
            (previous_at, at, before) = (at + 7, at + 8, before - span);
        }
        for _ in 0..8 {
            let (run, size) = Run::read(&body[at..]).ok_or(SketchError::Corrupt)?;
            if before < run.length {
                return Ok(Spot { at, previous_at, size, run, before });
            }
            (previous_at, at, before) = (at, at + size, before - run.length);
        }
    }
}

/// Fails unless the runs cover the registers exactly.
pub fn check(body: &[u8]) -> Result<(), SketchError> {
    let last = locate(body, REGISTERS - 1)?;
    let is_exact = last.before + 1 == last.run.length && last.at + last.size == body.len();
    if is_exact { Ok(()) } else { Err(SketchError::Corrupt) }
}

/// Returns whether the register was lower, or `None` if only the dense encoding will do.
pub fn raise(
    string: &mut Vec<u8>,
    Observation { register, rank }: Observation,
    longest: usize,
) -> Result<Option<bool>, SketchError> {
    let Spot { at, previous_at, size, run, before } = locate(&string[HEADER..], register)?;
    if rank <= run.rank {
        return Ok(Some(false));
    }
    if rank > HIGHEST_RANK {
        return Ok(None);
    }
    let (mut codes, mut new_size) = ([0; 5], 0);
    for (rank, length) in [(run.rank, before), (rank, 1), (run.rank, run.length - before - 1)] {
        Run { rank, length }.write(|code| {
            codes[new_size] = code;
            new_size += 1;
        });
    }
    let growth = new_size.saturating_sub(size);
    if growth > 0 && string.len() + growth > longest {
        return Ok(None);
    }
    if string.len() + growth > string.capacity() {
        string.reserve_exact(growth + string.len() / 4);
    }
    string.splice(HEADER + at..HEADER + at + size, codes[..new_size].iter().copied());
    join_runs(string, HEADER + previous_at);
    Ok(Some(true))
}

fn join_runs(string: &mut Vec<u8>, mut at: usize) {
    for _ in 0..JOIN_STEPS {
        let Some((run, size)) = Run::read(&string[at..]) else { return };
        let Some((next, _)) = Run::read(&string[at + size..]) else { return };
        let length = run.length + next.length;
        if run.rank > 0 && run.rank == next.rank && length <= LONGEST_RANKED {
            string[at] = Run { length, ..run }.ranked_code();
            string.remove(at + 1);
        } else {
            at += size;
        }
    }
}

pub fn merge_into(ranks: &mut [u8; REGISTERS], mut body: &[u8]) -> Result<(), SketchError> {
    let mut left = &mut ranks[..];
    while let Some((run, size)) = Run::read(body) {
        let covered = left.split_off_mut(..run.length).ok_or(SketchError::Corrupt)?;
        if run.rank > 0 {
            covered.iter_mut().for_each(|rank| *rank = run.rank.max(*rank));
        }
        body = &body[size..];
    }
    if left.is_empty() && body.is_empty() { Ok(()) } else { Err(SketchError::Corrupt) }
}

/// Appends ranks that all came from sparse sketches. Gives up once `string` is past `longest`.
pub fn encode(ranks: &[u8; REGISTERS], string: &mut Vec<u8>, longest: usize) -> bool {
    ranks.chunk_by(u8::eq).all(|equal| {
        for part in equal.chunks(if equal[0] == 0 { REGISTERS } else { LONGEST_RANKED }) {
            Run { rank: part[0], length: part.len() }.write(|code| string.push(code));
        }
        string.len() <= longest
    })
}
