//! Writes an RDB file.

use std::io::{self, BufWriter, IntoInnerError, Write};

use std::ops::Range;

use crc_fast::Digest;

use super::decode::decode_value_as;
use super::encode::ValueRef;
use super::format::{CHECKSUM, Version, opcode, value_type};
use super::outline::{Outline, PartFormat};
use super::reader::KeyMetadata;
use super::sink::Sink;
use crate::lzf::Compressor;

const BUFFER_BYTES: usize = 128 * 1024;
/// Shorter strings seldom shrink by more than LZF's own header.
const SHORTEST_COMPRESSED: usize = 21;
/// Compressing needs a second copy in RAM, so longer strings are written as they are.
const LONGEST_COMPRESSED: usize = 8 << 20;

#[derive(Clone, Copy, Debug)]
pub struct WriterOptions {
    /// `rdbcompression`
    pub compression: bool,
    /// `rdbchecksum`
    pub checksum: bool,
    /// If any hash has fields that expire, it must be one that can hold them.
    pub version: Version,
}

/// Does its own buffering. The file is complete only after [`Writer::finish`].
pub struct Writer<W: Write> {
    sink: FileSink<W>,
    db: Option<u64>,
    version: Version,
}

impl<W: Write> Writer<W> {
    /// Starts a file with its header.
    pub fn new(output: W, options: WriterOptions) -> io::Result<Self> {
        let mut writer = Self::without_header(output, options);
        writer.sink.put(options.version.magic())?;
        Ok(writer)
    }

    fn without_header(output: W, options: WriterOptions) -> Self {
        let digest = options.checksum.then(|| Digest::new(CHECKSUM));
        let output = BufWriter::with_capacity(BUFFER_BYTES, Checksummed { output, digest });
        let compressor = options.compression.then(Compressor::default);
        Self { sink: FileSink { output, compressor }, db: None, version: options.version }
    }

    /// Moves what `section` holds to the end of this file.
    pub fn append(&mut self, section: &mut Writer<Vec<u8>>) -> io::Result<()> {
        section.sink.output.flush()?;
        self.db = section.db.take();
        self.sink.put(section.get_mut())?;
        section.get_mut().clear();
        Ok(())
    }

    pub fn aux(&mut self, name: &str, value: &[u8]) -> io::Result<()> {
        self.sink.put(&[opcode::AUX])?;
        self.sink.put_string(name.as_bytes())?;
        self.sink.put_string(value)
    }

    pub fn function_library(&mut self, code: &[u8]) -> io::Result<()> {
        self.sink.put(&[opcode::FUNCTION_LIBRARY])?;
        self.sink.put_string(code)
    }

    /// Names the database of what follows. Writes nothing if it is already selected.
    pub fn select_db(&mut self, db: u64) -> io::Result<()> {
        if self.db.replace(db) == Some(db) {
            return Ok(());
        }
        self.sink.put(&[opcode::SELECT_DB])?;
        self.sink.put_number(db)
    }

    pub fn resize_hint(&mut self, keys: u64, expiring_keys: u64) -> io::Result<()> {
        self.sink.put(&[opcode::RESIZE])?;
        self.sink.put_number(keys)?;
        self.sink.put_number(expiring_keys)
    }

    pub fn key(
        &mut self,
        key: &[u8],
        value: ValueRef<'_>,
        metadata: KeyMetadata,
    ) -> io::Result<()> {
        if let (Version::Valkey9, ValueRef::Encoded(hash @ [value_type::HASH_EXPIRING, ..])) =
            (self.version, value)
        {
            // A short one keeps its order, and a long one is quicker to rebuild as a table.
            let hash =
                decode_value_as(hash, hash.len() < BUFFER_BYTES / 8).map_err(io::Error::other)?;
            return self.key(key, ValueRef::Value(&hash), metadata);
        }
        put_key(key, value.for_version(self.version), metadata, &mut self.sink)
    }

    /// Some of the raw bytes of an [`outline_key`].
    pub fn raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        // They may have selected any database.
        self.db = None;
        self.sink.put(bytes)
    }

    /// One of the parts of an [`outline_key`].
    pub fn part(
        &mut self,
        format: PartFormat,
        part: &[u8],
        offsets: Range<usize>,
    ) -> io::Result<()> {
        format.put(part, offsets, &mut self.sink)
    }

    /// The destination, which has not yet been given the last buffer's worth of bytes.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.sink.output.get_mut().output
    }

    /// Ends the file and flushes it. Syncing is the caller's job.
    pub fn finish(mut self) -> io::Result<W> {
        self.sink.put(&[opcode::END])?;
        let Checksummed { mut output, digest } =
            self.sink.output.into_inner().map_err(IntoInnerError::into_error)?;
        output.write_all(&digest.map_or(0, |digest| digest.finalize()).to_le_bytes())?;
        output.flush()?;
        Ok(output)
    }
}

impl Writer<Vec<u8>> {
    /// Gathers keys for [`Writer::append`], so that several threads can compress for one file.
    pub fn section(options: WriterOptions) -> Self {
        Self::without_header(Vec::new(), WriterOptions { checksum: false, ..options })
    }
}

/// All that a file has for a key whose value is in parts.
pub fn outline_key(db: u64, key: &[u8], value: ValueRef<'_>, metadata: KeyMetadata) -> Outline {
    let mut outline = Outline::default();
    let Ok(()) = outline.put(&[opcode::SELECT_DB]);
    let Ok(()) = outline.put_number(db);
    let Ok(()) = put_key(key, value, metadata, &mut outline);
    outline
}

fn put_key<S: Sink>(
    key: &[u8],
    value: ValueRef<'_>,
    metadata: KeyMetadata,
    sink: &mut S,
) -> Result<(), S::Error> {
    let value = value.put_preface(sink)?;
    if let Some(expires_at_ms) = metadata.expires_at_ms {
        sink.put(&[opcode::EXPIRY_MS])?;
        sink.put(&expires_at_ms.to_le_bytes())?;
    }
    if let Some(idle_seconds) = metadata.idle_seconds {
        sink.put(&[opcode::IDLE])?;
        sink.put_number(idle_seconds)?;
    }
    if let Some(frequency) = metadata.frequency {
        sink.put(&[opcode::FREQUENCY, frequency])?;
    }
    sink.put(value.type_byte())?;
    sink.put_string(key)?;
    value.put_body(sink)
}

struct FileSink<W: Write> {
    output: BufWriter<Checksummed<W>>,
    compressor: Option<Compressor>,
}

impl<W: Write> Sink for FileSink<W> {
    type Error = io::Error;

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.output.put(bytes)
    }

    fn put_string(&mut self, string: &[u8]) -> io::Result<()> {
        let len = string.len();
        // A saving under a sixteenth does not pay for expanding the string at every restart.
        if let Some(compressor) = &mut self.compressor
            && (SHORTEST_COMPRESSED..=LONGEST_COMPRESSED).contains(&len)
            && let Some(compressed) = compressor.compress(string, len - 4 - len / 16)
        {
            return self.output.put_lzf_string(compressed, len);
        }
        self.put_plain_string(string)
    }
}

impl<W: Write> Sink for BufWriter<W> {
    type Error = io::Error;

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes)
    }
}

/// Sits below the buffer, so that the checksum is computed over large blocks.
struct Checksummed<W> {
    output: W,
    digest: Option<Digest>,
}

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.output.write(bytes)?;
        if let Some(digest) = &mut self.digest {
            digest.update(&bytes[..written]);
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
