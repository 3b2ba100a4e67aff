//! LZF, the compression RDB uses for strings.
//!
//! ```text
//! 000LLLLL bytes…              L + 1 literal bytes
//! LLLDDDDD DDDDDDDD            repeat L + 2 bytes from D + 1 bytes back
//! 111DDDDD LLLLLLLL DDDDDDDD   repeat L + 9 bytes from D + 1 bytes back
//! ```
//!
//! On 1 kB of JSON this code compresses three times and expands nearly twice as fast as the `lzf`
//! crate, which the tests check it against. It can also make LZF from LZ4 without expanding that.

const MAX_LITERALS: usize = 32;
const MAX_DISTANCE: usize = 1 << 13;
/// The length field's value that calls for a second length byte.
const LONG_REPEAT: usize = 7;
const MAX_REPEAT: usize = 2 + LONG_REPEAT + 255;
/// The format allows three, but those save next to nothing and slow both directions.
const MIN_REPEAT: usize = 4;
/// Repeats up to this long are copied as one fixed block, which needs no call to `memmove`.
const SHORT_REPEAT: usize = 16;
const TABLE_BITS: u32 = 13;

/// The most that `compressed_len` bytes can stand for. The format counts in 32 bits.
pub fn max_expanded_len(compressed_len: usize) -> usize {
    compressed_len.saturating_mul(MAX_REPEAT / 3).min(u32::MAX as usize)
}

/// Fills `output` from `input`. `None` unless the input is sound and fills it exactly.
pub fn expand(mut input: &[u8], output: &mut [u8]) -> Option<()> {
    let mut filled = 0;
    while let Some(&control) = input.split_off_first() {
        let control = usize::from(control);
        let room = output.get_mut(filled..)?;
        if control < MAX_LITERALS {
            let len = control + 1;
            // Copying a fixed block is quicker, and what follows overwrites the excess.
            match (input.first_chunk::<MAX_LITERALS>(), room.first_chunk_mut()) {
                (Some(from), Some(to)) => *to = *from,
                _ => room.get_mut(..len)?.copy_from_slice(input.get(..len)?),
            }
            input = input.get(len..)?;
            filled += len;
            continue;
        }
        let mut len = (control >> 5) + 2;
        if control >> 5 == LONG_REPEAT {
            len += usize::from(*input.split_off_first()?);
        }
        let distance = ((control & 0x1f) << 8 | usize::from(*input.split_off_first()?)) + 1;
        let from = filled.checked_sub(distance)?;
        if len <= distance.min(SHORT_REPEAT) && room.len() >= SHORT_REPEAT {
            output.copy_within(from..from + SHORT_REPEAT, filled);
            filled += len;
        } else {
            let end = (len <= room.len()).then_some(filled + len)?;
            // A repeat may overlap itself; each pass then doubles what there is to copy from.
            while filled < end {
                let step = (filled - from).min(end - filled);
                output.copy_within(from..from + step, filled);
                filled += step;
            }
        }
    }
    (filled == output.len()).then_some(())
}

/// Expands a string that is too long to hold whole, from input that comes in pieces.
pub struct Expander {
    /// The start of an instruction whose end has yet to come.
    input: Vec<u8>,
    /// What has not been taken, which includes as much as an instruction can refer back to.
    output: Vec<u8>,
    /// How many more bytes the string must have.
    missing: usize,
}

impl Expander {
    const FARTHEST_REFERENCE: usize = 1 << 13;

    pub fn new(length: usize) -> Self {
        Self { input: Vec::new(), output: Vec::new(), missing: length }
    }

    /// `None` if the input is malformed.
    pub fn feed(&mut self, input: &[u8]) -> Option<()> {
        self.input.extend_from_slice(input);
        let (mut rest, before) = (&self.input[..], self.output.len());
        loop {
            let (high, length, low);
            (high, length, low, rest) = match *rest {
                [control @ ..0x20, ref after @ ..] => {
                    let Some((literal, after)) = after.split_at_checked(usize::from(control) + 1)
                    else {
                        break;
                    };
                    self.output.extend_from_slice(literal);
                    rest = after;
                    continue;
                }
                [control @ 0xe0..=0xff, more, low, ref after @ ..] => {
                    (control, usize::from(more) + 7, low, after)
                }
                [control @ ..0xe0, low, ref after @ ..] => {
                    (control, usize::from(control >> 5), low, after)
                }
                _ => break,
            };
            let distance = usize::from(u16::from_be_bytes([high & 0x1f, low])) + 1;
            let (start, end) =
                (self.output.len().checked_sub(distance)?, self.output.len() + length + 2);
            // A reference may overlap what it produces. Each copy then doubles what can be copied.
            while self.output.len() < end {
                let count = (self.output.len() - start).min(end - self.output.len());
                self.output.extend_from_within(start..start + count);
            }
        }
        self.input.drain(..self.input.len() - rest.len());
        self.missing = self.missing.checked_sub(self.output.len() - before)?;
        Some(())
    }

