//! Reads an RDB file one item at a time, holding no more than a piece of a big value in memory.
//!
//! What we cannot hold is an error that names it, unless [`Reader::omitting`] allows leaving it out.
//! The checksum comes last, so the items can be trusted only once the reader has run to its end.

use std::io::{self, Cursor, Read};
use std::path::Path;

use super::assembly::{Assembly, Piece, PieceSink};
use super::decode::read_value;
use super::error::{LoadError, RdbError, Unsupported};
use super::file_source::FileSource;
use super::format::{
    FIRST_VERSION_WITH_CHECKSUM, REDIS_VERSIONS, VALKEY_VERSION, opcode, value_type,
};
use super::long_strings::{read_string, short_string};
use super::lzf_strings::{LzfString, LzfStrings};
use super::skipping::{Omissions, skip_key_metadata, skip_module_state, skip_value};
use super::source::{Source, StringHead};
use super::stream::{ACTIVE_TIMES, Layout, StreamPiece, restore_active_times};
use super::templates::Templates;
use crate::spool::Spool;
use crate::values::{Limits, Parts, Value};

/// A type byte, an empty name and an empty string.
const SMALLEST_KEY_BYTES: u64 = 3;
#[derive(Debug)]
pub enum Item {
    /// A fact about the file or its writer, such as `redis-ver`. A very long one is left empty.
    Aux { name: Vec<u8>, value: Vec<u8> },
    /// How many keys to expect in one database; never more than the rest of the file could hold.
    ResizeHint { keys: u64 },
    /// The source code of a library made by FUNCTION LOAD.
    FunctionLibrary(Vec<u8>),
    /// Whether `db` exists, and whether the key has expired or came before, is for the caller to say.
    Key { db: u64, key: Vec<u8>, value: Value, metadata: KeyMetadata },
    /// The same for a big value, whose pieces have just been given out.
    KeyOfPieces { db: u64, key: Vec<u8>, metadata: KeyMetadata },
    /// A collection with no elements, which some old servers saved. Redis logs and skips it.
    EmptyKey { db: u64, key: Vec<u8> },
    /// A key that [`Reader::next_or_set_aside`] has put with the others.
    SetAside,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyMetadata {
    /// Unix time.
    pub expires_at_ms: Option<i64>,
    /// Time since the last access, saved under an LRU policy.
    pub idle_seconds: Option<u64>,
    /// The logarithmic access counter, saved under an LFU policy.
    pub frequency: Option<u8>,
}

/// An iterator over a file's items. It ends after the checksum has been verified, or after an error.
pub struct Reader<R> {
    source: FileSource<R>,
    limits: Limits,
    version: u16,
    db: u64,
    /// The key whose value is being read, for error messages.
    key: Option<Vec<u8>>,
    /// For checking LZF strings that are set aside.
    expanded: Vec<u8>,
    templates: Templates,
    omissions: Option<Omissions>,
    ended: bool,
}

impl<R: Read> Reader<R> {
    /// Reads the header. `len` is how many bytes `input` holds: no more are read, and no length in
    /// the file may reach past them. The reader does its own buffering.
    pub fn new(input: R, len: u64, limits: &Limits) -> Result<Self, LoadError> {
        let mut source = FileSource::new(input, len);
        let version =
            read_version(&mut source).map_err(|cause| LoadError { offset: 0, key: None, cause })?;
        Ok(Self {
            source,
            limits: *limits,
            version,
            db: 0,
            key: None,
            expanded: Vec::new(),
            templates: Templates::new(None),
            omissions: None,
            ended: false,
        })
    }

    /// With a list, data that pagedis cannot hold is noted in it and left out.
    pub fn omitting(self, omissions: Option<Omissions>) -> Self {
        Self { omissions, ..self }
    }

    /// Lets hash templates that are too many for RAM go to unnamed files in `folder`.
    pub fn spilling_to(self, folder: &Path) -> Self {
        let spool = Spool::new("A dump's table of hash templates");
        spool.set_place(folder, u64::MAX);
        Self { templates: Templates::new(Some(&spool)), ..self }
    }

    pub fn take_omissions(&mut self) -> Omissions {
        self.omissions.take().unwrap_or_default()
    }

    /// How many bytes have been parsed.
    pub fn offset(&self) -> u64 {
        self.source.offset()
    }

