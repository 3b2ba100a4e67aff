//! Reads a stream's body.

use super::{Layout, StreamAssembly, StreamPiece, node};
use crate::rdb::RdbError::{self, Malformed};
use crate::rdb::Unsupported;
use crate::rdb::assembly::{PIECE_BYTES, Piece, PieceSink};
use crate::rdb::long_strings::{read_in_pieces, short_string, skip_string};
use crate::rdb::source::Source;
use crate::values::long::LONGEST_INLINE;
use crate::values::stream::{Entries, Id};
use crate::values::{Limits, Parts, Value};

/// Pending entries are handed on this many at a time.
const IDS_PER_PIECE: usize = 1024;

/// Puts a stream together on the spot, until it turns out to be big.
struct Collector<'a> {
    small: Option<Box<StreamAssembly>>,
    small_bytes: usize,
    limits: &'a Limits,
    pieces: PieceSink<'a>,
}

impl Collector<'_> {
    fn add(&mut self, piece: StreamPiece) -> Result<(), RdbError> {
        self.small_bytes += piece.heap_bytes();
        if self.small_bytes > PIECE_BYTES {
            self.hand_on()?;
        }
        match &mut self.small {
            Some(stream) => stream.add(&mut Parts::Whole(self.limits), piece),
            None => (self.pieces)(Piece::Stream(piece)),
        }
    }

    fn hand_on(&mut self) -> Result<(), RdbError> {
        self.small.take().map_or(Ok(()), |so_far| (self.pieces)(Piece::StreamSoFar(so_far)))
    }
}

/// Returns the stream, unless it is big and has gone to `pieces`.
pub fn read_stream<'a>(
    layout: Layout,
    source: &mut impl Source,
    limits: &'a Limits,
    pieces: PieceSink<'a>,
) -> Result<Option<Value>, RdbError> {
    let stream = &mut Collector { small: Some(Box::default()), small_bytes: 0, limits, pieces };
    read_log(layout, source, stream)?;
    let mut lacking = Vec::new();
    for _ in 0..source.count()? {
        read_group(layout, source, stream, &mut lacking)?;
    }
    if layout >= Layout::Redis86 {
        // Every stream has these settings and counters, which mean nothing without producers.
        let (_duration, _most_ids) = (source.number()?, source.number()?);
        for _ in 0..source.count()? {
            lacking.push(Unsupported::IdempotentProducers);
            skip_producer(source)?;
        }
        let (_ids_added, _duplicates) = (source.number()?, source.number()?);
    }
    let rest = stream.small.take().map(|stream| stream.finish()).transpose()?;
    if lacking.is_empty() {
        return Ok(rest);
    }
    lacking.dedup();
    Err(RdbError::PartlyUnsupported { lacking, rest: rest.map(Box::new) })
}

/// `name, count, (the producer's own id for an entry, that entry's ID)…`
fn skip_producer(source: &mut impl Source) -> Result<(), RdbError> {
    skip_string(source)?;
    for _ in 0..source.count()? {
        skip_string(source)?;
        read_id(source)?;
    }
    Ok(())
}

fn read_log(
    layout: Layout,
    source: &mut impl Source,
    stream: &mut Collector<'_>,
) -> Result<(), RdbError> {
    let (mut top_id, scratch) = (Id::ZERO, &mut Vec::new());
    for _ in 0..source.count()? {
        let (count, bytes) = if layout == Layout::Swap {
            (source.count()?, source.owned_string()?)
        } else {
            let key =
                short_string(source)?.try_into().map_err(|_| Malformed("stream node's key"))?;
            let head = source.string_head()?;
            if head.length() > LONGEST_INLINE {
                stream.hand_on()?;
                read_in_pieces(head, source, |text| (stream.pieces)(Piece::Node(text)))?;
                (stream.pieces)(Piece::EndOfStreamNode(from_raw(key)))?;
                continue;
            }
            node::read(from_raw(key), source.string_from(head, scratch)?, top_id)?
        };
        top_id = Entries::of(&bytes).next_back().map_or(top_id, |entry| entry.id);
        stream.add(StreamPiece::Chunk { count, bytes })?;
    }
    let (len, last_id) = (source.number()?, read_id(source)?);
    let (max_deleted_id, entries_added) = if layout >= Layout::Redis70 {
        let _first_id = read_id(source)?;
        (read_id(source)?, source.number()?.cast_signed())
    } else {
        (Id::ZERO, len.cast_signed())
    };
    stream.add(StreamPiece::Counters { len, last_id, max_deleted_id, entries_added })
}

fn read_group(
    layout: Layout,
    source: &mut impl Source,
    stream: &mut Collector<'_>,
    lacking: &mut Vec<Unsupported>,
) -> Result<(), RdbError> {
    let (name, last_id) = (source.owned_string()?, read_id(source)?);
    let entries_read = (layout > Layout::Redis5).then(|| source.number()).transpose()?;
    let entries_read = entries_read.map(|count| count.try_into().ok());
    stream.add(StreamPiece::Group { name, last_id, entries_read })?;
    read_list(source, stream, StreamPiece::Pending, |source| {
        let (id, time) = (from_raw(source.array()?), read_time(source)?);
        Ok((id, time, source.number()?.try_into().unwrap_or(i64::MAX)))
    })?;
    for _ in 0..source.count()? {
        let (name, seen_time) = (source.owned_string()?, read_time(source)?);
        let active_time = if layout >= Layout::Redis72 { read_time(source)? } else { seen_time };
        let active_time = Some(active_time).filter(|&time| time >= 0);
        stream.add(StreamPiece::Consumer { name, seen_time, active_time })?;
        read_list(source, stream, StreamPiece::Owned, |source| source.array().map(from_raw))?;
    }
    if layout >= Layout::Redis88 {
        for _ in 0..source.count()? {
            if lacking.last() != Some(&Unsupported::ReleasedEntries) {
                lacking.push(Unsupported::ReleasedEntries);
            }
            stream.add(StreamPiece::Released(from_raw(source.array()?)))?;
        }
    }
    Ok(())
}

/// Reads a count and that many items.
fn read_list<S: Source, T>(
    source: &mut S,
    stream: &mut Collector<'_>,
    piece: fn(Vec<T>) -> StreamPiece,
    read_item: impl Fn(&mut S) -> Result<T, RdbError>,
) -> Result<(), RdbError> {
    let count = source.count()?;
    for start in (0..count).step_by(IDS_PER_PIECE) {
        let items = (start..count.min(start + IDS_PER_PIECE)).map(|_| read_item(source));
        stream.add(piece(items.collect::<Result<_, _>>()?))?;
    }
    Ok(())
}

fn read_id(source: &mut impl Source) -> Result<Id, RdbError> {
    Ok(Id { ms: source.number()?, sequence: source.number()? })
}

fn read_time(source: &mut impl Source) -> Result<i64, RdbError> {
    source.array().map(i64::from_le_bytes)
}

fn from_raw(bytes: [u8; 16]) -> Id {
    u128::from_be_bytes(bytes).into()
}