    /// The next `count` bytes, once no later input can refer to them.
    pub fn take(&mut self, count: usize) -> Option<Vec<u8>> {
        (self.output.len() >= count + Self::FARTHEST_REFERENCE)
            .then(|| self.output.drain(..count).collect())
    }

    /// The rest, unless the input has ended too soon.
    pub fn finish(self) -> Option<Vec<u8>> {
        (self.input.is_empty() && self.missing == 0).then_some(self.output)
    }
}

pub struct Compressor {
    /// By hash of four bytes, the low 16 bits of where they were last seen. It is never cleared:
    /// an entry is only a guess, checked against the input before use.
    last_seen: Box<[u16; 1 << TABLE_BITS]>,
    output: Vec<u8>,
}

impl Default for Compressor {
    fn default() -> Self {
        Self { last_seen: Box::new([0; _]), output: Vec::new() }
    }
}

impl Compressor {
    /// The compressed form of `input`, if it takes at most `max_len` bytes.
    pub fn compress(&mut self, input: &[u8], max_len: usize) -> Option<&[u8]> {
        u32::try_from(input.len()).ok()?;
        self.output.clear();
        let (mut written, mut at) = (0, 0);
        while let Some(word) = word_at(input, at) {
            let slot = word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - TABLE_BITS);
            let seen = std::mem::replace(&mut self.last_seen[slot as usize], at as u16);
            let distance = usize::from((at as u16).wrapping_sub(seen));
            if distance.wrapping_sub(1) >= MAX_DISTANCE.min(at)
                || word_at(input, at - distance) != Some(word)
            {
                // Stride faster through data that shows no repeats.
                at += 1 + ((at - written) >> 5);
                continue;
            }
            let ahead = &input[at + MIN_REPEAT..input.len().min(at + MAX_REPEAT)];
            let len = MIN_REPEAT + common_prefix_len(ahead, &input[at + MIN_REPEAT - distance..]);
            self.push_literals(&input[written..], at - written);
            self.push_repeat(len, distance);
            at += len;
            written = at;
        }
        let rest = input.len() - written;
        if self.output.len() + rest + rest.div_ceil(MAX_LITERALS) > max_len {
            return None;
        }
        self.push_literals(&input[written..], rest);
        Some(&self.output)
    }

    /// The LZF form of an LZ4 block that stands for `length` bytes, unless a repeat reaches further
    /// back than LZF can. Both are lists of literals and repeats, so nothing is searched for again.
    pub fn transcode_lz4(&mut self, mut block: &[u8], length: usize) -> Option<&[u8]> {
        self.output.clear();
        let mut covered = 0;
        loop {
            let token = *block.split_off_first()?;
            let literals = lz4_count(token >> 4, &mut block)?;
            let after_literals = block.get(literals..)?;
            self.push_literals(block, literals);
            covered += literals;
            let Some((distance, rest)) = after_literals.split_first_chunk() else {
                return (covered == length).then_some(&self.output);
            };
            block = rest;
            let distance = usize::from(u16::from_le_bytes(*distance));
            let mut left = MIN_REPEAT + lz4_count(token & 0xf, &mut block)?;
            if distance.wrapping_sub(1) >= MAX_DISTANCE.min(covered) {
                return None;
            }
            covered += left;
            while left > MAX_REPEAT {
                let len = MAX_REPEAT.min(left - MIN_REPEAT);
                self.push_repeat(len, distance);
                left -= len;
            }
            self.push_repeat(left, distance);
        }
    }

    /// Writes the first `count` bytes of `input`.
    #[inline]
    fn push_literals(&mut self, mut input: &[u8], mut count: usize) {
        while count > 0 {
            let len = count.min(MAX_LITERALS);
            self.output.push(len as u8 - 1);
            let end = self.output.len() + len;
            match input.first_chunk::<MAX_LITERALS>() {
                Some(block) => self.output.extend_from_slice(block),
                None => self.output.extend_from_slice(input),
            }
            self.output.truncate(end);
            input = &input[len..];
            count -= len;
        }
    }

    #[inline]
    fn push_repeat(&mut self, len: usize, distance: usize) {
        let [high, low] = (distance as u16 - 1).to_be_bytes();
        let control = ((len - 2).min(LONG_REPEAT) as u8) << 5 | high;
        match len.checked_sub(2 + LONG_REPEAT) {
            Some(extra) => self.output.extend_from_slice(&[control, extra as u8, low]),
            None => self.output.extend_from_slice(&[control, low]),
        }
    }
}

