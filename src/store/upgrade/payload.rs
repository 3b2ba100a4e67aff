//! Reads a swapped part of any size into a string in parts, with only a block of it in RAM at a time.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use super::cursor::Cursor;
use crate::swapfile::{Codec, Header, Location, ReadError, Record};
use crate::values::{LongString, PartResult, Parts, Text};
use crate::vm::Disk;

const BLOCK_BYTES: usize = 256 << 10;
/// Where a record's header has its codec, and where its numbers begin.
const CODEC_AT: usize = 5;
const NUMBERS_AT: usize = 14;

/// The bytes of a record, from one run of pages after another.
#[derive(Clone)]
struct Pages<'a> {
    disk: &'a Disk,
    /// The offset and length of what is left of each run, the next one last.
    runs: Vec<(u64, usize)>,
}

impl Read for Pages<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some((offset, length)) = self.runs.last_mut() else { return Ok(0) };
        let count = buffer.len().min(*length);
        self.disk.device.read(&mut buffer[..count], *offset)?;
        *offset += count as u64;
        *length -= count;
        self.runs.pop_if(|(_, length)| *length == 0);
        Ok(count)
    }
}

/// Checks the record of a part, and returns its payload.
pub fn read(disk: &Disk, location: &Location, parts: &mut Parts<'_>) -> PartResult<LongString> {
    let mut runs = Vec::from_iter(location.runs.parts(disk.geometry));
    runs.reverse();
    let pages = Pages { disk, runs };
    let (start, record_bytes) = check(pages.clone(), location)?;

    let codec = start[CODEC_AT] >> 4;
    let mut numbers = Cursor::new(Text::Short(&start), NUMBERS_AT..start.len());
    let _database = numbers.number(parts)?;
    let (key_length, payload_length) = (numbers.size(parts)?, numbers.size(parts)?);
    if codec != Codec::None as u8 {
        let _stored_length = numbers.number(parts)?;
    }
    let stored = numbers.position() + key_length..record_bytes;

    let mut payload = LongString::in_long_parts(parts, &[]);
    let outcome = expand(pages, stored, codec, |block| payload.append_parts(parts, block));
    outcome.map_err(ReadError::from)?;
    if payload.len() == payload_length { Ok(payload) } else { Err(ReadError::Undecodable.into()) }
}

/// Returns the record's first bytes, and its length.
fn check(pages: Pages<'_>, location: &Location) -> Result<(Vec<u8>, usize), ReadError> {
    /// A header, and a part's key.
    const START_BYTES: u64 = 2 * Header::MOST_BYTES as u64;
    let mut start = Vec::new();
    pages.clone().take(START_BYTES).read_to_end(&mut start)?;
    let header = Header::recognise(&start).ok_or(ReadError::Missing)?;

    let (mut record, mut checksum) = (pages.take(header.record_bytes() as u64), [0; 4]);
    record.read_exact(&mut checksum)?;
    let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
    for_each_block(record, |block| digest.update(block))?;
    if digest.finalize() != u64::from(u32::from_le_bytes(checksum)) {
        return Err(ReadError::Checksum);
    }

    // Its label alone tells whether it is the record that was written here last.
    let (label, mut empty) = (header.label(&start).ok_or(ReadError::Undecodable)?, Vec::new());
    Record::append(&mut empty, label, &[], Codec::None, 1);
    location.check(&empty)?;
    Ok((start, header.record_bytes()))
}

fn expand(
    mut pages: Pages<'_>,
    stored: Range<usize>,
    codec: u8,
    take: impl FnMut(&[u8]),
) -> io::Result<()> {
    pages.read_exact(&mut vec![0; stored.start])?;
    let input = BufReader::with_capacity(BLOCK_BYTES, pages.take(stored.len() as u64));
    match codec {
        _ if codec == Codec::Lz4 as u8 => expand_lz4(input, take),
        _ if codec == Codec::Deflate as u8 => {
            for_each_block(flate2::bufread::DeflateDecoder::new(input), take)
        }
        _ if codec == Codec::None as u8 => for_each_block(input, take),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

fn for_each_block(mut input: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut block = Vec::with_capacity(BLOCK_BYTES);
    while input.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
        take(&block);
        block.clear();
    }
    Ok(())
}

/// An LZ4 block is a series of `token, literals, distance:2`, of which the last has no distance.
/// The token has the number of literals, and the length of what is to be copied from that distance.
fn expand_lz4(mut input: impl BufRead, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    const FARTHEST: usize = 64 << 10;
    const SHORTEST_COPY: usize = 4;
    let mut output = Vec::new();
    let mut pass_on = |output: &mut Vec<u8>| {
        if output.len() >= BLOCK_BYTES + FARTHEST {
            take(output.drain(..BLOCK_BYTES).as_slice());
        }
    };
    loop {
        let [token] = array(&mut input)?;
        let mut length = lz4_length(token >> 4, &mut input)?;
        while length > 0 {
            let (start, count) = (output.len(), length.min(BLOCK_BYTES));
            output.resize(start + count, 0);
            input.read_exact(&mut output[start..])?;
            length -= count;
            pass_on(&mut output);
        }
        if input.fill_buf()?.is_empty() {
            break;
        }
        let mut distance = usize::from(u16::from_le_bytes(array(&mut input)?));
        if !(1..=output.len()).contains(&distance) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut length = SHORTEST_COPY + lz4_length(token & 0xf, &mut input)?;
        while length > 0 {
            let (start, count) = (output.len() - distance, length.min(distance));
            output.extend_from_within(start..start + count);
            length -= count;
            // The bytes now repeat, so the next copy can be twice as long.
            if 2 * distance <= FARTHEST {
                distance *= 2;
            }
            pass_on(&mut output);
        }
    }
    take(&output);
    Ok(())
}

/// Four bits that are all set are followed by bytes to add, up to one that is not 255.
fn lz4_length(bits: u8, input: &mut impl Read) -> io::Result<usize> {
    let (mut length, mut goes_on) = (usize::from(bits), bits == 0xf);
    while goes_on {
        let [more] = array(input)?;
        length += usize::from(more);
        goes_on = more == u8::MAX;
    }
    Ok(length)
}

fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lz4_expands_in_blocks_as_it_does_whole() {
        let (mut random, mut text) = (fastrand::Rng::with_seed(1), Vec::new());
        for length in [1, 14, 15, 270, 40_000, 700_000] {
            let mut noise = vec![0; length];
            random.fill(&mut noise);
            text.extend(noise.repeat(2 + 400_000 / length));
        }
        let (compressed, mut expanded) = (lz4_flex::block::compress(&text), Vec::new());
        expand_lz4(&compressed[..], |block| expanded.extend_from_slice(block))
            .expect("it is sound");
        assert!(expanded == text);
        assert!(expand_lz4(&compressed[..compressed.len() - 1], |_| ()).is_err());
    }
}