    /// The input from [`Self::offset`] on, such as the commands after an AOF's preamble.
    pub fn into_rest(self) -> io::Chain<Cursor<Vec<u8>>, R> {
        self.source.into_rest()
    }

    /// The next item. With `aside`, a key whose string is compressed is put there instead.
    /// A big value goes to `pieces`.
    pub fn next_or_set_aside(
        &mut self,
        aside: Option<&mut LzfStrings>,
        pieces: PieceSink<'_>,
    ) -> Result<Option<Item>, LoadError> {
        if self.ended {
            return Ok(None);
        }
        let item = self.read_item(aside, pieces);
        self.ended = !matches!(item, Ok(Some(_)));
        item.map_err(|cause| LoadError { offset: self.offset(), key: self.key.take(), cause })
    }

    fn read_item(
        &mut self,
        aside: Option<&mut LzfStrings>,
        pieces: PieceSink<'_>,
    ) -> Result<Option<Item>, RdbError> {
        let offset = self.offset();
        let mut metadata = KeyMetadata::default();
        let mut active_times = Vec::new();
        let mut has_module_metadata = false;
        let item = loop {
            let source = &mut self.source;
            match source.byte()? {
                opcode::EXPIRY_MS => {
                    metadata.expires_at_ms = Some(i64::from_le_bytes(source.array()?));
                }
                opcode::EXPIRY_SECONDS => {
                    let seconds = i32::from_le_bytes(source.array()?);
                    metadata.expires_at_ms = Some(i64::from(seconds) * 1000);
                }
                opcode::IDLE => metadata.idle_seconds = Some(source.number()?),
                opcode::FREQUENCY => metadata.frequency = Some(source.byte()?),
                opcode::SELECT_DB => self.db = source.number()?,
                opcode::SLOT_SIZES => (0..3).try_for_each(|_| source.number().map(drop))?,
                opcode::AUX => {
                    let name = short_string(source)?;
                    if name != ACTIVE_TIMES {
                        break Some(Item::Aux { name, value: short_string(source)? });
                    }
                    active_times = source.owned_string()?;
                }
                opcode::RESIZE => {
                    let keys = source.number()?.min(source.remaining() / SMALLEST_KEY_BYTES);
                    let _expiring_keys = source.number()?;
                    break Some(Item::ResizeHint { keys });
                }
                opcode::FUNCTION_LIBRARY => {
                    break Some(Item::FunctionLibrary(source.owned_string()?));
                }
                opcode::END => break self.verify_checksum().map(|()| None)?,
                opcode::HASH_TEMPLATE if self.version != VALKEY_VERSION => {
                    self.templates.define(source)?;
                }
                opcode::MODULE_AUX => {
                    if let Some(state) = skip_module_state(source)? {
                        Omissions::note(&mut self.omissions, state, None)?;
                    }
                }
                opcode::FUNCTION_PRERELEASE => {
                    return Err(RdbError::Unsupported("functions from a Redis 7.0 pre-release"));
                }
                opcode::KEY_METADATA_OR_SLOT_IMPORT if self.version == VALKEY_VERSION => {
                    return Err(RdbError::Unsupported("an unfinished import of cluster slots"));
                }
                opcode::KEY_METADATA_OR_SLOT_IMPORT => {
                    skip_key_metadata(source)?;
                    has_module_metadata = true;
                }
                value_type => {
                    let key = source.owned_string()?;
                    let metadata = std::mem::take(&mut metadata);
                    if std::mem::take(&mut has_module_metadata) {
                        self.omit(Unsupported::KeyMetadata, &key)?;
                    }
                    if let Some(kind) = skip_value(value_type, &mut self.source)? {
                        self.omit(kind, &key)?;
                        continue;
                    }
                    let mut item =
                        self.read_key(value_type, key, (offset, metadata), aside, pieces)?;
                    match &mut item {
                        Item::Key { value: Value::Stream(stream), .. } => {
                            restore_active_times(stream, &active_times)
                        }
                        Item::KeyOfPieces { .. } if Layout::of_type(value_type).is_some() => {
                            pieces(Piece::Stream(StreamPiece::ActiveTimes(active_times)))?;
                        }
                        _ => {}
                    }
                    return Ok(Some(item));
                }
            }
        };
        if metadata != KeyMetadata::default() {
            return Err(RdbError::Malformed("record: an expiry or access data with no key"));
        }
        Ok(item)
    }