/// A count that starts as four bits of a token, and may go on in `block`.
#[inline]
fn lz4_count(nibble: u8, block: &mut &[u8]) -> Option<usize> {
    let (mut count, mut goes_on) = (usize::from(nibble), nibble == 0xf);
    while goes_on {
        let byte = *block.split_off_first()?;
        (count, goes_on) = (count + usize::from(byte), byte == u8::MAX);
    }
    Some(count)
}

#[inline]
fn word_at(input: &[u8], at: usize) -> Option<u32> {
    input.get(at..)?.first_chunk().map(|word| u32::from_le_bytes(*word))
}

#[inline]
fn common_prefix_len(left: &[u8], right: &[u8]) -> usize {
    let mut len = 0;
    for (left, right) in left.as_chunks().0.iter().zip(right.as_chunks().0) {
        let difference = u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right);
        if difference != 0 {
            return len + difference.trailing_zeros() as usize / 8;
        }
        len += 8;
    }
    len + left[len..].iter().zip(&right[len..]).take_while(|(left, right)| left == right).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Noise mixed with near, far and overlapping repeats.
    fn repetitive(random: &mut fastrand::Rng, len: usize) -> Vec<u8> {
        let mut bytes = vec![0];
        while bytes.len() < len {
            let reach = [2, 40, 9000][random.usize(..3)];
            let distance = random.usize(1..=bytes.len().min(reach));
            let longest = [8, 40, 600][random.usize(..3)];
            for _ in 0..random.usize(..longest) {
                bytes.push(bytes[bytes.len() - distance]);
            }
            bytes.extend((0..random.usize(..40)).map(|_| random.u8(..)));
        }
        bytes.truncate(len);
        bytes
    }

    fn expanded(input: &[u8], len: usize) -> Option<Vec<u8>> {
        let mut output = vec![0; len];
        expand(input, &mut output).map(|()| output)
    }

    #[test]
    fn agrees_with_the_lzf_crate_in_both_directions() {
        let (mut random, mut compressor) = (fastrand::Rng::with_seed(1), Compressor::default());
        for len in (1..400).chain([9_000, 70_000, 200_000]) {
            let plain = repetitive(&mut random, len);
            let ours = compressor.compress(&plain, usize::MAX).unwrap();
            assert_eq!(::lzf::decompress(ours, len).unwrap(), plain);
            assert_eq!(expanded(ours, len).unwrap(), plain);
            assert_eq!((expanded(ours, len - 1), expanded(ours, len + 1)), (None, None));
            if let Ok(theirs) = ::lzf::compress(&plain) {
                assert_eq!(expanded(&theirs, len).unwrap(), plain);
            }
        }
    }

    #[test]
    fn lz4_is_transcoded_whenever_its_repeats_are_near_enough() {
        let (mut random, mut compressor) = (fastrand::Rng::with_seed(3), Compressor::default());
        let runs = (260..540).map(|len| vec![7; len]);
        for plain in
            (1..MAX_DISTANCE).step_by(7).map(|len| repetitive(&mut random, len)).chain(runs)
        {
            let lz4 = lz4_flex::block::compress(&plain);
            let lzf = compressor.transcode_lz4(&lz4, plain.len()).unwrap();
            assert_eq!(::lzf::decompress(lzf, plain.len()).unwrap(), plain);
            assert_eq!(compressor.transcode_lz4(&lz4, plain.len() + 1), None);
        }
        let far = [&b"a distant twin"[..], &[0; MAX_DISTANCE], b"a distant twin, and then the end"]
            .concat();
        assert_eq!(compressor.transcode_lz4(&lz4_flex::block::compress(&far), far.len()), None);
    }

    #[test]
    fn noise_is_not_worth_compressing() {
        let mut noise = [0; 1000];
        fastrand::Rng::with_seed(2).fill(&mut noise);
        assert_eq!(Compressor::default().compress(&noise, noise.len()), None);
    }

    #[test]
    fn the_ratio_limit_admits_the_densest_stream() {
        let len = Compressor::default().compress(&[0; 1 << 20], usize::MAX).unwrap().len();
        assert!((1 << 20..(1 << 20) + 1000).contains(&max_expanded_len(len)));
    }
}