    fn omit(&mut self, kind: Unsupported, key: &[u8]) -> Result<(), RdbError> {
        Omissions::note(&mut self.omissions, kind, Some((self.db, key)))
            .inspect_err(|_| self.key = Some(key.to_vec()))
    }

    fn read_key(
        &mut self,
        value_type: u8,
        key: Vec<u8>,
        (offset, metadata): (u64, KeyMetadata),
        aside: Option<&mut LzfStrings>,
        pieces: PieceSink<'_>,
    ) -> Result<Item, RdbError> {
        let db = self.db;
        let value = match aside.filter(|_| value_type == value_type::STRING) {
            None if value_type::TEMPLATED_HASHES.contains(&value_type) => {
                self.templates.read_hash(value_type, &mut self.source, &self.limits, pieces)
            }
            None => read_value(value_type, self.version, &mut self.source, &self.limits, pieces),
            Some(aside) => match self.source.string_head() {
                Ok(StringHead::Lzf { stored, length })
                    if stored < length && length <= self.limits.largest_whole() =>
                {
                    match self.source.lzf_string(stored, length, &mut self.expanded) {
                        Ok(lzf) => {
                            aside.push(LzfString { offset, db, key: &key, lzf, length, metadata });
                            return Ok(Item::SetAside);
                        }
                        Err(error) => Err(error),
                    }
                }
                head => head
                    .and_then(|head| read_string(head, &mut self.source, pieces))
                    .map(|string| string.map(Value::String)),
            },
        };
        match value {
            Ok(Some(value)) => Ok(Item::Key { db, key, value, metadata }),
            Ok(None) => Ok(Item::KeyOfPieces { db, key, metadata }),
            Err(RdbError::PartlyUnsupported { lacking, rest }) => {
                lacking.into_iter().try_for_each(|kind| self.omit(kind, &key))?;
                Ok(match rest {
                    Some(value) => Item::Key { db, key, value: *value, metadata },
                    None => Item::KeyOfPieces { db, key, metadata },
                })
            }
            Err(RdbError::EmptyCollection) => Ok(Item::EmptyKey { db, key }),
            Err(error) => {
                self.key = Some(key);
                Err(error)
            }
        }
    }

    fn verify_checksum(&mut self) -> Result<(), RdbError> {
        if self.version < FIRST_VERSION_WITH_CHECKSUM {
            return Ok(());
        }
        let computed = self.source.checksum();
        match u64::from_le_bytes(self.source.array()?) {
            // Zero is what `rdbchecksum no` writes.
            stored if stored == computed || stored == 0 => Ok(()),
            stored => Err(RdbError::Checksum { stored, computed }),
        }
    }
}

/// Gives even a big value whole.
impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Item, LoadError>;

    fn next(&mut self) -> Option<Self::Item> {
        let limits = self.limits;
        self.next_in_parts(&mut Parts::Whole(&limits))
    }
}

impl<R: Read> Reader<R> {
    /// The next item, with a big value put together in `parts`.
    pub fn next_in_parts(&mut self, parts: &mut Parts<'_>) -> Option<Result<Item, LoadError>> {
        let mut assembly = Assembly::default();
        let item =
            self.next_or_set_aside(None, &mut |piece| assembly.add(parts, piece)).transpose()?;
        let Ok(Item::KeyOfPieces { db, key, metadata }) = item else { return Some(item) };
        Some(match assembly.finish(parts) {
            Ok(value) => Ok(Item::Key { db, key, value, metadata }),
            Err(cause) => {
                self.ended = true;
                Err(LoadError { offset: self.offset(), key: Some(key), cause })
            }
        })
    }
}

/// Whether a file that starts with these bytes (six are enough) is an RDB file.
pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(b"REDIS") || start.starts_with(b"VALKEY")
}

fn read_version(source: &mut impl Source) -> Result<u16, RdbError> {
    let header: [u8; 9] = source.array()?;
    let (digits, known) = match &header {
        [b'R', b'E', b'D', b'I', b'S', digits @ ..] => (&digits[..], REDIS_VERSIONS),
        [b'V', b'A', b'L', b'K', b'E', b'Y', digits @ ..] => {
            (&digits[..], VALKEY_VERSION..=VALKEY_VERSION)
        }
        _ => return Err(RdbError::NotRdb),
    };
    match str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()) {
        Some(version) if known.contains(&version) => Ok(version),
        Some(version) => Err(RdbError::UnknownVersion(version)),
        None => Err(RdbError::NotRdb),
    }
}
